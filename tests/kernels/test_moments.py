import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairkernel import kernels
from tests.helpers import generators
from tests.reference import moments as naive

sizes, group_counts = st.sampled_from([0, 1, 7, 223, 224, 225, 1000]), st.sampled_from([1, 2, 3, 8, 9, 40])


def draw(rng, n, n_groups):
    return rng.integers(2, size=n), rng.integers(2, size=n), rng.integers(n_groups, size=n)


def counted(y, decisions, groups, n_groups):
    out = np.zeros((n_groups, 2, 2), np.int64)
    assert kernels.group_counts(y, decisions, groups, out) == 0
    return out


def weighed(y, decisions, groups, weights, n_groups):
    out = np.zeros((n_groups, 2, 2, 4))
    assert kernels.group_weights(y, decisions, groups, weights, out) == 0
    return out


@given(generators, sizes, group_counts, st.booleans(), st.sampled_from([np.int8, np.int64]))
def test_counts_match_the_twin(rng, n, n_groups, ordered, dtype):
    y, decisions, groups = draw(rng, n, n_groups)
    groups = np.sort(groups) if ordered else groups  # sorted rows pass through each way of counting in turn
    expected = naive.group_weights(y, decisions, groups, np.ones(n), n_groups)[..., 0]
    assert_array_equal(counted(y.astype(dtype), decisions.astype(dtype), groups.astype(dtype), n_groups), expected)
    out = np.zeros(n_groups, np.int64)
    assert kernels.cell_counts(groups.astype(dtype), out) == 0
    assert_array_equal(out, expected.sum(axis=(1, 2)))


def test_one_cell_does_not_overflow_its_byte():
    ones = np.ones(10_000, np.int8)
    assert counted(ones, ones, ones, 2)[1, 1, 1] == 10_000


@given(generators, sizes, group_counts)
def test_order_names_and_blocks_do_not_matter(rng, n, n_groups):
    y, decisions, groups = draw(rng, n, n_groups)
    whole, order, names = counted(y, decisions, groups, n_groups), rng.permutation(n), rng.permutation(n_groups)
    assert_array_equal(counted(y[order], decisions[order], names[groups[order]], n_groups)[names], whole)
    out = counted(y[: n // 3], decisions[: n // 3], groups[: n // 3], n_groups)
    kernels.group_counts(y[n // 3 :], decisions[n // 3 :], groups[n // 3 :], out)
    assert_array_equal(out, whole)


@given(generators, sizes, group_counts)
def test_weights_match_the_twin_and_repeated_rows(rng, n, n_groups):
    columns, weights, repeats = draw(rng, n, n_groups), rng.exponential(size=n), rng.integers(4, size=n)
    assert_allclose(weighed(*columns, weights, n_groups), naive.group_weights(*columns, weights, n_groups))
    repeated = counted(*(column.repeat(repeats) for column in columns), n_groups)
    assert_array_equal(weighed(*columns, repeats.astype(float), n_groups)[..., 0], repeated)


@given(generators, sizes, group_counts, st.booleans())
def test_sums_match_their_twins(rng, n, n_cells, weighted):
    cells, scores = rng.integers(n_cells, size=n), rng.integers(-2, 23, size=n) / 20
    weights = rng.exponential(size=n) if weighted else np.ones(n)
    given_weights, cutoffs = weights if weighted else None, np.unique(rng.integers(20, size=6) ** 2 / 400)
    sums, bins, by_score = np.zeros(n_cells), np.zeros((n_cells, len(cutoffs) + 1)), np.zeros((n_cells, 11, 4))
    assert kernels.cell_sums(cells, scores, given_weights, sums) == 0
    assert kernels.cutoff_sums(cells, scores, given_weights, cutoffs, bins) == 0
    assert kernels.score_sums(cells, scores, given_weights, by_score) == 0
    assert_allclose(sums, naive.cell_sums(cells, scores * weights, n_cells), atol=1e-12)
    assert_allclose(bins, naive.cutoff_sums(cells, scores, weights, cutoffs, n_cells))
    assert_allclose(by_score, naive.score_sums(cells, scores, weights, n_cells, 10), atol=1e-12)


@pytest.mark.parametrize("row", [0, 300, 999])
@pytest.mark.parametrize(("column", "value"), [(0, 2), (0, -1), (1, 0.5), (1, np.nan), (2, -1), (2, 2), (2, 2**40)])
def test_a_bad_row_is_refused_and_the_rest_are_counted(rng, row, column, value):
    columns = list(draw(rng, 1000, 2))
    expected = counted(*(np.delete(values, row) for values in columns), 2)
    columns[column] = columns[column].astype(type(value))
    columns[column][row] = value
    out = np.zeros((2, 2, 2), np.int64)
    assert kernels.group_counts(*columns, out) == 1
    assert_array_equal(out, expected)
    assert kernels.group_weights(*columns, np.ones(1000), np.zeros((2, 2, 2, 4))) == 1


def test_each_rows_log_loss_is_right_to_rounding(rng):
    small = 10.0 ** rng.uniform(-17, 0, 1000)
    scores = np.r_[small, 1 - small, rng.random(1000), 1 / small, 0.0, 1.0, 0.5**0.5, -3.0].repeat(2)
    cells, out = np.arange(len(scores)), np.zeros((len(scores), 2, 4))
    assert kernels.score_sums(cells, scores, None, out) == 0
    chances = np.maximum(np.where(cells % 2, scores, 1 - scores), np.finfo(float).eps)
    assert_allclose(out[:, :, 3].sum(axis=1), -np.log(chances), rtol=1e-15)


def test_bad_cells_weights_and_scores_are_refused():
    cells, ones, zeros = np.array([0, -1, 2]), np.ones(3), np.zeros(3, np.int64)
    assert kernels.cell_counts(cells, np.zeros(2, np.int64)) == 2
    assert kernels.cell_sums(cells, ones, None, np.zeros(2)) == 2
    assert kernels.cutoff_sums(cells, ones * np.nan, None, ones[:1], np.zeros((2, 2))) == 3
    assert kernels.score_sums(cells, ones * np.nan, None, np.zeros((2, 2, 4))) == 3
    assert kernels.group_weights(zeros, zeros, zeros, np.array([-1, np.nan, np.inf]), np.zeros((1, 2, 2, 4))) == 3


def test_wrong_shapes_refuse_every_row_and_write_nothing():
    three, two, counts, sums = np.zeros(3, np.int64), np.zeros(2, np.int64), np.zeros((1, 2, 2), np.int64), np.zeros(1)
    assert kernels.group_counts(two, three, three, counts) == kernels.group_counts(three, three, two, counts) == 3
    assert kernels.group_counts(three, three, three, np.zeros((1, 1, 2), np.int64)) == 3
    assert kernels.cell_sums(three, np.ones(2), None, sums) == kernels.cell_sums(three, None, np.ones(2), sums) == 3
    assert kernels.cutoff_sums(three, np.ones(3), None, np.ones(2), np.zeros((1, 2))) == 3
    assert not counts.any() and not sums.any()
