"""A booster trained in one run meets its limits, and keeps its own settings."""

import subprocess
import sys
from dataclasses import replace
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairkernel.datasets import make_biased
from fairkernel.fairness.criteria import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE
from fairkernel.fairness.limits import AgainstGroup, Bound
from fairkernel.fairness.rates import RateBuilder
from fairkernel.learners.learner import Learner
from fairkernel.training.boosting import is_booster, train_booster
from tests.training.boosters import both, extreme, job_for, light, lightgbm, raw_scores, train, xgboost


def generated(n_rows, n_groups, seed=0):
    data = make_biased(n_rows, 5, n_groups, random_state=seed)
    return data.X, data.y, data.sensitive["group"]


def bounded(job, kind, low, high, *, by_group=False):
    table = job.part.measured.table
    builder = RateBuilder(table.totals, table.squares)
    rates = builder.by_group([kind]) if by_group else builder.overall([kind])
    return replace(job, constraints=job.constraints.with_limits(Bound(rates, low, high)))


@both
@pytest.mark.parametrize("validation", [None, "auto"])
@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"constraint": "equalized_odds"},
        {"constraint": "equal_opportunity", "compare": "overall"},
        {"constraint": "error_rate_parity"},
        {"ratio": 0.9, "tolerance": 0.0},
        {"false_negative_cost": 3.0},
        {"strata": np.arange(4000) % 2},
        {"weights": 1 + np.arange(4000) % 3},
    ],
    ids=lambda asked: "-".join(asked),
)
def test_criteria_are_met(booster, validation, asked, biased):
    train(job_for(booster(), *biased, validation=validation, **asked))


@both
@pytest.mark.parametrize("n_groups", [6, 10])
def test_equalized_odds_in_many_groups(booster, n_groups):
    train(job_for(booster(), *generated(12_000, n_groups), constraint="equalized_odds", compare="overall"))


