"""How well a unit works in each week of the year, from hourly chances of flight."""

from __future__ import annotations

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from propagule.arrays import Flags, Floats, Ints, ratio
from propagule.errors import InputError

if TYPE_CHECKING:
    import polars as pl

MOST_YEARS = 8
"""Of weather. Older years are left out."""
SHIFTS = (0, -7, -5, -3, -1, 1, 3, 5, 7)
"""Days by which a season may come early or late."""
FEWEST_DAYS = 4
"""Of a week's seven on which each hour of the day must be known."""


@dataclass(frozen=True, eq=False)
class Weeks:
    """The weeks on offer, and a unit's effect in each as a multiple of its effect at the stated sensitivity."""

    starts: tuple[datetime.date, ...]
    """Each week's first day."""
    relative: Floats
    """Seasons by stations by weeks. The seasons are equally likely, and each holds at all stations at once."""
    stations: tuple[str, ...] = ()
    borrowed: Flags | None = None
    """Stations by weeks: where the weather had a gap, and other stations stand in."""
    extrapolated: Floats | None = None
    """Stations by weeks: the share of hours unlike any that the flight model was trained on."""

    def to_frame(self) -> pl.DataFrame:
        """Each station's relative sensitivity in each week: its mean, and the poorest and best season's."""
        import polars as pl

        _, stations, weeks = self.relative.shape
        starts = pl.Series(self.starts * stations)
        columns = {
            "relative_sensitivity": self.relative.mean(axis=0),
            "lowest": self.relative.min(axis=0),
            "highest": self.relative.max(axis=0),
            "borrowed": self.borrowed,
            "share_extrapolated": self.extrapolated,
        }
        names = np.repeat(self.stations or range(stations), weeks)
        keys = {"weather_site": names, "week": starts.dt.week(), "week_start": starts}
        return pl.DataFrame(keys | {name: each.ravel() for name, each in columns.items() if each is not None})

    def with_stand_in(self) -> Weeks:
        """Add a last station for sites without weather: in each season it is a different one of the others."""
        seasons, stations, weeks = self.relative.shape
        # Evenly through the stations from the least active to the most, so that a few seasons span them all.
        order = self.relative.mean(axis=(0, 2)).argsort(kind="stable")
        donors = order[((np.arange(seasons) + 0.5) * stations / seasons).astype(int)]
        borrowed, extrapolated = self.borrowed, self.extrapolated
        return Weeks(
            self.starts,
            np.concatenate([self.relative, self.relative[np.arange(seasons), donors][:, None]], axis=1),
            (*self.stations, "no weather"),
            None if borrowed is None else np.vstack([borrowed, np.ones(weeks, dtype=bool)]),
            None if extrapolated is None else np.vstack([extrapolated, extrapolated.mean(axis=0)]),
        )


def flight_weeks(
    stations: Sequence[str],
    hours: ArrayLike,
    p_flight: ArrayLike,
    *,
    year: int,
    extrapolated: ArrayLike | None = None,
    error_sd: float = 0.0,
) -> Weeks:
    """Turn hourly chances of flight, on past or forecast weather, into relative sensitivities for the weeks of `year`.

    A week's activity is the mean chance of flight over its seven days, each hour of the day counting equally. It is
    scaled so that the best week at the best station averages 1. Next year's weather is unknown, so each year of the
    record, moved by up to a week either way, is one possible season.

    A gap is neither no flight nor full flight. A missing hour takes the mean of the same hour on the week's other
    days. A week with fewer than 4 days of some hour takes the station's other seasons or, failing those, other
    stations. A week that no station covers is not offered.

    Parameters
    ----------
    stations, hours, p_flight
        A value for each hour at each station. Hours are on the local clock, and a chance is NaN where unknown.
    extrapolated
        Flags the hours unlike any that the model was trained on.
    error_sd
        How far the flight model errs over a week, as the sd of Phi^-1(p). The seasons then also differ by a lognormal
        factor with a mean of 1. It is the same at all stations and in all weeks, so no choice of them can avoid it.
    """
    names, station = np.unique(np.asarray(stations, dtype=str), return_inverse=True)
    times, chances = np.asarray(hours, dtype="datetime64[h]"), np.asarray(p_flight, dtype=float)
    doubts = np.zeros(len(times)) if extrapolated is None else np.asarray(extrapolated, dtype=float)
    if not len(station) == len(times) == len(chances) == len(doubts) or np.isnat(times).any():
        raise InputError("Give a station, an hour and a chance of flight for every row.")
    if ((chances < 0) | (chances > 1)).any():
        raise InputError("A chance of flight is outside 0 to 1. Give what `flight predict` wrote.")
    if not 0 <= error_sd < math.inf:
        raise InputError(f"error_sd is {error_sd:g}. Give 0 or more.")
    mondays = _mondays(year)
    firsts = _stretches(mondays, times, year)
    activity = np.empty((len(firsts), len(names), len(mondays)))
    doubt = np.empty((len(names), len(mondays)))
    clock = np.unique(times.astype(int) % 24)
    for index, rows in enumerate(np.split(station.argsort(kind="stable"), np.bincount(station).cumsum()[:-1])):
        rows = rows[~np.isnan(chances[rows])]
        activity[:, index] = _weekly_means(times[rows], chances[rows], firsts, clock)
        doubt[index] = _mean_of_known(_weekly_means(times[rows], doubts[rows], firsts, clock))
    covered = np.asarray(~np.isnan(activity[:: len(SHIFTS)]).all(axis=0))
    if not (offered := covered.any(axis=0)).any():
        raise InputError(
            f"The weather covers no week: each hour of the day must be known on {FEWEST_DAYS} of a week's 7 days. "
            "Run `flight predict` on a season or more of hourly weather."
        )
    activity = _filled(np.where(covered, activity, np.nan)[:, :, offered])
    if not (peak := activity.mean(axis=0).max()):
        raise InputError("The chance of flight is 0 in every week. Give weather from the flight season.")
    activity = _with_error(activity, error_sd, chances[~np.isnan(chances)])
    doubt = np.where(covered, doubt, _mean_of_known(doubt))[:, offered]
    return Weeks(tuple(mondays[offered].tolist()), activity / peak, tuple(names.tolist()), ~covered[:, offered], doubt)


