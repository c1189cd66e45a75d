"""The likelihood of each bout, integrated over the densities on either side of its threshold, in logs."""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.polynomial import legendre

from propagule.arrays import Flags, Floats, Ints
from propagule.monitor.sequential.models import Model, Taylor
from propagule.monitor.sequential.samples import Samples

Bounds = tuple[float, float]

_SMALLEST_TAIL = 1e-250
_NODES, _TOLERANCE, _FAINT, _CHUNK = 15, 1e-5, 100, 512
_FIRST_EDGES = np.array([-12, -5, -3, -1.5, -0.7, 0.6, 1.2, 2, 3, 5, 12])
# In ln density or, for proportions, log-odds.
REACH_DOWN, TOP_OF_COUNTS, TOP_OF_PROPORTIONS = 45.0, 80.0, 35.0


def log_integrals(samples: Samples, cuts: Floats, model: Model, bounds: Bounds) -> Floats:
    """A row a bout: ln of the integral below its cut and above it. NaN if it diverges or the bout is empty.

    The likelihood is `Model.log_likelihood`, so that of an all-zero bout is 1 at density 0.
    """
    result = np.full((len(cuts), 2), np.nan)
    sizes = samples.by_bout(samples.size)
    wanted = (sizes > 0) & ~_diverges(samples, sizes, model, bounds[1])
    bouts, twin = _distinct(samples, sizes, cuts, wanted, model)
    if model.totals_suffice:
        result[bouts] = _closed_form(samples.totals[bouts], sizes[bouts], cuts[bouts], model, bounds)
    left = bouts[np.isnan(result[bouts, 0])]
    if len(left):
        count, size, owner = samples.count, samples.size, samples.bout
        if model.totals_suffice:
            count, size, owner = samples.totals, sizes, np.arange(len(cuts))
        starts = owner.searchsorted(np.arange(len(cuts) + 1))
        # Like bouts need like nodes.
        left = left[np.lexsort((samples.totals[left] / sizes[left], cuts[left]))]
        for first in range(0, len(left), _CHUNK):
            chunk = left[first : first + _CHUNK]
            lengths = starts[chunk + 1] - starts[chunk]
            local = np.arange(len(chunk)).repeat(lengths)
            rows = (starts[chunk + 1] - lengths.cumsum())[local] + np.arange(len(local))
            result[chunk] = _quadrature(count[rows], size[rows], local, cuts[chunk], model, bounds)
    result[wanted] = result[twin]
    return result


def _diverges(samples: Samples, sizes: Floats, model: Model, upper: float) -> Flags:
    """The likelihood falls as a power of the density, which must be steeper than 1 / density."""
    power: Floats = np.full(len(sizes), np.inf)
    if upper == math.inf and model.k is not None:
        if not callable(model.k):
            power = sizes * model.k
        elif isinstance(model.k, Taylor) and model.k.b >= 2:
            power = sizes / model.k.a if model.k.b == 2 else samples.by_bout(samples.count > 0) * (model.k.b - 2)
    return power <= 1 + 1e-12


def _distinct(samples: Samples, sizes: Floats, cuts: Floats, wanted: Flags, model: Model) -> tuple[Ints, Ints]:
    """One bout of each kind among those wanted, and the one that stands for each of them."""
    bouts = np.flatnonzero(wanted)
    if len(bouts) < 200:
        return bouts, bouts
    if model.totals_suffice:
        kind = _labels(samples.totals, sizes)
    else:
        # A sum of random 64-bit codes tells multisets apart.
        rows = _labels(samples.count, samples.size)
        kind = np.zeros(len(sizes), dtype=np.uint64)
        np.add.at(kind, samples.bout, np.random.default_rng(0).integers(2**64, size=rows.max() + 1, dtype="u8")[rows])
    labels = _labels(kind[bouts], cuts[bouts])
    chosen = np.empty(labels.max() + 1, dtype=int)
    chosen[labels] = bouts
    return chosen, chosen[labels]


def _labels(one: Floats | Ints, other: Floats) -> Ints:
    """Numbers from 0 for the distinct pairs."""
    first, second = (np.unique(values, return_inverse=True)[1] for values in (one, other))
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _closed_form(total: Floats, size: Floats, cuts: Floats, model: Model, bounds: Bounds) -> Floats:
    """By gamma and beta distribution functions. NaN where those underflow or do not apply."""
    from scipy import special

    edges, a = np.empty((3, len(cuts))), total + 1
    edges[0], edges[1], edges[2] = bounds[0], cuts, bounds[1]
    if model.family == "poisson":
        under, over = special.gammainc(a, size * edges), special.gammaincc(a, size * edges)
        scale = special.gammaln(a) - a * np.log(size)
    else:
        if model.proportion:
            b, scale = size - total + 1, 0
        else:
            k = float(model.clumping(1))
            b, scale = np.where(size * k > 1 + 1e-12, size * k - 1, np.nan), a * math.log(k)
            edges = np.divide(edges, edges + k, out=np.ones_like(edges), where=edges < math.inf)
        under, over = special.betainc(a, b, edges), special.betaincc(a, b, edges)
        scale = scale + special.betaln(a, b)
    # Differences of the smaller tail keep their digits.
    mass = np.where(under[1:] < 0.5, under[1:] - under[:-1], over[:-1] - over[1:])
    empty = cuts == bounds[0]
    usable = (empty | (mass[0] > _SMALLEST_TAIL)) & (mass[1] > _SMALLEST_TAIL)
    logs = np.log(np.maximum(mass, _SMALLEST_TAIL)) + scale
    logs[0, empty] = -np.inf
    return np.where(usable, logs, np.nan).T


