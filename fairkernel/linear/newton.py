"""L2 logistic regression by damped Newton steps: summed log-loss plus `|w|^2 / 2C`."""

from dataclasses import dataclass

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.conjugate import ConjugateGradients
from fairkernel.linear.descent import FORCING_TERM, Curvature, approach, minimise
from fairkernel.linear.linalg import Cholesky, Product, Solve, cholesky_solver
from fairkernel.linear.logloss import Loss
from fairkernel.linear.penalised import Hessian, Intercept, Objective

ALWAYS_FACTORISE = 1024  # up to this many columns a factorisation is too cheap to be worth avoiding
LOSS_PRECISION = 1e-12  # with sampled Hessians. Any looser, and row order could move rows across a cut-off
_CAUTIOUS_FROM = 1e-6  # a finer precision is reached sooner with the true Hessian
_PRECISION_TIMES_OUTLYING = 0.05  # heavy tails reach 100 and need no more precision
_EXTREMELY_OUTLYING = 5e3  # as codes like 99999 are. Steps get past them sooner with a sample that leaves them out

# The subsampled Hessian.
_ROWS_PER_COLUMN = 50  # leaves a relative error near 1 / sqrt(50), which BFGS updates soon remove
_LOSS_PER_CURVATURE = 3  # the summed loss is about this many times the summed curvature
_SHARE_OF_PENALTY = 0.5  # a rare column that the sample misses must not outweigh its penalty


@dataclass(frozen=True)
class LogisticSettings:
    C: float = 1.0
    fit_intercept: bool = True


class Newton:
    """Solves a series of weighted fits on the same columns, carrying the factorised Hessian between them.

    Parameters are the weights and then the intercept of `X - shift`. Without an intercept the last one stays 0.
    """

    def __init__(self, settings: LogisticSettings, shift: Array, sparse: bool) -> None:
        self.settings = settings
        self.shift = shift
        self.sparse = sparse
        self.size = len(shift) + 1
        self.intercept = Intercept(settings.fit_intercept, shift)
        self.penalty = np.append(np.full(len(shift), 1 / settings.C), 0.0 if settings.fit_intercept else 1.0)
        self._factorised: Cholesky | None = None  # stays None for wide data, where each step has its own Hessian
        self._outlying = 1.0  # the most times that outliers multiply a column's variance
        self._iterative: ConjugateGradients | None = None

    def coef(self, parameters: Array) -> Array:
        """The coefficients that the kernels apply to `X - shift`."""
        return self.intercept.coef(parameters)

    def pull_back(self, gradient: Array) -> Array:
        """A derivative by `coef`, along the first axis, as one by the parameters."""
        return self.intercept.pull_back(gradient)

    def original(self, parameters: Array) -> Array:
        """The weights and intercept for X itself."""
        weights = parameters[:-1]
        return np.append(weights, parameters[-1] - self.shift @ weights if self.settings.fit_intercept else 0.0)

    def objective(self, loss: Loss) -> Objective:
        """The loss with this solver's penalty and intercept."""
        return Objective(loss, self.intercept, self.penalty)

    def inverse_hessian(self, loss: Loss, parameters: Array, threshold: float = 0.0, accuracy: float = 1e-10) -> Solve:
        """A solver for the Hessian at these parameters. The next fit starts with its factorisation too."""
        hessian = Hessian(self.objective(loss), parameters, threshold)
        if len(self.shift) <= ALWAYS_FACTORISE:
            return self._factorise(hessian.matrix(), hessian.product)
        if self._iterative is None:
            self._iterative = ConjugateGradients(loss.column_counts(), loss.in_memory)
        return self._iterative.solver(hessian, accuracy)

    def fit(self, loss: Loss, start: Array | None, precision: float) -> Array:
        """Minimise until a step predicts a fall of less than half `precision` of the loss."""

        def renew(parameters: Array, value: float, sampling: float) -> Curvature:
            solve = self.inverse_hessian(loss, parameters, self.sampling_threshold(value, sampling), FORCING_TERM)
            return Curvature(solve, is_reusable=self._factorised is not None)

        first = np.zeros(self.size) if start is None else start
        return minimise(self.objective(loss), first, precision, renew, self._factorised)

    def fit_roughly(self, loss: Loss, start: Array | None, precision: float, leeway: float = 1.0) -> Array:
        """As `fit`, but row order cannot change the result at any `precision`. Wide data is fitted exactly for that.

        An outlier's curvature can hold the steps short long before the optimum. A fit without a `start` finds out how
        far outliers lie, and later ones are as precise as it takes to get past them. `leeway` is as in `approach`.
        """
        if len(self.shift) > ALWAYS_FACTORISE or self._outlying > _EXTREMELY_OUTLYING:
            return self.fit(loss, start, LOSS_PRECISION)
        precision = min(precision, _PRECISION_TIMES_OUTLYING / self._outlying)
        variances = []

        def factorise(parameters: Array) -> Solve:
            coef = self.coef(parameters)
            hessian = loss.hessian(coef, 0.0) if precision < _CAUTIOUS_FROM else loss.cautious_hessian(coef)
            product = Hessian(self.objective(loss), parameters, 0.0).product
            solve = self._factorise(self.intercept.pull_back_matrix(hessian), product)
            if start is None:
                variances.append(self._variances(hessian))
            return solve

        first = np.zeros(self.size) if start is None else start
        parameters = approach(self.objective(loss), first, precision, factorise, self._factorised, leeway)
        if variances:  # at 0 outliers have full curvature, and at the optimum almost none
            self._outlying = float((variances[0] / variances[-1]).max())
        return self.fit(loss, parameters, LOSS_PRECISION) if self._outlying > _EXTREMELY_OUTLYING else parameters

    def _variances(self, hessian: Array) -> Array:
        """(d,): of each column, with the rows weighted by their curvature. The penalty keeps them above 0."""
        means = hessian[-1, :-1] / hessian[-1, -1]
        scatter = np.maximum(hessian.diagonal()[:-1] - means * hessian[-1, :-1], 0.0)
        return np.asarray((scatter + self.penalty[:-1]) / hessian[-1, -1])

    def _factorise(self, hessian: Array, product: Product) -> Solve:
        self._factorised = cholesky_solver(hessian, hessian.diagonal() + self.penalty)
        self._factorised.remeasure(product, self.penalty)
        return self._factorised

    def sampling_threshold(self, value: float, sampling: float) -> float:
        """The curvature below which rows are only sampled for the Hessian, where the loss has this value."""
        threshold = sampling * value / (_LOSS_PER_CURVATURE * _ROWS_PER_COLUMN * self.size)
        if self.sparse:
            return min(threshold, sampling * _SHARE_OF_PENALTY / self.settings.C)
        return threshold
