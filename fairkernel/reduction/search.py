"""The solver loop: ask the oracle, mix what it has returned, and stop when no better mixture is in sight."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.reduction.master import LARGEST_BOUND, MasterProblem, Mixture
from fairkernel.reduction.pool import Oracle, Pool
from fairkernel.reduction.steps import ClassicSteps, PooledSteps, SearchState
from fairkernel.support.arguments import choice, number, positive_or_auto, whole_number
from fairkernel.support.threads import serial_blas

ROUNDING = 1e-7  # an excess this small is the LP's own rounding

_NEIGHBOURS = np.array([-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16])  # cut-offs around a fit's best, which the LP may want
_BOUND_PER_DUALS = 2.0  # an exact penalty: any bound above the optimal duals' sum gives the constrained optimum
_LEAST_BOUND = 1e-3  # where no limit binds; the classic multipliers could never grow from 0
_PRECISION_PER_BOUND = 0.1  # a broken limit's penalty grows with the bound, so its gap need only close in proportion
_HARMLESS_SHORTFALL = 0.5  # of the precision: an oracle that misses the best answer by less counts as exact
_FEWEST_INEXACT_FITS = 3  # the plain fit and one step say too little of an oracle that has missed


class Record(TypedDict):
    """A search's state after one call of the oracle."""

    iteration: int
    error: float
    violation: float
    optimality_gap: float
    bound: float
    multipliers: Array  # (2, m)
    cell_weights: Array  # the gain from selecting one unit of weight in each cell


@dataclass(frozen=True)
class Solution:
    """A mixture of the oracle's classifiers.

    Attributes
    ----------
    members : list of (int, int)
        The number of the oracle's call, and the row in its answer. (-1, 0) selects nobody and (-1, 1) everybody.
        With several classes, (-1, j) always chooses class j.
    weights : (n_members,) array
    means : (n_cells,) array
        The mixture's mean decision in each cell.
    error, violation : float
    gap : float
        The optimality gap: an estimate of how much error a longer search could save.
    bound : float
        The price of a unit of excess.
    status : {"converged", "max_iter", "infeasible"}
    history : list of dict
        For each call: iteration, error, violation, optimality_gap, bound, multipliers and cell_weights.
    """

    members: list[tuple[int, int]]
    weights: Array
    means: Array
    error: float
    violation: float
    gap: float
    bound: float
    status: str
    history: list[Record]

    def record(self, iteration: int, multipliers: Array, costs: Array) -> Record:
        return Record(
            iteration=iteration,
            error=self.error,
            violation=self.violation,
            optimality_gap=self.gap,
            bound=self.bound,
            multipliers=multipliers,
            cell_weights=-costs,
        )


@dataclass(frozen=True)
class Settings:
    """None stands for "auto"."""

    classic: bool = False
    bound: float | None = None
    learning_rate: float | None = None
    max_iter: int = 150
    precision: float = 1e-3

    @classmethod
    def checked(cls, method: Any, bound: Any, learning_rate: Any, max_iter: Any, precision: Any) -> "Settings":
        return cls(
            classic=choice("method", method, ("pooled", "classic")) == "classic",
            bound=positive_or_auto("bound", bound),
            learning_rate=positive_or_auto("learning_rate", learning_rate),
            max_iter=whole_number("max_iter", max_iter, 1),
            precision=number("precision", precision, 0),
        )


