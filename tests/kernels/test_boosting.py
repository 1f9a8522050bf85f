"""The boosting kernels against their naive twins."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fairkernel.kernels import boosting
from tests.helpers import generators
from tests.reference import boosting as twins

sizes = st.sampled_from([1, 9, 700])
N_CELLS = 6


def rows(rng, n):
    return rng.integers(N_CELLS, size=n).astype(np.int32), rng.normal(size=n), rng.random(n)


@given(generators, sizes, st.booleans())
def test_boundary_sums(rng, n, weighted):
    codes, margins, weights = rows(rng, n)
    out = np.zeros((N_CELLS, boosting.N_SUMS))
    assert boosting.boundary_sums(codes, margins, weights if weighted else None, 0.3, 0.5, 2.0, out) == 0
    assert_allclose(out, twins.boundary_sums(codes, margins, weights if weighted else 1.0, 0.3, 0.5, 2.0, N_CELLS))
    assert boosting.boundary_sums(codes + N_CELLS, margins, None, 0.3, 0.5, 2.0, out) == n
    assert boosting.boundary_sums(codes, margins[1:], None, 0.3, 0.5, 2.0, out) == -1


@given(generators, sizes, st.booleans())
def test_priced_gradients(rng, n, weighted):
    codes, _, weights = rows(rng, n)
    chances = rng.random(n)
    costs = rng.normal(size=(2, N_CELLS))
    out = np.empty((2, n))
    assert boosting.priced_gradients(codes, chances, weights if weighted else None, *costs, 2.0, *out) == 0
    assert_allclose(out, twins.priced_gradients(codes, chances, weights if weighted else 1.0, *costs, 2.0), atol=1e-12)
    assert boosting.priced_gradients(codes - N_CELLS, chances, None, *costs, 2.0, *out) == n
    assert boosting.priced_gradients(codes, chances[1:], None, *costs, 2.0, *out) == -1


@given(generators, sizes, st.booleans())
def test_spread_gradients(rng, n, weighted):
    codes, _, weights = rows(rng, n)
    chances = rng.random(n)
    costs = rng.normal(size=(2, N_CELLS))
    given_weights, weights = (weights, weights) if weighted else (None, 1.0)
    out = np.empty((2, n))
    shares = rng.dirichlet(np.ones(N_CELLS), n)
    assert boosting.spread_gradients(shares, chances, given_weights, *costs, 2.0, *out) == 0
    assert_allclose(out, twins.spread_gradients(shares, chances, weights, *costs, 2.0), atol=1e-12)
    assert boosting.spread_gradients(np.eye(N_CELLS)[codes], chances, given_weights, *costs, 2.0, *out) == 0
    assert_allclose(out, twins.priced_gradients(codes, chances, weights, *costs, 2.0), atol=1e-12)
    assert boosting.spread_gradients(shares, chances[1:], None, *costs, 2.0, *out) == -1
    assert boosting.spread_gradients(shares, chances, None, *costs[:, 1:], 2.0, *out) == -1


@given(generators, st.integers(1, 20))
def test_balance_sides(rng, m):
    wanted = rng.normal(size=(2, m))
    gains = rng.uniform(0.1, 2, m)
    pairs = np.sort(rng.integers(-1, 3, m))
    out = np.empty((2, m))
    assert boosting.balance_sides(wanted, gains, pairs, out) == 0
    assert_allclose(out, twins.balance_sides(wanted, gains, pairs), atol=1e-9)
    assert boosting.balance_sides(wanted, gains[1:], pairs, out) == -1


@given(generators, sizes)
def test_crossing_sums(rng, n):
    codes, margins, weights = rows(rng, n)
    moves = rng.normal(size=(3, n))
    steps = np.sort(rng.random(5))
    out = np.zeros((3, 5, N_CELLS))
    assert boosting.crossing_sums(codes, margins, weights, moves, steps, out) == 0
    assert_allclose(out, twins.crossing_sums(codes, margins, weights, moves, steps, N_CELLS), atol=1e-9)
    assert boosting.crossing_sums(codes + N_CELLS, margins, weights, moves, steps, out) == n
    assert boosting.crossing_sums(codes, margins, weights, moves, steps[1:], out) == -1
