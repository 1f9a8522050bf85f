"""The refusal of a score that plainly falls toward the positive label."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.data.selection import spread_rows
from fairkernel.data.slot_order import SlotOrder
from fairkernel.kernels.quantiles import bin_scores
from fairkernel.support.errors import checked, warn

CHANCE_AUC = 0.5  # of a score that says nothing
_BEYOND_DOUBT = 3.0  # standard errors below an AUC of one half
_PLAINLY_BACKWARDS = 0.25  # an AUC this low needs only half that evidence, which is all that a few rows can give
_PLAINLY_FORWARDS = 5.0  # standard errors above one half, where a sample of a refused score lies once in millions
_FIRST_SAMPLE = 256  # rows, which settle an AUC of 0.75
_GROWTH = 8  # from one sample to the next
_ROWS_PER_SAMPLED = 16  # a sample of more than one row in so many takes longer than counting all the rows in bins
_BINS_PER_ROOT = 16  # per cell and root of the rows: even bins then blur the AUC by a twentieth of its standard error
_ROWS_PER_BIN = 2  # with fewer, going through the bins costs about as much as sorting
_OUTER_SHARE = 0.002  # of a sample lies beyond the bins at each end, so that no outlier stretches them


class _BackwardsError(ValueError):
    pass


def _standard_errors_above_chance(auc: float, counts: Array) -> float:
    if auc == CHANCE_AUC:
        return 0.0
    counts = counts.reshape(-1, 2)
    pairs = counts[:, 0] * counts[:, 1].astype(float)
    standard_error = np.sqrt(pairs @ (counts.sum(axis=1) + 1) / 12) / pairs.sum()  # van Elteren's, for no signal
    return float((auc - CHANCE_AUC) / standard_error)


def _is_backwards(auc: float, counts: Array) -> bool:
    evidence = -_standard_errors_above_chance(auc, counts)
    return evidence > _BEYOND_DOUBT or (auc <= _PLAINLY_BACKWARDS and evidence > _BEYOND_DOUBT / 2)


def refuse_backwards(auc: float, counts: Array, positive: Any) -> None:
    """`auc` is over the pairs of a positive and a negative row in one slot, and `counts` are the cells' rows."""
    if _is_backwards(auc, counts):
        raise _BackwardsError(
            f"The score runs against the label: rows with the positive label {positive!r} score lower than the rest "
            f"(AUC {auc:.2f}), and must score higher. Negate the score, or check pos_label."
        )


def check_direction(cells: Cells, scores: Array, positive: Any) -> None:
    """`refuse_backwards` for scores (n,) that nothing else has sorted.

    A small sample clears nearly all good scores, and counts in bins most of those that say little.
    """
    n_sampled = _FIRST_SAMPLE
    is_counted = False
    while n_sampled < len(cells):
        rows = spread_rows(len(cells), n_sampled)
        sampled = scores[rows]
        if _standard_errors_above_chance(*_auc(cells.codes[rows], sampled, cells.size)) > _PLAINLY_FORWARDS:
            return
        n_sampled *= _GROWTH
        if not is_counted and n_sampled * _ROWS_PER_SAMPLED > len(cells):
            if _bins_clear(cells, scores, sampled):
                return
            is_counted = True
    if np.isfinite(scores).all():  # the others have an error of their own
        refuse_backwards(*_auc(cells.codes, scores, cells.size), positive)


def warn_if_backwards(cells: Cells, scores: Array, positive: Any) -> None:
    """For a measurement, which must take a bad model too."""
    try:
        check_direction(cells, scores, positive)
    except _BackwardsError as error:
        warn(str(error))


def _bins_clear(cells: Cells, scores: Array, sampled: Array) -> bool:
    """Whether the score would pass even if every pair of rows that share a bin were in the wrong order."""
    n_bins = min(int(_BINS_PER_ROOT * len(cells) ** 0.5), len(cells) // (_ROWS_PER_BIN * cells.size))
    if n_bins < len(cells) ** 0.5:  # the blur would be about a standard error
        return False
    n_outer = int(_OUTER_SHARE * len(sampled))
    low, high = map(float, np.sort(sampled)[[n_outer, -1 - n_outer]])
    bins = np.empty(len(cells), np.int32)
    columns = frozen(scores.astype(float, copy=False)), frozen(cells.codes)
    checked(-bin_scores(*columns, low, (high - low) / n_bins, n_bins, bins))
    by_bin = SlotOrder.of(bins, cells.size * n_bins).counts.reshape(-1, 2, n_bins)
    counts = by_bin.sum(axis=2)
    beaten = (by_bin[:, 1, 1:] * by_bin[:, 0, :-1].cumsum(axis=1)).sum()
    pairs = counts[:, 0] @ counts[:, 1]
    return not pairs or not _is_backwards(beaten / pairs, counts)


def _auc(codes: Array, scores: Array, n_cells: int) -> tuple[float, Array]:
    """The AUC within slots, and the rows in each cell."""
    counts = np.bincount(codes, minlength=n_cells)
    negatives = counts[::2]
    positives = counts[1::2]
    if not (pairs := negatives @ positives):
        return CHANCE_AUC, counts
    order = scores.argsort()
    ascending = scores[order]
    codes = codes[order]
    places = (codes >> 1) * np.int64(len(codes))  # each slot has a range of its own, in which ties share a place
    places[1:] += (ascending[1:] != ascending[:-1]).cumsum()
    is_positive = (codes & 1).astype(bool)
    low = np.sort(places[~is_positive])
    high = np.sort(places[is_positive])
    beaten = (low.searchsorted(high).sum() + low.searchsorted(high, "right").sum()) / 2
    in_earlier_slots = positives @ (negatives.cumsum() - negatives)
    return float((beaten - in_earlier_slots) / pairs), counts
