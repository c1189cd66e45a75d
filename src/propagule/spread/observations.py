"""Dated detections and surveys as rows, from which the records of any period can be made."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from propagule.arrays import Floats
from propagule.errors import InputError, refuse
from propagule.frames import as_table
from propagule.spread import records
from propagule.spread.landscape import Landscape
from propagule.spread.records import NO_RECORDS, Records


class Listed(NamedTuple):
    site_id: list[str]
    year: Floats
    suspected: Floats


class Surveyed(NamedTuple):
    site_id: list[str]
    year: Floats
    detected: Floats
    detection: Floats


@dataclass(frozen=True, repr=False, eq=False)
class Observations:
    """A presence-only list, surveys, or both."""

    listed: Listed | None
    surveyed: Surveyed | None

    @classmethod
    def from_frames(cls, *, detections: Any = None, surveys: Any = None) -> Observations:
        """From polars or pandas frames.

        Parameters
        ----------
        detections
            site_id and year; optionally `suspected`, the year from which a site without a year was in doubt.
        surveys
            site_id, year and detected (0 or 1); optionally `detection`, that survey's own chance of detection.
        """
        if detections is None and surveys is None:
            raise InputError("Give surveys, a list of detections, or both.")
        return cls(
            None if detections is None else Listed(*_columns(detections, Listed._fields, "detections")),
            None if surveys is None else Surveyed(*_columns(surveys, Surveyed._fields, "surveys")),
        )

    @property
    def years(self) -> NDArray[np.int64]:
        """The years that have a record, in order."""
        years = np.concatenate([rows.year for rows in (self.listed, self.surveyed) if rows])
        if not np.isfinite(years).any():
            raise InputError(NO_RECORDS)
        return np.unique(years[np.isfinite(years)]).astype(np.int64)

    def list_ends(self, until: int) -> int:
        """The last year in which absence from the list means anything. Later surveys do not bring it up to date."""
        if self.listed is None or self.surveyed is None:
            return until
        return int(np.fmin(until, np.fmax.reduce(self.listed.year)))

    def records(self, landscape: Landscape, *, start: int, until: int | None = None) -> Records:
        """What was known at the end of `until`, by default the last year with a record."""
        listed, surveyed = self.listed, self.surveyed
        until = int(self.years[-1]) if until is None else until
        if listed is None:
            assert surveyed is not None
            return records.surveys(landscape, *surveyed[:3], start=start, until=until, sensitivity=surveyed.detection)
        made = records.detections(landscape, *listed[:2], start=start, until=until, suspected=listed.suspected)
        if surveyed is None:
            return made
        if (ends := self.list_ends(until)) < until:
            note = f"The list of detections is taken to end in {ends}; after that, only the surveys count."
            kept = np.arange(start, until + 1)[:, None] <= ends
            made = replace(made, blanks=made.blanks * kept, notes=(*made.notes, note))
        return records.add_surveys(made, landscape, *surveyed[:3], sensitivity=surveyed.detection)


def _columns(frame: Any, names: tuple[str, ...], what: str) -> list[Any]:
    """The ids, then columns of numbers. The last is optional."""
    table = as_table(frame)
    refuse([f'The {what} have no column "{name}". Add it.' for name in names[:-1] if name not in table.columns])
    try:
        numbers = [
            np.array(table[name].to_numpy(), dtype=float) if name in table.columns else np.full(len(table), np.nan)
            for name in names[1:]
        ]
    except (TypeError, ValueError):
        raise InputError(f"In the {what}, {', '.join(names[1:])} must hold numbers only.") from None
    return [[str(name) for name in table[names[0]].to_list()], *numbers]
