import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from propagule import InputError
from propagule.files.output import check_destination, listed_files, result_folder, write_csv


def write_result(folder, text, command="flight fit", **extra):
    with result_folder(folder, command=command) as draft:
        (draft / "table.csv").write_text(text)
        summary = {"tool": "propagule", "command": command, "files": listed_files(draft), **extra}
        (draft / "summary.json").write_text(json.dumps(summary))


def test_an_earlier_result_is_replaced_without_leftovers(tmp_path):
    write_result(tmp_path / "out", "first")
    write_result(tmp_path / "out", "second")
    assert (tmp_path / "out/table.csv").read_text() == "second"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_failure_while_writing_leaves_the_earlier_result(tmp_path):
    write_result(tmp_path / "out", "first")
    with pytest.raises(TypeError):
        write_result(tmp_path / "out", "second", not_json=object())
    assert (tmp_path / "out/table.csv").read_text() == "first"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("name", ["notes.txt", "summary.json", "photos/trap.jpg"])
def test_the_users_own_files_are_never_replaced(tmp_path, name):
    write_result(tmp_path / "out", "first")
    own = tmp_path / "out" / name
    own.parent.mkdir(exist_ok=True)
    own.write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        write_result(tmp_path / "out", "second")
    assert own.read_text() == "mine"


def test_a_result_file_that_the_user_edited_is_kept(tmp_path):
    write_result(tmp_path / "out", "first")
    a_minute_later = time.time() + 60
    os.utime(tmp_path / "out/table.csv", (a_minute_later, a_minute_later))
    with pytest.raises(InputError, match=r"edited.*table\.csv"):
        write_result(tmp_path / "out", "second")


def test_inputs_and_saved_models_are_kept(tmp_path):
    write_result(tmp_path / "out", "first", stores_model=True)
    with pytest.raises(InputError, match="would replace the input"):
        check_destination(tmp_path / "out", command="flight fit", inputs=[tmp_path / "out/table.csv"])
    with pytest.raises(InputError, match="holds what `flight fit` saved"):
        check_destination(tmp_path / "out", command="flight validate")


def test_text_cannot_become_a_formula(tmp_path):
    write_csv(pl.DataFrame({"=name": ["=1+1", "-8.5", "@x", "-2+3", "plain", None]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines() == ["'=name", "'=1+1", "-8.5", "'@x", "'-2+3", "plain", ""]


def test_runs_into_one_folder_take_turns(tmp_path):
    def write(number):
        check_destination(tmp_path / "out", command="flight fit")
        write_result(tmp_path / "out", str(number), number=number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(40)))
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (tmp_path / "out/table.csv").read_text() == str(summary["number"])
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_run_killed_between_two_renames_loses_nothing(tmp_path):
    write_result(tmp_path / "out", "first")
    (tmp_path / "out").rename(tmp_path / ".out.propagule-earlier")
    (tmp_path / ".out.propagule-draft/half").mkdir(parents=True)
    (tmp_path / ".out.propagule-lock").touch()
    with pytest.raises(TypeError):
        write_result(tmp_path / "out", "second", not_json=object())
    assert (tmp_path / "out/table.csv").read_text() == "first"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_process_killed_while_it_writes_loses_nothing(tmp_path):
    write_result(tmp_path / "out", "first")
    script = """
import pathlib, sys
from propagule.files.output import result_folder
with result_folder(pathlib.Path(sys.argv[1]), command="flight fit") as draft:
    (draft / "table.csv").write_text("half")
    print("writing", flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "out"], text=True, **pipes) as process:
        assert process.stdout.readline() == "writing\n"
        process.kill()
        process.wait()
    assert (tmp_path / "out/table.csv").read_text() == "first"
    write_result(tmp_path / "out", "second")
    assert (tmp_path / "out/table.csv").read_text() == "second"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
