import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from propagule.study.pests import folder_name
from propagule.text import name_key

STEPS = """
[steps.common]
JOIN
words = "c"
[steps.own]
JOIN
files = "@common"
words = ["{pest}", "{hosts}"]
share = "{share}"
section = "timing"
[steps.after]
JOIN
files = "@own"
section = "entry"
"""
TABLE = '[pests]\ntable = "pests.csv"\n'


def test_only_steps_that_depend_on_the_pest_repeat(study):
    study.write("pests.csv", "Pest;Share;Hosts\nA a;0,1;oak, elm\nB b;0,2;fir\n")
    assert study.ran(TABLE + STEPS) == [
        "common",
        "pests/A-a/own",
        "pests/A-a/after",
        "pests/B-b/own",
        "pests/B-b/after",
    ]
    assert study.result("pests/A-a/own")["words"] == ["c", "A a", "oak", "elm"]
    assert study.result("pests/B-b/own")["settings"]["share"] == 0.2
    study.write("pests.csv", "Pest;Share;Hosts\nC c;0,3;ash\nB b;0,2;fir\n")
    assert study.ran() == ["pests/C-c/own", "pests/C-c/after"]
    assert study.summary["left_over"] == ["pests/A-a/after", "pests/A-a/own"]


def test_an_empty_cell_skips_the_step_and_is_no_default(study):
    study.write("pests.csv", "pest,share,hosts\nA,,oak\n")
    assert study.run(TABLE + STEPS) == {"common": "done", "pests/A/own": "skipped", "pests/A/after": "skipped"}
    assert "2 of the 3 analyses could not be made" in study.dossier


def test_names_are_only_ever_text(study, tmp_path):
    names = ["../../x", "@common", "a, b=c", "{share}", "<script>x</script>", "CON", "蛾", "/x", "x" * 300]
    for name in ("__.._x", "@common", "a, b=c", "{share}", "_script_x__script_", "CON", "蛾", "_x"):
        study.write(f"{name}.txt", "found")
    step = '[steps.a]\nJOIN\nwords = "{pest}"\ngroups = "of={pest}"\n'
    assert len(study.ran(f"[pests]\nnames = {json.dumps(names)}\n{step}")) == len(names)
    for name, pest in zip(names, study.summary["pests"], strict=True):
        result = study.result(f"pests/{pest['folder']}/a")
        assert (result["words"], result["settings"]["groups"]) == ([name], {"of": [name]})
    assert "<script" not in study.dossier
    assert len(study.ran(f'[pests]\nnames = {json.dumps(names[:-1])}\n{step}files = "{{pest}}.txt"')) == len(names) - 1
    assert [path.name for path in tmp_path.iterdir()] == ["study"]


@given(st.lists(st.text("aA1 -_./é", min_size=1, max_size=4), min_size=2, max_size=30, unique_by=name_key))
def test_folder_names_are_safe_and_distinct_on_any_disk(names):
    folders = {folder_name(name).casefold() for name in names}
    assert len(folders) == len(names)
    assert all(re.fullmatch(r"[a-z0-9][\w-]*", folder, re.ASCII) for folder in folders)


def write_records(study):
    present = np.random.default_rng(0).random((12, 40)) < 0.4
    study.write("records.csv", "region,species\n" + "".join(f"R{r},Pest {s}\n" for r, s in np.argwhere(present)))


def test_pests_from_the_top_of_a_ranking(study):
    write_records(study)
    text = '[pests]\nranking = "@list"\ntop = 2\n[steps.a]\nJOIN\nwords = "{pest}"\n'
    text += '[steps.list]\ncommand = "rank list"\nrecords = "records.csv"\n'
    assert study.run(text, report=False) == {"a": "failed", "list": "done"}
    assert 'Add region = "..."' in study.summary["steps"][0]["reason"]
    assert len(study.ran(text.replace("top = 2", 'top = 2\nregion = "r3"'), report=False)) == 2
    top = pl.read_csv(study.path / "results/list/ranking.csv").filter(region="R3").sort("rank")["species"][:2]
    assert [pest["name"] for pest in study.summary["pests"]] == top.to_list()
    assert "is not a probability" in study.dossier
    assert study.run(text + 'region = "Nowhere"', report=False) == {"a": "blocked", "list": "failed"}


def test_the_dossier_follows_a_pest_risk_analysis(study):
    study.write("pests.csv", "pest,share,hosts\nA,0.1,oak\n")
    study.run(TABLE + STEPS)
    parts = ["Findings for A", "Entry", "Joined c+A+oak.", "words in all", "Mind the gap.", "Establishment"]
    parts += ["Not assessed", "Spread", "Timing", "Joined c+A+oak.", "Surveillance", "Reports", "A detail."]
    parts += ["Provenance", "pests.csv", study.summary["inputs"][1]["sha256"], "[steps.after]"]
    assert re.search(".*".join(map(re.escape, parts)), study.dossier, re.DOTALL)
    assert set(re.findall(r'href="([^"]*)"', study.dossier)) <= {
        f"#{i}" for i in re.findall(r' id="(.*?)"', study.dossier)
    }
    assert str(study.path) not in study.dossier


MIXED = """
[pests]
names = ["Here already"]
ranking = "@list"
top = 1
[steps.list]
command = "rank list"
records = "records.csv"
region = "R3"
[steps.fit]
JOIN
only = "named"
words = "fitted"
[steps.plan]
JOIN
files = "@fit"
[steps.assume]
JOIN
only = "ranked"
[steps.both]
JOIN
words = "{pest}"
"""


def test_named_and_ranked_pests_each_get_their_own_steps(study):
    write_records(study)
    ran = study.ran(MIXED, report=False)
    named, top = study.summary["pests"]
    steps = {named["folder"]: ["fit", "plan", "both"], top["folder"]: ["assume", "both"]}
    assert ran == ["list", *(f"pests/{pest}/{step}" for pest in steps for step in steps[pest])]
    assert named["entry"].startswith("It has no rank")
    assert top["entry"].startswith("Ranked 1 ")
    assert "could not be made" not in study.dossier
    study.run(MIXED.replace("Here already", top["name"].upper()), report=False)
    assert (len(study.summary["pests"]), len(study.summary["steps"])) == (1, 5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('only = "named"', 'only = ["here"]', 'only should be "named" or "ranked"'),
        ('names = ["Here already"]', "", "no pest is named"),
        ('ranking = "@list"\ntop = 1', "", "no ranking gives pests"),
        ('files = "@fit"', 'files = ["@fit", "@assume"]', "[steps.plan] would be only for named pests and only for"),
    ],
)
def test_a_step_that_no_pest_would_get_is_refused(study, old, new, message):
    write_records(study)
    assert message in study.faults(MIXED.replace(old, new))


def test_many_pests_get_a_table_in_place_of_their_findings_in_brief(study):
    for count in (6, 7):
        study.run(f'[pests]\nnames = {json.dumps(list("ABCDEFG"[:count]))}\n[steps.a]\nJOIN\nwords = "{{pest}}"')
        first_page = study.dossier.partition("<main>")[2].partition("</header>")[0]
        assert ("Joined F." in first_page, "<table" in first_page) == (count == 6, count == 7)
