import json
import shlex
import shutil

import numpy as np
import polars as pl
import pytest

from propagule.cli import main
from propagule.study.demo import surveys as demo


@pytest.fixture
def run(tmp_path, demo_data, monkeypatch, capsys):
    """Run a command among the demo's inputs and any others, and return its summary or its message."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo_data, tmp_path, dirs_exist_ok=True)

    def run(line, status=0, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
        assert main(["monitor", *shlex.split(line), "--json"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def test_the_demo_recovers_what_it_simulated(run_examples):
    found = run_examples("monitor-dispersion", "monitor-degree-days", "monitor-survey-size", "monitor-freedom")
    (dispersion, heat, size, freedom), folders = zip(*found, strict=True)
    assert dispersion["k"]["low"] < demo.K < dispersion["k"]["high"]
    assert (heat["days_interpolated"], heat["years_projected_from"], heat["targets"][0]["projected"]) == (2, 5, True)
    thresholds = pl.read_csv(folders[1] / "thresholds.csv")
    assert thresholds.columns[:5] == ["bout", "threshold", "date", "degree_days", "basis"]
    curve = pl.read_csv(folders[1].parents[1] / "data" / demo.CURVE)
    emerged = np.interp(thresholds["degree_days"][-1], curve["degree_days"], curve["emerged"])
    assert thresholds["threshold"].sum() == pytest.approx(40 * emerged)
    assert size["n"] == pl.read_csv(folders[2] / "groups.csv")["n"].sum()
    assert freedom["p_free"]["Hills"] < 0.95 < freedom["p_free"]["Port"]
    assert [(each / "report.html").read_text(encoding="utf-8").count("<svg") for each in folders] == [1, 2, 1, 1]


def test_survey_size_takes_percent_signs_and_a_given_sample(run):
    assert run("survey-size --design-prevalence 0.5% --confidence 95% --lot-size 1000 --out s")["n"] == 450
    assert "94.9% confidence" in run("survey-size --design-prevalence 0.005 --inspected 597")["answer"]
    assert "For 0.5%, give 0.005" in run("survey-size --design-prevalence 0.5")["cautions"][0]


def test_freedom_with_mixed_rows_a_find_and_a_table_of_introductions(run):
    surveys = "Zone;Year;inspected;confidence;positives;sensitivty\n<b>;2024;;0,6;0;\n=x;2024;80;;2;0,5\n"
    chances = "zone,p_introduction\n<b>,0.02\n=x,0.1\n"
    summary = run("freedom s.csv --introductions i.csv --design-prevalence 1% --out f", s=surveys, i=chances)
    assert summary["p_free"] == pytest.approx({"<b>": 0.706051873, "=x": 0})
    assert "not used: sensitivty" in summary["cautions"][-1]


def test_one_site_is_chosen(run):
    weather = "station,date,Tmin,Tmax\nA,2025-01-01,50,60\nB,2025-01-01,60,80\n"
    assert run("degree-days w.csv --unit F --pest codling-moth --site B --out d", w=weather)["degree_days"] == 20
    assert "Choose one with --site" in run("degree-days w.csv --unit F --lower 50", 2)


def test_dispersion_warns_of_columns_that_it_pooled(run):
    counts = "variety,larvae\na,0\na,2\na,\nb,30\nb,41\n"
    pooled, apart = (
        run("dispersion c.csv --count larvae", c=counts),
        run("dispersion c.csv --count larvae --by variety"),
    )
    assert pooled["k"]["value"] < 1 < (apart["k"]["value"] or float("inf"))
    assert "pooled over variety" in pooled["cautions"][-1]


def test_dispersion_reads_wide_tables(run):
    long = "field,bout,count\n" + "".join(f"A,{1 + i % 2},{n}\n" for i, n in enumerate([0, 9, 7, 30, 1, 2]))
    wide = "field,bout 1,bout 2\nA,0,9\nA,7,30\nA,1,2\n"
    assert run("dispersion t.csv", t=long)["k"] == run("dispersion t.csv", t=wide)["k"]
    assert run("dispersion t.csv --count 'bout 1,bout 2' --by field")["groups"] == 1


def test_a_grower_sees_the_chance_of_exceeding_the_threshold_early(run):
    run(f"{HEAT} --fill-gaps 2 --curve {demo.CURVE} --economic-threshold 40 --first-bout 2026-05-11 --bouts 9 --out d")
    path = pl.read_csv("d/thresholds.csv").head(3)
    rng = np.random.default_rng(0)
    rows = [
        f"{field},{date},{count}\n"
        for field, season_total in (("light", 20), ("heavy", 80))
        for date, threshold in path.select("date", "threshold").rows()
        for count in rng.negative_binomial(2.5, 2.5 / (2.5 + threshold * season_total / 40), 12)
    ]
    summary = run("test t.csv --trajectory d/thresholds.csv --k 2.5 --out t", t="field,date,count\n" + "".join(rows))
    chances = dict(pl.read_csv("t/decisions.csv").select("field", "p_above").rows())
    assert path["threshold"].sum() < 0.3 * 40
    assert "on average over early and late seasons" in summary["answer"]
    assert chances["light"] < 0.05 < 0.95 < chances["heavy"]


HEAT = f"degree-days {demo.WEATHER} --unit C --lower 10 --biofix 2026-01-01"
DAYS = "degree-days t.csv --unit C --lower 10"


@pytest.mark.parametrize(
    ("line", "table", "message"),
    [
        ("dispersion t.csv", "count\n3\n-1\n", 'row 3, column "count": -1 is below 0'),
        ("dispersion t.csv", "count\n3\n1.5\n", "not a whole number"),
        ("dispersion t.csv", "count,inspected\n30,10\n", "total over several units"),
        ("survey-size --design-prevalence 5", "", "0.05 for 5%"),
        ("survey-size --design-prevalence x%", "", "valid number"),
        ("survey-size --design-prevalence 1% --lot-size 50 --method-sensitivity 0.7", "", "all 50 units gives 70%"),
        ("freedom t.csv --p-introduction 0.1", "year,inspected,detections\n2025,3,4\n", "row 2: 4 units were infested"),
        ("freedom t.csv --p-introduction 0.1", "year,confidence\n2025,0.5\n", 'no column "detections"'),
        (f"freedom {demo.SURVEYS}", "", "--p-introduction"),
        (HEAT, "", "2026-04-11 to 2026-04-12"),
        (f"{HEAT} --pest codling-moth", "", "one way"),
        (f"{HEAT} --fill-gaps 2 --economic-threshold 4", "", "Add --curve"),
        (f"{HEAT} --fill-gaps 2 --curve {demo.CURVE} --bouts 4", "", "--first-bout with --bouts"),
        (f"{HEAT} --fill-gaps 2 --curve t.csv", "degree_days,share\n1,0\n", "exactly one of the columns"),
        (DAYS, "date,tmin,tmax\n2025-01-01,9,3\n", "row 2 (2025-01-01, 9 to 3): the lowest is above"),
        (DAYS, "date,tmin,tmax\n2025-01-01,3,9\n2025-01-01,3,9\n", "row 3 (2025-01-01, 3 to 9): the date is repeated"),
    ],
)
def test_bad_input_says_what_to_do(run, line, table, message):
    assert message in run(line, 2, t=table)
