"""Changing a network's tables one at a time, by their rows or their scores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import ValidationError

from propagule.errors import InputError, refuse
from propagule.network.authoring.comments import comments_of
from propagule.network.authoring.form import NodeForm, form_faults
from propagule.network.authoring.methods import METHODS, table_of
from propagule.network.authoring.reading import parse_toml
from propagule.network.authoring.rows import Family
from propagule.network.authoring.writing import to_toml, toml_key, toml_value
from propagule.network.elicitation import SIGMA, distribution
from propagule.network.model import Network
from propagule.network.node import Node
from propagule.network.notes import with_current_notes

Cells = Sequence[float | None]
"""Numbers as they were typed, with None for a blank."""


class RowFaults(InputError):
    def __init__(self, by_row: Mapping[int, str]) -> None:
        super().__init__("\n".join(f"Row {row + 1}: {fault}" for row, fault in by_row.items()))
        self.by_row = by_row


class Scores(NamedTuple):
    """A node's scores: one for each state of each parent or, if its file says so, for each combination."""

    by_combination: bool
    labels: list[tuple[str, ...]]
    values: Cells
    outcome: str
    sigma: float | None
    """None if the file has a score table of its own."""


@dataclass(frozen=True, eq=False)
class Draft:
    """A network, with the judgements that its tables were made from. An edit gives a new draft."""

    network: Network
    judgements: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By node, its method and vetoes as a TOML file has them."""
    comments: Mapping[str | None, Sequence[str]] = field(default_factory=dict)
    """Those of its TOML file, by node."""

    @classmethod
    def of_toml(cls, network: Network, text: str) -> Self:
        """`network` is what `from_toml` made of the text."""
        nodes = parse_toml(text, "The network")["nodes"]
        judged = {name: keys for name, keys in nodes.items() if "table" not in keys and keys.keys() & METHODS.keys()}
        wanted = {*METHODS, "vetoes"}
        judgements = {name: {key: keys[key] for key in keys if key in wanted} for name, keys in judged.items()}
        return cls(network, judgements, comments_of(text))

    def combinations(self, name: str) -> list[tuple[str, ...]]:
        """The parents' states in each row of a table."""
        return list(product(*map(self.network.states, self.network[name].parents)))

    def with_rows(self, name: str, rows: Mapping[int, Cells]) -> Draft:
        """Replace some rows, counted from 0. They add up to 1 or 100. A node with no table needs them all."""
        node, shape = self.network[name], self.network.table_shape(name)
        if node.kind == "decision" or not all(shape):
            raise InputError(f'"{node.label}" has no table to edit.')
        width = len(node.states) or 1
        table = (np.full(shape, np.nan) if node.table is None else node.table.copy()).reshape(-1, width)
        faults = {}
        for row in sorted({*rows, *np.flatnonzero(np.isnan(table[:, 0])).tolist()}):
            numbers = [cell for cell in rows.get(row, ()) if cell is not None]
            try:
                if not 0 <= row < len(table):
                    raise InputError("The table has no such row.")
                if len(numbers) != width:
                    raise InputError("Give a number in each cell. A blank is not a zero.")
                table[row] = distribution(numbers) if node.states else numbers
            except InputError as error:
                faults[row] = str(error)
        if faults:
            raise RowFaults(faults)
        impossible = None if node.impossible is None else node.impossible.copy()
        if impossible is not None:
            impossible.flat[list(rows)] = False
        return self._with(replace(node, table=table.reshape(shape), impossible=impossible), None)

    def scores(self, name: str) -> Scores:
        """The scores so far. They are blank where there are none."""
        node, score = self.network[name], self.judgements.get(name, {}).get("score", {})
        if by_combination := "by_combination" in score:
            labels, given = self.combinations(name), score["by_combination"]
        else:
            labels = [(parent, state) for parent in node.parents for state in self.network.states(parent)]
            given = score.get("by_state", {})
        values = [reduce(lambda keys, key: (keys or {}).get(key), label, given) for label in labels]
        sigma = None if "table" in score else score.get("sigma", SIGMA)
        return Scores(by_combination, labels, values, str(score.get("outcome", node.states[-1])), sigma)

    def with_scores(self, name: str, values: Cells, *, outcome: str, sigma: float | None) -> Draft:
        """Fill a table by the score method. The node keeps its vetoes, and any range or score table of its own."""
        node, before = self.network[name], self.judgements.get(name, {})
        if not (node.kind == "chance" and node.states and node.parents):
            raise InputError(f'"{node.label}" cannot take scores: it needs states and a parent.')
        scores = self.scores(name)
        score = {**before.get("score", {}), "outcome": outcome} | ({} if scores.sigma is None else {"sigma": sigma})
        score["by_combination" if scores.by_combination else "by_state"] = _nested(scores, values, before)
        judgement = {"score": score} | ({"vetoes": before["vetoes"]} if "vetoes" in before else {})
        try:
            form = NodeForm.model_validate(judgement)
        except ValidationError as error:
            raise InputError("\n".join(form_faults(error, NodeForm))) from None
        family = Family(node, {parent: self.network[parent] for parent in node.parents})
        table = table_of(family, form)
        refuse([fault.removeprefix(f"nodes.{name}.").removeprefix("score: ") for fault in family.faults])
        return self._with(replace(node, table=table, impossible=None), judgement)

    def _with(self, node: Node, judgement: Mapping[str, Any] | None) -> Draft:
        # Other programs would rebuild the table from an equation, and so undo the edit.
        network = with_current_notes(self.network.with_nodes([replace(node, equation=None)]))
        others = {name: each for name, each in self.judgements.items() if name != node.name}
        return Draft(network, others | ({node.name: judgement} if judgement else {}), self.comments)

    def to_toml(self) -> str:
        """As `to_toml`, but with judgements in place of the tables that they make."""
        bare = self.network.with_nodes(replace(self.network[name], table=None) for name in self.judgements)
        # The writer heads each table with a comment of its own.
        own = set(to_toml(self.network).splitlines()) if self.comments else set()
        blocks = [
            to_toml(bare, {name: [each for each in lines if each not in own] for name, lines in self.comments.items()})
        ]
        for name, judgement in self.judgements.items():
            for key, given in judgement.items():
                heading = f"[nodes.{toml_key(name)}.{key}]"
                parts = [(f"[{heading}]", veto) for veto in given] if key == "vetoes" else [(heading, given)]
                blocks += ("\n".join([title, *_dotted(keys), ""]) for title, keys in parts)
        return "\n".join(blocks)


def _nested(scores: Scores, values: Cells, judgement: Mapping[str, Any]) -> dict[str, Any]:
    """Scores under their labels. A parent that acts through a veto may have none."""
    if len(values) != len(scores.labels):
        raise InputError(f"There are {len(values)} scores, but {len(scores.labels)} are needed.")
    pairs = list(zip(scores.labels, values, strict=True))
    vetoing = {parent for veto in judgement.get("vetoes", ()) for parent in veto["when"]}
    spared = set() if scores.by_combination else vetoing - {label[0] for label, value in pairs if value is not None}
    blank = [row for row, (label, value) in enumerate(pairs) if value is None and label[0] not in spared]
    if blank:
        raise RowFaults(dict.fromkeys(blank, "Give a score. A blank is not a zero."))
    nested: dict[str, Any] = {}
    for label, value in pairs:
        if value is not None:
            reduce(lambda keys, key: keys.setdefault(key, {}), label[:-1], nested)[label[-1]] = value
    return nested


def _dotted(keys: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, dict) and value:
            yield from _dotted(value, f"{prefix}{toml_key(key)}.")
        else:
            text = str(value).lower() if isinstance(value, bool | dict) else toml_value(value)
            yield f"{prefix}{toml_key(key)} = {text}"
