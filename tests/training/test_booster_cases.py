"""Settings and frames that a booster once misread under limits that bind."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit

import fairkernel as fk
from tests.training.boosters import both, extreme, light, lightgbm, xgboost

pytestmark = pytest.mark.filterwarnings("ignore")
recodes = pytest.mark.skipif(not hasattr(xgboost.Booster, "get_categories"), reason="XGBoost recodes from 3.1")


def fair(learner, X, y, groups, fit=None, **asked):
    return fk.FairClassifier(learner, **asked).fit(X, y, sensitive_features=groups, **fit or {})


def gap(decisions, groups):
    return abs(decisions[groups == 0].mean() - decisions[groups == 1].mean())


def with_levels(library, X, levels):
    """Each frame lists only the levels that its rows have."""
    if library == "pandas":
        return pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(levels)})
    return pl.DataFrame({"x": X[:, 0], "kind": pl.Series(levels.tolist(), dtype=pl.Categorical)})


@pytest.fixture(scope="module")
def levels(biased):
    return np.array(list("ebadc"), object)[np.digitize(biased[0][:, 1], [-1, -0.3, 0.3, 1])]


@recodes
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_xgboost_keeps_the_names_of_categories(library, biased, levels):
    X, y, groups = biased
    frame = with_levels(library, X, levels)
    model = pickle.loads(pickle.dumps(fair(extreme(enable_categorical=True), frame, y, groups, validation=None)))
    decisions = model.predict(frame)
    assert gap(decisions, groups) == pytest.approx(model.violation_)
    some = np.isin(levels, ["c", "e", "d"])
    assert_array_equal(model.predict(with_levels(library, X[some], levels[some])), decisions[some])
    with pytest.raises(xgboost.core.XGBoostError, match="not in the training set"):
        model.predict(with_levels(library, X[:2], np.array(["a", "new"])))


@recodes
@pytest.mark.parametrize("stops", [False, True])
def test_held_out_rows_of_polars_are_scored_by_name(stops, biased, levels):
    X, y, groups = biased
    levels = np.where(np.arange(len(y)) < 20, np.arange(len(y)).astype(str), levels)  # some occur only in held rows
    frame = with_levels("polars", X, levels)
    learner = extreme(enable_categorical=True, early_stopping_rounds=2 if stops else None)
    fit = {"eval_set": [(frame[:500], y[:500])], "verbose": False}
    held = np.arange(len(y)) % 3 == 0
    model = fair(learner, frame, y, groups, fit, validation=PredefinedSplit(held - 1), tolerance=1.0 if stops else 0.01)
    assert gap(model.predict(frame)[held], groups[held]) == pytest.approx(model.violation_)


@pytest.mark.parametrize("tolerance", [0.01, 1.0])
def test_the_last_round_may_be_the_best(tolerance, biased):
    X, y, groups = biased
    fit = {"eval_set": [(X[:999], y[:999])], "callbacks": [lightgbm.early_stopping(10, verbose=False)]}
    model = fair(light(learning_rate=0.02, n_estimators=30), X, y, groups, fit, tolerance=tolerance).estimator_
    curve = model.evals_result_["valid_0"]["binary_logloss"]
    assert len(curve) >= model.booster_.num_trees() == model.best_iteration_ >= 30
    assert model.best_score_["valid_0"]["binary_logloss"] == curve[model.best_iteration_ - 1]


@pytest.mark.parametrize("tolerance", [0.02, 1.0])
def test_best_score_is_that_of_the_watched_metric(tolerance, biased):
    X, y, groups = biased
    stopping = xgboost.callback.EarlyStopping(rounds=3, metric_name="auc")
    learner = extreme(eval_metric=["auc", "logloss"], callbacks=[stopping])
    fit = {"eval_set": [(X[3000:], y[3000:])], "verbose": False}
    model = fair(learner, X[:3000], y[:3000], groups[:3000], fit, tolerance=tolerance).estimator_
    assert model.best_score == model.evals_result_["validation_0"]["auc"][model.best_iteration]
    assert model.best_score == pytest.approx(roc_auc_score(y[3000:], model.predict_proba(X[3000:])[:, 1]), abs=0.02)


@pytest.mark.parametrize("method", [fk.FairClassifier, fk.ExponentiatedGradient, fk.FairPostprocessor])
def test_a_flag_in_text_is_read_as_lightgbm_reads_it(method, biased):
    X, y, groups = (column[:600] for column in biased)

    def costs(**flags):
        model = method(light(n_estimators=2, **flags), tolerance=1.0)
        return model.fit(X, y, sensitive_features=groups).error_costs_

    assert costs(is_unbalance="false") == costs(is_unbalance="-", unbalance=True) == costs()
    assert costs(unbalanced_sets="+") == costs(is_unbalance=True, unbalance=True) == costs(is_unbalance=True) != costs()


@both
def test_no_column_can_be_split(booster, biased):
    _, y, groups = biased
    X = np.ones((len(y), 2))
    model = fair(booster(n_estimators=3), X, y, groups, validation=None)
    assert model.status_ == "converged"
    assert_allclose(model.estimator_.predict_proba(X), booster(n_estimators=3).fit(X, y).predict_proba(X), atol=1e-4)


def test_pred_early_stop_never_breaks_the_limits(biased):
    X, y, groups = biased
    model = fair(light(pred_early_stop=True, pred_early_stop_margin=0.5), X, y, groups, validation=None)
    assert model.status_ == "converged"
    assert gap(model.estimator_.predict(X), groups) == pytest.approx(model.violation_)
    assert model.estimator_.get_params()["pred_early_stop"] is False


@recodes
@pytest.mark.parametrize("method", [fk.ExponentiatedGradient, fk.FairPostprocessor])
def test_rare_levels_of_polars_are_known_to_every_fold(method, biased, levels):
    X, y, groups = biased
    frame = with_levels("polars", X, np.where(np.arange(len(y)) < 20, np.arange(len(y)).astype(str), levels))
    model = method(extreme(enable_categorical=True, n_estimators=2), tolerance=1.0)
    assert model.fit(frame, y, sensitive_features=groups).violation_ < 1


def test_the_model_of_the_groups_drops_aliases_of_settings_on_labels(biased):
    X, y, groups = biased
    learner = light(num_iterations=5, n_iter_no_change=2, metrics="auc", application="binary")
    model = fk.FairPostprocessor(learner, use_groups=False)
    assert model.fit(X, y, sensitive_features=groups, eval_set=[(X[:300], y[:300])]).violation_ < 0.011
