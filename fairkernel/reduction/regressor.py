"""The reduction for regression, with a bound on each group's loss."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.linear_model import LinearRegression

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Target
from fairkernel.data.rows import Reading, RowArguments, read_rows
from fairkernel.fairness.capacity import effective_rows
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.parity import checked_confidence
from fairkernel.learners.folds import ids_among
from fairkernel.learners.learner import Learner
from fairkernel.learners.validation import Plan, Validation
from fairkernel.reduction.base import Reduction
from fairkernel.reduction.driver import Driver
from fairkernel.reduction.loss_task import Loss, LossTask, mean_prediction, target_of
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.result import FitResult
from fairkernel.reduction.search import Record
from fairkernel.support.arguments import choice, number, seed

_LOSSES: dict[str, Loss] = {
    "squared": lambda y, prediction: (y - prediction) ** 2,
    "absolute": lambda y, prediction: np.abs(y - prediction),
}


def _group_sizes(table: CellTable) -> Array:
    return effective_rows(table.totals, table.squares)


class ExponentiatedGradientRegressor(RegressorMixin, Reduction):
    """The least mean loss at which no group's mean loss is above `max_loss` (Agarwal, Dudik and Wu, 2019).

    `predict` is the weighted mean of `predictors_`. For a convex loss that is at least as good in every group as
    drawing one of them, and needs no chance. The parameters and attributes not listed here are those of
    `ExponentiatedGradient`.

    Parameters
    ----------
    estimator : regressor, optional
        Any whose `fit` takes `sample_weight`. Choose one that minimises `loss`. None is linear regression.
    max_loss : float
        The largest mean loss allowed in any group.
    loss : {"squared", "absolute"} or callable
        A function takes the targets and the predictions, and gives each row's loss.
    precision : float
        Relative to `max_loss`.

    Attributes
    ----------
    group_losses_ : array of shape (n_strata, n_groups)
        The mean loss in each group.
    violation_ : float
        The largest of `group_losses_`.
    violation_interval_ : (float, float)
        A 95% interval for it. It allows for the gain from averaging the models of several folds.
    """

    __module__ = "fairkernel"
    __metadata_request__score: ClassVar = {"sample_weight": True}

    predictors_: list[Any]
    status_: str
    error_: float
    violation_: float
    violation_interval_: tuple[float, float]
    group_losses_: Array
    measured_on_: str
    groups_: list[Any]
    strata_: list[Any]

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
        self.estimator = estimator
        self.max_loss = max_loss
        self.loss = loss
        self.method = method
        self.bound = bound
        self.learning_rate = learning_rate
        self.validation = validation
        self.max_iter = max_iter
        self.precision = precision
        self.callback = callback
        self.random_state = random_state
        self.verbose = verbose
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
        """As `ExponentiatedGradient.fit`, with a real number per row as `y`."""
        row_ids, fit_params = ids_among(self.validation, row_ids, fit_params, self.estimator)
        arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
        model_seed = seed(self.random_state)
        estimator = LinearRegression() if self.estimator is None else self.estimator
        self._fit(arguments, Learner(estimator, model_seed, fit_params, verbose=self.verbose), model_seed)
        return self

    def _fit(self, arguments: RowArguments, learner: Learner, model_seed: int) -> FitResult:
        settings = self._search_settings()
        max_loss = number("max_loss", self.max_loss, 0, ends="()")
        loss = self.loss if callable(self.loss) else _LOSSES[choice("loss", self.loss, _LOSSES)]
        confidence = checked_confidence(self.confidence)
        with Progress(self.verbose, self.callback) as progress:
            plan = self._plan(arguments, learner, model_seed)
            result = Driver(LossTask(learner, plan, loss, max_loss, confidence), settings).fit(progress)

        totals = plan.measured.totals[..., 0]
        self._record_columns(plan.rows.columns)
        self.groups_ = plan.rows.layout.groups
        self.strata_ = plan.rows.layout.strata
        self.measured_on_ = plan.measured_on
        self.predictors_ = [member.model for member in result.members]
        self.weights_ = np.array([member.weight for member in result.members])
        self.status_ = result.status
        self.error_ = result.error
        self.violation_ = result.violation
        self.violation_interval_ = result.violation_interval
        self.group_losses_ = np.where(totals > 0, result.means.reshape(totals.shape) * max_loss, np.nan)
        self.optimality_gap_ = result.optimality_gap
        self.bound_ = result.bound
        self.history_ = result.history
        self.n_iter_ = len(result.history)
        self.n_fits_ = len(result.fit_seconds)
        result.warn_unless_converged(self.max_iter, "The learner cannot bring every group's loss under max_loss.")
        return result

    def _plan(self, arguments: RowArguments, learner: Learner, model_seed: int) -> Plan:
        learner.require_refits()
        learner.require_weights()
        arguments = arguments._replace(sample_weight=learner.row_weights(arguments.sample_weight))
        rows = read_rows(arguments, Reading(weights_are=self.weights_are, target=Target.AMOUNTS))
        Constraints.bounded_loss(rows.table.totals[..., 0], 1.0).require_solvable()  # before any fit
        validation = Validation(
            self.validation,
            "validation",
            model_seed,
            has_ids=arguments.row_ids is not None,
            guaranteed=self.confidence is not None,
            of_losses=True,
        )
        return validation.plan(learner, rows, target_of, _group_sizes)

    def predict(self, X: Any) -> Array:
        """The weighted mean of the predictors, of shape (n_rows,)."""
        self._check_input(X)
        return mean_prediction(self.predictors_, self.weights_, X)
