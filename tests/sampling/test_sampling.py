import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_matrix, csr_array
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from fairkernel.data import selection
from tests.helpers import D8, generators
from tests.reference import moments
from tests.reference import ranking as naive

pytestmark = pytest.mark.usefixtures("any_scores")

TEN = np.array([1, 1, 1, 1, 0, 0, 0, 1, 0, 1]), [0.98, 0.90, 0.98, 0.69, 0.31, 0.02, 0.40, 0.76, 0.02, 0.93]
SEXES = {"sensitive_features": list("MMMMMFFFFF")}
SCORES = {
    "even": lambda rng, n: rng.random(n),
    "skewed": lambda rng, n: rng.random(n) ** 30,
    "tied": lambda rng, n: rng.integers(3, size=n),
    "constant": lambda rng, n: np.zeros(n),
    "sorted": lambda rng, n: np.arange(n),
    "periodic": lambda rng, n: np.arange(n) % 16 - 1e300,
}


def draw(rng, n, n_groups):
    groups = np.r_[np.arange(n_groups).repeat(2), rng.integers(n_groups, size=n)]
    y = np.r_[[0, 1] * n_groups, rng.random(n) < rng.uniform(0.05, 0.9, n_groups)[groups[-n:]]]
    return y, groups


def test_eight_rows():
    scores, expected = [0.9, 0.8, 0.6, 0.3, 0.7, 0.4, 0.2, 0.1], [0, 1, 3, 3, 4, 4, 6, 7]
    assert_array_equal(fk.preferential_sample(D8[1], scores, sensitive_features=D8[2]), expected)
    assert_array_equal(fk.preferential_sample(D8[1] + 1, scores, sensitive_features=D8[2], pos_label=2), expected)


def test_kamiran_and_calders_example():
    assert_allclose(fk.reweigh(TEN[0], **SEXES), [0.75] * 4 + [2, 2 / 3, 2 / 3, 1.5, 2 / 3, 1.5])
    assert_array_equal(fk.preferential_sample(*TEN, **SEXES, return_counts=True), [1, 1, 1, 0, 2, 1, 0, 2, 1, 1])
    assert_array_equal(np.flatnonzero(fk.massage(*TEN, **SEXES) != TEN[0]), [3, 6])
    texts = np.array(["no", "yes"])[TEN[0]]
    assert fk.massage(texts, TEN[1], pos_label="yes", **SEXES)[[3, 6]].tolist() == ["no", "yes"]


def test_three_groups():
    y, groups = np.array([1, 1, 0, 0, 1, 1, 1, 0, 1, 0, 0, 0]), np.arange(3).repeat(4)
    weights = fk.reweigh(y, sensitive_features=groups)
    assert_allclose(np.bincount(groups, weights * y) / np.bincount(groups, weights), 0.5)


def test_rounding_keeps_the_total():
    assert len(fk.preferential_sample([1, 1, 0, 1, 0, 0], range(6), sensitive_features=list("aaabbb"))) == 6


@pytest.mark.parametrize(
    "call", [fk.reweigh, fk.uniform_sample, lambda y, **rows: fk.preferential_sample(y, range(4), **rows)]
)
def test_an_empty_cell_is_named(call):
    with pytest.raises(ValueError, match="group 'b' has no positive rows"):
        call([1, 0, 0, 0], sensitive_features=list("aabb"))


@given(generators, st.sampled_from([20, 400, 20_000]), st.sampled_from([2, 7]), st.sampled_from(list(SCORES)))
def test_exactly_the_nearest_rows_change(rng, n, n_groups, kind):
    y, groups = draw(rng, n, n_groups)
    scores = SCORES[kind](rng, len(y))
    assert_array_equal(
        fk.preferential_sample(y, scores, sensitive_features=groups), naive.preferential_sample(y, scores, groups)
    )


@pytest.mark.parametrize("sigmas", [3.5, 0.0])
@pytest.mark.parametrize("kind", ["even", "tied"])
def test_many_blocks_and_a_bracket_that_misses(rng, monkeypatch, sigmas, kind):
    monkeypatch.setattr(selection, "_SIGMAS", sigmas)
    y, groups = draw(rng, 300_000, 3)
    scores = SCORES[kind](rng, len(y))
    assert_array_equal(
        fk.preferential_sample(y, scores, sensitive_features=groups), naive.preferential_sample(y, scores, groups)
    )


@pytest.mark.parametrize("n", [10, 50_000])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_score_is_named(rng, n, bad):
    y, groups = draw(rng, n, 2)
    scores = rng.random(len(y))
    scores[0] = bad
    with pytest.raises(ValueError, match=r"scores .* row 0"):
        fk.preferential_sample(y, scores, sensitive_features=groups)


