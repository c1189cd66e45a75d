"""Example data for each command, taken from the demo. No other part of the workbench knows the demo."""

from __future__ import annotations

from propagule.errors import InputError
from propagule.web.worker import Step
from propagule.web.workspace import Workspace

FOLDER = "example"
# The command that answers each question best within a few seconds.
_ANSWERS = {
    "rank": "list",
    "riskmap": "run",
    "spread": "simulate",
    "flight": "fit",
    "monitor": "test",
    "network": "show",
}


def example_steps(name: str, workspace: Workspace) -> list[Step]:
    """Write the example data. Returns the step for a topic, or a command such as "spread-fit", after any it needs."""
    from propagule.study.demo import demo_folder
    from propagule.study.demo.examples import examples

    name, folder = f"{name}-{_ANSWERS[name]}" if name in _ANSWERS else name, demo_folder(workspace.path(FOLDER))
    if not (steps := examples(folder, called=workspace.name(folder)).get(name)):
        raise InputError("There is no example for this question.")
    return [Step(*step) for step in steps]
