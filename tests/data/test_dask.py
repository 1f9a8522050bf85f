import os
import signal
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel.datasets import make_biased

CHUNKS = (2500, 0, 100, 3400)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def table():
    """Sorted by group, so that partitions lack groups. The rows of the third partition have no weight."""
    data = make_biased(6000, 3, 3, bias=2.0)
    data = data[np.argsort(data.sensitive["group"])]
    frame = pd.DataFrame(data.X, columns=list("uvw"))
    weights = np.where((frame.index >= 2500) & (frame.index < 2600), 0, 1 + frame.w**2)
    return frame.assign(
        y=data.y,
        decision=frame.v > 0,
        score=(frame.v / 9 + 0.5).clip(0, 1),
        group=np.array(list("abc"))[data.sensitive["group"]],
        stratum=frame.w > 0,
        weight=weights,
    )


@pytest.fixture(params=["arrays", "frames"])
def spread(request, table):
    if request.param == "arrays":
        return lambda name: da.from_array(values := table[name].to_numpy(), (CHUNKS, *[2] * (values.ndim - 1)))
    edges = np.cumsum((0, *CHUNKS))
    parts = [dask.delayed(table.iloc[start:stop]) for start, stop in pairwise(edges)]
    return dd.from_delayed(parts, meta=table.iloc[:0], verify_meta=False).__getitem__


def rows_by(column):
    return {
        "sensitive_features": column("group"),
        "control_features": column("stratum"),
        "sample_weight": column("weight"),
    }


def test_assess(table, spread):
    there, here = (
        fk.assess(column("y"), column("decision"), y_score=column("score"), **rows_by(column))
        for column in (spread, table.get)
    )
    assert there.groups == here.groups
    for name in there.metrics:
        assert_allclose(there.by_stratum(name), here.by_stratum(name), err_msg=name)


def test_reweigh(table, spread):
    there, here = (fk.reweigh(column("y"), **rows_by(column)) for column in (spread, table.get))
    assert isinstance(there, da.Array)
    assert_allclose(there.compute(), here)


def fit(column, **settings):
    return fk.ExponentiatedGradient(tolerance=0.05, **settings).fit(
        column(list("uvw")), column("y"), sensitive_features=column("group"), sample_weight=column("weight")
    )


def test_the_reduction(table, spread):
    there, here = fit(spread), fit(table.get)
    assert there.error_ == pytest.approx(here.error_, abs=1e-4) and there.violation_ <= 0.05 + 1e-7
    assert np.mean(abs(there.decision_proba(table[list("uvw")]) - here.decision_proba(table[list("uvw")]))) < 1e-3


def test_the_frontier(table, spread):
    there, here = (
        fk.frontier(None, column(list("uvw")), column("y"), sensitive_features=column("group"), tolerances=[0.2])
        for column in (spread, table.get)
    )
    assert_allclose(there.errors, here.errors, atol=1e-4)


def test_losing_a_worker_loses_nothing(table, client):
    def column(name):
        return da.from_array(table[name].to_numpy(), 1500)

    def kill_one(record):
        if record["iteration"] == 0:
            os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)

    before, undisturbed = set(client.run(os.getpid).values()), fit(column)
    assert fit(column, callback=kill_one).error_ == undisturbed.error_
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before


def test_errors_name_the_partition():
    labels = da.from_array(np.array([0, 1, 0, 1]), 2)
    with pytest.raises(ValueError, match=r"partition 1: sensitive_features has a missing value .* row 1"):
        fk.assess(labels, labels, sensitive_features=da.from_array(np.array([0, 1, 1, np.nan]), 2))
    with pytest.raises(ValueError, match="binary"):
        fk.reweigh(da.from_array(np.array([1, 2, 3, 2]), 2), sensitive_features=labels, pos_label=2)
    with pytest.raises(TypeError, match="sensitive_features must be a Dask"):
        fk.assess(labels, labels, sensitive_features=[0, 1, 0, 1])
    with pytest.raises(ValueError, match=r"Lengths differ|same length"):
        fk.assess(labels, labels[:3], sensitive_features=labels)
    assert fk.assess(labels, labels.rechunk(3), sensitive_features=labels).gap("accuracy") == 0


def test_other_entry_points_refuse_without_loading(biased):
    X, y, groups = biased
    lazy = da.from_delayed(dask.delayed(divmod)(1, 0), X.shape, float)  # loading it would raise another error
    column, rows = lazy[:, 0], {"sensitive_features": groups}
    calls = [
        lambda: fk.preferential_sample(y, column, **rows),
        lambda: fk.uniform_sample(column, **rows),
        lambda: fk.massage(y, column, **rows),
        lambda: fk.GroupMoments().update(y, column, **rows),
        lambda: fk.assess_many(y, lazy, **rows),
        lambda: fk.solve_weights(lazy, [0]),
        lambda: fk.LogisticInfluence(lazy, y),
        lambda: fk.most_influential(column),
        lambda: fk.frontier(DecisionTreeClassifier(), lazy, y, **rows),
        lambda: fk.ExponentiatedGradient().fit(X, y, **rows).predict(lazy),
        lambda: fk.InfluenceReweigher().fit(X, y, validation_data=(lazy, y, groups), **rows),
    ]
    models = [
        fk.ExponentiatedGradient(DecisionTreeClassifier()),
        fk.ExponentiatedGradientRegressor(max_loss=1),
        fk.InfluenceReweigher(),
        fk.FairPostprocessor(),
        fk.PreferentialSampler(),
    ]
    for call in calls + [lambda model=model: model.fit(lazy, y, **rows) for model in models]:
        with pytest.raises(TypeError, match="Dask collection"):
            call()
