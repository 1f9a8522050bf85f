"""The least-error cut-offs on one score, chosen for each group.

The corners of a group's ROC curve span all the rates that it can have, so the mixture LP needs no oracle. The rates
that the LP chooses are then reached with as little lottery as they allow.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.feasibility import Reach
from fairkernel.lp.highs import Entries, InfeasibleError, SolverError
from fairkernel.lp.mixture import MixtureLP, with_cost_limit
from fairkernel.postprocessing.cutoff_bands import Curves, choose_bands
from fairkernel.postprocessing.slot_curves import SlotCurves
from fairkernel.reduction.master import LARGEST_BOUND

_SAME_PRICE = 1e-9  # the LP's own tolerance for a reduced cost
_FEW_CANDIDATES = 256  # an LP this small is worth solving for a chance tie in error
_MANY_CANDIDATES = 20_000  # and one this large, which takes about a second, where ties are certain
_MOST_RECENTRINGS = 3  # each is one more LP, and the first does nearly all the good
_NOISE_PER_TOLERANCE = 0.4  # a narrow band may add this share of the tolerance to a rate's standard error
_HARMLESS_NOISE = 0.004  # and this much under any tolerance, which groups of about a thousand rows per label stay under
_WORTHWHILE = 1e-3  # of all the weight: a smaller fall in the lottery does not pay for another LP


class Thresholds(NamedTuple):
    cutoffs: Array  # (slots, BAND_POINTS)
    weights: Array  # the same shape; all zero for a slot without rows
    means: Array  # (n_cells,)


class _Points(NamedTuple):
    """Cut-offs of all slots, slot after slot."""

    slots: Array
    cutoffs: Array
    rates: Array  # (n, 2): the false and the true positive rate
    selected: Array  # the share of the slot's weight
    is_corner: Array

    @classmethod
    def of(cls, curves: SlotCurves, totals: Array) -> "_Points":
        """The points of the outlines."""
        points = np.concatenate(curves.outlines)
        sizes = list(map(len, curves.outlines))
        slots = np.arange(len(sizes)).repeat(sizes)
        own_totals = totals.repeat(sizes, axis=0)
        rates = points[:, 1:] / np.where(own_totals > 0, own_totals, np.inf)
        if not totals.all():  # an empty cell follows its partner
            rates = np.where(own_totals > 0, rates, rates[:, ::-1])
        slot_totals = own_totals[:, 0] + own_totals[:, 1]
        selected = (points[:, 1] + points[:, 2]) / np.where(slot_totals > 0, slot_totals, np.inf)
        return cls(slots, points[:, 0], rates, selected, curves.is_corner)

    def where(self, mask: Array) -> "_Points":
        kept = mask.nonzero()[0]
        return _Points(*(column.take(kept, axis=0) for column in self))

    @property
    def corners(self) -> "_Points":
        return self.where(self.is_corner)

    @property
    def ends(self) -> Array:
        """The position after each slot's last point."""
        return np.bincount(self.slots).cumsum()

    @property
    def cells(self) -> Array:
        return np.asarray(2 * self.slots[:, None] + np.arange(2))

    def entries(self) -> Entries:
        return Entries(self.cells.ravel(), np.arange(len(self.slots)).repeat(2), self.rates.ravel())

    def means(self, weights: Array) -> Array:
        return np.asarray(np.bincount(self.cells.ravel(), (self.rates * weights[:, None]).ravel()).clip(0, 1))

    def extra_costs(self, prices: Array) -> Array:
        """How much more each point costs than the cheapest of its slot."""
        costs = self.rates[:, 0] * prices[::2].take(self.slots) + self.rates[:, 1] * prices[1::2].take(self.slots)
        starts = np.append(0, self.ends[:-1])
        return np.asarray(costs - np.minimum.reduceat(costs, starts).take(self.slots))


class _Rule(NamedTuple):
    thresholds: Thresholds
    lottery: float  # the share of all the weight that lies inside the bands


class _Optimum(NamedTuple):
    means: Array
    cell_prices: Array
    is_feasible: bool
    is_only: bool  # no other means have as little error


def _optimum(corners: _Points, n_slots: int, constraints: Constraints) -> _Optimum:
    lp = MixtureLP(constraints.error_prices, constraints.lp_rows(), LARGEST_BOUND, n_slots)
    lp.add_members(corners.entries(), corners.slots)
    optimum = lp.solve()
    return _Optimum(corners.means(optimum.weights), lp.cell_prices, optimum.slack == 0, lp.has_one_optimum())


