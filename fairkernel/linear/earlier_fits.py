"""The fits that were made on the same rows, and where they suggest that the next one should start."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.linalg import cholesky_solver
from fairkernel.linear.objective import Objective

_SAME = 1e-20  # weights whose mean squared difference is less differ by rounding

# A fit's optimum is only roughly linear in its weights, so a distant fit is trusted less.
_DOUBT = 0.1  # per squared distance: for the fit's own imprecision, and for what the weights do not explain
_DOUBT_FROM_CURVATURE = 0.5  # per fourth power of the distance. Both gave the fewest passes; a third of either serves
# A fit past this squared distance has learnt other labels, and even a little of it spoils a nearly separable fit.
_FURTHEST = 0.5
_ABOUT_AS_NEAR = 1.5  # times the nearest fit's squared distance, for when all are far


class EarlierFits:
    """`totals` is the weight in each cell, and `mean_weight` the mean of every objective's weights."""

    def __init__(self, totals: Array, mean_weight: float) -> None:
        self._scale = np.sqrt(totals.ravel() / totals.sum()) / mean_weight
        self._places = np.empty((0, totals.size))  # the objectives, scaled so that a distance is one of rows' weights
        self._optima: list[Array] = []

    def __len__(self) -> int:
        return len(self._optima)

    def add(self, objective: Objective, parameters: Array) -> None:
        self._places = np.concatenate([self._places, [self._place(objective)]])
        self._optima.append(parameters)

    def recall(self, objective: Objective) -> Array | None:
        """The optimum for this very objective, if it has been fitted."""
        is_same = np.square(self._places - self._place(objective)).sum(axis=1) <= _SAME
        return self._optima[is_same.argmax()] if is_same.any() else None

    def predict(self, objective: Objective) -> Array:
        """The optima, combined with the factors that add up to 1 and best rebuild this new objective's weights."""
        offsets = self._places - self._place(objective)
        squares = np.square(offsets).sum(axis=1)
        near = np.flatnonzero(squares <= max(_FURTHEST, _ABOUT_AS_NEAR * squares.min()))
        if len(near) == 1:
            return self._optima[int(near[0])]
        doubts = _DOUBT * squares[near] + _DOUBT_FROM_CURVATURE * squares[near] ** 2
        products = offsets[near] @ offsets[near].T
        factors = cholesky_solver(products, squares[near] + doubts)(np.ones(len(near)))
        return np.asarray(factors / factors.sum() @ np.array(self._optima)[near])

    def _place(self, objective: Objective) -> Array:
        return np.asarray(self._scale * objective.signed_weights.ravel())
