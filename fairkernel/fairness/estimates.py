"""Rates and means measured on a sample, and how far the truth may lie below and above each.

A `multiple` is a normal quantile: each limit fails with probability `Phi(-multiple)`. SciPy's special functions are
slow to import, so each function imports those that it needs.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array

NORMAL = NormalDist()
Multiple = float | Array  # an array broadcasts against the estimates

# Wilson's coverage falls to 84% where the rarer outcome has few rows. This takes in all groups of up to 30 rows.
_FEW_OUTCOMES = 15
# Past this many of each outcome, Wilson's limits with a continuity correction match the exact ones, and are cheaper.
_MANY_OUTCOMES = 1000
_LARGEST_SIZE = 1e15  # more rows leave no noise to speak of, and upset the beta quantile

# A sample that misses a long tail has both a low mean and a low variance. So its squared coefficient of variation, v,
# is raised by (_TAIL_FACTOR * v ** 2 + _TAIL_TERM) / sqrt(rows). Both were sized by simulation, on chi-square losses
# and on lognormal ones with a sigma of up to 1.5.
_TAIL_FACTOR = 4.0
_TAIL_TERM = 10.0


class Bounds(NamedTuple):
    low: Array
    high: Array


def two_sided_multiple(level: float, n_comparisons: int = 1) -> float:
    """The multiple at which so many normal intervals hold at once, however they are correlated (Sidak)."""
    return -NORMAL.inv_cdf(_miss_chance(level, n_comparisons) / 2)


def _miss_chance(level: float, n_comparisons: int) -> float:
    """How often each of so many independent limits may fail, if all are to hold with probability `level`."""
    return float(-np.expm1(np.log(level) / n_comparisons))


def _wilson_bounds(rates: Array, sizes: Array, multiple: Multiple) -> Bounds:
    square = multiple**2
    centre = (rates * sizes + square / 2) / (sizes + square)
    half = multiple * np.sqrt(sizes * rates * (1 - rates) + square / 4) / (sizes + square)
    return Bounds(centre - half, centre + half)


def _exact_lower_limits(hits: Array, misses: Array, multiples: Array) -> Array:
    """Clopper and Pearson's lower limit for the share of hits. The counts need not be whole."""
    from scipy.special import betaincinv, ndtr

    return np.where(hits > 0, betaincinv(hits, misses + 1, ndtr(-multiples)), 0.0)


@dataclass(frozen=True)
class Rates:
    """Shares between 0 and 1, with the effective number of rows behind each."""

    values: Array
    sizes: Array

    @property
    def variances(self) -> Array:
        return np.asarray(self.values * (1 - self.values))

    def take(self, places: Array | tuple[Array, Array]) -> "Rates":
        return Rates(self.values[places], self.sizes[places])

    @staticmethod
    def pooled(values: Array, variances: Array, sizes: Array) -> "Rates":
        """Averages of rates. One that varies more than a plain rate would counts as fewer rows."""
        rates = np.clip(values, 0, 1)
        plain = rates * (1 - rates)
        shrinkage = np.divide(plain, variances, out=np.ones(len(rates)), where=(variances > plain) & (plain > 0))
        return Rates(rates, sizes * shrinkage)

    def bounds(self, multiple: Multiple) -> Bounds:
        """Limits that hold at any size, each on its own side."""
        return self._bounds(multiple, exact_up_to=_MANY_OUTCOMES, correction=0.5)

    def intervals(self, level: float) -> Bounds:
        """Wilson's interval for each rate, or the exact one where an outcome is rare."""
        return self._bounds(two_sided_multiple(level), exact_up_to=_FEW_OUTCOMES, correction=0.0)

    def _bounds(self, multiple: Multiple, exact_up_to: int, correction: float) -> Bounds:
        rates = np.clip(self.values, 0, 1)
        sizes = np.minimum(self.sizes, _LARGEST_SIZE)
        low, high = _wilson_bounds(rates, sizes, multiple)
        if correction:
            low -= correction / sizes
            high += correction / sizes
        hits = rates * sizes
        misses = sizes - hits
        few = np.rint(np.minimum(hits, misses)) <= exact_up_to
        if few.any():
            multiples = np.full(hits.shape, multiple)[few]
            low[few] = _exact_lower_limits(hits[few], misses[few], multiples)
            high[few] = 1 - _exact_lower_limits(misses[few], hits[few], multiples)
        return Bounds(np.minimum(low, self.values), np.maximum(high, self.values))


@dataclass(frozen=True)
class Means:
    """Means on any scale, with the variance of the rows behind each and their effective number."""

    values: Array
    variances: Array
    sizes: Array

    def take(self, places: Array | tuple[Array, Array]) -> "Means":
        return Means(self.values[places], self.variances[places], self.sizes[places])

    @staticmethod
    def pooled(values: Array, variances: Array, sizes: Array) -> "Means":
        return Means(values, variances, sizes)

    def bounds(self, multiple: Multiple) -> Bounds:
        """Student's limits."""
        from scipy.special import ndtr, stdtrit

        degrees = np.maximum(self.sizes - 1, 1)
        margins = -stdtrit(degrees, ndtr(-multiple)) * np.sqrt(self.variances / degrees)
        return Bounds(self.values - margins, self.values + margins)

    def intervals(self, level: float) -> Bounds:
        return self.bounds(two_sided_multiple(level))


Estimates = Rates | Means


def skewed_mean_bounds(means: Array, variances: Array, sizes: Array, level: float, *, two_sided: bool = True) -> Bounds:
    """Limits that hold at once for independent means of positive, right-skewed values, such as squared losses.

    Each mean is taken to have a gamma distribution, so its upper limit lies further off than its lower one.

    Parameters
    ----------
    means, variances, sizes : arrays of shape (n_means,)
        The variances are those of the rows, not of the means. The sizes are effective numbers of rows. A mean of
        zero gives no scale, and both of its limits are zero.
    level : float
        The probability that all limits hold.
    two_sided : bool
        If False, all the upper limits hold with that probability, and so do all the lower ones, but not both together.
    """
    return gamma_bounds(means, variances, sizes, _miss_chance(level, max(len(means), 1)) / (2 if two_sided else 1))


def gamma_bounds(means: Array, variances: Array, sizes: Array, tail: float) -> Bounds:
    """The limits of `skewed_mean_bounds`, each of which fails with probability `tail`."""
    from scipy.special import gammainccinv, gammaincinv

    variation = np.divide(variances, means**2, out=np.zeros(means.shape), where=means**2 > 0)
    variation += (_TAIL_FACTOR * variation**2 + _TAIL_TERM) / np.sqrt(sizes)
    shapes = sizes / variation
    # With hardly any rows the quantile underflows, and the upper limit is rightly infinite.
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        high = np.where(means > 0, means * shapes / gammaincinv(shapes, tail), 0.0)
    return Bounds(np.minimum(means * shapes / gammainccinv(shapes, tail), means), high)
