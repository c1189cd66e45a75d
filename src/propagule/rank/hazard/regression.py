"""Penalised logistic regression, with a parabola for each feature."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from propagule.arrays import Flags, Floats, ratio
from propagule.scoring.regression import logistic

_PENALTY = 30.0


@dataclass(frozen=True, eq=False)
class Regression:
    """Log odds = intercept + sum(linear z + square z^2 / 2), for standardised features z."""

    low: Floats
    high: Floats
    centre: Floats
    inverse_spread: Floats
    intercept: float
    linear: Floats
    square: Floats

    @classmethod
    def fit(cls, cases: Floats, happened: Flags, weights: Floats) -> Regression:
        """`cases` has a column for each feature."""
        low, high, centre = cases.min(axis=0), cases.max(axis=0), cases.mean(axis=0)
        inverse_spread = ratio(high - low > 1e-5, cases.std(axis=0), undefined=0)
        standard = (cases - centre) * inverse_spread
        design = np.column_stack([np.ones(len(cases)), standard, standard**2 / 2])
        # The intercept's slight penalty only keeps it finite when everything, or nothing, happened.
        penalties = np.append(1e-6, np.full(2 * len(centre), _PENALTY))
        start = np.zeros(len(penalties))
        start[0] = np.log((weights @ happened + 1) / (weights @ ~happened + 1))
        fitted = logistic(design, happened, weights, penalties, start)
        return cls(low, high, centre, inverse_spread, fitted[0], *np.split(fitted[1:], 2))

    def log_odds(self, features: Iterable[NDArray[np.floating]], shape: tuple[int, ...]) -> Floats:
        """A feature beyond the range trained on is held at its edge, since a parabola extrapolates badly."""
        total = np.full(shape, self.intercept)
        for index, values in enumerate(features):
            standard = values.clip(self.low[index], self.high[index])
            standard -= self.centre[index]
            standard *= self.inverse_spread[index]
            total += standard * (self.linear[index] + self.square[index] / 2 * standard)
        return total
