"""Curves merged from shards, against sums over all the rows."""

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fairkernel.data.rows import Reading, RowArguments, read_rows
from fairkernel.data.scored import ScoredRows, ScoredShard
from fairkernel.postprocessing import merged_curves as merging
from fairkernel.postprocessing.slot_curves import slot_curves


@pytest.fixture(autouse=True, scope="module")
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def scored(scores, y, groups, weights=None, chunks=None):
    columns = [scores, y, groups, None, weights]
    if chunks is not None:
        columns = [None if column is None else da.from_array(column, chunks) for column in columns]
    rows = read_rows(RowArguments(*columns), Reading(takes_dask=True))
    return ScoredRows.of(rows.shards.map(lambda shard: ScoredShard(shard.cells, shard.X)))


def drawn(rng, n_rows, n_groups, digits=12):
    y = rng.integers(0, 2, n_rows)
    y[:2] = 0, 1
    return (rng.normal(size=n_rows) + y).round(digits), y, np.arange(n_rows) % n_groups


def assert_exact(curves, scores, y, groups, weights):
    for group, curve in enumerate(curves):
        is_above = (scores > curve[:, :1]) & (groups == group)
        assert_allclose(curve[:, 1:], is_above @ np.column_stack([weights * (1 - y), weights * y]), atol=1e-9)
        assert curve[0, 0] == np.inf and curve[-1, 0] == -np.inf


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(8, 300), st.integers(2, 4), st.sampled_from([0, 1, 12]))
def test_few_rows_give_the_hulls_of_memory(seed, n_rows, n_groups, digits):
    rng = np.random.default_rng(seed)
    columns = *drawn(rng, n_rows, n_groups, digits), rng.integers(1, 4, n_rows).astype(float)
    there = slot_curves(scored(*columns, chunks=n_rows // 3))
    here = slot_curves(scored(*columns))
    assert_exact(there.outlines, *columns)
    for merged, whole in zip(there.hulls, here.hulls, strict=True):
        assert_allclose(merged, whole)


def test_later_rounds_find_the_corners_that_the_first_misses(rng, monkeypatch):
    monkeypatch.setattr(merging, "_EDGES_PER_SLOT", 512)
    columns = *drawn(rng, 6000, 2), np.ones(6000)
    curves = merging.merged_curves(scored(*columns, chunks=1000))
    assert_exact(curves, *columns)
    for curve, hull in zip(curves, slot_curves(scored(*columns)).hulls, strict=True):
        assert len(curve) <= 3 * (512 + 6) + 2
        assert set(map(tuple, hull[:, 1:])) <= set(map(tuple, curve[:, 1:]))


def test_no_cutoff_parts_scores_that_differ_by_rounding(rng):
    scores, y, groups = drawn(rng, 3000, 2, digits=1)
    dusty = scores + rng.integers(-2, 3, 3000) * 2e-16
    for curve in merging.merged_curves(scored(dusty, y, groups, chunks=150)):
        assert np.diff(curve[1:-1, 0]).max() < -0.09
