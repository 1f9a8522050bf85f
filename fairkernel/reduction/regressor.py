"""The reduction for regression: a bound on each group's loss, or on the gaps between their mean predictions."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.linear_model import LinearRegression

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Target
from fairkernel.data.per_row import map_rows
from fairkernel.data.rows import Reading, RowArguments, Rows, read_rows
from fairkernel.fairness.capacity import Fitting, effective_rows
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.mean_parity import MeanParity
from fairkernel.fairness.parity import checked_confidence
from fairkernel.learners.folds import ids_among
from fairkernel.learners.learner import Learner
from fairkernel.learners.r_squared import r_squared
from fairkernel.learners.validation import Plan, Validation
from fairkernel.reduction.base import Reduction
from fairkernel.reduction.driver import Driver
from fairkernel.reduction.loss_task import Loss, LossTask, mean_prediction, target_of
from fairkernel.reduction.mean_parity.search import MeanParitySearch
from fairkernel.reduction.progress import Progress
from fairkernel.reduction.result import FitResult
from fairkernel.reduction.search import Record
from fairkernel.support.arguments import choice, number, seed

_LOSSES: dict[str, Loss] = {
    "squared": lambda y, prediction: (y - prediction) ** 2,
    "absolute": lambda y, prediction: np.abs(y - prediction),
}
_OWN_SETTINGS = {
    "bounded_group_loss": ("max_loss", "method", "bound", "learning_rate"),
    "mean_score_parity": ("tolerance", "compare", "intersectional"),
}


class _Fitted(NamedTuple):
    plan: Plan
    result: FitResult
    group_losses: Array  # (n_cells,)
    group_means: Array | None = None


def _by_group(cell_values: Array, table: CellTable) -> Array:
    """(n_strata, n_groups), with NaN for a group that has no measured rows."""
    totals = table.totals[..., 0]
    return np.where(totals > 0, cell_values.reshape(totals.shape), np.nan)


def _group_sizes(table: CellTable) -> Array:
    return effective_rows(table.totals, table.squares)


class ExponentiatedGradientRegressor(RegressorMixin, Reduction):
    """A regressor with a bound on each group's loss, or on the gap between the groups' mean predictions.

    `predict` is the weighted mean of `predictors_`, so it needs neither the groups nor any chance. The parameters and
    attributes not listed here are those of `ExponentiatedGradient`.

    Parameters
    ----------
    estimator : regressor, optional
        None is linear regression. Under "bounded_group_loss" its `fit` must take `sample_weight`, and it should
        minimise `loss`.
    max_loss : float
        For "bounded_group_loss": the largest mean loss allowed in any group.
    constraint : {"bounded_group_loss", "mean_score_parity"}
        The first gives the least mean loss within `max_loss` (Agarwal, Dudik and Wu, 2019). The second changes the
        learner's own predictions least, in mean square, while it brings the groups' means within `tolerance`.
    tolerance : float
        For "mean_score_parity": the largest gap allowed between mean predictions, in the units of y.
    compare : {"pairwise", "overall"}
        For "mean_score_parity": whether a group is compared with every other, or with everyone.
    intersectional : bool
        For "mean_score_parity": False compares the groups of each column of `sensitive_features` separately.
    loss : {"squared", "absolute"} or callable
        What `error_` and `group_losses_` measure. A function takes the targets and the predictions, and gives each
        row's loss.
    method, bound, learning_rate
        For "bounded_group_loss" only.
    precision : float
        Relative to `max_loss`, or under "mean_score_parity" to the mean squared error.

    Attributes
    ----------
    group_losses_ : array of shape (n_strata, n_groups)
        The mean loss in each group.
    group_means_ : array of shape (n_strata, n_groups), or None
        Under "mean_score_parity", the mean prediction in each group.
    violation_ : float
        The largest of `group_losses_`, or the largest gap between mean predictions.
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
    group_means_: Array | None
    measured_on_: str
    groups_: list[Any]
    strata_: list[Any]

    def __init__(
        self,
        estimator: Any = None,
        max_loss: float | None = None,
        *,
        constraint: str = "bounded_group_loss",
        tolerance: float | None = None,
        compare: str = "pairwise",
        intersectional: bool = True,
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
        self.constraint = constraint
        self.tolerance = tolerance
        self.compare = compare
        self.intersectional = intersectional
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
        fit = self._fit_mean_parity if self._checked_constraint() == "mean_score_parity" else self._fit_bounded_loss
        with Progress(self.verbose, self.callback) as progress:
            plan, result, group_losses, group_means = fit(arguments, learner, model_seed, progress)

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
        self.group_losses_ = _by_group(group_losses, plan.measured)
        self.group_means_ = None if group_means is None else _by_group(group_means, plan.measured)
        self.optimality_gap_ = result.optimality_gap
        self.bound_ = result.bound
        self.history_ = result.history
        self.n_iter_ = len(result.history)
        self.n_fits_ = len(result.fit_seconds)
        result.warn_unless_converged(self.max_iter, "The learner cannot bring every group's loss under max_loss.")
        return result

    def _checked_constraint(self) -> str:
        """A setting of the other constraint would be ignored, so it is refused."""
        constraint = choice("constraint", self.constraint, _OWN_SETTINGS)
        defaults = ExponentiatedGradientRegressor._default_settings()
        for owner, names in _OWN_SETTINGS.items():
            for name in names:
                if owner != constraint and not np.array_equal(getattr(self, name), defaults[name]):
                    raise ValueError(
                        f"{name} is a setting of constraint={owner!r}, and the constraint is {constraint!r}, "
                        f"whose limit is {_OWN_SETTINGS[constraint][0]}. Drop {name}, or change the constraint."
                    )
        return constraint

    def _checked_loss(self) -> Loss:
        return self.loss if callable(self.loss) else _LOSSES[choice("loss", self.loss, _LOSSES)]

    def _fit_bounded_loss(self, arguments: RowArguments, learner: Learner, seed: int, progress: Progress) -> _Fitted:
        settings = self._search_settings()
        max_loss = number("max_loss", self.max_loss, 0, ends="()")
        loss = self._checked_loss()
        confidence = checked_confidence(self.confidence)
        learner.require_refits()
        learner.require_weights()
        rows = self._rows(arguments, learner)
        Constraints.bounded_loss(rows.table.totals[..., 0], 1.0).require_solvable()  # before any fit
        plan = self._validation(arguments, seed, Fitting.MIXTURE).plan(learner, rows, target_of, _group_sizes)
        result = Driver(LossTask(learner, plan, loss, max_loss, confidence), settings).fit(progress)
        return _Fitted(plan, result, result.means * max_loss)

    def _fit_mean_parity(self, arguments: RowArguments, learner: Learner, seed: int, progress: Progress) -> _Fitted:
        settings = self._search_settings()
        parity = MeanParity.checked(self.tolerance, self.compare, self.intersectional)
        loss = self._checked_loss()
        confidence = checked_confidence(self.confidence)
        learner.require_refits()
        rows = self._rows(arguments, learner)
        parity.screen(rows.table)
        fitting = Fitting.PLAIN if confidence is None else Fitting.MIXTURE  # held-out rows need smaller margins
        plan = self._validation(arguments, seed, fitting).plan(learner, rows, target_of, parity.rate_sizes)
        search = MeanParitySearch(learner, plan, parity, loss, settings, progress)
        result, group_losses = search.fit(confidence)
        return _Fitted(plan, result, group_losses, result.means)

    def _rows(self, arguments: RowArguments, learner: Learner) -> Rows:
        arguments = arguments._replace(sample_weight=learner.row_weights(arguments.sample_weight))
        return read_rows(arguments, Reading(weights_are=self.weights_are, target=Target.AMOUNTS))

    def _validation(self, arguments: RowArguments, seed: int, fitting: Fitting) -> Validation:
        return Validation(
            self.validation,
            "validation",
            seed,
            has_ids=arguments.row_ids is not None,
            fitting=fitting,
            guaranteed=self.confidence is not None,
        )

    def predict(self, X: Any) -> Any:
        """The weighted mean of the predictors, of shape (n_rows,). Dask collections give a lazy result."""
        return map_rows(self._ready_for(X)._predict, {"X": X})

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        return r_squared(y, self.predict(X), sample_weight)

    def _predict(self, X: Any) -> Array:
        return mean_prediction(self.predictors_, self.weights_, X)
