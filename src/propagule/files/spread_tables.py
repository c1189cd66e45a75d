"""The tables of a spread model: sites, origins, routes, surveys and detections."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from propagule.arrays import Flags, Floats
from propagule.errors import InputError, refuse
from propagule.files.survey_results import FOUND, NOT_FOUND, yes_or_count
from propagule.files.tables import Column, ReadOptions, Table, read_table
from propagule.riskmap.nodata import undeclared_nodata
from propagule.spread.landscape import MOST_ROUTES, MOST_SITES, Landscape
from propagule.spread.observations import Observations
from propagule.text import counted, listing, name_key

PROJECTED, DEGREES = ("x_km", "y_km"), ("longitude", "latitude")
POSITIONS = (
    *(Column(name, "number", required=False) for name in PROJECTED),
    Column("longitude", "number", required=False, aliases=("lon", "long", "lng"), minimum=-180, maximum=360),
    Column("latitude", "number", required=False, aliases=("lat",), minimum=-90, maximum=90),
)
_SITE, _ORIGIN = Column("site_id", gaps=False), Column("origin_id", gaps=False)
_LONGEST_SILENCE = 15
"""Years without any record before the last one, past which that one looks like a slip of the keyboard."""


@dataclass(frozen=True)
class Term:
    """A covariate as the user wrote it: a column, log(column), log1p(column) or column>number."""

    text: str
    column: str
    function: str | None = None
    above: float | None = None

    @classmethod
    def parse(cls, text: str) -> Term:
        if call := re.fullmatch(r"(log|log1p)\s*\((.+)\)", text):
            return cls(text, call[2].strip(), function=call[1])
        if test := re.fullmatch(r"(.+?)\s*>\s*(-?\d+\.?\d*)", text):
            return cls(text, test[1], above=float(test[2]))
        return cls(text, text)

    def values(self, sites: Table) -> Floats:
        values = numbers(sites, self.column)
        if (mark := undeclared_nodata(values)) is not None:
            refuse_rows(sites, values == mark, self.column, f"{mark:g} seems to mean no data. Empty the cell.")
        if self.above is not None:
            return np.where(np.isnan(values), np.nan, values > self.above)
        if self.function is None:
            return values
        values = values + (self.function == "log1p")
        fault = f"{self.text} has no value here. Correct it, or use log1p() for a column with zeros."
        refuse_rows(sites, values <= 0, self.column, fault)
        return np.log(values)


def numbers(table: Table, name: str) -> Floats:
    """A declared column, under any spelling of its name, with NaN in the gaps."""
    declared = next(each for each in table.frame.columns if name_key(each) == name_key(name))
    if not table.frame[declared].dtype.is_numeric():
        raise InputError(f'{table.source}: column "{name}" holds ids. Name a column of numbers.')
    return table.frame[declared].cast(pl.Float64).to_numpy()


def refuse_rows(table: Table, bad: Flags, column: str, fault: str) -> None:
    """One message that names the first few rows with a fault."""
    if len(at := np.flatnonzero(bad)):
        others = f" So too in row{'s' * (len(at) > 2)} {listing(table.rows[at[1:]], most=5)}." * (len(at) > 1)
        raise InputError(f"{table.where(int(at[0]), column)}: {fault}{others}")


def _once(columns: Sequence[Column]) -> list[Column]:
    """A column may serve twice, as the size and as a covariate. Its first declaration holds."""
    return list({name_key(column.name): column for column in reversed(columns)}.values())[::-1]


def refuse_repeats(table: Table, keys: Sequence[str]) -> None:
    rows = table.frame.select(keys).with_columns(row=table.rows).group_by(keys, maintain_order=True).agg("row")
    refuse(
        [
            f"{table.source}, rows {listing(numbers, most=5)}: "
            + " with ".join(f'{key} "{name}"' for key, name in zip(keys, names, strict=True))
            + " is repeated. Give it one row."
            for *names, numbers in rows.filter(pl.col("row").list.len() > 1).iter_rows()
        ]
    )


def read_sites(path: Path, options: ReadOptions, *, size: str, size_offset: float, others: Sequence[Column]) -> Table:
    columns = [_SITE, Column(size, "number", gaps=False), *others, *POSITIONS, Column("name", required=False)]
    sites = read_table(path, _once(columns), options)
    if (count := len(sites.rows)) > MOST_SITES:
        raise InputError(f"{sites.source} has {count:,} sites; the limit is {MOST_SITES:,}. Merge or narrow them.")
    refuse_repeats(sites, ["site_id"])
    fault = "the size is zero or less, so nobody would visit. Correct it, or add to every size with --size-offset."
    refuse_rows(sites, numbers(sites, size) + size_offset <= 0, size, fault)
    return sites


def read_origins(path: Path, options: ReadOptions, *, travellers: str | None) -> Table:
    counts = [Column(travellers, "number", gaps=False, minimum=0)] if travellers else []
    origins = read_table(path, _once([_ORIGIN, *counts, *POSITIONS]), options)
    refuse_repeats(origins, ["origin_id"])
    return origins


def has_position(table: Table, axes: tuple[str, str]) -> bool:
    return all(axis in table.frame.columns and not table.frame[axis].has_nulls() for axis in axes)


def position(table: Table, axes: tuple[str, str]) -> Floats:
    return np.column_stack([numbers(table, axis) for axis in axes])


def shared_axes(tables: Sequence[Table]) -> tuple[str, str]:
    """The kind of coordinates that all these tables have in every row."""
    for axes in (DEGREES, PROJECTED):
        if all(has_position(table, axes) for table in tables):
            return axes
    for axes in (DEGREES, PROJECTED):
        if all(set(axes) <= set(table.frame.columns) for table in tables):
            for table in tables:
                for axis in axes:
                    refuse_rows(table, np.isnan(numbers(table, axis)), axis, "the coordinate is missing. Enter it.")
    names = listing(table.source for table in tables)
    raise InputError(
        f"{names}: coordinates are missing or of two kinds. Give each table the columns x_km and y_km, "
        "or give each longitude and latitude."
    )


def refuse_unknown(table: Table, key: str, known: Sequence[str]) -> None:
    ids, kind = table.frame[key], key.removesuffix("_id")
    # Spreadsheets drop the zeros in front of an id in one file and not in the other.
    alike = {name_key(name).lstrip("0"): name for name in known}
    faults = []
    for at in (~ids.is_in(list(known))).arg_true():
        near = alike.get(name_key(ids[at]).lstrip("0"))
        mend = f'Did you mean "{near}"?' if near else f"Correct the id, or add the {kind}."
        faults.append(f'{table.where(at)}: {kind} "{ids[at]}" is not among the {kind}s. {mend}')
    refuse(faults)


def read_routes(path: Path, options: ReadOptions, value: str, ids: Mapping[str, Sequence[str]]) -> Floats:
    """(sites, origins) from a row for each pair, with NaN where a pair has none. `ids` holds site_id and origin_id."""
    if (pairs := math.prod(map(len, ids.values()))) > MOST_ROUTES:
        raise InputError(f"The sites and origins make {pairs:,} routes; the limit is {MOST_ROUTES:,}. Merge origins.")
    table = read_table(path, [_SITE, _ORIGIN, Column(value, "number", gaps=False, minimum=0)], options)
    for key, known in ids.items():
        refuse_unknown(table, key, known)
    refuse_repeats(table, list(ids))
    values = np.full([len(known) for known in ids.values()], np.nan)
    at = (table.frame[key].cast(pl.Enum(known)).to_physical().to_numpy() for key, known in ids.items())
    values[tuple(at)] = numbers(table, value)
    return values


def read_observations(
    landscape: Landscape,
    options: ReadOptions,
    *,
    surveys: Sequence[Path],
    detections: Sequence[Path],
    year: str,
    suspected: str | None,
) -> tuple[Observations, list[str]]:
    """All the files as one, and what the user should know about how they were read."""
    notes: list[str] = []
    listed = [_read_list(path, options, landscape, year, suspected) for path in detections]
    surveyed = [_read_surveys(path, options, landscape, year, notes) for path in surveys]
    if surveyed:
        distinct = pl.concat([frame.unique(["site_id", "year"]) for frame in surveyed]).select("site_id", "year")
        if shared := len(distinct) - distinct.n_unique():
            notes.append(
                f"Sites surveyed in the same year in more than one file: {shared:,}. Each row counts as a separate "
                "visit, so remove any that are copies."
            )
        if not listed and all(frame["detected"].all() for frame in surveyed):
            notes.append("No survey is without a find. If this is a list of finds, give it as --detections instead.")
    observations = Observations.from_frames(
        detections=pl.concat(listed) if listed else None, surveys=pl.concat(surveyed) if surveyed else None
    )
    if len(years := observations.years) > 1 and years[-1] - years[-2] > _LONGEST_SILENCE:
        notes.append(f"There is no record between {years[-2]} and {years[-1]}. Check that the later year is right.")
    return observations, notes


def _year(name: str, *aliases: str) -> Column:
    return Column(name, "integer", aliases=aliases, minimum=0, maximum=9999)


def _outcome(*, required: bool) -> Column:
    return Column("detected", "integer", required=required, states=(*FOUND, *NOT_FOUND), minimum=0)


def _found(table: Table) -> pl.Series:
    """Whether each row has a find; null where it does not say."""
    return yes_or_count(table, "detected") > 0


def _read_list(
    path: Path, options: ReadOptions, landscape: Landscape, year: str, suspected: str | None
) -> pl.DataFrame:
    columns = [_SITE, _year(year), *([_year(suspected)] if suspected else []), _outcome(required=False)]
    table = read_table(path, _once(columns), options)
    refuse_unknown(table, "site_id", landscape.site_ids)
    if "detected" in table.frame.columns:
        fault = "this row has no find, but a list of detections holds only finds. Give the file as --surveys."
        refuse_rows(table, ~_found(table).fill_null(False).to_numpy(), "detected", fault)
    doubted = numbers(table, suspected) if suspected else np.full(len(table.rows), np.nan)
    return pl.DataFrame({"site_id": table.frame["site_id"], "year": numbers(table, year), "suspected": doubted})


def _read_surveys(path: Path, options: ReadOptions, landscape: Landscape, year: str, notes: list[str]) -> pl.DataFrame:
    # Beside a list with its own name for the year, surveys may keep the plain one.
    dated = _year(year, "year")
    own = Column("detection", "number", required=False, minimum=0, maximum=1, proportion=True)
    table = read_table(path, _once([_SITE, dated, _outcome(required=True), own]), options)
    refuse_unknown(table, "site_id", landscape.site_ids)
    found, years = _found(table), numbers(table, year)
    made = found.is_not_null().to_numpy()
    refuse_rows(table, made & np.isnan(years), year, "the year is missing. Enter it, or delete the row.")
    if not made.all():
        notes.append(
            f'{table.source}: "detected" is empty in {counted(int((~made).sum()), "row")} '
            f"({listing(table.rows[~made], most=5)}), taken as visits that were not made."
        )
    stated = numbers(table, "detection") if "detection" in table.frame.columns else np.full(len(years), np.nan)
    if "detection" in table.frame.columns and (unstated := made & np.isnan(stated)).any():
        notes.append(
            f'{table.source}: "detection" is empty in {counted(int(unstated.sum()), "row")} '
            f"({listing(table.rows[unstated], most=5)}), so the model's common chance of detection is used there."
        )
    frame = pl.DataFrame({"site_id": table.frame["site_id"], "year": years, "detected": found, "detection": stated})
    return frame.filter(made)
