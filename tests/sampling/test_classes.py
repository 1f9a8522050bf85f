from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fairkernel as fk
from fairkernel.data.cells import read_cells
from fairkernel.data.columns import frozen
from fairkernel.kernels.relabelling import Heaps, cheapest_moves, priced_moves
from fairkernel.sampling import moves
from fairkernel.sampling.massage import cheapest_labels
from tests.helpers import generators
from tests.reference import ranking as naive

pytestmark = pytest.mark.usefixtures("any_scores")

NAMES = np.array(["high", "low", "mid"])


def draw(rng, n, n_groups, k):
    """Every cell has a row, and each group has its own shares."""
    groups = rng.integers(n_groups, size=n)
    y = (rng.gumbel(size=(n, k)) + rng.normal(size=(n_groups, k))[groups]).argmax(axis=1)
    y = np.r_[np.tile(np.arange(k), n_groups), y]
    return y, rng.random((len(y), k)), np.r_[np.arange(n_groups).repeat(k), groups]


def table(groups, y, weights=None):
    k = y.max() + 1
    return np.bincount(groups * k + y, weights, (groups.max() + 1) * k).reshape(-1, k)


@pytest.fixture
def rows(rng):
    return draw(rng, 300, 2, 3)


@pytest.fixture
def features(rng, rows):
    y, _, groups = rows
    return np.eye(3)[y] + rng.normal(size=(len(y), 3)), y, groups


