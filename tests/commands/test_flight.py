import json
import re

import numpy as np
import polars as pl
import pytest

from propagule import flight
from propagule.cli import main
from propagule.study.demo.flight import simulated_trap_hours


def run(*words):
    return main([str(word) for word in words])


def write(frame, path, **options):
    frame.write_csv(path, **{"datetime_format": "%Y-%m-%d %H:%M"} | options)
    return path


@pytest.fixture(scope="module")
def hours():
    frame = simulated_trap_hours(np.random.default_rng(1), days=30).rename({"simulated_beetle": "sp1"})
    return frame.with_columns(sp2=pl.col("sp1") * 2)


@pytest.fixture(scope="module")
def model(hours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight")
    assert run("flight", "fit", write(hours, folder / "hours.csv"), "--count", "sp1", "--out", folder / "model") == 0
    return folder / "model"


def test_fit_records_what_it_used_and_never_takes_another_species(model):
    summary = json.loads((model / "summary.json").read_text())
    assert summary["unused_columns"] == ["sp2"]
    assert "sp2" not in flight.load(model).predictors
    assert summary["log_loss"] < summary["base_rate_log_loss"]
    assert summary["threshold"]["miss_rate"]["value"] <= 0.05
    assert (summary["format_version"], summary["seed"], len(summary["inputs"][0]["sha256"])) == (1, 0, 64)
    assert summary["files"] == sorted(path.name for path in model.iterdir())
    page = (model / "report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 7
    assert str(model.parent) not in page


def test_predict_keeps_the_rows_in_order_and_adds_p_flight(model, hours, tmp_path):
    weather = hours.sample(50, shuffle=True, seed=0).with_columns(note=pl.lit("=1+1"), site=pl.lit("<b>$x$</b>"))
    assert run("flight", "predict", model, write(weather, tmp_path / "w.csv"), "--out", tmp_path / "p") == 0
    found = pl.read_csv(tmp_path / "p/predictions.csv", try_parse_dates=True)
    assert found.columns == [*weather.columns, "p_flight", "call", "caution"]
    assert found.select(weather.columns).equals(weather.with_columns(note=pl.lit("'=1+1")))
    np.testing.assert_array_equal(found["p_flight"], flight.load(model).predict(weather).p_flight)
    page = (tmp_path / "p/report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "Site &lt;b&gt;$x$&lt;/b&gt;" in page


def test_a_european_spreadsheet_gives_the_same_model(model, hours, tmp_path):
    german = hours.rename(lambda name: name.replace("_", " ").title()).select(pl.all().reverse())
    path = write(german, tmp_path / "h.csv", separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")
    assert run("flight", "fit", path, "--count", "sp1", "--out", tmp_path / "m", "--no-report") == 0
    assert (tmp_path / "m/model.json").read_text() == (model / "model.json").read_text()
    assert not (tmp_path / "m/report.html").exists()


def test_the_causal_method_is_compared_with_the_papers_other_structures(model, tmp_path, capsys):
    words = ["--count", "sp1", "--method", "causal", "--repeats", 2, "--json", "--out", tmp_path / "v"]
    assert run("flight", "validate", model.parent / "hours.csv", *words) == 0
    assert list(json.loads(capsys.readouterr().out)["held_out"]) == ["causal", "tan", "naive", "base_rate"]
    assert "The structures compared" in (tmp_path / "v/report.html").read_text(encoding="utf-8")


def in_row_5(name, text):
    return pl.when(pl.int_range(pl.len()) == 3).then(pl.lit(text)).otherwise(pl.col(name).cast(str)).alias(name)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (pl.lit(0).alias("sp1"), [], '"sp1" has no catch in any hour'),
        (in_row_5("temp_max", "warm"), [], 'h.csv, row 5, column "temp_max": "warm" is not a number'),
        (in_row_5("sp1", "-2"), [], 'h.csv, row 5, column "sp1": -2 is below 0'),
        (in_row_5("hour_start", "2025-05-10 00:00"), [], 'row 5, column "hour_start".*repeated; it is also in row 2'),
        ([], ["--block", "site"], '"site" gives 3 site blocks, fewer than the 4 folds. Use --folds 3'),
        ([], ["--predictors", "rh,tmp_max"], 'no column "tmp_max".*Did you mean "temp_max"'),
        ([], ["--predictors", "rh,SP1"], "SP1 cannot be a predictor"),
        ([], ["--max-miss-rate", "5", "--folds", "x"], '(?s)--max-miss-rate is "5".*--folds is "x"'),
    ],
)
def test_bad_input_is_named_and_leaves_earlier_results(model, hours, tmp_path, capsys, change, options, message):
    before = {path: path.read_bytes() for path in model.iterdir()}
    path = write(hours.with_columns(change), tmp_path / "h.csv")
    assert run("flight", "fit", path, "--count", "sp1", *options, "--out", model) == 2
    assert re.search(message, capsys.readouterr().err)
    assert {path: path.read_bytes() for path in model.iterdir()} == before


def test_a_missing_count_is_not_zero(hours, tmp_path, capsys):
    path = write(hours.with_columns(in_row_5("sp1", "NA")), tmp_path / "h.csv")
    assert run("flight", "fit", path, "--count", "sp1", "--method", "tan", "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["hours"], summary["rows_without_count"]) == (len(hours) - 1, 1)


def test_a_forecast_table_lacking_a_column_is_refused(model, hours, tmp_path, capsys):
    assert run("flight", "predict", model, write(hours.drop("wind"), tmp_path / "w.csv")) == 2
    assert 'w.csv, row 1: there is no column "wind"' in capsys.readouterr().err


def test_a_forecast_far_outside_training_names_row_and_column(model, hours, tmp_path, capsys):
    assert (
        run("flight", "predict", model, write(hours.with_columns(in_row_5("temp_max", "75")), tmp_path / "w.csv")) == 0
    )
    assert 'w.csv, row 5, column "temp_max": 75 is far outside the training range' in capsys.readouterr().out


def test_a_forecast_never_replaces_its_model(model, capsys):
    assert run("flight", "predict", model, model.parent / "hours.csv", "--out", model) == 2
    assert "would replace the input" in capsys.readouterr().err
