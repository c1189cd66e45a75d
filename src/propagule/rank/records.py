"""From rows as users have them to a presence matrix, with an account of all that was dropped or mended."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from propagule.errors import InputError, refuse
from propagule.frames import as_table
from propagule.rank.presence import MOST_REGIONS, NO_PAIRS, Pairs, Presence
from propagule.rank.statuses import FLAGS, KNOWN, says_gone, verdict
from propagule.text import counted, listing, name_key, suggestion

EARLIEST_YEAR = 1000
"""Earlier "years" are nearly always slips, such as 19 for the 19th century, or codes for missing."""
COLUMNS = ("region", "species", "group", "first_record", "status", "code", "state")
_NO_YEAR = ("na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?")
Where = Callable[[int], str]


@dataclass(frozen=True, eq=False)
class Records:
    """A presence matrix, and what was done to the rows to make it."""

    presence: Presence
    rows: int
    """Rows given, in the chosen groups."""
    dropped: Mapping[str, int]
    """Rows left out, by their status."""
    without_status: int
    """Rows with an empty status beside others that have one. They count."""
    repeated: int
    impossible_years: Sequence[str]
    """Each such year with its place. These records are undated."""
    respelled: Mapping[str, str]
    """Spellings that differ only in case or spacing, and the one used for each."""
    groups: Sequence[str]
    emptied: Sequence[str]
    """Regions that are named, but have no record that counts."""
    natives_unmatched: Sequence[str] = ()
    disputed: Sequence[str] = ()
    """Pairs that count as present, though another row says that the species is gone. Each with that row's place."""

    def cautions(self) -> list[str]:
        said = []
        if self.dropped:
            counts = listing(f'{count:,} "{status}"' for status, count in self.dropped.items())
            said.append(f"Of {counted(self.rows, 'row')}, those with these statuses were left out: {counts}.")
        if self.disputed:
            said.append(
                "A species counts as present, and so is off its region's list, if any row says so. Other rows say that "
                f"it is gone in {counted(len(self.disputed), 'case')}: {listing(self.disputed, most=3)}. "
                "If it is gone, delete its rows of presence."
            )
        if self.emptied:
            said.append(f"With no record that counts, these regions have no list: {listing(self.emptied, most=4)}.")
        if self.without_status:
            said.append(f"Rows with no status count as present: there are {self.without_status:,}.")
        if years := self.impossible_years:
            said.append(f"{counted(len(years), 'impossible year')} counted as undated: {listing(years, most=3)}.")
        if self.respelled:
            pairs = listing((f'"{one}" as "{other}"' for one, other in self.respelled.items()), most=3)
            said.append(f"Names that differ only in case or spacing were read as one: {pairs}.")
        if len(self.groups) > 1:
            said.append(f"The groups {listing(self.groups, most=6)} were analysed together. Choose one with --group.")
        if self.natives_unmatched:
            names = listing(self.natives_unmatched, most=3)
            said.append(f"These natives match no region or species in the records, so exclude nothing: {names}.")
        return said


def clean(
    frame: Any,
    *,
    groups: Sequence[str] = (),
    count: Sequence[str] = (),
    drop: Sequence[str] = (),
    where: Where = lambda index: f"row {index + 1}",
) -> Records:
    """Clean a long table of distribution records.

    Parameters
    ----------
    frame
        Polars or pandas, with region and species, and any of group, first_record, status, code (of the region)
        and state.
        A group may be a lineage, such as "Animalia > Insecta". A repeated pair keeps its earliest year.
    groups
        The taxon groups to keep; by default all.
    count, drop
        Statuses to count as present or to leave out, whatever `propagule.rank.statuses` says of them.
    where
        The place of a row, for messages.
    """
    rows = _in_groups(_as_text(frame, where), groups)
    rows = rows.with_columns(verdict=_verdicts(rows, count, drop, where))
    kept = rows.filter(pl.col("verdict") == "counts")
    if kept.is_empty():
        raise InputError(f"No record has a status that counts as present. {KNOWN}")
    (regions, region_slips), (species, species_slips) = _spellings(kept["region"]), _spellings(kept["species"])
    if len(regions) > MOST_REGIONS:
        raise InputError(f"There are {len(regions):,} regions, past the limit of {MOST_REGIONS:,}. Merge or drop some.")
    years, impossible = _years(kept, where)
    cells = (
        pl.DataFrame({"row": _places(kept["region"], regions), "column": _places(kept["species"], species), "y": years})
        .group_by("row", "column")
        .agg(pl.col("y").min(), both=pl.col("y").has_nulls() & (pl.col("y").count() > 0))
        .sort("row", "column")
    )
    pairs = Pairs(cells["row"].to_numpy(), cells["column"].to_numpy())
    also_undated = pairs.where(cells["both"].to_numpy())
    presence = Presence(regions, species, pairs, cells["y"].to_numpy(), NO_PAIRS, _codes(kept), also_undated)
    left_out = rows.filter(pl.col("verdict") != "counts")
    cleaned = Records(
        presence,
        rows=len(rows),
        dropped=dict(
            left_out["status"].fill_null("").value_counts().sort("count", "status", descending=[True, False]).rows()
        ),
        without_status=kept["status"].null_count() if rows["status"].count() else 0,
        repeated=len(kept) - len(cells),
        impossible_years=impossible,
        respelled=region_slips | species_slips,
        groups=sorted({name_key(top): top for top in sorted(_top_groups(kept))}.values()),
        emptied=_spellings(left_out["region"].filter(_places(left_out["region"], regions).is_null()))[0],
        disputed=_disputed(kept, left_out, presence, where),
    )
    return replace(without_natives(cleaned, left_out.filter(pl.col("verdict") == "native")), natives_unmatched=())


