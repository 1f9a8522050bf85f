"""Approximate inverses of a wide Hessian, and what each costs to build.

Work is counted in the time that a Hessian product spends on one entry of X.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.linalg import cholesky_solver, gram
from fairkernel.linear.penalised import Hessian

# From the Hessian's present diagonal and a residual to the preconditioned residual.
Preconditioner = Callable[[Array, Array], Array]

_BLAS_SPEEDUP = 16  # multiply-adds that BLAS does per unit of work
_VECTOR_WORK = 10  # per row and per column, for the vectors of one iteration
_COPY_WORK = 8  # per entry, to pick and scale the rows or a square matrix
_DENSE_COLUMN = 0.1  # columns with this share of nonzeros overlap enough to be strongly correlated
_SMALLEST_BLOCK = 64  # factorising fewer columns is no quicker
_BLOCK_GROWTH = 3  # each block costs about ten times the last, so those that were outgrown hardly count
_ALWAYS_AFFORDABLE = 4096  # the side of a 134 MB matrix; a larger one needs an X of that size
_WOODBURY_CONDITION = 1e13  # the Woodbury identity subtracts, and past this it keeps no digits


class Plan(NamedTuple):
    work: float
    build: Callable[[Hessian], Preconditioner]


def jacobi(diagonal: Array, residual: Array) -> Array:
    """Undoes the columns' scales, but not their correlations."""
    return np.asarray(residual / diagonal)


def block_jacobi(counts: Array, n_columns: int, hessian: Hessian) -> Preconditioner:
    """Exact for the intercept and the `n_columns` densest columns, and diagonal for the rest."""
    curvatures = hessian.diagonal()[:-1]
    # A column that its penalty outweighs does no harm, however dense it is.
    coupling = counts[:-1] * curvatures / (curvatures + hessian.penalty[:-1])
    columns = np.sort(np.argsort(-coupling, kind="stable")[:n_columns])
    inside = np.append(columns, len(curvatures))
    block = hessian.block(columns)
    solve = cholesky_solver(block, block.diagonal() + hessian.penalty[inside])

    def apply(diagonal: Array, residual: Array) -> Array:
        result = jacobi(diagonal, residual)
        result[inside] = solve(residual[inside])
        return result

    return apply


def woodbury(hessian: Hessian) -> Preconditioner:
    """Nearly exact, from an n x n factorisation: `(I + R'R)^-1 = I - R' (I + RR')^-1 R`."""
    # The intercept has no penalty and a huge column has next to none, so they get a floor.
    floor = hessian.diagonal() * len(hessian.penalty) / _WOODBURY_CONDITION
    penalty = np.maximum(hessian.penalty, floor)
    scale = 1 / np.sqrt(np.where(penalty > 0, penalty, 1.0))
    root = hessian.root() * scale
    products = gram(root.T)
    solve = cholesky_solver(products, products.diagonal() + 1)

    def apply(diagonal: Array, residual: Array) -> Array:
        scaled = scale * residual
        return np.asarray(scale * (scaled - root.T @ solve(root @ scaled)))

    return apply


def product_work(counts: Array) -> float:
    """The work of one iteration of conjugate gradients. `counts` is `Loss.column_counts()`."""
    return float(counts.sum() + _VECTOR_WORK * (counts[-1] + len(counts)))


def _factorisation_work(side: float, multiply_adds: float, n_entries: float) -> float:
    """To copy `n_entries` of X, form a Gram matrix of this side, and factorise it."""
    return (multiply_adds + side**3 / 6) / _BLAS_SPEEDUP + _COPY_WORK * (n_entries + side**2)


def _block_plans(counts: Array, largest_side: int) -> Iterator[Plan]:
    n_rows = counts[-1]
    densest_first = np.sort(counts[:-1])[::-1]
    most_columns = min(len(densest_first), largest_side)
    n_columns = max(int((densest_first >= _DENSE_COLUMN * n_rows).sum()), _SMALLEST_BLOCK)
    while True:
        n_columns = min(n_columns, most_columns)
        row_length = densest_first[:n_columns].sum() / n_rows
        multiply_adds = n_rows * min(n_columns**2 / 2, _BLAS_SPEEDUP * _COPY_WORK * row_length**2)
        work = _factorisation_work(n_columns, multiply_adds, counts.sum())
        work *= 1 + n_columns**2 / product_work(counts)  # a large block also slows every later iteration
        yield Plan(work, partial(block_jacobi, counts, n_columns))
        if n_columns == most_columns:
            return
        n_columns *= _BLOCK_GROWTH


def plans(counts: Array, in_memory: bool) -> list[Plan]:
    """The preconditioners that fit in memory, from the cheapest to the most exact."""
    n_rows = counts[-1]
    largest_side = max(_ALWAYS_AFFORDABLE, int(np.sqrt(counts.sum())))
    blocks = list(_block_plans(counts, largest_side))
    if not in_memory or n_rows > min(largest_side, len(counts)):
        return blocks
    multiply_adds = np.minimum(n_rows**2 / 2, _BLAS_SPEEDUP * _COPY_WORK * counts**2).sum()
    by_rows = Plan(_factorisation_work(n_rows, multiply_adds, counts.sum()), woodbury)
    return [*(plan for plan in blocks if _BLOCK_GROWTH * plan.work < by_rows.work), by_rows]
