"""Each slot's ROC curve for rows that lie in several shards, as exact sums at a bounded number of cut-offs.

The shards propose edges from a sample of their scores, and then sum their rows above each edge. Later rounds add edges
only in the bins that may hide a corner of the hull. If none is left, the hull is that of all the rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.scored import ScoredRows, ScoredShard
from fairkernel.data.shards import SHARD_NUMBER
from fairkernel.fairness.curves import corner_marks, rounding_dust

_EDGES_PER_SLOT = 4096  # in each round. Bins this fine hide under 0.0001 of error even before they are split
_MOST_EDGES = 1 << 17  # of all slots in one round, for which a shard sends 5 MB
_FEWEST_EDGES = 16  # per slot and round, however many slots there are
_MOST_ROUNDS = 3  # each is two passes, and the third is needed only by many small slots


class _Ranked(NamedTuple):
    """One shard's rows of one slot."""

    scores: Array  # (n,), ascending
    reaches: Array  # (n,): copies of a row may score this much higher by rounding
    above: Array  # (n + 1, 2): the negative and the positive weight from each row on


class _Request(NamedTuple):
    """One slot's edges so far, and how densely to sample the rows between them."""

    edges: Array  # (k,), ascending
    rates: Array  # (k + 1,)


@dataclass(frozen=True)
class _EdgeSums:
    """What lies around each edge. A row at an edge is below it."""

    above: Array  # (k, 2): the negative and the positive weight
    n_below: Array  # the rows
    under: Array  # the nearest score below, or minus infinity
    over: Array  # the nearest score above, or infinity

    def __add__(self, other: "_EdgeSums") -> "_EdgeSums":
        under = np.maximum(self.under, other.under)
        over = np.minimum(self.over, other.over)
        return _EdgeSums(self.above + other.above, self.n_below + other.n_below, under, over)

    def take(self, which: Array) -> "_EdgeSums":
        return _EdgeSums(self.above[which], self.n_below[which], self.under[which], self.over[which])

    def curve(self) -> Array:
        """As `roc_curves` gives it. The edges must have rows between them, and the outer ones none beyond."""
        under, over = self.under[1:-1], self.over[1:-1]
        middles = 0.5 * under + 0.5 * over
        cutoffs = np.concatenate([[-np.inf], np.where(middles < over, middles, under), [np.inf]])
        return np.ascontiguousarray(np.column_stack([cutoffs[: len(self.above)], self.above])[::-1])


def merged_curves(rows: ScoredRows) -> list[Array]:
    """Per slot, points (cut-off, negative weight above it, positive weight above it), from no row above to all."""
    sizes = rows.table.counts.sum(axis=2).ravel()
    per_slot = int(np.clip(_MOST_EDGES / np.count_nonzero(sizes), _FEWEST_EDGES, _EDGES_PER_SLOT))
    ranked = rows.shards.map(_rank).keep()
    requests = [_Request(np.empty(0), np.array([per_slot / max(size, 1)])) for size in sizes]
    for _ in range(_MOST_ROUNDS):
        proposed = zip(*ranked.map(_propose, requests, SHARD_NUMBER).collect(), strict=True)
        edges = [
            np.unique(np.concatenate([[-np.inf, np.inf], request.edges, *new]))
            for request, new in zip(requests, proposed, strict=True)
        ]
        sums: _EdgeSums = ranked.total(_sum_at, edges)
        curves = []
        requests = []
        for own, end in zip(edges, np.cumsum(list(map(len, edges))), strict=True):
            places = np.arange(end - len(own), end)
            _, distinct = np.unique(sums.n_below[places], return_index=True)
            own_sums = sums.take(places[distinct])
            curves.append(own_sums.curve())
            requests.append(_Request(own[distinct][1:-1], _next_rates(own_sums, curves[-1], per_slot)))
        if not any(request.rates.any() for request in requests):
            break
    return curves


def _next_rates(sums: _EdgeSums, curve: Array, n_edges: int) -> Array:
    """For each bin, the share of its rows to sample, so that all bins that may hide a corner get as many edges."""
    if len(curve) < 2:
        return np.zeros(1)
    is_open = _may_hide_corner(curve)[::-1] & (sums.over[:-1] < sums.under[1:])
    counts = np.diff(sums.n_below) * is_open
    if counts.sum() <= n_edges:
        return np.asarray(is_open, float)
    return np.asarray(is_open * n_edges / is_open.sum() / np.maximum(counts, 1))


def _may_hide_corner(curve: Array) -> Array:
    """Whether the box between two neighbouring points reaches outside the hull."""
    # Along the weight that is selected, both sides of the hull are functions.
    along = curve[:, 1] + curve[:, 2]
    height = curve[:, 2] - curve[:, 1]
    corners = np.flatnonzero(corner_marks(curve))
    over_diagonal = height[corners] * along[-1] - height[-1] * along[corners]
    is_outside = np.zeros(len(curve) - 1, bool)
    for side, steps in ((1.0, np.diff(curve[:, 2])), (-1.0, np.diff(curve[:, 1]))):
        own = np.union1d(corners[side * over_diagonal > 0], [0, len(curve) - 1])
        hull = np.interp(along[:-1] + steps, along[own], side * height[own])
        is_outside |= side * height[:-1] + steps > hull
    return np.asarray(is_outside & (np.diff(curve[:, 1:], axis=0) > 0).all(axis=1))


def _rank(shard: ScoredShard) -> list[_Ranked]:
    cells, scores = shard
    dust = rounding_dust(scores)
    n_slots = cells.size // 2
    slots = cells.slots.astype(np.min_scalar_type(n_slots))  # NumPy sorts narrow integers by radix
    order = scores.argsort()
    order = order[slots[order].argsort(kind="stable")]
    ranked = []
    for rows in np.split(order, np.bincount(slots, minlength=n_slots).cumsum()[:-1]):
        weights = np.zeros((len(rows) + 1, 2))
        weights[np.arange(len(rows)), cells.codes[rows] & 1] = 1.0 if cells.weights is None else cells.weights[rows]
        own = scores[rows]
        reaches = dust.relative * np.maximum(np.abs(own), dust.least_size)
        ranked.append(_Ranked(own, reaches, weights[::-1].cumsum(axis=0)[::-1]))
    return ranked


def _propose(slots: list[_Ranked], requests: list[_Request], shard_number: int) -> list[Array]:
    """New edges just above evenly spaced rows, so that none parts a row from its copies."""
    # Each shard starts at a place of its own, or shards that are alike would all propose the same quantiles.
    starts = np.random.default_rng(shard_number).random(len(slots))
    proposed = []
    for rows, request, start in zip(slots, requests, starts, strict=True):
        counts = np.diff(rows.scores.searchsorted(request.edges, "right"), prepend=0, append=len(rows.scores))
        steps = np.floor(start + np.repeat(request.rates, counts).cumsum())
        chosen = np.flatnonzero(np.diff(steps, prepend=0.0))
        proposed.append(np.unique(rows.scores[chosen] + rows.reaches[chosen]))
    return proposed


def _sum_at(slots: list[_Ranked], edges: list[Array]) -> _EdgeSums:
    """For the edges of all slots, one after another."""
    columns = []
    for rows, own in zip(slots, edges, strict=True):
        n_below = rows.scores.searchsorted(own, "right")
        padded = np.concatenate([[-np.inf], rows.scores, [np.inf]])
        columns.append((rows.above[n_below], n_below, padded[n_below], padded[n_below + 1]))
    return _EdgeSums(*map(np.concatenate, zip(*columns, strict=True)))
