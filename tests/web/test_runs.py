"""Records of runs, and the lines that repeat them."""

import html
import re
import shlex
import tomllib

import pytest

from propagule.cli import build_parser
from propagule.web.catalogue import find_command


def shown(client, run, name):
    found = re.search(rf'<pre id="{name}">(.*?)</pre>', client.get(f"/runs/{run.id}").text, re.DOTALL)
    return found and html.unescape(found[1])


@pytest.mark.parametrize(
    ("command", "given"),
    [
        ("network query", {"network": "my net.dne", "likelihood": ["Temp=0.2,0.8"], "evidence": ["Rain=[5,20]"]}),
        ("riskmap layer", {"file": "a.shp", "bounds": "-43.5,1,2,3", "points": ["Port=-43.5,17"], "add": "-273.15"}),
        ("flight envelopes", {"hours": "h.csv", "count": "a, b", "edges": ["wind=0,0.5,1"]}),
        ("monitor degree-days", {"weather": "w.csv", "unit": "C", "lower": "10", "biofix": "2025-04-20"}),
        ("monitor design", {"threshold": "9", "k": "4.6", "method": "stbp", "clamp": False, "alpha": "5%"}),
    ],
)
def test_the_command_line_gives_the_same_settings(client, server, command, given):
    _, *words = shlex.split(shown(client, server.workspace.runs.begin(command, given), "command-line"))
    parsed = vars(build_parser(topics=words[:1]).parse_args(words))
    settings = find_command(command).settings
    assert settings.parse({name: value for name, value in parsed.items() if name[0] != "_"}) == settings.parse(given)


def test_no_command_is_shown_that_would_split_a_file_s_name(client, server):
    run = server.workspace.runs.begin("flight prepare", {"weather": ["Jan, Feb.csv"], "sites": "sites.csv"})
    assert shown(client, run, "command-line") is None
    assert tomllib.loads(shown(client, run, "study-lines"))["steps"]["flight-prepare"]["weather"] == ["Jan, Feb.csv"]


def test_a_record_that_cannot_be_read_is_explained(client, server):
    for _ in range(3):
        server.workspace.runs.begin("rank list", {})
    newer, damaged, _ = sorted((server.workspace.root / "runs/.records").iterdir())
    newer.write_text(newer.read_text().replace('"format_version": 1', '"format_version": 2'))
    damaged.write_text("[1]")
    listed = client.get("/runs").text
    assert "run 1-rank-list has format version 2" in listed
    assert "run 2-rank-list is damaged" in listed
    assert re.findall(r"Run \d", listed) == ["Run 3"]


def test_nothing_that_a_running_job_needs_is_deleted(client, server):
    runs = server.workspace.runs
    fit = runs.end(runs.begin("spread fit", {}), "done", "")
    forecast = runs.begin("spread forecast", {"fit": fit.folder})
    for run in (fit, forecast):
        assert "Run 2 still needs" in client.post(f"/api/runs/{run.id}/delete").json()["message"]
    assert len(runs.all()) == 2


def test_what_builds_on_an_example_is_called_simulated(server, finish):
    runs = server.workspace.runs
    example = runs.end(runs.begin("monitor design", {}, example=True), "done", "")
    server.workspace.path(example.folder).mkdir()
    assert runs.get(finish("monitor evaluate", plan=example.folder)["id"]).example
    assert not runs.get(finish("monitor survey-size", design_prevalence="1%")["id"]).example
