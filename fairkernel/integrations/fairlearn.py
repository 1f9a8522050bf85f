"""Fairlearn's `ExponentiatedGradient`, on our solver. A Fairlearn program changes only this import."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from fairlearn import reductions
from sklearn.base import MetaEstimatorMixin

from fairkernel.arrays import Array
from fairkernel.core.arguments import number, seed
from fairkernel.estimators import reduction, regressor
from fairkernel.estimators.base import Estimator, parity_of, row_arguments
from fairkernel.reduction.constraints import Constraints

_CRITERIA = {
    reductions.DemographicParity: "demographic_parity",
    reductions.TruePositiveRateParity: "equal_opportunity",
    reductions.FalsePositiveRateParity: "false_positive_rate_parity",
    reductions.EqualizedOdds: "equalized_odds",
    reductions.ErrorRateParity: "error_rate_parity",
}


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
        entries.append(
            (event if control is None else f"control={_group_id(control)},{event}", _group_id(model.groups_[group]))
        )
    signed = [(sign, *entry) for sign in "+-" for entry in entries]
    return pd.MultiIndex.from_tuples(signed, names=["sign", "event", "group_id"])


class ExponentiatedGradient(MetaEstimatorMixin, Estimator):
    """Takes Fairlearn's arguments, constraints and objectives, and keeps their meaning.

    Each group is compared with everyone. `nu` is the precision. `eps`, `eta0` and `run_linprog_step` steer
    Fairlearn's own search and have no effect here; the allowed gap is the constraint's, as it is there. A learner
    that memorises is measured on held-out rows unless `validation=None`. `model_` is the fitted fairkernel model.
    """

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
        self.estimator, self.constraints, self.objective = estimator, constraints, objective
        self.eps, self.max_iter, self.nu, self.eta0 = eps, max_iter, nu, eta0
        self.run_linprog_step, self.sample_weight_name, self.validation = (
            run_linprog_step,
            sample_weight_name,
            validation,
        )

    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, control_features: Any = None, sample_weight: Any = None
    ) -> "ExponentiatedGradient":
        """`sensitive_features` is required."""
        rows = row_arguments(X, y, sensitive_features, sample_weight, control_features)
        weight_name = None if self.sample_weight_name == "sample_weight" else self.sample_weight_name
        # One of Fairlearn's iterations makes up to five fits; one of ours makes one.
        options: dict[str, Any] = {"max_iter": 3 * self.max_iter, "validation": self.validation}
        options["precision"] = 1e-3 if self.nu is None else number("nu", self.nu, 0)
        moment, objective = self.constraints, self.objective
        model: Any
        if type(moment) is reductions.BoundedGroupLoss:
            if objective is not None and not (
                type(objective) is reductions.MeanLoss and _same(objective.reduction_loss, moment.reduction_loss)
            ):
                raise _unsupported("objective", objective)
            model = regressor.ExponentiatedGradientRegressor(
                self.estimator, moment.upper_bound, loss=moment.reduction_loss.eval, **options
            )
            regressor.fit_regression(model, rows, {}, weight_name)
            model.loss = None  # a bound method of Fairlearn's, which prediction does not need
            groups = pd.Index(list(map(_group_id, model.groups_)), name="group_id")
            multipliers = pd.DataFrame([record["multipliers"][0] for record in model.history_]).T
            multipliers = multipliers.set_axis(groups) if len(groups) == len(multipliers) else multipliers
        else:
            if type(moment) not in _CRITERIA:
                raise _unsupported("constraints", moment)
            if objective is not None:
                if type(objective) is not reductions.ErrorRate:
                    raise _unsupported("objective", objective)
                options |= {"false_positive_cost": objective.fp_cost, "false_negative_cost": objective.fn_cost}
            ratio = None if moment.ratio == 1 else moment.ratio
            model = reduction.ExponentiatedGradient(
                self.estimator, _CRITERIA[type(moment)], moment.eps, ratio, "overall", **options
            )
            limits = reduction.fit_reduction(
                model, replace(parity_of(model), ratio_slack=moment.eps), rows, {}, weight_name
            )
            table = np.array([record["multipliers"].ravel() for record in model.history_])
            multipliers = pd.DataFrame(table.T, _multiplier_index(limits, model))
        plain = {
            "index": multipliers.index.tolist(),
            "names": list(multipliers.index.names),
            "values": multipliers.to_numpy(),
        }
        columns = {
            name: value
            for name, value in vars(model).items()
            if name in ("n_features_in_", "feature_names_in_", "classes_")
        }
        self._set_fitted(
            columns
            | {
                "model_": model,
                "status_": model.status_,
                "best_gap_": model.gap_,
                "best_iter_": model.n_iter_ - 1,
                "last_iter_": model.n_iter_ - 1,
                "n_oracle_calls_": model.n_fits_,
                "multipliers_": plain,
            }
        )
        return self

    @property
    def predictors_(self) -> Any:
        """The mixture's members, each with `predict`, as a pandas Series."""
        members = np.empty(len(self.model_.predictors_), object)
        for position, member in enumerate(self.model_.predictors_):  # one by one, since a Pipeline is a sequence
            members[position] = member
        return pd.Series(members)

    @property
    def weights_(self) -> Any:
        """Their weights, as a pandas Series."""
        return pd.Series(self.model_.weights_)

    @property
    def lambda_vecs_(self) -> Any:
        """The multipliers of each iteration, indexed as in Fairlearn."""
        table = self.multipliers_
        return pd.DataFrame(
            table["values"], pd.Index(table["index"]).set_names(table["names"]) if table["index"] else None
        )

    def _pmf_predict(self, X: Any) -> Any:
        """The chances of 0 and of 1; for a regression, a frame of each predictor's predictions."""
        self._check_input(X)
        if isinstance(self.model_, regressor.ExponentiatedGradientRegressor):
            return pd.DataFrame(np.column_stack([member.predict(X) for member in self.model_.predictors_]))
        chances = self.model_.decision_proba(X)
        return np.column_stack([1 - chances, chances])

    def predict(self, X: Any, random_state: Any = None) -> Array:
        """Draw decisions by position, as Fairlearn does. `model_.predict` ties each one to its row."""
        table = np.asarray(self._pmf_predict(X))
        rng = (
            random_state
            if isinstance(random_state, np.random.RandomState)
            else np.random.RandomState(seed(random_state))
        )
        if isinstance(self.model_, regressor.ExponentiatedGradientRegressor):
            return np.asarray(
                table[np.arange(len(table)), rng.choice(table.shape[1], len(table), p=self.model_.weights_)]
            )
        return np.asarray(self.model_.outcomes_.take((table[:, 1] > rng.rand(len(table))).view(np.int8)))


def _same(loss: Any, other: Any) -> bool:
    return type(loss) is type(other) and vars(loss) == vars(other)
