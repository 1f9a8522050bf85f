"""The Lagrangian's least value over all rules, as a function of the rates' prices, with its derivatives.

The choice of the cheapest class is smoothed, so that it has a curvature.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels.choices import choice_curvature, smooth_choices
from fairkernel.lp.highs import Entries
from fairkernel.postprocessing.classes.measured import Placed, PlacedRows, as_tables, rows_per_block, summed_by
from fairkernel.postprocessing.classes.rate_limits import RateLimits
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, private_table, row_blocks

_NO_RATE = -1


class Response(NamedTuple):
    value: float
    rates: Array  # (m,): as the chances expect them, which is the value's gradient


class _Choices(NamedTuple):
    """One shard's smoothed choices."""

    chances: Array  # (n, d)
    placed: Placed
    shares: Array  # (n, k)
    sums: Array  # the weight that each class gets in each cell, flat as in `Constraints`, and last the value


class _Terms(NamedTuple):
    """The effects by part and chosen class, as `choice_curvature` takes them."""

    starts: Array
    places: Array  # of each term's rate in its part's line of `rates`
    effects: Array
    rates: Array  # (n_parts, r): those that each part's choices move. A shorter line is filled up with `_NO_RATE`


class SmoothDual:
    """`unit_costs` are those of `Constraints`. It remembers its last response's choices."""

    def __init__(self, chances: PlacedRows, unit_costs: Array, limits: RateLimits) -> None:
        self._chances = chances
        self._unit_costs = unit_costs
        self._effects = limits.effects
        self._by_cell = limits.effects.T
        self._terms = _terms(limits, len(unit_costs), chances.n_parts, chances.cells_per_part)

    @property
    def last_parts(self) -> Array:
        """(m,): the last of the parts whose choices move each rate."""
        last = np.zeros(self._effects.shape[0], np.int64)
        parts, places = np.nonzero(self._terms.rates != _NO_RATE)
        np.maximum.at(last, self._terms.rates[parts, places], parts)
        return last

    def tables(self, prices: Array) -> Array:
        """(n_parts, k, d): the cost of each choice in each cell, at prices (m,)."""
        added = (self._by_cell @ prices).reshape(self._unit_costs.shape)
        return as_tables(self._unit_costs + added, self._chances.n_parts)

    def respond(self, prices: Array, width: float) -> Response:
        self._choices = self._chances.map(_choose, self.tables(prices), width)
        sums = self._choices.total(attrgetter("sums"))
        checked(-int(np.isnan(sums[-1])))
        return Response(sums[-1], self._effects @ sums[:-1])

    def curvature(self, width: float) -> Entries:
        """(m, m): how fast the last response's rates fall as their prices rise. Entries at one place add up."""
        by_part = self._choices.total(_curvature, self._terms)
        parts, ones, others = filled = by_part.nonzero()
        return Entries(self._terms.rates[parts, ones], self._terms.rates[parts, others], by_part[filled] / width)

    def true_rates(self) -> Array:
        """(m,): the last response's rates by the rows' true cells."""
        return np.asarray(self._effects @ self._choices.total(_true_sums, self._unit_costs[0].size))


def _blocks(chances: Array, table_size: int) -> list[slice]:
    """Each block fills a table of its own, so it must have more rows than that has entries."""
    return row_blocks(len(chances), max(rows_per_block(chances), table_size))


def _choose(chances: Array, placed: Placed, tables: Array, width: float) -> _Choices:
    shares = np.empty((len(chances), tables.shape[1]))
    fixed = frozen(tables)

    def choose(rows: slice) -> tuple[float, Array]:
        sums = private_table(tables.shape)
        own = frozen(chances[rows]), frozen(placed.parts[rows])
        return smooth_choices(*own, fixed, width, frozen(placed.weights[rows]), shares[rows], sums), sums

    values, block_sums = zip(*map_blocks(choose, _blocks(chances, tables.size)), strict=True)
    return _Choices(chances, placed, shares, np.append(np.sum(block_sums, axis=0).swapaxes(0, 1), sum(values)))


def _curvature(choices: _Choices, terms: _Terms) -> Array:
    starts, rates, effects = map(frozen, (terms.starts, terms.places, terms.effects))
    n_parts, n_rates = terms.rates.shape
    columns = frozen(choices.chances), frozen(choices.placed.parts), choices.shares, frozen(choices.placed.weights)

    def add_up(rows: slice) -> Array:
        out = private_table((n_parts, n_rates, n_rates))
        chances, parts, shares, weights = (column[rows] for column in columns)
        scratch = np.empty_like(rates), np.empty(len(rates))
        checked(choice_curvature(chances, parts, shares, weights, starts, rates, effects, *scratch, out))
        return out

    first, *others = map_blocks(add_up, _blocks(choices.chances, n_parts * n_rates**2))
    return sum(others, first)


def _true_sums(choices: _Choices, n_cells: int) -> Array:
    placed = choices.placed
    return summed_by(placed.codes, n_cells, placed.weights, choices.shares).T.ravel()


def _terms(limits: RateLimits, n_classes: int, n_parts: int, cells_per_part: int) -> _Terms:
    matrix = limits.effects
    rates = np.repeat(np.arange(limits.n_rates), np.diff(matrix.indptr))
    chosen, parts, cells = np.unravel_index(matrix.indices, (n_classes, n_parts, cells_per_part))
    terms, term_of = np.unique((parts * n_classes + chosen) * limits.n_rates + rates, return_inverse=True)
    effects = np.zeros((len(terms), cells_per_part))
    effects[term_of, cells] = matrix.data
    starts = terms.searchsorted(np.arange(n_parts * n_classes + 1) * limits.n_rates)

    choices, term_rates = np.divmod(terms, limits.n_rates)
    pairs, pair_of = np.unique(choices // n_classes * limits.n_rates + term_rates, return_inverse=True)
    pair_parts, pair_rates = np.divmod(pairs, limits.n_rates)
    places = np.arange(len(pairs)) - pair_parts.searchsorted(pair_parts)
    own_rates = np.full((n_parts, places.max(initial=0) + 1), _NO_RATE)
    own_rates[pair_parts, places] = pair_rates
    return _Terms(starts.astype(np.int32), places[pair_of].astype(np.int32), effects, own_rates)
