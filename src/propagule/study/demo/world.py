"""The one world of the demo: Simland, its neighbour Fauxisle, their climate, and the two pests that are studied.

The islands lie in the open Atlantic, where they can be taken for no real place. Positions are in km east and north of
the middle of Simland.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl
import shapely

from propagule.arrays import Floats

Files: TypeAlias = Mapping[str, pl.DataFrame | str | Callable[[Path], object]]
"""By name: a table, text, or a function that writes to a path."""

COUNTRY, NEIGHBOUR, TIME_ZONE = "Simland", "Fauxisle", "UTC-1"
THIS_YEAR = 2025
"""The last with data."""
MEAN_CELSIUS, SEASONAL_SWING, WARMEST_DAY = 12.0, 7.0, 172
_MIDDLE, _KM_PER_DEGREE = np.array([-26.0, 48.5]), np.array([73.7, 111.2])

TOWNS = {
    "Port": (95, -52, 220_000),
    "Valley": (25, -45, 90_000),
    "Hills": (-35, 10, 25_000),
    "Eastcape": (85, 35, 60_000),
    "Northland": (5, 62, 35_000),
    "Westhaven": (-95, -25, 70_000),
    "Ford": (55, -5, 30_000),
    "Southbay": (-30, -68, 45_000),
    "Mills": (-70, 40, 15_000),
}
"""Position and population. The first six each give a district its name."""
DISTRICTS = tuple(TOWNS)[:6]
STATIONS = {"S1": "Port", "S2": "Westhaven", "S3": "Mills"}
"""Weather stations, and the towns that they stand in."""


@dataclass(frozen=True)
class Pest:
    name: str
    """As in the world's records."""
    word: str
    best_celsius: float
    least_rain_mm: float

    def suitability(self, km: Floats) -> Floats:
        """The true factor on the hazard of establishing, from 0 to 1."""
        warmth = np.exp(-(((yearly_celsius(km) - self.best_celsius) / 2.2) ** 2))
        return np.asarray(warmth / (1 + np.exp((self.least_rain_mm - yearly_rain_mm(km)) / 80)))


BEETLE = Pest("Figmenta sim122", "beetle", best_celsius=13.5, least_rain_mm=850)
FLY = Pest("Inventrix sim253", "fly", best_celsius=14.5, least_rain_mm=1000)


def _island(east_km: float, half_width: float, half_height: float, twist: float) -> shapely.Polygon:
    turn = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    radius = 1 + 0.14 * np.sin(3 * turn + twist) + 0.07 * np.sin(7 * turn) + 0.025 * np.sin(19 * turn)
    x, y = east_km + half_width * radius * np.cos(turn), half_height * radius * np.sin(turn)
    return shapely.Polygon(np.column_stack([x, y]))


ISLAND, ABROAD = _island(0, 135, 100, twist=4), _island(-320, 115, 125, twist=1)


def yearly_celsius(km: Floats) -> Floats:
    """Warmer to the south, with a cool mountain on each island."""
    x, y = km[..., 0], km[..., 1]
    mountains = sum(np.exp(-((x - east) ** 2 + (y - 15) ** 2) / 2200) for east in (-40, -330))
    return np.asarray(MEAN_CELSIUS + 0.6 - y / 45 - 4.5 * mountains)


def yearly_rain_mm(km: Floats) -> Floats:
    """Wetter to the east of each island."""
    return np.asarray(1150 + 380 * np.sin(km[..., 0] / 52) + 90 * np.sin(km[..., 1] / 35))


def to_degrees(km: Floats) -> Floats:
    return np.asarray(_MIDDLE + km / _KM_PER_DEGREE).round(4)


def to_km(degrees: Floats) -> Floats:
    return np.asarray((degrees - _MIDDLE) * _KM_PER_DEGREE)


def positions(km: Floats) -> dict[str, Floats]:
    """As a table's columns."""
    return dict(zip(("longitude", "latitude"), to_degrees(km).T, strict=True))


def town_km(names: Mapping[str, object] | tuple[str, ...] = TOWNS) -> Floats:
    return np.array([TOWNS[name][:2] for name in names], dtype=float)


def distances(km: Floats, others: Floats) -> Floats:
    return np.asarray(np.linalg.norm(km[:, None] - others, axis=2))


def scattered(rng: np.random.Generator, land: shapely.Polygon, count: int) -> Floats:
    """Random points, far enough inland to have a map cell."""
    points = rng.uniform(land.bounds[:2], land.bounds[2:], (4 * count, 2))
    return np.asarray(points[shapely.contains_xy(land.buffer(-4), *points.T)][:count])


@dataclass(frozen=True, eq=False)
class Sites:
    """Simland's orchards."""

    km: Floats
    area_ha: Floats
    ids: list[str]
    districts: list[str]
    stations: list[str]
    imports: Floats
    """The relative chance that a new pest enters at each."""


@cache
def sites() -> Sites:
    rng = np.random.default_rng(0)
    km = scattered(rng, ISLAND, 400)
    area = rng.lognormal(2.5, 0.8, len(km)).round(1)
    return Sites(
        km,
        area,
        [f"O{number + 1:03}" for number in range(len(km))],
        [DISTRICTS[index] for index in distances(km, town_km(DISTRICTS)).argmin(axis=1)],
        [list(STATIONS)[index] for index in distances(km, town_km(tuple(STATIONS.values()))).argmin(axis=1)],
        (area * np.exp(-distances(km, town_km(("Port",)))[:, 0] / 15)).round(2),
    )
