"""The predictors that follow from the time and the place alone."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator

import numpy as np
import polars as pl

from propagule.errors import InputError
from propagule.flight.clocks import HOUR, MINUTE, Times
from propagule.flight.sun import Place

CALENDAR = ("day_of_year", "since_sunrise", "since_sunset")
YEAR = 365


def calendar_of(utc: Times, place: Place) -> pl.DataFrame:
    """For hours that start at these instants: hour_start on the local clock, and the CALENDAR predictors."""
    clock = pl.Series("hour_start", place.zone.clock(utc))
    rise, fall = (pl.Series(minutes, nan_to_null=True).cast(pl.Int64) for minutes in place.minutes_since(utc))
    return clock.to_frame().with_columns(
        day_of_year=clock.dt.ordinal_day().cast(pl.Int64), since_sunrise=rise, since_sunset=fall
    )


def first_day(season_start: str) -> int:
    """The day of the year on which a season starts.

    >>> first_day("07-01")
    182
    """
    try:
        return dt.datetime.strptime(f"2001-{season_start.strip()}", "%Y-%m-%d").timetuple().tm_yday
    except ValueError:
        raise InputError(
            f'The season start "{season_start}" is not a month and a day. Write it like 07-01 for 1 July.'
        ) from None


def counted_on(first: float) -> pl.Expr:
    """The day of the year, counted on past 365 for days before `first`, so that a season has no break in it."""
    day = pl.col("day_of_year")
    return day + YEAR * (day < first)


def as_trained(lowest: float, highest: float) -> pl.Expr:
    """The day of the year, counted as in a training table whose days ran from `lowest` to `highest`.

    Days past 366 show that its season crossed the new year. Any season start outside the days trained on gives those
    days the same numbers, so the one in the middle of the gap is taken.
    """
    if highest <= YEAR:
        return pl.col("day_of_year")
    return counted_on(min(lowest, (lowest + highest - YEAR) / 2))


def place_cautions(name: str, place: Place, hours: pl.DataFrame) -> Iterator[str]:
    """Signs that the zone, the clock or the longitude is wrong: the sun, and the light, say when noon is."""
    utc, site = hours["utc"].to_numpy(), f'At site "{name}"' if name else "At this place"
    if len(utc) and place.zone.name != "UTC":
        ahead = float(place.zone.offsets(utc[:1])[0] / HOUR) - place.longitude / 15
        if abs((ahead + 12) % 24 - 12) > 3.6 and abs(place.latitude) < 70:
            yield (
                f"{site}, {place.zone.name} is far from the time of longitude {place.longitude:g}. Check both: "
                "west is negative."
            )
    if "par" not in hours:
        return
    days = hours.drop_nulls("par").filter(pl.len().over(pl.col("utc").dt.date()) == 24)
    light = days["par"].to_numpy().clip(0)
    if len(days) >= 48 and light.max() > 100:
        peak = (light * np.exp(1j * place.hour_angle(days["utc"].to_numpy() + 30 * MINUTE))).sum()
        if abs(late := np.angle(peak) * 12 / np.pi) > 0.7:
            yield (
                f"{site}, the light peaks {abs(late):.1f} hours {'after' if late > 0 else 'before'} solar noon. "
                "Unless shade explains it, the weather's clock (--weather-tz) or the longitude is wrong."
            )
