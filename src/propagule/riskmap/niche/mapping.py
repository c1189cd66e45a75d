"""A niche over a whole grid, a window at a time: suitability, the suitable area, and where it extrapolates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from propagule.arrays import Flags, Floats, Ints
from propagule.errors import InputError, refuse
from propagule.parallel import Fetched, Workers, stream_jobs
from propagule.result import Result
from propagule.riskmap.apply.cells import WINDOW
from propagule.riskmap.apply.spool import Spool
from propagule.riskmap.grid import Grid, Reader, Values, Window
from propagule.riskmap.niche.fitting import Niche
from propagule.text import listing, percent

if TYPE_CHECKING:
    import polars as pl

# A random background always misses a few extreme cells of its own map.
_SHARE_WORTH_A_CAUTION = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class NicheMap(Result):
    """Its three layers can be read in any window, fastest in `windows`. They are NaN where a predictor is missing."""

    niche: Niche
    grid: Grid
    windows: list[Window]
    stored: Spool
    area_km2: float
    suitable_km2: dict[float, float]
    """By the percentile of the threshold."""
    extrapolated_km2: float
    outside_km2: dict[str, float]
    """The area in which each predictor is outside its training range."""
    incomplete_km2: float
    """The area that has some predictors but not all, and so no suitability."""
    lacking: list[str]
    """The predictors that are missing there."""

    def suitability(self, window: Window) -> Values:
        return self._read("suitability", window)

    def suitable(self, window: Window) -> Values:
        return self.niche.suitable(self.suitability(window))

    def extrapolation(self, window: Window) -> Values:
        """The number of predictors outside their training range."""
        return np.where(np.isnan(self.suitability(window)), np.nan, self._read("outside", window))

    def _read(self, name: str, window: Window) -> Values:
        values = np.empty(window.shape, dtype=np.float32)
        for tile in self.windows:
            down, across = tile.row - window.row, tile.column - window.column
            if -tile.rows < down < window.rows and -tile.columns < across < window.columns:
                part = values[max(down, 0) : down + tile.rows, max(across, 0) : across + tile.columns]
                part[:] = self.stored[name, tile][max(-down, 0) :, max(-across, 0) :][: len(part), : part.shape[1]]
        return values

    def headline(self) -> str:
        suitable, threshold = self.suitable_km2[self.niche.percentile], self.niche.threshold
        return (
            f"{percent(suitable / self.area_km2)} of the mapped area ({suitable:,.0f} km²) is suitable, judged from "
            f"{self.niche.sample.present.sum():,} presences (suitability of at least {threshold.value:.3g}: "
            f"{threshold.name})."
        )

    def cautions(self) -> list[str]:
        cautions = []
        if (share := self.extrapolated_km2 / self.area_km2) > _SHARE_WORTH_A_CAUTION:
            worst = sorted(((area, name) for name, area in self.outside_km2.items() if area), reverse=True)
            causes = listing((f"{name} in {percent(area / self.area_km2)}" for area, name in worst), most=3)
            cautions.append(
                f"{percent(share)} of the mapped area has conditions that the fit never saw ({causes}). "
                "Suitability there is a guess, whether high or low."
            )
        if (share := self.incomplete_km2 / (self.area_km2 + self.incomplete_km2)) > _SHARE_WORTH_A_CAUTION:
            cautions.append(
                f"{percent(share)} of the area that some layer covers is left blank, for lack of "
                f"{listing(self.lacking, most=4)}. Unless that is sea, fill the gaps: blank does not mean unsuitable."
            )
        return cautions

    def to_frame(self) -> pl.DataFrame:
        import polars as pl

        return self.niche.thresholds_frame().with_columns(suitable_km2=pl.Series(list(self.suitable_km2.values())))


def map_niche(niche: Niche, layers: Mapping[str, Reader], grid: Grid, *, workers: Workers = None) -> NicheMap:
    """Predict every cell. The layers may be those of another region or climate, in the units that were fitted."""
    thresholds, stored, windows = niche.thresholds, Spool(), grid.windows(*WINDOW)

    def predict(job: tuple[Window, Fetched[Floats]]) -> tuple[Values, Ints, Flags | np.bool_, Floats]:
        window, read = job
        values, areas = read(), grid.cell_areas_km2(window)
        index = niche.suitability(values)
        known = ~np.isnan(index)
        outside = niche.model.outside(values) & known[..., None]
        counts = outside.sum(axis=-1, dtype=np.uint8)
        gaps = ~np.isfinite(values)
        incomplete = ~gaps.all(axis=-1) & ~known
        parts = [known, counts > 0, incomplete, *(index >= each.value for each in thresholds)]
        sums = np.array([areas[part].sum() for part in (*parts, *np.moveaxis(outside, -1, 0))])
        return index.astype(np.float32), counts, gaps[incomplete].any(axis=0), sums

    jobs = [(window, Fetched(partial(niche.predictors, layers, window))) for window in windows]
    answers = stream_jobs(predict, jobs, workers=workers, label="Mapping the niche")
    has_gaps, totals = [], []
    for window, (index, counts, gaps, sums) in zip(windows, answers, strict=True):
        stored["suitability", window], stored["outside", window] = index, counts
        has_gaps.append(gaps)
        totals.append(sums)
    area, extrapolated, incomplete, *rest = np.sum(totals, axis=0).tolist()
    if not area:
        raise InputError(f"No cell of the map has data in all of {listing(niche.sample.names)}. Check the layers.")
    suitable = {each.percentile: km2 for each, km2 in zip(thresholds, rest, strict=False)}
    outside = dict(zip(niche.sample.names, rest[len(thresholds) :], strict=True))
    refuse(
        [
            f'Layer "{name}" has no value like those that were fitted ({low:.6g} to {high:.6g}). Check that its units '
            "are the same, such as Celsius and not kelvin. If they are, the niche can say nothing about this map."
            for (name, km2), low, high in zip(outside.items(), niche.model.low, niche.model.high, strict=True)
            if km2 == area and low < high
        ]
    )
    lacking = list(compress(niche.sample.names, np.any(has_gaps, axis=0)))
    return NicheMap(niche, grid, windows, stored, area, suitable, extrapolated, outside, incomplete, lacking)
