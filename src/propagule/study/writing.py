"""The lines of a study file that repeat a command."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from propagule.commands.base import Command
from propagule.commands.settings import Settings


def step_lines(
    command: Command[Any],
    settings: Settings,
    given: Iterable[str],
    *,
    name: str | None = None,
    folder: Path = Path(),
    results: Mapping[Path, str] | None = None,
) -> str:
    """One step of a study file. Settings that a study may not hold, such as `workers`, are left out.

    Parameters
    ----------
    given
        The names of the settings to write.
    name
        The step's name; by default, the command's.
    folder
        Where the study file lies. Paths are written relative to it.
    results
        The names of other steps, by their result folders. Paths in those are written as "@step/file".

    Examples
    --------
    >>> from propagule.commands import commands_of
    >>> predict, given = commands_of("flight")["predict"], {"model": "fit", "weather": "data/weather.csv"}
    >>> print(step_lines(predict, predict.settings.parse(given), given, results={Path("fit"): "model"}), end="")
    [steps.flight-predict]
    command = "flight predict"
    model = "@model"
    weather = "data/weather.csv"
    """

    def written(value: object) -> object:
        if isinstance(value, dict):
            return {key: written(each) for key, each in value.items()}
        if isinstance(value, tuple):
            return [written(each) for each in value]
        if isinstance(value, Path):
            value = _path_text(value, folder, results or {})
        return value.replace("{", "{{").replace("}", "}}") if isinstance(value, str) else value

    wanted = set(given) - {"workers", *settings.writing()}
    values = {key: getattr(settings, key) for key in settings.fields() if key in wanted}
    keys = {"command": command.name} | {key: written(value) for key, value in values.items() if value is not None}
    return tomli_w.dumps({"steps": {name or command.name.replace(" ", "-"): keys}})


def _path_text(path: Path, folder: Path, results: Mapping[Path, str]) -> str:
    for result, step in results.items():
        if path.resolve().is_relative_to(result.resolve()):
            return Path(f"@{step}", path.resolve().relative_to(result.resolve())).as_posix()
    text = Path(os.path.relpath(path, folder)).as_posix()
    return f"./{text}" if text.startswith("@") else text
