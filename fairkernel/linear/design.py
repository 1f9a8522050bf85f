"""A numeric X held as blocks that the logistic kernels can read."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.data.features import is_sparse
from fairkernel.kernels import influence_scores, row_margins, weighted_row_sum
from fairkernel.kernels.encoding import compress_rows
from fairkernel.kernels.logistic import Rows
from fairkernel.linear.matrix import densified
from fairkernel.linear.matrix import not_finite as not_finite
from fairkernel.linear.matrix import numeric_matrix as numeric_matrix
from fairkernel.support.errors import checked
from fairkernel.support.sizes import Sized
from fairkernel.support.threads import map_blocks, row_blocks

Result = TypeVar("Result")

_BLOCK_WORK = 250_000  # in sparse entries: about a third of a millisecond
_DENSE_ENTRY_WORK = 0.25  # a dense entry's cost beside a sparse one's
_ROW_WORK = 4  # a row's exp and log cost as much as so many sparse entries
_WORK_PER_COLUMN = 16  # each block returns a gradient, so it must hold far more entries than there are columns
_MOST_BLOCKS = 64  # enough to keep many threads busy; more only add gradients to merge
_SAMPLE_ROWS = 128  # enough to judge a column's usual value and the density

_SPARSE_DENSITY = 0.3  # below this, CSR is quicker to read than a dense array
_LARGE_ENTRIES = 2**24  # from here on, the memory of a CSR copy matters
_DENSITY_PER_BYTE = 0.025  # a CSR entry takes 12 bytes, so the copy adds under a third to the size of X

_FAR_FROM_ZERO = 1e3  # in spreads. The Hessian squares it, and so loses six digits
_LEAST_SPREAD = 1e-3  # so that a constant column is shifted only if it is larger than 1

_NARROW_COLUMNS = 32  # shorter rows do not fill the vector registers, so they are quicker read by column
_SMALL_COPY_BYTES = 1 << 27  # the largest X that is copied for that
_TRANSPOSED_ENTRIES = 1 << 14  # at a time, which stay in the second-level cache
_COMPRESSED_ENTRIES = 1 << 18  # compressed at a time, so that the scratch space stays in cache
_PREDICTED_ENTRIES = 1 << 19  # in a block at prediction, which all models read while it is in cache


class Block(NamedTuple):
    span: slice
    rows: Rows


class SparseRows(NamedTuple):
    """The arrays of a CSR matrix. The kernels take a plain tuple, since Numba compiles anew for a named one."""

    data: Array
    indices: Array
    indptr: Array


def _floats(values: Array) -> Array:
    return frozen(values if values.dtype == np.float32 else np.ascontiguousarray(values, np.float64))


def _transposed(block: Array) -> Array:
    """A few rows at a time, since NumPy would read the whole block again for each column."""
    columns = np.empty(block.shape[::-1], np.float32 if block.dtype == np.float32 else np.float64)
    for rows in row_blocks(len(block), max(_TRANSPOSED_ENTRIES // block.shape[1], 1)):
        columns[:, rows] = block[rows].T
    return frozen(columns)


def strided_sample(matrix: Any) -> Any:
    stride = max(matrix.shape[0] // _SAMPLE_ROWS, 1) | 1  # odd, so that alternating rows do not fool it
    return matrix[::stride].astype(np.float64)


def _sparse_enough(density: float, matrix: Array) -> bool:
    # A large X is compressed only where the copy adds under a third to its size.
    if matrix.size < _LARGE_ENTRIES:
        return density < _SPARSE_DENSITY
    entry_bytes: int = max(matrix.itemsize, 4)  # narrower types would be copied to floats anyway
    return density < _DENSITY_PER_BYTE * entry_bytes


def choose_shift(matrix: Any) -> Array:
    """A value to take off each column: its usual value where that makes X sparse, as with standardised
    one-hot columns, or its middle where it lies so far from zero that the Hessian would lose its digits."""
    shift = np.zeros(matrix.shape[1])
    if matrix.shape[0] < 2:
        return shift
    # A sparse column with gaps reaches zero, so it is not far from it.
    columns, sample = (
        full_columns(strided_sample(matrix)) if is_sparse(matrix) else (slice(None), strided_sample(matrix))
    )
    if not np.isfinite(sample).all():
        raise not_finite()
    ordered = np.sort(sample, axis=0)
    middle = ordered[len(sample) // 2]
    if not is_sparse(matrix) and _sparse_enough(float(np.mean(sample != middle)), matrix):
        return np.asarray(middle)
    spread = ordered[-1] - ordered[0]
    is_far = np.abs(middle) > _FAR_FROM_ZERO * np.maximum(spread, _LEAST_SPREAD)
    shift[columns] = np.where(is_far, middle, 0.0)
    return shift


def full_columns(matrix: Any) -> tuple[Array, Array]:
    """The k columns that every row of a canonical CSR matrix stores, and their (n, k) values."""
    n_rows, n_columns = matrix.shape
    check_columns(int(np.count_nonzero((matrix.indices < 0) | (matrix.indices >= n_columns))))
    is_full = np.bincount(matrix.indices, minlength=n_columns) == n_rows
    return np.flatnonzero(is_full), matrix.data[is_full[matrix.indices]].reshape(n_rows, -1)


def _shifted(matrix: Any, shift: Array) -> Any:
    """`matrix - shift` as a new CSR array. A row that lacks a shifted column gains an entry."""
    from scipy.sparse import csr_array

    return csr_array(matrix) - csr_array(shift[None])[np.zeros(matrix.shape[0], np.intp)]


class Design(Sized):
    """`X - shift`, in blocks. Large arrays of floats and CSR matrices are read in place, unless they are shifted."""

    def __init__(self, matrix: Any, shift: Array | None = None) -> None:
        self.n_rows, self.n_columns = matrix.shape
        if shift is None:
            matrix = densified(matrix)
        self.shift = choose_shift(matrix) if shift is None else shift
        self.sparse: bool = is_sparse(matrix)
        if self.sparse:
            self.blocks = self._csr_blocks(_shifted(matrix, self.shift) if self.shift.any() else matrix)
            return

        density = float(np.mean(strided_sample(matrix) != self.shift))
        self.sparse = self.n_rows > _SAMPLE_ROWS and _sparse_enough(density, matrix)
        if self.sparse:
            self.blocks = self._blocks(matrix.size * density, lambda span: self._compress(matrix[span]))
        else:
            self.blocks = self._blocks(matrix.size * _DENSE_ENTRY_WORK, lambda span: self._dense_rows(matrix, span))

    def _blocks(self, entry_work: float, build: Callable[[slice], Rows]) -> list[Block]:
        """Divide the rows into blocks that are each worth a thread's while, and build them."""
        work = entry_work + _ROW_WORK * self.n_rows
        block_work = max(_BLOCK_WORK, _WORK_PER_COLUMN * self.n_columns)
        n_blocks = min(work / block_work, _MOST_BLOCKS)
        spans = row_blocks(self.n_rows, int(self.n_rows / max(n_blocks, 1)) + 1)
        return map_blocks(lambda span: Block(span, build(span)), spans)

    def _csr_blocks(self, matrix: Any) -> list[Block]:
        data = _floats(matrix.data)
        indices = frozen(matrix.indices)

        def build(span: slice) -> Rows:
            return data, indices, frozen(matrix.indptr[span.start : span.stop + 1])

        return self._blocks(matrix.nnz, build)

    def _dense_rows(self, matrix: Array, span: slice) -> Rows:
        is_shifted = self.shift.any()
        by_column = matrix.flags.f_contiguous
        if by_column and not is_shifted and matrix.dtype in (np.float32, np.float64):
            return frozen(matrix.T), (span.start, span.stop)
        block = matrix[span] - self.shift if is_shifted else matrix[span]
        is_narrow = self.n_columns < _NARROW_COLUMNS and matrix.nbytes <= _SMALL_COPY_BYTES
        if by_column or is_narrow:
            return (_floats(block.T) if by_column else _transposed(block)), (0, len(block))
        return _floats(block)

    def _compress(self, dense: Array) -> Rows:
        pieces = []
        indptr = np.zeros(len(dense) + 1, np.int32)
        used = 0
        step = max(_COMPRESSED_ENTRIES // self.n_columns, 1)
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

        rows = sparse_view(block.rows)
        if rows is None:
            return dense_view(block.rows)
        return csr_array((rows.data, rows.indices, rows.indptr), shape=(len(rows.indptr) - 1, self.n_columns))

    def run(self, work: Callable[[slice, Rows], Result]) -> list[Result]:
        return map_blocks(lambda block: work(*block), self.blocks)

    def margins(self, coef: Array) -> Array:
        out = np.empty(self.n_rows)
        check_columns(sum(self.run(lambda span, rows: row_margins(rows, coef, out[span]))))
        return out

    def unshifted_margins(self, coef: Array) -> Array:
        """For coefficients of X itself."""
        return self.margins(np.append(coef[:-1], coef[-1] + self.shift @ coef[:-1]))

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
            for k in range(len(directions)):  # one at a time, since only a single line of `out` is contiguous
                check_columns(influence_scores(rows, residuals[span], directions[k : k + 1], out[k, span][None]))

        self.run(fill)
        return out


def sparse_view(rows: Rows) -> SparseRows | None:
    """The rows' own entries, unless they are dense."""
    if not (isinstance(rows, tuple) and len(rows) == 3):
        return None
    data, indices, indptr = rows
    entries = slice(indptr[0], indptr[-1])
    return SparseRows(data[entries], indices[entries], indptr - indptr[0])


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
        spans = row_blocks(len(matrix), max(_PREDICTED_ENTRIES // matrix.shape[1], 1))
        map_blocks(lambda span: work(span, _floats(matrix[span])), spans)
