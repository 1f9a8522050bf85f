import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fairkernel.data.columns import frozen
from fairkernel.kernels.class_means import squares_around, sums_by_class
from tests.helpers import generators
from tests.reference import ranking as naive


@given(generators, st.integers(0, 40), st.integers(1, 9))
def test_the_sums_match_their_twins(rng, n, k):
    scores = frozen(rng.normal(size=(n, k)))
    codes = frozen(rng.integers(3 * k, size=n, dtype=np.int32))
    sums = np.zeros((k, k + 1))
    assert sums_by_class(scores, codes, sums) == 0
    assert_allclose(sums, naive.sums_by_class(scores, codes % k), atol=1e-12)
    assert sums_by_class(scores, codes, np.zeros((k, k))) == -1

    centres = frozen(rng.normal(size=k))
    squares = np.zeros(k)
    assert squares_around(scores, centres, squares) == 0
    assert_allclose(squares, naive.squares_around(scores, centres), atol=1e-12)
    assert squares_around(scores, centres, np.zeros(k + 1)) == -1
