"""Error against tolerance, from one shared pool of classifiers."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from fairkernel import plot
from fairkernel.arrays import Array
from fairkernel.data.columns import check_rows, numbers
from fairkernel.fairness.constant import beats_a_constant, warn_if_constant
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.notes import remark_on
from fairkernel.fairness.parity import constant_error
from fairkernel.learners.base import parity_of, row_arguments
from fairkernel.learners.copies import fresh_copy
from fairkernel.learners.folds import ids_among
from fairkernel.reduction.classifier import ExponentiatedGradient
from fairkernel.reduction.fitting import confident_solution, plain_means, searcher
from fairkernel.reduction.pool import Pool
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.results import classifier_attributes, warn_of_ending
from fairkernel.reduction.search import Record, Search, Settings, Solution
from fairkernel.reduction.single import best_single
from fairkernel.reduction.tidy import with_least_lottery
from fairkernel.reduction.training import Setup, learner_of, set_up, settings_of
from fairkernel.rules.lottery import ScoredSample
from fairkernel.support.arguments import number, seed
from fairkernel.support.errors import warn
from fairkernel.support.threads import thread_limit

_DEFAULT_TOLERANCES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2)


class Frontier:
    """`errors` and `violations` at each of `tolerances`, in the order given, for `n_fits` learner fits in all."""

    def __init__(
        self,
        template: ExponentiatedGradient,
        setup: Setup,
        pool: Pool,
        constraints: Constraints,
        settings: Settings,
        solved: dict[float, Solution],
        tolerances: list[float],
    ) -> None:
        self._settings = settings
        self._parity = setup.parity
        self._totals = setup.totals
        self._sample = ScoredSample(setup.sample, [model for answer in setup.oracle.answers for model in answer.models])
        self._shares = setup.shares
        self._plain_means = plain_means(pool, constraints)
        # Only the fitted learners are kept from the setup, which also holds the training rows.
        self._template, self._answers, self._known = template, setup.oracle.answers, setup.attributes
        self._pool, self._constraints, self._solved = pool, constraints, solved
        self.n_fits, self.measured_on = setup.n_fits, setup.attributes["measured_on_"]
        self.tolerances = np.array(tolerances)
        solutions = [self._mix(tolerance)[0] for tolerance in tolerances]
        self.errors = np.array([solution.error for solution in solutions]) * self._parity.cost_scale
        self.violations = np.array([solution.violation for solution in solutions])

    def _mix(self, tolerance: float) -> tuple[Solution, Constraints]:
        # Between the points that were solved, the error may be off by a little more.
        settings = replace(self._settings, precision=3 * self._settings.precision)
        solution, constraints = confident_solution(
            replace(self._constraints, tolerance=tolerance),
            self._parity.confidence,
            lambda: self._plain_means,
            lambda tightened: Search(self._pool, tightened, settings).mix(),
        )
        if (own := self._solved.get(tolerance)) is not None:
            solution = replace(solution, status=own.status)
        if self._template.randomized:
            return with_least_lottery(solution, self._pool, constraints, self._settings.precision), constraints
        return best_single(self._pool, constraints, solution), constraints

    def model(self, tolerance: float) -> ExponentiatedGradient:
        """A fitted model for any tolerance, with no further fit."""
        solution, constraints = self._mix(number("tolerance", tolerance, 0))
        solution = replace(solution, history=self._history(constraints))
        model = copy.copy(self._template)
        model.set_params(estimator=fresh_copy(model.estimator), tolerance=tolerance)
        fitted = classifier_attributes(solution, self._answers, self._shares, constraints, self._parity)
        fitted |= self._sample.attributes(fitted["predictors_"], fitted["weights_"], constraints, self._known["seed_"])
        model._set_fitted(self._known | fitted | {"n_fits_": self.n_fits})
        if solution.status == "max_iter" and tolerance not in self._solved:
            warn(f"The error at tolerance {tolerance:g} may be {model.gap_:.3g} above the best. Add it to tolerances.")
        else:
            warn_of_ending(model, False, "Raise the tolerance.")
        remark_on(solution.means, self._plain_means, constraints, self._totals)
        return model

    def _history(self, constraints: Constraints) -> list[Record]:
        """The best mixture at this tolerance after each of the fits that all tolerances share."""
        pool = Pool(constraints)
        search = Search(pool, constraints, self._settings)
        calls = np.array([call for call, _ in self._pool.sources])
        history = []
        for call, multipliers in enumerate(self._pool.queries):
            sums = self._pool.means[calls == call].reshape(-1, *constraints.totals.shape) * constraints.totals
            best, costs = pool.ask(partial(_recalled, sums), constraints, multipliers)
            history.append(search.mix(np.array([best])).record(call, multipliers, costs))
        return history

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve with matplotlib and return the axes."""
        return plot.frontier(self, ax=ax)


def _recalled(sums: Array, costs: Array) -> Array:
    return sums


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

    `options` are those of `ExponentiatedGradient`, except `tolerance`, `ratio` and `method`.
    """
    rows = row_arguments(X, y, sensitive_features, sample_weight, control_features)
    rows["row_ids"], fit_params = ids_among(validation, row_ids, fit_params or {}, estimator)
    check_rows(tolerances=tolerances)
    if fixed := options.keys() & {"tolerance", "ratio", "method"}:
        raise TypeError(f"frontier varies the tolerance with the pooled method, so it takes no {fixed.pop()}.")
    wanted = [number("tolerances", value, 0) for value in numbers(tolerances, "tolerances").tolist()]
    tightest, *looser = sorted(set(wanted))
    template = ExponentiatedGradient(estimator, constraint, tightest, validation=validation, **options)
    parity, settings, solved = parity_of(template), settings_of(template), {}
    with (
        thread_limit(template.n_jobs),
        closing(Progress(template.verbose, template.callback)) as progress,
    ):
        model_seed = seed(template.random_state)
        setup = set_up(template, parity, rows, learner_of(template, fit_params, model_seed), model_seed)
        progress.error_scale = setup.parity.cost_scale
        constraints = setup.parity.constraints(setup.layout, setup.totals, setup.squares)
        settings = replace(settings, precision=setup.parity.solver_precision(settings.precision, constraints))
        pool = Pool(constraints)
        pilot = cache(partial(setup.oracle.plain_means, constraints.unit_costs))
        for tolerance in (tightest, *_middle_first(looser)):
            solve = searcher(pool, setup.oracle, settings, progress)
            own = replace(constraints, tolerance=tolerance)
            solved[tolerance], _ = confident_solution(own, parity.confidence, pilot, solve)
            if progress.stopped:
                break
    if unfinished := [
        tolerance for tolerance in wanted if tolerance not in solved or solved[tolerance].status != "converged"
    ]:
        warn(f"The search did not converge for the tolerances {unfinished}, so their errors may be too high.")
    # Only the loosest point speaks for the whole curve; each model says its own.
    is_useful = beats_a_constant(float(constraints.errors(pool.means).min()), constant_error(constraints))
    warn_if_constant(solved[max(solved)].means[: setup.totals.size], setup.totals, is_useful)
    return Frontier(template, setup, pool, constraints, settings, solved, wanted)
