"""The confusion kernels of several classes against their twin."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairkernel.data.columns import frozen
from fairkernel.kernels.confusions import class_counts, class_weights
from tests.reference import confusions

CODES = st.integers(-1, 4)
WEIGHTS = st.sampled_from([0.0, 0.25, 1.0, 3.5, -1.0, np.nan, np.inf])


@given(st.lists(st.tuples(CODES, CODES, CODES, WEIGHTS), min_size=1, max_size=40))
def test_against_the_twin(rows):
    *codes, weights = (frozen(np.array(column)) for column in zip(*rows, strict=True))
    expected, refused = confusions.class_weights(*codes, weights, 3, 4)
    table = np.zeros((3, 4, 4, 4))
    assert class_weights(*codes, weights, table) == refused
    assert_allclose(table, expected)
    expected, refused = confusions.class_weights(*codes, np.ones(len(rows)), 3, 4)
    counts = np.zeros((3, 4, 4), np.int64)
    assert class_counts(*codes, counts) == refused
    assert_array_equal(counts, expected[..., 0])


def test_wrong_shapes_are_refused():
    codes = frozen(np.zeros(3, np.int64))
    assert class_counts(codes, codes[:2], codes, np.zeros((1, 3, 3), np.int64)) == 3
    assert class_counts(codes, codes, codes, np.zeros((1, 3, 2), np.int64)) == 3
    assert class_weights(codes, codes, codes, frozen(np.ones(3)), np.zeros((1, 3, 3, 2))) == 3
