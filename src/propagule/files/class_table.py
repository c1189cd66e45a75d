"""The table that says which values of each layer mean which state."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from propagule.errors import InputError, refuse
from propagule.files.conversion import Conversion
from propagule.files.numbers import is_missing
from propagule.files.tables import Column, ReadOptions, Table, read_table
from propagule.network import Network
from propagule.riskmap.apply import Classes
from propagule.text import name_key

_NUMBERS = ("code", "lower", "upper")
_OPEN_ENDS = {"lower": r"(?i)^[-−](inf(inity)?|∞)$", "upper": r"(?i)^\+?(inf(inity)?|∞)$"}


@dataclass(frozen=True)
class ClassTable:
    classes: Mapping[str, Classes] = field(default_factory=dict)
    """The numbers that mean each state, by node."""
    words: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """By node, the state that each code in letters means, for a column of text. The keys are name keys."""


def read_classes(path: Path, network: Network, options: ReadOptions | None = None) -> ClassTable:
    """Read the columns node, state, and code or lower and upper. An empty or infinite bound leaves that end open."""
    options = options or ReadOptions()
    columns = [Column("node", gaps=False), Column("state", gaps=False), *(Column(n, required=False) for n in _NUMBERS)]
    table = read_table(path, columns, options)
    if not set(_NUMBERS) & set(table.headings):
        raise InputError(f"{table.source} needs the column code, or the columns lower and upper. Add them.")
    rows: dict[str, list[tuple[str, float, float]]] = {}
    words: dict[str, dict[str, int]] = {}
    faults = []
    for index, row in enumerate(_with_numbers(table, options).iter_rows(named=True)):
        try:
            node = network[row["node"]]
            state = node.state_index(row["state"])
            if row["word"] is None:
                rows.setdefault(node.name, []).append((row["state"], *_bounds(row)))
            elif words.setdefault(node.name, {}).setdefault(name_key(row["word"]), state) != state:
                raise InputError(f'the code "{row["word"]}" already has another state. Give it one.')
        except InputError as error:
            faults.append(f"{table.where(index)}: {error}")
    refuse(faults)
    try:
        return ClassTable({name: Classes.from_rows(network[name], each) for name, each in rows.items()}, words)
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from None


def _with_numbers(table: Table, options: ReadOptions) -> pl.DataFrame:
    """Codes in letters and infinite bounds are set aside, since a column of numbers may hold neither."""
    absent = (pl.lit(None, pl.String).alias(name) for name in _NUMBERS if name not in table.headings)
    frame = table.frame.with_columns(absent)
    lettered = frame["code"].str.contains(r"\p{L}") & ~is_missing(frame["code"])
    aside = {"code": lettered} | {name: frame[name].str.contains(end) for name, end in _OPEN_ENDS.items()}
    cells = [(Column(name, "number"), frame[name].set(aside[name].fill_null(False), None)) for name in _NUMBERS]
    numbers = Conversion(cells, options, separator=table.separator, where=table.where)
    refuse(numbers.faults)
    is_open = aside["lower"].fill_null(False) | aside["upper"].fill_null(False)
    return frame.with_columns(word=pl.when(lettered).then("code"), is_open=is_open, **numbers.values)


def _bounds(row: Mapping[str, float | None]) -> tuple[float, float]:
    code, lower, upper = (row[name] for name in _NUMBERS)
    has_range = lower is not None or upper is not None or bool(row["is_open"])
    if has_range == (code is not None):
        raise InputError("give either a code, or a lower and an upper bound.")
    if code is not None:
        return code, code
    return -math.inf if lower is None else lower, math.inf if upper is None else upper
