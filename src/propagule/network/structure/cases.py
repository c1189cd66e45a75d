"""Cases in one standard form, so that the order of their rows and columns cannot change a search."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from propagule.arrays import Floats, Ints
from propagule.errors import InputError, refuse
from propagule.frames import as_table
from propagule.network.evidence import Evidence, from_frame, is_missing
from propagule.network.graph import Graph
from propagule.network.learning import case_weights, merge_repeats
from propagule.network.model import Network
from propagule.network.node import MISSING, Node
from propagule.network.structure.scores import Score, Scorer
from propagule.text import listing

if TYPE_CHECKING:
    import narwhals as nw

MOST_VARIABLES = 1000
MOST_CATEGORIES = 100
# More different fractions than this are measurements, not categories.
_MOST_FRACTIONS = 20

Parents = tuple[tuple[int, ...], ...]
"""A structure: for each variable, the positions of its parents, ascending."""


@dataclass(frozen=True, eq=False)
class Cases:
    """Distinct cases with their weights. `variables` are sorted by name, and `codes` has a row for each."""

    variables: Graph
    codes: Ints
    weights: Floats
    _scorers: dict[Score, Scorer] = field(default_factory=dict, init=False)

    @classmethod
    def merged(cls, variables: Graph, evidence: Evidence, weights: Floats) -> Cases:
        ordered = Evidence(evidence.rows, {name: evidence.codes[name] for name in variables.nodes})
        distinct, totals = merge_repeats(variables, ordered, weights)
        return cls(variables, np.array(list(distinct.codes.values()), dtype=np.int8), totals)

    @cached_property
    def names(self) -> list[str]:
        return list(self.variables.nodes)

    @cached_property
    def sizes(self) -> Ints:
        return np.array([len(node.states) for node in self.variables])

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(len(self.weights), dict(zip(self.names, self.codes, strict=True)))

    @cached_property
    def share_missing(self) -> float:
        return float((self.codes < 0).mean(axis=0) @ self.weights / self.weights.sum())

    def scorer(self, score: Score) -> Scorer:
        """The costs of families, if the cases have no gaps."""
        if score not in self._scorers:
            self._scorers[score] = Scorer(self.codes, self.sizes, self.weights, score)
        return self._scorers[score]

    def network(self, parents: Parents) -> Network:
        """The variables with these links and no tables."""
        linked = zip(self.variables, parents, strict=True)
        return Network(replace(node, parents=tuple(self.names[i] for i in each)) for node, each in linked)


def standard_cases(
    cases: Evidence | Any, nodes: Iterable[Node] | None, weights: ArrayLike | str | None
) -> tuple[Cases, list[str]]:
    """The cases, and the names of their variables in the caller's order."""
    if nodes is None:
        if isinstance(cases, Evidence):
            raise InputError("Coded evidence does not name its states. Give its nodes too.")
        nodes = _column_nodes(cases, weights if isinstance(weights, str) else None)
    bare = [replace(node, parents=(), table=None, experience=None, equation=None) for node in nodes]
    if not 0 < len(bare) <= MOST_VARIABLES:
        raise InputError(f"There are {len(bare):,} variables. Give from 1 to {MOST_VARIABLES:,}.")
    variables = Graph(sorted(bare, key=lambda node: node.name))
    evidence = cases if isinstance(cases, Evidence) else from_frame(variables, cases)
    if evidence.likelihoods:
        raise InputError(
            f"Structure cannot be learnt from uncertain findings, as for {listing(evidence.likelihoods)}. "
            "Give a state, or leave the cell empty."
        )
    weight = case_weights(cases, weights, evidence.rows)
    refuse([f'Node "{node.name}" {fault}' for node in variables if (fault := _fault(node, evidence))])
    # A case with no finding says nothing, but would count towards the size of the sample.
    weight = weight * np.any([evidence.codes[name] >= 0 for name in variables.nodes], axis=0)
    if not weight.any():
        raise InputError("There are no cases to learn from. Give rows that have findings and a weight above zero.")
    if weights is not None:
        # Sums of fractions depend on their order in the last digit, which could settle a tie.
        rising = np.argsort(weight)
        evidence, weight = evidence.take(rising), weight[rising]
    return Cases.merged(variables, evidence, weight), [node.name for node in bare]


def _fault(node: Node, evidence: Evidence) -> str | None:
    if node.kind != "chance":
        return f"is a {node.kind} node. Structure is learnt among chance nodes: leave it out."
    if not 0 < len(node.states) <= MOST_CATEGORIES:
        return f"has {len(node.states):,} states. Give it from 1 to {MOST_CATEGORIES}."
    if node.name not in evidence.codes:
        return "has no column in the cases. Add one, or leave the node out."
    codes = evidence.codes[node.name]
    if codes.shape != (evidence.rows,) or ((codes < MISSING) | (codes >= len(node.states))).any():
        return "needs a code in each case that is one of its states, or MISSING."
    return None


def _column_nodes(frame: Any, weight_column: str | None) -> list[Node]:
    table = as_table(frame)
    if not len(table):
        raise InputError("The table has no rows. Give one row a case.")
    nodes, faults = [], []
    for name in table.columns:
        if name != weight_column:
            try:
                nodes.append(Node(str(name), _categories(table.get_column(name).alias(""))))
            except InputError as error:
                faults.append(f'Column "{name}" {error}')
    refuse(faults)
    return nodes


def _categories(column: nw.Series[Any]) -> tuple[str, ...]:
    """The declared categories of an ordered column. Otherwise those found, sorted, with numbers by value."""
    import narwhals as nw

    found = [value for value in column.drop_nulls().unique().to_list() if not is_missing(value)]
    if not found:
        raise InputError("is empty. Leave it out.")
    fractions = any(isinstance(value, float) and not value.is_integer() for value in found)
    if len(found) > (_MOST_FRACTIONS if fractions else MOST_CATEGORIES):
        raise InputError(
            f"has {len(found):,} different values, too many for categories. Cut it into intervals, or leave it out."
        )
    if isinstance(column.dtype, nw.Enum):
        return tuple(dict.fromkeys(_label(value) for value in column.dtype.categories if not is_missing(value)))
    return tuple(sorted({_label(value) for value in found}, key=category_order))


def _label(value: object) -> str:
    # A gap turns a pandas column of whole numbers into floats.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def category_order(label: str) -> tuple[float, str]:
    return float(label) if label.removeprefix("-").replace(".", "", 1).isdecimal() else np.inf, label
