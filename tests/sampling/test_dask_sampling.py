"""On Dask collections the sampling functions give what they give in memory, lazily."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fairkernel as fk
from tests.sampling.test_score_checks import draw as draw_scores

N_ROWS = 9000
CHUNKS = (6000, 0, 1, 999, 2000)  # the first is too large to send its scores whole


def lazy(values):
    return da.from_array(values, (CHUNKS, *values.shape[1:]))


@pytest.fixture(autouse=True)
def one_process(request):
    with dask.config.set({} if "client" in request.fixturenames else {"scheduler": "sync"}):
        yield


@pytest.fixture(scope="module")
def rows():
    """The first partition has one group, and the last has one class."""
    rng = np.random.default_rng(0)
    groups = np.where(np.arange(N_ROWS) < 6000, 2, rng.integers(3, size=N_ROWS))
    classes = np.where(np.arange(N_ROWS) < 7000, rng.integers(3, size=N_ROWS), 0)
    return classes, rng.random((N_ROWS, 3)), groups, rng.integers(2, size=N_ROWS)


def assert_as_in_memory(function, *columns, groups, strata=None, **settings):
    expected = function(*columns, sensitive_features=groups, control_features=strata, **settings)
    lazy_strata = None if strata is None else lazy(strata)
    result = function(*map(lazy, columns), sensitive_features=lazy(groups), control_features=lazy_strata, **settings)
    assert (result.chunks, result.dtype) == ((CHUNKS,), expected.dtype)
    assert_array_equal(result.compute(), expected)


@pytest.mark.parametrize("digits", [0, 2, 16], ids=["two scores", "ties", "no ties"])
def test_two_labels(rows, digits):
    classes, scores, groups, strata = rows
    y, scores = np.where(classes == 0, "yes", "no"), scores[:, 0].round(digits)
    assert_as_in_memory(fk.preferential_sample, y, scores, groups=groups, pos_label="yes", return_counts=True)
    assert_as_in_memory(fk.massage, y, scores, groups=groups, strata=strata, pos_label="yes", strength=0.9)


@pytest.mark.parametrize("pos_label", [None, 1])
def test_several_classes(rows, pos_label):
    y, scores, groups, strata = rows
    settings = {"groups": groups, "strata": strata, "pos_label": pos_label, "return_counts": True}
    assert_as_in_memory(fk.preferential_sample, y, scores.round(1), **settings)
    assert_as_in_memory(fk.uniform_sample, y, random_state=3, **settings)


def test_massage_moves_one_class_of_several_and_refuses_all(rows):
    y, scores, groups, _ = rows
    assert_as_in_memory(fk.massage, np.array(["a", "bb", "c"])[y], scores, groups=groups, pos_label="c")
    with pytest.raises(TypeError, match="Pass pos_label to equalise one class"):
        fk.massage(lazy(y), lazy(scores), sensitive_features=lazy(groups))


def test_limits_on_the_change(rows):
    y, _, groups, _ = rows
    assert_as_in_memory(fk.uniform_sample, y == 0, groups=groups, strength=0.0, return_counts=True)
    with pytest.warns(fk.FairnessWarning, match="short of parity"):
        assert_as_in_memory(fk.uniform_sample, y == 0, groups=groups, max_copies=2, return_counts=True)


def test_bad_input(rows):
    y, scores, groups, _ = rows
    with pytest.raises(TypeError, match="Pass return_counts=True"):
        fk.uniform_sample(lazy(y), sensitive_features=lazy(groups))
    gappy = np.where(np.arange(N_ROWS) == 6003, np.nan, scores[:, 0])
    with pytest.raises(ValueError, match=r"partition 3: scores has a missing value .* row 2"):
        fk.massage(lazy(y == 0), lazy(gappy), sensitive_features=lazy(groups))


def test_rows_that_change_before_computing_are_noticed(rows):
    y, _, groups, _ = rows
    source = {"y": y == 0}
    changing = da.map_blocks(lambda places: source["y"][places], lazy(np.arange(N_ROWS)), dtype=bool)
    counts = fk.uniform_sample(changing, sensitive_features=lazy(groups), return_counts=True)
    source["y"] = y == 1
    with pytest.raises(ValueError, match="persist"):
        counts.compute()


def test_a_shuffled_frame_gets_columns_of_its_own(rows):
    y, scores, groups, _ = rows
    table = pd.DataFrame({"y": y == 0, "score": scores[:, 0], "group": groups, "id": np.arange(N_ROWS)})
    frame = dd.from_pandas(table, npartitions=4).shuffle("id", shuffle_method="disk")

    def sampled(rows):
        return rows.assign(
            counts=fk.preferential_sample(rows.y, rows.score, sensitive_features=rows.group, return_counts=True),
            uniform=fk.uniform_sample(rows.y, sensitive_features=rows.group, return_counts=True),
            label=fk.massage(rows.y, rows.score, sensitive_features=rows.group),
        )

    planned, expected = sampled(frame), sampled(table)
    result = planned.compute().sort_values("id")
    part = planned.partitions[2].compute()
    assert_array_equal(part.counts, expected.counts[part.id])
    assert_array_equal(result[["counts", "label"]], expected[["counts", "label"]])
    assert_array_equal(*(own.groupby(["group", "y"]).uniform.sum() for own in (result, expected)))


def test_workers_agree_with_memory_and_one_may_be_lost(rows, kill_a_worker):
    y, scores, groups, _ = rows
    expected = fk.preferential_sample(y, scores, sensitive_features=groups, return_counts=True)
    audited = fk.audit(y_score=scores[:, 0], sensitive_features=groups).to_html()
    y, scores, groups = dask.persist(*(lazy(column) + 0 for column in (y, scores, groups)))
    counts = fk.preferential_sample(y, scores, sensitive_features=groups, return_counts=True)
    kill_a_worker()
    assert_array_equal(counts, expected)
    assert fk.audit(y_score=scores[:, 0], sensitive_features=groups).to_html() == audited


def test_partitions_of_one_label_are_checked_together():
    y, scores, groups = draw_scores(40_000, -1.0)
    order = y.argsort()
    chunks = ((np.sum(y == 0), np.sum(y == 1)),)
    y, scores, groups = (da.from_array(column[order], chunks) for column in (y, scores, groups))
    with pytest.raises(ValueError, match="runs against the label"):
        fk.massage(y, scores, sensitive_features=groups)
