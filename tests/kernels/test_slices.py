from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairkernel.kernels.slices import add_cells, best_conjunction
from tests.reference import slices as reference


@settings(max_examples=60, deadline=None)
@given(
    st.integers(0, 2**32),
    st.lists(st.integers(2, 4), min_size=1, max_size=4),
    st.booleans(),
    st.integers(1, 8),
    st.sampled_from([-1, 0, 1]),
)
def test_the_kernels_match_their_twins(seed, sizes, is_weighted, least, sign):
    rng = np.random.default_rng(seed)
    sizes = np.array(sizes)
    codes = np.array([rng.integers(1, size, 50) for size in sizes], np.uint8)
    hits = rng.random(50) < 0.4
    weights = rng.uniform(0.1, 1, 50) if is_weighted else np.ones(50)
    sums = np.column_stack([weights, weights * hits, np.ones(50), weights**2][: 4 if is_weighted else 2])
    columns = np.arange(len(sizes))
    table = np.zeros((sizes.prod(), sums.shape[1]))
    for start, end in ((0, 20), (20, 50)):
        assert add_cells(codes, columns, sizes, sums[:end], start, np.empty(7, np.uint32), table) == 0
    np.testing.assert_allclose(table, reference.cell_table(codes, sizes, sums))

    per_column = [list(combinations(range(size), 2)) for size in sizes]
    ends = np.cumsum([0, *map(len, per_column)])
    spans = np.column_stack([ends[:-1], ends[1:]])
    conditions = np.concatenate(per_column)
    out = np.zeros((2, len(sizes)), np.int64)
    work = np.empty(2 * table.size)
    totals = sums.sum(axis=0)
    score = best_conjunction(table, columns, sizes, conditions, spans, totals, least, 50 - least, sign, work, out)
    rows = hits, weights, least, sign
    assert score == pytest.approx(reference.best_score(codes, per_column, *rows), abs=1e-9)
    if score > 1e-9:
        assert score == pytest.approx(reference.conjunction_score(codes, conditions[out[0]], *rows))


def test_what_lies_outside_a_table_is_refused():
    columns, sizes, table = np.array([0]), np.array([3]), np.zeros((3, 2))
    assert add_cells(np.array([[3]], np.uint8), columns, sizes, np.ones((1, 2)), 0, np.empty(4, np.uint32), table) == 1
    rest = np.array([[0, 1]]), np.ones(2), 1, 1, 0, np.empty(12), np.zeros((2, 1), np.int64)
    assert best_conjunction(table, columns, sizes, np.array([[0, 3]]), *rest) == -1
