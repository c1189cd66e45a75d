"""Tables of what is known of regions besides their species."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from propagule.errors import InputError, refuse
from propagule.files.checklists.layouts import REGION
from propagule.files.tables import Column, ReadOptions, read_table
from propagule.frames import plain
from propagule.rank.hazard import NO_COVARIATES, Covariates
from propagule.text import name_key

_MOST_COVARIATES = 30
_TRADE = (
    Column("exporter", gaps=False, aliases=("from",)),
    Column("importer", gaps=False, aliases=("to",)),
    Column("volume", "number", gaps=False, minimum=0, aliases=("value",)),
)


def read_covariates(values: Path | None, trade: Path | None, options: ReadOptions | None = None) -> Covariates:
    """`values` has region and a number column for each covariate; `trade` has exporter, importer and volume."""
    if not (values or trade):
        return NO_COVARIATES
    return Covariates(
        _values(values, options) if values else {}, read_table(trade, _TRADE, options).frame.rows() if trade else ()
    )


def _values(path: Path, options: ReadOptions | None) -> dict[str, dict[str, float]]:
    table = read_table(path, [replace(REGION, required=True, gaps=False)], options, others=Column("", "number"))
    regions, numbers = table.frame["region"], table.frame.drop("region")
    if not 1 <= numbers.width <= _MOST_COVARIATES:
        raise InputError(f"{table.source} has {numbers.width} covariates. Give from 1 to {_MOST_COVARIATES} columns.")
    first: dict[str, int] = {}
    refuse(
        [
            f'{table.where(index)}: "{region}" is listed twice. Keep one row for it.'
            for index, region in enumerate(regions)
            if first.setdefault(name_key(region), index) != index
        ]
    )
    return {
        plain(column.name): {region: value for region, value in zip(regions, column, strict=True) if value is not None}
        for column in numbers
    }
