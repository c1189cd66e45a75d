"""Take new hours into a model's tables, keeping its bins and links. The earlier hours are not needed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from propagule.arrays import Flags, Floats, Ints
from propagule.flight.hours import FLIGHT, Hours
from propagule.flight.model import FlightModel, Recipe
from propagule.flight.nodes import p_flight, p_flight_in_states, state_codes
from propagule.flight.steps import bin_features
from propagule.flight.tilting import retilted
from propagule.network import Network, inference, learn_tables, sample_cases
from propagule.network.evidence import Evidence

STEP_PENALTY = 100
"""The prior on the change in each step between bins: an sd of 0.1 in log odds."""
_STAND_INS = 20_000


@dataclass(frozen=True)
class Adding:
    """A learner whose starting point is a fitted model. `hours` have that model's predictors and levels."""

    model: FlightModel
    hours: Hours
    seed: int

    def network(self) -> Network:
        return self._with(self.hours)

    def held_out(self, test: Flags) -> Floats:
        values = self.hours.values[:, test]
        return p_flight(self._with(self.hours.take(~test)), self.hours.predictors, values, values.shape[1])

    def _with(self, hours: Hours) -> Network:
        columns = zip(hours.predictors, hours.values, strict=True)
        codes = {name: state_codes(self.model.network[name], x) for name, x in columns}
        varied = {name: each for name, each in codes.items() if len(self.model.network[name].states) > 1}
        if self.model.method == "tilted" and varied:
            return _shifted(self.model, varied, hours.flew, self.seed)
        return _counted(self.model, codes, hours.flew)


def _counted(model: FlightModel, codes: dict[str, Ints], flew: Flags) -> Network:
    """Add to the counts behind each table, taking those of a row to be the model's hours times the row's chance."""
    network, pseudo_count = model.network, (model.recipe or Recipe()).pseudo_count
    nodes = []
    for node in network:
        rows = inference.joint(network, node.parents, Evidence(1, {})).probabilities[0] if node.parents else 1.0
        nodes.append(replace(node, experience=np.asarray(model.hours * rows + pseudo_count * len(node.states))))
    cases = Evidence(len(flew), {FLIGHT: flew.astype(np.int16), **codes})
    return learn_tables(Network(nodes), cases, update=True).network


def _shifted(model: FlightModel, codes: dict[str, Ints], flew: Flags, seed: int) -> Network:
    """Shift the log odds of each bin by logistic regression, with the model's own log odds as an offset.

    Counting would undo the tilted tree's calibration. Here, hours drawn from the model stand in for those that it
    learnt from, with its chances as their outcomes and as much weight in all, and hold it back as they would have.
    """
    network = model.network
    drawn = sample_cases(network, _STAND_INS, seed=seed)
    both: dict[str, Ints] = {
        name: np.append(drawn[name].to_physical().to_numpy(), new).astype(np.int16) for name, new in codes.items()
    }
    p = p_flight_in_states(network, both, _STAND_INS + len(flew))
    offsets, outcomes = logit(p.clip(1e-12, 1 - 1e-12)), np.append(p[:_STAND_INS], flew)
    weights = np.append(np.full(_STAND_INS, model.hours / _STAND_INS), np.ones(len(flew)))
    # Centred, so that the intercept is nearly apart from the rest. A missing value, coded -1, takes a last row of 0.
    features = []
    for name, cells in both.items():
        own = bin_features(len(network[name].states), ordered=name in model.seen)
        features.append(np.vstack([own - np.average(own[cells[cells >= 0]], 0, p[cells >= 0]), np.zeros(own.shape[1])]))
    ends = np.cumsum([1, *(each.shape[1] for each in features)])[:-1]

    def effects(change: Floats) -> list[Floats]:
        return [own @ piece for own, piece in zip(features, np.split(change, ends)[1:], strict=True)]

    def loss_and_gradient(change: Floats) -> tuple[float, Floats]:
        log_odds = offsets + change[0] + sum(each[x] for each, x in zip(effects(change), both.values(), strict=True))
        errors, pull = weights * (expit(log_odds) - outcomes), STEP_PENALTY * np.append(0, change[1:])
        slopes = [
            np.bincount(x % len(own), errors, len(own)) @ own for own, x in zip(features, both.values(), strict=True)
        ]
        loss = weights @ (np.logaddexp(0, log_odds) - outcomes * log_odds) + pull @ change / 2
        return float(loss), np.concatenate([[errors.sum()], *slopes]) + pull

    start = np.zeros(1 + sum(each.shape[1] for each in features))
    change = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-8}).x
    return retilted(network, change[0], {name: each[:-1] for name, each in zip(both, effects(change), strict=True)})
