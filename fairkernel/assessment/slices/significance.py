"""Whether a slice's rate differs from the rest's, before any allowance for the search."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.significance import whole_counts
from fairkernel.assessment.slices.cells import COPIED_SQUARES, HITS_BY_HITS, WEIGHT_BY_HITS, WEIGHT_BY_WEIGHT
from fairkernel.fairness.estimates import Rates
from fairkernel.kernels.slices import HITS, SQUARES, WEIGHT


def rate(sums: Array) -> float:
    return float(sums[HITS] / sums[WEIGHT])


def effective_size(sums: Array) -> float:
    """The independent, unweighted rows that would measure the rate as precisely: the lesser of two estimates."""
    share = rate(sums)
    if not sums[SQUARES]:  # weights so small that their squares underflow
        return 0.0
    if not 0 < share < 1:
        return float(sums[WEIGHT] ** 2 / sums[WEIGHT_BY_WEIGHT])
    residuals = sums[HITS_BY_HITS] - 2 * share * sums[WEIGHT_BY_HITS] + share**2 * sums[WEIGHT_BY_WEIGHT]
    return float(sums[WEIGHT] ** 2 / max(sums[COPIED_SQUARES], residuals / (share * (1 - share))))


def one_sided_p(higher: Array, lower: Array) -> float:
    """Fisher's exact test on effective counts, which are rounded against the finding."""
    from scipy.stats import hypergeom  # slow to import, and `assess` does without it

    both = Rates(np.array([rate(higher), rate(lower)]), np.array([effective_size(higher), effective_size(lower)]))
    if not both.sizes.all():
        return 1.0
    hits, sizes = whole_counts(both, upward=np.array([False, True]))
    return float(hypergeom.sf(hits[0] - 1, sizes.sum(), hits.sum(), sizes[0]))
