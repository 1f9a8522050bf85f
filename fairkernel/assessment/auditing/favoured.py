"""Which outcome an audit compares, and sums in which that outcome is the positive decision."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairkernel.assessment.auditing.joint import Joint
from fairkernel.assessment.selection import above_median
from fairkernel.assessment.sums import WEIGHT_SUMS, Sums
from fairkernel.assessment.table import Table

_DECISION = 3  # the last axis of (stratum, group, true, predicted)


class Favoured(NamedTuple):
    rate: str  # the metric that it stands for
    shards: list[Joint]  # their selection rate is the share with the positive outcome, or with each class
    median: float | None


def favoured(shards: list[Joint]) -> Favoured | None:
    """Decisions if there are any, or else scores above the median, or else true outcomes. None if none will do."""
    first = shards[0]
    median = None
    if "y_pred" in first.table.given:
        rate = "selection_rate"
        sums = [shard.table.sums for shard in shards]
    elif first.rows is not None:
        rate = "scoring_rate"
        median = float(first.rows.quantiles(np.array([0.5]))[0])
        sums = [above_median(first.rows)]
    elif first.table.given == ("y_true",):
        rate = "base_rate"
        sums = [shard.table.sums for shard in shards]  # without decisions, that axis repeats the outcomes
    else:
        return None
    decided = [_as_decisions(shard, own) for shard, own in zip(shards, sums, strict=True)]
    return Favoured(rate, decided, median)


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
