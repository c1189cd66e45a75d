import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from propagule.scoring.regression import logistic


def test_the_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    design, weights = rng.normal(size=(500, 4)), rng.uniform(1, 5, 500)
    happened = rng.logistic(size=500) < design @ [2, -1, 0, 0.5]
    peer = LogisticRegression(C=1 / 30, fit_intercept=False, tol=1e-10).fit(design, happened, weights)
    # Newton's last step leaves an error of about the square of its stopping gain.
    assert logistic(design, happened, weights, np.full(4, 30.0), np.zeros(4)) == pytest.approx(peer.coef_[0], abs=1e-4)
