"""The driver's task for decisions: yes or no, or one of several classes."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.confidence import better_constant, solve_confidently
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.one_model import for_one_model
from fairkernel.fairness.parity import Parity
from fairkernel.learners.validation import Plan
from fairkernel.reduction.class_oracle import ClassOracle
from fairkernel.reduction.driver import Driver, Solve, Solved
from fairkernel.reduction.oracles import CutoffOracle
from fairkernel.reduction.pool import CONSTANT, Pool
from fairkernel.reduction.result import Member, Units
from fairkernel.reduction.search import ROUNDING, Settings, Solution
from fairkernel.reduction.single import seek_single
from fairkernel.reduction.tidy import with_least_lottery


class DecisionTask:
    """The oracle measures the rows of the `plan`. Unless `randomized`, one member is delivered."""

    def __init__(
        self, oracle: CutoffOracle | ClassOracle, parity: Parity, plan: Plan, *, randomized: bool = True
    ) -> None:
        self.oracle = oracle
        self.parity = parity
        self.measured = plan.measured
        self.constraints = parity.constraints(plan.measured)
        if not randomized:
            self.constraints = for_one_model(self.constraints)
            oracle.aim_at(self.constraints)
        self.units = Units(error=parity.cost_scale)
        self._randomized = randomized
        self._optimism = plan.optimism

    def driver(self, settings: Settings) -> Driver:
        """The user's precision is in the units of their costs."""
        return Driver(
            self, replace(settings, precision=self.parity.solver_precision(settings.precision, self.constraints))
        )

    @property
    def fit_seconds(self) -> list[float]:
        return self.oracle.fit_seconds

    @cached_property
    def _pilot_means(self) -> Array:
        return self.oracle.plain_means(self.constraints.unit_costs)

    def with_margins(self, constraints: Constraints, solve: Solve) -> Solved:
        def solve_aiming(tightened: Constraints) -> Solution:
            if not self._randomized:
                self.oracle.aim_at(tightened)
            return solve(tightened)

        level = self.parity.confidence
        solution, tightened = solve_confidently(constraints, level, lambda: self._pilot_means, solve_aiming)
        row = better_constant(tightened, solution.means)
        if row is None:
            return Solved(solution, tightened)
        means = constraints.constant_means()[row]
        constant = replace(
            solution,
            members=[(CONSTANT, row)],
            weights=np.ones(1),
            means=means,
            error=float(constraints.errors(means)),
            violation=0.0,
            status="converged",
        )
        return Solved(constant, constraints)

    def finish(self, solved: Solved, pool: Pool, settings: Settings, more_fits: int) -> Solution:
        """The paper's loop delivers what it found, with no further fit and no other mixture."""
        solution, constraints = solved
        if not self._randomized:
            budget = 0 if settings.classic else more_fits
            return seek_single(self.oracle, pool, constraints, solution, budget, settings.precision)
        return solution if settings.classic else with_least_lottery(solution, pool, constraints, settings.precision)

    def resolution(self, pool: Pool) -> float:
        """A learner minimises a smooth loss and not the mistakes, so it can miss by a step between its classifiers.

        Other cut-offs on its scores try the steps next to each fit, which leaves one row's decision. If each fit gives
        one classifier only, the step is the least by which any two have differed.
        """
        total = self.measured.totals.sum()
        one_row = float(self.measured.squares.sum() / total**2)
        in_order = pool.means[self.constraints.errors(pool.means).argsort()]
        steps = np.abs(np.diff(in_order, axis=0)) @ self.constraints.totals.ravel() / total
        steps = steps[steps > ROUNDING]
        has_other_cutoffs = len(steps) >= len(pool.asked) + len(self.constraints.constant_means())
        was_asked_to_move = len(pool.asked) > 1
        return max(one_row, float(steps.min())) if was_asked_to_move and not has_other_cutoffs else one_row

    def members(self, solution: Solution) -> list[Member]:
        return self.oracle.members(solution)

    def violation_interval(self, solved: Solved) -> tuple[float, float]:
        return self._optimism.violation_interval(solved.constraints, solved.solution.means)
