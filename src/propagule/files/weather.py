"""Weather files: Campbell Scientific's TOA5, and plain tables with a time and a column a variable."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from propagule.errors import InputError, refuse
from propagule.files.conversion import Conversion
from propagule.files.dates import ORDERS, Order, read_times
from propagule.files.grids import HEADER_ROWS, MOST_BYTES, WORKBOOKS, Grid, open_grids
from propagule.files.tables import Column, ReadOptions, Table, _tidy
from propagule.files.weather_layout import Layout, Wanted, find_layout
from propagule.flight.records import Weather
from propagule.flight.weather_tables import OFFSET, ROW, split_by_site
from propagule.text import decode, listing

__all__ = ["Wanted", "peek_layout", "read_weather", "read_weather_table", "weather_files"]

_TEXT = (".dat", ".backup", ".csv", ".txt")
_SUFFIXES = (*_TEXT, ".tsv", ".gz", ".parquet", *WORKBOOKS)
_BLOCK_BYTES = 2**22
_HEAD_BYTES = 2**13
_INFINITE = ("INF", "-INF", "+INF")


def weather_files(paths: Iterable[Path]) -> list[Path]:
    """The files named, and those in the folders named."""
    files: list[Path] = []
    for path in paths:
        inside = (each for each in path.rglob("*") if each.suffix.lower() in _SUFFIXES and each.name[0] not in ".~")
        if not (found := sorted(inside) if path.is_dir() else [path]):
            raise InputError(f"The folder {path} holds no weather files, such as .dat or .csv. Check its name.")
        files += found
    return list(dict.fromkeys(files))


def read_weather(
    path: str | PathLike[str], wanted: Wanted | None = None, options: ReadOptions | None = None
) -> Weather:
    """A file's records by site, in standard units, with error codes made missing."""
    path, wanted, options = Path(path), wanted or Wanted(), options or ReadOptions()
    return _streamed(path, wanted, options) or read_weather_table(path, wanted, options)[0]


def read_weather_table(path: Path, wanted: Wanted, options: ReadOptions) -> tuple[Weather, Table]:
    """The same from a file in any form, with its rows as they were written."""
    if (found := _grid_and_layout(path, wanted, options)) is None:
        raise InputError(
            f"{path.name}: none of the first {HEADER_ROWS} rows is a header with time and a weather variable (temp, "
            'rh, wind, par or rain). Rename the columns, or say which is which, as in --column "time=Date Time".'
        )
    grid, layout = found
    columns, rows = grid.body(layout.lines - 1)
    columns += [columns[0].clear(len(rows))] * (len(layout.names) - len(columns))
    # Headings are given after the columns are chosen, since blank columns are dropped.
    by_position, _ = _tidy([str(position) for position in range(len(columns))], columns, rows)
    cells, rows = _tidy((layout.names + [""] * len(columns))[: len(columns)], columns, rows)
    if not len(rows):
        raise InputError(f"{grid.source} has a header but no records. Add them, or leave the file out.")
    positions = _positions(layout)
    headings = {name: layout.names[position] for name, position in positions.items()}
    table = Table(grid.source, pl.DataFrame(), cells, headings, rows, {})
    texts = {name: by_position[:, position] for name, position in positions.items()}
    if layout.date is not None and texts["time"].cast(pl.String).str.contains(r"^\d{1,2}:").all():
        texts["time"] = by_position[:, layout.date] + " " + texts["time"]
    options = replace(options, date_order=options.date_order or _continuous_order(texts["time"]))
    declared = [(_declaration(name, layout), column) for name, column in texts.items()]
    conversion = Conversion(declared, options, separator=grid.separator, where=table.where)
    refuse(conversion.faults)
    frame = pl.DataFrame(conversion.values).with_row_index(ROW)
    frame = frame.with_columns(
        *(frame[name].set(words.is_not_null(), np.inf) for name, words in conversion.words.items()),
        *(offsets.alias(OFFSET) for offsets in conversion.utc_offsets.values()),
    )
    table = replace(table, frame=pl.DataFrame(conversion.values), utc_offsets=conversion.utc_offsets)
    return _weather([frame], layout, path, grid.source), table


def peek_layout(path: Path, wanted: Wanted, options: ReadOptions) -> Layout | None:
    """The file's layout, or None if it is not weather with times."""
    if (found := _plain_head(path, wanted, options) or _grid_and_layout(path, wanted, options)) is None:
        return None
    return found[1]


def _grid_and_layout(path: Path, wanted: Wanted, options: ReadOptions) -> tuple[Grid, Layout] | None:
    grids = open_grids(path, encoding=options.encoding, sheet=options.sheet)
    found = [(grid, layout) for grid in grids if (layout := find_layout(grid.head, grid.source, wanted))]
    if len(sheets := [f'"{grid.sheet}"' for grid, _ in found if grid.sheet]) > 1:
        raise InputError(f"{path.name}: the sheets {listing(sheets)} all hold weather. Choose one with --sheet.")
    return found[0] if found else None


def _positions(layout: Layout) -> dict[str, int]:
    site = {} if layout.site is None else {"site": layout.site}
    sensors = {sensor.variable: sensor.position for sensor in layout.sensors}
    return {"time": layout.time, **site, **sensors, **layout.numbers, **layout.labels}


def _declaration(name: str, layout: Layout) -> Column:
    if name == "time":
        return Column(name, "datetime", gaps=False)
    if name == "site" or name in layout.labels:
        return Column(name, gaps=name != "site")
    return Column(name, "number", states=_INFINITE if layout.station is not None else ())


