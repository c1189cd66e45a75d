"""What a share-out of units would find, and what finding nothing would show, on joint draws of the invasion."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from propagule.arrays import Flags, Floats, Ints, ratio
from propagule.scoring import Estimate, clustered_mean

BATCHES = 40
"""Neighbouring draws of a chain are alike, so Monte Carlo error is measured between runs of them."""
_TAIL = 0.025
_SURVEYS_SIMULATED = 4000


class Bounded(NamedTuple):
    """A value for each zone, with the 95% limits that the number of draws allows."""

    value: Floats
    low: Floats
    high: Floats


class Search(NamedTuple):
    """Sites that are searched, and for each season the chance of a find at each if it is invaded."""

    sites: Ints
    chance: Floats


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of the sites that are invaded but not known to be, given that the pest has arrived."""

    invaded: Flags
    zone: Ints
    zones: int
    p_present: float

    @cached_property
    def batches(self) -> Ints:
        return np.arange(len(self.invaded)) * BATCHES // len(self.invaded)

    @cached_property
    def zone_invaded(self) -> Flags:
        """Zones by draws."""
        invaded = np.zeros((self.zones, len(self.invaded)), dtype=bool)
        for draw, sites in enumerate(self.invaded):
            invaded[self.zone[sites], draw] = True
        return invaded

    def mean(self, values: Floats) -> Estimate:
        return Estimate(*(self.p_present * each for each in clustered_mean(values, self.batches)))

    def hits(self, search: Search, draw: int) -> tuple[Ints, Floats]:
        """The places in `search` of the sites invaded in a draw, and their chances in that draw's season."""
        places = np.flatnonzero(self.invaded[draw, search.sites])
        return places, search.chance[draw % len(search.chance), places]


