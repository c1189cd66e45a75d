"""Money and expected counts, for sentences and tables."""

import numpy as np


def amount(value: float) -> str:
    """A number to three digits, or to the unit if it is larger.

    >>> [amount(value) for value in (0, 0.004271, 3.5, 61.24, 1234567.8, -250.2)]
    ['0', '0.00427', '3.5', '61.2', '1,234,568', '-250']
    """
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(round(value, 9) + 0.0, precision=3, fractional=False, trim="-")
