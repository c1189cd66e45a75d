"""One step of a study: its keys as written, and the settings that they come to for a pest."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError

from propagule.commands.base import Command
from propagule.commands.settings import Listed, Named, Settings, choices, kinds
from propagule.errors import refuse
from propagule.text import suggestion

PEST = "pest"
PESTS_FOLDER = "pests"
NAMED, RANKED = GROUPS = ("named", "ranked")
"""How a pest came into a study: by its name or row, or from the top of a ranking."""
Written: TypeAlias = "str | list[Written] | dict[str, Written]"
"""A value with its numbers, dates and switches as text, just as the command line would give them."""

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_UNSAFE_IN_FILE_NAMES = re.compile(r'[/\\:*?"<>|]|^\.+')
_DEEPEST = 3


@dataclass(frozen=True)
class Pest:
    name: str
    folder: str
    cells: Mapping[str, str | None]
    """By placeholder. None is an empty cell."""
    entry: str = ""
    """Where it stands in the study's ranking."""
    groups: frozenset[str] = frozenset([NAMED])


@dataclass(frozen=True)
class Layout:
    """Where a study's files lie. Both folders are absolute, and free of links."""

    home: Path
    out: Path

    def name_of(self, path: Path) -> str:
        """A name for a file that still holds when the study is moved."""
        if path.is_relative_to(self.out):
            return f"@{path.relative_to(self.out).as_posix()}"
        if path.is_relative_to(self.home):
            return f"./{path.relative_to(self.home).as_posix()}"
        return path.as_posix()

    def path_of(self, name: str) -> Path:
        return self.out / name[1:] if name.startswith("@") else self.home / name

    def input(self, text: str) -> Path:
        """A path as written in the study file, perhaps on Windows."""
        return self.home / text.replace("\\", "/")


@dataclass(frozen=True)
class Step:
    name: str
    command: Command[Any]
    given: Mapping[str, Written]
    section: str
    heading: str = ""
    only: frozenset[str] = frozenset()
    """The group that a pest must be in, because the step or one that it needs says so."""

    def is_for(self, pest: Pest) -> bool:
        return self.only <= pest.groups

    def kinds(self, key: str) -> set[object]:
        return kinds(self.command.settings.model_fields[key].annotation)

    def is_path(self, key: str, text: str) -> bool:
        return Path in self.kinds(key) and text not in choices(self.command.settings.model_fields[key].annotation)

    def texts(self) -> Iterator[tuple[str, str]]:
        """Each key with each piece of text in its value."""
        return ((key, text) for key, value in self.given.items() for text in _texts(value))

    def references(self) -> list[tuple[str, str, str]]:
        """The key, the other step and the file in its folder, if any, of each "@step/file"."""
        return [(key, *reference(text)) for key, text in self.texts() if self.is_path(key, text) and text[:1] == "@"]

    @property
    def needs(self) -> list[str]:
        return list(dict.fromkeys(step for _, step, _ in self.references()))

    def placeholders(self) -> list[tuple[str, str]]:
        """The key and the name of each {placeholder}."""
        return [(key, name) for key, text in self.texts() for name in _PLACEHOLDER.findall(text) if name]

    def number_and_date_columns(self) -> dict[str, str]:
        """The placeholders that stand for a whole number or date, which a table may spell in its own way."""
        found = {}
        for key, text in self.texts():
            wanted = self.kinds(key) - {dict, tuple}
            if (name := _whole_placeholder(text)) and (wanted <= {int, float} or wanted == {datetime.date}):
                found[name] = "date" if datetime.date in wanted else "number"
        return found

    def settings(self, layout: Layout, folders: Mapping[str, Path], pest: Pest | None) -> Settings:
        """The checked settings, given the result folders of the steps that this one needs."""
        refuse(self.faults(layout, folders, pest))
        settings: Settings = self.command.settings.parse(self._values(layout, folders, pest))
        return settings

    def faults(self, layout: Layout, folders: Mapping[str, Path] | None, pest: Pest | None) -> list[str]:
        """All that is wrong so far. Without `folders` or `pest`, whatever depends on them goes unchecked."""
        unknown = {key for key, _ in self.placeholders()} if pest is None else set()
        values, faults = self._values(layout, folders or {}, pest), []
        try:
            self.command.settings.model_validate(values)
        except ValidationError as error:
            faults += [
                self.command.settings.fault(dict(fault), as_flag=False)
                for fault in error.errors()
                if (fault["loc"][0] not in unknown if fault["loc"] else not unknown)
            ]
        for key, text in self.texts():
            waits = (text[:1] == "@" and folders is None) or (pest is None and any(_PLACEHOLDER.findall(text)))
            if self.is_path(key, text) and not waits:
                fault = path_fault(self._path(text, layout, folders or {}, pest), layout, is_result=text[:1] == "@")
                faults += [f"{key}: {fault}"] if fault else []
        return [self.in_own_words(fault) for fault in dict.fromkeys(faults)]

    def in_own_words(self, message: str) -> str:
        """A command's message with its flags as a study's keys."""

        def key(flag: re.Match[str]) -> str:
            name = flag[1].replace("-", "_")
            return f"`{name}`" if name in self.command.settings.model_fields and name != "workers" else flag[0]

        return re.sub(r"(?<![\w-])--([a-z][a-z0-9-]*)", key, message)

    def _values(self, layout: Layout, folders: Mapping[str, Path], pest: Pest | None) -> dict[str, object]:
        def filled(key: str, value: Written) -> object:
            if isinstance(value, dict):
                return {name: filled(key, each) for name, each in value.items()}
            if isinstance(value, str):
                return self._path(value, layout, folders, pest) if self.is_path(key, value) else _fill(value, pest)
            items: list[object] = []
            for each in value:
                # A cell may hold a list, with commas between. A pest's name is one item, whatever is in it.
                is_list = isinstance(each, str) and _whole_placeholder(each) not in (None, PEST)
                item = filled(key, each)
                items += _as_list(item) if is_list and isinstance(item, str) else [item]
            return items

        return {key: filled(key, value) for key, value in self.given.items()}

    @staticmethod
    def _path(text: str, layout: Layout, folders: Mapping[str, Path], pest: Pest | None) -> Path:
        """Only the study file itself can name a step: an "@" in a pest's name or cell is plain text."""
        if not text.startswith("@"):
            return layout.input(_fill(text, pest, clean=lambda name, cell: _file_name(cell) if name == PEST else cell))
        step, file = reference(text)
        return folders.get(step, layout.out / step) / _fill(file, pest, clean=lambda _, cell: _file_name(cell))


