"""The demo's one weather, and the hours in which its two pests fly."""

from __future__ import annotations

from functools import cache

import numpy as np
import polars as pl

from propagule.arrays import Floats
from propagule.study.demo import world

COUNT, FLY_COUNT = "simulated_beetle", "simulated_fly"
_SEASON = 105, 244
"""The first and last day of the year on which traps are out."""


def simulated_weather(rng: np.random.Generator, *, start: str, days: int, sites: int) -> pl.DataFrame:
    """Hourly weather of Simland's climate, in which each day's conditions are shared by all sites."""
    times = np.tile(np.datetime64(start, "h") + np.arange(24 * days), sites)
    hour, day = np.arange(len(times)) % 24, np.arange(len(times)) // 24 % days
    day_of_year = (times.astype("M8[D]") - times.astype("M8[Y]")).astype(int) + 1
    season = np.cos(2 * np.pi * (day_of_year - world.WARMEST_DAY) / 365)
    sunrise, sunset = 60 * (7 - 2 * season), 60 * (19 + 2 * season)

    def spell(sd: float) -> Floats:
        """A daily anomaly, drawn smoothly through the hours."""
        return np.interp(day + hour / 24, np.arange(days + 1), rng.normal(0, sd, days + 1))

    afternoon = np.cos(2 * np.pi * (hour - 15) / 24)
    warmth = 5 * afternoon + spell(3.5) + rng.normal(0, 0.8, len(times))
    wet = spell(1) + rng.normal(0, 0.5, len(times)) - 1.4
    return pl.DataFrame(
        {
            "site": np.repeat([f"S{number + 1}" for number in range(sites)], 24 * days),
            "hour_start": times.astype("M8[us]"),
            "day_of_year": day_of_year,
            "since_sunset": ((60 * hour - sunset + 60) % 1440 - 60).round().astype(int),
            "since_sunrise": ((60 * hour - sunrise + 60) % 1440 - 60).round().astype(int),
            "temp_max": (world.MEAN_CELSIUS + world.SEASONAL_SWING * season + warmth).round(1),
            "rh": (68 - 3 * warmth + 8 * wet + rng.normal(10, 5, len(times))).clip(15, 100).round(),
            "wind": np.exp(0.8 + 0.3 * afternoon + spell(0.45) + rng.normal(0, 0.25, len(times))).round(1),
            "rain": (3 * wet).clip(0).round(1),
        }
    )


def true_p_flight(weather: pl.DataFrame) -> Floats:
    """The beetle flies on warm, calm evenings."""
    since_sunset, temp, wind, rain = weather.select("since_sunset", "temp_max", "wind", "rain").to_numpy().T
    minutes_from_peak = (since_sunset - 45 + 720) % 1440 - 720
    evening = 0.01 + np.exp(-((minutes_from_peak / 110) ** 2) / 2)
    catches_expected = 2 * evening * np.exp(-(((temp - 22) / 4) ** 2) / 2 - wind / 4 - rain)
    chance: Floats = -np.expm1(-catches_expected)
    return chance


def true_p_fly_flight(weather: pl.DataFrame) -> Floats:
    """The fly flies on dry mornings in late summer."""
    since_sunrise, day, temp, rain = weather.select("since_sunrise", "day_of_year", "temp_max", "rain").to_numpy().T
    morning = 0.01 + np.exp(-(((since_sunrise - 270) / 120) ** 2) / 2)
    catches_expected = 1.5 * morning * np.exp(-(((day - 212) / 20) ** 2) / 2 - rain) / (1 + np.exp((16 - temp) / 2))
    return np.asarray(-np.expm1(-catches_expected))


def _catches(rng: np.random.Generator, name: str, chance: Floats) -> pl.Series:
    return pl.Series(name, rng.poisson(-np.log1p(-chance)))


def simulated_trap_hours(rng: np.random.Generator, *, days: int = 100, sites: int = 3) -> pl.DataFrame:
    """The beetle's catches under weather of their own."""
    hours = simulated_weather(rng, start="2025-05-10", days=days, sites=sites)
    return hours.with_columns(_catches(rng, COUNT, true_p_flight(hours)))


@cache
def weather() -> pl.DataFrame:
    """Every hour at Simland's stations, from 2021 to the end of 2026. Each is as warm as the map says."""
    hours = simulated_weather(np.random.default_rng(0), start="2021-01-01", days=2191, sites=len(world.STATIONS))
    warmer = world.yearly_celsius(world.town_km(tuple(world.STATIONS.values()))) - world.MEAN_CELSIUS
    by_station = pl.col("site").replace_strict(list(world.STATIONS), warmer.tolist())
    return hours.with_columns((pl.col("temp_max") + by_station).round(1))


def seasons(*years: int) -> pl.DataFrame:
    return weather().filter(pl.col("hour_start").dt.year().is_in(years), pl.col("day_of_year").is_between(*_SEASON))


def _from_the_field(hours: pl.DataFrame) -> world.Files:
    """Three weeks of the trap hours as they were before `flight prepare`."""
    hours = hours.filter(pl.col("day_of_year").is_between(170, 190))
    stations = {"site": list(world.STATIONS), **world.positions(world.town_km(tuple(world.STATIONS.values())))}
    ends = pl.col("hour_start") + pl.duration(hours=1)
    return {
        "simulated_stations.csv": pl.DataFrame(stations).with_columns(tz=pl.lit(world.TIME_ZONE)),
        "simulated_logger.csv": hours.select("site", "rh", "wind", "rain", time=ends, temp="temp_max"),
        "simulated_catches.csv": hours.select("site", "hour_start", COUNT),
    }


def inputs() -> world.Files:
    rng, hour = np.random.default_rng(1), pl.col("hour_start")
    trapped, earlier = (
        hours.with_columns(_catches(rng, COUNT, true_p_flight(hours))) for hours in (seasons(2025), seasons(2024))
    )
    logger_down = (pl.col("site") == "S2") & pl.col("day_of_year").is_between(160, 163)
    # The fly is not in Simland, so it was trapped next door.
    abroad = simulated_weather(rng, start="2025-04-15", days=140, sites=3).with_columns(
        pl.col("site").str.replace("S", f"{world.NEIGHBOUR} ")
    )
    next_july = hour.is_between(pl.date(2026, 7, 1), pl.date(2026, 7, 8), closed="left")
    return {
        "simulated_trap_hours.csv": trapped.with_columns(pl.when(~logger_down).then(pl.col("temp_max", "rh"))),
        "simulated_trap_hours_2024.csv": earlier.filter(site="S1"),
        "simulated_trap_hours_abroad.csv": abroad.with_columns(_catches(rng, FLY_COUNT, true_p_fly_flight(abroad))),
        "simulated_past_weather.csv": seasons(2024, 2025),
        "simulated_forecast.csv": weather().filter(next_july, site="S1"),
        "simulated_consignments.csv": pl.DataFrame(
            [
                ("same day", "S1", "2026-07-02 09:00", "2026-07-02 12:00"),
                ("overnight", "S1", "2026-07-02 14:00", "2026-07-03 08:00"),
            ],
            ["consignment", "site", "harvested", "shipped"],
            orient="row",
        ),
        **_from_the_field(trapped),
    }
