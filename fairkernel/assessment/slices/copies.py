"""How many copies of each row may hide among the equal rows of coarse columns.

Copies make both the cells' sizes and their rates vary more than independent rows would, and by the same factor.
Related columns do so for the sizes, and real slices for the rates, so only what both show is put down to copies.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.criteria import divide

_TELLING_COUNTS = 12  # this many counts share a divisor by chance about once in 4,000
_LEAST_DEGREES = 8  # with fewer, one real slice would pass for scatter and discount itself away
_EXCESS_LEVEL = 0.25  # both kinds of scatter must pass this test; at 0.05, a bootstrap of 27 cells often slips by
_CAUTION = 0.1  # the factor is an upper limit that fails this often, since p-values far out are sensitive to it
_DEGREES_PER_LOG = 1.6  # the best of n pairs takes about this times log(n) from the chi-square of noise
_SWEEPS = 8  # over the columns, when fitting their effects; what is left unfitted counts as scatter
_LONGEST_STEP = 2.0  # in log odds, for a label whose rows are all hits or all misses


class Scatter(NamedTuple):
    """Pearson's chi-square, and what independent rows would give on average."""

    statistic: float
    degrees: float

    def factor(self) -> float:
        """An upper limit for the factor by which it exceeds that, or 1 if it shows no excess."""
        from scipy.special import chdtri

        if self.degrees < _LEAST_DEGREES or not self.statistic > chdtri(self.degrees, _EXCESS_LEVEL):
            return 1.0
        return float(self.statistic / chdtri(self.degrees, 1 - _CAUTION))


def common_copies(counts: Array) -> int:
    """How often the whole data were repeated, judged by how often each distinct row occurs."""
    return int(np.gcd.reduce(counts)) if np.count_nonzero(counts) >= _TELLING_COUNTS else 1


def size_scatter(values: list[Array], rows: Array) -> Scatter:
    """Of all cells' sizes, around those of unrelated columns. `values` has each column's value in each cell."""
    total = rows.sum()
    expected = np.full(len(rows), float(total))
    n_labels = []
    for column in values:
        codes = np.unique(column, return_inverse=True)[1]
        shares = np.bincount(codes, rows) / total
        expected *= shares[codes]
        n_labels.append(float(len(shares)))
    with np.errstate(divide="ignore", over="ignore"):  # a great many fine columns leave nothing expected
        statistic = (rows**2 / expected).sum() - total
    return Scatter(statistic, math.prod(n_labels) - 1 - sum(n_labels) + len(n_labels))


def rate_scatter(codes: Array, hits: Array, rows: Array) -> Scatter:
    """Of these cells' rates, around a logistic model. `codes` is (n_columns, n_cells).

    The model has an effect for each bin, and one for the pair of bins that stands out most, which may be a real slice.
    """
    bins = [np.unique(column, return_inverse=True)[1] for column in codes]
    degrees = len(rows) - 1 - sum(int(own.max(initial=0)) for own in bins)
    if degrees < _LEAST_DEGREES or len(bins) < 2 or not 0 < hits.sum() < rows.sum():
        return Scatter(0.0, 0.0)
    pair, n_pairs = _strongest_pair(bins, *_residuals(bins, hits, rows))
    excess, variances = _residuals([*bins, pair], hits, rows)
    return Scatter((excess**2 / variances).sum(), degrees - _DEGREES_PER_LOG * math.log(n_pairs))


def _residuals(bins: list[Array], hits: Array, rows: Array) -> tuple[Array, Array]:
    """Each cell's hits beyond those fitted, and their variance."""
    from scipy.special import expit, logit

    log_odds = np.full(len(rows), logit(hits.sum() / rows.sum()))

    def current() -> tuple[Array, Array]:
        expected = rows * expit(log_odds)
        return hits - expected, np.maximum(expected * expit(-log_odds), np.finfo(float).eps)

    for own in bins * _SWEEPS:
        excess, variances = current()
        steps = divide(np.bincount(own, excess), np.bincount(own, variances))
        log_odds += steps.clip(-_LONGEST_STEP, _LONGEST_STEP)[own]
    return current()


def _strongest_pair(bins: list[Array], excess: Array, variances: Array) -> tuple[Array, int]:
    """1 for the cells in the two bins whose joint excess is the largest, and the number of pairs looked at."""
    best = -1.0
    inside = np.zeros(len(excess), bool)
    n_pairs = 0
    for one, other in combinations(bins, 2):
        joint = one * (other.max() + 1) + other
        scores = divide(np.bincount(joint, excess) ** 2, np.bincount(joint, variances))
        n_pairs += int(np.isfinite(scores).sum())
        if np.nanmax(scores) > best:
            best = np.nanmax(scores)
            inside = joint == np.nanargmax(scores)
    return inside.astype(np.int64), n_pairs
