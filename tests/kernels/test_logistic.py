import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from fairkernel import kernels
from fairkernel.kernels.boundary import boundary_curvatures, boundary_sums
from tests.helpers import generators
from tests.reference import logistic as naive

shapes = st.tuples(st.sampled_from([1, 3, 4, 127, 130, 1100]), st.integers(1, 9))
layouts = st.sampled_from(["rows", "columns", "sparse"])


def problem(rng, shape, scale=1.0):
    X = rng.normal(size=shape) * (rng.random(shape) < 0.6)
    return X, rng.choice([-2.0, -1.0, 0.0, 1.0, 3.0], len(X)), scale * rng.normal(size=shape[1] + 1)


def as_rows(X, layout):
    if layout == "columns":
        return np.ascontiguousarray(np.pad(X, [(2, 1), (0, 0)], constant_values=np.nan).T), (2, 2 + len(X))
    matrix = csr_array(X)
    return (matrix.data, matrix.indices, matrix.indptr) if layout == "sparse" else np.ascontiguousarray(X)


def gradient(rows, weights, coef):
    margins, residuals, out = np.empty(len(weights)), np.empty(len(weights)), np.zeros(len(coef) + 1)
    assert kernels.logistic_gradient(rows, weights, coef, margins, residuals, out) == 0
    return margins, residuals, out


@given(generators, shapes, layouts, st.sampled_from([0.0, 1.0, 10.0, 1e4]))
def test_derivatives_match_their_twins(rng, shape, layout, scale):
    X, weights, coef = problem(rng, shape, scale)
    rows, expected = as_rows(X, layout), naive.residuals(X, weights, coef)
    margins, residuals, out = gradient(rows, weights, coef)
    assert_allclose(margins, naive.padded(X) @ coef, atol=1e-9)
    assert_allclose(residuals, expected, atol=1e-12)
    assert_allclose(out, [*(expected @ naive.padded(X)), naive.loss(X, weights, coef)], rtol=1e-11, atol=1e-10)

    curvatures, hessian = np.empty(len(X)), np.zeros((len(coef), len(coef)))
    assert kernels.row_curvatures(weights, residuals, 0.0, curvatures) == 0
    assert kernels.logistic_hessian(rows, curvatures, hessian) == 0
    assert_allclose(curvatures, naive.curvatures(X, weights, coef), atol=1e-12)
    assert_allclose(hessian, np.tril(naive.hessian(X, curvatures)), atol=1e-10)


@given(generators, st.sampled_from([1, 247, 249, 600]), st.sampled_from([2, 11, 12, 13, 90]), layouts)
def test_the_hessian_adds_any_curvatures_across_panels_and_tiles(rng, n, d, layout):
    X, curvatures, _ = problem(rng, (n, d))
    out = np.ones((d + 1, d + 1))
    assert kernels.logistic_hessian(as_rows(X, layout), curvatures, out) == 0
    assert_allclose(out, 1 + np.tril(naive.hessian(X, curvatures)), atol=1e-10)


def test_the_hessian_skips_rows_without_curvature_and_shows_one_of_nan():
    X, out = np.array([[np.nan], [2.0]]), np.zeros((2, 2))
    assert kernels.logistic_hessian(X, np.array([0.0, 4.0]), out) == 0
    assert out.tolist() == [[16, 0], [8, 4]]
    kernels.logistic_hessian(X, np.array([0.0, np.nan]), out)
    assert np.isnan(out[1]).all()


def test_the_loss_keeps_its_digits_at_any_margin():
    X, weights, coef = np.linspace(-47, 47, 2001)[:, None], -np.ones(2001), np.array([1.0, 0.0])
    assert_allclose(gradient(X, weights, coef)[1], naive.residuals(X, weights, coef), rtol=5e-14)
    for row in X[::50, None]:
        assert_allclose(gradient(row, weights[:1], coef)[2][-1], naive.loss(row, weights[:1], coef), rtol=5e-14)


@given(generators, shapes, layouts)
def test_products_and_influence_match_their_twins(rng, shape, layout):
    X, factors, coef = problem(rng, shape)
    rows, directions = as_rows(X, layout), rng.normal(size=(3, len(coef)))
    margins, total, scores = np.empty(len(X)), np.zeros(len(coef)), np.empty((3, len(X)))
    assert kernels.row_margins(rows, coef, margins) == kernels.weighted_row_sum(rows, factors, total) == 0
    assert kernels.influence_scores(rows, factors, directions, scores) == 0
    assert_allclose(margins, naive.padded(X) @ coef, atol=1e-12)
    assert_allclose(total, factors @ naive.padded(X), atol=1e-11)
    assert_allclose(scores, naive.influence(X, factors, directions), atol=1e-11)


