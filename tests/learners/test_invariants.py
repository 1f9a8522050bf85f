"""What holds for every estimator, with real learners."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import fairkernel as fk
from fairkernel.datasets import make_biased
from tests.helpers import METHODS, chances_of, from_frontier

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

LEARNERS = {
    "logistic": LogisticRegression(),
    "pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
    "forest": RandomForestClassifier(8, max_depth=4, random_state=0),
    "lightgbm": LGBMClassifier(n_estimators=12, num_leaves=6, learning_rate=0.3, verbose=-1, n_jobs=1),
    "xgboost": XGBClassifier(n_estimators=12, max_depth=3, n_jobs=1),
}


influence = partial(fk.InfluenceReweigher, constraint="demographic_parity", max_utility_loss=None)
PAIRS = {
    f"{title}, {name}": partial(method, learner)
    for title, method in (METHODS | {"frontier": from_frontier}).items()
    for name, learner in LEARNERS.items()
} | {f"influence, {name}": partial(influence, LEARNERS[name]) for name in ("logistic", "pipeline")}
PAIRS |= {f"one model, {name}": partial(fk.FairClassifier, LEARNERS[name]) for name in LEARNERS if name != "forest"}

every_pair = pytest.mark.parametrize("make", PAIRS.values(), ids=PAIRS)
few = settings(max_examples=2)
seeds = st.integers(0, 10**6)


def sample(seed):
    data = make_biased(2000, 4, bias=1.5, random_state=seed)
    return data.X, data.y, data.sensitive["group"]


def fitted_chances(make, X, y, groups, **settings):
    return chances_of(make(tolerance=0.05, **settings).fit(X, y, sensitive_features=groups), X, groups)


@every_pair
@few
@given(seeds, st.sampled_from([("no", "yes"), (1, 2), (-1, 1), (False, True), (2.0, 7.0)]))
def test_renaming_the_labels_changes_no_decision(make, seed, names):
    X, y, groups = sample(seed)
    renamed = fitted_chances(make, X, np.array(names)[y], groups, pos_label=names[1])
    assert_array_equal(renamed, fitted_chances(make, X, y, groups))


@every_pair
@few
@given(seeds)
def test_swapping_the_positive_label_gives_the_same_decisions(make, seed):
    X, y, groups = sample(seed)
    expected = fitted_chances(make, X, y, groups)
    swapped = 1 - fitted_chances(make, X, y, groups, pos_label=0)
    reordered = fitted_chances(make, X, np.array(["z", "a"])[y], groups, pos_label="a")
    for chances in (swapped, reordered):
        assert abs(chances - y).mean() == pytest.approx(abs(expected - y).mean(), abs=0.01)
    assert abs(swapped - expected).mean() < 0.05  # refits of a booster differ this much by themselves


def class_weighted(name, weight):
    if name == "xgboost":
        return clone(LEARNERS[name]).set_params(scale_pos_weight=weight)
    if name == "svm":
        return LinearSVC(class_weight={1: weight})
    key = "logisticregression__class_weight" if name == "pipeline" else "class_weight"
    return clone(LEARNERS[name]).set_params(**{key: {0: 1, 1: weight}})


ON_TRAINING_ROWS = {
    "reduction": partial(fk.ExponentiatedGradient, validation=None),
    "frontier": partial(from_frontier, validation=None),
    "postprocessor": partial(fk.FairPostprocessor, cv=None),
    "blind postprocessor": partial(fk.FairPostprocessor, cv=None, use_groups=False),
}


@pytest.mark.parametrize("method", ON_TRAINING_ROWS.values(), ids=ON_TRAINING_ROWS)
@pytest.mark.parametrize("name", LEARNERS)
@settings(max_examples=4)
@given(seeds, st.sampled_from([0.2, 1.0, 3.5]), st.sampled_from([0, 1]))
def test_a_slack_constraint_costs_no_more_than_the_learner_alone(method, name, seed, weight, pos_label):
    X, y, groups = sample(seed)
    learner = class_weighted(name, weight)
    model = method(learner, tolerance=1, pos_label=pos_label).fit(X, y, sensitive_features=groups)
    row_costs = np.where(y, weight, 1.0)
    cost = row_costs @ abs(chances_of(model, X, groups) - (y == pos_label)) / len(y)
    alone = clone(learner)
    if name in ("logistic", "pipeline"):  # at its optimum, where ours is
        (alone[-1] if name == "pipeline" else alone).set_params(solver="newton-cholesky", tol=1e-12)
    assert cost <= row_costs @ (alone.fit(X, y).predict(X) != y) / len(y) + 1e-9
    assert model.error_ == pytest.approx(cost)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@every_pair
@settings(max_examples=1)
@given(seeds)
def test_any_container_agrees_with_numpy(make, seed):
    X, y, groups = sample(seed)
    columns = {"first": groups, "second": X[:, 3] > 0}
    expected = fitted_chances(make, X, y, np.column_stack(list(columns.values())))
    for frame, series in ((pd.DataFrame, pd.Series), (pl.DataFrame, pl.Series)):
        features = frame(dict(zip("abcd", X.T, strict=True)))
        model = make(tolerance=0.05).fit(features, series(y), sensitive_features=frame(columns))
        assert_allclose(chances_of(model, features, frame(columns)[["second", "first"]]), expected, atol=1e-6)


@pytest.mark.parametrize("name", LEARNERS)
@few
@given(seeds)
def test_the_sampler_does_not_mind_the_labels_names(name, seed):
    X, y, groups = sample(seed)

    def rows(labels, pos_label):
        sampler = fk.PreferentialSampler(LEARNERS[name], cv=2, pos_label=pos_label)
        return sampler.fit(X, labels, sensitive_features=groups).sample_indices_

    expected = rows(y, 1)
    assert_array_equal(rows(np.array(["no", "yes"])[y], "yes"), expected)
    assert np.mean(np.bincount(rows(y, 0), minlength=len(y)) != np.bincount(expected, minlength=len(y))) < 0.002


def test_named_columns_go_by_name(biased):
    X, y, groups = biased
    frame = pd.DataFrame(X, columns=list("abcde"))
    people = pd.DataFrame({"female": groups, "senior": (X[:, 1] > 1).astype(int)})
    strata = pd.DataFrame({"north": X[:, 2] > 0, "urban": X[:, 3] > 1})
    model = fk.FairPostprocessor().fit(frame, y, sensitive_features=people, control_features=strata)
    expected = model.predict(frame, sensitive_features=people, control_features=strata)
    turned = {"sensitive_features": people.iloc[:, ::-1], "control_features": strata.iloc[:, ::-1]}
    assert_array_equal(model.predict(frame, **turned), expected)
    with pytest.raises(ValueError, match="senior"):
        model.predict(frame, sensitive_features=people.rename(columns={"senior": "old"}), control_features=strata)


@pytest.mark.parametrize("names", [list("abcde"), list(range(5))])
def test_columns_of_x_in_another_order_are_refused(biased, names):
    X, y, groups = biased
    frame = pd.DataFrame(X, columns=names)
    turned = frame.iloc[:, ::-1]
    with pytest.raises(ValueError, match=r"In validation_data: .*same order"):
        fk.InfluenceReweigher().fit(frame, y, sensitive_features=groups, validation_data=(turned, y, groups))
    model = fk.ExponentiatedGradient().fit(frame, y, sensitive_features=groups)
    for predict in (model.predict, model.predictors_[0].predict):
        with pytest.raises(ValueError, match="same order"):
            predict(turned)


@pytest.mark.parametrize("missing", [None, np.nan])
def test_missing_ids_are_refused(biased, missing):
    X, y, groups = biased
    model = fk.ExponentiatedGradient().fit(X, y, sensitive_features=groups)
    with pytest.raises(ValueError, match=r"row_ids has a missing value .* row 1"):
        model.predict(X[:3], row_ids=[7, missing, 9])
