"""The maps of a `riskmap run` or `riskmap apply` result, on a grid or on polygons."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from propagule.arrays import Floats, Ints
from propagule.errors import InputError
from propagule.files.map_output import file_stem
from propagule.files.rasters import Raster
from propagule.files.vectors import label, read_features
from propagule.report.palette import direction
from propagule.riskmap.apply.cells import extent_of
from propagule.riskmap.grid import LONLAT, Window, project
from propagule.web.maps import legends
from propagule.web.maps.atlas import Choice, Map, Place, Row, View, degrees
from propagule.web.maps.evidence import cell_evidence
from propagule.web.maps.results import MapEntry, Result
from propagule.web.maps.surfaces import Frame, Polygons, Tile, raster_steps

_NO_ANSWER = "It has no probabilities: it is outside the study area, its layers have no data, or they are impossible."


@dataclass(frozen=True)
class _Source(View):
    suffix: str
    band: int
    column: str
    """Where the values are: in a band of the GeoTIFF with this suffix, or in a column of the GeoPackage."""


def _views(entry: MapEntry, *, incomplete: bool) -> Iterator[_Source]:
    yield _Source(f"Most probable state of {entry.target}", legends.classes(entry.states), "_class", 1, "class")
    bands = list(enumerate(zip(entry.states, _headings(entry), strict=True), start=1))
    for band, (state, heading) in bands:
        yield _Source(f"Probability of {state}", legends.probabilities(), "", band, heading)
    for band, (state, heading) in bands if entry.baseline else ():
        yield _Source(
            f"Change in {state}, in percentage points", legends.changes(), "_change", band, f"change in {heading}"
        )
    yield _Source("Uncertainty", legends.entropies(max(len(entry.states), 2)), "_entropy", 1, "entropy_bits")
    if incomplete:
        yield _Source("Layers without data", legends.gaps(), "_missing", 1, "missing_layers")


def _headings(entry: MapEntry) -> list[str]:
    return [f"P({entry.target}={state})" for state in entry.states]


class _RiskMaps:
    def __init__(self, result: Result) -> None:
        self._result, self._names, self._entries = result, list(result.summary.maps), list(result.summary.maps.values())
        self._sources = [
            list(_views(entry, incomplete=any(entry.mapped_cells_without_data.values()))) for entry in self._entries
        ]
        self.title = result.summary.title or f"Map of {self._entries[0].target}"
        self.maps: Sequence[Map] = [
            Map(self._facets(name, entry), sources)
            for name, entry, sources in zip(self._names, self._entries, self._sources, strict=True)
        ]

    @staticmethod
    def _facets(name: str, entry: MapEntry) -> dict[str, str]:
        scenario = entry.scenario or (name.removeprefix(f"{entry.target}_") if entry.baseline else "Baseline")
        return {"Target": entry.target, "Season": entry.season or "all year", "Scenario": scenario}

    def _file(self, index: int, ending: str) -> Path:
        return self._result.file(file_stem(self._names[index]) + ending)

    def _probability_sections(self, index: int, chances: Sequence[Floats]) -> dict[str, Sequence[Row]]:
        """`chances` are those of this map, and then of its baseline if it has one."""
        entry = self._entries[index]
        titles = [f"Probabilities of {entry.target}", "In the baseline"]
        return {
            title: [Row.of_chance(state, p) for state, p in zip(entry.states, each.tolist(), strict=True)]
            for title, each in zip(titles, chances, strict=False)
        }

    def _with_baseline(self, index: int) -> list[int]:
        baseline = self._entries[index].baseline
        return [index, *(other for other, name in enumerate(self._names) if name == baseline)]

    def _constants(self, index: int) -> list[Row]:
        return [Row(node, f"{state} (set everywhere)") for node, state in self._entries[index].constants.items()]


class GridMaps(_RiskMaps):
    noun = "cell"
    hint = "Zoomed out, each pixel shows one of its cells. Zoom in to see them all."
    unknown = "unknown, or outside the study area"

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        with Raster(self._file(0, ".tif")) as raster:
            self._grid = raster.grid
        self.frame = Frame.of_grid(self._grid)

    def steps(self, choice: Choice, tile: Tile) -> Ints:
        source = self._sources[choice.map][choice.view]
        path = self._file(choice.map, f"{source.suffix}.tif")
        return raster_steps(path, source.band, source.legend, self.frame, tile)

    def place_at(self, choice: Choice, x: float, y: float, *, within: float) -> Place:
        row, column, inside = self._grid.locate(*self.frame.to_data(x, y))
        if not inside:
            return Place("Off the map")
        cell = Window(int(row), int(column), 1, 1)
        chances = [self._read(index, cell) for index in self._with_baseline(choice.map)]
        notes = [_NO_ANSWER] * bool(np.isnan(chances[0]).any())
        try:
            evidence = cell_evidence(self._result, self._entries[choice.map], self._grid, cell)
        except InputError as error:
            evidence, notes = [], [*notes, f"The layers cannot be shown. {error}"]
        sections = self._probability_sections(choice.map, chances)
        sections["Evidence"] = [*evidence, *self._constants(choice.map)]
        ring = self.frame.to_page(shapely.get_coordinates(shapely.box(*self._grid.part(cell).bounds)))
        (east,), (north,) = project(*self._grid.centres(cell), self._grid.crs, LONLAT)
        return Place(f"Cell at {degrees(east, north)}", sections, notes, [ring.tolist()])

    def _read(self, index: int, cell: Window) -> Floats:
        with Raster(self._file(index, ".tif")) as raster:
            return raster.read(cell, bands=range(1, len(self._entries[index].states) + 1)).ravel().astype(float)


class PolygonMaps(_RiskMaps):
    noun = "polygon"
    hint = "Polygons that are too small to see are drawn as dots."
    unknown = "unknown"

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self._features = [read_features(self._file(index, ".gpkg")) for index in range(len(self._names))]
        extent = extent_of(self._features[0])
        self.frame = Frame.of_grid(extent)

        def on_page(xy: Floats) -> Floats:
            across_180 = extent.crs.is_geographic and extent.bounds[2] > 180
            return self.frame.to_page(np.c_[xy[:, 0] % 360, xy[:, 1]] if across_180 else xy)

        self._polygons = Polygons(shapely.transform(self._features[0].shapes, on_page))

    def steps(self, choice: Choice, tile: Tile) -> Ints:
        source, states = self._sources[choice.map][choice.view], self._entries[choice.map].states
        values, way = self._features[choice.map].attributes[source.column], 1
        if source.column == "class":
            codes = {state: code for code, state in enumerate(states, start=1)}
            values, way = np.array([codes.get(state, np.nan) for state in values]), direction(states) or 1
        steps = source.legend.steps(values.astype(float))
        return self._polygons.steps(steps, way * steps, tile)

    def place_at(self, choice: Choice, x: float, y: float, *, within: float) -> Place:
        if (found := self._polygons.at(x, y, within=within)) is None:
            return Place("No polygon here")
        headings, columns = _headings(self._entries[choice.map]), self._features[choice.map].attributes
        chances = [
            np.array([self._features[index].attributes[heading][found] for heading in headings], dtype=float)
            for index in self._with_baseline(choice.map)
        ]
        sections = self._probability_sections(choice.map, chances)
        # The polygons' own columns, which hold the layers, come before the results.
        given = list(columns)[: list(columns).index(headings[0])]
        sections["Its columns"] = [Row(name, label(columns[name][found]) or "unknown") for name in given]
        sections["Evidence"] = self._constants(choice.map)
        rings = shapely.get_rings(shapely.get_parts(self._polygons.shapes[found]))
        outline = [shapely.get_coordinates(ring).tolist() for ring in rings]
        return Place(f"Polygon {found + 1:,}", sections, [_NO_ANSWER] * bool(np.isnan(chances[0]).any()), outline)
