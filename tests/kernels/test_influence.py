import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from fairkernel.kernels.dual_simplex import REFUSED, UNFINISHED, dual_pivots
from fairkernel.kernels.leverage import sparse_leverages
from tests.helpers import generators
from tests.reference import influence as naive


def program(rng, k, n, is_tied=False):
    """Bounded columns, and then a slack for each row."""
    entries = rng.normal(size=(k + 1, n))
    entries = entries.round() if is_tied else entries
    uppers = np.r_[rng.choice([0.5, 1, 30], n), np.full(k, np.inf)]
    return np.c_[entries[1:], np.eye(k)], rng.normal(size=k) * n, uppers, np.r_[entries[0] + 1, np.zeros(k)]


def solve(matrix, limits, uppers, costs, most_pivots=1000, first_slack=None):
    k, n = matrix.shape
    basis = np.arange(k) + (n - k if first_slack is None else first_slack)
    scratch, values = (np.empty(n, np.int64), np.empty((4, n))), np.empty(n)
    return dual_pivots(matrix, limits, uppers, costs.copy(), basis, np.eye(k), most_pivots, *scratch, values), values


@given(generators, st.sampled_from([1, 2, 9]), st.sampled_from([1, 40, 300]), st.booleans())
def test_dual_pivots_reach_the_twins_optimum(rng, k, n, is_tied):
    matrix, limits, uppers, costs = program(rng, k, n, is_tied)
    n_pivots, values = solve(matrix, limits, uppers, costs)
    expected = naive.least_bounded_cost(matrix, limits, uppers, costs)
    if expected is None:
        assert n_pivots == UNFINISHED
        return
    assert n_pivots >= 0 and costs @ values == pytest.approx(expected, abs=1e-6)
    assert_allclose(matrix @ values, limits, atol=1e-7)
    assert (values > -1e-8).all() and (values < uppers + 1e-8).all()


def test_dual_pivots_report_what_they_cannot_solve(rng):
    matrix, limits, uppers, costs = program(rng, 9, 300)
    assert solve(matrix, limits[1:], uppers, costs)[0] == REFUSED
    assert solve(matrix, limits, uppers, costs, first_slack=301)[0] == REFUSED
    assert solve(matrix, limits, uppers, costs, most_pivots=1)[0] == UNFINISHED


@given(generators, st.sampled_from([1, 50]), st.sampled_from([1, 20]), st.sampled_from([0, 0.2, 1]))
def test_sparse_leverages_match_the_twin(rng, n, d, density):
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    inverse = np.cov(rng.normal(size=(d + 1, 30)))
    rows, out = csr_array(X), np.empty(n)
    assert sparse_leverages(rows.data, rows.indices, rows.indptr, inverse, out) == 0
    assert_allclose(out, naive.leverages(X, inverse))
    assert sparse_leverages(rows.data, rows.indices + d, rows.indptr, inverse, out) == X.any(axis=1).sum()
    assert sparse_leverages(rows.data, rows.indices, rows.indptr[1:], inverse, out) == n
