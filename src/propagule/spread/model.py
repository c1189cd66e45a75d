"""The choice of model, its parameters and their priors."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from propagule.arrays import Floats
from propagule.errors import InputError, refuse
from propagule.spread.landscape import Landscape
from propagule.spread.seasons import surprise_names

MEANINGS = {
    "c": "Allee exponent (above 1, few arrivals seldom establish)",
    "e": "pull of a site's size on travellers",
    "d": "fall of travel with distance",
    "g": "log of the yearly background hazard",
    "s": "range of local dispersal (km)",
    "u": "fall of local dispersal beyond that range",
    "kappa": "strength of local dispersal beside traffic",
    "v": "effect of a site's size on local dispersal",
    "detection": "chance of detecting the pest where it is present",
    "b0": "log hazard at an average site under typical traffic",
}
LOCAL = ("s", "u", "kappa", "v")
# Without good and bad years, totals in back-tests fall outside their intervals far too often.
DRIFT = 0.6
# Single precision holds any such power of a distance or size.
STEEPEST_POWER = 8.0


class Prior(BaseModel):
    """What is believed about a parameter before the data. Make one with the functions below."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    family: Literal["fixed", "uniform", "normal", "lognormal", "beta"]
    a: float
    b: float = 0.0
    upper: float = 1.0
    """Of a beta prior, which runs from zero to this."""

    def __str__(self) -> str:
        if self.family == "fixed":
            return f"fixed at {self.a:g}"
        return f"{self.family}({self.a:.3g}, {self.b:.3g})" + (f" x {self.upper:g}" if self.upper != 1 else "")

    @property
    def support(self) -> tuple[float, float]:
        return {
            "fixed": (self.a, self.a),
            "uniform": (self.a, self.b),
            "normal": (-math.inf, math.inf),
            "lognormal": (0.0, math.inf),
            "beta": (0.0, self.upper),
        }[self.family]

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        if self.family == "fixed":
            return np.full(size, self.a)
        return np.asarray(
            getattr(rng, self.family)(self.a, self.b, size) * (self.upper if self.family == "beta" else 1)
        )

    @property
    def proper(self) -> bool:
        least_b = {"fixed": -math.inf, "uniform": self.a}.get(self.family, 0.0)
        return (
            math.isfinite(self.a + self.b)
            and self.b > least_b
            and (self.family != "beta" or min(self.a, self.upper) > 0)
        )


def fixed(value: float) -> Prior:
    return Prior(family="fixed", a=value)


def uniform(low: float, high: float) -> Prior:
    return Prior(family="uniform", a=low, b=high)


def normal(mean: float, sd: float) -> Prior:
    return Prior(family="normal", a=mean, b=sd)


def lognormal(mean_log: float, sd_log: float) -> Prior:
    return Prior(family="lognormal", a=mean_log, b=sd_log)


def beta(successes: float, failures: float, upper: float = 1.0) -> Prior:
    return Prior(family="beta", a=successes, b=failures, upper=upper)


DEFAULT_PRIORS = {
    "c": lognormal(0, 0.5),
    "e": uniform(0, 2),
    "d": uniform(0, 4),
    "g": normal(-8, 2),
    "s": lognormal(math.log(10), 1),
    "u": lognormal(math.log(2), 0.5),
    "kappa": lognormal(2, 2.5),
    "v": normal(0, 1),
    "detection": beta(4, 1),
    "b0": normal(-4, 2.5),
}


class Model(BaseModel):
    """Which model to fit. `Dynamics` has the formula."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["local", "gravity"] = "local"
    """Gravity with local dispersal, or the published model alone."""
    link: Literal["exp", "softplus"] = "exp"
    """From covariates to suitability. The talk uses softplus, on traffic in the travellers' own units."""
    background: bool = True
    """Whether the pest can also arrive from outside the sites."""
    drift: float | None = Field(default=None, ge=0, le=2)
    """The sd of good and bad years, on the log hazard: by default `DRIFT`, or 0 for the published model."""
    priors: dict[str, Prior] = {}
    """In place of the defaults, by name. "b" stands for every covariate, and "b_NAME" for one."""

    @property
    def drift_sd(self) -> float:
        return (DRIFT if self.kind == "local" else 0.0) if self.drift is None else self.drift

    def priors_for(self, landscape: Landscape, *, presence_only: bool, n_years: int = 0) -> dict[str, Prior]:
        """The prior of every parameter on this landscape, fixed ones included, and of the surprises of `n_years`."""
        priors = dict(DEFAULT_PRIORS)
        if self.kind == "local":
            # Very steep travel would only mimic local dispersal, and split the posterior between the two.
            priors |= {"c": lognormal(0, 0.3), "d": beta(2, 3, upper=4)}
        elif not presence_only:
            priors["detection"] = fixed(1)
        if self.link == "softplus":
            priors["b0"] = normal(-8, 5)
        unused = [
            *(LOCAL if self.kind == "gravity" else ()),
            *(() if self.background else ("g",)),
            *(() if landscape.trips is None else ("d", "e")),
        ]
        priors = {name: prior for name, prior in priors.items() if name not in unused}
        priors |= {f"b_{name}": self.priors.get("b", normal(0, 1)) for name in landscape.covariate_names}
        if unknown := sorted(set(self.priors) - set(priors) - {"b"}):
            raise InputError(f"This model has no parameter {', '.join(unknown)}. It has {', '.join(priors)}.")
        priors |= {name: prior for name, prior in self.priors.items() if name != "b"}
        refuse([fault for name, prior in priors.items() if (fault := _fault(name, prior))])
        return priors | dict.fromkeys(surprise_names(n_years) if self.drift_sd else (), normal(0, 1))


def meaning(name: str) -> str:
    """A parameter in plain words."""
    return MEANINGS.get(name) or f"effect of {name.removeprefix('b_')} on the log hazard"


def _fault(name: str, prior: Prior) -> str | None:
    low, high = prior.support
    if not prior.proper:
        mend = "Give finite numbers, a spread above zero, and the lower bound first."
    elif name in ("d", "e") and not 0 <= low <= high <= STEEPEST_POWER:
        mend = f"Give a value or a uniform range from 0 to {STEEPEST_POWER:g}."
    elif name in ("c", "s", "u", "kappa") and (low < 0 or high == 0):
        mend = "It must be above zero: give such a value, a uniform range or a lognormal."
    elif name == "detection" and (prior.family not in ("fixed", "beta") or prior.upper != 1 or not 0 < high <= 1):
        mend = "Give a chance above 0 and at most 1, such as 0.8, or a beta prior."
    else:
        return None
    return f"The parameter {name} is given as {prior}. {mend}"
