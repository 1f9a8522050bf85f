"""The weighted log-loss of a design and its derivatives. All of them add up over parts of the rows."""

from typing import Any, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels import logistic_gradient, row_curvatures, row_margins, weighted_row_sum
from fairkernel.kernels.logistic import Rows
from fairkernel.linear.design import Design, dense_view, sparse_view
from fairkernel.linear.gram import weighted_gram
from fairkernel.linear.linalg import gram
from fairkernel.support.sizes import Sized

_CHUNK_ROWS = 2048  # copied at a time for a block of the Hessian
_CAUTION = 0.3  # gave the fewest passes on heavy-tailed columns; from 0.2 to 0.4 is nearly as good
_FLOOR_MARGIN = 2.0  # keeps the floor below the true curvature near the boundary
_SAFE_MARGIN = 40.0  # a row so far on its own side seldom crosses, and a floor would let it pin a coefficient


class Loss(Protocol):
    """What Newton's method needs. `coef` ends with the intercept."""

    @property
    def in_memory(self) -> bool:
        """Whether the rows are in this process, which `hessian_root` needs."""

    def column_counts(self) -> Array: ...
    def gradient_and_value(self, coef: Array) -> Array: ...
    def hessian(self, coef: Array, threshold: float) -> Array: ...
    def cautious_hessian(self, coef: Array) -> Array: ...
    def hessian_block(self, coef: Array, threshold: float, columns: Array) -> Array: ...
    def hessian_root(self, coef: Array) -> Any: ...
    def hessian_diagonal(self, coef: Array) -> Array: ...
    def hessian_product(self, coef: Array, vector: Array) -> Array: ...


class LogLoss(Sized):
    """The loss on rows in memory. A weight's sign gives the row's label."""

    in_memory = True

    def __init__(self, design: Design, signed_weights: Array) -> None:
        self.design = design
        self.signed_weights = signed_weights
        self.margins = np.empty(design.n_rows)
        self.residuals = np.empty(design.n_rows)
        self._coef = np.empty(0)

    def column_counts(self) -> Array:
        """(d + 1,): the stored entries in each column, and then the number of rows."""

        def work(span: slice, rows: Rows, out: Array) -> int:
            out[:] = span.stop - span.start
            if (sparse := sparse_view(rows)) is not None:
                out[:-1] = np.bincount(sparse.indices, minlength=len(out) - 1)
            return 0

        return self.design.total(work, self.design.n_columns + 1)

    def gradient_and_value(self, coef: Array) -> Array:
        weights = self.signed_weights

        def work(span: slice, rows: Rows, out: Array) -> int:
            return logistic_gradient(rows, weights[span], coef, self.margins[span], self.residuals[span], out)

        self._coef = coef
        return self.design.total(work, len(coef) + 1)

    def known_at(self, coef: Array, margins: Array, residuals: Array) -> "LogLoss":
        """This loss, moved to `coef` without a pass. A move elsewhere would overwrite the two arrays."""
        self._coef, self.margins, self.residuals = coef, margins, residuals
        return self

    def move_to(self, coef: Array) -> None:
        """Bring `margins` and `residuals` to these coefficients."""
        if not np.array_equal(coef, self._coef):
            self.gradient_and_value(coef)

    def _curvatures(self, span: slice, threshold: float = 0.0) -> Array:
        out = np.empty(span.stop - span.start)
        row_curvatures(self.signed_weights[span], self.residuals[span], threshold, out)
        return out

    def hessian(self, coef: Array, threshold: float) -> Array:
        """Rows with less curvature than `threshold` are sampled in proportion to it. 0 gives the exact sum."""
        self.move_to(coef)
        return weighted_gram(self.design, lambda span: self._curvatures(span, threshold))

    def cautious_hessian(self, coef: Array) -> Array:
        """The Hessian, with a floor under the curvature of rows far from the boundary.

        An outlier has almost none there, so a true Newton step throws it across the boundary, at a great loss. A
        curvature near `1 / (2 |margin|)` would bound its loss everywhere (Jaakkola and Jordan). A part of it serves.
        """

        def curvatures(span: slice) -> Array:
            weights, margins = self.signed_weights[span], self.margins[span]
            floor = _CAUTION * np.abs(weights) / (_FLOOR_MARGIN + np.abs(margins))
            floor[np.sign(weights) * margins > _SAFE_MARGIN] = 0.0
            return np.asarray(np.maximum(self._curvatures(span), floor, out=floor))

        self.move_to(coef)
        return weighted_gram(self.design, curvatures)

    def hessian_block(self, coef: Array, threshold: float, columns: Array) -> Array:
        """The part of `hessian` for these ascending columns and the intercept."""
        self.move_to(coef)
        out = np.zeros((len(columns) + 1, len(columns) + 1))
        waiting: list[Any] = []  # each Gram matrix is large, so small blocks of rows share one
        for block in self.design.blocks:
            matrix = self.design.matrix_of(block)
            curvatures = self._curvatures(block.span, threshold)
            chosen = np.flatnonzero(curvatures)
            for start in range(0, len(chosen), _CHUNK_ROWS):
                some = chosen[start : start + _CHUNK_ROWS]
                part = matrix[some] if len(columns) == self.design.n_columns else matrix[some][:, columns]
                waiting.append(_weighted_with_ones(part, np.sqrt(curvatures[some])))
                if sum(piece.shape[0] for piece in waiting) >= _CHUNK_ROWS:
                    out += gram(_stacked(waiting))
                    waiting = []
        if waiting:
            out += gram(_stacked(waiting))
        return out

    def hessian_root(self, coef: Array) -> Any:
        """(n, d + 1), sparse if the design is: the rows whose Gram matrix is the Hessian."""
        self.move_to(coef)
        parts = [
            _weighted_with_ones(self.design.matrix_of(block), np.sqrt(self._curvatures(block.span)))
            for block in self.design.blocks
        ]
        return _stacked(parts)

    def hessian_diagonal(self, coef: Array) -> Array:
        def work(span: slice, rows: Rows, out: Array) -> int:
            curvatures = self._curvatures(span)
            if (sparse := sparse_view(rows)) is not None:
                squares = np.repeat(curvatures, np.diff(sparse.indptr)) * sparse.data**2
                out[:-1] = np.bincount(sparse.indices, squares, len(out) - 1)
            elif (dense := dense_view(rows)) is not None:
                out[:-1] = np.einsum("i,ij,ij->j", curvatures, dense, dense)
            out[-1] = curvatures.sum()
            return 0

        self.move_to(coef)
        return self.design.total(work, len(coef))

    def hessian_product(self, coef: Array, vector: Array) -> Array:
        def work(span: slice, rows: Rows, out: Array) -> int:
            factors = np.empty(span.stop - span.start)
            row_margins(rows, vector, factors)
            factors *= self._curvatures(span)
            return weighted_row_sum(rows, factors, out)

        self.move_to(coef)
        return self.design.total(work, len(coef))


def _weighted_with_ones(matrix: Any, weights: Array) -> Any:
    """Append the intercept's column of ones, and multiply each row by its weight."""
    from scipy.sparse import csr_array, hstack

    column = weights[:, None]
    if isinstance(matrix, np.ndarray):
        return np.hstack([matrix * column, column])
    return csr_array(hstack([csr_array(matrix * column), csr_array(column)], "csr"))


def _stacked(parts: list[Any]) -> Any:
    from scipy.sparse import csr_array, vstack

    return np.vstack(parts) if isinstance(parts[0], np.ndarray) else csr_array(vstack(parts, "csr"))
