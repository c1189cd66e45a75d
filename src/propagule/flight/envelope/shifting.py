"""A test of an envelope that allows for bins of unequal size, and for hours being alike."""

from __future__ import annotations

import numpy as np

from propagule.arrays import Floats, Ints, ratio

SHIFTS = 1000
_MOST_CATCHES = 5000


def shift_test(bins: Ints, catch: Floats) -> float:
    """The chance of an envelope this uneven, if the catch has nothing to do with the variable.

    `bins` numbers each hour's bin from 0, and the hours are in order of time. The catches are slid round the record by
    evenly spaced shifts, which keeps the runs in both series and each bin's number of hours. Each bin's
    log largest catch is standardised over the shifts, and added to its two neighbours', as a curve moves them together.
    The statistic is the sum of the squares.
    """
    shifts = np.unique(np.arange(SHIFTS) * len(catch) // SHIFTS)
    # Smaller catches seldom top a bin. They are left out of every shift alike, so the level holds.
    hours = np.argsort(-catch, kind="stable")[: min(np.count_nonzero(catch), _MOST_CATCHES)]
    sizes, largest = np.log1p(catch[hours]), np.zeros((len(shifts), bins.max(initial=0) + 3))
    for shift, row in zip(shifts, largest, strict=True):
        np.maximum.at(row, bins[hours - shift] + 1, sizes)
    z = ratio(largest - largest.mean(axis=0), np.broadcast_to(largest.std(axis=0).round(9), largest.shape), undefined=0)
    uneven = ((z[:, :-2] + z[:, 1:-1] + z[:, 2:]) ** 2).sum(axis=1)
    return float(np.mean(uneven >= uneven[0] - 1e-9))
