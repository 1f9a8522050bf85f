"""Predictions on Dask collections are lazy, and equal those in memory."""

import pickle
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel.datasets import make_biased
from fairkernel.rules.batches import TooFewToSplitError

N_ROWS = 1200
CHUNKS = (500, 0, 1, 99, 300, 300)
FEATURES = list("uvw")


def lazy(values, chunks=CHUNKS):
    values = np.asarray(values)
    return da.from_array(values, (chunks, *values.shape[1:]))


def no_computing():
    return dask.config.set(scheduler=lambda *_, **__: pytest.fail("The call is not lazy."))


@pytest.fixture(autouse=True)
def one_process(request):
    with dask.config.set({} if "client" in request.fixturenames else {"scheduler": "sync"}):
        yield


@pytest.fixture(scope="module")
def table():
    data = make_biased(N_ROWS, 3, bias=2.0)
    frame = pd.DataFrame(data.X, columns=FEATURES)
    return frame.assign(
        row=np.arange(N_ROWS),
        id=np.random.default_rng(0).permutation(N_ROWS),
        label=np.array(["no", "yes"])[data.y],
        grade=np.array(["a", "bb", "ccc"])[data.y + (frame.v > 0)],
        amount=frame.u + frame.v**2,
        group=np.array(["f", "m"])[data.sensitive["group"]],
        weight=1 + frame.w**2,
    )


TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
MODELS = {
    "reduction": (fk.ExponentiatedGradient(TREE, pos_label="yes", validation=None), "label"),
    "reduction of classes": (fk.ExponentiatedGradient(TREE, validation=None, max_iter=4), "grade"),
    "mean scores": (fk.ExponentiatedGradient(constraint="mean_score_parity", pos_label="no", validation=None), "label"),
    "regressor": (fk.ExponentiatedGradientRegressor(max_loss=10, validation=None), "amount"),
    "one model": (fk.FairClassifier(pos_label="no"), "label"),
    "post-processor": (fk.FairPostprocessor(TREE, pos_label="yes", cv=None), "label"),
    "post-processor of classes": (fk.FairPostprocessor(TREE, cv=None), "grade"),
    "influence": (fk.InfluenceReweigher(pos_label="yes"), "label"),
}


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
@pytest.mark.parametrize("name", MODELS)
def test_every_prediction_is_lazy_and_as_in_memory(table, name):
    model, target = MODELS[name]
    model.fit(table[FEATURES], table[target], sensitive_features=table.group)
    frame = dd.from_pandas(table, npartitions=4)
    kept = (table.row < 300) | (table.row >= 600)  # which leaves an empty partition, and sizes unknown
    filtered = frame[(frame.row < 300) | (frame.row >= 600)]

    def groups(rows):
        return {"sensitive_features": rows.group} if isinstance(model, fk.FairPostprocessor) else {}

    for method in ("predict", "predict_proba", "decision_function", "decision_proba"):
        if hasattr(model, method):
            with no_computing():
                result = getattr(model, method)(filtered[FEATURES], **groups(filtered))
            expected = getattr(model, method)(table[kept][FEATURES], **groups(table[kept]))
            assert (result.dtype, result.shape[1:]) == (expected.dtype, expected.shape[1:])
            (assert_allclose if expected.dtype == float else assert_array_equal)(result.compute(), expected)
    scores = [model.score(rows[FEATURES], rows[target], rows.weight, **groups(rows)) for rows in (table, frame)]
    assert scores[1] == pytest.approx(scores[0], abs=1e-12)


@pytest.fixture(scope="module")
def blocks():
    """Ten scores, so that parity rests on splitting blocks of identical rows."""
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=N_ROWS)
    scores = (rng.integers(6, size=N_ROWS) + 4 * groups) / 10
    y = (rng.random(N_ROWS) < scores).astype(int)
    model = fk.FairPostprocessor("precomputed", tolerance=0.0).fit(scores, y, sensitive_features=groups)
    assert model.batch_needs_ is not None
    return model, scores, y, groups


