"""What a user must know about a fitted niche before acting on it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from propagule.text import counted, listing, percent

if TYPE_CHECKING:
    from propagule.riskmap.niche.fitting import Niche

_FEW_PRESENCES = 25
_FEW_BLOCKS = 5
_WEAK_AUC = 0.7
_CLOSE_CORRELATION = 0.9
_MOST_CODES = 25


def cautions_of(niche: Niche) -> list[str]:
    return [*_on_fit(niche), *_on_threshold(niche), *_on_test(niche), *_on_predictors(niche)]


def _on_fit(niche: Niche) -> Iterator[str]:
    if not niche.model.converged:
        yield "The fit did not converge. Raise the regularisation or use fewer predictors."
    if not niche.model.features:
        yield "No predictor tells the records from the background, so every place gets the same suitability."
    if (count := niche.sample.present.sum()) < _FEW_PRESENCES:
        yield f"Only {count} records were usable. The real niche is likely to be wider than this one."


def _on_threshold(niche: Niche) -> Iterator[str]:
    if niche.percentile == 0 and niche.model.features:
        threshold, second = niche.threshold, np.sort(niche.fitted[niche.sample.present])[1]
        yield (
            f"The threshold hangs on one record: {threshold.record}. Check it. The suitable share of the background "
            f"is {percent(threshold.suitable_share)} at that record, {percent(niche.share_above(second))} at the next "
            f"lowest and {percent(niche.threshold_at(10).suitable_share)} at percentile 10."
        )


def _on_test(niche: Niche) -> Iterator[str]:
    test = niche.validation
    if test is None:
        yield "The niche was not tested on held-out areas. That needs 2 or more folds, and records in several blocks."
        return
    if test.block_km is None:
        yield "With no coordinates, the test held out single rows, not areas. Nearby records make that AUC too high."
    elif (blocks := len(set(test.blocks.tolist()))) < _FEW_BLOCKS:
        yield f"The tested records lie in only {counted(blocks, 'block')}, so the test says little about other areas."
    if test.auc.value < _WEAK_AUC:
        yield f"The niche ranks held-out records poorly: AUC {test.auc.value:.2f}, where 0.5 is chance."
    if (missed := test.omission(niche.percentile).value) > niche.percentile / 100 + 0.05:
        yield f'The threshold missed {percent(missed)} of held-out records. "Not suitable" does not mean safe.'


def _on_predictors(niche: Niche) -> Iterator[str]:
    names, varying = np.array(niche.sample.names), niche.model.low < niche.model.high
    if not varying.all():
        yield f"These predictors are the same everywhere, and play no part: {listing(names[~varying])}."
    smooth = np.flatnonzero(varying & ~niche.sample.coded)
    distinct = {names[place]: np.unique(niche.sample.values[:, place]) for place in smooth}
    if codes := [name for name, each in distinct.items() if 2 < len(each) <= _MOST_CODES and not (each % 1).any()]:
        yield (
            f"These predictors hold only a few whole numbers, and were taken as amounts: {listing(codes)}. "
            "If they are codes, such as of land cover, mark them as categorical."
        )
    if len(smooth) > 1:
        alike = np.abs(np.corrcoef(niche.sample.values[:, smooth].T)) > _CLOSE_CORRELATION
        pairs = [
            f"{names[smooth[a]]} with {names[smooth[b]]}" for a, b in combinations(range(len(smooth)), 2) if alike[a, b]
        ]
        if pairs:
            yield (
                f"Some predictors are correlated beyond {_CLOSE_CORRELATION} ({listing(pairs, most=4)}). They stand "
                "in for each other, so do not read their importance or response curves singly."
            )
