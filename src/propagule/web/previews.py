"""How a table was read, in the form that the page shows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from propagule.files.tables import Column, Table
from propagule.text import counted

_ROWS_SHOWN = 5
_MOST_COLUMNS = 300
_LONGEST_CELL = 60
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_KINDS = {"text": "text", "number": "numbers", "integer": "whole numbers", "date": "dates", "datetime": "times"}


def preview(table: Table, columns: Sequence[Column], renames: Mapping[str, str], *, typed: bool) -> dict[str, Any]:
    """Headings are the user's own, from before `renames`. `typed` says whether the command accepted the table."""
    original = {new: old for old, new in renames.items()}
    cells = table.cells[:_ROWS_SHOWN, :_MOST_COLUMNS].cast(pl.String)
    size = f"{counted(len(table.rows), 'row')} and {counted(table.cells.width, 'column')}"
    between = f", separated by {_SEPARATORS[table.separator]}" if table.separator and table.cells.width > 1 else ""

    def described(column: Column) -> dict[str, Any]:
        heading = table.headings.get(column.name)
        return {
            "name": column.name,
            "required": column.required,
            "heading": heading and original.get(heading, heading),
            "kind": _KINDS[column.kind],
            "found": _found(table.frame[column.name]) if typed and heading else "",
        }

    return {
        "layout": f"{table.source}: {size}{between}.",
        "headings": [original.get(heading, heading) for heading in cells.columns],
        "rows": [
            [int(number), *((cell or "")[:_LONGEST_CELL] for cell in row)]
            for number, row in zip(table.rows, cells.rows(), strict=False)
        ],
        "columns": [described(column) for column in columns[:_MOST_COLUMNS]],
    }


def _found(values: pl.Series) -> str:
    """Enough to show a wrong column, decimal mark or date order at a glance."""
    if not values.count():
        return "all empty"
    empty = f"; {values.null_count():,} empty" if values.null_count() else ""
    if values.dtype == pl.String:
        distinct = values.drop_nulls().unique(maintain_order=True)
        some = ", ".join(text[: _LONGEST_CELL // 2] for text in distinct.head(3))
        return f"{some}{f' … ({len(distinct):,} different)' if len(distinct) > 3 else ''}{empty}"
    form = "%d %b %Y" if values.dtype == pl.Date else "%d %b %Y %H:%M" if values.dtype.is_temporal() else ".8g"
    return f"{values.min():{form}} to {values.max():{form}}{empty}"  # type: ignore[str-bytes-safe]
