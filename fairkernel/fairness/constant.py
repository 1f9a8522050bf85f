"""A result that decides the same for everyone, and its likely cause."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.support.errors import warn

# Decisions count as constant if the labels' selection rates are this near: they then say nothing of the label.
_NEAR = 0.005
_LEAST_GAIN = 0.005  # of a constant's error: the best of many cut-offs gains this much by chance


def warn_if_constant(means: Array, totals: Array, unconstrained_is_useful: bool, meets_bounds: bool = True) -> bool:
    """Whether it warned. `means` are the mean decisions in the cells, and `totals` their weights (..., label).

    `meets_bounds` says whether the unconstrained classifier lies within `limits` and `group_limits`.
    """
    by_label = totals.reshape(-1, totals.shape[-1])
    sizes = by_label.sum(axis=0)
    selected = (means.reshape(by_label.shape) * by_label).sum(axis=0)
    if sizes.all() and np.ptp(selected / sizes) > _NEAR:
        return False
    if not sizes.all():
        cause = "y has one class only"
    elif not meets_bounds:
        cause = "the limits leave no room for anything better, or that X says little about y"
    elif unconstrained_is_useful:
        cause = "the constraint leaves no room for anything better. Loosen it, or merge small groups"
    else:
        cause = (
            "even without the constraint, no cut-off on the learner's scores beats a constant at these error costs. "
            "For a rare outcome, set false_negative_cost, false_positive_cost or the learner's class weights; "
            "otherwise check that X says something about y"
        )
    share = selected.sum() / sizes.sum()
    warn(
        f"The result is a constant classifier, or nearly: it selects {share:.1%} of the rows, whatever their label. "
        f"The likely cause is that {cause}."
    )
    return True


def beats_a_constant(least_error: float, constant_error: float) -> bool:
    return least_error < (1 - _LEAST_GAIN) * constant_error