def test_identical_rows_are_split_across_partitions_as_in_memory(blocks):
    model, scores, _, groups = blocks
    expected = model.predict(scores, sensitive_features=groups)
    assert_array_equal(model.predict(lazy(scores, 30), sensitive_features=lazy(groups, 30)), expected)
    assert_array_equal(model.predict(lazy(scores), sensitive_features=lazy(groups)), expected)
    assert fk.assess(y_pred=expected, sensitive_features=groups).gap("selection_rate") < 0.005


def test_too_few_identical_rows_are_refused_but_scored(blocks):
    model, scores, y, groups = blocks
    chances = model.decision_proba(scores, sensitive_features=groups)
    few = np.flatnonzero((chances > 0) & (chances < 1))[:3]
    X, labels, own, ids = (lazy(column[few], 2) for column in (scores, y, groups, np.arange(N_ROWS)))
    with pytest.raises(TooFewToSplitError, match="Pass row_ids"):
        model.predict(X, sensitive_features=own).compute()
    expected = model.predict(scores[few], sensitive_features=groups[few], row_ids=few)
    assert_array_equal(model.predict(X, sensitive_features=own, row_ids=ids), expected)
    in_memory = model.score(scores[few], y[few], sensitive_features=groups[few])
    assert model.score(X, labels, sensitive_features=own) == in_memory


@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_a_shuffled_frame_gets_a_column_of_its_own(blocks, method):
    model, scores, y, groups = blocks
    table = pd.DataFrame({"score": scores, "y": y, "group": groups, "id": np.arange(N_ROWS)})
    frame = dd.from_pandas(table, npartitions=5).shuffle("id", shuffle_method=method)
    with no_computing():
        by_id = model.predict(frame.score, sensitive_features=frame.group, row_ids=frame.id)
        by_lot = model.predict(frame.score, sensitive_features=frame.group)
    result = frame.assign(by_id=by_id, by_lot=by_lot).compute().sort_values("id")
    assert_array_equal(result.by_id, model.predict(scores, sensitive_features=groups, row_ids=table.id))
    # Which of the identical rows win follows their order, and how many does not.
    expected = table.assign(by_lot=model.predict(scores, sensitive_features=groups))
    assert_array_equal(*(rows.groupby(["group", "score"]).by_lot.sum() for rows in (result, expected)))
    assert sum(part.sum().compute() for part in by_lot.partitions) == expected.by_lot.sum()
    assert fk.assess(frame.y, by_lot, sensitive_features=frame.group).gap("selection_rate") < 0.005


def test_a_shuffled_frame_gets_text_labels_and_several_columns(table):
    model = fk.FairClassifier(pos_label="yes").fit(table[FEATURES], table.label, sensitive_features=table.group)
    frame = dd.from_pandas(table, npartitions=3).sort_values("id")
    ordered = table.sort_values("id")
    assert_array_equal(model.predict(frame[FEATURES]).compute(), model.predict(ordered[FEATURES]))
    assert_allclose(model.predict_proba(frame[FEATURES]).compute(), model.predict_proba(ordered[FEATURES]))
    assert model.score(frame[FEATURES], frame.label) == model.score(table[FEATURES], table.label)


def test_arrays_of_unknown_sizes_stay_lazy(blocks):
    model, scores, y, groups = blocks
    X, own = (lazy(column, 400)[lazy(y, 400) == 1] for column in (scores, groups))
    with no_computing():
        decisions = model.predict(X, sensitive_features=own)
        unmatched = model.decision_proba(X, sensitive_features=lazy(groups, 400))
    assert_array_equal(decisions, model.predict(scores[y == 1], sensitive_features=groups[y == 1]))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        unmatched.compute()


def test_a_partition_may_have_no_known_group(blocks):
    _, scores, y, groups = blocks
    gappy = np.where(np.arange(N_ROWS) < 501, np.nan, groups)
    model = fk.FairPostprocessor("precomputed", missing_groups="unknown").fit(scores, y, sensitive_features=gappy)
    expected = model.predict(scores, sensitive_features=gappy)
    assert_array_equal(model.predict(lazy(scores), sensitive_features=lazy(gappy)), expected)


