"""Each row reduced to one number, by a fixed direction that has no pattern."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.features import is_sparse
from fairkernel.linear.design import Design

_GOLDEN_FRACTION = 0.6180339887498949  # its multiples spread evenly, and stand in for random numbers
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2 ** 64 times that fraction
_ROUNDED_BITS = np.uint64(20)  # the last bits of a sum may depend on where its row lies in a block
RANGE_ROWS = 128  # enough to judge a column's range
_FAR = 10.0  # in ranges of a column, so that -99 counts in a standardised one. A false alarm costs only a fit
_TYPICAL_RANK = 0.9  # many columns add up to more than one range, so far is judged against this quantile too
_RANGE_PER_DISTANCE = 3.0  # the typical distance of a normal column is then about the range of its sample
_FAR_BEYOND_TYPICAL = 10.0  # which sums of ordinary columns never reach


def _direction(n_columns: int) -> Array:
    """Entries from 1/2 to 3/2 in size, of either sign."""
    places = np.arange(1, n_columns + 1) * _GOLDEN_FRACTION % 1 * 2 - 1
    return np.asarray(places + np.copysign(0.5, places))


def row_draws(design: Design) -> Array:
    """(n,): a number from 0 to 1 that depends on the row's values alone, so that samples ignore the order of rows."""
    direction = np.sin(_direction(design.n_columns))  # so that no two sets of 0/1 columns have the same sum
    keys = design.unshifted_margins(np.append(direction, np.pi))
    return np.asarray(((keys.view(np.uint64) >> _ROUNDED_BITS) * _HASH_FACTOR) * 2.0**-64)


def drawn_rows(draws: Array, n_rows: int) -> Array:
    """The positions of a sample of at most this many rows."""
    return np.argpartition(draws, min(n_rows, len(draws) - 1))[:n_rows]


class UsualRange(NamedTuple):
    """Where the rows of a sample lie along two directions, with each column in units of its own range.

    The first has both signs, so that correlated columns do not add up. The second has one, so that the same code in
    several columns does not cancel.
    """

    directions: Array  # (2, d)
    centres: Array
    reaches: Array

    @classmethod
    def of(cls, sample: Any) -> "UsualRange":
        with np.errstate(invalid="ignore", over="ignore"):  # the solver refuses values that are not finite
            ranges = _ranges(sample)
            signed = _direction(sample.shape[1]) / np.where(ranges > 0, ranges, np.inf)
            directions = np.array([signed, np.abs(signed)])
            keys = sample @ directions.T
            centres = _ranked(keys, 0.5)
            typical = _ranked(np.abs(keys - centres), _TYPICAL_RANK)
        return cls(directions, centres, np.maximum(_FAR, _FAR_BEYOND_TYPICAL * typical))

    def far_rows(self, design: Design) -> Array:
        """The positions of rows that lie so far from the rest that one of them could pin a coefficient."""
        is_far = np.zeros(design.n_rows, bool)
        for direction, centre, reach in zip(*self, strict=True):
            distances = design.unshifted_margins(np.append(direction, -centre))
            is_far |= np.abs(distances, out=distances) > reach
        return np.flatnonzero(is_far)


def _ranked(values: Array, share: float) -> Array:
    return np.asarray(np.sort(values, axis=0)[int(share * len(values))])


def _ranges(sample: Any) -> Array:
    """Of each column, from the entries that differ from its median. The furthest tenth may be outliers themselves."""
    ranges = np.zeros(sample.shape[1])
    columns: Array | slice = slice(None)
    if is_sparse(sample):
        columns = np.flatnonzero(np.bincount(sample.indices, minlength=len(ranges)) > 1)
        sample = sample[:, columns].toarray()
    ordered = np.sort(sample.astype(float), axis=0)
    distances = np.sort(np.abs(ordered - ordered[len(ordered) // 2]), axis=0)
    n_different = np.count_nonzero(distances, axis=0)
    n_beyond = np.ceil((1 - _TYPICAL_RANK) * n_different).astype(int)
    ranges[columns] = _RANGE_PER_DISTANCE * distances[-1 - n_beyond, np.arange(distances.shape[1])]
    return ranges
