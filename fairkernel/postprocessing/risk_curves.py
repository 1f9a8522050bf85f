"""Out-of-fold rows spread by their risks, so that a small group's curve does not rest on its few positives."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.scored import ScoredRows, ScoredShard
from fairkernel.training.risks import RiskTable, as_log_odds

_BEYOND_CHANCE = 0.65  # over the root of the rows. It is 1.3 standard errors of a rate of one half


def with_risks(measured: ScoredRows, rate_sizes: Array, method: str) -> ScoredRows:
    """Each row once for each label, weighted by its risk. As they were, if at some cut-off the counts disagree."""
    log_odds = measured.rescored(as_log_odds, method)
    table = RiskTable.fitted(log_odds)
    counted = log_odds.total(Cells.bins, table.edges)
    estimated = log_odds.total(_spread_bins, table)
    disagreements = measured.table.means(
        (counted - estimated).cumsum(axis=1).T.reshape(-1, *measured.table.totals.shape)
    )
    if np.abs(disagreements).max() > _BEYOND_CHANCE / np.sqrt(rate_sizes.min()):
        return measured
    return ScoredRows(measured.shards.map(_twice, log_odds.shards, table).keep(), measured.table)


def _spread_bins(cells: Cells, log_odds: Array, table: RiskTable) -> Array:
    return table.spread(cells, log_odds).bins(log_odds, table.edges)


def _twice(shard: ScoredShard, log_odds: ScoredShard, table: RiskTable) -> ScoredShard:
    return ScoredShard(table.spread(*log_odds), shard.scores).by_layer()
