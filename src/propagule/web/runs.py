"""The record of each run, kept on disk so that it outlasts the server."""

from __future__ import annotations

import datetime
import json
import re
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from propagule.errors import InputError
from propagule.files.output import SUMMARY

Status = Literal["running", "done", "refused", "failed", "cancelled"]
_ID = r"\d+-[a-z0-9-]+"


class Run(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    id: str = Field(pattern=f"^{_ID}$")
    """Such as "7-flight-fit"."""
    command: str
    settings: dict[str, Any]
    """Those that the user gave. Files are named from the workspace's root."""
    renames: dict[str, dict[str, str]] = {}
    """For each table, the headings that the user matched to other names."""
    started: AwareDatetime
    ended: AwareDatetime | None = None
    status: Status = "running"
    message: str = ""
    """The answer, or why there is none."""
    example: bool = False
    """Whether it used simulated data."""

    @property
    def number(self) -> int:
        return int(self.id.partition("-")[0])

    @property
    def folder(self) -> str:
        """The result folder's name in the workspace."""
        return f"runs/{self.id}"


class Runs:
    """A run's results are in runs/ID, as the command line would write them. Its record is in runs/.records."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._records = folder, folder / ".records"
        self._numbering = threading.Lock()
        self._records.mkdir(parents=True, exist_ok=True)

    def all(self) -> list[Run]:
        """Newest first. A damaged record hides only its own run."""
        found = (self._read(path.stem) for path in self._records.glob("*.json"))
        return sorted(filter(None, found), key=lambda run: -run.number)

    def get(self, run_id: str) -> Run:
        if re.fullmatch(_ID, run_id) and (run := self._read(run_id)):
            return run
        raise InputError(f'There is no run "{run_id}". It may have been deleted.')

    def summary(self, run: Run) -> dict[str, Any]:
        """The run's summary.json, or nothing if it has no results."""
        try:
            return dict(json.loads((self._folder / run.id / SUMMARY).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def begin(self, command: str, settings: Mapping[str, Any], **details: Any) -> Run:
        with self._numbering:
            taken = (path.name.partition("-")[0] for path in (*self._records.iterdir(), *self._folder.iterdir()))
            number = 1 + max(map(int, filter(str.isdecimal, taken)), default=0)
            run_id = f"{number}-{command.replace(' ', '-')}"
            return self._write(Run(id=run_id, command=command, settings=dict(settings), started=_now(), **details))

    def end(self, run: Run, status: Status, message: str) -> Run:
        return self._write(run.model_copy(update={"status": status, "message": message, "ended": _now()}))

    def clear_drafts(self, run: Run) -> None:
        """A process that is killed cannot remove the results that it had half written."""
        for draft in self._folder.glob(f".{run.id}.*"):
            shutil.rmtree(draft, ignore_errors=True)

    def _read(self, run_id: str) -> Run | None:
        try:
            return Run.model_validate_json((self._records / f"{run_id}.json").read_bytes())
        except (OSError, ValidationError):
            return None

    def _write(self, run: Run) -> Run:
        draft = self._records / f"{run.id}.draft"
        draft.write_text(run.model_dump_json(indent=2), encoding="utf-8")
        draft.replace(draft.with_suffix(".json"))
        return run


def _now() -> datetime.datetime:
    return datetime.datetime.now().astimezone()
