import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fairkernel.kernels.simplex import REFUSED, UNFINISHED, simplex_pivots
from tests.helpers import generators
from tests.reference import reduction as naive


def program(rng, n_rows, n_members):
    """A mixture under limits, after the columns of a first basis: a costly member, and each limit's room."""
    columns = np.r_[np.eye(n_rows), np.c_[np.ones(n_members), rng.normal(size=(n_members, n_rows - 1))]]
    columns[0, 1:] = -rng.uniform(0.1, 1, n_rows - 1)
    costs = np.r_[5.0, np.zeros(n_rows - 1), rng.random(n_members)]
    return columns, costs, np.arange(n_rows), np.linalg.inv(columns[:n_rows].T).copy()


def solve(columns, costs, basis, inverse, most_pivots=1000):
    work = np.empty((2, columns.shape[1]))
    return simplex_pivots(columns, costs, basis, inverse, most_pivots, np.empty(len(columns), np.int64), work), work[0]


@given(generators, st.sampled_from([1, 2, 9, 30]), st.sampled_from([2, 40, 300]))
def test_pivots_reach_the_twins_optimum_and_go_on_when_columns_join(rng, n_rows, n_members):
    columns, costs, basis, inverse = program(rng, n_rows, n_members)
    for end in (n_rows + n_members // 2, len(costs)):
        n_pivots, duals = solve(columns[:end], costs[:end], basis, inverse)
        assert n_pivots >= 0 and inverse[:, 0].min() > -1e-9
        assert costs[basis] @ inverse[:, 0] == pytest.approx(naive.least_cost(columns[:end], costs[:end]), abs=1e-7)
        assert_allclose(inverse @ columns[basis].T, np.eye(n_rows), atol=1e-8)
        assert_allclose(columns[basis] @ duals, costs[basis], atol=1e-8)
        assert (columns[:end] @ duals <= costs[:end] + 1e-8).all()
    assert solve(columns, costs, basis, inverse)[0] == 0


def test_what_cannot_be_solved_is_reported(rng):
    columns, costs, basis, inverse = program(rng, 9, 40)
    assert solve(columns, costs[1:], basis, inverse)[0] == REFUSED
    assert solve(columns, costs, basis + 41, inverse)[0] == REFUSED
    assert solve(columns, costs, basis, inverse, most_pivots=1)[0] == UNFINISHED
    endless = np.array([[1.0], [-1.0]]), np.array([0.0, -1.0]), np.arange(1), np.eye(1)
    assert solve(*endless)[0] == UNFINISHED
