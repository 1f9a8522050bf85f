"""Slices chosen one at a time, each on the rows that those before it leave over."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.slices.bins import Binned
from fairkernel.assessment.slices.cells import SliceCells
from fairkernel.assessment.slices.significance import effective_size, one_sided_p, rate
from fairkernel.assessment.slices.tables import Ranges, Tables
from fairkernel.kernels.slices import HITS, ROWS, SQUARES, WEIGHT

LEVEL = 0.05  # of the search's own choices: whether to narrow a slice, and whether one is a shadow
_LEAST_GAIN = 1.05  # per condition: on many rows, one that only trims a fringe is significant too
_LARGEST_PART = 2 / 3  # of a slice: a larger part is the same slice with a fringe trimmed
_MOST_OVERLAP = 0.5  # two slices that share more of their joint rows than this read as one
_MOST_REFUSALS = 10  # in a row; after that, what is left is shadows and noise
_REFRESHED_SETS = 8  # at first; the number doubles until the best set is up to date


class Finding(NamedTuple):
    ranges: Ranges
    value: float
    rest_value: float
    p_value: float


class Search:
    def __init__(
        self, columns: list[Binned], sets: list[tuple[int, ...]], cells: SliceCells, least: int, sign: int
    ) -> None:
        self._sets = sets
        self._cells = cells
        self._least = least
        self._sign = sign
        self._totals = cells.sums.sum(axis=1)
        self._left = self._totals
        self._covered = np.zeros(cells.sums.shape[1], bool)
        self._chosen: list[tuple[Array, float]] = []  # each slice's cells, and its rows
        self._members = np.zeros((len(columns), len(sets)), bool)
        for position, own in enumerate(sets):
            self._members[own, position] = True
        width = 2 if np.array_equal(cells.sums[WEIGHT], cells.sums[ROWS]) else 4
        self._tables = Tables(columns, sets, cells.codes, np.ascontiguousarray(cells.sums[:width].T))
        # Copies inflate every likelihood ratio, and needless conditions would then seem to pay.
        self._discount = effective_size(self._totals) * self._totals[SQUARES] / self._totals[WEIGHT] ** 2
        # Bonferroni's factor. The level is shared equally between lengths, then sets, then conjunctions and sides.
        shares = len(sets[-1]) * (1 if sign else 2)
        self._factors = np.array(
            [
                float(shares * math.comb(len(columns), len(own)) * math.prod(columns[c].n_possible for c in own))
                for own in sets
            ]
        )
        self._costs = np.log(self._factors)
        self._merits = np.full(len(sets), np.inf)
        self._is_stale = np.ones(len(sets), bool)
        self._best: list[Ranges] = [{}] * len(sets)

    def findings(self) -> Iterator[Finding]:
        self._refresh(np.arange(len(self._sets)))
        refusals = 0
        while refusals < _MOST_REFUSALS and (leader := self._leader()) is not None:
            position, ranges = self._narrowed(leader, self._best[leader])
            inside = self._inside(ranges)
            sums = self._sums(inside)
            finding = self._judge(ranges, sums, self._factors[position])
            if finding is None or self._is_near_copy(inside):
                self._merits[leader] = -np.inf
                refusals += 1
                continue
            yield finding
            refusals = 0
            self._tables.remove((inside & ~self._covered).nonzero()[0])
            self._covered |= inside
            self._chosen.append((inside, sums[:, 1, ROWS].sum()))
            self._left = sums[0, 0]
            self._is_stale[:] = True

    def _refresh(self, positions: Array) -> None:
        most = int(self._left[ROWS]) - self._least
        found = self._tables.best(positions.tolist(), self._left, self._least, most, self._sign)
        for position, (score, ranges) in zip(positions, found, strict=True):
            worth = self._discount * score / _LEAST_GAIN ** (len(ranges) - 1)
            self._merits[position] = worth - self._costs[position] if score else -np.inf
            self._best[position] = ranges
        self._is_stale[positions] = False

    def _leader(self) -> int | None:
        """The set with the best slice. Removing rows seldom raises a merit, so an old one serves as a bound."""
        batch = _REFRESHED_SETS
        while self._is_stale[leader := int(self._merits.argmax())]:
            order = np.argsort(-self._merits, kind="stable")
            self._refresh(order[self._is_stale[order]][:batch])
            batch *= 2
        return leader if self._merits[leader] > -np.inf else None

    def _narrowed(self, position: int, ranges: Ranges) -> tuple[int, Ranges]:
        """A part of the slice that is clearly worse than its other rows goes first, or the slice would hide it."""
        while True:
            totals = self._cells.sums[: SQUARES + 1].take((self._inside(ranges) & ~self._covered).nonzero()[0], 1)
            totals = totals.sum(axis=1)
            sign = self._sign or (1 if rate(totals) > rate(self._left) else -1)
            wider = np.flatnonzero(self._members[list(ranges)].all(axis=0)).tolist()
            most = int(min(_LARGEST_PART * totals[ROWS], totals[ROWS] - self._least))
            found = self._tables.best(wider, totals, self._least, most, sign, ranges)
            merits = self._discount * np.array([candidate.score for candidate in found]) - self._costs[wider]
            best = int(merits.argmax())
            if merits[best] < -math.log(LEVEL):
                return position, ranges
            position = wider[best]
            ranges = found[best].ranges

    def _inside(self, ranges: Ranges) -> Array:
        inside = np.ones(len(self._covered), bool)
        for column, (low, high) in ranges.items():
            inside &= (self._cells.codes[column] > low) & (self._cells.codes[column] <= high)
        return inside

    def _sums(self, inside: Array) -> Array:
        """The axes are (covered by an earlier slice, inside this one, sum)."""
        parts = 2 * self._covered + inside
        return np.column_stack([np.bincount(parts, values, 4) for values in self._cells.sums]).reshape(2, 2, -1)

    def _is_near_copy(self, inside: Array) -> bool:
        cells = inside.nonzero()[0]
        rows = self._cells.sums[ROWS, cells]
        for earlier, n_earlier in self._chosen:
            shared = (rows * earlier[cells]).sum()
            if shared > _MOST_OVERLAP * (rows.sum() + n_earlier - shared):
                return True
        return False

    def _judge(self, ranges: Ranges, sums: Array, factor: float) -> Finding | None:
        """None for a shadow of earlier slices. A slice must differ both on all rows and on those left over."""
        rest, whole = sums.sum(axis=0)
        new_rest, new = sums[0]
        if not (new[WEIGHT] and new_rest[WEIGHT]):
            return None
        sign = self._sign or (1 if rate(new) > rate(new_rest) else -1)
        if sign * (rate(whole) - rate(rest)) <= 0:
            return None
        pairs = (whole, rest), (new, new_rest)
        p_value = min(factor * max(one_sided_p(*pair[::sign]) for pair in pairs), 1.0)
        own_excess, excess = (sign * (part[HITS] - rate(new_rest) * part[WEIGHT]) for part in (new, whole))
        if p_value >= LEVEL and own_excess < excess / 2:
            return None
        return Finding(ranges, rate(whole), rate(rest), float(p_value))
