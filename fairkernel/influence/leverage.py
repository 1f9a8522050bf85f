"""How far a row, or a person's rows together, can move their own margins."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fairkernel.arrays import Array
from fairkernel.data.shards import SHARD_NUMBER, Shards
from fairkernel.influence.fit import Fit
from fairkernel.influence.margin_loss import LossTerms
from fairkernel.influence.validation import MeasuredShard, Validation
from fairkernel.kernels.leverage import sparse_leverages
from fairkernel.linear.design import Block, Design, check_columns
from fairkernel.linear.linalg import Cholesky
from fairkernel.support.threads import map_blocks, serial_blas

MOST_EXACT_COLUMNS = 1024  # past this the solver has no factorised Hessian, and leverages are estimated
_N_PROBES = 8  # an estimate is then off by half for one row, and right on average over a cell
_PROBE_ACCURACY = 0.05  # of each solve: far below the noise of so few probes
_MOST_PROJECTIONS = 1 << 20  # rows times directions held at once: 8 MB


class Leverage(NamedTuple):
    """Entries of `X H^-1 X'` for one shard's measured rows, where H is the Hessian of one fit."""

    own: Array  # (n,): the diagonal
    shared: Array | None  # (n,): the mean entry between a row and the other rows of its person
    people: Array | None

    def own_effect(self, factors: Array) -> Array:
        """In the margins of the step `H^-1 X' factors`, the part that is due to each row's own person."""
        effect: Array = self.own * factors
        if self.people is not None and self.shared is not None:
            effect += self.shared * (np.bincount(self.people, factors).take(self.people) - factors)
        return effect


def leverages(fit: Fit, validation: Validation) -> Shards[Leverage]:
    with serial_blas():
        if isinstance(fit.solve, Cholesky):
            root = fit.solve.root() @ fit.newton.pull_back(np.eye(fit.newton.size))  # from parameters to coefficients
            may_square = not len(fit.solve.flat)
        else:
            root, may_square = _random_root(fit), False
    return validation.shards.map(_leverage, validation.designs, root, may_square).keep()


def _leverage(shard: MeasuredShard, design: Design, root: Array, may_square: bool) -> Leverage:
    """`root` is (k, d + 1): coefficient vectors whose outer products add up to the inverse Hessian.

    `may_square` says that this inverse is small enough to form, and would keep its digits.
    """
    cells = shard.cells
    people = cells.people
    rows = np.arange(design.n_rows)[shard.rows]
    if design.sparse and may_square:
        own = _sparse_diagonal(design, root)[shard.rows]
    else:
        own = np.zeros(len(cells))
        for projections in _projections(design, rows, root):
            own += np.einsum("ij,ij->i", projections, projections)
    if people is not None:
        n_others = np.bincount(people).take(people) - 1
        in_company = np.flatnonzero(n_others)
        shared = np.zeros(len(cells))
        for projections in _projections(design, rows[in_company], root):
            shared[in_company] += _products_with_others(projections, people[in_company]) / n_others[in_company]
        return Leverage(own, shared, people)
    if cells.are_frequencies and cells.weights is not None:  # only one of the observations is left out
        own /= np.maximum(cells.weights, 1)
    return Leverage(own, None, None)


def _sparse_diagonal(design: Design, root: Array) -> Array:
    """(n,): of all the design's rows."""
    with serial_blas():
        inverse = root.T @ root
    out = np.empty(design.n_rows)

    def fill(span: slice, rows: Any) -> None:
        data, indices, indptr = rows
        check_columns(sparse_leverages(data, indices, indptr, inverse, out[span]))

    design.run(fill)
    return np.maximum(out, 0.0, out=out)  # collinear columns can leave rounding below 0


def _projections(design: Design, rows: Array, root: Array) -> Iterator[Array]:
    """The margins of these ascending rows, (len(rows), step), under a few of the root's vectors at a time."""
    if len(rows):
        step = max(_MOST_PROJECTIONS // len(rows), 1)
        for start in range(0, len(root), step):
            yield _margins(design, rows, root[start : start + step])


def _margins(design: Design, rows: Array, directions: Array) -> Array:
    weights = np.ascontiguousarray(directions[:, :-1].T)
    out = np.empty((len(rows), len(directions)))

    def fill(block: Block) -> None:
        first, stop = np.searchsorted(rows, [block.span.start, block.span.stop])
        matrix = design.matrix_of(block)
        if stop - first < matrix.shape[0]:
            matrix = matrix[rows[first:stop] - block.span.start]
        np.add(matrix @ weights, directions[:, -1], out=out[first:stop])

    with serial_blas():
        map_blocks(fill, design.blocks)
    return out


def _products_with_others(vectors: Array, people: Array) -> Array:
    """(n,): the dot product of each row's vector with the sum of those of its person's other rows."""
    distinct, places = np.unique(people, return_inverse=True)
    members = csr_array((np.ones(len(people)), (places, np.arange(len(people)))), (len(distinct), len(people)))
    return np.asarray(np.einsum("ij,ij->i", vectors, (members @ vectors)[places] - vectors))


def _random_root(fit: Fit) -> Array:
    """If z has covariance H, then `H^-1 z` has covariance `H^-1`."""
    newton = fit.newton
    solve = newton.inverse_hessian(fit.settled_loss(), fit.parameters, 0.0, _PROBE_ACCURACY)
    probes = newton.pull_back(fit.designs.total(_probes, fit.terms, SHARD_NUMBER).T).T
    penalty_noise = np.random.default_rng(0).standard_normal((_N_PROBES, newton.size - 1))
    probes[:, :-1] += penalty_noise / np.sqrt(newton.settings.C)
    return np.asarray(np.array([newton.coef(solve(probe.copy())) for probe in probes]) / np.sqrt(_N_PROBES))


def _probes(design: Design, terms: LossTerms, number: int) -> Array:
    """(n_probes, d + 1): draws whose covariance is this shard's part of the Hessian."""
    rng = np.random.default_rng(1 + number)
    roots = np.sqrt(terms.curvature)
    return np.array([design.row_sum(roots * rng.standard_normal(len(roots))) for _ in range(_N_PROBES)])
