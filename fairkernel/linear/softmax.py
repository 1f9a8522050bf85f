"""The weighted log-loss of several classes, and its derivatives by the coefficients."""

from itertools import combinations
from typing import Any, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.kernels.logistic import softmax_terms
from fairkernel.linear.design import Design
from fairkernel.linear.gram import sampled, weighted_gram
from fairkernel.support.threads import map_blocks


class ClassLoss(Protocol):
    """What the solver needs. The methods are those of `SoftmaxLoss`."""

    n_classes: int

    def gradient_and_value(self, coef: Array) -> Array: ...
    def hessian_product(self, vector: Array) -> Array: ...
    def hessian_diagonal(self) -> Array: ...
    def hessian(self, threshold: float) -> Array: ...
    def class_hessian(self, position: int, threshold: float) -> Array: ...


class _Block:
    """Some rows. Tables of classes by rows are (k, n), so that sums over classes vectorise."""

    def __init__(self, matrix: Any, taught: Array) -> None:
        self._matrix = matrix
        self._taught = taught  # the weight with which each row teaches each class
        self.weights = taught.sum(axis=0)
        self.chances = np.empty_like(taught)  # at the latest coefficients

    def _margins(self, coef: Array) -> Array:
        return np.asarray(np.add(coef[:, :-1] @ self._matrix.T, coef[:, -1:], order="C"))

    def _row_sums(self, factors: Array) -> Array:
        return np.column_stack([factors @ self._matrix, factors.sum(axis=1)])

    def gradient_and_value(self, coef: Array) -> Array:
        residuals = self._margins(coef)
        value = softmax_terms(residuals, self._taught, self.weights, self.chances)
        return np.append(self._row_sums(residuals), value)

    def hessian_product(self, vector: Array) -> Array:
        changes = self._margins(vector)
        changes -= np.einsum("kn,kn->n", changes, self.chances)
        changes *= self.chances
        changes *= self.weights
        return self._row_sums(changes)

    def hessian_diagonal(self) -> Array:
        curvatures = self.weights * self.chances * (1 - self.chances)
        return np.column_stack([curvatures @ self._matrix.astype(float) ** 2, curvatures.sum(axis=1)])


class SoftmaxLoss:
    """`targets` (n_cells, k) is the weight with which one unit of a cell's weight teaches each class.

    Coefficients are (k, d + 1), with the intercepts last. Second derivatives are at those of the latest gradient.
    """

    def __init__(self, design: Design, cells: Cells, targets: Array) -> None:
        self.n_classes = targets.shape[1]
        self._design = design
        self._blocks = {}
        for block in design.blocks:
            taught = targets.T.take(cells.codes[block.span], axis=1)
            if cells.weights is not None:
                taught *= cells.weights[block.span]
            self._blocks[block.span.start] = _Block(design.matrix_of(block), taught)

    def _total(self, method: Any, *arguments: Array) -> Array:
        first, *others = map_blocks(lambda block: method(block, *arguments), list(self._blocks.values()))
        return np.asarray(sum(others, first))

    def gradient_and_value(self, coef: Array) -> Array:
        """The flattened gradient, and then the loss."""
        return self._total(_Block.gradient_and_value, coef)

    def hessian_product(self, vector: Array) -> Array:
        return self._total(_Block.hessian_product, vector)

    def hessian_diagonal(self) -> Array:
        return self._total(_Block.hessian_diagonal)

    def hessian(self, threshold: float) -> Array:
        """(k, k, d + 1, d + 1). It is a sum over pairs of classes, each of which is sampled by itself."""
        size = self._design.n_columns + 1
        blocks = np.zeros((self.n_classes, self.n_classes, size, size))
        for first, second in combinations(range(self.n_classes), 2):
            pair = self._gram(first, second, threshold)
            blocks[first, first] += pair
            blocks[second, second] += pair
            blocks[first, second] = -pair
            blocks[second, first] = -pair
        return blocks

    def class_hessian(self, position: int, threshold: float) -> Array:
        """(d + 1, d + 1): one block on the diagonal of `hessian`."""
        return self._gram(position, None, threshold)

    def _gram(self, first: int, second: int | None, threshold: float) -> Array:
        """For one class against another, or against all others."""

        def curvatures(span: slice) -> Array:
            block = self._blocks[span.start]
            own = block.chances[first]
            other = 1 - own if second is None else block.chances[second]
            return sampled(block.weights * own * other, threshold)

        return weighted_gram(self._design, curvatures)
