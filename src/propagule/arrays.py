"""Names for array types, and arithmetic that every topic needs."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]


def ratio(top: ArrayLike, bottom: ArrayLike, *, undefined: float = np.nan) -> Floats:
    """Divide element by element, giving `undefined` where the divisor is zero."""
    out = np.full(np.broadcast(top, bottom).shape, undefined, dtype=float)
    np.divide(top, bottom, out=out, where=np.not_equal(bottom, 0))
    return out


def log_odds_of(p: float) -> float:
    """Infinite for a certainty."""
    return math.log(p / (1 - p)) if 0 < p < 1 else math.copysign(math.inf, p - 0.5)


def chance(log_odds: Floats) -> Floats:
    """The probability that has these log odds, without the cost of importing scipy.

    >>> chance(np.array([-np.inf, -800, 0, np.inf])).tolist()
    [0.0, 0.0, 0.5, 1.0]
    """
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-log_odds)))