def reference(text: str) -> tuple[str, str]:
    """The step and the file of "@step/file".

    >>> reference("@map/layers/rain.tif"), reference("@model")
    (('map', 'layers/rain.tif'), ('model', ''))
    """
    step, _, file = text[1:].replace("\\", "/").partition("/")
    return step, file


def leaves_folder(file: str) -> bool:
    return file.startswith("/") or ":" in file or ".." in PurePosixPath(file).parts


def path_fault(path: Path, layout: Layout, *, is_result: bool = False) -> str:
    """What is wrong with an input, or nothing."""
    shown = layout.name_of(path).removeprefix("./")
    try:
        if path == layout.home:
            return "no file is named. Give a file, or a folder beside the study file."
        if path.is_file() or path.is_dir():
            return ""
        near = (
            sorted(each.name for each in path.parent.iterdir() if each.name[0] != ".") if path.parent.is_dir() else []
        )
    except (OSError, ValueError) as error:
        return f"{shown[:200]!r} cannot be opened ({getattr(error, 'strerror', error)}). Check the name."
    if is_result:
        return f"that step wrote no {path.name}. {suggestion(path.name, near)}"
    hint = suggestion(path.name, set(near) - {path.name})
    hint = hint if hint.startswith("Did") else "Paths start from the folder of the study file."
    return f"there is no file {shown}. {hint}"


def as_written(value: object, wanted: set[object], depth: int = 0) -> Written:
    """A TOML value as text, in the shape of a setting made of the types `wanted`. Raises ValueError if it has none."""
    if depth > _DEEPEST:
        raise ValueError("it has too many brackets")
    if dict in wanted:
        try:
            pairs = TypeAdapter(Named[Any]).validate_python(value)
        except ValidationError:
            raise ValueError('write it as { NAME = "value", OTHER = "value" }') from None
        return {name: as_written(each, wanted - {dict}, depth + 1) for name, each in pairs.items()}
    if isinstance(value, dict):
        raise ValueError('it takes no keys of its own; put a {placeholder} in "quotes"')
    if isinstance(value, list):
        if tuple not in wanted:
            raise ValueError("it takes one value, not a list")
        return [as_written(each, wanted if isinstance(each, list) else set(), depth + 1) for each in value]
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return [*_as_list(text)] if tuple in wanted and (Path in wanted or "{" in text) else text


def _as_list(text: str) -> tuple[str, ...]:
    items: tuple[str, ...] = TypeAdapter(Listed[str]).validate_python(text)
    return items


def _texts(value: Written) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    else:
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _whole_placeholder(text: str) -> str | None:
    return found[1] if (found := _PLACEHOLDER.fullmatch(text)) else None


def _fill(text: str, pest: Pest | None, clean: Callable[[str, str], str] = lambda _, cell: cell) -> str:
    """One pass, so that braces in a pest's name or cell stay as they are."""

    def cell(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0][0]
        return clean(found[1], pest.cells[found[1]] or "") if pest else found[0]

    return _PLACEHOLDER.sub(cell, text)


def _file_name(text: str) -> str:
    return _UNSAFE_IN_FILE_NAMES.sub("_", text)
