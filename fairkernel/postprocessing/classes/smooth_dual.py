"""The Lagrangian's least value over all rules, as a function of the rates' prices, with its derivatives.

The choice of the cheapest class is smoothed, so that it has a curvature.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels.choices import choice_curvature, smooth_choices
from fairkernel.postprocessing.classes.measured import Placed, as_tables
from fairkernel.postprocessing.classes.rate_limits import RateLimits
from fairkernel.support.errors import checked


class Response(NamedTuple):
    value: float
    rates: Array  # (m,): as the chances expect them, which is the value's gradient


class SmoothDual:
    """`chances` is (n, d), and `unit_costs` are those of `Constraints`. It remembers its last response's choices."""

    def __init__(self, chances: Array, placed: Placed, unit_costs: Array, limits: RateLimits) -> None:
        self._chances = chances
        self._placed = placed
        self._unit_costs = unit_costs
        self._effects = limits.effects
        self._by_cell = limits.effects.T
        self._choices = np.empty((len(chances), len(unit_costs)))
        self._terms = _terms(limits, len(unit_costs), placed.n_parts, chances.shape[1])

    def tables(self, prices: Array) -> Array:
        """(n_parts, k, d): the cost of each choice in each cell, at prices (m,)."""
        added = (self._by_cell @ prices).reshape(self._unit_costs.shape)
        return as_tables(self._unit_costs + added, self._placed.n_parts)

    def respond(self, prices: Array, width: float) -> Response:
        tables = self.tables(prices)
        sums = np.zeros(tables.shape)
        placed = self._placed
        value = smooth_choices(self._chances, placed.parts, tables, width, placed.weights, self._choices, sums)
        checked(-int(np.isnan(value)))
        return Response(value, self._effects @ sums.swapaxes(0, 1).ravel())

    def curvature(self, width: float) -> Array:
        """(m, m): how fast the last response's rates fall as their prices rise."""
        starts, rates, effects = self._terms
        n_rates = self._effects.shape[0]
        out = np.zeros((n_rates, n_rates))
        rows = self._chances, self._placed.parts, self._choices, self._placed.weights
        checked(choice_curvature(*rows, starts, rates, effects, np.empty_like(rates), np.empty(len(rates)), out))
        out /= width
        return out

    def true_rates(self) -> Array:
        """(m,): the last response's rates by the rows' true cells."""
        placed = self._placed
        n_cells = self._unit_costs[0].size
        sums = [np.bincount(placed.codes, shares * placed.weights, n_cells) for shares in self._choices.T]
        return np.asarray(self._effects @ np.concatenate(sums))


def _terms(limits: RateLimits, n_classes: int, n_parts: int, cells_per_part: int) -> tuple[Array, Array, Array]:
    """The effects by part and chosen class, as `choice_curvature` takes them."""
    matrix = limits.effects
    rates = np.repeat(np.arange(limits.n_rates), np.diff(matrix.indptr))
    chosen, parts, cells = np.unravel_index(matrix.indices, (n_classes, n_parts, cells_per_part))
    terms, term_of = np.unique((parts * n_classes + chosen) * limits.n_rates + rates, return_inverse=True)
    effects = np.zeros((len(terms), cells_per_part))
    effects[term_of, cells] = matrix.data
    starts = terms.searchsorted(np.arange(n_parts * n_classes + 1) * limits.n_rates)
    return frozen(starts.astype(np.int32)), frozen((terms % limits.n_rates).astype(np.int32)), frozen(effects)
