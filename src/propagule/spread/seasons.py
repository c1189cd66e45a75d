"""Good and bad years for spread: one series for distant arrivals (far), and one for local dispersal (near).

Each is a first-order autoregression y on the log hazard, with sd `drift` and mean -drift^2 / 2, so that the factor
exp(y) has mean 1. It is sampled as its yearly surprises, which are independent and standard normal.
"""

import functools
import math
from collections.abc import Mapping

import numpy as np

from propagule.arrays import Floats

ROUTES = ("far", "near")
# The correlation between one year and the next. Stored fits depend on it.
PERSISTENCE = 0.7
_FRESH = math.sqrt(1 - PERSISTENCE**2)


def surprise_names(n_years: int) -> list[str]:
    return [f"{route}_{year}" for route in ROUTES for year in range(1, n_years + 1)]


@functools.cache
def carry(n_years: int) -> Floats:
    """(years, years): how much of each year's surprise (columns) is left in each year (rows).

    >>> (carry(3) @ carry(3).T).round(2).tolist()
    [[1.0, 0.7, 0.49], [0.7, 1.0, 0.7], [0.49, 0.7, 1.0]]
    """
    years = np.arange(n_years)
    return np.asarray(np.tril(PERSISTENCE ** abs(years[:, None] - years)) * np.where(years > 0, _FRESH, 1))


def past_seasons(values: Mapping[str, float | Floats], drift: float) -> Floats:
    """(..., routes, years): y, from the surprises among `values`, which are numbers or arrays of one shape."""
    n_years = sum(name.startswith(f"{ROUTES[0]}_") for name in values)
    if not n_years:
        return np.zeros((len(ROUTES), 0))
    surprises = np.moveaxis(np.array([values[name] for name in surprise_names(n_years)]), 0, -1)
    by_route = surprises.reshape(*surprises.shape[:-1], len(ROUTES), n_years)
    return np.asarray(drift * by_route @ carry(n_years).T - drift**2 / 2)


def next_season(past: Floats, drift: float, surprise: Floats) -> Floats:
    """(routes,): y in the year after those of `past`."""
    mean = -(drift**2) / 2
    if not past.shape[1]:
        return mean + drift * surprise
    return np.asarray(mean + PERSISTENCE * (past[:, -1] - mean) + _FRESH * drift * surprise)
