"""A form from a command's settings, and each fault back beside the field that caused it."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from propagule.commands.settings import Settings, TableSettings, choices, default_text, kinds
from propagule.errors import InputError
from propagule.web.workspace import Workspace

_PHRASES = {
    " with --out": "",
    "--bounds=": "",
    "Give a folder of them, or put commas between.": "Drop them together, or their folder.",
    "the --out folder": "the results",
    "Add it, or rename one.": "Match it by menu, under “How the table was read”, or add it.",
    "Add them, or rename the columns.": "Match them by menu, under “How the table was read”, or add them.",
    "a valid number, unable to parse string as a number": "a number, with a point for decimals, such as 0.5",
    "a valid integer, unable to parse string as an integer": "a whole number, in digits alone",
}
_FLAG = re.compile(r"(?<![\w-])--(?:no-)?([a-z][a-z0-9-]*)")
# PROJ opens the files that a coordinate system names.
_PROJ_FILE = re.compile(r"(?i)\b(init|nadgrids|geoidgrids|grids|file)\s*=\s*\S*[/\\]")


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    flag: str
    """As reports and the manual name it."""
    description: str
    kind: str
    """What one value is: file, choice, flag, date, number or text."""
    shape: str
    """One value, a list of them, or pairs of a name and a value."""
    required: bool
    default: str | bool
    choices: list[str]
    names_column: bool
    names_node: bool
    group: str
    """Where it goes: main, more or reading."""


@dataclass(frozen=True)
class Fault:
    field: str | None
    message: str
    see: list[str]
    """Other fields that the message names."""


def fields_of(settings: type[Settings]) -> list[Field]:
    """What must be given comes first, with the settings that the command calls its main ones."""

    def group(name: str, field: FieldInfo) -> str:
        if field.is_required() or name in settings.MAIN:
            return "main"
        return "reading" if name in TableSettings.model_fields else "more"

    # A setting that writes elsewhere is left off, and so is any that only says how it does so.
    fields = [
        _field(settings, name, field, group(name, field))
        for name, field in settings.fields().items()
        if not any(name == other or settings.flag(other) in str(field.description) for other in settings.writing())
    ]
    return sorted(fields, key=lambda field: (field.group != "main", field.name in settings.MAIN))


def _field(settings: type[Settings], name: str, field: FieldInfo, group: str) -> Field:
    types, allowed = kinds(field.annotation), list(choices(field.annotation))
    shape = "pairs" if dict in types else "list" if tuple in types else "one"
    by_type = {Path: "file", bool: "flag", datetime.date: "date", str: "text"}
    kind = "choice" if allowed else next((kind for each, kind in by_type.items() if each in types), "number")
    description = re.sub(r" Repeat it[^.]*\.| May be repeated\.|; repeat for each", "", str(field.description))
    # Quotes around an example are for the shell.
    description = re.sub(r'"([^"]*[=>][^"]*)"', r"`\1`", description)
    if kind in ("file", "choice"):
        description = description.replace(", with commas between", "")
    return Field(
        name=name,
        label=label(settings, name),
        flag=settings.flag(name),
        description=_in_form_words(description, settings),
        kind=kind,
        shape=shape,
        required=field.is_required(),
        default=bool(field.default) if kind == "flag" else default_text(field),
        choices=allowed,
        names_column=kind == "text"
        and shape != "pairs"
        and bool(re.search(r"(?i)\bcolumns?\b(?! and)", f"{name} {description}")),
        names_node="network" in settings.model_fields and bool(re.search(r"(?i)\b(nodes?|finding)\b", description)),
        group=group,
    )


def label(settings: type[Settings], name: str) -> str:
    """A setting's name on a form."""
    return settings.model_fields[name].title or name.replace("_", " ").capitalize()


def _in_form_words(text: str, settings: type[Settings]) -> str:
    """A form has no flags, so text that names one names its field."""

    def renamed(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        return f"“{label(settings, name)}”" if name in settings.model_fields else flag[0]

    for terminal, form in _PHRASES.items():
        text = text.replace(terminal, form)
    return _FLAG.sub(renamed, text)


def checked(settings: type[Settings], given: Mapping[str, Any], workspace: Workspace) -> Settings:
    """The settings, if they are valid and reach for nothing outside the workspace."""
    if writing := next((name for name in settings.writing() if name in given), None):
        raise InputError(f"{settings.flag(writing)} writes outside the results, so it is for the command line only.")
    parsed = settings.parse(given)
    for name, value in parsed:
        for each in leaves(value):
            try:
                check_text(each) if isinstance(each, str) else _check_input(each, workspace)
            except InputError as error:
                raise InputError(f"{settings.flag(name)}: {error}") from None
    return parsed


def check_text(text: str) -> None:
    if _PROJ_FILE.search(text):
        raise InputError(f'"{text[:80]}" names a file of its own. Give a code such as EPSG:4326.')


def _check_input(value: object, workspace: Workspace) -> None:
    if isinstance(value, Path) and not workspace.path(value.as_posix()).is_dir():
        workspace.file(value.as_posix())


def leaves(value: object) -> Iterator[object]:
    """The single values in nested lists and tables."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


def place_faults(message: str, settings: type[Settings], given: Mapping[str, Any]) -> list[Fault]:
    """Each line of a refusal, with the field that it is about. Messages start with a flag or name their file."""
    fields = {field.name: field for field in fields_of(settings)}
    flags = {settings.flag(name): name for name in settings.model_fields}
    faults = []
    for line in message.splitlines():
        named = [name for flag in _FLAG.findall(line) if (name := flag.replace("-", "_")) in fields]
        first = re.split(r"[ :]", line)[0]
        if first in flags:
            name = flags[first]
            line = f"“{label(settings, name)}”{line.removeprefix(first)}"
            # The description is on the page already.
            line = line.removesuffix(f" {settings.model_fields[name].description}")
            culprit: str | None = name
        else:
            culprit = _by_value(line, fields, given) or next(iter(named), None)
        see = [name for name in dict.fromkeys(named) if name != culprit]
        faults.append(Fault(culprit if culprit in fields else None, _in_form_words(line, settings), see))
    return faults


def _by_value(line: str, fields: Mapping[str, Field], given: Mapping[str, Any]) -> str | None:
    """The field whose text the line quotes or, failing that, whose file it names first."""
    quoted, places = [], {}
    for name in fields.keys() & given.keys():
        texts = [text for text in leaves(given[name]) if isinstance(text, str)]
        if fields[name].shape == "pairs":
            quoted += [name for text in texts if f'"{text.partition("=")[0].strip()}"' in line]
        if fields[name].kind == "file":
            stems = [re.escape(Path(text.rpartition("=")[2]).stem) for text in texts]
            if stems and (found := re.search(rf"(?<![\w-])({'|'.join(stems)})(\.\w|/)", line)):
                places[name] = found.start()
        elif fields[name].kind == "text":
            words = (word.strip() for text in texts for word in re.split(r"[,=]", text))
            # A message about one cell also quotes its column, which is not at fault.
            quoted += [name for word in words if re.search(rf'(?<!, column )"{re.escape(word)}"', line)]
    return min(quoted, default=None) or min(places, key=places.__getitem__, default=None)
