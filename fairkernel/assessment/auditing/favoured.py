"""Which outcome an audit compares, and sums in which that outcome is the positive decision."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairkernel.assessment.auditing.joint import Joint
from fairkernel.assessment.selection import above_median
from fairkernel.assessment.sums import WEIGHT_SUMS, Sums

_DECISION = 3  # the last axis of (stratum, group, true, predicted)


class Favoured(NamedTuple):
    rate: str  # the metric that it stands for
    shards: list[Joint]  # their selection rate is the share with the favourable outcome
    median: float | None


def favoured(shards: list[Joint], positive_is_favourable: bool) -> Favoured | None:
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
    decided = [_as_decisions(shard, own, positive_is_favourable) for shard, own in zip(shards, sums, strict=True)]
    return Favoured(rate, decided, median)


def _as_decisions(shard: Joint, sums: Sums, positive_is_favourable: bool) -> Joint:
    oriented = {name: sums[name] if positive_is_favourable else np.flip(sums[name], _DECISION) for name in WEIGHT_SUMS}
    return replace(shard, table=replace(shard.table, sums=oriented, given=("y_pred",)), rows=None)
