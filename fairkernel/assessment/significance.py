"""Two-sided tests of many groups against one reference. SciPy is slow to import, so each imports what it needs."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.exact import ROUNDING_ERROR
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.estimates import Means, Rates

_LOG_ROUNDING = 1e-14  # what a sum of log-factorials can be off by, as a part of the largest
_TIE = 1e-14  # tables whose chances differ by this part are equally likely, as in SciPy's `fisher_exact`
_WHOLE = 1e-6  # an effective count this near to a whole number misses it by rounding only
TWO_ROWS = 2 - _WHOLE  # the fewest that show a variance


def fisher(hits: Array, sizes: Array, other_hits: Array, other_sizes: Array) -> Array:
    """Fisher's exact test: the chance, given the margins, of a table no likelier than this. Counts are whole."""
    from scipy.special import gammaln
    from scipy.stats import hypergeom

    # Hits and misses can trade places, which puts every table in its lower tail.
    total = sizes + other_sizes
    is_high = hits * other_sizes > other_hits * sizes
    all_hits = np.where(is_high, total - hits - other_hits, hits + other_hits)
    hits = np.where(is_high, sizes - hits, hits)

    def log_chance(count: Array) -> Array:
        """Up to a constant. It is far quicker than SciPy's own, which has the last word on near ties."""
        cells = (count, sizes - count, all_hits - count, other_sizes - all_hits + count)
        return np.asarray(-gammaln(np.array(cells) + 1).sum(axis=0))

    observed = log_chance(hits)
    slack = _LOG_ROUNDING * (gammaln(total + 1) + 1)
    mode = np.floor((sizes + 1) * (all_hits + 1) / (total + 2))
    # Bisect for the start of the upper tail. One past the largest count stands for an empty tail.
    likelier = np.maximum(mode - 1, hits)
    start = np.minimum(sizes, all_hits) + 1
    while (is_open := start - likelier > 1).any():
        middle = np.where(is_open, (likelier + start) // 2, likelier)
        in_tail = log_chance(middle) <= observed + slack
        start = np.where(is_open & in_tail, middle, start)
        likelier = np.where(in_tail, likelier, middle)
    unsure = np.ones(len(hits), bool)
    while (unsure := unsure & (log_chance(start) >= observed - slack)).any():
        margins = total[unsure], all_hits[unsure], sizes[unsure]
        is_likelier = hypergeom.pmf(start[unsure], *margins) > hypergeom.pmf(hits[unsure], *margins) * (1 + _TIE)
        unsure[np.flatnonzero(unsure)] = is_likelier
        start += unsure
    tails = hypergeom.cdf(hits, total, all_hits, sizes) + hypergeom.sf(start - 1, total, all_hits, sizes)
    return np.where(start == hits + 1, 1.0, np.minimum(tails, 1.0))


def fisher_on_rates(own: Rates, other: Rates) -> Array:
    """Fisher's test on effective counts. Those that are not whole are rounded toward no difference."""
    is_lower = own.values < other.values
    hits, sizes = whole_counts(own, upward=is_lower)
    other_hits, other_sizes = whole_counts(other, upward=~is_lower)
    has_crossed = (hits * other_sizes < other_hits * sizes) != is_lower
    return np.where(has_crossed, 1.0, fisher(hits, sizes, other_hits, other_sizes))


def whole_counts(rates: Rates, upward: Array) -> tuple[Array, Array]:
    """Hits and sizes for an exact test. Sizes are rounded down, but to one row at least."""
    sizes = np.maximum(np.floor(rates.sizes + _WHOLE), 1)
    hits = rates.values * sizes
    return np.clip(np.where(upward, np.ceil(hits - _WHOLE), np.floor(hits + _WHOLE)), 0, sizes), sizes


def mantel_haenszel(own: Rates, other: Rates) -> Array:
    """Mantel and Haenszel's test, with their continuity correction. Axes are (stratum, group); NaN is left out."""
    from scipy.special import chdtrc

    total = own.sizes + other.sizes
    weights = divide(own.sizes * other.sizes, total)
    common = divide(own.values * own.sizes + other.values * other.sizes, total)
    excess = np.nansum(weights * (own.values - other.values), axis=0)
    # Two rows are the fewest that a stratum compares, though their effective number may be less.
    variance = np.nansum(weights * common * (1 - common) * total / np.maximum(total - 1, total / 2), axis=0)
    statistic = divide(np.maximum(np.abs(excess) - 0.5, 0) ** 2, variance)
    return np.where(variance > 0, chdtrc(1, statistic), 1.0)


def welch(own: Means, other: Means, shares: Array) -> Array:
    """Welch's test of the strata's differences, averaged with `shares`. Axes are (stratum, group).

    The degrees of freedom are Satterthwaite's. A side of one row has no test, and gets NaN.
    """
    from scipy.special import stdtr

    is_shared = shares > 0

    def summed(terms: Array) -> Array:
        return np.asarray(np.where(is_shared, terms, 0.0).sum(axis=0))

    degrees = [np.maximum(side.sizes - 1, 1) for side in (own, other)]
    parts = [shares**2 * side.variances / own_degrees for side, own_degrees in zip((own, other), degrees, strict=True)]
    variance = summed(parts[0] + parts[1])
    inverse_degrees = summed(
        divide(parts[0], variance) ** 2 / degrees[0] + divide(parts[1], variance) ** 2 / degrees[1]
    )
    distance = np.abs(summed(shares * (own.values - other.values)))
    p_values = np.where(variance > 0, 2 * stdtr(1 / inverse_degrees, -divide(distance, np.sqrt(variance))), 0.0)
    p_values[distance <= ROUNDING_ERROR * summed(shares * np.abs(other.values))] = 1.0
    return np.where(np.minimum(summed(own.sizes), summed(other.sizes)) < TWO_ROWS, np.nan, p_values)