def reach_of(table: CellTable, curves: SlotCurves) -> Reach:
    """All the cell means that cut-offs on this score can give."""
    corners = _Points.of(curves, table.totals.reshape(-1, 2)).corners
    return Reach(corners.entries(), corners.slots)


def best_thresholds(table: CellTable, curves: SlotCurves, constraints: Constraints) -> Thresholds:
    """Each slot's mixture of cut-offs with the least error under the limits, or the nearest to them if none exists.

    Parameters
    ----------
    table : CellTable
        With two classes.
    curves : SlotCurves
        Of the same rows.
    constraints : Constraints
        On decisions, with limits of any kinds.
    """
    totals = table.totals.reshape(-1, 2)
    points = _Points.of(curves, totals)
    optimum = _optimum(points.corners, len(totals), constraints)
    most_noise = max(_NOISE_PER_TOLERANCE * constraints.tolerance, _HARMLESS_NOISE)
    rule = _rule_for(optimum.means, points, table, most_noise)
    if not optimum.is_feasible or optimum.is_only or rule.lottery < _WORTHWHILE:
        return rule.thresholds

    # Other rates may have the same error, as all along a line under error rate parity. Only points that are the
    # cheapest of their slot at the LP's prices can be part of them.
    candidates = points.where(points.extra_costs(optimum.cell_prices) <= _SAME_PRICE)
    most_candidates = _MANY_CANDIDATES if _has_free_direction(constraints) else _FEW_CANDIDATES
    if len(candidates.slots) > most_candidates:
        return rule.thresholds
    for _ in range(_MOST_RECENTRINGS):
        means = _least_spread_means(rule.thresholds.means, candidates, totals, constraints)
        if np.allclose(means, rule.thresholds.means, rtol=0, atol=_SAME_PRICE):
            break
        other = _rule_for(means, points, table, most_noise)
        if other.lottery > rule.lottery - _WORTHWHILE:
            break
        rule = other
    return rule.thresholds


def _has_free_direction(constraints: Constraints) -> bool:
    """Whether a slot can trade its two rates without changing the error or any constrained rate."""
    kinds = {key.kind for key in constraints.keys}
    effects = np.array([constraints.unit_costs.ravel()[:2], *(kind.slope for kind in kinds)])
    return bool(np.linalg.matrix_rank(effects) < 2)


def _least_spread_means(means: Array, candidates: _Points, totals: Array, constraints: Constraints) -> Array:
    """Cell means with no more error, from cut-offs that lie as near as can be to each slot's selection rate."""
    sizes = totals.sum(axis=1)
    centres = np.nan_to_num(divide((means.reshape(-1, 2) * totals).sum(axis=1), sizes))
    spreads = (candidates.selected - centres[candidates.slots]) ** 2 * sizes[candidates.slots] / sizes.sum()
    limits = with_cost_limit(constraints.lp_rows(), constraints.error_prices, float(constraints.error_prices @ means))
    lp = MixtureLP(np.zeros(len(means)), limits, LARGEST_BOUND, len(totals))
    lp.add_members(candidates.entries(), candidates.slots, spreads)
    try:
        return candidates.means(lp.solve().weights)
    except (InfeasibleError, SolverError):  # the limits leave a single point, which rounding can lose
        return means


def _rule_for(means: Array, curves: _Points, table: CellTable, most_noise: float) -> _Rule:
    """Each slot gets its narrowest band, unless that adds more than `most_noise` to a rate's standard error."""
    totals, counts = (sums.reshape(-1, 2).astype(float) for sums in (table.totals, table.counts))
    outlines = Curves(curves.rates, curves.is_corner, curves.ends)
    points, weights = choose_bands(outlines, means.reshape(-1, 2), totals, counts, most_noise)
    is_used = weights > 0
    cutoffs = np.where(is_used, curves.cutoffs[points], np.inf)
    selected = curves.selected[np.where(is_used, points, points[:, :1])]
    sizes = totals.sum(axis=1)
    return _Rule(Thresholds(cutoffs, weights, means), float(sizes @ np.ptp(selected, axis=1) / sizes.sum()))
