"""A surveillance plan: its visits, what it should find, and what finding nothing would show."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from propagule.arrays import Flags, Floats, Ints, ratio
from propagule.monitor.surveillance.assessment import Assessment, Bounded
from propagule.monitor.surveillance.effort import Effort
from propagule.monitor.surveillance.weeks import Weeks
from propagule.result import Result
from propagule.scoring import Estimate

if TYPE_CHECKING:
    import polars as pl

Aim = Literal["finds", "freedom"]
PLAN, EQUAL, LARGEST = "this plan", "equal effort", "largest sites first"


@dataclass(frozen=True, eq=False)
class Strategy:
    """One way to spend the budget."""

    assessment: Assessment
    sites_visited: float
    cost: float
    repeat_worth: Floats
    """For each zone: what the same visits would be worth a year after they found nothing, as a share."""

    def yields(self, aim: Aim) -> Floats:
        return self.assessment.finds if aim == "finds" else self.assessment.zones_found

    def expected(self, aim: Aim) -> Estimate:
        """Sites or zones with a find, and the 95% limits of Monte Carlo error."""
        return self.assessment.draws.mean(self.yields(aim))


@dataclass(frozen=True, repr=False, eq=False)
class SurveillancePlan(Result):
    """Every figure comes from draws that had no part in choosing the plan."""

    site_ids: tuple[str, ...]
    zones: tuple[str, ...]
    known: Flags
    units: Ints
    """For each site, over all its visits."""
    effort: Effort
    weeks: Weeks | None
    own: Strategy
    rivals: Mapping[str, Strategy]
    budget: float
    aim: Aim
    shortfall: float | None
    """The share by which another plan could find more on the draws that chose this one; None if the aim is freedom."""
    seed: int

    @property
    def sites(self) -> Ints:
        """Those that are searched."""
        return self.own.assessment.search.sites

    @property
    def zone(self) -> Ints:
        return self.own.assessment.draws.zone

    @property
    def p_present(self) -> float:
        return self.own.assessment.draws.p_present

    @cached_property
    def p_invaded(self) -> Floats:
        """For each site, that it is invaded and not known to be."""
        return np.asarray(self.p_present * self.own.assessment.draws.invaded.mean(axis=0))

    @property
    def expected_finds(self) -> float:
        """Sites at which the pest is found."""
        return self.p_present * float(self.own.assessment.finds.mean())

    @cached_property
    def find_counts(self) -> Floats:
        """The chance of finds at 0, 1, 2, ... sites."""
        return self.own.assessment.find_counts(self.seed)

    @property
    def finds_interval(self) -> tuple[int, int]:
        """The number of sites with a find lies here with a chance of at least 90%."""
        low, high = self.find_counts.cumsum().searchsorted([0.05, 0.95])
        return int(low), int(high)

    @cached_property
    def known_in_zone(self) -> Ints:
        return np.bincount(self.zone[self.known], minlength=len(self.zones))

    @property
    def confidence(self) -> Bounded:
        """For each zone and then the whole area: the chance of a find if it has an invaded site that is not known."""
        return self.own.assessment.confidence

    @property
    def p_free(self) -> Bounded:
        """For each zone and then the whole area: the chance that it is free, if nothing is found in it."""
        return Bounded(*np.where(self._infested, 0, self.own.assessment.p_free))

    @property
    def _infested(self) -> Flags:
        return np.append(self.known_in_zone > 0, self.known.any())

    def gain(self, rival: str) -> Estimate:
        """How many more sites, or zones if the aim is freedom, have a find than under a rival. Draws are shared."""
        return self.own.assessment.draws.mean(self.own.yields(self.aim) - self.rivals[rival].yields(self.aim))

    def headline(self) -> str:
        from propagule.monitor.surveillance.statements import headline

        return headline(self)

    def cautions(self) -> list[str]:
        from propagule.monitor.surveillance.statements import cautions

        return cautions(self)

    def _labels(self, sites: Ints) -> dict[str, pl.Series]:
        import polars as pl

        return {"site_id": pl.Series(self.site_ids)[sites], "zone": pl.Series(self.zones)[self.zone[sites]]}

    def to_frame(self) -> pl.DataFrame:
        """A row for each site to search, the likeliest find first."""
        import polars as pl

        units, detection = self.units[self.sites], self.own.assessment.search.chance.mean(axis=0)
        columns = {
            "visits": -(-units // self.effort.max_units),
            "units": units,
            "cost": self.effort.cost(self.sites, units),
            "p_invaded": self.p_invaded[self.sites],
            "detection": detection,
            "p_find": self.p_invaded[self.sites] * detection,
        }
        return pl.DataFrame({**self._labels(self.sites), **columns}).sort(
            "p_find", descending=True, maintain_order=True
        )

    @cached_property
    def visits(self) -> pl.DataFrame:
        """A row for each visit, by zone, site and week.

        `detection` is the chance of a find if the site is invaded: alone or after its better weeks found nothing,
        whichever is less, so that rows can be taken as independent. `confidence_share` sums to the zone's confidence.
        """
        import polars as pl

        effort, station = self.effort, self.effort.station[self.sites]
        units, week = effort.at_visits(self.units[self.sites]), effort.best_weeks[station]
        relative = effort.relative.mean(axis=0)[station[:, None], week]
        effects = effort.effects(self.sites, self.units[self.sites])
        miss = 1 - effort.found(effects.cumsum(axis=2)).mean(axis=0)
        further = 1 - miss / np.column_stack([np.ones(len(miss)), miss[:, :-1]])
        detection = np.minimum(further, effort.found(effects).mean(axis=0))
        part = ratio(effects, effects.sum(axis=2, keepdims=True), undefined=0)
        made = np.nonzero(units)
        zone = self.zone[self.sites[made[0]]]
        timing = {"visit": pl.Series(made[1] + 1)}
        if self.weeks:
            starts = pl.Series(self.weeks.starts)[week[made]]
            timing = {"week": starts.dt.week(), "week_start": starts, "relative_sensitivity": pl.Series(relative[made])}
        columns = {
            "units": units[made],
            "detection": detection[made],
            "confidence_share": np.einsum("ks,ksv->sv", self.own.assessment.confidence_shares(), part)[made],
            "repeat_worth": self.own.repeat_worth[zone],
            "known_in_zone": self.known_in_zone[zone],
        }
        table = pl.DataFrame({**self._labels(self.sites[made[0]]), **timing, **columns})
        return table.sort("zone", "site_id", "week_start" if self.weeks else "visit")

    def results_sheet(self, year: int) -> pl.DataFrame:
        """The visits, with an empty column `detected` to fill in. `freedom` and a spread fit both read it."""
        import polars as pl

        rounded_down = (pl.col("detection", "confidence_share", "repeat_worth") * 1e8).floor() / 1e8
        return self.visits.with_columns(rounded_down).select(
            "site_id",
            "zone",
            pl.lit(year).alias("year"),
            pl.exclude("site_id", "zone", "relative_sensitivity"),
            detected=pl.lit(None, pl.Int64),
        )

    def by_zone(self) -> pl.DataFrame:
        """Each zone's effort, its confidence, and its chance of freedom before and after a clean survey."""
        import polars as pl

        def total(values: Floats | Ints) -> Floats:
            return np.asarray(np.bincount(self.zone[self.sites], values, len(self.zones)), dtype=float)

        assessment, units = self.own.assessment, self.units[self.sites]
        columns = {
            "zone": self.zones,
            "sites": np.bincount(self.zone),
            "known_sites": self.known_in_zone,
            "sites_searched": total(np.ones(len(units))).astype(int),
            "units": total(units).astype(int),
            "cost": total(self.effort.cost(self.sites, units)),
            "expected_finds": total(self.p_invaded[self.sites] * assessment.search.chance.mean(axis=0)),
            "draws_invaded": assessment.draws.zone_invaded.sum(axis=1),
            "p_free_before": np.where(self._infested, 0, 1 - assessment.p_invaded)[:-1],
        }
        for name, bounded in (("confidence", self.confidence), ("p_free", self.p_free)):
            columns |= {name + end: each[:-1] for end, each in zip(("", "_low", "_high"), bounded, strict=True)}
        return pl.DataFrame(columns).fill_nan(None)

    def comparison(self) -> pl.DataFrame:
        """The plan beside the simple rules, with its gain over each in what it aims at, and 95% Monte Carlo limits."""
        import polars as pl

        rows = [
            {
                "strategy": name,
                "sites_searched": round(each.sites_visited),
                "cost": each.cost,
                "expected_finds": each.expected("finds").value,
                "expected_zones_with_find": each.expected("freedom").value,
                "confidence": each.assessment.confidence.value[-1],
            }
            | dict(
                zip(("gain", "gain_low", "gain_high"), [np.nan] * 3 if name == PLAN else self.gain(name), strict=True)
            )
            for name, each in {PLAN: self.own, **self.rivals}.items()
        ]
        return pl.DataFrame(rows).fill_nan(None)
