import pytest

from propagule.web import live_network, maps, scouting


@pytest.mark.parametrize(
    ("tool", "command", "settings", "file"),
    [
        (scouting.TOOL, "monitor design", {}, "{folder}/plan.json"),
        (live_network.TOOL, "network learn", {}, "{folder}/network.toml"),
        (live_network.TOOL, "network show", {"network": "a.dne"}, "a.dne"),
        (maps.TOOL, "spread forecast", {}, "{folder}/summary.json"),
    ],
)
def test_a_run_opens_in_its_tool(server, tool, command, settings, file):
    workspace = server.workspace
    run = workspace.runs.begin(command, settings)
    workspace.path(run.folder).mkdir()
    assert tool.link(workspace, run) is None
    workspace.path(name := file.format(folder=run.folder)).touch()
    assert tool.link(workspace, run) == f"{tool.address}?file={name.replace('/', '%2F')}"
