import numpy as np
import pytest
import shapely

from propagule import InputError
from propagule.riskmap import niche
from propagule.riskmap.features import Features
from propagule.riskmap.grid import LONLAT, Grid, Window
from tests.riskmap.in_memory import from_array

# Two windows across, from the equator to 60 N. The westernmost 5 degrees are sea.
GRID = Grid(LONLAT, 10, 60, 0.02, 1, 60, 1500)
EAST, NORTH = np.meshgrid(*GRID.centres(GRID.whole))
LAYERS = {"east": from_array(np.where(EAST < 15, np.nan, EAST)), "north": from_array(NORTH)}
GOOD = [(20.01 + 3 * step, 50.5) for step in range(6)]


def records(places):
    return Features("finds.csv", shapely.points(places), LONLAT, {"ID": np.arange(len(places))})


def test_each_record_has_its_fate():
    places = [*GOOD, (20.015, 50.9), (100, 70), (12, 55), (50, 20), (38, 5)]
    found = niche.sample_layers(records(places), LAYERS, GRID, within=from_array((NORTH > 10) * 1.0))
    assert list(found.dropped.items()) == [
        ("in the same cell as another record", 1),
        ("off the grid", 1),
        ("on a cell that lacks a predictor", 1),
        ("coordinates may be swapped", 1),
        ("outside the study area", 1),
    ]
    assert "4 of 11 records are unusable" in found.cautions()[0]
    np.testing.assert_allclose(found.sample.values[found.sample.present], GOOD)
    assert found.sample.record(0).endswith("and 1 more in its cell")
    assert found.sample.record(1) == "ID 1 (longitude 23.01, latitude 50.5)"
    assert found.sample.values[:, 1].min() > 10


def test_background_is_drawn_by_area_from_cells_with_data():
    drawn = niche.sample_layers(records(GOOD), LAYERS, GRID, background=4000).sample
    east, north = drawn.values[~drawn.present].T
    assert len(set(zip(east, north, strict=True))) == 4000
    # By count of cells it would be 0.5. The tolerances are three standard errors.
    assert (north < 30).mean() == pytest.approx(np.sin(np.pi / 6) / np.sin(np.pi / 3), abs=0.024)
    assert east.mean() == pytest.approx(27.5, abs=0.35)
    np.testing.assert_allclose(drawn.places_km[:, 1], drawn.values[:, 1] * 111.195, rtol=1e-5)


def test_layers_are_matched_by_name():
    fitted = niche.fit(niche.sample_layers(records(GOOD), LAYERS, GRID, background=300).sample)
    index = fitted.suitability(fitted.predictors(dict(reversed(LAYERS.items())), GRID.whole))
    assert (fitted.suitable(index)[GRID.locate(*np.transpose(GOOD))[:2]] == 1).all()
    assert (np.isnan(fitted.suitable(index)) == (EAST < 15)).all()


def test_a_map_can_be_read_in_any_window():
    grid = Grid(LONLAT, 10, 60, 0.015, 0.2, 300, 2100)
    layers = {name: from_array(x) for name, x in zip("xy", np.meshgrid(*grid.centres(grid.whole)), strict=True)}
    fitted = niche.fit(niche.sample_layers(records(GOOD), layers, grid, background=300).sample, replicates=1)
    mapped = niche.map_niche(fitted, layers, grid)
    for window in (grid.whole, Window(250, 2040, 20, 30), Window(270, 5, 1, 1)):
        np.testing.assert_array_equal(mapped.suitability(window), fitted.suitability(fitted.predictors(layers, window)))


def test_absences_are_not_taken_for_presences():
    status = {"occurrenceStatus": np.array(["ABSENT"] + ["PRESENT"] * 5)}
    found = niche.sample_layers(Features("gbif.csv", shapely.points(GOOD), LONLAT, status), LAYERS, GRID)
    assert found.dropped == {"marked as an absence": 1}


def test_each_point_of_a_multipoint_is_a_record():
    together = Features("finds.gpkg", np.array([shapely.multipoints(GOOD)]), LONLAT)
    assert niche.sample_layers(together, LAYERS, GRID).sample.present.sum() == 6


@pytest.mark.parametrize(
    ("places", "message"),
    [
        ([place[::-1] for place in GOOD], "swap them back"),
        ([place[::-1] for place in GOOD] + [(20, 30)], "6 of 7 records fall on the layers only if"),
        (GOOD[:2] * 5, "in the same cell as another record: 8"),
    ],
)
def test_refusals(places, message):
    with pytest.raises(InputError, match=message):
        niche.sample_layers(records(places), LAYERS, GRID)


def test_an_empty_layer_is_named():
    with pytest.raises(InputError, match='Layer "void" has no data'):
        niche.sample_layers(records(GOOD), LAYERS | {"void": from_array(EAST * np.nan)}, GRID)
