"""Weighted least squares from the columns' products: one pass, and one more if some columns nearly cancel.

A direction is a combination of columns. Its strength is its spread, once every column has a spread of about 1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.support.threads import map_blocks, row_blocks, serial_blas

ROUNDING = 1e-12  # a spread of this share of the values' size is what arithmetic leaves of a constant
WEAK = 1e-6  # of the strongest direction. One below it may be the rounding of single precision; scikit-learn drops it

_RESOLVED = 1e-5  # of the strongest direction. The products hold its square to about six digits
_BEYOND_CHANCE = 5.0  # standard errors: a weak direction with such a coefficient is no rounding
_LEAST_SQUARE = 1e-280  # a smaller sum of squares may have lost terms to underflow
_LIKE_UNITS = 100.0  # times the median spread. A wider range would magnify the rounding in a direction
_SAMPLE_ROWS = 64  # the origin only keeps digits from being lost, and the means are taken off exactly
_BLOCK_ENTRIES = 1 << 17  # centred at a time, so that the copy stays in cache
_ROWS_PER_COLUMN = 16  # each block returns a matrix of products, which must stay small beside its rows


class LeastSquares(NamedTuple):
    coef: Array  # (d,): the shortest of those that fit best
    intercept: float
    rank: int
    singular_values: Array  # (d,), in descending order


class _Table(NamedTuple):
    """The rows of one fit."""

    X: Any  # (n, d): an array or a CSR matrix
    target: Array
    weights: Array | None

    def _dense(self, rows: Array | slice) -> Array:
        return np.asarray(self.X[rows] if isinstance(self.X, np.ndarray) else self.X[rows].toarray())

    @property
    def n_counted(self) -> int:
        return len(self.target) if self.weights is None else int(np.count_nonzero(self.weights))

    def middle(self) -> Array:
        """(d + 1,): a value near the middle of each column and of the target. A constant column's is its own."""
        rows = np.arange(len(self.target)) if self.weights is None else np.flatnonzero(self.weights)
        some = rows[:: len(rows) // _SAMPLE_ROWS + 1]
        sample = np.column_stack([self._dense(some), self.target[some]]).astype(float)
        return np.asarray(np.sort(sample, axis=0)[len(some) // 2])

    def total(self, function: Callable[[Array], Array], origin: Array) -> Array:
        """Summed over blocks, (d + 2, rows), of X and the target less `origin` and of 1, times the weights' roots."""
        n_rows, n_columns = self.X.shape

        def of_block(rows: slice) -> Array:
            columns = np.empty((n_columns + 2, rows.stop - rows.start))
            np.subtract(self._dense(rows).T, origin[:-1, None], out=columns[:n_columns])
            np.subtract(self.target[rows], origin[-1], out=columns[n_columns])
            columns[-1] = 1.0
            with np.errstate(over="ignore", invalid="ignore"):  # the sums are checked
                if self.weights is not None:
                    columns *= np.sqrt(self.weights[rows])
                return function(columns)

        blocks = row_blocks(n_rows, max(_BLOCK_ENTRIES // n_columns, _ROWS_PER_COLUMN * n_columns))
        return np.asarray(np.sum(map_blocks(of_block, blocks), axis=0))


class _Directions(NamedTuple):
    """k uncorrelated combinations of the centred columns."""

    vectors: Array  # (d, k), in the columns' own units
    squares: Array  # (k,): each one's weighted sum of squares
    with_target: Array  # (k,): and of products with the target

    def only(self, is_kept: Array) -> "_Directions":
        return _Directions(*(each[..., is_kept] for each in self))

    @property
    def coef(self) -> Array:
        return np.asarray(self.vectors @ (self.with_target / self.squares))

    @property
    def gains(self) -> Array:
        """(k,): how much of the target's sum of squares each explains."""
        return np.asarray(self.with_target / self.squares * self.with_target)


def least_squares(X: Any, target: Array, weights: Array | None, fit_intercept: bool) -> LeastSquares | None:
    """X is (n, d), an array or a CSR matrix, and the others are (n,). None if floats cannot hold the squares."""
    table = _Table(X, target, weights)
    origin = table.middle() * fit_intercept
    with serial_blas():
        products = table.total(lambda columns: columns @ columns.T, origin)
        if not np.isfinite(products).all() or products[-1, products.diagonal() < _LEAST_SQUARE].any():
            return None
        weight = products[-1, -1]
        means = products[-1, :-1] / weight * fit_intercept
        scatter = products[:-1, :-1] - np.outer(means, products[-1, :-1])
        spreads = np.sqrt(products.diagonal()[:-2])
        sizes = np.hypot(spreads, origin[:-1] * np.sqrt(weight))
        coef, rank = _solve(table, origin + means, scatter, spreads, ROUNDING * sizes)
        squares = np.linalg.eigvalsh(scatter[:-1, :-1])
    centre = origin + means
    return LeastSquares(coef, float(centre[-1] - centre[:-1] @ coef), rank, np.sqrt(np.maximum(squares[::-1], 0.0)))


def _solve(table: _Table, centre: Array, scatter: Array, spreads: Array, roundings: Array) -> tuple[Array, int]:
    """The coefficients and the rank. `spreads` and `roundings` are (d,), as roots of sums of squares."""
    varies = spreads > roundings
    if not varies.any():
        return np.zeros(len(spreads)), 0
    own = spreads[varies]
    squares, of_varying = np.linalg.eigh(scatter[:-1, :-1][np.ix_(varies, varies)] / own / own[:, None])
    vectors = np.zeros((len(spreads), len(own)))
    vectors[varies] = of_varying / own[:, None]
    strongest = max(squares[-1], 1.0)

    def is_above_rounding(some: _Directions) -> Array:
        noise = ((some.vectors * roundings[:, None]) ** 2).sum(axis=0)
        return np.asarray(some.squares > np.maximum(noise, ROUNDING**2 * strongest))

    every = _Directions(vectors, squares, scatter[-1, :-1] @ vectors)
    is_resolved = (squares > _RESOLVED**2 * strongest) & is_above_rounding(every)
    strong = every.only(is_resolved)
    if is_resolved.all():
        return strong.coef, len(own)

    faint = _measured_again(table, centre, vectors[:, ~is_resolved], strong)
    is_kept = is_above_rounding(faint)
    real = faint.only(is_kept)
    unexplained = max(scatter[-1, -1] - strong.gains.sum() - real.gains.sum(), ROUNDING * scatter[-1, -1])
    variance = unexplained / max(table.n_counted - len(own), 1)
    explains_target = real.gains > _BEYOND_CHANCE**2 * variance
    is_kept[is_kept.copy()] = explains_target | (real.squares > WEAK**2 * strongest)
    coef = strong.coef + faint.only(is_kept).coef
    coef[varies] = _shortest(coef[varies], faint.only(~is_kept).vectors[varies], own)
    return coef, int(is_resolved.sum() + is_kept.sum())


def _measured_again(table: _Table, centre: Array, vectors: Array, strong: _Directions) -> _Directions:
    """Directions too faint for the columns' products, from the rows themselves, where they cancel before squaring."""

    def products_of(columns: Array) -> Array:
        combined = vectors.T @ columns[:-2]
        return np.hstack([combined @ combined.T, combined @ columns[:-1].T])

    own, with_columns, with_target = np.split(table.total(products_of, centre), [vectors.shape[1], -1], axis=1)
    with_strong = with_columns @ strong.vectors
    overlap = with_strong / strong.squares  # left by the first pass's rounding
    squares, turn = np.linalg.eigh(own - overlap @ with_strong.T)
    apart = vectors - strong.vectors @ overlap.T
    return _Directions(apart @ turn, squares, (with_target.ravel() - overlap @ strong.with_target) @ turn)


def _shortest(coef: Array, free: Array, spreads: Array) -> Array:
    """Moved along the `free` directions, (d, k), to its least length: in the user's units, unless they are unlike."""
    usual = np.median(spreads)
    units = spreads / np.clip(spreads, usual / _LIKE_UNITS, usual * _LIKE_UNITS)
    return np.asarray(coef - free @ np.linalg.lstsq(free * units[:, None], coef * units, rcond=None)[0])