def test_mistakes_are_found_before_computing_and_a_later_fit_changes_nothing(table):
    frame = dd.from_pandas(table, npartitions=2)
    model = fk.ExponentiatedGradient(pos_label="yes", validation=None)
    with pytest.raises(NotFittedError):
        model.predict(frame[FEATURES])
    model.fit(table[FEATURES], table.label, sensitive_features=table.group)
    with no_computing():
        with pytest.raises(ValueError, match="column 0 of X is 'w'"):
            model.predict(frame[FEATURES[::-1]])
        with pytest.raises(ValueError, match="X has 2 features"):
            model.predict(lazy(table[["u", "v"]]))
        with pytest.raises(TypeError, match="row_ids must be a Dask"):
            model.predict(frame[FEATURES], table.id)
    expected, promised = model.predict(table[FEATURES]), model.predict(frame[FEATURES])
    model.fit(-table[FEATURES], table.label, sensitive_features=table.group)
    assert_array_equal(promised, expected)


def test_the_model_is_sent_once(table):
    ballast = LogisticRegression().fit(table[FEATURES], table.label)
    ballast.ballast_ = bytes(10**6)
    model = fk.FairPostprocessor(ballast, prefit=True, pos_label="yes")
    model.fit(table[FEATURES], table.label, sensitive_features=table.group)
    frame = dd.from_pandas(table, npartitions=6)
    for rows in (frame, frame.shuffle("id", shuffle_method="tasks")):
        graph = model.decision_proba(rows[FEATURES], sensitive_features=rows.group).__dask_graph__()
        assert sum(len(pickle.dumps(task)) > 10**6 for task in dict(graph).values()) == 1


@pytest.mark.parametrize("y", [1e9 + np.arange(N_ROWS) % 7, np.ones(N_ROWS)], ids=["far from 0", "constant"])
def test_the_regressors_score_is_that_of_scikit_learn(table, y):
    X = table[FEATURES].to_numpy()
    model = fk.ExponentiatedGradientRegressor(max_loss=1e30, validation=None).fit(X, y, sensitive_features=table.group)
    weights = (np.arange(N_ROWS) >= 500).astype(float)
    expected = r2_score(y, model.predict(X), sample_weight=weights)
    assert model.score(lazy(X), lazy(y), lazy(weights)) == pytest.approx(expected, abs=1e-6)


def test_workers_agree_with_memory_and_one_may_be_lost(blocks, kill_a_worker):
    model, scores, _, groups = blocks
    expected = model.predict(scores, sensitive_features=groups)
    frame = dd.from_pandas(pd.DataFrame({"score": scores, "group": groups, "id": np.arange(N_ROWS)}), npartitions=3)
    frame = frame.sort_values("id")
    assert_array_equal(model.predict(frame.score, sensitive_features=frame.group).compute(), expected)
    decisions = model.predict(lazy(scores), sensitive_features=lazy(groups)).persist()
    assert_array_equal(decisions, expected)
    kill_a_worker()
    assert_array_equal(decisions, expected)


@pytest.mark.parametrize("method", ["predict", "decision_proba"])
def test_a_lazy_result_does_not_follow_a_later_fit_of_the_users_learner(table, method):
    X, y, groups = table[FEATURES].to_numpy(), (table.label == "yes").to_numpy(), table.group.to_numpy()
    learner = LogisticRegression().fit(X, y)
    decide = getattr(fk.FairPostprocessor(learner, prefit=True).fit(X, y, sensitive_features=groups), method)
    expected = decide(X, sensitive_features=groups)
    result = decide(lazy(X), sensitive_features=lazy(groups))
    learner.fit(X, ~y)
    assert_array_equal(result.compute(), expected)


def test_a_learner_that_cannot_be_copied_still_predicts(table):
    X, y, groups = table[FEATURES].to_numpy(), (table.label == "yes").to_numpy(), table.group.to_numpy()
    learner = LogisticRegression().fit(X, y)
    learner.lock = threading.Lock()
    model = fk.FairPostprocessor(learner, prefit=True).fit(X, y, sensitive_features=groups)
    result = model.predict(lazy(X), sensitive_features=lazy(groups))
    assert_array_equal(result.compute(), model.predict(X, sensitive_features=groups))
