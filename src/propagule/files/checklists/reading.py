"""Read a file or a folder of distribution records, and a list of natives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from propagule.errors import InputError
from propagule.files.checklists.darwin_core import is_archive, read_archive
from propagule.files.checklists.layouts import COLUMNS, REGION, SPECIES, long_form
from propagule.files.grids import WORKBOOKS
from propagule.files.tables import ReadOptions, read_table
from propagule.rank import records
from propagule.text import counted, listing

_SUFFIXES = (".csv", ".tsv", ".gz", ".zip", ".parquet", *WORKBOOKS)


@dataclass(frozen=True, eq=False)
class Checklist:
    frame: pl.DataFrame
    """The columns that `propagule.rank.clean` takes, and each row's source and number."""
    files: Sequence[Path]
    cautions: Sequence[str]

    def where(self, index: int) -> str:
        return f"{self.frame['source'][index]}, row {self.frame['row'][index]}"


def read_checklists(path: Path, options: ReadOptions | None = None, *, states: bool = False) -> Checklist:
    """Read long or wide tables, EPPO exports, CABI-style tables or Darwin Core archives: one, or a folder of them.

    With `states`, a country that has rows for its states is replaced by them.
    """
    files = _files_in(path) if path.is_dir() else [path]
    parts, layouts, cautions = [], set(), []
    for file in files:
        if is_archive(file):
            layout, source, rows = "Darwin Core", file.name, read_archive(file, options)
        else:
            table = read_table(file, COLUMNS, options)
            source, (layout, rows, said) = table.source, long_form(table, file)
            cautions += said
        layouts.add(layout)
        columns = [(pl.col(name) if name in rows else pl.lit(None, pl.String)).alias(name) for name in records.COLUMNS]
        parts.append(rows.select(*columns, "row", source=pl.lit(source)))
    if len(layouts) > 1:
        cautions.append(
            f"The folder mixes {listing(sorted(layouts))} files. Databases differ in their names and coverage, "
            "so it is safer to rank each on its own."
        )
    if "CABI" in layouts:
        cautions.append("The CABI layout was never tried on a real CABI file. Check the counts against your tables.")
    frame = pl.concat(parts)
    if not states and (count := frame["state"].count()):
        cautions.append(
            f"{counted(count, 'row')} for states counted towards their countries. --states keeps them apart."
        )
    return Checklist(_by_state(frame) if states else frame, files, cautions)


def _files_in(folder: Path) -> list[Path]:
    # Hidden files, and the lock files of open workbooks, are not the user's tables.
    files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in _SUFFIXES and file.name[0] not in ".~"]
    if not files:
        raise InputError(f"{folder} holds no file that ends in {listing(_SUFFIXES)}. Name the records' file or folder.")
    return files


def _by_state(frame: pl.DataFrame) -> pl.DataFrame:
    state = pl.col("state")
    return frame.filter(state.is_not_null() | (state.count().over("region") == 0)).with_columns(
        region=pl.concat_str("region", "state", separator=": ", ignore_nulls=True),
        code=pl.when(state.is_null()).then("code"),
    )


def read_natives(path: Path, regions: Sequence[str], options: ReadOptions | None = None) -> pl.DataFrame:
    """Region and species. A list with no region column is of the natives of `regions`."""
    table = read_table(path, [replace(SPECIES, required=True, gaps=False), replace(REGION, gaps=False)], options)
    if "region" in table.frame.columns:
        return table.frame
    if not regions:
        raise InputError(
            f'{table.source} does not say whose natives it lists. Add a "region" column, or give --region.'
        )
    return table.frame.join(pl.DataFrame({"region": regions}), how="cross")
