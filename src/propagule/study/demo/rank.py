"""Simulated pests spread among Simland and other simulated countries, and are reported late."""

from __future__ import annotations

from itertools import product

import numpy as np
import polars as pl

from propagule.rank.criteria import CRITERIA
from propagule.study.demo.world import COUNTRY, Files

RECORDS, CLIMATE = "simulated_pest_records.csv", "simulated_climate.csv"
FIRST_YEAR, LAST_YEAR = 1900, 2024
_REPORTED = {2021: 0.6, 2022: 0.45, 2023: 0.3, 2024: 0.1}
_GENERA = ("Fictaphis", "Simulococcus", "Mockothrips", "Fabulips", "Nullomyia", "Pseudoplusa", "Inventrix", "Figmenta")


def simulated_world(
    rng: np.random.Generator, *, regions: int = 48, species: int = 400, until: int = LAST_YEAR
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Every first record up to a year, and each region's climate.

    A species' yearly chance of arriving grows with the trade of the regions that have it, with the trade of
    the region that lacks it, with its own mobility, and with how well the climate suits it.
    """
    climate, trade = rng.uniform(size=(regions, 2)), rng.lognormal(0, 0.6, regions)
    climate[0], trade[0] = 0.5, 1.5
    genus, homes = rng.integers(len(_GENERA), size=species), rng.integers(regions, size=species)
    niche = climate[homes] + rng.normal(0, 0.08, (species, 2))
    suits = np.exp(-((climate[:, None] - niche) ** 2).sum(axis=2) / (2 * 0.2**2))
    pull = 0.008 * trade[:, None] * suits * rng.lognormal(0, 0.7, species)
    emerges, years = rng.integers(FIRST_YEAR, LAST_YEAR, species), np.full((regions, species), np.inf)
    years[homes, np.arange(species)] = emerges
    for year in range(FIRST_YEAR, until + 1):
        arrives = rng.random(years.shape) < -np.expm1(-pull * np.sqrt(trade @ (years < year)))
        years[arrives & np.isinf(years)] = year
    stems = product(
        ("Sim", "Mock", "Fict", "Fable", "Dream", "Null", "Faux", "Myth"),
        ("land", "onia", "ora", "mark", "avia", "isle"),
    )
    names = np.array([*map("".join, stems), *(f"Region {number}" for number in range(regions))][:regions])
    rows, columns = np.nonzero(years <= until)
    records = {
        "region": names[rows],
        "species": [f"{_GENERA[genus[column]]} sim{column:03}" for column in columns],
        "first_record": years[rows, columns].astype(int),
    }
    weather = {"temperature": (1 + 22 * climate[:, 0]).round(1), "rain_mm": (300 + 1700 * climate[:, 1]).round()}
    return pl.DataFrame(records), pl.DataFrame({"region": names} | weather)


def inputs() -> Files:
    rng = np.random.default_rng(0)
    records, climate = simulated_world(rng)
    reported, dated, sure = rng.random((3, len(records)))
    records = records.with_columns(
        status=pl.Series(np.where(sure < 0.98, "present", "uncertain")),
        first_record=records["first_record"].set(pl.Series(dated > 0.9), None),
    ).filter(reported < records["first_record"].replace_strict(_REPORTED, default=1.0).to_numpy())
    return {RECORDS: records, CLIMATE: climate, **_criteria()}


def _criteria() -> Files:
    """Random numbers, for `rank score`."""
    rng = np.random.default_rng(0)
    species = [f"Simulonema sim{number:02}" for number in range(1, 13)]
    values = rng.beta(2, 2, len(species)) + rng.normal(0, 0.2, (len(CRITERIA), len(species)))
    columns = dict(zip(CRITERIA, values.clip(0, 1).round(1), strict=True))
    return {
        "simulated_criteria.csv": pl.DataFrame({"species": species} | columns),
        "simulated_weights.csv": pl.DataFrame({"criterion": CRITERIA, "weight": rng.integers(1, 6, len(CRITERIA))}),
    }


def true_arrivals() -> pl.DataFrame:
    """When each species really reaches Simland, if the same world runs on for ten years."""
    records, _ = simulated_world(np.random.default_rng(0), until=LAST_YEAR + 10)
    return records.filter(region=COUNTRY).select("species", arrives="first_record").sort("arrives", "species")
