"""Cells, polygons and sites as square tiles, in the data's own coordinates. Nothing is reprojected."""

from __future__ import annotations

import io
import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from rasterio.errors import RasterioError

from propagule.arrays import Floats, Ints
from propagule.errors import InputError
from propagule.files.rasters import Raster
from propagule.report.mapping import BLANK
from propagule.riskmap.features import Shapes
from propagule.riskmap.grid import Bounds, Grid
from propagule.web.maps.legends import UNKNOWN, Legend

SIDE = 256
EMPTY, OUTLINE = -3, -2
"""Steps of a pixel, beside those of a legend and UNKNOWN."""
_HATCH = np.add.outer(np.arange(SIDE), np.arange(SIDE)) % 8 == 0
_SMALL_POLYGON_PIXELS = 5


@dataclass(frozen=True)
class Frame:
    """The page's coordinates: pixels at zoom 0, right and down from the data's top left corner."""

    left: float
    top: float
    unit_x: float
    unit_y: float
    """The data's units in one pixel. They differ for degrees, so that shapes are true at the middle."""
    size: tuple[float, float]
    km: float
    """On the ground, in one pixel at the middle."""

    @classmethod
    def of(cls, bounds: Bounds, km_per_x: float, km_per_y: float) -> Frame:
        left, bottom, right, top = map(float, bounds)
        wide, high = (right - left) * km_per_x, (top - bottom) * km_per_y
        km = (max(wide, high) or 1) / SIDE
        return cls(left, top, km / km_per_x, km / km_per_y, (wide / km, high / km), km)

    @classmethod
    def of_grid(cls, grid: Grid) -> Frame:
        wide, high = grid.cell_sides_km()
        return cls.of(grid.bounds, wide / grid.cell_width, high / grid.cell_height)

    def to_page(self, xy: Floats) -> Floats:
        return np.asarray((xy - [self.left, self.top]) / [self.unit_x, -self.unit_y])

    def to_data(self, x: Floats | float, y: Floats | float) -> tuple[Floats, Floats]:
        return np.asarray(self.left + x * self.unit_x), np.asarray(self.top - y * self.unit_y)


@dataclass(frozen=True)
class Tile:
    zoom: int
    column: int
    row: int

    @property
    def scale(self) -> float:
        return 2.0**self.zoom

    def centres(self) -> tuple[Floats, Floats]:
        """Of its columns and its rows of pixels, in the page's coordinates."""
        middles = np.arange(SIDE) + 0.5
        return (self.column * SIDE + middles) / self.scale, (self.row * SIDE + middles) / self.scale


def png(steps: Ints, legend: Legend) -> bytes:
    """What is unknown is hatched, so that it cannot pass for any colour of the legend."""
    colours = [*legend.colours, "#00000000", "#3d4852", BLANK]
    palette = np.array([list(bytes.fromhex(f"{colour[1:]}ff"))[:4] for colour in colours], dtype=np.uint8)
    pixels = palette[steps]
    pixels[(steps == UNKNOWN) & _HATCH, :3] -= 24
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()


def raster_steps(path: Path, band: int, legend: Legend, frame: Frame, tile: Tile) -> Ints:
    """Reads no more cells than the tile has pixels, from the file's overviews when zoomed out."""
    steps = np.full((SIDE, SIDE), EMPTY)
    with Raster(path) as raster:
        grid, (x, y) = raster.grid, frame.to_data(*tile.centres())
        places = np.floor([(grid.top - y) / grid.cell_height, (x - grid.left) / grid.cell_width])
        inside = [(place >= 0) & (place < length) for place, length in zip(places, grid.shape, strict=True)]
        cells = [place[within].astype(int) for place, within in zip(places, inside, strict=True)]
        if not all(map(len, cells)):
            return steps
        window = tuple((each[0], each[-1] + 1) for each in cells)
        picks = [np.unique(each, return_inverse=True)[1] for each in cells]
        try:
            stored = raster.dataset.read(band, window=window, out_shape=tuple(each[-1] + 1 for each in picks))
        except (RasterioError, IndexError):
            raise InputError(f"{path.name} is damaged. Make the map again.") from None
        steps[np.ix_(*inside)] = legend.steps(raster.decode(stored, band))[np.ix_(*picks)]
    return steps


