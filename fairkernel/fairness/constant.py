"""A result that decides the same for everyone, and its likely cause."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.support.errors import warn

# Decisions count as constant if the labels' selection rates are this near: they then say nothing of the label.
_NEAR = 0.005
_LEAST_GAIN = 0.005  # of a constant's error: the best of many cut-offs gains this much by chance
_FEWEST_ROWS = 2  # of two labels. Rows that add up to less must have small weights


def warn_if_constant(means: Array, totals: Array, unconstrained_is_useful: bool, meets_bounds: bool = True) -> bool:
    """Whether it warned. `means` are the mean decisions in the cells, and `totals` their weights (..., label).

    With several classes, `means` holds a table for each. `meets_bounds` says whether the unconstrained classifier
    lies within `limits` and `group_limits`.
    """
    by_label = totals.reshape(-1, totals.shape[-1])
    sizes = by_label.sum(axis=0)
    selected = (means.reshape(-1, *by_label.shape) * by_label).sum(axis=1)  # (outputs, labels)
    is_present = sizes > 0
    has_one_class = is_present.sum() < 2
    if not has_one_class and np.ptp(selected[:, is_present] / sizes[is_present], axis=1).max() > _NEAR:
        return False
    if has_one_class:
        cause = "y has one class only"
    elif not meets_bounds:
        cause = "the limits leave no room for anything better, or that X says little about y"
    elif unconstrained_is_useful:
        cause = "the constraint leaves no room for anything better. Loosen it, or merge small groups"
    elif sizes.sum() < _FEWEST_ROWS:
        cause = (
            "the weights are tiny. Learners take a weight for a count of rows, so their penalties outweigh the data. "
            "Divide sample_weight by its mean"
        )
    else:
        cause = (
            "even without the constraint, no cut-off on the learner's scores beats a constant at these error costs. "
            "For a rare outcome, set false_negative_cost, false_positive_cost, error_costs or the learner's class "
            "weights; otherwise check that X says something about y"
        )
    share = selected.sum(axis=1).max() / sizes.sum()
    verb = "selects" if len(selected) == 1 else "gives one class to"
    warn(
        f"The result is a constant classifier, or nearly: it {verb} {share:.1%} of the rows, whatever their label. "
        f"The likely cause is that {cause}."
    )
    return True


def beats_a_constant(least_error: float, constant_error: float) -> bool:
    return least_error < (1 - _LEAST_GAIN) * constant_error
