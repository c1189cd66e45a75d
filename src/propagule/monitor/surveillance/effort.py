"""What units cost at a site, and the chance that they find a pest that is there."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propagule.arrays import Floats, Ints

_SUREST = 1 - 1e-12


@dataclass(frozen=True, eq=False)
class Effort:
    """A site's units fill its best week first, then the next, so their number settles the whole schedule.

    Units of sensitivity s in weeks of relative sensitivity r find the pest with chance
    detectable * (1 - (1 - s)^sum(r)).
    """

    visit_cost: Floats
    unit_cost: Floats
    sensitivity: Floats
    relative: Floats
    """Seasons by stations by weeks."""
    station: Ints
    max_units: int
    """At one visit."""
    max_visits: int
    detectable: float

    @property
    def most(self) -> int:
        """Units that one site can take."""
        return self.max_units * self.max_visits

    @cached_property
    def best_weeks(self) -> Ints:
        """Stations by visits."""
        return np.argsort(-self.relative.mean(axis=0), axis=1, kind="stable")[:, : self.max_visits]

    @cached_property
    def _by_visit(self) -> Floats:
        """Seasons by stations by visits."""
        return np.take_along_axis(self.relative, self.best_weeks[None], axis=2)

    @cached_property
    def _rate(self) -> Floats:
        return np.asarray(-np.log1p(-self.sensitivity.clip(max=_SUREST)))

    def at_visits(self, units: Ints) -> Ints:
        """Each number of units shared over the visits, on a new last axis."""
        return np.asarray((units[..., None] - self.max_units * np.arange(self.max_visits)).clip(0, self.max_units))

    def cost(self, sites: Ints, units: Ints) -> Floats:
        return np.asarray(self.visit_cost[sites] * -(-units // self.max_units) + self.unit_cost[sites] * units)

    def effects(self, sites: Ints, units: Ints) -> Floats:
        """Seasons by sites by visits: -log of the chance that the visit misses a pest that can be found."""
        return np.asarray(self._by_visit[:, self.station[sites]] * self.at_visits(units) * self._rate[sites, None])

    def found(self, effect: Floats) -> Floats:
        return np.asarray(self.detectable * -np.expm1(-effect))

    def chance(self, sites: Ints, units: Ints) -> Floats:
        """Seasons by sites: the chance of a find if the site is invaded."""
        return self.found(self.effects(sites, units).sum(axis=2))

    def ladders(self, sites: Ints) -> tuple[Floats, Floats]:
        """Sites by 0 to `most` units: the cost, and the chance of a find averaged over the seasons."""
        units = np.arange(self.most + 1)
        kinds, kind = np.unique(np.column_stack([self.station[sites], self._rate[sites]]), axis=0, return_inverse=True)
        station, rate = kinds[:, 0].astype(int), kinds[:, 1:]
        found = sum(self.found(rate * (season[station] @ self.at_visits(units).T)) for season in self._by_visit)
        return self.cost(sites[:, None], units), np.asarray(found)[kind] / len(self.relative)
