"""Influence reweighing."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import is_dask
from fairkernel.data.features import rows_for
from fairkernel.data.per_row import map_rows
from fairkernel.data.rows import Reading, RowArguments
from fairkernel.fairness.criteria import ERROR, MEAN_SCORE, rates_of
from fairkernel.fairness.notes import remark_on
from fairkernel.influence.fit import weights_of
from fairkernel.influence.given_rows import read_validation_data
from fairkernel.influence.last_layer import LastLayer
from fairkernel.influence.measured_rows import Measuring, Setup
from fairkernel.influence.one_step import OneStep
from fairkernel.influence.outcome import HistoryEntry, Outcome
from fairkernel.influence.people import with_people_kept
from fairkernel.influence.reweighing import Problem, reweigh
from fairkernel.influence.trust_region import TrustRegion
from fairkernel.learners.base import TWO_COLUMNS, Classifier, or_logistic
from fairkernel.learners.binary import BinaryLearner, is_bare_logistic, sorted_classes
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import read_for
from fairkernel.support.arguments import number, seed, whole_number
from fairkernel.support.errors import warn
from fairkernel.support.stored import State
from fairkernel.support.threads import serial_blas, thread_limit

_ENDINGS = {
    "utility_limit": "More would raise the validation loss or error; raise max_utility_loss or set it to None.",
    "stalled": "No further removal of weight narrowed it on the validation rows.",
    "max_iter": "It reached max_iter.",
    "infeasible": "No weights meet beta and gamma, so none were changed. Relax them, or set alpha.",
}


class InfluenceReweigher(Classifier):
    """Lowers the weights of the training rows that make a logistic model unfair (Li and Liu, 2022).

    It decides yes or no. Of several classes, `pos_label` sets one against the rest, which `predict` calls "not a" for
    the class "a", or for numbers -1 (lower, if a class is negative). For all classes at once, use `FairPostprocessor`
    or `ExponentiatedGradient`.

    With the logistic learner, `fit` takes Dask collections. The four attributes with an entry per row are then lazy
    Dask arrays, partitioned as X is. A pickle leaves them out, and has None in their place.

    Parameters
    ----------
    estimator : classifier, optional
        None or an L2 `LogisticRegression`; an `MLPClassifier`, whose last layer is refitted; or a Pipeline that ends
        in one of them.
    constraint : str or list of str
        "equal_opportunity", "demographic_parity", "equalized_odds", "false_positive_rate_parity", or several.
        Groups are compared pairwise.
    tolerance : float
        The gap in validation decisions at which to stop.
    max_utility_loss : float or None
        How far the mean log-loss and the error rate may rise above those of the plain model trained on all the rows,
        beyond a negligible 0.002 and 0.001. None sets no limit.
    beta, gamma : float, optional
        The paper's one step, in place of the two above. The fairness loss must fall to `beta` of its value, and the
        log-loss by `gamma` of the most it could. Either is 0 if left out.
    alpha : float, optional
        For the one step: where no weights could remove the fairness loss, at most this share of the weight is
        removed to lower it.
    random_state : int or None
        Seeds the holdout and an unseeded learner.
    validation_fraction : float or "auto"
        The share of rows held out when `fit` gets no `validation_data`. "auto" trains and measures on all rows where
        that can be done without bias, and otherwise holds out a quarter.
    max_iter : int
        The most steps tried. Each is at most one refit.
    pos_label : label, optional
        The label that counts as selected. Needed unless the labels are 0/1, -1/1 or booleans.
    n_jobs : int, optional
        The most threads that the kernels use.
    weights_are : {"auto", "frequencies", "sampling"}
        "frequencies" if `sample_weight` counts observed rows, which narrows the interval.

    Attributes
    ----------
    estimator_ : classifier
        An ordinary fitted model, with calibrated probabilities.
    sample_weight_ : array of shape (n_rows,)
        Fitting the estimator with these gives the decisions of `estimator_`.
    log_odds_scale_ : float
        The factor by which that fit's log-odds were calibrated; 1 for the one step.
    validation_mask_ : bool array of shape (n_rows,)
        The rows held out. They have weight 0, unless the plain model was delivered.
    fairness_influence_, utility_influence_ : arrays of shape (n_rows,)
        The predicted change, on removing each row from the plain model, in its widest gap and its summed validation
        log-loss.
    status_ : str
        "converged", "utility_limit", "stalled" or "max_iter"; for the one step, "converged" or "infeasible".
    error_, violation_ : float
        The error rate and the largest gap in decisions, on the rows named by `measured_on_`.
    violation_interval_ : (float, float)
        A 95% interval for the largest gap in the population.
    measured_on_ : str
        "training", "leave-one-out", "holdout" or "cross-validation".
    history_ : list of dict
        The fairness `gap`, `log_loss` and total `weight` of the plain model and after each step kept.
    n_iter_ : int
        The length of `history_`.
    """

    __module__ = "fairkernel"
    __metadata_request__fit: ClassVar = {"validation_data": True}

    estimator_: Any
    sample_weight_: Any
    log_odds_scale_: float
    validation_mask_: Any
    fairness_influence_: Any
    utility_influence_: Any
    status_: str
    error_: float
    violation_: float
    violation_interval_: tuple[float, float]
    measured_on_: str
    history_: list[HistoryEntry]
    n_iter_: int

    def __init__(
        self,
        estimator: Any = None,
        constraint: str | Sequence[str] = "equal_opportunity",
        tolerance: float = 0.01,
        max_utility_loss: float | None = 0.0,
        beta: float | None = None,
        gamma: float | None = None,
        alpha: float | None = None,
        random_state: int | None = 0,
        *,
        validation_fraction: float | str = "auto",
        max_iter: int = 60,
        pos_label: Any = None,
        n_jobs: int | None = None,
        weights_are: str = "auto",
    ) -> None:
        self.estimator = estimator
        self.constraint = constraint
        self.tolerance = tolerance
        self.max_utility_loss = max_utility_loss
        self.beta = beta
        self.gamma = gamma
        self.alpha = alpha
        self.random_state = random_state
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.weights_are = weights_are

    def _method(self) -> OneStep | TrustRegion:
        if self.beta is None and self.gamma is None:
            if self.alpha is not None:
                raise ValueError("alpha belongs to the paper's one step, so it needs beta or gamma.")
            limit = None if self.max_utility_loss is None else number("max_utility_loss", self.max_utility_loss, 0)
            tolerance = number("tolerance", self.tolerance, 0)
            return TrustRegion(tolerance, limit, whole_number("max_iter", self.max_iter, 1))
        alpha = None if self.alpha is None else number("alpha", self.alpha, 0, 1)
        return OneStep(number("beta", self.beta or 0.0, 0, 1), number("gamma", self.gamma or 0.0, 0, 1), alpha)

    def _migrate(self, state: State, version: int) -> State:
        if version == 1 and "estimator_" in state:  # its log-odds were not calibrated
            state = {"log_odds_scale_": 1.0} | state
        return super()._migrate(state, version)

    def __getstate__(self) -> State:
        """Without the lazy results, whose graphs hold the training rows or point into a cluster."""
        return {name: None if is_dask(value) else value for name, value in super().__getstate__().items()}

    def _set_up(self, learner: Learner, measuring: Measuring, arguments: RowArguments, validation_data: Any) -> Setup:
        """The rows as they were read end with this call, so that workers hold X only once during the search."""
        rows = read_for(learner, arguments, self.pos_label, self.weights_are, takes_dask=True, for_per_row=True)
        reading = Reading(self.pos_label, self.weights_are, takes_dask=is_bare_logistic(learner), for_per_row=True)
        given = read_validation_data(validation_data, rows, arguments, reading, type(self).__name__)
        if given is None or arguments.row_ids is not None:  # copies matter only among rows that are measured
            rows = with_people_kept(rows)
        return measuring.set_up(BinaryLearner(learner, rows, "predict_proba"), rows, given)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        validation_data: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
        row_ids: Any = None,
    ) -> "InfluenceReweigher":
        """Find the weights, and fit the estimator with them.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask collection, of n_rows
            Numeric, unless a Pipeline makes it so.
        y : array of shape (n_rows,)
            Two labels, or several classes with `pos_label`.
        sensitive_features : array or frame, of n_rows
            Required. Several columns give their intersections.
        validation_data : tuple, optional
            The rows to measure on: (X, y, sensitive_features), then optionally sample_weight and control_features.
        sample_weight : array of shape (n_rows,), optional
            Not negative. These are the weights that are lowered.
        control_features : array or frame, of n_rows, optional
            The strata within which groups are compared.
        row_ids : array of shape (n_rows,), optional
            Rows with one id are one person: they are left out together and count once in the interval.

        Returns
        -------
        self
        """
        method = self._method()
        _check_constraint(self.constraint)
        model_seed = seed(self.random_state)
        measuring = Measuring(
            self.constraint,
            self.tolerance,
            self.validation_fraction,
            needs_holdout=isinstance(method, OneStep),
            seed=model_seed,
        )
        learner = Learner(or_logistic(self.estimator), model_seed)
        learner.require_refits()
        arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
        with thread_limit(self.n_jobs):
            setup = self._set_up(learner, measuring, arguments, validation_data)
            with serial_blas():  # once for all the steps, each of which would set and reset it several times
                result = reweigh(setup.problem, method)

        outcome = result.outcome
        measured = outcome.measured
        constraints = setup.problem.validation.constraints
        self._record_columns(setup.columns)
        binary = setup.binary
        self._record_labels(binary.outcomes)
        self.estimator_ = _fitted_estimator(setup.layer, outcome, binary.outcomes)
        self.sample_weight_ = outcome.fit.weighting.cells.per_row(_sample_weights, binary.class_weights)
        self.log_odds_scale_ = measured.scale
        self.validation_mask_ = _validation_mask(setup.problem)
        self.fairness_influence_ = outcome.fairness_influence.per_row(np.asarray)
        self.utility_influence_ = outcome.utility_influence.per_row(np.asarray)
        self.status_ = outcome.status
        self.error_ = measured.error
        self.violation_ = measured.gap
        self.violation_interval_ = constraints.violation_interval(measured.means, result.interval_level)
        self.measured_on_ = result.measured_on
        self.history_ = outcome.history
        self.n_iter_ = len(outcome.history)
        _warn_if_stopped(outcome)
        remark_on(measured.means, outcome.plain.means, constraints)
        return self

    def predict(self, X: Any) -> Any:
        """The decisions of `estimator_`. Dask collections give a lazy result, here and in `predict_proba`."""
        return map_rows(self._ready_for(X)._predict, {"X": X}, self.classes_[:0])

    def predict_proba(self, X: Any) -> Any:
        """The probabilities of `estimator_`, in the order of `classes_`."""
        return map_rows(self._ready_for(X)._predict_proba, {"X": X}, TWO_COLUMNS)

    def _predict(self, X: Any) -> Array:
        return np.asarray(self.estimator_.predict(rows_for(self.estimator_, X)))

    def _predict_proba(self, X: Any) -> Array:
        return np.asarray(self.estimator_.predict_proba(rows_for(self.estimator_, X)))


def _check_constraint(constraint: str | Sequence[str]) -> None:
    rates = rates_of(constraint)
    if ERROR in rates or MEAN_SCORE in rates:
        raise ValueError("constraint cannot be error_rate_parity or mean_score_parity here; use ExponentiatedGradient.")


def _fitted_estimator(layer: LastLayer, outcome: Outcome, outcomes: Array) -> Any:
    """The user's kind of model, whose calibrated log-odds are those of the last class in sorted order."""
    classes = sorted_classes(outcomes)
    sign = 1.0 if classes[1] == outcomes[1] else -1.0
    coef = outcome.fit.newton.original(outcome.fit.parameters)
    return layer.rebuild(sign * outcome.measured.scale * coef, classes)


def _sample_weights(cells: Cells, class_weights: Array) -> Array:
    """Without the class weights, which the estimator applies itself."""
    divisors = np.where(class_weights > 0, class_weights, 1.0)
    return np.asarray(weights_of(cells) / divisors.take(cells.codes))


def _validation_mask(problem: Problem) -> Any:
    masks = problem.weighting.cells.map(_none_held) if problem.holdout is None else problem.holdout.is_held
    return masks.per_row(np.asarray, like=np.empty(0, bool))


def _none_held(cells: Cells) -> Array:
    return np.zeros(len(cells), bool)


def _warn_if_stopped(outcome: Outcome) -> None:
    if outcome.status == "converged":
        return
    progress = f"from {outcome.plain.gap:.4f} to {outcome.measured.gap:.4f}"
    message = f"The validation gap went {progress} and stopped ({outcome.status}). {_ENDINGS[outcome.status]}"
    if outcome.status == "utility_limit" and len(outcome.history) == 1:
        message += " No reweighing was within the limit, so this is the plain model trained on all the rows."
    warn(message)
