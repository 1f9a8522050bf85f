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
from fairkernel.postprocessing.bands import BAND_POINTS, Band, narrowest_band, point_at, steadiest_band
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

    @classmethod
    def of(cls, curves: list[Array], totals: Array) -> "_Points":
        points = np.concatenate(curves)
        slots = np.repeat(np.arange(len(curves)), list(map(len, curves)))
        rates = divide(points[:, 1:], totals[slots])
        rates = np.nan_to_num(np.where(np.isnan(rates), rates[:, ::-1], rates))  # an empty cell follows its partner
        selected = np.nan_to_num(divide(points[:, 1] + points[:, 2], totals.sum(axis=1)[slots]))
        return cls(slots, points[:, 0], rates, selected)

    def take(self, which: Array | slice) -> "_Points":
        return _Points(*(column[which] for column in self))

    def in_slot(self, slot: int) -> "_Points":
        return self.take(slice(*self.slots.searchsorted([slot, slot + 1])))

    @property
    def starts(self) -> Array:
        """The position of each slot's first point."""
        return np.flatnonzero(np.diff(self.slots, prepend=-1))

    @property
    def cells(self) -> Array:
        return np.asarray(2 * self.slots[:, None] + np.arange(2))

    def entries(self) -> Entries:
        return Entries(self.cells.ravel(), np.arange(len(self.slots)).repeat(2), self.rates.ravel())

    def means(self, weights: Array) -> Array:
        return np.asarray(np.bincount(self.cells.ravel(), (self.rates * weights[:, None]).ravel()).clip(0, 1))

    def extra_costs(self, prices: Array) -> Array:
        """How much more each point costs than the cheapest of its slot."""
        costs = (self.rates * prices[self.cells]).sum(axis=1)
        return np.asarray(costs - np.minimum.reduceat(costs, self.starts)[self.slots])


class _Rule(NamedTuple):
    thresholds: Thresholds
    lottery: float  # the share of all the weight that lies inside the bands


class _Optimum(NamedTuple):
    means: Array
    cell_prices: Array
    is_feasible: bool


def _optimum(corners: _Points, n_slots: int, constraints: Constraints) -> _Optimum:
    lp = MixtureLP(constraints.error_prices, constraints.lp_rows(), LARGEST_BOUND, n_slots)
    lp.add_members(corners.entries(), corners.slots)
    optimum = lp.solve()
    return _Optimum(corners.means(optimum.weights), lp.cell_prices, optimum.slack == 0)


def reach_of(table: CellTable, curves: SlotCurves) -> Reach:
    """All the cell means that cut-offs on this score can give."""
    corners = _Points.of(curves.hulls, table.totals.reshape(-1, 2))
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
    corners = _Points.of(curves.hulls, totals)
    optimum = _optimum(corners, len(totals), constraints)
    most_noise = max(_NOISE_PER_TOLERANCE * constraints.tolerance, _HARMLESS_NOISE)
    points = _Points.of(curves.outlines, totals)
    rule = _rule_for(optimum.means, corners, points, table, most_noise)
    if not optimum.is_feasible or rule.lottery < _WORTHWHILE:
        return rule.thresholds

    # Other rates may have the same error, as all along a line under error rate parity. Only points that are the
    # cheapest of their slot at the LP's prices can be part of them.
    candidates = points.take(points.extra_costs(optimum.cell_prices) <= _SAME_PRICE)
    most_candidates = _MANY_CANDIDATES if _has_free_direction(constraints) else _FEW_CANDIDATES
    if len(candidates.slots) > most_candidates:
        return rule.thresholds
    for _ in range(_MOST_RECENTRINGS):
        means = _least_spread_means(rule.thresholds.means, candidates, totals, constraints)
        if np.allclose(means, rule.thresholds.means, rtol=0, atol=_SAME_PRICE):
            break
        other = _rule_for(means, corners, points, table, most_noise)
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


def _rule_for(means: Array, corners: _Points, points: _Points, table: CellTable, most_noise: float) -> _Rule:
    """Each slot gets its narrowest band, unless that adds more than `most_noise` to a rate's standard error."""
    totals = table.totals.reshape(-1, 2)
    counts = table.counts.reshape(-1, 2)
    sizes = totals.sum(axis=1)
    cutoffs = np.full((len(totals), BAND_POINTS), np.inf)
    weights = np.zeros((len(totals), BAND_POINTS))
    by_lot = 0.0
    for slot in np.flatnonzero(sizes).tolist():
        hull = corners.in_slot(slot)
        target = means[2 * slot : 2 * slot + 2]
        curve, band = _band_for(target, hull, points.in_slot(slot), totals[slot], counts[slot], most_noise)
        cutoffs[slot, : len(band.points)] = curve.cutoffs[band.points]
        weights[slot, : len(band.points)] = band.weights
        by_lot += sizes[slot] * np.ptp(curve.selected[band.points])
    return _Rule(Thresholds(cutoffs, weights, means), by_lot / sizes.sum())


def _band_for(
    target: Array, hull: _Points, curve: _Points, totals: Array, counts: Array, most_noise: float
) -> tuple[_Points, Band]:
    """One slot's band, and the points that it is taken from."""
    corner = point_at(hull.rates, target)
    if corner is not None:
        return hull, corner
    label_shares = totals / totals.sum()
    narrow = narrowest_band(curve.rates, target, label_shares)
    steady = steadiest_band(hull.rates, target, label_shares)
    noise = narrow.standard_errors(curve.rates, counts) - steady.standard_errors(hull.rates, counts)
    return (hull, steady) if noise.max() > most_noise else (curve, narrow)
