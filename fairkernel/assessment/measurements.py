"""Metrics read from a table of sums, with the rows and the noise behind them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeGuard

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import exact, sample
from fairkernel.assessment.class_sums import WITHOUT_CLASS_AXIS, against_rest, each_sum, right_or_wrong
from fairkernel.assessment.distributions import SCORE_DISTRIBUTION, refuse_distribution
from fairkernel.assessment.evidence import LEVEL, Evidence, weigh
from fairkernel.assessment.functions import Function, MetricLike, OwnMetric, Sample, rebuilt, scored_samples, title
from fairkernel.assessment.metrics import (
    FROM_ROWS,
    METRICS,
    Metric,
    are_probabilities,
    base_weight,
    canonical,
    effective_sizes,
    rank_figures,
    score_variances,
    source_table,
)
from fairkernel.assessment.regression_noise import weighted_sizes
from fairkernel.assessment.scored_shards import ScoredShards
from fairkernel.assessment.scores import ScoredRows
from fairkernel.assessment.sums import Sums
from fairkernel.assessment.table import REAL_OUTCOMES, REAL_PREDICTIONS, Table
from fairkernel.data.shards import InMemory, Shards
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.curves import roc_curves
from fairkernel.fairness.estimates import Estimates, Means, Rates
from fairkernel.support.arguments import choice, number

STRATA = 0  # the first axis of a table
GROUPS = 1  # the second

_WITHOUT_VARIANCE = ("mean_prediction", "root_mean_squared_error")  # printing does not test them
_SPREADS = ("mean_prediction", "mean_squared_error")  # the means whose rows' squares are in "spreads"
_INSTEAD = {
    "calibration_error": " Its bins are deciles. They give uniform_calibration_error and observed_over_expected.",
    SCORE_DISTRIBUTION: " Pass assess the scores and groups in memory, or compare mean_score or mean_prediction.",
    "calibration": ' They give strategy="uniform" with ten bins.',
    "scoring_rate": " Pass the median as cutoff, and read selection_rate.",
}
_TWO_CLASSES_ONLY = "balanced_accuracy"  # one for each class would not be what the name means elsewhere
_NEEDS = {REAL_PREDICTIONS: 'task="regression"', REAL_OUTCOMES: "y_true"}


def checked_share(min_share: Any) -> float:
    return number("min_share", min_share, 0, 1, "[)")


class Measurements:
    """The lowest layer of `Report`. It gives arrays with the axes (stratum, group), and never warns.

    With several classes, a metric that each class has gets a last axis for them.
    """

    _read_again: Callable[[], Shards[ScoredRows]] | None = None  # for rows that lie in Dask

    def __init__(self, table: Table, rows: ScoredRows | None = None, *, min_share: float = 0.0) -> None:
        if table.group_orders or table.stratum_orders:
            table = table.in_declared_order()
            rows = None if rows is None else replace(rows, cells=rows.cells.placed_in(table.layout))
        self._table = table
        self._rows = rows
        self._min_share = checked_share(min_share)
        self._sums = dict(table.sums)
        self._curves: dict[tuple[int, ...], Array] = {}
        self._above_median: Sums = {}

    def _metric(self, name: str) -> Metric:
        refuse_distribution(name)
        metric = METRICS[choice("metric", canonical(name), METRICS)]
        for need in metric.needs:
            if need not in self._table.given:
                raise ValueError(f"{name} needs {_NEEDS.get(need, f'{need} for a classification')}.")
        if self._table.layout.has_several_classes and name == _TWO_CLASSES_ONLY:
            raise ValueError(
                f'{name} needs two classes. Use by_group("recall").mean(axis=1), pass scikit-learn\'s '
                "balanced_accuracy_score as the metric, or take of_class(label)."
            )
        return metric

    @cached_property
    def _against_rest(self) -> Sums:
        return each_sum(against_rest, self._sums)

    @cached_property
    def _right_or_wrong(self) -> Sums:
        return each_sum(right_or_wrong, self._sums)

    def _kept_rows(self, purpose: str) -> ScoredRows:
        if self._rows is None:
            advice = _INSTEAD.get(purpose, "")
            raise ValueError(f"{purpose} needs all scores at once, so batches and partitions cannot give it.{advice}")
        return self._rows

    def _scored_shards(self, purpose: str) -> ScoredShards:
        return ScoredShards(self._read_again or partial(InMemory, self._kept_rows(purpose)), self._table)

    def __getstate__(self) -> dict[str, Any]:
        """Without the Dask collections, which may hold the rows or point into a cluster."""
        return {name: value for name, value in vars(self).items() if name != "_read_again"}

    def _sums_of(self, name: str) -> Sums:
        """The confusion sums that the metric's `hits` and `base` are masks over."""
        if self._table.layout.has_several_classes:
            return self._right_or_wrong if canonical(name) in WITHOUT_CLASS_AXIS else self._against_rest
        if self._metric(name).source != "median":
            return self._sums
        if not self._above_median:
            self._above_median = self._scored_shards("scoring_rate").above_median()
        return self._above_median

    def _source(self, source: str) -> Array:
        if source == "median":
            return self._sums_of("scoring_rate")["weight"]
        if source == "quantiles" and source not in self._sums:
            self._sums[source] = self._scored_shards("calibration_error").quantile_sums()
        if source == "scores" and source not in self._sums and self._rows:
            self._sums[source] = self._rows.sums()
        return source_table(self._sums, source)

    def _values(self, name: MetricLike, *pooled: int) -> Array:
        """The metric per (stratum, group), after adding up the rows along the `pooled` axes."""
        if callable(name):
            return self._own_values(name, pooled)
        metric = self._metric(name)
        if metric.source == "curve":
            return metric.compute(self._rank_figures(self._kept_rows(name), pooled))
        table = self._sums_of(name)["weight"] if self._table.lists_classes else self._source(metric.source)
        return metric.compute(table.sum(axis=pooled, keepdims=True) if pooled else table)

    def _is_weighted(self) -> bool:
        """Whether some row counts as other than one whole row."""
        weight = self._sums["weight"]
        return bool((weight % 1).any()) or not all(
            np.array_equal(weight, self._sums[key]) for key in ("rows", "squares")
        )

    def _own_values(self, function: Function, pooled: tuple[int, ...]) -> Array:
        metric = OwnMetric.read(function, self._table.given)
        weight, rows = (self._sums[key].sum(axis=pooled, keepdims=True) for key in ("weight", "rows"))
        if metric.wants_scores:
            values = list(map(metric, self._scored_samples(pooled)))
        else:
            is_weighted = self._is_weighted()
            values = [
                metric(rebuilt(rows[at], weight[at] if is_weighted else None)) for at in np.ndindex(rows.shape[:2])
            ]
        return np.reshape(values, rows.shape[:2])

    def _scored_samples(self, pooled: tuple[int, ...]) -> list[Sample]:
        rows = self._kept_rows("A function of scores")
        codes, shape = rows.parts(pooled)
        return scored_samples(codes, shape[0] * shape[1], rows.scores.values, rows.cells.weights)

    def _rank_figures(self, rows: ScoredRows, pooled: tuple[int, ...]) -> Array:
        cells = rows.cells
        pooled = tuple(axis for axis in pooled if cells.shape[axis] > 1)
        if pooled not in self._curves:
            codes, shape = rows.parts(pooled)
            curves = roc_curves(codes, shape[0] * shape[1], rows.scores.values, cells.weights)
            self._curves[pooled] = np.array(list(map(rank_figures, curves))).reshape(*shape, -1)
        return self._curves[pooled]

    def _occupied(self) -> Array:
        return np.asarray(self._sums["weight"].any(axis=(2, 3)))

    @cached_property
    def _is_compared(self) -> Array:
        """For each group, whether it is known and large enough to be compared."""
        layout = self._table.layout
        compared = np.arange(len(layout.groups)) < len(layout.compared_groups)
        if self._min_share:
            weights = self._sums["weight"].sum(axis=(0, 2, 3))
            # A group of exactly that share stays in, however its weights were rounded.
            compared &= weights >= self._min_share * weights.sum() * (1 - exact.ROUNDING_ERROR)
        return compared

    def _comparable(self) -> Array:
        """The slots that have rows of a compared group."""
        return np.asarray(self._occupied() & self._is_compared)

    def _is_mean(self, name: MetricLike) -> TypeGuard[str]:
        return not callable(name) and (self._metric(name).base is not None or name == "mean_score")

    def _mean_metric(self, name: MetricLike) -> Metric:
        if not self._is_mean(name):
            raise ValueError(f"This needs a rate or mean_score, which are means over rows; {title(name)} is not one.")
        return self._metric(name)

    def _sizes(self, name: str, weights_are: str, *pooled: int) -> Array:
        """Effective numbers of rows."""
        noise = sample.noise_entry(self._sums, weights_are)
        sums = {key: self._sums_of(name)[key].sum(axis=pooled, keepdims=True) for key in ("weight", noise)}
        sizes = effective_sizes(sums, self._metric(name), noise)
        if self._metric(name).source == "errors" and noise != "weight":
            return weighted_sizes(self._sums, canonical(name), noise, sizes, pooled)
        return sizes

    def _variances(self, name: str, *pooled: int) -> Array:
        """The variance of the rows behind a mean score, or behind a regression's mean."""
        if name == "mean_score":
            return score_variances(self._source("scores").sum(axis=pooled, keepdims=True))
        squares = self._mean_squares(name, pooled) if name in _SPREADS else self._values("mean_squared_error", *pooled)
        return np.asarray(np.maximum(squares - self._values(name, *pooled) ** 2, 0))

    def _mean_squares(self, name: str, pooled: tuple[int, ...]) -> Array:
        if "spreads" not in self._sums:
            raise ValueError(f"These sums were saved by a version that kept too little for an interval of {name}.")
        squares = self._sums["spreads"][..., _SPREADS.index(name)].sum(axis=pooled, keepdims=True)
        if not np.isfinite(squares).all():
            raise ValueError(f"The values are too large for an interval of {name}. Use a larger unit.")
        return divide(squares, self._values("count", *pooled))

    def _estimates(self, name: str, values: Array, sizes: Array, *pooled: int) -> Estimates:
        """A mean of probabilities counts as a rate, which overstates its noise. Other means have no such bound."""
        if self._metric(name).base is not None or (name == "mean_score" and are_probabilities(self._source("scores"))):
            return Rates(values, sizes)
        return self._means(name, values, sizes, *pooled)

    def _means(self, name: str, values: Array, sizes: Array, *pooled: int) -> Means:
        cells = Means(values, self._variances(name, *pooled), sizes)
        overall_mean = self._values(name, STRATA, GROUPS).item()
        overall_variance = self._variances(name, STRATA, GROUPS).item()
        return sample.cautious_means(cells, overall_mean, overall_variance)

    def _small_groups(self, metrics: Sequence[str], min_rows: float, weights_are: str) -> list[Any]:
        sizes = np.array([self._sizes(metric, weights_are) for metric in metrics])
        small = (~(sizes >= min_rows) & self._occupied()).any(axis=(0, 1))
        return [self._table.layout.groups[group] for group in np.flatnonzero(small)]

    def _evidence(self, name: str, n_tables: int = 1) -> Evidence:
        """The verdicts allow for so many tables being read together."""
        values = np.where(self._comparable(), self._values(name), np.nan)
        sizes = self._sizes(name, "auto")
        estimates = None if name in _WITHOUT_VARIANCE else self._estimates(name, values, sizes)
        return weigh(values, sizes, estimates, base_weight(self._sums, METRICS[name]), LEVEL ** (1 / n_tables))

    def _default_metrics(self) -> list[str]:
        """The metrics that need no further pass over the rows, and the mean score."""
        return [
            name
            for name in self._available_metrics()
            if METRICS[name].source in ("weight", "errors") or name == "mean_score"
        ]

    def _available_metrics(self) -> list[str]:
        given = set(self._table.given)
        refused = _TWO_CLASSES_ONLY if self._table.layout.has_several_classes else None
        return [
            name
            for name, metric in METRICS.items()
            if name != refused and given >= set(metric.needs) and (self._rows or metric.source not in FROM_ROWS)
        ]
