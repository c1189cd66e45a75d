import numpy as np
import pandas as pd
import polars as pl
import pytest

from propagule import InputError, flight
from propagule.flight.hours import Hours
from propagule.flight.learners import learner
from propagule.study.demo.flight import true_p_flight

# In alphabetical order the effects go up and down, so steps along that order would not do.
EFFICIENCY = {"funnel": 1.0, "light": 0.15, "panel": 1.0}


@pytest.fixture(scope="module")
def trapped(hours):
    rng = np.random.default_rng(3)
    trap = rng.choice(list(EFFICIENCY), len(hours))
    truth = true_p_flight(hours) * np.vectorize(EFFICIENCY.get)(trap)
    return hours.with_columns(trap=trap, truth=truth, count=(rng.random(len(hours)) < truth).astype(int))


@pytest.fixture(scope="module")
def model(trapped):
    return flight.validate(trapped, count="count", categories=["trap"], repeats=1).model


@pytest.mark.parametrize("method", ["tilted", "tan", "naive"])
def test_the_effect_of_each_level_is_recovered(trapped, method):
    fitted = flight.fit(trapped, count="count", categories=["trap"], method=method)
    mean = {trap: fitted.predict(trapped.with_columns(trap=pl.lit(trap))).p_flight.mean() for trap in EFFICIENCY}
    assert fitted.categories == {"trap": tuple(EFFICIENCY)}
    # About 60 flights in each good trap, so their ratio has a standard error near 0.2.
    assert mean["funnel"] / mean["panel"] == pytest.approx(1, abs=0.4)
    assert mean["light"] < 0.5 * mean["panel"]


def test_a_new_level_is_averaged_over_and_never_called_safe(model, trapped):
    quiet = trapped[int(model.predict(trapped).p_flight.argmin())]
    rows = pl.concat([quiet] * 6).with_columns(trap=pl.Series(["funnel", " LIGHT", "panel", "sticky", None, ""]))
    found = model.predict(rows).to_frame()
    assert found["call"].to_list() == ["no flight"] * 3 + ["unknown"] * 3
    assert found["caution"][3:].to_list() == ["trap outside training", "trap missing", "trap missing"]
    others = {name: quiet[name][0] for name in model.seen}
    shares = list(model.network.query("trap", evidence=others)["trap"].values())
    assert found["p_flight"][3] == pytest.approx(shares @ found["p_flight"][:3].to_numpy())


@pytest.mark.parametrize("method", ["tilted", "tan"])
def test_validation_treats_a_level_of_the_held_out_site_as_new(trapped, method):
    regions = trapped.with_columns(region=pl.col("site").replace({"S1": "north", "S2": "east", "S3": "south"}))
    hours = Hours.from_frame(regions, count="count", predictors=["since_sunset"], categories=["region"])
    test = (hours.keys["site"] == "S1").to_numpy()
    assert np.isnan(hours.held_out_values(test)[1]).all()
    p = learner(method, hours, pseudo_count=0.5, root=None, seed=0).held_out(test)
    # The region is summed out, so the chances average to the other sites' rate.
    assert p.mean() == pytest.approx(hours.flew[~test].mean(), rel=0.15)


def test_categories_survive_saving(model, trapped, tmp_path):
    flight.save(model, tmp_path / "model.json")
    opened = flight.load(tmp_path)
    assert (opened.categories, opened.bunching, opened.recipe) == (model.categories, model.bunching, model.recipe)
    assert opened.predict(trapped).to_frame().equals(model.predict(trapped).to_frame())


def test_numbered_levels_match_through_pandas(trapped):
    numbered = trapped.with_columns(trap=pl.col("trap").rank("dense"))
    fitted = flight.fit(numbered, count="count", predictors=["temp_max"], categories=["trap"], method="tan")
    forecast = fitted.predict(pd.DataFrame({"temp_max": [20.0] * 3, "trap": [1, np.nan, 1.5]}))
    assert forecast.to_frame()["caution"].to_list() == [None, "trap missing", "trap outside training"]


def test_a_measurement_is_not_taken_as_a_category(trapped):
    with pytest.raises(InputError, match=r"different values.*--predictors"):
        flight.fit(trapped, count="count", categories=["temp_max"])


@pytest.mark.parametrize("method", ["tilted", "tan"])
def test_a_second_level_is_new_to_a_model_of_one_until_it_is_relearnt(trapped, method):
    first, second = trapped.head(2000).with_columns(trap=pl.lit("funnel")), trapped.tail(2000)
    fitted = flight.validate(first, count="count", categories=["trap"], method=method, repeats=1).model
    added, relearnt = (flight.update(fitted, second, earlier=first, mode=mode).model for mode in ("add", "relearn"))
    is_new = (second["trap"] != "funnel").to_list()
    assert [each.predict(second).outside["trap"].tolist() for each in (fitted, added)] == [is_new, is_new]
    assert not relearnt.predict(second).outside["trap"].any()
