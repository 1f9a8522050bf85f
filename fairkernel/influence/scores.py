"""What removing each training row would do to a logistic model (Li and Liu, 2022)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from fairkernel.arrays import Array
from fairkernel.data.columns import check_rows, numbers, row_weights
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.labels import encode_labels
from fairkernel.influence.calibration import sigmoid
from fairkernel.linear.design import Design, not_finite, numeric_matrix
from fairkernel.linear.logloss import LogLoss
from fairkernel.linear.newton import LogisticSettings, Newton
from fairkernel.support.arguments import number, whole_number
from fairkernel.support.threads import serial_blas

_PRECISION = 1e-14  # influence assumes a zero gradient, so fits go on to the rounding of the loss


class Derivatives(NamedTuple):
    """Of each training row's weighted loss, by its margin."""

    residuals: Array
    curvatures: Array


@dataclass(frozen=True)
class Fit:
    """The optimum for one set of row weights, which are signed by the label."""

    newton: Newton
    design: Design
    signed_weights: Array
    parameters: Array

    @classmethod
    def first(cls, design: Design, settings: LogisticSettings, signed_weights: Array) -> "Fit":
        if not signed_weights.min() < 0 < signed_weights.max():
            raise ValueError("y has one class only among the training rows; logistic regression needs both.")
        newton = Newton(settings, design.shift, design.sparse)
        return cls(newton, design, signed_weights, np.zeros(newton.size)).refit(signed_weights)

    def refit(self, signed_weights: Array) -> "Fit":
        with serial_blas():
            parameters = self.newton.fit(LogLoss(self.design, signed_weights), self.parameters, _PRECISION)
        return Fit(self.newton, self.design, signed_weights, parameters)

    @property
    def coef(self) -> Array:
        return self.newton.coef(self.parameters)

    def derivatives(self) -> Derivatives:
        chances = sigmoid(self.design.margins(self.coef))
        weights = np.abs(self.signed_weights)
        return Derivatives(weights * (chances - (self.signed_weights > 0)), weights * chances * (1 - chances))

    def directions(self, gradients: list[Array]) -> Array:
        """(k, d + 1): the inverse Hessian times each gradient by `coef`."""
        newton = self.newton
        with serial_blas():
            solve = newton.inverse_hessian(LogLoss(self.design, self.signed_weights), self.parameters)
            return np.array([newton.coef(solve(newton.pull_back(gradient))) for gradient in gradients])

    def influence(self, directions: Array) -> Array:
        """(k, n): the change in each quantity, given its direction, when a row is removed."""
        loss = LogLoss(self.design, self.signed_weights)
        loss.move_to(self.coef)
        return self.design.influence(loss.residuals, directions)


class LogisticInfluence:
    """Fits L2 logistic regression and scores its training rows' influence, with no n x d gradient matrix.

    `C`, `fit_intercept` and `sample_weight` mean what they do in scikit-learn. For a neural network, pass the
    inputs of its last layer as `X`. `coef` holds the weights and then the intercept.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        C: float = 1.0,
        fit_intercept: bool = True,
        sample_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        self._pos_label = pos_label
        self._columns = FeatureColumns.of(X)
        settings = LogisticSettings(number("C", C, 0, ends="()"), bool(fit_intercept))
        signed = self._signed(X, y, sample_weight)
        self._fit = Fit.first(Design(numeric_matrix(X)), settings, signed)
        self.coef = self._fit.newton.original(self._fit.parameters)

    def _signed(self, X: Any, y: Any, sample_weight: Any) -> Array:
        check_rows(X=X, y=y, sample_weight=sample_weight)
        (labels,), _ = encode_labels(self._pos_label, y=y)
        weights = row_weights(sample_weight)
        return (2.0 * labels - 1) * (1.0 if weights is None else weights)

    def loss_gradient(self, X: Any, y: Any, sample_weight: Any = None) -> Array:
        """The gradient by `coef` of these rows' summed log-loss. Weights of 1/n on a group's rows give its mean."""
        signed = self._signed(X, y, sample_weight)
        self._columns.check(X, type(self).__name__)
        design = validation_design(X, np.zeros(len(self.coef) - 1), "X")
        return design.row_sum(-signed * expit(-np.sign(signed) * finite_margins(design, self.coef, "X")))

    def scores(self, gradient: Any) -> Array:
        """For each training row, the predicted change in a quantity when the row is removed.

        `gradient` is the quantity's gradient by `coef`, (d + 1,) or (k, d + 1). The result is (n,) or (k, n).
        """
        gradients = np.array(gradient, float, ndmin=2)
        if gradients.shape[1:] != self.coef.shape or not np.isfinite(gradients).all():
            raise ValueError(
                f"gradient must be finite, with {len(self.coef)} entries: the weights and then the intercept."
            )
        gradients[:, :-1] -= np.outer(gradients[:, -1], self._fit.design.shift)
        scores = self._fit.influence(self._fit.directions(list(gradients)))
        return scores[0] if np.ndim(gradient) == 1 else scores


def validation_design(X: Any, shift: Array, name: str) -> Design:
    matrix = numeric_matrix(X, name)
    if matrix.shape[1] != len(shift):
        raise ValueError(f"{name} has {matrix.shape[1]} columns, but the training rows have {len(shift)}.")
    return Design(matrix, shift)


def finite_margins(design: Design, coef: Array, name: str) -> Array:
    if not np.isfinite(margins := design.margins(coef)).all():
        raise not_finite(name)
    return margins


class InfluentialRows(NamedTuple):
    """Row numbers, strongest first."""

    harmful: Array  # removing them lowers the gap or loss
    helpful: Array  # removing them raises it


def most_influential(influence: Any, n_rows: int = 10) -> InfluentialRows:
    """Up to `n_rows` rows that most harm, and most help, the gap or loss whose influence scores these are."""
    check_rows(influence=influence)
    scores = numbers(influence, "influence")
    count = min(whole_number("n_rows", n_rows, 1), len(scores))

    def lowest(keys: Array) -> Array:
        rows = np.flatnonzero((keys <= np.partition(keys, count - 1)[count - 1]) & (keys < 0))
        return rows[np.argsort(keys[rows], kind="stable")[:count]]

    return InfluentialRows(lowest(scores), lowest(-scores))