@dataclass(frozen=True, eq=False)
class Assessment:
    draws: Draws
    search: Search
    credit: Floats | None = None
    """For each zone, the share of its confidence that is new. The rest repeats earlier years' searches."""

    @cached_property
    def _by_draw(self) -> tuple[Floats, Floats]:
        finds, log_miss = np.zeros(len(self.draws.invaded)), np.zeros(self.draws.zone_invaded.shape)
        zone = self.draws.zone[self.search.sites]
        for draw in range(len(finds)):
            places, chance = self.draws.hits(self.search, draw)
            finds[draw] = chance.sum()
            log_miss[:, draw] = np.bincount(zone[places], np.log1p(-chance), self.draws.zones)
        return finds, log_miss

    @property
    def finds(self) -> Floats:
        """The expected number of sites with a find, in each draw."""
        return self._by_draw[0]

    @property
    def zones_found(self) -> Floats:
        """The expected number of zones with a find, in each draw."""
        return np.asarray(-np.expm1(self._by_draw[1]).sum(axis=0))

    def find_counts(self, seed: int) -> Floats:
        """The chance of 0, 1, 2, ... sites with a find, from simulated surveys."""
        random, repeats = np.random.default_rng(seed), -(-_SURVEYS_SIMULATED // len(self.finds))
        chances = (self.draws.hits(self.search, draw)[1] for draw in range(len(self.finds)))
        counts = np.concatenate([(random.random((repeats, len(each))) < each).sum(axis=1) for each in chances])
        shares = self.draws.p_present * np.bincount(counts) / len(counts)
        shares[0] += 1 - self.draws.p_present
        return shares

    @cached_property
    def _zones_then_all(self) -> tuple[Flags, Floats]:
        """Whether each zone is invaded, and the chance of no find there, with a last row for the whole area."""
        invaded, log_miss = self.draws.zone_invaded, self._by_draw[1]
        miss = np.exp(log_miss) if self.credit is None else 1 + self.credit[:, None] * np.expm1(log_miss)
        return np.vstack([invaded, invaded.any(axis=0)]), np.vstack([miss, miss.prod(axis=0)])

    @property
    def p_invaded(self) -> Floats:
        """For each zone and then the whole area, before the survey."""
        return np.asarray(self.draws.p_present * self._zones_then_all[0].mean(axis=1))

    @cached_property
    def confidence(self) -> Bounded:
        """The chance of a find if the zone is invaded. NaN where no draw invades it."""
        invaded, miss = self._zones_then_all
        bounded = _share(invaded * (1 - miss), invaded * miss, self.draws.batches)
        return Bounded(*np.where(invaded.any(axis=1), bounded, np.nan))

    @cached_property
    def p_free(self) -> Bounded:
        """The chance that the zone is free if nothing is found in it."""
        invaded, miss = self._zones_then_all
        not_arrived = (1 - self.draws.p_present) / self.draws.p_present
        return _share((~invaded).astype(float) + not_arrived, invaded * miss, self.draws.batches)

    def confidence_shares(self) -> Floats:
        """Seasons by searched sites: each one's part of its zone's confidence.

        In each draw, the zone's chance of a find is shared by the sites' -log(miss). As 1 - exp(-x) is concave, the
        parts of any set of sites add up to no more than the confidence of searching that set alone.
        """
        shares, zone = np.zeros(self.search.chance.shape), self.draws.zone[self.search.sites]
        for draw, log_miss in enumerate(self._by_draw[1].T):
            places, chance = self.draws.hits(self.search, draw)
            total = log_miss[zone[places]]
            shares[draw % len(shares), places] += -np.expm1(total) * ratio(np.log1p(-chance), total, undefined=0)
        return np.asarray(shares / (self.draws.zone_invaded.sum(axis=1)[zone] + 1))

    def repeat_worth(self, invaded_next: Flags) -> Floats:
        """For each zone: the confidence of the same search a year after it missed, as a share of its first, up to 1.

        What a search misses tends to lie where it does not look, unless it has spread since. `invaded_next` is draws
        by searched sites.
        """
        zone, log_again = self.draws.zone[self.search.sites], np.zeros(self.draws.zone_invaded.shape)
        log_miss = np.log1p(-self.search.chance.mean(axis=0))
        for draw, sites in enumerate(invaded_next):
            log_again[:, draw] = np.bincount(zone[sites], log_miss[sites], self.draws.zones)
        missed = self.draws.zone_invaded * np.exp(self._by_draw[1])
        again = (missed * -np.expm1(log_again)).sum(axis=1) / (missed.sum(axis=1) + 1)
        return np.nan_to_num(ratio(again, self.confidence.value[:-1], undefined=0)).clip(max=1)

    def after_earlier(self, years_searched: Floats, repeat_worth: Floats) -> Assessment:
        """The same, with each site's share of the confidence cut for each earlier year, as `freedom` will cut it."""
        zone, shares = self.draws.zone[self.search.sites], self.confidence_shares().sum(axis=0)
        left = shares * repeat_worth[zone] ** years_searched[self.search.sites]
        new, whole = (np.bincount(zone, each, self.draws.zones) for each in (left, shares))
        return replace(self, credit=ratio(new, whole, undefined=1))


def _share(wins: Floats, losses: Floats, batches: Ints) -> Bounded:
    """Each row's wins as a share of both, counting one more loss than was drawn so that few draws prove little.

    The limits are Clopper and Pearson's, on fewer draws where batches of them differ more than chance allows.
    """
    from scipy.special import betaincinv

    won, lost = wins.sum(axis=1), losses.sum(axis=1)
    share = ratio(won, won + lost, undefined=0)[:, None]
    starts = np.flatnonzero(np.diff(batches, prepend=-1))
    residuals = np.add.reduceat((1 - share) * wins - share * losses, starts, axis=1)
    variance = (residuals**2).sum(axis=1) * len(starts) / (len(starts) - 1)
    inflation = ratio(variance, share[:, 0] * lost, undefined=1).clip(1)
    good, bad = won / inflation, lost / inflation
    low = np.where(good > 0, betaincinv(good, bad + 1, _TAIL), 0)
    high = np.where(bad > 0, betaincinv(good + 1, bad, 1 - _TAIL), 1)
    return Bounded(won / (won + lost + 1), low, high)
