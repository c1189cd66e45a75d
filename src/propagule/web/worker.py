"""What a job's own process does: wait for one task, do it, and report through a pipe."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from propagule import progress
from propagule.commands.base import Output
from propagule.commands.settings import Settings
from propagule.errors import InputError
from propagule.files.columns import Column, ReadOptions
from propagule.web import confinement
from propagule.web.catalogue import find_command
from propagule.web.forms import checked, fields_of
from propagule.web.workspace import Workspace

if TYPE_CHECKING:
    from propagule.files.tables import Table

T = TypeVar("T")
_LOADED_WHILE_IDLE = ("propagule.files.tables", "chardet", "propagule.report.page", "scipy.special")
_TEXT_TABLES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq")
_SECONDS_BETWEEN_NEWS = 0.1


@dataclass(frozen=True)
class Step:
    command: str
    given: Mapping[str, Any]
    out: str | None = None
    """The result folder's name in the workspace. With none, the step only shows how its tables are read."""
    renames: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By setting, new headings for its table."""

    def with_copies(self, folder: Path) -> dict[str, Any]:
        """The settings as the command gets them: a table whose columns were matched by menu is read from a copy."""
        from propagule.files.headings import name_of_copy

        copies = {name: folder / name / name_of_copy(Path(self.given[name])) for name in self.renames}
        return {**self.given, **{name: copy.as_posix() for name, copy in copies.items()}}

    @property
    def copies(self) -> Path:
        """Where a run keeps those copies, so that its command can be repeated."""
        return Path("matched", Path(self.out or "").name)

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(*(self.given.get(name) for name in ("encoding", "sheet", "decimal", "date_order")))


class _Reporter:
    """News for the server, from any thread."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._sending, self._tracking = pipe, threading.Lock(), threading.Lock()

    def send(self, kind: str, content: object) -> None:
        with self._sending:
            self._pipe.send((kind, content))

    def say(self, message: str) -> None:
        self.send("progress", {"label": message})

    def track(self, items: Iterable[T], label: str, total: int) -> Iterator[T]:
        # Only the outermost loop is shown, so that the bar does not jump about.
        if not self._tracking.acquire(blocking=False):
            yield from items
            return
        try:
            self.send("progress", {"label": label, "done": 0, "total": total})
            last = time.monotonic()
            for done, item in enumerate(items, start=1):
                yield item
                if time.monotonic() - last > _SECONDS_BETWEEN_NEWS:
                    last = time.monotonic()
                    self.send("progress", {"label": label, "done": done, "total": total})
        finally:
            self._tracking.release()
        self.say("Working")


def work(pipe: Connection, root: Path, scratch: Path) -> None:
    """The whole life of the process. Its last news is "done", "refused" or "failed", unless it dies."""
    # Ctrl+C is for the server, which then ends its jobs. If it is killed instead, they end themselves.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_server, daemon=True).start()
    os.chdir(root)
    tempfile.tempdir = str(scratch)
    confinement.go_offline()
    for module in _LOADED_WHILE_IDLE:
        if not pipe.poll():
            importlib.import_module(module)
    try:
        steps: Sequence[Step] = pipe.recv()
    except EOFError:
        return
    reporter, workspace = _Reporter(pipe), Workspace(root)
    try:
        for step in steps:
            _run(step, workspace, reporter) if step.out else _show_tables(step, workspace, reporter, scratch)
        reporter.send("done", "")
    except InputError as error:
        reporter.send("refused", str(error).replace(f"{root}{os.sep}", ""))
    except Exception as error:
        reporter.send("failed", f"{type(error).__name__}: {error}".removesuffix(": "))
        raise


def _end_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)


def _copy_tables(step: Step, folder: Path, workspace: Workspace) -> dict[str, Any]:
    from propagule.files.headings import copy_with_headings

    given = step.with_copies(folder)
    for name, renames in step.renames.items():
        copy_with_headings(workspace.file(step.given[name]), Path(given[name]), renames, step.reading)
    return given


def _run(step: Step, workspace: Workspace, reporter: _Reporter) -> None:
    command = find_command(step.command)

    def compute(settings: Settings) -> Output:
        output = command.compute(settings)
        # A last check, for any way of naming files that the first did not know.
        confinement.check_inside(output.inputs, workspace)
        reporter.say("Writing the results and the report")
        return output

    reporter.say("Working")
    confinement.check_inputs(checked(command.settings, step.given, workspace), workspace)
    confinement.check_inside([step.copies], workspace)
    settings = command.settings.parse(_copy_tables(step, step.copies, workspace))
    with progress.shown_on(reporter):
        replace(command, compute=compute).run(settings, out=workspace.path(str(step.out)))


def _show_tables(step: Step, workspace: Workspace, reporter: _Reporter, scratch: Path) -> None:
    """Start the real command, since only it knows which columns it wants. The server stops it once they are read."""
    from propagule.files.grids import WORKBOOKS
    from propagule.files.headings import read_as_text
    from propagule.files.tables import watched_by
    from propagule.web.previews import preview

    command = find_command(step.command)
    files = {each.name for each in fields_of(command.settings) if (each.kind, each.shape) == ("file", "one")}
    names = [name for name in files if str(step.given.get(name)).lower().endswith((*_TEXT_TABLES, *WORKBOOKS))]

    def show(kind: str, name: str, path: Path, columns: Sequence[Column], table: Table | None) -> None:
        renames = step.renames.get(name, {}) if kind == "read" else {}
        # If the table cannot even be seen as text, the command's own refusal says why.
        with suppress(InputError), watched_by(None):
            seen = table or read_as_text(path, columns, step.reading)
            reporter.send(kind, {name: preview(seen, columns, renames, typed=table is not None)})

    def watch(path: Path, columns: Sequence[Column], table: Table | None) -> None:
        for name in names:
            if Path(given[name]) == path:
                show("read", name, path, columns, table)

    for name in names:
        show("seen", name, workspace.file(step.given[name]), [], None)
    reporter.send("awaited", names)
    if names:
        confinement.check_inputs(checked(command.settings, step.given, workspace), workspace)
        given = _copy_tables(step, scratch, workspace)
        with watched_by(watch):
            command.compute(command.settings.parse(given))
