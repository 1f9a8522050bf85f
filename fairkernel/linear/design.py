"""A numeric X held as blocks that the logistic kernels can read."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen, row_count
from fairkernel.data.features import canonical_csr, is_sparse
from fairkernel.kernels import influence_scores, row_margins, weighted_row_sum
from fairkernel.kernels.encoding import compress_rows
from fairkernel.kernels.logistic import Rows
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, row_blocks

Result = TypeVar("Result")

_BLOCK_WORK = 250_000  # sparse entries, or four times as many dense ones: about a third of a millisecond
_MOST_BLOCKS = 64
_SAMPLE_ROWS = 128


class Block(NamedTuple):
    span: slice
    rows: Rows


def not_finite(name: str = "X") -> ValueError:
    return ValueError(
        f"{name} holds NaN, infinity or values too large to square, which logistic regression cannot use. "
        "Impute or rescale them, or choose a learner that accepts them."
    )


def numeric_matrix(X: Any, name: str = "X") -> Any:
    """X as a 2-D array of numbers or a CSR matrix, without a copy where it is one."""
    row_count(X, name)
    if np.ma.is_masked(X):
        raise not_finite(name)
    matrix = canonical_csr(X) if is_sparse(X) else np.asarray(X) if not hasattr(X, "dtypes") else _frame_values(X)
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if matrix.dtype.kind not in "biuf":
        try:
            if matrix.dtype.kind in "mM":
                raise ValueError("it holds dates")
            matrix = matrix.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"{name} must be numeric for logistic regression: {error}. Encode it first, or use a Pipeline."
            ) from error
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-D; got shape {matrix.shape}. Reshape your data to one row per example.")
    if not matrix.shape[1]:
        raise ValueError(f"{name} has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required.")
    return matrix


def _frame_values(frame: Any) -> Array:
    # pandas would box every entry of a frame that mixes booleans and numbers.
    if hasattr(frame, "iloc") and frame.ndim == 2 and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        single = all(dtype == np.float32 for dtype in frame.dtypes)
        return np.asarray(frame.to_numpy(np.float32 if single else np.float64))
    return np.asarray(frame)


def _floats(values: Array) -> Array:
    return frozen(values if values.dtype == np.float32 else np.ascontiguousarray(values, np.float64))


def _sample(matrix: Array) -> Array:
    return matrix[:: max(len(matrix) // _SAMPLE_ROWS, 1) | 1].astype(np.float64)


def _sparse_enough(density: float, matrix: Array) -> bool:
    # A large X is compressed only where the copy adds under a third to its size.
    return density < (0.3 if matrix.size < 2**24 else 0.025 * max(matrix.itemsize, 4))


def choose_shift(matrix: Any) -> Array:
    """A value to take off each column: its usual value where that makes X sparse, as with standardised
    one-hot columns, or its middle where it lies so far from zero that the Hessian would lose its digits."""
    if is_sparse(matrix) or len(matrix) < 2:
        return np.zeros(matrix.shape[1])
    sample = _sample(matrix)
    if not np.isfinite(sample).all():
        raise not_finite()
    ordered = np.sort(sample, axis=0)
    middle = ordered[len(sample) // 2]
    if _sparse_enough(float(np.mean(sample != middle)), matrix):
        return np.asarray(middle)
    spread = ordered[-1] - ordered[0]
    return np.where((np.abs(middle) > 1e3 * np.maximum(spread, 1e-3)), middle, 0.0)


class Design:
    """`X - shift`, in blocks. Large arrays of floats and CSR matrices are read in place."""

    def __init__(self, matrix: Any, shift: Array | None = None) -> None:
        self.n_rows, self.n_columns = matrix.shape
        if shift is None and is_sparse(matrix) and 3 * matrix.nnz >= 2 * self.n_rows * self.n_columns:
            matrix = matrix.toarray()  # no larger, and three times quicker to read
        self.shift = choose_shift(matrix) if shift is None else shift
        if is_sparse(matrix) and self.shift.any():
            matrix = matrix.toarray()
        build: Callable[[slice], Rows]
        if is_sparse(matrix):
            self.sparse = True
            work = matrix.nnz
            data = _floats(matrix.data)
            indices = frozen(matrix.indices)

            def build(span: slice) -> Rows:
                return data, indices, frozen(matrix.indptr[span.start : span.stop + 1])
        else:
            density = float(np.mean(_sample(matrix) != self.shift))
            self.sparse = self.n_rows > _SAMPLE_ROWS and _sparse_enough(density, matrix)
            work = matrix.size * (density if self.sparse else 0.25)
            # Short rows do not fill a vector register, so a narrow X is worth a copy by columns if that is small.
            by_column = matrix.flags.f_contiguous
            is_narrow = self.n_columns < 32 and matrix.nbytes <= 1 << 27

            def build(span: slice) -> Rows:
                if self.sparse:
                    return self._compress(matrix[span])
                if by_column and not self.shift.any() and matrix.dtype in (np.float32, np.float64):
                    return frozen(matrix.T), (span.start, span.stop)
                block = matrix[span] - self.shift if self.shift.any() else matrix[span]
                return (_floats(block.T), (0, len(block))) if by_column or is_narrow else _floats(block)

        # Each block returns a gradient, so a block must hold far more entries than there are columns.
        n_blocks = min((work + 4 * self.n_rows) / max(_BLOCK_WORK, 16 * self.n_columns), _MOST_BLOCKS)
        spans = row_blocks(self.n_rows, int(self.n_rows / max(n_blocks, 1)) + 1)
        self.blocks = map_blocks(lambda span: Block(span, build(span)), spans)

    def _compress(self, dense: Array) -> Rows:
        pieces = []
        indptr = np.zeros(len(dense) + 1, np.int32)
        used = 0
        step = max((1 << 18) // self.n_columns, 1)
        data = np.empty(step * self.n_columns)
        indices = np.empty(step * self.n_columns, np.int32)
        for start in range(0, len(dense), step):
            ends = indptr[start : start + step + 1]
            n_entries = checked(compress_rows(_floats(dense[start : start + step]), self.shift, data, indices, ends))
            pieces.append((data[:n_entries].copy(), indices[:n_entries].copy()))
            ends += used
            used += n_entries
        all_data, all_indices = map(np.concatenate, zip(*pieces, strict=True))
        return frozen(all_data), frozen(all_indices), frozen(indptr)

    def matrix_of(self, block: Block) -> Any:
        """The block's rows as an (n, d) array or CSR array."""
        from scipy.sparse import csr_array

        if not (isinstance(block.rows, tuple) and len(block.rows) == 3):
            return dense_view(block.rows)
        data, indices, indptr = block.rows
        entries = slice(indptr[0], indptr[-1])
        return csr_array((data[entries], indices[entries], indptr - indptr[0]), (len(indptr) - 1, self.n_columns))

    def run(self, work: Callable[[slice, Rows], Result]) -> list[Result]:
        return map_blocks(lambda block: work(*block), self.blocks)

    def margins(self, coef: Array) -> Array:
        out = np.empty(self.n_rows)
        check_columns(sum(self.run(lambda span, rows: row_margins(rows, coef, out[span]))))
        return out

    def total(self, work: Callable[[slice, Rows, Array], int], size: int) -> Array:
        """The sum of the vectors that `work` fills, one per block."""

        def fill(span: slice, rows: Rows) -> Array:
            out = np.zeros(size)
            check_columns(work(span, rows, out))
            return out

        first, *others = self.run(fill)
        return sum(others, first)

    def row_sum(self, factors: Array) -> Array:
        """`factors @ X`, and `factors.sum()` after it."""
        return self.total(lambda span, rows, out: weighted_row_sum(rows, factors[span], out), self.n_columns + 1)

    def influence(self, residuals: Array, directions: Array) -> Array:
        out = np.empty((len(directions), self.n_rows))

        def fill(span: slice, rows: Rows) -> None:
            scores = np.empty((len(directions), span.stop - span.start))
            check_columns(influence_scores(rows, residuals[span], directions, scores))
            out[:, span] = scores

        self.run(fill)
        return out


def dense_view(rows: Rows) -> Array | None:
    """The rows as an (n, d) array, unless they are sparse."""
    if not isinstance(rows, tuple):
        return rows
    return rows[0].T[slice(*rows[1])] if len(rows) == 2 else None


def check_columns(refused: int) -> None:
    if refused:
        raise ValueError("X is a malformed sparse matrix: it has column indices outside its shape.")


def visit_margins(matrix: Any, coefs: list[Array], visit: Callable[[int, slice, Array], Any]) -> None:
    """Call `visit(model, rows, margins)` for each linear model and block of rows, reading X only once."""

    def work(span: slice, rows: Rows) -> None:
        margins = np.empty(span.stop - span.start)
        for model, coef in enumerate(coefs):
            check_columns(row_margins(rows, coef, margins))
            if not np.isfinite(margins).all():
                raise not_finite()
            visit(model, span, margins)

    if is_sparse(matrix):
        Design(matrix, np.zeros(matrix.shape[1])).run(work)
    else:
        spans = row_blocks(len(matrix), max((1 << 19) // matrix.shape[1], 1))
        map_blocks(lambda span: work(span, _floats(matrix[span])), spans)
