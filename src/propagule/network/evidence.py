"""Findings for one case or many, coded for the engine."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from propagule.arrays import Flags, Floats, Ints
from propagule.errors import InputError, refuse
from propagule.frames import as_table, literal, plain
from propagule.network.graph import Graph
from propagule.network.node import MISSING, NO_STATE, Node
from propagule.text import listing

if TYPE_CHECKING:
    import narwhals as nw

Findings = Mapping[str, object]
Likelihoods = Mapping[str, Sequence[float]]

_FEW_STATES = 12


@dataclass(frozen=True, eq=False)
class Evidence:
    """Findings by node name.

    `codes` holds a state index a row, or MISSING. `likelihoods` holds weights shaped (rows, states), which
    are multiplied into the joint distribution as given.
    """

    rows: int
    codes: Mapping[str, Ints] = field(default_factory=dict)
    likelihoods: Mapping[str, Floats] = field(default_factory=dict)

    def take(self, rows: Ints) -> Evidence:
        return Evidence(
            len(rows),
            {name: codes[rows] for name, codes in self.codes.items()},
            {name: weights[rows] for name, weights in self.likelihoods.items()},
        )

    def complete_rows(self) -> Flags:
        complete = np.ones(self.rows, dtype=bool)
        for codes in self.codes.values():
            complete &= codes >= 0
        return complete


def given_findings(graph: Graph, findings: Findings | None) -> dict[str, object]:
    """The findings that are not blank, under the true names of their nodes."""
    if not isinstance(findings, Mapping | None):
        raise InputError(f'The findings are {findings!r}. Give them by node, as in {{"Rain": "high"}}.')
    return {graph[name].name: value for name, value in (findings or {}).items() if not is_missing(value)}


def one_case(graph: Graph, findings: Findings | None = None, likelihoods: Likelihoods | None = None) -> Evidence:
    """Code the findings of one case. None and NaN stand for no finding."""
    known = given_findings(graph, findings)
    codes = np.array([graph.nodes[name].state_index(value) for name, value in known.items()], dtype=np.int16)
    weights = {graph[name].name: _likelihood(graph[name], given) for name, given in (likelihoods or {}).items()}
    return Evidence(1, dict(zip(known, codes[:, None], strict=True)), weights)


def from_frame(graph: Graph, frame: Any, *, ignore: Collection[str] = ()) -> Evidence:
    """Code the columns of a polars or pandas frame that are named after nodes, except the nodes to `ignore`."""
    columns = node_columns(graph, frame, ignore=ignore)
    faults: list[str] = []
    codes = {name: _column_codes(graph[name], column, faults) for name, column in columns.items()}
    refuse(faults)
    return Evidence(len(frame), codes)


def node_columns(
    graph: Graph, frame: Any, *, ignore: Collection[str] = (), with_numbers: bool = False
) -> dict[str, nw.Series[Any]]:
    """The columns of a frame by node: those with states and, `with_numbers`, the chance nodes without."""
    table = as_table(frame)
    columns: dict[str, str] = {}
    for column in table.columns:
        node = graph.find(column)
        if node and node.name not in ignore and (node.states or (with_numbers and node.kind == "chance")):
            if node.name in columns:
                raise InputError(
                    f'The columns "{columns[node.name]}" and "{column}" both mean node "{node.name}". Keep one.'
                )
            columns[node.name] = column
    if not columns:
        wanted = listing(name for name in graph.nodes if name not in ignore)
        raise InputError(f"No column is named after a node. The columns are {listing(table.columns)}; use {wanted}.")
    return {name: table.get_column(column).alias(literal(str(column))) for name, column in columns.items()}


def _column_codes(node: Node, column: nw.Series[Any], faults: list[str]) -> NDArray[np.int16]:
    import narwhals as nw

    def code(value: object, row: int | None = None) -> int:
        try:
            return MISSING if is_missing(value) else node.state_index(value)
        except InputError as error:
            row = int((column == value).arg_true()[0]) if row is None else row
            faults.append(f'Row {row + 1}, column "{plain(column.name)}": {error}')
            return MISSING

    dtype = column.dtype
    if node.numeric and dtype.is_numeric():
        numbers = column.cast(nw.Float64).to_numpy()
        if dtype == nw.Float32:
            # Through text, as a Float32 0.7 that is widened directly lies below a threshold of 0.7.
            distinct, which = np.unique(numbers.astype(np.float32), return_inverse=True)
            numbers = distinct.astype(str).astype(float)[which]
        codes = node.classify(numbers)
        for row in np.flatnonzero(codes == NO_STATE)[:3]:
            code(numbers[row], int(row))
        return codes
    if dtype == nw.String and len(node.states) <= _FEW_STATES:
        # Where all cells hold exact names, a comparison for each state is several times faster than hashing.
        codes, left = np.full(len(column), MISSING, dtype=np.int16), len(column) - column.null_count()
        for state in node.states:
            if found := np.count_nonzero(same := (column == state).fill_null(False).to_numpy().astype(bool)):
                codes += same * np.int16(code(state) - MISSING)
                left -= int(found)
        if not left:
            return codes
    declared = dtype.categories if isinstance(dtype, nw.Enum) else ()
    if declared and {*declared} <= {*node.states}:
        known = list(declared)
    else:
        known = column.drop_nulls().unique(maintain_order=True).to_list()
    if not known:
        return np.full(len(column), MISSING, dtype=np.int16)
    coded = column.replace_strict(known, [code(value) for value in known], default=MISSING, return_dtype=nw.Int16)
    return np.asarray(coded.to_numpy(), dtype=np.int16)


def is_missing(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and value.strip() in ("", "*"))


def _likelihood(node: Node, given: Sequence[float]) -> Floats:
    try:
        weights = np.array(given, dtype=float)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if not node.states:
        raise InputError(f'Node "{node.name}" has no states, so it cannot take a likelihood. Give it intervals.')
    if weights.shape != (len(node.states),) or not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError(
            f'The likelihood for node "{node.name}" is {given}. Give a number, zero or more, '
            f"for each of its states: {listing(node.states)}."
        )
    return weights[None]
