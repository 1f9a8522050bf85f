"""Numba kernels, callable from Python and from your own `@njit` and `prange` code.

They write into your arrays, allocate nothing, release the GIL and never raise: check the status they return.
"""

from fairkernel.kernels.copies import copy_counts, repeat_rows
from fairkernel.kernels.expgrad import expgrad_pool, expgrad_step
from fairkernel.kernels.hessian import logistic_hessian, row_curvatures
from fairkernel.kernels.logistic import influence_scores, logistic_gradient, row_margins, weighted_row_sum
from fairkernel.kernels.moments import cell_counts, cell_sums, cutoff_sums, group_counts, group_weights, score_sums
from fairkernel.kernels.ranking import mark_nearest, split_by_bracket

__all__ = [
    "cell_counts",
    "cell_sums",
    "copy_counts",
    "cutoff_sums",
    "expgrad_pool",
    "expgrad_step",
    "group_counts",
    "group_weights",
    "influence_scores",
    "logistic_gradient",
    "logistic_hessian",
    "mark_nearest",
    "repeat_rows",
    "row_curvatures",
    "row_margins",
    "score_sums",
    "split_by_bracket",
    "weighted_row_sum",
]
