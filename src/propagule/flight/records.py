"""Weather records at any step, placed in time and summed up by the hour."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import polars as pl

from propagule.arrays import Flags, Floats, Ints
from propagule.errors import InputError
from propagule.flight.clocks import DAY, HOUR, MINUTE, Durations, Times, Zone, in_recorded_order, ticks_of, time_text
from propagule.flight.sensors import Sensor
from propagule.text import counted, listing

WEATHER = ("temp_max", "temp_range", "rh", "wind", "par", "rain")
"""The hourly values, in deg C, %, m/s, micromoles of photons per square metre and second, and mm."""
LONGEST_STEP = 3 * HOUR
FINE_STEP_MINUTES = 10
"""Records further apart than this miss much of an hour's temperature range."""
WELL_COVERED = 0.75
ONE_READING = "temp_max from one reading"
_HOUR, _DAY = int(HOUR.astype(np.int64)), int(DAY.astype(np.int64))


@dataclass(frozen=True, eq=False)
class Records:
    """One site's records from one file, in the file's order."""

    source: str
    site: str | None
    """None where the table has no column of sites."""
    clock: Times
    values: dict[str, Floats]
    """Any of temp, temp_max, temp_min, rh, wind, par and rain in the units of WEATHER, and other numbers by name."""
    utc_offsets: Floats | None = None
    """Minutes ahead of UTC, where the times state them."""
    opens: bool = False
    """Whether a time marks the start of its record's interval, and not the end."""
    logger: bool = False
    averaged: bool = False
    """Whether temp is a mean over the interval, and not a reading at one moment."""
    labels: pl.DataFrame | None = None
    """Columns of text, for predictors that are categories."""
    rows: Ints | None = None
    """The index of each record in its table."""


@dataclass(frozen=True, eq=False)
class Weather:
    """What one file or frame holds."""

    records: list[Records]
    sensors: Sequence[Sensor]
    cautions: list[str]
    names: tuple[str, ...] = ()
    """Where there is no column of sites, what may name the site: the logger's station, and the file."""


