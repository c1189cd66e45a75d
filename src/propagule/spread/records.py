"""What has been seen at the sites: surveys, or a list of detections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from propagule.arrays import Flags, Floats, Ints
from propagule.errors import InputError, refuse
from propagule.spread.landscape import Landscape

MOST_YEARS = 200
NO_RECORDS = "There are no dated records. A fit needs at least one site where the pest was found."


@dataclass(frozen=True, repr=False, eq=False)
class Records:
    """Observations from `start` to `until`. Years are counted from `start`, which is year 0."""

    start: int
    until: int
    presence_only: bool
    first_seen: NDArray[np.int16]
    """The year of each site's first detection: 0 for the first sources, `n_years + 1` if there is none."""
    blanks: NDArray[np.int16]
    """(n_years + 1, sites): chances to detect the pest that came to nothing, whether or not it was there."""
    finds: int
    """Chances after the start year that did detect it."""
    notes: tuple[str, ...] = ()
    stated_misses: Floats | None = None
    """(n_years + 1, sites): the chance that the surveys with their own stated sensitivity would all miss the pest.

    Those surveys are not among `blanks` or `finds`.
    """

    def __repr__(self) -> str:
        return f"<Records: {self.detected.sum():,} sites with detections, {self.start} to {self.until}>"

    @property
    def n_years(self) -> int:
        return self.until - self.start

    @property
    def detected(self) -> Flags:
        return self.first_seen <= self.n_years

    @property
    def blanks_after_detection(self) -> int:
        """Surveys that certainly missed the pest, if invasion is permanent."""
        return int(self.blanks[np.arange(self.n_years + 1)[:, None] >= self.first_seen].sum())


def surveys(
    landscape: Landscape,
    site_ids: Sequence[str],
    years: ArrayLike,
    detected: ArrayLike,
    *,
    start: int,
    until: int | None = None,
    rows: Sequence[int] | None = None,
    sensitivity: ArrayLike | None = None,
) -> Records:
    """Records from surveys, a row each. A site without a survey is unknown, not clean.

    Sites with a detection in or before `start` are the first sources; all others are taken to be free then.
    Surveys after `until` (by default, the last year given) are left out. `rows` are the numbers that messages use.
    `sensitivity` is each row's own chance of detection, with NaN where the model's common one applies.
    """
    site, year, until = _checked(landscape, site_ids, years, start, until, rows)
    found, stated = _outcomes(detected, sensitivity, len(site), rows)
    first_seen = _first_seen(landscape, site[found], year[found], start, until)
    none = Records(start, until, False, first_seen, np.zeros((until - start + 1, landscape.n_sites), np.int16), 0)
    return _with_surveys(none, site, year, found, stated)


def detections(
    landscape: Landscape,
    site_ids: Sequence[str],
    years: ArrayLike,
    *,
    start: int,
    until: int | None = None,
    rows: Sequence[int] | None = None,
    suspected: ArrayLike | None = None,
) -> Records:
    """Records from a presence-only list: every invaded site has one chance a year of joining it.

    Only a site's earliest row counts. A row without a year (NaN) says neither that the site is invaded nor that it
    went undetected: nothing is known of it, from its year in `suspected` on, or else throughout.
    Otherwise as `surveys`.
    """
    given = _column(years, len(site_ids), "years")
    undated = np.isnan(given)
    if undated.all():
        raise InputError(NO_RECORDS)
    site, year, until = _checked(landscape, site_ids, np.where(undated, np.nanmax(given), given), start, until, rows)
    first_seen = _first_seen(landscape, site[~undated], year[~undated], start, until)
    known_until = first_seen.astype(float)
    doubted = np.zeros(len(site)) if suspected is None else np.nan_to_num(_column(suspected, len(site), "years"))
    np.minimum.at(known_until, site[undated], doubted[undated] - start)
    blanks = (np.arange(until - start + 1)[:, None] < known_until).astype(np.int16)
    blanks[0] = 0
    notes = _period_notes(year[~undated], ~undated[~undated], start, until) + _counted(
        (int(undated.sum()), "Rows without a year, whose sites are taken as unknown"),
        (int((~undated).sum()) - np.unique(site[~undated]).size, "Later rows for a site already listed, left out"),
    )
    return Records(start, until, True, first_seen, blanks, int(_found_later(first_seen, until - start).sum()), notes)


def add_surveys(
    listed: Records,
    landscape: Landscape,
    site_ids: Sequence[str],
    years: ArrayLike,
    detected: ArrayLike,
    *,
    rows: Sequence[int] | None = None,
    sensitivity: ArrayLike | None = None,
) -> Records:
    """A list of `detections` together with surveys. A survey's find puts a site on the list from that year."""
    site, year, _ = _checked(landscape, site_ids, years, listed.start, listed.until, rows)
    found, stated = _outcomes(detected, sensitivity, len(site), rows)
    by_survey = np.full(landscape.n_sites, listed.n_years + 1, np.int16)
    np.minimum.at(by_survey, site[found], np.maximum(year[found] - listed.start, 0).astype(np.int16))
    explained = _found_later(listed.first_seen, listed.n_years) & (by_survey <= listed.first_seen)
    merged = replace(
        listed,
        first_seen=np.minimum(listed.first_seen, by_survey),
        blanks=listed.blanks * (np.arange(listed.n_years + 1)[:, None] < by_survey),
        finds=listed.finds - int(explained.sum()),
    )
    return _with_surveys(merged, site, year, found, stated)


