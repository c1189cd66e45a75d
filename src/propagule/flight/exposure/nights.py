"""How far the hours of one site and night, and the nights of one site, go together."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from propagule.arrays import Flags, Floats, Ints

SPELL_DAYS = 7
"""Nights of one site share a spell effect for this long, in fitting."""
MOST_SD = 3.0
FEWEST_FLIGHTS = 20
"""With fewer flight hours, the likelihood says next to nothing about how they bunch."""
_Z_95 = 1.959964
# The trapezium rule converges on normal integrals faster than Gauss-Hermite does when the integrand is a soft step.
_SPELLS = np.arange(-4.5, 4.6, 0.5)
_PROBIT_STEP = 0.02


class Quadrature(NamedTuple):
    """Given the sum of both effects, an hour has flight with chance Phi(scale Phi^-1(p) + shift)."""

    scale: float
    shifts: Floats
    nights: Floats
    """The weight of each shift in a night, shaped (shifts, spells). The last two spells are the interval's ends."""
    spells: Floats
    """The weight of each spell effect, which is 0 for the interval's ends."""


@dataclass(frozen=True)
class NightEffect:
    """Standard deviations on the probit scale.

    An hour with the chance p has flight if s Phi^-1(p) + spell + night + e > 0, where e is standard normal and
    s^2 = 1 + spell_sd^2 + night_sd^2. Averaged over both effects, the hour's chance is still exactly p.
    """

    night_sd: float
    """Shared by the hours of one site from noon to noon."""
    spell_sd: float
    """Shared by all of a site's nights in one spell, as the number of insects about is."""
    model_sd: float
    """The model's own error in Phi^-1(p) over a night. It widens intervals, and moves no estimate."""
    spell_sd_high: float = 0
    """The upper 95% limit of `spell_sd`, which intervals use, as a record of few spells understates it."""

    def __post_init__(self) -> None:
        if not all(0 <= sd <= MOST_SD for sd in (self.night_sd, self.spell_sd, self.model_sd, self.spell_sd_high)):
            raise ValueError(f"the night effect has a standard deviation outside 0 to {MOST_SD:g}")

    @property
    def night_correlation(self) -> float:
        """Between the hidden normal values of two hours in one night."""
        shared = self.night_sd**2 + self.spell_sd**2
        return shared / (1 + shared)

    def quadrature(self) -> Quadrature:
        doubt = math.hypot(
            max(self.spell_sd, self.spell_sd_high), self.model_sd * math.hypot(1, self.night_sd, self.spell_sd)
        )
        # One grid serves all spells, so its size is bounded by a floor under the night's spread.
        night_sd = max(self.night_sd, min(doubt, 1) / 10, 1e-6)
        step = 0.8 * min(night_sd, 0.6)
        reach = math.ceil(max(5 * math.hypot(night_sd, self.spell_sd), _Z_95 * doubt + 4.5 * night_sd) / step)
        shifts = step * np.arange(-reach, reach + 1, dtype=np.float64)
        centres = np.append(self.spell_sd * _SPELLS, [-_Z_95 * doubt, _Z_95 * doubt])
        nights = np.exp(-(((shifts[:, None] - centres) / night_sd) ** 2) / 2)
        spells = np.append(np.exp(-(_SPELLS**2) / 2), [0, 0])
        scale = math.hypot(1, night_sd, self.spell_sd)
        return Quadrature(scale, shifts, nights / nights.sum(axis=0), spells / spells.sum())


INDEPENDENT = NightEffect(0, 0, 0)


def run_numbers(*labels: Ints) -> Ints:
    """Number from 0 the runs of rows in which no label changes.

    >>> run_numbers(np.array([7, 7, 7, 2]), np.array([0, 1, 1, 1])).tolist()
    [0, 1, 1, 2]
    """
    return np.cumsum(np.any([np.diff(each, prepend=each[:1]) != 0 for each in labels], axis=0))


def fit_night_effect(flew: Flags, held_out: Floats, nights: Ints, spells: Ints) -> NightEffect:
    """The night and spell standard deviations of greatest likelihood, given each hour's held-out chance.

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

    def loss(sds: Floats) -> float:
        grid = NightEffect(min(abs(sds[0]), MOST_SD), min(abs(sds[1]), MOST_SD), 0).quadrature()
        by_shift = tally @ log_ndtr(signs * (grid.scale * probits + grid.shifts))
        peak = by_shift.max(axis=1, keepdims=True)
        by_spell = np.add.reduceat(np.log(np.exp(by_shift - peak) @ grid.nights + 1e-300) + peak, first_nights)
        return float(-logsumexp(by_spell, b=grid.spells, axis=1).sum())

    options = {"initial_simplex": [[0.4, 0.3], [0.6, 0.3], [0.4, 0.5]], "xatol": 0.002, "fatol": 0.01}
    night_sd, spell_sd = np.abs(minimize(loss, [0.4, 0.3], method="Nelder-Mead", options=options).x).clip(max=MOST_SD)
    least = loss(np.array([night_sd, spell_sd]))

    def past_limit(sd: float) -> float:
        return loss(np.array([night_sd, sd])) - least - _Z_95**2 / 2

    high = brentq(past_limit, spell_sd, MOST_SD, xtol=0.002) if past_limit(MOST_SD) > 0 else MOST_SD
    return NightEffect(round(float(night_sd), 3), round(float(spell_sd), 3), 0, round(float(high), 3))


def model_error(fitted: Floats, held_out: Floats, nights: Ints, folds: int) -> float:
    """The grouped jackknife's standard error of a night's chances, as a shift on the probit scale.

    Leaving out one of k folds moves an estimate by a variance of 1 / (k - 1) times its own.
    """
    from scipy.special import ndtri

    size = np.bincount(nights)
    with_all, without = (ndtri((np.bincount(nights, p) / size).clip(1e-6, 1 - 1e-6)) for p in (fitted, held_out))
    return round(min(math.sqrt((folds - 1) * np.mean((without - with_all) ** 2)), MOST_SD), 3)
