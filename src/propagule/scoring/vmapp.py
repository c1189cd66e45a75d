"""VMAPP: whether probabilities run too high or too low, and where (Chivers, Leung and Yan 2014)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from propagule.arrays import Flags, Floats, chance
from propagule.errors import InputError
from propagule.result import Result

if TYPE_CHECKING:
    import polars as pl

_LEVEL = 0.05
# The curves are fitted to counts in narrow bands of log odds, so their cost does not grow with the cases.
_BAND, _FURTHEST_BAND = 0.2, 60
_STEPS = 60
_TINY = 1e-9
_Curve = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, repr=False, eq=False)
class Vmapp(Result):
    share_over: float
    """The share of repeats in which the simulated events outnumbered the real ones."""
    share_rising: float
    """The share of repeats in which over-prediction rose with the probability."""
    mean_delta: float
    """Predicted minus true probability, averaged over the cases."""
    p: Floats
    """Probabilities across the range that was predicted."""
    delta: Floats
    """Predicted minus true probability at each of `p`, in each repeat."""

    @property
    def overall_p_value(self) -> float:
        return 2 * min(self.share_over, 1 - self.share_over)

    @property
    def slope_p_value(self) -> float:
        return 2 * min(self.share_rising, 1 - self.share_rising)

    def to_frame(self) -> pl.DataFrame:
        """The miscalibration at each probability, with its 95% range."""
        import polars as pl

        low, high = np.quantile(self.delta, [_LEVEL / 2, 1 - _LEVEL / 2], axis=0)
        return pl.DataFrame({"predicted": self.p, "delta": self.delta.mean(axis=0), "low": low, "high": high})

    def headline(self) -> str:
        level = "run too high" if self.share_over > 0.5 else "run too low"
        slope = "are too extreme" if self.share_rising > 0.5 else "are too alike"
        tests = (level, self.overall_p_value), (slope, self.slope_p_value)
        faults = " and ".join(fault for fault, p_value in tests if p_value < _LEVEL)
        overall, by_slope = (f"p = {p:.2g}" if p else "no repeat disagreed" for _, p in tests)
        found = f"that the chances {faults}" if faults else "no clear bias in the chances"
        return f"VMAPP finds {found} (overall: {overall}; slope: {by_slope})."


def vmapp(
    happened: ArrayLike,
    predictions: ArrayLike,
    *,
    repeats: int = 2000,
    curves: int = 200,
    ties: Literal["split", "over"] = "split",
    seed: int = 0,
) -> Vmapp:
    """Test probabilities against outcomes y.

    Each repeat picks a vector p, draws S ~ Bernoulli(p), and looks at the cases with S != y, where V = 1 if S > y.
    The overall test asks whether mean(V) passes 1/2, and the slope test whether a logistic regression of V on p
    rises. Miscalibration is delta(p) = 2 (F2 - 1/2) F1, with F1 = P(S != y) and F2 = P(V = 1) in the paper's forms.

    Parameters
    ----------
    happened
        0 or 1 for each case.
    predictions
        A probability for each case, or a row of them for each posterior draw.
    curves
        The number of repeats in which delta is fitted as well.
    ties
        A repeat with as many errors each way counts half. "over" counts it as over-prediction, as rvmapp does.

    Notes
    -----
    The curves are held within their bounds by clipping, where the paper constrains the search.

    >>> vmapp([0] * 90 + [1] * 10, [0.5] * 100).overall_p_value
    0.0
    """
    seen, vectors = _checked(happened, predictions)
    if not 1 <= curves <= repeats:
        raise InputError(f"curves is {curves}. Give a number from 1 to that of the repeats, {repeats}.")
    rng = np.random.default_rng(seed)
    centres = chance(_BAND * np.arange(-_FURTHEST_BAND, _FURTHEST_BAND + 1, dtype=np.float64))
    signs, counts = np.zeros((2, repeats)), np.zeros((3, curves, len(centres)))
    for repeat in range(repeats):
        p = vectors[rng.integers(len(vectors))]
        wrong = (rng.random(len(p)) < p) != seen
        over = ~seen[wrong]
        signs[:, repeat] = np.sign(2 * over.sum() - len(over)), _slope_sign(over, p[wrong])
        if repeat < curves:
            bands = np.searchsorted((centres[1:] + centres[:-1]) / 2, p)
            for row, cases in enumerate([bands, bands[wrong], bands[wrong][over]]):
                counts[row, repeat] = np.bincount(cases, minlength=len(centres))
    share_over, share_rising = np.where(signs == 0, 0.5 if ties == "split" else 1, signs > 0).mean(axis=1)
    used = counts[0].any(axis=0)
    cases, errors, overs = counts[:, :, used]
    delta = _miscalibration(centres[used], cases, errors, overs)
    mean_delta = (delta * cases).sum() / cases.sum()
    return Vmapp(float(share_over), float(share_rising), float(mean_delta), centres[used], delta)


def _checked(happened: ArrayLike, predictions: ArrayLike) -> tuple[Flags, Floats]:
    seen, vectors = np.asarray(happened), np.atleast_2d(np.asarray(predictions, dtype=float))
    if not vectors.size or vectors.shape[1:] != seen.shape:
        raise InputError(
            f"There are {seen.size} outcomes, and predictions shaped {vectors.shape}. Give a column for each outcome."
        )
    if not np.isin(seen, (0, 1)).all():
        raise InputError("Each outcome must be 0 or 1. Leave out the cases whose outcome is unknown.")
    if not ((vectors >= 0) & (vectors <= 1)).all():
        raise InputError("Each prediction must be a probability from 0 to 1, with none missing.")
    return seen.astype(bool), vectors


def _slope_sign(over: Flags, p: Floats) -> float:
    """The likelihood is concave, so a logistic slope has the sign of the difference between the two groups' means."""
    if over.all() or not over.any():
        return 0
    return float(np.sign(round(p[over].mean() - p[~over].mean(), 12)))


