"""From a fair model's log-odds to a calibrated risk, in the same order.

Training under limits bends the log-odds, so their sigmoid is no longer a probability. The risk's own log-odds are
fitted as a rising, piecewise-linear function of them. Unlike isotonic regression, that leaves no ties.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.scored import ScoredRows, ScoredShard

_N_BINS = 256  # the rows are first summed in this many even bins, each narrow enough to have one risk
_BIN_REACH = 5.0  # times the mean size of the log-odds. The two outer bins take the rest
_OUTLYING = 50.0  # log-odds past this say no more than "certain", and must not stretch the bins
_ROWS_PER_PIECE = 150  # of the rarer label, which keep a piece's slope within about a fifth
_MOST_PIECES = 8
_LEAST_SLOPE = 0.02  # keeps the order where the risk hardly rises
_SMOOTHING = 2.0  # the weight on the squared difference between neighbouring slopes, in rows
_PRIOR_ROWS = 1.0  # of each label, spread over all bins, so that a label that never occurs has some risk
_MOST_STEPS = 50
_SETTLED = 1e-2  # in log-odds. The error that is left after a Newton step is about its square
_LONGEST_STEP = 3.0  # in log-odds: a longer Newton step can overshoot


class Calibration(NamedTuple):
    """Past the outer knots, the outer pieces go on straight."""

    knots: Array  # the model's log-odds, ascending
    log_odds: Array  # of the risk at each

    def risks(self, margins: Array) -> Array:
        slopes = np.diff(self.log_odds) / np.diff(self.knots)
        below = slopes[0] * np.minimum(margins - self.knots[0], 0.0)
        above = slopes[-1] * np.maximum(margins - self.knots[-1], 0.0)
        return np.asarray(expit(np.interp(margins, self.knots, self.log_odds) + below + above))


class _Bins(NamedTuple):
    centres: Array
    rows: Array  # weights, scaled to add up to the effective number of rows
    positives: Array


def calibrate(margins: ScoredRows) -> Calibration:
    """`margins` are the model's log-odds of the positive label."""
    bins = _binned(margins)
    knots = _knots(bins)
    # A column for each piece, which rises along it and is level elsewhere.
    pieces = np.clip(bins.centres[:, None], knots[:-1], knots[1:]) - knots[:-1]
    start, slopes = _rising_logistic_fit(pieces, bins)
    return Calibration(knots, start + np.append(0.0, np.cumsum(slopes * np.diff(knots))))


def _sizes(shard: ScoredShard) -> tuple[float, float]:
    """The largest size of a margin, and the sum of the sizes."""
    sizes = np.abs(shard.scores)
    return sizes.max(), np.minimum(sizes, _OUTLYING).sum()


def _bins_by_label(cells: Cells, margins: Array, edges: Array) -> Array:
    return np.asarray(cells.bins(margins, edges).reshape(-1, 2, _N_BINS).sum(axis=0))


def bin_centres(margins: ScoredRows) -> Array:
    """Of even bins over the bulk of the log-odds."""
    largest, sums = zip(*margins.shards.map(_sizes).collect(), strict=True)
    reach = min(max(largest), _BIN_REACH * (sum(sums) / margins.table.n_rows)) or 1.0
    return np.linspace(-reach, reach, _N_BINS)


def _binned(margins: ScoredRows) -> _Bins:
    table = margins.table
    centres = bin_centres(margins)
    by_label = margins.total(_bins_by_label, (centres[1:] + centres[:-1]) / 2)
    by_label = by_label * (table.totals.sum() / table.squares.sum())
    shares = by_label.sum(axis=0) / by_label.sum()
    negatives, positives = by_label + _PRIOR_ROWS * shares
    return _Bins(centres, negatives + positives, positives)


def _knots(bins: _Bins) -> Array:
    """The ends of the bins, and between them equal shares of the rarer label."""
    rarer = min(bins.positives, bins.rows - bins.positives, key=np.sum)
    n_pieces = int(np.clip(rarer.sum() / _ROWS_PER_PIECE, 1, _MOST_PIECES))
    inner = np.searchsorted(np.cumsum(rarer), rarer.sum() * np.arange(1, n_pieces) / n_pieces)
    return np.asarray(bins.centres[np.unique([0, *inner, _N_BINS - 1])])


def _rising_logistic_fit(pieces: Array, bins: _Bins) -> tuple[float, Array]:
    """The log-odds at the first knot and each piece's slope, by Newton steps that keep the slopes positive."""
    n_pieces = pieces.shape[1]
    smoothing = np.sqrt(_SMOOTHING) * np.diff(np.eye(n_pieces), axis=0)
    start = 0.0
    slopes = np.zeros(n_pieces)
    for _ in range(_MOST_STEPS):
        fitted = start + pieces @ slopes
        risks = expit(fitted)
        curvatures = bins.rows * risks * (1 - risks) + np.finfo(float).tiny
        targets = fitted + (bins.positives - bins.rows * risks) / curvatures - _LEAST_SLOPE * pieces.sum(axis=1)
        # The start is free, so it is taken out by centring.
        shares = curvatures / curvatures.sum()
        mean_pieces = shares @ pieces
        mean_target = shares @ targets
        roots = np.sqrt(curvatures)
        matrix = np.vstack([(pieces - mean_pieces) * roots[:, None], smoothing])
        extra, _ = nnls(matrix, np.append((targets - mean_target) * roots, np.zeros(n_pieces - 1)))
        new_start = float(mean_target - mean_pieces @ extra)
        new_slopes = _LEAST_SLOPE + extra
        moved = np.abs(new_start + pieces @ new_slopes - fitted)[bins.rows > 0].max()
        length = _LONGEST_STEP / max(moved, _LONGEST_STEP)
        start += length * (new_start - start)
        slopes += length * (new_slopes - slopes)
        if moved < _SETTLED:
            break
    return start, np.maximum(slopes, _LEAST_SLOPE)
