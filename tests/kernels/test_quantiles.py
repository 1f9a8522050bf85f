import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairkernel.kernels.quantiles import (
    NO_BLOCK,
    NO_SLOT,
    bin_scores,
    blend_ranks,
    find_runs,
    gather_by_slot,
    keep_marked,
    move_scores,
    spread_blocks,
)
from tests.reference import quantiles as reference

STRATA = np.array([0, 0, 1, 1])
N_ROWS = 50


def tables(rng, n_knots):
    quantiles = np.sort(rng.integers(-6, 7, (4, n_knots)), axis=1).astype(float)
    return quantiles, np.array(reference.runs(quantiles), np.int16), quantiles.reshape(2, 2, -1).mean(axis=1)


def move(scores, slots, quantiles, runs, targets, strata=STRATA):
    out, blocks, places = np.empty(len(scores)), np.empty(len(scores), np.int32), np.empty(7, np.uint64)
    ends = quantiles.min(), quantiles.max()
    return move_scores(scores, slots, quantiles, runs, strata, targets, *ends, False, places, out, blocks), out, blocks


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 2**32))
def test_gathering_matches_its_twin(seed):
    rng = np.random.default_rng(seed)
    values, slots, out = rng.random(N_ROWS), rng.integers(5, size=N_ROWS, dtype=np.int32), np.empty(N_ROWS)
    counts = np.bincount(slots)
    assert gather_by_slot(values, slots, counts.cumsum() - counts, out) == 0
    assert_array_equal(out, reference.gather_by_slot(values, slots))
    assert gather_by_slot(values, slots, np.full(5, N_ROWS), out) == N_ROWS
    assert gather_by_slot(values, slots - 5, np.zeros(5, np.int64), out) == N_ROWS


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([0.0, 0.25, 2.0]))
def test_binning_and_keeping_match_their_twins(seed, width):
    rng = np.random.default_rng(seed)
    scores, slots = rng.integers(-16, 17, N_ROWS) / 8, rng.integers(3, size=N_ROWS, dtype=np.int32)
    bins, kept, marks = np.empty(N_ROWS, np.int32), np.empty(N_ROWS, np.int32), rng.random(18) < 0.5
    assert bin_scores(scores, slots, -1.0, width, 6, bins) == 0
    assert_array_equal(bins, 6 * slots + [reference.bin_of(score, -1.0, width, 6) for score in scores])
    assert_array_equal(kept[: keep_marked(bins, marks, kept)], np.flatnonzero(marks[bins]))
    assert keep_marked(bins + 18, marks, kept) == -1


@settings(max_examples=100, deadline=None)
@given(st.integers(0, 2**32), st.integers(2, 20))
def test_moving_and_spreading_match_their_twins(seed, n_knots):
    rng = np.random.default_rng(seed)
    quantiles, runs, targets = tables(rng, n_knots)
    scores, slots = rng.integers(-16, 17, N_ROWS) / 2, rng.integers(NO_SLOT, 4, N_ROWS, dtype=np.int32)
    n_tied, out, blocks = move(scores, slots, quantiles, runs, targets)
    for score, slot, moved, block in zip(scores, slots, out, blocks, strict=True):
        arguments = quantiles[slot], targets[STRATA[slot]], quantiles.min(), quantiles.max()
        expected, first = (score, None) if slot == NO_SLOT else reference.move_score(score, *arguments)
        assert moved == pytest.approx(expected)
        assert block == (NO_BLOCK if first is None else slot * n_knots + first)
    blocks = blocks[blocks != NO_BLOCK]
    assert n_tied == len(blocks)

    levels = np.linspace(0, 1, n_knots) ** 2
    guide = levels.searchsorted(np.linspace(0, 1, 5), "right") - 1
    draws, out = rng.integers(9, size=n_tied) / 8, np.empty(n_tied)
    assert spread_blocks(blocks, draws, levels, guide, runs, STRATA, targets, out) == 0
    expected = [
        reference.spread_score(draw, *runs.reshape(-1, 2)[block], levels, targets[STRATA[block // n_knots]])
        for block, draw in zip(blocks, draws, strict=True)
    ]
    assert_allclose(out, expected, atol=1e-12)


def test_indices_outside_the_tables_are_refused():
    quantiles, runs, targets = tables(np.random.default_rng(0), 20)
    scores, slots = quantiles[0, :1].copy(), np.zeros(1, np.int32)
    assert move(scores, slots + 4, quantiles, runs, targets)[0] == -1
    assert move(scores, slots - 2, quantiles, runs, targets)[0] == -1
    assert move(scores, slots, quantiles, runs + 20, targets)[0] == -1
    assert move(scores, slots, quantiles, runs, targets, STRATA + 1)[0] == -1
    for block in (-1, 80):
        arguments = np.linspace(0, 1, 20), np.zeros(1, np.int64), runs, STRATA, targets, np.empty(1)
        assert spread_blocks(np.array([block], np.int32), np.zeros(1), *arguments) == -1


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 20))
def test_runs_and_blends_match_their_twins(seed, n_knots):
    rng = np.random.default_rng(seed)
    quantiles, runs, _ = tables(rng, n_knots)
    usable, found = np.sort(rng.integers(n_knots, size=(4, 2))), np.empty_like(runs)
    assert find_runs(quantiles, usable, found) == 0
    assert_array_equal(found, runs.clip(usable[:, :1, None], usable[:, 1:, None]))

    ranks = rng.integers(4 * n_knots - 3, size=(4, 9)) / 4
    starts = n_knots * np.arange(4)[:, None]
    for own_starts in (starts, starts.repeat(9, axis=1)):
        values = ranks.copy()
        assert blend_ranks(quantiles.ravel(), own_starts, values) == 0
        assert_allclose(values, reference.blend_ranks(quantiles, ranks))
    for outside in (-1.0, n_knots - 0.5, np.nan):
        assert blend_ranks(quantiles.ravel(), starts, np.full((4, 1), outside)) == -1
