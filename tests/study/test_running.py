import json
import shutil
import subprocess
import sys

import pytest

from propagule import InputError
from propagule.cli import main
from propagule.files.output import locked
from propagule.study import records

CHAIN = """
[steps.last]
JOIN
files = "@middle/joined.txt"
[steps.middle]
JOIN
files = "@first"
[steps.first]
JOIN
files = "data/a.txt"
[steps.apart]
JOIN
files = "folder"
share = 0.25
"""
ALL = ["first", "middle", "last", "apart"]


@pytest.fixture
def chain(study):
    for name, text in {"data/a.txt": "a\nsee b.txt", "data/b.txt": "b", "folder/c.txt": "c"}.items():
        study.write(name, text)
    assert study.ran(CHAIN) == ALL
    return study


def test_steps_run_in_order_and_once(chain):
    assert chain.result("last")["words"] == ["a+b"]
    assert chain.ran() == []


@pytest.mark.parametrize(
    ("name", "text", "again"),
    [
        ("data/a.txt", "a\nsee b.txt", []),
        ("data/a.txt", "A\nsee b.txt", ALL[:3]),
        ("data/b.txt", "B", ALL[:3]),
        ("data/b.txt", "b and words that change no result", ["first"]),
        ("data/other.txt", "x", []),
        ("folder/new.txt", "x", ["apart"]),
        ("folder/c.txt", "C", ["apart"]),
        ("study.toml", CHAIN.replace("0.25", "0.3"), ["apart"]),
        ("study.toml", CHAIN.replace("0.25", '"0.250" # the same\nheading = "New"'), []),
    ],
)
def test_only_what_changed_runs_again(chain, name, text, again):
    chain.write(name, text)
    assert chain.ran() == again
    assert chain.ran() == []


def test_a_shapefiles_side_files_count(study):
    study.write("farms.shp", "x")
    study.write("farms.dbf", "1")
    study.ran('[steps.a]\nJOIN\nfiles = "farms.shp"')
    for name in ("farms.dbf", "farms.PRJ"):
        study.write(name, "22")
        assert study.ran() == ["a"]
        assert study.summary["steps"][0]["reason"] == f"{name} changed"


def test_a_new_version_runs_everything(chain, monkeypatch):
    monkeypatch.setattr(records, "__version__", "99")
    assert chain.ran() == ALL


def test_an_input_saved_while_its_step_ran_is_read_again(study):
    study.write("a.txt", "see b.txt")
    study.write("b.txt", "edit")
    assert study.ran('[steps.a]\nJOIN\nfiles = "a.txt"') == ["a"] == study.ran()
    assert study.result("a")["words"] == ["edited"]


def test_a_moved_study_is_up_to_date_and_follows_its_own_files(chain, tmp_path):
    chain.path = shutil.copytree(chain.path, tmp_path / "elsewhere/copy")
    assert chain.ran() == []
    chain.write("data/b.txt", "B")
    assert chain.ran() == ALL[:3]


@pytest.mark.parametrize(
    "name", ["middle/joined.txt", "middle/summary.json", "middle/report.html", ".records/middle.json"]
)
@pytest.mark.parametrize("harm", ["deleted", "damaged"])
def test_lost_results_are_made_again(chain, name, harm):
    path = chain.path / "results" / name
    path.unlink() if harm == "deleted" else path.write_text("my notes")
    assert chain.ran() == ["middle"]
    if harm == "damaged" and name.startswith("middle"):
        assert (chain.path / "results/set-aside/middle-1" / path.name).read_text() == "my notes"


def test_a_folder_of_the_users_own_is_never_replaced(study):
    study.write("results/a/notes.txt", "mine")
    assert study.run("[steps.a]\nJOIN") == {"a": "failed"}
    assert (study.path / "results/a/notes.txt").read_text() == "mine"
    study.write("other/summary.json", "mine")
    with pytest.raises(InputError, match="no study wrote"):
        study.run(out=study.path / "other")


def test_reports_are_made_when_first_wanted(study):
    assert study.ran("[steps.a]\nJOIN", report=False) == ["a"] == study.ran()
    assert study.ran(report=False) == []


