"""Offsets on the classes' scores. Each choice of them is one more classifier for free.

With the other offsets fixed, a row takes a class once its offset passes the row's margin. So one class's offset is a
cut-off, and one pass over the rows measures a whole line of classifiers.
"""

import math
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.kernels.stops import count_stops_below
from fairkernel.support.errors import checked

_APART = 1e-9  # relative; an offset stays this far from every margin, so that rounding cannot change a decision
_UNSEEN = 1e50  # a larger margin comes from a class that one fold's learner never saw
_STOP_RATIO = math.sqrt(2)  # between the numbers of rows that neighbouring stops move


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
        self._scores = scores
        self._cells = cells
        self.offsets = np.zeros(scores.shape[1])
        self._chosen = scores.argmax(axis=1).astype(np.int32)
        self._highest = scores[np.arange(len(scores)), self._chosen]

    def sums(self) -> Array:
        """(k, n_cells): the weight that takes each class in each cell."""
        cells = self._cells
        sums = np.bincount(self._chosen * cells.size + cells.codes, cells.weights, len(self.offsets) * cells.size)
        return sums.reshape(-1, cells.size).astype(float)

    def line(self, moving: int) -> Line:
        own = (self._chosen == moving).nonzero()[0]
        rivals = self._scores.take(own, axis=0) + self.offsets
        rivals[:, moving] = -np.inf
        others = self._chosen.copy()
        others[own] = seconds = rivals.argmax(axis=1)
        to_beat = self._highest.copy()
        to_beat[own] = rivals[np.arange(len(own)), seconds]
        margins = to_beat - self._scores[:, moving]
        stops, start = _stops(margins, self.offsets[moving])
        places = np.empty(len(margins), np.intp)
        checked(-count_stops_below(margins, stops, places))
        return Line(moving, places, others, stops, start)

    def move(self, line: Line, stop: int) -> None:
        self.offsets = self.offsets_at(line, np.array([stop]))[0]
        chosen = np.where(line.places <= stop, np.int32(line.moving), line.others)
        changed = ((chosen == line.moving) | (self._chosen == line.moving)).nonzero()[0]
        self._highest[changed] = self._scores[changed, chosen[changed]] + self.offsets[chosen[changed]]
        self._chosen = chosen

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


def _stops(margins: Array, present: float) -> tuple[Array, int]:
    """Offsets between the distinct margins, from beyond the lowest to beyond the highest, and the nearest's place."""
    ordered = np.sort(margins)
    ordered = ordered[slice(*ordered.searchsorted([-_UNSEEN, _UNSEEN]))]
    if not len(ordered):
        return np.array([present]), 0
    beyond = 1 + 2 * max(-ordered[0], ordered[-1])
    ordered = np.concatenate([[-beyond], ordered, [beyond]])
    gaps = (np.diff(ordered) > _APART * (1 + np.abs(ordered[1:]))).nonzero()[0]
    here = min(int(gaps.searchsorted(ordered.searchsorted(present) - 1)), len(gaps) - 1)
    moves = (_STOP_RATIO ** np.arange(math.log(len(gaps), _STOP_RATIO) + 2)).astype(np.int64)
    places = np.unique(np.clip(here + np.concatenate([-moves, [0], moves]), 0, len(gaps) - 1))
    return (ordered[gaps[places]] + ordered[gaps[places] + 1]) / 2, int(places.searchsorted(here))
