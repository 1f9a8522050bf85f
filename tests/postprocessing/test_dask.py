"""FairPostprocessor on Dask collections."""

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel.data.hashing import row_hashes, uniforms
from fairkernel.postprocessing import merged_curves
from tests.spread import FEATURES, as_arrays, as_frames, fit, in_memory, table


@pytest.fixture
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same(there, here):
    assert (there.status_, there.measured_on_, there.groups_) == (here.status_, here.measured_on_, here.groups_)
    assert_allclose([there.error_, there.violation_], [here.error_, here.violation_], atol=1e-7)
    assert there.lottery_share_ == pytest.approx(here.lottery_share_, abs=0.04)


def assert_measured_on(rows, model, X, weights=None):
    chances = model.decision_proba(X, sensitive_features=rows.group)
    assert model.error_ == pytest.approx(np.average(np.abs(chances - rows.y), weights=weights), abs=1e-9)
    frame = rows.assign(weight=1.0 if weights is None else weights, chance=chances)
    frame["selected"] = frame.weight * frame.chance
    events = frame.groupby("y") if model.constraint == "equalized_odds" else [(None, frame)]
    sums = [event.groupby("group")[["selected", "weight"]].sum() for _, event in events]
    assert model.violation_ == pytest.approx(max(np.ptp(own.selected / own.weight) for own in sums), abs=1e-9)


def test_a_fitted_pipeline_scores_on_the_workers(client):
    columns = [*FEATURES, "group"]
    encoder = make_column_transformer((OneHotEncoder(), ["group"]), remainder="passthrough")
    learner = make_pipeline(encoder, DecisionTreeClassifier(max_depth=6, random_state=0))
    model = fk.FairPostprocessor(FrozenEstimator(learner.fit(table()[columns], table().y)), "equalized_odds")
    there = fit(clone(model), as_frames, columns, sample_weight="weight")
    assert_same(there, fit(model, in_memory, columns, sample_weight="weight"))
    assert_measured_on(table(), there, table()[columns], table().weight)


def test_losing_a_worker_loses_nothing(kill_a_worker, monkeypatch):
    next_rates = merged_curves._next_rates
    kills = [kill_a_worker]

    def after_a_kill(*arguments):
        if kills:
            kills.pop()()
        return next_rates(*arguments)

    monkeypatch.setattr(merged_curves, "_next_rates", after_a_kill)
    monkeypatch.setattr(merged_curves, "_EDGES_PER_SLOT", 400)
    there, here = (fit(fk.FairPostprocessor(), column) for column in (as_arrays, in_memory))
    assert not kills
    assert_same(there, here)
    assert_measured_on(table(), there, table()[FEATURES].to_numpy())


@pytest.mark.parametrize("column", [as_arrays, as_frames])
@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"constraint": "equalized_odds"}, {"sample_weight": "weight", "control_features": "stratum"}),
        ({"confidence": 0.9, "tolerance": 0.1}, {"row_ids": "person"}),
        ({"limits": {"selection_rate": (None, 0.1)}, "pos_label": "accept"}, {"y": "answer"}),
        ({"missing_groups": "unknown"}, {"sensitive_features": "patchy"}),
    ],
)
def test_given_scores_agree_with_memory(in_this_thread, column, settings, rows):
    model = fk.FairPostprocessor("precomputed", **settings)
    there, here = (fit(clone(model), each, "score", **rows) for each in (column, in_memory))
    assert_same(there, here)
    assert_allclose(there.violation_interval_, here.violation_interval_, atol=1e-6)
    assert np.array_equal(there.pooled_cutoffs_, here.pooled_cutoffs_)


def test_figures_are_those_of_the_held_out_rows(in_this_thread):
    model = fit(fk.FairPostprocessor(cv=0.3), as_arrays, row_ids="person")
    held = table()[uniforms(row_hashes(table().person), ~0 % 2**64, spread=False) < 0.3]
    assert model.measured_on_ == "holdout"
    assert_measured_on(held, model, held[FEATURES].to_numpy())


