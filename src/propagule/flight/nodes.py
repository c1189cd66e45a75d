"""The nodes of a flight network, whichever method learnt it, and its predictions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from propagule.arrays import Floats, Ints
from propagule.flight.hours import FLIGHT, USUAL_PREDICTORS
from propagule.network import Network, Node, inference
from propagule.network.evidence import Evidence
from propagule.network.node import MISSING, interval_names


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
    return np.ascontiguousarray(inference.joint(network, [FLIGHT], Evidence(hours, codes)).probabilities[:, 1])