@functools.cache
def _lobatto() -> tuple[Floats, Floats]:
    """Nodes on [0, 1], and weights that give the integral and the two highest Legendre coefficients.

    The nodes include both ends, so that a narrow peak at the edge of a panel is seen from both sides.
    """
    nodes = np.r_[-1, legendre.Legendre.basis(_NODES - 1).deriv().roots(), 1]
    return (nodes + 1) / 2, np.linalg.inv(legendre.legvander(nodes, _NODES - 1))[[0, -2, -1]].T.astype(float)


def _quadrature(count: Floats, size: Floats, owner: Ints, cuts: Floats, model: Model, bounds: Bounds) -> Floats:
    """Adaptive quadrature in ln density or log-odds, on panels that all the bouts share."""
    from scipy.special import expit, logit

    pairs, kind = np.unique(count + 1j * size, return_inverse=True)
    tally = np.bincount(owner * len(pairs) + kind, minlength=len(cuts) * len(pairs)).reshape(len(cuts), -1) * 1.0

    # With one size throughout, what depends only on the density is computed once a node.
    counts, sizes = pairs.real[:, None], size[:1] if (size == size[0]).all() else pairs.imag[:, None]

    def log_integrand(at: Floats) -> Floats:
        mean = expit(at) if model.proportion else np.exp(at)
        stretch = np.log(mean) + (np.log1p(-mean) if model.proportion else 0)
        return np.asarray(tally @ model.log_likelihood(counts, sizes, mean) + stretch)

    with np.errstate(divide="ignore"):
        scale = logit if model.proportion else np.log
        cut, (bottom, top) = scale(cuts), scale(np.array(bounds))
        kinks = scale(np.array(getattr(model.theta if model.proportion else model.k, "kinks", []), dtype=float))
    centre = cut.min() if cuts.min() > 0 else min(top, 0) - math.log(size.sum())
    bottom = max(bottom, centre - REACH_DOWN)
    end = min(top, TOP_OF_PROPORTIONS if model.proportion else TOP_OF_COUNTS)
    edges = np.unique(np.concatenate([[bottom, end], centre + _FIRST_EDGES, cut, kinks]).clip(bottom, end))
    left, width = edges[:-1], edges[1:] - edges[:-1]
    nodes, weights = _lobatto()
    done = np.full((len(cuts), 2), -np.inf)
    at_end = None
    while True:
        logs = log_integrand((left[:, None] + width[:, None] * nodes).ravel()).reshape(len(cuts), len(left), -1)
        at_end = logs[:, -1, -1] if at_end is None else at_end
        peak = logs.max(axis=2)
        sums = np.exp(logs - peak[..., None]) @ weights
        area = peak + np.log(sums[..., 0] * width)
        error = peak + np.log(np.abs(sums[..., 1:]).sum(axis=2) * width + 1e-300)
        above = left >= cut[:, None]
        whole = _add_by_side(done, area, above)
        rough = (error > np.where(above, whole[:, 1:], whole[:, :1]) + math.log(_TOLERANCE)).any(axis=0)
        rough &= width > 1e-12
        if not rough.any():
            done = whole
            break
        done = _add_by_side(done, area[:, ~rough], above[:, ~rough])
        left, width = (left[rough, None] + width[rough, None] * np.arange(4) / 4).ravel(), width[rough].repeat(4) / 4
    if top == math.inf and not model.proportion and (at_end > done[:, 1] - _FAINT).any():
        # What lies beyond the last panel falls off as a power of the density.
        before, last = log_integrand(np.array([end - 1, end])).T
        falls = before > last
        done[falls, 1] = np.logaddexp(done[falls, 1], last[falls] - np.log((before - last)[falls]))
        done[~falls] = np.nan
    return done


def _add_by_side(sums: Floats, logs: Floats, above: Flags) -> Floats:
    by_side = np.where(above[:, None] == [[False], [True]], logs[:, None], -np.inf)
    return np.logaddexp(sums, np.logaddexp.reduce(by_side, axis=2))
