"""A step for one pest, how it is carried out in whichever process, and what became of it."""

from __future__ import annotations

import os
import time
import traceback
from dataclasses import dataclass
from typing import Any, Literal

from propagule.commands.base import Command
from propagule.commands.settings import Settings
from propagule.errors import InputError
from propagule.study.records import RECORDS, Records
from propagule.study.steps import PESTS_FOLDER, Layout, Pest, Step

Status = Literal["done", "up to date", "skipped", "failed", "blocked", "not run"]
"""Skipped: the pests' table lacks a value for it. Blocked: a step that it needs has failed."""
SOUND = ("done", "up to date")


@dataclass(frozen=True)
class Task:
    step: Step
    pest: Pest | None = None

    @property
    def folder(self) -> str:
        """Its results' place in the study's folder."""
        return f"{PESTS_FOLDER}/{self.pest.folder}/{self.step.name}" if self.pest else self.step.name

    @property
    def label(self) -> str:
        return f"{self.step.name} for {self.pest.name}" if self.pest else self.step.name


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str = ""
    """Why it ran, or why it has no result."""
    bad_input: bool = False
    trace: str = ""
    """Where the program was, if the fault is its own."""

    def __str__(self) -> str:
        if self.status == "done":
            return f"done ({self.reason})"
        return f"{self.status}. {self.reason}" if self.reason else self.status


@dataclass(frozen=True)
class Order:
    """All that a worker needs to carry out a task."""

    command: Command[Any]
    settings: Settings
    layout: Layout
    folder: str
    report: bool
    reason: str


def carry_out(order: Order) -> Outcome:
    """Run the command and record it here, so that a finished step stays finished whatever befalls the rest."""
    records, started = Records(order.layout), time.time()
    try:
        if not (order.layout.out / RECORDS).is_dir():
            raise InputError(
                f"The worker cannot see {order.layout.out}. Keep the study and its results on storage that every "
                "worker has under the same path."
            )
        summary = order.command.run(order.settings, out=records.own(order.folder), report=order.report)
        records.write(order.folder, order.settings, summary, started=started)
    except Exception as error:
        return failure(error, order.layout)
    return Outcome("done", order.reason)


def failure(error: Exception, layout: Layout) -> Outcome:
    """An error as an outcome. Its message goes into the dossier, so it names files without the study's folder."""
    message = str(error).replace(f"{layout.home}{os.sep}", "")
    if isinstance(error, InputError):
        return Outcome("failed", message, bad_input=True)
    if isinstance(error, OSError | MemoryError):
        return Outcome("failed", f"Stopped: {message or 'out of memory'}.")
    reason = f"A fault in Propagule itself ({type(error).__name__}: {message}). Please report it with summary.json."
    return Outcome("failed", reason, trace="".join(traceback.format_exception(error)))
