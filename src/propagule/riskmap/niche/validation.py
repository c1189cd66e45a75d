"""How well a niche finds records in areas that it was not fitted to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from propagule.arrays import Flags, Floats, Ints
from propagule.parallel import Workers, run_jobs
from propagule.riskmap.niche.maxent import Maxent
from propagule.riskmap.niche.sample import FEWEST_BACKGROUND, FEWEST_PRESENCES, Sample
from propagule.scoring import Estimate, auc, block_folds, clustered_share

# A default block is a square with this share of the area over which the background is spread.
_BLOCK_SHARE = 1 / 64


@dataclass(frozen=True)
class Fold:
    presences: int
    background: int
    auc: float


@dataclass(frozen=True, eq=False)
class Validation:
    block_km: float | None
    """The side of a block. None where places are unknown, and single rows were held out at random."""
    folds: tuple[Fold, ...]
    blocks: Ints
    """The block of each presence that was tested."""
    standing: Floats
    """For each, the share of the whole background that the model fitted without its fold ranks below it."""
    missed: dict[float, Flags]
    """By percentile, whether each fell below that model's own threshold."""

    @property
    def auc(self) -> Estimate:
        """The chance that a held-out record outranks a background place, with a 95% interval over blocks."""
        return clustered_share(self.standing, self.blocks)

    def omission(self, percentile: float) -> Estimate:
        return clustered_share(self.missed[percentile], self.blocks)


def validate(
    sample: Sample,
    fit: Callable[[Floats, Floats], Maxent],
    *,
    percentiles: list[float],
    folds: int,
    block_km: float | None,
    rng: np.random.Generator,
    workers: Workers,
) -> Validation | None:
    """Hold out square blocks, with their records and background, and refit. None if no fold can be spared.

    Held-out records are ranked against the whole background, so the AUC answers the same question as the training
    AUC, and does not depend on which empty blocks happen to share their fold.
    """
    present, values = sample.present, sample.values
    blocks, block_km = _blocks(sample, block_km)
    fold_of = _deal(blocks, present, folds, rng)
    usable = [
        held
        for held in (fold_of == fold for fold in range(folds))
        if (present & held).any()
        and (present & ~held).sum() >= FEWEST_PRESENCES - 1
        and (~present & ~held).sum() >= FEWEST_BACKGROUND / 2
    ]
    if not usable:
        return None

    def predict(held: Flags) -> Floats:
        return fit(values[present & ~held], values[~present & ~held]).suitability(values)

    results, standing, missed = [], [], []
    indices = run_jobs(predict, usable, workers=workers, label="Testing the niche", holds_gil=True)
    for held, index in zip(usable, indices, strict=True):
        tested, background = index[present & held], np.sort(index[~present])
        below = np.searchsorted(background, tested, "left") + np.searchsorted(background, tested, "right")
        standing.append(below / (2 * len(background)))
        missed.append(tested[:, None] < np.percentile(index[present & ~held], percentiles))
        scored = held | ~present
        results.append(Fold(len(tested), int((held & ~present).sum()), auc(present[scored], index[scored])))
    return Validation(
        block_km,
        tuple(results),
        np.concatenate([blocks[present & held] for held in usable]),
        np.concatenate(standing),
        dict(zip(percentiles, np.vstack(missed).T, strict=True)),
    )


def _blocks(sample: Sample, block_km: float | None) -> tuple[Ints, float | None]:
    if sample.places_km is None:
        return np.arange(len(sample.present)), None
    if block_km is None:
        # An even spread over a length L has a deviation of L / sqrt(12). Far islands barely move it.
        area = 12 * sample.places_km[~sample.present].std(axis=0).prod()
        block_km = float(f"{max(np.sqrt(area * _BLOCK_SHARE), 0.001):.2g}")
    squares = (sample.places_km - sample.places_km.min(axis=0)) // block_km
    return np.unique(squares, axis=0, return_inverse=True)[1], block_km


def _deal(blocks: Ints, present: Flags, folds: int, rng: np.random.Generator) -> Ints:
    """Blocks with records are dealt apart from the others, so that each fold gets its share of them."""
    occupied = np.isin(blocks, blocks[present])
    fold_of = np.zeros(len(blocks), dtype=int)
    for rows in (occupied, ~occupied):
        if rows.any():
            fold_of[rows] = block_folds(np.unique(blocks[rows], return_inverse=True)[1], folds, rng)
    return fold_of
