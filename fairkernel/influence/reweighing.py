"""From the rows and a method to the delivered fit: what it is measured by, and what it is compared with."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from fairkernel.arrays import Array
from fairkernel.data.shards import Shards
from fairkernel.fairness.capacity import INTERVAL_LEVEL, LEVEL_ON_FITTED_ROWS
from fairkernel.influence.fit import Fit, Weighting
from fairkernel.influence.margins import LeaveOneOutMargins, Margins, RawMargins
from fairkernel.influence.one_step import OneStep
from fairkernel.influence.outcome import Outcome
from fairkernel.influence.trust_region import TrustRegion
from fairkernel.influence.utility import NO_LIMIT, UtilityLimit, cross_validated
from fairkernel.influence.validation import Validation
from fairkernel.linear.design import Design
from fairkernel.linear.newton import LogisticSettings


class Holdout(NamedTuple):
    """Its rows stay in the training designs, without weight, so X is not copied."""

    is_held: Shards[Array]
    folds: Shards[Array]  # each held-out row's fold, and a negative number for every other row


@dataclass(frozen=True)
class Problem:
    designs: Shards[Design]
    settings: LogisticSettings
    weighting: Weighting  # of every row, held out or not
    validation: Validation
    can_overfit: bool  # whether the model is large enough to fit the measured rows' noise
    holdout: Holdout | None

    def first_fit(self) -> Fit:
        weighting = self.weighting if self.holdout is None else self.weighting.without(self.holdout.is_held)
        return Fit.first(self.designs, self.settings, weighting)

    def margins_of(self, fit: Fit) -> Margins:
        return LeaveOneOutMargins.first(fit, self.validation) if self.can_overfit else RawMargins(fit, self.validation)


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    measured_on: str

    @property
    def interval_level(self) -> float:
        """Rows that were both trained on and measured flatter the gap, even with each left out of its own score."""
        return LEVEL_ON_FITTED_ROWS if self.measured_on in ("training", "leave-one-out") else INTERVAL_LEVEL


def reweigh(problem: Problem, method: OneStep | TrustRegion) -> Result:
    validation = problem.validation
    fit = problem.first_fit()
    measured_on = _measured_on(problem)
    if isinstance(method, OneStep):
        return Result(method.run(problem.margins_of(fit), validation), measured_on)
    margins = problem.margins_of(fit.polished())  # it sets the limit on the loss, and may be the model delivered
    start = validation.measure(margins.values())
    if method.max_utility_loss is None:
        return Result(method.run(margins, validation, start, NO_LIMIT), measured_on)
    if problem.holdout is None:
        # On the user's rows as they are, the search has its slack already: it fits a little of their noise.
        is_strict = validation.designs is not problem.designs and not problem.can_overfit
        limit = UtilityLimit.above(start, method.max_utility_loss, validation.total_cost, strict_loss=is_strict)
        return Result(method.run(margins, validation, start, limit), measured_on)

    # Holding rows out has a cost too, so the limit comes from the plain model that has them all.
    plain_fit = margins.fit.refit(problem.weighting)
    plain = cross_validated(plain_fit, validation, problem.holdout.folds)
    limit = UtilityLimit.above(plain, method.max_utility_loss, validation.total_cost, strict_loss=False)
    outcome = method.run(margins, validation, start, limit)
    if limit.admits(outcome.measured) and plain.gap > max(outcome.measured.gap, method.tolerance):
        return Result(outcome, measured_on)
    status = "converged" if plain.gap <= method.tolerance else "utility_limit"
    outcome = replace(outcome, plain=plain, status=status, history=[])
    outcome.move_to(plain_fit, plain)
    return Result(outcome, "cross-validation")


def _measured_on(problem: Problem) -> str:
    if problem.validation.designs is not problem.designs or problem.holdout is not None:
        return "holdout"
    return "leave-one-out" if problem.can_overfit else "training"
