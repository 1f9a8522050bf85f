"""The loop for equal mean predictions: shift the targets, fit, and average the fits again.

The classifier's search prices a lottery, whose error is linear in the weights. An average's squared change is
quadratic in them, and its own multipliers point to the next fit.
"""

import math

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.capacity import INTERVAL_LEVEL
from fairkernel.fairness.confidence import require_room, solve_with_margins
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.mean_parity import MeanParity, MeasuredMeans
from fairkernel.learners.learner import Learner
from fairkernel.learners.validation import Plan
from fairkernel.reduction.loss_task import Loss
from fairkernel.reduction.mean_parity.average import Average, AverageProblem
from fairkernel.reduction.mean_parity.members import PLAIN, Members
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.result import FitResult, Units
from fairkernel.reduction.search import Record, Settings
from fairkernel.support.errors import warn
from fairkernel.support.threads import serial_blas

_LARGEST_SHIFT = 3.0  # in standard deviations of y, as a root mean square: past it a tree sees only the groups
# On the shifts, after one fit without progress and after two. Trees and robust losses do not follow in proportion.
_RETRY_FACTORS = (0.3, 2.0)
_NEARLY_CONSTANT = 0.1  # of the plain fit's standard deviation, which leaves 1% of its variance
_LEAST_ERROR = 1e-6  # of y's variance: what `precision` is a share of when the plain fit is all but perfect


