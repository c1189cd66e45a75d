"""The live network: enter findings, watch the beliefs move, edit tables and save a copy.

The page holds the findings and the edits, and sends them with each request. The server keeps only a cache.
"""

from __future__ import annotations

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, JSONResponse

from propagule.web.chooser import Chooser, address_of
from propagule.web.live_network.asking import About, AboutCase, AboutCopy, AboutNode, AboutTarget
from propagule.web.runs import Run
from propagule.web.shell import TheWorkspace, Tool, page
from propagule.web.workspace import Workspace

router = APIRouter()
_MAKERS = {"Learn one from cases": "network learn", "Build one from judgements": "network elicit"}


@router.get("/network")
def show(request: Request, workspace: TheWorkspace, file: str = "") -> HTMLResponse:
    from propagule.network.formats import FORMATS

    def view() -> HTMLResponse:
        from propagule.network.inference import expect_many_queries
        from propagule.web.live_network.drawing import page_context

        expect_many_queries()
        return page(request, "live_network.html", **page_context(About(file=file).draft(workspace).network, file))

    return Chooser("a network", _networks, _MAKERS, accept=list(FORMATS)).open(request, TOOL, file, view)


@router.post("/api/network/nodes")
def node_names(workspace: TheWorkspace, about: About) -> dict[str, tuple[str, ...]]:
    """Each node's states, for a command's form to suggest."""
    return {node.name: node.states for node in about.draft(workspace).network}


@router.post("/api/network/beliefs")
def beliefs(workspace: TheWorkspace, about: AboutCase) -> JSONResponse:
    from propagule.web.live_network import answers

    network = about.draft(workspace).network
    return JSONResponse(answers.beliefs(network, dict(about.findings)))


@router.post("/api/network/sensitivity")
def sensitivity(workspace: TheWorkspace, about: AboutTarget) -> JSONResponse:
    from propagule.web.live_network import answers

    network = about.draft(workspace).network
    return JSONResponse(answers.sensitivity(network, dict(about.findings), about.target, about.state))


@router.post("/api/network/table")
def table(workspace: TheWorkspace, about: AboutNode) -> JSONResponse:
    """A node's table after the edits, or the faults of the last edit by row."""
    from propagule.network.authoring.editing import RowFaults
    from propagule.web.live_network import answers

    try:
        return JSONResponse(answers.table(about.draft(workspace), about.node))
    except RowFaults as error:
        return JSONResponse({"message": str(error), "rows": error.by_row}, 400)


@router.post("/api/network/copy")
def save_copy(workspace: TheWorkspace, about: AboutCopy) -> dict[str, Any]:
    from propagule.web.live_network import answers

    text, notes = answers.copy(about.draft(workspace), about.format)
    name = workspace.save(f"{about.name.removesuffix(f'.{about.format}')}.{about.format}", text.encode())
    return {"file": name, "notes": notes}


def _networks(workspace: Workspace) -> dict[str, str]:
    from propagule.network.formats import FORMATS

    names = workspace.files(*FORMATS, "model.json")
    # Studies and maps are TOML too, and GIS programs leave XML beside their layers.
    marks = {"toml": b"nodes", "xml": b"<BIF"}

    def fits(name: str) -> bool:
        with workspace.file(name).open("rb") as file:
            return marks.get(name.rpartition(".")[2].lower(), b"") in file.read(2**16)

    return dict.fromkeys(filter(fits, names), "")


def _link(workspace: Workspace, run: Run) -> str | None:
    names = [f"{run.folder}/network.toml", f"{run.folder}/model.json"]
    if run.command.startswith("network") and (given := run.settings.get("network")):
        names += [given, f"{given}/network.toml", f"{given}/model.json"]
    return next(filter(None, (address_of(TOOL, workspace, name) for name in names)), None)


TOOL = Tool(
    "Live network",
    "/network",
    "Click a state to enter a finding, and watch every belief move. Edit a table or its scores, and save a copy.",
    router,
    _link,
)
