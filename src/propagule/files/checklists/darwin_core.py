"""Darwin Core checklist archives, as GRIIS publishes them: a taxon table joined to a distribution table."""

from __future__ import annotations

import codecs
import csv
import io
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal
from xml.etree.ElementTree import Element, ParseError

import polars as pl
from defusedxml import DefusedXmlException, ElementTree

from propagule.errors import InputError
from propagule.files.grids import MOST_BYTES
from propagule.files.tables import ReadOptions
from propagule.text import decode

_LINEAGE = ("kingdom", "phylum", "class", "order", "family")
_TAXON = ("scientificName", "acceptedNameUsage", *_LINEAGE)
_DISTRIBUTION = ("locality", "locationID", "countryCode", "occurrenceStatus", "establishmentMeans", "eventDate")
_RANKS = ("subsp.", "ssp.", "var.", "f.", "×", "x")
_PARTICLES = ("de", "del", "della", "da", "di", "du", "van", "von", "der", "den", "la", "le", "ex", "et", "auct")


def is_archive(path: Path) -> bool:
    """Whether the file is a zip that describes its tables in meta.xml. Any other is left to the table reader."""
    if path.suffix.lower() != ".zip":
        return False
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(PurePosixPath(name).name == "meta.xml" for name in archive.namelist())
    return False


def read_archive(path: Path, options: ReadOptions | None) -> pl.DataFrame:
    """The archive's records. Species go by their accepted names, without authors."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise InputError(f"{path.name}, unzipped, is past the limit of 4 GB for a table. Split it.")
            taxa, places = _tables(archive, path.name, options.encoding if options else None)
    except (OSError, KeyError, EOFError, csv.Error, zlib.error, zipfile.BadZipFile, ParseError) as error:
        raise InputError(f"{path.name} cannot be read as a Darwin Core archive: {error}. Download it again.") from None
    except DefusedXmlException:
        raise InputError(f"{path.name}: meta.xml declares XML entities, which are not read. Remove them.") from None
    names = taxa.select(pl.coalesce("acceptedNameUsage", "scientificName")).to_series()
    taxa = taxa.select(
        "id",
        species=pl.Series([name and without_authors(name) for name in names], dtype=pl.String),
        group=pl.concat_str(_LINEAGE, separator=" > ", ignore_nulls=True),
    )
    means, status = pl.col("establishmentMeans").str.to_lowercase(), pl.col("occurrenceStatus")
    here = status.is_null() | (status.str.to_lowercase() == "present")
    return places.join(taxa, on="id", how="left", maintain_order="left").select(
        "species",
        "group",
        "row",
        region=pl.coalesce("locality", "locationID", "countryCode"),
        code="countryCode",
        first_record="eventDate",
        # A species of doubtful origin is there all the same, so only a plain native is set apart.
        status=pl.when(here & (means == "native")).then(means).otherwise(status),
    )


def _tables(archive: zipfile.ZipFile, source: str, encoding: str | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    meta = next(name for name in archive.namelist() if PurePosixPath(name).name == "meta.xml")
    parts = {part.get("rowType", "").rsplit("/")[-1]: part for part in ElementTree.fromstring(archive.read(meta))}
    if not {"Taxon", "Distribution"} <= set(parts):
        raise InputError(f"{source} lacks a Taxon or a Distribution table. Use a checklist archive, as GRIIS gives.")

    def table(kind: str, terms: tuple[str, ...]) -> pl.DataFrame:
        member = str(PurePosixPath(meta).parent / parts[kind].findtext("{*}files/{*}location", "").strip())
        name = f"{source}, {member}"
        text = decode(archive.read(member), source=name, encoding=encoding or parts[kind].get("encoding", "utf-8"))
        return _frame(text, parts[kind], terms, name)

    return table("Taxon", _TAXON), table("Distribution", _DISTRIBUTION)


def _frame(text: str, part: Element, terms: tuple[str, ...], source: str) -> pl.DataFrame:
    """A member's columns go by position, since meta.xml names them and a header row is optional."""
    fields = {field.get("term", "").rsplit("/")[-1]: field for field in part.iterfind("{*}field")}
    for key in (*part.iterfind("{*}id"), *part.iterfind("{*}coreid")):
        fields["id"] = key
    quote = part.get("fieldsEnclosedBy", '"')
    try:
        separator = codecs.decode(part.get("fieldsTerminatedBy", ","), "unicode_escape")
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, quotechar=quote or None, quoting=quoting)
        header = int(part.get("ignoreHeaderLines", 0))
        indices = {term: int(field.attrib["index"]) for term, field in fields.items() if "index" in field.attrib}
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: meta.xml describes it wrongly ({error}). Download the archive again.") from None
    rows = {number: row for number, row in enumerate(lines, start=1) if number > header and any(row)}
    width = max(indices.values(), default=0) + 1
    if short := next((number for number, row in rows.items() if len(row) < width), None):
        raise InputError(f"{source}, row {short}: it has fewer cells than the {width} in meta.xml. Download it again.")

    def column(term: str) -> pl.Series:
        default = fields[term].get("default") if term in fields else None
        cells = [(row[indices[term]].strip() if term in indices else "") or default for row in rows.values()]
        return pl.Series(term, cells, dtype=pl.String)

    return pl.DataFrame([*map(column, ("id", *terms)), pl.Series("row", list(rows), dtype=pl.Int64)])


def without_authors(name: str) -> str:
    """A scientific name without its authors and subgenus. Names of viruses stay whole.

    >>> without_authors("Charybdis (Charybdis) japonica (A.Milne-Edwards, 1861)")
    'Charybdis japonica'
    >>> without_authors("Opuntia stricta (Haw.) Haw. var. dillenii de Wit")
    'Opuntia stricta var. dillenii'
    """
    if re.search(r"vir(us|oid)\b|phytoplasma", name, re.IGNORECASE):
        return name
    genus, *words = re.sub(r"\([^)]*\)", " ", name).replace("×", " × ").split() or [name]
    kept, among_authors = [genus], False
    for word, following in zip(words, [*words[1:], ""], strict=False):
        is_epithet = re.fullmatch(r"[a-zë][a-zë-]+", word) and word not in _PARTICLES
        if word in _RANKS and following[:1].islower() and following not in _PARTICLES:
            kept.append(word)
            among_authors = False
        elif (is_epithet and not among_authors) or kept == ["×"]:
            kept.append(word)
        else:
            among_authors = True
    return " ".join(kept)
