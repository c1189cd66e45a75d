"""What can be said of an hour when the weather cannot supply one of the model's predictors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from propagule.arrays import Flags, Floats
from propagule.flight.model import FlightModel

_MOST_CASES = 30_000_000
_BLOCK = 200_000


def worst_case(model: FlightModel, frame: pl.DataFrame, unsupplied: Sequence[str], rows: Flags) -> Floats:
    """The highest P(flight) over all the bins of the unsupplied predictors, in the rows asked for.

    It is 1 in other rows, and in all if the cases are too many to try.
    """
    cuts = (list(model.network[name].edges or ())[1:-1] for name in unsupplied)
    values = [[*own, max(own, default=0) + 1] for own in cuts]
    highest, cases = np.ones(len(frame)), math.prod(map(len, values))
    if cases * rows.sum() > _MOST_CASES or not rows.any():
        return highest
    bins = pl.DataFrame(list(product(*values)), schema=dict.fromkeys(unsupplied, pl.Float64), orient="row")
    known = frame.select(pl.int_range(pl.len()).alias("index of row"), *model.predictors).drop(unsupplied).filter(rows)
    for block in known.iter_slices(max(_BLOCK // cases, 1)):
        tried = model.predict(block.join(bins, how="cross", maintain_order="left_right")).p_flight
        highest[block["index of row"].to_numpy()] = tried.reshape(len(block), cases).max(axis=1)
    return highest