@pytest.mark.parametrize(("word", "status", "said"), [("refuse", 2, "No good. Try `share`."), ("crash", 1, "KeyError")])
def test_a_failed_step_keeps_the_finished_and_lets_others_run(chain, capsys, word, status, said):
    chain.write("study.toml", CHAIN.replace('"@first"', f'"@first"\nwords = "{word}"').replace("0.25", "0.3"))
    assert main(["run", str(chain.path / "study.toml"), "--workers", "1", "--json"]) == status
    printed = capsys.readouterr()
    assert [step["status"] for step in json.loads(printed.out)["steps"]] == ["up to date", "failed", "blocked", "done"]
    assert said in printed.err
    assert "This dossier is incomplete" in chain.dossier
    assert chain.dossier.count("holds an earlier result") == 2
    assert chain.dossier.count("<article") == 2
    assert chain.ran(CHAIN) == ["apart"]


def test_a_file_that_a_step_did_not_write_is_named(chain):
    assert chain.run(CHAIN.replace("joined.txt", "joind.txt"))["last"] == "failed"
    assert 'Did you mean "joined.txt"?' in chain.summary["steps"][2]["reason"]


def test_an_interrupted_run_is_marked_and_resumes(chain):
    def interrupt(task, outcome):
        if task.step.name == "first":
            raise KeyboardInterrupt

    chain.write("data/b.txt", "B")
    with pytest.raises(KeyboardInterrupt):
        chain.run(tell=interrupt)
    assert "The run was stopped first" in chain.dossier
    assert chain.ran() == ["middle", "last"]


def test_a_second_run_into_one_folder_is_refused(chain):
    with locked(chain.path / "results/.records/lock"), pytest.raises(InputError, match="Another run is using"):
        chain.run()
    assert "Joined" in chain.dossier


@pytest.mark.parametrize(
    "name", ["", "a", "pests", "pests/x", ".records", ".records/lock", ".a.propagule-draft", ".a.propagule-earlier"]
)
def test_links_to_folders_lead_no_writing_outside(study, tmp_path, name):
    (outside := tmp_path / "outside").mkdir()
    link = study.path / "results" / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(outside)
    study.write("study.toml", '[pests]\nnames = ["x"]\n[steps.a]\nJOIN\n[steps.b]\nJOIN\nwords = "{pest}"')
    assert main(["run", str(study.path / "study.toml"), "--workers", "1"]) == (0 if "propagule" in name else 2)
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize(
    "name", ["dossier.html", ".dossier.html.propagule-draft", ".records/a.json", ".a.propagule-lock"]
)
def test_links_to_files_lead_no_writing_outside(study, tmp_path, name):
    (outside := tmp_path / "outside.txt").write_text("mine")
    (study.path / "results/.records").mkdir(parents=True)
    (study.path / "results" / name).symlink_to(outside)
    study.run("[steps.a]\nJOIN")
    assert outside.read_text() == "mine"


def test_a_result_cannot_be_named_out_of_its_folder(study):
    assert study.run('[steps.a]\nJOIN\nname = "../../x.txt"') == {"a": "failed"}
    assert not (study.path / "x.txt").exists()


def test_a_killed_run_resumes_on_two_processes(study):
    size = 'command = "monitor survey-size"\ndesign_prevalence = '
    study.write("study.toml", "".join(f"[steps.s{n}]\n{size}0.0{n}\n" for n in range(1, 5)))
    killed_in_mid_write = (
        "import os, sys; from propagule.cli import main; from propagule.commands import base; write = base._write;"
        "base._write = lambda path, text: os._exit(9) if '.s2.' in str(path) else write(path, text); main(sys.argv[1:])"
    )
    words = ["run", study.path / "study.toml", "--workers", "1", "--no-report"]
    assert subprocess.run([sys.executable, "-c", killed_in_mid_write, *words], check=False).returncode == 9
    assert (study.path / "results/.s2.propagule-draft").exists()
    assert study.ran(workers=2, report=False) == ["s2", "s3", "s4"]
    assert [path.name for path in study.path.glob("results/.*")] == [".records"]
    # The least n with 1 - (1 - p)^n of at least 0.95.
    assert [study.result(f"s{n}")["n"] for n in range(1, 5)] == [299, 149, 99, 74]
