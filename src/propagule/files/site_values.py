"""Costs, losses, zones and the like for the sites of a spread model, from a table that may cover only some."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import polars as pl

from propagule.arrays import Floats
from propagule.errors import InputError
from propagule.files.spread_tables import POSITIONS, refuse_repeats, refuse_unknown
from propagule.files.survey_results import yes_or_count
from propagule.files.tables import Column, ReadOptions, read_table
from propagule.monitor.surveys.over_time import refuse_lookalikes
from propagule.text import listing, name_key


@dataclass(frozen=True, eq=False)
class SiteValues:
    source: str
    frame: pl.DataFrame
    """A row for each site of the model, in its order."""
    notes: Sequence[str] = ()

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def numbers(self, name: str, default: float | None, flag: str, *, otherwise: float | None = None) -> Floats:
        """The column, with the value of the option `flag` where it is empty. `otherwise` serves if neither is given."""
        if name not in self:
            if (default := otherwise if default is None else default) is None:
                raise InputError(f'Give {flag}, or a table as --sites with the columns "site_id" and "{name}".')
            return np.full(len(self.frame), float(default))
        values = self.frame[name] if default is None else self.frame[name].fill_null(default)
        self._refuse_gaps(values, f"Fill it in, or give {flag} for such sites.")
        return np.asarray(values.to_numpy(), dtype=float)

    def labels(self, name: str) -> list[str | None]:
        return self.frame[name].to_list() if name in self else [None] * len(self.frame)

    def zones(self) -> list[str] | None:
        if "zone" not in self:
            return None
        self._refuse_gaps(self.frame["zone"], "Every site needs one, or its risk would count against no zone.")
        zones: list[str] = self.frame["zone"].to_list()
        return zones

    def _refuse_gaps(self, values: pl.Series, mend: str) -> None:
        if len(lacking := self.frame["site_id"].filter(values.is_null())):
            raise InputError(f"{self.source} has no {values.name} for the sites {listing(lacking, most=5)}. {mend}")


def read_site_values(
    path: Path | None,
    site_ids: Sequence[str],
    columns: Sequence[Column],
    options: ReadOptions,
    *,
    zone: str | None = None,
) -> SiteValues:
    """Read whichever of `columns` the table has. `zone` is the heading to read as the column "zone"."""
    sites = pl.DataFrame({"site_id": site_ids})
    if path is None:
        if zone is not None:
            raise InputError("--zone-column names a column of the table of sites. Give that table as --sites.")
        return SiteValues("", sites)
    key = Column("site_id", gaps=False, aliases=("site",))
    wanted = [Column(zone) if zone and each.name == "zone" else replace(each, required=False) for each in columns]
    table = read_table(path, [key, *wanted], options)
    refuse_unknown(table, "site_id", site_ids)
    refuse_repeats(table, ["site_id"])
    frame = table.frame.with_columns(zone=pl.col(zone)) if zone else table.frame
    if "zone" in frame.columns:
        refuse_lookalikes(frame["zone"].drop_nulls().unique(maintain_order=True))
    frame = frame.with_columns(yes_or_count(table, name) for name in table.words)
    frame = sites.join(frame, on="site_id", how="left", maintain_order="left")
    if not (used := [each.name for each in columns if each.name in frame.columns]):
        raise InputError(f"{table.source} has none of the columns {listing(each.name for each in columns)}. Add one.")
    notes = [
        f"{table.source} has no {name} for {gaps:,} of the {len(frame):,} sites, so the common value is used there."
        for name in used
        if frame[name].dtype.is_float() and (gaps := frame[name].null_count())
    ]
    # A misnamed cost would otherwise pass unseen.
    if doubtful := _misnamed(table.unused, [each.name for each in columns if each.name not in used]):
        notes.append(f"From {table.source}, this used {listing(used)}, and not {listing(doubtful, most=8)}.")
    return SiteValues(table.source, frame, notes)


def _misnamed(unused: Sequence[str], absent: Sequence[str]) -> list[str]:
    """The columns that may be meant as absent ones. In the model's own table of sites, only those of like names."""
    positions = {name_key(name) for column in POSITIONS for name in (column.name, *column.aliases)}
    if positions.isdisjoint(map(name_key, unused)):
        return [name for name in unused if absent and name_key(name) != "name"]
    words = {word for name in absent for word in name.split("_")} - {"site"}
    return [
        name
        for name in unused
        if any(word in name_key(name) for word in words) or get_close_matches(name_key(name), absent, cutoff=0.75)
    ]
