"""Where every decision starts: draws of the invasion as it stands, each with the dynamics that carry it on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from propagule.arrays import Flags, Floats
from propagule.errors import InputError
from propagule.parallel import Workers, stream_jobs
from propagule.spread.dynamics import Dynamics, Traffic
from propagule.spread.forward import simulate_years
from propagule.spread.incursion import Incursion, Source, check_converged, in_jobs
from propagule.spread.records import MOST_YEARS

Answer = TypeVar("Answer")
FEWEST_DRAWS = 40
MOST_CELLS = 5 * 10**8
"""Draws times sites, where each is kept."""


class Draw(NamedTuple):
    dynamics: Dynamics
    invaded: Flags
    luck: tuple[int, int]


def _draws(source: Source, numbers: range, count: int, seed: int) -> Iterator[Draw]:
    """Past the source's own draws, each is used several times running, so that the two halves share none."""
    held = -1
    for number in numbers:
        if (index := number * min(count, source.n_draws) // count) != held:
            held, dynamics, invaded = index, source.dynamics(index), source.invaded(index)
        yield Draw(dynamics, invaded, (seed, number))


def _job(work: Callable[[Iterator[Draw]], Answer], source: Source, count: int, seed: int, numbers: range) -> Answer:
    return work(_draws(source, numbers, count, seed))


@dataclass(frozen=True)
class Run:
    """A number of draws from a source, and where to work through them."""

    source: Source
    draws: int
    allow_unconverged: bool
    seed: int
    workers: Workers

    def __post_init__(self) -> None:
        check_converged(self.source, self.allow_unconverged)
        if self.draws < FEWEST_DRAWS:
            raise InputError(f"{self.draws} draws are too few to show the uncertainty. Give {FEWEST_DRAWS} or more.")

    @property
    def halves(self) -> tuple[range, range]:
        """Draws to choose with and draws to judge with, since a choice looks too good on those that made it."""
        return range(self.draws // 2), range(self.draws // 2, self.draws)

    def stream(
        self, work: Callable[[Iterator[Draw]], Answer], label: str, part: range | None = None
    ) -> Iterator[Answer]:
        """`work` on one batch of draws after another."""
        jobs = in_jobs(part or range(self.draws))
        return stream_jobs(
            partial(_job, work, self.source, self.draws, self.seed), jobs, workers=self.workers, label=label
        )

    def mean(self, work: Callable[[Draw], Floats], label: str, part: range | None = None) -> Floats:
        return np.asarray(sum(self.stream(partial(_total, work), label, part)) / len(part or range(self.draws)))


def _total(work: Callable[[Draw], Floats], draws: Iterator[Draw]) -> Floats:
    return np.asarray(sum(map(work, draws)))


def to_itself(traffic: Traffic) -> Floats:
    """M_ii: the traffic that returns to the same site, and so spreads nothing."""
    through = np.einsum("is,is,s->i", traffic.access, traffic.access, traffic.travellers / traffic.total**2)
    return np.asarray(traffic.pull**2 * through)


def discounts(years: int, rate: float) -> Floats:
    """What an amount in each of the years 1 to `years` is worth now."""
    if not 1 <= years <= MOST_YEARS:
        raise InputError(f"The horizon is {years} years. Give 1 to {MOST_YEARS}.")
    if not 0 <= rate < 1:
        raise InputError(f"The discount rate is {rate:g}. Give a proportion, such as 0.03 for 3% a year.")
    return np.asarray((1 + rate) ** -np.arange(1.0, years + 1))


class Outlook(NamedTuple):
    """What a surveillance plan needs to know of the invasion in one year."""

    invaded: Flags
    """Draws by sites."""
    p_invaded: Floats
    """From the first half of the draws alone, and with less noise than their mean."""
    known: Flags
    p_entry: Floats | None
    """For a pest that has not arrived, the chance that it enters at each site."""
    invaded_next: Flags
    """The same draws a year later."""


def outlook(
    source: Source,
    year: int,
    *,
    draws: int = 2000,
    allow_unconverged: bool = False,
    seed: int = 0,
    workers: Workers = None,
) -> Outlook:
    """Joint draws of the sites that are invaded by the end of `year`, whether or not they have been seen to be."""
    first, sites = source.records.until, source.landscape.n_sites
    if not first <= year <= first + MOST_YEARS:
        raise InputError(
            f"The year is {year}, but the spread model starts from {first}. Give that year or a later one."
        )
    if draws * sites > MOST_CELLS:
        raise InputError(f"{draws:,} draws of {sites:,} sites is past the limit. Use {MOST_CELLS // sites:,} or fewer.")
    run, invaded = Run(source, draws, allow_unconverged, seed, workers), np.empty((2, draws, sites), bool)
    totals, done = np.zeros((2, 2, sites)), 0
    for half, part in enumerate(run.halves):
        for rows, chances in run.stream(partial(_invaded_after, year - first), "Simulating spread", part):
            invaded[:, done : done + rows.shape[1]] = rows
            totals[half] += chances / len(part)
            done += rows.shape[1]
    already, later = totals[0]
    # Chances of entry are stated, so they are exact. A fit's own chances would draw on the second half too.
    entry = source.p_invaded if isinstance(source, Incursion) else None
    p_invaded = ((already if entry is None else entry) + later).clip(max=1)
    return Outlook(invaded[0], p_invaded, source.records.detected, entry, invaded[1])


def _invaded_after(years: int, draws: Iterator[Draw]) -> tuple[Flags, Floats]:
    futures = [simulate_years(draw.dynamics, draw.invaded, years + 1, luck=draw.luck) for draw in draws]
    chances = sum(np.array([future.year == 0, future.chance[:-1].sum(axis=0)]) for future in futures)
    return np.array([[future.year <= by for future in futures] for by in (years, years + 1)]), np.asarray(chances)
