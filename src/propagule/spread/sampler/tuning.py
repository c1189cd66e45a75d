"""Where the chains start, and how the moves are tuned between rounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propagule.arrays import Floats, Ints
from propagule.errors import InputError
from propagule.spread.sampler.chain import Trace, Tuning
from propagule.spread.sampler.density import Conditional
from propagule.spread.sampler.moves import Guide
from propagule.spread.sampler.shape import Shape
from propagule.spread.sampler.target import Target

MODE_SEARCHES = 3
# For each move: the first step, the largest, and the acceptance aimed at.
STEPS = {"leap": (0.4, 1.2, 0.75), "block": (0.5, 1.0, 0.55), "joint": (0.3, 2.0, 0.22), "redraw": (0.2, 3.0, 0.35)}
LEAST_THRESHOLD_MOVES, FIRST_THRESHOLD_MOVES, MOST_THRESHOLD_MOVES = 0.25, 4.0, 20.0
ACCEPTED_THRESHOLD_MOVES = 5
REDRAW_WORTH_ALL = 0.5
MOST_DRAWS_LEARNT_FROM = 6000
LEAST_OCCUPANCY = 0.003


@dataclass(frozen=True, eq=False)
class Start:
    """The posterior mode if each site had been invaded when first seen, and the curvature there."""

    x: Floats
    precision: Floats

    @classmethod
    def find(cls, target: Target, rng: np.random.Generator) -> Start:
        from scipy.optimize import minimize

        space, moved = target.space, target.hazard_parameters
        conditional = Conditional(target.at(space.prior_mean), target.records.first_seen)

        def loss(scores: Floats) -> tuple[float, Floats]:
            """In prior standard deviations. The logarithm tames the exponential wall on the side of high hazards."""
            log_density, gradient, _ = conditional(target.at(place(scores)))
            log_density -= space.log_prior(space.prior_mean) + len(scores)
            if not np.isfinite(log_density + gradient.sum()):
                return 1e6, np.zeros(len(scores))
            return 100 * math.log(100 - log_density), -100 * (gradient * space.prior_sd)[moved] / (100 - log_density)

        def place(scores: Floats) -> Floats:
            x = space.prior_mean.copy()
            x[moved] += space.prior_sd[moved] * scores
            return x

        x, precision = space.prior_mean, np.diag(space.prior_sd**-2.0)
        with np.errstate(all="ignore"):
            if moved.size:
                starts = 0.5 * rng.standard_normal((MODE_SEARCHES, moved.size))
                searches = [minimize(loss, start, jac=True, method="BFGS", tol=1e-2) for start in starts]
                x = place(min(searches, key=lambda search: search.fun).x)
                precision[np.ix_(moved, moved)] = _curvature(target, conditional, x)
            if not np.isfinite(conditional(target.at(x))[0]):
                raise InputError("These priors or fixed values make the records impossible. Widen or remove them.")
        return cls(x, precision)

    def scatter(self, target: Target, rng: np.random.Generator) -> Floats:
        """A chain's first point, placed widely so that R-hat can tell whether the chains have met."""
        conditional = Conditional(target.at(self.x), target.records.first_seen)
        away = 1.5 * np.linalg.cholesky(np.linalg.inv(self.precision)) @ rng.standard_normal(len(self.x))
        with np.errstate(all="ignore"):
            lowest = conditional(target.at(self.x))[0] - 5 * (len(self.x) + 1)
            while not conditional(target.at(self.x + away))[0] >= lowest:
                away /= 1.5
        return np.asarray(self.x + away)

    def tuning(self, target: Target) -> Tuning:
        first_seen, point = target.records.first_seen, target.at(self.x)
        with np.errstate(all="ignore"):
            hazard = Conditional(point, first_seen)(point)[2].hazard
        guide = Guide.of((first_seen <= np.arange(target.n_years)[:, None]).astype(float), hazard, first_seen)
        shape = Shape.learn(self.x[None], 1e-3, np.linalg.inv(self.precision))
        steps = {move: first for move, (first, _, _) in STEPS.items()}
        return Tuning(guide, shape, _roots(target, self.precision), steps, FIRST_THRESHOLD_MOVES)


