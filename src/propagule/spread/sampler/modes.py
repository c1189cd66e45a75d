"""Peaks of the posterior given a history. Chains start from them, and jump between them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from propagule.arrays import Floats, Ints
from propagule.spread.sampler.density import Conditional
from propagule.spread.sampler.target import Point, Target

# In standard deviations: searches that end closer than this have found the same peak.
SAME_PEAK = 2.5
# In log mass. It is generous, as another history can favour a peak much more than this one does.
NEGLIGIBLE = 15.0
MOST_MODES = 4


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak, with the normal distribution that has its curvature."""

    x: Floats
    precision: Floats
    log_density: float

    @property
    def log_mass(self) -> float:
        return float(self.log_density - np.linalg.slogdet(self.precision)[1] / 2)

    def holds(self, x: Floats) -> bool:
        return bool((x - self.x) @ self.precision @ (x - self.x) < SAME_PEAK**2)


def find_modes(point: Point, year: Ints, starts: Iterable[Floats]) -> list[Mode]:
    """The distinct peaks reached from these starts, heaviest first. Detection stays as it is at `point`."""
    conditional, modes = Conditional(point, year), list[Mode]()
    with np.errstate(all="ignore"):
        peaks = [_climb(point, conditional, start) for start in starts]
        heights = [(conditional.density(point.target.at(x))[0], x) for x in peaks]
        for height, x in sorted((pair for pair in heights if math.isfinite(pair[0])), key=lambda pair: -pair[0]):
            if not modes or (height > modes[0].log_density - NEGLIGIBLE and not any(mode.holds(x) for mode in modes)):
                modes.append(Mode(x, _curvature(point.target, conditional, x), height))
    return sorted(modes, key=lambda mode: -mode.log_mass)[:MOST_MODES]


def _climb(point: Point, conditional: Conditional, start: Floats) -> Floats:
    from scipy.optimize import minimize

    target, space, moved = point.target, point.target.space, point.target.hazard_parameters
    ceiling = space.log_prior(space.prior_mean) + len(moved) + 100

    def place(scores: Floats) -> Floats:
        x = point.x.copy()
        x[moved] = start[moved] + space.prior_sd[moved] * scores
        return x

    def loss(scores: Floats) -> tuple[float, Floats]:
        """In prior standard deviations. The logarithm tames the exponential wall on the side of high hazards."""
        log_density, gradient, _ = conditional(target.at(place(scores)))
        if not np.isfinite(log_density + gradient.sum()):
            return 1e6, np.zeros(len(scores))
        return 100 * math.log(ceiling - log_density), -100 * (gradient * space.prior_sd)[moved] / (
            ceiling - log_density
        )

    return place(minimize(loss, np.zeros(len(moved)), jac=True, method="BFGS", tol=1e-2).x) if moved.size else point.x


def _curvature(target: Target, conditional: Conditional, x: Floats) -> Floats:
    """By differences of the gradient, and never much flatter than the prior."""
    moved, sd = target.hazard_parameters, target.space.prior_sd
    nudges = 1e-3 * np.diag(sd)[moved]
    rows = [conditional(target.at(x - nudge))[1] - conditional(target.at(x + nudge))[1] for nudge in nudges]
    scaled = np.nan_to_num((np.reshape(rows, nudges.shape) * sd)[:, moved] / 2e-3, posinf=0, neginf=0)
    sizes, axes = np.linalg.eigh((scaled + scaled.T) / 2)
    precision = np.diag(sd**-2.0)
    precision[np.ix_(moved, moved)] = (axes * np.maximum(sizes, 1.0)) @ axes.T / np.outer(sd[moved], sd[moved])
    return precision


@dataclass(frozen=True, eq=False)
class Jumps:
    """Proposals that carry a point to the matching place around another peak."""

    modes: list[Mode]
    moved: Ints
    centres: Floats
    roots: Floats
    """Of each peak's covariance, turned to match the first one's as nearly as they can."""

    @classmethod
    def between(cls, modes: list[Mode], moved: Ints) -> Jumps:
        precisions = np.array([mode.precision[np.ix_(moved, moved)] for mode in modes])
        first = np.linalg.cholesky(np.linalg.inv(precisions[0]))
        sizes, axes = np.linalg.eigh(first.T @ precisions @ first)
        return cls(
            modes,
            moved,
            np.array([mode.x[moved] for mode in modes]),
            first @ (axes / np.sqrt(sizes)[:, None]) @ axes.mT,
        )

    def propose(self, x: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        """From a peak that is probably the nearest, to any other; and the log proposal ratio with its Jacobian."""
        scores, log_shares = self._scores(x)
        source = int(np.argmax(log_shares + rng.gumbel(size=len(scores))))
        goal = (source + rng.integers(1, len(scores))) % len(scores)
        new = x.copy()
        new[self.moved] = self.centres[goal] + self.roots[goal] @ scores[source]
        log_sizes = np.linalg.slogdet(self.roots)[1]
        return new, self._scores(new)[1][goal] - log_shares[source] + log_sizes[goal] - log_sizes[source]

    def _scores(self, x: Floats) -> tuple[Floats, Floats]:
        """The standard scores of x about each peak, and the log chance of taking that peak as its own."""
        scores = np.linalg.solve(self.roots, (x[self.moved] - self.centres)[..., None])[..., 0]
        # Heavy tails, as the peaks are only roughly normal.
        closeness = -(len(self.moved) + 4) / 2 * np.log(4 + (scores**2).sum(axis=1))
        return np.asarray(scores), closeness - np.logaddexp.reduce(closeness)
