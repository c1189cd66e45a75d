from dataclasses import replace

import numpy as np
import pytest

from propagule.spread import Action, Dynamics, Model, simulate_years
from propagule.spread.dynamics import Traffic, log_reference_traffic
from tests.spread import plain, recovery

LANDSCAPE = plain.scattered(12)
FIRST_SEEN = np.array([0, 0, 1, 2] + [3] * 8)
INVADED = FIRST_SEEN < 2
VALUES = recovery.TRUTH | {"b0": -2.5, "b_x0": 0.5, "g": -5.0}
VALUES["log_q_ref"] = log_reference_traffic(Traffic.of(LANDSCAPE, VALUES), FIRST_SEEN, 2)
DYNAMICS = Dynamics.of(LANDSCAPE, Model(drift=0), VALUES)
M = plain.traffic(LANDSCAPE, np.array([VALUES["d"]]), np.array([VALUES["e"]]))[0]
# Traffic is held in single precision.
CLOSE = 1e-5


def test_the_hazard_is_that_of_dense_matrices():
    hazard = plain.hazard_function(LANDSCAPE, {name: np.array([v]) for name, v in VALUES.items()}, FIRST_SEEN, 2)
    assert DYNAMICS.hazard(INVADED * 1.0) == pytest.approx(hazard(INVADED)[0], rel=CLOSE)
    assert DYNAMICS.during(np.log([3, 3])).hazard(INVADED * 1.0) == pytest.approx(3 * hazard(INVADED)[0], rel=CLOSE)


def test_measured_trips_take_the_place_of_gravity():
    trips = DYNAMICS.traffic.shares() * LANDSCAPE.travellers
    assert Traffic.of(plain.scattered(12, trips=trips), {}).arrivals(np.eye(12)) == pytest.approx(M, rel=CLOSE)


def test_onward_spread_is_the_transpose_of_arrivals():
    landscape = plain.scattered(400)
    local = Dynamics.of(landscape, Model(), VALUES).local
    sources, worth = np.random.default_rng(0).random((2, 400))
    assert local.arrivals(sources) @ worth == pytest.approx(local.onward(worth) @ sources)


def test_inspection_scales_traffic_at_both_ends():
    dynamics = Dynamics.of(LANDSCAPE, Model(kind="gravity", background=False), VALUES)
    f, cut = np.linspace(0, 0.9, 12), 0.25
    chance = simulate_years(dynamics, INVADED, 1, luck=0, action=Action(inspection=f, traffic_cut=cut)).chance[0]
    hazard = (dynamics.per_traffic * (1 - cut) * (INVADED @ (M * np.outer(1 - f, 1 - f)))) ** dynamics.c
    assert chance == pytest.approx(~INVADED * -np.expm1(-hazard), rel=CLOSE)


@pytest.mark.parametrize("action", [Action(removal=1.0), Action(containment=1.0)])
def test_without_sources_only_the_background_is_left(action):
    future = simulate_years(DYNAMICS, INVADED, 1, luck=0, action=action)
    assert future.chance[0, ~INVADED] == pytest.approx(-np.expm1(-np.exp(VALUES["g"])))
    assert (future.year == 0).any() == (not action.removal)


def test_with_the_same_luck_an_action_never_brings_an_invasion_forward():
    drifting, later = replace(DYNAMICS, drift=0.3), 0
    for luck in range(30):
        idle, acted = (simulate_years(drifting, INVADED, 5, luck=luck, action=a).year for a in (None, Action(0.5)))
        assert (acted >= idle).all()
        later += (acted > idle).sum()
    assert later > 10


def test_summed_chances_agree_with_counted_invasions():
    futures = [simulate_years(DYNAMICS, INVADED, 3, luck=luck) for luck in range(1500)]
    counted = np.mean([future.year == np.arange(1, 4)[:, None] for future in futures], axis=0)
    # Four standard errors of a count.
    assert np.mean([future.chance for future in futures], axis=0) == pytest.approx(counted, abs=0.05)


def first_year_factors(dynamics):
    """On the hazard from afar at the last site."""
    dynamics = replace(dynamics, local=None)
    chances = np.array([simulate_years(dynamics, INVADED, 1, luck=luck).chance[0, -1] for luck in range(1500)])
    return -np.log1p(-chances) / dynamics.hazard(INVADED * 1.0)[-1]


def test_the_future_goes_on_from_the_last_fitted_year():
    surprises = {"far_1": 2.0, "far_2": 1.0, "near_1": -1.0, "near_2": -3.0}
    logs = np.log(first_year_factors(Dynamics.of(LANDSCAPE, Model(drift=0.5), VALUES | surprises)))
    last = 0.7 * 2.0 + np.sqrt(1 - 0.7**2) * 1.0
    # Four standard errors.
    assert logs.mean() == pytest.approx(0.5 * 0.7 * last - 0.5**2 / 2, abs=0.037)
    assert logs.std() == pytest.approx(0.5 * np.sqrt(1 - 0.7**2), abs=0.026)


def test_drift_spreads_the_hazard_and_keeps_its_mean():
    factors = first_year_factors(replace(DYNAMICS, drift=0.3))
    # Four standard errors.
    assert factors.mean() == pytest.approx(1, abs=0.032)
    assert np.log(factors).std() == pytest.approx(0.3, abs=0.022)
