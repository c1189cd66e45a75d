import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.optimize import curve_fit
from scipy.signal import lfilter

from propagule import InputError, flight, report
from propagule.cli import main
from propagule.flight.envelope.curves import exponential, gaussian
from propagule.flight.envelope.gam import _exceeds, gamma_gam
from propagule.flight.envelope.patterns import catch_by_sun, catch_over_time, other_event, weather_by_hour
from propagule.flight.envelope.shifting import shift_test
from propagule.study.demo.flight import simulated_trap_hours

X = np.linspace(2, 30, 20)


def bell(x, k, mu, sigma):
    return k * np.exp(-(((x - mu) / sigma) ** 2) / 2)


def decay(x, y0, b):
    return y0 * np.exp(x / b)


@pytest.mark.parametrize(("fit", "formula", "truth"), [(gaussian, bell, (80, 18, 3.4)), (exponential, decay, (90, -6))])
def test_least_squares_equal_scipy_s(fit, formula, truth):
    y = np.abs(formula(X, *truth) + np.random.default_rng(0).normal(0, 3, 20))
    curve, (best, covariance) = fit(X, y), curve_fit(formula, X, y, truth)
    # curve_fit stops at about five digits.
    np.testing.assert_allclose(list(curve.estimates.values()), np.c_[best, np.sqrt(np.diag(covariance))], rtol=1e-4)
    rss, total, size = ((y - formula(X, *best)) ** 2).sum(), 20 * y.var(), len(truth)
    assert curve.adjusted_r2 == pytest.approx(1 - rss / total * 19 / (19 - size))
    f = (total - rss) / (size - 1) / (rss / (20 - size))
    assert curve.p_value == pytest.approx(stats.f.sf(f, size - 1, 20 - size), rel=1e-4, abs=0)


def test_cook_s_distance_is_near_the_effect_of_deleting_the_point():
    y = bell(X, 80, 18, 5) + np.random.default_rng(1).normal(0, 1, 20).clip(0)
    y[10] += 15
    curve = gaussian(X, y)
    moved = curve.at(X) - gaussian(np.delete(X, 10), np.delete(y, 10)).at(X)
    # The linear approximation is good to a few percent for so small a move.
    assert curve.cooks[10] == pytest.approx(moved @ moved / 3 / (curve.details["rss"] / 17), rel=0.05)
    assert np.flatnonzero(curve.cooks > 1).tolist() == [10]


def test_the_gam_recovers_a_curve_in_any_units():
    mean = 1 / (0.02 + 0.0008 * (X - 14) ** 2)
    y = np.random.default_rng(2).gamma(400, mean / 400)
    curve = gamma_gam(X, y)
    # Each point has a 5% error.
    np.testing.assert_allclose(curve.at(X), mean, rtol=0.1)
    np.testing.assert_allclose(gamma_gam(1000 * X + 5, y / 30).at(1000 * X + 5), curve.at(X) / 30, rtol=1e-4)


@pytest.mark.parametrize("statistic", [0.5, 3, 20, 60])
def test_imhof_s_integral_gives_the_f_distribution_for_equal_weights(statistic):
    assert _exceeds(np.ones(3), statistic, 12) == pytest.approx(stats.f.sf(statistic / 3, 3, 12), abs=1e-8)


def weather_and_catch(rng, effect, hours=1500):
    """Both come in runs, and middling weather is commonest."""
    x, numbers = lfilter([0.31], [1, -0.95], rng.normal(size=(2, hours)))
    return x, rng.poisson(0.3 * np.exp(numbers + effect * x)).astype(float)


@pytest.mark.parametrize(("effect", "low", "high"), [(0, 0.01, 0.09), (1, 0.8, 1)])
def test_the_permutation_test_holds_its_level_and_finds_a_real_effect(effect, low, high, monkeypatch):
    monkeypatch.setattr("propagule.flight.envelope.shifting.SHIFTS", 100)
    rng = np.random.default_rng(0)
    records = (weather_and_catch(rng, effect) for _ in range(300))
    found = [shift_test(((x - x.min()) / np.ptp(x) * 19.99).astype(int), catch) for x, catch in records]
    # Three standard errors of a share of 300.
    assert low <= np.mean(np.array(found) <= 0.05) <= high


