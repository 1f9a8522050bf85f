import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairkernel as fk
from fairkernel.datasets import make_biased
from tests.reference import logistic
from tests.reference import moments as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

CRITERIA = ["equal_opportunity", "demographic_parity", "equalized_odds", "false_positive_rate_parity"]


def rows_of(data):
    return data.X, data.y, data.sensitive["group"]


@pytest.fixture(scope="module")
def published(adult):
    """Li and Liu's setup, as a function from settings to the model, its test accuracy and its test gap."""
    whole, test = adult
    train, held = whole[:22_622], whole[22_622:]
    scale = StandardScaler().fit(train.X).transform

    def run(constraint, **settings):
        model = fk.InfluenceReweigher(LogisticRegression(C=1 / 2.2622, fit_intercept=False), constraint, **settings)
        model.fit(
            scale(train.X),
            train.y,
            sensitive_features=train.sensitive["sex"],
            validation_data=(scale(held.X), held.y, held.sensitive["sex"]),
        )
        decisions = model.predict(scale(test.X))
        return model, (decisions == test.y).mean(), naive.gap(constraint, test.y, decisions, test.sensitive["sex"])

    return run


def test_the_published_run(published):
    model, accuracy, gap = published("equal_opportunity", beta=0.5, gamma=0.2)
    assert (1 - model.sample_weight_).sum() == pytest.approx(249.72, abs=0.005)
    assert (round(accuracy, 4), round(gap, 4)) == (0.8260, 0.0027)
    assert np.minimum(model.fairness_influence_, 0).sum() == pytest.approx(-0.71638, abs=1e-5)
    assert np.minimum(model.utility_influence_, 0).sum() == pytest.approx(-241.516, abs=1e-3)
    model, accuracy, gap = published("demographic_parity", beta=0.8, gamma=0.3)
    assert (1 - model.sample_weight_).sum() == pytest.approx(566.0, abs=0.05)
    assert (round(accuracy, 4), round(gap, 4)) == (0.8266, 0.1458)


@pytest.mark.parametrize(
    ("constraint", "limit", "least_accuracy", "largest_gap"),
    [
        ("equal_opportunity", 0.0, 0.823, 0.025),
        ("demographic_parity", 0.0, 0.821, 0.146),
        ("demographic_parity", None, 0.798, 0.02),
    ],
)
def test_the_published_setup_untuned(published, constraint, limit, least_accuracy, largest_gap):
    _, accuracy, gap = published(constraint, max_utility_loss=limit)
    assert accuracy >= least_accuracy and gap < largest_gap


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("removed", "offset", "least"), [(1.0, 0.0, 0.99), (0.01, 0.0, 0.9999), (0.01, 1e5, 0.9999)])
def test_influence_agrees_with_leaving_rows_out(fit_intercept, removed, offset, least):
    (X, y, _), (held_X, held_y, _) = rows_of(make_biased(200, 4)), rows_of(make_biased(300, 4, random_state=1))
    X[:, 3] += offset
    held_X[:, 3] += offset
    model = fk.LogisticInfluence(X, y, fit_intercept=fit_intercept)
    predicted = model.scores(model.loss_gradient(held_X, held_y))
    coefs = [
        fk.LogisticInfluence(X, y, fit_intercept=fit_intercept, sample_weight=1 - removed * np.eye(200)[row]).coef
        for row in range(200)
    ]
    real = np.array([logistic.loss(held_X, 2 * held_y - 1, coef) for coef in coefs]) - logistic.loss(
        held_X, 2 * held_y - 1, model.coef
    )
    assert np.corrcoef(predicted, real)[0, 1] > least
    harmful, helpful = fk.most_influential(predicted, 3)
    assert_array_equal([harmful, helpful], [np.argsort(predicted)[:3], np.argsort(-predicted)[:3]])


