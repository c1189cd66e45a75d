"""A yearly chance of introduction from the chance of arrival over several years."""

import math

from propagule.errors import InputError
from propagule.monitor.surveys.detection import check_proportion
from propagule.scoring import Estimate


def yearly_introduction(p_arrival: float, *, years: float = 10, factor: float = 3) -> Estimate:
    """The steady yearly chance, 1 - (1 - p)^(1 / years), that gives a chance p of arrival within `years`.

    Its range is for a rate of arrival `factor` times lower and higher.

    >>> [round(each, 4) for each in yearly_introduction(0.2)]
    [0.0221, 0.0074, 0.0648]
    """
    check_proportion("The chance of arrival", p_arrival, zero=True)
    if not (years > 0 and factor >= 1):
        raise InputError(f"The horizon is {years:g} years and the factor {factor:g}. Give above 0, and 1 or more.")
    log_clear = math.log1p(-p_arrival) / years
    return Estimate(*(-math.expm1(log_clear * times) for times in (1, 1 / factor, factor)))
