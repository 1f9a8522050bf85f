"""Error against tolerance, from one shared pool of classifiers."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from fairkernel import plot
from fairkernel.core.arguments import number
from fairkernel.core.columns import check_rows, numbers
from fairkernel.core.errors import warn
from fairkernel.core.threads import thread_limit
from fairkernel.estimators.base import parity_of, row_arguments, settings_of
from fairkernel.estimators.reduction import ExponentiatedGradient
from fairkernel.estimators.results import classifier_attributes, warn_of_ending
from fairkernel.estimators.training import Setup, set_up
from fairkernel.reduction.constraints import Constraints
from fairkernel.reduction.pool import Pool
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.single import best_single
from fairkernel.reduction.solver import Search, Solution

_DEFAULT_TOLERANCES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2)


class Frontier:
    """`errors` and `violations` at each of `tolerances`, in the order given, for `n_fits` learner fits in all."""

    def __init__(
        self,
        template: ExponentiatedGradient,
        setup: Setup,
        pool: Pool,
        constraints: Constraints,
        solved: dict[float, Solution],
        tolerances: list[float],
    ) -> None:
        # Only the fitted learners are kept from the setup, which also holds the training rows.
        self._template, self._answers, self._known = template, setup.oracle.answers, setup.attributes
        self._pool, self._constraints, self._solved = pool, constraints, solved
        self.n_fits, self.measured_on = setup.n_fits, setup.attributes["measured_on_"]
        self.tolerances = np.array(tolerances)
        solutions = [self._mix(tolerance)[0] for tolerance in tolerances]
        self.errors = np.array([solution.error for solution in solutions]) * parity_of(template).cost_scale
        self.violations = np.array([solution.violation for solution in solutions])

    def _mix(self, tolerance: float) -> tuple[Solution, Constraints]:
        constraints, settings = replace(self._constraints, tolerance=tolerance), settings_of(self._template)
        # Between the points that were solved, the error may be off by a little more.
        solution = Search(self._pool, constraints, replace(settings, precision=3 * settings.precision)).mix()
        if (own := self._solved.get(tolerance)) is not None:
            solution = replace(solution, status=own.status, history=own.history)
        return solution if self._template.randomized else best_single(self._pool, constraints, solution), constraints

    def model(self, tolerance: float) -> ExponentiatedGradient:
        """A fitted model for any tolerance, with no further fit."""
        solution, constraints = self._mix(number("tolerance", tolerance, 0))
        model: ExponentiatedGradient = clone(self._template, safe=False).set_params(tolerance=tolerance)
        model._set_fitted(
            self._known
            | classifier_attributes(solution, self._answers, constraints, parity_of(model))
            | {"n_fits_": self.n_fits}
        )
        if solution.status == "max_iter" and tolerance not in self._solved:
            warn(f"The error at tolerance {tolerance:g} may be {model.gap_:.3g} above the best. Add it to tolerances.")
        else:
            warn_of_ending(model, False, "Raise the tolerance.")
        return model

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve with matplotlib and return the axes."""
        return plot.frontier(self, ax=ax)


def _middle_first(values: list[float]) -> Iterator[float]:
    """In this order each fit serves the tolerances on both of its sides."""
    if values:
        middle = len(values) // 2
        yield values[middle]
        yield from _middle_first(values[:middle])
        yield from _middle_first(values[middle + 1 :])


def frontier(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    constraint: str | Sequence[str] = "demographic_parity",
    tolerances: Sequence[float] = _DEFAULT_TOLERANCES,
    validation: Any = "auto",
    sample_weight: Any = None,
    control_features: Any = None,
    fit_params: dict[str, Any] | None = None,
    **options: Any,
) -> Frontier:
    """The trade-off between error and tolerance, for little more than the fits of the tightest alone.

    `options` are those of `ExponentiatedGradient`, except `tolerance`, `ratio` and `method`.
    """
    rows = row_arguments(X, y, sensitive_features, sample_weight, control_features)
    check_rows(**rows)
    check_rows(tolerances=tolerances)
    if fixed := options.keys() & {"tolerance", "ratio", "method"}:
        raise TypeError(f"frontier varies the tolerance with the pooled method, so it takes no {fixed.pop()}.")
    wanted = [number("tolerances", value, 0) for value in numbers(tolerances, "tolerances").tolist()]
    tightest, *looser = sorted(set(wanted))
    template = ExponentiatedGradient(estimator, constraint, tightest, validation=validation, **options)
    parity, settings, solved = parity_of(template), settings_of(template), {}
    with (
        thread_limit(template.n_jobs),
        closing(Progress(template.verbose, template.callback, parity.cost_scale)) as progress,
    ):
        setup = set_up(template, parity, rows, fit_params or {})
        constraints = parity.constraints(setup.layout, setup.totals, setup.squares)
        pool = Pool(constraints)
        for tolerance in (tightest, *_middle_first(looser)):
            solved[tolerance] = Search(pool, replace(constraints, tolerance=tolerance), settings).run(
                setup.oracle, progress
            )
            if progress.stopped:
                break
    if unfinished := [
        tolerance for tolerance in wanted if tolerance not in solved or solved[tolerance].status != "converged"
    ]:
        warn(f"The search did not converge for the tolerances {unfinished}, so their errors may be too high.")
    return Frontier(template, setup, pool, constraints, solved, wanted)
