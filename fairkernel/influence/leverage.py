"""How far a row, or a person's rows together, can move their own margins."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.influence.scores import Fit
from fairkernel.linear.design import Design
from fairkernel.support.threads import serial_blas

MOST_EXACT_COLUMNS = 1024  # past this the solver has no factorised Hessian, and leverages are estimated
_N_PROBES = 8  # an estimate is then off by half for one row, and right on average over a cell
_PROBE_ACCURACY = 0.05  # of each solve: far below the noise of so few probes


@dataclass(frozen=True)
class Leverage:
    """Entries of `X H^-1 X'`, for the Hessian H of one fit."""

    own: Array  # (n,): the diagonal
    shared: Array | None  # (n,): the mean entry between a row and the other rows of its person
    people: Array | None

    @classmethod
    def of(cls, fit: Fit, design: Design, rows: Array | slice, cells: Cells) -> "Leverage":
        """For these `rows` of the design, whose cells are given."""
        people = cells.people
        own = np.zeros(len(cells))
        with_others = np.zeros(len(cells))
        for direction in _root_of_inverse_hessian(fit):
            projections = design.margins(direction)[rows]
            own += projections**2
            if people is not None:
                with_others += projections * _sum_of_others(projections, people)
        if people is not None:
            n_others = _sum_of_others(np.ones(len(cells)), people)
            return cls(own, with_others / np.maximum(n_others, 1), people)
        if cells.are_frequencies and cells.weights is not None:  # only one of the observations is left out
            own /= np.maximum(cells.weights, 1)
        return cls(own, None, None)

    def own_effect(self, factors: Array) -> Array:
        """In the margins of the step `H^-1 X' factors`, the part that is due to each row's own person."""
        effect: Array = self.own * factors
        if self.people is not None:
            effect += self.shared * _sum_of_others(factors, self.people)
        return effect


def _sum_of_others(values: Array, people: Array) -> Array:
    return np.asarray(np.bincount(people, values).take(people) - values)


def _root_of_inverse_hessian(fit: Fit) -> Iterator[Array]:
    """Coefficient vectors whose outer products add up to the inverse Hessian."""
    return _exact_root(fit) if fit.design.n_columns <= MOST_EXACT_COLUMNS else _random_root(fit)


def _exact_root(fit: Fit) -> Iterator[Array]:
    inverse = fit.directions(list(np.eye(fit.newton.size)))
    # Columns may differ in size by many powers of ten, which the eigenvalues would not survive.
    sizes = np.sqrt(np.maximum(inverse.diagonal(), np.finfo(float).tiny))
    with serial_blas():
        values, vectors = np.linalg.eigh(inverse / sizes / sizes[:, None])
    yield from np.ascontiguousarray((sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))).T)


def _random_root(fit: Fit) -> Iterator[Array]:
    """If z has covariance H, then `H^-1 z` has covariance `H^-1`."""
    rng = np.random.default_rng(0)
    newton = fit.newton
    roots = np.sqrt(fit.terms().curvature)
    with serial_blas():
        solve = newton.inverse_hessian(fit.loss(), fit.parameters, 0.0, _PROBE_ACCURACY)
    for _ in range(_N_PROBES):
        probe = newton.pull_back(fit.design.row_sum(roots * rng.standard_normal(len(roots))))
        probe[:-1] += rng.standard_normal(newton.size - 1) / np.sqrt(newton.settings.C)
        with serial_blas():
            direction = newton.coef(solve(probe))
        yield direction / np.sqrt(_N_PROBES)
