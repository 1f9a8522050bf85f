"""Which rows stand for one person: those of one id, or copies of one row.

A person's rows must stay in one fold, and together they are one observation and not several. Identical rows need
not be copies, though. When X is all categories they are different people, whose labels and groups then differ.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import check_rows, frozen
from fairkernel.data.features import take_rows
from fairkernel.data.hashing import check_ids, row_hashes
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
SAMPLE_PER_ROOT = 40
# A sample of more than this share of the rows takes as long as a look at all: of a table, and of a single column.
_WORTH_SAMPLING = 0.5
_WORTH_SAMPLING_COLUMN = 0.2


class Lookalikes(NamedTuple):
    """Which equal rows in many shards are different people, as judged by a sample."""

    are_usual: bool = False
    exceptions: Array = np.empty(0, np.uint64)  # the hashes of the rows that are the other way
    has_copies: bool = False  # the sample holds some
    is_complete: bool = True  # it holds every row

    def among(self, hashes: Array) -> Array:
        """A mask of the rows that are people of their own, whichever rows they equal."""
        return np.asarray(np.isin(hashes, self.exceptions) != self.are_usual)


def numbered(keys: Array) -> Array:
    """Equal 64-bit keys get equal numbers, counting from 0 in the order in which they first appear."""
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


def person_totals(columns: Mapping[str, Any], weights: Array | None) -> Array | None:
    """(2, n): the weight of each row's person, and their rows that have weight. None without `row_ids`.

    `read_with_people` has put these among the columns if a person's rows may lie in other shards.
    """
    if columns.get("person_totals") is not None:
        return np.asarray(columns["person_totals"].T)
    if columns.get("row_ids") is None:
        return None
    people = read_people(columns["row_ids"])
    if weights is None:
        return np.broadcast_to(np.bincount(people).astype(float).take(people), (2, len(people)))
    return np.array([np.bincount(people, shares).take(people) for shares in (weights, np.sign(weights))])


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
    n_sampled = int(SAMPLE_PER_ROOT * np.sqrt(n_rows))
    is_column = getattr(X, "ndim", None) == 1
    if n_sampled > (_WORTH_SAMPLING_COLUMN if is_column else _WORTH_SAMPLING) * n_rows:
        return True
    rows = np.random.default_rng(0).choice(n_rows, n_sampled, replace=False, shuffle=False)
    return len(_repeated(row_hashes(take_rows(X, np.sort(rows))))) > 0


def with_copies(
    cells: Cells, X: Any, target: Array | None = None, are_different: Callable[[Array], Array] | None = None
) -> Cells:
    """The cells, knowing which rows are copies. `target` is a regression's, in place of the labels.

    `are_different` tells by their hashes which rows are known not to be.
    """
    hashes = row_hashes(X)
    rows = _repeated(hashes)  # only these are looked at from here on
    if are_different is not None:
        rows = rows[~are_different(hashes.take(rows))]
    if not len(rows):
        return cells
    blocks = numbered(hashes.take(rows))
    counted = slice(None) if cells.weights is None else cells.weights > 0
    paired = slice(None) if cells.weights is None else cells.weights.take(rows) > 0
    counts = cells.counts if cells.weights is None else np.bincount(cells.codes[counted], minlength=cells.size)
    counts = counts.reshape(-1, cells.layout.n_classes)
    n_counted = int(counts.sum())
    sizes = np.bincount(blocks[paired], minlength=blocks.max() + 1)
    largest = max(_CROWD * n_counted, min(_SMALL_BLOCK, n_counted / _SMALL_BLOCK))
    candidates = (sizes > 1) & (sizes <= largest)
    if not candidates.any():
        return cells

    own = cells.take(rows[paired])
    outcomes = _Column(own.labels, counts.sum(axis=0))
    if target is not None:
        amounts = numbered(row_hashes(target))
        outcomes = _Column(amounts[rows[paired]], np.bincount(amounts[counted]))
    is_whole = candidates & _agreeing(blocks[paired], sizes, [outcomes, _Column(own.slots, counts.sum(axis=1))])
    if sizes[is_whole].sum() >= _RESAMPLED * n_counted:
        is_whole = candidates
    if not is_whole.any():
        return cells
    people = len(sizes) + np.arange(len(cells))
    is_copy = is_whole.take(blocks)
    people[rows[is_copy]] = blocks[is_copy]
    return replace(cells, people=numbered(people))


def _repeated(hashes: Array) -> Array:
    """The positions of all rows whose hash repeats, and very rarely of another.

    NumPy sorts values far faster than positions, so each position takes the place of its hash's last bits.
    """
    last_bits = np.uint64((1 << len(hashes).bit_length()) - 1)
    packed = hashes & ~last_bits
    packed |= np.arange(len(hashes), dtype=np.uint64)
    packed.sort()
    is_alike = np.zeros(len(hashes) + 1, bool)
    is_alike[1:-1] = (packed[1:] ^ packed[:-1]) <= last_bits
    return np.asarray(packed.take(np.flatnonzero(is_alike[1:] | is_alike[:-1])) & last_bits).view(np.int64)


class _Column(NamedTuple):
    """The labels or the groups."""

    codes: Array  # of the repeated rows
    counts: Array  # of each code, among all rows


def _agreeing(blocks: Array, sizes: Array, columns: list[_Column]) -> Array:
    """For each block of identical rows, whether blocks of about its size agree in every column, as copies would.

    Sizes are judged together, because choosing blocks by their own labels would bias the folds.
    """
    size_classes = np.log2(np.maximum(sizes, 1)).astype(np.int64)
    pairs = np.bincount(size_classes, sizes * (sizes - 1))
    agrees = np.ones(len(pairs), bool)
    for codes, counts in columns:
        keys = np.sort(blocks.astype(np.int64) << 32 | codes)
        lasts = np.append(np.flatnonzero(keys[1:] != keys[:-1]), len(keys) - 1)
        n_alike = lasts - np.append(-1, lasts[:-1])
        agreeing = np.bincount(size_classes.take(keys.take(lasts) >> 32), n_alike * (n_alike - 1), len(pairs))
        by_chance = 1 - np.sum((counts / counts.sum()) ** 2)
        agrees &= pairs - agreeing <= _LEAST_DISAGREEMENT * by_chance * pairs
        if not agrees[pairs > 0].any():
            break
    return np.asarray(agrees[size_classes])
