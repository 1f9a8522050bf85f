"""Which outcome an audit compares, and sums in which that outcome is the positive decision."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairkernel.assessment.auditing.joint import Joint
from fairkernel.assessment.scored_shards import median_score
from fairkernel.assessment.scores import ScoredRows
from fairkernel.assessment.selection import sums_above
from fairkernel.assessment.sums import WEIGHT_SUMS, Sums
from fairkernel.assessment.table import Table
from fairkernel.data.shards import Shards

_DECISION = 3  # the last axis of (stratum, group, true, predicted)


class Favoured(NamedTuple):
    rate: str  # the metric that it stands for
    shards: list[Joint]  # their selection rate is the share with the positive outcome, or with each class
    median: float | None


def favoured(shards: list[Joint], with_rows: Callable[[], Shards[Joint]]) -> Favoured | None:
    """Decisions if there are any, or else scores above the median, or else true outcomes. None if none will do.

    `with_rows` gives the same shards with their scored rows, which only the median needs.
    """
    given = shards[0].table.given
    if "y_pred" not in given and "y_score" in given:
        scored = with_rows()
        median = median_score(scored.map(_scored_rows))
        return Favoured("scoring_rate", scored.map(_above, median).collect(), median)
    if "y_pred" not in given and given != ("y_true",):
        return None
    # Without decisions, their axis repeats the outcomes.
    decided = [_as_decisions(shard, shard.table.sums) for shard in shards]
    return Favoured("selection_rate" if "y_pred" in given else "base_rate", decided, None)


def _scored_rows(shard: Joint) -> ScoredRows | None:
    return shard.rows


def _above(shard: Joint, median: float) -> Joint:
    assert shard.rows is not None
    return _as_decisions(shard, sums_above(shard.rows, median))


def _as_decisions(shard: Joint, sums: Sums) -> Joint:
    weights = {name: sums[name] for name in WEIGHT_SUMS}
    return replace(shard, table=replace(shard.table, sums=weights, given=("y_pred",)), rows=None)


def oriented(table: Table, positive_is_favourable: bool) -> Table:
    """A table of `Favoured`'s shards, whose selection rate is the share with the favourable outcome."""
    if positive_is_favourable:
        return table
    if table.lists_classes:
        raise ValueError("positive_is_favourable=False needs pos_label, to say which of the classes is unfavourable.")
    return replace(table, sums={name: np.flip(sums, _DECISION) for name, sums in table.sums.items()})
