"""One chain, run for one round with its tuning frozen."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from propagule.arrays import Floats, Ints
from propagule.spread.sampler import moves
from propagule.spread.sampler.density import Hazards, History
from propagule.spread.sampler.moves import Guide, Unfolded
from propagule.spread.sampler.shape import Shape
from propagule.spread.sampler.target import Point, Target

MOST_BLOCKS = 6
PARAMETER_MOVES_PER_REDRAW = 3


@dataclass(frozen=True, eq=False)
class Tuning:
    """How the moves are made. Any tuning gives the same posterior; a good one gives it sooner."""

    guide: Guide
    shape: Shape
    root: Floats
    steps: dict[str, float]
    """By move: the leapfrog step, the share of sites in a block, the Crank-Nicolson step, the share redrawn."""
    threshold_moves: int


@dataclass(frozen=True, eq=False)
class Job:
    target: Target
    tuning: Tuning
    x: Floats
    year: Ints
    iterations: int
    keep_every: int
    seed: np.random.SeedSequence


@dataclass(eq=False)
class Trace:
    """What a chain did in a round."""

    x: list[Floats] = field(default_factory=list)
    n_invaded: list[int] = field(default_factory=list)
    log_q_ref: list[float] = field(default_factory=list)
    gradients: list[Floats] = field(default_factory=list)
    histories: dict[int, Ints] = field(default_factory=dict)
    """By iteration, and always for the last."""
    chances: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    jumps: dict[str, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    p_invaded: Floats | float = 0.0
    occupancy: Floats | float = 0.0
    log_hazard: Floats | float = 0.0
    """These three are means over the round."""


def run_chain(job: Job) -> Trace:
    rng, trace = np.random.default_rng(job.seed), Trace()
    years = np.arange(job.target.n_years, dtype=np.int16)[:, None]
    # Far-flung proposals overflow, and are refused for it.
    with np.errstate(all="ignore"):
        point, year = job.target.at(job.x), job.year
        for iteration in range(job.iterations):
            before = point.x
            point, hazards = _with_history(point, year, job.tuning, trace, rng)
            trace.jumps["history"].append(point.x - before)
            trace.p_invaded += hazards.last_year_chances(point.unseen)
            trace.occupancy += hazards.history.year <= years
            trace.log_hazard += hazards.log_hazard
            point, year = _with_thresholds(point, hazards.history.year, job.tuning, trace, rng)
            trace.x.append(point.x)
            trace.n_invaded.append(int((year <= job.target.n_years).sum()))
            trace.log_q_ref.append(point.values.get("log_q_ref", 0.0))
            if (job.iterations - 1 - iteration) % job.keep_every == 0:
                trace.histories[iteration] = year
    trace.p_invaded /= job.iterations
    trace.occupancy /= job.iterations
    trace.log_hazard /= job.iterations
    return trace


def _with_history(
    point: Point, year: Ints, tuning: Tuning, trace: Trace, rng: np.random.Generator
) -> tuple[Point, Hazards]:
    """Parameters given the history, then the history given the parameters: quick where surveys are dense."""
    hazards, year, gradient, chance = moves.move_given_history(point, year, tuning.root, tuning.steps["leap"], rng)
    trace.chances["leap"].append(chance)
    trace.gradients.append(gradient)
    point, target = hazards.point, point.target
    hazards = replace(hazards, history=History(year, target.n_years))
    movable = np.flatnonzero(target.records.first_seen > 1)
    n_blocks = max(round(np.exp(0.4 * rng.standard_normal()) / tuning.steps["block"]), 1)
    block_of = rng.integers(n_blocks, size=len(movable))
    for block in range(min(n_blocks, MOST_BLOCKS)):
        hazards, chance = moves.move_block(hazards, point, movable[block_of == block], tuning.guide, rng)
        trace.chances["block"].append(chance)
        point = moves.draw_detection(point, hazards.history.year, rng)
    return point, hazards


def _with_thresholds(
    point: Point, year: Ints, tuning: Tuning, trace: Trace, rng: np.random.Generator
) -> tuple[Point, Ints]:
    """Parameters and history together, given each site's threshold: quick where surveys are sparse."""
    if not tuning.threshold_moves:
        return point, year
    state = Unfolded.of(point, rng.standard_exponential(len(year)), tuning.guide, leading_to=year)
    for move in range(tuning.threshold_moves):
        if move % PARAMETER_MOVES_PER_REDRAW == PARAMETER_MOVES_PER_REDRAW - 1 or not len(point.x):
            state, chance = moves.move_thresholds(state, tuning.steps["redraw"], tuning.guide, rng)
            trace.chances["redraw"].append(chance)
        before = state.point.x
        state, chance = moves.move_given_thresholds(state, tuning.shape, tuning.steps["joint"], tuning.guide, rng)
        trace.chances["joint"].append(chance)
        trace.jumps["thresholds"].append(state.point.x - before)
    return state.point, state.year
