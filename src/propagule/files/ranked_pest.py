"""One pest's chance of arrival, from the folder that `rank list` wrote."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from propagule.errors import InputError
from propagule.files.earlier import read_summary
from propagule.files.output import SUMMARY
from propagule.files.tables import Column, read_table
from propagule.text import listing, name_key, suggestion


class _Summary(BaseModel):
    method: str
    score_is_probability: bool
    horizon_years: int | None
    forecast_years: tuple[int, int] | None
    targets: list[str]
    targets_with_understated_probability: list[str]


@dataclass(frozen=True)
class RankedPest:
    pest: str
    region: str
    p_arrival: float
    horizon_years: int
    forecast_years: tuple[int, int]
    files: tuple[Path, ...]


def read_ranked_pest(folder: Path, pest: str, region: str | None = None) -> RankedPest:
    """The pest's hazard in a region, which need not be named if the list has only one. Other scores are refused."""
    summary = read_summary(folder, "rank list", _Summary)
    if summary.horizon_years is None or summary.forecast_years is None:
        raise InputError(
            f'{folder} was ranked by "{summary.method}", whose scores give an order and are not probabilities. '
            "Run `rank list --method hazard`, which needs first-record years, or give --p-introduction yourself."
        )
    if region is None and len(summary.targets) > 1:
        raise InputError(f"{folder} has lists for {listing(summary.targets, most=4)}. Choose one with --region.")
    region = _named(region or summary.targets[0], summary.targets, f"{folder} has no list for")
    if region in summary.targets_with_understated_probability or not summary.score_is_probability:
        raise InputError(
            f"{region} has too few dated records, so its chances in {folder} are too low, perhaps many times over, "
            "and would flatter freedom. Add first-record years, or give --p-introduction yourself."
        )
    columns = [Column("region"), Column("species"), Column("score", "number", gaps=False, minimum=0, maximum=1)]
    rows = read_table(folder / "ranking.csv", columns).frame.filter(pl.col("region") == region)
    species = rows["species"].to_list()
    pest = _named(pest, species, f"The list for {region}, which leaves out species already there, does not hold")
    score = rows["score"][species.index(pest)]
    files = folder / SUMMARY, folder / "ranking.csv"
    return RankedPest(pest, region, score, summary.horizon_years, summary.forecast_years, files)


def _named(name: str, known: list[str], lacks: str) -> str:
    found = name if name in known else next((each for each in known if name_key(each) == name_key(name)), None)
    if found is None:
        raise InputError(f'{lacks} "{name}". {suggestion(name, known)}')
    return found
