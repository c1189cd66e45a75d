import numpy as np
import pytest
from pyproj import Geod

from propagule import InputError
from propagule.spread import Model, add_surveys, detections, make_landscape, surveys
from propagule.spread.geometry import NEIGHBOURS, RINGS, distances_km, nearest_neighbours
from propagule.spread.model import beta, fixed, normal, uniform
from tests.spread import plain

XY = np.array([[500.0, 4000], [510, 4000], [520, 4030]])
DEGREES = np.array([[-93.1, 45.0], [-94.2, 46.5], [-92.0, 47.1]])


def three(**changes):
    given = {"site_ids": "abc", "xy": XY, "size": [1, 2, 3], "origin_ids": ["town"], "origin_xy": [[505, 4010]]}
    return make_landscape(**given | {"travellers": [100]} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"site_ids": "aba"}, 'Site "a" is listed 2 times'),
        ({"size": [1, 0, 3]}, 'Site "b": the size is zero.*--size-offset'),
        ({"size": [1, np.nan, 3]}, 'Site "b": the size is missing'),
        ({"size": [1, 2]}, "shape"),
        ({"size": [1, 2, "big"]}, "other than numbers"),
        ({"origin_xy": XY[2:]}, 'Site "c".*--distance-offset-km'),
        ({"origin_xy": None}, "no positions"),
        ({"travellers": [0]}, "No origin has any travellers"),
        ({"travellers": [-1]}, 'Origin "town".*negative'),
        ({"road_km": [[1], [np.nan], [3]]}, 'Site "b": a road distance is missing'),
        ({"xy": DEGREES, "origin_xy": [[-93, 45]]}, "look like degrees"),
        ({"origin_xy": [[-93, 45]]}, "origins look like degrees"),
        ({"xy": XY * 1000, "origin_xy": [[505e3, 4010e3]]}, "look like metres"),
        ({"xy": DEGREES[:, ::-1], "origin_xy": [[-93, 45]], "geographic": True}, "wrong way round"),
        ({"covariates": {"pH": [7, 7, np.nan]}}, '"pH" does not differ'),
    ],
)
def test_a_bad_landscape_is_refused_with_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        three(**changes)


def test_offsets_mend_zeros_and_a_local_grid_is_not_taken_for_degrees():
    landscape = three(xy=XY - XY[0], size=[0, 1, 2], origin_xy=[[0, 0]], size_offset=5, distance_offset_km=2)
    assert landscape.size.tolist() == [5, 6, 7]
    assert landscape.distance_km()[:2, 0] == pytest.approx([2, np.hypot(10, 2)])


def test_a_gap_in_a_covariate_takes_the_mean_and_is_counted():
    landscape = three(covariates={"pH": [6, np.nan, 8]})
    assert landscape.covariates[:, 0].tolist() == [-1, 0, 1]
    assert landscape.notes == ('"pH" is missing at 1 of 3 sites, which were given its mean.',)


def test_distances_on_the_globe_agree_with_the_ellipsoid():
    exact = Geod(ellps="WGS84").inv(*DEGREES[:2].T, *DEGREES[1:].T)[2] / 1000
    # A sphere is within 0.6% of the ellipsoid.
    assert np.diag(distances_km(DEGREES, DEGREES, True), 1) == pytest.approx(exact, rel=0.006)


def test_neighbours_are_the_nearest_sites_at_nearly_their_true_distances():
    landscape = plain.scattered(400)
    true, rounded = distances_km(landscape.xy, landscape.xy, False), plain.ring_distances(landscape)
    rank = true.argsort(axis=1).argsort(axis=1)
    assert np.array_equal(np.isfinite(rounded), (rank >= 1) & (rank <= NEIGHBOURS))
    assert rounded[np.isfinite(rounded)] == pytest.approx(true[np.isfinite(rounded)], rel=0.02)


def test_ties_on_a_grid_do_not_make_neighbours_depend_on_the_row_order():
    grid = np.indices((20, 20)).reshape(2, -1).T * 10.0
    order = np.random.default_rng(0).permutation(400)
    straight, shuffled = nearest_neighbours(grid, False), nearest_neighbours(grid[order], False)
    for row, site in enumerate(order):
        reached = order[shuffled.index[row][shuffled.ring[row] < RINGS]]
        assert set(reached) == set(straight.index[site][straight.ring[site] < RINGS])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", 2000, 1), ("z", 2001, 0)], 'Row 12: site "z" is not among the sites'),
        ([("a", 2000, 1), ("b", 2001.5, 0)], "Row 12: the year is 2001.5"),
        ([("a", 2000, 1), ("b", 2001, 2)], "Row 12: detected is 2"),
        ([("a", 2000, 0), ("b", 2001, 0)], "No site was found invaded by 2001.*spread simulate"),
        ([("a", 2002, 1), ("b", 2003, 0)], "Set --start to 2002"),
        ([("a", 2000, 1), ("b", 2000, 0)], "shows no spread"),
        ([("a", 2000, 1), ("b", 2901, 0)], "the limit is 200 years"),
    ],
)
def test_bad_surveys_are_refused_by_row(rows, message):
    with pytest.raises(InputError, match=message):
        surveys(three(), *zip(*rows, strict=True), start=2000, rows=[11, 12])


def test_surveys_outside_the_period_are_handled_and_counted():
    rows = [("a", 1998, 1), ("b", 1999, 0), ("b", 2001, 0), ("b", 2001, 0), ("b", 2002, 1), ("c", 2004, 1)]
    records = surveys(three(), *zip(*rows, strict=True), start=2000, until=2002)
    assert records.first_seen.tolist() == [0, 2, 3]
    assert records.blanks.T.tolist() == [[0, 0, 0], [0, 2, 0], [0, 0, 0]]
    assert records.finds == 1
    assert [note[-2] for note in records.notes] == ["1", "1", "1"]


def test_a_listed_site_without_a_year_is_unknown_and_not_undetected():
    given = (three(), "abbc", [2000, 2003, 2002, np.nan])
    assert detections(*given, start=2000).blanks.T.tolist() == [[0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert detections(*given, start=2000, suspected=[0, 0, 0, 2003]).blanks[:, 2].tolist() == [0, 1, 1, 0]


def test_a_find_that_is_both_listed_and_surveyed_counts_once():
    listed = detections(three(), "ab", [2000, 2003], start=2000)
    records = add_surveys(listed, three(), "bc", [2002, 2001], [1, 0])
    assert records.first_seen.tolist() == [0, 2, 4]
    assert records.blanks.T.tolist() == [[0, 0, 0, 0], [0, 1, 0, 0], [0, 2, 1, 1]]
    assert records.finds == 1


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"allee": fixed(1)}, "no parameter allee"),
        ({"c": normal(1, 1)}, "above zero"),
        ({"d": normal(2, 1)}, "from 0 to 8"),
        ({"e": uniform(2, 1)}, "lower bound first"),
        ({"detection": fixed(80)}, "at most 1"),
        ({"detection": beta(0, 1)}, "above zero"),
    ],
)
def test_an_impossible_prior_is_refused(priors, message):
    with pytest.raises(InputError, match=message):
        Model(priors=priors).priors_for(three(), presence_only=False)


def test_detection_is_perfect_only_for_the_published_model_on_surveys():
    def detection(kind, presence_only):
        return Model(kind=kind).priors_for(three(), presence_only=presence_only)["detection"]

    assert detection("gravity", False) == fixed(1)
    assert detection("gravity", True) == detection("local", False) == beta(4, 1)
