"""Past runs, and each run's progress, report and downloads."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, StreamingResponse

from propagule.errors import InputError
from propagule.files.output import REPORT
from propagule.study.writing import step_lines
from propagule.web import catalogue
from propagule.web.form_pages import TheJobs, faults_of
from propagule.web.runs import Run
from propagule.web.shell import TheWorkspace, page
from propagule.web.worker import Step
from propagule.web.workspace import Workspace

router = APIRouter()
# No script runs in a report. It keeps its origin only so that the page around it can measure its height.
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; base-uri 'none'; "
    "frame-ancestors 'self'; sandbox allow-same-origin allow-modals"
)


@router.get("/runs")
def past_runs(request: Request, workspace: TheWorkspace) -> Response:
    return page(request, "runs.html", runs=workspace.runs.all(), unreadable=workspace.runs.unreadable())


@router.get("/runs/{run_id}")
def show_run(request: Request, workspace: TheWorkspace, run_id: str) -> Response:
    run = workspace.runs.get(run_id)
    files = _result_files(run, workspace)
    tools = request.app.state.tools if files else []
    return page(
        request,
        "run.html",
        run=run,
        sizes={name: place.stat().st_size for name, place in files.items()},
        has_report=REPORT in files,
        viewers={tool.title: link for tool in tools if (link := tool.link(workspace, run))},
        sequels=list(catalogue.sequels(run, list(files))) if files else [],
        faults=faults_of(run.message, run.command, run.settings) if run.status == "refused" else [],
        repeat=_repeat(run),
        users=workspace.runs.using(run),
    )


@router.get("/runs/{run_id}/report")
def report(workspace: TheWorkspace, run_id: str) -> FileResponse:
    place = workspace.file(f"{workspace.runs.get(run_id).folder}/{REPORT}")
    return FileResponse(place, media_type="text/html", headers={"Content-Security-Policy": _REPORT_POLICY})


@router.get("/runs/{run_id}/results.zip")
def all_results(workspace: TheWorkspace, run_id: str) -> StreamingResponse:
    run = workspace.runs.get(run_id)

    def zipped() -> Iterator[bytes]:
        with tempfile.TemporaryFile() as stream:
            with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for name, place in _result_files(run, workspace).items():
                    archive.write(place, f"{run.id}/{name}")
            stream.seek(0)
            yield from iter(lambda: stream.read(2**20), b"")

    disposition = {"Content-Disposition": f'attachment; filename="{run.id}.zip"'}
    return StreamingResponse(zipped(), media_type="application/zip", headers=disposition)


@router.get("/api/runs/{run_id}")
def news(workspace: TheWorkspace, jobs: TheJobs, run_id: str) -> dict[str, Any]:
    run, job = workspace.runs.get(run_id), jobs.running.get(run_id)
    return {
        "status": run.status,
        "progress": job.progress if job else {"label": "Working"},
        "faults": faults_of(run.message, run.command, run.settings) if run.status == "refused" else [],
    }


@router.post("/api/runs/{run_id}/cancel")
def cancel(jobs: TheJobs, run_id: str) -> dict[str, str]:
    jobs.cancel(run_id)
    return {}


@router.post("/api/runs/{run_id}/delete")
def delete(workspace: TheWorkspace, run_id: str) -> dict[str, str]:
    run = workspace.runs.get(run_id)
    if busy := next((each for each in (run, *workspace.runs.using(run)) if each.status == "running"), None):
        raise InputError(f"Run {busy.number} still needs these files. Wait for it, or cancel it.")
    for name in (run.folder, Step(run.command, run.settings, run.folder).copies.as_posix()):
        if (place := workspace.path(name)).exists():
            shutil.rmtree(place)
    workspace.runs.forget(run)
    return {}


def _result_files(run: Run, workspace: Workspace) -> dict[str, Path]:
    """The report first. The user may have moved some of them since."""
    files = {}
    for name in sorted(workspace.runs.summary(run).get("files", []), key=lambda name: name != REPORT):
        try:
            files[name] = workspace.file(f"{run.folder}/{name}")
        except InputError:
            continue
    return files


def _repeat(run: Run) -> dict[str, str]:
    """The command line and the study's lines, both for use in the workspace's folder."""
    step = Step(run.command, run.settings, run.folder, run.renames)
    try:
        given = step.with_copies(step.copies) if run.renames else run.settings
        command = catalogue.find_command(run.command)
        settings = command.settings.parse(given)
    except InputError:
        # A run of another release, or a record that was edited.
        return {}
    words = ["propagule", *run.command.split()]
    for name in (name for name in settings.fields() if name in given and getattr(settings, name) is not None):
        value, own = getattr(settings, name), list(settings.arguments([name]))
        if isinstance(value, bool) and value == settings.fields()[name].default:
            continue
        # A value such as -43.5,172 would be taken for a flag.
        words += ["=".join(own)] if len(own) == 2 and own[1].startswith("-") else own
    words += ["--out", f"repeats/{run.id}"]
    line = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    # On a command line, a comma always parts the items of a list.
    fits = not any("," in str(item) for _, value in settings if isinstance(value, tuple) for item in value)
    return {"line": line if fits else "", "study": step_lines(command, settings, given)}
