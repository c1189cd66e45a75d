"""Weather files: Campbell Scientific's TOA5, and plain tables with a time and a column a variable."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from propagule.errors import InputError, refuse
from propagule.files.conversion import Conversion
from propagule.files.grids import HEADER_ROWS, WORKBOOKS, Grid, open_grids
from propagule.files.tables import Column, ReadOptions, Table, tidy_cells
from propagule.files.weather_blocks import TEXT, BlockReader, IrregularError, continuous_order, plain_head
from propagule.files.weather_layout import Layout, Wanted, find_layout
from propagule.flight.records import Weather
from propagule.flight.weather_tables import OFFSET, ROW, split_by_site
from propagule.text import listing

__all__ = ["Wanted", "peek_layout", "read_weather", "read_weather_table", "weather_files"]

_SUFFIXES = (*TEXT, ".gz", ".parquet", *WORKBOOKS)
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
    by_position, _ = tidy_cells([str(position) for position in range(len(columns))], columns, rows)
    cells, rows = tidy_cells((layout.names + [""] * len(columns))[: len(columns)], columns, rows)
    if not len(rows):
        raise InputError(f"{grid.source} has a header but no records. Add them, or leave the file out.")
    positions = layout.positions
    headings = {name: layout.names[position] for name, position in positions.items()}
    table = Table(grid.source, pl.DataFrame(), cells, headings, rows, {})
    texts = {name: by_position[:, position] for name, position in positions.items()}
    if layout.date is not None and texts["time"].cast(pl.String).str.contains(r"^\d{1,2}:").all():
        texts["time"] = by_position[:, layout.date] + " " + texts["time"]
    options = replace(options, date_order=options.date_order or continuous_order(texts["time"]))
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
    if head := plain_head(path, wanted, options):
        return head.layout
    found = _grid_and_layout(path, wanted, options)
    return found[1] if found else None


def _grid_and_layout(path: Path, wanted: Wanted, options: ReadOptions) -> tuple[Grid, Layout] | None:
    grids = open_grids(path, encoding=options.encoding, sheet=options.sheet)
    found = [(grid, layout) for grid in grids if (layout := find_layout(grid.head, grid.source, wanted))]
    if len(sheets := [f'"{grid.sheet}"' for grid, _ in found if grid.sheet]) > 1:
        raise InputError(f"{path.name}: the sheets {listing(sheets)} all hold weather. Choose one with --sheet.")
    return found[0] if found else None


def _declaration(name: str, layout: Layout) -> Column:
    if name == "time":
        return Column(name, "datetime", gaps=False)
    if name == "site" or name in layout.labels:
        return Column(name, gaps=name != "site")
    return Column(name, "number", states=_INFINITE if layout.station is not None else ())


def _weather(blocks: Iterable[pl.DataFrame], layout: Layout, path: Path, source: str) -> Weather:
    if layout.utc_offset is not None:
        stated = pl.coalesce(pl.col(f"^{OFFSET}$"), pl.lit(layout.utc_offset)).alias(OFFSET)
        blocks = (block.with_columns(stated) for block in blocks)
    return split_by_site(
        blocks, layout.sensors, source=source, opens=layout.opens, station=layout.station, file_name=path.stem
    )


def _streamed(path: Path, wanted: Wanted, options: ReadOptions) -> Weather | None:
    """Read a regular text file in blocks, with only the columns needed."""
    if (head := plain_head(path, wanted, options)) is None or head.layout.labels:
        return None
    reader = BlockReader(head, options.decimal, options.date_order)
    try:
        weather = _weather(reader.blocks(path), head.layout, path, path.name)
    except (IrregularError, pl.exceptions.PolarsError):
        return None
    cautions = [f"{path.name}: the last line is cut off, and was left out."] * reader.cut_off
    return replace(weather, cautions=[*cautions, *weather.cautions]) if weather.records else None
