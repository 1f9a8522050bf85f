import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairkernel.data.columns import frozen
from fairkernel.kernels.class_voting import add_class_votes
from fairkernel.kernels.logistic import softmax_terms
from fairkernel.kernels.stops import N_BINS, bin_margins
from tests.helpers import generators
from tests.reference.class_reduction import class_margins, class_votes, softmax_loss


@given(generators, st.integers(0, 30), st.integers(1, 7), st.integers(0, 5))
def test_votes_agree_with_the_twin_even_among_ties(rng, n_rows, n_classes, n_members):
    scores = rng.integers(3, size=(n_rows, n_classes)) / 4
    offsets = rng.integers(3, size=(n_members, n_classes)) / 4
    weights = rng.random(n_members)
    out = np.zeros_like(scores)
    assert add_class_votes(frozen(scores), offsets, weights, out) == 0
    assert_array_equal(out, class_votes(scores, offsets, weights))


def test_shapes_that_disagree_are_refused():
    scores = frozen(np.zeros((4, 3)))
    assert add_class_votes(scores, np.zeros((1, 2)), np.ones(1), np.zeros((4, 3))) == 4
    assert add_class_votes(scores, np.zeros((1, 3)), np.ones(2), np.zeros((4, 3))) == 4
    assert add_class_votes(scores, np.zeros((1, 3)), np.ones(1), np.zeros((3, 3))) == 4


def binned(scores, offsets, moving, chosen=None):
    chosen = (scores + offsets).argmax(axis=1) if chosen is None else chosen
    others = np.empty(len(scores), np.int32)
    bins = np.empty(len(scores), np.intp)
    extents = np.tile([np.inf, -np.inf], (N_BINS, 1))
    refused = bin_margins(frozen(scores), offsets, chosen.astype(np.int32), moving, others, bins, extents)
    return refused, others, bins, extents


@given(
    generators, st.integers(1, 60), st.integers(2, 7), st.sampled_from([3, 10**9]), st.sampled_from([1e-4, 1, 1e100])
)
def test_margins_agree_with_the_twin_and_their_bins_keep_their_order(rng, n_rows, n_classes, n_levels, scale):
    scores = rng.integers(n_levels, size=(n_rows, n_classes)) / n_levels * scale
    offsets = rng.integers(3, size=n_classes) / 3 * scale
    moving = int(rng.integers(n_classes))
    refused, others, bins, extents = binned(scores, offsets, moving)
    expected_others, margins = class_margins(scores, offsets, moving)
    assert refused == 0
    assert_array_equal(others, expected_others)
    assert (np.diff(bins[margins.argsort()]) >= 0).all()
    assert_array_equal(np.flatnonzero(np.isfinite(extents[:, 0])), np.unique(bins))
    for place in np.unique(bins):
        assert_array_equal(extents[place], [margins[bins == place].min(), margins[bins == place].max()])


def test_margins_a_tenth_apart_have_bins_of_their_own():
    distances = 1.1 ** np.arange(-200, 200)
    scores = np.column_stack([np.zeros(800), np.append(-distances, distances)])
    assert len(set(binned(scores, np.zeros(2), 0)[2])) == 800


def test_classes_out_of_range_are_refused():
    scores = np.zeros((3, 2))
    assert binned(scores, np.zeros(2), 2)[0] == 3
    assert binned(scores, np.zeros(2), 0, np.array([0, 2, -1]))[0] == 2


@given(generators, st.sampled_from([0, 1, 7, 256, 600]), st.integers(2, 7), st.sampled_from([1, 30, 1e6]))
def test_the_softmax_terms_agree_with_the_twin(rng, n_rows, n_classes, scale):
    margins = rng.normal(size=(n_classes, n_rows)) * scale
    taught = rng.random(margins.shape) * (rng.random(margins.shape) < 0.5)
    loss, expected_chances, derivatives = softmax_loss(margins, taught)
    chances = np.empty_like(margins)
    assert_allclose(softmax_terms(margins, taught, taught.sum(axis=0), chances), loss, rtol=1e-12, atol=1e-12)
    assert_allclose(chances, expected_chances, atol=1e-13)
    assert_allclose(margins, derivatives, atol=1e-12)
    assert np.isnan(softmax_terms(margins, taught, np.ones(n_rows + 1), chances))