@given(generators, st.sampled_from([3, 4, 9, 128]), st.sampled_from([0.0, 0.4, 1.0]))
def test_every_share_moves_by_the_strength_within_strata(rng, k, strength):
    y, scores, slots = draw(rng, 500, 6, k)
    options = {"sensitive_features": slots % 3, "control_features": slots // 3, "strength": strength}
    before = table(slots, y)
    shares = table(slots // 3, y) / np.bincount(slots // 3)[:, None]
    wanted = before + strength * (np.bincount(slots)[:, None] * shares.repeat(3, axis=0) - before)
    assert_allclose(table(slots, y, fk.reweigh(y, **options)), wanted)

    sizes = table(slots, y, fk.preferential_sample(y, scores, return_counts=True, **options))
    assert_array_equal(sizes.sum(axis=1), before.sum(axis=1))
    assert np.ptp(sizes - wanted, axis=1).max() <= 1 + 1e-5  # no swap of one row would come nearer
    assert_array_equal(table(slots, y, fk.uniform_sample(y, return_counts=True, **options)), sizes)
    massaged = fk.massage(y, scores, **options)
    assert_array_equal(table(slots, massaged), sizes)
    assert (massaged != y).sum() == np.maximum(before - sizes, 0).sum()


@given(generators, st.sampled_from([3, 4, 7]), st.booleans())
def test_the_nearest_rows_are_copied_and_dropped(rng, k, tied):
    y, scores, groups = draw(rng, 200, 3, k)
    scores = scores.round(1) if tied else scores
    counts = fk.preferential_sample(y, scores, sensitive_features=groups, return_counts=True)
    assert_array_equal(counts, naive.preferential_counts(y, scores, groups, table(groups, y, counts).astype(int)))


def test_the_nearest_of_many_rows(rng):
    y, scores, groups = draw(rng, 20_000, 3, 5)
    counts = fk.preferential_sample(y, scores, sensitive_features=groups, return_counts=True)
    assert_array_equal(counts, naive.preferential_counts(y, scores, groups, table(groups, y, counts).astype(int)))


@given(generators, st.sampled_from([3, 5, 12]), st.sampled_from([0, 1, 9]), st.sampled_from([0, 5]))
def test_massage_costs_what_the_best_assignment_does(rng, k, digits, spread):
    y, scores, groups = draw(rng, 250, 2, k)
    scores = (scores + spread * rng.normal(size=k)).round(digits)
    massaged = fk.massage(y, scores, sensitive_features=groups)
    losses = scores[np.arange(len(y)), y] - scores[np.arange(len(y)), massaged]
    for group, sizes in enumerate(table(groups, massaged)):
        own = groups == group
        assert losses[own].sum() == pytest.approx(naive.least_relabelling_cost(y[own], scores[own], sizes), abs=1e-8)


@pytest.mark.parametrize(
    ("labels", "excess", "status"),
    [
        ([0, 0], [1, -1], 0),
        ([0, 2], [1, -1], -1),
        ([0, 1], [1, -1], -1),
        ([0, 0], [2, -1], -1),
        ([0, 0], [2, -2], -1),
    ],
)
def test_the_kernel_refuses_rows_that_its_heaps_were_not_made_for(labels, excess, status):
    heaps = Heaps.empty(np.array([2, 0]), np.array([1, -1]))
    scratch = np.empty((3, 2)), np.empty((2, 2), np.int64), np.empty(2, np.int32)
    assert cheapest_moves(frozen(np.array(labels, np.int32)), np.eye(2), np.array(excess), heaps, *scratch) == status


@given(generators, st.integers(2, 6))
def test_priced_moves_match_their_twin(rng, k):
    targets = rng.permutation(k)[: rng.integers(1, k)]
    labels = frozen(rng.choice(np.setdiff1d(np.arange(k), targets), 30).astype(np.int32))
    scores, prices = rng.normal(size=(30, k)), rng.normal(size=k)
    out = np.empty(30, np.int32), np.empty(30), np.zeros(k, np.int64)
    assert priced_moves(labels, scores, prices, targets, *out) == 0
    for found, expected in zip(out, naive.priced_moves(labels, scores, prices, targets), strict=True):
        assert_array_equal(found, expected)
    assert priced_moves(labels, scores, prices, np.array([k]), *out) == -1
    assert priced_moves(frozen(labels - k), scores, prices, targets, *out) == -1


@given(generators, st.integers(3, 7), st.sampled_from([0, 1, 12]), st.sampled_from([0.001, 0.1, 0.9]), st.booleans())
def test_a_sample_changes_no_cheapest_move(rng, k, digits, most_moved, misleads):
    n_sources = rng.integers(1, k)
    labels = rng.integers(n_sources, size=6000, dtype=np.int32)
    excess = np.ceil(np.bincount(labels, minlength=k) * rng.random(k) * most_moved).astype(np.int64)
    excess[n_sources:] = -rng.multinomial(excess.sum(), rng.dirichlet(np.ones(k - n_sources)))
    scores = rng.normal(size=(6000, k))
    if misleads:
        scores[moves.spread_rows(6000, 660), -1] += rng.normal() / 2
    scores = scores.round(digits)
    moved = moves.cheapest_classes(labels, scores, excess)
    whole = moves._search(labels, scores, excess).labels
    assert_array_equal(np.bincount(labels, minlength=k) - np.bincount(moved, minlength=k), excess)
    assert (excess[moved[moved != labels]] < 0).all()
    assert scores[np.arange(6000), moved].sum() == pytest.approx(scores[np.arange(6000), whole].sum(), abs=1e-9)


def test_massage_is_not_greedy_and_fills_empty_cells():
    y, groups = list("aaaabbcc"), list("xxxxyyyy")
    # Row 0 is the cheapest for b, but the only cheap one for c.
    scores = np.array([[5, 4, 3], [5, 3, -9], [5, -9, -9], [5, -9, -9], [1, 5, 0], [2, 5, 0], [2, 0, 5], [1, 0, 5]])
    assert "".join(fk.massage(y, scores, sensitive_features=groups)) == "cbaabaac"
    with pytest.raises(ValueError, match="group 'x' has no rows of class 'b'"):
        fk.reweigh(y, sensitive_features=groups)


@given(generators, st.sampled_from([0, 1]), st.sampled_from([1, 9]))
def test_two_columns_agree_with_the_binary_path(rng, positive, digits):
    y, scores, groups = draw(rng, 200, 3, 2)
    scores = scores.round(digits)
    one_column = scores[:, positive] - scores[:, 1 - positive]
    for function in (fk.preferential_sample, fk.massage):
        expected = function(y, one_column, sensitive_features=groups, pos_label=positive)
        assert_array_equal(function(y, scores, sensitive_features=groups, pos_label=positive), expected)
    excess = table(groups, y) - table(groups, expected)
    assert_array_equal(cheapest_labels(read_cells(y, groups), scores, excess), expected)


@pytest.mark.parametrize("function", [fk.preferential_sample, fk.massage])
@pytest.mark.parametrize("labels", [NAMES, np.array([1, 2, 3], np.uint8), np.array([-4.0, 0.0, 7.0])])
def test_any_labels_containers_and_column_order(rows, function, labels):
    y, scores, groups = rows
    expected = function(y, scores, sensitive_features=groups)
    expected = labels[expected] if function is fk.massage else expected
    named = {labels[column].item(): scores[:, column] for column in (2, 0, 1)}
    as_text = {str(name): column for name, column in named.items()}
    frames = pd.DataFrame(scores), pd.DataFrame(named), pl.DataFrame(as_text), pa.table(as_text)
    for wrapped in (scores.tolist(), np.asfortranarray(scores), named, *frames):
        result = function(labels[y], wrapped, sensitive_features=groups)
        assert_array_equal(result, expected, strict=True)
    backwards = pd.Categorical(labels[y], categories=labels[::-1])
    assert_array_equal(function(backwards, scores, sensitive_features=groups), expected)


def test_massage_ignores_row_order(rows, rng):
    y, scores, groups = rows
    order = rng.permutation(len(y))
    shuffled = fk.massage(y[order], scores[order], sensitive_features=groups[order])
    assert_array_equal(shuffled, fk.massage(y, scores, sensitive_features=groups)[order])


@pytest.mark.parametrize("function", [fk.preferential_sample, fk.massage])
def test_bad_scores_are_named(rows, function):
    y, scores, groups = rows
    with_gap = scores.copy()
    with_gap[7, 1] = np.nan
    for bad, message in [
        (scores[:, 0], "each of the 3 classes .* got 1"),
        (scores[:, :2], "each of the 3 classes .* got 2"),
        (with_gap, "scores has a missing value .* row 7"),
        (pd.DataFrame(scores, columns=["low", "High", "mid"]), "none after 'high'"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(NAMES[y], bad, sensitive_features=groups)


def test_a_cap_on_copies_is_shared_by_the_shrinking_cells():
    before = np.array([[2, 59, 39], [58, 21, 21]])  # parity is 30, 40, 30
    groups, y = np.divmod(np.arange(6).repeat(before.ravel()), 3)
    with pytest.warns(fk.FairnessWarning, match="leaves group 0 short"):
        counts = fk.uniform_sample(y, sensitive_features=groups, max_copies=3, return_counts=True)
    assert counts.max() == 3
    assert_array_equal(table(groups, y, counts), [[6, 56, 38], [30, 40, 30]])


@pytest.mark.parametrize("pos_label", [None, 0, 2])
def test_dask_partitions_may_lack_classes(rows, pos_label):
    da = pytest.importorskip("dask.array")
    y, _, groups = (column[rows[0].argsort()] for column in rows)
    lazy = fk.reweigh(da.from_array(y, 40), sensitive_features=da.from_array(groups, 40), pos_label=pos_label)
    assert_allclose(lazy.compute(), fk.reweigh(y if pos_label is None else y == pos_label, sensitive_features=groups))


@pytest.mark.parametrize("labels", [NAMES, np.arange(3, dtype=np.uint8), np.array([Decimal(n) for n in range(3)])])
@pytest.mark.parametrize("positive", [0, 1])
def test_one_class_against_the_rest(rows, labels, positive):
    y, scores, groups = rows
    binary = {"sensitive_features": groups}
    several = binary | {"pos_label": labels[positive]}
    others = np.where(np.arange(3) == positive, -np.inf, scores)
    lead = scores[:, positive] - others.max(axis=1)
    for function in (fk.reweigh, fk.uniform_sample):
        assert_array_equal(function(labels[y], **several), function(y == positive, **binary))
    for given_scores in (lead, scores):
        chosen = fk.preferential_sample(labels[y], given_scores, **several)
        assert_array_equal(chosen, fk.preferential_sample(y == positive, lead, **binary))

    is_positive = fk.massage(y == positive, lead, **binary)
    expected = np.where(is_positive, positive, np.where(y == positive, others.argmax(axis=1), y))
    assert (expected != y).any()
    assert_array_equal(fk.massage(labels[y], scores, **several), labels[expected])
    with pytest.raises(ValueError, match="a column of scores per class"):
        fk.massage(labels[y], lead, **several)


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, csr_array])
def test_the_sampler_ranks_several_classes(features, wrap):
    X, y, groups = features
    sampler = fk.PreferentialSampler()
    _, new_y = sampler.fit_resample(wrap(X), NAMES[y], sensitive_features=groups)
    assert (sampler.scores_.argmax(axis=1) == y).mean() > 0.6
    assert_array_equal(sampler.sample_indices_, fk.preferential_sample(y, sampler.scores_, sensitive_features=groups))
    assert_array_equal(new_y, NAMES[y][sampler.sample_indices_])


def test_rankers_as_people_configure_them(features):
    X, y, groups = features

    def scores(ranker, cv=None):
        return fk.PreferentialSampler(ranker, cv=cv).fit(X, NAMES[y], sensitive_features=groups).scores_

    weighted = make_pipeline(StandardScaler(), RidgeClassifier(class_weight={"mid": 5}))
    assert_allclose(scores(weighted), weighted.fit(X, NAMES[y]).decision_function(X))
    assert (scores(KNeighborsClassifier(1)).argmax(axis=1) == y).all()
    assert (scores(KNeighborsClassifier(1), 5).argmax(axis=1) == y).mean() < 0.8
    with pytest.raises(TypeError, match="a score per class"):
        scores(SVC(decision_function_shape="ovo"))
    with pytest.raises(ValueError, match="none of class 'high'"):
        scores(None, [(np.flatnonzero(y != label), np.flatnonzero(y == label)) for label in range(3)])
    booster = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, n_jobs=1)
    assert_allclose(scores(booster), booster.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("pos_label", [None, "low"])
def test_a_frozen_ranker_of_several_classes(features, pos_label):
    X, y, groups = features
    model = LogisticRegression().fit(X, NAMES[y])
    sampler = fk.PreferentialSampler(FrozenEstimator(model), pos_label=pos_label)
    expected = fk.preferential_sample(NAMES[y], model.predict_proba(X), sensitive_features=groups, pos_label=pos_label)
    assert_array_equal(sampler.fit(X, NAMES[y], sensitive_features=groups).sample_indices_, expected)
    with pytest.raises(ValueError, match="are not the labels of y"):
        sampler.fit(X, np.array(["a", "low", "z"])[y], sensitive_features=groups)


def test_the_sampler_against_the_rest_keeps_each_rows_label(features):
    X, y, groups = features
    _, new_y = fk.PreferentialSampler(pos_label="low").fit_resample(X, NAMES[y], sensitive_features=groups)
    assert_array_equal(
        new_y, NAMES[y][fk.PreferentialSampler().fit(X, y == 1, sensitive_features=groups).sample_indices_]
    )


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: make_pipeline(StandardScaler(), model)])
def test_a_frozen_ranker_must_score_each_class(features, wrap):
    X, y, groups = features

    def scores(model, labels):
        sampler = fk.PreferentialSampler(FrozenEstimator(model))
        return sampler.fit(X, labels, sensitive_features=groups).scores_

    by_position = wrap(RidgeClassifier()).fit(X, y)
    assert_allclose(scores(by_position, y + 1), by_position.decision_function(X))
    with pytest.raises(ValueError, match="no score for 3"):
        scores(by_position, np.where(np.arange(len(y)) % 4, y, 3))
    with pytest.raises(TypeError, match="a score per class"):
        scores(wrap(SVC(decision_function_shape="ovo")).fit(X, y), y)
