"""Where to inspect traffic within a budget."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from propagule.amounts import ROUNDING, amount, per_site
from propagule.arrays import Flags, Floats, Ints, ratio
from propagule.errors import InputError
from propagule.parallel import Workers
from propagule.result import Result
from propagule.spread.decisions.outset import Draw, Run, to_itself
from propagule.spread.decisions.selection import Selection, down_the_list
from propagule.spread.forward import Action, simulate_years
from propagule.spread.incursion import Incursion, Source
from propagule.spread.landscape import Landscape
from propagule.text import counted, percent

if TYPE_CHECKING:
    import polars as pl

Aim = Literal["loss", "trips"]
CHOSEN, BUSIEST, BUSIEST_KNOWN = "these stations", "busiest sites", "busiest known invaded sites"
MOST_STATIONS = 1000
_SHORT_LIST = 400, 2500
"""The fewest and most sites whose overlaps are worked out."""


@dataclass(frozen=True, repr=False, eq=False)
class Stations(Result):
    """Figures are for one year. Those of whole sets come from draws that had no part in choosing the stations."""

    landscape: Landscape
    known: Flags
    year: int
    aim: Aim
    budget: float
    cost: Floats
    effectiveness: Floats
    sets: dict[str, Ints]
    """The stations, in order of what they add, and then those of the simple rules."""
    adds: Floats
    """The share of the risk from traffic that each station stops, beyond those before it."""
    outgoing: Floats
    """For each station, the part of its worth that lies in traffic leaving it."""
    outcomes: Floats
    """Draws by no stations and then each set, by risky trips, new invasions and their yearly loss."""

    @property
    def sites(self) -> Ints:
        return self.sets[CHOSEN]

    def comparison(self) -> pl.DataFrame:
        """What each set stops, with the range of 90% of draws."""
        import polars as pl

        stopped = self.outcomes[:, :1] - self.outcomes[:, 1:]
        trips, invasions, loss = stopped.mean(axis=0).T
        low, high = np.quantile(stopped[:, :, 1], [0.05, 0.95], axis=0)
        columns = {
            "strategy": list(self.sets),
            "stations": [len(sites) for sites in self.sets.values()],
            "cost": [self.cost[sites].sum() for sites in self.sets.values()],
            "share_of_risky_trips": ratio(trips, self.outcomes[:, 0, 0].mean(), undefined=0),
            "invasions_avoided": invasions,
            "invasions_avoided_q05": low,
            "invasions_avoided_q95": high,
            "yearly_loss_avoided": loss,
        }
        return pl.DataFrame(columns)

    @property
    def invasions_without(self) -> float:
        return float(self.outcomes[:, 0, 1].mean())

    def to_frame(self) -> pl.DataFrame:
        import polars as pl

        columns = {
            "rank": np.arange(1, len(self.sites) + 1),
            "site_id": pl.Series(self.landscape.site_ids)[self.sites],
            "known_invaded": self.known[self.sites],
            "inspect": np.select([self.outgoing > 0.8, self.outgoing < 0.2], ["leaving", "arriving"], "both ways"),
            "cost": self.cost[self.sites],
            "effectiveness": self.effectiveness[self.sites],
            "share_added": self.adds,
            "share_so_far": self.adds.cumsum(),
        }
        return pl.DataFrame(columns)

    def as_scenario(self) -> pl.DataFrame:
        """The stations as rows of a table of scenarios."""
        import polars as pl

        labels = {"scenario": pl.lit("inspection stations"), "action": pl.lit("inspection")}
        return self.to_frame().select(**labels, effect="effectiveness", where="site_id", yearly_cost="cost")

    def cautions(self) -> list[str]:
        table = self.comparison()
        achieved = table["share_of_risky_trips" if self.aim == "trips" else "yearly_loss_avoided"]
        better = table["strategy"].filter(achieved > 1.01 * achieved[0])
        return [f"The {name} did better on the draws that judge. Use them, or more draws." for name in better]

    def headline(self) -> str:
        own, busiest, *_ = self.comparison().iter_rows(named=True)
        known = f" {int(self.known[self.sites].sum()) or 'none'} of them known to be invaded," * bool(self.known.any())
        return (
            f"Inspect at {counted(own['stations'], 'site')},{known} "
            f"for {amount(own['cost'])} of the budget of {amount(self.budget)}. That stops "
            f"{percent(own['share_of_risky_trips'])} of the trips from invaded to clean sites, and avoids "
            f"{amount(own['invasions_avoided'])} (90% of draws: {amount(own['invasions_avoided_q05'])} to "
            f"{amount(own['invasions_avoided_q95'])}) of the {amount(self.invasions_without)} invasions expected in "
            f"{self.year}. The busiest sites would stop {percent(busiest['share_of_risky_trips'])} and avoid "
            f"{amount(busiest['invasions_avoided'])}."
        )


def place_stations(
    source: Source,
    *,
    budget: float,
    effectiveness: ArrayLike,
    cost: ArrayLike = 1.0,
    loss: ArrayLike = 1.0,
    aim: Aim = "loss",
    draws: int = 400,
    allow_unconverged: bool = False,
    seed: int = 0,
    workers: Workers = None,
) -> Stations:
    """Choose the sites at which inspecting traffic, in and out, does most good next year.

    A station of effectiveness f turns traffic M_ji into (1 - f_j) (1 - f_i) M_ji. The risk is the expected sum of
    M_ji w_i from invaded j to clean i. With the aim "trips", w is 1, as in Haight and co-authors' county model. With
    "loss", it is the site's loss times the rise in its chance of invasion from one more trip. That is quadratic in
    the choice of sites. Pairs are worked out only for a short list of the sites that are worth most alone.

    Parameters
    ----------
    effectiveness
        The share of a site's traffic that a station cleans; 0 where there can be none.
    cost, loss
        Of a station for a year, and of an invaded site for a year.
    """
    ids = source.landscape.site_ids
    prices, losses = per_site("station cost", cost, ids, zero=False), per_site("loss", loss, ids)
    effect = per_site("effectiveness", effectiveness, ids, most=1)
    possible = np.flatnonzero((effect > 0) & (prices <= budget * ROUNDING))
    if aim not in ("loss", "trips"):
        raise InputError(f'The aim is "{aim}". Choose loss or trips.')
    if not len(possible):
        raise InputError(f"A budget of {budget:g} buys no station with an effectiveness above 0. Raise one of them.")
    run, weights = Run(source, draws, allow_unconverged, seed, workers), losses if aim == "loss" else None
    choosing, judging = run.halves
    # Stated chances of entry are exact, where a few hundred draws of them would be mostly luck.
    entry = source.p_invaded if isinstance(source, Incursion) else None
    leaving, arriving, visits = run.mean(partial(_through_sites, weights, entry), "Weighing traffic", choosing)
    worth = effect * (leaving + arriving)
    short = _short_list(possible[worth[possible] > 0], worth, prices, budget)
    between = run.mean(partial(_between, weights, entry, short), "Weighing overlaps", choosing)
    overlap = (between + between.T) * np.outer(effect[short], effect[short])
    order = Selection(worth[short], overlap, prices[short], budget).best()
    sites, known = short[order], source.records.detected
    adds = (worth[sites] - np.tril(overlap[np.ix_(order, order)]).sum(axis=1)) / leaving.sum()

    busiest = possible[np.argsort(-visits[possible], kind="stable")]
    sets = {CHOSEN: sites, BUSIEST: down_the_list(busiest, prices, budget)}
    if known[busiest].any():
        sets[BUSIEST_KNOWN] = down_the_list(busiest[known[busiest]], prices, budget)
    passing = [1 - effect * np.isin(np.arange(len(effect)), each) for each in (sites[:0], *sets.values())]
    outcomes = np.concatenate(list(run.stream(partial(_outcomes, passing, losses), "Judging stations", judging)))
    outgoing = leaving[sites] / (leaving + arriving)[sites]
    given = source.landscape, known, source.records.until + 1, aim, budget, prices, effect
    return Stations(*given, sets, adds, outgoing, outcomes)


def _short_list(sites: Ints, worth: Floats, cost: Floats, budget: float) -> Ints:
    if not len(sites):
        raise InputError("No traffic from an invaded site to a clean one with a loss passes a possible station.")
    order = sites[np.argsort(-worth[sites] / cost[sites], kind="stable")]
    if (count := len(down_the_list(order, cost, budget))) > MOST_STATIONS:
        raise InputError(f"The budget buys {count:,} stations, and the limit is {MOST_STATIONS:,}. Plan by district.")
    length = np.clip(3 * count, *_SHORT_LIST)
    # The sites worth most are kept too: one of them may use the budget better than many cheap ones.
    return np.union1d(order[:length], sites[np.argsort(-worth[sites], kind="stable")[: length // 5]])


def _weights(loss: Floats | None, draw: Draw) -> Floats:
    """What one risky trip to each site counts for."""
    if loss is None:
        return (~draw.invaded).astype(float)
    dynamics = draw.dynamics
    pressure = dynamics.pressure(draw.invaded.astype(float))
    hazard = pressure**dynamics.c
    slope = dynamics.c * ratio(hazard, pressure, undefined=0) * np.exp(-hazard)
    return np.asarray(~draw.invaded * loss * slope * dynamics.per_traffic)


def _through_sites(loss: Floats | None, entry: Floats | None, draw: Draw) -> Floats:
    """For each site: the risk that leaves it, the risk that arrives, and all its traffic."""
    weights, traffic = _weights(loss, draw), draw.dynamics.traffic
    senders = draw.invaded.astype(float) if entry is None else entry
    own = 0 if entry is None else entry * weights * to_itself(traffic)
    leaving, arriving = senders * traffic.arrivals(weights) - own, weights * traffic.arrivals(senders) - own
    return np.array([leaving, arriving, traffic.arrivals(np.ones(len(weights)))]).clip(0)


def _between(loss: Floats | None, entry: Floats | None, sites: Ints, draw: Draw) -> Floats:
    """The risk that goes from each of these sites to each other."""
    traffic, senders = draw.dynamics.traffic, (draw.invaded if entry is None else entry)[sites]
    shares, used, between = traffic.shares(sites), senders > 0, np.zeros((len(sites), len(sites)))
    between[used] = (senders[used, None] * shares[used] * traffic.travellers) @ (shares.T * _weights(loss, draw)[sites])
    np.fill_diagonal(between, 0)
    return between


def _outcomes(passing: Sequence[Floats], loss: Floats, draws: Iterator[Draw]) -> Floats:
    rows = []
    for draw in draws:
        sources, free = draw.invaded.astype(float), ~draw.invaded
        for each in passing:
            trips = (free * each) @ draw.dynamics.traffic.arrivals(sources * each)
            chance = simulate_years(draw.dynamics, draw.invaded, 1, luck=draw.luck, action=Action(1 - each)).chance[0]
            rows.append((trips, chance.sum(), chance @ loss))
    return np.reshape(rows, (-1, len(passing), 3))
