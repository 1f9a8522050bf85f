"""Near the size at which a learner is held out, the interval and `confidence` still hold in the population."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")


def shift(groups, n_columns):
    """Two columns say a little about the group, so that parity costs much and pulls hard on the fit."""
    return np.outer(groups - 0.5, np.r_[0.4, -0.4, np.zeros(n_columns - 2)])


def draw(n_rows, n_columns, seed):
    rng = np.random.default_rng(seed)
    groups = np.arange(n_rows) % 2
    X = rng.normal(size=(n_rows, n_columns)) + shift(groups, n_columns)
    return X, 1.3 * X[:, 0] + X[:, 2] + 0.5 * (groups - 0.5) + rng.logistic(size=n_rows), groups


def fitted(model, n_rows, n_columns, seed=0):
    X, latent, groups = draw(n_rows, n_columns, seed)
    return model.fit(X, latent > 0, sensitive_features=groups)


def true_gap(model):
    """Both groups get the same noise, which leaves their difference little of it."""
    noise = np.random.default_rng(99).normal(size=(5000, model.n_features_in_))
    decide = getattr(model, "decision_proba", model.predict)
    return np.ptp([decide(noise + shift(np.array([group]), noise.shape[1])).mean() for group in (0, 1)])


@pytest.mark.parametrize(
    ("model", "n_rows", "n_columns", "measured_on"),
    [
        (fk.ExponentiatedGradient(), 1000, 10, "training"),
        (fk.ExponentiatedGradient(), 1400, 60, "cross-validation"),
        (fk.FairPostprocessor(use_groups=False), 1400, 60, "cross-validation"),
        (fk.FairPostprocessor(use_groups=False), 300, 10, "training"),
        (fk.FairClassifier(), 280, 30, "holdout"),
        (fk.FairClassifier(validation=0.25), 1400, 30, "holdout"),
        (fk.FairClassifier(), 1400, 30, "training"),
        (fk.FairClassifier(), 520, 10, "training"),
        (fk.FairClassifier(), 1000, 10, "training"),
        (fk.FairClassifier(), 7000, 10, "training"),
    ],
)
def test_the_interval_covers(model, n_rows, n_columns, measured_on):
    covered = 0
    for seed in range(40):
        low, high = fitted(model, n_rows, n_columns, seed).violation_interval_
        covered += low <= true_gap(model) <= high
    assert covered >= 34 and model.measured_on_ == measured_on


@pytest.mark.parametrize("kind", [fk.ExponentiatedGradient, fk.FairPostprocessor])
def test_even_a_shallow_tree_is_held_out(kind):
    assert fitted(kind(DecisionTreeClassifier(max_depth=2)), 3000, 3).measured_on_ == "cross-validation"


def test_confidence_never_rests_on_rows_that_were_fitted_to_the_limits():
    settings = {"tolerance": 0.1, "confidence": 0.9}
    assert fitted(fk.ExponentiatedGradient(**settings), 3000, 3).measured_on_ == "cross-validation"
    assert fitted(fk.FairClassifier(**settings), 30_000, 3).measured_on_ == "holdout"
    assert fitted(fk.FairPostprocessor(**settings), 3000, 3).measured_on_ == "training"


def test_one_narrow_model_for_many_groups_is_fairer_from_all_rows():
    """A held-out quarter is so noisy that meeting the limits on it distorts the model, or fails."""
    rng = np.random.default_rng(0)
    groups = np.arange(48_000) % 6
    X = rng.normal(size=(len(groups), 8))
    X[:, 0] += 0.6 * groups
    y = X[:, 1] + X[:, 2] + 0.3 * (groups - 2.5) + rng.logistic(size=len(groups)) > 0
    train, test = slice(8000), slice(8000, None)
    default, held_out = (
        fk.FairClassifier(validation=validation).fit(X[train], y[train], sensitive_features=groups[train])
        for validation in ("auto", 0.25)
    )
    gap, held_out_gap = (
        fk.assess(y[test], model.predict(X[test]), sensitive_features=groups[test]).gap("demographic_parity")
        for model in (default, held_out)
    )
    assert (default.status_, default.measured_on_) == ("converged", "training")
    assert gap < held_out_gap
    assert gap <= default.violation_interval_[1] < held_out.violation_interval_[1]


def test_a_wide_regression_is_held_out_for_its_loss():
    X, y, groups = draw(1400, 60, 0)
    model = fk.ExponentiatedGradientRegressor(max_loss=4).fit(X, y, sensitive_features=groups)
    assert model.measured_on_ == "cross-validation"
