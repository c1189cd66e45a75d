"""Choose items within a budget, when each has a worth and pairs of them overlap."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from propagule.amounts import ROUNDING
from propagule.arrays import Flags, Floats, Ints


def down_the_list(order: Ints, cost: Floats, budget: float) -> Ints:
    """Take each item in turn if the money that is left allows it."""
    taken, spare = [], budget * ROUNDING
    for item, price in zip(order.tolist(), cost[order].tolist(), strict=True):
        if price <= spare:
            taken.append(item)
            spare -= price
    return np.array(taken, dtype=int)


@dataclass(frozen=True, eq=False)
class Selection:
    """A set is worth the sum of `worth`, less `overlap` once for each pair in it."""

    worth: Floats
    overlap: Floats
    """Symmetric, with a zero diagonal."""
    cost: Floats
    budget: float

    def best(self) -> Ints:
        """Greedy by worth per cost, then exchanges until none helps. The items come in order of what they add."""
        chosen, adds, _ = self._filled(np.zeros(len(self.cost), dtype=bool), self.worth.copy())
        improved = True
        while improved:
            improved = False
            for item in np.flatnonzero(self.cost <= self.budget * ROUNDING):
                trial, trial_adds, gain = self._switched(item, chosen.copy(), adds.copy())
                if gain > 1e-9 * self.worth.max():
                    chosen, adds, improved = trial, trial_adds, True
        order, adds = [], self.worth.copy()
        while chosen.any():
            order.append(item := np.where(chosen, adds / self.cost, -np.inf).argmax())
            chosen[item] = False
            adds -= self.overlap[item]
        return np.array(order, dtype=int)

    def _flip(self, item: int | np.intp, chosen: Flags, adds: Floats) -> float:
        """Put an item in or take it out, keep what each item adds to the others up to date, and give the gain."""
        sign = -1 if chosen[item] else 1
        chosen[item] = not chosen[item]
        adds -= sign * self.overlap[item]
        return float(sign * adds[item])

    def _filled(self, chosen: Flags, adds: Floats, barred: int | np.intp = -1) -> tuple[Flags, Floats, float]:
        gain = 0.0
        while True:
            fits = ~chosen & (self.cost <= self.budget * ROUNDING - self.cost @ chosen)
            rate = np.where(fits & (np.arange(len(adds)) != barred), adds / self.cost, 0)
            if rate.max() <= 0:
                return chosen, adds, gain
            gain += self._flip(rate.argmax(), chosen, adds)

    def _switched(self, item: np.intp, chosen: Flags, adds: Floats) -> tuple[Flags, Floats, float]:
        """Force an item in or out, make room by giving up the least, and spend what is left."""
        gain = self._flip(item, chosen, adds)
        while (excess := self.cost @ chosen - self.budget * ROUNDING) > 0:
            lost = np.where(chosen, adds / np.minimum(self.cost, excess), np.inf)
            lost[item] = np.inf
            gain += self._flip(lost.argmin(), chosen, adds)
        chosen, adds, more = self._filled(chosen, adds, item)
        return chosen, adds, gain + more
