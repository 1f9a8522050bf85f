"""The refusal of a score that plainly falls toward the positive label."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.selection import spread_rows
from fairkernel.support.errors import warn

CHANCE_AUC = 0.5  # of a score that says nothing
_BEYOND_DOUBT = 3.0  # standard errors below an AUC of one half
_PLAINLY_BACKWARDS = 0.25  # an AUC this low needs only half that evidence, which is all that a few rows can give
_PLAINLY_FORWARDS = 5.0  # standard errors above one half, where a sample of a refused score lies once in millions
_FIRST_SAMPLE = 256  # rows, which settle an AUC of 0.75
_GROWTH = 8  # from one sample to the next


class _BackwardsError(ValueError):
    pass


def _standard_errors_above_chance(auc: float, counts: Array) -> float:
    if auc == CHANCE_AUC:
        return 0.0
    counts = counts.reshape(-1, 2)
    pairs = counts[:, 0] * counts[:, 1].astype(float)
    standard_error = np.sqrt(pairs @ (counts.sum(axis=1) + 1) / 12) / pairs.sum()  # van Elteren's, for no signal
    return float((auc - CHANCE_AUC) / standard_error)


def refuse_backwards(auc: float, counts: Array, positive: Any) -> None:
    """`auc` is over the pairs of a positive and a negative row in one slot, and `counts` are the cells' rows."""
    evidence = -_standard_errors_above_chance(auc, counts)
    if evidence > _BEYOND_DOUBT or (auc <= _PLAINLY_BACKWARDS and evidence > _BEYOND_DOUBT / 2):
        raise _BackwardsError(
            f"The score runs against the label: rows with the positive label {positive!r} score lower than the rest "
            f"(AUC {auc:.2f}), and must score higher. Negate the score, or check pos_label."
        )


def check_direction(cells: Cells, scores: Array, positive: Any) -> None:
    """`refuse_backwards` for scores (n,) that nothing else has sorted. A small sample clears nearly all good ones."""
    n_sampled = _FIRST_SAMPLE
    while n_sampled < len(cells):
        rows = spread_rows(len(cells), n_sampled)
        if _standard_errors_above_chance(*_auc(cells.codes[rows], scores[rows], cells.size)) > _PLAINLY_FORWARDS:
            return
        n_sampled *= _GROWTH
    if np.isfinite(scores).all():  # the others have an error of their own
        refuse_backwards(*_auc(cells.codes, scores, cells.size), positive)


def warn_if_backwards(cells: Cells, scores: Array, positive: Any) -> None:
    """For a measurement, which must take a bad model too."""
    try:
        check_direction(cells, scores, positive)
    except _BackwardsError as error:
        warn(str(error))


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
