"""FairClassifier on Dask collections."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairkernel as fk
from fairkernel.data.hashing import row_hashes, uniforms
from fairkernel.training import bases
from tests.spread import FEATURES, as_arrays, as_frames, fit, in_memory, table

pytestmark = pytest.mark.filterwarnings("ignore:.*few:UserWarning")


@pytest.fixture
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same(there, here):
    assert (there.status_, there.measured_on_, there.groups_) == (here.status_, here.measured_on_, here.groups_)
    assert_allclose(there.estimator_.coef_, here.estimator_.coef_, atol=1e-6)
    assert_allclose(there.calibration_, here.calibration_, atol=1e-5)
    assert_allclose([there.error_, there.violation_], [here.error_, here.violation_], atol=1e-12)
    assert_allclose(there.violation_interval_, here.violation_interval_)


def test_workers_give_the_model_of_memory(client):
    model = fk.FairClassifier(constraint="equal_opportunity", tolerance=0.05, validation=None)
    rows = {"sample_weight": "weight", "control_features": "stratum", "y": "answer"}
    model.set_params(pos_label="accept")
    there = fit(clone(model), as_frames, **rows)
    assert_same(there, fit(model, in_memory, **rows))
    assert there.status_ == "converged"
    assert list(there.feature_names_in_) == FEATURES


def test_losing_a_worker_loses_nothing(kill_a_worker):
    def kill_one(record):
        if record["iteration"] == 2:
            kill_a_worker()

    model = fk.ExponentiatedGradient(randomized=False, tolerance=0.05)
    there = fit(clone(model).set_params(callback=kill_one), as_arrays)
    here = fit(fk.FairClassifier(tolerance=0.05), in_memory)
    assert len(there.history_) == len(here.history_) > 3
    assert (there.predict(table()[FEATURES].to_numpy()) == here.predict(table()[FEATURES])).all()


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"confidence": 0.9, "tolerance": 0.1, "validation": None}, {"row_ids": "person"}),
        ({"missing_groups": "unknown", "tolerance": 0.05}, {"sensitive_features": "patchy"}),
        ({"estimator": LogisticRegression(C=np.inf, fit_intercept=False), "ratio": 0.8}, {}),
        ({"tolerance": 0.9}, {}),
    ],
)
def test_settings_agree_with_memory(in_this_thread, settings, rows):
    assert_same(*(fit(fk.FairClassifier(**settings), column, **rows) for column in (as_arrays, in_memory)))


def test_steps_in_a_subspace_agree_with_memory(in_this_thread, monkeypatch):
    monkeypatch.setattr(bases, "ALWAYS_FACTORISE", 1)
    assert_same(*(fit(fk.FairClassifier(tolerance=0.05), column) for column in (as_arrays, in_memory)))


def test_far_rows_are_left_out_in_any_partition(in_this_thread):
    X = table()[FEATURES].to_numpy().copy()
    X[[5, 4000], 0] = 1e6, -1e6
    columns = X, table().y.to_numpy(), table().group.to_numpy()
    there, here = (
        fk.FairClassifier(tolerance=0.05).fit(X, y, sensitive_features=groups)
        for X, y, groups in ([da.from_array(each, {0: 2000}) for each in columns], columns)
    )
    assert_same(there, here)


def test_many_small_sparse_partitions(in_this_thread):
    rows = table()[::10]
    X = csr_matrix(rows[FEATURES].where(rows[FEATURES] > 0, 0.0))
    chunks = (1, 1, *[26] * 23)
    y, groups = (da.from_array(rows[name].to_numpy(), (chunks,)) for name in ("y", "stratum"))
    model = fk.FairClassifier(tolerance=0.03, validation=None)
    there = clone(model).fit(da.from_array(X, (chunks, 3), asarray=False), y, sensitive_features=groups)
    assert_same(there, model.fit(X, rows.y, sensitive_features=rows.stratum))


def test_limits_are_met_on_all_partitions(in_this_thread):
    model = fk.FairClassifier(tolerance=0.03, limits={"selection_rate": (None, 0.1)})
    there = fit(clone(model), as_arrays)
    decisions = there.predict(table()[FEATURES].to_numpy())
    assert there.status_ == "converged"
    assert 0.09 < decisions.mean() <= 0.1
    assert there.error_ == pytest.approx(fit(model, in_memory).error_, abs=0.002)


def test_figures_are_those_of_the_held_out_rows(in_this_thread):
    model = fit(fk.FairClassifier(tolerance=0.05, validation=0.3), as_arrays, row_ids="person")
    held = table()[uniforms(row_hashes(table().person), ~0 % 2**64, spread=False) < 0.3]
    decisions = model.predict(held[FEATURES].to_numpy())
    assert (model.measured_on_, model.status_) == ("holdout", "converged")
    assert model.error_ == pytest.approx((decisions != held.y).mean())
    assert model.violation_ == pytest.approx(fk.demographic_parity_gap(None, decisions, sensitive_features=held.group))


def test_other_learners_are_refused_before_any_row_is_loaded():
    lightgbm = pytest.importorskip("lightgbm")
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("Rows were loaded.")):
        for learner in (lightgbm.LGBMClassifier(), make_pipeline(StandardScaler(), LogisticRegression())):
            with pytest.raises(TypeError, match=r"Dask collection.*logistic"):
                fit(fk.FairClassifier(learner), as_arrays)
