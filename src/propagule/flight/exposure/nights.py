"""How far the hours of one site and night, and the nights of one site, go together."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from propagule.arrays import Flags, Floats, Ints

SPELL_DAYS = 7
"""Nights of one site share a spell effect for this long, in fitting."""
MOST_SD = 3.0
MOST_SKEW = 1.0
FEWEST_FLIGHTS = 20
"""With fewer flight hours, the likelihood says next to nothing about how they bunch."""
_Z_95 = 1.959964
# The trapezium rule converges on normal integrals faster than Gauss-Hermite does when the integrand is a soft step.
_SPELLS = np.arange(-4.5, 4.6, 0.5)
_PROBIT_STEP = 0.02
_EMPTY_SPELL = -5.0
"""A skewed effect is cut off here, where next to nothing flies."""


class Quadrature(NamedTuple):
    """Given the sum of both effects, an hour has flight with chance Phi(level + shift)."""

    shifts: Floats
    nights: Floats
    """The weight of each shift in a night, shaped (shifts, spells). The last two spells are the interval's ends."""
    spells: Floats
    """The weight of each spell effect, which is 0 for the interval's ends."""

    def levels(self, probits: Floats) -> Floats:
        """The level at which an hour's chance, averaged over both effects, is Phi(probit)."""
        from scipy.special import ndtr, ndtri

        tried = np.linspace(-8 - self.shifts[-1], 8 - self.shifts[0], 800)
        chances = ndtr(tried[:, None] + self.shifts) @ (self.nights @ self.spells)
        return np.asarray(np.interp(probits, ndtri(chances.clip(1e-300, 1 - 1e-15)), tried))


@dataclass(frozen=True)
class NightEffect:
    """Standard deviations on the probit scale.

    An hour has flight if level + spell + night + e > 0, where e is standard normal. The level is such that, averaged
    over both effects, the hour keeps its own chance p. Without skew it is Phi^-1(p) sqrt(1 + spell_sd^2 + night_sd^2).
    """

    night_sd: float
    """Shared by the hours of one site from noon to noon."""
    spell_sd: float
    """Shared by all of a site's nights in one spell, as the number of insects about is."""
    model_sd: float
    """The model's own error in Phi^-1(p) over a night. It widens intervals, and moves no estimate."""
    spell_sd_high: float = 0
    """The upper 95% limit of `spell_sd`, which intervals use, as a record of few spells understates it."""
    spell_skew: float = 0
    """With a skew k, the spell effect is spell_sd (1 - exp(-k z)) / k for a standard normal z. Between a pest's
    generations there may be next to none about, so numbers can fall much further than they rise."""

    def __post_init__(self) -> None:
        if not all(0 <= sd <= MOST_SD for sd in (self.night_sd, self.spell_sd, self.model_sd, self.spell_sd_high)):
            raise ValueError(f"the night effect has a standard deviation outside 0 to {MOST_SD:g}")
        if not 0 <= self.spell_skew <= MOST_SKEW:
            raise ValueError(f"the spell effect has a skew outside 0 to {MOST_SKEW:g}")

    def _spell_at(self, z: Floats, sd: float) -> Floats:
        if not self.spell_skew:
            return sd * z
        return np.maximum(-sd * np.expm1(-self.spell_skew * z) / self.spell_skew, _EMPTY_SPELL)

    def quadrature(self) -> Quadrature:
        z = np.array([-_Z_95, _Z_95])
        own_error = z * self.model_sd * math.hypot(1, self.night_sd, self.spell_sd)
        ends = np.sign(z) * np.hypot(self._spell_at(z, max(self.spell_sd, self.spell_sd_high)), own_error)
        # One grid serves all spells, so its size is bounded by a floor under the night's spread.
        night_sd = max(self.night_sd, min(-ends[0] / _Z_95, 1) / 10, 1e-6)
        step = 0.8 * min(night_sd, 0.6)
        spread = np.hypot(self._spell_at(np.array([-5.0, 5.0]), self.spell_sd), 5 * night_sd)
        below, above = np.ceil(np.maximum(spread, np.abs(ends) + 4.5 * night_sd) / step)
        shifts = step * np.arange(-below, above + 1, dtype=np.float64)
        centres = np.append(self._spell_at(_SPELLS, self.spell_sd), ends)
        nights = np.exp(-(((shifts[:, None] - centres) / night_sd) ** 2) / 2)
        spells = np.append(np.exp(-(_SPELLS**2) / 2), [0, 0])
        return Quadrature(shifts, nights / nights.sum(axis=0), spells / spells.sum())


