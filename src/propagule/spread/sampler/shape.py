"""A smooth approximation of the posterior's shape, learnt from earlier draws, from which to propose."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from propagule.arrays import Floats
from propagule.spread.sampler import _kernels

# Heavy tails let a chain return from wherever the approximation is too thin.
DEGREES_OF_FREEDOM = 20
BENDS_WITHIN_SDS = 3.0
BENDING_PARAMETERS = 10
# The gain in twice the log likelihood that a curved term must bring.
WORTH_A_TERM = 8.0


@dataclass(frozen=True, eq=False)
class Shape:
    """Each parameter as a quadratic in those before it, plus noise. That straightens ridges such as c e = constant."""

    centre: Floats
    scale: Floats
    means: Floats
    log_sds: Floats

    @classmethod
    def learn(cls, draws: Floats, effective: float, fallback: Floats) -> Shape:
        """From draws worth `effective` independent ones. The fewer, the more the `fallback` covariance counts."""
        size = draws.shape[1]
        centre, trust = draws.mean(axis=0), effective / (effective + 0.25 * size)
        scale = np.sqrt(trust * draws.var(axis=0) + (1 - trust) * np.diag(fallback))
        y, vague = (draws - centre) / scale, fallback / np.outer(scale, scale)
        means, log_sds = np.zeros((size, size + 1, size + 1)), np.zeros((size, size + 1))
        for k in range(size):
            _learn_row(y[:, : k + 1], effective, vague[: k + 1, : k + 1] * (1 - trust) / trust, means[k], log_sds[k])
        return cls(centre, scale, means, log_sds)

    def propose(self, x: Floats, step: float, rng: np.random.Generator) -> tuple[Floats, float]:
        """A Crank-Nicolson step of the Student t in z, independent of x if `step` is 1; and the log proposal ratio."""
        z, y = np.empty(len(x)), np.empty(len(x))
        stretch = _kernels.bend(False, (x - self.centre) / self.scale, z, self.means, self.log_sds, BENDS_WITHIN_SDS)
        power = DEGREES_OF_FREEDOM + len(x)
        spread = math.sqrt((DEGREES_OF_FREEDOM + z @ z) / rng.chisquare(power))
        new = math.sqrt(1 - step**2) * z + step * spread * rng.standard_normal(len(x))
        new_stretch = _kernels.bend(True, new, y, self.means, self.log_sds, BENDS_WITHIN_SDS)
        tails = power / 2 * math.log((DEGREES_OF_FREEDOM + new @ new) / (DEGREES_OF_FREEDOM + z @ z))
        return self.centre + self.scale * y, tails + new_stretch - stretch


def _learn_row(y: Floats, effective: float, vague: Floats, means: Floats, log_sds: Floats) -> None:
    """Regress the last column on the others, adding curved terms while they pay."""
    n, k = len(y), y.shape[1] - 1
    held = y[:, : min(k, BENDING_PARAMETERS)].clip(-BENDS_WITHIN_SDS, BENDS_WITHIN_SDS)
    first, second = np.tril_indices(held.shape[1])
    columns = np.column_stack([np.ones(n), y[:, :k], held[:, first] * held[:, second], y[:, k]])
    moments = columns.T @ columns / n
    linear = [*range(1, k + 1), -1]
    moments[np.ix_(linear, linear)] += vague
    chosen = list(range(k + 1))
    while True:
        solved = np.linalg.solve(moments[np.ix_(chosen, chosen)], moments[chosen])
        left = moments - moments[:, chosen] @ solved
        gains = left[-1, :-1] ** 2 / (np.diag(left)[:-1] + 1e-6) / left[-1, -1]
        if (effective - 4 * len(chosen)) * gains.max() < WORTH_A_TERM or effective < 4 * len(chosen):
            break
        chosen.append(int(gains.argmax()))
    slopes = np.zeros(len(moments) - 1)
    slopes[chosen] = solved[:, -1]
    means[: k + 1, 0], means[first + 1, second + 1] = slopes[: k + 1], slopes[k + 1 :]
    misses = np.abs(y[:, k] - columns[:, :-1] @ slopes)
    widening = (misses / (misses.mean() or 1.0) - 1) @ held / n
    widening *= 2 * effective * widening**2 > WORTH_A_TERM
    log_sds[1 : held.shape[1] + 1] = widening
    log_sds[0] = 0.5 * math.log(left[-1, -1]) - widening @ widening