def test_each_fold_is_scored_by_its_own_model(in_this_thread):
    there = fit(fk.FairPostprocessor(cv=3), as_arrays)
    X = table()[FEATURES].to_numpy()
    folds = (3 * uniforms(row_hashes(X), ~0 % 2**64, spread=False)).astype(int)
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(3)]
    assert len(there.estimators_) == 3
    assert_same(there, fit(fk.FairPostprocessor(cv=splits), in_memory))


def test_without_groups(in_this_thread):
    model = fk.FairPostprocessor(use_groups=False, tolerance=0.05)
    there = fit(clone(model), as_arrays)
    assert there.error_ == pytest.approx(fit(model, in_memory).error_, abs=3e-4)
    assert_measured_on(table(), there, table()[FEATURES].to_numpy())


def test_one_class_of_a_fitted_model_against_the_rest(in_this_thread):
    learner = LogisticRegression().fit(table()[FEATURES], table().group)
    model = fk.FairPostprocessor(learner, prefit=True, pos_label="a")
    rows = {"y": "group", "sensitive_features": "stratum"}
    assert_same(*(fit(clone(model).set_params(estimator=learner), each, **rows) for each in (as_frames, in_memory)))


def assert_classes_measured(model, X, weights):
    rows = table()
    groups = {"sensitive_features": rows.group} if model.use_groups else {}
    chances = model.decision_proba(X, **groups)
    is_right = rows.grade.to_numpy()[:, None] == model.classes_
    rates = [np.average(chances[rows.group == name], axis=0, weights=weights[rows.group == name]) for name in "abc"]
    assert model.status_ == "converged"
    assert model.error_ == pytest.approx(1 - np.average(chances[is_right], weights=weights), abs=1e-9)
    assert model.violation_ == pytest.approx(np.ptp(rates, axis=0).max(), abs=1e-9)


def test_several_classes_on_the_workers(client):
    columns = ["mid", "high", "low"]  # a frame's go by name
    model = fk.FairPostprocessor("precomputed")
    there, here = (fit(clone(model), each, columns, "grade", sample_weight="weight") for each in (as_frames, in_memory))
    assert_classes_measured(there, table()[columns], table().weight)
    assert_allclose(there.cost_tables_, here.cost_tables_, atol=1e-6)
    assert there.error_ == pytest.approx(here.error_, abs=0.002)


@pytest.mark.parametrize("kind", ["own", "blind", "tree"])
def test_several_classes_from_a_model(in_this_thread, kind):
    X = table()[FEATURES].to_numpy()
    tree = FrozenEstimator(DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, table().grade))
    model = fk.FairPostprocessor(tree if kind == "tree" else None, tolerance=0.03, use_groups=kind != "blind", cv=None)
    there, here = (fit(clone(model), each, y="grade") for each in (as_arrays, lambda name: table()[name].to_numpy()))
    assert_classes_measured(there, X, np.ones(len(X)))
    assert there.error_ == pytest.approx(here.error_, abs=0.002)
    assert there.lottery_share_ == pytest.approx(here.lottery_share_, abs=0.02)


def test_what_is_refused(in_this_thread):
    with pytest.raises(TypeError, match=r"Dask collection.*logistic"):
        fit(fk.FairPostprocessor(DecisionTreeClassifier()), as_arrays)
    with pytest.raises(ValueError, match="not in the sorted order"):
        fit(fk.FairPostprocessor("precomputed"), as_arrays, ["low", "high", "mid"], "grade")
    with pytest.raises(TypeError, match="one column: the score of 'a'"):
        fit(fk.FairPostprocessor("precomputed", pos_label="a"), as_arrays, y="group", sensitive_features="stratum")
    with pytest.raises(ValueError, match="runs against the label"):
        fit(fk.FairPostprocessor("precomputed", pos_label="refuse"), as_arrays, "score", "answer")


def test_a_fitted_booster_gets_categories_that_differ_between_partitions(in_this_thread):
    def column(source):
        return lambda name: source(name).astype({"group": "category"}) if isinstance(name, list) else source(name)

    columns = [*FEATURES, "group"]
    learner = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)
    learner.fit(column(in_memory)(columns), table().y)
    there = fit(fk.FairPostprocessor(learner, prefit=True), column(as_frames), columns)
    assert_measured_on(table(), there, column(in_memory)(columns))
