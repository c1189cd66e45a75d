"""Users' data frames, of whichever library."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from propagule.errors import InputError

if TYPE_CHECKING:
    import narwhals as nw

_UNSEEN = "\u200b"


def literal(name: str) -> str:
    """A column name that polars cannot take for a pattern, as it does * and ^a.*$ even in a Series' own methods.

    Such a name gains a space of no width, which `name_key` ignores and `plain` removes.

    >>> literal("Rain"), literal("*") == "*", plain(literal("*"))
    ('Rain', False, '*')
    """
    return _UNSEEN + name if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def plain(name: str) -> str:
    """The user's own spelling of a name from `literal`."""
    return name.removeprefix(_UNSEEN)


def as_table(frame: Any) -> nw.DataFrame[Any]:
    """A user's frame, in the one form that the rest reads."""
    import narwhals as nw

    table = nw.from_native(frame, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        mend = "Call .collect() on it." if isinstance(table, nw.LazyFrame) else "Give a polars or pandas DataFrame."
        raise InputError(f"The table is given as a {type(frame).__name__}. {mend}")
    return table
