"""On Dask, equal rows are split or kept together as they are in memory."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fairkernel as fk
from fairkernel.data import lookalikes
from fairkernel.data.rows import Reading, RowArguments, read_rows
from fairkernel.learners.folds import dealt_into_folds
from fairkernel.learners.validation import count_people, with_people

N_ROWS = 6000


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(params=["all rows", "a sample"])
def either_way(request, monkeypatch):
    if request.param == "a sample":
        monkeypatch.setattr(lookalikes, "_FEWEST_SAMPLED", 0)


def people(n_values, n_copies=1):
    """Sorted by label and group, so that equal rows agree within most partitions."""
    rng = np.random.default_rng(0)
    n_people = N_ROWS // n_copies
    values = rng.integers(n_values, size=n_people) / n_values
    groups = rng.random(n_people) < 0.3 + 0.4 * values
    y = rng.random(n_people) < 0.2 + 0.7 * values
    order = np.lexsort((rng.random(n_people * n_copies), np.tile(groups, n_copies), np.tile(y, n_copies))) % n_people
    return values[order, None], y[order], groups[order]


def lazy(columns):
    return [da.from_array(column, 1000) for column in columns]


def dask_rows(columns):
    return with_people(read_rows(RowArguments(*lazy(columns)), Reading(takes_dask=True)))


def folds_per_value(columns):
    folds = np.concatenate(dealt_into_folds(dask_rows(columns), 4, 0).collect())
    values = columns[0].ravel()
    return len(set(zip(values, folds, strict=True))) / len(set(values))


@pytest.mark.parametrize(("n_values", "least"), [(2, 4), (300, 3.8), (3000, 1.7)])
def test_different_people_with_equal_rows_are_dealt_out_and_counted_one_by_one(either_way, n_values, least):
    assert folds_per_value(people(n_values)) >= least
    assert count_people(dask_rows(people(n_values))).sum() > 0.99 * N_ROWS  # a pair can agree by chance


@pytest.mark.parametrize("n_copies", [2, 30])
def test_copies_stay_in_one_fold(either_way, n_copies):
    assert folds_per_value(people(2**40, n_copies)) == 1


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
@pytest.mark.parametrize(
    "model", [fk.FairClassifier(tolerance=0.5, validation=0.3), fk.InfluenceReweigher(tolerance=0.5)], ids=repr
)
@pytest.mark.parametrize("n_values", [2, 5])
def test_the_reported_error_on_categories_is_that_in_memory(model, n_values):
    def fitted(X, y, groups):
        model.fit(X, y, sensitive_features=groups)
        return model.measured_on_, model.error_

    there, here = fitted(*lazy(people(n_values))), fitted(*people(n_values))
    assert there[0] == here[0]
    assert_allclose(there[1], here[1], atol=0.01)
