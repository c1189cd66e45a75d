"""Tables of survey results, the filled-in sheets of surveillance plans among them, as one table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from propagule.errors import InputError
from propagule.files.tables import Column, ReadOptions, Table, read_table
from propagule.monitor.surveys.over_time import WHOLE_AREA
from propagule.text import name_key

SENSITIVITY_NAMES = ("sensitivity", "efficacy", "efficacy_of_detection")
FOUND, NOT_FOUND = ("yes", "y", "true", "present", "positive"), ("no", "n", "false", "absent", "negative")
ZONE = Column("zone", required=False, gaps=False, aliases=("area", "region", "site", "site_id"))
_COLUMNS = (
    Column("year", "integer", gaps=False),
    Column(
        "detections",
        "integer",
        gaps="judged later",
        minimum=0,
        aliases=("detected", "positives", "infested", "found"),
        states=(*FOUND, *NOT_FOUND),
    ),
    ZONE,
    Column("survey", required=False),
    Column("inspected", "integer", required=False, aliases=("n", "sample_size")),
    Column("lot_size", "integer", required=False, aliases=("population",)),
    Column("method_sensitivity", "number", required=False, aliases=SENSITIVITY_NAMES, proportion=True),
    Column("design_prevalence", "number", required=False, proportion=True),
    Column("confidence", "number", required=False, proportion=True),
    Column("confidence_share", "number", required=False, minimum=0, maximum=1, proportion=True),
    Column("repeat_worth", "number", required=False, minimum=0, maximum=1, proportion=True),
    Column("known_in_zone", "integer", required=False, minimum=0),
)
_VISIT = ("site_id", "week", "visit")
"""With the year, these tell a sheet's rows apart."""


def yes_or_count(table: Table, name: str) -> pl.Series:
    """A column of whole numbers whose states are `FOUND` and `NOT_FOUND`, with those as 1 and 0."""
    counts = table.frame[name]
    return counts.fill_null(table.words[name].is_in(FOUND).cast(pl.Int64)) if name in table.words else counts


@dataclass(frozen=True, eq=False)
class SurveyResults:
    tables: Sequence[Table]
    frame: pl.DataFrame

    def where(self, index: int) -> str:
        for table in self.tables[:-1]:
            if index < len(table.frame):
                return table.where(index)
            index -= len(table.frame)
        return self.tables[-1].where(index)

    def searched(self, until: int) -> pl.DataFrame:
        """In how many years each site of a plan's sheet was searched."""
        made = self.frame.drop_nulls(["site_id", "detections"]).filter(pl.col("year") <= until)
        return made.group_by("site_id", maintain_order=True).agg(years_searched=pl.col("year").n_unique())


def read_survey_results(paths: Sequence[Path], options: ReadOptions) -> SurveyResults:
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A survey file is named twice, so its surveys would count double. Name each once.")
    tables = [read_table(path, _COLUMNS, options) for path in paths]
    frame = pl.concat((_rows(table, number) for number, table in enumerate(tables)), how="diagonal")
    results = SurveyResults(tables, frame)
    if "zone" in frame.columns and frame["zone"].has_nulls():
        if (frame["zone"] != WHOLE_AREA).any():
            lacking = next(table.source for table in tables if "zone" not in table.headings)
            raise InputError(f'{lacking} has no column "zone", but another survey file has. Add it.')
        results = SurveyResults(tables, frame.drop("zone"))
    elif "zone" in frame.columns and (frame["zone"] != WHOLE_AREA).any():
        for table in (each for each in tables if (each.frame["zone"] == WHOLE_AREA).all()):
            raise InputError(
                f"{table.source} is for the whole area, but another survey file has zones, and the whole would count "
                "as one more zone. Make every plan with the same zones."
            )
    if "visit" in frame.columns:
        made = frame.with_row_index().drop_nulls(["visit", "detections"])
        if len(again := made.filter(~pl.struct("year", "visit").is_first_distinct())):
            raise InputError(f"{results.where(again['index'][0])} repeats an earlier visit. Keep one of the two.")
    return results


def _rows(table: Table, number: int) -> pl.DataFrame:
    frame = table.frame.with_columns(detections=yes_or_count(table, "detections"))
    if "confidence_share" not in frame.columns:
        return frame
    # Shares add up only within one plan.
    frame = frame.with_columns(survey=pl.concat_str(pl.lit(f"{number} "), "^survey$", ignore_nulls=True))
    # These are not declared, since in other tables a site may be the zone.
    cells = {name_key(column.name): column.cast(pl.String) for column in table.cells}
    keys = pl.DataFrame({name: cells[name_key(name)] for name in _VISIT if name_key(name) in cells})
    if "site_id" not in keys.columns or keys["site_id"].has_nulls():
        raise InputError(f'{table.source} is the sheet of a plan, so every row needs its "site_id". Restore them.')
    if name_key(table.headings["zone"]) == name_key("site_id"):
        raise InputError(f'{table.source} is the sheet of a plan, so it needs its column "zone". Restore it.')
    return frame.with_columns(keys.select("site_id", visit=pl.concat_str(pl.all(), separator="\t", ignore_nulls=True)))
