"""The search's fits stop early. They must still be close, cheap, and the same for any order or layout of the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from fairkernel.linear import logloss
from fairkernel.linear.design import Design
from fairkernel.linear.logloss import LogLoss
from fairkernel.linear.newton import LogisticSettings, Newton
from tests.helpers import chances_of
from tests.reference import logistic as naive

pytestmark = pytest.mark.filterwarnings("error:The logistic solver")


def heavy_tailed(n_rows=3000, n_columns=12):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=n_rows)
    latent = rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, n_columns)) + rng.standard_t(3, (n_rows, n_columns))
    latent[:, 1] += groups
    y = latent[:, :4].sum(axis=1) / 2 + rng.logistic(size=n_rows) > 1
    latent[:, ::3] = np.exp(latent[:, ::3].clip(max=10) / 2)
    return latent, y, groups


def with_outliers(X):
    return np.where(np.random.default_rng(1).random(X.shape) < 2e-4, 1e5, X)


KINDS = {
    "plain": lambda X: X,
    "unscaled": lambda X: (X + 3) * np.logspace(-2, 5, X.shape[1]),
    "collinear": lambda X: np.hstack([X, 100 * X[:, :3], X[:, :2] + X[:, 2:4]]),
    "outliers": with_outliers,
    "mostly zero": lambda X: np.where(X > 1.5, X.round(), 0.0),
    "wide": lambda X: np.hstack([X, np.random.default_rng(1).normal(size=(len(X), 30))]),
}


def fitted(X, y, groups, learner=None, **rows):
    model = fk.ExponentiatedGradient(learner, "equalized_odds", validation=None)
    return model.fit(X, y, sensitive_features=groups, **rows)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_order_and_layout_of_the_rows_change_no_chance(rng, kind, fit_intercept):
    X, y, groups = heavy_tailed()
    X = kind(X)
    learner = LogisticRegression(fit_intercept=fit_intercept)
    expected = chances_of(fitted(X, y, groups, learner), X, groups)
    for wrap in (np.asarray, np.asfortranarray, csr_array):
        order = rng.permutation(len(X))
        model = fitted(wrap(X[order]), y[order], groups[order], learner)
        assert_allclose(chances_of(model, X, groups), expected, atol=1e-9)


def test_weights_give_what_repeated_rows_give(rng):
    X, y, groups = heavy_tailed()
    counts = rng.integers(4, size=len(X))
    rows = np.arange(len(X)).repeat(counts)
    expected = chances_of(fitted(X[rows], y[rows], groups[rows]), X, groups)
    assert_allclose(chances_of(fitted(X, y, groups, sample_weight=counts), X, groups), expected, atol=1e-9)


def test_any_number_of_threads_gives_the_same_bits():
    X, y, groups = heavy_tailed(30_000, 40)
    with fk.thread_limit(1):
        expected = chances_of(fitted(X, y, groups), X, groups)
    assert_array_equal(chances_of(fitted(X, y, groups), X, groups), expected)


def test_a_search_takes_few_passes_a_fit(monkeypatch):
    passes = []
    gradient, gram = LogLoss.gradient_and_value, logloss.weighted_gram
    monkeypatch.setattr(LogLoss, "gradient_and_value", lambda *given: passes.append("gradient") or gradient(*given))
    monkeypatch.setattr(logloss, "weighted_gram", lambda *given: passes.append("hessian") or gram(*given))
    n_fits = fitted(*heavy_tailed()).n_fits_
    assert passes.count("gradient") < 15 + 6 * n_fits  # exact fits take 14 each
    assert passes.count("hessian") < 3 + n_fits  # and 4 of these


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_rough_fits_come_near_the_optimum(kind):
    X, y, groups = heavy_tailed()
    design = Design(kind(X))
    newton = Newton(LogisticSettings(), design.shift, design.sparse)
    parameters = newton.fit_roughly(LogLoss(design, 2.0 * y - 1), None, 1e-9)
    for shifts in ([0.6, 0, -0.6], [1.3, 0.2, -1.5], [0.4, 0.1, -0.5]):
        loss = LogLoss(design, 2.0 * y - 1 + np.take(shifts, groups))
        parameters = newton.fit_roughly(loss, parameters, 1e-4)
        optimum = Newton(LogisticSettings(), design.shift, design.sparse).fit(loss, None, 1e-12)
        reached, least = (newton.objective(loss).value_and_gradient(at)[0] for at in (parameters, optimum))
        assert reached == pytest.approx(least, rel=0.002)


def test_the_cautious_hessian_differs_only_for_rows_far_from_the_boundary():
    X = np.array([[0.0], [1.0], [-2.0], [28.0], [50.0], [58.0]])
    weights, coef = np.array([1.0, -2.0, 3.0, 4.0, 5.0, -6.0]), np.array([1.0, 0.0])
    curvatures = naive.curvatures(X, weights, coef)
    curvatures[[3, 5]] = 4 * 0.3 / 30, 6 * 0.3 / 60
    hessian = LogLoss(Design(X, np.zeros(1)), weights).cautious_hessian(coef)
    assert_allclose(hessian, naive.hessian(X, curvatures))
