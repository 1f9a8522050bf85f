"""People whose rows lie in several shards, such as the customers in monthly files.

Each row's hash goes to a worker that gets all the equal ones, and its person's weight comes back. So the figures are
exact, and in large data no process holds them all.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.hashing import check_ids, row_hashes
from fairkernel.data.people import Lookalikes, numbered
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.shards import Shards
from fairkernel.support.sizes import Sized

_ROWS_PER_PIECE = 1_000_000  # 20 MB. Each piece costs two tasks per shard, so smaller ones would waste time


@dataclass(frozen=True)
class Repeats(Sized):
    """The rows of one shard whose person has another row, in any shard."""

    hashes: Array
    totals: Array  # their person's `Cells.row_shares`, summed over all shards
    n_later: Array  # of each label, the rows that are not their person's first
    n_spanning: int  # the rows whose person is in another shard too


class _Sent(NamedTuple):
    """Some of one shard's rows."""

    number: int  # the shard's
    hashes: Array
    shares: Array
    labels: Array


def find_repeats(rows: Rows, lookalikes: Lookalikes) -> Shards[Repeats] | None:
    """None if each shard can tell its people by itself."""
    are_people = rows.has_ids or lookalikes.has_copies
    merge = partial(_merged, n_shards=rows.shards.n_shards, n_classes=rows.layout.n_classes, are_people=are_people)
    most_pieces = -(-rows.table.n_rows // _ROWS_PER_PIECE)
    repeats = rows.shards.exchange_back(partial(_split, lookalikes=lookalikes), merge, _joined, most_pieces).keep()
    # Waiting here lets go of streamed rows, which the next pass would hold until the last of them has been read.
    n_spanning = repeats.total(_n_spanning)
    return repeats if n_spanning or lookalikes.has_copies else None


def with_repeats(shard: Shard, repeats: Repeats) -> Shard:
    """Rows are matched by their hashes, since a lost shard of a shuffled frame comes back in another order."""
    cells = shard.cells
    numbers = numbered(np.concatenate([repeats.hashes, person_hashes(shard)]))
    of_repeats, of_rows = np.split(numbers, [len(repeats.hashes)])
    totals = np.zeros(len(numbers))
    totals[of_repeats] = repeats.totals
    totals = totals.take(of_rows)
    is_alone = totals == 0
    people = numbered(np.where(is_alone, len(numbers) + np.arange(len(cells)), of_rows))
    totals = np.where(is_alone, 1.0 if cells.row_shares is None else cells.row_shares, totals)
    return replace(shard, cells=replace(cells, people=people, person_totals=totals), n_later=repeats.n_later)


def person_hashes(shard: Shard) -> Array:
    """Equal for the rows of one id, or without ids for equal rows, in whichever shard they lie."""
    return row_hashes(shard.X if shard.ids is None else shard.ids)


def _split(shard: Shard, number: int, n_pieces: int, lookalikes: Lookalikes) -> list[_Sent]:
    if shard.ids is not None:
        check_ids(shard.ids)
    cells = shard.cells
    hashes = person_hashes(shard)
    is_sent = ~lookalikes.among(hashes)
    if cells.weights is not None:
        is_sent &= cells.weights > 0
    shares = np.ones(len(cells)) if cells.row_shares is None else cells.row_shares
    columns = hashes, shares, cells.labels
    places = hashes % np.uint64(n_pieces)
    pieces = (np.flatnonzero(is_sent & (places == place)) for place in range(n_pieces))
    return [_Sent(number, *(column.take(rows) for column in columns)) for rows in pieces]


def _merged(pieces: list[_Sent], n_shards: int, n_classes: int, are_people: bool) -> list[Repeats | None]:
    """An answer for each shard. Unless equal hashes `are_people`, rows whose labels differ are taken for lookalikes."""
    numbers, *columns = zip(*pieces, strict=True)
    hashes, shares, labels = map(np.concatenate, columns)
    lengths = [len(piece.hashes) for piece in pieces]
    people = numbered(hashes)
    is_repeat = _differ(np.arange(len(people)), people)
    if not are_people:
        is_repeat &= ~_differ(labels, people)
    is_spanning = is_repeat & _differ(np.repeat(numbers, lengths), people)
    is_later = is_repeat & ~_is_first(people.astype(np.int64) * n_classes + labels)
    totals = np.bincount(people, shares).take(people)

    answers: list[Repeats | None] = [None] * n_shards
    for number, end, length in zip(numbers, np.cumsum(lengths), lengths, strict=True):
        rows = end - length + np.flatnonzero(is_repeat[end - length : end])
        n_later = np.bincount(labels[rows[is_later[rows]]], minlength=n_classes)
        answers[number] = Repeats(hashes[rows], totals[rows], n_later, int(is_spanning[rows].sum()))
    return answers


def _differ(values: Array, people: Array) -> Array:
    """For each row, whether its person's rows have several values."""
    any_value = np.empty(len(people), values.dtype)
    any_value[people] = values
    has_another = np.zeros(len(people), bool)
    has_another[people[values != any_value.take(people)]] = True
    return has_another.take(people)


def _is_first(keys: Array) -> Array:
    """Numbers are given out in turn, so a new key raises the highest so far."""
    return np.asarray(np.diff(np.maximum.accumulate(numbered(keys)), prepend=-1) > 0)


def _joined(answers: list[Repeats]) -> Repeats:
    return Repeats(
        np.concatenate([answer.hashes for answer in answers]),
        np.concatenate([answer.totals for answer in answers]),
        np.sum([answer.n_later for answer in answers], axis=0),
        sum(answer.n_spanning for answer in answers),
    )


def _n_spanning(repeats: Repeats) -> int:
    return repeats.n_spanning
