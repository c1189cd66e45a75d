import datetime as dt
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import binom

from propagule import InputError, flight, report
from propagule.flight import Costs, Infestation
from propagule.flight.exposure.checking import Bunching
from propagule.flight.exposure.consignments import Weather
from propagule.flight.exposure.nights import INDEPENDENT
from propagule.flight.exposure.statements import exposure_cautions
from propagule.flight.hours import frame_place
from propagule.study.demo.flight import simulated_weather, true_p_flight

RELEASED = flight.load(Path(__file__).parents[1] / "saved_model_v1.json")
PLAIN = replace(RELEASED, bunching=Bunching(INDEPENDENT, ()))
"""With independent hours, so that answers are binomial."""
COOL, WARM = 0.02 / 0.56, 0.08 / 0.44


def weather(start="2025-01-10", hours=48, temp=10.0):
    times = (np.datetime64(start, "h") + np.arange(hours)).astype("M8[us]")
    return pl.DataFrame({"hour_start": times}).with_columns(temp_max=pl.lit(temp))


def assess(hours, *stands, model=PLAIN, tz="UTC+12", **options):
    lots = pl.DataFrame(stands, {"harvested": str, "shipped": str}, orient="row")
    return flight.assess_exposure(model, hours, lots, tz=tz, **options)


def one(*arguments, **options):
    return assess(*arguments, **options).to_frame().row(0, named=True)


def test_independent_hours_give_the_binomial_answers():
    infestation, k = Infestation(0.002, pest_limit=0.005), np.arange(21)
    found = one(weather(temp=20.0), ("2025-01-10 02:30", "2025-01-10 21:10"), infestation=infestation, max_risk=0.5)
    chances, infested = binom.pmf(k, 20, WARM), 1 - 0.998**k
    assert (found["hours"], found["verdict"]) == (20, "over risk")
    assert found["expected_flight_hours"] == pytest.approx(20 * WARM)
    assert found["p_any_flight"] == pytest.approx(1 - chances[0])
    assert found["expected_infestation"] == pytest.approx(chances @ infested)
    assert found["p_over_limit"] == pytest.approx(chances[infested > 0.005].sum())
    assert found["p_pass_inspection"] == pytest.approx(chances @ (1 - infested) ** 600)
    # Three hours give 45%, and four give 55%.
    assert (found["safe_hours"], found["safe_until"]) == (2.5, dt.datetime(2025, 1, 10, 5))


def test_costs_follow_from_the_same_distribution():
    costs = Costs(treatment=30, rejection=100, over_limit=400, shelter=10, efficacy=0.6)
    options = {"infestation": Infestation(0.002, 0.005), "costs": costs, "shelter": {"Temp Max": "-6"}}
    found = one(weather(temp=20.0), ("2025-01-10 00:00", "2025-01-10 20:00"), **options)

    def loss(p, survival):
        infested = 1 - 0.998 ** (survival * np.arange(21))
        return binom.pmf(np.arange(21), 20, p) @ (100 * (1 - (1 - infested) ** 600) + 400 * (infested > 0.005))

    expected = [loss(WARM, 1), 30 + loss(WARM, 0.4), 10 + loss(COOL, 1)]
    assert [found[f"cost_{each}"] for each in ("ship_untreated", "treat", "shelter")] == pytest.approx(expected)
    assert found["choice"] == "shelter"


def test_the_value_of_measuring_is_the_loss_from_choosing_blind():
    hours = weather().with_columns(temp_max=np.repeat([10.0, 20.0], 24))
    stands = ("2025-01-10 01:00", "2025-01-10 02:00"), ("2025-01-11 01:00", "2025-01-11 02:00")
    # Any flight fails the inspection. Blind, the chance is 10%, so both are treated, and the cool one in vain.
    found = assess(hours, *stands, infestation=Infestation(0.5), costs=Costs(treatment=8, rejection=100))
    assert found.to_frame()["choice"].to_list() == ["ship untreated", "treat"]
    assert found.values.row(0) == ("temp_max", pytest.approx((8 - 100 * COOL) / 2), 0.5)