def _disputed(kept: pl.DataFrame, left_out: pl.DataFrame, presence: Presence, where: Where) -> list[str]:
    """Absence from one state does not dispute presence in another, or in the country."""
    statuses = [status for status in left_out["status"].drop_nulls().unique() if says_gone(status)]
    if not statuses:
        return []
    gone, here = (
        rows.with_columns(
            row=_places(rows["region"], presence.regions), column=_places(rows["species"], presence.species)
        )
        for rows in (left_out.filter(pl.col("status").is_in(statuses)), kept)
    )
    pair = ["row", "column"]
    whole = gone.filter(pl.col("state").is_null()).join(here, on=pair, how="semi")
    found = pl.concat([whole, gone.join(here, on=[*pair, "state"], how="semi")]).sort("index")
    named = found.unique(pair, keep="first", maintain_order=True)["species", "region", "status", "index"]
    return [f'{species} in {region} ("{status}", {where(index)})' for species, region, status, index in named.rows()]


def without_natives(cleaned: Records, natives: pl.DataFrame) -> Records:
    """Keep natives off their regions' lists. `natives` has region and species."""
    presence = cleaned.presence
    regions = natives["region"].replace(dict(presence.codes)) if presence.codes else natives["region"]
    cells = natives.with_columns(
        row=_places(regions, presence.regions), column=_places(natives["species"], presence.species)
    )
    known = cells.drop_nulls(["row", "column"])
    unmatched = [*cells.filter(cells["row"].is_null())["region"], *cells.filter(cells["column"].is_null())["species"]]
    barred = presence.barred.joined(Pairs(known["row"].to_numpy(), known["column"].to_numpy()))
    return replace(cleaned, presence=replace(presence, barred=barred), natives_unmatched=sorted(set(unmatched)))


def _as_text(frame: Any, where: Where) -> pl.DataFrame:
    if not isinstance(frame, pl.DataFrame):
        given = as_table(frame)
        cells = {name: given[name].to_list() for name in COLUMNS if name in given.columns}
        blank = {name: given[name].is_null().to_list() for name in cells}
        frame = pl.DataFrame(
            {
                name: [None if gap else str(cell) for cell, gap in zip(cells[name], blank[name], strict=True)]
                for name in cells
            }
        )
    refuse([f'The records have no column "{name}". Add it.' for name in COLUMNS[:2] if name not in frame.columns])
    rows: pl.DataFrame = frame.select(
        (pl.col(name) if name in frame.columns else pl.lit(None))
        .cast(pl.String)
        .str.replace_all(r"\s{2,}|[^\S ]", " ")
        .str.replace_all("[’‘]", "'")
        .str.strip_chars()
        .replace("", None)
        .alias(name)
        for name in COLUMNS
    )
    refuse(
        [
            f"{where(index)}: the {name} is missing. Enter it, or delete the row."
            for name in COLUMNS[:2]
            for index in rows[name].is_null().arg_true().head(5)
        ]
    )
    return rows.with_row_index("index")


def _top_groups(rows: pl.DataFrame) -> set[str]:
    return {lineage.split(" > ")[0] for lineage in rows["group"].drop_nulls().unique()}


