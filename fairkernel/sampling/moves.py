"""The cheapest moves among the classes of one slot.

The best moves are those of prices: each row takes the class whose score plus price is highest. A sample's prices are
nearly right, so only the rows that they leave in doubt go through the exact search. Its prices then prove the rest.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.data.selection import spread_rows
from fairkernel.kernels.relabelling import Heaps, cheapest_moves, priced_moves
from fairkernel.support.errors import checked

_FEW_ROWS = 2000  # up to which one search of them all is quicker
_SAMPLE_FACTOR = 2.0  # scales the sample size that balances searching the sample against searching the rows in doubt
_DOUBT = 3.0  # the share of rows first taken to be in doubt, in units of the sample's noise
_MOST_DOUBT = 0.5  # with a larger share, searching all the rows is as quick
_WIDENING = 2.0  # of that share, after prices that prove nothing


class _Moves(NamedTuple):
    labels: Array  # (n,): the new classes
    prices: Array  # (k,): at which no row has a better class open to it


def cheapest_classes(labels: Array, scores: Array, excess: Array) -> Array:
    """(n,): the rows' new classes. The arguments are those of `cheapest_moves`."""
    moved = _from_sample(labels, scores, excess) if len(labels) > _FEW_ROWS else None
    return _search(labels, scores, excess).labels if moved is None else moved


def _scaled(excess: Array, share: float) -> Array:
    """About that share of the excess, with the same signs, and with a sum of 0 again."""
    scaled = np.sign(excess) * np.ceil(np.abs(excess) * share).astype(np.int64)
    surplus = scaled.sum()
    scaled[(scaled * np.sign(surplus)).argmax()] -= surplus
    return np.asarray(scaled)


def _from_sample(labels: Array, scores: Array, excess: Array) -> Array | None:
    """None if too many rows stay in doubt."""
    sample = spread_rows(len(labels), int(_SAMPLE_FACTOR * len(labels) ** (2 / 3)))
    guess = _search_among(sample, labels, scores, _scaled(excess, len(sample) / len(labels)), excess)
    if guess is None:
        return None
    prices = guess.prices
    doubt = _DOUBT * np.sqrt(np.count_nonzero(excess) / len(sample))
    moved = np.empty(len(labels), np.int32)
    margins = np.empty(len(labels))
    targets = np.flatnonzero(excess < 0)
    while doubt < _MOST_DOUBT:
        shed = np.zeros_like(excess)
        checked(priced_moves(frozen(labels), scores, prices, targets, moved, margins, shed))
        is_sure = margins > np.sort(margins[sample])[int(doubt * len(sample))]
        open_rows = np.flatnonzero(~is_sure)
        shed -= np.bincount(labels[open_rows], minlength=len(shed)) - np.bincount(moved[open_rows], minlength=len(shed))
        if (found := _search_among(open_rows, labels, scores, excess - shed, excess)) is not None:
            margins[open_rows] = np.inf
            drift = np.ptp((found.prices - prices)[excess != 0])
            if drift < margins.min():  # so no sure row would now choose otherwise
                moved[open_rows] = found.labels
                return moved
            prices = found.prices
        doubt *= _WIDENING
    return None


def _search_among(rows: Array, labels: Array, scores: Array, own_excess: Array, excess: Array) -> _Moves | None:
    """None unless these rows can shed their own excess, by the same kinds of move as all the rows have."""
    own_labels = labels[rows]
    counts = np.bincount(own_labels, minlength=len(excess))
    if (np.sign(own_excess) != np.sign(excess)).any() or (own_excess > counts).any():
        return None
    return _search(own_labels, scores.take(rows, axis=0), own_excess)


def _search(labels: Array, scores: Array, excess: Array) -> _Moves:
    n_classes = len(excess)
    heaps = Heaps.empty(np.bincount(labels, minlength=n_classes), excess)
    work = np.empty((3, n_classes))
    tallies = np.empty((2, n_classes), np.int64)
    moved = np.empty(len(labels), np.int32)
    checked(cheapest_moves(frozen(labels), scores, excess, heaps, work, tallies, moved))
    return _Moves(moved, work[0])
