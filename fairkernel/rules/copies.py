"""Identical rows that are decided by lot and lie in several shards.

The draws of identical rows step evenly through 0 to 1. If each shard began again at the first draw, a block with a few
rows in each would get the same few decisions everywhere. So a shard is told how many copies came before it.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.shards import Shards
from fairkernel.rules.batches import BatchNeeds, Repeats, require_repeats
from fairkernel.rules.lots import Undrawn


class EarlierCopies(NamedTuple):
    """An entry for each shard and block that also has rows in an earlier shard."""

    shards: Array
    hashes: Array  # ascending within a shard
    counts: Array  # of the block's rows in all earlier shards

    def of_rows(self, shard: int, hashes: Array) -> Array:
        own = self.shards == shard
        known = self.hashes[own]
        if not len(known):
            return np.zeros(len(hashes), np.int64)
        places = known.searchsorted(hashes).clip(max=len(known) - 1)
        return np.where(known[places] == hashes, self.counts[own][places], 0)


class _Blocks(NamedTuple):
    """One shard's distinct rows among those decided by lot, within one range of hashes."""

    shard: int
    n_rows: int  # of the whole shard
    hashes: Array
    counts: Array
    chances: Array | None  # only for a model that has needs


class _Merged(NamedTuple):
    """One range of hashes, over all shards."""

    n_rows: int
    earlier: EarlierCopies
    repeats: Repeats | None


def earlier_copies(shards: Shards[Undrawn], needs: BatchNeeds | None) -> Any:
    """`EarlierCopies`, as an argument for `per_row`. Computing it refuses a call that falls short of `needs`."""
    return shards.exchange(partial(_split, needs), partial(_merge, needs), partial(_finish, needs))


def _split(needs: BatchNeeds | None, undrawn: Undrawn, shard: int, n_pieces: int) -> list[_Blocks]:
    hashes, firsts, counts = np.unique(undrawn.hashes, return_index=True, return_counts=True)
    starts = np.arange(1, n_pieces, dtype=np.uint64) * np.uint64((2**64 - 1) // n_pieces)
    pieces = np.split(np.arange(len(hashes)), hashes.searchsorted(starts))
    n_rows = len(undrawn.decisions)
    return [
        _Blocks(shard, n_rows, hashes[own], counts[own], None if needs is None else undrawn.chances[firsts[own]])
        for own in pieces
    ]


def _merge(needs: BatchNeeds | None, pieces: list[_Blocks]) -> _Merged:
    hashes = np.concatenate([piece.hashes for piece in pieces])
    order = hashes.argsort(kind="stable")  # so the shards of one block stay in order
    hashes = hashes[order]
    counts = np.concatenate([piece.counts for piece in pieces])[order]
    shards = np.repeat([piece.shard for piece in pieces], [len(piece.hashes) for piece in pieces])[order]

    is_first = np.ones(len(hashes), bool)
    is_first[1:] = hashes[1:] != hashes[:-1]
    before = counts.cumsum() - counts
    block_starts = before[is_first]
    earlier = before - block_starts[is_first.cumsum() - 1]
    repeats = None
    if needs is not None:
        chances = np.concatenate([piece.chances for piece in pieces])[order[is_first]]
        repeats = Repeats.of(needs, chances, np.diff(block_starts, append=counts.sum()))
    later = ~is_first
    n_rows = sum(piece.n_rows for piece in pieces)
    return _Merged(n_rows, EarlierCopies(shards[later], hashes[later], earlier[later]), repeats)


def _finish(needs: BatchNeeds | None, ranges: list[_Merged]) -> EarlierCopies:
    if needs is not None:
        require_repeats(needs, [each.repeats for each in ranges if each.repeats is not None], ranges[0].n_rows)
    return EarlierCopies(*map(np.concatenate, zip(*(each.earlier for each in ranges), strict=True)))
