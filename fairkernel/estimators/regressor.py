"""The reduction for regression, with a bound on each group's loss."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.linear_model import LinearRegression

from fairkernel.arrays import Array
from fairkernel.core.arguments import choice, number, seed
from fairkernel.core.cells import read_cells
from fairkernel.core.columns import check_rows, numbers
from fairkernel.core.fitted_columns import describe_columns
from fairkernel.estimators.base import Estimator, row_arguments, settings_of
from fairkernel.estimators.folds import optimism, plan_validation
from fairkernel.estimators.results import solution_attributes, warn_of_ending
from fairkernel.learners.learner import Learner, Part
from fairkernel.reduction.constraints import Constraints
from fairkernel.reduction.pool import Pool
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.solver import ROUNDING, Record, Search

Loss = Callable[[Array, Array], Array]

_LOSSES: dict[str, Loss] = {
    "squared": lambda y, guess: (y - guess) ** 2,
    "absolute": lambda y, guess: np.abs(y - guess),
}
_FLATTERY = 1.15  # held-out loss over training loss


def _predictions(model: Any, X: Any) -> Array:
    return numbers(model.predict(X), "the learner's prediction")


@dataclass
class _Fold:
    learner: Learner
    part: Part
    target: Array
    measured_target: Array
    models: list[Any] = field(default_factory=list)  # one per call of the oracle
    trial: Any = None  # the unweighted fit, where it was made ahead
    fit_seconds: list[float] = field(default_factory=list)

    def fit(self, group_weights: Array) -> Any:
        if self.trial is not None and np.ptp(group_weights) == 0:
            return self.trial
        cells = self.part.cells
        weights = cells.expand(np.repeat(group_weights[..., None], 2, axis=-1))
        started = time.perf_counter()
        model = self.learner.fit_last(self.part, self.target, weights * (cells.totals.sum() / weights.sum()))
        self.fit_seconds.append(time.perf_counter() - started)
        return model

    def loss_sums(self, loss: Loss, predictions: Array) -> Array:
        return self.part.measured_cells.sums(np.asarray(loss(self.measured_target, predictions), float))[..., 0]


class ExponentiatedGradientRegressor(RegressorMixin, Estimator):
    """The least mean loss at which no group's mean loss is above `max_loss` (Agarwal, Dudik and Wu, 2019).

    `loss` is "squared", "absolute" or a function of (y, prediction) per row; choose a learner that minimises it.
    None as `estimator` is linear regression. `predict` is the weighted mean of `predictors_`, which for a convex
    loss is at least as good in every group as drawing one of them, and needs no chance.

    The other parameters and attributes are those of `ExponentiatedGradient`. `violation_` is the largest of
    `group_losses_` (strata by groups), and `precision` is relative to `max_loss`.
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
    ) -> None:
        self.estimator, self.max_loss, self.loss = estimator, max_loss, loss
        self.method, self.bound, self.learning_rate = method, bound, learning_rate
        self.validation, self.max_iter, self.precision = validation, max_iter, precision
        self.callback, self.random_state, self.verbose = callback, random_state, verbose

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
        return np.asarray(
            sum(weight * _predictions(model, X) for model, weight in zip(self.predictors_, self.weights_, strict=True))
        )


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
    n_rows, X = check_rows(**rows), rows["X"]
    cells = read_cells(
        np.zeros(n_rows, np.int8), rows["sensitive_features"], rows["control_features"], rows["sample_weight"]
    )
    target = numbers(rows["y"], "y")
    Constraints.bounded_loss(cells.totals[..., 0], 1.0)  # refuse too many groups before any fit

    def prepare(train: Array | None, measured: Array | None) -> _Fold:
        own, other = (target if some is None else target[some] for some in (train, measured))
        return _Fold(learner, learner.part(X, cells, target, train, measured), own, other)

    def is_flattered(fold: _Fold, train: Array, held: Array) -> bool:
        fold.trial = fold.fit(np.ones(cells.layout.shape))
        losses = np.asarray(loss(target, _predictions(learner.whole(fold.part.front, fold.trial), X)))
        seen, unseen, noise = optimism(losses, cells, train, held)
        return unseen - seen > 2.5 * noise and unseen > _FLATTERY * seen

    plan = plan_validation(model.validation, X, cells, model_seed, prepare, is_flattered, lambda n_folds: n_folds)
    folds, totals = plan.fitters, plan.measured.totals[..., 0]

    def oracle(group_weights: Array) -> Array:
        for fold in folds:
            fold.models.append(fold.fit(np.maximum(group_weights, 1e-9)))
        sums = [fold.loss_sums(loss, _predictions(fold.models[-1], fold.part.measured_X)) for fold in folds]
        return np.asarray(np.sum(sums, axis=0) / limit)

    constraints = Constraints.bounded_loss(totals, 1.0)  # in units of the limit
    with closing(Progress(model.verbose, model.callback, limit, limit)) as progress:
        solution = Search(Pool(constraints), constraints, settings).run(oracle, progress)
    calls = [call for call, _ in solution.members]
    means = sum(
        fold.loss_sums(
            loss,
            np.einsum(
                "k,kn->n", solution.weights, [_predictions(fold.models[call], fold.part.measured_X) for call in calls]
            ),
        )
        for fold in folds
    ) / np.where(totals > 0, totals * limit, 1.0)
    met = constraints.worst_excess(means.ravel()) <= ROUNDING
    status = solution.status if solution.status == "max_iter" else "converged" if met else "infeasible"
    solution = replace(
        solution, status=status, error=float(constraints.errors(means.ravel())), violation=float(means.max())
    )
    fit_seconds = [seconds for fold in (*plan.spares, *folds) for seconds in fold.fit_seconds]
    model._set_fitted(
        describe_columns(X)
        | solution_attributes(solution, limit, limit)
        | {
            "predictors_": [learner.whole(fold.part.front, fold.models[call]) for call in calls for fold in folds],
            "weights_": np.repeat(solution.weights / len(folds), len(folds)),
            "group_losses_": np.where(totals > 0, means * limit, np.nan),
            "groups_": cells.layout.groups,
            "strata_": cells.layout.strata,
            "measured_on_": plan.measured_on,
            "n_fits_": len(fit_seconds),
        }
    )
    warn_of_ending(model, progress.stopped, "The learner cannot bring every group's loss under max_loss.")
    return fit_seconds
