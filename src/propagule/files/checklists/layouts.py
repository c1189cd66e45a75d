"""The layouts of a table of records: long, wide either way round, EPPO's and CABI's.

Each gives the columns of `propagule.rank.clean`, with the user's row number and whether a row is of a state.
"""

import re
from pathlib import Path

import polars as pl

from propagule.errors import InputError
from propagule.files.tables import Column, Table
from propagule.frames import plain
from propagule.rank.records import year_of
from propagule.text import counted, listing, name_key

REGION = Column("region", required=False, aliases=("country", "location", "country name", "country code"))
SPECIES = Column("species", required=False, aliases=("scientific name", "species name", "taxon", "pest"))
COLUMNS = (
    REGION,
    SPECIES,
    Column("group", required=False, aliases=("taxon group",)),
    Column("first_record", required=False, aliases=("first reported", "first record year", "year", "event date")),
    Column("status", required=False, aliases=("distribution", "occurrence status", "present", "presence")),
    Column("state", required=False),
    Column("state code", required=False),
    Column("code", required=False, aliases=("country code",)),
    Column("Continent/Country/Region", required=False),
)
_PRESENT = ["1,0", "１", "x", "+", "✓", "✔", "yes", "y", "true", "present"]
_ABSENT = ["0,0", "０", "-", "–", "—", "no", "n", "false", "absent"]
_REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments")
_CONTINENTS = ["africa", "antarctica", "asia", "europe", "north america", "oceania", "south america", "sea areas"]


def long_form(table: Table, path: Path) -> tuple[str, pl.DataFrame, list[str]]:
    """The name of the table's layout, its records, and what the user should know of how it was read."""
    rows = table.frame.with_columns(row=pl.Series(table.rows, dtype=pl.Int64))
    has = set(table.headings)
    if "Continent/Country/Region" in has and ("status" in has or not has & {"region", "species"}):
        return "CABI", _cabi(_named_by_file(rows, path)), []
    if {"region", "state code"} <= has and ("status" in has or "species" not in has):
        return "EPPO", _named_by_file(rows, path), []
    if {"region", "species"} <= has:
        spare = listing((f'"{heading}"' for heading in table.unused), most=6)
        lacking = listing(name for name in ("first_record", "status") if name not in has)
        said = [f"{table.source} has no column named {lacking}. Not used: {spare}."] if spare and lacking else []
        return "long", rows, said
    if len(named := has & {"region", "species"}) == 1 and (long := has & {"first_record", "status"}):
        (lacking,) = {"region", "species"} - named
        raise InputError(
            f'{table.source} has a column "{table.headings[min(long)]}", as a long table does, but no column '
            f'"{lacking}". Add one or, if the table is wide, delete "{table.headings[min(long)]}".'
        )
    if named:
        return ("wide", *_wide(table))
    raise InputError(f'{table.source} has no column "region" or "species". Add them, or rename the columns.')


def _named_by_file(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    """An export for one species does not name it, so the file's name must."""
    if "status" not in rows or not rows["status"].count():
        raise InputError(f"{path.name} has no statuses, so presences cannot be told from absences. Export it again.")
    if "species" in rows.columns:
        return rows
    words = re.split(r"[_\s]+", re.sub(r"(\.(csv|tsv|txt|gz|zip|xls[xmb]?|ods))+$", "", path.name, flags=re.IGNORECASE))
    name = " ".join(word for word in words if word.lower() not in ("eppo", "cabi", "distribution")).strip()
    if not name:
        raise InputError(f"{path.name} does not name its species. Rename it, such as Bactrocera_dorsalis.csv.")
    return rows.with_columns(species=pl.lit(name[0].upper() + name[1:]))


def _cabi(rows: pl.DataFrame) -> pl.DataFrame:
    """Continents are headings, and a name that starts with a dash is a part of the country above it."""
    place = pl.col("Continent/Country/Region")
    part = place.str.contains(r"^[-–]")
    heading = pl.col("status").is_null() & place.str.to_lowercase().is_in(_CONTINENTS)
    return rows.filter(~heading).with_columns(
        region=pl.when(~part).then(place).forward_fill(),
        state=pl.when(part).then(place.str.replace(r"^[-–]\s*", "")),
    )


def _wide(table: Table) -> tuple[pl.DataFrame, list[str]]:
    key, other = ("region", "species") if "region" in table.headings else ("species", "region")
    labels = [name for name in (key, "group" if key == "species" else "code") if name in table.headings]
    skipped = {*(name_key(table.headings[label]) for label in labels), *_REMARKS}
    headings = [heading for heading in table.cells.columns if name_key(heading) not in skipped]
    advice = f'A table with no "{other}" column is read as wide, with a column for each {other}.'
    if not headings:
        raise InputError(f'{table.source} has only a "{key}" column. Add a "{other}" column.')
    cells = table.cells.select(headings)
    values = pl.concat([column.cast(pl.String) for column in cells], rechunk=True)
    text = values.str.to_lowercase()
    numbers = values.cast(pl.Float64, strict=False)
    present, absent = (text.is_in(words) | numbers.eq_missing(n) for words, n in ((_PRESENT, 1), (_ABSENT, 0)))
    found = (text.is_not_null() & ~absent).arg_true()
    places, indices = found // len(cells), found % len(cells)
    years = values[found].set(present[found], None)
    odd = [cell for cell in years.drop_nulls().unique() if year_of(cell) is None]
    if len(wrong := years.is_in(odd).arg_true()):
        first = wrong[0]
        raise InputError(
            f'{table.where(indices[first], headings[places[first]])}: "{years[first]}" is not 1, 0 or a year '
            f'({counted(len(wrong), "such cell")}). {advice} Correct the cells, or name a column "{other}".'
        )
    for heading in headings:
        if name_key(heading) in ("total", "sum") or re.fullmatch(r"column \d+", heading):
            raise InputError(f'{table.source}: "{heading}" is not the name of a {other}. Name or delete that column.')
    rows = table.frame.select(labels).with_columns(row=pl.Series(table.rows, dtype=pl.Int64))[indices]
    blank = text.null_count() if absent.any() else 0
    said = [f"{table.source}: empty cells, {blank:,} in all, count as no record, as zeros do."] if blank else []
    names = list(map(plain, headings))
    regions, filled = (table.frame["region"].to_list(), indices) if key == "region" else (names, places)
    if bare := [regions[at] for at in sorted(set(range(len(regions))) - set(filled.unique())) if regions[at]]:
        said.append(f"{table.source}: with no species, these regions have no list: {listing(bare, most=4)}.")
    return rows.with_columns(pl.Series(other, names)[places], first_record=years), said