def _found_later(first_seen: Ints, n_years: int) -> Flags:
    return (first_seen > 0) & (first_seen <= n_years)


def _with_surveys(records: Records, site: Ints, year: Ints, found: Flags, stated: Floats) -> Records:
    within, common = (year > records.start) & (year <= records.until), np.isnan(stated)
    blanks, stated_misses = records.blanks.copy(), None
    blank = within & ~found & common
    np.add.at(blanks, (year[blank] - records.start, site[blank]), 1)
    if (own := within & ~found & ~common).any():
        stated_misses = np.ones(blanks.shape)
        np.multiply.at(stated_misses, (year[own] - records.start, site[own]), 1 - stated[own])
    return replace(
        records,
        blanks=blanks,
        finds=records.finds + int((within & found & common).sum()),
        notes=records.notes + _period_notes(year, found, records.start, records.until),
        stated_misses=stated_misses,
    )


def _outcomes(
    detected: ArrayLike, sensitivity: ArrayLike | None, length: int, rows: Sequence[int] | None
) -> tuple[Flags, Floats]:
    outcome = _column(detected, length, "outcomes")
    stated = np.full(length, np.nan) if sensitivity is None else _column(sensitivity, length, "chances of detection")
    unclear = [
        f"Row {_row(rows, at)}: detected is {outcome[at]:g}. Give 1 or 0, or remove the row."
        for at in np.flatnonzero(~np.isin(outcome, (0, 1)))
    ]
    impossible = [
        f"Row {_row(rows, at)}: the chance of detection is {stated[at]:g}. Give a proportion, such as 0.8."
        for at in np.flatnonzero((stated < 0) | (stated > 1))
    ]
    refuse(unclear + impossible)
    return outcome == 1, stated


def _row(rows: Sequence[int] | None, at: int | np.intp) -> int:
    return int(at) + 1 if rows is None else rows[int(at)]


def _column(values: ArrayLike, length: int, name: str) -> Floats:
    try:
        return np.asarray(values, dtype=float).reshape(length)
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be {length:,} numbers, one for each site id given.") from None


def _checked(
    landscape: Landscape,
    site_ids: Sequence[str],
    years: ArrayLike,
    start: int,
    until: int | None,
    rows: Sequence[int] | None,
) -> tuple[Ints, Ints, int]:
    """Each row's site and year, and the last year of the period."""
    names = list(site_ids)
    site, year = landscape.index_of(names), _column(years, len(names), "years")
    if not names:
        raise InputError(NO_RECORDS)
    unknown = [
        f'Row {_row(rows, at)}: site "{names[at]}" is not among the sites. Correct the id, or add the site.'
        for at in np.flatnonzero(site < 0)
    ]
    undated = [
        f"Row {_row(rows, at)}: the year is {'missing' if np.isnan(year[at]) else f'{year[at]:g}'}. "
        "Give a whole year, such as 2019."
        for at in np.flatnonzero(~(np.abs(year) < 10_000) | (year != np.round(year)))
    ]
    refuse(unknown + undated)
    until = int(year.max()) if until is None else until
    if until <= start:
        raise InputError(
            f"The period runs from {start} to {until}, so it shows no spread. "
            "Set --start to the year of the first detections, and --until to a later year."
        )
    if until - start > MOST_YEARS:
        raise InputError(
            f"The period runs from {start} to {until}; the limit is {MOST_YEARS} years. "
            "Check the years, --start and --until."
        )
    return site, year.astype(np.intp), until


def _first_seen(landscape: Landscape, site: Ints, year: Ints, start: int, until: int) -> NDArray[np.int16]:
    if not (year <= until).any():
        raise InputError(
            f"No site was found invaded by {until}, so there is no spread to fit. "
            "For a pest that has not arrived, use spread simulate."
        )
    if year.min() > start:
        raise InputError(
            f"No site was found invaded by {start}, so the spread has no source. "
            f"Set --start to {year.min()}, the year of the first detection, or later."
        )
    first_seen = np.full(landscape.n_sites, until - start + 1, np.int16)
    np.minimum.at(first_seen, site, np.maximum(year - start, 0).astype(np.int16))
    if not first_seen.any():
        raise InputError(
            f"Every site was found invaded by {start}, so there is no spread to fit. Set an earlier start."
        )
    return first_seen


def _period_notes(year: Ints, found: Flags, start: int, until: int) -> tuple[str, ...]:
    return _counted(
        (int((year > until).sum()), f"Records after {until}, left out"),
        (int((found & (year < start)).sum()), f"Detections before {start}, taken as sources from the start"),
        (int((~found & (year < start)).sum()), f"Surveys before {start} that found nothing, left out"),
    )


def _counted(*counts: tuple[int, str]) -> tuple[str, ...]:
    return tuple(f"{what}: {count:,}." for count, what in counts if count)