def _curvature(target: Target, conditional: Conditional, x: Floats) -> Floats:
    """By differences of the gradient, and never much flatter than the prior."""
    moved, sd = target.hazard_parameters, target.space.prior_sd
    nudges = 1e-3 * np.diag(sd)[moved]
    rows = [conditional(target.at(x - nudge))[1] - conditional(target.at(x + nudge))[1] for nudge in nudges]
    scaled = np.nan_to_num((np.array(rows) * sd)[:, moved] / 2e-3, posinf=0, neginf=0)
    sizes, axes = np.linalg.eigh((scaled + scaled.T) / 2)
    return np.asarray((axes * np.maximum(sizes, 1.0)) @ axes.T / np.outer(sd[moved], sd[moved]))


def _roots(target: Target, precision: Floats) -> tuple[Floats, Floats]:
    def root(moved: Ints) -> Floats:
        padded = np.zeros((len(precision), len(moved)))
        padded[moved] = np.linalg.cholesky(np.linalg.inv(precision[np.ix_(moved, moved)]))
        return padded

    return root(target.hazard_parameters), root(np.setdiff1d(target.hazard_parameters, target.traffic_parameters))


def retune(target: Target, start: Start, tuning: Tuning, rounds: Sequence[Sequence[Trace]]) -> Tuning:
    """Learn from the rounds since warm-up, each a trace for every chain."""
    draws = np.concatenate([[trace.x for trace in traces] for traces in rounds], axis=1)
    gradients = np.concatenate([trace.gradients for traces in rounds for trace in traces])
    size = draws.shape[2]
    # The variance of the gradient is the mean curvature.
    precision = (gradients.T @ gradients + size * start.precision) / (len(gradients) + size)
    pooled = np.concatenate(list(draws))
    shape = Shape.learn(
        pooled[:: math.ceil(len(pooled) / MOST_DRAWS_LEARNT_FROM)], _effective(draws), np.linalg.inv(start.precision)
    )
    steps = dict(tuning.steps)
    for move, (_, largest, aim) in STEPS.items():
        if chances := [chance for trace in rounds[-1] for chance in trace.chances[move]]:
            steps[move] = min(steps[move] * math.exp(1.5 * (np.mean(chances) - aim)), largest)
    guide = _guide(target, tuning.guide, rounds[-1])
    return Tuning(guide, shape, _roots(target, precision), steps, _threshold_moves(target, steps, rounds[-1]))


def _guide(target: Target, old: Guide, traces: Sequence[Trace]) -> Guide:
    occupancy = (old.occupancy + np.mean([trace.occupancy for trace in traces], axis=0)) / 2
    hazard = np.exp(np.mean([trace.log_hazard for trace in traces], axis=0))
    return Guide.of(occupancy * (occupancy[-1] >= LEAST_OCCUPANCY), hazard, target.records.first_seen)


def _effective(draws: Floats) -> float:
    """A rough number of independent draws among (chains, draws, parameters), from the change over a few lags."""
    lag = max(min(draws.shape[1] // 4, 5), 1)
    if not draws.size or draws.shape[1] <= lag:
        return 1.0
    change = ((draws[:, lag:] - draws[:, :-lag]) ** 2).mean(axis=(0, 1)) / (2 * draws.var(axis=(0, 1)) + 1e-300)
    correlation = np.median((1 - change).clip(0, 0.999)) ** (1 / lag)
    return float(max(draws[..., 0].size * (1 - correlation) / (1 + correlation), 1.0))


def _threshold_moves(target: Target, steps: dict[str, float], traces: Sequence[Trace]) -> float:
    """They pay where they are cheap or many thresholds can be redrawn at once, until the draws are independent."""
    accepted = np.mean([chance for trace in traces for chance in trace.chances["joint"]] or [0.0])
    enough = min(ACCEPTED_THRESHOLD_MOVES / (float(accepted) + 1e-9), MOST_THRESHOLD_MOVES)
    worth = 1.0 if target.is_small else min(steps["redraw"] / REDRAW_WORTH_ALL, 1.0) ** 2
    return max(enough * worth, LEAST_THRESHOLD_MOVES)
