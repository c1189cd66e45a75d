"""What `monitor freedom` takes from other commands: a ranking's hazard, and the sheets of surveillance plans."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from propagule.cli import main

SURVEYS = "year,confidence,detections\n2025,0.6,0\n2026,0.6,0\n"
SHEET = "site_id,zone,year,visit,units,detection,confidence_share,known_in_zone,detected\n"


@pytest.fixture(scope="module")
def rankings(tmp_path_factory):
    """Lists from simulated records, in which species differ in how fast they spread. Vague has no dates."""
    folder, random = tmp_path_factory.mktemp("rank"), np.random.default_rng(0)
    years = random.integers(1900, 2010, 150) + random.exponential(random.uniform(20, 200, 150), (20, 150)).astype(int)
    rows = [
        (f"R{region}" if region else "Vague", f"Pest p{pest}", int(year) if region else None)
        for (region, pest), year in np.ndenumerate(years)
        if year <= 2024
    ]
    pl.DataFrame(rows, ["region", "species", "first_record"], orient="row").write_csv(folder / "records.csv")
    for method in ("hazard", "blend", "som"):
        line = f"rank list {folder}/records.csv --method {method} --region R1,Vague --out {folder}/{method} --no-report"
        assert main(shlex.split(line)) == 0
    return folder


@pytest.fixture
def run(rankings, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, **files):
        for name, text in ({"s": SURVEYS} | files).items():
            Path(f"{name}.csv").write_text(text, encoding="utf-8")
        capsys.readouterr()
        assert main(["monitor", "freedom", *shlex.split(line.replace("@", f"{rankings}/")), "--json"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def by_hand(chance):
    free = 0.5
    for _ in range(2):
        before = free * (1 - chance)
        free = before / (1 - 0.6 * (1 - before))
    return free


def test_the_hazard_becomes_a_yearly_chance_with_a_range(run, rankings):
    _, pest, p, _ = pl.read_csv(rankings / "hazard/ranking.csv").filter(region="R1").row(0)
    target = by_hand(1 - (1 - p) ** 0.2)
    summary = run(f"s.csv --ranking @hazard --pest '{pest.upper()}' --region r1 --target {target} --out f")
    assert summary["p_introduction"]["value"] == pytest.approx(1 - (1 - p) ** 0.1)
    for name, power in (("p_free", 0.1), ("p_free_low", 0.3), ("p_free_high", 0.1 / 3)):
        assert summary[name]["whole area"] == pytest.approx(by_hand(1 - (1 - p) ** power))
        assert pl.read_csv("f/freedom.csv")[name][-1] == pytest.approx(summary[name]["whole area"])
    assert "At the top of the range of introduction, the target would not be met." in summary["cautions"]
    assert {Path(each["path"]).name for each in summary["inputs"]} == {"s.csv", "summary.json", "ranking.csv"}
    assert "Freedom, low" in Path("f/report.html").read_text(encoding="utf-8")


def test_the_rankings_own_horizon_is_used(run, rankings):
    Path("five").mkdir()
    summary = json.loads((rankings / "hazard/summary.json").read_bytes()) | {"horizon_years": 5, "targets": ["R1"]}
    Path("five/summary.json").write_text(json.dumps(summary), encoding="utf-8")
    Path("five/ranking.csv").write_text("region,species,score,rank\nR1,Moth,0.2,1\n", encoding="utf-8")
    assert run("s.csv --ranking five --pest Moth")["p_introduction"]["value"] == pytest.approx(1 - 0.8**0.2)


def test_several_files_equal_one(run):
    first, second = "year,confidence,detections\n2025,0.6,0\n", "detected;year;inspected\nno;2026;1\n"
    summary = run("a.csv --more-surveys b.csv --p-introduction 0.02 --design-prevalence 0.6", a=first, b=second)
    assert summary["p_free"]["whole area"] == pytest.approx(by_hand(0.02))


def test_a_sheets_shares_add_and_its_empty_rows_count_for_nothing(run):
    rows = ["1,N,2026,1,1,0.9,0.35,0,0", "2,N,2026,1,1,0.9,0.25,0,No", "3,N,2026,1,1,0.9,0.3,0,"]
    rows += ["4,S,2026,1,1,0.9,0.9,0,", "5,E,2026,1,1,0.9,0.9,0,yes", "6,W,2026,1,1,0.9,0.9,2,0"]
    earlier = "zone,year,confidence,detections\nN,2025,0.6,0\n"
    summary = run("a.csv --more-surveys b.csv --p-introduction 0.02", a=earlier, b=SHEET + "\n".join(rows))
    assert summary["p_free"] == pytest.approx({"N": by_hand(0.02), "S": 0.5 * 0.98**2, "E": 0, "W": 0})
    assert summary["visits_without_result"] == 2


def test_the_shares_of_two_plans_do_not_add(run):
    sheets = {"a": SHEET + "1,N,2026,1,1,0.9,0.6,0,0", "b": SHEET + "2,N,2026,1,1,0.9,0.6,0,0"}
    summary = run("a.csv --more-surveys b.csv --p-introduction 0", **sheets)
    assert summary["p_free"]["N"] == pytest.approx(1 / (1 + 0.4**2))


def test_a_site_searched_again_counts_for_less_under_any_headings(run):
    head = "Site ID,Zone,Year,Confidence share,Repeat worth,Detected\n"
    sheets = {"a": head + "1,N,2025,50%,0.4,0\n2,N,2025,0.1,0.4,", "b": head + "1,N,2026,0.5,0.4,0\n2,N,2026,0.1,0.4,0"}
    summary = run("a.csv --more-surveys b.csv --p-introduction 0 --out f", **sheets)
    assert summary["p_free"]["N"] == pytest.approx(1 / (1 + 0.5 * (1 - 0.5 * 0.4 - 0.1)))


@pytest.mark.parametrize(
    ("line", "table", "message"),
    [
        ("s.csv --ranking @blend --pest x --region R1", "", '"blend", whose scores give an order'),
        ("s.csv --ranking @som --pest x --region R1", "", "are not probabilities"),
        ("s.csv --ranking @hazard --pest x --region Vague", "", "too few dated records"),
        ("s.csv --ranking @hazard --pest x", "", "Choose one with --region"),
        ("s.csv --ranking @hazard --pest x --region R11", "", 'Did you mean "R1"'),
        ("s.csv --ranking @hazard --pest 'Pset p' --region R1", "", "leaves out species already there"),
        ("s.csv --ranking @hazard", "", "--ranking and --pest go together"),
        ("s.csv --ranking @hazard --pest x --p-introduction 0.1", "", "one way"),
        ("s.csv --ranking @ --pest x", "", "`propagule rank list` wrote"),
        ("s.csv --more-surveys ./s.csv --p-introduction 0.1", "", "named twice"),
        ("t.csv --p-introduction 0.1", SHEET + "1,N,2026,1,1,0.9,0.3,0,", "No visit has a result yet"),
        ("t.csv --p-introduction 0.1", SHEET + "1,N,2026,1,1,0.9,0.3,0,0\n" * 2, "row 3 repeats an earlier visit"),
        ("t.csv --p-introduction 0.1", SHEET + "1,N,2026,1,1,1,.7,0,0\n2,N,2026,1,1,1,.7,0,0", "more than 1"),
        ("t.csv --p-introduction 0.1", "site_id,year,confidence_share,detected\n1,2026,.5,0", 'its column "zone"'),
        ("t.csv --p-introduction 0.1", "zone,year,confidence_share,detected\nN,2026,.5,0", 'its "site_id"'),
        ("s.csv --more-surveys t.csv --p-introduction 0.1", SHEET + "1,N,2026,1,1,1,.7,0,0", 'no column "zone"'),
        ("s.csv --more-surveys t.csv --p-introduction 0.1", "year,confidence,found\n2026,0.5,", "t.csv, row 2: the"),
    ],
)
def test_bad_input(run, line, table, message):
    assert message in run(line, 2, t=table)