@dataclass(eq=False)
class Station:
    """Turns a site's records into hours, and notes what the user should know about them."""

    zone: Zone
    clock: Zone | None = None
    """The zone of the records' times, if the user stated it."""
    cautions: list[str] = field(default_factory=list)
    repeats: int = 0
    """Records that overlapping downloads gave more than once."""

    def hours(self, files: Sequence[Records]) -> pl.DataFrame:
        """A row for each hour with records: utc, step_minutes, and each value with its share of the hour covered.

        Files of one step are pooled. Of different steps, each value comes from the one that covers the hour best.
        """
        pools: dict[tuple[int, bool], list[tuple[Records, Times]]] = {}
        for records in sorted(files, key=lambda each: len(each.clock) == 1):
            utc = self.instants(records)
            # A download of one record shows no step of its own.
            key = min(pools) if pools and len(utc) == 1 else (_step(utc), records.opens)
            pools.setdefault(key, []).append((records, utc))
        hours = reduce(_best_covered, (self._pool_hours(pool) for _, pool in sorted(pools.items())))
        if labels := [
            each.labels.with_columns(utc=self.hour_of_each(each)) for each in files if each.labels is not None
        ]:
            by_hour = pl.concat(labels, how="diagonal").group_by("utc").agg(pl.all().drop_nulls().first())
            hours = hours.join(by_hour, on="utc", how="left", maintain_order="left")
        return hours

    def instants(self, records: Records) -> Times:
        """Each record's time in UTC, or NaT where a clock change leaves it in doubt."""
        clock, zone = records.clock, self.clock or self.zone
        earliest, latest = zone.instants(clock)
        if records.utc_offsets is not None:
            stated = ~np.isnan(records.utc_offsets)
            earliest[stated] = latest[stated] = clock[stated] - records.utc_offsets[stated] * MINUTE
        if (skipped := np.isnat(earliest)).any():
            time = clock[skipped][0]
            raise InputError(
                f"{records.source} has a record at {time_text(time)}, a time that clocks in {zone.name} skipped. "
                f"If its clock ignores daylight saving, say so with --weather-tz {zone.standard(time).name}."
            )
        utc = in_recorded_order(earliest, latest)
        if (unplaced := np.isnat(utc)).any():
            self._leave_out(records, clock[unplaced], zone)
        elif records.logger and self.clock is None:
            self._warn_of_summer_time(clock, utc)
        return utc

    def _leave_out(self, records: Records, times: Times, zone: Zone) -> None:
        found = f"{records.source}: clocks in {zone.name} showed {time_text(times[0])} twice"
        if self.clock is None and len(np.unique(times)) == len(times):
            raise InputError(
                f"{found}, but the records show it once. If their clock ignores daylight saving, say so with "
                f"--weather-tz {zone.standard(times[0]).name}. If it follows it, give --weather-tz {zone.name}."
            )
        self.cautions.append(
            f"{found}, and the order of the records does not tell which is meant. Left out: "
            f"{counted(len(times), 'record')}. To keep them, write their offsets from UTC, as in 02:00+13:00."
        )

    def _warn_of_summer_time(self, clock: Times, utc: Times) -> None:
        standard, ahead = self.zone.standard(clock[0]), clock - utc
        if ahead.min() > standard.offsets(utc[:1])[0]:
            self.cautions.append(
                f"Logger times were taken as daylight saving time in {self.zone.name}. Many loggers stay on standard "
                f"time, and then each hour here is one out: if so, give --weather-tz {standard.name}."
            )

    def _pool_hours(self, pool: list[tuple[Records, Times]]) -> pl.DataFrame:
        first = pool[0][0]
        utc, values = self._distinct(pool)
        if not len(utc):
            raise InputError(f"{first.source} has no record whose time is sure. Write the times with their offsets.")
        if (step := _step(utc)) > LONGEST_STEP.astype(np.int64):
            raise InputError(
                f"{first.source}: the records are {step / _HOUR:g} hours apart, which tells nothing of single hours. "
                "Give records that are an hour apart or less, such as the logger's finest table."
            )
        if step > _HOUR:
            self.cautions.append(
                f"{first.source}: the records are {step / _HOUR:g} hours apart. The hours between them are left "
                "empty, as are rain and light."
            )
        steps = _steps(utc, step)
        starts = _hour_starts(utc, steps, self.zone, opens=first.opens)
        return _summed_up(utc, starts, steps, values, first)

    def _distinct(self, pool: list[tuple[Records, Times]]) -> tuple[Times, dict[str, Floats]]:
        """The records in order of time, with those that downloads share taken once."""
        utc, values = pool[0][1], pool[0][0].values
        if len(pool) > 1:
            utc = np.concatenate([times for _, times in pool])
            values = {
                name: np.concatenate([each.values.get(name, np.full(len(times), np.nan)) for each, times in pool])
                for name in dict.fromkeys(name for each, _ in pool for name in each.values)
            }
        if (np.diff(utc.view(np.int64)) > 0).all() and not np.isnat(utc[0]):
            return utc, values
        order = np.argsort(utc, kind="stable")[: np.count_nonzero(~np.isnat(utc))]
        utc = utc[order]
        _, firsts = np.unique(utc, return_index=True)
        self.repeats += len(utc) - len(firsts)
        distinct = {}
        for name, column in values.items():
            low, high = (extreme.reduceat(column[order], firsts) for extreme in (np.fmin, np.fmax))
            # A spreadsheet may have rounded one copy.
            if len(clash := np.flatnonzero(high - low > 0.006 + 1e-3 * np.abs(high))):
                time = utc[firsts[clash[:1]]]
                raise InputError(
                    f"{listing(dict.fromkeys(each.source for each, times in pool if time[0] in times))}: two records "
                    f"for {time_text((self.clock or self.zone).clock(time)[0])} disagree, with {name} "
                    f"{low[clash[0]]:g} and {high[clash[0]]:g} ({counted(len(clash), 'such time')} in all). If they "
                    "are from two stations, give each its own site. If the clock was reset, delete the wrong records."
                )
            distinct[name] = high
        return utc[firsts], distinct

    def hour_of_each(self, records: Records) -> Times:
        """The start in UTC of the hour that each record falls in."""
        utc = self.instants(records)
        sure = ~np.isnat(utc)
        times, place = np.unique(utc[sure], return_inverse=True)
        utc[sure] = _hour_starts(times, _steps(times, _step(times)), self.zone, opens=records.opens)[place]
        return utc


def well_covered(hours: pl.DataFrame, share: float) -> pl.DataFrame:
    """Empty each value whose records cover less than `share` of its hour."""
    names = [name for name in hours.columns if f"{name} covered" in hours]
    return hours.with_columns(pl.when(pl.col(f"{name} covered") >= share).then(name) for name in names)


