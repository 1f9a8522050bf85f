"""Dask collections give what memory gives, and what is per row stays lazy."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.sizeof import sizeof
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairkernel as fk
from fairkernel.data.dask import room
from fairkernel.data.dask.partitions import Partitions
from fairkernel.datasets import make_biased
from fairkernel.influence import removal
from fairkernel.influence.fit import Fit
from fairkernel.linear.design import Design
from tests.reference import moments as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

PER_ROW = ["sample_weight_", "validation_mask_", "fairness_influence_", "utility_influence_"]
FIGURES = ["error_", "violation_", "violation_interval_", "log_odds_scale_", "n_iter_"]
TWO_STEPS = {"constraint": "demographic_parity", "max_utility_loss": None, "max_iter": 2}


@pytest.fixture(autouse=True)
def one_thread(request):
    """Quicker than a pool for such small partitions."""
    with dask.config.set({} if "client" in request.fixturenames else {"scheduler": "sync"}):
        yield


def rows_of(n_rows, n_columns=4, seed=0):
    data = make_biased(n_rows, n_columns, bias=1.5, random_state=seed)
    return data.X, data.y, data.sensitive["group"]


def lazy(rows, lengths=None):
    """By default in uneven partitions, one of them empty."""
    n_rows = len(rows[0])
    lengths = lengths or (n_rows // 3, 0, n_rows - n_rows // 3)
    return tuple(da.from_array(values, (lengths, *values.shape[1:])) for values in rows)


def fitted(rows, settings, **arguments):
    X, y, groups, *weights = rows
    return fk.InfluenceReweigher(**settings).fit(
        X, y, sensitive_features=groups, sample_weight=weights[0] if weights else None, **arguments
    )


def assert_agree(model, expected):
    assert (model.status_, model.measured_on_) == (expected.status_, expected.measured_on_)
    assert (expected.sample_weight_ < 0.5).sum() > 5
    assert_allclose(model.estimator_.coef_, expected.estimator_.coef_, atol=1e-6)
    for name in FIGURES:
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-6, err_msg=name)
    for name in PER_ROW:
        assert isinstance(getattr(model, name), da.Array)
        assert_allclose(getattr(model, name).compute(), getattr(expected, name), atol=1e-5, err_msg=name, strict=True)


def test_workers_agree_with_memory_and_losing_one_loses_nothing(kill_a_worker, client, monkeypatch):
    rows = rows_of(6000)
    expected = fitted(rows, TWO_STEPS)
    influence = Fit.influence
    calls = []

    def with_a_loss(fit, directions):
        calls.append(directions)
        if len(calls) == 2:  # the weights of the first step lie on the workers by now
            kill_a_worker()
        return influence(fit, directions)

    monkeypatch.setattr(Fit, "influence", with_a_loss)
    model = fitted(lazy(rows), TWO_STEPS)
    assert len(calls) == 2
    assert_agree(model, expected)
    assert len(pickle.dumps(model)) < 5000
    assert_array_equal(
        fk.most_influential(model.fairness_influence_), fk.most_influential(expected.fairness_influence_)
    )


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "settings", "measured_on"),
    [(15_000, 4, {"max_iter": 4}, "training"), (600, 30, TWO_STEPS, "leave-one-out")],
)
def test_weighted_rows_sorted_by_group(rng, n_rows, n_columns, settings, measured_on):
    X, y, groups = rows_of(n_rows, n_columns)
    order = np.argsort(groups, kind="stable")
    rows = X[order], y[order], groups[order], rng.uniform(0.8, 1.2, n_rows)
    settings = settings | {"estimator": LogisticRegression(class_weight="balanced")}
    model = fitted(lazy(rows), settings)
    assert model.measured_on_ == measured_on
    assert_agree(model, fitted(rows, settings))


@pytest.mark.parametrize(
    ("training", "validation", "settings"),
    [(lazy, lazy, {"beta": 0.5}), (lazy, tuple, TWO_STEPS), (lazy, lazy, {"beta": 0.5, "pos_label": 1})],
)
def test_validation_data(rng, training, validation, settings):
    rows, given = rows_of(3000), rows_of(2000, seed=1)
    if "pos_label" in settings:  # one of three classes
        rows, given = ((X, np.where(y, 1, rng.choice([0, 2], len(y))), groups) for X, y, groups in (rows, given))
    model = fitted(training(rows), settings, validation_data=validation(given))
    assert_agree(model, fitted(rows, settings, validation_data=given))


@pytest.mark.parametrize("limit", [None, 0.0])
def test_held_out_rows(limit):
    X, y, groups = rows_of(4000)
    settings = TWO_STEPS | {"validation_fraction": 0.25, "max_utility_loss": limit}
    model = fitted(lazy((X, y, groups), (1, 1, 1998, 2000)), settings)  # some partitions hold no row out
    held, weights = dask.compute(model.validation_mask_, model.sample_weight_)
    assert held.mean() == pytest.approx(0.25, abs=0.02) and not held[:2].all()
    refit = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y, sample_weight=weights)
    assert_array_equal(model.predict(X), refit.predict(X))
    if model.measured_on_ == "holdout":
        assert not weights[held].any() and model.violation_ < model.history_[0]["gap"]
        assert model.violation_ == pytest.approx(
            naive.gap(model.constraint, y[held], model.predict(X[held]), groups[held])
        )
    else:
        assert (limit, model.measured_on_) == (0.0, "cross-validation") and (weights == 1).all()


@pytest.mark.parametrize("has_ids", [False, True])
def test_people_in_several_partitions_are_held_out_together(rng, has_ids):
    ids = np.tile(np.arange(300), 2)
    X, y, groups = (values[ids] for values in rows_of(300, 30))
    *rows, lazy_ids = lazy((X + has_ids * 0.01 * rng.normal(size=X.shape), y, groups, ids), (300, 300))
    model = fitted(rows, TWO_STEPS | {"max_iter": 1}, row_ids=lazy_ids if has_ids else None)
    held = model.validation_mask_.compute()
    assert model.measured_on_ == "holdout" and held.any()
    assert_array_equal(held[:300], held[300:])


@pytest.mark.parametrize("is_streamed", [False, True])
def test_x_is_read_once_unless_there_is_no_room_for_it(monkeypatch, is_streamed):
    rows = rows_of(3000)
    X, y, groups = lazy(rows, (1000, 1000, 1000))
    reads = []
    X = X.map_blocks(lambda block: reads.append(len(block)) or block, meta=X._meta)
    if is_streamed:
        monkeypatch.setattr(room, "_memory", lambda: rows[0].nbytes)
    model = fitted((X, y, groups), TWO_STEPS)
    n_reads = len(reads)
    assert n_reads > 30 if is_streamed else n_reads == 3 + 2  # two partitions are weighed first
    assert_agree(model, fitted(rows, TWO_STEPS))
    assert len(reads) == n_reads  # the results do not need X


def test_frames_pickles_and_refusals():
    X, y, groups = rows_of(3000)
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y, group=groups), 2)

    def columns(frame):
        return frame[["x0", "x1", "x2", "x3"]], frame["y"], frame["group"]

    model = fitted(columns(frame), TWO_STEPS)
    assert_agree(model, fitted((X, y, groups), TWO_STEPS))
    assert_allclose(frame.assign(weight=model.sample_weight_).compute()["weight"], model.sample_weight_.compute())
    opened = pickle.loads(pickle.dumps(model))
    assert all(getattr(opened, name) is None for name in PER_ROW)
    features = columns(frame)[0].compute()
    assert_array_equal(opened.predict_proba(features), model.predict_proba(features))
    with pytest.raises(TypeError, match="persist"):
        fitted(columns(frame.shuffle("x0")), {})
    with pytest.raises(TypeError, match="Dask collection"):
        fitted(columns(frame), {"estimator": make_pipeline(StandardScaler(), LogisticRegression())})


def test_few_columns_of_the_lp_leave_their_partitions(rng, monkeypatch):
    matrix = rng.standard_t(4, (2, 200_000))
    limits = 0.2 * np.minimum(matrix, 0).sum(axis=1)
    expected = 1 - fk.solve_weights(matrix, limits)
    shards = Partitions.read(
        lambda part: removal.Columns(part["rows"].T.copy(), np.ones(len(part["rows"]))),
        {"rows": da.from_array(matrix.T, (25_000, 2))},
    )
    sizes = []
    least_removal = removal.least_removal
    monkeypatch.setattr(removal, "_MOST_COLUMNS", 300)
    monkeypatch.setattr(
        removal, "least_removal", lambda columns, *rest: sizes.append(len(columns)) or least_removal(columns, *rest)
    )
    assert_allclose(np.concatenate(removal.RemovalProblem(shards).solve(limits).collect()), expected, atol=1e-6)
    assert max(sizes) < 1000


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_dask_knows_the_size_of_a_design(container):
    X, _, _ = rows_of(20_000, 40)
    assert X.nbytes <= sizeof(Design(container(X), np.zeros(40))) < 1.6 * X.nbytes
