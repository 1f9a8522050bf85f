"""People whose rows lie in several shards, such as the customers in monthly files.

Each row's hash goes to a worker that gets all the equal ones, and its person's weight comes back. So the figures are
exact, and in large data no process holds them all.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import check_rows, frozen, row_weights
from fairkernel.data.dask.arguments import any_dask
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.groups import NO_STRATA, ONE_CLASS, Layout
from fairkernel.data.hashing import check_ids, row_hashes
from fairkernel.data.people import Lookalikes, numbered
from fairkernel.data.reading import Value, read_shards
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


def read_with_people(read: Callable[..., Value | None], columns: Mapping[str, Any], *settings: Any) -> Shards[Value]:
    """As `read_shards`. In each shard, `person_totals` then counts the rows of its `row_ids` in all shards."""
    if columns.get("row_ids") is None or not any_dask(*columns.values()):
        return read_shards(read, columns, *settings)
    given = read_shards(_as_given, columns)
    repeats = []
    for are_frequencies in (False,) if columns.get("sample_weight") is None else (False, True):
        rows = Rows(given.map(_ids_alone, are_frequencies).keep(), FeatureColumns.of(None), has_ids=True)
        if (found := find_repeats(rows, Lookalikes())) is None:
            return read_shards(read, columns, *settings)
        repeats.append(found)
    return given.map(_read_with_totals, repeats[0], repeats[-1], read, *settings)


def _as_given(columns: Mapping[str, Any], is_whole: bool) -> Mapping[str, Any]:
    return columns


def _ids_alone(columns: Mapping[str, Any], are_frequencies: bool) -> Shard:
    """The rows' ids and weights, all in one cell."""
    codes = frozen(np.zeros(check_rows(**columns), np.int32))
    weights = row_weights(columns.get("sample_weight"), allow_zero_total=True)
    cells = Cells(codes, weights, Layout(NO_STRATA, [0], classes=ONE_CLASS), are_frequencies=are_frequencies)
    return Shard(None, cells, ids=columns["row_ids"], is_whole=False)


def _read_with_totals(
    columns: Mapping[str, Any], by_weight: Repeats, by_rows: Repeats, read: Callable[..., Value | None], *settings: Any
) -> Value | None:
    weights = with_repeats(_ids_alone(columns, False), by_weight).cells.person_totals
    rows = weights if by_rows is by_weight else with_repeats(_ids_alone(columns, True), by_rows).cells.person_totals
    return read({**columns, "person_totals": np.array([weights, rows]).T}, False, *settings)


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
