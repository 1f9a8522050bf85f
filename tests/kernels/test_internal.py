"""The kernels behind the input layer and the weight LP, against plain NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from fairkernel.kernels import encoding, pricing
from tests.helpers import generators

sizes = st.sampled_from([1, 9, 700])


@given(generators, sizes)
def test_labels_and_pairs(rng, n):
    values, minor, labels, pairs = (
        rng.integers(3, size=n),
        rng.integers(5, size=n),
        np.empty(n, np.int8),
        np.empty(n, np.int32),
    )
    assert encoding.match_labels(values, np.array([2]), np.array([0]), labels) == (values == 1).sum()
    assert encoding.pair_codes(values, minor, 5, pairs) == 0
    assert_array_equal(labels, values == 0)
    assert_array_equal(pairs, 5 * values + minor)


@given(generators, sizes)
def test_factorize(rng, n):
    words, first, codes = rng.integers(3, size=(n, 3)).astype(np.uint32), np.empty(27, np.int64), np.empty(n, np.int32)
    found = encoding.factorize(words, np.zeros(32, np.int32), first, codes)
    assert_array_equal(first[:found], np.sort(np.unique(words, axis=0, return_index=True)[1]))
    assert_array_equal(words[first[codes]], words)
    assert encoding.factorize(words, np.zeros(32, np.int32), first[: found - 1], codes) == -1


@given(generators, st.sampled_from([31, 32, 64, 65, 200]), st.sampled_from([np.float32, np.float64]))
def test_wide_rows_are_compressed_in_column_order(rng, d, dtype):
    X, shift = rng.choice([0, 1, np.nan], (9, d), p=[0.6, 0.35, 0.05]).astype(dtype), rng.choice([0.0, 1.0], d)
    data, indices, indptr = np.empty(X.size), np.empty(X.size, np.int32), np.empty(len(X) + 1, np.int32)
    used = encoding.compress_rows(X, shift, data, indices, indptr)
    expected = csr_array(X - shift)
    assert_array_equal(data[:used], expected.data)
    assert_array_equal(indices[:used], expected.indices)
    assert_array_equal(indptr, expected.indptr)


@given(generators, sizes)
def test_compressed_and_dense_rows_hash_alike_and_only_when_equal(rng, n):
    X, shift = rng.integers(3, size=(n, 4)).astype(float), np.array([0.0, 1, 2, 0])
    data, indices, indptr = np.empty(4 * n), np.empty(4 * n, np.int32), np.empty(n + 1, np.int32)
    used = encoding.compress_rows(X, shift, data, indices, indptr)
    assert used == np.count_nonzero(X - shift)
    assert_array_equal(csr_array((data[:used], indices[:used], indptr), shape=X.shape).toarray(), X - shift)
    assert encoding.compress_rows(X, shift, data[:3], indices[:3], indptr.copy()) == -1
    dense, sparse = np.zeros((2, n), np.uint64)
    encoding.hash_dense(X - shift, 0, dense)
    encoding.hash_sparse(data, indices, indptr, sparse)
    assert_array_equal(dense, sparse)
    assert_array_equal(dense == dense[:, None], (X[:, None] == X).all(axis=2))


@given(generators, sizes)
def test_repeats_step_on_from_the_first_draw(rng, n):
    hashes, (plain, spread) = rng.integers(5, size=n).astype(np.uint64), np.empty((2, n))
    encoding.spread_uniforms(hashes, np.uint64(3), np.zeros(0, np.uint32), plain)
    encoding.spread_uniforms(hashes, np.uint64(3), np.zeros(1024, np.uint32), spread)
    earlier = np.array([(hashes[:row] == hashes[row]).sum() for row in range(n)])
    assert_allclose(spread, (plain + earlier * (5**0.5 - 1) / 2) % 1, atol=1e-9)


@given(generators, sizes)
def test_prices_and_bundles(rng, n):
    matrix, costs, duals, scales = rng.normal(size=(2, n)), rng.random(n), rng.random(2), np.array([0.5, 4.0])
    scaled, prices, activity = matrix * scales[:, None], np.empty(n), np.zeros(2)
    assert pricing.price_columns(matrix, costs, 2.0, duals, scales, np.empty(64), prices, activity) == 0
    assert_allclose(prices, (2 * costs + duals @ scaled) / abs(scaled).sum(axis=0), atol=1e-12)
    assert_allclose(activity, scaled @ (prices < 0), atol=1e-10)

    parents = rng.integers(2, size=n).astype(np.int32)
    bundles, sums = parents.copy(), np.zeros((n + 4, 4))
    found = pricing.split_bundles(matrix, costs, prices, 0.05, bundles, np.full((2, 2), -1), sums)
    keys = np.where(abs(prices) < 0.05, 4 + np.arange(n), 2 * parents + (prices < 0))
    assert_array_equal(bundles == bundles[:, None], keys == keys[:, None])
    assert_allclose(
        sums[:found].T, [np.bincount(bundles, values) for values in (*matrix, costs, np.ones(n))], atol=1e-10
    )


def test_columns_are_drawn_in_inverse_proportion_to_their_price():
    prices, drawn = np.repeat([0.0, -0.5, 2.0, -10.0], 5000), np.empty(20_000, np.int64)
    listed = pricing.draw_columns(prices, 1.0, 1e-9, drawn)
    assert_allclose(np.bincount(drawn[:listed] // 5000) / 5000, [1, 1, 0.5, 0.1], atol=0.01)
    assert pricing.draw_columns(prices, 1.0, 1e-9, drawn[:7]) == 7
