"""From the rows and a method to the delivered fit: what it is measured by, and what it is compared with."""

from dataclasses import dataclass, replace

from fairkernel.arrays import Array
from fairkernel.influence.margins import LeaveOneOutMargins, Margins, RawMargins
from fairkernel.influence.one_step import OneStep
from fairkernel.influence.outcome import Outcome
from fairkernel.influence.scores import Fit
from fairkernel.influence.trust_region import TrustRegion
from fairkernel.influence.utility import NO_LIMIT, UtilityLimit, cross_validated
from fairkernel.influence.validation import Measured, Validation
from fairkernel.linear.design import Design
from fairkernel.linear.newton import LogisticSettings


@dataclass(frozen=True)
class Problem:
    design: Design
    settings: LogisticSettings
    labels: Array  # (n,)
    weights: Array  # (n,): of every row, held out or not, class weights included
    validation: Validation
    can_overfit: bool  # whether the model is large enough to fit the measured rows' noise
    held_out_folds: Array | None  # a fold for each held-out row of the design, if there are any

    def first_margins(self) -> Margins:
        weights = self.weights
        if self.held_out_folds is not None:  # the rows stay where they are, without weight, so X is not copied
            weights = weights.copy()
            weights[self.validation.rows] = 0.0
        fit = Fit.first(self.design, self.settings, self.labels, weights)
        return LeaveOneOutMargins.first(fit, self.validation) if self.can_overfit else RawMargins(fit, self.validation)


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    measured_on: str


def reweigh(problem: Problem, method: OneStep | TrustRegion) -> Result:
    validation = problem.validation
    margins = problem.first_margins()
    measured_on = _measured_on(problem)
    if isinstance(method, OneStep):
        return Result(method.run(margins, validation), measured_on)
    start = Measured(validation, margins.values())
    if method.max_utility_loss is None:
        return Result(method.run(margins, validation, start, NO_LIMIT), measured_on)
    if problem.held_out_folds is None:
        # On the user's rows as they are, the search has its slack already: it fits a little of their noise.
        is_strict = validation.design is not problem.design and not problem.can_overfit
        limit = UtilityLimit.above(start, method.max_utility_loss, validation.total_cost, strict_loss=is_strict)
        return Result(method.run(margins, validation, start, limit), measured_on)

    # Holding rows out has a cost too, so the limit comes from the plain model that has them all.
    plain_fit = margins.fit.refit(problem.weights)
    plain = cross_validated(plain_fit, validation, problem.held_out_folds)
    limit = UtilityLimit.above(plain, method.max_utility_loss, validation.total_cost, strict_loss=False)
    outcome = method.run(margins, validation, start, limit)
    if limit.admits(outcome.measured) and plain.gap > max(outcome.measured.gap, method.tolerance):
        return Result(outcome, measured_on)
    status = "converged" if plain.gap <= method.tolerance else "utility_limit"
    outcome = replace(outcome, plain=plain, status=status, history=[])
    outcome.move_to(plain_fit, plain)
    return Result(outcome, "cross-validation")


def _measured_on(problem: Problem) -> str:
    if problem.validation.design is not problem.design or problem.held_out_folds is not None:
        return "holdout"
    return "leave-one-out" if problem.can_overfit else "training"
