import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairkernel import kernels
from fairkernel.fairness.curves import corner_marks, roc_curves
from fairkernel.kernels.voting import add_votes
from tests.helpers import generators
from tests.reference import ranking as naive

sizes, levels = st.sampled_from([1, 5, 60, 1500]), st.sampled_from([1, 3, 10**9])


def draw(rng, n, n_levels, n_cells=4):
    cells = rng.integers(n_cells, size=n)
    return (
        cells,
        rng.integers(n_levels, size=n) / n_levels - 0.5,
        rng.integers(np.bincount(cells, minlength=n_cells) + 1),
    )


def mark(cells, scores, quotas):
    marks, edges = np.empty(len(cells), np.uint8), np.empty((len(quotas), 2))
    assert kernels.mark_nearest(cells, scores, quotas, np.empty(len(cells)), marks, edges) == 0
    return marks, edges


@given(generators, sizes, levels)
def test_marks_and_edges_match_the_twin(rng, n, n_levels):
    cells, scores, quotas = draw(rng, n, n_levels)
    marks, edges = mark(cells, scores, quotas)
    assert_array_equal(marks, naive.mark_nearest(cells, scores, quotas))
    for cell, quota in enumerate(quotas):
        rest = naive.by_nearness(cells, scores, cell)[quota:]
        assert tuple(edges[cell]) == ((scores[rest[0]] * (1 if cell % 2 else -1), rest[0]) if rest else (np.inf, 0))


AWKWARD_SCORES = {
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "infinite": lambda rng, n: rng.choice([-np.inf, -1.0, -0.0, 0.0, 1.0, np.inf], n),
    "one value": lambda rng, n: np.full(n, 0.3),
    "a range that overflows": lambda rng, n: 1.7e308 * rng.uniform(-1, 1, n),
    "a range that underflows": lambda rng, n: 5e-324 * rng.integers(9, size=n),
    "neighbouring floats": lambda rng, n: 1 + 2.0**-52 * rng.integers(9, size=n),
    "sorted": lambda rng, n: np.sort(rng.random(n).astype(np.float32)).astype(float),
}


