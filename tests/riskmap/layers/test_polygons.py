import numpy as np
import pytest
import shapely
from pyproj import CRS

from propagule.riskmap.grid import LONLAT, Grid, project
from propagule.riskmap.layers.gaps import filled
from propagule.riskmap.layers.polygons import by_region, inside, percent_cover
from tests.riskmap.gis import ALBERS, DEGREES, FIJI, METRES, features, whole
from tests.riskmap.in_memory import from_array


@pytest.mark.parametrize("seed", range(4))
def test_cover_is_the_area_of_the_union_in_each_cell(seed):
    rng = np.random.default_rng(seed)
    centres = shapely.points(np.array([90_000, -2_130_000]) + rng.uniform(0, 150_000, (9, 2)))
    radii = rng.uniform(1000, 40_000, 9)
    rings = shapely.difference(shapely.buffer(centres, radii), shapely.buffer(centres, radii / 2))
    cells = [shapely.box(*METRES.part(window).bounds) for window in METRES.windows(1, 1)]
    expected = shapely.area(shapely.intersection(cells, shapely.union_all(rings))).reshape(METRES.shape) / 1e6
    # Shares come in single precision.
    np.testing.assert_allclose(whole(percent_cover(features(rings, ALBERS), METRES), METRES, 5), expected, atol=2e-5)


def test_a_polygon_on_cell_edges_touches_no_neighbour():
    grid = Grid(LONLAT, 0, 1, 0.1, 0.1, 10, 10)
    assert whole(inside(features([shapely.box(0.3, 0.3, 0.7, 0.6)]), grid), grid).sum() == 12


def test_a_touched_mask_keeps_the_coast_and_a_centre_mask_drops_it():
    land = features([shapely.box(120.4, -21.1, 121.6, -20.4)])
    assert whole(inside(land, DEGREES), DEGREES).sum() == 12
    assert whole(inside(land, DEGREES, cells="centre"), DEGREES).sum() == 2


def test_a_cell_takes_the_region_at_its_centre_or_else_the_largest():
    strips = [(120, 120.2), (120.2, 120.28), (120.28, 120.55), (120.55, 120.7)]
    regions = features([shapely.box(left, -20.5, right, -20) for left, right in strips])
    found = whole(by_region(regions, np.arange(4.0), DEGREES), DEGREES)
    np.testing.assert_array_equal(found[0, :3], [1, 3, np.nan])


@pytest.mark.parametrize(
    "grid", [FIJI, Grid(LONLAT, -180, -15, 0.5, 0.5, 8, 720), Grid(CRS(3460), 1.8e6, 4.2e6, 1e4, 1e4, 50, 70)]
)
@pytest.mark.parametrize("form", ["jump", "split", "to 360", "projected"])
def test_an_island_across_180_has_its_area_however_it_is_written(grid, form):
    box = shapely.box(179, -17.5, 181, -16.5)
    local = shapely.transform(box.segmentize(0.02), lambda xy: np.transpose(project(*xy.T, LONLAT, CRS(3460))))
    island = {
        "jump": features([shapely.box(179, -17.5, -179, -16.5)]),
        "split": features([shapely.box(179, -17.5, 180, -16.5) | shapely.box(-180, -17.5, -179, -16.5)]),
        "to 360": features([box]),
        "projected": features([local], CRS(3460)),
    }[form]
    island.check_overlap(grid)
    area = (whole(percent_cover(island, grid), grid) * grid.cell_areas_km2(grid.whole)).sum() / 100
    exact = Grid(LONLAT, 179, -16.5, 2, 1, 1, 1)
    assert area == pytest.approx(exact.cell_areas_km2(exact.whole).item(), rel=1e-4)  # Edges bend in short steps.


def test_the_whole_world_covers_a_local_grid():
    assert whole(inside(features([shapely.box(-180, -90, 180, 90)]), METRES), METRES).all()


@pytest.mark.parametrize("side", [3, 1024])
def test_filling_takes_the_first_nearest_cell_within_the_distance(side):
    rng = np.random.default_rng(1)
    values = np.where(rng.random(METRES.shape) < 0.06, rng.normal(size=METRES.shape), np.nan)
    known, expected = np.argwhere(~np.isnan(values)), values.copy()
    for cell in np.argwhere(np.isnan(values)):
        squares = ((known - cell) ** 2).sum(axis=1)
        if squares.min() <= 9:
            expected[*cell] = values[*known[squares.argmin()]]
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(whole(filled(from_array(values), METRES, within_km=30), METRES, side), expected)
