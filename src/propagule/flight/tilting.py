"""Write log odds that add up along a tree as a TAN network with exactly those odds.

For any tree-shaped background Q(x), the joint P(x, no) = Q(x), P(x, yes) = Q(x) exp f(x) has log odds f(x) and is a
TAN. The background matters only when predictors are summed out, so it is chosen to make those sums right.
"""

from __future__ import annotations

import graphlib
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from propagule.arrays import Floats
from propagule.flight.hours import FLIGHT
from propagule.flight.nodes import flight_node, predictor_node
from propagule.flight.steps import Binned
from propagule.network import Network
from propagule.network.learning import normalised
from propagule.network.tan import NO_PARENT, PairCounts

BACK_OFF_HOURS = 10
PAIR_WEIGHT = 0.02
"""How much the fit to linked pairs counts beside the fit to single predictors."""
_STEPS = 80


def tilted_network(
    predictors: list[Binned], parents: list[int], log_odds: list[Floats], p: Floats, *, refine: bool = True
) -> Network:
    """`log_odds` holds a table a predictor, shaped (bins of its parent, own bins), that sum to f(x).

    `p` is the chance of flight in each training hour. Without `refine`, only complete hours can be predicted well.
    """
    tree = _Tree(parents, log_odds)
    singles, pairs = _wanted(predictors, parents, p)
    background = [np.log(normalised(pair[0])) for pair in pairs]
    if refine:
        background = _refined(tree, background, singles, pairs)
    prior, tables = tree.tables(tree.potentials(background))
    nodes = [flight_node(prior)]
    for each, parent, table in zip(predictors, parents, tables, strict=True):
        if parent == NO_PARENT:
            nodes.append(predictor_node(each.name, each.cuts, [FLIGHT], table[:, 0], each.levels))
        else:
            nodes.append(predictor_node(each.name, each.cuts, [FLIGHT, predictors[parent].name], table, each.levels))
    return Network(nodes)


def retilted(network: Network, shift: float, effects: dict[str, Floats]) -> Network:
    """The TAN whose log odds are those of `network`, plus the shift, plus the effect of each predictor's bin."""
    nodes, names = [network[name] for name in effects], list(effects)
    parents = [names.index(node.parents[1]) if len(node.parents) > 1 else NO_PARENT for node in nodes]
    logs = [np.log(np.asarray(node.table).reshape(2, -1, len(node.states)).clip(1e-300)) for node in nodes]
    logs[parents.index(NO_PARENT)] += (np.log(np.asarray(network[FLIGHT].table)) + np.array([0, shift]))[:, None, None]
    tree = _Tree(parents, [each[None] for each in effects.values()])
    prior, tables = tree.tables(tree.potentials(logs))
    pairs = zip(nodes, tables, strict=True)
    tilted = [replace(node, table=table.reshape(np.shape(np.asarray(node.table)))) for node, table in pairs]
    return Network([flight_node(prior), *tilted, *(node for node in network if node.name not in (FLIGHT, *names))])


class _Tree:
    """Passes over log potentials, one array a predictor, shaped (classes, bins of its parent, own bins)."""

    def __init__(self, parents: list[int], log_odds: list[Floats]) -> None:
        self.parents = parents
        self._tilts = [np.array([np.zeros_like(f), f]) for f in log_odds]
        sorter = graphlib.TopologicalSorter({child: [parent] for child, parent in enumerate(parents)})
        self._root_first = list(sorter.static_order())[1:]

    def potentials(self, background: list[Floats]) -> list[Floats]:
        return [q + tilt for q, tilt in zip(background, self._tilts, strict=True)]

    def tables(self, potentials: list[Floats]) -> tuple[Floats, list[Floats]]:
        """The class prior and the conditional tables, by normalising from the leaves up."""
        tables = list(potentials)
        for child in reversed(self._root_first):
            peak = tables[child].max(axis=2, keepdims=True)
            weights = np.exp(tables[child] - peak)
            sums = weights.sum(axis=2, keepdims=True)
            tables[child], passed_up = weights / sums, (np.log(sums) + peak)[:, :, 0]
            if (parent := self.parents[child]) != NO_PARENT:
                tables[parent] = tables[parent] + passed_up[:, None, :]
        return normalised(np.exp(passed_up[:, 0] - passed_up.max())), tables

    def pair_shares(self, potentials: list[Floats]) -> list[Floats]:
        """P(class, parent's bin, own bin) for each predictor."""
        prior, shares = self.tables(potentials)
        for child in self._root_first:
            parent = self.parents[child]
            above = prior[:, None] if parent == NO_PARENT else shares[parent].sum(axis=1)
            shares[child] = shares[child] * above[:, :, None]
        return shares


def _wanted(predictors: list[Binned], parents: list[int], p: Floats) -> tuple[list[Floats], list[Floats]]:
    """The shares of each class by bin, and by linked pair of bins, that the model implies over the real hours."""
    codes, sizes = np.array([each.codes for each in predictors]), [each.size for each in predictors]
    by_class = [PairCounts(codes, sizes, np.zeros(len(p), dtype=bool), 1, weights) for weights in (1 - p, p)]
    rates = np.array([1 - p.mean(), p.mean()])[:, None, None]
    singles, pairs = [], []
    for child, parent in enumerate(parents):
        alone, both = (np.concatenate([each.family(child, up) for each in by_class]) for up in (NO_PARENT, parent))
        singles.append(rates * normalised(alone + 0.5 * rates))
        both += BACK_OFF_HOURS * singles[-1]
        pairs.append(rates * both / both.sum(axis=(1, 2), keepdims=True))
    return singles, pairs


def _refined(tree: _Tree, start: list[Floats], singles: list[Floats], pairs: list[Floats]) -> list[Floats]:
    """The background under which each predictor alone, and then each linked pair, has the wanted shares.

    A tree fitted to the hours without flight misses most of how predictors go together, and so misjudges the chance
    of flight given one of them. This maximises the sum of the likelihoods of those margins.
    """
    # In units of each cell's standard error, or the search would neglect rare cells.
    scale = np.concatenate([1 / np.sqrt(pair.sum(axis=0).ravel() + 0.1 / pair[0].size) for pair in pairs])
    ends = np.cumsum([q.size for q in start])[:-1]

    def background(change: Floats) -> list[Floats]:
        return [q + piece.reshape(q.shape) for q, piece in zip(start, np.split(scale * change, ends), strict=True)]

    def loss_and_gradient(change: Floats) -> tuple[float, Floats]:
        potentials = tree.potentials(background(change))
        shares = tree.pair_shares(potentials)
        loss, pulls = 0.0, []
        for share, single, pair in zip(shares, singles, pairs, strict=True):
            alone, together = share.sum(axis=1, keepdims=True) + 1e-12, share + 1e-12
            loss -= np.vdot(single, np.log(alone)) + PAIR_WEIGHT * np.vdot(pair, np.log(together))
            pulls.append(single / alone + PAIR_WEIGHT * pair / together)
        # The gradient is each cell's covariance with the pulls: how its share moves when nudged along them.
        nudge = 1e-4 / max(pull.max() for pull in pulls)
        moved = tree.pair_shares([each + nudge * pull for each, pull in zip(potentials, pulls, strict=True)])
        slopes = [(share - after).sum(axis=0).ravel() for share, after in zip(shares, moved, strict=True)]
        return float(loss), scale * np.concatenate(slopes) / nudge

    options = {"maxiter": _STEPS, "ftol": 0, "gtol": 1e-7}
    return background(minimize(loss_and_gradient, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options).x)