def _in_groups(rows: pl.DataFrame, groups: Sequence[str]) -> pl.DataFrame:
    """The rows of the species that any row puts in one of the groups."""
    if not groups:
        return rows
    lineages = {lineage: lineage.split(" > ") for lineage in rows["group"].drop_nulls().unique().sort()}
    known = {name_key(name): name for lineage in lineages.values() for name in lineage}
    refuse(
        [
            f'No record is in a group "{group}". {suggestion(group, known.values())}'
            for group in groups
            if name_key(group) not in known
        ]
    )
    wanted = set(map(name_key, groups))
    chosen = [text for text, lineage in lineages.items() if wanted & set(map(name_key, lineage))]
    species, _ = _spellings(rows.filter(pl.col("group").is_in(chosen))["species"])
    return rows.filter(_places(rows["species"], species).is_not_null())


def _verdicts(rows: pl.DataFrame, count: Sequence[str], drop: Sequence[str], where: Where) -> pl.Series:
    first = dict(
        rows.drop_nulls("status").unique("status", keep="first", maintain_order=True)["status", "index"].rows()
    )
    verdicts = {status: verdict(status, count=count, drop=drop) for status in first}
    if unknown := [f'{where(first[each])}: the status "{each}" is not known.' for each in first if not verdicts[each]]:
        advice = "Correct it, or rule on it with --count-status or --drop-status."
        raise InputError("\n".join([*unknown[:10], f"{KNOWN} {advice}"]))
    # Beside ticks such as 1 or yes, an empty cell is one that was not ticked.
    empty = "dropped" if any(status.casefold() in FLAGS for status in first) else "counts"
    return rows["status"].replace_strict(verdicts, default=empty, return_dtype=pl.String)


def _spellings(names: pl.Series) -> tuple[tuple[str, ...], dict[str, str]]:
    """The commonest spelling of each name, in order, and what each other spelling is read as."""
    chosen: dict[str, str] = {}
    slips = {}
    for name in names.alias("name").value_counts().sort("count", "name", descending=[True, False])["name"]:
        if (usual := chosen.setdefault(name_key(name), name)) != name:
            slips[name] = usual
    return tuple(chosen[key] for key in sorted(chosen)), slips


def _places(names: pl.Series, known: Sequence[str]) -> pl.Series:
    if names.is_empty():
        return pl.Series(dtype=pl.Int64)
    places = {name_key(name): place for place, name in enumerate(known)}
    found = {name: places.get(name_key(name)) for name in names.unique()}
    return names.replace_strict(found, return_dtype=pl.Int64)


def _codes(rows: pl.DataFrame) -> dict[str, str]:
    coded = rows.drop_nulls("code").unique(["code", "region"])
    return dict(coded.filter(pl.col("code").is_unique())["code", "region"].rows())


def year_of(text: str) -> float | None:
    """The year in a date as checklists write it. A span gives its last year, by which the record surely existed.

    >>> [year_of(text) for text in ("1985", "1985.0", "1920s", "1985/1986", "1985-86", "2019-05-03", "19", "-1000")]
    [1985.0, 1985.0, 1929.0, 1986.0, 1986.0, 2019.0, None, None]
    """
    if re.fullmatch(r"\d(\.\d+)?[eE]\+?0*3", text):
        text = f"{float(text):g}"
    text = re.sub(r"^([12])[,. '’](\d{3})\b", r"\1\2", text)
    if text.startswith(("-", "−")) or re.search(r"\bB\.?[CP]", text):
        return None
    if (span := re.fullmatch(r"(\d\d)(\d\d) ?[-–/] ?(\d\d)", text)) and span[3] > max(span[2], "12"):
        text = span[1] + span[3]
    years = [int(year) + 9 * bool(decade) for year, decade in re.findall(r"(?<!\d)(\d{4})(?!\d)('?s)?", text)]
    return float(max(years)) if years and EARLIEST_YEAR <= max(years) <= datetime.date.today().year else None


def _years(rows: pl.DataFrame, where: Where) -> tuple[pl.Series, list[str]]:
    cells = rows["first_record"]
    years = {text: year_of(text) for text in cells.drop_nulls().unique() if text.casefold() not in _NO_YEAR}
    impossible = rows.filter(cells.is_in([text for text, year in years.items() if year is None]))
    said = [f'"{text}" ({where(index)})' for text, index in impossible["first_record", "index"].rows()]
    return cells.replace_strict(years, default=None, return_dtype=pl.Float64), said
