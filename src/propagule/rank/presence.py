"""Which species each region has, and since when."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from propagule.arrays import Flags, Floats, Ints
from propagule.errors import InputError, refuse
from propagule.text import name_key, suggestion

MOST_REGIONS = 20_000
FEW_SPECIES = 10
"""A region with no more species than this has an unreliable list (Paini et al. 2011)."""


class Pairs(NamedTuple):
    """Cells of the regions x species matrix."""

    rows: Ints
    columns: Ints

    def where(self, chosen: Flags) -> Pairs:
        return Pairs(self.rows[chosen], self.columns[chosen])

    def joined(self, others: Pairs) -> Pairs:
        return Pairs(np.append(self.rows, others.rows), np.append(self.columns, others.columns))

    def within(self, rows: Ints, columns: Ints) -> Pairs:
        """Those in these sorted rows and columns, renumbered as in a matrix of them alone."""
        inside = self.where(np.isin(self.rows, rows) & np.isin(self.columns, columns))
        return Pairs(rows.searchsorted(inside.rows), columns.searchsorted(inside.columns))


NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64))


def spans(starts: Ints, ends: Ints) -> Ints:
    """The whole numbers from each start up to its end, in turn."""
    sizes = ends - starts
    return np.asarray(np.repeat(ends - sizes.cumsum(), sizes) + np.arange(sizes.sum()))


class Runs:
    """Finds records by their row, or by their column."""

    def __init__(self, keys: Ints, size: int) -> None:
        self.order, self.sizes = np.argsort(keys, kind="stable"), np.bincount(keys, minlength=size)
        self.starts = self.sizes.cumsum() - self.sizes

    def of(self, keys: Ints) -> Ints:
        """The records of each key in turn.

        >>> Runs(np.array([1, 0, 1]), 2).of(np.array([1, 0, 0])).tolist()
        [0, 2, 1, 1]
        """
        return self.order[spans(self.starts[keys], self.starts[keys] + self.sizes[keys])]


@dataclass(frozen=True, eq=False, repr=False)
class Presence:
    """Records of species in regions, one a pair. Regions and species are sorted by name, so row order is gone."""

    regions: tuple[str, ...]
    species: tuple[str, ...]
    pairs: Pairs
    years: Floats
    """The year of each pair's first record, or NaN."""
    barred: Pairs = NO_PAIRS
    """Pairs that are neither presences nor candidates, such as a region's natives."""
    codes: Mapping[str, str] = field(default_factory=dict)
    """Regions by their country code, where the source gives one."""
    also_undated: Pairs = NO_PAIRS
    """Dated pairs that have an undated row too. At a cut-off before their year, that row is all that is known."""

    def __repr__(self) -> str:
        return f"<Presence: {len(self.years):,} records, {len(self.regions):,} regions, {len(self.species):,} species>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.regions), len(self.species)

    @cached_property
    def present(self) -> Flags:
        """The regions x species matrix."""
        matrix = np.zeros(self.shape, dtype=bool)
        matrix[self.pairs] = True
        return matrix

    @cached_property
    def candidates(self) -> Flags:
        """The cells that a list may hold: not recorded, and not barred."""
        matrix = ~self.present
        matrix[self.barred] = False
        return matrix

    @cached_property
    def richness(self) -> Ints:
        """Species in each region."""
        return np.bincount(self.pairs.rows, minlength=len(self.regions))

    @cached_property
    def prevalence(self) -> Ints:
        """Regions with each species."""
        return np.bincount(self.pairs.columns, minlength=len(self.species))

    @cached_property
    def dated(self) -> Ints:
        """Dated records in each region."""
        return np.bincount(self.pairs.rows[np.isfinite(self.years)], minlength=len(self.regions))

    def find(self, names: str | Sequence[str]) -> list[int]:
        """The rows of the named regions. In one text, commas part the names, unless they belong to a name."""
        rows = {name_key(name): row for row, name in enumerate(self.regions)}
        rows = {name_key(code): rows[name_key(name)] for code, name in self.codes.items()} | rows
        pieces = [piece for piece in names.split(",") if piece.strip()] if isinstance(names, str) else list(names)
        found, faults = [], []
        while pieces:
            spans = range(len(pieces), 0, -1) if isinstance(names, str) else [1]
            span = next((span for span in spans if name_key(",".join(pieces[:span])) in rows), 1)
            name, pieces = ",".join(pieces[:span]).strip(), pieces[span:]
            if name_key(name) in rows:
                found.append(rows[name_key(name)])
            else:
                faults.append(f'No record that counts is from a region "{name}". {suggestion(name, self.regions)}')
        refuse(faults)
        if not found:
            raise InputError("No region is named. Name one, as the records spell it.")
        return list(dict.fromkeys(found))

    def keeping(self, records: Flags) -> tuple[Presence, Ints, Ints]:
        """Only these records, without the regions and species that have none. Also the rows and columns kept."""
        pairs = self.pairs.where(records)
        rows, columns = (np.flatnonzero(np.bincount(each)) for each in pairs)
        regions = tuple(self.regions[row] for row in rows.tolist())
        names = set(regions)
        kept = Presence(
            regions,
            tuple(self.species[column] for column in columns.tolist()),
            pairs.within(rows, columns),
            self.years[records],
            self.barred.within(rows, columns),
            {code: name for code, name in self.codes.items() if name in names},
        )
        return kept, rows, columns

    def of_regions(self, rows: Ints) -> Presence:
        """Only these regions, and the species that they have."""
        kept, rows, columns = self.keeping(np.isin(self.pairs.rows, rows))
        return replace(kept, also_undated=self.also_undated.within(rows, columns))

    def among(self, cells: Pairs) -> Flags:
        """Whether each record is in one of these cells."""
        return np.isin(np.ravel_multi_index(self.pairs, self.shape), np.ravel_multi_index(cells, self.shape))

    def _undated_at(self, years: Floats | int) -> Flags:
        """The records with an undated row, and no dated one by then."""
        return (np.isnan(self.years) | self.among(self.also_undated)) & ~(self.years <= years)

    def dated_until(self, year: int) -> tuple[Presence, Ints, Ints]:
        """What dated records show by the end of `year`, as `keeping` gives it. Pairs undated by then are barred."""
        barred = self.barred.joined(self.pairs.where(self._undated_at(year)))
        return replace(self, barred=barred).keeping(self.years <= year)

    def pooled(self, members: Sequence[int], name: str) -> Presence:
        """The members as one region, which has a species from the first record in any of them."""
        inside = np.isin(np.arange(len(self.regions)), members)
        others = {region for region, member in zip(self.regions, inside, strict=True) if not member}
        if name_key(name) in map(name_key, others):
            raise InputError(f'The records already have a region "{name}". Give the set another name.')
        # The set takes its first member's place, so that its name cannot change a random draw.
        rows, moved = np.unique(np.where(inside, min(members), np.arange(len(inside))), return_inverse=True)
        regions = tuple(name if inside[row] else self.regions[row] for row in rows)
        cells = moved[self.pairs.rows] * len(self.species) + self.pairs.columns
        cells, of_record = np.unique(cells, return_inverse=True)
        years = np.full(len(cells), np.nan)
        np.fmin.at(years, of_record, self.years)
        # An undated record may be the first, so it leaves the set's record undated.
        years[of_record[self._undated_at(years[of_record])]] = np.nan
        return Presence(
            regions,
            self.species,
            Pairs(*np.divmod(cells, len(self.species))),
            years,
            Pairs(moved[self.barred.rows], self.barred.columns),
            {code: region for code, region in self.codes.items() if region in others},
            Pairs(moved[self.also_undated.rows], self.also_undated.columns),
        )
