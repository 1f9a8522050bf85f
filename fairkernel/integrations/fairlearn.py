"""Fairlearn's `ExponentiatedGradient`, on our solver. A Fairlearn program changes only this import."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from fairlearn import reductions
from sklearn.base import MetaEstimatorMixin
from sklearn.dummy import DummyClassifier
from sklearn.utils import check_random_state

from fairkernel.arrays import Array
from fairkernel.data.columns import is_dask, one_column
from fairkernel.data.fitted_columns import fitted_columns
from fairkernel.data.rows import RowArguments
from fairkernel.fairness.constraints import Constraints
from fairkernel.learners.base import Estimator
from fairkernel.learners.learner import Learner
from fairkernel.linear.objective import Objective
from fairkernel.reduction import classifier as reduction
from fairkernel.reduction import regressor
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.support.arguments import number

_CRITERIA = {
    reductions.DemographicParity: "demographic_parity",
    reductions.TruePositiveRateParity: "equal_opportunity",
    reductions.FalsePositiveRateParity: "false_positive_rate_parity",
    reductions.EqualizedOdds: "equalized_odds",
    reductions.ErrorRateParity: "error_rate_parity",
}
# One of Fairlearn's iterations makes up to five fits, and one of ours makes one.
_FITS_PER_ITERATION = 3
_SPLIT_SEED = 0  # for held-out rows, which Fairlearn does not have


def _unsupported(name: str, value: Any) -> TypeError:
    # Exact types only: a subclass may mean anything, and treating it as its parent would be silently wrong.
    known = ", ".join(kind.__name__ for kind in (*_CRITERIA, reductions.BoundedGroupLoss))
    return TypeError(
        f"{name} of type {type(value).__name__} is not supported. The constraints must be one of Fairlearn's {known}, "
        "and not a custom Moment subclass; the objective must be ErrorRate, or MeanLoss of the constraint's loss."
    )


def _group_id(label: Any) -> Any:
    return ",".join(map(str, label)) if isinstance(label, tuple) else label


def _multiplier_index(constraints: Constraints, model: Any) -> Any:
    entries = []
    for rate, _, stratum, group in constraints.keys:
        event = "all" if all(rate.counted) else f"label={rate.counted[1]}"
        control = model.strata_[stratum]
        if control is not None:
            event = f"control={_group_id(control)},{event}"
        entries.append((event, _group_id(model.groups_[group])))
    signed = [(sign, *entry) for sign in "+-" for entry in entries]
    return pd.MultiIndex.from_tuples(signed, names=["sign", "event", "group_id"])


def _wrong_objective(objective: Any, other_kind: type) -> Exception:
    if isinstance(objective, other_kind):
        return ValueError("Objective needs to be of the same type as constraints: classification, or loss.")
    return _unsupported("objective", objective)


def _require_binary(y: Any) -> None:
    """Our own error would ask for `pos_label`, which this class does not have."""
    if y is None or is_dask(y):
        return
    labels = pd.Series(np.asarray(one_column(y, "y"))).dropna().unique().tolist()
    if not (set(labels) <= {0, 1} or set(labels) <= {-1, 1}):
        raise ValueError("Supplied y labels are not 0 or 1")


def _count_constant_answers(model: Any, totals: Array) -> int:
    """The iterations whose costs left one label only, for which Fairlearn fits a dummy."""
    return sum(Objective.priced(-record["cell_weights"], totals) is None for record in model.history_)


def _dummy(constant: CutoffClassifier) -> Any:
    label = int(constant.cutoff < 0)
    dummy = DummyClassifier(strategy="constant", constant=label).fit([[0]], [label])
    dummy.learner = None  # as every other member has one
    return dummy


class _Fitted(NamedTuple):
    model: Any
    multipliers: Any
    fit_seconds: list[float]
    n_constant_answers: int


class ExponentiatedGradient(MetaEstimatorMixin, Estimator):
    """Takes Fairlearn's arguments, constraints and objectives, and keeps their meaning.

    Each group is compared with everyone. The allowed gap is the constraint's, as it is in Fairlearn.

    Parameters
    ----------
    estimator : estimator
        Any whose `fit` takes row weights.
    constraints : Moment
        Fairlearn's `DemographicParity`, `TruePositiveRateParity`, `FalsePositiveRateParity`, `EqualizedOdds`,
        `ErrorRateParity` or `BoundedGroupLoss`. Subclasses are refused.
    objective : Moment, optional
        `ErrorRate`, or `MeanLoss` of the constraint's loss.
    eps : float
        Has no effect. It steers Fairlearn's own search.
    max_iter : int
        In Fairlearn's iterations. Each allows three of ours.
    nu : float, optional
        Stop when the error is estimated to be within this of the best.
    eta0, run_linprog_step : float, bool
        Have no effect. They steer Fairlearn's own search.
    sample_weight_name : str
        The keyword by which the learner's `fit` takes weights.
    validation : "auto", float, int, splitter or None
        As in `fairkernel.ExponentiatedGradient`. "auto" measures a learner that could overfit on held-out rows.
        None measures on the training rows, as Fairlearn does.

    Attributes
    ----------
    model_ : ExponentiatedGradient or ExponentiatedGradientRegressor
        The fitted fairkernel model.
    status_ : str
        "converged", "max_iter" or "infeasible".
    best_gap_ : float
        The `optimality_gap_` of `model_`: an estimate, and no bound. It is not a gap between groups.
    best_iter_, last_iter_ : int
        Both are the number of the last iteration, counting from 0.
    n_oracle_calls_ : int
        The learner's fits, and the calls that a constant answered.
    n_oracle_calls_dummy_returned_ : int
        The calls that a constant answered.
    oracle_execution_times_ : list of float
        The seconds of each fit, and then 0 for each constant.
    multipliers_ : dict
        The "index", "names" and "values" of `lambda_vecs_`, as plain data.
    """

    model_: Any
    status_: str
    best_gap_: float
    best_iter_: int
    last_iter_: int
    n_oracle_calls_: int
    n_oracle_calls_dummy_returned_: int
    oracle_execution_times_: list[float]
    multipliers_: dict[str, Any]

    def __init__(
        self,
        estimator: Any,
        constraints: Any,
        *,
        objective: Any = None,
        eps: float = 0.01,
        max_iter: int = 50,
        nu: float | None = None,
        eta0: float = 2.0,
        run_linprog_step: bool = True,
        sample_weight_name: str = "sample_weight",
        validation: Any = "auto",
    ) -> None:
        self.estimator = estimator
        self.constraints = constraints
        self.objective = objective
        self.eps = eps
        self.max_iter = max_iter
        self.nu = nu
        self.eta0 = eta0
        self.run_linprog_step = run_linprog_step
        self.sample_weight_name = sample_weight_name
        self.validation = validation

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        control_features: Any = None,
        sample_weight: Any = None,
        row_ids: Any = None,
    ) -> "ExponentiatedGradient":
        """Find the mixture.

        Parameters
        ----------
        X : array, frame or sparse matrix, of n_rows
            It goes to the learner as it is.
        y : array of shape (n_rows,)
            Labels 0/1 or -1/1. Any numbers for `BoundedGroupLoss`.
        sensitive_features : array or frame, of n_rows
            Required. Several columns give their intersections.
        control_features : array or frame, of n_rows, optional
            The strata within which groups are compared.
        sample_weight : array of shape (n_rows,), optional
            Not negative.
        row_ids : array of shape (n_rows,), optional
            Rows with one id are one person, and stay in one fold.
        """
        rows = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
        # As in Fairlearn, the learner is left unseeded, is trusted with the weights, and gets pandas series.
        learner = Learner(self.estimator, None, weight_name=self.sample_weight_name, as_column=pd.Series)
        options: dict[str, Any] = {"max_iter": _FITS_PER_ITERATION * self.max_iter, "validation": self.validation}
        if self.nu is not None:
            options["precision"] = number("nu", self.nu, 0)
        is_regression = type(self.constraints) is reductions.BoundedGroupLoss
        fit = self._fit_regression if is_regression else self._fit_classification
        fitted = fit(rows, learner, options)
        model = fitted.model

        self._record_columns(fitted_columns(model))
        if not is_regression:
            self.classes_ = model.classes_
        self.model_ = model
        self.status_ = model.status_
        self.best_gap_ = model.optimality_gap_
        self.best_iter_ = model.n_iter_ - 1
        self.last_iter_ = model.n_iter_ - 1
        self.n_oracle_calls_ = len(fitted.fit_seconds) + fitted.n_constant_answers
        self.n_oracle_calls_dummy_returned_ = fitted.n_constant_answers
        self.oracle_execution_times_ = fitted.fit_seconds + [0.0] * fitted.n_constant_answers
        self.multipliers_ = {  # as plain data, so that a pickle does not depend on pandas
            "index": fitted.multipliers.index.tolist(),
            "names": list(fitted.multipliers.index.names),
            "values": fitted.multipliers.to_numpy(),
        }
        self._rows = rows
        self._loaded_constraints = None
        return self

    def _fit_regression(self, rows: RowArguments, learner: Learner, options: dict[str, Any]) -> _Fitted:
        loss = self.constraints.reduction_loss
        if self.objective is not None and not _is_mean_of(loss, self.objective):
            raise _wrong_objective(self.objective, reductions.ClassificationMoment)
        model = regressor.ExponentiatedGradientRegressor(
            self.estimator, self.constraints.upper_bound, loss=loss.eval, **options
        )
        seconds = model._fit(rows, learner, _SPLIT_SEED).fit_seconds
        model.loss = None  # type: ignore[assignment]  # a bound method of Fairlearn's, which prediction does not need
        groups = pd.Index(list(map(_group_id, model.groups_)), name="group_id")
        multipliers = pd.DataFrame([record["multipliers"][0] for record in model.history_]).T
        if len(groups) == len(multipliers):
            multipliers = multipliers.set_axis(groups)
        return _Fitted(model, multipliers, seconds, 0)

    def _fit_classification(self, rows: RowArguments, learner: Learner, options: dict[str, Any]) -> _Fitted:
        moment = self.constraints
        if type(moment) not in _CRITERIA:
            raise _unsupported("constraints", moment)
        if self.objective is not None:
            if type(self.objective) is not reductions.ErrorRate:
                raise _wrong_objective(self.objective, reductions.LossMoment)
            options["false_positive_cost"] = self.objective.fp_cost
            options["false_negative_cost"] = self.objective.fn_cost
        _require_binary(rows.y)
        options |= {"tolerance": moment.eps} if moment.ratio == 1 else {"ratio": moment.ratio}
        model = reduction.ExponentiatedGradient(self.estimator, _CRITERIA[type(moment)], compare="overall", **options)
        parity = replace(model._parity(), tolerance=moment.eps)  # there a ratio has a slack too
        setup, result = model._fit(rows, learner, parity, _SPLIT_SEED)
        table = np.array([record["multipliers"].ravel() for record in model.history_]) * setup.parity.cost_scale
        multipliers = pd.DataFrame(table.T, _multiplier_index(result.constraints, model))
        return _Fitted(model, multipliers, result.fit_seconds, _count_constant_answers(model, setup.measured.totals))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_rows": None, "_loaded_constraints": None}

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return super()._migrate(state, version) | {"_rows": None, "_loaded_constraints": None}

    @property
    def constraints_(self) -> Any:
        """A copy of `constraints` with the training rows loaded. A pickle keeps no rows, so there it has none."""
        self.model_  # noqa: B018  (raises AttributeError before fit)
        if self._loaded_constraints is None:  # loading is slower than our whole fit, so it waits until asked for
            moment = copy.deepcopy(self.constraints)
            rows = self._rows
            if rows is not None:
                strata = {} if rows.control_features is None else {"control_features": rows.control_features}
                moment.load_data(rows.X, rows.y, sensitive_features=rows.sensitive_features, **strata)
            self._loaded_constraints = moment
        return self._loaded_constraints

    @property
    def predictors_(self) -> Any:
        """The mixture's members, each with `predict`, as a pandas Series."""
        members = np.empty(len(self.model_.predictors_), object)
        for position, member in enumerate(self.model_.predictors_):  # one by one, since a Pipeline is a sequence
            is_constant = isinstance(member, CutoffClassifier) and member.learner is None
            members[position] = _dummy(member) if is_constant else member
        return pd.Series(members)

    @property
    def weights_(self) -> Any:
        """Their weights, as a pandas Series."""
        return pd.Series(self.model_.weights_)

    @property
    def lambda_vecs_(self) -> Any:
        """The multipliers of each iteration, indexed as in Fairlearn."""
        table = self.multipliers_
        index = pd.Index(table["index"]).set_names(table["names"]) if table["index"] else None
        return pd.DataFrame(table["values"], index)

    @property
    def lambda_vecs_EG_(self) -> Any:
        """The same as `lambda_vecs_`: there is one series of multipliers here."""
        return self.lambda_vecs_

    @property
    def lambda_vecs_LP_(self) -> Any:
        """The same from the second iteration on, which is where Fairlearn's LP starts."""
        return self.lambda_vecs_.iloc[:, 1:]

    def _pmf_predict(self, X: Any) -> Any:
        """The chances of 0 and of 1; for a regression, a frame of each predictor's predictions."""
        self._check_input(X)
        if isinstance(self.model_, regressor.ExponentiatedGradientRegressor):
            return pd.DataFrame(np.column_stack([member.predict(X) for member in self.model_.predictors_]))
        chances = self.model_.decision_proba(X)
        return np.column_stack([1 - chances, chances])

    def predict(self, X: Any, random_state: Any = None) -> Array:
        """Draw decisions by position, as Fairlearn does. `model_.predict` ties each one to its row.

        Parameters
        ----------
        X : array, frame or sparse matrix, of n_rows
        random_state : int, RandomState, Generator or None
            None is NumPy's global generator.

        Returns
        -------
        array of shape (n_rows,)
            Labels. For a regression, the prediction of one member drawn for each row.
        """
        table = np.asarray(self._pmf_predict(X))
        is_generator = isinstance(random_state, np.random.Generator)
        rng = random_state if is_generator else check_random_state(random_state)
        if isinstance(self.model_, regressor.ExponentiatedGradientRegressor):
            members = rng.choice(table.shape[1], len(table), p=self.model_.weights_)
            return np.asarray(table[np.arange(len(table)), members])
        is_selected = table[:, 1] > rng.random(len(table))
        return np.asarray(self.model_.outcomes_.take(is_selected.view(np.int8)))


def _is_mean_of(loss: Any, objective: Any) -> bool:
    if type(objective) is not reductions.MeanLoss:
        return False
    other = objective.reduction_loss
    return type(other) is type(loss) and vars(other) == vars(loss)
