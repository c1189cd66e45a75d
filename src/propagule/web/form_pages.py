"""The home page, and each command's form with the calls that it makes."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from propagule.errors import InputError
from propagule.files.output import REPORT, SUMMARY
from propagule.web import catalogue
from propagule.web.examples import FOLDER, example_steps
from propagule.web.forms import checked, fields_of, place_faults
from propagule.web.jobs import Jobs
from propagule.web.runs import takes_from
from propagule.web.shell import TheWorkspace, page
from propagule.web.worker import Step
from propagule.web.workspace import Workspace

router = APIRouter()
_RECENT_RUNS = 4


def _jobs(request: Request) -> Jobs:
    jobs: Jobs = request.app.state.jobs
    return jobs


TheJobs = Annotated[Jobs, Depends(_jobs)]


class Filled(BaseModel):
    command: str
    settings: dict[str, Any]
    renames: dict[str, dict[str, str]] = {}

    def step(self) -> Step:
        slots = Step(self.command, self.settings).files
        renames = {slot: headings for slot, headings in self.renames.items() if headings and slot in slots}
        return Step(self.command, self.settings, renames=renames)


def faults_of(message: str, command: str, given: dict[str, Any]) -> list[dict[str, Any]]:
    return [asdict(fault) for fault in place_faults(message, catalogue.find_command(command).settings, given)]


@router.get("/")
def home(request: Request, workspace: TheWorkspace) -> Response:
    return page(request, "home.html", topics=catalogue.topics(), runs=workspace.runs.all()[:_RECENT_RUNS])


@router.get("/commands/{topic}/{verb}")
def form(request: Request, workspace: TheWorkspace, jobs: TheJobs, topic: str, verb: str) -> Response:
    """The query fills the form in: with settings by name, or with all those of the run `again`."""
    command = catalogue.find_command(f"{topic} {verb}")
    jobs.warm_up()
    query = dict(request.query_params)
    run = workspace.runs.get(query["again"]) if "again" in query else None
    content = {
        "command": command.name,
        "fields": [asdict(field) for field in fields_of(command.settings)],
        "settings": run.settings if run else query,
        "renames": run.renames if run else {},
        "faults": faults_of(run.message, command.name, run.settings) if run and run.status == "refused" else [],
    }
    files = inputs(workspace)
    return page(request, "form.html", command=command, topic=catalogue.Topic(topic), content=content, files=files)


@router.get("/api/files")
def inputs(workspace: TheWorkspace) -> list[dict[str, Any]]:
    """What can be chosen as an input, in groups: the user's files, and then each run's results."""
    own = [name for name in workspace.files() if not name.startswith(("runs/", "matched/", "scouting/"))]
    folders = dict.fromkeys(str(PurePosixPath(name).parent) for name in own if "/" in name)
    groups: list[dict[str, Any]] = [{"label": "Files in the workbench", "files": own, "folders": [], "made_by": None}]
    for run in workspace.runs.all():
        if files := workspace.runs.summary(run).get("files"):
            names = [f"{run.folder}/{name}" for name in files if name not in (REPORT, SUMMARY)]
            label = f"Run {run.number}: {run.command}, {run.started:%d %b %H:%M}"
            groups.append({"label": label, "files": names, "folders": [run.folder], "made_by": run.command})
    return [*groups, {"label": "Folders", "files": [], "folders": list(folders), "made_by": None}]


@router.post("/api/tables")
def look_at_tables(filled: Filled, jobs: TheJobs) -> dict[str, Any]:
    tables, refusal = jobs.look_at_tables(filled.step())
    return {"tables": tables, "faults": faults_of(refusal, filled.command, filled.settings)}


@router.post("/api/runs")
def start(filled: Filled, workspace: TheWorkspace, jobs: TheJobs) -> Response:
    step = filled.step()
    try:
        checked(catalogue.find_command(step.command).settings, step.given, workspace)
    except InputError as error:
        return JSONResponse(
            {"message": str(error), "faults": faults_of(str(error), step.command, filled.settings)}, 400
        )
    return JSONResponse({"id": jobs.start(step, example=_is_simulated(step, workspace)).id})


def _is_simulated(step: Step, workspace: Workspace) -> bool:
    """Whatever builds on the example data is simulated too."""
    folders = [FOLDER, *(run.folder for run in workspace.runs.all() if run.example)]
    return any(takes_from(step.given, folder) for folder in folders)


@router.post("/api/examples/{name}")
def start_example(name: str, workspace: TheWorkspace, jobs: TheJobs) -> dict[str, str]:
    jobs.warm_up()
    *earlier, step = example_steps(name, workspace)
    return {"id": jobs.start(step, after=earlier, example=True).id}
