"""How large each cell should be."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.groups import TWO_CLASSES, Layout
from fairkernel.support.arguments import number, whole_number
from fairkernel.support.errors import listing, warn

_REMAINDER_DIGITS = 6  # remainders that agree this far are tied, and differ only by floating point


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
            f"{layout.describe(stratum, group)} has no {_rows_of(label, layout)}" for stratum, group, label in empty
        ]
        advice = f"Merge or drop such groups{' or classes' if layout.has_several_classes else ''}."
        raise ValueError(f"Parity cannot be reached with an empty cell: {listing(names)}. {advice}")


def _rows_of(label: int, layout: Layout) -> str:
    if layout.has_several_classes:
        return f"rows of class {layout.classes[label]!r}"
    return "positive rows" if label else "negative rows"


def whole_sizes(counts: Array, expected: Array, layout: Layout, max_copies: int | None = None) -> Array:
    """Whole numbers near the expected sizes, with which each group keeps its size."""
    sizes = _rounded(expected, counts.sum(axis=2), counts)
    if max_copies is None:
        return sizes
    most = min(whole_number("max_copies", max_copies, 1), int(counts.sum())) * counts
    shortfall = np.maximum(sizes - most, 0).sum(axis=2)
    if not shortfall.any():
        return sizes
    names = listing([layout.describe(*slot) for slot in np.argwhere(shortfall).tolist()])
    warn(f"max_copies={max_copies} leaves {names} short of parity.")

    # The shrinking cells keep as many more rows, each in proportion to what it would have lost.
    losses = np.maximum(counts - sizes, 0)
    share_kept = shortfall / np.maximum(losses.sum(axis=2), 1)
    return np.asarray(np.minimum(sizes, most) + _rounded(losses * share_kept[..., None], shortfall, losses))


def _rounded(amounts: Array, totals: Array, present: Array) -> Array:
    """Round the last axis by largest remainder, so that it sums to `totals`.

    Of two classes, a half goes to an even number of positives. Of more, ties go to the class that is furthest below
    its `present` size, which changes the fewest rows, and then to the first.
    """
    if amounts.shape[-1] == len(TWO_CLASSES):
        positives = np.rint(amounts[..., 1]).astype(np.int64)
        return np.stack([totals - positives, positives], axis=-1)
    floors = amounts.astype(np.int64)
    remainders = (amounts - floors).round(_REMAINDER_DIGITS)
    ranks = np.lexsort((floors - present, -remainders)).argsort()
    n_rounded_up = totals - floors.sum(axis=-1)
    return np.asarray(floors + (ranks < n_rounded_up[..., None]))
