"""How a caller declares a table's columns, and how a user settles what a file leaves ambiguous."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Column:
    """A column that the caller wants. Its name matches whatever the case, spaces and underscores."""

    name: str
    kind: Literal["text", "number", "integer", "date", "datetime"] = "text"
    required: bool = True
    """Whether the table must have the column."""
    gaps: bool | Literal["judged later"] = True
    """Whether its cells may be empty. If the caller is to judge, gaps pass but no message advises one."""
    aliases: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    """For text, the only values allowed; for numbers, words that may stand in place of one. Case is ignored."""
    minimum: float | None = None
    maximum: float | None = None
    percent: bool = False
    """Whether a % sign may follow a number. The number is not divided, and the sign stays in the table's cells."""
    proportion: bool = False
    """Whether a number may be written as a percentage, so that 5% is 0.05."""


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    sheet: str | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