@both
def test_several_attributes_and_a_reference_group(booster):
    X, y, groups = generated(5000, 4)
    train(job_for(booster(), X, y, {"a": groups // 2, "b": groups % 2}, intersectional=False))
    job = job_for(booster(), X, y, groups)
    limit = AgainstGroup(job.constraints.rate_set, groups=(3,))
    train(replace(job, constraints=replace(job.constraints, limits=(limit,))))


@both
@pytest.mark.parametrize("tolerance", [0.01, 1.0])
@pytest.mark.parametrize(
    ("kind", "low", "high", "by_group"),
    [(SELECTION, 0.699, 0.701, False), (FALSE_POSITIVE, None, 0.05, False), (TRUE_POSITIVE, 0.9, None, True)],
)
def test_bounds_alone_and_mixed(booster, tolerance, kind, low, high, by_group, biased):
    job = job_for(booster(), *biased, tolerance=tolerance, validation="auto")
    train(bounded(job, kind, low, high, by_group=by_group))


@both
def test_limits_that_cannot_hold_leave_a_useful_model(booster, biased):
    job = bounded(job_for(booster(), *biased), TRUE_POSITIVE, 0.99, None)
    train(bounded(job, FALSE_POSITIVE, None, 0.01), meets=False)


@both
def test_confidence_gives_margins(booster, biased):
    assert (train(job_for(booster(), *biased, tolerance=0.08, confidence=0.9)).constraints.margins > 0).all()
    with pytest.raises(ValueError, match="too few rows"):
        train_booster(job_for(booster(), *biased, tolerance=0.001, confidence=0.9))


@both
@pytest.mark.parametrize("validation", [None, "auto"])
def test_slack_limits_give_the_plain_fit_of_the_training_rows(booster, validation, biased):
    job = job_for(booster(), *biased, tolerance=1.0, validation=validation)
    plain = booster().fit(job.part.X, job.part.cells.labels)
    assert_allclose(raw_scores(train(job).model, biased[0]), raw_scores(plain, biased[0]), atol=1e-3)


@both
def test_class_weights_count_once(booster, biased):
    X, y, _ = biased
    model = train(job_for(booster(scale_pos_weight=4.0), *biased, tolerance=1.0)).model
    assert model.get_params()["scale_pos_weight"] == 4.0
    assert abs(model.predict(X).mean() - booster(scale_pos_weight=4.0).fit(X, y).predict(X).mean()) < 0.02


@both
@pytest.mark.parametrize("pos_label", ["no", "yes"])
def test_any_labels(booster, pos_label, biased):
    X, y, groups = biased
    labels = np.array(["no", "yes"])[y]
    asked = {"pos_label": pos_label, "constraint": "equal_opportunity", "validation": "auto"}
    train(job_for(booster(), X, labels, groups, **asked))


@both
def test_categories_missing_values_sparse_rows_and_pipelines(booster, biased):
    X, y, groups = biased
    frame = pd.DataFrame(np.where(X > 2, np.nan, X)).add_prefix("x").assign(kind=pd.Categorical(groups.astype(str)))
    settings = {"enable_categorical": True} if booster is extreme else {}
    train(job_for(booster(**settings), frame, y, groups, validation="auto"))
    train(job_for(booster(), csr_matrix(np.maximum(X, 0)), y, groups, validation="auto"))
    train(job_for(make_pipeline(StandardScaler(), booster()), *biased))


@both
def test_monotone_constraints_hold(booster):
    X, y, groups = generated(6000, 4)
    signs = (0, 1) + (0,) * (X.shape[1] - 2)
    model = train(job_for(booster(monotone_constraints=signs), X, y, groups, constraint="equalized_odds")).model
    grid = np.repeat(X[:50], 40, axis=0)
    grid[:, 1] = np.tile(np.linspace(-3, 3, 40), 50)
    assert (np.diff(raw_scores(model, grid).reshape(50, 40)) >= -1e-6).all()


@both
def test_bagging_follows_the_seed(booster, biased):
    settings = {"subsample": 0.6} | ({"subsample_freq": 1} if booster is light else {})
    first, again, other = (train(job_for(booster(random_state=s, **settings), *biased)).margins for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def stopping(form, X, y):
    settings = {"n_estimators": 400, "learning_rate": 0.3}
    fit = {"eval_set": [(X, y)]}
    by_name = {"eval_X": X, "eval_y": y} if "eval_X" in signature(light().fit).parameters else fit  # from LightGBM 4.7
    return {
        "setting": (light(early_stopping_rounds=5, **settings), fit),
        "callback": (light(**settings), by_name | {"callbacks": [lightgbm.early_stopping(5)]}),
        "xgboost": (extreme(early_stopping_rounds=5, **settings), fit | {"verbose": False}),
        "xgboost callback": (extreme(callbacks=[xgboost.callback.EarlyStopping(rounds=5)], **settings), fit),
    }[form]


@pytest.mark.parametrize("form", ["setting", "callback", "xgboost", "xgboost callback"])
def test_early_stopping(form, biased):
    X, y, groups = biased
    estimator, fit = stopping(form, X[3000:], y[3000:])
    rows = X[:3000], y[:3000], groups[:3000]
    assert len(train(job_for(estimator, *rows, fit=fit, validation="auto")).history) < 200

    model = train(job_for(estimator, *rows, fit=fit, tolerance=1.0)).model
    ((curve,),) = (curves.values() for curves in model.evals_result_.values())
    assert min(curve) == pytest.approx(log_loss(y[3000:], model.predict_proba(X[3000:])), abs=1e-5)
    assert_allclose(model.predict_proba(X), estimator.fit(*rows[:2], **fit).predict_proba(X), atol=1e-3)


@both
def test_report_and_warm_start(booster, biased):
    job = job_for(booster(), *biased)
    assert len(train_booster(replace(job, report=lambda step: step["iteration"] == 7)).history) == 8
    assert train_booster(replace(job, report=lambda step: True)).margins.shape == (4000,)
    cold = train(job)
    warm = train(replace(job, warm_start=cold.warm_start))
    assert warm.history[1]["multipliers"].sum() > cold.history[1]["multipliers"].sum()


@both
def test_few_rows_and_one_group(booster, biased):
    X, y, groups = biased
    assert train_booster(job_for(booster(), X[:30], y[:30], groups[:30])).margins.shape == (30,)
    train(job_for(booster(), X, y, np.zeros(len(y), int)))


def test_what_cannot_work_is_no_booster():
    refused = [
        light(boosting_type="dart"),
        light(boosting_type="rf"),
        light(objective="cross_entropy"),
        light(objective=lambda y, scores: (scores, scores)),
        light(pos_bagging_fraction=0.5),
        extreme(booster="dart"),
        extreme(objective="binary:hinge"),
        xgboost.XGBRFClassifier(),
        lightgbm.LGBMRegressor(),
    ]
    assert not any(is_booster(Learner(estimator, 0)) for estimator in refused)


def test_neither_library_is_imported():
    code = "import sys, fairkernel.training.boosting; assert not {'lightgbm', 'xgboost'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
