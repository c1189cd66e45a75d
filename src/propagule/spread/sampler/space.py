"""The free parameters as one unbounded vector."""

from __future__ import annotations

import numpy as np

from propagule.arrays import Floats
from propagule.spread.model import Prior
from propagule.spread.sampler import _kernels


class Space:
    """Each parameter is sampled on a scale where its prior is normal; a beta one, on the logit scale."""

    def __init__(self, priors: dict[str, Prior]) -> None:
        from scipy.special import digamma, polygamma

        self.fixed = {name: prior.a for name, prior in priors.items() if prior.family == "fixed"}
        free = {name: prior for name, prior in priors.items() if name not in self.fixed}
        self.names = tuple(free)
        self._families = np.array([_kernels.FAMILIES.index(prior.family) for prior in free.values()], np.intp)
        self._terms = np.reshape([(prior.a, prior.b, prior.upper) for prior in free.values()], (-1, 3))
        a, b, _ = self._terms.T
        kinds = [self._families == _kernels.BETA, self._families == _kernels.UNIFORM]
        shapes = np.where(kinds[0], [a, b], 1.0)
        self.prior_mean = np.select(kinds, [digamma(shapes[0]) - digamma(shapes[1]), 0.0], a)
        self.prior_sd = np.select(kinds, [np.sqrt(polygamma(1, shapes).sum(axis=0)), 1.0], b)

    def _transform(self, x: Floats) -> tuple[float, Floats]:
        out = np.empty((3, x.size))
        return _kernels.transform(x.ravel(), self._families, self._terms, out), out

    def natural(self, x: Floats) -> Floats:
        """The parameters on their own scales, along the last axis."""
        return np.reshape(self._transform(x)[1][0], x.shape)

    def values(self, x: Floats) -> dict[str, float]:
        # They stay numpy's floats, which overflow to infinity where Python's would raise.
        return self.fixed | dict(zip(self.names, self._transform(x)[1][0], strict=True))

    def log_prior(self, x: Floats) -> float:
        """The log density of x, up to a constant."""
        return self._transform(x)[0]

    def gradient(self, x: Floats, slopes: dict[str, float]) -> Floats:
        """That of the log prior plus a function with these slopes on the parameters' own scales."""
        _, stretch, prior = self._transform(x)[1]
        return np.asarray(prior + stretch * [slopes.get(name, 0.0) for name in self.names])
