import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from propagule import monitor
from propagule.cli import main

PLAN = "--threshold 9 --low 8 --high 10 --k 4.6"
COUNTS = {"North": [[21, 30, 25], [28, 19, 33]], "South": [[0, 1, 0], [1, 0, 0], [0, 0, 1]], "007": [[9, 8, 10]]}
SEASON = "bout,threshold,date\n1,2,2026-05-04\n2,6,2026-05-11\n3,12,2026-05-18\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command beside some tables, and return its summary or its message."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, **tables):
        for name, text in tables.items():
            Path(f"{name}.csv").write_text(text, encoding="utf-8")
        assert main(["monitor", *shlex.split(line), "--json"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def decisions(run, options, table, **tables):
    run(f"test t.csv {options} --out d --no-report", t=table, **tables)
    return pl.read_csv("d/decisions.csv", schema_overrides={"field": pl.String})


def lines(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


VISITS = [(field, bout + 1, counts) for field, bouts in COUNTS.items() for bout, counts in enumerate(bouts)]
LONG = lines("field,bout,count", [(field, bout, count) for field, bout, counts in VISITS for count in counts])
DATED = [(field, f"{6 + 7 * bout}/05/2026", count) for field, bout, counts in VISITS for count in counts]
LAYOUTS = {
    "long": ("", LONG),
    "dates, latest first": ("", lines("Site,Date,Count", sorted(DATED, key=lambda row: row[1], reverse=True))),
    "named columns": ("--count larvae --field paddock", LONG.replace("count", "larvae").replace("field", "paddock")),
    "totals": ("", lines("field,bout,count,inspected", [(f, f"Week {b + 8}", sum(c), 3) for f, b, c in VISITS])),
    "wide by unit": ("", lines("field,bout,plant 1,plant 2,plant 3,sum", [(f, b, *c, sum(c)) for f, b, c in VISITS])),
    "wide by bout": (
        "--inspected 3",
        lines("field,2026-05-01,2026-05-02,2026-05-03", [(f, *[*map(sum, b), "", ""][:3]) for f, b in COUNTS.items()]),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_decisions_of_the_plan(run, layout):
    options, table = LAYOUTS[layout]
    result = decisions(run, f"{PLAN} {options}", table).sort("field")
    plan = monitor.design(9, low=8, high=10, k=4.6, bout_size=3)
    expected = [plan.decide(COUNTS[field]) for field in result["field"]]
    assert result["advice"].to_list() == ["take 3 more samples", "treat", "do not treat"]
    assert result["units_used"].to_list() == [each.units_used for each in expected]
    assert result["p_above"].to_list() == pytest.approx([each.probabilities[-1] for each in expected])


def test_a_saved_plan_is_plain_data_and_is_applied(run):
    summary = run(f"design {PLAN} --bout-size 5 --alpha 0.02 --out plan")
    assert (summary["method"], summary["computed"]) == ("kiefer-weiss", "exact")
    assert 0.019 < summary["false_alarm_rate"] <= 0.02
    saved, table = json.loads(Path("plan/plan.json").read_text()), pl.read_csv("plan/stop_numbers.csv")
    assert pl.DataFrame(saved["stop_numbers"]).drop("points").equals(table)
    assert f">{table['above_at_least'][-1]:,}<" in Path("plan/field_sheet.html").read_text(encoding="utf-8")
    assert decisions(run, "--plan plan", LONG)["advice"].to_list() == [
        "treat",
        "take 1 more sample",
        "take 2 more samples",
    ]
    assert run("test t.csv --plan plan")["settings"]["alpha"] is None
    assert "leave out --k" in run("test t.csv --plan plan --k 2", 2)


@pytest.mark.skipif(not shutil.which("chromium"), reason="printing needs chromium")
def test_the_longest_field_sheet_prints_on_one_page(run, tmp_path):
    run("design --threshold 0.01 --family binomial --out plan --no-report")
    assert len(pl.read_csv("plan/stop_numbers.csv")) > 190
    quiet = ["--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    page = (tmp_path / "plan" / "field_sheet.html").as_uri()
    command = ["chromium", *quiet, f"--user-data-dir={tmp_path / 'browser'}", "--print-to-pdf=sheet.pdf", page]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    assert len(re.findall(rb"/Type /Page\b", Path("sheet.pdf").read_bytes())) == 1


def test_field_names_are_joined_across_odd_spaces_and_flagged_across_case(run):
    summary = run(f"test t.csv {PLAN}", t="field,count\nTop Field,1\nTop\u00a0Field,2\ntop field,3")
    assert summary["fields"] == 2
    assert "Top Field and top field were taken as different" in summary["cautions"][0]


def test_uneven_bouts_get_a_plan_for_them(run):
    summary = run(f"test t.csv {PLAN}", t=LONG + "\n007,2,\n007,2,4")
    assert summary["method"] == "2-sprt"
    assert "1 empty cell was left out" in " ".join(summary["cautions"])


def test_stbp_comes_with_its_real_error_rates(run):
    summary = run(f"test t.csv {PLAN} --method stbp --out d", t=lines("count", [[8]] * 12))
    assert summary["decisions"]["above"] == 1
    assert '"treat" 93.1% of the time when the true density is 8' in summary["answer"]
    assert "not a calibrated probability" in summary["cautions"][0]
    row = pl.read_csv("d/decisions.csv").row(0, named=True)
    assert row["p_above"] < 0.5 < 0.99 < row["stbp_posterior"]


def test_dates_are_matched_with_the_nearest_bout_of_a_trajectory(run):
    table = (
        "field,date,count,inspected\nA,2026-05-05,40,20\nA,2026-05-17,130,20\nB,2026-05-10,135,20\nC,2026-05-19,240,20"
    )
    result = decisions(run, "--trajectory s.csv --k 3", table, s=SEASON)
    plan = monitor.design([2, 6, 12], k=3, varying_bouts=True)
    expected = [[[(40, 20)], [], [(130, 20)]], [[], [(135, 20)]], [[], [], [(240, 20)]]]
    assert result["p_above"].to_list() == pytest.approx([plan.decide(each).probabilities[-1] for each in expected])
    assert result["advice"].to_list() == [
        "do not treat",
        "take 20 samples at the next bout",
        "undecided at the end of the season",
    ]
    assert "hold only if the pest keeps to the trajectory's shape and timing" in Path("d/summary.json").read_text()


def test_an_outbreak_after_a_decision_is_not_passed_over(run):
    table = lines(
        "field,bout,count", [("A", bout, count) for bout, count in ((1, 0), (2, 0), (3, 60)) for _ in range(8)]
    )
    assert decisions(run, PLAN, table)["advice"][0] == 'sample again: later counts contradict "do not treat"'


def test_weeks_of_low_counts_do_not_hide_an_outbreak_in_the_last(run):
    rows = [("A", bout, count) for bout, count in enumerate([1] * 7 + [25]) for _ in range(8)]
    summary = run(f"test t.csv {PLAN} --alpha 5% --out d", t=lines("field,bout,count", rows))
    assert pl.read_csv("d/decisions.csv")["p_above_later"][0] < 0.01
    assert summary["decisions"] == {"below": 0, "continue": 0, "above": 0, "contradicted": 1}
    assert 'contradict "do not treat" (>99.9% likely to be above by the last bout alone)' in summary["answer"]


@pytest.mark.parametrize(("true_k", "warned"), [(4.6, False), (1, True)])
def test_counts_more_clumped_than_the_plan_are_noticed(run, true_k, warned):
    counts = np.random.default_rng(0).negative_binomial(true_k, true_k / (true_k + 9), 600)
    table = lines("field,bout,count", [(row // 20, row % 20 // 5, count) for row, count in enumerate(counts)])
    assert any("times as much" in text for text in run(f"test t.csv {PLAN}", t=table)["cautions"]) == warned


@pytest.mark.parametrize(
    "options",
    [
        "--threshold 0.2 --family beta_binomial --theta 5 --cluster-size 40",
        "--threshold 9 --taylor 1.8,1.2 --method e-process",
        "--threshold 900 --family poisson --method sprt",
        "--family poisson --method stbp --hypothesis absent",
        "--trajectory s.csv --k 9 --margin 0.4",
        "--trajectory s.csv --k 3 --method stbp",
    ],
)
def test_every_kind_of_plan_is_designed_applied_and_evaluated_with_reports(run, options):
    design = run(f"design {options} --bout-size 3 --out plan", s=SEASON, t=LONG.replace("North", "<b>$x$"))
    for line in ("test t.csv", "evaluate --dispersion-sd 0.3"):
        assert run(f"{line} --plan plan --out r")["miss_rate"] == design["miss_rate"]
        page = Path("r/report.html").read_text(encoding="utf-8")
        assert "<svg" in page
        assert "<b>" not in page


def test_the_demo_recovers_what_it_simulated(run_examples):
    *tests, (evaluation, out) = run_examples("monitor-test", "monitor-test-season", "monitor-evaluate", report=False)
    for _, folder in tests:
        advice = dict(pl.read_csv(folder / "decisions.csv").select("field", "advice").rows())
        assert (advice["Creek"], advice["Windbreak"]) == ("do not treat", "treat")
    fitted, low_k, _ = (each["miss_rate"] for each in evaluation["other_assumptions"].values())
    assert 0.03 < fitted < low_k < 0.1
    assert len(pl.read_csv(out / "resampled.csv")) == 12


@pytest.mark.parametrize(
    ("line", "table", "message"),
    [
        (f"test t.csv {PLAN}", "field,count\nA,3\nA,-1", 'row 3, column "count": -1 is below 0'),
        (f"test t.csv {PLAN}", "field,count\nA,2.5", "not a whole number"),
        (f"test t.csv {PLAN}", "field,count\nA,\n", "has no counts"),
        (f"test t.csv {PLAN}", "field,temp_2m,aphids\nA,1,3", "Name the columns of counts with --count"),
        (f"test t.csv {PLAN}", "field,date,count\nA,03/04/2026,3\nA,04/03/2026,3", "--date-order"),
        (f"test t.csv {PLAN}", "field,count,inspected\nA,3,", "no number inspected"),
        (f"test t.csv {PLAN}", "field,count,inspected\nA,3,0", "0 were inspected"),
        ("test t.csv --threshold .2 --family binomial", "infested,inspected\n12,10", "12 infested is more than the 10"),
        ("test t.csv --threshold 20 --family binomial", "infested,inspected\n2,10", "0.15 for 15%"),
        ("test t.csv --threshold 20 --k 2", "infested,inspected\n9,10", "Use --family binomial"),
        (f"test t.csv {PLAN}", "count,infested\n9,1", "Name the one to use"),
        ("design --trajectory t.csv --k 3", "threshold,late_1sd\n3,0.5\n4,1", "Give them all, or none"),
        ("test t.csv --trajectory s.csv --k 3", LONG + "\nSouth,4,0", 'no threshold for bout "4"'),
        ("test t.csv --trajectory s.csv --k 3", "date,count\n2026-06-20,1", "from 2026-05-04 to 2026-05-18"),
        ("test t.csv --trajectory s.csv --k 3", "date,count\n2026-05-03,1\n2026-05-05,1", "numbers the visits"),
        ("test t.csv --threshold 9 --k 0.3 --method stbp", LONG, 'row 2, column "count": STBP\'s integral diverges'),
        ("design --trajectory t.csv --k 3", "bout,threshold\n1,3\n1,4", "listed twice"),
        ("design --trajectory t.csv --k 3", "bout,threshold\n1,3\n2,0", "threshold of bout 2 is 0"),
        (f"design {PLAN} --max-units 40", "", "What is reachable is 0.113 for both"),
        (f"design {PLAN} --alpha 5", "", "0.05 for 5%"),
        (f"design {PLAN} --prior 0.3", "", "Only --method stbp uses --prior"),
        ("design --threshold 9", "", "monitor dispersion"),
        ("design --k 9", "", "Give a threshold"),
        ("design --threshold 9 --k 0.5 --method stbp", "", "Give an upper bound"),
        ("evaluate --plan t.csv", "count\n1", "is not a sampling plan"),
    ],
)
def test_bad_input(run, line, table, message):
    assert message in run(line, 2, t=table, s=SEASON)