def test_conjugate_gradients_give_the_exact_scores(rng):
    X, y, gradient = sparse.random(300, 1200, 0.02, random_state=0), rng.integers(2, size=300), rng.normal(size=1201)
    model, dense = fk.LogisticInfluence(X, y), X.toarray()
    curved = logistic.padded(dense) * np.sqrt(logistic.curvatures(dense, 2 * y - 1, model.coef))[:, None]
    direction = np.linalg.solve(curved.T @ curved + np.diag([1] * 1200 + [0]), gradient)
    assert_allclose(
        model.scores(gradient),
        logistic.influence(dense, logistic.residuals(dense, 2 * y - 1, model.coef), direction),
        atol=1e-6,
    )


@pytest.mark.parametrize("constraint", CRITERIA)
@pytest.mark.parametrize("n_groups", [2, 5])
@pytest.mark.parametrize("limit", [0.0, 0.01, None])
def test_it_never_ends_worse_than_it_began(constraint, n_groups, limit):
    (X, y, groups), held = (rows_of(make_biased(6000, 5, n_groups, bias=1.5, random_state=seed)) for seed in (0, 1))
    model = fk.InfluenceReweigher(None, constraint, 0.06, limit).fit(
        X, y, sensitive_features=groups, validation_data=held
    )
    plain = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    before, after = (naive.gap(constraint, held[1], fit.predict(held[0]), held[2]) for fit in (plain, model))
    assert after == pytest.approx(model.violation_) and after <= before
    assert (model.status_ == "converged") == (after <= 0.06)
    if limit is None:
        assert after < max(0.06, before / 2)
    else:
        assert (
            log_loss(held[1], model.predict_proba(held[0]))
            <= log_loss(held[1], plain.predict_proba(held[0])) + limit + 1e-9
        )


def test_what_stopped_it_is_said(biased):
    X, y, groups = biased
    for settings, status in [
        ({}, "utility_limit"),
        ({"max_utility_loss": None, "max_iter": 1}, "max_iter"),
        ({"beta": 0.0, "gamma": 1.0}, "infeasible"),
    ]:
        with pytest.warns(fk.FairnessWarning, match=status):
            assert (
                fk.InfluenceReweigher(None, "demographic_parity", **settings)
                .fit(X, y, sensitive_features=groups)
                .status_
                == status
            )


def test_alpha_caps_the_removal_when_the_loss_is_out_of_reach(rng):
    groups = rng.integers(2, size=2000)
    X, y = np.column_stack([groups, rng.normal(size=2000)]), groups ^ (rng.random(2000) < 0.02)
    rows = {"sensitive_features": groups, "validation_data": (X, y, groups)}
    model = fk.InfluenceReweigher(None, "demographic_parity", beta=0.5, gamma=0.0, alpha=0.02).fit(X, y, **rows)
    removed = 1 - model.sample_weight_
    assert removed.sum() == pytest.approx(40)
    assert model.fairness_influence_ @ removed < 0 and model.utility_influence_ @ removed < 1e-6


@pytest.mark.parametrize("labels", [(0, 1), ("rejected", "hired")])
@pytest.mark.parametrize(("fraction", "held_out"), [("auto", 0.0), (0.25, 0.25)])
def test_refitting_with_the_weights_gives_the_decisions(biased, rng, labels, fraction, held_out):
    X, y, groups = biased
    y, weights = np.array(labels)[y], rng.exponential(size=len(y))
    model = fk.InfluenceReweigher(LogisticRegression(C=0.5), max_utility_loss=None, pos_label=labels[1])
    model.set_params(validation_fraction=fraction).fit(X, y, sensitive_features=groups, sample_weight=weights)
    assert (model.sample_weight_ <= weights).all() and not model.sample_weight_[model.validation_mask_].any()
    assert model.validation_mask_.mean() == pytest.approx(held_out, abs=1e-3)
    refit = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12).fit(X, y, sample_weight=model.sample_weight_)
    assert type(model.estimator_) is LogisticRegression
    assert_allclose(model.predict_proba(X)[:, 1], expit(model.log_odds_scale_ * refit.decision_function(X)), atol=1e-6)
    assert_array_equal(model.predict(X), refit.predict(X))


