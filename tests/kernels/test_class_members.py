import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fairkernel.data.columns import frozen
from fairkernel.kernels.class_voting import add_class_votes
from fairkernel.kernels.stops import count_stops_below
from tests.helpers import generators
from tests.reference.class_reduction import class_votes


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


@given(generators, st.integers(0, 30), st.integers(0, 70))
def test_stops_are_counted_as_a_search_finds_them(rng, n_rows, n_stops):
    values = rng.integers(-20, 20, n_rows) / 4
    stops = np.sort(rng.integers(-20, 20, n_stops) / 4)
    out = np.empty(n_rows, np.intp)
    assert count_stops_below(values, stops, out) == 0
    assert_array_equal(out, stops.searchsorted(values))
    assert count_stops_below(values, stops, np.empty(n_rows + 1, np.intp)) > 0
