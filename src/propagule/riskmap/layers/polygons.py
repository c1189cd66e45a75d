"""Polygons on a grid: the share of each cell that they cover, masks, and values by region."""

import threading
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np
import shapely

from propagule.arrays import Floats, Ints
from propagule.errors import InputError
from propagule.riskmap.features import Features, Shapes
from propagule.riskmap.grid import Grid, Reader, Values, Window

CellRule: TypeAlias = Literal["touched", "centre"]
"""Which cells belong to a polygon: all that it covers any part of, or those whose centre it holds."""
# An edge that runs along a cell's side leaves a sliver of rounding error in the next cell.
_SLIVER = 1e-9


def percent_cover(features: Features, grid: Grid) -> Reader:
    """100 x the area of each cell that polygons cover / the cell's area. Overlaps count once; holes do not count."""
    shapes = _polygons_on(features, grid).shapes
    tree = shapely.STRtree(shapely.get_parts(shapely.disjoint_subset_union_all(shapes)))

    def read(window: Window) -> Values:
        cover = np.zeros(window.rows * window.columns)
        for _, cells, shares in _coverage(tree, grid.part(window)):
            cover[cells] += shares
        return (100 * np.minimum(cover, 1)).astype(np.float32).reshape(window.shape)

    return read


def inside(features: Features, grid: Grid, *, cells: CellRule = "touched") -> Reader:
    """1 in the polygons and 0 outside. Keeping every touched cell keeps the towns on a coast."""
    read = by_region(features, np.ones(len(features)), grid, cells=cells)
    return lambda window: np.nan_to_num(read(window)).astype(np.float32)


def by_region(features: Features, values: Floats, grid: Grid, *, cells: CellRule = "touched") -> Reader:
    """The value of the polygon that holds each cell's centre or, if none does, that covers most of the cell.

    Where polygons overlap, the one that covers more of the cell wins, and then the first.
    """
    near = _polygons_on(features.with_column("value", values), grid)
    tree, values = shapely.STRtree(near.shapes), near.numbers("value")
    shapely.prepare(near.shapes)
    # A prepared shape builds its index on first use, which two threads must not do at once.
    asking = threading.Lock()

    def read(window: Window) -> Values:
        x, y = grid.centres(window)
        best = np.full(window.rows * window.columns, 0.0 if cells == "touched" else 1.5)
        out = np.full(len(best), np.nan)
        for region, held, shares in _coverage(tree, grid.part(window)):
            central = shares == 1
            rows, columns = np.divmod(held[~central], window.columns)
            with asking:
                central[~central] = shapely.intersects_xy(near.shapes[region], x[columns], y[rows])
            claim = shares + 2 * central
            wins = claim > best[held]
            best[held[wins]], out[held[wins]] = claim[wins], values[region]
        return out.reshape(window.shape)

    return read


def overlapping_pairs(shapes: Shapes) -> Ints:
    """Pairs of polygons that share over 1% of the smaller one, which is more than rough borders explain."""
    pairs = shapely.STRtree(shapes).query(shapes, predicate="intersects").T
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    shared = shapely.area(shapely.intersection(shapes[pairs[:, 0]], shapes[pairs[:, 1]]))
    overlapping: Ints = pairs[shared > 0.01 * shapely.area(shapes)[pairs].min(axis=1)]
    return overlapping


def _polygons_on(features: Features, grid: Grid) -> Features:
    if features.kind != "polygons":
        raise InputError(f"{features.source} holds {features.kind}, not polygons. Use density or within for those.")
    return features.on(grid)


def _coverage(tree: shapely.STRtree, grid: Grid) -> Iterator[tuple[int, Ints, Floats]]:
    """Each polygon on a small grid, in order, with the cells that it reaches and its share of each."""
    from exactextract import exact_extract
    from exactextract.raster import NumPyRasterSource

    frame = shapely.box(*grid.bounds)
    found = np.sort(tree.query(frame))
    shapes = tree.geometries[found]
    crossing = ~shapely.covers(frame, shapes)
    shapes[crossing] = shapely.intersection(shapes[crossing], frame)
    parts, owners = shapely.get_parts(shapes, return_index=True)
    solid = shapely.area(parts) > 0
    if not solid.any():
        return
    kept, group = np.unique(owners[solid], return_inverse=True)
    polygons = [
        {"type": "Feature", "properties": {}, "geometry": shape.__geo_interface__}
        for shape in np.asarray(shapely.multipolygons(parts[solid], indices=group))
    ]
    raster = NumPyRasterSource(np.zeros(grid.shape, dtype=np.uint8), *grid.bounds)
    for index, polygon in zip(found[kept], exact_extract(raster, polygons, ["cell_id", "coverage"]), strict=True):
        cells, shares = polygon["properties"]["cell_id"], polygon["properties"]["coverage"]
        yield int(index), cells[shares > _SLIVER], shares[shares > _SLIVER]
