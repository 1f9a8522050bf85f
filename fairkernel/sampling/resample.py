"""Copying, dropping and relabelling rows (Kamiran and Calders, 2012)."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells, read_cells
from fairkernel.data.columns import check_rows, frozen, numbers
from fairkernel.data.labels import outcomes
from fairkernel.data.selection import nearest_rows
from fairkernel.kernels import copy_counts, repeat_rows
from fairkernel.sampling.targets import expected_sizes, require_rows, whole_sizes
from fairkernel.support.arguments import seed
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, row_blocks


def target_sizes(cells: Cells, strength: float, max_copies: int | None) -> Array:
    expected = expected_sizes(cells.totals, strength)
    require_rows(cells.totals, expected, cells.layout)
    return whole_sizes(cells.counts, expected, cells.layout, max_copies)


def resample(cells: Cells, scores: Array, sizes: Array, return_counts: bool) -> Array:
    """A cell that shrinks loses its nearest rows. One that grows takes whole copies, then its nearest once more."""
    counts = cells.counts.ravel()
    wanted = sizes.ravel()
    shrinks = wanted < counts
    whole, extra = np.divmod(wanted, np.maximum(counts, 1))
    near = nearest_rows(cells.codes, scores, counts, np.where(shrinks, counts - wanted, extra))
    copies = np.where(shrinks[:, None], [1, 0], whole[:, None] + [0, 1])
    narrow = not return_counts and copies.max() < 256  # less memory to write and read back
    per_row = np.empty(len(cells), np.uint8 if narrow else np.int64)
    blocks = row_blocks(len(cells))
    totals = map_blocks(lambda rows: checked(copy_counts(cells.codes[rows], near[rows], copies, per_row[rows])), blocks)
    if return_counts:
        return per_row
    indices = np.empty(len(cells), np.int64)
    places = list(zip(blocks, np.split(indices, np.cumsum(totals)[:-1]), strict=True))
    map_blocks(lambda place: checked(repeat_rows(per_row[place[0]], place[0].start, place[1])), places)
    return indices


def _ranked_cells(y: Any, scores: Any, groups: Any, strata: Any, pos_label: Any) -> tuple[Cells, Array]:
    check_rows(scores=scores)
    return read_cells(y, groups, strata, None, pos_label, scores=scores), numbers(scores, "scores", check=False)


def preferential_sample(
    y: Any,
    scores: Any,
    *,
    sensitive_features: Any,
    control_features: Any = None,
    pos_label: Any = None,
    strength: float = 1.0,
    max_copies: int | None = None,
    return_counts: bool = False,
) -> Array:
    """Row numbers, ascending and with repeats, in which every group has the same share of positives.

    The rows copied and dropped are those nearest the boundary: the lowest-scored positives and highest-scored
    negatives, the earlier row first on ties. Groups keep their sizes and rows their labels. `strength` closes
    that part of the gap, `control_features` equalises within strata, and no row appears more than `max_copies`
    times. `return_counts` gives instead how often each row appears, to use as weights.
    """
    cells, keys = _ranked_cells(y, scores, sensitive_features, control_features, pos_label)
    return resample(cells, keys, target_sizes(cells, strength, max_copies), return_counts)


def uniform_sample(
    y: Any,
    *,
    sensitive_features: Any,
    control_features: Any = None,
    pos_label: Any = None,
    strength: float = 1.0,
    max_copies: int | None = None,
    return_counts: bool = False,
    random_state: int | None = 0,
) -> Array:
    """As `preferential_sample`, but the rows to copy and drop are drawn at random."""
    cells = read_cells(y, sensitive_features, control_features, None, pos_label)
    keys = frozen(np.random.default_rng(seed(random_state)).random(len(cells)))
    return resample(cells, keys, target_sizes(cells, strength, max_copies), return_counts)


def massage(
    y: Any,
    scores: Any,
    *,
    sensitive_features: Any,
    control_features: Any = None,
    pos_label: Any = None,
    strength: float = 1.0,
) -> Array:
    """A copy of `y` in which the labels nearest the boundary are flipped until the groups' rates agree."""
    cells, keys = _ranked_cells(y, scores, sensitive_features, control_features, pos_label)
    sizes = whole_sizes(cells.counts, expected_sizes(cells.totals, strength), cells.layout)
    flipped = nearest_rows(cells.codes, keys, cells.counts.ravel(), np.maximum(cells.counts - sizes, 0).ravel())
    return outcomes(y, cells.layout.classes, pos_label).take(cells.labels ^ flipped)
