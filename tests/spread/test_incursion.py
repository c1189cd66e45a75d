import numpy as np
import pytest

from propagule import InputError, spread
from tests.spread.simulated_invasion import landscape_of, region

SITES = 60
LANDSCAPE = landscape_of(*region(SITES))
ENTRY = np.append([3.0, 1.0], np.zeros(SITES - 2))
RATE = {"new_sites": (0.5, 0.5)}


def from_alone(dynamics, site):
    return np.delete(dynamics.hazard(np.eye(SITES)[site]), site)


@pytest.mark.parametrize("c", [0.7, 1, 2])
def test_the_stated_rate_is_the_average_over_the_entry_sites(c):
    incursion = spread.simulate(LANDSCAPE, ENTRY, year=2030, ranges={"new_sites": (0.2, 3), "c": (c, c)}, draws=5)
    for draw in range(5):
        first, second = (from_alone(incursion.dynamics(draw), site).sum() for site in (0, 1))
        # Traffic is held in single precision.
        assert 0.75 * first + 0.25 * second == pytest.approx(incursion.values(draw)["new_sites"], rel=1e-5)
        assert first != pytest.approx(second, rel=0.01)


def test_the_local_share_is_that_of_the_pressure():
    incursion = spread.simulate(
        LANDSCAPE, np.eye(SITES)[0], year=2030, ranges=RATE | {"local_share": (0.3, 0.3)}, draws=1
    )
    no_traffic = incursion.dynamics(0).hazard(np.eye(SITES)[0], passing=0)
    assert no_traffic.sum() == pytest.approx(0.3 * 0.5, rel=1e-5)


def test_spread_can_be_by_travellers_alone():
    incursion = spread.simulate(LANDSCAPE, ENTRY, year=2030, ranges=RATE | {"local_share": (0, 0)}, draws=1)
    assert incursion.dynamics(0).hazard(np.eye(SITES)[0], passing=0).sum() < 1e-9


def test_entries_follow_their_chances():
    incursion = spread.simulate(LANDSCAPE, ENTRY, year=2030, ranges=RATE, draws=400)
    assert incursion.p_invaded[:3].tolist() == [0.75, 0.25, 0]
    assert (incursion.entries == 0).mean() == pytest.approx(0.75, abs=0.065)  # 3 standard errors
    assert spread.forecast(incursion, to=2031, draws=10).headline().startswith("On these assumptions")


def test_each_simulation_draws_a_site_s_state_and_a_gap_is_an_average_site():
    values = np.tile([0.0, 1.0], (SITES, 1))
    values[2:5] = [[1, 0], [0.6, 0.4], [np.nan, np.nan]]
    mapped = {"suitability": spread.Suitability(values, ("low", "high")), "state_worth": [0, 1]}
    incursion = spread.simulate(LANDSCAPE, ENTRY, year=2030, ranges=RATE, draws=300, **mapped)
    open_to_it = np.mean([incursion.dynamics(k).per_traffic[2:6] > 0 for k in range(300)], axis=0)
    assert open_to_it == pytest.approx([0, 0.4, 0.97, 1], abs=0.085)  # 3 standard errors


def test_a_fit_reads_the_probability_of_each_state_and_keeps_gaps():
    values = np.array([[0.6, 0.4, 0, 0], [0.9, 0, 0.1, 0], [np.nan] * 4])
    covariates = spread.Suitability(values, ("low", "medium", "high", "never")).covariates()
    np.testing.assert_equal(covariates, {"P(medium)": [0.4, 0, np.nan], "P(high)": [0, 0.1, np.nan]})


def test_another_pest_on_the_same_sites_spreads_as_it_was_fitted():
    values = {
        "c": 1.3,
        "d": 2,
        "e": 1,
        "s": 8,
        "u": 2,
        "v": 0.4,
        "kappa": 30,
        "b0": -5,
        "log_q_ref": 0,
        "detection": 0.6,
    }
    records = spread.surveys(LANDSCAPE, ["000"], [2000], [1], start=2000, until=2001)
    chains = {name: np.full((1, 1), float(value)) for name, value in values.items()}
    model, known = spread.Model(background=False), records.detected.astype(float)
    fit = spread.Fit(LANDSCAPE, records, model, chains, records.first_seen[None], np.arange(1), known, {}, 1)
    borrowed = spread.simulate(LANDSCAPE, ENTRY, year=2030, like=fit, draws=2)
    assert from_alone(borrowed.dynamics(1), 7) == pytest.approx(from_alone(fit.dynamics(0), 7), rel=1e-4)
    mixed = spread.simulate(LANDSCAPE, ENTRY, year=2030, like=fit, ranges={"s": (3, 3)}, draws=2)
    assert (mixed.origins["s"], mixed.origins["d"]) == ("stated: 3", "another pest's fit")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranges": {}}, "rate of spread is unknown"),
        ({"ranges": {"new_sites": (2, 1)}}, "lower first"),
        ({"ranges": RATE | {"local": (0, 1)}}, 'Did you mean "local_share"'),
        ({"introductions": 3}, "3 of 2 possible sites"),
        ({"suitability": spread.Suitability(np.full((SITES, 1), -1.0))}, "zero or more"),
    ],
)
def test_bad_assumptions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        spread.simulate(LANDSCAPE, ENTRY, **{"year": 2030, "ranges": RATE} | options)
