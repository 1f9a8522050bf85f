"""One cell table for each set of columns, from which the cells of chosen slices are taken out."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.slices.bins import Binned
from fairkernel.kernels.slices import add_cells, best_conjunction
from fairkernel.support.errors import checked, warn
from fairkernel.support.threads import map_blocks, row_blocks

# Past these, a search would take minutes or gigabytes.
MOST_SETS = 200_000
MOST_VISITS = 20_000_000_000  # rows times sets
MOST_ENTRIES = 50_000_000
MOST_CONJUNCTIONS = 5_000_000_000

_WORK_CELLS = 2048  # their positions stay in the first-level cache
_CACHED_CELLS = 1 << 15  # the cells that several tables read in turn, from the second-level cache
_BLOCK_SETS = 32  # enough to share those reads, and to repay a thread

Ranges = dict[int, tuple[int, int]]  # a conjunction: (low, high) for each of its columns


class Candidate(NamedTuple):
    score: float  # the log of its likelihood ratio
    ranges: Ranges


def deepest_search(columns: list[Binned], n_rows: int, wanted: int) -> int:
    """The most conditions, up to those wanted, for which the search is within the limits. A warning says if fewer."""
    limits = (
        ("sets of columns", [1] * len(columns), MOST_SETS),
        ("rows times sets of columns", [1] * len(columns), MOST_VISITS // n_rows),
        ("table entries", [column.size for column in columns], MOST_ENTRIES),
        ("conjunctions", [len(column.conditions) for column in columns], MOST_CONJUNCTIONS),
    )
    for depth in range(1, min(wanted, len(columns)) + 1):
        for what, sizes, limit in limits:
            if _summed_products(sizes, depth) <= limit:
                continue
            if depth == 1:
                raise ValueError(f"The search is too large: it has too many {what}. Pass fewer columns.")
            warn(
                f"The search stops at max_conditions={depth - 1}, since {depth} conditions on {len(columns):,} columns "
                f"would take too many {what}. Pass fewer columns to search deeper."
            )
            return depth - 1
    return wanted


def _summed_products(sizes: list[int], depth: int) -> int:
    """Over every set of up to `depth` sizes, the sum of their products. The sets are too many to list."""
    by_length = [1] + [0] * depth
    for size in sizes:
        for length in range(depth, 0, -1):
            by_length[length] += size * by_length[length - 1]
    return sum(by_length[1:])


def column_sets(n_columns: int, depth: int) -> list[tuple[int, ...]]:
    """Every set of up to `depth` columns, smallest first."""
    return [own for size in range(1, min(depth, n_columns) + 1) for own in combinations(range(n_columns), size)]


class Tables:
    """A table catches up with the removed cells only when it is next read, and most never are."""

    def __init__(self, columns: list[Binned], sets: list[tuple[int, ...]], codes: Array, sums: Array) -> None:
        self._codes = codes
        self._sums = sums
        self._sets = [np.array(own) for own in sets]
        self._sizes = np.array([column.size for column in columns])
        self._conditions = np.array([pair for column in columns for pair in column.conditions])
        self._owners = np.repeat(np.arange(len(columns)), [len(column.conditions) for column in columns])
        self._spans = self._spans_of(self._owners)
        self._removed_codes = np.empty_like(codes)
        self._removed_sums = np.empty_like(sums)  # negated
        self._n_removed = 0
        self._caught_up = [0] * len(sets)
        blocks = map_blocks(self._tabulate, row_blocks(len(sets), _BLOCK_SETS))
        self._tables = [table for block in blocks for table in block]

    def _spans_of(self, owners: Array) -> Array:
        starts = owners.searchsorted(np.arange(len(self._sizes) + 1))
        return np.column_stack([starts[:-1], starts[1:]])

    def _tabulate(self, block: slice) -> list[Array]:
        sets = self._sets[block]
        tables = [np.zeros((math.prod(self._sizes[own].tolist()), self._sums.shape[1])) for own in sets]
        work = np.empty(_WORK_CELLS, np.uint32)
        for start in range(0, len(self._sums), _CACHED_CELLS):
            sums = self._sums[: start + _CACHED_CELLS]
            for own, table in zip(sets, tables, strict=True):
                checked(-add_cells(self._codes, own, self._sizes, sums, start, work, table))
        return tables

    def remove(self, cells: Array) -> None:
        end = self._n_removed + len(cells)
        self._removed_codes[:, self._n_removed : end] = self._codes.take(cells, axis=1)
        self._removed_sums[self._n_removed : end] = -self._sums.take(cells, axis=0)
        self._n_removed = end

    def best(
        self, positions: list[int], totals: Array, least: int, most: int, sign: int, within: Ranges | None = None
    ) -> list[Candidate]:
        """The best conjunction of each of those sets, among the cells left. `totals` are of the cells compared."""
        conditions = self._conditions
        spans = self._spans
        if within:
            allowed = np.ones(len(conditions), bool)
            for column, (low, high) in within.items():
                allowed &= (self._owners != column) | ((conditions[:, 0] >= low) & (conditions[:, 1] <= high))
            conditions = conditions[allowed]
            spans = self._spans_of(self._owners[allowed])
        totals = totals[: self._sums.shape[1]].copy()
        removed = self._removed_sums[: self._n_removed]
        pairs = list(map(tuple, conditions.tolist()))
        sizes = self._sizes

        def scan(block: slice) -> list[Candidate]:
            entries = np.empty(_WORK_CELLS, np.uint32)
            work = np.empty(2 * max(self._tables[position].size for position in positions[block]))
            found = []
            for position in positions[block]:
                own = self._sets[position]
                table = self._tables[position]
                if (start := self._caught_up[position]) < len(removed):
                    checked(-add_cells(self._removed_codes, own, sizes, removed, start, entries, table))
                    self._caught_up[position] = len(removed)
                out = np.zeros((2, len(own)), np.int64)
                score = best_conjunction(table, own, sizes, conditions, spans, totals, least, most, sign, work, out)
                checked(-(score < 0))
                ranges = {column: pairs[i] for column, i in zip(own.tolist(), out[0].tolist(), strict=True)}
                found.append(Candidate(score, ranges))
            return found

        return [candidate for block in map_blocks(scan, row_blocks(len(positions), _BLOCK_SETS)) for candidate in block]
