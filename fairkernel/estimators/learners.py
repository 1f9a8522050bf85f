"""A user's scikit-learn learner, made ready to be fitted many times with different weights."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from fairkernel.arrays import Array
from fairkernel.core.arguments import number
from fairkernel.core.cells import Cells
from fairkernel.core.columns import row_count
from fairkernel.core.design import Design, numeric_matrix
from fairkernel.core.features import take_rows
from fairkernel.core.newton import LogisticSettings, Newton
from fairkernel.estimators.base import describe_columns
from fairkernel.reduction.decisions import CutoffClassifier, learner_scores
from fairkernel.reduction.logistic import LogisticTrainer, Shard
from fairkernel.reduction.oracles import Trainer, signed_weights

PLAIN_COSTS = np.array([1.0, -1.0])


def logistic_settings(estimator: Any) -> LogisticSettings | None:
    """Its settings, if the compiled solver reaches the same optimum as this estimator would."""
    if type(estimator) is not LogisticRegression:
        return None
    is_l2 = getattr(estimator, "penalty", "l2") in ("l2", "deprecated") and not estimator.l1_ratio
    # From scikit-learn 1.10 the strength is alpha = 1 / C. It refuses both at once, and is left to say so.
    C, alpha = getattr(estimator, "C", "deprecated"), getattr(estimator, "alpha", 1.0)
    if C == "deprecated":
        C, alpha = 1 / alpha if number("alpha", alpha, 0) else np.inf, 1.0
    # liblinear penalises the intercept, which is another problem.
    is_plain = estimator.class_weight is None and estimator.solver != "liblinear"
    if not (is_l2 and is_plain) or np.inf == C or alpha != 1:
        return None
    return LogisticSettings(number("C", C, 0, ends="()"), bool(estimator.fit_intercept))


def fitted_logistic(template: Any, coef: Array, columns: dict[str, Any], classes: Array) -> Any:
    model = copy.copy(template)
    vars(model).update(columns, coef_=coef[None, :-1], intercept_=coef[-1:], classes_=classes)
    vars(model).update(n_features_in_=len(coef) - 1, n_iter_=np.ones(1, np.int32))
    return model


def _weight_name(estimator: Any) -> str | None:
    """The keyword that takes weights. A bare **kwargs is not trusted, since it may drop them."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return (inner := _weight_name(last)) and f"{name}__{inner}"
    if "sample_weight" in signature(estimator.fit).parameters:
        return "sample_weight"
    passes_on = type(estimator).__module__.startswith(("sklearn.model_selection", "sklearn.compose"))
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return _weight_name(inner) if passes_on and inner is not None else None


@dataclass(frozen=True)
class Part:
    """The rows that a learner is trained on and those that it is measured on, after a Pipeline's first steps."""

    X: Any
    cells: Cells
    measured_X: Any
    measured_cells: Cells
    fit_params: dict[str, Any]
    front: list[tuple[str, Any]]


