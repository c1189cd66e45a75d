"""Time zones, and the instants that clock times stand for."""

from __future__ import annotations

import datetime as dt
import re
import zoneinfo
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from propagule.arrays import Ints
from propagule.errors import InputError
from propagule.text import name_key

Times: TypeAlias = NDArray[np.datetime64]
"""In microseconds and without a zone: either times on a clock, or instants in UTC."""
Durations: TypeAlias = NDArray[np.timedelta64]

MINUTE, HOUR, DAY = (np.timedelta64(seconds * 10**6, "us") for seconds in (60, 3600, 86_400))
NO_TIME = np.datetime64("NaT", "us")
FIRST_YEAR, LAST_YEAR = 1900, 2199
_LONGEST_GAP = 31 * DAY
_OFFSET = r"(?:utc|gmt)?(?:([+-])(\d{1,2})(?::?([0-5]\d))?)?"


@dataclass(frozen=True)
class Zone:
    name: str
    rules: dt.tzinfo

    @classmethod
    def named(cls, name: str) -> Zone:
        """A zone of the IANA database, or a fixed offset.

        >>> Zone.named("+5:45").name, Zone.named("pacific/auckland").name
        ('UTC+05:45', 'Pacific/Auckland')
        """
        key = name_key(name).replace("−", "-")
        if key and (fixed := re.fullmatch(_OFFSET, key)) and int(fixed[2] or 0) <= 14:
            offset = dt.timedelta(hours=int(fixed[2] or 0), minutes=int(fixed[3] or 0))
            rules = dt.timezone(-offset if fixed[1] == "-" else offset)
            return cls(str(rules), rules)
        # Short names such as EST mean different things in different countries.
        if "/" in key and key in _known_zones():
            return cls(_known_zones()[key], zoneinfo.ZoneInfo(_known_zones()[key]))
        cities = sorted(full for each, full in _known_zones().items() if each.endswith("/" + key.rpartition("/")[2]))
        raise InputError(
            f'"{name}" is not a time zone. Give its full name, such as {cities[0] if cities else "Pacific/Auckland"}, '
            "or for a clock that never changes its offset, such as UTC+12."
        )

    def offsets(self, utc: Times) -> Durations:
        """How far the clock is ahead of UTC at each instant."""
        return _looked_up(utc, *self._changes(utc))

    def clock(self, utc: Times) -> Times:
        return utc + self.offsets(utc)

    def instants(self, clock: Times) -> tuple[Times, Times]:
        """Each clock time's earliest and latest instant. They differ if it is repeated, and are NaT if skipped."""
        changes, offsets = self._changes(clock)
        # The clock shows each change twice: as it is about to change, and just after.
        earliest, latest = (
            clock - _looked_up(clock, changes + shown, offsets) for shown in (offsets[:-1], offsets[1:])
        )
        twofold = np.flatnonzero(ticks_of(earliest) != ticks_of(latest))
        skipped = twofold[self.clock(earliest[twofold]) != clock[twofold]]
        earliest[skipped] = latest[skipped] = NO_TIME
        return earliest, latest

    def standard(self, time: np.datetime64) -> Zone:
        """The fixed offset that the zone keeps in the winter of that year."""
        year = time.astype("M8[s]").item().year
        return Zone.named(str(dt.timezone(min(_changes_in(self.rules, year, year)[1].tolist()))))

    def _changes(self, times: Times) -> tuple[Times, Durations]:
        ticks = ticks_of(times)
        known = ticks if ticks.min(initial=0) > ticks_of(NO_TIME) else ticks[~np.isnat(times)]
        ends = np.array([known.min(), known.max()] if len(known) else [0, 0], "M8[us]").astype("M8[Y]")
        first, last = (ends.astype(np.int64) + 1970).clip(FIRST_YEAR, LAST_YEAR).tolist()
        return _changes_in(self.rules, first, last)


def ticks_of(times: Times | np.datetime64) -> Ints:
    """Whole microseconds, on which numpy works several times faster than on times."""
    return np.asarray(times, "M8[us]").view(np.int64)


def _looked_up(times: Times, changes: Times, values: Durations) -> Durations:
    """The value in force at each time, given one before, between and after the changes."""
    ticks = ticks_of(times)
    if (ticks[1:] >= ticks[:-1]).all():
        return values.repeat(np.diff(np.searchsorted(ticks, ticks_of(changes)), prepend=0, append=len(ticks)))
    return values[np.searchsorted(ticks_of(changes), ticks, side="right")]


@lru_cache(maxsize=1)
def _known_zones() -> dict[str, str]:
    return {name_key(name): name for name in zoneinfo.available_timezones()}


@lru_cache(maxsize=256)
def _changes_in(rules: dt.tzinfo, first_year: int, last_year: int) -> tuple[Times, Durations]:
    """The instants at which the clocks change, and the offsets before, between and after them.

    Looking times up in this table is many times faster than converting each.
    """

    def offset(second: int) -> dt.timedelta | None:
        return (dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(seconds=second)).astimezone(rules).utcoffset()

    start, end = np.array([f"{first_year - 1}-12-29", f"{last_year + 1}-01-04"], "M8[s]").astype(np.int64).tolist()
    changes, offsets = [], [offset(start)]
    for before, after in pairwise(range(start, end, 86_400)):
        if offset(after) != offsets[-1]:
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (middle, after) if offset(middle) == offsets[-1] else (before, middle)
            changes.append(after)
            offsets.append(offset(after))
    return np.array(changes, "M8[s]").astype("M8[us]"), np.array(offsets, "m8[us]")


def in_recorded_order(earliest: Times, latest: Times) -> Times:
    """Choose between the two instants of repeated clock times, given all of a record's times in their order.

    The clocks went back where the times step back. Times that this does not settle are left as NaT.
    """
    repeated = np.flatnonzero(ticks_of(earliest) < ticks_of(latest))
    if not len(repeated):
        return earliest
    if (np.diff(earliest) < np.timedelta64(0)).mean() > 0.5:
        return in_recorded_order(earliest[::-1], latest[::-1])[::-1]
    chosen = earliest.copy()
    for run in np.split(repeated, np.flatnonzero(np.diff(repeated) > 1) + 1):
        back = np.flatnonzero(np.diff(earliest[run]) <= np.timedelta64(0))
        begins, ends = run[0] == 0, run[-1] == len(chosen) - 1
        if len(back) == 1:
            chosen[run[back[0] + 1 :]] = latest[run[back[0] + 1 :]]
        elif len(back) or begins == ends:
            chosen[run] = NO_TIME
        elif begins:
            chosen[run] = latest[run]
    return chosen


def with_gaps(utc: Times) -> Times:
    """These hours, which are in order, and those between them, except between seasons."""
    gaps = np.diff(utc)
    ends = np.flatnonzero((gaps >= 2 * HOUR) & (gaps <= _LONGEST_GAP))
    return np.sort(np.concatenate([utc, *(np.arange(utc[i] + HOUR, utc[i + 1], HOUR) for i in ends)]))


def time_text(time: np.datetime64) -> str:
    return str(time.astype("M8[m]")).replace("T", " ")
