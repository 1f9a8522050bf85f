"""One ordinary model that meets a fairness constraint."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.per_row import map_rows
from fairkernel.data.rows import RowArguments
from fairkernel.fairness.capacity import Fitting
from fairkernel.learners.base import TWO_COLUMNS, ConstrainedClassifier, or_logistic
from fairkernel.learners.binary import score_method
from fairkernel.learners.folds import ids_among
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import Problem, read_for
from fairkernel.learners.validation import Validation
from fairkernel.support.arguments import seed
from fairkernel.support.errors import warn
from fairkernel.support.threads import thread_limit
from fairkernel.training.calibration import Calibration, calibrate
from fairkernel.training.engines import engine_for
from fairkernel.training.job import Step
from fairkernel.training.log_odds import last_class_log_odds
from fairkernel.training.logistic import is_logistic
from fairkernel.training.runs import Run, Runner


class FairClassifier(ConstrainedClassifier):
    """One ordinary model that meets a fairness constraint, from one training run.

    Its decisions need no groups and no lottery. The parameters and attributes not listed here are those of
    `ExponentiatedGradient`.

    It decides yes or no. Of several classes, `pos_label` sets one against the rest, which `predict` calls "not a" for
    the class "a", or for numbers -1 (lower, if a class is negative). For all classes at once, use `FairPostprocessor`
    or `ExponentiatedGradient`.

    Parameters
    ----------
    estimator : classifier, optional
        An L2 `LogisticRegression`, an `LGBMClassifier`, an `XGBClassifier`, or a Pipeline that ends in one of them.
        None is logistic regression.
    constraint : str, list of str or None
        Any criterion on decisions, which is all but "mean_score_parity".
    validation : "auto", float, splitter or None
        How the rates are measured. "auto" trains on all rows, and estimates the rates from each row's risk where
        counting them would be noisy. A share, or a splitter of one split, counts them on held-out rows. None counts
        them on the training rows.

    Attributes
    ----------
    estimator_ : classifier
        An ordinary model of the learner's library, which needs no fairkernel. Its own probability, cut at 0.5, is
        the decision.
    cutoff_ : float
        The calibrated risk of the positive label above which a row gets that label.
    status_ : str
        "converged" if the decisions on the measured rows meet every limit, and otherwise "infeasible".
    measured_on_ : str
        "risks", "holdout" or "training". With "risks", `error_`, `violation_` and `rates_` are estimates for the
        population, and not counts on any rows.
    history_ : list of dict
        The `error`, `violation` and `multipliers` at each step of the multipliers.
    calibration_ : array of shape (2, n_knots)
        The model's log-odds of the positive label, and the calibrated risk's. The risk's are linear between these.
    """

    __module__ = "fairkernel"

    estimator_: Any
    cutoff_: float
    calibration_: Array
    history_: list[Step]
    n_iter_: int

    def __init__(
        self,
        estimator: Any = None,
        constraint: str | Sequence[str] | None = "demographic_parity",
        tolerance: float | None = None,
        ratio: float | None = None,
        compare: str = "pairwise",
        validation: Any = "auto",
        *,
        confidence: float | None = None,
        intersectional: bool = True,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
        pos_label: Any = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        weights_are: str = "auto",
        limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        group_limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        reference: Any = None,
        missing_groups: str = "error",
    ) -> None:
        self.estimator = estimator
        self.constraint = constraint
        self.tolerance = tolerance
        self.ratio = ratio
        self.compare = compare
        self.validation = validation
        self.confidence = confidence
        self.intersectional = intersectional
        self.false_positive_cost = false_positive_cost
        self.false_negative_cost = false_negative_cost
        self.pos_label = pos_label
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.weights_are = weights_are
        self.limits = limits
        self.group_limits = group_limits
        self.reference = reference
        self.missing_groups = missing_groups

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
    ) -> "FairClassifier":
        """As `ExponentiatedGradient.fit`. Dask collections need a `LogisticRegression` outside any Pipeline."""
        row_ids, fit_params = ids_among(self.validation, row_ids, fit_params, self.estimator)
        arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
        with thread_limit(self.n_jobs):
            runner = self._runner(arguments, fit_params, takes_dask=True)
            run = runner.run(runner.problem.parity)
            run.require_bounds_met()
            self._store(runner.problem, run)
        self._warn_if_unmet()
        run.remark()
        return self

    def _runner(self, arguments: RowArguments, fit_params: dict[str, Any], *, takes_dask: bool = False) -> Runner:
        model_seed = seed(self.random_state)
        parity = self._parity()
        learner = Learner(or_logistic(self.estimator), model_seed, fit_params)
        learner.require_refits()
        engine = engine_for(learner)
        if engine is None:
            raise TypeError(
                "FairClassifier trains L2 LogisticRegression, and LGBMClassifier or XGBClassifier with their usual "
                f"objective and trees, alone or at the end of a Pipeline; got {learner.last!r}. "
                "ExponentiatedGradient takes any learner, and with randomized=False gives one model."
            )
        if parity.of_scores:
            raise ValueError("FairClassifier constrains decisions. For mean_score_parity, use ExponentiatedGradient.")
        rows = read_for(
            learner,
            arguments,
            self.pos_label,
            self.weights_are,
            takes_dask=takes_dask,
            is_sharded=learner.is_bare and is_logistic(learner),
            missing_groups=self.missing_groups,
        )
        if not rows.table.class_totals.all():
            raise ValueError("y has one class only, and a model needs both.")
        has_ids = arguments.row_ids is not None
        validation = Validation(
            self.validation,
            "validation",
            model_seed,
            has_ids,
            Fitting.ONE_RUN,
            guaranteed=parity.confidence is not None,
        )
        return Runner(Problem.of(learner, score_method(learner), rows, parity, validation), engine)

    def _store(self, problem: Problem, run: Run) -> None:
        calibration = calibrate(run.trained.measured)
        interval = run.violation_interval
        scale = run.parity.cost_scale

        self._record_columns(problem.rows.columns)
        self._record_labels(problem.learner.outcomes)
        self.groups_ = problem.rows.layout.groups
        self.strata_ = problem.rows.layout.strata
        self.estimator_ = run.classifier.learner
        self.calibration_ = np.array(calibration)
        self.cutoff_ = float(calibration.risks(np.zeros(1))[0])
        self.status_ = run.status
        self.error_ = run.error
        self.error_costs_ = tuple(run.parity.error_costs.tolist())
        self.violation_ = run.constraints.violation(run.means)
        self.rates_ = run.constraints.overall_rates(run.means)
        self.violation_interval_ = interval
        self.measured_on_ = run.plan.measured_on
        self.history_ = [step | {"error": step["error"] * scale} for step in run.trained.history]
        self.n_iter_ = len(self.history_)

    def _warn_if_unmet(self) -> None:
        if self.status_ != "converged":
            warn(
                f"The constraint was not met (infeasible). The violation is {self.violation_:.4g} and the error "
                f"{self.error_:.4g}. Loosen it or merge small groups; ExponentiatedGradient can meet it by lot."
            )

    def decision_function(self, X: Any) -> Any:
        """The log-odds of `estimator_`, of shape (n_rows,). As in scikit-learn, those above 0 give `classes_[1]`."""
        return map_rows(self._ready_for(X)._decision_function, {"X": X})

    def predict(self, X: Any) -> Any:
        """The decisions, of shape (n_rows,). Dask collections give a lazy result, here and in the other predictions."""
        return map_rows(self._ready_for(X)._predict, {"X": X}, self.classes_[:0])

    def predict_proba(self, X: Any) -> Any:
        """The calibrated risk, of shape (n_rows, 2) in the order of `classes_`.

        It is in the same order as the decisions: the positive label goes to the risks above `cutoff_`, not above 0.5.
        """
        return map_rows(self._ready_for(X)._predict_proba, {"X": X}, TWO_COLUMNS)

    def _decision_function(self, X: Any) -> Array:
        with thread_limit(self.n_jobs):
            return last_class_log_odds(self.estimator_, X)

    def _predict(self, X: Any) -> Array:
        is_last_class = self._decision_function(X) > 0
        return np.asarray(self.classes_.take(is_last_class))

    def _predict_proba(self, X: Any) -> Array:
        log_odds = self._decision_function(X)
        margins = log_odds if self.classes_[1] == self.outcomes_[1] else -log_odds
        return self._in_class_order(Calibration(*self.calibration_).risks(margins))
