"""Error against tolerance, from one shared pool of classifiers."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairkernel import plot
from fairkernel.data.columns import check_rows, numbers
from fairkernel.data.rows import RowArguments
from fairkernel.fairness.constant import beats_a_constant, warn_if_constant
from fairkernel.fairness.notes import remark_on
from fairkernel.fairness.parity import constant_error
from fairkernel.learners.base import or_logistic
from fairkernel.learners.copies import fresh_copy
from fairkernel.learners.folds import ids_among
from fairkernel.learners.learner import Learner
from fairkernel.reduction.classifier import ExponentiatedGradient, Setup, rule_of
from fairkernel.reduction.driver import Driver, Solved
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.search import ROUNDING
from fairkernel.rules.lottery import ScoredSample
from fairkernel.support.arguments import number, seed
from fairkernel.support.errors import warn
from fairkernel.support.threads import thread_limit

_DEFAULT_TOLERANCES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2)


class Frontier:
    """The trade-off that `frontier` found. It keeps the fitted learners and none of the rows.

    Attributes
    ----------
    tolerances, errors, violations : array of shape (n_points,)
        In the order in which the tolerances were given.
    n_fits : int
        The learner's fits for all the points.
    measured_on : str
        As `measured_on_` in `ExponentiatedGradient`.
    """

    def __init__(
        self,
        template: ExponentiatedGradient,
        setup: Setup,
        driver: Driver,
        sample: ScoredSample,
        statuses: dict[float, str],
        tolerances: list[float],
    ) -> None:
        self._template = template
        self._setup = setup
        self._driver = driver
        self._sample = sample
        self._statuses = statuses  # of the tolerances that were searched for
        self.n_fits = len(setup.task.fit_seconds)
        self.measured_on = setup.measured_on
        self.tolerances = np.array(tolerances)
        solutions = [self._mix(tolerance).solution for tolerance in tolerances]
        self.errors = np.array([solution.error for solution in solutions]) * setup.task.units.error
        self.violations = np.array([solution.violation for solution in solutions])

    def _mix(self, tolerance: float) -> Solved:
        solution, constraints = self._driver.mix(self._setup.task.constraints.with_tolerance(tolerance))
        if tolerance in self._statuses and solution.status != "infeasible":
            is_met = constraints.worst_excess(solution.means) <= ROUNDING
            searched = self._statuses[tolerance]
            solution = replace(solution, status=searched if is_met or searched != "converged" else "infeasible")
        return Solved(solution, constraints)

    def model(self, tolerance: float) -> ExponentiatedGradient:
        """A fitted model for any tolerance, with no further fit."""
        solution, constraints = self._mix(number("tolerance", tolerance, 0))
        result = self._driver.result(Solved(replace(solution, history=self._driver.replay(constraints)), constraints))
        model = copy.copy(self._template)
        model.set_params(estimator=fresh_copy(model.estimator), tolerance=tolerance)
        model._store(self._setup, result, self._sample.study(rule_of(result), constraints, self._setup.seed))
        if result.status == "max_iter" and tolerance not in self._statuses:
            warn(
                f"The error at tolerance {tolerance:g} may be {result.optimality_gap:.3g} above the best. "
                "Add it to tolerances."
            )
        else:
            result.warn_unless_converged(model.max_iter, "Raise the tolerance.")
        remark_on(result.means, result.plain_means, constraints, self._setup.task.measured.totals)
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
    row_ids: Any = None,
    fit_params: dict[str, Any] | None = None,
    **options: Any,
) -> Frontier:
    """The trade-off between error and tolerance, for little more than the fits of the tightest alone.

    The parameters not listed here are those of `ExponentiatedGradient` and its `fit`.

    Parameters
    ----------
    tolerances : sequence of float
        The points of the curve.
    fit_params : dict, optional
        For the learner's `fit`.
    **options
        Any other setting of `ExponentiatedGradient`, except `tolerance`, `ratio` and `method`.

    Returns
    -------
    Frontier
    """
    check_rows(tolerances=tolerances)
    if fixed := options.keys() & {"tolerance", "ratio", "method"}:
        raise TypeError(f"frontier varies the tolerance with the pooled method, so it takes no {fixed.pop()}.")
    wanted = [number("tolerances", value, 0) for value in numbers(tolerances, "tolerances").tolist()]
    tightest, *looser = sorted(set(wanted))
    template = ExponentiatedGradient(estimator, constraint, tightest, validation=validation, **options)
    settings = template._search_settings()
    row_ids, fit_params = ids_among(validation, row_ids, fit_params or {}, estimator)
    arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
    model_seed = seed(template.random_state)
    learner = Learner(or_logistic(estimator), model_seed, fit_params, verbose=template.verbose)

    searched: dict[float, Solved] = {}
    with thread_limit(template.n_jobs), Progress(template.verbose, template.callback) as progress:
        setup, sample = template._set_up(arguments, learner, template._parity(), model_seed)
        task = setup.task
        driver = task.driver(settings)
        for tolerance in (tightest, *_middle_first(looser)):
            searched[tolerance] = driver.search(task.constraints.with_tolerance(tolerance), progress)
            if progress.stopped:
                break
        scored_sample = ScoredSample(sample, task.oracle.models)
    task.oracle.release_rows()

    statuses = {tolerance: solved.solution.status for tolerance, solved in searched.items()}
    if unfinished := [tolerance for tolerance in wanted if statuses.get(tolerance) != "converged"]:
        warn(f"The search did not converge for the tolerances {unfinished}, so their errors may be too high.")
    # Only the loosest point speaks for the whole curve; each model says its own.
    is_useful = beats_a_constant(float(task.constraints.errors(driver.plain_means)), constant_error(task.constraints))
    totals = task.measured.totals
    warn_if_constant(searched[max(searched)].solution.means[: totals.size], totals, is_useful)
    return Frontier(template, setup, driver, scored_sample, statuses, wanted)
