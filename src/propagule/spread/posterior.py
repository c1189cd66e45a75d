"""A fitted model: draws of its parameters, each with a history of the invasion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from propagule.arrays import Flags, Floats, Ints
from propagule.result import Result
from propagule.spread.dynamics import Dynamics
from propagule.spread.landscape import Landscape
from propagule.spread.model import Model, Prior, meaning
from propagule.spread.records import Records
from propagule.spread.seasons import past_seasons

if TYPE_CHECKING:
    import polars as pl

R_HAT_BELOW = 1.01
ESS_ABOVE = 400
# Below this, the posterior variance is more than three quarters of the prior's.
INFORMED_FROM = 0.25


@dataclass(frozen=True)
class Diagnostic:
    """How well the chains explored one quantity, and how much the data said about it."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    shrinkage: float | None = None
    """1 - posterior variance / prior variance, on the scale that is sampled (where the prior is about normal)."""

    @property
    def ess(self) -> float:
        return min(self.ess_bulk, self.ess_tail)

    @property
    def converged(self) -> bool:
        return self.r_hat < R_HAT_BELOW and self.ess > ESS_ABOVE


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """The posterior. Every field is plain data that can be stored."""

    landscape: Landscape
    records: Records
    model: Model
    chains: dict[str, Floats]
    """(chains, draws) for every parameter, fixed ones too, each year's surprises, "log_q_ref" and "n_invaded"."""
    histories: NDArray[np.int16]
    """(kept draws, sites): years of invasion, counted as in `Records.first_seen`."""
    history_draws: Ints
    """Where each history's parameters are in the flattened `chains`."""
    p_invaded: Floats
    """The chance that each site is invaded by the last year, from every iteration."""
    diagnostics: dict[str, Diagnostic]
    """For each parameter that is not fixed, and for "n_invaded" if it varies."""
    iterations: int
    """In each chain, with warm-up."""

    @property
    def n_draws(self) -> int:
        """The number of draws with a history. Any leading part of them is spread over all chains."""
        return len(self.histories)

    def values(self, draw: int) -> dict[str, float]:
        return {name: float(chain.flat[self.history_draws[draw]]) for name, chain in self.chains.items()}

    def dynamics(self, draw: int) -> Dynamics:
        return Dynamics.of(self.landscape, self.model, self.values(draw))

    def invaded(self, draw: int) -> Flags:
        """The sites that are invaded by the last year, seen or not."""
        return np.asarray(self.histories[draw] <= self.records.n_years)

    @cached_property
    def priors(self) -> dict[str, Prior]:
        return self.model.priors_for(self.landscape, presence_only=self.records.presence_only)

    @property
    def seasons(self) -> Floats:
        """(draws, routes, years): what each year added to the log hazard. Empty without good and bad years."""
        return past_seasons({name: chain.ravel() for name, chain in self.chains.items()}, self.model.drift_sd)

    @property
    def r_hat_max(self) -> float:
        return max((each.r_hat for each in self.diagnostics.values()), default=1.0)

    @property
    def ess_min(self) -> float:
        return min((each.ess for each in self.diagnostics.values()), default=float(self.chains["n_invaded"].size))

    @property
    def converged(self) -> bool:
        return all(each.converged for each in self.diagnostics.values())

    @property
    def uninformed(self) -> tuple[str, ...]:
        """The parameters that the data left about as uncertain as their priors."""
        return tuple(
            name
            for name, each in self.diagnostics.items()
            if name in self.priors and each.shrinkage is not None and each.shrinkage < INFORMED_FROM
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the input, in plain words."""
        notes = self.landscape.notes + self.records.notes
        if missed := self.records.blanks_after_detection:
            perfect = self.priors["detection"].support[0] == 1
            fate = "left out, as detection is taken to be perfect" if perfect else "taken as misses"
            notes += (f"Surveys that found nothing at a site already found invaded, {fate}: {missed:,}.",)
        return notes

    def to_frame(self) -> pl.DataFrame:
        """A row for each parameter, and one for the number of sites invaded."""
        import polars as pl

        rows = []
        for name in [*self.priors, "n_invaded"]:
            draws, checked = self.chains[name], self.diagnostics.get(name)
            rows.append(
                {
                    "name": name,
                    "meaning": meaning(name) if name in self.priors else f"sites invaded by {self.records.until}",
                    "prior": str(self.priors.get(name, "")),
                    "mean": draws.mean(),
                    "sd": draws.std(),
                    **dict(zip(("q05", "q50", "q95"), np.quantile(draws, [0.05, 0.5, 0.95]), strict=True)),
                    "r_hat": checked and checked.r_hat,
                    "ess": checked and checked.ess,
                    "shrinkage": checked and checked.shrinkage,
                }
            )
        return pl.DataFrame(rows, schema_overrides=dict.fromkeys(("r_hat", "ess", "shrinkage"), pl.Float64))

    def headline(self) -> str:
        low, middle, high = np.quantile(self.chains["n_invaded"], [0.05, 0.5, 0.95])
        caution = "" if self.converged else " The fit has not converged, so do not rely on this."
        return (
            f"By {self.records.until}, about {middle:,.0f} of {self.landscape.n_sites:,} sites were invaded "
            f"(90% interval {low:,.0f} to {high:,.0f}); the pest had been found at {self.records.detected.sum():,}."
            f"{caution}"
        )