class Search:
    """One run of the solver. Runs for different tolerances can share a pool."""

    def __init__(self, pool: Pool, constraints: Constraints, settings: Settings) -> None:
        rule = ClassicSteps if settings.classic else PooledSteps
        self._steps = rule(pool, constraints, settings.learning_rate, settings.precision)
        self._pool = pool
        self._constraints = constraints
        self._settings = settings
        self._is_resumed = len(pool.queries) > 0
        self._state = SearchState(bound=settings.bound or 0.0, largest_bound=settings.bound or LARGEST_BOUND)
        self._master = MasterProblem(constraints, self._state.largest_bound)
        self._history: list[Record] = []

    def run(self, oracle: Oracle, callback: Callable[[Record], Any] | None = None) -> Solution:
        """Call the oracle until the search settles, `max_iter` is reached or `callback(record)` returns true."""
        solution = self.mix() if self._is_resumed else None
        for iteration in range(self._settings.max_iter):
            if solution is not None and solution.status != "max_iter":
                break
            with serial_blas():
                multipliers = self._steps.next_multipliers(self._state)
            likely, costs = self._ask(oracle, multipliers)
            solution = self.mix(likely)
            record = solution.record(iteration, multipliers, costs)
            self._history.append(record)
            if callback is not None and callback(record.copy()):
                break
        assert solution is not None
        return solution

    def mix(self, likely: Array | None = None) -> Solution:
        """The best that the pool offers now, and whether that is good enough. `likely` members are tried first."""
        constraints = self._constraints
        optimum = self._solve_master(likely)
        self._update_bound(optimum)
        mixture = self._steps.result(optimum, self._state.iterates)
        error = float(constraints.errors(mixture.means))
        excess = float(constraints.worst_excess(mixture.means))
        self._update_gap(error, excess)
        self._state.saved = self._history[-1]["error"] - error if self._history else np.inf
        return Solution(
            members=[self._pool.sources[member] for member in mixture.members],
            weights=mixture.weights,
            means=mixture.means,
            error=error,
            violation=constraints.violation(mixture.means),
            gap=self._state.gap,
            bound=self._state.bound,
            status=self._status(optimum, is_met=excess <= ROUNDING),
            history=self._history,
        )

    def _ask(self, oracle: Oracle, multipliers: Array) -> tuple[Array, Array]:
        """The new members that the master problem is likely to want, and the costs that the oracle was given."""
        first = len(self._pool.means)
        best, costs = self._pool.ask(oracle, self._constraints, multipliers)
        self._state.iterates.append(best)
        return np.clip(best + _NEIGHBOURS, first, len(self._pool.means) - 1), costs

    def _solve_master(self, likely: Array | None) -> Mixture:
        entering = np.zeros(1, int) if likely is None else np.append(likely, 0)
        with serial_blas():
            self._state.optimum = self._master.solve(self._pool.means, entering)
        return self._state.optimum

    def _update_bound(self, optimum: Mixture) -> None:
        if self._settings.bound is None:
            sides = self._constraints.sides
            duals = sides.multiplier_total(optimum.multipliers)
            if _BOUND_PER_DUALS * duals > LARGEST_BOUND:  # the two sides of an equality may hold duals that cancel
                duals = sides.multiplier_total(self._constraints.reduced(optimum.multipliers))
            wanted = min(max(_BOUND_PER_DUALS * duals, _LEAST_BOUND), LARGEST_BOUND)
            self._state.bound = self._steps.next_bound(self._state.bound, wanted)

    def _update_gap(self, error: float, excess: float) -> None:
        penalty = 0.0 if excess <= ROUNDING else self._state.bound * excess
        best_dual = float(self._pool.lagrangians(self._constraints).max())
        self._state.gap = max(error + penalty - best_dual, 0.0)

    def _status(self, optimum: Mixture, is_met: bool) -> str:
        """It is "max_iter" for as long as the search should go on."""
        if not self._is_gap_closed(is_met) or self._may_still_improve() or self._steps.wants_another_fit(optimum):
            return "max_iter"
        if is_met:
            return "converged"
        is_reachable = self._constraints.worst_excess(optimum.means) <= ROUNDING
        return "max_iter" if is_reachable else "infeasible"

    def _is_gap_closed(self, is_met: bool) -> bool:
        scale = 1.0 if is_met else max(1.0, _PRECISION_PER_BOUND * self._state.bound)
        return self._state.gap < self._settings.precision * scale

    def _may_still_improve(self) -> bool:
        """If the oracle has proved inexact, so is the gap: then the latest fit must also have saved next to nothing."""
        precision = self._settings.precision
        if self._is_resumed or self._pool.shortfall() <= _HARMLESS_SHORTFALL * precision:
            return False
        return len(self._state.iterates) < _FEWEST_INEXACT_FITS or self._state.saved > precision


def solve_reduction(
    oracle: Oracle,
    constraints: Constraints,
    *,
    method: str = "pooled",
    bound: float | str = "auto",
    learning_rate: float | str = "auto",
    max_iter: int = 150,
    precision: float = 1e-3,
    callback: Callable[[Record], Any] | None = None,
) -> Solution:
    """Find the least-error mixture of an oracle's classifiers that meets the constraints.

    Parameters
    ----------
    oracle : callable
        Gets the cost of selecting one unit of weight in each cell, shaped like `constraints.totals`. It trains a
        classifier for them (label `cost < 0`, weight `abs(cost)`) and returns the selected weight in each cell, or a
        stack of such tables for several classifiers.
    constraints : Constraints
    method : {"pooled", "classic"}
    bound : float or "auto"
        The largest sum of the multipliers.
    learning_rate : float or "auto"
    max_iter : int
        The most calls of the oracle.
    precision : float
        The search stops when the optimality gap is under this.
    callback : callable, optional
        Gets each record of the history, and stops the search by returning true.

    Returns
    -------
    Solution
        Check its `status`: this function does not warn.
    """
    settings = Settings.checked(method, bound, learning_rate, max_iter, precision)
    return Search(Pool(constraints), constraints, settings).run(oracle, callback)