def _continuous_order(cells: pl.Series) -> Order | None:
    """The one order of day and month in which records that run through midnight do not leap by a month."""
    longest = {}
    for order, (times, unreadable) in read_times(cells.head(5000), list(ORDERS))[0].items():
        if not unreadable.any():
            longest[order] = times.drop_nulls().sort().diff().dt.total_hours().fill_null(0).to_numpy().max(initial=0)
    unbroken = [order for order, hours in longest.items() if hours <= 6]
    return unbroken[0] if len(unbroken) == 1 and len(longest) > 1 else None


def _weather(blocks: Iterable[pl.DataFrame], layout: Layout, path: Path, source: str) -> Weather:
    if layout.utc_offset is not None:
        stated = pl.coalesce(pl.col(f"^{OFFSET}$"), pl.lit(layout.utc_offset)).alias(OFFSET)
        blocks = (block.with_columns(stated) for block in blocks)
    return split_by_site(
        blocks, layout.sensors, source=source, opens=layout.opens, station=layout.station, file_name=path.stem
    )


class _Irregular(Exception):
    """The file needs the general reader, which can also say what is wrong with it."""


def _plain_head(path: Path, wanted: Wanted, options: ReadOptions) -> tuple[bytes, Layout] | None:
    """The header lines and the layout of a text file with commas, without reading the rest."""
    plain = path.suffix.lower() in _TEXT and options.encoding is None and options.decimal != "comma"
    if not (plain and path.is_file() and path.stat().st_size <= MOST_BYTES):
        return None
    with path.open("rb") as stream:
        lines = stream.readlines(_HEAD_BYTES)[:HEADER_ROWS]
    try:
        head = list(csv.reader(decode(b"".join(lines), source=path.name).splitlines()))
    except (InputError, csv.Error):
        return None
    layout = find_layout(head, path.name, wanted) if len(head) == len(lines) else None
    return None if layout is None else (b"".join(lines[: layout.lines]), layout)


def _streamed(path: Path, wanted: Wanted, options: ReadOptions) -> Weather | None:
    """Read a file as a logger writes it, in blocks and with only the columns needed: commas, and the year first."""
    if (found := _plain_head(path, wanted, options)) is None or found[1].date is not None or found[1].labels:
        return None
    header, layout = found
    with path.open("rb") as stream:
        stream.seek(len(header))
        cut: list[bytes] = []
        try:
            blocks = (_parsed(block, layout, header) for block in _whole_lines(stream, layout, cut))
            weather = _weather(blocks, layout, path, path.name)
        except (_Irregular, pl.exceptions.PolarsError):
            return None
    cautions = [f"{path.name}: the last line is cut off, and was left out." for _ in cut]
    return replace(weather, cautions=[*cautions, *weather.cautions]) if weather.records else None


def _whole_lines(stream: BinaryIO, layout: Layout, cut: list[bytes]) -> Iterator[bytes]:
    """Blocks of lines. A last line that was cut off goes into `cut`."""
    while block := stream.read(_BLOCK_BYTES) + stream.readline():
        if not block.endswith(b"\n"):
            start = block.rfind(b"\n") + 1
            last = block[start:]
            # A logger ends every line, so without an ending its last number may have lost digits.
            doubtful = layout.station is not None and len(layout.names) - 1 in _positions(layout).values()
            if doubtful or last.count(b",") < len(layout.names) - 1 or last.count(b'"') % 2:
                cut += [last] if last.strip() else []
                block = block[:start]
        if block:
            yield block


def _parsed(block: bytes, layout: Layout, header: bytes) -> pl.DataFrame:
    commas, lines = (np.count_nonzero(np.frombuffer(block, np.uint8) == ord(mark)) for mark in ",\n")
    if commas != (len(layout.names) - 1) * (lines + (not block.endswith(b"\n"))):
        # Downloads that were joined into one file repeat the header.
        tidier = re.sub(rb"(?m)^\r?\n", b"", block.replace(header, b""))
        if tidier == block:
            raise _Irregular
        return _parsed(tidier, layout, header)
    positions = _positions(layout)
    kinds = {position: pl.Float64() for position in positions.values()} | {layout.site: pl.Categorical()}
    schema = {
        str(at): pl.String() if at == layout.time else kinds.get(at, pl.String()) for at in range(len(layout.names))
    }
    frame = pl.read_csv(
        block,
        has_header=False,
        schema=schema,
        columns=sorted(set(positions.values())),
        null_values="NA" if b"N" in block else None,
    )
    frame = frame.select(pl.col(str(position)).alias(name) for name, position in positions.items())
    frame = frame.with_columns(_iso_times(frame["time"]))
    if any(frame[name].null_count() for name in ("time", "site") if name in positions):
        raise _Irregular
    return frame


def _iso_times(cells: pl.Series) -> list[pl.Series]:
    """The clock times and any offsets. With the offsets split off, the rest is in the form that is quickest to read."""
    if not (first := re.match(r"\d{4}-\d\d-\d\d([T ])[\d:.]+(Z|[+-][\d:]+)?$", cells[0] or "")):
        raise _Irregular
    stated = None
    if first[2]:
        endings = cells.str.slice(first.start(2))
        distinct = endings.drop_nulls().unique()
        minutes = read_times("2000-01-01 00:00" + distinct, ["ymd"])[1]
        if minutes is None or minutes.null_count() or not distinct.str.contains("^[Z+-]").all():
            raise _Irregular
        cells, stated = cells.str.head(first.start(2)), endings.replace_strict(distinct, minutes, default=None)
    readings, offsets = read_times(cells.str.replace("T", " ", literal=True) if first[1] == "T" else cells, ["ymd"])
    offsets = offsets if stated is None else stated
    return [readings["ymd"].values.alias("time"), *([] if offsets is None else [offsets.alias(OFFSET)])]
