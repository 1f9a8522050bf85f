"""The Lagrangian's least value over all rules, as a function of the rates' prices, with its derivatives.

The choice of the cheapest class is smoothed, so that it has a curvature.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels.choices import choice_curvature, smooth_choices
from fairkernel.postprocessing.classes.measured import Placed, as_tables, rows_per_block
from fairkernel.postprocessing.classes.rate_limits import RateLimits
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, private_table, row_blocks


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
        placed = self._placed

        def choose(rows: slice) -> tuple[float, Array]:
            sums = private_table(tables.shape)
            own = self._chances[rows], placed.parts[rows]
            return smooth_choices(*own, tables, width, placed.weights[rows], self._choices[rows], sums), sums

        values, block_sums = zip(*map_blocks(choose, self._blocks(tables.size)), strict=True)
        value = sum(values)
        sums = np.sum(block_sums, axis=0)
        checked(-int(np.isnan(value)))
        return Response(value, self._effects @ sums.swapaxes(0, 1).ravel())

    def curvature(self, width: float) -> Array:
        """(m, m): how fast the last response's rates fall as their prices rise."""
        starts, rates, effects = self._terms
        n_rates = self._effects.shape[0]
        columns = self._chances, self._placed.parts, self._choices, self._placed.weights

        def add_up(rows: slice) -> Array:
            out = private_table((n_rates, n_rates))
            chances, parts, choices, weights = (column[rows] for column in columns)
            scratch = np.empty_like(rates), np.empty(len(rates))
            checked(choice_curvature(chances, parts, choices, weights, starts, rates, effects, *scratch, out))
            return out

        first, *others = map_blocks(add_up, self._blocks(n_rates**2))
        return np.asarray(sum(others, first) / width)

    def _blocks(self, table_size: int) -> list[slice]:
        """Each block fills a table of its own, so it must have more rows than that has entries."""
        return row_blocks(len(self._chances), max(rows_per_block(self._chances), table_size))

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
