"""The one way into HiGHS. It can call a wrong answer optimal, so everything in and out is checked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import highspy
import numpy as np

from fairkernel.arrays import Array

INFINITY = np.inf
_LARGEST = 1e14  # HiGHS refuses larger coefficients
_DUAL_SIMPLEX = 1
_PRIMAL_SIMPLEX = 4
_TOLERANCE = 1e-9  # far under any gap that a user can ask for
_DEFAULT_TOLERANCE = 1e-7  # HiGHS's own, and so the most that an answer may miss a row by
_SMALLEST = 1e-12  # HiGHS drops smaller coefficients, and allows no lower setting
_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "simplex_strategy": _DUAL_SIMPLEX,
    "small_matrix_value": _SMALLEST,
    "primal_feasibility_tolerance": _TOLERANCE,
    "dual_feasibility_tolerance": _TOLERANCE,
}
# For the large LPs that presolve serves. Devex pricing (1) takes a few more pivots, at about half the cost of each.
_WITH_PRESOLVE = {"presolve": "on", "simplex_dual_edge_weight_strategy": 1}
# HiGHS perturbs costs to break ties. Where that drowns most of them, it spends most of its pivots on undoing it.
_WITH_FINE_COSTS = {"dual_simplex_cost_perturbation_multiplier": 0.01}
# The dual simplex can lose its way on a nearly infeasible problem: then try the primal one, then the defaults.
_ATTEMPTS: list[dict[str, Any]] = [
    {},
    {"simplex_strategy": _PRIMAL_SIMPLEX},
    {
        "presolve": "on",
        "primal_feasibility_tolerance": _DEFAULT_TOLERANCE,
        "dual_feasibility_tolerance": _DEFAULT_TOLERANCE,
    },
]


class InfeasibleError(ValueError):
    """No solution meets the limits."""

    __module__ = "fairkernel"


class SolverError(RuntimeError):
    """HiGHS failed, or its answer did not pass our checks."""

    __module__ = "fairkernel"


class Entries(NamedTuple):
    """The nonzeros of a matrix."""

    rows: Array
    columns: Array
    values: Array

    @classmethod
    def of_columns(cls, columns: Array) -> "Entries":
        """From a dense array that has one line per column."""
        column, row = np.nonzero(columns)
        return cls(row, column, columns[column, row])

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> "Entries":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, which: Array) -> "Entries":
        """The entries at a mask, or at positions."""
        return Entries(self.rows[which], self.columns[which], self.values[which])


class Optimum(NamedTuple):
    values: Array
    duals: Array  # the change in the objective per unit of each row's bound


def _require(status: Any, action: str) -> None:
    if status == highspy.HighsStatus.kError:
        raise SolverError(f"HiGHS refused to {action}.")


def _check_coefficients(values: Array) -> None:
    if not np.abs(values).max(initial=0) < _LARGEST:
        raise ValueError("A coefficient of the linear program is not finite, or too large.")


def _check_bounds(lower: Array, upper: Array) -> None:
    if np.isnan(lower).any() or np.isnan(upper).any():
        raise ValueError("A bound of the linear program is NaN.")


class Model:
    """Minimises, with columns and rows added between solves. Callers scale their rows and costs to near 1."""

    def __init__(self, lower: Array, upper: Array, presolve: bool = False, has_fine_costs: bool = False) -> None:
        _check_bounds(lower, upper)
        self._highs = highspy.Highs()
        self._options = _OPTIONS | (_WITH_PRESOLVE if presolve else {}) | (_WITH_FINE_COSTS if has_fine_costs else {})
        self._configure(self._options)
        self._lower = lower
        self._upper = upper
        self.n_columns = 0
        self._entries = Entries(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        starts = np.zeros(len(lower), np.int32)
        status = self._highs.addRows(len(lower), lower, upper, 0, starts, self._entries.columns, self._entries.values)
        _require(status, "add rows")

    def add_columns(self, costs: Array, lower: Array | float, upper: Array | float, entries: Entries) -> None:
        """`entries` numbers the new columns from 0."""
        _check_coefficients(costs)
        _check_coefficients(entries.values)
        n_new = len(costs)
        rows, columns, values = entries.where(np.argsort(entries.columns, kind="stable"))
        starts = np.searchsorted(columns, np.arange(n_new)).astype(np.int32)
        lowest = np.full(n_new, lower, float)
        highest = np.full(n_new, upper, float)
        status = self._highs.addCols(n_new, costs, lowest, highest, len(rows), starts, rows.astype(np.int32), values)
        _require(status, "add columns")
        self._entries = Entries.joined([self._entries, Entries(rows, columns + self.n_columns, values)])
        self.n_columns += n_new

    def add_rows(self, lower: Array, upper: Array, entries: Entries) -> None:
        """`entries` numbers the new rows from 0."""
        _check_bounds(lower, upper)
        _check_coefficients(entries.values)
        rows, columns, values = entries.where(np.argsort(entries.rows, kind="stable"))
        starts = np.searchsorted(rows, np.arange(len(lower))).astype(np.int32)
        status = self._highs.addRows(len(lower), lower, upper, len(rows), starts, columns.astype(np.int32), values)
        _require(status, "add rows")
        self._entries = Entries.joined([self._entries, Entries(rows + len(self._lower), columns, values)])
        self._lower = np.concatenate([self._lower, lower])
        self._upper = np.concatenate([self._upper, upper])

    def solve(self) -> Optimum:
        """Raises InfeasibleError, or SolverError if every way of solving fails."""
        for changes in _ATTEMPTS:
            if changes:
                self._highs.clearSolver()
                self._configure(changes)
            self._run()
            status = self._highs.getModelStatus()
            solution = self._highs.getSolution()
            if changes:
                self._configure(self._options)
            if status == highspy.HighsModelStatus.kInfeasible:
                raise InfeasibleError("The linear program has no solution.")
            if status == highspy.HighsModelStatus.kOptimal and self._meets_rows(values := np.array(solution.col_value)):
                return Optimum(values, np.array(solution.row_dual))
        raise SolverError(
            f"HiGHS gave no answer that meets the rows (its status: {self._highs.modelStatusToString(status)})."
        )

    def has_one_optimum(self) -> bool:
        """After `solve`. It is so if nothing is free to move but the basis, which has an entry for each row."""
        solution = self._highs.getSolution()
        n_free = np.count_nonzero(np.abs(solution.col_dual + solution.row_dual) <= _DEFAULT_TOLERANCE)
        return bool(n_free == len(self._lower))

    def _run(self) -> None:
        # A run fixes the calling thread's scheduler, and later runs that ask for another size fail. So ours has
        # one thread and is removed again; if the caller has made one already, we use theirs.
        self._configure({"threads": 1})
        if self._highs.run() != highspy.HighsStatus.kError:
            highspy.Highs.resetGlobalScheduler(True)
        else:
            self._configure({"threads": 0})
            self._highs.run()

    def _configure(self, options: dict[str, Any]) -> None:
        for option, value in options.items():
            _require(self._highs.setOptionValue(option, value), f"set {option}")

    def _meets_rows(self, values: Array) -> bool:
        rows, columns, coefficients = self._entries
        terms = coefficients * values[columns]
        activity = np.bincount(rows, terms, len(self._lower))
        size = np.bincount(rows, np.abs(terms), len(self._lower))
        allowed = _DEFAULT_TOLERANCE * (1 + size)
        return bool(((activity >= self._lower - allowed) & (activity <= self._upper + allowed)).all())