class Learner:
    """A Pipeline's first steps are fitted once, on the true labels, and only its last step is refitted."""

    def __init__(
        self,
        estimator: Any,
        seed: int,
        fit_params: dict[str, Any] | None = None,
        *,
        weight_name: str | None = None,
        verbose: int = 0,
    ) -> None:
        if isinstance(estimator, type) or not (estimator is None or hasattr(estimator, "fit")):
            raise TypeError(f"estimator must be an object with fit and predict; got {estimator!r}.")
        whole = LogisticRegression() if estimator is None else clone(estimator, safe=False)
        if hasattr(whole, "set_params") and logistic_settings(whole) is None:
            settings = whole.get_params()
            # An unseeded learner would make two fits differ, and draw on NumPy's global state.
            changes = {
                name: seed for name, value in settings.items() if name.endswith("random_state") and value is None
            }
            whole.set_params(**changes, **({"verbose": 1} if verbose >= 3 and "verbose" in settings else {}))
        self.last, self._params, self._front_params = whole, dict(fit_params or {}), {}
        self._front, self._name = [], ""
        if type(whole) is Pipeline and not hasattr(whole.steps[-1][1], "steps"):
            *self._front, (self._name, self.last) = whole.steps
            prefix = f"{self._name}__"
            self._front_params = {
                key: value for key, value in self._params.items() if "__" in key and not key.startswith(prefix)
            }
            self._params = {
                key.removeprefix(prefix): value for key, value in self._params.items() if key not in self._front_params
            }
            weight_name = weight_name and weight_name.removeprefix(prefix)
        self.logistic = None if self._params else logistic_settings(self.last)
        self.is_bare_logistic = self.logistic is not None and not self._front
        self.weight_name = weight_name or _weight_name(self.last)

    def readable(self, X: Any) -> Any:
        """X for taking rows from many times: the compiled solver would convert a list anew for each fold."""
        return numeric_matrix(X) if self.is_bare_logistic and isinstance(X, list | tuple) else X

    def require_weights(self) -> None:
        if self.weight_name is None:
            raise TypeError(
                f"The learner {type(self.last).__name__} does not take sample_weight in fit, and this method works "
                "through weights. Choose another learner, or use FairPostprocessor."
            )

    def score_method(self, *, probabilities: bool = False) -> str:
        if probabilities and not hasattr(self.last, "predict_proba"):
            raise TypeError(f"These settings need a learner with predict_proba; {type(self.last).__name__} has none.")
        if self.logistic:
            return "linear"
        preferred = ["predict_proba"] if probabilities else ["decision_function", "predict_proba"]
        return next((method for method in preferred if hasattr(self.last, method)), "predict")

    def part(
        self, X: Any, cells: Cells, target: Array, train: Array | None = None, measured: Array | None = None
    ) -> Part:
        """None is all rows for `train`, the same rows for `measured`. The first steps see `target`."""

        def for_training(params: dict[str, Any]) -> dict[str, Any]:
            if train is None:
                return params
            per_row = [
                key
                for key, value in params.items()
                if (isinstance(value, list) or bool(getattr(value, "shape", None)))
                and row_count(value, key) == len(cells)
            ]
            return params | {key: take_rows(params[key], train) for key in per_row}

        own = (X, cells) if train is None else (take_rows(X, train), cells.take(train))
        other = own if measured is None else (take_rows(X, measured), cells.take(measured))
        part = Part(*own, *other, for_training(self._params), [])
        if not self._front:
            return part
        front = clone(Pipeline([*self._front, (self._name, "passthrough")]))
        with config_context(enable_metadata_routing=False):
            features = front.fit_transform(
                part.X, target if train is None else target[train], **for_training(self._front_params)
            )
            return replace(part, X=features, measured_X=front.transform(part.measured_X), front=front.steps[:-1])

    def fit_last(self, part: Part, target: Array, weights: Array | None) -> Any:
        params = dict(part.fit_params)
        if weights is not None:
            self.require_weights()
            params[str(self.weight_name)] = weights
        model = clone(self.last, safe=False)
        with config_context(enable_metadata_routing=False):
            model.fit(part.X, target, **params)
        return model

    def whole(self, front: list[tuple[str, Any]], last: Any) -> Any:
        """The fitted learner as the user gave it."""
        return Pipeline([*front, (self._name, last)]) if self._name else last

    def exporter(self, columns: dict[str, Any], front: list[tuple[str, Any]]) -> Callable[[Array], CutoffClassifier]:
        def export(coef: Array) -> CutoffClassifier:
            last = fitted_logistic(self.last, coef, columns, np.arange(2))
            return CutoffClassifier(self.whole(front, last), "linear", 0.0)

        return export

    def trainer(self, part: Part, method: str) -> Trainer:
        if self.logistic is None:
            return _LearnerTrainer(self, part, method)
        train = measured = Shard(Design(numeric_matrix(part.X)), part.cells)
        if part.measured_X is not part.X:
            measured = Shard(Design(numeric_matrix(part.measured_X), train.design.shift), part.measured_cells)
        newton = Newton(self.logistic, train.design.shift, train.design.sparse)
        return LogisticTrainer(
            newton, part.cells.totals, train, measured, self.exporter(describe_columns(part.X), part.front)
        )


class _LearnerTrainer:
    def __init__(self, learner: Learner, part: Part, method: str) -> None:
        self._learner, self._part, self._method = learner, part, method
        self.log_odds, self.n_fits = method == "decision_function", 0
        self._latest = np.empty(0)

    def fit(self, costs: Array) -> list[CutoffClassifier]:
        part = self._part
        if (cell_weights := signed_weights(costs, part.cells.totals)) is None:
            return []
        if not np.array_equal(cell_weights, self._latest):
            weights = np.abs(part.cells.expand(cell_weights))
            labels = (cell_weights > 0).ravel().astype(np.int64).take(part.cells.codes)
            # Unit weights are passed too: some learners, such as forests, draw differently without any.
            needless = self._learner.weight_name is None and (weights == 1).all()
            self._model = self._learner.fit_last(part, labels, None if needless else weights)
            self._scores = learner_scores(self._model, self._method, part.measured_X)
            self._latest, self.n_fits = cell_weights, self.n_fits + 1
        return [
            CutoffClassifier(self._learner.whole(part.front, self._model), self._method, 0.0 if self.log_odds else 0.5)
        ]

    def measure(self, function: Callable[..., Array], *arguments: Any) -> Array:
        return function(self._part.measured_cells, self._scores, *arguments)
