"""The distribution of the number of flight hours in a window, as far as a pest limit needs it."""

import numpy as np

from propagule.accelerate import Kernel, helper
from propagule.arrays import Floats, Ints

_NEGLIGIBLE = 1e-12


@helper
def _in_one_night(given_shift: Floats, weights: Floats, first: int, end: int, most: int) -> Floats:
    """P(K = k) for hours of one night, shaped (k up to `most`, spells)."""
    shifts, spells = weights.shape
    by_shift = np.zeros((min(most, end - first) + 1, shifts))
    by_shift[0] = 1.0
    top = 0
    for hour in range(first, end):
        # The last shift is the one with most flight, so counts that it hardly reaches can be left out.
        if top < len(by_shift) - 1 and by_shift[top, shifts - 1] > _NEGLIGIBLE:
            top += 1
        for k in range(top, 0, -1):
            for shift in range(shifts):
                by_shift[k, shift] += given_shift[hour, shift] * (by_shift[k - 1, shift] - by_shift[k, shift])
        for shift in range(shifts):
            by_shift[0, shift] *= 1 - given_shift[hour, shift]
    by_spell = np.zeros((top + 1, spells))
    for k in range(top + 1):
        for shift in range(shifts):
            chance = by_shift[k, shift]
            for spell in range(spells):
                by_spell[k, spell] += chance * weights[shift, spell]
    return by_spell


@helper
def _added(one: Floats, other: Floats, most: int) -> Floats:
    """The distribution, up to `most`, of the sum of two counts that are independent in each spell."""
    both = np.zeros((min(most + 1, len(one) + len(other) - 1), one.shape[1]))
    for i in range(min(len(one), len(both))):
        for j in range(min(len(other), len(both) - i)):
            for spell in range(one.shape[1]):
                both[i + j, spell] += one[i, spell] * other[j, spell]
    return both


@Kernel
def chance_of_at_most(
    given_shift: Floats, weights: Floats, spells: Floats, night_starts: Ints, windows: Ints, allowed: Ints
) -> Floats:
    """P(K <= allowed) for windows given as first hour, end, first whole night and end of the whole nights.

    They come sorted by first whole night and then by end, so that each carries on from the nights of the one before.
    """
    most = 0
    for each in allowed:
        most = max(most, each)
    found = np.zeros(len(windows))
    middle, opened, reached = np.ones((1, len(spells))), -1, -1
    for row in range(len(windows)):
        first, end, opening, closing = windows[row, 0], windows[row, 1], windows[row, 2], windows[row, 3]
        if opening != opened:
            middle, opened, reached = np.ones((1, len(spells))), opening, opening
        counts = middle
        # The whole nights not yet taken in, then the window's head and its tail.
        for night in range(reached, closing + 2):
            if night < closing:
                lower, upper = night_starts[night], night_starts[night + 1]
            elif night == closing:
                lower, upper = first, min(night_starts[opening], end)
            else:
                lower, upper = min(night_starts[closing], end), end
            counts = _added(counts, _in_one_night(given_shift, weights, lower, upper, most), most)
            if night < closing:
                middle, reached = counts, night + 1
        for k in range(min(allowed[row] + 1, len(counts))):
            for spell in range(len(spells)):
                found[row] += counts[k, spell] * spells[spell]
    return found
