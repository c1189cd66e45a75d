from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

from propagule import InputError, flight
from propagule.flight.statements import update_cautions
from propagule.flight.tilting import retilted
from propagule.study.demo.flight import simulated_weather, true_p_flight


def season(seed, year, abundance=1.0):
    rng = np.random.default_rng(seed)
    weather = simulated_weather(rng, start=f"{year}-05-10", days=60, sites=3)
    return weather.with_columns(count=rng.poisson(-abundance * np.log1p(-true_p_flight(weather))))


@pytest.fixture(scope="module")
def tilted(hours):
    return flight.validate(hours, count="count", repeats=1).model


@pytest.fixture(scope="module")
def tan(hours):
    return flight.validate(hours, count="count", method="tan", repeats=1, max_miss_rate=0.1, pseudo_count=1).model


def test_relearning_equals_fitting_both_seasons_in_the_same_way(tan, hours):
    new = season(1, 2026)
    both = pl.concat([hours, new])
    expected = flight.validate(both, count="count", method="tan", repeats=1, max_miss_rate=0.1, pseudo_count=1).model
    for given, repeated in ((new, 0), (both, len(hours))):
        found = flight.update(tan, given, earlier=hours)
        assert (found.mode, len(found.new), found.repeated) == ("relearn", len(new), repeated)
        assert found.model.predict(both).to_frame().equals(expected.predict(both).to_frame())
        assert found.model.bunching == expected.bunching


def test_adding_to_the_published_tan_is_counting_both_seasons(tan, hours):
    new = season(1, 2026)
    both, found = pl.concat([hours, new]), flight.update(tan, new).model
    assert (found.hours, found.flight_hours) == (len(both), (both["count"] > 0).sum())
    assert found.network.links == tan.network.links
    codes = {name: tan.network[name].classify(both[name]) for name in tan.predictors}
    codes["flight"] = (both["count"] > 0).to_numpy().astype(int)
    for node in found.network:
        counts = np.ones(node.table.shape)
        np.add.at(counts, tuple(codes[name] for name in (*node.parents, node.name)), 1)
        rows = counts.sum(axis=-1, keepdims=True)
        # The earlier counts are recovered to within a few cases a row.
        assert (np.abs(node.table - counts / rows) < 2 / rows).all()


def test_adding_to_the_tilted_tree_comes_near_relearning(tilted, hours):
    new, later = season(1, 2026, abundance=3), season(2, 2027)
    added, relearnt = (flight.update(tilted, new, earlier=hours, mode=mode) for mode in ("add", "relearn"))
    before, one, other = (model.predict(later).p_flight for model in (tilted, added.model, relearnt.model))
    assert [node.edges for node in added.model.network] == [node.edges for node in tilted.network]
    # The level is set by some 600 flights in both.
    assert one.mean() == pytest.approx(other.mean(), rel=0.08)
    assert np.abs(one - other).mean() < 0.6 * np.abs(before - other).mean()
    assert added.surplus.low > 1
    assert "times the flight that the earlier model expected" in update_cautions(added)[0]


def test_retilting_adds_exactly_to_the_log_odds(tilted, hours):
    rng = np.random.default_rng(0)
    effects = {name: rng.normal(size=len(tilted.network[name].states)) for name in tilted.predictors}
    moved = replace(tilted, network=retilted(tilted.network, 0.7, effects))
    expected = 0.7 + sum(each[tilted.network[name].classify(hours[name])] for name, each in effects.items())
    assert logit(moved.predict(hours).p_flight) - logit(tilted.predict(hours).p_flight) == pytest.approx(expected)


@pytest.mark.parametrize("mode", ["add", "relearn"])
def test_a_season_without_a_catch_lowers_the_chances(tan, hours, mode):
    found = flight.update(tan, season(1, 2026, abundance=0), earlier=hours, mode=mode)
    assert found.missed is None
    assert found.forecasts[1].p_flight.mean() < 0.75 * found.forecasts[0].p_flight.mean()


def test_a_released_model_takes_in_a_season_and_says_what_it_lacks():
    old = flight.load(Path(__file__).parent / "saved_model_v1.json")
    new = season(1, 2026).rename({"count": old.count})
    found = flight.update(old, new)
    assert (found.mode, found.model.hours, found.model.threshold.max_miss_rate) == ("add", 1000 + len(new), 0.25)
    assert found.model.bunching is not None
    assert any("count twice" in each and "--earlier" in each for each in update_cautions(found))
    with pytest.raises(InputError, match=r"cannot be relearnt.*--earlier"):
        flight.update(old, new, mode="relearn")


def test_mix_ups_are_refused(tan, hours):
    new = season(1, 2026)
    with pytest.raises(InputError, match="count them twice"):
        flight.update(tan, hours)
    with pytest.raises(InputError, match="already has every site and hour"):
        flight.update(tan, hours.head(100), earlier=hours)
    with pytest.raises(InputError, match="the earlier table has 100 and"):
        flight.update(tan, new, earlier=hours.head(100))


def test_a_site_under_another_name_is_not_counted_twice(tan, hours):
    with pytest.raises(InputError, match="already has every site and hour"):
        flight.update(tan, hours.with_columns(pl.col("site").str.to_lowercase()), earlier=hours)
    with pytest.raises(InputError, match='"S1 north" has the same catches as "S1"'):
        flight.update(tan, hours.with_columns(pl.col("site") + " north"), earlier=hours)
    neighbours = hours.with_columns(pl.col("site") + " north", pl.col("count").shift(24, fill_value=0))
    assert len(flight.update(tan, neighbours, earlier=hours).new) == len(hours)


@pytest.mark.parametrize("change", [pl.col("temp_max") * 1.8 + 32, pl.col("since_sunset") / 60])
def test_a_season_in_other_units_is_refused(tan, hours, change):
    with pytest.raises(InputError, match="their units differ"):
        flight.update(tan, season(1, 2026).with_columns(change), earlier=hours)


def test_a_few_new_hours_cannot_make_the_threshold_bolder(tilted):
    few = season(1, 2026).head(1200)
    few = few.with_columns(pl.col("count") * (tilted.predict(few).p_flight > 0.3))
    found = flight.update(tilted, few)
    assert 19 <= found.new.flew.sum() < tilted.flight_hours
    assert found.model.threshold == tilted.threshold
    assert any("earlier threshold and its error rates were kept" in each for each in update_cautions(found))


def test_two_ways_of_counting_days_are_not_mixed(hours):
    run_on = hours.with_columns(pl.col("day_of_year") + 210)
    model = flight.fit(run_on, count="count")
    restarted = season(1, 2026).with_columns((pl.col("day_of_year") + 209) % 365 + 1)
    with pytest.raises(InputError, match="--season-start"):
        flight.update(model, restarted, earlier=run_on)
