"""A ranking method, set up to be run again on altered records."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from propagule import progress
from propagule.arrays import Flags, Floats, Ints
from propagule.errors import InputError
from propagule.parallel import Workers, run_jobs
from propagule.rank.clusters import fits_of
from propagule.rank.hazard import NO_COVARIATES, Covariates, Hazard, fit_hazard
from propagule.rank.methods import PUBLISHED, USUAL, MatrixMethod, Method, Published, Tuning, score_matrix
from propagule.rank.presence import Presence
from propagule.rank.profiles import Map, Partition, fit_kmeans
from propagule.rank.profiles.kmeans import CLUSTERS, starting_centres
from propagule.rank.ranking import default_method, pooled_targets

Job = TypeVar("Job")
Answer = TypeVar("Answer")


class Fit(NamedTuple):
    """The scores of all species in one region."""

    scores: Floats
    cluster: Hashable = None
    """The region's node on the first map, or the regions in its cluster; None for a method without clusters."""


@dataclass(frozen=True, eq=False)
class Ranker:
    """A method, the records and the target. `refit` scores rows of other records of the same species, as one."""

    presence: Presence
    rows: Ints
    """The target's row or, for a set ranked by a published method, those of its members."""
    region: str
    method: Method
    refit: Callable[[Presence, Ints], Fit]

    @cached_property
    def original(self) -> Fit:
        return self.refit(self.presence, self.rows)

    @property
    def has(self) -> Flags:
        """Whether the target has each species."""
        return np.asarray(self.presence.present[self.rows].any(axis=0))

    @cached_property
    def candidates(self) -> Ints:
        """The columns of the species on the target's list."""
        return np.flatnonzero(self.presence.candidates[self.rows].all(axis=0))

    @property
    def scores(self) -> Floats:
        """The original scores of the candidates."""
        return self.original.scores[self.candidates]


def ranker(
    presence: Presence,
    target: int | Sequence[int],
    method: Method | None = None,
    *,
    together: str | None = None,
    covariates: Covariates = NO_COVARIATES,
    hazard: Hazard | None = None,
    tuning: Tuning = USUAL,
    seed: int = 0,
) -> Ranker:
    """Set up the checks of one region's list. Every refit keeps the same settings and random start.

    The arrival hazard keeps its coefficients, and works out its predictors from the altered records.

    Parameters
    ----------
    target
        A row. Several are one set, as in `rank_species`, which is called `together` or by its members' names.
    method
        By default, the one that `rank_species` would choose.
    hazard
        The model to check, if it is already fitted.
    """
    members = np.atleast_1d(target).tolist()
    names = sorted(presence.regions[row] for row in members)
    together = together or (" + ".join(names) if len(names) > 1 else None)
    pooled, (row,) = pooled_targets(presence, members, together)
    if len(pooled.regions) < 3:
        raise InputError("The records have too few regions to check a list. Give 3 or more.")
    if not pooled.candidates[row].any():
        raise InputError(f"{pooled.regions[row]} lacks none of the species, so it has no list to check.")
    refit: Callable[[Presence, Ints], Fit]
    method = method or default_method(pooled, [row])
    if method == "hazard":
        covariates = covariates.pooled(names, together) if together else covariates
        refit = partial(_hazard, hazard or fit_hazard(pooled, covariates=covariates, seed=seed))
    elif method == "blend" or method == "prevalence":
        refit = partial(_unclustered, method)
    elif method == "kmeans":
        refit = partial(_kmeans, starting_centres(presence.present, tuning.clusters or CLUSTERS, seed))
    else:
        refit = partial(_published, method, tuning, seed)
    records, rows = (presence, members) if method in PUBLISHED else (pooled, [row])
    return Ranker(records, np.array(rows), pooled.regions[row], method, refit)


def _hazard(hazard: Hazard, presence: Presence, targets: Ints) -> Fit:
    """A species that is left with no record anywhere cannot be ranked, and goes last."""
    kept, rows, columns = presence.keeping(np.ones(len(presence.years), dtype=bool))
    scores = np.zeros(len(presence.species))
    if targets[0] in rows:
        scores[columns] = hazard.chances(kept, rows.searchsorted(targets).tolist())[0]
    return Fit(scores)


def _unclustered(method: MatrixMethod, presence: Presence, rows: Ints) -> Fit:
    return Fit(score_matrix(presence.present, method, targets=rows.tolist())[0])


def _kmeans(start: Floats, presence: Presence, rows: Ints) -> Fit:
    return _read(fit_kmeans(presence.present, start=start), rows)


def _read(fit: Partition, rows: Ints) -> Fit:
    homes = fit.labels[rows]
    place = homes if isinstance(fit, Map) else fit.labels == homes[:, None]
    return Fit(fit.centres[homes].mean(axis=0), place.tobytes())


def _published(method: Published, tuning: Tuning, seed: int, presence: Presence, rows: Ints) -> Fit:
    fits = [_read(fit, rows) for fit in fits_of(presence.present, method, tuning, seed, workers=1)]
    return Fit(np.mean([fit.scores for fit in fits], axis=0), fits[0].cluster)


def run_refits(work: Callable[[Job], Answer], jobs: Sequence[Job], workers: Workers, label: str) -> list[Answer]:
    """Run jobs under one progress bar, without the bars of the fits inside them."""

    def quietly(job: Job) -> Answer:
        with progress.shown_on(None):
            try:
                return work(job)
            except InputError as error:
                raise InputError(f"{label} left records that the method cannot use. {error}") from None

    return run_jobs(quietly, jobs, workers=workers, label=label, holds_gil=True)
