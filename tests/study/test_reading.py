import tomllib
from pathlib import Path

import pytest

from propagule.cli import main
from propagule.commands import TOPICS, commands_of
from propagule.study.reading import OWN_KEYS, read_study
from propagule.study.writing import step_lines


def test_every_fault_is_listed_at_once(study):
    study.write("data/records.csv", "region,species\n")
    faults = study.faults("""
        titel = "x"
        [steps.ranking]
        command = "rank list"
        records = "data/record.csv"
        regoin = "A"
        top = 0
        [steps.model]
        command = "flight fitt"
        [steps.forecast]
        command = "flight predict"
        model = "@modle"
        [steps.a]
        JOIN
        files = "@b"
        [steps.b]
        JOIN
        files = ["@c/joined.txt"]
        [steps.c]
        JOIN
        files = "@a"
        [steps.d]
        JOIN
        files = "@d"
        section = "sprad"
    """).splitlines()
    expected = [
        '"titel" is not a known key. Did you mean "title"?',
        'no setting "regoin". Did you mean "region"?',
        'no command "flight fitt". Did you mean "flight fit"?',
        'no step "modle". Did you mean "model"?',
        'no file data/record.csv. Did you mean "records.csv"?',
        '[steps.ranking] top is "0"',
        "[steps.forecast] weather is missing",
        "a needs b, which needs c, which needs a",
        "d needs d",
        'Did you mean "spread"?',
    ]
    assert [sum(part in fault for fault in faults) for part in expected] == [1] * len(faults)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "there are no steps"),
        ("[steps.a\nJOIN", "line 1"),
        ("[a]\nJOIN", "Head it [steps.a]"),
        ("[[steps]]\nJOIN", "there are no steps"),
        ("[steps]\nJOIN", "is not a step"),
        ("[steps.a]\nshare = 0.1", "has no command"),
        ('[steps.a]\ncommand = "run"', 'no command "run"'),
        ('[steps.a]\ncommand = "base run"', 'no command "base run"'),
        ('[steps."../a"]\nJOIN', "cannot name a step"),
        ("[steps.pests]\nJOIN", "reserved"),
        ("[steps.a]\nJOIN\n[steps.A]\nJOIN", "almost like another"),
        ("[steps.a]\nJOIN\nshare = true", 'share is "true"'),
        ("[steps.a]\nJOIN\nshare = nan", "finite"),
        ("[steps.a]\nJOIN\nshare = [0.1]", "one value"),
        ("[steps.a]\nJOIN\ngroups = 3", "NAME = "),
        ("[steps.a]\nJOIN\nwords = [[[[[[1]]]]]]", "too many brackets"),
        ('[steps.a]\nJOIN\nfiles = [""]', "no file is named"),
        ('[steps.a]\nJOIN\nfiles = "a\\u0000b"', "files: "),
        (f'[steps.a]\nJOIN\nfiles = "{"x" * 5000}"', "files: "),
        ('[steps.a]\nJOIN\n[steps.b]\nJOIN\nfiles = "@a/../../x"', "is not in the folder"),
        ('[steps.a]\nJOIN\n[steps.b]\nJOIN\nfiles = "results/a/joined.txt"', 'Write "@a/joined.txt"'),
        ('[steps.a]\nJOIN\nwords = "{pest}"', "needs a [pests] section"),
        ('[pests]\nnames = ["x"]\n[steps.a]\nJOIN', "no step depends on the pest"),
        ('[pests]\nnames = ["x", "X"]\n[steps.a]\nJOIN\nwords = "{pest}"', "more than once"),
        ('[pests]\nnames = ["x"]\n[steps.a]\nJOIN\nwords = "{pest.__class__}"', "names no table"),
        ('[pests]\nnames = ["x"]\n[steps.a]\nJOIN\nfiles = "{pest}.txt"', "for x: files: there is no file x.txt"),
        ('[pests]\ntabel = "x"\n[steps.a]\nJOIN', 'Did you mean "table"?'),
        ('[pests]\nranking = "@a"\n[steps.a]\nJOIN', "Name a `rank list` step"),
        ('[pests]\nranking = "@a"\n[steps.a]\ncommand = "rank list"\nrecords = "{pest}"', "circle"),
        ('scheduler = "x"\n[steps.a]\nJOIN', "scheduler is not for a study file"),
        ('[steps.a]\nJOIN\nscheduler = "x"', "scheduler is not for a study file"),
        ('[steps.a]\nJOIN\nout = ".."', "out is not for a study file"),
        ('[steps.a]\ncommand = "network convert"\nnetwork = "study.toml"\nfile = "../x.dne"', "only in its own folder"),
    ],
)
def test_bad_files_are_refused_before_anything_is_written(study, text, message):
    assert message in study.faults(text)


def test_each_pests_values_are_checked(study):
    study.write("pests.csv", "Pest,Share,Notes\nA,0.1,\nB,7,\nC,7,\n")
    faults = study.faults(
        '[pests]\ntable = "pests.csv"\n[steps.a]\nJOIN\nshare = "{share}"\n[steps.b]\nJOIN\nname = "{nots}"'
    )
    assert 'for B and C: share is "7"' in faults
    assert 'no such column. Did you mean "Notes"?' in faults


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(study, encoding):
    study.write("données/été.txt", "x")
    text = "title = \"Mouche méditerranéenne, été\"\r\n[steps.a]\r\ncommand = 'test join'\r\nfiles = 'données\\été.txt'"
    (study.path / "study.toml").write_bytes(text.encode(encoding))
    assert study.ran() == ["a"]
    assert study.summary["title"] == "Mouche méditerranéenne, été"


@pytest.mark.parametrize("topic", TOPICS)
def test_no_setting_is_hidden_by_a_steps_own_keys(topic):
    for command in commands_of(topic).values():
        assert not {*OWN_KEYS, "scheduler", "out"} & set(command.settings.model_fields), command.name


def test_written_lines_read_back_as_the_same_settings(study):
    for name in ("net.toml", "@rain {1}.tif", "a,b.geojson"):
        study.write(name, "")
    command = commands_of("riskmap")["apply"]
    given = {"network": study.path / "net.toml", "layer": [f"Rain={study.path}/@rain {{1}}.tif"], "target": '@"{pest}"'}
    given |= {"outlines": [study.path / "a,b.geojson"], "constant": ["Wet=1"], "values": "1,2.5"}
    settings = command.settings.parse(given)
    study.write("study.toml", step_lines(command, settings, [*given, "workers"], name="map", folder=study.path))
    read = read_study(study.path / "study.toml")
    assert read.steps["map"].settings(read.layout, {}, None) == settings


def test_written_lines_refer_to_other_steps():
    command, given = commands_of("flight")["predict"], {"model": "runs/1", "weather": "runs/2/hours.csv"}
    lines = step_lines(
        command, command.settings.parse(given), given, results={Path("runs/1"): "a", Path("runs/2"): "b"}
    )
    assert list(tomllib.loads(lines)["steps"]["flight-predict"].values()) == ["flight predict", "@a", "@b/hours.csv"]


def test_check_lists_the_order_and_writes_nothing(study, capsys):
    study.write("study.toml", '[steps.b]\nJOIN\nfiles = "@a"\n[steps.a]\nJOIN')
    assert main(["run", str(study.path / "study.toml"), "--check"]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == ["  a: test join", "  b: test join, after a"]
    assert [path.name for path in study.path.iterdir()] == ["study.toml"]
