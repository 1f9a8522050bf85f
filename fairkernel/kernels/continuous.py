"""Passes over continuous scores and predictions. Each kernel returns a negative number if it refuses its input."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import kernel

# The last axis of `cumulative_lags`'s table.
BEHIND_LEADER, LEADER, BEHIND_ALL, VARIANCE, _WEIGHT, _SQUARES = range(6)
N_LAG_FIGURES = 6
_TOP_SHARE, _TOP_SLOT, _SEEN, _TOTAL = range(4)  # of its scratch space
N_LAG_WORK = 4

N_REGRESSION_SUMS = 14


@kernel
def cumulative_lags(
    scores: Array, slots: Array, weights: Array | None, totals: Array, strata: Array, work: Array, out: Array
) -> int:
    """How far each slot's cumulative share of weight ever falls behind those of its stratum.

    Shares only grow, so the highest is a running maximum, and a slot is furthest behind just before one of its own
    rows. No step therefore depends on the number of groups.

    Parameters
    ----------
    scores : float64 ndarray of shape (n,)
        Sorted, in either direction. Rows with equal scores are passed together.
    slots : int32 ndarray of shape (n,)
        Each row's stratum and group.
    weights : float64 ndarray of shape (n,) or None
        The rows' weights.
    totals : float64 ndarray of shape (n_slots, 2)
        Each slot's summed weight and squared weight. A weight of 0 leaves the slot out.
    strata : int64 ndarray of shape (n_slots,)
        Each slot's stratum.
    work : float64 ndarray of shape (n_strata, 4)
        Scratch space.
    out : float64 ndarray of shape (n_slots, 6)
        Receives the largest lag behind another slot, that slot (itself if it never lags), the largest lag behind the
        whole stratum, and the largest sandwich variance of its own share. The rest is scratch space.

    Returns
    -------
    int
        0, or -1 if the input is refused.
    """
    n = len(scores)
    n_slots = len(totals)
    if len(slots) != n or len(strata) != n_slots or totals.shape[1] != 2:
        return -1
    if out.shape != (n_slots, N_LAG_FIGURES) or work.shape[1] != N_LAG_WORK:
        return -1
    if weights is not None and len(weights) != n:
        return -1
    for row in range(len(work)):
        for column in range(N_LAG_WORK):
            work[row, column] = 0.0
    for slot in range(n_slots):
        for column in range(N_LAG_FIGURES):
            out[slot, column] = 0.0
        if not 0 <= strata[slot] < len(work):
            return -1
        work[strata[slot], _TOTAL] += totals[slot, 0]
        out[slot, LEADER] = slot
    start = 0
    while start < n:
        stop = start + 1
        while stop < n and scores[stop] == scores[start]:
            stop += 1
        for i in range(start, stop):
            code = np.uint64(np.int64(slots[i]))
            if code >= np.uint64(n_slots):
                return -1
            total = totals[code, 0]
            if total == 0:
                continue
            stratum = np.uint64(strata[code])
            share = out[code, _WEIGHT] / total
            if work[stratum, _TOP_SHARE] - share > out[code, BEHIND_LEADER]:
                out[code, BEHIND_LEADER] = work[stratum, _TOP_SHARE] - share
                out[code, LEADER] = work[stratum, _TOP_SLOT]
            out[code, BEHIND_ALL] = max(out[code, BEHIND_ALL], work[stratum, _SEEN] / work[stratum, _TOTAL] - share)
            if weights is not None:
                passed = out[code, _SQUARES]
                residuals = passed * (1 - share) ** 2 + (totals[code, 1] - passed) * share**2
                out[code, VARIANCE] = max(out[code, VARIANCE], residuals / total**2)
        for i in range(start, stop):
            code = np.uint64(slots[i])
            if totals[code, 0] == 0:
                continue
            stratum = np.uint64(strata[code])
            weight = 1.0 if weights is None else weights[i]
            out[code, _WEIGHT] += weight
            out[code, _SQUARES] += weight * weight
            work[stratum, _SEEN] += weight
            share = out[code, _WEIGHT] / totals[code, 0]
            if share > work[stratum, _TOP_SHARE]:
                work[stratum, _TOP_SHARE] = share
                work[stratum, _TOP_SLOT] = code
        start = stop
    return 0


@kernel
def power_sums(slots: Array, predictions: Array, outcomes: Array, weights: Array | None, out: Array) -> int:
    """Add up the powers of each slot's predictions, p, and errors, e.

    Parameters
    ----------
    slots : ndarray of shape (n,)
        Integer codes.
    predictions, outcomes : float64 ndarray of shape (n,)
        An error is the prediction minus the outcome.
    weights : float64 ndarray of shape (n,) or None
        The rows' weights.
    out : float64 ndarray of shape (n_slots, 14)
        Gains the weighted sums of p, e, |e|, e^2, p^2, e^4, p^3 and e^3. With weights, it then gains the first six
        again, weighted by the squared weights.

    Returns
    -------
    int
        0, or -1 if the input is refused.
    """
    n = len(slots)
    if len(predictions) != n or len(outcomes) != n or out.shape[1] != N_REGRESSION_SUMS:
        return -1
    if weights is not None and len(weights) != n:
        return -1
    for i in range(n):
        slot = np.uint64(np.int64(slots[i]))
        if slot >= np.uint64(len(out)):
            return -1
        weight = 1.0 if weights is None else weights[i]
        if weight == 0:  # its powers may overflow, and zero times that is NaN
            continue
        value = predictions[i]
        error = value - outcomes[i]
        square = error * error
        terms = (value, error, abs(error), square, value * value, square * square, value**3, square * error)
        for column in range(8):
            out[slot, column] += weight * terms[column]
        if weights is not None:
            for column in range(6):
                out[slot, 8 + column] += weight * weight * terms[column]
    return 0
