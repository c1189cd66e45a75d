"""What really happens in the demo's world, for users and tests to compare with the dossier."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

import numpy as np
import polars as pl

from propagule.study.demo import flight, rank, scouting, spread, surveys, world
from propagule.study.demo.world import BEETLE, FLY, THIS_YEAR
from propagule.text import listing


def _sites() -> pl.DataFrame:
    sites = world.sites()
    return pl.DataFrame(
        {
            "site_id": sites.ids,
            "district": sites.districts,
            "beetle_invades": pl.Series(spread.true_years(), nan_to_null=True).cast(int),
            **{f"{pest.word}_suitability": pest.suitability(sites.km).round(3) for pest in (BEETLE, FLY)},
        }
    )


def _weeks() -> pl.DataFrame:
    """The mean hourly chance of flight in the weeks that the plans are for."""
    hours = flight.seasons(THIS_YEAR + 1)
    chances = hours.with_columns(beetle=flight.true_p_flight(hours), fly=flight.true_p_fly_flight(hours))
    weeks = chances.group_by(weather_site="site", week=pl.col("hour_start").dt.week(), maintain_order=True)
    return weeks.agg(pl.col("beetle", "fly").mean().round(4).name.suffix("_p_flight"))


def _story(arrivals: pl.DataFrame) -> Iterator[str]:
    years, sites = spread.true_years(), world.sites()
    now, surveyed, at_last = (int((years <= year).sum()) for year in (THIS_YEAR, THIS_YEAR + 1, spread.LAST_YEAR))
    reached = {sites.districts[site] for site in np.flatnonzero(years <= THIS_YEAR + 1)}
    yield "# What is true in the simulated world"
    yield "Compare this with results/dossier.html. No step of the study reads this folder."
    yield "## Entry (arrivals.csv)"
    yield (
        "400 pests spread among 48 countries, faster where trade is heavy and the climate suits them. A tenth of the "
        "records have lost their year, and those after 2020 are only partly reported. From 2025 to 2034, "
        f"{(arrivals['arrives'] > rank.LAST_YEAR).sum()} species reach Simland. The beetle, {BEETLE.name}, came in "
        f"{spread.FIRST_YEAR}. The fly, {FLY.name}, is absent until {arrivals.filter(species=FLY.name)['arrives'][0]}."
    )
    yield "## Establishment (sites.csv)"
    yield (
        f"The beetle does best at a yearly mean of {BEETLE.best_celsius:g} C, with over {BEETLE.least_rain_mm:,g} mm "
        f"of rain. For the fly that is {FLY.best_celsius:g} C and {FLY.least_rain_mm:,g} mm. Only the climate matters. "
        "The expert network also counts roads, towns and trade, so the risk map is an imperfect guide."
    )
    yield "## Spread (sites.csv)"
    yield (
        f"The beetle is at {now} of the {len(years)} orchards by {THIS_YEAR}, {surveyed} by {THIS_YEAR + 1} and "
        f"{at_last} by {spread.LAST_YEAR}. It moves with travellers (e = {spread.SIZE_PULL:g}, "
        f"d = {spread.DISTANCE_DECAY:g}) and to neighbours (s = {spread.LOCAL_KM:g} km, u = 2), with no Allee effect "
        f"(c = 1). A past survey found it {spread.DETECTION:.0%} of the time."
    )
    yield "## Timing (weeks.csv)"
    yield (
        "The beetle flies most 45 minutes after sunset and near 22 C, and less in wind or rain. The fly flies most 4.5 "
        "hours after sunrise, around 31 July, above 16 C and when it is dry. Humidity has no effect. One logger fails "
        "for four days."
    )
    yield "## Surveillance"
    yield (
        f"In {THIS_YEAR + 1} the beetle is in {listing(name for name in world.DISTRICTS if name in reached)}. To play "
        "the field crew, look up a plan's sites in sites.csv. A visit to an invaded one makes a find with the chance "
        "that the results sheet gives under `detection`."
    )
    yield "## The other examples"
    yield (
        f"The orchard moth's trap counts have k = {surveys.K}, and half have emerged by about 350 degree-days above "
        f"10 C. Its true densities are {_listed(scouting.DENSITIES)}. In the season's catches they are about these "
        f"multiples of the threshold: {_listed(scouting.MULTIPLES)}. The orchard records come from the orchard "
        "network, with 5% of their cells left empty. The criteria and their weights are random numbers, not advice."
    )


def _listed(values: dict[str, float]) -> str:
    return listing(f"{field} {value:g}" for field, value in values.items())


def files() -> world.Files:
    arrivals = rank.true_arrivals()
    story = "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in _story(arrivals))
    return {"README.md": f"{story}\n", "arrivals.csv": arrivals, "sites.csv": _sites(), "weeks.csv": _weeks()}
