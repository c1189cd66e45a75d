import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

from propagule import InputError
from propagule.scoring.vmapp import _slope_sign, vmapp


@pytest.mark.parametrize(("ties", "share_of_ties"), [("split", 0.5), ("over", 1)])
def test_the_overall_test_is_a_binomial_tail(ties, share_of_ties):
    found = vmapp(np.arange(40) < 6, np.full(40, 0.1), repeats=8000, curves=1, ties=ties)
    exact = binom.sf(6, 40, 0.1) + share_of_ties * binom.pmf(6, 40, 0.1)
    assert found.share_over == pytest.approx(exact, abs=0.014)  # 3 Monte Carlo errors


def test_the_slope_has_the_sign_of_a_fitted_logistic_regression():
    rng = np.random.default_rng(0)
    for _ in range(20):
        p, over = rng.random(30), rng.random(30) < 0.4
        assert _slope_sign(over, p) == np.sign(LogisticRegression(C=1e6, tol=1e-9).fit(p[:, None], over).coef_[0, 0])


@pytest.mark.parametrize(
    ("shift", "slope", "verdict"), [(0, 1, "no clear bias"), (-0.8, 1, "run too high"), (0, 0.4, "are too extreme")]
)
def test_a_known_miscalibration_is_recovered(shift, slope, verdict):
    rng = np.random.default_rng(1)
    p = rng.uniform(0.02, 0.98, 8000)
    found = vmapp(rng.random(len(p)) < expit(shift + slope * logit(p)), p, repeats=200, curves=20)
    assert verdict in found.headline()
    curve = found.to_frame().filter((found.p > 0.15) & (found.p < 0.85))
    at = curve["predicted"].to_numpy()
    # The paper's curves only approximate a logistic one, and the outcomes add noise of about 0.01.
    assert curve["delta"].to_numpy() == pytest.approx(at - expit(shift + slope * logit(at)), abs=0.04)


def test_honest_chances_are_rejected_about_one_time_in_twenty(monkeypatch):
    monkeypatch.setattr("propagule.scoring.vmapp._STEPS", 0)
    rng = np.random.default_rng(2)
    p = rng.beta(1, 4, 200)
    tests = [vmapp(rng.random(200) < p, p, repeats=100, curves=1, seed=seed) for seed in range(150)]
    # The 99.9% range of a binomial count.
    assert 1 <= sum(test.overall_p_value < 0.05 for test in tests) <= 17
    assert sum(test.slope_p_value < 0.05 for test in tests) <= 17


@pytest.mark.parametrize(
    ("happened", "p", "message"),
    [([0, 1], [0.5], "2 outcomes"), ([0, 2], [0.5, 0.5], "0 or 1"), ([0, 1], [0.5, np.nan], "from 0 to 1")],
)
def test_bad_input_is_refused(happened, p, message):
    with pytest.raises(InputError, match=message):
        vmapp(happened, p)
