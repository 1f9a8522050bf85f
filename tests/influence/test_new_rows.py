"""What the reweigher delivers and reports, checked against rows that it never saw."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

import fairkernel as fk
from fairkernel.datasets import make_biased
from tests.reference import moments as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")


def rows_of(data):
    return data.X, data.y, data.sensitive["group"]


def plain_model(X, y):
    return LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)


def figures(model, constraint, X, y, groups):
    """The log-loss, the error and the gap."""
    decisions = model.predict(X)
    gap = naive.gap(constraint, y, decisions, groups)
    return np.array([log_loss(y, model.predict_proba(X)), (decisions != y).mean(), gap])


@pytest.fixture(scope="module")
def scaled_adult(adult):
    scale = StandardScaler().fit(adult[0].X).transform
    return [(scale(part.X), part.y, np.asarray(part.sensitive["sex"] == "Male", int)) for part in adult]


def test_probabilities_are_calibrated_without_a_limit(adult):
    (X, y, groups), fresh = ((part.X, part.y, part.sensitive["sex"]) for part in adult)
    model = fk.InfluenceReweigher(None, "demographic_parity", max_utility_loss=None)
    loss, error, gap = figures(model.fit(X, y, sensitive_features=groups), "demographic_parity", *fresh)
    assert loss < 0.40 and gap < 0.025
    assert model.error_ == pytest.approx(error, abs=0.01)
    assert_array_equal(model.predict_proba(X), model.estimator_.predict_proba(X))


@pytest.mark.parametrize("constraint", ["equal_opportunity", "demographic_parity"])
def test_no_cost_is_against_the_plain_model_on_all_rows(scaled_adult, constraint):
    train, fresh = scaled_adult
    changes = []
    for seed in range(8):
        rows = np.random.default_rng(seed).choice(len(train[1]), 2000, replace=False)
        X, y, groups = (values[rows] for values in train)
        model = fk.InfluenceReweigher(None, constraint).fit(X, y, sensitive_features=groups)
        changes.append(figures(model, constraint, *fresh) - figures(plain_model(X, y), constraint, *fresh))
    loss, error, gap = np.mean(changes, axis=0)
    assert loss < 0.005 and error < 0.003 and gap < -0.02


@pytest.mark.parametrize("people", ["distinct", "copies", "ids"])
def test_a_wide_model_reports_what_new_rows_show(people):
    fresh = rows_of(make_biased(20_000, 60, bias=1.5, random_state=99))
    covered = []
    surprises = []
    for seed in range(10):
        X, y, groups = rows_of(make_biased(1000, 60, bias=1.5, random_state=seed))
        ids = np.repeat(np.arange(1000), 1 if people == "distinct" else 3)
        X = X[ids] + (people == "ids") * 0.01 * np.random.default_rng(seed).normal(size=(len(ids), 60))
        model = fk.InfluenceReweigher(max_utility_loss=None)
        model.fit(X, y[ids], sensitive_features=groups[ids], row_ids=ids if people == "ids" else None)
        _, error, gap = figures(model, "equal_opportunity", *fresh)
        low, high = model.violation_interval_
        assert model.measured_on_ == "leave-one-out" and high - low > 0.06
        covered.append(low <= gap <= high)
        surprises.append(error - model.error_)
    assert np.mean(covered) >= 0.9 and abs(np.mean(surprises)) < 0.015


def test_the_plain_model_is_delivered_when_holding_out_costs_too_much():
    X, y, groups = rows_of(make_biased(1000, 60, bias=1.5))
    model = fk.InfluenceReweigher(None, "demographic_parity", validation_fraction=0.7)
    with pytest.warns(fk.FairnessWarning, match="plain model trained on all the rows"):
        model.fit(X, y, sensitive_features=groups)
    assert (model.status_, model.measured_on_) == ("utility_limit", "cross-validation")
    assert_array_equal(model.sample_weight_, 1)
    assert_allclose(model.predict_proba(X), plain_model(X, y).predict_proba(X), atol=1e-6)


def test_too_many_columns_for_leverages_means_a_holdout():
    X, y, groups = rows_of(make_biased(2000, 5, bias=2.0))
    X = sparse.hstack([X, sparse.random(2000, 1100, 0.005, random_state=0)], "csr")
    model = fk.InfluenceReweigher(None, "demographic_parity", 0.05, None).fit(X, y, sensitive_features=groups)
    assert model.measured_on_ == "holdout" and model.violation_ <= 0.05


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_is_measured_on_people_that_it_never_saw():
    X, y, groups = rows_of(make_biased(1200, 5))
    model = fk.InfluenceReweigher(MLPClassifier((8,), max_iter=5), max_utility_loss=None)
    model.fit(X, y, sensitive_features=groups, row_ids=np.arange(1200) // 3)
    held = model.validation_mask_.reshape(-1, 3)
    assert (held == held[:, :1]).all()
    assert model.estimator_.t_ == 5 * (~held).sum()


def test_frequencies_narrow_the_interval(biased):
    X, y, groups = biased
    rows = {"sensitive_features": groups, "sample_weight": np.full(len(y), 16)}
    widths = [
        np.ptp(
            fk.InfluenceReweigher(None, "demographic_parity", weights_are=meaning).fit(X, y, **rows).violation_interval_
        )
        for meaning in ("auto", "frequencies")
    ]
    assert widths[0] / widths[1] == pytest.approx(4, rel=0.1)


def test_a_tolerance_as_large_as_the_rates_is_remarked_on(biased):
    X, _, groups = biased
    y = X[:, 1] + np.random.default_rng(0).normal(size=len(X)) > 2.5
    with pytest.warns(fk.FairnessWarning, match="about as large as the rates"):
        fk.InfluenceReweigher(None, "false_positive_rate_parity").fit(X, y, sensitive_features=groups)


def test_twenty_rows_per_coefficient_do_not_hide_the_gap():
    fresh = rows_of(make_biased(20_000, 60, bias=1.5, random_state=99))
    for seed in range(3):
        X, y, groups = rows_of(make_biased(4000, 60, bias=1.5, random_state=seed))
        model = fk.InfluenceReweigher(None, "demographic_parity", max_utility_loss=None)
        model.fit(X, y, sensitive_features=groups)
        assert model.measured_on_ == "leave-one-out"
        assert figures(model, "demographic_parity", *fresh)[2] <= model.violation_interval_[1]
