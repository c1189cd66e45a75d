"""The chance of any flight in a window, against the real moth record."""

import numpy as np
import polars as pl
import pytest

from propagule import flight
from propagule.flight.exposure.checking import check_windows, measure_bunching


def by_length(checks):
    """Predicted, predicted if independent, and observed, over all the windows of each length."""
    found = {}
    for length in {each.hours for each in checks}:
        own = [each for each in checks if each.hours == length]
        figures = [(each.predicted, each.if_independent, each.observed.value) for each in own]
        found[length] = np.average(figures, axis=0, weights=[each.windows for each in own])
    return found


@pytest.mark.parametrize("block", ["day", "week"])
def test_predicted_against_observed_with_the_effects_fitted_to_the_other_year(shared, block):
    moths = pl.read_csv(shared / "flight/data/moth_hourly.csv")
    validation = flight.validate(moths, count="count", block=block, repeats=1)
    hours, p = validation.hours, validation.own.held_out[0]
    first_year = (hours.keys["hour_start"].dt.year() == 2019).to_numpy()
    checks = []
    for test in (first_year, ~first_year):
        effect = measure_bunching(hours.take(~test), p[~test], p[~test], 4).effect
        checks += check_windows(hours.take(test), p[test], effect)
    found = by_length(checks)
    assert sorted(found) == [6, 24, 72, 168]
    for length, (predicted, independent, observed) in found.items():
        # Too low is the harmful error. Too high is allowed for less than two thirds of what independence gets wrong.
        assert observed - 0.02 < predicted < observed + 2 / 3 * (independent - observed), length
    # No band with enough windows has more flight than its chance allows.
    assert all(each.observed.low < each.predicted + 0.01 for each in checks if each.windows >= 30)


@pytest.mark.parametrize("count", ["silver", "red"])
def test_bats_windows_are_calibrated_and_the_overconfident_tan_is_caught(shared, count):
    bats = pl.read_csv(shared / "flight/data/bat_hourly.csv")
    default, published = (
        flight.validate(bats, count=count, predictors=bats.columns[3:12], method=method, repeats=1).model.bunching
        for method in ("tilted", "tan")
    )
    # About two standard errors in a band of a hundred windows.
    assert max(abs(each.predicted - each.observed.value) for each in default.checks) < 0.07
    assert any(each.too_low for each in published.checks)
    assert not any(each.too_low for each in default.checks)
