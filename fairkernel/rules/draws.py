"""From each row's chance to its decision."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import check_rows
from fairkernel.data.features import take_rows
from fairkernel.data.hashing import check_ids, row_hashes, stepped_on, uniforms
from fairkernel.data.per_row import read_lazily
from fairkernel.data.shards import SHARD_NUMBER
from fairkernel.rules.batches import BatchNeeds
from fairkernel.rules.copies import EarlierCopies, earlier_copies
from fairkernel.rules.lots import Split, Undrawn
from fairkernel.support.lookup import looked_up

_WORTH_PICKING = 0.25  # with a larger share of the rows decided by lot, hashing them all beats copying those


def lot_hashes(source: Any, by_lot: Array, n_rows: int, slots: Array | None) -> Array:
    """What the draws of the rows at the positions `by_lot` follow from."""
    if not len(by_lot):
        return np.zeros(0, np.uint64)
    are_many = len(by_lot) > _WORTH_PICKING * n_rows
    hashes = row_hashes(source)[by_lot] if are_many else row_hashes(take_rows(source, by_lot))
    if slots is not None:  # rows that differ only in their group are not repeats
        hashes += slots[by_lot].astype(np.uint64)
    return np.asarray(hashes)


class Judged(Protocol):
    """What a rule says of some rows. Their draws follow from `X` and `slots` if they have no ids."""

    @property
    def X(self) -> Any: ...

    @property
    def slots(self) -> Array | None: ...

    def split(self) -> Split: ...


class Chances(NamedTuple):
    """`Judged` by a chance for every row."""

    values: Array  # of a positive decision (n,), or of each class (n, k)
    X: Any
    slots: Array | None = None

    def split(self) -> Split:
        return Split.of(self.values)


def decide(
    chances_of: Callable[..., Judged],
    columns: Mapping[str, Any],
    row_ids: Any,
    outcomes: Array,
    seed: int,
    needs: BatchNeeds | None = None,
) -> Any:
    """Draw one of the `outcomes` for each row, by `chances_of(**columns)`. Dask collections give a lazy result.

    A row's draw follows from its id, or else from its values, its slot and the number of its copies before it. A call
    without ids is refused if it falls short of the model's `needs`.
    """
    shards = read_lazily(partial(_undrawn, chances_of), {**columns, "row_ids": row_ids})
    has_ids = row_ids is not None
    # One shard has no earlier copies, so without needs there is nothing to count.
    is_counted = not has_ids and (shards.n_shards > 1 or needs is not None)
    number, earlier = (SHARD_NUMBER, earlier_copies(shards, needs)) if is_counted else (0, None)
    return shards.per_row(_draw, number, earlier, has_ids, outcomes, seed, like=outcomes[:0])


def _undrawn(chances_of: Callable[..., Judged], row_ids: Any = None, **columns: Any) -> Undrawn:
    judged = chances_of(**columns)
    decisions, by_lot, chances = judged.split()
    X, slots = judged.X, judged.slots
    if row_ids is not None:
        check_rows(X=X, row_ids=row_ids)
        check_ids(row_ids)
        X, slots = row_ids, None
    return Undrawn(decisions, by_lot, chances, lot_hashes(X, by_lot, len(decisions), slots))


def _draw(
    undrawn: Undrawn, shard: int, earlier: EarlierCopies | None, has_ids: bool, outcomes: Array, seed: int
) -> Array:
    decisions, by_lot, chances, hashes = undrawn
    if len(by_lot):
        # An id stands for one person, who gets one decision however often they appear.
        draws = uniforms(hashes, seed, spread=not has_ids)
        if earlier is not None and shard > 0:
            draws = stepped_on(draws, earlier.of_rows(shard, hashes))
        decisions = decisions.copy()  # Dask may hand the same value to another task
        decisions[by_lot] = draws < chances if chances.ndim == 1 else _drawn_classes(chances, draws)
    if outcomes.dtype.kind in "biuf" and outcomes.tolist() == list(range(len(outcomes))):
        return np.asarray(decisions.astype(outcomes.dtype))  # several times faster than looking them up
    return looked_up(outcomes, decisions)


def _drawn_classes(chances: Array, draws: Array) -> Array:
    ends = chances.cumsum(axis=1)
    # Scaled by the total, or rounding could give a class that has no chance.
    return np.asarray((ends <= draws[:, None] * ends[:, -1:]).sum(axis=1))
