"""MML causal discovery, on the model of CaMML (Wallace and Korb 1999; O'Donnell 2010).

A model is an order of the variables with arcs that point forward. Each pair of variables is linked with
prior probability p, and a model's posterior is proportional to exp(-message length).
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from propagule import progress
from propagule.arrays import Floats, log_odds_of
from propagule.network.structure.cases import Cases, Parents
from propagule.network.structure.climbing import climb
from propagule.network.structure.constraints import Constraints
from propagule.network.structure.exact import Exact
from propagule.network.structure.gaps import Fitted, completed, drawn_network
from propagule.network.structure.sampled import Sampled

_CHAINS = 8
# For each unit of effort: rounds of a chain on complete cases, and completions of cases with gaps.
_ROUNDS = 24
_COMPLETIONS = 20


class CausalSearch:
    """The best structure and the probability of each arc. The arc prior is estimated unless it is given."""

    def __init__(self, rules: Constraints, given_prior: float | None, *, exact: bool) -> None:
        self.rules, self.given_prior, self.exact = rules, given_prior, exact

    def arc_prior(self, parents: Parents) -> float:
        """CaMML's estimate: (arcs + 1/2) / (pairs + 1)."""
        return self.given_prior or (sum(map(len, parents)) + 0.5) / (math.comb(len(parents), 2) + 1)

    def arc_cost(self, parents: Parents) -> float:
        """Nats to state which pairs are linked."""
        p, arcs = self.arc_prior(parents), sum(map(len, parents))
        return -arcs * math.log(p) - (math.comb(len(parents), 2) - arcs) * math.log1p(-p)

    def best(self, complete: Cases, rng: np.random.Generator) -> Parents:
        scorer = complete.scorer("mml")
        if self.exact:
            return self.settled(Exact(scorer, self.rules).best)
        return self.settled(Sampled(scorer, self.rules, climb(scorer, self.rules, 0.0, rng), rng).best)

    def settled(self, search: Callable[[float], Parents]) -> Parents:
        """From p = 1/2, search at the log odds of p and estimate p from the result in turn, until p repeats."""
        tried = [self.given_prior or 0.5]
        while (p := self.arc_prior(parents := search(log_odds_of(tried[-1])))) not in tried:
            tried.append(p)
        return parents

    def probabilities(
        self, cases: Cases, best: Fitted, effort: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats | None]:
        """Arc probabilities, from row to column, and their standard errors unless they are exact."""
        log_odds = log_odds_of(self.arc_prior(best.parents))
        if self.exact and not cases.share_missing:
            return Exact(cases.scorer("mml"), self.rules).posterior(log_odds, rng)[0], None
        streams = progress.track(rng.spawn(_CHAINS), "Sampling structures", _CHAINS)
        if cases.share_missing:
            chains = [self._chain_with_gaps(cases, best, log_odds, effort, stream) for stream in streams]
        else:
            scorer = cases.scorer("mml")
            ladders = (Sampled(scorer, self.rules, best.parents, stream).scattered(log_odds) for stream in streams)
            chains = [ladder.posterior(log_odds, _ROUNDS * effort)[0] for ladder in ladders]
        return np.mean(chains, axis=0).clip(0, 1), np.std(chains, axis=0, ddof=1) / math.sqrt(_CHAINS)

    def _chain_with_gaps(
        self, cases: Cases, best: Fitted, log_odds: float, effort: int, rng: np.random.Generator
    ) -> Floats:
        """Data augmentation (Tanner and Wong 1987): draw the gaps, a structure and its tables in turn.

        Drawing all three keeps the filled cells from counting as evidence for the structure that filled them.
        """
        network, parents, found = best.learnt.network, best.parents, []
        for _ in range(_COMPLETIONS * effort):
            complete = completed(cases, network, rng)
            if self.exact:
                arcs, parents = Exact(complete.scorer("mml"), self.rules).posterior(log_odds, rng)
            else:
                arcs, parents = Sampled(complete.scorer("mml"), self.rules, parents, rng).posterior(log_odds, rounds=1)
            network = drawn_network(complete, parents, rng)
            found.append(arcs)
        return np.asarray(np.mean(found[len(found) // 4 :], axis=0))
