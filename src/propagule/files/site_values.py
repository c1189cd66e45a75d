"""Costs, losses, zones and the like for the sites of a spread model, from a table that may cover only some."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from propagule.arrays import Floats
from propagule.errors import InputError, refuse
from propagule.files.tables import Column, ReadOptions, read_table
from propagule.text import listing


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
    ids = table.frame["site_id"]
    faults = {"is not among the model's sites": ~ids.is_in(site_ids), "is listed again": ~ids.is_first_distinct()}
    refuse(
        [
            f'{table.where(index)}: site "{ids[index]}" {fault}. Correct the id, or delete the row.'
            for fault, bad in faults.items()
            for index in bad.arg_true()
        ]
    )
    frame = table.frame.with_columns(zone=pl.col(zone)) if zone else table.frame
    frame = frame.with_columns(
        (words == "yes").cast(pl.Int64).fill_null(frame[name]).alias(name) for name, words in table.words.items()
    )
    frame = sites.join(frame, on="site_id", how="left", maintain_order="left")
    if not (used := [each.name for each in columns if each.name in frame.columns]):
        raise InputError(f"{table.source} has none of the columns {listing(each.name for each in columns)}. Add one.")
    notes = [
        f"{table.source} has no {name} for {gaps:,} of the {len(frame):,} sites, so the common value is used there."
        for name in used
        if frame[name].dtype.is_float() and (gaps := frame[name].null_count())
    ]
    # A misnamed cost would otherwise pass unseen.
    if table.unused:
        notes.append(f"From {table.source}, this used {listing(used)}, and not {listing(table.unused, most=8)}.")
    return SiteValues(table.source, frame, notes)
