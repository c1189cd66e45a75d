"""Curves through an envelope's points: the Gaussian and the exponential, by least squares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from propagule.arrays import Floats, ratio

Shape = Literal["gaussian", "exponential", "gam"]
Formula = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""From parameters and x, the curve and its derivatives by the parameters."""


class NoFitError(Exception):
    """These points cannot have such a curve. The message says why."""


@dataclass(frozen=True, eq=False)
class Curve:
    at: Callable[[Floats], Floats]
    x: Floats
    y: Floats
    """The points that it was fitted to."""
    estimates: dict[str, tuple[float, float]]
    """Each parameter with its standard error."""
    size: float
    """The number of parameters, or the effective number."""
    p_value: float
    """Of the F test against a constant."""
    adjusted_r2: float
    cooks: Floats
    details: dict[str, float]
    link_error: Callable[[Floats], Floats] | None = None
    """For the GAM, the standard error of 1 / y."""


def f_test(null: float, left: float, size: float, points: int, scale: float) -> float:
    """The chance that a curve of this size lowers the deviance as far, if the envelope is flat."""
    from scipy.special import fdtrc

    return float(fdtrc(size - 1, points - size, max(null - left, 0) / (size - 1) / scale)) if scale > 0 else 0.0


def cooks_distances(residuals: Floats, leverage: Floats, size: float, scale: float) -> Floats:
    return ratio(residuals**2 * leverage, size * scale * (1 - leverage) ** 2)


def gaussian(x: Floats, y: Floats) -> Curve:
    """Fit k exp(-(x - mu)^2 / (2 sigma^2)).

    The adjusted R2 is Wherry's, 1 - (1 - R2)(n - 1)/(n - p - 1) for p parameters. Cook's distances are those of the
    curve's linear approximation, where Pawson et al. (2017) used R's nlreg.
    """
    mean = np.average(x, weights=y)
    spread = max(np.sqrt(np.average((x - mean) ** 2, weights=y)), np.ptp(x) / len(x))
    starts = [(y.max(), centre, width) for centre in (mean, x[y.argmax()]) for width in (spread, spread / 2)]
    curve = _least_squares(_bell, ("k", "mu", "sigma"), starts, x, y)
    (mu, _), (sigma, error) = curve.estimates["mu"], curve.estimates["sigma"]
    if not x.min() - np.ptp(x) < mu < x.max() + np.ptp(x):
        raise NoFitError("the envelope has no peak")
    curve.estimates["sigma"] = abs(sigma), error
    return curve


def exponential(x: Floats, y: Floats) -> Curve:
    """Fit y0 exp(x / b), with the statistics of `gaussian`."""
    # As a rate from the middle of x, the fit can pass through a flat line, and does not overflow.
    middle, width = x.mean(), np.ptp(x)
    starts = [(y.mean(), rate / width) for rate in (-5, 0, 5)]
    level, rate = _solve(partial(_growth, middle), starts, x, y)
    if not 1e-6 < abs(rate) * width < 200 or abs(rate * middle) > 200:
        raise NoFitError("the envelope neither rises nor falls smoothly")
    return _least_squares(_decay, ("y0", "b"), [(level * np.exp(-rate * middle), 1 / rate)], x, y)


def _bell(parameters: Floats, x: Floats) -> tuple[Floats, Floats]:
    k, mu, sigma = parameters
    z = (x - mu) / sigma
    bell = np.exp(-(z**2) / 2)
    return k * bell, np.column_stack([bell, k * bell * z / sigma, k * bell * z**2 / sigma])


def _growth(middle: float, parameters: Floats, x: Floats) -> tuple[Floats, Floats]:
    level, rate = parameters
    rise = np.exp(rate * (x - middle))
    return level * rise, np.column_stack([rise, level * rise * (x - middle)])


def _decay(parameters: Floats, x: Floats) -> tuple[Floats, Floats]:
    y0, b = parameters
    fall = np.exp(x / b)
    return y0 * fall, np.column_stack([fall, -y0 * fall * x / b**2])


def _solve(formula: Formula, starts: Sequence[Sequence[float]], x: Floats, y: Floats) -> Floats:
    from scipy.optimize import least_squares

    if len(x) < len(starts[0]) + 2:
        raise NoFitError(f"it needs {len(starts[0]) + 2} bins with hours in them")
    options = {"method": "lm", "x_scale": "jac", "ftol": 1e-14, "xtol": 1e-12}
    with np.errstate(all="ignore"):
        fits = [least_squares(lambda p: formula(p, x)[0] - y, s, lambda p: formula(p, x)[1], **options) for s in starts]
    if not (settled := [fit for fit in fits if fit.success and np.isfinite(fit.cost)]):
        raise NoFitError("the fit does not settle")
    return np.asarray(min(settled, key=lambda fit: fit.cost).x)


def _least_squares(
    formula: Formula, names: tuple[str, ...], starts: Sequence[Sequence[float]], x: Floats, y: Floats
) -> Curve:
    parameters = _solve(formula, starts, x, y)
    fitted, slopes = formula(parameters, x)
    lengths = np.linalg.norm(slopes, axis=0)
    left, singular, right = np.linalg.svd(ratio(slopes, lengths, undefined=0), full_matrices=False)
    if singular[-1] < 1e-6:
        raise NoFitError("the points do not determine it")
    points, size = slopes.shape
    rss, total = float(((y - fitted) ** 2).sum()), float(((y - y.mean()) ** 2).sum())
    scale = rss / (points - size)
    errors = np.sqrt(scale * ((right.T / singular) ** 2).sum(axis=1)) / lengths
    return Curve(
        partial(_values, formula, parameters),
        x,
        y,
        dict(zip(names, zip(parameters.tolist(), errors.tolist(), strict=True), strict=True)),
        size,
        f_test(total, rss, size, points, scale),
        1 - rss / total * (points - 1) / (points - size - 1),
        cooks_distances(y - fitted, (left**2).sum(axis=1), size, scale),
        {"rss": rss, "r2": 1 - rss / total},
    )


def _values(formula: Formula, parameters: Floats, x: Floats) -> Floats:
    return formula(parameters, x)[0]
