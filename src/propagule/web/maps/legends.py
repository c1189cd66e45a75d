"""The colours of a map. Each value falls in one step of a legend, and a missing value in none."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from propagule.arrays import Ints
from propagule.report.palette import RAMP, class_colours
from propagule.riskmap.grid import Values
from propagule.text import percent

UNKNOWN = -1


@dataclass(frozen=True)
class Legend:
    labels: Sequence[str]
    colours: Sequence[str]
    cuts: Sequence[float]
    """A value on a cut takes the step above it."""

    def steps(self, values: Values) -> Ints:
        # In the values' own precision, so that a stored 0.9 is on the cut at 0.9.
        steps = np.searchsorted(np.asarray(self.cuts, dtype=values.dtype), values, side="right")
        return np.where(np.isnan(values), UNKNOWN, steps)


def _ramp(count: int) -> list[str]:
    return class_colours([str(step) for step in range(count)])


def classes(states: Sequence[str]) -> Legend:
    """For codes from 1."""
    return Legend(states, class_colours(states), range(2, len(states) + 1))


def probabilities(cuts: Sequence[float] = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9)) -> Legend:
    between = [f"{percent(low)} to {percent(high)}" for low, high in pairwise(cuts)]
    return Legend([f"under {percent(cuts[0])}", *between, f"{percent(cuts[-1])} or more"], _ramp(len(cuts) + 1), cuts)


def changes() -> Legend:
    sizes = ["1 to 5", "5 to 20", "20 or more"]
    labels = [*(f"down {size}" for size in sizes[::-1]), "under 1", *(f"up {size}" for size in sizes)]
    colours = ["#08519c", "#4f9bcb", "#b5d8ec", "#fbfaf2", *RAMP[1:4]]
    return Legend(labels, colours, (-0.2, -0.05, -0.01, 0.01, 0.05, 0.2))


def entropies(n_states: int) -> Legend:
    edges = np.linspace(0, math.log2(n_states), 6).tolist()
    labels = [f"{low:.2g} to {high:.2g} bits" for low, high in pairwise(edges)]
    labels[0], labels[-1] = f"{labels[0]} (sure)", f"{labels[-1]} (unsure)"
    return Legend(labels, ["#f4effa", "#cbbde2", "#9e88c4", "#6f51a3", "#3f1d73"], edges[1:-1])


def gaps() -> Legend:
    return Legend(["none", "1 layer", "2 layers", "3 or more"], _ramp(4), (1, 2, 3))
