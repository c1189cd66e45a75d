"""Several species, categories, `flight update` and `flight exposure`, as commands."""

import datetime as dt
import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from propagule import flight
from propagule.cli import main
from propagule.study.demo.flight import simulated_trap_hours

RELEASED = Path(__file__).parents[1] / "flight/saved_model_v1.json"
LOTS = """consignment,site,harvested,treated,shipped
noon,S1,2025-05-20 10:00,,2025-05-20 13:00
<b>night</b>,S2,2025-05-18 10:00,2025-05-20 15:30,2025-05-23 09:00
late,S1,2025-06-08 12:00,,2025-06-12 12:00
"""
COSTS = ["--infestation-rate", 0.001, "--pest-limit", 0.005, "--treatment-cost", 300, "--rejection-cost", 5000]


def run(*words):
    return main(["flight", *(str(word) for word in words)])


def summary(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


def season(seed, years_on=0):
    rng = np.random.default_rng(seed)
    hours = simulated_trap_hours(rng, days=30).rename({"simulated_beetle": "sp1"})
    return hours.with_columns(
        pl.col("hour_start").dt.offset_by(f"{years_on}y"),
        pl.Series("H. ater", rng.binomial(hours["sp1"], 0.5)),
        trap=pl.when(site="S1").then(pl.lit("panel")).otherwise(pl.lit("=funnel")),
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    for name, hours in (("first", season(1)), ("second", season(2, 1))):
        hours.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M")
    (folder / "lots.csv").write_text(LOTS)
    options = ["--count", "sp1,H. ater", "--categories", "trap", "--method", "tan", "--out", folder / "both"]
    assert run("fit", folder / "first.csv", *options) == 0
    return folder


def exposure(study, *options, model="both/sp1", lots="lots.csv", weather="first.csv"):
    return run("exposure", study / model, study / weather, study / lots, *options)


def test_each_of_several_species_gets_the_model_that_it_would_alone(study, tmp_path):
    options = ["--count", "H. ater", "--categories", "trap", "--method", "tan", "--no-report"]
    assert run("fit", study / "first.csv", *options, "--out", tmp_path / "m") == 0
    assert (tmp_path / "m/model.json").read_text() == (study / "both/H_ater/model.json").read_text()
    assert [model.count for model in flight.load_all(study / "both")] == ["sp1", "H. ater"]
    assert list(summary(study / "both")["species"]) == ["sp1", "H. ater"]
    assert set(pl.read_csv(study / "both/scores.csv")["species"]) == {"sp1", "H. ater"}
    assert summary(tmp_path / "m")["settings"]["count"] == "H. ater"


def test_a_column_with_a_comma_in_its_name_is_still_one_species(tmp_path, capsys):
    season(1).rename({"sp1": "Moths, total"}).write_csv(tmp_path / "h.csv")
    assert run("fit", tmp_path / "h.csv", "--count", "Moths, total", "--method", "tan", "--json") == 0
    assert json.loads(capsys.readouterr().out)["unused_columns"] == ["H. ater", "trap"]
    assert run("fit", tmp_path / "h.csv", "--count", "H. ater,sp9") == 2
    assert 'there is no column "sp9"' in capsys.readouterr().err


def test_updates_follow_one_another_for_every_species(study, tmp_path):
    assert run("update", study / "both", study / "second.csv", "--out", tmp_path / "u") == 0
    found = summary(tmp_path / "u")["species"]["sp1"]
    assert (found["mode"], found["new_hours"], found["hours"]) == ("relearn", 2160, 4320)
    assert "what changed" in (tmp_path / "u/report.html").read_text(encoding="utf-8")
    season(3, 2).write_csv(tmp_path / "third.csv")
    words = [tmp_path / "third.csv", "--mode", "add", "--no-report", "--out", tmp_path / "v"]
    assert run("update", tmp_path / "u", *words) == 0
    assert [model.hours for model in flight.load_all(tmp_path / "v")] == [6480, 6480]
    assert set(pl.read_parquet(tmp_path / "v/sp1/training.parquet")["trap"]) == {"panel", "=funnel"}


def test_a_model_without_its_hours_is_relearnt_once_they_are_given(study, tmp_path, capsys):
    saved = json.loads((study / "both/sp1/model.json").read_text())
    (tmp_path / "model.json").write_text(
        json.dumps({k: v for k, v in saved.items() if k not in ("bunching", "recipe")})
    )
    words = ["update", tmp_path / "model.json", study / "second.csv", "--mode", "relearn"]
    assert run(*words) == 2
    assert "--earlier" in capsys.readouterr().err
    assert run(*words, "--earlier", study / "first.csv", "--json") == 0
    assert json.loads(capsys.readouterr().out)["hours"] == 4320


def test_an_hour_repeated_by_a_clock_change_survives_an_update(study, tmp_path):
    hours = season(1).with_columns(pl.col("hour_start").dt.strftime("%Y-%m-%d %H:%M+13:00"))
    again = hours.head(1).with_columns(pl.col("hour_start").str.replace("+13", "+12", literal=True))
    pl.concat([hours.head(720), again]).drop("site").write_csv(tmp_path / "h.csv")
    assert (
        run("fit", tmp_path / "h.csv", "--count", "sp1", "--method", "tan", "--no-report", "--out", tmp_path / "m") == 0
    )
    assert run("update", tmp_path / "m", study / "second.csv", "--no-report", "--out", tmp_path / "u") == 0
    assert flight.load(tmp_path / "u").hours == 721 + 2160


def test_damaged_training_hours_and_updating_in_place_are_refused(study, tmp_path, capsys):
    shutil.copytree(study / "both/sp1", tmp_path / "m")
    (tmp_path / "m/training.parquet").write_bytes(b"PAR1")
    assert run("update", tmp_path / "m", study / "second.csv") == 2
    assert run("update", study / "both", study / "second.csv", "--out", study / "both") == 2
    assert re.search(r"(?s)training.parquet is damaged.*would replace the input", capsys.readouterr().err)


def test_exposure_keeps_the_rows_and_agrees_with_python(study, tmp_path, capsys):
    shelter = ["--shelter", "temp_max=-3", "--shelter-cost", 50]
    assert exposure(study, "--tz", "Europe/Paris", *COSTS, *shelter, "--out", tmp_path / "e") == 0
    assert "first at lots.csv, row 4" in capsys.readouterr().out
    found = pl.read_csv(tmp_path / "e/exposure.csv")
    expected = flight.assess_exposure(
        flight.load(study / "both/sp1"),
        season(1),
        pl.read_csv(study / "lots.csv"),
        tz="Europe/Paris",
        infestation=flight.Infestation(0.001, 0.005),
        costs=flight.Costs(300, 5000, shelter=50),
        shelter={"temp_max": -3},
    ).to_frame()
    assert found.columns == [*LOTS.split()[0].split(","), *expected.columns]
    assert found.select(expected.columns).drop("safe_until").equals(expected.drop("safe_until"))
    assert found.select("hours", "unknown_hours").rows() == [(3, 0), (66, 0), (96, 84)]
    page = (tmp_path / "e/report.html").read_text(encoding="utf-8")
    assert "value of measuring" in page
    assert "<b>" not in page


def test_exposure_of_several_species(study, tmp_path):
    assert (
        exposure(study, "--tz", "UTC", "--infestation-rate", "0.001,0.01", "--out", tmp_path / "e", model="both") == 0
    )
    found = pl.read_csv(tmp_path / "e/exposure.csv").filter(consignment="<b>night</b>")
    assert found["species"].to_list() == ["sp1", "H. ater"]
    assert found["expected_flight_hours"].is_sorted(descending=True)
    assert found["expected_infestation"].is_sorted()


def test_exposure_from_raw_weather_with_a_released_model(tmp_path, capsys):
    start = dt.datetime(2025, 4, 5, tzinfo=dt.UTC)
    times = [start + dt.timedelta(minutes=10 * step) for step in range(6 * 48)]
    pl.DataFrame({"time": times, "temp": 10.0}).write_csv(tmp_path / "w.csv", datetime_format="%Y-%m-%dT%H:%MZ")
    (tmp_path / "lots.csv").write_text("treated,shipped\n2025-04-06 00:00,2025-04-06 06:00\n")
    place = ["--latitude", "-43.5", "--longitude", 172.6, "--tz", "Pacific/Auckland", "--json"]
    assert run("exposure", RELEASED, tmp_path / "w.csv", tmp_path / "lots.csv", *place) == 0
    found = json.loads(capsys.readouterr().out)
    # The clocks went back that night, so seven hours passed.
    assert found["highest_p_any_flight"] == pytest.approx(1 - (1 - 0.02 / 0.56) ** 7)
    assert "taken as independent" in found["cautions"][-1]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_date_without_a_time_is_the_whole_day(study, tmp_path, suffix):
    lots = pl.DataFrame({"site": ["S1"], "harvested": [dt.date(2025, 5, 20)], "shipped": [dt.date(2025, 5, 21)]})
    (lots.write_csv if suffix == "csv" else lots.write_excel)(tmp_path / f"lots.{suffix}")
    assert exposure(study, "--tz", "UTC", "--no-report", "--out", tmp_path / "e", lots=tmp_path / f"lots.{suffix}") == 0
    assert pl.read_csv(tmp_path / "e/exposure.csv")["hours"].to_list() == [48]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (("S2", "S22"), [], 'row 3, column "site": there is no weather for "S22". Did you mean "S2"'),
        (("2025-05-23", "2025-05-19"), [], 'row 3, column "shipped": this is before'),
        (("2025", "2024"), [], "covers none of the consignments"),
        (("2025-05-18 10:00", "2025-03-30 02:30"), [], "Europe/Paris skipped 2025-03-30 02:30"),
        (("harvested,treated", "cut,sprayed"), [], 'a column "harvested" or "treated"'),
        (("", ""), ["--pest-limit", 0.005], "needs --infestation-rate"),
        (("", ""), ["--infestation-rate", "0,001"], "has 2 values"),
        (("", ""), ["--infestation-rate", 5], "Give a proportion"),
        (("", ""), ["--rejection-cost", 5], "also give --treatment-cost"),
        (("", ""), COSTS[:-2], "what an infested consignment costs"),
    ],
)
def test_bad_consignments_and_settings_are_named(study, tmp_path, capsys, change, options, message):
    (tmp_path / "lots.csv").write_text(LOTS.replace(*change))
    assert exposure(study, "--tz", "Europe/Paris", *options, lots=tmp_path / "lots.csv") == 2
    assert message in capsys.readouterr().err


def test_exposure_asks_for_the_time_zone_and_costs_one_species(study, capsys):
    assert exposure(study) == 2
    assert exposure(study, "--tz", "UTC", "--infestation-rate", "0.1,0.1", *COSTS[2:], model="both") == 2
    assert re.search(r"(?s)time zone is needed.*for one species", capsys.readouterr().err)
