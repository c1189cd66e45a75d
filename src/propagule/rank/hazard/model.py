"""Train on the arrivals of past decades, recalibrate on decades held out, and forecast the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from propagule import progress
from propagule.arrays import Flags, Floats, chance
from propagule.errors import InputError
from propagule.parallel import one_blas_thread
from propagule.rank.hazard.covariates import NO_COVARIATES, Covariates
from propagule.rank.hazard.features import features
from propagule.rank.hazard.lag import Lag, reporting_lag
from propagule.rank.hazard.regression import Regression
from propagule.rank.presence import Presence
from propagule.scoring.regression import logistic

HORIZON = 10
"""Years."""
FEWEST_ARRIVALS = 100
FEWEST_DATED = 5
"""A region with fewer dated records shows no pace of arrival, so it is not trained on."""
_CUTOFFS = (10, 15, 20, 25, 30, 35, 40)
"""Years before the forecast."""
_LONGEST_TRAINED = 30
_HELD_OUT = (10, 15, 20)
_HALF_LIFE = 20
_NON_ARRIVALS = 30_000
_MOST_TRAINED = 1_000
"""Regions whose arrivals are learned from at one cut-off. More would add time, and next to no precision."""
_KNOT = -3.0
"""Log odds, about 5%, where the two slopes of the recalibration meet."""
_SLOPE_PRIOR_SD = 0.3


class Slopes(NamedTuple):
    """What recalibration multiplies the log odds by, on each side of 5%."""

    below: float
    above: float


@dataclass(frozen=True, eq=False)
class Hazard:
    """A fitted model of arrival."""

    regression: Regression
    covariates: Covariates
    lag: Lag
    arrivals: int
    """The first records that it learned from."""
    slopes: Slopes | None
    """None if the records are too few to hold any out."""

    def chances(self, presence: Presence, targets: Sequence[int] | None = None) -> Floats:
        """For each region and species without a record, the chance of a first record within `HORIZON` years.

        `presence` is the records that it was fitted to, or an altered copy of them. `targets` picks rows.
        """
        timed = replace(presence, years=-self.lag.ages(presence.years))
        rows = np.arange(presence.shape[0]) if targets is None else np.array(targets)
        with one_blas_thread():
            known = features(timed, 0, rows, self.covariates)
        log_odds = self.regression.log_odds(known.values(), (len(rows), presence.shape[1]))
        if self.slopes:
            log_odds -= _KNOT
            log_odds *= np.where(log_odds < 0, *self.slopes)
            log_odds += _KNOT
        return chance(log_odds)


class _Decade(NamedTuple):
    """Every arrival in the ten years after a cut-off, and a weighted sample of the candidates that did not arrive."""

    back: int
    cases: Floats
    arrived: Flags
    weights: Floats


def fit_hazard(
    presence: Presence, *, now: int | None = None, covariates: Covariates = NO_COVARIATES, seed: int = 0
) -> Hazard:
    """Model the chance of a dated first record in the ten years after `now`, by default the last year in the records.

    A logistic regression learns from cut-offs 10 to 30 years back: its features come from the records
    up to each, and its outcome from the ten years after. A cut-off's weight halves every 20 years. Time
    runs on the clock of `Lag.ages`, so that late reports do not pass for a lull in arrivals.

    The same fit, made 10, 15 and 20 years earlier, forecasts decades that it has not seen. How far its
    chances were borne out sets the slope of the log odds on each side of 5%. The order of a list is untouched.

    Parameters
    ----------
    seed
        Chooses the sample of candidates that did not arrive and, from over 1,000 regions, of those learned from.
    """
    if (arrivals := training_arrivals(presence, now)) < FEWEST_ARRIVALS:
        raise InputError(
            f"The arrival hazard needs {FEWEST_ARRIVALS} dated first records from the last 30 years to learn from, of "
            f"species known elsewhere before, and there are {arrivals}. Add first_record years, or use the blend."
        )
    timed, lag = _on_the_clock(presence, now)
    with one_blas_thread():
        cutoffs = progress.track(_CUTOFFS, "Learning from past arrivals", len(_CUTOFFS))
        decades = [decade for back in cutoffs if (decade := _decade(timed, back, covariates, seed))]
        regression = _regression([decade for decade in decades if decade.back <= _LONGEST_TRAINED])
        return Hazard(regression, covariates, lag, arrivals, _slopes(decades))


def training_arrivals(presence: Presence, now: int | None = None) -> int:
    """How many first records the hazard would learn from."""
    if np.isnan(presence.years).all():
        return 0
    timed, _ = _on_the_clock(presence, now)
    return int(np.any([_arrivals(timed, back) for back in _CUTOFFS if back <= _LONGEST_TRAINED], axis=0).sum())


def _on_the_clock(presence: Presence, now: int | None) -> tuple[Presence, Lag]:
    """The records with years counted from the forecast, so that all are 0 or less."""
    last = int(np.nanmax(presence.years))
    if now is not None and now < last:
        raise InputError(f"The records run to {last}, past {now}. Cut them first, with Presence.dated_until.")
    lag = reporting_lag(presence.years, last if now is None else now)
    return replace(presence, years=-lag.ages(presence.years)), lag


def _trained_on(timed: Presence, back: int) -> Flags:
    return np.bincount(timed.pairs.rows[timed.years <= -back], minlength=timed.shape[0]) >= FEWEST_DATED


def _arrivals(timed: Presence, back: int) -> Flags:
    """The records of the decade after a cut-off that could have been forecast at it."""
    rows, columns = timed.pairs
    later = timed.years > -back
    known = np.bincount(columns[~later], minlength=timed.shape[1]) > 0
    return np.asarray(later & (timed.years <= HORIZON - back) & known[columns] & _trained_on(timed, back)[rows])


def _decade(timed: Presence, back: int, covariates: Covariates, seed: int) -> _Decade | None:
    if not (regions := _trained_on(timed, back)).any():
        return None
    random = np.random.default_rng([seed, back])
    before, rows, columns = timed.keeping(~(timed.years > -back))
    targets = np.flatnonzero(regions[rows])
    if len(targets) > _MOST_TRAINED:
        targets = np.sort(random.choice(targets, _MOST_TRAINED, replace=False))
    arrived = np.zeros((len(targets), len(columns)), dtype=bool)
    arrived[timed.pairs.where(_arrivals(timed, back)).within(rows[targets], columns)] = True
    known = features(before, -back, targets, covariates)
    # Likely candidates say most about the top of a list, so they are sampled most, and weighted back.
    kept = np.exp(known["r40"] / 2) * (np.exp(known["rknn"]) + 0.005) * before.candidates[targets]
    if not kept.any():
        return None
    kept = np.minimum(1, kept * (_NON_ARRIVALS / kept.sum()))
    kept[arrived & (kept > 0)] = 1
    cells = np.nonzero(random.random(kept.shape) < kept)
    cases = np.column_stack([np.broadcast_to(values, kept.shape)[cells] for values in known.values()])
    weights = 0.5 ** ((back - HORIZON) / _HALF_LIFE) / kept[cells].astype(float)
    return _Decade(back, cases.astype(float), arrived[cells], weights)


def _regression(decades: Sequence[_Decade]) -> Regression:
    _, cases, arrived, weights = zip(*decades, strict=True)
    latest = 0.5 ** ((decades[0].back - HORIZON) / _HALF_LIFE)
    return Regression.fit(np.vstack(cases), np.concatenate(arrived), np.concatenate(weights) / latest)


def _slopes(decades: Sequence[_Decade]) -> Slopes | None:
    forecasts = []
    for held_out in (decade for decade in decades if decade.back in _HELD_OUT):
        earlier = [decade for decade in decades if HORIZON <= decade.back - held_out.back <= _LONGEST_TRAINED]
        if sum(decade.arrived.sum() for decade in earlier) >= FEWEST_ARRIVALS:
            log_odds = _regression(earlier).log_odds(held_out.cases.T, held_out.arrived.shape)
            forecasts.append((log_odds, held_out.arrived, held_out.weights))
    if not forecasts:
        return None
    log_odds, arrived, weights = (np.concatenate(parts) for parts in zip(*forecasts, strict=True))
    sides = np.column_stack([np.minimum(log_odds - _KNOT, 0), np.maximum(log_odds - _KNOT, 0)])
    below, above = 1 + logistic(sides, arrived, weights, np.full(2, _SLOPE_PRIOR_SD**-2), np.zeros(2), log_odds)
    # With few arrivals the penalty pulls the many small chances up towards the mean, and a steeper slope below undoes
    # that. A flatter one only chases a busy decade. A slope of 0 or less would lose or reverse the order of the list.
    return Slopes(max(1.0, float(below)), max(0.1, float(above)))
