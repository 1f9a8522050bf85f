"""The reduction for regression, with a bound on each group's loss."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.linear_model import LinearRegression

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells, read_cells
from fairkernel.data.columns import check_rows, numbers
from fairkernel.data.fitted_columns import describe_columns
from fairkernel.fairness.capacity import effective_rows
from fairkernel.fairness.confidence import solve_with_margins
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.estimates import skewed_mean_bounds
from fairkernel.fairness.parity import checked_confidence
from fairkernel.fairness.screening import name_unmeasured_groups
from fairkernel.learners.base import Estimator, row_arguments
from fairkernel.learners.folds import ids_among
from fairkernel.learners.learner import Learner, Part
from fairkernel.learners.validation import Validation
from fairkernel.reduction.fitting import searcher
from fairkernel.reduction.pool import Pool
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.results import solution_attributes, warn_of_ending
from fairkernel.reduction.search import ROUNDING, Record, Solution
from fairkernel.reduction.training import settings_of
from fairkernel.support.arguments import choice, number, seed

Loss = Callable[[Array, Array], Array]

_LOSSES: dict[str, Loss] = {
    "squared": lambda y, guess: (y - guess) ** 2,
    "absolute": lambda y, guess: np.abs(y - guess),
}
_INTERVAL_LEVEL = 0.95
_LEAST_WEIGHT = 1e-9  # some learners refuse rows without any


def _predictions(model: Any, X: Any) -> Array:
    return numbers(model.predict(X), "the learner's prediction")


def _mean_prediction(models: list[Any], weights: Array, X: Any) -> Array:
    return np.asarray(sum(weight * _predictions(model, X) for model, weight in zip(models, weights, strict=True)))


@dataclass
class _Fold:
    learner: Learner
    part: Part
    target: Array
    measured_target: Array
    models: list[Any] = field(default_factory=list)  # one per call of the oracle
    fit_seconds: list[float] = field(default_factory=list)

    def fit(self, group_weights: Array) -> Any:
        cells = self.part.cells
        weights = cells.expand(np.repeat(group_weights[..., None], 2, axis=-1))
        started = time.perf_counter()
        model = self.learner.fit_last(self.part, self.target, weights * (cells.totals.sum() / weights.sum()))
        self.fit_seconds.append(time.perf_counter() - started)
        return model

    def mixed_predictions(self, solution: Solution, X: Any) -> Array:
        members = zip(solution.members, solution.weights, strict=True)
        return np.asarray(sum(weight * _predictions(self.models[call], X) for (call, _), weight in members))

    def loss_sums(self, loss: Loss, predictions: Array) -> Array:
        return self.part.measured_cells.sums(np.asarray(loss(self.measured_target, predictions), float))[..., 0]


class _GroupLosses(NamedTuple):
    """For each group that has rows, in units of `max_loss`."""

    means: Array
    variances: Array
    sizes: Array

    @classmethod
    def of(cls, losses: Array, cells: Cells) -> "_GroupLosses":
        present = cells.totals > 0
        means = cells.sums(losses)[present] / cells.totals[present]
        variances = np.maximum(cells.sums(losses**2)[present] / cells.totals[present] - means**2, 0)
        return cls(means, variances, effective_rows(cells.totals, cells.squares))


class _Evaluated(NamedTuple):
    solution: Solution
    losses: _GroupLosses

    @property
    def means(self) -> Array:
        return self.solution.means


class ExponentiatedGradientRegressor(RegressorMixin, Estimator):
    """The least mean loss at which no group's mean loss is above `max_loss` (Agarwal, Dudik and Wu, 2019).

    `loss` is "squared", "absolute" or a function of (y, prediction) per row; choose a learner that minimises it.
    None as `estimator` is linear regression. `predict` is the weighted mean of `predictors_`, which for a convex
    loss is at least as good in every group as drawing one of them, and needs no chance.

    The other parameters and attributes are those of `ExponentiatedGradient`. `violation_` is the largest of
    `group_losses_` (strata by groups), and `precision` is relative to `max_loss`. With several folds their models are
    averaged, which can only lower a convex loss: `violation_interval_` allows for that.
    """

    __module__ = "fairkernel"
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        estimator: Any = None,
        max_loss: float | None = None,
        *,
        loss: str | Loss = "squared",
        method: str = "pooled",
        bound: float | str = "auto",
        learning_rate: float | str = "auto",
        validation: Any = "auto",
        max_iter: int = 150,
        precision: float = 1e-3,
        callback: Callable[[Record], Any] | None = None,
        random_state: int | None = 0,
        verbose: int = 0,
        confidence: float | None = None,
        weights_are: str = "auto",
    ) -> None:
        self.estimator, self.max_loss, self.loss = estimator, max_loss, loss
        self.method, self.bound, self.learning_rate = method, bound, learning_rate
        self.validation, self.max_iter, self.precision = validation, max_iter, precision
        self.callback, self.random_state, self.verbose = callback, random_state, verbose
        self.confidence = confidence
        self.weights_are = weights_are

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
        row_ids: Any = None,
        **fit_params: Any,
    ) -> "ExponentiatedGradientRegressor":
        """`sensitive_features` is required, and rows with the same `row_ids` stay in one fold.

        Other keywords go to the learner's `fit`.
        """
        row_ids, fit_params = ids_among(self.validation, row_ids, fit_params, self.estimator)
        rows = row_arguments(X, y, sensitive_features, sample_weight, control_features) | {"row_ids": row_ids}
        model_seed = seed(self.random_state)
        estimator = LinearRegression() if self.estimator is None else self.estimator
        fit_regression(self, rows, Learner(estimator, model_seed, fit_params, verbose=self.verbose), model_seed)
        return self

    def predict(self, X: Any) -> Array:
        """The weighted mean of the predictors."""
        self._check_input(X)
        return _mean_prediction(self.predictors_, self.weights_, X)


def fit_regression(
    model: ExponentiatedGradientRegressor,
    rows: dict[str, Any],
    learner: Learner,
    model_seed: int,
) -> list[float]:
    """Fit the model in place, and return how long each of the learner's fits took."""
    settings = settings_of(model)
    limit = number("max_loss", model.max_loss, 0, ends="()")
    loss = model.loss if callable(model.loss) else _LOSSES[choice("loss", model.loss, _LOSSES)]
    learner.require_refits()
    learner.require_weights()
    rows = rows | {"sample_weight": learner.row_weights(rows["sample_weight"])}
    if rows["y"] is None:
        raise ValueError("This call requires y to be passed, but the target y is None.")
    level = checked_confidence(model.confidence)
    row_ids = rows.pop("row_ids")
    X = rows["X"]
    no_labels = np.zeros(check_rows(**rows), np.int8)
    cells = read_cells(
        no_labels,
        rows["sensitive_features"],
        rows["control_features"],
        rows["sample_weight"],
        weights_are=model.weights_are,
    )
    target = numbers(rows["y"], "y")
    Constraints.bounded_loss(cells.totals[..., 0], 1.0)  # refuse too many groups before any fit
    validation = Validation(model.validation, "validation", model_seed, row_ids, guaranteed=level is not None)
    plan = validation.plan(
        learner, X, cells, target, lambda cells: effective_rows(cells.totals, cells.squares), is_regression=True
    )
    measured = plan.measured
    name_unmeasured_groups(cells, measured)
    targets = [(target[train], target[test]) for train, test in plan.folds] or [(target, target)]
    folds = [_Fold(learner, part, *own) for part, own in zip(plan.parts, targets, strict=True)]
    totals = measured.totals[..., 0]

    def oracle(group_weights: Array) -> Array:
        for fold in folds:
            fold.models.append(fold.fit(np.maximum(group_weights, _LEAST_WEIGHT)))
        sums = [fold.loss_sums(loss, _predictions(fold.models[-1], fold.part.measured_X)) for fold in folds]
        return np.asarray(np.sum(sums, axis=0) / limit)

    def solve(tightened: Constraints) -> _Evaluated:
        """The search mixes the members' losses. Their mean prediction, which is delivered, may do better."""
        solution = search(tightened)
        losses = [loss(fold.measured_target, fold.mixed_predictions(solution, fold.part.measured_X)) for fold in folds]
        found = _GroupLosses.of(np.concatenate(losses) / limit, measured)
        means = np.zeros(totals.size)
        means[totals.ravel() > 0] = found.means
        status = solution.status
        if status != "max_iter":
            status = "converged" if tightened.worst_excess(means) <= ROUNDING else "infeasible"
        error = float(constraints.errors(means))
        return _Evaluated(
            replace(solution, status=status, means=means, error=error, violation=float(means.max())), found
        )

    def margins_for(result: _Evaluated) -> Array:
        if level is None:
            return np.zeros(len(constraints))
        highest = skewed_mean_bounds(*result.losses, level, two_sided=False).high
        return np.asarray(np.minimum(highest - result.losses.means, 1.0))

    constraints = Constraints.bounded_loss(totals, 1.0)  # in units of the limit
    with closing(Progress(model.verbose, model.callback, limit, limit)) as progress:
        search = searcher(Pool(constraints), oracle, settings, progress)
        (solution, losses), _ = solve_with_margins(constraints, np.zeros(len(constraints)), margins_for, solve)
    predictors = [learner.whole(fold.part.front, fold.models[call]) for call, _ in solution.members for fold in folds]
    weights = np.outer(solution.weights, plan.shares).ravel()
    low, high = skewed_mean_bounds(*losses, _INTERVAL_LEVEL)
    if len(folds) > 1:  # the folds' mean is no better than it looks on the rows that most of them have seen
        seen = loss(target, _mean_prediction(predictors, weights, X)) / limit
        low = np.minimum(low.max(), skewed_mean_bounds(*_GroupLosses.of(seen, plan.cells), _INTERVAL_LEVEL).low)
    fit_seconds = [seconds for fold in folds for seconds in fold.fit_seconds]
    model._set_fitted(
        describe_columns(X)
        | solution_attributes(solution, limit, limit)
        | {
            "predictors_": predictors,
            "weights_": weights,
            "group_losses_": np.where(totals > 0, solution.means.reshape(totals.shape) * limit, np.nan),
            "violation_interval_": (float(low.max()) * limit, float(high.max()) * limit),
            "groups_": cells.layout.groups,
            "strata_": cells.layout.strata,
            "measured_on_": plan.measured_on,
            "n_fits_": len(fit_seconds),
        }
    )
    warn_of_ending(model, progress.stopped, "The learner cannot bring every group's loss under max_loss.")
    return fit_seconds
