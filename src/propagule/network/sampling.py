"""Draw simulated cases from a network, with or without findings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from propagule.arrays import Ints
from propagule.errors import InputError
from propagule.network import inference
from propagule.network.choices import with_free_choices
from propagule.network.equations.distributions import draw_states
from propagule.network.equations.drawing import is_continuous
from propagule.network.equations.formula import Samples
from propagule.network.equations.routing import equations_behind
from propagule.network.equations.tables import TABULATE, needs_table
from propagule.network.evidence import Evidence, Findings, Likelihoods, one_case
from propagule.network.forward import Forward, check_rows
from propagule.network.model import Network, impossible_findings
from propagule.network.node import Node
from propagule.network.seeds import stream
from propagule.text import listing

if TYPE_CHECKING:
    import polars as pl

_BATCH = 100_000
_MOST_TRIES = 10**7


def sample_cases(
    network: Network,
    rows: int,
    *,
    evidence: Findings | None = None,
    likelihoods: Likelihoods | None = None,
    missing: float = 0.0,
    seed: int = 0,
) -> pl.DataFrame:
    """Independent cases from the network given the findings, as a polars frame with a column a node.

    A column holds state names, or numbers for a utility node or a continuous node computed by its equation.
    Where the findings depend only on tables, each of their ancestors is drawn from its exact posterior given
    those drawn before, so rare findings cost no more than common ones. Otherwise cases are drawn by rejection.
    Every decision must be entered as a finding.

    Parameters
    ----------
    missing
        The probability that a cell is left empty. Decisions are never left empty.
    """
    import polars as pl

    if not 0 <= missing <= 1:
        raise InputError(f"missing is {missing}. Give a proportion, such as 0.2 for 20% of cells.")
    check_rows(rows, len(network))
    forward = Forward(network, network.nodes, evidence, likelihoods, seed=seed)
    if equations_behind(network, [*forward.findings, *forward.likelihoods]):
        batches = _by_rejection(forward, rows)
    else:
        chosen = {name: finding for name, finding in forward.fixed.items() if network.nodes[name].kind == "decision"}
        case = one_case(network, forward.findings | chosen, likelihoods)
        batches = [forward.draw(rows, known=_posterior_states(network, case, rows, seed))[0]]
    columns = []
    for node in network:
        column = pl.concat(_column(node, samples) for samples in batches).head(rows)
        if missing and node.kind != "decision":
            column.scatter(np.flatnonzero(stream(seed, f"gaps in {node.name}").random(rows) < missing), None)
        columns.append(column)
    return pl.DataFrame(columns)


def _column(node: Node, samples: Samples) -> pl.Series:
    import polars as pl

    if not node.states or (needs_table(node) and is_continuous(node)):
        return pl.Series(node.name, samples.numbers[node.name])
    return pl.Series(node.states, dtype=pl.Enum(node.states)).gather(samples.codes[node.name]).alias(node.name)


def _posterior_states(network: Network, case: Evidence, rows: int, seed: int) -> dict[str, Ints]:
    """States for the ancestors of the findings, by the chain rule. Cases alike so far share one calculation."""
    if inference.joint(network, [], case).impossible[0]:
        raise impossible_findings(network, case)
    distinct, group = case, np.zeros(rows, dtype=np.int64)
    # Children first: the states drawn so far then cut the network into ever smaller problems.
    for name in reversed(with_free_choices(network).with_ancestors([*case.codes, *case.likelihoods])):
        if name not in case.codes:
            beliefs = inference.joint(network, [name], distinct).probabilities
            codes = draw_states(stream(seed, f"posterior of {name}"), beliefs[group])
            _, first, new_group = np.unique(group * beliefs.shape[1] + codes, return_index=True, return_inverse=True)
            before = distinct.take(group[first])
            distinct, group = Evidence(len(first), {**before.codes, name: codes[first]}, before.likelihoods), new_group
    return {name: codes[group] for name, codes in distinct.codes.items()}


def _by_rejection(forward: Forward, rows: int) -> list[Samples]:
    batches: list[Samples] = []
    found = 0
    while found < rows:
        samples, log_weights = forward.draw(_BATCH, batch=len(batches))
        kept = np.flatnonzero(stream(forward.seed, "accept a case", len(batches)).random(_BATCH) < np.exp(log_weights))
        batches.append(samples.take(kept))
        found, tried = found + len(kept), len(batches) * _BATCH
        # Three more than were found is a generous guess at the rate, so hopeless runs end early.
        if found < rows and rows * tried / (found + 3) > max(_MOST_TRIES, 10 * rows):
            raise InputError(
                f"Only {found:,} of {tried:,} cases fit the findings at "
                f"{listing({**forward.findings, **forward.likelihoods})}. Ask for fewer cases, widen the findings, "
                f"or {TABULATE}."
            )
    return batches