@pytest.mark.parametrize("fault", ["absent", "empty", "outside training"])
def test_a_gap_is_never_counted_as_safe(fault):
    hours, third = weather(), pl.int_range(pl.len()) == 2
    faulty = pl.when(third).then(None if fault == "empty" else 70.0).otherwise("temp_max").alias("temp_max")
    hours = hours.filter(~third) if fault == "absent" else hours.with_columns(faulty)
    options = {"max_risk": 0.9, "infestation": Infestation(0.01, 0.005), "costs": Costs(50, over_limit=100)}
    found = one(hours, ("2025-01-10 00:00", "2025-01-10 05:00"), **options)
    assert (found["verdict"], found["unknown_hours"], found["p_any_flight"]) == ("unknown", 1, None)
    assert (found["p_any_flight_low"], found["p_any_flight_high"]) == pytest.approx((1 - (1 - COOL) ** 4, 1), abs=1e-6)
    assert found["expected_flight_hours_high"] == pytest.approx(1 + 4 * COOL, abs=1e-6)
    assert (found["p_over_limit"], found["basis"], found["choice"]) == (1, "worst case", "treat")
    assert (found["safe_hours"], found["safe_limited_by"]) == (2, "weather")


def test_hours_beyond_the_weather_are_unknown():
    stands = [("2025-01-09 22:00", "2025-01-10 01:00"), ("2025-01-11 23:00", "2025-01-12 03:00")]
    stands += [("2025-03-01 00:00", "2025-03-02 00:00"), ("2025-01-11 20:00", None), ("2025-01-10", "2025-01-12")]
    found = assess(weather(), *stands, max_risk=0.5).to_frame()
    assert found["unknown_hours"].to_list() == [2, 3, 24, None, 24]
    assert found["verdict"].to_list() == ["unknown"] * 4 + ["over risk"]
    assert found["safe_hours"].to_list() == [0, 1, 0, 4, 19]
    with pytest.raises(InputError, match=r"covers none.*2025-01-10 00:00 to 2025-01-11 23:00"):
        assess(weather(), stands[2])
    with pytest.raises(InputError, match=r"No hour.*temp_max outside training"):
        assess(weather(temp=70.0), stands[0])


def test_clock_changes_count_the_hours_that_really_passed():
    zone, night = {"tz": "Pacific/Auckland"}, ("2025-04-06 00:00", "2025-04-06 06:00")
    once = weather("2025-04-06", 12)
    twice = pl.concat([once.head(3), once[2:]])
    aware = weather("2025-04-05T11", 13).with_columns(pl.col("hour_start").dt.replace_time_zone("UTC"))
    found = [one(each, night, **zone) for each in (twice, aware, once)]
    assert [(each["hours"], each["unknown_hours"]) for each in found] == [(7, 0), (7, 0), (7, 2)]
    assert one(twice, ("2025-04-06 02:10", "2025-04-06 02:20"), **zone)["hours"] == 2
    assert one(twice, ("2025-04-06 02:10+12:00", "2025-04-06 02:20+12:00"), **zone)["hours"] == 1
    spring = weather("2025-09-28", 12).filter(pl.col("hour_start").dt.hour() != 2)
    found = one(spring, ("2025-09-28 00:00", "2025-09-28 06:00"), **zone)
    assert (found["hours"], found["unknown_hours"]) == (5, 0)
    with pytest.raises(InputError, match='Row 1, column "shipped": the clocks of Pacific/Auckland skipped'):
        one(spring, ("2025-09-28 00:00", "2025-09-28 02:30"), **zone)


def test_each_site_has_its_own_weather_and_zone_and_treatment_restarts_the_count():
    hours = pl.concat([weather().with_columns(site=pl.lit("Pune")), weather(temp=20.0).with_columns(site=pl.lit("B"))])
    lots = pl.DataFrame({"site": ["b", "pune"], "harvested": "2025-01-10 00:00", "treated": ["2025-01-10 07:00", None]})
    lots = lots.with_columns(shipped=pl.lit("2025-01-10 10:00"))
    zones = {"Pune": "Asia/Kolkata", "B": "America/Lima"}
    in_pandas = [pd.DataFrame(each.to_dict(as_series=False)) for each in (hours.reverse(), lots)]
    for frames in ((hours, lots), in_pandas):
        found = flight.assess_exposure(PLAIN, *frames, tz=zones).to_frame()
        assert found["expected_flight_hours"].to_list() == pytest.approx([3 * WARM, 10 * COOL])


def test_a_predictor_that_the_weather_lacks_is_safe_only_at_its_worst():
    hours = Weather.from_frame(weather(temp=np.nan), PLAIN, "UTC", unsupplied=["temp_max"])
    found = one(hours, ("2025-01-10 00:00", "2025-01-10 01:00"), max_risk=0.15)
    assert (found["p_any_flight"], found["p_any_flight_high"]) == pytest.approx((0.1, WARM), abs=1e-5)
    assert (found["verdict"], found["safe_hours"]) == ("unknown", 0)


