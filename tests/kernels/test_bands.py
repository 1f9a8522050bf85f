from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from scipy.spatial import ConvexHull

from fairkernel.fairness.curves import corner_marks
from fairkernel.kernels.bands import narrowest_bands, place_rows
from fairkernel.postprocessing.cutoff_bands import Curves, choose_bands
from tests.helpers import generators
from tests.reference import bands as naive

COUNTS = np.array([40.0, 25.0])


def curve_of(steps):
    """The rates, which of them are corners, and the labels' totals."""
    sums = np.vstack([[0.0, 0.0], steps.cumsum(axis=0)])
    return sums / sums[-1], corner_marks(np.column_stack([np.zeros(len(sums)), sums])), sums[-1]


def chosen(curves, targets, most_noise):
    """For each curve a weight for each of its points."""
    rates, is_corner, totals = zip(*curves, strict=True)
    rates, is_corner, own_ends = np.vstack(rates), np.concatenate(is_corner), np.cumsum(list(map(len, rates)))
    slots = np.array(targets), np.array(totals), np.tile(COUNTS, (len(curves), 1))
    points, weights = choose_bands(Curves(rates, is_corner, own_ends), *slots, most_noise)
    return np.split(np.bincount(points.ravel(), weights.ravel(), len(rates)), own_ends[:-1])


@given(generators, st.sampled_from([-np.inf, 0.01, np.inf]))
def test_bands_match_the_twin(rng, most_noise):
    curves = [curve_of(rng.random((size, 2)) ** 3) for size in (3, 14, 7)]
    targets = [rng.dirichlet(np.full(len(rates), 0.7)) @ rates for rates, _, _ in curves]
    bands = chosen(curves, targets, most_noise)
    for (rates, is_corner, totals), target, band in zip(curves, targets, bands, strict=True):
        assert_allclose(band @ rates, target, atol=1e-8)
        assert_allclose(band, naive.choose_band(rates, is_corner, target, totals, COUNTS, most_noise), atol=1e-6)


@given(generators)
def test_no_narrower_band_holds_the_target(rng):
    rates, _, totals = curve = curve_of(rng.integers(3, size=(7, 2)) + np.eye(2)[np.arange(7) % 2])
    selected = rates @ totals / totals.sum()
    mixture = rng.dirichlet(np.ones(2 + rng.integers(2)))
    target = mixture @ rates[rng.integers(8, size=len(mixture))]
    (band,) = chosen([curve], [target], np.inf)
    assert_allclose(band @ rates, target, atol=1e-8)
    for first, last in combinations(range(8), 2):
        if nnls(np.vstack([rates[first : last + 1].T, np.ones(last + 1 - first)]), [*target, 1])[1] < 1e-12:
            assert np.ptp(selected[band > 0]) <= selected[last] - selected[first] + 1e-9


def test_a_corner_needs_no_lottery_and_bad_ends_are_refused(rng):
    rates, is_corner, _ = curve = curve_of(rng.random((9, 2)))
    for corner in np.flatnonzero(is_corner):
        assert_array_equal(chosen([curve], [rates[corner]], -np.inf)[0], np.eye(10)[corner])
    for end in (-1, 0, 11):
        out = np.empty((10, 3)), np.zeros((1, 4), np.int64), np.zeros((1, 4))
        assert narrowest_bands(rates, is_corner, np.array([end]), rates[1:2], np.full((1, 2), 0.5), *out) == -1


@given(generators, st.sampled_from([5, 60, 3000]))
def test_corners_are_those_of_the_convex_hull_even_where_points_repeat(rng, n):
    steps = np.vstack([[1, 0], [0, 1], rng.integers(2, size=(n, 2))]).astype(float)
    sums = np.vstack([[0.0, 0.0], steps.cumsum(axis=0)])
    _, is_corner, _ = curve_of(steps)
    assert set(map(tuple, sums[is_corner])) == set(map(tuple, sums[ConvexHull(sums).vertices]))


@given(generators, st.sampled_from([np.int32, np.int64]))
def test_places_match_the_twin_and_bad_rows_are_counted(rng, dtype):
    scores, parts, out = rng.integers(6, size=50) / 2, rng.integers(3, size=50).astype(dtype), np.empty(50, np.int8)
    ends = np.array([-np.inf, 1.0, 0.5]), np.array([1.0, 1.0, np.inf])
    assert place_rows(scores, parts, *ends, out) == 0
    assert_array_equal(out, naive.place_rows(scores, parts, *ends))
    scores[:3], parts[3:5] = (np.nan, np.inf, -np.inf), (-1, 3)
    assert place_rows(scores, parts, *ends, out) == 5
