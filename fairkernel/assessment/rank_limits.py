"""Limits for the metrics of one ROC curve. Each fails on its own side with probability `Phi(-multiple)` or less."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.metrics import LIFT_DEPTH
from fairkernel.fairness.estimates import NORMAL, Rates


class Steps(NamedTuple):
    """For each distinct score, from the highest down, the sums of the (negative, positive) rows."""

    weight: Array
    squares: Array

    @property
    def sizes(self) -> Array:
        """The effective numbers of negatives and positives."""
        squares = self.squares.sum(axis=0)
        return np.asarray(np.divide(self.weight.sum(axis=0) ** 2, squares, out=np.zeros(2), where=squares > 0))


def delong_variance(steps: Steps, auc: float) -> float:
    """The variance of the AUC, from the share of the other label that each row outranks. A tie counts a half."""
    totals = steps.weight.sum(axis=0)
    above = (steps.weight.cumsum(axis=0) - steps.weight / 2) / totals
    placements = np.stack([above[:, 1], 1 - above[:, 0]], axis=1)
    variances = (steps.squares * (placements - auc) ** 2).sum(axis=0) / totals**2
    return float(variances @ (steps.sizes / np.maximum(steps.sizes - 1, 1)))


def auc_limits(steps: Steps, auc: float, multiple: float) -> tuple[float, float]:
    """DeLong's limits, widened toward a half as Wilson's are for a rate. His variance alone is 0 at an AUC of 1."""
    unseen = multiple**2 / (2 * steps.sizes.min())
    centre = auc + unseen * (1 - 2 * auc)
    plain = multiple * np.sqrt(delong_variance(steps, auc))
    margin = np.hypot(plain, unseen)
    return max(min(centre - margin, auc - plain), 0.0), min(max(centre + margin, auc + plain), 1.0)


def gini_limits(steps: Steps, gini: float, multiple: float) -> tuple[float, float]:
    low, high = auc_limits(steps, (gini + 1) / 2, multiple)
    return 2 * low - 1, 2 * high - 1


def ks_limits(steps: Steps, ks: float, multiple: float) -> tuple[float, float]:
    """The sample's KS is the largest over all cut-offs, so the lower limit takes Kolmogorov's bound for them all.

    The upper one concerns only the population's best cut-off, and takes Hoeffding's.
    """
    tail = NORMAL.cdf(-multiple)
    scale = (1 / steps.sizes).sum() / 2
    return max(ks - np.sqrt(scale * np.log(2 / tail)), 0.0), min(ks + np.sqrt(scale * np.log(1 / tail)), 1.0)


def lift_limits(steps: Steps, lift: float, multiple: float) -> tuple[float, float]:
    """The share of positives that is caught is a rate, and so is the depth that the sample's cut-off really has."""
    depths = np.append(0, steps.weight.sum(axis=1).cumsum())
    positives = np.append(0, steps.weight[:, 1].cumsum())
    caught = lift * LIFT_DEPTH
    sizes = np.array([steps.sizes[1], depths[-1] ** 2 / steps.squares.sum()])
    low, high = Rates(np.array([caught, LIFT_DEPTH]), sizes).bounds(multiple)
    shallow, deep = np.interp([low[1], high[1]], depths / depths[-1], positives / positives[-1])
    down = np.hypot(caught - low[0], caught - shallow)
    up = np.hypot(high[0] - caught, deep - caught)
    return max(caught - down, 0.0) / LIFT_DEPTH, min(caught + up, 1.0) / LIFT_DEPTH


RANK_LIMITS = {"auc": auc_limits, "gini": gini_limits, "ks": ks_limits, "lift": lift_limits}