@pytest.mark.parametrize(("settings", "n_held"), [({"beta": 0.7, "gamma": 0.0}, 1000), ({"max_utility_loss": None}, 0)])
def test_names_order_and_containers_do_not_change_the_weights(biased, rng, settings, n_held):
    X, y, groups = biased

    def weights(X, y, groups):
        return fk.InfluenceReweigher(**settings).fit(X, y, sensitive_features=groups).sample_weight_

    expected, order = weights(X, y, groups), rng.permutation(len(y))
    assert (expected < 1).sum() > n_held + 10
    assert_allclose(weights(X, y, 1 - groups), expected, atol=1e-4)
    assert_allclose(weights(sparse.csr_array(X), y, groups), expected, atol=1e-4)
    assert_allclose(weights(X[order], y[order], groups[order]), expected[order], atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [lambda X, y: np.tile(X, 2), lambda X, y: np.column_stack([X, y]), lambda X, y: X.astype("f4"), lambda X, y: 0 * X],
)
def test_collinear_separable_and_constant_columns(biased, change):
    X, y, groups = biased
    model = fk.InfluenceReweigher(None, "demographic_parity", max_utility_loss=None).fit(
        change(X, y), y, sensitive_features=groups
    )
    assert np.isfinite([model.sample_weight_, model.fairness_influence_, model.utility_influence_]).all()
    assert model.violation_ <= model.history_[0]["gap"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        MLPClassifier((16,), max_iter=60),
        make_pipeline(StandardScaler(), MLPClassifier((8, 8), "tanh", max_iter=60)),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_networks_and_pipelines(estimator):
    (X, y, groups), names = rows_of(make_biased(4000, 5, bias=2.0)), np.array(["rejected", "hired"])
    model = fk.InfluenceReweigher(estimator, "demographic_parity", 0.05, None, pos_label="hired").fit(
        X, names[y], sensitive_features=groups
    )
    assert model.measured_on_ == ("holdout" if "MLP" in repr(estimator) else "training")
    held = model.validation_mask_ if model.measured_on_ == "holdout" else slice(None)
    assert type(model.estimator_) is type(estimator) and model.history_[0]["gap"] > 0.2
    assert naive.gap("demographic_parity", y[held], model.predict(X[held]) == "hired", groups[held]) == pytest.approx(
        model.violation_
    )
    assert model.violation_ <= 0.05 and model.score(X, names[y]) > 0.7


def test_no_gradient_matrix_and_no_copy_of_x():
    X, y, groups = rows_of(make_biased(300_000, 50))
    model = fk.InfluenceReweigher(max_iter=3).fit(X[:9000], y[:9000], sensitive_features=groups[:9000])
    tracemalloc.start()
    model.fit(X, y, sensitive_features=groups)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_clear_refusals(biased):
    X, y, groups = biased
    for settings, rows, kind, message in [
        ({"estimator": RandomForestClassifier()}, {}, TypeError, "embeddings"),
        ({"constraint": "error_rate_parity"}, {}, ValueError, "constraint"),
        ({"beta": 2}, {}, ValueError, "beta"),
        ({}, {"validation_data": (X, y)}, ValueError, "validation_data"),
        ({}, {"validation_data": (X[:, :2], y, groups)}, ValueError, "2 columns"),
        ({}, {"validation_data": (X * np.nan, y, groups)}, ValueError, "validation_data holds NaN"),
    ]:
        with pytest.raises(kind, match=message):
            fk.InfluenceReweigher(**settings).fit(X, y, sensitive_features=groups, **rows)


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
def test_more_groups_than_the_reduction_takes():
    data = fk.datasets.make_biased(60_000, 3)
    groups = np.arange(60_000) % 9000
    model = fk.InfluenceReweigher(constraint="demographic_parity", max_iter=1)
    assert model.fit(data.X, data.y, sensitive_features=groups).score(data.X, data.y) > 0.6
