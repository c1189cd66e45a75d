"""Money and expected counts: checked for each site, and written for sentences and tables."""

import numpy as np
from numpy.typing import ArrayLike

from propagule.arrays import Floats
from propagule.errors import InputError
from propagule.text import listing

ROUNDING = 1 + 1e-12
"""What a budget is stretched by, since three items at 0.1 must fit a budget of 0.3."""


def per_site(name: str, given: ArrayLike, ids: tuple[str, ...], *, most: float = np.inf, zero: bool = True) -> Floats:
    """One value for every site, or a value for each."""
    try:
        values = np.broadcast_to(np.asarray(given, dtype=float), len(ids))
    except (TypeError, ValueError):
        raise InputError(f"Give one {name} value, or one for each of the {len(ids):,} sites.") from None
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0 if zero else values > 0) & (values <= most)))):
        place = f" at {listing((ids[site] for site in bad), most=4)}" * (len(bad) < len(ids))
        span = f"from 0 to {most:g}" if np.isfinite(most) else "of 0 or more" if zero else "above 0"
        raise InputError(f"The {name} is {values[bad[0]]:g}{place}. Give a number {span}.")
    return values


def amount(value: float) -> str:
    """A number to three digits, or to the unit if it is larger.

    >>> [amount(value) for value in (0, 0.004271, 3.5, 61.24, 1234567.8, -250.2)]
    ['0', '0.00427', '3.5', '61.2', '1,234,568', '-250']
    """
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(round(value, 9) + 0.0, precision=3, fractional=False, trim="-")