class MeanParitySearch:
    """It works in the members' unit, and reports in the user's. Every average on the way meets the limits."""

    def __init__(
        self, learner: Learner, plan: Plan, parity: MeanParity, loss: Loss, settings: Settings, progress: Progress
    ) -> None:
        parity.constraints(plan.measured)  # refuses too many groups before any fit
        members = Members(learner, plan)
        self._members = members
        self._is_held_out = bool(plan.folds)
        self._parity = parity
        self._loss = loss
        self._settings = settings
        self._progress = progress
        self._constraints = parity.constraints(plan.measured, members.unit)
        self._history: list[Record] = []
        self._optimality_gap = 0.0
        self._is_settled = False
        plain = self._predictions(np.ones(1))
        self._plain_error = max(members.mean((members.target - plain) ** 2) / members.unit**2, _LEAST_ERROR)

    def fit(self, confidence: float | None) -> tuple[FitResult, Array]:
        """The result, and the mean loss in each cell."""

        def margins_for(average: Average) -> Array:
            if confidence is None or not len(self._constraints):
                return np.zeros(len(self._constraints))
            margins = self._measured(average).margins(confidence)
            require_room(self._constraints.limits[0], margins * unit, self._parity.tolerance, confidence)
            return margins

        unit = self._members.unit
        no_margins = np.zeros(len(self._constraints))
        average, tightened = solve_with_margins(self._constraints, no_margins, margins_for, self._solve)
        last = self._history[-1]
        last.update(self._record(last["iteration"], average, last["cell_weights"] / unit))
        self._warn_if_constant(average)
        low, high = self._measured(average).gap_interval(INTERVAL_LEVEL)
        result = FitResult(
            members=self._members.delivered(average.weights),
            status="converged" if self._is_settled else "max_iter",
            error=last["error"],
            violation=last["violation"],
            violation_interval=(low * unit, high * unit),
            optimality_gap=last["optimality_gap"],
            bound=last["bound"],
            history=self._history,
            fit_seconds=self._members.fit_seconds,
            was_stopped=self._progress.stopped,
            constraints=tightened,
            means=average.means * unit + self._members.centre,
            plain_means=self._members.means[PLAIN] * unit + self._members.centre,
        )
        cells = self._members.cells
        return result, cells.table.means(cells.sums(self._losses(average)))

    def _solve(self, constraints: Constraints) -> Average:
        """The solves for several margins share their fits, their history and one budget of iterations."""
        constraints = _leaving_room(constraints)
        with serial_blas():
            average = AverageProblem(self._members, constraints).solve()
        self._optimality_gap = average.change
        self._is_settled = not average.multipliers.any()
        if not self._history:
            self._report(average, np.zeros(self._members.cells.size))
        factors = (1.0,) if self._members.is_linear else (1.0, *_RETRY_FACTORS)
        stalls = 0
        while not (self._is_settled or self._progress.stopped or len(self._history) >= self._settings.max_iter):
            shifts = factors[stalls] * self._next_shifts(average)
            self._members.add(shifts)
            with serial_blas():
                problem = AverageProblem(self._members, constraints)
                least = problem.least_change(average.multipliers)
                average = problem.solve()
            self._optimality_gap = max(average.change - least, 0.0)
            stalls = stalls + 1 if self._optimality_gap <= self._precision(average) else 0
            self._is_settled = stalls == len(factors)
            self._report(average, shifts)
        return average

    def _warn_if_constant(self, average: Average) -> None:
        members = self._members
        predictions = members.averaged(average.weights)
        if members.spread(predictions) < _NEARLY_CONSTANT * members.spread(members.averaged(np.ones(1))):
            warn(
                "The predictions are nearly constant: the learner found no other way to bring the groups' means "
                "within the tolerance. Loosen it, merge small groups, or use ScoreRepair, which is given the groups."
            )

    def _precision(self, average: Average) -> float:
        """Linear fits are exact, so their coefficients and not only their error are taken to the precision."""
        share = self._settings.precision ** (2 if self._members.is_linear else 1)
        return share * (self._plain_error + average.change)

    def _shifts_for(self, multipliers: Array) -> Array:
        """(n_cells,): squared error plus the multipliers' prices is least squares on targets moved by these."""
        table = self._members.cells.table
        prices = self._constraints.multiplier_prices(multipliers).reshape(table.totals.shape)
        return np.asarray(-table.means(prices).ravel() * table.totals.sum() / 2)

    def _next_shifts(self, average: Average) -> Array:
        shifts = self._shifts_for(average.multipliers)
        totals = self._members.cells.totals.ravel()
        size = math.sqrt(np.average(shifts**2, weights=totals))
        if self._members.is_linear:  # only the direction matters, and this size loses least to rounding
            return shifts / size
        return shifts * min(1.0, _LARGEST_SHIFT / size)

    def _predictions(self, weights: Array) -> Array:
        return self._members.averaged(weights) * self._members.unit + self._members.centre

    def _losses(self, average: Average) -> Array:
        return np.asarray(self._loss(self._members.target, self._predictions(average.weights)), float)

    def _measured(self, average: Average) -> MeasuredMeans:
        members = self._members
        # Even held-out rows steer the average: it spends a parameter on each side that binds, past the first.
        n_parameters = max(float(np.count_nonzero(average.multipliers)) - 1, 1.0)
        if not self._is_held_out and math.isfinite(members.n_parameters):
            n_parameters = members.n_parameters
        shifts = self._shifts_for(average.multipliers)
        predictions = members.averaged(average.weights)
        rates = self._constraints.rate_set
        return MeasuredMeans.of(predictions, members.cells, rates, self._parity.compare, shifts, n_parameters)

    def _report(self, average: Average, shifts: Array) -> None:
        self._history.append(self._record(len(self._history), average, shifts))
        self._progress.report(Units(), self._history[-1])

    def _record(self, iteration: int, average: Average, shifts: Array) -> Record:
        members = self._members
        return Record(
            iteration=iteration,
            error=members.mean(self._losses(average)),
            violation=self._constraints.violation(average.means) * members.unit,
            optimality_gap=self._optimality_gap * members.unit**2,
            bound=self._constraints.sides.multiplier_total(average.multipliers) * members.unit,
            multipliers=average.multipliers * members.unit,
            cell_weights=shifts.reshape(members.cells.shape[:2]) * members.unit,
        )


def _leaving_room(constraints: Constraints) -> Constraints:
    """Margins come with some headroom. It is cut back where even a constant would not fit within them."""
    excess = float(constraints.worst_excess(np.zeros(constraints.totals.size)))
    if excess <= 0:
        return constraints
    return constraints.with_margins(constraints.margins * constraints.tolerance / (constraints.tolerance + excess))
