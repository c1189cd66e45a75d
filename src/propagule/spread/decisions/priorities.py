"""Where to look next: at the sites whose unseen invasion would do most harm, for the cost of looking."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from propagule.amounts import amount, per_site
from propagule.arrays import Flags, Floats, Ints, ratio
from propagule.errors import InputError
from propagule.parallel import Workers
from propagule.result import Result
from propagule.spread.decisions.outset import Draw, Run, discounts, to_itself
from propagule.spread.decisions.selection import down_the_list
from propagule.spread.dynamics import Dynamics
from propagule.spread.forward import simulate_years
from propagule.spread.incursion import Source
from propagule.spread.landscape import Landscape
from propagule.text import counted, listing, percent

if TYPE_CHECKING:
    import polars as pl

_SITES_AT_ONCE = 512


@dataclass(frozen=True, repr=False, eq=False)
class SurveyPriorities(Result):
    """Arrays have a value for each site."""

    landscape: Landscape
    known: Flags
    year: int
    """Of the survey."""
    horizon_years: int
    p_undetected: Floats
    """That the site is invaded by the end of that year, and not known to be now."""
    onward_loss: Floats
    """The discounted loss elsewhere that the site would directly cause after that year, if it were invaded."""
    detection: Floats
    cost: Floats
    budget: float

    @property
    def value(self) -> Floats:
        """The expected onward loss of what a survey finds."""
        return self.p_undetected * self.detection * self.onward_loss

    @cached_property
    def order(self) -> Ints:
        """The sites not known to be invaded, by value for cost."""
        sites = np.flatnonzero(~self.known)
        return sites[np.argsort(-(self.value / self.cost)[sites], kind="stable")]

    @cached_property
    def sites(self) -> Ints:
        """Those to survey."""
        return down_the_list(self.order[self.value[self.order] > 0], self.cost, self.budget)

    @property
    def expected_finds(self) -> float:
        return float((self.p_undetected * self.detection)[self.sites].sum())

    @property
    def share_covered(self) -> float:
        """Of the onward loss from all unseen invasions."""
        return float(self.value[self.sites].sum() / (self.p_undetected @ self.onward_loss))

    def to_frame(self) -> pl.DataFrame:
        import polars as pl

        order = self.order
        figures = {name: getattr(self, name)[order] for name in ("p_undetected", "detection", "onward_loss", "cost")}
        keys = {"rank": np.arange(1, len(order) + 1), "site_id": pl.Series(self.landscape.site_ids)[order]}
        verdict = {"value_per_cost": (self.value / self.cost)[order], "chosen": np.isin(order, self.sites)}
        return pl.DataFrame(keys | figures | verdict)

    def headline(self) -> str:
        first = listing(self.landscape.site_ids[site] for site in self.sites[:3])
        return (
            f"In {self.year}, survey {counted(len(self.sites), 'site')}, starting with {first}, for "
            f"{amount(self.cost[self.sites].sum())} of the budget of {amount(self.budget)}. Expect to find the pest at "
            f"{amount(self.expected_finds)} of them. Those finds account for about {percent(self.share_covered)} of "
            f"the loss that unseen invasions would directly pass on within {counted(self.horizon_years, 'year')}."
        )


def survey_priorities(
    source: Source,
    *,
    budget: float,
    detection: ArrayLike = 0.8,
    cost: ArrayLike = 1.0,
    loss: ArrayLike = 1.0,
    years: int = 10,
    discount_rate: float = 0.03,
    draws: int = 500,
    seed: int = 0,
    workers: Workers = None,
) -> SurveyPriorities:
    """Rank sites for next year's survey by P(invaded, unseen) x detection x onward loss / cost.

    The onward loss is the discounted loss, over `years`, at the sites that one more source would infect directly.
    It counts only the years by which their invasion is brought forward in a simulated future, and no later
    generations. It is exact to first order in the source's pressure, and levels off at what each site has to lose.
    """
    ids = source.landscape.site_ids
    worth, losses = discounts(years, discount_rate), per_site("loss", loss, ids)
    prices, chances = (
        per_site("survey cost", cost, ids, zero=False),
        per_site("detection", detection, ids, most=1),
    )
    if years < 2:
        raise InputError(
            "A site found next year passes the pest on only after that. Give a horizon of 2 years or more."
        )
    p_invaded, onward = Run(source, draws, seed, workers).mean(partial(_stakes, losses, worth), "Tracing onward loss")
    known, year = source.records.detected, source.records.until + 1
    result = SurveyPriorities(source.landscape, known, year, years, p_invaded * ~known, onward, chances, prices, budget)
    if not len(result.sites):
        raise InputError(
            f"A budget of {budget:g} buys no survey that could avoid a loss. Check the costs, losses and detection."
        )
    return result


def _stakes(loss: Floats, worth: Floats, draw: Draw) -> Floats:
    """For each site: its chance of being invaded by the end of year 1, and its onward loss from year 2."""
    dynamics, traffic, years = draw.dynamics, draw.dynamics.traffic, len(worth)
    future = simulate_years(dynamics, draw.invaded, years, luck=draw.luck)
    # `stake` is the further loss if a site fell this year, not when it did; `slope` is its mean per unit of pressure.
    stake, slope = np.zeros((2, len(loss)))
    for year in range(years, 1, -1):
        spared = future.year > year
        stake = spared * (worth[year - 1] * loss + stake)
        hazard = -np.log1p(-np.where(spared, future.chance[year - 1], 0))
        slope += stake * dynamics.c * ratio(hazard, dynamics.pressure((future.year < year).astype(float)), undefined=0)
    per_trip, others = slope * dynamics.per_traffic, stake.sum() - stake
    carried = (traffic.arrivals(per_trip) - to_itself(traffic) * per_trip).clip(0)
    near = _to_neighbours(dynamics, stake, slope)
    farther = (others - near).clip(0)
    onward = near - farther * np.expm1(-ratio(carried, farther, undefined=0))
    return np.array([draw.invaded + future.chance[0], onward])


def _to_neighbours(dynamics: Dynamics, stake: Floats, slope: Floats) -> Floats:
    """However close a neighbour is, it can fall only once."""
    onward = np.zeros(len(stake))
    if (local := dynamics.local) is not None:
        rate, kernel = ratio(slope * dynamics.per_local, stake, undefined=0), local.by_ring
        for first in range(0, len(stake), _SITES_AT_ONCE):
            rows = slice(first, first + _SITES_AT_ONCE)
            index, ring = local.neighbours.index[rows], local.neighbours.ring[rows]
            onward[rows] = -np.einsum("ji,ji->j", stake[index], np.expm1(-kernel[ring] * rate[index]))
    return onward
