"""The parts of `Report` that give the worst comparison between groups."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import exact
from fairkernel.assessment.average_odds import AVERAGE_ODDS, half_sum_and_difference, smallest_mean_ratio
from fairkernel.assessment.class_views import ClassExtremes, ClassViews, with_class
from fairkernel.assessment.comparing import (
    Decomposition,
    Extremes,
    largest_at,
    largest_gap,
    metrics_behind,
    smallest_ratio,
)
from fairkernel.assessment.distribution_gaps import DistributionGaps
from fairkernel.assessment.distributions import SCORE_DISTRIBUTION
from fairkernel.assessment.functions import MetricLike, title
from fairkernel.assessment.metrics import base_weight
from fairkernel.support.errors import warn


class GapViews(ClassViews, DistributionGaps):
    def gap(self, name: MetricLike, compare: str = "pairwise", *, skip_undefined: bool = False) -> float:
        """The largest difference between two groups, or between a group and everyone.

        Parameters
        ----------
        name : str or callable
            A metric, a criterion or a function.
        compare : str
            "pairwise" compares two groups, and "overall" a group with everyone.
        skip_undefined : bool
            Leave out the groups whose value is undefined. Otherwise they make the result NaN, with a warning.

        Returns
        -------
        float
            The worst over the strata, and over a criterion's rates.
        """
        if name == SCORE_DISTRIBUTION:
            return self._distribution_gap(compare)
        if self._needs_yes_or_no(name):
            report, name = self._as_yes_or_no(name)
            return report.gap(name, compare, skip_undefined=skip_undefined)
        if (tables := self._compared(name, compare, skip_undefined)) is None:
            return np.nan
        if name == AVERAGE_ODDS:
            return self._average_odds_gap(tables, compare)
        ends = [self._ends(metric, values, compare) for metric, values in tables.items()]
        return largest_gap(*map(np.concatenate, zip(*ends, strict=True)))

    def _average_odds_gap(self, tables: dict[str, Array], compare: str) -> float:
        halves = half_sum_and_difference(*tables.values())
        if compare == "pairwise":
            others = np.fmin.reduce(halves, axis=1, keepdims=True)
        else:
            others = half_sum_and_difference(*(self._of_all_compared(metric) for metric in tables))
        return exact.snapped(float(np.nanmax(np.abs(halves - others))), scale=1.0)

    def ratio(self, name: MetricLike, compare: str = "pairwise", *, skip_undefined: bool = False) -> float:
        """The smallest ratio of a lower value to a higher one. The four-fifths rule asks for 0.8 or more.

        Parameters
        ----------
        name : str or callable
            A metric, a criterion or a function.
        compare : str
            "pairwise" compares two groups, and "overall" a group with everyone.
        skip_undefined : bool
            Leave out the groups whose value is undefined. Otherwise they make the result NaN, with a warning.

        Returns
        -------
        float
            NaN, with a warning, if the values are all zero or some are negative.
        """
        if self._needs_yes_or_no(name):
            report, name = self._as_yes_or_no(name)
            return report.ratio(name, compare, skip_undefined=skip_undefined)
        if (tables := self._compared(name, compare, skip_undefined)) is None:
            return np.nan
        if name == AVERAGE_ODDS:
            overall = np.array([self._of_all_compared(metric) for metric in tables]) if compare == "overall" else None
            return exact.snapped(smallest_mean_ratio(np.array(list(tables.values())), overall), scale=1.0)
        ends = [self._ends(metric, values, compare) for metric, values in tables.items()]
        # Values that are all zero have no ratio, and cannot be the worst while some other ratio exists.
        ratio = float(np.fmin.reduce([smallest_ratio(low, high) for low, high in ends]))
        if np.isnan(ratio) or any((low < 0).any() for low, _ in ends):
            warn(f"The ratio of {title(name)} is undefined (NaN): its values are all zero, or some are negative.")
            return np.nan
        return ratio

    def extremes(self, name: MetricLike, *, skip_undefined: bool = False) -> Extremes | ClassExtremes:
        """The largest pairwise gap, with the metric, the two groups and the stratum behind it.

        Parameters
        ----------
        name : str or callable
            A metric, a criterion or a function.
        skip_undefined : bool
            Leave out the groups whose value is undefined. Otherwise they make the result NaN, with a warning.

        Returns
        -------
        Extremes or ClassExtremes
            A named tuple of `gap`, `metric`, `lowest`, `highest` and `stratum`. Several classes add `label`, the class
            behind the gap, and `true_label`.
        """
        if name == SCORE_DISTRIBUTION:
            return self._distribution_extremes()
        if not self._table.layout.has_several_classes:
            return self._extremes(name, skip_undefined)
        report, compared = self._as_yes_or_no(name) if self._needs_yes_or_no(name) else (self, name)
        return with_class(report._extremes(compared, skip_undefined), name)

    def _extremes(self, name: MetricLike, skip_undefined: bool) -> Extremes:
        if (tables := self._compared(name, "pairwise", skip_undefined)) is None:
            return Extremes(np.nan, title(name), None, None, None)
        found = []
        layout = self._table.layout
        if name == AVERAGE_ODDS:
            sums, differences = np.split(half_sum_and_difference(*tables.values()), 2)
            compared = [(name, sums), (name, differences)]
        else:
            compared = list(tables.items())
        for metric, values in compared:
            low, high = self._ends(metric, values, "pairwise")
            stratum = largest_at(high - low)
            lowest = layout.groups[np.nanargmin(values[stratum])]
            highest = layout.groups[np.nanargmax(values[stratum])]
            found.append(Extremes(largest_gap(low, high), title(metric), lowest, highest, layout.strata[stratum]))
        return max(found, key=lambda extremes: extremes.gap)

    def decompose(self, name: str = "selection_rate") -> Decomposition:
        """Split the gap over all rows into the part due to the groups' different strata and the rest.

        The explained part is the gap that would remain if, in each stratum, both groups had the mean of their
        two rates (Zliobaite, Kamiran and Calders, 2011). Of two rates, the one with the larger gap is split.

        Parameters
        ----------
        name : str
            A rate, `mean_score` or a criterion.

        Returns
        -------
        Decomposition
            A named tuple of `gap`, `explained`, `unexplained`, `lowest` and `highest`.
        """
        if name == AVERAGE_ODDS:
            raise ValueError("average_odds is no mean over rows. Decompose each of its two rates.")
        if self._is_per_class(name):
            raise ValueError(f"Each class has a gap of its own in {name}. Use of_class(label).decompose.")
        if self._needs_yes_or_no(name):
            return self._all_classes.decompose(name)
        names = metrics_behind(name)
        if (pooled := self._pooled_compared(names)) is None:
            return Decomposition(np.nan, np.nan, np.nan, None, None)
        metric = max(names, key=lambda metric: np.nanmax(pooled[metric]) - np.nanmin(pooled[metric]))
        pair = [largest_at(-pooled[metric]), largest_at(pooled[metric])]
        rates = self._values(metric)[:, pair]
        weights = base_weight(self._sums, self._mean_metric(metric))[:, pair]
        common = np.nansum(rates, axis=1) / np.maximum((weights > 0).sum(axis=1), 1)
        low, high = pooled[metric][pair].tolist()
        scale = max(abs(low), abs(high))
        gap = exact.difference(low, high)
        standardised = common @ weights / weights.sum(axis=0)
        explained = exact.snapped(float(standardised[1] - standardised[0]), scale)
        unexplained = exact.snapped(gap - explained, scale)
        groups = self._table.layout.groups
        return Decomposition(gap, explained, unexplained, lowest=groups[pair[0]], highest=groups[pair[1]])
