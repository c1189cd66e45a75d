"""A criterion must be passed. Evidence that lands exactly on it does not decide, however it rounds."""

import pytest

from propagule import monitor


@pytest.mark.parametrize(("threshold", "infested"), [(0.1, 1), (0.9, 0)])
def test_stbp_goes_on_at_a_criterion(threshold, infested):
    # One unit under a flat prior: the far side of the threshold holds 0.1² of the posterior.
    test = monitor.stbp([[infested]], threshold=threshold, family="binomial")
    assert test.posteriors[0] == pytest.approx(0.99 if infested else 0.01)
    assert test.decision == "continue"


@pytest.mark.parametrize("infested", [0, 1])
def test_sprt_goes_on_at_a_bound(infested):
    # Each unit moves the ratio by a factor of 3, and the bounds are 9 and 1/9.
    rates = {"alpha": 0.1, "beta": 0.1}
    plan = monitor.design(threshold=0.5, low=0.25, high=0.75, family="binomial", bout_size=1, method="sprt", **rates)
    assert plan.decide([[infested]] * 2).decision == "continue"
    assert plan.decide([[infested]] * 3).decision == ("above" if infested else "below")
