"""The published model against enumeration, and against long runs of another sampler."""

import json
import math

import numpy as np
import polars as pl
import pytest

from propagule.spread import Model, fit, make_landscape, simulate_years, surveys
from propagule.spread.model import fixed
from propagule.spread.sampler.moves import Guide, Unfolded
from propagule.spread.sampler.target import Target
from tests.reference import spread_data


@pytest.fixture(params=range(3))
def small(shared, request):
    given = json.loads((shared / "spread/exact_small.json").read_text())
    case = given["cases"][request.param]
    landscape = make_landscape(
        "abcdefg",
        np.arange(14).reshape(7, 2),
        given["size"],
        origin_ids="wxyz",
        travellers=given["origin_weight"],
        road_km=np.transpose(given["distance"]),
        covariates={"x": given["covariate"]},
        standardise=False,
    )
    rows = [(site, year, 0) for site, year in zip("abcdefg", given["last_absent"], strict=True) if year]
    rows += [(site, year, 1) for site, year in zip("abcdefg", given["first_present"], strict=True) if year is not None]
    values = {name: case[name] for name in "dec"} | dict(zip(("b0", "b_x"), case["beta"], strict=True))
    if case["gamma"]:
        values["g"] = case["c"] * math.log(case["gamma"])
    priors = {name: fixed(value) for name, value in values.items()}
    model = Model(kind="gravity", link="softplus", background=bool(case["gamma"]), priors=priors)
    return case, (landscape, surveys(landscape, *zip(*rows, strict=True), start=0, until=given["T"]), model)


def test_traffic_and_likelihood_are_those_of_enumeration(small):
    case, inputs = small
    point = Target(*inputs).at(np.empty(0))
    # Traffic is held in single precision.
    assert point.dynamics.traffic.arrivals(np.eye(7)[0]) == pytest.approx(case["traffic_row_of_first_site"], rel=1e-5)
    guide = Guide.of(np.zeros((4, 7)), np.full((4, 7), 0.1), inputs[1].first_seen)
    thresholds = np.random.default_rng(0).standard_exponential((20_000, 7))
    weights = np.exp([Unfolded.of(point, each, guide).log_weight for each in thresholds])
    error = weights.std() / math.sqrt(len(weights))
    assert error < 0.01 * weights.mean()
    assert weights.mean() == pytest.approx(math.exp(case["log_likelihood"]), abs=4 * error)


def test_chances_of_invasion_are_those_of_enumeration(small):
    case, inputs = small
    result = fit(*inputs, workers=1)
    dynamics = result.dynamics(0)
    next_year = [simulate_years(dynamics, result.invaded(k), 1, luck=k).chance[0] for k in range(result.n_draws)]
    # Three standard errors for 500 draws at a chance of a half.
    assert result.p_invaded == pytest.approx(case["p_invaded_by_T"], abs=0.067)
    assert result.p_invaded + np.mean(next_year, axis=0) == pytest.approx(case["p_invaded_by_T_plus_1"], abs=0.067)


@pytest.mark.parametrize(
    ("folder", "load", "effort"),
    [("bythotrephes_2eb", spread_data.bythotrephes, 1), ("simulated_1646", spread_data.simulated_1646, 0.008)],
)
def test_the_posterior_is_the_reference_one(shared, folder, load, effort):
    """The second run is cut short to save time, and judged by its own effective size. The benchmark runs it whole."""
    result = fit(*load(shared), Model(kind="gravity"), effort=effort)
    assert result.converged or effort < 1
    assert spread_data.largest_error(result, pl.read_csv(shared / "spread" / folder / "reference_posterior.csv")) < 4
