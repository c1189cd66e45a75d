"""For the sequential sampling examples: trap counts of the simulated orchard moth."""

from __future__ import annotations

import numpy as np
import polars as pl

from propagule.study.demo.surveys import K
from propagule.study.demo.world import Files

SCOUTING, SEASON = "simulated_scouting.csv", "simulated_season_catches.csv"
DENSITIES = {"Creek": 2.0, "Hilltop": 3.8, "Home": 5.0, "Long Row": 6.2, "Windbreak": 9.0}
MULTIPLES = {"Creek": 0.5, "Home": 1.0, "Windbreak": 1.8}
# About the first five of the thresholds that the degree-day example builds.
_EARLY_THRESHOLDS = (3.0, 2.2, 3.0, 5.1, 4.8)


def _counts(rng: np.random.Generator, rows: list[tuple[str, int, float]], units: int) -> pl.DataFrame:
    table = pl.DataFrame([row for row in rows for _ in range(units)], ["field", "bout", "mean"], orient="row")
    return table.with_columns(count=rng.negative_binomial(K, K / (K + table["mean"].to_numpy()))).drop("mean")


def inputs() -> Files:
    rng = np.random.default_rng(1)
    steady = [(field, bout + 1, mean) for field, mean in DENSITIES.items() for bout in range(6)]
    rising = [
        (field, bout + 1, multiple * threshold)
        for field, multiple in MULTIPLES.items()
        for bout, threshold in enumerate(_EARLY_THRESHOLDS)
    ]
    return {SCOUTING: _counts(rng, steady, 5), SEASON: _counts(rng, rising, 10)}
