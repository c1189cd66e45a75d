"""A risk map or niche model, read at the sites."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propagule.arrays import Flags, Floats
from propagule.errors import InputError


@dataclass(frozen=True, repr=False, eq=False)
class Suitability:
    """At each site, either one index or the probability of each state. NaN where the map has no value."""

    values: Floats
    """(sites, states), or (sites, 1) for an index."""
    states: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or self.values.shape[1] != max(len(self.states), 1):
            raise InputError("Give the suitability as a row for each site, with one column or one for each state.")
        if self.gaps.all():
            raise InputError("The map has no value at any site. Check that it covers them, and its coordinate system.")
        known = self.values[~self.gaps]
        # Single precision and rounding in other programs leave sums a little off.
        if self.states and ((known < 0).any() or (abs(known.sum(axis=1) - 1) > 0.02).any()):
            raise InputError(
                "The map has several bands, but they are not probabilities that add up to 1. "
                "Give a risk map with a band for each state, or a map with one band."
            )

    @property
    def gaps(self) -> Flags:
        return np.asarray(np.isnan(self.values).any(axis=1))

    def covariates(self) -> dict[str, Floats]:
        """For a fit: the index, or the probability of each state but the first.

        The log hazard then holds sum_k P(state k) b_k. A site in doubt between two states lies between them, and
        the data decide what each state is worth. States that are equally probable everywhere are left out.
        """
        values = np.where(self.gaps[:, None], np.nan, self.values)
        if not self.states:
            return {"suitability": values[:, 0]}
        varying = np.flatnonzero(np.nanstd(values, axis=0) > 1e-6)
        if len(varying) < 2:
            raise InputError("The map is the same at every site, so it can explain nothing. Leave it out.")
        return {f"P({self.states[state]})": values[:, state] for state in varying[1:]}

    def filled(self) -> Floats:
        """With each gap as the average site."""
        return np.where(self.gaps[:, None], self.values[~self.gaps].mean(axis=0), self.values)

    def check_worth(self, worth: Sequence[float]) -> None:
        """Whether the map can scale hazards, given the relative hazard in each state."""
        if len(worth) != len(self.states):
            raise InputError(f"The map has {len(self.states)} states. Give the relative hazard in each.")
        factors = np.asarray(worth) if self.states else self.filled()
        if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.max() > 0):
            raise InputError("Suitability scales the hazard, so it must be zero or more, and above zero somewhere.")

    def mean(self, worth: Sequence[float]) -> Floats:
        """The expected factor on each site's hazard."""
        return np.asarray(self.filled() @ (worth if self.states else [1.0]))

    def draw(self, worth: Sequence[float], rng: np.random.Generator) -> Floats:
        """The factor on each site's hazard, with each site's state drawn from its own probabilities."""
        if not self.states:
            return self.mean(worth)
        running = self.filled().cumsum(axis=1)
        state = (rng.random((len(running), 1)) * running[:, -1:] >= running).sum(axis=1)
        return np.asarray(np.asarray(worth)[state])
