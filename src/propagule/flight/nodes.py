"""The nodes of a flight network, whichever method learnt it, and its predictions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from propagule.arrays import Floats, Ints, chance
from propagule.flight.hours import FLIGHT, USUAL_PREDICTORS
from propagule.network import Network, Node, inference
from propagule.network.evidence import Evidence
from propagule.network.node import MISSING, interval_names

# Up to here, numpy takes less time than loading the engine's compiled loop.
_MOST_HOURS_LOOKED_UP = 500_000


def flight_node(table: Floats | None = None, parents: Sequence[str] = ()) -> Node:
    return Node(FLIGHT, ("no", "yes"), tuple(parents), table, title="Flight")


def predictor_node(
    name: str, cuts: Floats, parents: Sequence[str], table: Floats | None = None, levels: Sequence[str] = ()
) -> Node:
    """Bins are (a, b], and the outer two are open, so that any value falls in one. A category has its `levels`."""
    if levels:
        return Node(name, tuple(levels), tuple(parents), table)
    edges = (-math.inf, *cuts.tolist(), math.inf)
    states = interval_names(edges, closed="upper")
    return Node(name, states, tuple(parents), table, title=USUAL_PREDICTORS.get(name, ""), edges=edges, closed="upper")


def level_cuts(levels: Sequence[str]) -> Floats:
    """Cuts that give each position among a category's levels a bin of its own."""
    return np.arange(0.5, len(levels) - 1, dtype=np.float64)


def state_codes(node: Node, values: Floats) -> Ints:
    """The state of each number, or of each position among a category's levels."""
    return node.classify(values) if node.edges else np.nan_to_num(values, nan=MISSING).astype(np.int16)


def p_flight(network: Network, names: Sequence[str], values: Sequence[Floats] | Floats, hours: int) -> Floats:
    """P(flight) in each hour, with missing values summed out."""
    columns = zip(names, values, strict=True)
    codes = {name: state_codes(network[name], x) for name, x in columns if name in network.nodes}
    return p_flight_in_states(network, codes, hours)


def p_flight_in_states(network: Network, codes: dict[str, Ints], hours: int) -> Floats:
    has_all = codes.keys() == network.nodes.keys() - {FLIGHT}
    if has_all and hours <= _MOST_HOURS_LOOKED_UP and all(each.min(initial=0) >= 0 for each in codes.values()):
        return _looked_up(network, codes, hours)
    return np.ascontiguousarray(inference.joint(network, [FLIGHT], Evidence(hours, codes)).probabilities[:, 1])


def _looked_up(network: Network, codes: dict[str, Ints], hours: int) -> Floats:
    """With nothing to sum out, each table gives one factor. NaN in an hour that the tables call impossible."""
    states, logs = {**codes, FLIGHT: np.array([[0], [1]])}, np.zeros((2, hours))
    with np.errstate(divide="ignore", invalid="ignore"):
        for node in network:
            logs += np.log(np.asarray(node.table))[tuple(states[name] for name in (*node.parents, node.name))]
        return chance(logs[1] - logs[0])
