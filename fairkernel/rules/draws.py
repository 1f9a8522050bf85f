"""From each row's chance to its decision."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import check_rows
from fairkernel.data.features import check_ids, row_hashes, take_rows, uniforms
from fairkernel.rules.batches import BatchNeeds, require_splittable
from fairkernel.rules.lots import Lots, is_by_lot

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


def decide(
    chances: Array, X: Any, row_ids: Any, seed: int, slots: Array | None = None, needs: BatchNeeds | None = None
) -> Array:
    """Draw 0/1 decisions from chances (n,), or classes from chances (n, k).

    A row's draw follows from its id, or else from its values and its slot. A call without ids is refused if it falls
    short of the model's `needs`.
    """
    if row_ids is not None:
        check_rows(X=X, row_ids=row_ids)
        check_ids(row_ids)
    is_yes_or_no = chances.ndim == 1
    decisions = (chances == 1).view(np.int8) if is_yes_or_no else chances.argmax(axis=1)
    if len(by_lot := is_by_lot(chances).nonzero()[0]):
        if row_ids is None:
            hashes = lot_hashes(X, by_lot, len(chances), slots)
            if needs is not None:
                require_splittable(needs, Lots.of(chances, hashes), len(chances))
        else:
            hashes = lot_hashes(row_ids, by_lot, len(chances), None)
        # An id stands for one person, who gets one decision however often they appear.
        draws = uniforms(hashes, seed, spread=row_ids is None)
        decisions[by_lot] = draws < chances[by_lot] if is_yes_or_no else _drawn_classes(chances[by_lot], draws)
    return np.asarray(decisions)


def _drawn_classes(chances: Array, draws: Array) -> Array:
    ends = chances.cumsum(axis=1)
    # Scaled by the total, or rounding could give a class that has no chance.
    return np.asarray((ends <= draws[:, None] * ends[:, -1:]).sum(axis=1))
