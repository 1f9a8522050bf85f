"""A result that does no better than deciding the same for everyone, and its likely cause."""

import numpy as np
from scipy.special import rel_entr

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.parity import constant_error
from fairkernel.support.errors import warn

# Decisions count as constant if the labels' selection rates are this near: they then say little of the label.
_NEAR = 0.005
_LEAST_GAIN = 0.005  # of a constant's error: the best of many cut-offs gains this much by chance
_BEYOND_CHANCE = 25.0  # of the G statistic: five standard errors, which the best of many cut-offs does not reach
_FEWEST_ROWS = 2  # of two labels. Rows that add up to less must have small weights
_ROUNDING = 1e-9  # of a constant's rates, which are sums of shares


def warn_if_constant(
    means: Array, constraints: Constraints, plain_is_useful: bool, plain_is_allowed: bool = True
) -> bool:
    """Whether it warned. The flags say whether the unconstrained classifier beats a constant, and meets the bounds."""
    totals = constraints.totals if len(constraints.outputs) == 1 else constraints.totals[0]
    by_label = totals.reshape(-1, totals.shape[-1])
    sizes = by_label.sum(axis=0)
    decisions = constraints.objective.decisions_among(means)
    selected = (decisions.reshape(-1, *by_label.shape) * by_label).sum(axis=1)  # (outputs, labels)
    is_present = sizes > 0
    has_one_class = is_present.sum() < 2
    rates = selected[:, is_present] / sizes[is_present]
    if not has_one_class and np.ptp(rates, axis=1).max() > _NEAR:
        return _warn_if_worse_than_constant(means, constraints)
    # Costs or a cap may ask for very few rows, and those can be well chosen.
    is_asked_for = not (plain_is_useful and plain_is_allowed)
    if is_asked_for and _g_statistic(rates, sizes[is_present] / sizes.sum(), constraints) > _BEYOND_CHANCE:
        return False
    if has_one_class:
        cause = "y has one class only"
    elif not plain_is_allowed:
        cause = "the limits leave no room for anything better, or that X says little about y"
    elif plain_is_useful:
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
        f"The result is a constant classifier, or nearly: it {verb} {share:.1%} of the rows. "
        f"The likely cause is that {cause}."
    )
    return True


def _g_statistic(rates: Array, label_shares: Array, constraints: Constraints) -> float:
    """Of the test that decisions are independent of the label. `rates` are (outputs, labels)."""
    rates = np.vstack([rates, 1 - rates]) if len(rates) == 1 else rates
    rates = rates.clip(0, 1)
    n_rows = (constraints.sizes / constraints.rate_set.masses).max(initial=0.0)
    return float(2 * n_rows * rel_entr(rates, (rates @ label_shares)[:, None]).sum(axis=0) @ label_shares)


def _warn_if_worse_than_constant(means: Array, constraints: Constraints) -> bool:
    constants = constraints.constant_means()
    is_allowed = constraints.with_margins(0.0).worst_excess(constants) <= _ROUNDING
    least = constraints.errors(constants).min(where=is_allowed, initial=np.inf)
    error = float(constraints.errors(means))
    if is_worse := bool(error > least + _ROUNDING):
        warn(
            "The result is worse than a constant classifier, which also meets the limits and has "
            f"{1 - least / error:.1%} less error. Loosen the constraint, merge small groups, or add better columns."
        )
    return is_worse


def beats_a_constant(means: Array, constraints: Constraints) -> bool:
    return bool(constraints.errors(means) < (1 - _LEAST_GAIN) * constant_error(constraints))