@pytest.mark.parametrize("kind", AWKWARD_SCORES)
@pytest.mark.parametrize(("n", "n_cells"), [(3, 8), (70, 4), (5000, 4), (5000, 60)])
def test_buckets_do_not_change_the_marks(rng, kind, n, n_cells):
    cells = rng.choice(n_cells, n, p=rng.dirichlet(np.full(n_cells, 0.5)))  # some cells miss the sample
    scores, counts = AWKWARD_SCORES[kind](rng, n), np.bincount(cells, minlength=n_cells)
    for quotas in (0 * counts - 1, counts // 3, counts - 1, counts, counts + 1):
        marks, edges = mark(cells, scores, quotas)
        quotas = np.maximum(quotas, 0)
        assert_array_equal(marks, naive.mark_nearest(cells, scores, quotas))
        for cell, quota in enumerate(quotas):
            rest = naive.by_nearness(cells, scores, cell)[quota:]
            assert tuple(edges[cell]) == ((scores[rest[0]] * (1 if cell % 2 else -1), rest[0]) if rest else (np.inf, 0))


@pytest.mark.parametrize(("cell", "score"), [(-1, 0.0), (2, 0.0), (0, np.nan)])
@pytest.mark.parametrize("row", [0, 999])
def test_a_bad_row_among_many_is_refused(rng, cell, score, row):
    cells, scores = rng.integers(2, size=1000), rng.random(1000)
    cells[row], scores[row] = cell, score
    scratch = np.empty(1000), np.empty(1000, np.uint8), np.empty((2, 2))
    assert kernels.mark_nearest(cells, scores, np.array([5, 5]), *scratch) == -1


@given(generators, sizes)
def test_row_order_does_not_matter_without_ties(rng, n):
    cells, _, quotas = draw(rng, n, 1)
    scores, order = rng.permutation(n) / n, rng.permutation(n)
    assert_array_equal(mark(cells[order], scores[order], quotas)[0], mark(cells, scores, quotas)[0][order])


@given(generators, sizes, levels, st.sampled_from([4, 6]))
def test_a_bracket_splits_the_ranking_into_three_runs(rng, n, n_levels, n_cells):
    cells, scores, high = draw(rng, n, n_levels, n_cells)
    low = high // 2
    brackets = np.hstack([mark(cells, scores, low)[1], mark(cells, scores, high)[1]])
    near, below, inside = np.empty(n, np.uint8), np.zeros(n_cells, np.int64), np.empty(n, np.int32)
    listed = inside[: kernels.split_by_bracket(cells, scores, 0, brackets, np.empty((n_cells, 4)), near, below, inside)]
    through = below + np.bincount(cells[listed], minlength=n_cells)
    assert (below <= low).all() and (through >= high).all()
    assert_array_equal(near, naive.mark_nearest(cells, scores, below))
    assert_array_equal(listed, np.flatnonzero(naive.mark_nearest(cells, scores, through) & (near == 0)))


@given(generators, sizes, st.sampled_from([4, 6]), st.sampled_from([7, 300]))
def test_copies_become_row_numbers(rng, n, n_cells, most):
    cells, near, copies = (
        rng.integers(n_cells, size=n),
        rng.integers(2, size=n).astype(np.uint8),
        rng.integers(most, size=(n_cells, 2)),
    )
    counts = np.empty(n, np.int64)
    rows = np.empty(kernels.copy_counts(cells, near, copies, counts), np.int64)
    assert kernels.repeat_rows(counts, 10, rows) == len(rows)
    assert_array_equal(rows, 10 + np.arange(n).repeat(copies[cells, near]))


@given(generators, sizes, levels, st.booleans())
def test_curves_match_the_twin_and_corners_hold_every_optimum(rng, n, n_levels, weighted):
    cells, scores, _ = draw(rng, n, n_levels)
    weights = rng.integers(3, size=n) / 2 if weighted else np.ones(n)
    for part, curve in enumerate(roc_curves(cells, 2, scores, weights if weighted else None)):
        own = cells // 2 == part
        assert_allclose(curve[:, 1:], naive.roc_points(scores[own], cells[own] % 2, weights[own]))
        assert_allclose(curve[:, 1:].sum(axis=1), [weights[own & (scores > cutoff)].sum() for cutoff in curve[:, 0]])
        directions = rng.normal(size=(2, 20))
        assert_allclose(
            (curve[corner_marks(curve), 1:] @ directions).max(axis=0), (curve[:, 1:] @ directions).max(axis=0)
        )


@given(generators, sizes)
def test_votes_match_plain_numpy(rng, n):
    parts, scores, (cutoffs, weights), out = rng.integers(3, size=n), rng.random(n), rng.random((2, 3, 4)), np.zeros(n)
    assert add_votes(scores, parts, cutoffs, weights, out) == 0
    assert_allclose(out, (weights[parts] * (scores[:, None] > cutoffs[parts])).sum(axis=1))
    assert add_votes(scores, parts + 3, cutoffs, weights, out) == n


def test_bad_input_is_refused():
    good, bad, scores, marks = np.array([0, 1]), np.array([0, -1]), np.zeros(2), np.zeros(2, np.uint8)
    for cells, values in ((bad, scores), (good, scores * np.nan), (good, scores[:1])):
        assert kernels.mark_nearest(cells, values, good, np.empty(2), marks, np.empty((2, 2))) < 0
        assert (
            kernels.split_by_bracket(
                cells, values, 0, np.zeros((2, 4)), np.empty((2, 4)), marks, good.copy(), np.empty(2, np.int32)
            )
            < 0
        )
    assert kernels.copy_counts(bad, marks, np.ones((2, 2), np.int64), good.copy()) < 0
    assert kernels.copy_counts(bad, marks, np.ones((4, 2), np.int64), good.copy()) < 0
    for cells, values in ((bad, scores), (good, scores * np.nan)):
        assert (
            kernels.split_by_bracket(
                cells,
                values,
                0,
                np.zeros((4, 4)),
                np.empty((4, 4)),
                marks,
                np.zeros(4, np.int64),
                np.empty(2, np.int32),
            )
            < 0
        )
    assert kernels.repeat_rows(bad, 0, np.empty(9, np.int64)) < 0
    assert kernels.repeat_rows(good * 5, 0, np.empty(4, np.int64)) < 0
