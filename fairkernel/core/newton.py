"""L2 logistic regression by damped Newton steps: summed log-loss plus `|w|^2 / 2C`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from fairkernel.arrays import Array
from fairkernel.core.design import not_finite
from fairkernel.core.errors import warn
from fairkernel.core.logloss import Loss

MAX_HESSIAN_COLUMNS = 1024  # wider data uses conjugate gradients
_MAX_STEPS = 300
_ROWS_PER_COLUMN = 50  # in a sampled Hessian

Solve = Callable[[Array], Array]


@dataclass(frozen=True)
class LogisticSettings:
    C: float = 1.0
    fit_intercept: bool = True


class Newton:
    """Solves a series of weighted fits on the same columns, carrying the factorised Hessian between them.

    Parameters are the weights and then the intercept of `X - shift`. Without an intercept the last one stays 0.
    """

    def __init__(self, settings: LogisticSettings, shift: Array, sparse: bool) -> None:
        self.settings, self.shift, self.sparse = settings, shift, sparse
        self.size = len(shift) + 1
        self.wide = len(shift) > MAX_HESSIAN_COLUMNS
        self.penalty = np.append(np.full(len(shift), 1 / settings.C), 0.0 if settings.fit_intercept else 1.0)
        self._solve: Solve | None = None

    def coef(self, parameters: Array) -> Array:
        """The coefficients that the kernels apply to `X - shift`."""
        if self.settings.fit_intercept:
            return parameters
        return np.append(parameters[:-1], self.shift @ parameters[:-1])

    def pull_back(self, gradient: Array) -> Array:
        """A derivative by `coef`, along the first axis, as one by the parameters."""
        if self.settings.fit_intercept:
            return gradient
        result = gradient + np.multiply.outer(np.append(self.shift, -1.0), gradient[-1])
        return np.asarray(result)

    def original(self, parameters: Array) -> Array:
        """The weights and intercept for X itself."""
        weights = parameters[:-1]
        return np.append(weights, parameters[-1] - self.shift @ weights if self.settings.fit_intercept else 0.0)

    def inverse_hessian(self, loss: Loss, parameters: Array, threshold: float = 0.0, accuracy: float = 1e-10) -> Solve:
        """A solver for the Hessian at these parameters. The next fit starts with it too."""
        coef = self.coef(parameters)
        if self.wide:
            return self._conjugate_gradients(loss, coef, accuracy)
        hessian = self.pull_back(self.pull_back(loss.hessian(coef, threshold)).T)
        diagonal = hessian.diagonal() + self.penalty
        if not np.isfinite(diagonal).all():
            raise not_finite()
        scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))  # so that the columns' units do not matter
        hessian = hessian * scale * scale[:, None]
        ridge = 1e-13  # grows only where collinear columns make the matrix singular to rounding
        while True:
            np.fill_diagonal(hessian, 1 + ridge)
            factor, failed = dpotrf(hessian, lower=True, clean=False)
            if not failed:
                break
            ridge *= 100
        self._solve = lambda vector: scale * dpotrs(factor, scale * vector, lower=True)[0]
        return self._solve

    def _conjugate_gradients(self, loss: Loss, coef: Array, accuracy: float) -> Solve:
        from scipy.sparse.linalg import LinearOperator, cg

        diagonal = loss.hessian_diagonal(coef) + self.penalty
        scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))

        def product(scaled: Array) -> Array:
            vector = scale * scaled
            return np.asarray(
                scale * (self.pull_back(loss.hessian_product(coef, self.coef(vector))) + self.penalty * vector)
            )

        operator = LinearOperator((self.size, self.size), product, dtype=float)

        def solve(vector: Array) -> Array:
            solution, unfinished = cg(operator, scale * vector, rtol=accuracy, maxiter=5000)
            if unfinished and accuracy < 1e-3:
                warn("Conjugate gradients did not converge, so influence scores are inexact. Lower C or rescale X.")
            return np.asarray(scale * solution)

        return solve

    def _evaluate(self, loss: Loss, parameters: Array) -> tuple[float, Array]:
        sums, shrink = loss.gradient_and_value(self.coef(parameters)), self.penalty * parameters
        return float(sums[-1] + 0.5 * shrink @ parameters), self.pull_back(sums[:-1]) + shrink

    def fit(self, loss: Loss, start: Array | None, precision: float) -> Array:
        """Minimise until a Newton step promises less than `precision` of the loss.

        The Hessian is sampled and kept while it serves; BFGS corrections make up for both.
        """
        parameters = np.zeros(self.size) if start is None else start
        value, gradient = self._evaluate(loss, parameters)
        if not np.abs(gradient).max() < 1e150:
            raise not_finite()
        corrections: list[tuple[Array, Array, float]] = []
        thinning, previous, age = 1.0, np.inf, 0
        refresh = self._solve is None
        for taken in range(_MAX_STEPS):
            if refresh or self.wide:
                threshold = thinning * value / (3 * _ROWS_PER_COLUMN * self.size)  # curvature is near loss / 3
                if self.sparse:  # a rare column that the sample misses must not outweigh its penalty
                    threshold = min(threshold, thinning * 0.5 / self.settings.C)
                self._solve, corrections, age = self.inverse_hessian(loss, parameters, threshold, 0.05), [], 0
            assert self._solve is not None
            step = -_corrected(self._solve, corrections, gradient)
            promise = -float(gradient @ step)
            if promise <= precision * value + 1e-22:
                return parameters + step
            length = 1.0
            while length > 1e-30:
                new_value, new_gradient = self._evaluate(loss, parameters + length * step)
                if new_value <= value * (1 + 1e-13) - 1e-4 * length * promise:
                    break
                length *= 0.3
            else:
                break
            change = new_gradient - gradient
            if (bend := length * float(step @ change)) > 0:
                corrections.append((length * step, change, bend))
            far = promise > 0.01 * value
            slow = length < 1 or promise > 0.15 * previous
            if length < 1 or (slow and age <= 1 and (taken > 4 or not far)):  # the Hessian's sample was too thin
                thinning *= 0.25
            refresh = far or (slow and (age > 0 or length < 1))
            parameters, value, gradient = parameters + length * step, new_value, new_gradient
            previous, age = promise, age + 1
        warn("The logistic solver did not converge. Lower C, or rescale X.")
        return parameters


def _corrected(solve: Solve, corrections: list[tuple[Array, Array, float]], gradient: Array) -> Array:
    """L-BFGS's two loops around a solve with the kept Hessian."""
    amounts = []
    for step, change, bend in reversed(corrections):
        amounts.append(step @ gradient / bend)
        gradient = gradient - amounts[-1] * change
    direction = solve(gradient)
    for (step, change, bend), amount in zip(corrections, reversed(amounts), strict=True):
        direction = direction + (amount - change @ direction / bend) * step
    return direction
