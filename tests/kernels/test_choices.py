import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

from fairkernel.data.columns import frozen
from fairkernel.kernels import choices
from tests.reference import choices as twin

SIZES = st.integers(0, 999), st.integers(1, 30), st.integers(2, 5), st.integers(2, 5)
N_PARTS = 3


def rows(rng, n, d):
    logits = rng.uniform(-2, 2, (n, d))
    return map(frozen, (logits, softmax(logits, axis=1), rng.integers(N_PARTS, size=n, dtype=np.int32), rng.random(n)))


@given(*SIZES)
def test_choices_and_their_curvature_match_their_twins(seed, n, d, k):
    rng = np.random.default_rng(seed)
    _, chances, parts, weights = rows(rng, n, d)
    tables = frozen(rng.normal(size=(N_PARTS, k, d)))
    costs = twin.costs(chances, parts, tables)
    keys = np.empty(n)
    assert choices.rank_classes(chances, parts, tables, keys) == 0
    assert_allclose(keys, twin.keys(costs, parts), atol=1e-12)
    assert choices.rank_classes(chances, frozen(parts + np.int32(N_PARTS)), tables, keys) == -1

    shares, sums = np.empty((n, k)), np.zeros(tables.shape)
    value = choices.smooth_choices(chances, parts, tables, 0.7, weights, shares, sums)
    assert_allclose(shares, twin.sparsemax(costs, 0.7), atol=1e-12)
    assert_allclose(value, weights @ (shares * (costs + 0.35 * shares)).sum(axis=1), atol=1e-12)
    assert_allclose(sums, np.einsum("i,ip,ic,id->pcd", weights, np.eye(N_PARTS)[parts], shares, chances), atol=1e-12)

    effects = rng.normal(size=(N_PARTS, k, 2, d))
    rates = np.tile(np.arange(2, dtype=np.int32), N_PARTS * k)
    terms = map(frozen, (np.arange(0, len(rates) + 1, 2, dtype=np.int32), rates, effects.reshape(-1, d)))
    work = np.empty_like(rates), np.empty(len(rates))
    out = np.zeros((N_PARTS, 2, 2))
    assert choices.choice_curvature(chances, parts, shares, weights, *terms, *work, out) == 0
    for part in range(N_PARTS):
        expected = twin.curvature(chances, parts, shares, weights * (parts == part), effects.swapaxes(1, 2))
        assert_allclose(out[part], expected, atol=1e-10)


@given(*SIZES[:3])
def test_the_scaling_matches_its_twin(seed, n, d):
    rng = np.random.default_rng(seed)
    logits, chances, parts, weights = rows(rng, n, d)
    scalings = frozen(rng.normal(size=(N_PARTS, d + 1)))
    out = np.empty((n, d))
    assert choices.scaled_logits(logits, parts, scalings, out) == 0
    assert_allclose(out, twin.scaled(logits, parts, scalings), atol=1e-12)

    own = frozen(rng.integers(d, size=n, dtype=np.int32))
    sums = np.zeros((N_PARTS, d + 1)), np.zeros((N_PARTS, d + 1, d + 1))
    assert choices.scaling_sums(logits, chances, parts, own, weights, *sums) == 0
    for found, expected in zip(sums, twin.scaling_sums(logits, chances, parts, own, weights, N_PARTS), strict=True):
        assert_allclose(found, expected, atol=1e-10)
