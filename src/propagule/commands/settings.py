"""Settings are declared once, here and in each topic. Flags, help and the reference page derive from them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from propagule.errors import refuse
from propagule.files.columns import ReadOptions
from propagule.text import suggestion

T = TypeVar("T")


class Form(Enum):
    """How a setting is written on the command line, if not as ``--name value``."""

    POSITIONAL = "positional"
    REPEATED = "repeated"


class Effect(Enum):
    """What a setting does besides steering the calculation."""

    WRITES_FILE = "writes a file"
    """Text that names a file to write, anywhere. Only a user at the command line may give it."""


def _split(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _pair_up(value: object) -> object:
    if not isinstance(value, list | tuple | str):
        return value
    pairs: dict[str, str] = {}
    for item in [value] if isinstance(value, str) else value:
        name, equals, given = (part.strip() for part in str(item).partition("="))
        if not (name and equals):
            raise ValueError(f'write "{item}" as NAME=VALUE')
        if pairs.setdefault(name, given) != given:
            raise ValueError(f'give "{name}" only once')
    return pairs


Listed = Annotated[tuple[T, ...], BeforeValidator(_split)]
"""A list, which may be written with commas."""
Named = Annotated[dict[str, T], BeforeValidator(_pair_up), Form.REPEATED]
"""Values by name, each of which may be written as NAME=VALUE with the flag repeated."""
Argument = Annotated[Path, Form.POSITIONAL]
"""An input file or folder, given without a flag."""
Seed = Annotated[
    int,
    Field(ge=0, title="Random seed", description="Seed of the random numbers. The same seed gives the same result."),
]
Workers = Annotated[
    int | None, Field(ge=1, title="Cores", description="Cores to use; by default all. Results do not depend on it.")
]


def choices(annotation: object) -> Iterator[str]:
    """The words that a setting allows, if it is a choice."""
    for argument in get_args(annotation):
        yield from [str(argument)] if get_origin(annotation) is Literal else choices(argument)


def kinds(annotation: object) -> set[object]:
    """The types that a setting is built from, containers included.

    >>> kinds(Listed[int] | None) == {tuple, int}
    True
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        return {annotation} - {type(None), Ellipsis}
    if origin is Literal:
        return set(map(type, arguments))
    inner = arguments[:1] if origin is Annotated else arguments[1:] if origin is dict else arguments
    return ({origin} & {dict, tuple}).union(*map(kinds, inner))


def default_text(field: FieldInfo) -> str:
    """A setting's default as a user would type it, or nothing if it has none worth showing."""
    if field.is_required() or field.default is False or field.default in (None, (), {}):
        return ""
    return _typed(field.default)


def _typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


class Settings(BaseModel):
    """Base of each command's settings. Every Path among them is an input, and is hashed into the summary."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    MAIN: ClassVar[tuple[str, ...]] = ()
    """The few settings that matter most, in order. A form shows these and the required ones, and folds the rest."""

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        """Check the settings, and list every fault at once."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            refuse([cls.fault(dict(fault)) for fault in error.errors()])
            raise

    @classmethod
    def fields(cls) -> dict[str, FieldInfo]:
        """The settings: arguments, then the main ones, then a command's own, then those that it shares."""
        own_first = (name for base in cls.__mro__ for name in vars(base).get("__annotations__", {}))
        declared = [name for name in (*own_first, *cls.model_fields) if name in cls.model_fields]
        arguments = (name for name in declared if Form.POSITIONAL in cls.model_fields[name].metadata)
        return {name: cls.model_fields[name] for name in (*arguments, *cls.MAIN, *declared)}

    @classmethod
    def flag(cls, name: str) -> str:
        positional = Form.POSITIONAL in cls.model_fields[name].metadata
        return name.upper() if positional else f"--{name.replace('_', '-')}"

    @classmethod
    def writing(cls) -> list[str]:
        """The settings that name a file to write outside the result folder."""
        return [name for name, field in cls.model_fields.items() if Effect.WRITES_FILE in field.metadata]

    def arguments(self, names: Iterable[str]) -> Iterator[str]:
        """The words of a command line that gives these settings their values."""
        for name in names:
            flag, value = self.flag(name), getattr(self, name)
            if isinstance(value, bool):
                yield flag if value else f"--no-{flag[2:]}"
            elif isinstance(value, dict):
                yield from (word for key, each in value.items() for word in (flag, f"{key}={_typed(each)}"))
            else:
                yield from [flag, _typed(value)] if flag.startswith("--") else [_typed(value)]

    def inputs(self) -> Iterator[Path]:
        for _, value in self:
            values = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value]
            yield from (each for each in values if isinstance(each, Path))

    @classmethod
    def fault(cls, fault: dict[str, Any], *, as_flag: bool = True) -> str:
        """One of pydantic's faults in plain words, naming the setting by its flag or else by its key."""
        problem = str(fault["msg"]).removeprefix("Value error, ").replace("Input should", "it should")
        if not fault["loc"]:
            return problem
        name = str(fault["loc"][0])
        if name not in cls.model_fields:
            return f'There is no setting "{name}". {suggestion(name, cls.model_fields)}'
        found = "is missing" if fault["type"] == "missing" else f'is "{fault["input"]}": {problem}'
        return f"{cls.flag(name) if as_flag else name} {found}. {cls.model_fields[name].description}"


class TableSettings(Settings):
    """Base of commands that read tables."""

    encoding: str | None = Field(None, description="Encoding of text files, such as cp1252, if accents come out wrong.")
    sheet: str | None = Field(None, description="The workbook sheet to read, if several fit.")
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark, if the table is ambiguous.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="The order of day, month and year, if the table is ambiguous."
    )

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(self.encoding, self.sheet, self.decimal, self.date_order)
