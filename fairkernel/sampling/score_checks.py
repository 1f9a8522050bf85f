"""Scores that run backwards, or whose columns are mixed up, would choose the rows furthest from the boundary."""

from typing import Any

from fairkernel.data.cells import Cells
from fairkernel.data.column_order import refuse_shuffled
from fairkernel.data.groups import Layout
from fairkernel.data.score_direction import check_direction
from fairkernel.data.scored import ScoredShard
from fairkernel.data.selection import spread_rows
from fairkernel.data.shards import InMemory, Shards
from fairkernel.sampling.scores import ClassScores, Scores, ranking_keys

_SENT_ROWS = 16_384  # from all workers together. They show an AUC of 0.48 to be backwards
_LEAST_SENT_ROWS = 64  # from one shard


def most_sent_rows(shards: Shards[Any]) -> int | None:
    """How many rows of each shard are checked. None is all."""
    return None if shards.is_local else max(_SENT_ROWS // shards.n_shards, _LEAST_SENT_ROWS)


def rows_to_check(cells: Cells, scores: Scores, most: int | None = None) -> ScoredShard:
    if isinstance(scores, ClassScores) and cells.layout.has_several_classes:
        values = scores.values
    else:
        values = ranking_keys(cells, scores)
    if most is None or len(cells) <= most:
        return ScoredShard(cells, values)
    rows = spread_rows(len(cells), most)
    return ScoredShard(cells.take(rows), values[rows])


def check_scores(parts: list[ScoredShard], layout: Layout) -> None:
    """`parts` come from `rows_to_check`, and `layout` is that of all the rows."""
    cells, scores = ScoredShard.joined([ScoredShard(part.cells.placed_in(layout), part.scores) for part in parts])
    if layout.has_several_classes:
        refuse_shuffled(InMemory((scores, cells.codes)), layout.classes)
    else:
        check_direction(cells, scores, layout.classes[1])
