"""Offsets on the classes' scores. Each choice of them is one more classifier for free.

With the other offsets fixed, a row takes a class once its offset passes the row's margin. So one class's offset is a
cut-off, and one pass over the rows measures a whole line of classifiers.
"""

import math
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.kernels.stops import N_BINS, bin_margins
from fairkernel.support.errors import checked

_APART = 1e-9  # relative; an offset stays this far from every margin, so that rounding cannot change a decision
_UNSEEN = 1e50  # a larger margin comes from a class that one fold's learner never saw
_LEAST_SHARE = 1e-12  # of the weight: less is rounding
_STOP_RATIO = 1.41  # between the weights that neighbouring stops move. No power of it is a round share


class Line(NamedTuple):
    """What each row does as one class's offset moves."""

    moving: int
    places: Array  # (n,): the first stop at which the row takes that class
    others: Array  # (n,): its class otherwise
    stops: Array  # the offsets worth trying, in ascending order. They lie densest around the present one
    start: int  # the stop that decides as the present offset does


class OffsetRows:
    """One fit's scores (n, k) on the measured rows, under offsets that change one at a time."""

    def __init__(self, scores: Array, cells: Cells) -> None:
        if cells.weights is not None and not cells.weights.all():
            weighted = cells.weights.nonzero()[0]
            scores = scores[weighted]
            cells = cells.take(weighted)
        self._scores = frozen(scores)
        self._cells = cells
        self.offsets = np.zeros(scores.shape[1])
        self._chosen = scores.argmax(axis=1).astype(np.int32)

    def sums(self) -> Array:
        """(k, n_cells): the weight that takes each class in each cell."""
        cells = self._cells
        sums = np.bincount(self._chosen * cells.size + cells.codes, cells.weights, len(self.offsets) * cells.size)
        return sums.reshape(-1, cells.size).astype(float)

    def line(self, moving: int) -> Line:
        others = np.empty_like(self._chosen)
        bins = np.empty(len(others), np.intp)
        extents = np.tile([np.inf, -np.inf], (N_BINS, 1))
        checked(-bin_margins(self._scores, self.offsets, self._chosen, int(moving), others, bins, extents))
        weights = np.bincount(bins, self._cells.weights, N_BINS)
        is_filled = weights > 0
        stops, start = _stops(extents[is_filled], weights[is_filled], self.offsets[moving])
        return Line(moving, stops.searchsorted(extents[:, 0]).take(bins), others, stops, start)

    def move(self, line: Line, stop: int) -> None:
        self.offsets = self.offsets_at(line, np.array([stop]))[0]
        self._chosen = np.where(line.places <= stop, np.int32(line.moving), line.others)

    def offsets_at(self, line: Line, stops: Array) -> Array:
        """(n_stops, k)."""
        offsets = np.tile(self.offsets, (len(stops), 1))
        offsets[:, line.moving] = line.stops[stops]
        return offsets

    def sums_at(self, line: Line, stops: Array) -> Array:
        """(n_stops, k, n_cells): `sums` at these stops, which must ascend."""
        cells = self._cells
        n_means = len(self.offsets) * cells.size
        places = stops.searchsorted(np.arange(len(line.stops) + 1)).take(line.places)  # among these stops alone
        codes = places * n_means + (line.others * cells.size + cells.codes)
        by_stop = np.bincount(codes, cells.weights, (len(stops) + 1) * n_means).reshape(len(stops) + 1, -1, cells.size)
        sums = by_stop[:0:-1].cumsum(axis=0)[::-1]  # the rows that stay with their other class
        sums[:, line.moving] = by_stop[:-1].sum(axis=1).cumsum(axis=0)
        return np.asarray(sums, float)

    def savings(self, line: Line, costs: Array) -> tuple[Array, Array]:
        """For each stop, how far it lowers the summed `costs` (k, n_cells), and that figure's standard error."""
        cells = self._cells
        by_row = (costs - costs[line.moving]).take(line.others * cells.size + cells.codes)
        weighted = by_row if cells.weights is None else by_row * cells.weights

        def since_start(values: Array) -> Array:
            below = np.bincount(line.places, values, len(line.stops) + 1)[:-1].cumsum()
            return np.asarray(below - below[line.start])

        return since_start(weighted), np.sqrt(np.abs(since_start(weighted * by_row * self._row_shares)))

    @property
    def _row_shares(self) -> Array | float:
        cells = self._cells
        return 1.0 if cells.weights is None or cells.are_frequencies else cells.weights


def _stops(extents: Array, weights: Array, present: float) -> tuple[Array, int]:
    """Offsets between the bins of margins, from beyond the lowest to beyond the highest, and the nearest's place.

    `extents` (m, 2) has the lowest and the highest margin of each bin, in ascending order, and `weights` is (m,).
    """
    sizes = np.abs(extents)
    beyond = 1 + 2 * sizes.max(where=sizes < _UNSEEN, initial=0.0)
    lowest, highest = extents.clip(-beyond, beyond).T
    below = np.append(-beyond, highest)
    above = np.append(lowest, beyond)
    gaps = np.flatnonzero(above - below > _APART * (1 + np.abs(above)))
    if not len(gaps):
        return np.array([present]), 0
    here = min(int(above[gaps].searchsorted(present - _APART * (1 + abs(present)))), len(gaps) - 1)
    shares_below = np.append(0.0, weights.cumsum())[gaps] / weights.sum()
    kept = _spaced_out(shares_below, here)
    return (below[gaps[kept]] + above[gaps[kept]]) / 2, int(kept.searchsorted(here))


def _spaced_out(shares: Array, here: int) -> Array:
    """Positions among the ascending shares: `here`, both ends, and some at geometrically growing distances."""
    distances = np.maximum(np.abs(shares - shares[here]), _LEAST_SHARE)
    rungs = np.floor(np.log(distances) / math.log(_STOP_RATIO) + 0.5)
    is_new_rung = rungs[1:] != rungs[:-1]
    is_kept = np.concatenate([is_new_rung[:here], [True], is_new_rung[here:]])
    is_kept[[0, -1]] = True
    return np.flatnonzero(is_kept)
