"""Which rows are one person, where the rows lie in shards."""

from dataclasses import replace

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.hashing import uniforms
from fairkernel.data.lookalikes import find_lookalikes
from fairkernel.data.people import Lookalikes
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.spans import person_hashes
from fairkernel.learners.validation import with_people

_N_SAMPLED = 5000  # rows, which find a share of a hundredth to within a seventh of itself
_NEGLIGIBLE_SHARE = 0.01  # of the people: so few cannot move a rate by the usual tolerance


def with_people_kept(rows: Rows) -> Rows:
    """As `with_people`, but streamed rows are searched for copies once and not in every pass."""
    found = with_people(rows)
    cells = found.shards.map(cells_of).keep()
    return replace(rows.map(_with_cells, cells), lookalikes=found.lookalikes)


def cells_of(shard: Shard) -> Cells:
    return shard.cells


def _with_cells(shard: Shard, cells: Cells) -> Shard:
    return replace(shard, cells=cells)


def people_span_shards(rows: Rows) -> bool:
    """If they do, leaving a person out within one shard would leak.

    It is judged by a sample that takes all the rows of one id, or all the copies of one row, or none of them.
    """
    if rows.shards.n_shards == 1:
        return False
    share = _N_SAMPLED / rows.table.n_rows
    sampled = np.concatenate(rows.shards.map(_sampled_people, share, find_lookalikes(rows)).collect())
    _, n_shards = np.unique(sampled, return_counts=True)
    return bool(np.count_nonzero(n_shards > 1) > _NEGLIGIBLE_SHARE * len(n_shards))


def _sampled_people(shard: Shard, share: float, lookalikes: Lookalikes) -> Array:
    hashes = person_hashes(shard)
    sampled = np.unique(hashes[uniforms(hashes, 0, spread=False) < share])
    return sampled[~lookalikes.among(sampled)]
