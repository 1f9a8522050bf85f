"""The least-error cut-offs on one score, chosen for each group.

Every useful cut-off is a corner of a group's ROC curve, so the pool is complete at once and the mixture LP
needs no oracle.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.cells import Cells
from fairkernel.core.criteria import divide
from fairkernel.core.curves import corners, roc_curves
from fairkernel.lp.highs import Entries
from fairkernel.lp.mixture import MixtureLP
from fairkernel.reduction.constraints import Constraints
from fairkernel.reduction.solver import LARGEST_BOUND


class Thresholds(NamedTuple):
    cutoffs: Array  # (slots, k)
    weights: Array  # (slots, k); all zero for a slot without rows
    means: Array


def best_thresholds(cells: Cells, scores: Array, constraints: Constraints) -> Thresholds:
    n_slots, totals = cells.size // 2, cells.totals.reshape(-1, 2)
    hulls = [corners(curve) for curve in roc_curves(cells.codes, n_slots, scores, cells.weights)]
    points, slots = np.concatenate(hulls), np.repeat(np.arange(n_slots), list(map(len, hulls)))
    rates, own_cells = np.nan_to_num(divide(points[:, 1:], totals[slots])), 2 * slots[:, None] + np.arange(2)
    lp = MixtureLP(constraints.error_prices, constraints.limits(), LARGEST_BOUND, n_slots)
    lp.add_members(Entries(own_cells.ravel(), np.arange(len(points)).repeat(2), rates.ravel()), slots)
    shares = lp.solve().weights * (totals.sum(axis=1) > 0)[slots]
    used = np.flatnonzero(shares)
    slots, shares = slots[used], shares[used] / np.bincount(slots, shares)[slots[used]]
    places = np.arange(len(used)) - np.searchsorted(slots, slots)
    cutoffs, weights = np.zeros((2, n_slots, places.max() + 1))
    cutoffs[slots, places], weights[slots, places] = points[used, 0], shares
    means = np.bincount(own_cells[used].ravel(), (rates[used] * shares[:, None]).ravel(), cells.size)
    return Thresholds(cutoffs, weights, means)
