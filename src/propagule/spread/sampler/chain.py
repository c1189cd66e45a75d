"""One chain, run for one round with its tuning frozen."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from propagule.arrays import Floats, Ints
from propagule.spread.sampler import moves
from propagule.spread.sampler.density import Outcome
from propagule.spread.sampler.modes import Jumps
from propagule.spread.sampler.moves import Guide, Unfolded
from propagule.spread.sampler.shape import Shape
from propagule.spread.sampler.target import Point, Target

MOST_BLOCKS = 6
SWEEPS = 4
PARAMETER_MOVES_PER_REDRAW = 5


@dataclass(frozen=True, eq=False)
class Tuning:
    """How the moves are made. Any tuning gives the same posterior; a good one gives it sooner."""

    guide: Guide
    shape: Shape
    roots: tuple[Floats, Floats]
    """Of the covariance given a history: with d and e free, and with them held."""
    steps: dict[str, float]
    """By move: the leapfrog step, the share of sites in a block, the Crank-Nicolson step, the share redrawn."""
    threshold_moves: float
    """In an iteration, on average."""
    jumps: Jumps | None = None

    @property
    def sparse(self) -> bool:
        """Whether the moves that hold thresholds do most of the work, so that the others can be cut back."""
        return self.threshold_moves >= PARAMETER_MOVES_PER_REDRAW


@dataclass(frozen=True, eq=False)
class Job:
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
    p_invaded: Floats | float = 0.0
    occupancy: Floats | float = 0.0
    log_hazard: Floats | float = 0.0
    """These three are means over the round."""


def run_chain(target: Target, job: Job) -> Trace:
    rng, trace = np.random.default_rng(job.seed), Trace()
    # Far-flung proposals overflow, and are refused for it.
    with np.errstate(all="ignore"):
        point, year = target.at(job.x), job.year
        for iteration in range(job.iterations):
            traffic_held = iteration % (4 if job.tuning.sparse else 2) > 0
            point, outcome = _move_parameters(point, year, traffic_held, job.tuning, trace, rng)
            point, year = _move_history(point, outcome, job.tuning, trace, rng)
            point, year = _move_together(point, year, job.tuning, trace, rng)
            trace.x.append(point.x)
            trace.n_invaded.append(int((year <= target.n_years).sum()))
            trace.log_q_ref.append(point.values.get("log_q_ref", 0.0))
            if (job.iterations - 1 - iteration) % job.keep_every == 0:
                trace.histories[iteration] = year
    trace.p_invaded /= job.iterations
    trace.occupancy /= job.iterations
    trace.log_hazard /= job.iterations
    return trace


def _move_parameters(
    point: Point, year: Ints, traffic_held: bool, tuning: Tuning, trace: Trace, rng: np.random.Generator
) -> tuple[Point, Outcome]:
    """The parameters given the history. With `_move_history`, it is quick where surveys are dense."""
    root, n_years = tuning.roots[traffic_held], point.target.n_years
    if tuning.jumps:
        point = moves.move_between_modes(point, year, tuning.jumps, rng)
    hazards, year, gradient, chance = moves.move_given_history(
        point, year, root, tuning.steps["leap"], traffic_held, rng
    )
    if not traffic_held:
        trace.chances["leap"].append(chance)
        trace.gradients.append(gradient)
    trace.p_invaded += hazards.last_year_chances(point.unseen)
    trace.occupancy += year <= np.arange(n_years, dtype=year.dtype)[:, None]
    trace.log_hazard += np.log(hazards.hazard)
    return hazards.point, hazards.outcome(year)


def _move_history(
    point: Point, outcome: Outcome, tuning: Tuning, trace: Trace, rng: np.random.Generator
) -> tuple[Point, Ints]:
    """The history given the parameters, in random blocks, with detection and the level of the hazard keeping up."""
    movable = np.flatnonzero(point.target.records.first_seen > 1)
    # Now and then the blocks are far smaller, which frees a chain from a history that the stand-in fits badly.
    n_blocks = max(round((4 if rng.random() < 0.1 else 1) / tuning.steps["block"]), 1)
    few = point.target.is_small
    n_blocks = 1 if few else n_blocks
    block_of = rng.integers(n_blocks, size=len(movable))
    for block in range(min(n_blocks, MOST_BLOCKS)):
        sites = movable[block_of == block]
        frozen = None if few else moves.frozen_traffic(point, outcome.year, sites, tuning.guide)
        for _ in range(1 if tuning.sparse else max(SWEEPS // n_blocks, 1)):
            outcome, chance = moves.move_block(outcome, point, sites, frozen, tuning.guide, rng)
            trace.chances["block"].append(chance)
            point, outcome = moves.move_level(point, outcome, rng)
            point = moves.move_detection(point, outcome.year, rng, overrelax=rng.random() < 0.9)
    return point, outcome.year


def _move_together(
    point: Point, year: Ints, tuning: Tuning, trace: Trace, rng: np.random.Generator
) -> tuple[Point, Ints]:
    """Parameters and history together, given each site's threshold: quick where surveys are sparse."""
    # Drawing the thresholds has a cost, so a few moves are saved up for a run.
    run = max(round(tuning.threshold_moves), PARAMETER_MOVES_PER_REDRAW)
    if rng.random() * run > tuning.threshold_moves:
        return point, year
    state = Unfolded.of(point, rng.standard_exponential(len(year)), tuning.guide, leading_to=year)
    for move in range(run):
        if move % PARAMETER_MOVES_PER_REDRAW == PARAMETER_MOVES_PER_REDRAW // 2:
            state, chance = moves.move_thresholds(state, tuning.steps["redraw"], tuning.guide, rng)
            trace.chances["redraw"].append(chance)
        state, chance = moves.move_given_thresholds(state, tuning.shape, tuning.steps["joint"], tuning.guide, rng)
        trace.chances["joint"].append(chance)
    return state.point, state.year
