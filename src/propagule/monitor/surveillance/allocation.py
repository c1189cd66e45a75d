"""Share a budget among sites. Each site has a ladder of options, from nothing upwards, of rising cost."""

from __future__ import annotations

import heapq

import numpy as np

from propagule.amounts import ROUNDING
from propagule.arrays import Flags, Floats, Ints, ratio

_MOST_STATES = 2000
_MOST_DOUBTFUL = 400
_PRIOR_DRAWS = 10
"""A site invaded in fewer draws than this is judged mostly by its zone, or a plan would chase their luck."""
_FOLLOWER = 0.25
"""What a site that falls after the entry site counts for beside it, until its own draws say more.

The same invasion can be found at its other sites, and the chances of followers are the noisier.
"""


def most_value(cost: Floats, value: Floats, budget: float) -> tuple[Ints, float]:
    """The rung for each site that gives the most value in all, and a bound that no choice can beat.

    This is the multiple-choice knapsack. At the price of money at which the budget just suffices, most sites have
    one clear best rung. Dynamic programming settles the doubtful ones, exactly unless they are very many.
    """
    budget *= ROUNDING
    value = np.where(cost <= budget, value, -np.inf)
    sites, price = np.arange(len(cost)), _price(cost, value, budget)
    net = value - price * cost
    start = net.argmax(axis=1)
    regret = net.max(axis=1, keepdims=True) - net
    bound = float(net.max(axis=1).sum() + price * budget)
    filled = _fill(cost, value, start, budget)
    gap = bound - value[sites, filled].sum()
    settled, exact = _settle(cost, value, regret, start, budget, gap)
    best = max(filled, _fill(cost, value, settled, budget), key=lambda rungs: value[sites, rungs].sum())
    return best, float(value[sites, best].sum()) if exact else bound


def _price(cost: Floats, value: Floats, budget: float) -> float:
    """The lowest value per unit of money at which the sites together ask for no more than the budget."""
    worth = ratio(value, cost, undefined=0).max(axis=1)
    low, high = 0.0, float(worth.max(initial=0)) * ROUNDING
    for _ in range(60):
        price = (low + high) / 2
        asked = np.take_along_axis(cost, (value - price * cost).argmax(axis=1)[:, None], axis=1).sum()
        if asked <= budget:
            high = price
        else:
            low = price
            if not (keen := worth > low).all():
                cost, value, worth = cost[keen], value[keen], worth[keen]
    # At the price itself, rounding could tip a site that was dropped above into asking for money.
    return high * ROUNDING


def _fill(cost: Floats, value: Floats, rungs: Ints, budget: float) -> Ints:
    """Spend what is left on the steps that give the most for their cost."""
    rungs, sites = rungs.copy(), np.arange(len(cost))
    spare = budget - cost[sites, rungs].sum()
    while len(sites):
        dearer = cost[sites] - cost[sites, rungs[sites], None]
        worth = ratio(value[sites] - value[sites, rungs[sites], None], dearer, undefined=0)
        worth[(dearer <= 0) | (dearer > spare)] = 0
        steps, best = worth.argmax(axis=1), worth.max(axis=1)
        order = np.argsort(-best, kind="stable")[: np.count_nonzero(best > 0)]
        # Equal sites step together, or a budget for thousands of them would take as many rounds.
        equal = order[best[order] * (1 + 1e-9) >= best.max()]
        taken = equal[dearer[equal, steps[equal]].cumsum() <= spare]
        spare -= dearer[taken, steps[taken]].sum()
        rungs[sites[taken]] = steps[taken]
        sites = sites[np.sort(order)]
    return rungs


def _settle(cost: Floats, value: Floats, regret: Floats, start: Ints, budget: float, gap: float) -> tuple[Ints, bool]:
    """The best change to `start`, and whether the search was complete. Regrets that sum past `gap` cannot win."""
    sites = np.arange(len(cost))
    dearer, better = cost - cost[sites, start, None], value - value[sites, start, None]
    doubt = np.where(dearer == 0, np.inf, regret).min(axis=1)
    doubtful = doubt.argsort(kind="stable")[: np.count_nonzero(doubt < gap)]
    exact, spare = len(doubtful) <= _MOST_DOUBTFUL, budget - cost[sites, start].sum()
    spent, gained, regretted = np.zeros((3, 1))
    trail, best, best_end = [], 0.0, (0, 0)
    for site in doubtful[:_MOST_DOUBTFUL]:
        parent, rung = np.nonzero(regretted[:, None] + regret[site] <= gap)
        spent, gained = spent[parent] + dearer[site, rung], gained[parent] + better[site, rung]
        regretted = regretted[parent] + regret[site, rung]
        kept = np.lexsort((-gained, spent))
        kept = kept[gained[kept] > np.append(-np.inf, np.maximum.accumulate(gained[kept])[:-1])]
        if len(kept) > _MOST_STATES:
            exact, kept = False, kept[np.abs(spent[kept] - spare).argsort(kind="stable")[:_MOST_STATES]]
        spent, gained, regretted = spent[kept], gained[kept], regretted[kept]
        trail.append((site, parent[kept], rung[kept]))
        if (affordable := np.where(spent <= spare, gained, 0)).max() > best:
            best, best_end = affordable.max(), (len(trail), int(affordable.argmax()))
    rungs, (length, state) = start.copy(), best_end
    for site, parent, rung in reversed(trail[:length]):
        rungs[site], state = rung[state], parent[state]
    return rungs, exact


