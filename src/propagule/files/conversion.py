"""Give a table's text its declared types. A reading holds for a whole table or column, never cell by cell."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar

import polars as pl

from propagule.files.columns import Column, ReadOptions
from propagule.files.dates import ORDERS, read_times
from propagule.files.numbers import Mark, Reading, read_numbers
from propagule.text import name_key, suggestion

Key = TypeVar("Key")
Declared = tuple[Column, pl.Series]
_ROWS_NAMED = 3


class Conversion:
    """The typed columns by declared name, and every fault found on the way."""

    def __init__(
        self, columns: list[Declared], options: ReadOptions, *, separator: str | None, where: Callable[[int, str], str]
    ) -> None:
        self.values: dict[str, pl.Series] = {}
        self.utc_offsets: dict[str, pl.Series] = {}
        self.words: dict[str, pl.Series] = {}
        self.faults: list[str] = []
        self._where = where
        self._numbers([each for each in columns if each[0].kind in ("number", "integer")], options.decimal, separator)
        for column, cells in columns:
            if column.kind == "text":
                self._text(column, cells)
            elif column.kind in ("date", "datetime"):
                self._times(column, cells, options)

    def _flag(self, column: Column, cells: pl.Series, bad: pl.Series, fault: Callable[[str], str]) -> None:
        if not bad.any():
            return
        rows = bad.arg_true()
        for index in rows.head(_ROWS_NAMED):
            self.faults.append(f"{self._where(index, column.name)}: {fault(str(cells[index] or '')[:60])}")
        if len(rows) > _ROWS_NAMED:
            self.faults[-1] += f" The column has {len(rows) - _ROWS_NAMED:,} more such cells."

    def _accept(self, column: Column, cells: pl.Series, reading: Reading, fault: Callable[[str], str]) -> None:
        values = self.values[column.name] = reading.values
        self._flag(column, cells, reading.unreadable, fault)
        if not column.gaps:
            empty = values.is_null() & ~reading.unreadable
            self._flag(column, cells, empty, lambda _: "the value is missing. Enter it, or delete the row.")
        if (low := column.minimum) is not None:
            self._flag(column, cells, values < low, lambda text: f"{text or 0} is below {low:g}. Correct it.")
        if (high := column.maximum) is not None:
            self._flag(column, cells, values > high, lambda text: f"{text or 0} is above {high:g}. Correct it.")

    def _text(self, column: Column, cells: pl.Series) -> None:
        values = cells = cells.cast(pl.String)
        # ASCII is normal already, and checking for it is far quicker than normalising.
        if cells.str.len_bytes().cast(pl.Int64).sum() != cells.str.len_chars().cast(pl.Int64).sum():
            values = cells = cells.str.normalize().str.replace_all("[\u00a0\u202f]", " ")
        if column.states:
            values = _states_in(cells, cells, column.states)
        reading = Reading(values, values.is_null() & cells.is_not_null())
        self._accept(column, cells, reading, lambda text: f'"{text}" is not known. {suggestion(text, column.states)}')

    def _bare(self, column: Column, cells: pl.Series) -> pl.Series:
        """A number column without the words and signs that it is declared to allow."""
        if cells.dtype != pl.String:
            return cells
        if column.states:
            wordy = cells.filter(cells.is_in(column.states) | ~cells.str.contains(r"^[\d.,eE+-]*$"))
            self.words[column.name] = _states_in(cells, wordy, column.states)
            cells = cells.set(self.words[column.name].is_not_null(), None)
        if column.percent or column.proportion:
            return cells.str.replace(r"(\d)\s*[%％]$", "${1}e-2" if column.proportion else "${1}")
        return cells

    def _numbers(self, columns: list[Declared], given: Mark | None, separator: str | None) -> None:
        columns = [(column, self._bare(column, cells)) for column, cells in columns]

        def read(mark: Mark) -> list[Reading]:
            grouping = separator is not None
            return [
                read_numbers(
                    cells, mark, whole=c.kind == "integer", points_group=grouping and not (c.percent or c.proportion)
                )
                for c, cells in columns
            ]

        readings = {given or "point": read(given or "point")}
        texts = (cells for _, cells in columns if cells.dtype == pl.String)
        if not given and (separator == ";" or any(cells.str.contains(",", literal=True).any() for cells in texts)):
            readings["comma"] = read("comma")
        mark, *rivals = _fewest_unreadable(readings)
        for rival in rivals:
            for (column, cells), one, other in zip(columns, readings[mark], readings[rival], strict=True):
                if (index := _first_difference(one, other)) is not None:
                    self.faults.append(
                        f'{self._where(index, column.name)}: "{cells[index]}" may be {one.values[index]:g} or '
                        f"{other.values[index]:g}. Say which with --decimal point or --decimal comma."
                    )
                    return
        for (column, cells), reading in zip(columns, readings[mark], strict=True):
            wanted = "a whole number" if column.kind == "integer" else "a number"
            self._accept(column, cells, reading, _unreadable_number(wanted, mark, column))

    def _times(self, column: Column, cells: pl.Series, options: ReadOptions) -> None:
        by_order, offsets = read_times(cells, [options.date_order] if options.date_order else list(ORDERS))
        order, *rivals = _fewest_unreadable({order: [reading] for order, reading in by_order.items()})
        times, unreadable = by_order[order]
        for rival in rivals:
            if (index := _first_difference(by_order[order], by_order[rival])) is not None:
                self.faults.append(
                    f'{self._where(index, column.name)}: "{cells[index]}" may be {times[index]:%d %B %Y} '
                    f"({ORDERS[order]}) or {by_order[rival].values[index]:%d %B %Y} ({ORDERS[rival]}). "
                    f"Say which with --date-order {order} or --date-order {rival}."
                )
                return
        if column.kind == "date":
            times = times.dt.date()
        elif offsets is not None:
            self.utc_offsets[column.name] = offsets
        example = "2025-03-14" if column.kind == "date" else "2025-03-14 21:00"
        self._accept(column, cells, Reading(times, unreadable), lambda text: _unreadable_time(text, example))


def _states_in(cells: pl.Series, candidates: pl.Series, states: tuple[str, ...]) -> pl.Series:
    """The state that each cell names, if it is among the candidates."""
    known = {name_key(state): state for state in states} | {state: state for state in states}
    found = {text: known.get(text, known.get(name_key(text))) for text in candidates.drop_nulls().unique()}
    return cells.replace_strict(found, default=None, return_dtype=pl.String) if found else cells.clear(len(cells))


def _fewest_unreadable(readings: Mapping[Key, list[Reading]]) -> list[Key]:
    """The readings that fit best. More than one is returned only if they fit every cell."""
    failures = {key: sum(int(reading.unreadable.sum()) for reading in columns) for key, columns in readings.items()}
    return [key for key, count in failures.items() if count == 0] or [min(failures, key=failures.__getitem__)]


def _first_difference(one: Reading, other: Reading) -> int | None:
    differing = (one.values != other.values).arg_true()
    return int(differing[0]) if len(differing) else None


def _unreadable_number(wanted: str, mark: Mark, column: Column) -> Callable[[str], str]:
    def fault(text: str) -> str:
        if ("," if mark == "point" else ".") in text and text.strip("+-0123456789.,") == "":
            return f'"{text}" is not {wanted} with a decimal {mark}, as the others are. Use one decimal mark.'
        if column.states:
            return f'"{text}" is neither {wanted} nor a state. {suggestion(text, column.states)}'
        if text.endswith("%"):
            return f'"{text}" is a percentage, where {wanted} is needed. Format the column as plain numbers.'
        mend = "Enter a number or leave the cell empty." if column.gaps is True else "Enter a number."
        units = "" if any(map(str.isdigit, text)) or text[:1] == "#" else " If the row holds units or notes, delete it."
        return f'"{text}" is not {wanted}. {mend}{units}'

    return fault


def _unreadable_time(text: str, example: str) -> str:
    if text.replace(".", "", 1).replace(",", "", 1).isdigit():
        return f'"{text}" looks like a spreadsheet\'s serial number. Format the column as dates and save it again.'
    return f'"{text}" is not a date, or not in the order of the others. Write it like {example}.'
