"""Catch through the season and the day, and weather through the day: the paper's Figures 1, 2 and S6."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

CATCH = "catch per trap"
"""The column of catches in the frames here."""
SUN = ("since_sunrise", "since_sunset")
_PERIODS_APART_DAYS = 7


def catch_over_time(hours: pl.DataFrame) -> pl.DataFrame:
    """The mean catch over the sites in each hour. A new period starts after a week without trapping."""
    means = hours.drop_nulls(CATCH).group_by("hour_start").agg(pl.col(CATCH).mean().alias("mean_catch"), sites=pl.len())
    resumes = (pl.col("hour_start").diff() > pl.duration(days=_PERIODS_APART_DAYS)).fill_null(True)
    return means.sort("hour_start").select(resumes.cum_sum().alias("period"), pl.all())


def catch_by_sun(hours: pl.DataFrame) -> pl.DataFrame:
    """The hours trapped, and those with a catch, by whole hours since sunrise and since sunset."""
    tables = [
        hours.drop_nulls([name, CATCH])
        .group_by(since=pl.lit(name.removeprefix("since_")), hours_since=(pl.col(name) // 60).cast(pl.Int64))
        .agg(hours_trapped=pl.len(), hours_with_catch=(pl.col(CATCH) > 0).sum())
        .sort("hours_since")
        for name in SUN
        if name in hours
    ]
    return pl.concat(tables) if tables else pl.DataFrame()


def other_event(hours: pl.DataFrame, event: str) -> tuple[float, float] | None:
    """The fewest and most hours after sunrise that the sun set, or after sunset that it rose."""
    own, other = SUN if event == "sunrise" else SUN[::-1]
    if own not in hours or other not in hours:
        return None
    lengths = ((hours[own] - hours[other]) / 60).drop_nulls().to_numpy()
    lengths = lengths[lengths > 0]
    return (float(lengths.min()), float(lengths.max())) if len(lengths) else None


def weather_by_hour(hours: pl.DataFrame, variables: Sequence[str]) -> pl.DataFrame:
    """Each variable's mean by hour of the day, with a standard error over days, since sites share their weather."""
    tables = [
        hours.drop_nulls(name)
        .group_by("hour_start")
        .agg(value=pl.col(name).mean())
        .group_by(variable=pl.lit(name), hour=pl.col("hour_start").dt.hour())
        .agg(mean=pl.col("value").mean(), standard_error=pl.col("value").std() / pl.len().sqrt(), days=pl.len())
        .sort("hour")
        for name in variables
    ]
    return pl.concat(tables)
