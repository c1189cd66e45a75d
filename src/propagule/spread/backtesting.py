"""Score a fit's forecast against what was found afterwards, beside simple baselines."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from propagule.arrays import Flags, Floats, Ints, ratio
from propagule.errors import InputError
from propagule.parallel import Workers
from propagule.result import Result
from propagule.scoring import Estimate, auc, calibration, clustered_mean, log_losses
from propagule.scoring.vmapp import Vmapp, vmapp
from propagule.spread.baselines import Cases, baselines, cases_between
from propagule.spread.forecasting import check_horizon, count_quantile, forecast
from propagule.spread.geometry import points_km
from propagule.spread.landscape import Landscape
from propagule.spread.observations import Observations
from propagule.spread.posterior import Fit

if TYPE_CHECKING:
    import polars as pl

MODEL = "model"
_BLOCKS_ACROSS = 10


@dataclass(frozen=True, repr=False, eq=False)
class Backtest(Result):
    fit: Fit
    to: int
    sites: Ints
    """The sites scored: those with no detection in the fit's years that were watched afterwards."""
    found: Flags
    chances: dict[str, Floats]
    """Of a detection at each scored site, from the model and from each baseline."""
    totals: Ints
    """The number of detections at those sites in each simulated future."""
    vmapp: Vmapp
    baselines_from: int
    undated: int
    """Listed rows with no year at all. They may have been written after the fit's years."""

    @property
    def total_interval(self) -> tuple[int, int]:
        low, high = count_quantile(self.totals, [0.05, 0.95])
        return int(low), int(high)

    @property
    def total_inside(self) -> bool:
        low, high = self.total_interval
        return bool(low <= self.found.sum() <= high)

    @cached_property
    def _blocks(self) -> Ints:
        """Neighbours share their luck, so intervals treat each square of a coarse grid as one unit."""
        points = points_km(self.fit.landscape.xy, self.fit.landscape.geographic)[self.sites]
        cells = ratio(points - points.min(axis=0), np.ptp(points, axis=0).max() / _BLOCKS_ACROSS, undefined=0)
        return np.unique(cells.astype(int), axis=0, return_inverse=True)[1].ravel()

    def brier_gain(self, baseline: str) -> Estimate:
        """The baseline's Brier score less the model's, with a 95% interval. Above zero, the model is better."""
        theirs, ours = ((self.chances[method] - self.found) ** 2 for method in (baseline, MODEL))
        return clustered_mean(theirs - ours, self._blocks)

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        """By method: AUC, Brier score, log loss and the expected number of detections."""
        return {
            method: {
                "auc": auc(self.found, p),
                "brier": float(np.mean((p - self.found) ** 2)),
                "log_loss": float(log_losses(self.found, p).mean()),
                "expected": float(p.sum()),
            }
            for method, p in self.chances.items()
        }

    def to_frame(self) -> pl.DataFrame:
        """The scores of each method."""
        import polars as pl

        gains = ("brier_gain", "brier_gain_low", "brier_gain_high")
        return pl.DataFrame(
            {"method": method, **scores, **dict(zip(gains, self.brier_gain(method), strict=True))}
            for method, scores in self.scores.items()
        )

    def calibration(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(calibration(self.found, self.chances[MODEL], self._blocks))

    def cases(self) -> pl.DataFrame:
        """Each scored site's outcome, and the chance that each method gave it."""
        import polars as pl

        ids = pl.Series(self.fit.landscape.site_ids).gather(self.sites)
        chances = {f"p_{method}": p for method, p in self.chances.items()}
        return pl.DataFrame({"site_id": ids, "detected": self.found.astype(int), **chances})

    def headline(self) -> str:
        (low, high), until = self.total_interval, self.fit.records.until
        years = f"in {self.to}" if self.to == until + 1 else f"from {until + 1} to {self.to}"
        return (
            f"Fitted up to {until}, the model expected {self.scores[MODEL]['expected']:,.0f} first detections {years} "
            f"among {len(self.sites):,} sites (90% interval {low:,} to {high:,}); there were {self.found.sum():,}."
        )


def held_out(landscape: Landscape, observations: Observations, until: int, to: int | None) -> tuple[Cases, int]:
    """The cases after `until`, and their last year. This is quick, so call it before a long fit."""
    last = int(observations.years[-1])
    if last <= until:
        raise InputError(f"The records end in {last}, so nothing after {until} can be scored. Set an earlier --until.")
    to = last if to is None else to
    if to > last:
        raise InputError(f"--to is {to}, but the records end in {last}. Give {last} or an earlier year.")
    check_horizon(until, to, landscape.n_sites)
    observations.records(landscape, start=until, until=to)
    cases = cases_between(landscape, observations, until, to)
    if not len(cases.sites):
        raise InputError(
            f"No site without an earlier detection was surveyed from {until + 1} to {to}. Change --until or --to."
        )
    return cases, to


def backtest(
    fit: Fit,
    observations: Observations,
    *,
    to: int | None = None,
    draws: int = 1000,
    seed: int = 0,
    workers: Workers = None,
) -> Backtest:
    """Forecast the first detections after the fit's last year, and score them.

    The chance scored is that of a detection, not of an invasion, since only detections are seen. `observations`
    holds all years. A fit that has not converged is scored too; see `Backtest.fit`.
    """
    start, until = fit.records.start, fit.records.until
    cases, to = held_out(fit.landscape, observations, until, to)
    if not np.array_equal(cases.known, fit.records.detected):
        raise InputError(f"The detections up to {until} are not those that were fitted. Give the same observations.")
    ahead = forecast(fit, to=to, draws=draws, looks=cases.looks, allow_unconverged=True, seed=seed, workers=workers)
    p = ahead.p_detected[-1, cases.sites]
    others, since = baselines(fit.landscape, observations, cases, start=start, until=until, to=to)
    test = vmapp(cases.found, p, seed=seed)
    listed = observations.listed
    undated = int((np.isnan(listed.year) & np.isnan(listed.suspected)).sum()) if listed else 0
    chances, totals = {MODEL: p, **others}, ahead.newly_detected[:, -1]
    return Backtest(fit, to, cases.sites, cases.found, chances, totals, test, since, undated)
