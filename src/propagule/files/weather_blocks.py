"""Read a large weather file in blocks, if every line of it is plainly one record."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import polars as pl

from propagule.errors import InputError
from propagule.files.columns import ReadOptions
from propagule.files.dates import ORDERS, Order, read_times
from propagule.files.grids import HEADER_ROWS, MOST_BYTES
from propagule.files.numbers import Mark, Reading, read_numbers
from propagule.files.weather_layout import Layout, Wanted, find_layout
from propagule.flight.weather_tables import OFFSET
from propagule.text import decode

TEXT = (".dat", ".backup", ".csv", ".tsv", ".txt")
_BLOCK_BYTES = 2**22
_HEAD_BYTES = 2**13
_ANY_DAY = "2000-01-01 "


class IrregularError(Exception):
    """The file needs the general reader, which can also say what is wrong with it."""


class Head(NamedTuple):
    lines: bytes
    separator: str
    layout: Layout


def plain_head(path: Path, wanted: Wanted, options: ReadOptions) -> Head | None:
    """The lines above the records of a text file, and what they tell, without reading the rest."""
    plain = path.suffix.lower() in TEXT and options.encoding is None
    if not (plain and path.is_file() and path.stat().st_size <= MOST_BYTES):
        return None
    with path.open("rb") as stream:
        lines = stream.readlines(_HEAD_BYTES)[:HEADER_ROWS]
    try:
        text = decode(b"".join(lines), source=path.name).splitlines()
        heads = {separator: list(csv.reader(text, delimiter=separator)) for separator in ",;\t|"}
    except (InputError, csv.Error):
        return None
    for separator, head in heads.items():
        if len(head) == len(lines) and (layout := find_layout(head, path.name, wanted)):
            return Head(b"".join(lines[: layout.lines]), separator, layout)
    return None


@dataclass
class BlockReader:
    """The first block must settle the decimal mark and the order of dates, and the others must keep to them."""

    head: Head
    mark: Mark | None
    order: Order | None
    cut_off: bool = False
    """Whether a last line was left out."""

    def blocks(self, path: Path) -> Iterator[pl.DataFrame]:
        with path.open("rb") as stream:
            stream.seek(len(self.head.lines))
            while block := stream.read(_BLOCK_BYTES) + stream.readline():
                if block := self._whole_lines(block):
                    yield self._records(self._regular(block))

    def _whole_lines(self, block: bytes) -> bytes:
        _, separator, layout = self.head
        start = block.rfind(b"\n") + 1
        last = block[start:]
        # A logger ends every line, so without an ending its last number may have lost digits.
        doubtful = layout.station is not None and len(layout.names) - 1 in layout.positions.values()
        if last and (doubtful or last.count(separator.encode()) < len(layout.names) - 1 or last.count(b'"') % 2):
            self.cut_off = bool(last.strip())
            return block[:start]
        return block

    def _regular(self, block: bytes) -> bytes:
        header, separator, layout = self.head
        marks, lines = (np.count_nonzero(np.frombuffer(block, np.uint8) == ord(mark)) for mark in (separator, "\n"))
        if marks == (len(layout.names) - 1) * (lines + (not block.endswith(b"\n"))):
            return block
        # Downloads that were joined into one file repeat the header.
        if (tidier := re.sub(rb"(?m)^\r?\n", b"", block.replace(header, b""))) == block:
            raise IrregularError
        return self._regular(tidier)

    def _records(self, block: bytes) -> pl.DataFrame:
        _, separator, layout = self.head
        positions = layout.positions | ({} if layout.date is None else {"date": layout.date})
        numbers = [name for name in positions if name not in ("date", "time", "site")]
        as_loggers_write = separator == "," and self.mark != "comma"
        kinds = {positions[name]: pl.Float64() for name in numbers if as_loggers_write}
        schema = {
            str(at): pl.Categorical() if at == layout.site else kinds.get(at, pl.String())
            for at in range(len(layout.names))
        }
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=separator,
            schema=schema,
            columns=sorted(set(positions.values())),
            null_values="NA" if b"N" in block else None,
        ).select(pl.col(str(position)).alias(name) for name, position in positions.items())
        if any(frame[name].null_count() for name in positions if name not in numbers):
            raise IrregularError
        if not as_loggers_write:
            frame = frame.with_columns(self._numbers(frame[numbers]))
        times = frame["time"] if layout.date is None else frame["date"] + " " + frame["time"]
        return frame.with_columns(self._times(times)).drop("date", strict=False)

    def _numbers(self, cells: pl.DataFrame) -> list[pl.Series]:
        commas = self.head.separator == ";" or any(column.str.contains(",", literal=True).any() for column in cells)
        marks: tuple[Mark, ...] = (self.mark,) if self.mark else get_args(Mark) if commas else ("point",)
        readings = {mark: [read_numbers(c, mark, whole=False, points_group=True) for c in cells] for mark in marks}
        fits = [mark for mark in marks if not any(each.unreadable.any() for each in readings[mark])]
        if len(fits) != 1:
            raise IrregularError
        self.mark = fits[0]
        return [each.values.alias(name) for name, each in zip(cells.columns, readings[self.mark], strict=True)]

    def _times(self, cells: pl.Series) -> list[pl.Series]:
        """The clock times and any offsets. Days and times of day repeat, so each is read only once."""
        if re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?", cells[0]):
            readings, offsets = read_times(cells, ["ymd"])
            return [_whole(readings["ymd"]).alias("time"), *([] if offsets is None else [offsets.alias(OFFSET)])]
        if not (first := re.match(r"[^ T]+([ T])\d{1,2}[:.]\d\d", cells[0])):
            raise IrregularError
        self.order = self.order or _sure_order(cells)
        day, time = cells.str.splitn(first[1], 2).struct.unnest()
        if time.null_count():
            raise IrregularError
        days, times = day.unique(), time.unique()
        readings, offsets = read_times(_ANY_DAY + times, ["ymd"])
        since_midnight = _whole(readings["ymd"]) - pl.Series([_ANY_DAY.strip()]).str.to_datetime(time_unit="us")
        midnights = _whole(read_times(days, [self.order])[0][self.order])
        clock = day.replace_strict(days, midnights) + time.replace_strict(times, since_midnight)
        return [clock.alias("time"), *([] if offsets is None else [time.replace_strict(times, offsets).alias(OFFSET)])]


def _whole(reading: Reading) -> pl.Series:
    if reading.values.null_count():
        raise IrregularError
    return reading.values


def _readable_orders(cells: pl.Series, rows: int) -> dict[Order, pl.Series]:
    readings = read_times(cells.head(200_000).unique(maintain_order=True).head(rows), list(ORDERS))[0]
    return {order: times for order, (times, unreadable) in readings.items() if not unreadable.any()}


def _sure_order(cells: pl.Series) -> Order:
    orders = _readable_orders(cells, len(cells))
    if orders and all(times.equals(next(iter(orders.values()))) for times in orders.values()):
        if len(orders) == 1 or re.match(r"\d{4}", cells[0]):
            return list(orders)[-1]
    elif order := continuous_order(cells):
        return order
    raise IrregularError


def continuous_order(cells: pl.Series) -> Order | None:
    """The one order of day and month in which records that run through midnight do not leap by a month."""
    longest = {
        order: times.drop_nulls().sort().diff().dt.total_hours().fill_null(0).to_numpy().max(initial=0)
        for order, times in _readable_orders(cells, 5000).items()
    }
    unbroken = [order for order, hours in longest.items() if hours <= 6]
    return unbroken[0] if len(unbroken) == 1 and len(longest) > 1 else None