def test_a_released_model_errs_on_the_safe_side_and_says_how_to_mend_it():
    stand = ("2025-01-10 00:00", "2025-01-10 10:00")
    found = assess(weather(), stand, model=RELEASED)
    assert found.to_frame().select("p_any_flight", "p_any_flight_low").row(0) == (
        pytest.approx(1 - (1 - COOL) ** 10),
        None,
    )
    assert "flight fit` again" in exposure_cautions(found, frame_place)[-1]
    assert report.figure(found).axes[0].get_xlabel() == "Chance of any flight"
    with pytest.raises(InputError, match=r"pest limit could be far too low.*flight fit"):
        assess(weather(), stand, model=RELEASED, infestation=Infestation(0.01, 0.005))


@pytest.mark.parametrize(
    ("stand", "options", "message"),
    [
        (None, {"tz": None}, "time zone is needed"),
        (("2025-01-10 05:00", "2025-01-10 04:00"), {}, "before it was harvested"),
        ((None, "2025-01-10 04:00"), {}, "the time is missing"),
        (("Friday", "2025-01-10 04:00"), {}, '"Friday" is not a time'),
        (None, {"max_risk": 5}, "Give a proportion"),
        (None, {"shelter": {"temp_max": "3"}}, r"Write -3 or \+3"),
        (None, {"shelter": {"wind": "x0.5"}}, 'cannot change "wind"'),
        (None, {"costs": Costs(1, 1)}, "need --infestation-rate"),
        (None, {"costs": Costs(1, 0, 1), "infestation": Infestation(0.1)}, "needs --pest-limit"),
        (None, {"costs": Costs(1, 1, shelter=1), "infestation": Infestation(0.1)}, "give both"),
    ],
)
def test_bad_input_is_named(stand, options, message):
    with pytest.raises(InputError, match=message):
        assess(weather(), stand or ("2025-01-10 00:00", "2025-01-10 04:00"), **options)


def test_weather_more_often_than_hourly_is_refused():
    hours = pl.concat([weather(), weather(hours=1).with_columns(pl.col("hour_start").dt.offset_by("30m"))])
    with pytest.raises(InputError, match=r"Row 49.*overlaps the one in row 1"):
        assess(hours, ("2025-01-10 00:00", "2025-01-10 04:00"))


def bunched_season(rng, year, sites):
    """Simulated catches with night and spell effects, and each hour's true chance given its spell."""
    hours = simulated_weather(rng, start=f"{year}-05-10T12", days=84, sites=sites)
    night, spell = np.arange(len(hours)) // 24, np.arange(len(hours)) // (24 * 14)
    given_spell = np.sqrt(1.52) * ndtri(true_p_flight(hours)) + rng.normal(0, 0.4, spell[-1] + 1)[spell]
    flew = given_spell + rng.normal(0, 0.6, night[-1] + 1)[night] + rng.normal(size=len(hours)) > 0
    return hours.with_columns(count=flew.astype(int), given_spell=ndtr(given_spell / np.sqrt(1.36)))


def test_chances_and_intervals_hold_in_a_new_simulated_season():
    rng = np.random.default_rng(0)
    model = flight.validate(bunched_season(rng, 2025, 8), count="count", repeats=1).model
    later = bunched_season(rng, 2026, 60)
    lots = later.group_by(pl.int_range(pl.len()) // 48, maintain_order=True).agg(
        pl.first("site"),
        harvested=pl.first("hour_start"),
        shipped=pl.last("hour_start").dt.offset_by("1h"),
        flights=pl.sum("count"),
        expected=pl.sum("given_spell"),
    )
    found = flight.assess_exposure(model, later, lots, tz="UTC", infestation=Infestation(0.001, 0.005)).to_frame()
    found = found.hstack(lots.select("flights", "expected")).filter(unknown_hours=0)
    # From one training season to another, these differences have standard deviations of 0.013 and 0.033.
    assert found["p_any_flight"].mean() == pytest.approx((found["flights"] > 0).mean(), abs=0.04)
    assert found["p_over_limit"].mean() == pytest.approx((found["flights"] > 5).mean(), abs=0.1)
    covered = found["expected"].is_between(found["expected_flight_hours_low"], found["expected_flight_hours_high"])
    assert 0.85 < covered.mean() < 0.995
