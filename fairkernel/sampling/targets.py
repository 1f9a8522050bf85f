"""How large each cell should be."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.groups import Layout
from fairkernel.support.arguments import number, whole_number
from fairkernel.support.errors import listing, warn


def expected_sizes(totals: Array, strength: float) -> Array:
    """Each cell's size, moved by `strength` toward what it would be if group and label were independent."""
    share = number("strength", strength, 0, 1)
    by_label = totals.sum(axis=1, keepdims=True)
    independent = totals.sum(axis=2, keepdims=True) * by_label / by_label.sum(axis=2, keepdims=True)
    return np.asarray((1 - share) * totals + share * independent)


def require_rows(totals: Array, expected: Array, layout: Layout) -> None:
    """Copies and weights can only enlarge a cell that has a row."""
    if empty := np.argwhere((totals == 0) & (expected > 0)).tolist():
        names = [
            f"{layout.describe(stratum, group)} has no {'positive' if label else 'negative'} rows"
            for stratum, group, label in empty
        ]
        raise ValueError(f"Parity cannot be reached with an empty cell: {listing(names)}. Merge or drop such groups.")


def whole_sizes(counts: Array, expected: Array, layout: Layout, max_copies: int | None = None) -> Array:
    """Round the positives and give the negatives the rest, so that each group keeps its size."""
    group_sizes = counts.sum(axis=2)
    positives = np.rint(expected[..., 1]).astype(np.int64)
    if max_copies is not None:
        most = min(whole_number("max_copies", max_copies, 1), int(counts.sum())) * counts
        wanted = positives
        positives = np.clip(positives, group_sizes - most[..., 0], most[..., 1])
        if capped := np.argwhere(wanted != positives).tolist():
            names = listing([layout.describe(*slot) for slot in capped])
            warn(f"max_copies={max_copies} leaves {names} short of parity.")
    return np.stack([group_sizes - positives, positives], axis=-1)
