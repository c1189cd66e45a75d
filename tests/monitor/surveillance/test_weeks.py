import datetime

import numpy as np
import pytest
from scipy.stats import norm

from propagule import InputError, monitor

HOURS = np.arange("2024-04-01", "2024-10-01", dtype="datetime64[h]")
DAY, DUSK = (HOURS - HOURS[0]).astype(int) // 24, HOURS.astype(int) % 24 == 20
SEASON = 0.8 * DUSK * np.exp(-(((DAY - 100) / 25) ** 2))
"""Simulated: flight at dusk, most of it around 10 July."""


def weeks_of(**stations):
    names, chances = np.repeat(list(stations), len(HOURS)), np.concatenate(list(stations.values()))
    return monitor.flight_weeks(names, np.tile(HOURS, len(stations)), chances, year=2026)


def test_weeks_follow_the_season_and_the_station():
    weeks = weeks_of(cool=SEASON / 4, warm=SEASON)
    mean = weeks.relative.mean(axis=0)
    assert weeks.starts[mean[1].argmax()] == datetime.date(2026, 7, 6)
    assert mean.max(axis=1) == pytest.approx([0.25, 1])
    assert (weeks.starts[0].month, weeks.starts[-1].month) == (3, 9)
    first = [(start.timetuple().tm_yday - 92) for start in weeks.starts[2:-2]]
    plain = np.array([SEASON[(day <= DAY) & (day + 7 > DAY)].mean() for day in first])
    assert weeks.relative[0, 1, 2:-2] / weeks.relative[0, 1].max() == pytest.approx(plain / plain.max(), abs=1e-12)


@pytest.mark.parametrize("lost", [DUSK & (DAY % 3 == 0), ~DUSK & (DAY % 3 == 0)], ids=["dusk", "other hours"])
def test_scattered_gaps_are_neither_no_flight_nor_full_flight(lost):
    mean = weeks_of(gappy=np.where(lost, np.nan, SEASON), whole=SEASON).relative.mean(axis=0)
    assert mean[0] == pytest.approx(mean[1], abs=0.02)  # The season changes a little within a week.


def test_a_long_gap_takes_other_stations_and_stays_uncertain():
    july = (DAY > 85) & (DAY < 120)
    weeks = weeks_of(broken=np.where(july, np.nan, SEASON), cool=SEASON / 2, warm=SEASON)
    peak = weeks.starts.index(datetime.date(2026, 7, 6))
    assert weeks.borrowed[:, peak].tolist() == [True, False, False]
    assert weeks.relative[:, 0, peak].mean() == pytest.approx(0.75, abs=0.05)  # Nine seasons do not halve evenly.
    assert np.ptp(weeks.relative[:, 0, peak]) > 0.4
    assert weeks.with_stand_in().relative[:, -1, peak].mean() == pytest.approx(0.75, abs=0.1)


def test_weeks_that_no_station_covers_are_not_offered():
    weeks = weeks_of(only=np.where((DAY > 85) & (DAY < 120) & DUSK, np.nan, SEASON))
    assert datetime.date(2026, 7, 6) not in weeks.starts
    assert np.isfinite(weeks.relative).all()


def test_each_year_of_weather_is_a_season_even_across_the_new_year():
    hours = np.arange("2022-11-01", "2024-03-01", dtype="datetime64[h]")
    summer = np.isin(hours.astype("datetime64[M]").astype(int) % 12, [10, 11, 0, 1])
    chances = np.where(hours < np.datetime64("2023-07"), 0.1, 0.3)[summer]
    weeks = monitor.flight_weeks(["a"] * summer.sum(), hours[summer], chances, year=2026)
    assert {start.month for start in weeks.starts} == {11, 12, 1, 2}
    january = weeks.relative[:, 0, weeks.starts.index(datetime.date(2026, 1, 12))]
    assert january.max() == pytest.approx(3 * january.min())


@pytest.mark.parametrize(
    ("chances", "message"),
    [(np.where(DAY < 2, SEASON, np.nan), "covers no week"), (0 * SEASON, "0 in every week"), (SEASON * 9, "outside")],
)
def test_bad_input(chances, message):
    with pytest.raises(InputError, match=message):
        weeks_of(a=chances)


def test_the_flight_models_error_widens_the_seasons_and_keeps_their_mean():
    weeks = monitor.flight_weeks(["a"] * len(HOURS), HOURS, 0.1 * DUSK, year=2026, error_sd=0.2)
    shifted = norm.cdf(norm.ppf(0.1) + 0.2 * np.random.default_rng(0).normal(size=10_000))
    assert weeks.relative.mean(axis=0) == pytest.approx(1)
    assert np.log(weeks.relative).std(axis=0) == pytest.approx(np.log(shifted).std(), rel=0.03)  # First order.
