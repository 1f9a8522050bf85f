"""How far a row, or a person's rows together, can move their own margins."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf
from scipy.sparse import csr_array

from fairkernel.arrays import Array
from fairkernel.data.shards import SHARD_NUMBER, Shards
from fairkernel.influence.fit import Fit
from fairkernel.influence.validation import MeasuredShard, Validation
from fairkernel.linear.design import Design
from fairkernel.linear.objective import RowTerms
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
        root = _exact_root(fit) if len(fit.newton.shift) <= MOST_EXACT_COLUMNS else _random_root(fit)
    return validation.shards.map(_leverage, validation.designs, root).keep()


def _leverage(shard: MeasuredShard, design: Design, root: Array) -> Leverage:
    """`root` is (k, d + 1): coefficient vectors whose outer products add up to the inverse Hessian."""
    cells = shard.cells
    people = cells.people
    n_others = np.zeros(len(cells), int) if people is None else np.bincount(people).take(people) - 1
    in_company = np.flatnonzero(n_others)
    own = np.zeros(len(cells))
    with_others = np.zeros(len(cells))
    step = max(_MOST_PROJECTIONS // design.n_rows, 1)
    for start in range(0, len(root), step):
        projections = _projections(design, root[start : start + step])[shard.rows]
        own += np.einsum("ij,ij->i", projections, projections)
        if people is not None:
            with_others[in_company] += _products_with_others(projections[in_company], people[in_company])
    if people is not None:
        return Leverage(own, with_others / np.maximum(n_others, 1), people)
    if cells.are_frequencies and cells.weights is not None:  # only one of the observations is left out
        own /= np.maximum(cells.weights, 1)
    return Leverage(own, None, None)


def _projections(design: Design, directions: Array) -> Array:
    """(n, k): the margins of k coefficient vectors."""
    weights = np.ascontiguousarray(directions[:, :-1].T)
    out = np.empty((design.n_rows, len(directions)))
    with serial_blas():
        map_blocks(
            lambda block: np.add(design.matrix_of(block) @ weights, directions[:, -1], out=out[block.span]),
            design.blocks,
        )
    return out


def _products_with_others(vectors: Array, people: Array) -> Array:
    """(n,): the dot product of each row's vector with the sum of those of its person's other rows."""
    distinct, places = np.unique(people, return_inverse=True)
    members = csr_array((np.ones(len(people)), (places, np.arange(len(people)))), (len(distinct), len(people)))
    return np.asarray(np.einsum("ij,ij->i", vectors, (members @ vectors)[places] - vectors))


def _exact_root(fit: Fit) -> Array:
    inverse = np.array([fit.solve(unit) for unit in np.eye(fit.newton.size)])
    # Columns may differ in size by many powers of ten, and collinear ones need the pivoting.
    sizes = np.sqrt(np.maximum(inverse.diagonal(), np.finfo(float).tiny))
    factor, pivots, rank, _ = dpstrf(inverse / sizes / sizes[:, None])
    root = np.triu(factor)[:rank, np.argsort(pivots)] * sizes
    return np.asarray(root @ fit.newton.pull_back(np.eye(fit.newton.size)))  # from parameters to coefficients


def _random_root(fit: Fit) -> Array:
    """If z has covariance H, then `H^-1 z` has covariance `H^-1`."""
    newton = fit.newton
    solve = newton.inverse_hessian(fit.loss(), fit.parameters, 0.0, _PROBE_ACCURACY)
    probes = newton.pull_back(fit.designs.total(_probes, fit.terms, SHARD_NUMBER).T).T
    penalty_noise = np.random.default_rng(0).standard_normal((_N_PROBES, newton.size - 1))
    probes[:, :-1] += penalty_noise / np.sqrt(newton.settings.C)
    return np.asarray(np.array([newton.coef(solve(probe.copy())) for probe in probes]) / np.sqrt(_N_PROBES))


def _probes(design: Design, terms: RowTerms, number: int) -> Array:
    """(n_probes, d + 1): draws whose covariance is this shard's part of the Hessian."""
    rng = np.random.default_rng(1 + number)
    roots = np.sqrt(terms.curvature)
    return np.array([design.row_sum(roots * rng.standard_normal(len(roots))) for _ in range(_N_PROBES)])
