"""A fitted flight model, and how to fit one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from propagule.arrays import Flags, Floats
from propagule.errors import InputError
from propagule.flight.exposure.checking import Bunching
from propagule.flight.forecast import Forecast
from propagule.flight.hours import (
    FLIGHT,
    Block,
    Hours,
    Where,
    category_codes,
    column_names,
    frame_place,
    labels,
    numbers,
    require_columns,
)
from propagule.flight.learners import TITLES, Learner, Method, learner
from propagule.flight.nodes import p_flight, predictor_node
from propagule.flight.threshold import Threshold
from propagule.network import Network, Sensitivity, sensitivity
from propagule.parallel import one_blas_thread
from propagule.result import Result
from propagule.text import counted, listing

FAR = 0.1
"""A value is outside training if it is this share of the training range away from every training value."""
Spans = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Recipe:
    """How a model was fitted and validated, so that an update can do the same."""

    block: Block = "day"
    folds: int = 4
    max_miss_rate: float = 0.05
    pseudo_count: float = 0.5
    root: str | None = None
    predictors: tuple[str, ...] = ()
    """All that were offered, categories too, whether or not the model kept them."""
    categories: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.max_miss_rate < 1:
            raise InputError(f"max_miss_rate is {self.max_miss_rate}. Give a proportion, such as 0.05 for 5%.")


@dataclass(frozen=True, repr=False, eq=False)
class FlightModel(Result):
    network: Network
    method: Method
    count: str
    """The name of the count column that it was fitted to."""
    hours: int
    flight_hours: int
    seen: dict[str, Spans]
    """For each predictor in the network that is a number, the stretches of values that training covered."""
    threshold: Threshold | None = None
    """Chosen by validation. Without one, no hour is called "no flight"."""
    bunching: Bunching | None = None
    """Measured by validation in blocks. Without it, the chance of any flight in a window can only be bounded."""
    recipe: Recipe | None = None

    @classmethod
    def learn(cls, method: Method, hours: Hours, using: Learner) -> FlightModel:
        with one_blas_thread():
            network = using.network()
        # A category with one level tells nothing, but is kept so that any other level is known to be new.
        lone = {name: levels for name, levels in hours.categories.items() if len(levels) == 1}
        if lone:
            kept = (predictor_node(name, np.empty(0), [FLIGHT], np.ones((2, 1)), each) for name, each in lone.items())
            network = Network([*network, *kept])
        columns = zip(hours.predictors, hours.values, strict=True)
        seen = {name: _spans(x) for name, x in columns if name in network.nodes and name not in hours.categories}
        return cls(network, method, hours.count, len(hours), int(hours.flew.sum()), seen)

    @property
    def predictors(self) -> tuple[str, ...]:
        return (*self.seen, *self.categories)

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """For each predictor that is a category, the levels that training had."""
        return {node.name: node.states for node in self.network if not node.edges and node.name != FLIGHT}

    def predict(self, frame: Any, *, where: Where = frame_place) -> Forecast:
        """P(flight) for each row of a polars or pandas frame. Empty cells and new categories are summed out."""
        require_columns(column_names(frame), self.predictors)
        columns = dict(zip(self.seen, numbers(frame, list(self.seen), where), strict=True))
        missing = {name: np.isnan(x) for name, x in columns.items()}
        outside = {name: _outside(x, self.seen[name]) for name, x in columns.items()}
        for name, levels in self.categories.items():
            cells = labels(frame, name)
            columns[name], missing[name] = category_codes(cells, levels), cells.is_null().to_numpy()
            outside[name] = np.isnan(columns[name]) & ~missing[name]
        return Forecast(
            p_flight(self.network, self.predictors, list(columns.values()), len(frame)),
            missing=missing,
            outside=outside,
            threshold=self.threshold,
        )

    def sensitivity(self) -> Sensitivity:
        return sensitivity(self.network, FLIGHT)

    def headline(self) -> str:
        return (
            f'The {TITLES[self.method]} for "{self.count}", from {counted(self.hours, "hour")} '
            f"({self.flight_hours:,} with flight), uses {listing(self.predictors) or 'no predictor'}."
        )

    def to_frame(self) -> pl.DataFrame:
        """Each bin of each predictor: its bounds (lower, upper], its share of hours, and P(flight) in it."""
        found = self.sensitivity()
        rows = [
            (node.name, state, low, high, share, p)
            for node in map(self.network.__getitem__, self.predictors)
            for state, low, high, share, p in zip(
                node.states,
                node.edges or repeat(None),
                node.edges[1:] if node.edges else repeat(None),
                found.joints[node.name].sum(axis=1),
                found.given(node.name)[:, 1],
                strict=False,
            )
        ]
        schema = {"predictor": str, "bin": str} | dict.fromkeys(["lower", "upper", "share_of_hours", "p_flight"], float)
        return pl.DataFrame(rows, schema=schema, orient="row")


def fit(
    frame: Any,
    *,
    count: str,
    predictors: Sequence[str] | None = None,
    categories: Sequence[str] = (),
    method: Method = "tilted",
    pseudo_count: float = 0.5,
    root: str | None = None,
    seed: int = 0,
) -> FlightModel:
    """Fit a flight model without validating it. `validate` gives the same model with its no-flight threshold.

    Parameters
    ----------
    frame
        Polars or pandas, a row a site and hour: hour_start (local clock time), site, the count and predictors.
    count
        The column of catches. An hour has flight if it is above 0; an empty cell leaves the hour out.
    predictors
        By default, those of the paper's nine that the frame has.
    categories
        Further predictors whose cells are names, such as a trap type or region.
    method
        "tan" is the method of Pawson et al. (2017), who compared it with "naive" and "causal".
    pseudo_count, root
        For the paper's methods: cases added to each table entry, and the tree's root (the first predictor kept).
    """
    hours = Hours.from_frame(frame, count=count, predictors=predictors, categories=categories)
    return FlightModel.learn(method, hours, learner(method, hours, pseudo_count=pseudo_count, root=root, seed=seed))


def _spans(values: Floats) -> Spans:
    """Stretches with no wide gap inside. A season that crosses the new year has two."""
    known = np.sort(values[~np.isnan(values)])
    gaps = np.flatnonzero(np.diff(known) > 2 * FAR * (known[-1] - known[0]))
    return tuple(zip(known[np.append(0, gaps + 1)].tolist(), known[np.append(gaps, -1)].tolist(), strict=True))


def _outside(values: Floats, seen: Spans) -> Flags:
    # Gaps do not count towards the range, or one stray value in training would let any forecast pass.
    margin = FAR * (sum(high - low for low, high in seen) or seen[-1][1] - seen[0][0])
    far = ~np.isnan(values)
    for low, high in seen:
        far &= (values < low - margin) | (values > high + margin)
    return far
