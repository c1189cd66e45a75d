"""Example data for each question, taken from the demo study. No other part of the workbench knows the demo."""

from __future__ import annotations

import importlib
import threading
from pathlib import Path
from typing import Any

from propagule.errors import InputError
from propagule.web.forms import leaves
from propagule.web.worker import Step
from propagule.web.workspace import Workspace

FOLDER = "example"
# The command that answers each question best. Otherwise the topic's first step in the demo is taken.
_ANSWERS = {"riskmap run", "spread forecast", "monitor test"}
_writing = threading.Lock()


def example_steps(topic: str, workspace: Workspace) -> list[Step]:
    """Write the example data. Returns the step that answers the topic's question, after any that it builds on."""
    steps = _demo_steps(topic, workspace)
    own = [step for step in steps if step.command.split()[0] == topic]
    if not own:
        raise InputError("There is no example for this question.")
    needed = [max(own, key=lambda step: step.command in _ANSWERS)]
    for step in reversed(steps):
        inputs = (Path(value) for later in needed for value in leaves(later.given) if isinstance(value, str))
        if any(path.is_relative_to(str(step.out)) for path in inputs):
            needed.insert(0, step)
    return needed


def is_example(step: Step) -> bool:
    return any(file.startswith(f"{FOLDER}/") for file in step.files.values())


def _demo_steps(topic: str, workspace: Workspace) -> list[Step]:
    from propagule.files.output import write_csv
    from propagule.study.demo import PARTS

    steps = []
    for part in (importlib.import_module(f"propagule.study.demo.{name}").PART for name in PARTS):
        own = part.steps(Path(FOLDER, "data"), Path(FOLDER, "results"))
        if not any(step.command.name.startswith(f"{topic} ") for step in own):
            continue
        steps += [Step(command.name, _plain(dict(given)), out.as_posix()) for command, given, out in own]
        with _writing:
            workspace.path(f"{FOLDER}/data").mkdir(parents=True, exist_ok=True)
            for name, content in part.inputs().items():
                if (path := workspace.path(f"{FOLDER}/data/{name}")).exists():
                    continue
                if isinstance(content, str):
                    path.write_text(content, encoding="utf-8")
                else:
                    content(path) if callable(content) else write_csv(content, path)
    return steps


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.as_posix() if isinstance(value, Path) else value