@given(generators, st.sampled_from([0.0, 0.4, 1.0]))
def test_sizes_are_kept_and_rates_move_by_the_strength_within_strata(rng, strength):
    y, slots = draw(rng, 500, 6)
    scores, options = (
        rng.random(len(y)),
        {"sensitive_features": slots % 3, "control_features": slots // 3, "strength": strength},
    )
    sizes, positives = np.bincount(slots), np.bincount(slots, y)
    fair = sizes * (np.bincount(slots // 3, y) / np.bincount(slots // 3)).repeat(3)
    wanted = positives + strength * (fair - positives)
    for counts, slack in [
        (fk.preferential_sample(y, scores, return_counts=True, **options), 0.5),
        (np.bincount(fk.uniform_sample(y, **options), minlength=len(y)), 0.5),
        (fk.reweigh(y, **options), 0),
    ]:
        assert_allclose(np.bincount(slots, counts), sizes)
        assert_allclose(np.bincount(slots, counts * y), wanted, atol=slack + 1e-9)
    massaged = fk.massage(y, scores, **options)
    assert_allclose(np.bincount(slots, massaged), wanted, atol=0.5 + 1e-9)
    assert_array_equal(massaged != y, fk.preferential_sample(y, scores, return_counts=True, **options) == 0)


@given(generators)
def test_reweighing_treats_whole_weights_as_repeats(rng):
    y, groups = draw(rng, 50, 3)
    repeats = rng.integers(1, 4, len(y))
    rows = np.arange(len(y)).repeat(repeats)
    assert_allclose(
        fk.reweigh(y, sensitive_features=groups, sample_weight=repeats),
        np.bincount(rows, fk.reweigh(y[rows], sensitive_features=groups[rows])),
    )


def test_a_cap_on_copies():
    y, groups = np.r_[1, np.zeros(999, int), np.ones(999, int), 0], np.arange(2).repeat(1000)
    assert np.bincount(fk.uniform_sample(y, sensitive_features=groups)).max() == 500
    with pytest.warns(fk.FairnessWarning, match="group 0, group 1 short of parity"):
        rows = fk.uniform_sample(y, sensitive_features=groups, max_copies=3)
    assert np.bincount(rows).max() == 3
    assert_array_equal(np.bincount(groups[rows]), [1000, 1000])


def test_uniform_sampling_follows_its_seed(biased):
    first, again, other = (
        fk.uniform_sample(biased[1], sensitive_features=biased[2], random_state=seed) for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        csr_array,
        coo_matrix,
        lambda X: pa.table(pd.DataFrame(X)),
    ],
)
def test_the_sampler_returns_the_callers_container(biased, wrap):
    X, y, groups = biased
    sampler = fk.PreferentialSampler()
    new_X, new_y = sampler.fit_resample(wrap(X), pd.Series(y, name="hired"), sensitive_features=groups)
    assert type(new_X) is type(wrap(X)) and new_y.name == "hired"
    assert_array_equal(new_X.toarray() if hasattr(new_X, "toarray") else np.asarray(new_X), X[sampler.sample_indices_])
    assert_array_equal(
        sampler.sample_indices_, fk.PreferentialSampler().fit(X, y, sensitive_features=groups).sample_indices_
    )


def test_the_ranker_has_not_seen_the_rows_it_ranks(biased):
    X, y, groups = biased
    out_of_fold, seen = (
        fk.PreferentialSampler(KNeighborsClassifier(1), cv=cv).fit(X, y, sensitive_features=groups).scores_
        for cv in (5, None)
    )
    assert (seen == y).all() and (out_of_fold == y).mean() < 0.8


def test_the_sampler_ignores_row_order(biased, rng):
    X, y, groups = biased
    order = rng.permutation(len(y))
    first, second = (
        fk.PreferentialSampler().fit(X[rows], y[rows], sensitive_features=groups[rows]).sample_indices_
        for rows in (slice(None), order)
    )
    assert_array_equal(first, np.sort(order[second]))


def test_a_tree_on_adult_gets_fairer(adult):
    train, test = adult
    sampled = fk.PreferentialSampler().fit_resample(train.X, train.y, sensitive_features=train.sensitive["sex"])
    before, after = (
        moments.gap(
            "demographic_parity",
            test.y,
            DecisionTreeClassifier(min_samples_leaf=20, random_state=0).fit(*rows).predict(test.X),
            test.sensitive["sex"],
        )
        for rows in ((train.X, train.y), sampled)
    )
    assert before > 0.15 and after < 0.05
