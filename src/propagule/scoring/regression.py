"""Penalised logistic regression, for baselines, recalibration and small models."""

import numpy as np

from propagule.arrays import Flags, Floats, chance

# Newton's method stops when a further step would gain less than this, in nats over all cases.
_CLOSE_ENOUGH = 1e-3


def logistic(
    design: Floats, happened: Flags, weights: Floats, penalties: Floats, start: Floats, offset: Floats | float = 0
) -> Floats:
    """Minimise weighted log loss + sum(penalties * coefficients^2) / 2 by damped Newton steps."""

    def objective(coefficients: Floats) -> float:
        log_odds = offset + design @ coefficients
        return float(weights @ (np.logaddexp(0, log_odds) - happened * log_odds) + penalties @ coefficients**2 / 2)

    coefficients, least = start, objective(start)
    while True:
        p = chance(offset + design @ coefficients)
        gradient = (weights * (happened - p)) @ design - penalties * coefficients
        scaled = design * np.sqrt(weights * p * (1 - p))[:, None]
        step = np.linalg.solve(scaled.T @ scaled + np.diag(penalties), gradient)
        if not gradient @ step / 2 > _CLOSE_ENOUGH:
            return coefficients + step
        while (trial := objective(coefficients + step)) > least:
            step /= 2
        coefficients, least = coefficients + step, trial
