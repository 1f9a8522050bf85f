"""What rests on quantiles of the scores, for rows in one shard or in many."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.scores import CALIBRATION_BINS, ScoredRows
from fairkernel.assessment.sums import Sums
from fairkernel.assessment.table import Table
from fairkernel.data.groups import Layout
from fairkernel.data.quantiles import Ranked, quantiles
from fairkernel.data.shards import Shards


def score_quantiles(shards: Shards[ScoredRows], shares: Array) -> Array:
    """As `ScoredRows.quantiles`, of all the rows."""
    if shards.is_local:
        return shards.only().quantiles(shares)
    return np.array([found.value for found in quantiles(shards.map(_ranked), np.zeros(len(shares), int), shares)])


def median_score(shards: Shards[ScoredRows]) -> float:
    return float(score_quantiles(shards, np.array([0.5]))[0])


@dataclass(frozen=True)
class ScoredShards:
    """The rows behind a table. Those in Dask are read again when a metric needs them."""

    read: Callable[[], Shards[ScoredRows]]
    table: Table

    def above_median(self) -> Sums:
        """The sums of the decisions `score > median`. The median is weighted, and is that of all rows."""
        shards = self.read()
        parts = self._collected(shards, _sums_above, median_score(shards))
        return {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}

    def quantile_sums(self, n_bins: int = CALIBRATION_BINS) -> Array:
        """As `ScoredRows.sums`, for bins that hold equal parts of all rows' weight. Equal scores share a bin."""
        shards = self.read()
        edges = score_quantiles(shards, np.arange(1, n_bins) / n_bins)
        return np.asarray(sum(self._collected(shards, ScoredRows.sums_between, edges)))

    def _collected(self, shards: Shards[ScoredRows], function: Callable[..., Any], argument: Any) -> list[Any]:
        if shards.is_local:
            return [function(shards.only(), argument)]
        totals, results = zip(*shards.map(_placed, self.table.layout, function, argument).collect(), strict=True)
        if not np.allclose(sum(totals), self.table.sums["weight"].sum(axis=-1), atol=0):
            raise ValueError("The Dask collections no longer hold the rows that were assessed. Assess them again.")
        return list(results)


def _sums_above(rows: ScoredRows, cutoff: float) -> Sums:
    return rows.confusions(rows.scores.values > cutoff)


def _ranked(rows: ScoredRows) -> Ranked:
    return Ranked(rows.scores.values, rows.cells.weights)


def _placed(rows: ScoredRows, layout: Layout, function: Callable[..., Any], argument: Any) -> tuple[Array, Any]:
    cells = rows.cells.placed_in(layout)
    return cells.totals, function(replace(rows, cells=cells), argument)