INDEPENDENT = NightEffect(0, 0, 0)


def run_numbers(*labels: Ints) -> Ints:
    """Number from 0 the runs of rows in which no label changes.

    >>> run_numbers(np.array([7, 7, 7, 2]), np.array([0, 1, 1, 1])).tolist()
    [0, 1, 1, 2]
    """
    return np.cumsum(np.any([np.diff(each, prepend=each[:1]) != 0 for each in labels], axis=0))


def fit_night_effect(flew: Flags, held_out: Floats, nights: Ints, spells: Ints) -> NightEffect:
    """The effects of greatest likelihood, given each hour's held-out chance.

    A skew lowers the chance of any flight in a long stand, so it is kept only if a likelihood-ratio test asks for it.
    `nights` and `spells` number runs of hours from 0, and each night lies within one spell.
    """
    from scipy.optimize import brentq, minimize
    from scipy.sparse import csr_array
    from scipy.special import log_ndtr, logsumexp, ndtri

    # Hours with the same outcome and nearly the same chance are worked out once.
    steps = np.rint(ndtri(held_out.clip(1e-6, 1 - 1e-6)) / _PROBIT_STEP).astype(np.int64)
    kinds, kind = np.unique(2 * steps + flew, return_inverse=True)
    probits, signs = (kinds // 2 * _PROBIT_STEP)[:, None], (2 * (kinds % 2) - 1)[:, None]
    tally = csr_array((np.ones(len(flew)), (nights, kind)))
    first_nights = nights[np.flatnonzero(np.diff(spells, prepend=-1))]

    def effect_of(trial: Floats) -> NightEffect:
        night_sd, spell_sd, skew = np.minimum(np.abs([*trial, 0][:3]), [MOST_SD, MOST_SD, MOST_SKEW]).tolist()
        return NightEffect(night_sd, spell_sd, 0, spell_skew=skew)

    def loss(effect: NightEffect) -> float:
        grid = effect.quadrature()
        by_shift = tally @ log_ndtr(signs * (grid.levels(probits) + grid.shifts))
        peak = by_shift.max(axis=1, keepdims=True)
        by_spell = np.add.reduceat(np.log(np.exp(by_shift - peak) @ grid.nights + 1e-300) + peak, first_nights)
        return float(-logsumexp(by_spell, b=grid.spells, axis=1).sum())

    def best_from(*start: float) -> NightEffect:
        simplex = np.vstack([start, start + 0.2 * np.eye(len(start))])
        options = {"initial_simplex": simplex, "xatol": 0.002, "fatol": 0.01}
        return effect_of(
            minimize(lambda x: loss(effect_of(x)), start, method="Nelder-Mead", options=options).x.round(3)
        )

    best = best_from(0.4, 0.3)
    if loss(replace(best, spell_skew=0.1)) < loss(best):
        skewed = best_from(best.night_sd, best.spell_sd, 0.3)
        best = skewed if loss(best) - loss(skewed) > _Z_95**2 / 2 else best
    least = loss(best)

    def past_limit(sd: float) -> float:
        return loss(replace(best, spell_sd=sd)) - least - _Z_95**2 / 2

    high = brentq(past_limit, best.spell_sd, MOST_SD, xtol=0.002) if past_limit(MOST_SD) > 0 else MOST_SD
    return replace(best, spell_sd_high=round(float(high), 3))


def model_error(fitted: Floats, held_out: Floats, nights: Ints, folds: int) -> float:
    """The grouped jackknife's standard error of a night's chances, as a shift on the probit scale.

    Leaving out one of k folds moves an estimate by a variance of 1 / (k - 1) times its own.
    """
    from scipy.special import ndtri

    size = np.bincount(nights)
    with_all, without = (ndtri((np.bincount(nights, p) / size).clip(1e-6, 1 - 1e-6)) for p in (fitted, held_out))
    return round(min(math.sqrt((folds - 1) * np.mean((without - with_all) ** 2)), MOST_SD), 3)
