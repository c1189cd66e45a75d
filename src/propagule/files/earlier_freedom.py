"""The chance that a pest is present in a later year, from the folder that `monitor freedom` wrote."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from propagule.errors import InputError
from propagule.files.earlier import read_summary
from propagule.files.output import SUMMARY
from propagule.files.tables import Column, read_table


class _Summary(BaseModel):
    year: int
    p_all_free: float = Field(ge=0, le=1)


class Presence(NamedTuple):
    chance: float
    p_free: float
    """After the surveys of `surveyed`."""
    surveyed: int
    files: tuple[Path, ...]
    years_searched: dict[str, int]
    """By site, if the surveys were the sheets of plans."""


def read_presence(folder: Path, year: int) -> Presence:
    """1 - P (1 - g)^n, for freedom P in all zones, n further years, and the last yearly chance g of introduction."""
    summary, table = read_summary(folder, "monitor freedom", _Summary), folder / "freedom.csv"
    if year < summary.year:
        raise InputError(f"{folder} runs to {summary.year}, but the plan is for {year}. Give a later --year.")
    columns = [Column("year", "integer"), Column("p_introduction", "number", gaps=False, minimum=0, maximum=1)]
    stays_free = float((1 - read_table(table, columns).frame.filter(year=summary.year)["p_introduction"]).product())
    chance = 1 - summary.p_all_free * stays_free ** (year - summary.year)
    if not chance:
        raise InputError(f"In {folder} freedom is certain, so there is nothing to search for. Lower its --prior.")
    sheets = [path for path in [folder / "searched.csv"] if path.exists()]
    columns = [Column("site_id", gaps=False), Column("years_searched", "integer", gaps=False, minimum=0)]
    searched = {site: years for path in sheets for site, years in read_table(path, columns).frame.iter_rows()}
    return Presence(chance, summary.p_all_free, summary.year, (folder / SUMMARY, table, *sheets), searched)
