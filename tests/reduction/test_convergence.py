"""Convergence means that the result is good, and a constant is never handed back in silence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import fairkernel as fk
from fairkernel.datasets import make_biased
from tests.helpers import METHODS, from_frontier

pytestmark = pytest.mark.filterwarnings("ignore:.*rests on fewer")


def rare_rows(n_rows, seed=0):
    """About one positive in 1,500."""
    data = make_biased(n_rows, 5, random_state=seed)
    log_odds = data.X[:, 1] + 0.5 * data.X[:, 2] + 1.5 * data.sensitive["group"] - 9
    y = np.random.default_rng(seed).logistic(size=n_rows) + log_odds > 0
    return data.X, y.astype(int), data.sensitive["group"]


@pytest.mark.parametrize("cost", [50, 2000])
def test_the_stopping_rule_works_in_the_users_units(cost):
    X, y, groups = rare_rows(100_000)
    default, thorough = (
        fk.ExponentiatedGradient(false_negative_cost=cost, **settings).fit(X, y, sensitive_features=groups)
        for settings in ({}, {"precision": 1e-5})
    )
    assert default.status_ == "converged" and default.optimality_gap_ < default.precision
    assert default.error_ < thorough.error_ * 1.01 + 0.001


def test_small_costs_do_not_end_the_search_early(biased):
    X, y, groups = biased
    tiny = fk.ExponentiatedGradient(false_positive_cost=1e-4, false_negative_cost=1e-4)
    plain = fk.ExponentiatedGradient().fit(X, y, sensitive_features=groups)
    assert 1e4 * tiny.fit(X, y, sensitive_features=groups).error_ < plain.error_ + 0.005


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize(("n_outliers", "size"), [(3, 999_999), (1500, 999_999), (3, 1e15)])
def test_outliers_cost_nothing(method, n_outliers, size):
    data = make_biased(30_000, 5, bias=2.0)
    rows = {"y": data.y, "sensitive_features": data.sensitive["group"]}
    X = data.X.copy()
    X[np.flatnonzero(data.y)[:n_outliers], 1] = size
    assert method().fit(X, **rows).error_ < method().fit(data.X, **rows).error_ + 0.002


@pytest.mark.parametrize("learner", [None, LogisticRegression()])
def test_unscaled_columns_without_groups_at_prediction(adult, learner):
    train, test = adult
    spreads = np.r_[13, 2.5, 7400, 400, 12, np.ones(97)]
    middles = np.r_[38, 10, 1090, 88, 41, np.zeros(97)]
    model = fk.FairPostprocessor(learner, use_groups=False)
    model.fit(train.X * spreads + middles, train.y, sensitive_features=train.sensitive["sex"])
    assert model.error_ < 0.172 and abs(model.decision_proba(test.X * spreads + middles) - test.y).mean() < 0.176


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_the_regressor_does_not_mind_the_columns_units(rng, wrap):
    X, small_group = rng.normal(size=(3000, 2)), rng.random(3000) < 0.2
    y = np.where(small_group, X[:, 0], X[:, 1])
    plain, scaled = (
        fk.ExponentiatedGradientRegressor(max_loss=0.7).fit(features, y, sensitive_features=small_group)
        for features in (X, wrap(X * [1e-4, 1e4]))
    )
    assert scaled.status_ == "converged"
    assert_allclose(scaled.predict(wrap(X * [1e-4, 1e4])), plain.predict(X), atol=1e-4)


@pytest.mark.parametrize("method", [*METHODS.values(), from_frontier, fk.InfluenceReweigher])
def test_a_rare_outcome_that_gives_a_constant_is_explained(biased, method):
    X, y, groups = biased
    y = y * (np.arange(len(y)) % 8 == 0)
    with pytest.warns(fk.FairnessWarning, match=r"constant classifier.* 0\.[01]% of the rows.*rare outcome"):
        method().fit(X, y, sensitive_features=groups)


@pytest.mark.parametrize("method", [*METHODS.values(), from_frontier])
def test_a_constraint_that_gives_a_constant_is_explained(rng, method):
    groups = rng.integers(2, size=2000)
    y = groups ^ (rng.random(2000) < 0.1)
    with pytest.warns(fk.FairnessWarning, match="constant classifier.*the constraint leaves no room"):
        method(GaussianNB(), tolerance=0).fit(groups[:, None] * 1.0, y, sensitive_features=groups)


@pytest.mark.parametrize("method", [fk.ExponentiatedGradient, fk.FairClassifier, fk.InfluenceReweigher])
def test_tiny_weights_that_give_a_constant_are_explained(biased, method):
    X, y, groups = biased
    with pytest.warns(fk.FairnessWarning, match="constant classifier.*the weights are tiny"):
        method().fit(X, y, sensitive_features=groups, sample_weight=np.full(len(y), 1e-12))


def test_one_class_is_explained(biased):
    X, y, groups = biased
    with pytest.warns(fk.FairnessWarning, match="constant classifier.*one class"):
        fk.ExponentiatedGradient(LinearSVC()).fit(X, 0 * y, sensitive_features=groups)


def test_a_model_from_the_frontier_has_a_history(adult):
    train = adult[0]
    curve = fk.frontier(None, train.X, train.y, sensitive_features=train.sensitive["sex"])
    for tolerance in (0.01, 0.0125):
        model = curve.model(tolerance)
        assert len(model.history_) == curve.n_fits
        assert model.history_[-1]["error"] == pytest.approx(model.error_, abs=1e-6)
