"""The solver loop: ask the oracle, mix what it has returned, and stop when no better mixture is in sight."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from itertools import cycle
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints
from fairkernel.reduction.pool import Mixer, Mixture, Oracle, Pool
from fairkernel.reduction.steps import ClassicSteps, PooledSteps
from fairkernel.support.arguments import choice, number, positive_or_auto, whole_number
from fairkernel.support.threads import serial_blas

Record = dict[str, Any]

LARGEST_BOUND = 1e4  # past this price per unit of excess, a limit counts as out of reach
ROUNDING = 1e-7  # an excess this small is the LP's own rounding
_NEIGHBOURS = np.array([-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16])


@dataclass(frozen=True)
class Solution:
    """A mixture of the oracle's classifiers.

    `members[i]` is (number of the oracle's call, row in its answer) and has `weights[i]`; (-1, 0) selects nobody
    and (-1, 1) everybody. `means` is the mixture's mean decision per cell, flattened. `gap` estimates how much
    error a longer search could save. `status` is "converged", "max_iter" or "infeasible".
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
        figures = {name: getattr(self, name) for name in ("error", "violation", "gap", "bound")}
        return {"iteration": iteration, **figures, "multipliers": multipliers, "cell_weights": -costs}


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
            choice("method", method, ("pooled", "classic")) == "classic",
            positive_or_auto("bound", bound),
            positive_or_auto("learning_rate", learning_rate),
            whole_number("max_iter", max_iter, 1),
            number("precision", precision, 0),
        )


class Search:
    """One run of the solver. Runs for different tolerances can share a pool."""

    def __init__(self, pool: Pool, constraints: Constraints, settings: Settings) -> None:
        self._pool, self._constraints = pool, constraints
        self._classic, self._fixed_bound, self._rate, self._max_iter, self._precision = astuple(settings)
        self._bound, self._resumed = self._fixed_bound or 0.0, len(pool.queries) > 0
        self._mixer = Mixer(pool, constraints, self._fixed_bound or LARGEST_BOUND)
        self._classic_steps = ClassicSteps(constraints, self._rate)
        self._pooled_steps = PooledSteps(constraints, pool, self._rate)
        self._iterates: list[int] = []
        self._pushes = cycle((1.25, 0.5, 1.5))  # factors on the LP's duals, as are the shoves
        self._shoves = [] if self._resumed or self._classic else [4.0, 2.0]
        self._history: list[Record] = []

    def run(self, oracle: Oracle, callback: Callable[[Record], Any] | None = None) -> Solution:
        pool, solution = self._pool, self.mix() if self._resumed else None
        for iteration in range(self._max_iter):
            if solution and solution.status != "max_iter":
                break
            with serial_blas():
                multipliers = self._next_multipliers(solution)
            first = len(pool.means)
            best, costs = pool.ask(oracle, self._constraints, multipliers)
            self._iterates.append(best)
            solution = self.mix(np.clip(best + _NEIGHBOURS, first, len(pool.means) - 1))
            self._history.append(solution.record(iteration, multipliers, costs))
            if callback is not None and callback(dict(self._history[-1])):
                break
        assert solution is not None
        return solution

    def _next_multipliers(self, solution: Solution | None) -> Array:
        nothing = np.zeros((2, len(self._constraints)))
        if solution is None:
            return self._classic_steps.next(nothing, self._bound) if self._classic else nothing
        if self._classic and self._iterates:
            excess = self._constraints.excesses(self._pool.means[self._iterates[-1]])
            return self._classic_steps.next(excess, self._bound)
        if solution.gap < self._precision and self._iterates:
            # Only the oracle's inexactness holds us back. It may answer a harder or softer push better.
            factor = self._shoves.pop() if self._should_shove() else next(self._pushes)
            pushed = self._constraints.leanest(self._best.multipliers) * factor
            return self._constraints.within(pushed, self._fixed_bound or LARGEST_BOUND)
        return self._pooled_steps.next(self._best, solution.gap, self._fixed_bound or LARGEST_BOUND)

    def _should_shove(self) -> bool:
        """An unpruned tree ignores weights until they are large enough to flip labels. So before settling for
        much of a constant classifier, ask with multipliers well past the LP's."""
        constants = self._best.members < len(self._constraints.constant_means())
        return bool(self._shoves and self._best.multipliers.any() and self._best.weights[constants].sum() > 0.2)

    def mix(self, likely: Array | None = None) -> Solution:
        """The best that the pool offers now, and whether that is good enough to stop."""
        pool, constraints = self._pool, self._constraints
        with serial_blas():
            mixture = self._best = self._mixer.solve(np.append(np.zeros(0, int) if likely is None else likely, 0))
        if self._fixed_bound is None:
            # An exact penalty: any bound above the sum of the optimal multipliers gives the constrained optimum.
            derived = float(np.clip(2 * constraints.multiplier_total(mixture.multipliers), 1e-3, LARGEST_BOUND))
            # The classic multipliers scale with the bound, so there it moves gradually.
            self._bound = float(np.sqrt(derived * self._bound)) if self._classic and self._bound else derived
        reachable = constraints.worst_excess(mixture.means) <= ROUNDING
        if self._classic and self._rate is not None and self._iterates:
            members, repeats = np.unique(self._iterates, return_counts=True)
            weights = repeats / len(self._iterates)
            mixture = Mixture(members, weights, weights @ pool.means[members], mixture.multipliers)
        error, excess = (float(constraints.errors(mixture.means)), float(constraints.worst_excess(mixture.means)))
        met = excess <= ROUNDING
        gap = max(error + (0.0 if met else self._bound * excess) - float(pool.lagrangians(constraints).max()), 0.0)
        settled = gap < self._precision * (1 if met else max(1.0, 0.1 * self._bound))
        if pool.shortfall() > self._precision / 2 and not self._resumed:
            # The oracle has proved inexact, and so is the gap: also wait for the error to stall.
            settled &= len(self._history) >= 2 and self._history[-2]["error"] - error <= self._precision / 2
        settled &= not self._should_shove()
        status = "max_iter" if not settled else "converged" if met else "max_iter" if reachable else "infeasible"
        sources = [pool.sources[member] for member in mixture.members]
        violation = constraints.violation(mixture.means)
        return Solution(
            sources, mixture.weights, mixture.means, error, violation, gap, self._bound, status, self._history
        )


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

    `oracle(costs)` gets the cost of selecting one unit of weight in each cell, shaped like
    `constraints.totals`. It trains a classifier for them (label `cost < 0`, weight `abs(cost)`) and returns
    the selected weight in each cell, or a stack of such tables for several classifiers. The search stops when
    `gap < precision`, after `max_iter` calls, or when `callback(record)` returns true. Check `status`: this
    function does not warn.
    """
    settings = Settings.checked(method, bound, learning_rate, max_iter, precision)
    return Search(Pool(constraints), constraints, settings).run(oracle, callback)
