"""A flight model's answer for new hours."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from propagule.arrays import Flags, Floats
from propagule.flight.threshold import Threshold
from propagule.result import Result
from propagule.text import counted, percent

NO_FLIGHT, POSSIBLE, UNKNOWN = "no flight", "flight possible", "unknown"
BY_CAUTION = (NO_FLIGHT, UNKNOWN, POSSIBLE)


@dataclass(frozen=True, repr=False, eq=False)
class Forecast(Result):
    p_flight: Floats
    missing: dict[str, Flags]
    """By predictor, the hours that lack it. It is summed out there."""
    outside: dict[str, Flags]
    """By predictor, the hours where it is far from anything trained on. The nearest bin is used there."""
    threshold: Threshold | None
    rough: dict[str, Flags] = field(default_factory=dict)
    """By reason, further hours that are not to be called no-flight."""
    keys: pl.DataFrame | None = None
    """Where they are known, each row's site and hour_start, and `utc` if it has a time zone."""

    @property
    def doubtful(self) -> Flags:
        flagged = np.zeros(len(self.p_flight), dtype=bool)
        for hours in (*self.missing.values(), *self.outside.values(), *self.rough.values()):
            flagged |= hours
        return flagged

    @property
    def calls(self) -> pl.Series:
        """No flight, flight possible or unknown. A gap or an extrapolation is never counted as safe."""
        if self.threshold is None:
            call = np.full(len(self.p_flight), 2)
        else:
            call = np.where(self.threshold.clears(self.p_flight), 2 * self.doubtful, 1)
        return pl.Series("call", [NO_FLIGHT, POSSIBLE, UNKNOWN]).gather(call)

    def headline(self) -> str:
        hours, peak = counted(len(self.p_flight), "hour"), percent(self.p_flight.max(initial=0))
        expected = f"Expect flight in about {self.p_flight.sum():,.1f} of the {hours}; the highest chance is {peak}."
        if self.threshold is None:
            return expected
        clear, possible, unknown = (int((self.calls == call).sum()) for call in (NO_FLIGHT, POSSIBLE, UNKNOWN))
        undecided = f"; {unknown:,} cannot be called" if unknown else ""
        return f"{expected} Flight is possible in {possible:,}, and {clear:,} are called no-flight{undecided}."

    def to_frame(self) -> pl.DataFrame:
        """A row for each input row, in order: p_flight, call, and a caution where a value is missing or outside."""
        reasons = [
            pl.when(pl.lit(pl.Series(hours))).then(pl.lit(name + reason))
            for reason, flags in ((" outside training", self.outside), (" missing", self.missing), ("", self.rough))
            for name, hours in flags.items()
            if hours.any()
        ]
        caution = pl.concat_str(reasons or [pl.lit("")], separator="; ", ignore_nulls=True).replace("", None)
        return pl.DataFrame({"p_flight": self.p_flight, "call": self.calls}).with_columns(caution=caution)

    @cached_property
    def timeline(self) -> pl.DataFrame:
        """A row for each site and hour, in order of time: the keys, the highest p_flight and the most cautious call.

        It is empty unless every row has a time.
        """
        keys = self.keys
        if keys is None or "hour_start" not in keys or keys["hour_start"].null_count():
            keys = pl.DataFrame(schema={"hour_start": pl.Datetime("us")})
        rows = keys.select(
            site=pl.col("site").fill_null("") if "site" in keys else pl.repeat("", pl.len()),
            hour_start="hour_start",
            utc="utc" if "utc" in keys and not keys["utc"].null_count() else "hour_start",
        ).with_columns(pl.Series("p_flight", self.p_flight).head(len(keys)), self.calls.head(len(keys)))
        caution = pl.col("call").cast(pl.Enum(BY_CAUTION))
        rows = rows.with_columns(caution, order=pl.int_range(pl.len())).with_columns(pl.col("order").min().over("site"))
        hours = rows.group_by("order", "utc").agg(
            pl.col("site").first(), pl.col("hour_start", "p_flight", "call").max()
        )
        return hours.sort("order", "utc").drop("order")

    def windows(self) -> pl.DataFrame:
        """Each unbroken run of no-flight hours: site, start, end, hours and highest_p_flight.

        An hour that the weather lacks breaks a run.
        """
        clear = self.timeline.filter(pl.col("call") == NO_FLIGHT)
        follows = (pl.col("utc").diff() == pl.duration(hours=1)) & (pl.col("site") == pl.col("site").shift())
        runs = clear.group_by((~follows.fill_null(False)).cum_sum().alias("run"), maintain_order=True)
        return runs.agg(
            pl.col("site").first(),
            start=pl.col("hour_start").first(),
            end=pl.col("hour_start").last() + pl.duration(hours=1),
            hours=pl.len(),
            highest_p_flight=pl.col("p_flight").max(),
        ).drop("run")
