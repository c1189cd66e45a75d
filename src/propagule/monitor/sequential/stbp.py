"""The sequential test of Bayesian posterior probabilities (Rincon, McCabe and Crowder 2025), as published."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from propagule.arrays import Floats, Ints, log_odds_of
from propagule.errors import InputError, refuse
from propagule.monitor.sequential.integrals import log_integrals
from propagule.monitor.sequential.models import Model
from propagule.monitor.sequential.samples import Course, Samples, course_of_bouts, signals

Hypothesis: TypeAlias = Literal["above", "below", "absent"]
CLAMP = math.log(0.999 / 0.001)
# Small bouts can land exactly on a criterion, and the integrals' error must not carry them over.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Stbp:
    """Add each bout's log Bayes factor to the log-odds of the hypothesis, until they pass a criterion."""

    hypothesis: Hypothesis = "above"
    prior: float = 0.5
    lower: float = 0.01
    upper: float = 0.99
    lower_bound: float = 0.0
    upper_bound: float | None = None
    clamp: bool = True

    def __post_init__(self) -> None:
        faults = [
            f"{name} is {value:g}. Give a probability from 0 to 1, such as 0.95 for 95%."
            for name, value in {"prior": self.prior, "lower": self.lower, "upper": self.upper}.items()
            if not 0 <= value <= 1
        ]
        if self.lower >= self.upper:
            faults.append(f"The lower criterion, {self.lower:g}, must be under the upper, {self.upper:g}.")
        if self.hypothesis not in ("above", "below", "absent"):
            faults.append(f'hypothesis is "{self.hypothesis}". Choose from above, below and absent.')
        if not self.lower_bound >= 0 or (self.hypothesis == "absent" and self.lower_bound):
            faults.append(f"lower_bound is {self.lower_bound:g}. It must be 0 or, in a threshold test, more.")
        refuse(faults)

    @property
    def sign(self) -> int:
        """1 if accepting the hypothesis means a density above the threshold, else -1."""
        return 1 if self.hypothesis == "above" else -1

    @property
    def limit(self) -> float:
        """The most log-odds that one bout hands to the next."""
        return CLAMP if self.clamp and self.hypothesis != "absent" else math.inf

    @property
    def clamp_binds(self) -> bool:
        return max(-log_odds_of(self.lower), log_odds_of(self.upper)) > self.limit + _ROUNDING

    @property
    def criteria(self) -> tuple[float, float]:
        """The lower and upper log-odds, which must be passed and not only reached."""
        return log_odds_of(self.lower) - _ROUNDING, log_odds_of(self.upper) + _ROUNDING

    def bounds(self, model: Model) -> tuple[float, float]:
        return self.lower_bound, model.ceiling if self.upper_bound is None else self.upper_bound

    def check(self, model: Model, thresholds: Floats) -> None:
        bottom, top = self.bounds(model)
        if not bottom < top <= model.ceiling:
            raise InputError(f"upper_bound is {top:g}. It must be above {bottom:g}, and at most 1 for proportions.")
        if self.hypothesis != "absent" and (outside := (thresholds <= bottom) | (thresholds >= top)).any():
            raise InputError(
                f"The threshold {thresholds[outside][0]:g} is not between the bounds, {bottom:g} and {top:g}. "
                "Change it, or widen them."
            )

    def log_bayes_factors(self, samples: Samples, model: Model, thresholds: Floats) -> Floats:
        """For the hypothesis, a value a bout at its own threshold. NaN where the integral diverges."""
        below, above = log_integrals(samples, thresholds, model, self.bounds(model)).T
        if self.hypothesis == "absent":
            factors = np.where(samples.totals > 0, -np.inf, -above)
        else:
            factors = self.sign * (above - below)
        return np.where(samples.by_bout(samples.size) > 0, factors, 0)

    def run(self, samples: Samples, model: Model, thresholds: Floats) -> Course:
        factors = self.log_bayes_factors(samples, model, thresholds)
        score = self._accumulate(factors, samples)
        lower, upper = self.criteria
        signal = self.sign * signals(score < lower, score > upper)
        course = course_of_bouts(samples, signal, score)
        if (diverged := np.isnan(factors) & course.bouts).any():
            raise divergence(samples.where(int(samples.bout.searchsorted(diverged.argmax()))))
        return course

    def _accumulate(self, factors: Floats, samples: Samples) -> Floats:
        state, score, limit = np.full(samples.fields, log_odds_of(self.prior)), np.empty(len(factors)), self.limit
        turn: Ints
        with np.errstate(invalid="ignore"):
            for turn in samples.in_turn():
                fields = samples.field[turn]
                score[turn] = state[fields] = np.minimum(np.maximum(state[fields], -limit), limit) + factors[turn]
        # A find disproves absence for good, even from a prior of 1.
        return np.where(np.isnan(score) & ~np.isnan(factors), -np.inf, score) if limit == math.inf else score


def divergence(place: str) -> InputError:
    return InputError(
        f"{place}: STBP's integral diverges, because a bout this small of counts this clumped cannot rule out an "
        "infinite density. Give an upper bound for the density, take larger bouts, or use a designed plan."
    )
