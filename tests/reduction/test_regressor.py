import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import fairkernel as fk


@pytest.fixture
def data(rng):
    """A small group whose slope a plain fit ignores."""
    groups, X = (rng.random(3000) < 0.15).astype(int), rng.normal(size=(3000, 2))
    return X, X[:, 0] * (1 - 2 * groups) + X[:, 1] + 0.3 * rng.normal(size=3000), groups


def group_losses(errors, groups):
    return np.bincount(groups, errors**2) / np.bincount(groups)


@pytest.mark.parametrize("unit", [1.0, 1e-6, 1e6])
@pytest.mark.parametrize("method", ["pooled", "classic"])
def test_the_constrained_optimum(data, unit, method):
    X, y, groups = data
    model = fk.ExponentiatedGradientRegressor(max_loss=1.5 * unit**2, method=method).fit(
        X, y * unit, sensitive_features=groups
    )
    errors = model.predict(X) / unit - y
    limit = {"type": "ineq", "fun": lambda coef: 1.5 - group_losses(X @ coef[:2] + coef[2] - y, groups)}
    best = minimize(lambda coef: np.mean((X @ coef[:2] + coef[2] - y) ** 2), np.zeros(3), constraints=limit)
    assert model.status_ == "converged" and group_losses(errors, groups).max() <= 1.5 + 1e-6
    assert_allclose(model.group_losses_[0] / unit**2, group_losses(errors, groups))
    assert model.error_ / unit**2 == pytest.approx(np.mean(errors**2)) == pytest.approx(best.fun, abs=0.003)


def test_a_slack_bound_gives_the_plain_fit(data, rng):
    X, y, groups = data
    weights = rng.exponential(size=len(y))
    model = fk.ExponentiatedGradientRegressor(max_loss=99, loss="absolute").fit(
        X, y, sensitive_features=groups, sample_weight=weights
    )
    assert_allclose(model.predict(X), LinearRegression().fit(X, y, weights).predict(X))


def test_a_bound_out_of_reach(data):
    X, y, groups = data
    with pytest.warns(fk.FairnessWarning, match="infeasible"):
        model = fk.ExponentiatedGradientRegressor(max_loss=0.2).fit(X, y, sensitive_features=groups)
    assert model.status_ == "infeasible" and model.violation_ == pytest.approx(1.1, abs=0.1)


def test_a_learner_that_memorises_does_not_pass(data):
    X, y, groups = data
    with pytest.warns(fk.FairnessWarning):
        model = fk.ExponentiatedGradientRegressor(DecisionTreeRegressor(), 0.2, max_iter=5).fit(
            X, y, sensitive_features=groups
        )
    assert model.measured_on_ == "cross-validation" and model.violation_ > 1
