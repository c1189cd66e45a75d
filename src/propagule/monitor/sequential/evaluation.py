"""How a plan behaves at each true density: its operating characteristic and its number of samples."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from propagule.arrays import Floats, log_odds_of
from propagule.errors import InputError
from propagule.monitor.sequential.evidence import Evidence
from propagule.monitor.sequential.models import MOST_TOTALS, Model
from propagule.monitor.sequential.samples import ABOVE, BELOW, CONTINUE, Samples
from propagule.monitor.sequential.stbp import Stbp, divergence
from propagule.monitor.sequential.stops import SeasonNumbers, exits
from propagule.monitor.sequential.totals import Pmf
from propagule.monitor.sequential.truths import Totals, Truth, mistimed, modelled, resampled
from propagule.monitor.sequential.tuning import in_cells
from propagule.monitor.sequential.walk import Step, walk_exits
from propagule.result import Result
from propagule.text import counted

if TYPE_CHECKING:
    import polars as pl

    from propagule.monitor.sequential.plan import Plan

How = Literal["exact", "grid", "simulated"]
_USUAL_RUNS = 4000
_WIDEST_EXACT_DEVIATION, _CELLS_PER_DEVIATION = 3000, 600
_MOST_ROWS_SIMULATED, _MOST_WALKS = 1_000_000, 64


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """Each array has a value for each true density. Undecided fields count with all the units that they took."""

    plan: Plan
    densities: Floats
    """Along a trajectory, multiples of it."""
    p_above: Floats
    p_below: Floats
    mean_units: Floats
    median_units: Floats
    units_90: Floats
    """Nine fields in ten take no more."""
    how: How
    runs: int
    """Simulated fields a density, or 0."""
    groups: Sequence[Any] | None = None
    """When counts were resampled, the group behind each density."""

    @property
    def p_undecided(self) -> Floats:
        return np.asarray((1 - self.p_above - self.p_below).round(8).clip(0) + 0.0)

    def headline(self) -> str:
        return (
            f"Over {counted(len(self.densities), 'true density', 'true densities')}, the plan takes from "
            f"{self.mean_units.min():,.1f} to {self.mean_units.max():,.1f} units on average."
        )

    def to_frame(self) -> pl.DataFrame:
        import polars as pl

        names = ("p_above", "p_below", "p_undecided", "mean_units", "median_units", "units_90")
        keys = {} if self.groups is None else {"group": list(self.groups)}
        keys["multiple" if self.plan.seasonal else "density"] = self.densities.tolist()
        return pl.DataFrame(keys | {name: getattr(self, name) for name in names})


def evaluate(
    plan: Plan,
    densities: ArrayLike | None = None,
    *,
    truth: Model | None = None,
    dispersion_sd: float = 0.0,
    runs: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """The chance of each decision, and the units taken, at each true density.

    Parameters
    ----------
    densities
        By default, a range about the threshold. For a trajectory, give multiples of it, or whole paths as rows. If the
        plan allows for timing error, each field follows its path early or late.
    truth
        How the counts really scatter, if not as the plan assumes.
    dispersion_sd
        The standard deviation of ln variance between fields, such as the scatter about Taylor's law.
    runs, seed
        For the few plans that must be simulated: by default 4,000 fields a density, or fewer if bouts are large.

    Notes
    -----
    Stop numbers are evaluated exactly, by convolution; so are SPRT and the e-process under one threshold. Totals in
    the many thousands, STBP and the trajectory SPRT are carried on a fine grid. What depends on more than one running
    sum is simulated, such as STBP under Taylor's law with several units a bout.
    """
    points = _usual_densities(plan) if densities is None else np.array(densities, dtype=float, ndmin=1)
    if points.ndim == 2 and points.shape[1] == len(plan.threshold):
        paths, points = points, points.sum(axis=1) / (plan.threshold.sum() if plan.seasonal else 1)
    elif points.ndim == 1 and len(points):
        paths = points[:, None] * (plan.threshold if plan.seasonal else 1)
    else:
        raise InputError("Give the densities as a list or, for a trajectory, as paths with one value for each bout.")
    truth = truth or plan.model
    if (truth.proportion, truth.items) != (plan.model.proportion, plan.model.items):
        raise InputError(
            "The true model must count what the plan counts: individuals, or infested items in like units."
        )
    if (bad := ~((paths >= 0) & (paths <= truth.ceiling) & np.isfinite(paths))).any():
        kind = "proportions from 0 to 1, such as 0.15 for 15%" if truth.proportion else "densities from 0 up"
        raise InputError(f"A true density of {paths[bad][0]:g} is not possible. Give {kind}.")
    if not 0 <= dispersion_sd <= 1.5:
        raise InputError(f"dispersion_sd is {dispersion_sd:g}. Give the scatter of ln variance, from 0 to 1.5.")
    along = functools.partial(mistimed, timing=plan.timing) if plan.timing else modelled
    return _evaluation(plan, points, [along(truth, path, dispersion_sd) for path in paths], runs, seed)


def resample(
    plan: Plan, counts: ArrayLike, groups: ArrayLike | None = None, *, runs: int | None = None, seed: int = 0
) -> Evaluation:
    """Evaluate a plan on units drawn with replacement from real counts, which assumes no distribution.

    Each group, such as a field on one day, is a population whose true density is its own mean.
    """
    if plan.seasonal:
        raise InputError(
            "Resampling tests a plan at one density at a time, so it needs one threshold, not a trajectory."
        )
    values = np.array(counts, dtype=float, ndmin=1)
    labels = np.full(len(values), "all") if groups is None else np.asarray(groups)
    if values.ndim > 1 or labels.shape != values.shape or np.isnan(values).all():
        raise InputError("Give the counts as one flat list and, if they are grouped, one group label for each count.")
    Samples.from_bouts([values], plan.model).check(plan.model)
    if np.nanmax(values) > MOST_TOTALS:
        raise InputError(f"A count of {np.nanmax(values):g} is past the limit for resampling, {MOST_TOTALS:,}.")
    names, member = np.unique(labels[~np.isnan(values)], return_inverse=True)
    parts = np.split(values[~np.isnan(values)][np.argsort(member)], np.bincount(member).cumsum()[:-1])
    means = np.array([part.mean() for part in parts]) / plan.model.items
    order = np.argsort(means)
    return _evaluation(plan, means[order], [resampled(parts[i]) for i in order], runs, seed, names[order].tolist())


def zero_drift(plan: Plan) -> float | None:
    """The true density at which STBP's log-odds drift neither up nor down: the threshold that it really tests."""
    if not isinstance(plan.rule, Stbp) or plan.seasonal or plan.absence or not _walks(plan):
        return None
    threshold = plan.threshold[0]
    densities = np.linspace(0, min(2 * threshold, plan.model.ceiling), 81)
    sizes, odds = _step(plan, [modelled(plan.model, np.array([each])).kinds[0] for each in densities], 0)
    drift = plan.rule.sign * (odds @ sizes)
    return float(np.interp(0, drift, densities)) if drift[-1] > 0 else None


