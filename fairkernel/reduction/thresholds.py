"""The least-error cut-offs on one score, chosen for each group.

Every useful cut-off is a corner of a group's ROC curve, so the pool is complete at once and the mixture LP
needs no oracle.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.cells import Cells
from fairkernel.core.criteria import divide
from fairkernel.lp.highs import Entries
from fairkernel.lp.mixture import MixtureLP
from fairkernel.reduction.constraints import Constraints
from fairkernel.reduction.slot_curves import SlotCurves
from fairkernel.reduction.solver import LARGEST_BOUND


class Thresholds(NamedTuple):
    cutoffs: Array  # (slots, 4)
    weights: Array  # (slots, 4); all zero for a slot without rows
    means: Array


def _steadiest_mixture(cutoffs: Array, rates: Array, target: Array, label_shares: Array) -> tuple[Array, Array]:
    """Reach the target rates with the two corners around its selection rate, and the two constant rules.

    The LP may pick any corners that average to the target. Far-apart ones fit a small group's noise, while
    constant rules give the same rates on any rows.
    """
    along, height = rates @ label_shares, np.diff(rates)[:, 0]
    target_along, target_height = target @ label_shares, target[1] - target[0]
    on_side = height * np.copysign(1.0, target_height) > 0
    on_side[[0, -1]] = True
    cutoffs, along, height = cutoffs[on_side], along[on_side], height[on_side]
    right = int(np.clip(np.searchsorted(along, target_along), 1, len(along) - 1))
    pair = slice(right - 1, right + 1)
    share = np.interp(target_along, along[pair], [0.0, 1.0])
    reach = np.array([1 - share, share]) @ height[pair]
    of_corners = min(target_height / reach, 1.0) if abs(reach) > 1e-12 else 1.0
    weights = np.array([[1 - share, share], [1 - target_along, target_along]]) * [[of_corners], [1 - of_corners]]
    return np.append(cutoffs[pair], [np.inf, -np.inf]), np.where(weights > 1e-12, weights, 0.0).ravel()


def best_thresholds(cells: Cells, curves: SlotCurves, constraints: Constraints) -> Thresholds:
    n_slots, totals = cells.size // 2, cells.totals.reshape(-1, 2)
    hulls = curves.hulls
    sizes = list(map(len, hulls))
    points, slots = np.concatenate(hulls), np.repeat(np.arange(n_slots), sizes)
    rates, own_cells = divide(points[:, 1:], totals[slots]), 2 * slots[:, None] + np.arange(2)
    rates = np.nan_to_num(np.where(np.isnan(rates), rates[:, ::-1], rates))  # an empty cell follows its partner
    lp = MixtureLP(constraints.error_prices, constraints.limits(), LARGEST_BOUND, n_slots)
    lp.add_members(Entries(own_cells.ravel(), np.arange(len(points)).repeat(2), rates.ravel()), slots)
    means = np.bincount(own_cells.ravel(), (rates * lp.solve().weights[:, None]).ravel(), cells.size).clip(0, 1)
    (cutoffs, weights), ends = np.zeros((2, n_slots, 4)), np.cumsum(sizes)
    for slot in np.flatnonzero(totals.sum(axis=1)):
        own = slice(ends[slot] - sizes[slot], ends[slot])
        cutoffs[slot], weights[slot] = _steadiest_mixture(
            points[own, 0], rates[own], means[2 * slot : 2 * slot + 2], totals[slot] / totals[slot].sum()
        )
    return Thresholds(cutoffs, weights, means)
