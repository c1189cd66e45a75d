"""The method of Pawson, Marcot and Woodberry (2017): MDL bins, one of three structures, and tables by EM."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from propagule.arrays import Flags, Floats, Ints, chance
from propagule.flight.hours import FLIGHT, Hours
from propagule.flight.nodes import flight_node, level_cuts, p_flight, predictor_node
from propagule.network import Network, Node, learn_structure, learn_tables
from propagule.network.discretise import ClassCounts
from propagule.network.evidence import Evidence
from propagule.network.node import bin_codes
from propagule.network.tan import NO_PARENT, PairCounts, spanning_tree


@dataclass(frozen=True)
class BaseRate:
    """The same probability for every hour: what any model has to beat."""

    hours: Hours

    def network(self) -> Network:
        rate = self._rate(np.ones(len(self.hours), dtype=bool))
        return Network([flight_node(np.array([1 - rate, rate]))])

    def held_out(self, test: Flags) -> Floats:
        return np.full(np.count_nonzero(test), self._rate(~test))

    def _rate(self, train: Flags) -> float:
        return float((np.count_nonzero(self.hours.flew & train) + 0.5) / (np.count_nonzero(train) + 1))


@dataclass(frozen=True)
class _Structure:
    """The predictors that earned a cut, binned in every hour, with their tree."""

    names: list[str]
    cuts: list[Floats]
    codes: Ints
    pairs: PairCounts
    parents: list[int]


class Published:
    """Naive Bayes, TAN or the causal search. Tables are (n + pseudo_count) / row total, as in Weka when it is 0.5."""

    def __init__(self, hours: Hours, method: str, *, pseudo_count: float, root: str | None, seed: int) -> None:
        self.hours, self.method, self.pseudo_count, self.root, self.seed = hours, method, pseudo_count, root, seed
        self._labels = hours.flew.astype(np.int16)
        self._counts = [ClassCounts(values, self._labels, 2) for values in hours.values]

    def network(self) -> Network:
        return self._network(self._structure(None), np.ones(len(self.hours)))

    def held_out(self, test: Flags) -> Floats:
        rows = np.flatnonzero(test)
        structure = self._structure(rows)
        if self.method == "causal" or self.hours.categories or structure.codes.min(initial=0) < 0:
            network = self._network(structure, (~test).astype(float))
            return p_flight(network, self.hours.predictors, self.hours.held_out_values(test), len(rows))
        # With nothing to sum out, a prediction is one look-up a predictor, which is quicker than planning.
        flights = np.count_nonzero(self.hours.flew & ~test) + self.pseudo_count
        log_odds = structure.pairs.log_odds(structure.parents, self.pseudo_count, structure.codes, rows)
        log_odds += np.log(flights / (len(test) - len(rows) + 2 * self.pseudo_count - flights))
        return chance(log_odds)

    def _structure(self, test: Ints | None) -> _Structure:
        codes, weights = np.empty(self.hours.values.shape, dtype=np.int16), np.ones(len(self.hours))
        if test is None:
            all_cuts = [counts.cuts() for counts in self._counts]
            for values, each, into in zip(self.hours.values, all_cuts, codes, strict=True):
                into[:] = bin_codes(values, each, closed="upper")
        else:
            all_cuts = [counts.fold_cuts(test, into) for counts, into in zip(self._counts, codes, strict=True)]
            weights[test] = 0
        for name, levels in self.hours.categories.items():
            row = self.hours.predictors.index(name)
            all_cuts[row] = level_cuts(levels)
            codes[row] = bin_codes(self.hours.values[row], all_cuts[row], closed="upper")
        kept = [i for i, cuts in enumerate(all_cuts) if len(cuts)]
        names, cuts, codes = [self.hours.predictors[i] for i in kept], [all_cuts[i] for i in kept], codes[kept]
        pairs = PairCounts(codes, [len(each) + 1 for each in cuts], self._labels, 2, weights)
        parents = [NO_PARENT] * len(kept)
        if self.method == "tan" and kept:
            root = names.index(self.root) if self.root in names else 0
            parents = spanning_tree(pairs.conditional_information(), root)
        return _Structure(names, cuts, codes, pairs, parents)

    def _network(self, structure: _Structure, weights: Floats) -> Network:
        names, levels = structure.names, self.hours.categories
        nodes = [
            predictor_node(
                name, cuts, [FLIGHT] if parent == NO_PARENT else [FLIGHT, names[parent]], levels=levels.get(name, ())
            )
            for name, cuts, parent in zip(names, structure.cuts, structure.parents, strict=True)
        ]
        cases = Evidence(len(weights), {FLIGHT: self._labels, **dict(zip(names, structure.codes, strict=True))})
        unlearnt = Network([flight_node(), *nodes])
        if self.method == "causal" and nodes:
            found = learn_structure(cases, nodes=unlearnt, weights=weights, probabilities=False, seed=self.seed).network
            # A node with no path to flight would only make users supply its column.
            unlearnt = Network(replace(unlearnt[node.name], parents=node.parents) for node in _linked_to_flight(found))
            cases = Evidence(cases.rows, {name: cases.codes[name] for name in unlearnt.nodes})
        return learn_tables(unlearnt, cases, weights=weights, pseudo_counts=self.pseudo_count).network


def _linked_to_flight(network: Network) -> list[Node]:
    linked = {FLIGHT}
    for _ in network:
        linked |= {name for link in network.links if not linked.isdisjoint(link) for name in link}
    return [node for node in network if node.name in linked]
