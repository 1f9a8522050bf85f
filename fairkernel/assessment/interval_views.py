"""The parts of `Report` that say how far chance may have moved a figure."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import sample
from fairkernel.assessment.average_odds import AVERAGE_ODDS, half_sum_and_difference
from fairkernel.assessment.class_views import ClassViews
from fairkernel.assessment.comparing import (
    metrics_behind,
)
from fairkernel.assessment.distribution_gaps import DistributionGaps
from fairkernel.assessment.distributions import SCORE_DISTRIBUTION
from fairkernel.assessment.evidence import SMALL_CELL
from fairkernel.assessment.functions import MetricLike
from fairkernel.assessment.measurements import STRATA
from fairkernel.assessment.metric_limits import MetricLimits
from fairkernel.assessment.metrics import base_weight
from fairkernel.fairness.estimates import Rates, two_sided_multiple
from fairkernel.support.arguments import number, seed, whole_number

_RESAMPLES = 1000  # of a user's function in each group, which puts 25 draws beyond each end of a 95% interval


class IntervalViews(ClassViews, DistributionGaps):
    def interval(
        self,
        name: MetricLike,
        level: float = 0.95,
        compare: str = "pairwise",
        *,
        n_resamples: int = _RESAMPLES,
        random_state: int | None = 0,
        weights_are: str = "auto",
        skip_undefined: bool = False,
    ) -> tuple[float, float]:
        """An interval for `gap(name)` in the population.

        It allows for the gap being the largest of many. For rates it covers at any group size.

        Parameters
        ----------
        name : str or callable
            A metric, a criterion or a function.
        level : float
            The confidence level.
        compare : str
            "pairwise" compares two groups, and "overall" a group with everyone.
        n_resamples, random_state : int
            The number of draws for each group, and their seed. Only a function is resampled.
        weights_are : str
            "frequencies" if a row stands for that many observed rows, or "sampling" for survey weights. "auto" is
            "sampling", with a warning if the weights are whole numbers other than 0 and 1.
        skip_undefined : bool
            Leave out the groups whose value is undefined. Otherwise they make the result NaN, with a warning.

        Returns
        -------
        tuple of float
            The low and the high end.
        """
        level = number("level", level, 0, 1, "()")
        if name == SCORE_DISTRIBUTION:
            return self._distribution_interval(compare, level, weights_are)
        self._refuse_function(name)
        if self._needs_yes_or_no(name):
            report, name = self._as_yes_or_no(name)
            return report.interval(name, level, compare, weights_are=weights_are, skip_undefined=skip_undefined)
        limits = MetricLimits(self, weights_are, whole_number("n_resamples", n_resamples, 20), seed(random_state))
        if (tables := self._compared(name, compare, skip_undefined)) is None:
            return np.nan, np.nan
        sample.flag_whole_weights(self._sums, weights_are)
        everyone = limits.on(*self._all_compared()) if compare == "overall" else None
        if name == AVERAGE_ODDS:
            return limits.average_odds_interval(half_sum_and_difference(*tables.values()), everyone, level)
        first = next(iter(tables))
        if not self._is_mean(first):
            return limits.gap_interval(first, tables[first], everyone, level)
        weights = np.concatenate([base_weight(self._sums, self._mean_metric(metric)) for metric in tables])
        sizes = np.concatenate([self._sizes(metric, weights_are) for metric in tables])
        estimates = self._estimates(first, np.concatenate(list(tables.values())), sizes)
        low, high = sample.Comparisons.among(estimates, weights).interval(compare, level)
        if isinstance(estimates, Rates):
            high = min(high, 1.0)
        return low, high

    def group_intervals(self, metric: MetricLike, level: float = 0.95, *, weights_are: str = "auto") -> Array:
        """Intervals for `by_group(metric)`.

        A rate gets Wilson's, or Clopper and Pearson's where an outcome has 15 rows or fewer. The AUC gets DeLong's,
        widened for small groups. docs/metrics.md lists the others.

        Parameters
        ----------
        metric : str or callable
            One of `metrics`, or a function.
        level : float
            The confidence level.
        weights_are : str
            As in `interval`.

        Returns
        -------
        ndarray of shape (n_groups, 2) or (n_groups, n_classes, 2)
            The low and the high end for each group.
        """
        level = number("level", level, 0, 1, "()")
        self._refuse_function(metric)
        self._flag_undefined(metric, np.isnan(self._values(metric, STRATA)), within_strata=False)
        sample.flag_whole_weights(self._sums, weights_are)
        if self._is_per_class(metric):
            parts = [report._group_intervals(metric, level, weights_are) for report in self._class_reports]
            return np.stack(parts, axis=1)
        report = self._all_classes if self._needs_yes_or_no(metric) else self
        return report._group_intervals(metric, level, weights_are)

    def _group_intervals(self, metric: MetricLike, level: float, weights_are: str) -> Array:
        if not self._is_mean(metric):
            limits = MetricLimits(self, weights_are, _RESAMPLES, seed=0, pooled=(STRATA,))
            return np.concatenate(limits.bounds(metric, two_sided_multiple(level))).T
        sizes = self._sizes(metric, weights_are, STRATA)
        estimates = self._estimates(metric, self._values(metric, STRATA), sizes, STRATA)
        return np.concatenate(estimates.intervals(level)).T

    def small_groups(self, name: str, min_rows: float = SMALL_CELL, *, weights_are: str = "auto") -> list[Any]:
        """The groups whose rate rests, in some stratum, on fewer than `min_rows` effective rows.

        Parameters
        ----------
        name : str
            A rate, `mean_score` or a criterion.
        min_rows : float
            The fewest effective rows that are enough.
        weights_are : str
            As in `interval`, but without the warning.

        Returns
        -------
        list
            Their labels.
        """
        if self._needs_yes_or_no(name):
            report, name = self._as_yes_or_no(name)
            return report.small_groups(name, min_rows, weights_are=weights_are)
        metrics = metrics_behind(name)
        for metric in metrics:
            self._mean_metric(metric)
        return self._small_groups(metrics, min_rows, weights_are)
