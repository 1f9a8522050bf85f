import pickle
import warnings
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel.data.rows import Reading, RowArguments, read_rows
from fairkernel.datasets import make_biased
from fairkernel.learners.folds import split_rows

CHUNKS = (2500, 0, 100, 3400)

pytestmark = pytest.mark.usefixtures("client")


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


@pytest.fixture
def one_process():
    """For tests of which rows go where, which make many small passes."""
    with dask.config.set(scheduler="synchronous"):
        yield


def noise(n_rows, n_columns):
    """X, y and groups that have nothing to do with each other, so every model's true error is one half."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, n_columns)), rng.integers(2, size=n_rows), rng.integers(2, size=n_rows)


def in_two(values):
    return None if values is None else da.from_array(values, (len(values) // 2, *values.shape[1:]))


def fit_in_two(X, y, groups, row_ids=None, **settings):
    model = fk.ExponentiatedGradient(tolerance=0.5, max_iter=1, **settings)
    with warnings.catch_warnings(action="ignore", category=fk.FairnessWarning):
        return model.fit(in_two(X), in_two(y), sensitive_features=in_two(groups), row_ids=in_two(row_ids))


@pytest.mark.usefixtures("one_process")
@pytest.mark.parametrize(
    ("n_columns", "validation", "measured_on"),
    [
        (2, "auto", "training"),
        (150, "auto", "cross-validation"),
        (150, 0.5, "holdout"),
        (150, 2, "cross-validation"),
        (150, None, "training"),
    ],
)
def test_rows_are_held_out_as_in_memory(n_columns, validation, measured_on):
    X, y, groups = noise(400, n_columns)
    there = fit_in_two(X, y, groups, validation=validation)
    with warnings.catch_warnings(action="ignore", category=fk.FairnessWarning):
        here = clone(there).fit(X, y, sensitive_features=groups)
    assert there.measured_on_ == here.measured_on_ == measured_on
    if validation is None:
        assert there.error_ < 0.25  # the wide model has memorised the noise
    else:
        assert there.error_ > 0.38


@pytest.mark.usefixtures("one_process")
def test_copies_in_other_partitions_do_not_hide_overfitting():
    doubled = [np.concatenate([values, values[::-1]]) for values in noise(200, 150)]
    assert fit_in_two(*doubled, validation=2).error_ > 0.38


@pytest.mark.usefixtures("one_process")
def test_a_persons_rows_in_other_partitions_do_not_hide_overfitting():
    X, y, groups, ids = (np.concatenate([values, values[::-1]]) for values in (*noise(200, 150), np.arange(200)))
    X[200:] += 1e-3
    assert fit_in_two(X, y, groups, ids, validation=2).error_ > 0.38
    assert fit_in_two(X, y, groups, validation=2).error_ < 0.33  # without ids, half of the rows leak


@pytest.mark.usefixtures("one_process")
@pytest.mark.parametrize("validation", [0.3, 3])
@pytest.mark.parametrize("by_id", [False, True])
def test_a_row_has_one_fold_in_every_partition(validation, by_id):
    X, y, groups, ids = (np.concatenate([values, values[::-1]]) for values in (*noise(300, 2), np.arange(300)))
    if by_id:
        X[300:] += 1
    arguments = RowArguments(in_two(X), in_two(y), in_two(groups), row_ids=in_two(ids) if by_id else None)
    for fold in split_rows(validation, read_rows(arguments, Reading(takes_dask=True)), 0, "validation"):
        first, second = fold.test.collect()
        assert 60 < len(first) < 130
        assert set(first) == set(299 - second)
        assert set(fold.train.collect()[0]) == set(range(300)) - set(first)


@pytest.mark.usefixtures("one_process")
def test_copies_in_one_partition_count_once():
    rows = noise(400, 2)
    once = fit_in_two(*rows, validation=2)
    repeated = fit_in_two(*(values.repeat(3, axis=0) for values in rows), validation=2)
    assert_allclose(repeated.violation_interval_, once.violation_interval_, atol=0.02)


@pytest.mark.usefixtures("one_process")
@pytest.mark.parametrize("validation", [KFold(2), [(np.arange(200), np.arange(200, 400))]], ids=["splitter", "list"])
def test_a_splitter_is_refused(validation):
    with pytest.raises((TypeError, ValueError), match="Dask"):
        fit_in_two(*noise(400, 2), validation=validation)


@pytest.mark.usefixtures("one_process")
def test_metrics_of_quantiles_take_further_passes(table):
    def assessed(rows):
        groups = {"sensitive_features": rows.group, "control_features": rows.stratum}
        return fk.assess(rows.y, y_score=rows.score, sample_weight=rows.weight, min_share=0.33, **groups)

    report, expected = assessed(dd.from_pandas(table, npartitions=4)), assessed(table)
    stored = pickle.dumps(report)
    for metric in ("scoring_rate", "calibration_error"):
        assert_allclose(report.by_group(metric), expected.by_group(metric))
    assert_allclose(*(list(each.calibration(n_bins=4).values()) for each in (report, expected)))
    assert_allclose(report.interval("scoring_rate"), expected.interval("scoring_rate"))
    assert report.gap("scoring_rate", compare="overall") == pytest.approx(
        expected.gap("scoring_rate", compare="overall")
    )
    assert b"dask" not in stored


def test_losing_a_worker_loses_nothing(table, kill_a_worker):
    def column(name):
        return da.from_array(table[name].to_numpy(), 1500)

    def kill_one(record):
        if record["iteration"] == 0:
            kill_a_worker()

    undisturbed = fit(column)
    assert fit(column, callback=kill_one).error_ == undisturbed.error_


def test_errors_name_the_partition():
    labels = da.from_array(np.array([0, 1, 0, 1]), 2)
    with pytest.raises(ValueError, match=r"partition 1: sensitive_features has a missing value .* row 1"):
        fk.assess(labels, labels, sensitive_features=da.from_array(np.array([0, 1, 1, np.nan]), 2))
    with pytest.raises(ValueError, match="pos_label=4 is not among"):
        fk.reweigh(da.from_array(np.array([1, 2, 3, 2]), 2), sensitive_features=labels, pos_label=4)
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
        lambda: fk.GroupMoments().update(y, column, **rows),
        lambda: fk.assess_many(y, lazy, **rows),
        lambda: fk.solve_weights(lazy, [0]),
        lambda: fk.LogisticInfluence(lazy, y),
        lambda: fk.frontier(DecisionTreeClassifier(), lazy, y, **rows),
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
