"""Prices at which the cheapest classes nearly meet the limits: Newton's method on the smoothed dual, then sharper.

A barrier keeps the multipliers positive, so each step is one linear system. The answer need only be near, since the
LP of `finish.py` makes it exact.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import bmat, csr_array, diags
from scipy.sparse.linalg import splu

from fairkernel.arrays import Array
from fairkernel.lp.highs import Entries
from fairkernel.postprocessing.classes.rate_limits import RateLimits
from fairkernel.postprocessing.classes.smooth_dual import Response, SmoothDual

# Costs are in units of the mean cost of a mistake, and a multiplier's natural size is the mass of its rate.
_BARRIER = 1e-3  # of the width: a binding side then stops about a hundredth of the usual tolerance short
_SOFTNESS = 1e-3  # a side gives way by this much per unit of multiplier, so limits out of reach have finite prices
_DAMPING = 0.02  # the curvature that a rate is taken to have where no row is near a boundary
_FIRST_MULTIPLIER = 0.03
_MOST_STEPS = 15  # at each width
_MOST_CUTS = 8  # of one step's length
_TO_BOUNDARY = 0.99  # the share of the way to 0 that one step may take a multiplier or a slack
_SUFFICIENT = 0.05  # of the promised gain
_MOST_DENSE_ROWS = 300  # below this a dense solve beats the overhead of a sparse one
_MOST_SPARSE_FILL = 0.2  # and so it does for a fuller matrix


class Schedule(NamedTuple):
    widths: tuple[float, ...]  # each starts near enough to the next for a few steps; smoothing costs about its square
    settled: float  # of the width: a step that promises less is the last at this width


# Each later width corrects for how the chances misjudge the true rates. Where they cannot, fewer give the same error.
CAREFUL = Schedule((0.15, 0.03, 0.006), 1e-3)
QUICK = Schedule((0.1, 0.015), 5e-3)


def fair_prices(dual: SmoothDual, limits: RateLimits, schedule: Schedule) -> Array:
    """(m,): a price for each rate."""
    if not limits.n_rates:
        return np.zeros(0)
    ascent = _Ascent(dual, limits, schedule)
    for width in schedule.widths:
        ascent.settle(width)
    return ascent.prices(ascent.multipliers)


class _Ascent:
    """Has a multiplier for each row of the limits. They always leave the free helper variables without a price."""

    def __init__(self, dual: SmoothDual, limits: RateLimits, schedule: Schedule) -> None:
        self._schedule = schedule
        self._dual = dual
        self._limits = limits
        rows = limits.rows
        n_rows = len(rows.upper)
        self._is_side = np.isinf(rows.lower)
        on_rates = rows.entries.where(rows.entries.columns < limits.n_rates)
        self._rates = np.zeros(n_rows, np.int64)  # a row has one rate at most
        self._rates[on_rates.rows] = on_rates.columns
        self._slopes = np.bincount(on_rates.rows, on_rates.values, n_rows)
        on_helpers = rows.entries.where(rows.entries.columns >= limits.n_rates)
        self._helpers = np.zeros((n_rows, rows.n_helpers))
        self._helpers[on_helpers.rows, on_helpers.columns - limits.n_rates] = on_helpers.values
        self._softness = self._is_side * _SOFTNESS / limits.masses
        self._allowed = rows.upper
        damping = np.zeros(limits.n_rates)
        damping[on_rates.columns] = _DAMPING / limits.masses[on_rates.rows]
        self._damping = Entries(np.arange(limits.n_rates), np.arange(limits.n_rates), damping)

        self.multipliers = self._is_side * _FIRST_MULTIPLIER * limits.masses
        defining = ~self._is_side
        self.multipliers[defining] = -self._helpers[defining] @ (self.multipliers @ self._helpers)
        self._slacks = np.full(self._is_side.sum(), _BARRIER * schedule.widths[0] / _FIRST_MULTIPLIER)

    def prices(self, multipliers: Array) -> Array:
        return np.bincount(self._rates, self._slopes * multipliers, self._limits.n_rates)

    def settle(self, width: float) -> None:
        self._width = width
        self._barrier = _BARRIER * width * self._limits.masses[self._is_side]
        response = self._dual.respond(self.prices(self.multipliers), width)
        if width != self._schedule.widths[0]:  # aim off by as much as the chances misjudge the true rates around here
            misjudged = self._dual.true_rates() - response.rates
            self._allowed = self._limits.rows.upper - self._slopes * misjudged[self._rates]
        for _ in range(_MOST_STEPS):
            gradient = self._gradient(response)
            step = self._newton_step(gradient)
            promised = float(gradient @ step)
            length = _longest(self.multipliers[self._is_side], step[self._is_side])
            if promised < self._schedule.settled * width:
                self._move(step, length)
                return
            found = self._search(response, step, length, promised)
            if found is None:
                return
            response, length = found
            self._move(step, length)

    def _value(self, multipliers: Array, response: Response) -> float:
        barrier = self._barrier @ np.log(multipliers[self._is_side])
        return float(response.value - multipliers @ (self._allowed + self._softness * multipliers / 2) + barrier)

    def _gradient(self, response: Response) -> Array:
        gradient = self._slopes * response.rates[self._rates] - self._allowed - self._softness * self.multipliers
        gradient[self._is_side] += self._barrier / self.multipliers[self._is_side]
        return np.asarray(gradient)

    def _newton_step(self, gradient: Array) -> Array:
        diagonal = self._softness + ~self._is_side * _SOFTNESS
        diagonal[self._is_side] += self._slacks / self.multipliers[self._is_side]
        curvature = Entries.joined([self._dual.curvature(self._width), self._damping])
        target = np.append(gradient, np.zeros(self._helpers.shape[1]))
        is_sparse = (
            len(gradient) > _MOST_DENSE_ROWS and len(curvature.values) < _MOST_SPARSE_FILL * self._limits.n_rates**2
        )
        solve = self._solve_sparse if is_sparse else self._solve_dense
        return solve(curvature, diagonal, target)[: len(gradient)]

    def _solve_dense(self, curvature: Entries, diagonal: Array, target: Array) -> Array:
        n_rates = self._limits.n_rates
        by_rate = np.bincount(curvature.rows * n_rates + curvature.columns, curvature.values).reshape(n_rates, n_rates)
        n_rows = len(diagonal)
        system = np.zeros((len(target), len(target)))
        system[:n_rows, :n_rows] = by_rate[self._rates][:, self._rates] * np.outer(self._slopes, self._slopes)
        system[np.diag_indices(n_rows)] += diagonal
        system[:n_rows, n_rows:] = self._helpers
        system[n_rows:, :n_rows] = self._helpers.T
        return np.linalg.solve(system, target)

    def _solve_sparse(self, curvature: Entries, diagonal: Array, target: Array) -> Array:
        n_rates = self._limits.n_rates
        by_rate = csr_array((curvature.values, (curvature.rows, curvature.columns)), shape=(n_rates, n_rates))
        order, on_rates, helpers = self._by_part
        blocks: Any = [[on_rates @ by_rate @ on_rates.T + diags(diagonal[order]), helpers], [helpers.T, None]]
        # The helpers come last, so that eliminating the rows of one slot fills in no other slot's.
        factors = splu(bmat(blocks, format="csc"), permc_spec="NATURAL", diag_pivot_thresh=0.0)
        step = np.empty(len(order))
        step[order] = factors.solve(np.append(target[order], target[len(order) :]))[: len(order)]
        return step

    @cached_property
    def _by_part(self) -> tuple[Array, Any, Any]:
        """An order that keeps each part's rows together, to be factored as a dense block, and their terms in it."""
        order = np.lexsort((self._dual.last_parts[self._rates], ~self._is_side))
        shape = len(order), self._limits.n_rates
        on_rates = csr_array((self._slopes[order], self._rates[order], np.arange(len(order) + 1)), shape=shape)
        return order, on_rates, csr_array(self._helpers)[order]

    def _search(self, start: Response, step: Array, length: float, promised: float) -> tuple[Response, float] | None:
        before = self._value(self.multipliers, start)
        for _ in range(_MOST_CUTS):
            trial = self.multipliers + length * step
            response = self._dual.respond(self.prices(trial), self._width)
            share = (self._value(trial, response) - before) / (length * promised)
            if share >= _SUFFICIENT:
                return response, length
            length *= max(0.5 / (1 - share), 0.1)  # to the top of the parabola through both values
        return None

    def _move(self, step: Array, length: float) -> None:
        own = self.multipliers[self._is_side]
        change = (self._barrier - self._slacks * step[self._is_side]) / own - self._slacks
        self._slacks = np.maximum(self._slacks + change, (1 - _TO_BOUNDARY) * self._slacks)
        self.multipliers = self.multipliers + length * step


def _longest(values: Array, step: Array) -> float:
    """The longest share of the step, up to 1, that keeps the values positive."""
    return _TO_BOUNDARY / max(float((-step / values).max()), _TO_BOUNDARY)
