"""Labels and codes of mixed types are reordered or converted before they reach a kernel."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fairkernel.assessment.sums import count_confusions
from fairkernel.data.columns import frozen

INTEGERS = np.int8, np.int32, np.int64


@pytest.mark.parametrize(("n_classes", "types"), [(2, (*INTEGERS, np.float64)), (3, INTEGERS)])
def test_every_mix_of_types_gives_the_same_counts(rng, n_classes, types):
    groups, truth, decisions = rng.integers(n_classes, size=(3, 300_000))  # more than one block
    expected = np.zeros((n_classes,) * 3)
    np.add.at(expected, (groups, truth, decisions), 1)
    for first, second in product(types, types):
        columns = map(frozen, (truth.astype(first), decisions.astype(second), groups.astype(np.int16)))
        table, refused = count_confusions(*columns, None, n_classes, n_classes)
        assert refused == 0
        assert_array_equal(table, expected)
