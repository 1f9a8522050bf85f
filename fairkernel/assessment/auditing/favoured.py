"""Which outcome an audit compares, and sums in which that outcome is the positive decision."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.auditing.joint import Joint
from fairkernel.assessment.evidence import HARDLY_ANYONE
from fairkernel.assessment.scored_shards import score_quantiles
from fairkernel.assessment.scores import ScoredRows
from fairkernel.assessment.sums import PERSON_SUMS, WEIGHT_SUMS, Sums
from fairkernel.assessment.table import Table
from fairkernel.data.quantiles import ROUNDING
from fairkernel.data.shards import Shards

_DECISION = 3  # the last axis of (stratum, group, true, predicted)
_HALVES = np.array([0.5, 0.5 + 10 * ROUNDING])  # their quantiles are the two middle scores, which may be equal


class Favoured(NamedTuple):
    rate: str  # the metric that it stands for
    shards: list[Joint]  # their selection rate is the share with the positive outcome, or with each class
    median: float | None = None
    median_is_favourable: bool | None = None  # whether a score equal to the median is


def favoured(
    shards: list[Joint], with_rows: Callable[[], Shards[Joint]], positive_is_favourable: bool
) -> Favoured | None:
    """Decisions if there are any, or else scores cut at the median, or else true outcomes. None if none will do.

    `with_rows` gives the same shards with their scored rows, which only the median needs.
    """
    given = shards[0].table.given
    if "y_pred" not in given and "y_score" in given:
        return _cut_at_median(with_rows(), positive_is_favourable)
    if "y_pred" not in given and given != ("y_true",):
        return None
    # Without decisions, their axis repeats the outcomes.
    decided = [_as_decisions(shard, shard.table.sums) for shard in shards]
    return Favoured("selection_rate" if "y_pred" in given else "base_rate", decided)


def _cut_at_median(scored: Shards[Joint], high_is_favourable: bool) -> Favoured:
    """A score is favourable if it is better than the median, so negating the scores changes nothing.

    If hardly anyone beats the median, as when it is the top mark, then to reach it is favourable.
    """
    low, high = score_quantiles(scored.map(_scored_rows), _HALVES).tolist()
    cuts = low, np.nextafter(high, -np.inf)
    above, reaching = map(list, zip(*scored.map(_above, cuts).collect(), strict=True))
    higher = _weights(above)[1]
    lower = _weights(reaching)[0]
    better, worse = (higher, lower) if high_is_favourable else (lower, higher)
    includes_median = bool(better < min(worse, HARDLY_ANYONE * _weights(above).sum()))
    shards = reaching if includes_median == high_is_favourable else above
    return Favoured("scoring_rate", shards, low / 2 + high / 2, includes_median)


def _weights(shards: list[Joint]) -> Array:
    """The weight of the negative and of the positive decisions."""
    return np.asarray(sum(shard.table.sums["weight"].sum(axis=(0, 1, 2)) for shard in shards))


def _scored_rows(shard: Joint) -> ScoredRows | None:
    return shard.rows


def _above(shard: Joint, cuts: tuple[float, ...]) -> list[Joint]:
    assert shard.rows is not None
    return [_as_decisions(shard, shard.rows.confusions(shard.rows.scores.values > cut)) for cut in cuts]


def _as_decisions(shard: Joint, sums: Sums) -> Joint:
    weights = {name: sums[name] for name in (*WEIGHT_SUMS, *PERSON_SUMS) if name in sums}
    return replace(shard, table=replace(shard.table, sums=weights, given=("y_pred",)), rows=None)


def oriented(table: Table, positive_is_favourable: bool) -> Table:
    """A table of `Favoured`'s shards, whose selection rate is the share with the favourable outcome."""
    if positive_is_favourable:
        return table
    if table.lists_classes:
        raise ValueError("positive_is_favourable=False needs pos_label, to say which of the classes is unfavourable.")
    return replace(table, sums={name: np.flip(sums, _DECISION) for name, sums in table.sums.items()})
