"""Rows in many shards that have equal features and yet are different people, as when X is all categories.

One shard cannot tell: sorted by label and group, its equal rows all agree as copies would. So a sample of all the
shards is judged by the rule for rows in memory.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.data.features import take_rows
from fairkernel.data.hashing import row_hashes
from fairkernel.data.people import SAMPLE_PER_ROOT, Lookalikes, with_copies
from fairkernel.data.rows import Rows, Shard

_FEWEST_SAMPLED = 20_000  # rows, of which only a hash and a cell are sent. Up to here the rule is exactly memory's
_OWN_STREAM = 0x100CA  # rows that were shuffled with a usual seed must not steer the sample


def find_lookalikes(rows: Rows) -> Lookalikes:
    """There are none if the rows have ids, or lie in memory, where `with_copies` sees them all."""
    if rows.lookalikes is not None:
        return rows.lookalikes
    if rows.shards.is_local or rows.has_ids:
        return Lookalikes()
    n_rows = rows.table.n_rows
    share = max(_FEWEST_SAMPLED, SAMPLE_PER_ROOT * np.sqrt(n_rows)) / n_rows
    hashes, codes = map(np.concatenate, zip(*rows.shards.map(_sample, share).collect(), strict=True))
    if not len(hashes):
        return Lookalikes()
    distinct, firsts, blocks, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    people = with_copies(Cells(frozen(codes), None, rows.layout), blocks).people
    are_copies = np.zeros(len(sizes), bool) if people is None else np.bincount(people)[people[firsts]] > 1
    are_different = (sizes > 1) & ~are_copies
    # Rows whose equals the sample missed are most like those of which it holds two.
    is_pair = sizes == 2
    are_usual = bool(share < 1 and are_different[is_pair].sum() > are_copies[is_pair].sum())
    exceptions = distinct[are_copies if are_usual else are_different]
    return Lookalikes(are_usual, exceptions, has_copies=bool(are_copies.any()), is_complete=bool(share >= 1))


def _sample(shard: Shard, share: float) -> tuple[Array, Array]:
    cells = shard.cells
    n_sampled = min(int(np.ceil(share * len(cells))), len(cells))
    chosen = np.sort(np.random.default_rng([len(cells), _OWN_STREAM]).choice(len(cells), n_sampled, replace=False))
    if cells.weights is not None:
        chosen = chosen[cells.weights[chosen] > 0]
    hashes = row_hashes(take_rows(shard.X, chosen)) if len(chosen) else np.empty(0, np.uint64)
    return hashes, cells.codes[chosen]