def _f1(parameters: Floats, p: Floats) -> Floats:
    a1, b1, a2, b2, floor = np.exp(parameters)
    return np.asarray(np.expm1(-a1 * p**b1) * np.expm1(-a2 * (1 - p) ** b2) + floor)


def _f2(parameters: Floats, p: Floats) -> Floats:
    a1, log_b1, c1, a2, log_b2, c2 = parameters
    return np.asarray((np.exp(-a1 * p ** np.exp(log_b1)) - c1) * (np.exp(-a2 * (1 - p) ** np.exp(log_b2)) - c2))


def _miscalibration(p: Floats, cases: Floats, errors: Floats, overs: Floats) -> Floats:
    f1 = _most_likely(_f1, np.log([1, 1, 1, 1, 1e-3]), p, errors, cases)
    # F2 starts level at 1/2.
    f2 = _most_likely(_f2, np.tile([0, 0, 1 - 0.5**0.5], 2), p, overs, errors)
    return np.asarray(np.clip(2 * (f2 - 0.5) * f1, p - 1, p))


def _most_likely(curve: _Curve, start: Floats, p: Floats, events: Floats, trials: Floats) -> Floats:
    """A binomial curve fitted to each row of counts, all at once, by damped Fisher scoring."""

    def at(parameters: Floats) -> Floats:
        return curve(parameters.T.clip(-20, 20)[..., None], p).clip(_TINY, 1 - _TINY)

    def loss(fitted: Floats) -> Floats:
        return np.asarray(-(events * np.log(fitted) + (trials - events) * np.log1p(-fitted)).sum(axis=1))

    parameters, damping, unit = np.tile(start, (len(events), 1)), np.full(len(events), 10.0), np.eye(len(start))
    fitted = at(parameters)
    for _ in range(_STEPS):
        slopes = np.stack([at(parameters + 1e-6 * along) - fitted for along in unit], axis=1) / 1e-6
        weighted = slopes / (fitted * (1 - fitted))[:, None]
        information = (weighted * trials[:, None]) @ slopes.mT + damping[:, None, None] * unit
        step = np.linalg.solve(information, weighted @ (events - trials * fitted)[..., None])[..., 0]
        tried = at(parameters + step)
        better = loss(tried) < loss(fitted)
        parameters[better] += step[better]
        fitted[better] = tried[better]
        damping = np.maximum(damping * np.where(better, 1 / 3, 4), 1e-3)
    return fitted