class ZoneCover:
    """The expected number of invaded zones in which something is found, on joint draws.

    Sites that fall together repeat each other's evidence, so a site is worth only what the others would miss.
    """

    def __init__(
        self, invaded: Flags, p_invaded: Floats, p_entry: Floats, zone: Ints, cost: Floats, chance: Floats
    ) -> None:
        self._lead = _FOLLOWER + (1 - _FOLLOWER) * ratio(p_entry, p_invaded, undefined=1).clip(max=1)
        self._draws = [np.flatnonzero(column) for column in invaded.T]
        self._zone = np.unique(zone, return_inverse=True)[1]
        self._invaded = np.zeros((self._zone.max(initial=0) + 1, len(invaded)))
        for site, draws in enumerate(self._draws):
            self._invaded[self._zone[site], draws] = 1
        # A floor keeps the division that takes a site's own miss back out defined.
        self._p_invaded, self._cost, self._miss = p_invaded, cost, (1 - chance).clip(1e-12)

    def _missed(self, rungs: Ints) -> Floats:
        """Zones by draws: the chance of being invaded with no find."""
        missed = self._invaded.copy()
        for site in np.flatnonzero(rungs):
            missed[self._zone[site], self._draws[site]] *= self._miss[site, rungs[site]]
        return missed

    def value(self, rungs: Ints) -> float:
        return float((self._invaded - self._missed(rungs)).mean(axis=1).sum())

    def extend(self, rungs: Ints, budget: float) -> Ints:
        """Add the step that is worth most for its cost, again and again. Worth only falls, so old values bound new."""
        rungs, missed = rungs.copy(), self._missed(rungs)
        spare = budget * ROUNDING - self._cost[np.arange(len(rungs)), rungs].sum()
        zone_draws, zone_missed = self._invaded.sum(axis=1) + 1, missed.sum(axis=1) + 1
        bounds = self._p_invaded * ratio(1 - self._miss, self._cost, undefined=0).max(axis=1)
        queue = list(zip(np.where(rungs > 0, -np.inf, -bounds).tolist(), range(len(rungs)), strict=True))
        heapq.heapify(queue)
        while queue:
            site = heapq.heappop(queue)[1]
            now, cost, miss = rungs[site], self._cost[site], self._miss[site]
            if (top := cost.searchsorted(cost[now] + spare, side="right")) <= now + 1:
                continue
            steps = (1 - miss[now + 1 : top] / miss[now]) / (cost[now + 1 : top] - cost[now])
            zone, draws = self._zone[site], self._draws[site]
            own, usual = missed[zone, draws].sum(), miss[now] * zone_missed[zone] / zone_draws[zone]
            uncovered = (own + _PRIOR_DRAWS * self._lead[site] * usual) / (len(draws) + _PRIOR_DRAWS)
            if (worth := steps.max() * self._p_invaded[site] * uncovered) <= 0:
                continue
            if not queue or -worth <= queue[0][0]:
                rungs[site] = step = now + 1 + steps.argmax()
                missed[zone, draws] *= miss[step] / miss[now]
                zone_missed[zone] -= own * (1 - miss[step] / miss[now])
                spare -= cost[step] - cost[now]
            heapq.heappush(queue, (-worth, site))
        return rungs


def most_zones(cover: ZoneCover, cost: Floats, value: Floats, budget: float) -> Ints:
    """The best of three starts: nothing, the most finds, and the best single site, which greed can pass over."""
    nothing = np.zeros(len(cost), dtype=int)
    single = nothing.copy()
    site, rung = np.unravel_index(np.where(cost <= budget * ROUNDING, value, 0).argmax(), value.shape)
    single[site] = rung
    starts = nothing, most_value(cost, value, budget)[0], single
    return max((cover.extend(start, budget) for start in starts), key=cover.value)
