"""The members' average that meets the limits and lies nearest to the plain fit: a small quadratic program."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.sides import Sides
from fairkernel.reduction.mean_parity.members import CONSTANT, PLAIN, Members

_RIDGE = 1e-10  # on the squared weights, so that members which depend on each other can be factorised
_LEEWAY = 1e-9  # the solver aims this far inside the limits, or outside those that have no inside
_LEAST_WEIGHT = 1e-10  # anything less is rounding
_PIVOTS_PER_ROW = 30  # ten times SciPy's default, which degenerate problems can exceed
_BATCH = 64  # broken comparisons that enter at a time


class Average(NamedTuple):
    weights: Array  # (k,): they add up to 1, and only those of linear fits can be negative
    means: Array  # (n_cells,)
    change: float  # the mean squared difference from the plain fit
    multipliers: Array  # (2, m)


class AverageProblem:
    """It is solved in coordinates in which the change is the squared length, and the plain fit is the origin."""

    def __init__(self, members: Members, constraints: Constraints) -> None:
        self._members = members
        self._constraints = constraints
        self._room = -float(constraints.worst_excess(members.means[CONSTANT]))
        self._has_inside = self._room > 2 * _LEEWAY
        products = members.products[CONSTANT:, CONSTANT:]
        values, vectors = np.linalg.eigh(products)
        self._to_weights = vectors / np.sqrt(np.maximum(values, 0) + _RIDGE)  # of all members but the plain fit
        excesses = constraints.excesses(members.means).reshape(len(members.means), -1)
        self._plain_excesses = excesses[PLAIN]
        self._slopes = (excesses[CONSTANT:] - excesses[PLAIN]).T @ self._to_weights
        # No weight is negative, the plain fit's included. A sum of linear fits is one itself, whatever the signs.
        self._weight_rows = np.vstack([-self._to_weights, self._to_weights.sum(axis=0)])
        self._weight_bounds = np.append(np.zeros(len(products)), 1.0)
        if members.is_linear:
            self._weight_rows = self._weight_rows[:0]
            self._weight_bounds = self._weight_bounds[:0]

    def solve(self) -> Average:
        """Few comparisons bind, so they enter only once they are broken."""
        sides = self._constraints.sides
        aim = -_LEEWAY if self._has_inside else _LEEWAY
        point = np.zeros(len(self._to_weights))
        comparisons = np.empty((0, 2), np.int64)
        duals = np.empty(0)
        while True:
            broken = _broken_comparisons(sides, self._plain_excesses + self._slopes @ point, aim + _LEEWAY)
            widened = np.unique(np.vstack([comparisons, broken]), axis=0)
            if len(widened) == len(comparisons):
                break
            comparisons = widened
            rows = np.vstack([self._slopes[comparisons].sum(axis=1), self._weight_rows])
            bounds = np.append(aim - self._plain_excesses[comparisons].sum(axis=1), self._weight_bounds)
            point, duals = _shortest(rows, bounds)
        multipliers = np.bincount(comparisons.ravel(), duals[: len(comparisons)].repeat(2), len(self._slopes)).reshape(
            2, -1
        )
        weights = self._within_limits(self._weights(point))
        change = float(weights @ self._members.products @ weights)
        return Average(weights, weights @ self._members.means, change, multipliers)

    def least_change(self, multipliers: Array) -> float:
        """The least Lagrangian of any average. If the learner was fitted for these multipliers, none can do better."""
        free = -multipliers.ravel() @ self._slopes / 2
        point = free + _shortest(self._weight_rows, self._weight_bounds - self._weight_rows @ free)[0]
        return float(point @ point + multipliers.ravel() @ (self._plain_excesses + self._slopes @ point))

    def _weights(self, point: Array) -> Array:
        others = self._to_weights @ point
        weights = np.append(1 - others.sum(), others)
        if not self._members.is_linear:
            weights[weights < _LEAST_WEIGHT] = 0.0
        return np.asarray(weights / weights.sum())

    def _within_limits(self, weights: Array) -> Array:
        """Moved towards the constant by whatever excess the solver's rounding has left."""
        excess = float(self._constraints.worst_excess(weights @ self._members.means))
        if excess <= 0 or not self._has_inside:
            return weights
        share = (excess + _LEEWAY) / (excess + self._room)
        moved = (1 - share) * weights
        moved[CONSTANT] += share
        return moved


def _broken_comparisons(sides: Sides, excesses: Array, allowed: float) -> Array:
    """(b, 2): the worst, each as two positions in the flat excesses. A side that stands alone is its own partner."""
    n_rates = len(sides.pairs)
    own = np.arange(2 * n_rates)
    partners = own
    if sides.n_paired_events:
        ends = np.cumsum(np.bincount(sides.pairs)) - 1
        upper, lower = (np.lexsort((side, sides.pairs))[ends][sides.pairs] for side in excesses.reshape(2, -1))
        partners = np.append(lower + n_rates, upper)
    totals = excesses + excesses[partners]
    worst = np.argsort(-totals, kind="stable")[:_BATCH]
    worst = worst[totals[worst] > allowed]
    return np.sort(np.column_stack([worst, partners[worst]]), axis=1)


def _shortest(rows: Array, bounds: Array) -> tuple[Array, Array]:
    """The z of least squared length with `rows @ z <= bounds`, and the rows' multipliers (Lawson and Hanson's LDP)."""
    if (bounds >= 0).all():
        return np.zeros(rows.shape[1]), np.zeros(len(rows))
    lengths = np.maximum(np.hypot(np.linalg.norm(rows, axis=1), bounds), _LEEWAY)
    matrix = -np.vstack([rows.T, bounds]) / lengths
    last = np.append(np.zeros(rows.shape[1]), 1.0)
    solution, residual = nnls(matrix, last, maxiter=_PIVOTS_PER_ROW * len(rows))
    halves = solution / lengths / residual**2
    return -halves @ rows, 2 * halves
