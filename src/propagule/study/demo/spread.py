"""The beetle's invasion of Simland's orchards, and the surveys for both pests.

The invasion is simulated here, and not by `propagule.spread`, so that it is a fair test of that package.
"""

from __future__ import annotations

from functools import cache

import numpy as np
import polars as pl

from propagule.arrays import Flags, Floats, Ints
from propagule.monitor.surveillance import surveillance_plan
from propagule.study.demo import world

FIRST_YEAR, LAST_YEAR = 2014, 2030
SIZE_PULL, DISTANCE_DECAY, LOCAL_KM, DETECTION = 0.8, 1.5, 6.0, 0.7
_BY_TRAVELLERS, _BY_NEIGHBOURS = 0.12, 0.35
"""New sites a year from an average invaded site, if all the others were free and suited the pest fully."""
_FIRST_SITES, _SURVEYED_A_YEAR, _DRAWS = 3, 150, 1000


def _contact() -> Floats:
    """The yearly hazard that each invaded site (row) gives each other site, where that suits the pest fully."""
    sites = world.sites()
    visits = (
        sites.area_ha[:, None] ** SIZE_PULL * np.hypot(world.distances(sites.km, world.town_km()), 5) ** -DISTANCE_DECAY
    )
    visits /= visits.sum(axis=0)
    traffic = visits * [town[2] for town in world.TOWNS.values()] @ visits.T
    nearness = (1 + (world.distances(sites.km, sites.km) / LOCAL_KM) ** 2) ** -2.0
    for links in (traffic, nearness):
        np.fill_diagonal(links, 0)
        links /= links.sum(axis=1).mean()
    return np.asarray(_BY_TRAVELLERS * traffic + _BY_NEIGHBOURS * nearness)


def _history(rng: np.random.Generator, pest: world.Pest, invaded: Flags, years: int) -> Flags:
    """Whether each site is invaded now, and after each further year. `invaded` may have a row for each draw."""
    hazards, history = _contact() * pest.suitability(world.sites().km), [invaded]
    for _ in range(years):
        history.append(history[-1] | (rng.exponential(size=invaded.shape) < history[-1] @ hazards))
    return np.array(history)


@cache
def true_years() -> Floats:
    """The year in which the beetle invades each site, if it does by LAST_YEAR. It entered near the port."""
    first = world.sites().imports.argsort(kind="stable").argsort() >= len(world.sites().ids) - _FIRST_SITES
    history = _history(np.random.default_rng(0), world.BEETLE, first, LAST_YEAR - FIRST_YEAR)
    return np.where(history[-1], FIRST_YEAR + history.argmax(axis=0), np.nan)


def _site_numbers(frame: pl.DataFrame) -> Ints:
    return np.asarray(np.searchsorted(world.sites().ids, frame["site_id"].to_list()))


def _beetle_surveys(rng: np.random.Generator) -> pl.DataFrame:
    """Each year, a random choice of the orchards without a find, the larger ones more often."""
    sites = world.sites()
    known = true_years() == FIRST_YEAR
    rows = [(sites.ids[site], FIRST_YEAR, 1) for site in np.flatnonzero(known)]
    for year in range(FIRST_YEAR + 1, world.THIS_YEAR):
        weights = np.sqrt(sites.area_ha) * ~known
        chosen = np.sort(rng.choice(len(known), _SURVEYED_A_YEAR, replace=False, p=weights / weights.sum()))
        known[chosen] = (true_years()[chosen] <= year) & (rng.random(len(chosen)) < DETECTION)
        rows += [(sites.ids[site], year, int(known[site])) for site in chosen]
    return pl.DataFrame(rows, ["site_id", "year", "detected"], orient="row")


def _beetle_sheet(rng: np.random.Generator, surveys: pl.DataFrame) -> pl.DataFrame:
    """This year's plan, made from the finds before it, as the field crews filled it in."""
    sites = world.sites()
    known = np.isin(sites.ids, surveys.filter(detected=1)["site_id"].to_list())
    draws = _history(rng, world.BEETLE, np.tile(known, (_DRAWS, 1)), 2)[-1]
    plan = surveillance_plan(
        draws, budget=50, sensitivity=DETECTION, site_ids=sites.ids, zones=sites.districts, known=known
    )
    sheet = plan.results_sheet(world.THIS_YEAR)
    there = true_years()[_site_numbers(sheet)] <= world.THIS_YEAR
    return sheet.with_columns(detected=(rng.random(len(sheet)) < there * sheet["detection"].to_numpy()).astype(int))


def _fly_sheet(rng: np.random.Generator) -> pl.DataFrame:
    """This year's plan against an incursion two years old. The fly is absent, so nothing was found."""
    sites = world.sites()
    entries = rng.multinomial(1, sites.imports / sites.imports.sum(), _DRAWS) > 0
    draws = _history(rng, world.FLY, entries, 2)[-1]
    plan = surveillance_plan(draws, budget=30, sensitivity=DETECTION, site_ids=sites.ids, aim="freedom")
    return plan.results_sheet(world.THIS_YEAR).with_columns(detected=0)


def inputs() -> world.Files:
    rng, sites = np.random.default_rng(1), world.sites()
    surveys = _beetle_surveys(rng)
    columns = {"district": sites.districts, "weather_site": sites.stations, "imports": sites.imports}
    return {
        "simulated_sites.csv": pl.DataFrame(
            {"site_id": sites.ids, **world.positions(sites.km), "area_ha": sites.area_ha, **columns}
        ),
        "simulated_beetle_surveys.csv": surveys,
        "simulated_beetle_results_2025.csv": _beetle_sheet(rng, surveys),
        "simulated_fly_results_2025.csv": _fly_sheet(rng),
        "simulated_scenarios.csv": pl.DataFrame(
            [
                ("Clean the bins", "inspection", 0.6, "all", 40_000),
                ("Contain the finds", "containment", 0.8, "known", 60_000),
            ],
            ["scenario", "action", "effect", "where", "yearly_cost"],
            orient="row",
        ),
    }
