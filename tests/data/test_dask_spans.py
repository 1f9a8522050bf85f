"""A person counts once on Dask, whichever partitions their rows lie in."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from fairkernel.data import lookalikes, spans
from fairkernel.data.cells import Target
from fairkernel.data.dask import partitions
from fairkernel.data.rows import Reading, RowArguments, read_rows
from fairkernel.learners import validation
from fairkernel.learners.folds import split_rows
from fairkernel.learners.validation import Plan, count_people, with_people

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
by_ids_or_copies = pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "copies"])
weighted_or_not = pytest.mark.parametrize("is_weighted", [False, True], ids=["plain", "weighted"])


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(autouse=True)
def in_several_pieces(monkeypatch):
    monkeypatch.setattr(spans, "_ROWS_PER_PIECE", 1000)


def monthly(has_ids, is_weighted=False, n_people=1500, n_months=4, n_classes=2):
    """Month after month. Some people miss one, and those with ids change their features and labels."""
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=n_people)
    X = rng.normal(size=(n_people, 2)) + 0.3 * groups[:, None]
    y = (X.sum(axis=1) + rng.normal(size=n_people) > 0) * rng.integers(1, n_classes, size=n_people)
    ids = np.tile(np.arange(n_people), n_months)[rng.random(n_people * n_months) < 0.9]
    X, y = X[ids], y[ids]
    if has_ids:
        X = X + 0.05 * rng.normal(size=X.shape)
        y = np.where(rng.random(len(y)) < 0.05, 0, y)
    weights = rng.integers(4, size=len(y)).astype(float) if is_weighted else None
    return RowArguments(X, y, groups[ids], None, weights, ids if has_ids else None)


def lazy(arguments, n_partitions=4):
    size = -(-len(arguments.y) // n_partitions)
    return RowArguments(*(None if column is None else da.from_array(column, size) for column in arguments))


def taken(arguments, rows):
    return RowArguments(*(None if column is None else column[rows] for column in arguments))


def known(arguments, weights_are="auto", *, thorough=True):
    reading = Reading(weights_are=weights_are, target=Target.CLASSES, takes_dask=True)
    return with_people(read_rows(arguments, reading), thorough=thorough)


def assert_same_people(there, here):
    assert_allclose(there.table.squares, here.table.squares, rtol=1e-12)
    assert_array_equal(count_people(there), count_people(here))


@by_ids_or_copies
@pytest.mark.parametrize("weights_are", [None, "sampling", "frequencies"])
@pytest.mark.parametrize(("n_partitions", "n_classes"), [(2, 2), (13, 3)])
def test_squares_and_people_are_those_in_memory(has_ids, weights_are, n_partitions, n_classes):
    given = monthly(has_ids, weights_are is not None, n_classes=n_classes)
    meaning = weights_are or "auto"
    assert_same_people(known(lazy(given, n_partitions), meaning), known(given, meaning))


@pytest.mark.parametrize("thorough", [False, True])
def test_copies_that_the_sample_missed_count_once_too(monkeypatch, thorough):
    monkeypatch.setattr(lookalikes, "_FEWEST_SAMPLED", 0)
    given = monthly(False, n_people=10_000)
    assert_same_people(known(lazy(given), thorough=thorough), known(given))


@pytest.mark.parametrize("are_copies", [True, False])
def test_equal_rows_too_few_for_the_sample_are_told_by_their_labels(monkeypatch, are_copies):
    monkeypatch.setattr(lookalikes, "_FEWEST_SAMPLED", 40)
    monkeypatch.setattr(lookalikes, "SAMPLE_PER_ROOT", 0)
    given = monthly(False, n_months=1)
    for column in given[:3]:
        column[::200] = column[0]
    if not are_copies:
        given.y[::400] = 1 - given.y[0]
    assert_same_people(known(lazy(given)), known(given))


def test_copies_that_would_be_a_crowd_in_their_partition_count_once():
    given = taken(monthly(False, n_months=1), np.repeat(np.arange(200), 30))
    assert_same_people(known(lazy(given, 10)), known(given))


@by_ids_or_copies
def test_partitions_may_be_empty_or_without_weight(has_ids):
    given = monthly(has_ids, True)
    given.sample_weight[:100] = 0
    chunks = (100, 0, 1, 2000, 0, len(given.y) - 2101)
    cut = (None if column is None else da.from_array(column, (chunks, *column.shape[1:])) for column in given)
    assert_same_people(known(RowArguments(*cut)), known(given))


@by_ids_or_copies
@weighted_or_not
def test_each_fold_has_the_squares_of_its_rows_in_memory(has_ids, is_weighted):
    given = monthly(has_ids, is_weighted)
    rows = known(lazy(given))
    starts = np.cumsum([0, *lazy(given).y.chunks[0][:-1]])
    for fold in split_rows(3, rows, 0, "cv"):
        held = np.concatenate([start + own for start, own in zip(starts, fold.test.collect(), strict=True)])
        expected = known(given).whole().cells.take(held).squares
        assert_allclose(Plan(rows, [fold], None).measured.squares, expected, rtol=1e-12)


def fitted(model, given):
    return model.fit(given.X, given.y, sensitive_features=given[2], sample_weight=given[4], row_ids=given.row_ids)


ON_ALL_ROWS = {
    "reduction": lambda: fk.ExponentiatedGradient(tolerance=0.5),
    "one model": lambda: fk.FairClassifier(tolerance=0.5),
    "post-processing": lambda: fk.FairPostprocessor(tolerance=0.5),
    "influence": lambda: fk.InfluenceReweigher(tolerance=0.5),
}


@by_ids_or_copies
@weighted_or_not
@pytest.mark.parametrize("name", ON_ALL_ROWS)
def test_the_interval_is_that_in_memory(name, has_ids, is_weighted):
    given = monthly(has_ids, is_weighted, n_people=8000, n_months=3)
    there, here = (fitted(ON_ALL_ROWS[name](), rows) for rows in (lazy(given, 3), given))
    assert there.measured_on_ == here.measured_on_
    assert_allclose(reach(there), reach(here), rtol=0.03)


def reach(model):
    return model.violation_interval_[1] - model.violation_


@by_ids_or_copies
@weighted_or_not
@pytest.mark.parametrize("is_precomputed", [True, False])
def test_margins_on_given_scores_are_those_in_memory(has_ids, is_weighted, is_precomputed):
    given = monthly(has_ids, is_weighted)
    scorer = LogisticRegression().fit(given.X, given.y)
    if is_precomputed:
        given = given._replace(X=scorer.decision_function(given.X))
    settings = {"estimator": None if is_precomputed else scorer, "prefit": True, "tolerance": 0.1, "confidence": 0.9}
    there, here = (fitted(fk.FairPostprocessor(**settings), rows) for rows in (lazy(given), given))
    assert_allclose(there.violation_interval_, here.violation_interval_, atol=1e-3)
    assert_allclose(there.violation_, here.violation_, atol=1e-3)


HELD_OUT = {
    "reduction": lambda: fk.ExponentiatedGradient(tolerance=0.5, confidence=0.9, validation=0.5),
    "one model": lambda: fk.FairClassifier(tolerance=0.5, confidence=0.9, validation=0.5),
    "post-processing": lambda: fk.FairPostprocessor(tolerance=0.5, confidence=0.9, cv=2),
    "influence": lambda: fk.InfluenceReweigher(tolerance=0.5, validation_fraction=0.5),
}


@by_ids_or_copies
@weighted_or_not
@pytest.mark.parametrize("name", HELD_OUT)
def test_intervals_on_held_out_rows_are_as_wide_as_in_memory(name, has_ids, is_weighted):
    """The folds differ, so the figures do a little. Counting each month by itself takes two fifths off."""
    given = monthly(has_ids, is_weighted, n_months=3)
    there, here = (fitted(HELD_OUT[name](), rows) for rows in (lazy(given, 3), given))
    assert_allclose(reach(there), reach(here), rtol=0.1)


@by_ids_or_copies
@pytest.mark.parametrize("name", ["reduction", "one model", "post-processing"])
def test_a_guarantee_that_needs_more_people_is_refused_as_in_memory(name, has_ids):
    """The rows would be enough, if each were a person."""
    given = monthly(has_ids, n_people=300, n_months=16)
    for rows in (given, lazy(given, 16)):
        with pytest.raises(ValueError, match="confidence"):
            fitted(HELD_OUT[name]().set_params(tolerance=0.05), rows)


@weighted_or_not
def test_copies_in_validation_data_count_once(is_weighted):
    train, given = monthly(False, n_months=1), monthly(False, is_weighted)
    there, here = (
        fk.InfluenceReweigher(tolerance=0.5).fit(
            own.X, own.y, sensitive_features=own[2], validation_data=(*measured[:3], measured.sample_weight)
        )
        for own, measured in [(lazy(train), lazy(given)), (train, given)]
    )
    assert_allclose(there.violation_interval_, here.violation_interval_, atol=1e-3)


@by_ids_or_copies
@weighted_or_not
def test_the_frontier_has_the_intervals_of_memory(has_ids, is_weighted):
    given = monthly(has_ids, is_weighted, n_people=4000, n_months=3)
    there, here = (
        fk.frontier(
            None, *rows[:2], sensitive_features=rows[2], sample_weight=rows[4], row_ids=rows[5], tolerances=[0.5]
        )
        for rows in (lazy(given, 3), given)
    )
    assert_allclose(reach(there.model(0.5)), reach(here.model(0.5)), rtol=0.03)


@by_ids_or_copies
def test_too_few_people_are_not_split_however_many_months_they_have(has_ids):
    with pytest.warns(fk.FairnessWarning, match="none are held out"):
        model = fitted(fk.ExponentiatedGradient(tolerance=0.5), lazy(monthly(has_ids, n_people=30)))
    assert model.measured_on_ == "training"


def test_ids_that_span_no_partitions_leave_nothing_more_on_the_workers():
    given = taken(monthly(True), np.repeat(np.arange(1000), 2))
    assert all(shard.cells.person_totals is None for shard in known(lazy(given)).shards.collect())


def test_a_row_of_frequency_0_is_as_if_absent():
    given = monthly(True, True)
    assert_same_people(known(given, "frequencies"), known(taken(given, given.sample_weight > 0), "frequencies"))


def test_a_missing_id_is_refused():
    given = monthly(True)
    with pytest.raises(ValueError, match="row_ids"):
        known(lazy(given._replace(row_ids=np.where(given.row_ids == 7, np.nan, given.row_ids))))


@pytest.mark.parametrize("name", ["reduction", "influence"])
def test_a_fit_samples_and_exchanges_once(monkeypatch, name):
    calls = []
    sample, find = lookalikes.with_copies, validation.find_repeats
    monkeypatch.setattr(lookalikes, "with_copies", lambda *given: calls.append("sample") or sample(*given))
    monkeypatch.setattr(validation, "find_repeats", lambda *given: calls.append("exchange") or find(*given))
    given = monthly(False, n_people=100)
    wide = given._replace(X=np.sin(given.X[:, :1] * np.arange(1, 30)))
    assert fitted(ON_ALL_ROWS[name](), lazy(wide)).measured_on_ != "training"
    assert calls == ["sample", "exchange"]


@by_ids_or_copies
def test_streamed_rows_give_the_same_interval(monkeypatch, has_ids):
    kept = fitted(ON_ALL_ROWS["influence"](), lazy(monthly(has_ids)))
    monkeypatch.setattr(partitions, "have_room", lambda parts: False)
    assert_allclose(
        fitted(ON_ALL_ROWS["influence"](), lazy(monthly(has_ids))).violation_interval_, kept.violation_interval_
    )


def test_on_a_cluster(client):
    given = monthly(True, True)
    with dask.config.set(scheduler=client):
        assert_same_people(known(lazy(given, 9)), known(given))


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_text_ids_in_a_shuffled_frame(dtype):
    given = monthly(True)
    frame = pd.DataFrame({"x": given.X[:, 0], "y": given.y, "group": given[2], "id": given.row_ids.astype(str)})
    rows = dd.from_pandas(frame, npartitions=5).shuffle("x").astype({"id": dtype})
    assert_same_people(known(RowArguments(rows[["x"]], rows.y, rows.group, row_ids=rows.id)), known(given))