def _hour_starts(utc: Times, steps: Durations, zone: Zone, *, opens: bool) -> Times:
    """The hour of the local clock that each record belongs to: (h, h + 1] if its time closes its interval."""
    # An hourly record goes by its middle, since a forecast in UTC need not fall on the local hours.
    half = np.where(steps.view(np.int64) >= _HOUR, _HOUR // 2, 0 if opens else 1)
    inside = (utc.view(np.int64) + (half if opens else -half)).view("M8[us]")
    starts: Times = inside - (zone.clock(inside).view(np.int64) % _HOUR).view("m8[us]")
    return starts


def _step(utc: Times) -> int:
    """The usual time between records, in microseconds. A lone record is taken as an hour's."""
    gaps = np.diff(ticks_of(utc))
    if gaps.min(initial=0) < 0 or np.isnat(utc[:1]).any():
        gaps = np.diff(np.sort(ticks_of(utc[~np.isnat(utc)])))
    gaps = gaps[gaps > 0]
    sample = np.sort(gaps[:: len(gaps) // 10_000 + 1])
    return int(sample[(len(sample) - 1) // 2]) if len(sample) else _HOUR


def _steps(utc: Times, usual: int) -> Durations:
    """The step in force at each record. It is found for each day, as a logger may be given a new programme."""
    ticks = utc.view(np.int64)
    gaps = np.diff(ticks, prepend=ticks[0] - usual)
    steps = np.full(len(ticks), min(usual, _HOUR))
    for day in np.unique(ticks[gaps != usual] // _DAY):
        start, end = np.searchsorted(ticks, [day * _DAY, (day + 1) * _DAY])
        if end - start >= 12:
            steps[start:end] = min(np.partition(gaps[start:end], (end - start) // 2)[(end - start) // 2], _HOUR)
    return steps.view("m8[us]")


def _summed_up(utc: Times, starts: Times, steps: Durations, values: dict[str, Floats], kind: Records) -> pl.DataFrame:
    ticks, step = utc.view(np.int64), steps.view(np.int64)
    before, after = np.diff(ticks, prepend=ticks[0] - 2 * _DAY), np.diff(ticks, append=ticks[-1] + 2 * _DAY)
    spans = np.minimum(after if kind.opens else before, step) / _HOUR
    firsts = np.flatnonzero(np.diff(starts.view(np.int64), prepend=np.iinfo(np.int64).min // 2))
    sizes = np.diff(firsts, append=len(ticks))
    whole = np.add.reduceat(spans, firsts)
    hourly = step >= _HOUR
    # Where a forecast thins out to every few hours, its totals and means span more than one.
    sparse = hourly & (np.minimum(before, after) > 1.5 * _HOUR) & (len(ticks) > 1)
    columns: dict[str, Floats | Times | Flags] = {"utc": starts[firsts], "step_minutes": step[firsts] / (_HOUR / 60)}

    def keep(name: str, hours: Floats, known: Flags) -> None:
        covered = whole if known.all() else np.add.reduceat(spans * known, firsts)
        columns[name], columns[f"{name} covered"] = np.where(covered > 0, hours, np.nan), covered.clip(0, 1).round(4)

    temp = values.get("temp", np.full(len(ticks), np.nan))
    high, low = (np.fmax(values["temp_max"], temp) if "temp_max" in values else temp), values.get("temp_min", temp)
    if "temp" in values or "temp_max" in values:
        if "temp_max" not in values and not kind.averaged and hourly.any():
            # One reading an hour: the warmer of those at the hour's two ends is nearest to its maximum.
            adjacent = hourly & ((after if kind.opens else before) < 1.5 * _HOUR)
            other_end = np.where(adjacent, np.roll(temp, -1 if kind.opens else 1), np.nan)
            high = np.fmax(temp, other_end)
            columns[ONE_READING] = (hourly & ~np.isnan(temp) & np.isnan(other_end))[firsts]
        top = np.fmax.reduceat(high, firsts)
        keep("temp_max", top, ~np.isnan(temp if "temp_max" not in values else high))
        known = ~np.isnan(low)
        enough = np.add.reduceat(known, firsts, dtype=np.int64) > (0 if {"temp_max", "temp_min"} <= set(values) else 1)
        keep("temp_range", top - np.fmin.reduceat(low, firsts), known if enough.all() else known & enough.repeat(sizes))
    for name in (name for name in values if name not in ("temp", "temp_max", "temp_min")):
        known = ~np.isnan(values[name]) & ~sparse if name in ("par", "rain") else ~np.isnan(values[name])
        complete = known.all()
        total = np.add.reduceat(values[name] if complete else np.where(known, values[name], 0), firsts)
        count = sizes if complete else np.add.reduceat(known, firsts, dtype=np.int64)
        keep(name, total if name == "rain" else total / np.maximum(count, 1), known)
    # Rounding undoes the error of binary sums, which could carry 0.1 + 0.2 mm over a cut at 0.3.
    return pl.DataFrame(columns).with_columns(pl.col(pl.Float64).round(8).fill_nan(None))


def _best_covered(finer: pl.DataFrame, coarser: pl.DataFrame) -> pl.DataFrame:
    both = pl.concat([finer, coarser], how="diagonal")
    best = [
        pl.col(name, f"{name} covered")
        .sort_by(pl.col(f"{name} covered").fill_null(0), descending=True, maintain_order=True)
        .first()
        for name in both.columns
        if f"{name} covered" in both.columns
    ]
    return both.group_by("utc").agg(pl.col("step_minutes", f"^{ONE_READING}$").first(), *best).sort("utc")