def _with_error(activity: Floats, probit_sd: float, chances: Floats) -> Floats:
    """Each season times its own factor, with each week's mean kept."""
    normal, seasons = NormalDist(), len(activity)
    # A shift of x in Phi^-1(p) multiplies p by about exp(x phi / Phi), taken at the chance of a typical hour of flight.
    typical = min(chances @ chances / chances.sum(), 0.999)
    log_sd = probit_sd * normal.pdf(normal.inv_cdf(typical)) / typical
    steps = np.array([normal.inv_cdf((step + 0.5) / seasons) for step in range(seasons)])
    # Strides of the golden ratio keep a season's error apart from its timing.
    order = (np.arange(seasons) * 0.618034 % 1).argsort().argsort()
    erring = activity * np.exp(log_sd * steps[order] / steps.std())[:, None, None]
    return np.asarray(erring * ratio(activity.mean(axis=0), erring.mean(axis=0), undefined=0))


def _mondays(year: int) -> NDArray[np.datetime64]:
    if not 1 <= year < 9999:
        raise InputError(f"The year is {year}. Weeks need a calendar year, such as 2026.")
    first, last = (datetime.date.fromisocalendar(each, 1, 1).isoformat() for each in (year, year + 1))
    return np.arange(first, last, 7, dtype="datetime64[D]")


def _stretches(mondays: NDArray[np.datetime64], times: NDArray[np.datetime64], year: int) -> Ints:
    """Seasons by weeks: the first of the seven recorded days that stand for the week, in days since 1970."""
    years = np.unique(times.astype("datetime64[Y]"))[-MOST_YEARS:].astype("datetime64[D]").astype(int)
    into_year = (mondays - np.datetime64(datetime.date(year, 1, 1))).astype(int)
    return np.asarray(np.add.outer(np.add.outer(years, SHIFTS).ravel(), into_year))


def _weekly_means(times: NDArray[np.datetime64], values: Floats, firsts: Ints, clock: Ints) -> Floats:
    """The mean over seven days from each of `firsts`, or NaN where some hour of the day is too seldom known."""
    day, hour = np.divmod(times.astype(int), 24)
    days, place = np.unique(day, return_inverse=True)
    cell = (place + 1) * 24 + hour
    # The clock repeats an hour when summer time ends, and it counts once.
    counts = np.bincount(cell, minlength=24 * (len(days) + 1))
    means = ratio(np.bincount(cell, values, len(counts)), counts, undefined=0)
    running = np.stack([means, counts > 0]).reshape(2, -1, 24)[:, :, clock].cumsum(axis=1)
    total, known = running[:, days.searchsorted(firsts + 7)] - running[:, days.searchsorted(firsts)]
    return np.asarray(ratio(total, np.where(known >= FEWEST_DAYS, known, 0)).mean(axis=-1).clip(0))


def _mean_of_known(values: Floats) -> Floats:
    return ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))


def _filled(activity: Floats) -> Floats:
    """Fill gaps with known values in turn, not with their mean, so that they stay uncertain."""
    seasons = len(activity)
    activity = _deal(activity.reshape(seasons, -1)).reshape(activity.shape)
    for season in range(seasons):
        activity[season] = _deal(activity[season], start=season)
    return activity


def _deal(table: Floats, start: int = 0) -> Floats:
    """Fill each column's gaps from its own known values."""
    gaps = np.isnan(table)
    known_first = np.take_along_axis(table, gaps.argsort(axis=0, kind="stable"), axis=0)
    turns = (gaps.cumsum(axis=0) + start) % np.maximum((~gaps).sum(axis=0), 1)
    return np.where(gaps, np.take_along_axis(known_first, turns, axis=0), table)
