"""The free parameters as one unbounded vector."""

from __future__ import annotations

import numpy as np

from propagule.arrays import Floats, chance
from propagule.spread.model import Prior


class Space:
    """Normal parameters are taken as they are, lognormal ones by their log, and bounded ones by their logit."""

    def __init__(self, priors: dict[str, Prior]) -> None:
        from scipy.special import digamma, polygamma

        self.fixed = {name: prior.a for name, prior in priors.items() if prior.family == "fixed"}
        free = {name: prior for name, prior in priors.items() if name not in self.fixed}
        self.names = tuple(free)
        family = np.array([prior.family for prior in free.values()], dtype=str)
        a, b = np.array([(prior.a, prior.b) for prior in free.values()]).reshape(-1, 2).T
        self._logged, self._bounded = family == "lognormal", np.isin(family, ("uniform", "beta"))
        self._low, self._width = np.where(family == "uniform", [a, b - a], [[0.0], [1.0]])
        self._shapes = np.where(family == "beta", [a, b], 1.0)
        self.prior_mean = np.where(self._bounded, digamma(self._shapes[0]) - digamma(self._shapes[1]), a)
        self.prior_sd = np.where(self._bounded, np.sqrt(polygamma(1, self._shapes).sum(axis=0)), b)

    def natural(self, x: Floats) -> Floats:
        """The parameters on their own scales, along the last axis."""
        unbounded = np.exp(x, out=x.copy(), where=self._logged)
        return np.where(self._bounded, self._low + self._width * chance(x), unbounded)

    def values(self, x: Floats) -> dict[str, float]:
        # They stay numpy's floats, which overflow to infinity where Python's would raise.
        return self.fixed | dict(zip(self.names, self.natural(x), strict=True))

    def log_prior(self, x: Floats) -> float:
        """The log density of x, up to a constant."""
        bounded = self._shapes[0] * x - self._shapes.sum(axis=0) * np.logaddexp(0, x)
        return float(np.where(self._bounded, bounded, -0.5 * ((x - self.prior_mean) / self.prior_sd) ** 2).sum())

    def gradient(self, x: Floats, slopes: dict[str, float]) -> Floats:
        """That of the log prior plus a function with these slopes on the parameters' own scales."""
        share = chance(x)
        stretch = np.where(self._bounded, self._width * share * (1 - share), np.where(self._logged, np.exp(x), 1.0))
        bounded = self._shapes[0] - self._shapes.sum(axis=0) * share
        prior = np.where(self._bounded, bounded, (self.prior_mean - x) / self.prior_sd**2)
        return np.asarray(prior + stretch * [slopes.get(name, 0.0) for name in self.names])
