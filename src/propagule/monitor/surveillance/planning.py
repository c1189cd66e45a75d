"""Make a surveillance plan, and the simple rules that it is compared with."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from propagule.amounts import ROUNDING, per_site
from propagule.arrays import Flags, Floats, Ints
from propagule.errors import InputError
from propagule.monitor.surveillance.allocation import ZoneCover, most_value, most_zones
from propagule.monitor.surveillance.assessment import Assessment, Draws, Search
from propagule.monitor.surveillance.effort import Effort
from propagule.monitor.surveillance.plan import EQUAL, LARGEST, Aim, Strategy, SurveillancePlan
from propagule.monitor.surveillance.weeks import Weeks
from propagule.monitor.surveys.detection import check_proportion, check_units
from propagule.monitor.surveys.over_time import WHOLE_AREA, refuse_lookalikes
from propagule.text import listing

FEWEST_DRAWS = 200
MOST_OPTIONS = 2 * 10**7
"""Sites times the units that each could take."""
MOST_ZONE_DRAWS = 5 * 10**7


def surveillance_plan(
    invaded: ArrayLike,
    *,
    budget: float,
    sensitivity: ArrayLike,
    visit_cost: ArrayLike = 1.0,
    unit_cost: ArrayLike = 0.0,
    max_units: int = 1,
    max_visits: int = 1,
    aim: Aim = "finds",
    site_ids: Sequence[str] | None = None,
    zones: Sequence[str] | None = None,
    sizes: ArrayLike | None = None,
    known: ArrayLike = False,
    accessible: ArrayLike = True,
    weeks: Weeks | None = None,
    stations: ArrayLike = 0,
    detectable: float = 1.0,
    p_present: float = 1.0,
    p_invaded: ArrayLike | None = None,
    p_entry: ArrayLike | None = None,
    invaded_next: ArrayLike | None = None,
    years_searched: ArrayLike = 0,
    seed: int = 0,
) -> SurveillancePlan:
    """Choose the sites, weeks and numbers of units that make the most of a budget.

    Units of sensitivity s, in weeks of relative sensitivity r, find the pest at an invaded site with chance
    detectable * (1 - (1 - s)^sum(r)). The first half of the draws chooses the plan and the second half judges it,
    since a plan always looks too good on the draws that chose it.

    Parameters
    ----------
    invaded
        Draws by sites: whether each is invaded at the time of the survey. Keep a chain's draws in order.
    sensitivity, visit_cost, unit_cost
        One value, or one for each site. A visit is one site in one week.
    max_units, max_visits
        The most units at a visit, and the most visits to a site.
    aim
        "finds" seeks the most invaded sites. "freedom" leaves the fewest invaded zones without a find.
    sizes
        For the comparison with searching the largest sites first.
    known
        Sites known to be invaded. They are not searched, and their zones are not free.
    accessible
        Sites that can be searched. The others still count against their zone's freedom.
    weeks, stations
        Relative sensitivities, and for each site the index of its station among them.
    detectable
        The share of invaded sites at which enough effort would find the pest.
    p_present
        The chance that the pest has arrived at all, if the draws take that as given.
    p_invaded
        Each site's chance, to choose by, if a less noisy one is at hand. It must not use the second half of the draws.
    p_entry
        The part of that chance which is the pest's entering there. It steadies a plan for freedom among many sites.
    invaded_next
        The same draws a year later, to tell what a repeat of the plan would add. By default the pest stays put.
    years_searched
        For each site, the earlier years with a clean search that the draws do not allow for. They cut its confidence.

    Examples
    --------
    >>> invaded = np.random.default_rng(0).random((2000, 3)) < [0.5, 0.02, 0.3]
    >>> surveillance_plan(invaded, budget=2, sensitivity=0.8).units.tolist()
    [1, 0, 1]
    """
    draws = _checked_draws(invaded)
    ids = tuple(map(str, range(1, draws.shape[1] + 1) if site_ids is None else site_ids))
    if len(set(ids)) != len(ids) or len(ids) != draws.shape[1]:
        raise InputError(f"The draws have {draws.shape[1]:,} sites. Give that many different ids.")
    later = draws if invaded_next is None else _checked_draws(invaded_next)
    if later.shape != draws.shape:
        raise InputError("Give invaded_next for the same draws and sites as the invasion.")
    if aim not in ("finds", "freedom"):
        raise InputError(f'The aim is "{aim}". Choose finds or freedom.')
    check_proportion("The chance that the pest is present", p_present, one=True)
    effort = _effort(ids, visit_cost, unit_cost, sensitivity, weeks, stations, max_units, max_visits, detectable)
    is_known = per_site("known", known, ids, most=1) > 0
    open_sites = np.flatnonzero((per_site("accessible", accessible, ids, most=1) > 0) & ~is_known)
    _check_budget(budget, effort, open_sites)
    names, zone = _zones(zones, draws.shape)
    choosing, judging = np.split(draws & ~is_known, [len(draws) // 2])

    chances = choosing.mean(axis=0) if p_invaded is None else per_site("chance of invasion", p_invaded, ids, most=1)
    entry = chances if p_entry is None else per_site("chance of entry", p_entry, ids, most=1)
    units, shortfall = _choose(choosing, (chances, entry), open_sites, zone, effort, budget, aim)
    searches = {EQUAL: _equal_effort(open_sites, effort, budget)}
    if sizes is not None:
        largest = open_sites[np.argsort(-per_site("size", sizes, ids)[open_sites], kind="stable")]
        searches[LARGEST] = _in_order(largest, chances, effort, budget)
    held_out = Draws(judging, zone, len(names), p_present)
    judge = partial(_judged, held_out, later[len(choosing) :], per_site("years searched", years_searched, ids))
    own, *others = (judge(*each) for each in (_searched(units, effort), *searches.values()))
    rivals = dict(zip(searches, others, strict=True))
    return SurveillancePlan(ids, names, is_known, units, effort, weeks, own, rivals, budget, aim, shortfall, seed)


def _checked_draws(invaded: ArrayLike) -> Flags:
    draws = np.asarray(invaded)
    if draws.ndim != 2 or not draws.size or (draws.dtype != bool and not np.isin(draws, (0, 1)).all()):
        raise InputError("Give the invasion as a table of draws by sites, each true or false. Chances will not do.")
    if len(draws) < FEWEST_DRAWS:
        raise InputError(f"{len(draws)} draws are too few to choose a plan and judge it. Give {FEWEST_DRAWS} or more.")
    return draws.astype(bool, copy=False)


def _effort(
    ids: tuple[str, ...],
    visit_cost: ArrayLike,
    unit_cost: ArrayLike,
    sensitivity: ArrayLike,
    weeks: Weeks | None,
    stations: ArrayLike,
    max_units: int,
    max_visits: int,
    detectable: float,
) -> Effort:
    check_units("The most units at a visit", max_units)
    check_units("The most visits to a site", max_visits)
    check_proportion("The detectable share", detectable, one=True)
    if len(ids) * max_units * max_visits > MOST_OPTIONS:
        raise InputError(
            f"{len(ids):,} sites with up to {max_units * max_visits:,} units each is past the limit of "
            f"{MOST_OPTIONS:,} in all. Count units in batches, each with the sensitivity and cost of a batch."
        )
    visit, unit = per_site("visit cost", visit_cost, ids), per_site("unit cost", unit_cost, ids)
    if len(free := np.flatnonzero(visit + unit == 0)):
        raise InputError(f"Searching {listing((ids[site] for site in free), most=4)} costs nothing. Give a cost.")
    relative = np.ones((1, 1, max_visits)) if weeks is None else np.asarray(weeks.relative, dtype=float)
    if weeks and not (relative.shape[2:] == (len(weeks.starts),) and (np.isfinite(relative) & (relative >= 0)).all()):
        raise InputError("Give relative sensitivities as seasons by stations by weeks, each 0 or more, with no gaps.")
    station = per_site("station", stations, ids, most=relative.shape[1] - 1).astype(int)
    chances = per_site("sensitivity", sensitivity, ids, most=1)
    visits = min(max_visits, relative.shape[2])
    # No search is ever quite certain, which keeps the logarithm of a miss finite.
    return Effort(visit, unit, chances, relative, station, max_units, visits, min(detectable, 1 - 1e-12))


def _check_budget(budget: float, effort: Effort, open_sites: Ints) -> None:
    if not len(open_sites):
        raise InputError("Every site is known to be invaded or cannot be searched, so there is nothing to plan.")
    cheapest = (effort.visit_cost + effort.unit_cost)[open_sites].min()
    if not cheapest <= budget * ROUNDING < np.inf:
        raise InputError(f"The budget is {budget:g}, but one visit with one unit costs {cheapest:g}. Raise the budget.")


def _zones(zones: Sequence[str] | None, shape: tuple[int, ...]) -> tuple[tuple[str, ...], Ints]:
    labels = np.full(shape[1], WHOLE_AREA) if zones is None else np.asarray(zones, dtype=str)
    if labels.shape != shape[1:]:
        raise InputError(f"Give a zone for each of the {shape[1]:,} sites.")
    names, zone = np.unique(labels, return_inverse=True)
    if len(names) * shape[0] > MOST_ZONE_DRAWS:
        raise InputError(
            f"{len(names):,} zones by {shape[0]:,} draws is past the limit of {MOST_ZONE_DRAWS:,}. Use larger zones."
        )
    refuse_lookalikes(names.tolist())
    return tuple(names.tolist()), zone


def _choose(
    draws: Flags, chances: tuple[Floats, Floats], open_sites: Ints, zone: Ints, effort: Effort, budget: float, aim: Aim
) -> tuple[Ints, float | None]:
    """Units by site and, when the aim is finds, the most by which any plan could beat these, as a share."""
    p_invaded, p_entry = chances
    sites = open_sites[p_invaded[open_sites] > 0]
    cost, chance = effort.ladders(sites)
    value = p_invaded[sites, None] * chance
    if not value[cost <= budget * ROUNDING].any():
        raise InputError(
            "No site that the budget can search is invaded in the draws, or no unit can detect the pest there. "
            "Plan for a later year, use more draws, or check the sensitivities and costs."
        )
    units, shortfall = np.zeros(len(zone), dtype=int), None
    if aim == "finds":
        units[sites], bound = most_value(cost, value, budget)
        shortfall = max(0.0, bound / value[np.arange(len(sites)), units[sites]].sum() - 1)
    else:
        cover = ZoneCover(draws[:, sites], p_invaded[sites], p_entry[sites], zone[sites], cost, chance)
        units[sites] = most_zones(cover, cost, value, budget)
    return units, shortfall


def _judged(
    draws: Draws, invaded_next: Flags, earlier: Floats, search: Search, visited: float, cost: float
) -> Strategy:
    assessment = Assessment(draws, search)
    repeat = assessment.repeat_worth(invaded_next[:, search.sites])
    return Strategy(assessment.after_earlier(earlier, repeat) if earlier.any() else assessment, visited, cost, repeat)


def _searched(units: Ints, effort: Effort) -> tuple[Search, float, float]:
    """The search, the number of sites that it visits, and its cost."""
    sites = np.flatnonzero(units)
    return Search(sites, effort.chance(sites, units[sites])), len(sites), float(effort.cost(sites, units[sites]).sum())


def _equal_effort(sites: Ints, effort: Effort, budget: float) -> tuple[Search, float, float]:
    """The same units everywhere, and one more at as many sites, drawn at random, as the budget allows."""
    levels = np.arange(effort.most + 1)
    totals = effort.visit_cost[sites].sum() * -(-levels // effort.max_units) + effort.unit_cost[sites].sum() * levels
    level = min(int(totals.searchsorted(budget * ROUNDING, side="right")) - 1, effort.most - 1)
    step = totals[level + 1] - totals[level]
    share = min(1.0, (budget - totals[level]) / step) if step else 1.0
    fewer, more = (effort.chance(sites, np.full(len(sites), units)) for units in (level, level + 1))
    visited = len(sites) * (1 if level else share)
    return Search(sites, fewer + share * (more - fewer)), visited, float(totals[level] + share * step)


def _in_order(sites: Ints, p_invaded: Floats, effort: Effort, budget: float) -> tuple[Search, float, float]:
    """Down the list until the money runs out. To be fair to the rule, each site gets the units that suit it best."""
    cost, chance = effort.ladders(sites)
    reached = np.where(cost <= budget * ROUNDING, cost, 0).cumsum(axis=0) <= budget * ROUNDING
    reached &= cost <= budget * ROUNDING
    level = (p_invaded[sites] @ (chance * reached))[1:].argmax() + 1
    units = np.zeros(len(p_invaded), dtype=int)
    units[sites] = level * reached[:, level]
    return _searched(units, effort)
