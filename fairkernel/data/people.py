"""Which rows stand for one person: those of one id, or copies of one row.

A person's rows must stay in one fold, and together they are one observation and not several. Identical rows need
not be copies, though. When X is all categories they are different people, whose labels and groups then differ.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import check_rows, frozen
from fairkernel.data.features import check_ids, row_hashes, take_rows
from fairkernel.kernels.encoding import factorize
from fairkernel.support.errors import checked

# Copies always agree. Different people with one X disagree at least this share as often as any two rows do.
_LEAST_DISAGREEMENT = 0.2
# From this share of copied rows on, the data were resampled, and every repeated row may hide a copy.
_RESAMPLED = 0.05
# A block with more than this share of all rows is a crowd: no fold could do without it.
_CROWD = 0.01
_SMALL_BLOCK = 8  # in few rows, blocks up to this size are still kept whole
# A sample of this many times the root of the rows holds 16 pairs if one row in a hundred has a copy.
_SAMPLE_PER_ROOT = 40


def numbered(keys: Array) -> Array:
    """Equal 64-bit keys get equal numbers, counting from 0."""
    words = frozen(keys).view(np.uint32).reshape(len(keys), 2)
    table = np.zeros(2 << len(keys).bit_length(), np.int32)
    numbers = np.empty(len(keys), np.int32)
    checked(factorize(words, table, np.empty(len(keys), np.int64), numbers))
    return numbers


def read_people(row_ids: Any) -> Array:
    """Each row's person, as a number from 0."""
    check_ids(row_ids)
    return numbered(row_hashes(row_ids))


def with_ids(cells: Cells, row_ids: Any) -> Cells:
    check_rows(y=cells.codes, row_ids=row_ids)
    return replace(cells, people=read_people(row_ids))


def people_per_label(cells: Cells) -> Array:
    """How many people have a row with weight of each label."""
    if cells.people is None and cells.weights is None:
        return np.asarray(cells.counts.sum(axis=(0, 1)))
    people = np.arange(len(cells)) if cells.people is None else cells.people
    counted = True if cells.weights is None else cells.weights > 0
    return np.array(
        [
            np.count_nonzero(np.bincount(people[counted & (cells.labels == label)]))
            for label in range(cells.layout.n_classes)
        ]
    )


def may_hold_copies(X: Any, n_rows: int) -> bool:
    """A quick look, which can miss a few copies among many rows."""
    n_sampled = int(_SAMPLE_PER_ROOT * np.sqrt(n_rows))
    if 2 * n_sampled > n_rows:
        return True
    rows = np.random.default_rng(0).choice(n_rows, n_sampled, replace=False, shuffle=False)
    return _has_repeats(row_hashes(take_rows(X, np.sort(rows))))


def with_copies(cells: Cells, X: Any, target: Array | None = None) -> Cells:
    """The cells, knowing which rows are copies. `target` is a regression's, in place of the labels."""
    hashes = row_hashes(X)
    if not _has_repeats(hashes):
        return cells
    blocks = numbered(hashes)
    counted = np.ones(len(cells), bool) if cells.weights is None else cells.weights > 0
    sizes = np.bincount(blocks, counted)
    largest = max(_CROWD * sizes.sum(), min(_SMALL_BLOCK, sizes.sum() / _SMALL_BLOCK))
    candidates = (sizes > 1) & (sizes <= largest)
    if not candidates.any():
        return cells
    outcomes = cells.labels if target is None else numbered(row_hashes(target))
    agree = _agreeing(blocks[counted], sizes, [outcomes[counted], cells.slots[counted]])
    is_whole = candidates & agree
    if sizes[is_whole].sum() >= _RESAMPLED * sizes.sum():
        is_whole = candidates
    if not is_whole.any():
        return cells
    own_numbers = len(sizes) + np.arange(len(cells))
    return replace(cells, people=numbered(np.where(is_whole[blocks], blocks, own_numbers)))


def _has_repeats(hashes: Array) -> bool:
    ordered = np.sort(hashes)
    return bool((ordered[1:] == ordered[:-1]).any())


def _agreeing(blocks: Array, sizes: Array, columns: list[Array]) -> Array:
    """For each block of identical rows, whether blocks of about its size agree in every column, as copies would.

    Sizes are judged together, because choosing blocks by their own labels would bias the folds.
    """
    size_classes = np.log2(np.maximum(sizes, 1)).astype(np.int64)
    pairs = np.bincount(size_classes, sizes * (sizes - 1))
    agrees = np.ones(len(pairs), bool)
    repeated = np.flatnonzero((sizes > 1).take(blocks))  # a row that stands alone is in no pair
    paired_blocks = blocks.take(repeated)
    for column in columns:
        alike = numbered(paired_blocks.astype(np.int64) << 32 | column.take(repeated))
        n_alike = np.bincount(alike)[alike] - 1
        disagreeing = pairs - np.bincount(size_classes.take(paired_blocks), n_alike, len(pairs))
        by_chance = 1 - np.sum((np.bincount(column) / len(column)) ** 2)
        agrees &= disagreeing <= _LEAST_DISAGREEMENT * by_chance * pairs
    return np.asarray(agrees[size_classes])
