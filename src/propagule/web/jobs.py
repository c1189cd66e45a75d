"""Each job has a process of its own, so that it can be stopped at once and its crash harms nothing else."""

from __future__ import annotations

import multiprocessing
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from propagule.errors import InputError
from propagule.web.runs import Run, Status
from propagule.web.worker import Step, end_helpers, work
from propagule.web.workspace import Workspace

MOST_AT_ONCE = 6
_ENDINGS = ("done", "refused", "failed")
_CRASHED = "Its process ended without warning, perhaps for want of memory."
_INTERRUPTED = "The workbench was closed before the run had finished."
# A command may check a table further, or read it again, just after it first reads it.
_SECONDS_AFTER_READING = 0.3
_SECONDS_TO_REACH_TABLES = 10


class Worker:
    """A process that loads its libraries while it waits for its one task."""

    def __init__(self, root: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._scratch = Path(tempfile.mkdtemp(prefix="propagule-"))
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=work, args=(theirs, root, self._scratch))
        self.process.start()
        theirs.close()

    def give(self, steps: Sequence[Step]) -> None:
        # If it has died, `news` says so.
        with suppress(OSError):
            self._pipe.send(steps)

    def news(self, seconds: float | None = None) -> tuple[str, Any]:
        """Its next news. Silence for `seconds` counts as the end."""
        try:
            kind, content = self._pipe.recv() if self._pipe.poll(seconds) else ("done", "")
        except (EOFError, OSError):
            return "failed", _CRASHED
        return kind, content

    def kill(self) -> None:
        if self.process.is_alive():
            end_helpers(self.process.pid)
            self.process.kill()

    def close(self, *, patience: float = 0) -> None:
        self.process.join(patience)
        self.kill()
        self.process.join()
        self._pipe.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


@dataclass
class Job:
    worker: Worker
    thread: threading.Thread
    progress: dict[str, Any] = field(default_factory=lambda: {"label": "Starting"})
    stopped: tuple[Status, str] | None = None


class Jobs:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._runs = workspace, workspace.runs
        self._lock = threading.RLock()
        self._closed = False
        self._spare: Worker | None = None
        self._looking: Worker | None = None
        self.running: dict[str, Job] = {}
        for run in self._runs.all():
            if run.status == "running":
                self._end(run, "failed", _INTERRUPTED)

    def warm_up(self) -> None:
        """Have a process ready, so that a small job does not wait for Python to start."""
        with self._lock:
            if self._closed:
                raise InputError("The workbench is closing.")
            if self._spare and not self._spare.process.is_alive():
                self._spare.close()
                self._spare = None
            self._spare = self._spare or Worker(self._workspace.root)

    def start(self, step: Step, *, after: Sequence[Step] = (), example: bool = False) -> Run:
        """Run a step, once those that it builds on are done."""
        with self._lock:
            if len(self.running) >= MOST_AT_ONCE:
                raise InputError(f"{MOST_AT_ONCE} runs are going on. Wait for one, or cancel one under Past runs.")
            self._stop_looking()
            run = self._runs.begin(step.command, step.given, renames=step.renames, example=example)
            job = self.running[run.id] = Job(self._take(), threading.Thread(target=self._follow, args=(run,)))
            job.worker.give([*after, Step(step.command, step.given, run.folder, step.renames)])
            job.thread.start()
        return run

    def cancel(self, run_id: str) -> None:
        self._stop(run_id, ("cancelled", ""))

    def look_at_tables(self, step: Step) -> tuple[dict[str, Any], str]:
        """How the step's tables are read, by slot, and its refusal if it makes one. A newer look ends an older."""
        with self._lock:
            self._stop_looking()
            worker = self._looking = self._take()
            worker.give([step])
            self.warm_up()
        tables: dict[str, Any] = {}
        began, unread, seconds = time.monotonic(), set[str](), None
        while (news := worker.news(seconds))[0] not in _ENDINGS:
            kind, content = news
            if kind == "awaited":
                # Some tables are read only late in a long run, and some in a way that cannot be watched.
                unread, seconds = set(content), _SECONDS_TO_REACH_TABLES + 3 * (time.monotonic() - began)
            else:
                tables |= content
                # After a table that is refused, the command's own words are still to come.
                if kind == "read" and not (unread := unread - set(content)):
                    seconds = _SECONDS_AFTER_READING
        worker.close()
        return tables, news[1] if news[0] == "refused" else ""

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop_looking()
            if self._spare:
                self._spare.close()
        for run_id in list(self.running):
            self._stop(run_id, ("failed", _INTERRUPTED))

    def _take(self) -> Worker:
        self.warm_up()
        worker, self._spare = self._spare, None
        assert worker is not None
        return worker

    def _stop_looking(self) -> None:
        if self._looking:
            self._looking.kill()

    def _stop(self, run_id: str, outcome: tuple[Status, str]) -> None:
        if job := self.running.get(run_id):
            job.stopped = outcome
            job.worker.kill()
            job.thread.join()

    def _follow(self, run: Run) -> None:
        job = self.running[run.id]
        while (news := job.worker.news())[0] not in _ENDINGS:
            job.progress = news[1]
        status: Any = news[0]
        # One that failed is still printing its traceback.
        job.worker.close(patience=1 if status == "failed" else 0)
        try:
            self._end(run, *(job.stopped or (status, news[1])))
        finally:
            del self.running[run.id]

    def _end(self, run: Run, status: Status, message: str) -> None:
        self._runs.clear_drafts(run)
        # Results appear whole or not at all, so they count even if the process was stopped just afterwards.
        if summary := self._runs.summary(run):
            status, message = "done", str(summary.get("answer", ""))
        self._runs.end(run, status, message)