@given(generators, shapes, layouts)
def test_order_blocks_and_repeats_give_the_same_gradient(rng, shape, layout):
    X, weights, coef = problem(rng, shape)

    def of(rows, own_weights):
        return gradient(as_rows(X[rows], layout), own_weights[rows], coef)[2]

    order, whole = rng.permutation(len(X)), of(slice(None), weights)
    assert_allclose(of(order[::2], weights) + of(order[1::2], weights), whole, atol=1e-10)
    assert_allclose(of(np.arange(len(X)).repeat(abs(weights).astype(int)), np.sign(weights)), whole, atol=1e-10)


def test_sampled_curvatures_keep_their_total(rng):
    weights, residuals, exact, sampled = np.ones(50_000), -rng.random(50_000), np.empty(50_000), np.empty(50_000)
    kernels.row_curvatures(weights, residuals, 0.0, exact)
    kernels.row_curvatures(weights, residuals, 2.0, sampled)
    assert np.count_nonzero(sampled) < 5000
    assert sampled.sum() == pytest.approx(exact.sum(), rel=0.05)


@pytest.mark.parametrize(
    "rows",
    [
        (np.ones(2), np.array([0, 2]), np.array([0, 1, 2])),
        (np.ones(2), np.array([0, -1]), np.array([0, 1, 9])),
        np.ones((2, 3)),
        np.ones((1, 2)),
        (np.ones((2, 2)), (1, 3)),
        (np.ones((2, 2)), (-1, 1)),
    ],
)
def test_bad_indices_and_shapes_are_refused(rows):
    coef, two = np.ones(3), np.ones(2)
    assert kernels.row_margins(rows, coef, np.empty(2)) > 0
    assert kernels.weighted_row_sum(rows, two, np.zeros(3)) > 0
    assert kernels.logistic_gradient(rows, two, coef, np.empty(2), np.empty(2), np.zeros(4)) > 0
    assert kernels.logistic_hessian(rows, two, np.zeros((3, 3))) > 0
    assert kernels.influence_scores(rows, two, coef[None], np.empty((1, 2))) > 0


@given(generators, shapes, layouts, st.integers(1, 5))
def test_boundary_sums_match_their_twin(rng, shape, layout, n_cells):
    X, weights, coef = problem(rng, shape)
    codes = rng.integers(n_cells, size=len(X), dtype=np.int32)
    arguments = naive.padded(X) @ coef, codes, abs(weights), rng.uniform(0.1, 3, n_cells)
    slopes, tallies = np.zeros((n_cells, len(coef))), np.zeros((2, n_cells))
    assert boundary_sums(as_rows(X, layout), *arguments, slopes, tallies) == 0
    expected_slopes, expected_tallies = naive.boundary_sums(X, *arguments)
    assert_allclose(slopes, expected_slopes, atol=1e-9)
    assert_allclose(tallies, expected_tallies, atol=1e-9)


def test_boundary_sums_refuse_unknown_cells_and_wrong_shapes():
    columns = np.ones((3, 2)), np.zeros(3), np.array([0, 2, -1], np.int32), np.ones(3), np.ones(2)
    assert boundary_sums(*columns, np.zeros((2, 3)), np.zeros((2, 2))) == 2
    assert boundary_sums(*columns, np.zeros((2, 4)), np.zeros((2, 2))) == 3
    assert boundary_sums(*columns, np.zeros((2, 3)), np.zeros((2, 1))) == 3


@given(generators, shapes, st.floats(0.1, 3), st.floats(0, 10))
def test_boundary_curvatures_match_their_twin(rng, shape, width, gain):
    X, weights, coef = problem(rng, shape)
    margins, residuals, _ = gradient(X, weights, coef)
    draws = rng.random(len(X))
    expected = naive.boundary_curvatures(X, weights, coef, width, gain)
    out = np.empty(len(X))
    assert boundary_curvatures(weights, residuals, margins, draws, width, gain, 0.0, out) == 0
    assert_allclose(out, expected, atol=1e-10)
    assert boundary_curvatures(weights, residuals, margins, draws, width, gain, 0.5, out) == 0
    assert_allclose(out, np.where(expected > 0.5 * draws, np.maximum(expected, 0.5), 0.0), atol=1e-10)
    assert boundary_curvatures(weights, residuals, margins[1:], draws, width, gain, 0.0, out) > 0
