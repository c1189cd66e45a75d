"""The demo's example of each command, to be run singly and not as a study."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from propagule.study.demo import EXAMPLES, write_demo
from propagule.study.reading import read_study
from propagule.study.steps import Step, Written, reference


class Example(NamedTuple):
    command: str
    given: dict[str, Written]
    """Its settings, as text."""
    out: str


def examples(folder: Path, *, called: str | None = None) -> dict[str, list[Example]]:
    """Write the demo into `folder`, and return each example by name, after those that it builds on.

    Paths start with `called`, which is by default the folder itself.
    """
    write_demo(folder)
    home, found = folder.as_posix() if called is None else called, dict[str, list[Example]]()

    def placed(step: Step, key: str, value: Written) -> Written:
        if isinstance(value, dict):
            return {name: placed(step, key, each) for name, each in value.items()}
        if isinstance(value, list):
            return [placed(step, key, each) for each in value]
        if not step.is_path(key, value):
            return value
        return (Path(home, "results", *reference(value)) if value[0] == "@" else Path(home, value)).as_posix()

    for name, step in read_study(folder / EXAMPLES).steps.items():
        given = {key: placed(step, key, value) for key, value in step.given.items()}
        earlier = {each.out: each for other in step.needs for each in found[other]}
        found[name] = [*earlier.values(), Example(step.command.name, given, f"{home}/results/{name}")]
    return found
