"""Look at a table whose headings do not fit, and copy it under headings that do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from propagule.errors import InputError, refuse
from propagule.files.formulas import escaped
from propagule.files.grids import HEADER_ROWS, WORKBOOKS, open_grids
from propagule.files.tables import Column, ReadOptions, Table, read_table


def read_as_text(path: Path, columns: Sequence[Column], options: ReadOptions) -> Table:
    """The table with whichever of the columns it has, unchecked. If it has none, its widest row is the header."""
    try:
        return read_table(path, [Column(each.name, required=False, aliases=each.aliases) for each in columns], options)
    except InputError:
        # A workbook's other sheets, such as notes, are most often narrower than its table.
        grids = open_grids(path, encoding=options.encoding, sheet=options.sheet)
        widest = max(grids, key=lambda grid: max((sum(map(bool, row)) for row in grid.head), default=0))
        return read_table(path, [], replace(options, sheet=widest.sheet))


def copy_with_headings(path: Path, copy: Path, renames: Mapping[str, str], options: ReadOptions) -> None:
    """Write a copy that reads as the table does, row numbers included, but with some headings renamed.

    `copy` must be named by `name_of_copy`: the kind of file and its separator decide how numbers are read.
    """
    table = read_as_text(path, [Column(heading) for heading in renames], options)
    headings = [renames.get(heading, heading) for heading in table.cells.columns]
    refuse(
        [f'{table.source} has no column "{old}". Match its columns again.' for old in renames if old not in table.cells]
    )
    if len(set(headings)) < len(headings):
        raise InputError(f"{table.source}: two columns would have the same name. Match its columns again.")
    cells = table.cells.rename(dict(renames))
    copy.parent.mkdir(parents=True, exist_ok=True)
    above = min(int(table.rows[0]) - 1, HEADER_ROWS) - 1
    if table.separator is not None:
        cells = pl.DataFrame(dict(zip(escaped(pl.Series(cells.columns)), map(escaped, cells), strict=True)))
        text = "\n" * above + _in_place(cells, table, first_row=above + 2).write_csv(separator=table.separator)
        copy.write_bytes(text.encode(options.encoding or "utf-8-sig", errors="replace"))
    elif copy.suffix == ".xlsx":
        _write_workbook(_in_place(cells, table, first_row=above + 2), copy, options.sheet, above)
    else:
        _in_place(cells, table, first_row=1).write_parquet(copy)


def name_of_copy(path: Path) -> str:
    """Only one kind of workbook can be written, and a copy is not zipped.

    >>> [name_of_copy(Path(name)) for name in ("traps.ods", "traps.csv.gz", "traps.tsv")]
    ['traps.xlsx', 'traps.csv', 'traps.tsv']
    """
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return f"{path.stem.removesuffix('.csv')}.csv"
    return f"{path.stem}.xlsx" if suffix in WORKBOOKS else path.stem if suffix == ".gz" else path.name


def _in_place(cells: pl.DataFrame, table: Table, *, first_row: int) -> pl.DataFrame:
    """Blank rows stand in for those that were dropped, so that messages name the rows of the user's own file."""
    places = pl.repeat(None, int(table.rows[-1]) - first_row + 1, dtype=pl.UInt32, eager=True)
    return cells.select(pl.all().gather(places.scatter(table.rows - first_row, pl.int_range(len(cells), eager=True))))


def _write_workbook(cells: pl.DataFrame, path: Path, sheet_name: str | None, rows_above: int) -> None:
    from xlsxwriter import Workbook

    with Workbook(path, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet(sheet_name)
        for number, row in enumerate([cells.columns, *cells.rows()], start=rows_above):
            for position, cell in enumerate(row):
                if cell is not None:
                    sheet.write_string(number, position, cell)
