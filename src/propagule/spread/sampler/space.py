"""The free parameters as one unbounded vector."""

from __future__ import annotations

import math

import numpy as np

from propagule.arrays import Floats, chance
from propagule.spread.model import Prior


class Space:
    """Each parameter is sampled on a scale where its prior is normal; a beta one, on the logit scale."""

    def __init__(self, priors: dict[str, Prior]) -> None:
        from scipy.special import digamma, ndtr, polygamma

        self._ndtr = ndtr
        self.fixed = {name: prior.a for name, prior in priors.items() if prior.family == "fixed"}
        free = {name: prior for name, prior in priors.items() if name not in self.fixed}
        self.names = tuple(free)
        family = np.array([prior.family for prior in free.values()], dtype=str)
        a, b = np.reshape([(prior.a, prior.b) for prior in free.values()], (-1, 2)).T
        self._logged, self._uniform, self._beta = (family == name for name in ("lognormal", "uniform", "beta"))
        self._bounded = self._uniform | self._beta
        supports = np.reshape([prior.support for prior in free.values()], (-1, 2)).T
        self._low, high = np.where(self._bounded, supports, 0)
        self._width = high - self._low
        self._a, self._b = np.where(self._beta, [a, b], 1.0)
        kinds = [self._beta, self._uniform]
        self.prior_mean = np.select(kinds, [digamma(self._a) - digamma(self._b), 0.0], a)
        self.prior_sd = np.select(kinds, [np.sqrt(polygamma(1, self._a) + polygamma(1, self._b)), 1.0], b)

    def natural(self, x: Floats) -> Floats:
        """The parameters on their own scales, along the last axis."""
        unbounded = np.exp(x, out=x.copy(), where=self._logged)
        share = np.where(self._uniform, self._ndtr(x), chance(x))
        return np.where(self._bounded, self._low + self._width * share, unbounded)

    def values(self, x: Floats) -> dict[str, float]:
        # They stay numpy's floats, which overflow to infinity where Python's would raise.
        return self.fixed | dict(zip(self.names, self.natural(x), strict=True))

    def log_prior(self, x: Floats) -> float:
        """The log density of x, up to a constant."""
        beta = self._a * x - (self._a + self._b) * np.logaddexp(0, x)
        return float(np.where(self._beta, beta, -0.5 * ((x - self.prior_mean) / self.prior_sd) ** 2).sum())

    def gradient(self, x: Floats, slopes: dict[str, float]) -> Floats:
        """That of the log prior plus a function with these slopes on the parameters' own scales."""
        share = chance(x)
        density = np.where(self._uniform, np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi), share * (1 - share))
        stretch = np.where(self._bounded, self._width * density, np.where(self._logged, np.exp(x), 1.0))
        prior = np.where(self._beta, self._a - (self._a + self._b) * share, (self.prior_mean - x) / self.prior_sd**2)
        return np.asarray(prior + stretch * [slopes.get(name, 0.0) for name in self.names])
