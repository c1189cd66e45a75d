"""Make log odds honest on new days: logit p' = shift + slope logit p, fitted to held-out predictions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from propagule.arrays import Flags, Floats
from propagule.scoring.regression import logistic

# A prior sd of 0.1 keeps the slope near 1 where flights are too few to say otherwise.
_SLOPE_PENALTY = 100


class Recalibration(NamedTuple):
    slope: float
    loss: float
    """The summed held-out log loss once recalibrated, with the slope's penalty."""


def recalibrate(flew: Flags, trains: Sequence[Flags], predictions: Sequence[Floats]) -> Recalibration:
    """Each prediction counts in the hours that it was not trained on."""
    held_out = np.select([~train for train in trains], list(predictions))
    log_odds = logit(held_out.clip(1e-12, 1 - 1e-12))
    design, penalties = np.column_stack([np.ones(len(flew)), log_odds]), np.array([1e-6, _SLOPE_PENALTY])
    change = logistic(design, flew, np.ones(len(flew)), penalties, np.zeros(2), log_odds)
    loss = np.logaddexp(0, np.where(flew, -1, 1) * (log_odds + design @ change)).sum() + penalties @ change**2 / 2
    return Recalibration(float(1 + change[1]), float(loss))


def level(log_odds: Floats, flew: Flags) -> float:
    """The shift that makes the chances add up to the flights seen."""
    centre = logit(flew.mean())
    bracket = centre - log_odds.max() - 1, centre - log_odds.min() + 1
    return float(brentq(lambda shift: expit(log_odds + shift).mean() - flew.mean(), *bracket, xtol=1e-9))
