"""The visits on a surveillance plan's results sheet, as surveys of their zones."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from propagule.errors import InputError, refuse

if TYPE_CHECKING:
    import polars as pl

_OPTIONAL = ("confidence_share", "repeat_worth", "known_in_zone", "confidence", "inspected", "site_id", "survey")


def pool_visits(rows: pl.DataFrame, where: Callable[[int], str]) -> pl.DataFrame:
    """The same rows, with the first visit of each zone, year and survey carrying the confidence of all that were made.

    Visits are not independent surveys of the zone: each covers one site, and only their sum says how much of the
    zone's risk was covered. Nor are the years independent: a visit's share is multiplied by its `repeat_worth`
    once for each earlier year in which its site was searched. The columns `planned` and `made` are added.
    """
    import polars as pl

    absent = [name for name in _OPTIONAL if name not in rows.columns]
    share, detections = pl.col("confidence_share"), pl.col("detections")
    rows = rows.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)
    rows = rows.with_columns(planned=share.is_not_null(), made=detections.is_not_null())
    survey = "planned", "zone", "year", "survey"
    pooled, first = (share * pl.col("made")).sum().over(survey), pl.struct(survey).is_first_distinct()
    faults = {
        "the number of detections is missing. Enter it, or delete the row.": ~pl.col("planned") & ~pl.col("made"),
        'give a "confidence_share" or the size or confidence of a whole survey, not both.': pl.col("planned")
        & pl.any_horizontal(pl.col("confidence", "inspected").is_not_null()),
        "the confidence share is below 0. Restore the plan's value.": share < 0,
        "its zone's confidence shares add up to more than 1. Look for repeated rows.": first & (pooled > 1 + 1e-9),
    }
    for fault, bad in faults.items():
        refuse([f"{where(index)}: {fault}" for index in rows.select(bad).to_series().arg_true()])
    if not rows["made"].any():
        raise InputError('No visit has a result yet. In the column "detected", enter 1 for a find and 0 for none.')
    known = pl.col("known_in_zone").fill_null(0).max().over(survey)
    searched = pl.when("planned", "made", pl.col("site_id").is_not_null()).then("year")
    rows = rows.with_columns(earlier=searched.rank("dense").over("site_id").fill_null(1) - 1)
    rows = rows.with_columns(share * pl.col("repeat_worth").fill_null(0).clip(0, 1) ** pl.col("earlier"))
    return rows.with_columns(
        confidence=pl.when("planned").then(first * pooled.clip(upper_bound=1)).otherwise("confidence"),
        detections=detections.fill_null(0) + first * known,
    )
