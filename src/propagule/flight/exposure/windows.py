"""The number of flight hours, K, in windows of consecutive hours that share night and spell effects."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from propagule.arrays import Floats, Ints
from propagule.flight.exposure._kernels import chance_of_at_most
from propagule.flight.exposure.nights import NightEffect

# Windows are worked in batches that stay in the processor's cache.
_BATCH = 4096


class Bounded(NamedTuple):
    value: Floats
    low: Floats
    high: Floats


class Timeline:
    """Hours in order of site and time. A window is the hours from `first` up to, but not including, `end`.

    `nights` numbers the runs of hours that share a night effect. A whole window shares one spell effect.
    """

    def __init__(self, p: Floats, nights: Ints, effect: NightEffect) -> None:
        from scipy.special import ndtr, ndtri

        self._grid = grid = effect.quadrature()
        self._given_shift: Floats = ndtr(grid.levels(ndtri(p))[:, None] + grid.shifts).clip(max=1 - 1e-15)
        self._night_starts = np.append(np.flatnonzero(np.diff(nights, prepend=-1)), len(p))
        self._p = p

    @cached_property
    def _expected(self) -> Floats:
        return _running(np.column_stack([self._p, self._given_shift @ self._grid.nights[:, -2:]]))

    @cached_property
    def _no_flight(self) -> tuple[Floats, Floats]:
        return self._running_logs(1.0)

    def flight_hours(self, first: Ints, end: Ints) -> Bounded:
        """E[K], and E[K] in a spell at each end of the 95% interval."""
        return _bounded(*(self._expected[end] - self._expected[first]).T)

    def any_flight(self, first: Ints, end: Ints) -> Bounded:
        """P(K > 0), and the same in a spell at each end of the 95% interval."""
        some = 1 - self._by_spell(self._no_flight, first, end)
        return _bounded(some @ self._grid.spells, some[:, -2], some[:, -1])

    def escape(self, first: Ints, end: Ints, hit: float) -> Floats:
        """E[(1 - hit)^K]: the chance of escaping something that each flight hour brings with the chance `hit`."""
        return (self._by_spell(self._running_logs(hit), first, end) @ self._grid.spells).clip(0, 1)

    def at_most(self, first: Ints, end: Ints, allowed: Ints) -> Floats:
        """P(K <= allowed), by multiplying out the hours' and nights' generating functions."""
        found = (allowed >= end - first).astype(float)
        rows = np.flatnonzero((allowed >= 0) & (allowed < end - first))
        if len(rows):
            rows = rows[np.lexsort((end[rows], self._whole_nights(first[rows], end[rows])[0]))]
            windows = np.column_stack([first[rows], end[rows], *self._whole_nights(first[rows], end[rows])])
            nights, spells = np.ascontiguousarray(self._grid.nights[:, :-2]), self._grid.spells[:-2]
            kernel = chance_of_at_most.sized(int((end - first)[rows].sum()) * nights.size)
            found[rows] = kernel(self._given_shift, nights, spells, self._night_starts, windows, allowed[rows])
        return found.clip(0, 1)

    def longest(self, first: Ints, limit: Ints, risk: float) -> Ints:
        """The furthest end, up to `limit`, of a window whose chance of any flight is at most `risk`."""
        # P(K > 0) <= E[K] gives an end that is surely within the risk, from which the search gallops.
        expected = np.ascontiguousarray(self._expected[:, 0])
        good = (np.searchsorted(expected, expected[first] + risk * (1 - 1e-6)) - 1).clip(first, limit)
        bad, stride = limit + 1, 1
        while len(rows := np.flatnonzero(bad - good > 1)):
            trial = np.minimum(good[rows] + stride, (good[rows] + bad[rows]) // 2)
            within = self.any_flight(first[rows], trial).value <= risk
            good[rows[within]], bad[rows[~within]] = trial[within], trial[~within]
            stride *= 2
        return np.asarray(good)

    def _running_logs(self, hit: float) -> tuple[Floats, Floats]:
        """Running sums of ln E[(1 - hit)^K]: over hours for each shift, and over whole nights for each spell."""
        hours = _running(np.log1p(-hit * self._given_shift))
        nights = np.exp(np.diff(hours[self._night_starts], axis=0)) @ self._grid.nights
        return hours, _running(np.log(nights.clip(1e-300, 1)))

    def _whole_nights(self, first: Ints, end: Ints) -> tuple[Ints, Ints]:
        """The first night that starts in each window, and one past the last that ends in it."""
        opening = np.searchsorted(self._night_starts, first)
        return opening, np.maximum(np.searchsorted(self._night_starts, end, side="right") - 1, opening)

    def _by_spell(self, logs: tuple[Floats, Floats], first: Ints, end: Ints) -> Floats:
        """A window is the rest of one night, some whole nights and the start of another, independent in a spell."""
        hours, nights = logs
        found = np.empty((len(first), len(self._grid.spells)))
        for batch in (slice(start, start + _BATCH) for start in range(0, len(first), _BATCH)):
            start, stop = first[batch], end[batch]
            opening, closing = self._whole_nights(start, stop)
            head_end, tail_start = (np.minimum(self._night_starts[each], stop) for each in (opening, closing))
            found[batch] = np.exp(nights[closing] - nights[opening])
            for lower, upper in ((start, head_end), (tail_start, stop)):
                found[batch] *= 1 + np.expm1(hours[upper] - hours[lower]) @ self._grid.nights
        return found.clip(0, 1, out=found)


def _running(rows: Floats) -> Floats:
    sums = np.zeros((len(rows) + 1, rows.shape[1]))
    np.cumsum(rows, axis=0, out=sums[1:])
    return sums


def _bounded(value: Floats, low: Floats, high: Floats) -> Bounded:
    return Bounded(value, np.minimum(low, value), np.maximum(high, value))