def _usual_densities(plan: Plan) -> Floats:
    if plan.absence:
        return np.asarray(np.r_[0, np.geomspace(0.01, 5, 16) / (plan.bout_size * plan.model.items + 5)])
    low, centre, high = (each.sum() for each in (plan.low, plan.threshold, plan.high))
    steps = np.array([0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3])
    points = np.r_[centre - (centre - low) * steps[::-1], centre, centre + (high - centre) * steps]
    points = (points / (centre if plan.seasonal else 1)).round(12)
    return np.asarray(
        points[(points >= 0) & (points * (plan.threshold.max() if plan.seasonal else 1) <= plan.model.ceiling)]
    )


def _evaluation(
    plan: Plan, densities: Floats, truths: list[Truth], runs: int | None, seed: int, groups: list[Any] | None = None
) -> Evaluation:
    checks = plan.checks
    how: How
    if plan.stop_numbers is not None or _walks(plan):
        truths = [truth.independent_bouts() for truth in truths]
        kinds = [kind for truth in truths for kind in truth.kinds]
        if plan.stop_numbers is None:
            batches = range(0, len(kinds), _MOST_WALKS)
            chances = np.concatenate([_walk(plan, kinds[i : i + _MOST_WALKS]) for i in batches], axis=1)
        else:
            chances = np.stack([_table_exits(plan, kind) for kind in kinds], axis=1)
        shares = np.concatenate([truth.shares for truth in truths])
        starts = np.cumsum([0, *(len(truth.kinds) for truth in truths[:-1])])
        below, above = np.add.reduceat(chances * shares[:, None], starts, axis=1).clip(0, 1)
        exact = plan.absence or (plan.stop_numbers is not None and _grid(plan) == 1)
        how, runs = "exact" if exact else "grid", 0
    else:
        if runs is None:
            runs = max(min(_USUAL_RUNS, 100_000 // _rows_a_bout(plan)), 100)
        if runs < 100:
            raise InputError(f"runs is {runs}. Simulate at least 100 fields.")
        below, above = np.stack([_simulate(plan, truth, runs, seed) for truth in truths], axis=1)
        how = "simulated"
    done = (below + above).cumsum(axis=1)
    done[:, -1] = 1
    median, most = (checks[(done >= share).argmax(axis=1)] for share in (0.5, 0.9))
    mean = np.diff(done, prepend=0, axis=1) @ checks
    chance_above, chance_below = above.sum(axis=1).clip(0, 1), below.sum(axis=1).clip(0, 1)
    return Evaluation(plan, densities, chance_above, chance_below, mean, median, most, how, runs, groups)


def _points(plan: Plan) -> Floats:
    return plan.rule.points if isinstance(plan.rule, SeasonNumbers) else np.ones(len(plan.checks))


def _grid(plan: Plan) -> int:
    variance = np.diff(plan.checks, prepend=0) * plan.model.variance(plan.threshold) * _points(plan) ** 2
    deviation = math.sqrt(variance.sum())
    return 1 if deviation < _WIDEST_EXACT_DEVIATION else 2 * int(deviation / _CELLS_PER_DEVIATION / 2) + 1


def _table_exits(plan: Plan, kind: Totals) -> Floats:
    assert plan.stop_numbers is not None
    grid = _grid(plan)

    @functools.cache
    def step(slot: int, units: float, points: float) -> Pmf:
        return kind(slot, int(units), points / grid)

    slots = np.arange(len(plan.checks)) * plan.seasonal
    steps = map(step, slots.tolist(), np.diff(plan.checks, prepend=0).tolist(), _points(plan).tolist())
    return np.array(exits(steps, *in_cells(plan.stop_numbers, grid)))


def _walks(plan: Plan) -> bool:
    """Whether the plan follows one sum, with steps that depend on bout totals alone."""
    if isinstance(plan.rule, Stbp):
        bounded = plan.rule.lower > 0 and plan.rule.upper < 1 and not plan.rule.clamp_binds
        return bounded and (plan.absence or plan.model.totals_suffice or plan.bout_size == 1)
    return isinstance(plan.rule, Evidence) and plan.rule.one_ratio


def _step(plan: Plan, kinds: Sequence[Totals], slot: int) -> Step:
    pmfs = [kind(slot, plan.bout_size, 1) for kind in kinds]
    totals = np.unique(np.concatenate([pmf.values for pmf in pmfs]))
    odds = np.zeros((len(pmfs), len(totals)))
    for row, pmf in zip(odds, pmfs, strict=True):
        row[totals.searchsorted(pmf.start) :][: len(pmf.mass)] = pmf.mass
    if isinstance(plan.rule, Evidence):
        side = plan.rule.above
        return side.per_count[slot, 0] * totals - side.per_unit[slot, 0] * plan.bout_size, odds
    assert isinstance(plan.rule, Stbp)
    if plan.absence:
        # Only whether anything was found matters.
        found = odds[:, totals > 0].sum(axis=1)
        counts, odds = np.eye(2, plan.bout_size, -1)[:, None], np.c_[odds[:, totals == 0].sum(axis=1), found]
    else:
        counts = totals[:, None, None] * 1.0
    samples = _samples(plan, counts)
    sizes = plan.rule.log_bayes_factors(samples, plan.model, np.full(len(counts), plan.threshold[slot]))
    if np.isnan(sizes).any():
        raise divergence(f"Bouts of {plan.bout_size}")
    return sizes, odds


def _walk(plan: Plan, kinds: Sequence[Totals]) -> Floats:
    steps = functools.lru_cache(1)(lambda slot: _step(plan, kinds, slot))
    rule = plan.rule
    if isinstance(rule, Stbp):
        start = min(max(log_odds_of(rule.prior), -rule.limit, -1e300), rule.limit, 1e300)
        limits, sign = (start, *rule.criteria), rule.sign
    else:
        assert isinstance(rule, Evidence)
        limits, sign = (0, -rule.below.bound, rule.above.bound), 1
    return walk_exits(lambda bout: steps(bout * plan.seasonal), len(plan.checks), *limits)[::sign]


def _samples(plan: Plan, counts: Floats) -> Samples:
    """From counts by field, bout and row, where the rows of a bout share its units equally."""
    fields, bouts, rows = counts.shape
    size = np.full(counts.size, plan.bout_size * plan.model.items / rows)
    field, slot = np.divmod(np.arange(fields * bouts), bouts)
    place = f"Bouts of {plan.bout_size}"
    return Samples(counts.ravel(), size, np.arange(counts.size) // rows, field, slot, fields, lambda _: place)


def _rows_a_bout(plan: Plan) -> int:
    """One total, unless the rule reads each unit's count."""
    by_unit = plan.model.clustered or (isinstance(plan.rule, Stbp) and not plan.model.totals_suffice)
    return plan.bout_size if by_unit else 1


def _simulate(plan: Plan, truth: Truth, runs: int, seed: int) -> Floats:
    """The shares of runs that stop below and above at each bout. Only open runs are lengthened."""
    rng, bouts = np.random.default_rng(seed), len(plan.checks)
    rows = _rows_a_bout(plan)
    batch = max(_MOST_ROWS_SIMULATED // (rows * min(bouts, 16)), 1)
    stops = np.zeros((2, bouts))
    for first in range(0, runs, batch):
        kind = truth.draw_kinds(rng, min(batch, runs - first))
        counts = np.empty((len(kind), 0, rows))
        while len(kind) and (done := counts.shape[1]) < bouts:
            slots = np.arange(done, min(3 * done + 2, bouts)) * plan.seasonal
            more = [truth.draw(rng, kind, slot, rows, plan.bout_size // rows) for slot in slots.tolist()]
            counts = np.concatenate([counts, np.stack(more, axis=1)], axis=1)
            course = plan.run(_samples(plan, counts))
            last = course.bouts.reshape(len(kind), -1).sum(axis=1) - 1
            stops += [np.bincount(last[course.verdict == verdict], minlength=bouts) for verdict in (BELOW, ABOVE)]
            kind, counts = kind[course.verdict == CONTINUE], counts[course.verdict == CONTINUE]
    return stops / runs