def dot_steps(xy: Floats, steps: Ints, ranks: Ints, tile: Tile, radius: float) -> Ints:
    """A dot for each point. Where dots overlap, the one of highest rank shows, so that no risk is hidden."""
    reach = math.ceil(radius + 1)
    pixels = np.floor(xy * tile.scale) - [tile.column * SIDE - reach, tile.row * SIDE - reach]
    near = np.flatnonzero(((pixels >= 0) & (pixels < SIDE + 2 * reach)).all(axis=1))
    near = near[np.argsort(ranks[near], kind="stable")]
    centres = np.zeros((SIDE + 2 * reach,) * 2, dtype=np.int32)
    np.maximum.at(centres, tuple(pixels[near, ::-1].astype(int).T), np.arange(len(near), dtype=np.int32) + 1)
    # Each pixel takes twice the number of the top dot, less one on that dot's rim.
    top, centres = np.zeros((SIDE, SIDE), dtype=np.int32), 2 * centres
    for down, across in np.ndindex(2 * reach + 1, 2 * reach + 1):
        distance = math.hypot(down - reach, across - reach)
        if distance <= radius + (radius > 2):
            np.maximum(top, centres[down : down + SIDE, across : across + SIDE] - (distance > radius), out=top)
    return np.where(top % 2, OUTLINE, np.r_[EMPTY, steps[near]][top // 2])


class Polygons:
    def __init__(self, shapes: Shapes) -> None:
        """`shapes` are in the page's coordinates."""
        self.shapes, self._tree = shapes, shapely.STRtree(shapes)
        corners = shapely.bounds(shapes)
        self._sizes = (corners[:, 2:] - corners[:, :2]).max(axis=1)
        self._middles = shapely.get_coordinates(shapely.point_on_surface(shapes))
        self._owners = lru_cache(maxsize=64)(self._find_owners)

    def at(self, x: float, y: float, *, within: float) -> int | None:
        found = self._tree.query_nearest(shapely.Point(x, y), max_distance=within)
        return int(found.max()) if len(found) else None

    def _find_owners(self, tile: Tile) -> Ints:
        """The polygon under each pixel, or -1. It has a row and a column more, to find edges by."""
        x, y = (np.r_[each, each[-1] + 1 / tile.scale] for each in tile.centres())
        seen = np.sort(self._tree.query(shapely.box(x[0], y[0], x[-1], y[-1])))
        seen = seen[self._sizes[seen] * tile.scale >= _SMALL_POLYGON_PIXELS]
        owners = np.full(len(x) * len(y), -1, dtype=np.int32)
        if len(seen):
            pixels = shapely.STRtree(np.ravel(np.asarray(shapely.points(*np.meshgrid(x, y)))))
            shape, pixel = pixels.query(self.shapes[seen], predicate="intersects")
            owners[pixel] = seen[shape]
        return owners.reshape(len(y), len(x))

    def steps(self, steps: Ints, ranks: Ints, tile: Tile) -> Ints:
        """Polygons too small to see are drawn as dots."""
        owners = self._owners(tile)
        own = owners[:-1, :-1]
        edges = (own != owners[1:, :-1]) | (own != owners[:-1, 1:])
        edges &= np.r_[self._sizes, np.inf][own] * tile.scale > 3 * _SMALL_POLYGON_PIXELS
        small = self._sizes * tile.scale < _SMALL_POLYGON_PIXELS
        dots = dot_steps(self._middles[small], steps[small], ranks[small], tile, 2)
        return np.where(dots != EMPTY, dots, np.where(edges, OUTLINE, np.r_[steps, EMPTY][own]))
