"""A plan's rule as tables of plain numbers, for a program that has only arithmetic, such as a page on a phone."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from propagule.arrays import Floats, chance, log_odds_of
from propagule.monitor.sequential.evidence import Evidence, TimedEvidence
from propagule.monitor.sequential.integrals import REACH_DOWN, TOP_OF_COUNTS, TOP_OF_PROPORTIONS
from propagule.monitor.sequential.plan import Plan
from propagule.monitor.sequential.samples import Samples
from propagule.monitor.sequential.stbp import Stbp
from propagule.monitor.sequential.stops import SeasonNumbers, StopLines, StopNumbers

ENDLESS = 1e300
"""Stands for infinity, which JSON cannot hold."""
_NODES_A_PANEL, _SMALL = 8, 12
# Panels widen from each threshold, so the likelihood of a bout of any size is resolved where it could tip a decision.
_STEPS = np.r_[0, 1e-5 * 2.0 ** np.arange(15), np.arange(0.25, 2, 0.25), np.arange(2, 14, 0.5), np.arange(14, 130, 2)]


def portable_rule(plan: Plan) -> dict[str, Any]:
    """The `kind` of the rule, and its tables. Each is the stored rule of docs/formats.md, but for STBP's."""
    rule = plan.rule
    if isinstance(rule, Stbp):
        return _stbp(plan, rule)
    if isinstance(rule, Evidence):
        return {"kind": "evidence", "evidence": _evidence(rule)}
    table = {"units": _plain(rule.units), "below": _plain(rule.below), "above": _plain(rule.above)}
    if isinstance(rule, SeasonNumbers):
        fallback = {"evidence": _evidence(rule.fallback), "fallbackBounds": _plain(rule.fallback_bounds)}
        return {"kind": "season", **table, "points": _plain(rule.points), **fallback}
    assert isinstance(rule, StopNumbers)
    return {"kind": "lines" if isinstance(rule, StopLines) else "numbers", **table}


def _plain(numbers: ArrayLike) -> Any:
    return np.clip(numbers, -ENDLESS, ENDLESS).tolist()


def _evidence(rule: Evidence) -> dict[str, Any]:
    timed, sides = isinstance(rule, TimedEvidence), (rule.below, rule.above)
    return {
        "sides": [{"perCount": _plain(side.per_count), "perUnit": _plain(side.per_unit)} for side in sides],
        "bounds": [side.bound for side in sides],
        "start": _plain(np.log(rule.shares) if isinstance(rule, TimedEvidence) else 0 * rule.above.per_count[0]),
        "timed": timed,
    }


def _stbp(plan: Plan, rule: Stbp) -> dict[str, Any]:
    """Under Taylor's law a bout's evidence depends on each of its counts, so no table of totals can hold it.

    What is tabled is a quadrature: a bout's integral is the sum over nodes of exp(log likelihood + log weight).
    Where the densities have no end, two last nodes without weight, one apart, show how fast the tail falls.
    """
    model = plan.model
    nodes, weights = legendre.leggauss(_NODES_A_PANEL)
    edges = _panel_edges(plan, rule)
    width = np.diff(edges)[:, None]
    at, log_weight = (edges[:-1, None] + width * (nodes + 1) / 2).ravel(), np.log(width * weights / 2).ravel()
    if endless := rule.bounds(model)[1] == math.inf:
        at, log_weight = np.r_[at, edges[-1] - 1, edges[-1]], np.r_[log_weight, 0, 0]
    mean = chance(at) if model.proportion else np.exp(at)
    stretch = np.log(mean) + (np.log1p(-mean) if model.proportion else 0)
    return {
        "kind": "stbp",
        "hypothesis": rule.hypothesis,
        "prior": _plain(log_odds_of(rule.prior)),
        "criteria": _plain(rule.criteria),
        "limit": _plain(rule.limit),
        "means": _plain(mean),
        "clumping": _plain(model.clumping(mean)),
        "logWeights": _plain(log_weight + stretch),
        "endless": endless,
        "firstAbove": mean[: len(width) * _NODES_A_PANEL].searchsorted(plan.threshold).tolist(),
        "smallBouts": [_small_bouts(plan, rule, threshold) for threshold in plan.threshold.tolist()],
    }


def _small_bouts(plan: Plan, rule: Stbp, threshold: float) -> dict[str, float]:
    """Log Bayes factors by "total/size". Such bouts can land exactly on a criterion, so need every digit."""
    if not plan.model.totals_suffice:
        return {}
    sizes = sorted({*range(1, _SMALL + 1), plan.bout_size})
    pairs = [(total, size) for size in sizes for total in range(_SMALL + 1) if total <= size * plan.model.ceiling]
    samples = Samples.from_bouts([[pair] for pair in pairs], plan.model)
    factors = rule.log_bayes_factors(samples, plan.model, np.full(len(pairs), threshold)).tolist()
    return {f"{total}/{size}": f for (total, size), f in zip(pairs, factors, strict=True) if math.isfinite(f)}


def _panel_edges(plan: Plan, rule: Stbp) -> Floats:
    """In ln density or, for proportions, log-odds. No panel spans a threshold, or a kink in the clumping."""
    model = plan.model

    def scaled(densities: ArrayLike) -> Floats:
        values = np.asarray(densities, dtype=float)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(values) - (np.log1p(-values) if model.proportion else 0))

    bottom, top = scaled(rule.bounds(model))
    cuts = np.array([min(top, 0) - math.log(plan.bout_size)]) if plan.absence else np.unique(scaled(plan.threshold))
    between = np.r_[-np.inf, (cuts[1:] + cuts[:-1]) / 2, np.inf]
    around = (cuts[:, None] + np.r_[-_STEPS, _STEPS]).clip(between[:-1, None], between[1:, None])
    kinks = scaled(getattr(model.theta if model.proportion else model.k, "kinks", []))
    ends = max(bottom, cuts[0] - REACH_DOWN), min(top, TOP_OF_PROPORTIONS if model.proportion else TOP_OF_COUNTS)
    return np.unique(np.r_[around.ravel(), kinks, ends].clip(*ends))