def test_a_curve_that_only_follows_the_commonest_weather_is_not_drawn():
    x, catch = weather_and_catch(np.random.default_rng(0), 0, hours=20_000)
    found = flight.envelopes(pl.DataFrame({"temp_max": x, "n": catch}), count="n").variables["temp_max"]
    assert found.curves["gaussian"].p_value < 0.05 < found.permutation_p
    assert found.shown is None
    assert "could be chance" in found.sentence()


def test_bins_can_be_the_user_s_own_and_catches_are_per_trap():
    frame = pl.DataFrame({"wind": [0.0, 1, 1.5, 2, 7, 9, None], "n": [2, 4, 0, 6, None, 2, 50], "traps": 2})
    found = flight.envelopes(frame, count="n", edges={"wind": [0, 1, 2, 4, 8]})
    assert found.points().select("centre", "hours", "largest_catch").rows() == [(0.5, 2, 2), (1.5, 2, 3)]
    assert found.limits().row(0) == ("wind", 0, 9, 0, 9, 0, 0)
    assert found.to_frame()["note"].str.contains("it needs").all()
    assert "1 hour beyond your edges" in " ".join(found.cautions())


@pytest.mark.parametrize("seed", range(12))
def test_sparse_and_awkward_catches_give_a_curve_or_a_reason(seed):
    rng = np.random.default_rng(seed)
    catch = np.append(rng.poisson(rng.choice([0.005, 0.05, 3]), 299) ** rng.integers(1, 5), 1)
    frame = pl.DataFrame({"n": catch, "temp_max": rng.normal(290, 5, 300), "rain": rng.poisson(0.5, 300), "rh": 50})
    fits = flight.envelopes(frame, count="n", bins=int(rng.choice([6, 9, 20]))).to_frame()
    assert (fits["p_value"].is_between(0, 1).fill_null(False) != fits["note"].is_not_null()).all()


@pytest.fixture(scope="module")
def hours():
    return simulated_trap_hours(np.random.default_rng(0), days=60).rename({"simulated_beetle": "sp1"})


def test_the_patterns_count_every_hour_once(hours):
    found = flight.envelopes(hours, count="sp1", variables=["temp_max"])
    assert catch_over_time(found.hours).select((pl.col("mean_catch") * pl.col("sites")).sum()).item() == pytest.approx(
        hours["sp1"].sum()
    )
    sunset = catch_by_sun(found.hours).filter(since="sunset")
    assert sunset["hours_with_catch"].sum() == (hours["sp1"] > 0).sum()
    # The simulated beetle peaks 45 minutes after sunset, its longest day has 16 hours, and 15:00 is warmest.
    assert sunset["hours_since"][sunset["hours_with_catch"].arg_max()] in (-1, 0, 1)
    assert other_event(found.hours, "sunrise")[1] == pytest.approx(16, abs=0.05)
    assert weather_by_hour(found.hours, ["temp_max"])["mean"].arg_max() == 15
    assert report.figure(found).axes


def test_the_command_writes_the_paper_s_tables_and_plots(hours, tmp_path):
    hours.write_csv(tmp_path / "h.csv")
    own = ["--edges", "Wind=0,1,1.5,2,3,4,6,12", "--curve", "wind=exponential"]
    assert (
        main(["flight", "envelopes", str(tmp_path / "h.csv"), "--count", "sp1", *own, "--out", str(tmp_path / "e")])
        == 0
    )
    summary = json.loads((tmp_path / "e/summary.json").read_text(encoding="utf-8"))
    assert summary["limits"]["temp_max"]["lowest_with_flight"] == hours.filter(pl.col("sp1") > 0)["temp_max"].min()
    assert [summary["curves"]["wind"][key] for key in ("curve", "bins")] == ["exponential", 7]
    assert (tmp_path / "e/report.html").read_text(encoding="utf-8").count("<svg") == 4


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"sp1": 0}, {}, "no catch in any hour"),
        ({"sp1": -1}, {}, "cannot be negative"),
        ({}, {"edges": {"wind": [0, 4, 2]}}, "rising numbers"),
        ({}, {"variables": ["tmp_max"]}, 'Did you mean "temp_max"'),
        ({}, {"variables": ["rh"], "curves": {"wind": "gam"}}, '"wind" is not a variable'),
    ],
)
def test_bad_input_is_refused(hours, change, options, message):
    with pytest.raises(InputError, match=message):
        flight.envelopes(hours.with_columns(**change), count="sp1", **options)
