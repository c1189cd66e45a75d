"""The demo's world as GIS data, and the places abroad where its pests have been recorded."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import shapely

from propagule.arrays import Floats
from propagule.files.map_output import write_cog
from propagule.riskmap.grid import LONLAT, Grid
from propagule.riskmap.layers.seasons import MONTHS
from propagule.study.demo import world

_COARSE = Grid(LONLAT, -32.6, 50.0, 0.1, 0.1, 30, 90)
_FINE = Grid(LONLAT, -32.4, 49.9, 0.03, 0.02, 140, 290)


def _geojson(shapes: Iterable[shapely.Geometry], column: str, names: Iterable[str]) -> str:
    texts = (shapely.to_geojson(shapely.transform(shape, world.to_degrees)) for shape in shapes)
    features = [
        {"type": "Feature", "properties": {column: name}, "geometry": json.loads(text)}
        for name, text in zip(names, texts, strict=True)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def _shapes(rng: np.random.Generator) -> world.Files:
    towns, seats = world.town_km(), [shapely.Point(km) for km in world.town_km(world.DISTRICTS)]
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seats), extend_to=world.ISLAND))
    districts = [cells[shapely.contains(cells, seat)][0].intersection(world.ISLAND) for seat in seats]
    # Each town has a road to the nearest of those before it.
    links = [(town, towns[np.hypot(*(towns[:i] - town).T).argmin()]) for i, town in enumerate(towns) if i]
    roads = [shapely.LineString([a, (a + b) / 2 + rng.normal(0, 3, 2), b]) for a, b in links]
    built_up = [shapely.Point(x, y).buffer(people**0.5 / 60) for x, y, people in world.TOWNS.values()]
    return {
        "simulated_districts.geojson": _geojson(districts, "district", world.DISTRICTS),
        "simulated_neighbour.geojson": _geojson([world.ABROAD], "name", [world.NEIGHBOUR]),
        "simulated_roads.geojson": _geojson(roads, "to", list(world.TOWNS)[1:]),
        "simulated_built_up.geojson": _geojson(built_up, "name", world.TOWNS),
    }


def _cell_km(grid: Grid) -> Floats:
    return world.to_km(np.stack(np.meshgrid(*grid.centres(grid.whole)), axis=-1))


def _write(grid: Grid, values: Floats, bands: Sequence[str], description: str, path: Path) -> None:
    write_cog(path, grid, [(grid.whole, values.astype(np.float32))], bands=bands, description=description)


def _climate() -> world.Files:
    coarse, fine = _cell_km(_COARSE), _cell_km(_FINE)
    summer = np.cos(2 * np.pi * (30.4 * np.arange(12) + 15 - world.WARMEST_DAY) / 365)[:, None, None]
    kelvin = 273.15 + world.yearly_celsius(coarse) + world.SEASONAL_SWING * summer
    rain = world.yearly_rain_mm(coarse) / 12 * (1 - summer / 4)
    yearly = {}
    for place, land in {"yearly": world.ISLAND.union(world.ABROAD), "simland": world.ISLAND}.items():
        on_land = shapely.contains_xy(land.buffer(3), fine[..., 0], fine[..., 1])
        for name, true in {"celsius": world.yearly_celsius, "rain_mm": world.yearly_rain_mm}.items():
            values = np.where(on_land, true(fine), np.nan)[None]
            yearly[f"simulated_{place}_{name}.tif"] = partial(_write, _FINE, values, [name], "Simulated yearly climate")
    return yearly | {
        "simulated_temperature_kelvin.tif": partial(_write, _COARSE, kelvin, MONTHS, "Simulated mean temperature (K)"),
        "simulated_rain_mm.tif": partial(_write, _COARSE, rain, MONTHS, "Simulated rain (mm)"),
    }


def _records(rng: np.random.Generator, pest: world.Pest) -> pl.DataFrame:
    searched = world.scattered(rng, world.ABROAD, 500)
    return pl.DataFrame(world.positions(searched[rng.random(len(searched)) < pest.suitability(searched)]))


def inputs() -> world.Files:
    rng, people = np.random.default_rng(0), np.array([town[2] for town in world.TOWNS.values()])
    towns = {"origin_id": list(world.TOWNS), "name": list(world.TOWNS), "population": people}
    return {
        **_shapes(rng),
        **_climate(),
        **{f"simulated_{pest.word}_records.csv": _records(rng, pest) for pest in (world.BEETLE, world.FLY)},
        "simulated_towns.csv": pl.DataFrame(towns | world.positions(world.town_km())),
        "simulated_trade.csv": pl.DataFrame({"district": world.DISTRICTS, "tonnes": people[:6] // 250}),
    }
