"""The result of an assessment, with each metric's values. Its gaps, intervals and outputs are in its bases."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.disparities import Disparities
from fairkernel.assessment.functions import MetricLike, title
from fairkernel.assessment.interval_views import IntervalViews
from fairkernel.assessment.measurements import GROUPS, STRATA
from fairkernel.assessment.output_views import OutputViews
from fairkernel.assessment.score_views import ScoreViews
from fairkernel.assessment.scores import ScoredRows
from fairkernel.assessment.table import Table
from fairkernel.data.memberships import MANY_FRACTIONS
from fairkernel.support.errors import warn


class Report(OutputViews, IntervalViews, Disparities, ScoreViews):
    """Metrics per group, and the gaps between them. `assess` and `GroupMoments.report` make one.

    A `name` is a metric from `metrics` or its alias, a criterion such as `"equalized_odds"`, `"average_odds"`, or a
    function of `(y_true, y_pred)` or `(y_true, y_score)`, which gets labels as 0 and 1. With control features, gaps
    and ratios are the worst within any stratum.

    `gap`, `interval` and `extremes` also take `"score_distribution"`: the Kolmogorov-Smirnov distance between the
    groups' scores, or between a regression's predictions.

    With several `classes`, a metric is that of each class against the rest, along a last axis; the count, the accuracy
    and the error rate stay one number. Gaps, ratios and their intervals are the worst over all classes, and
    `of_class` gives those of one. Equalized odds compares the whole confusion matrix. A function gets each label's
    position in `classes`.
    """

    def __init__(self, table: Table, rows: ScoredRows | None = None, *, min_share: float = 0.0) -> None:
        super().__init__(table, rows, min_share=min_share)
        if max(table.layout.shape) > MANY_FRACTIONS and not min_share:  # which already sets small groups aside
            n_rows = max(table.sums[name].sum() for name in ("rows", "weight"))  # weights may count rows
            table.layout.warn_of_measurements(n_rows)

    @property
    def groups(self) -> list[Any]:
        """The groups' labels, sorted, or in the order of ordered categories. Several group columns give tuples."""
        return list(self._table.layout.groups)

    @property
    def strata(self) -> list[Any]:
        """The labels of the control strata, or `[None]`."""
        return list(self._table.layout.strata)

    @property
    def metrics(self) -> list[str]:
        """The metrics that the given columns allow."""
        return self._available_metrics()

    def by_group(self, metric: MetricLike) -> Array:
        """The metric for each of `groups`, over all strata.

        Parameters
        ----------
        metric : str or callable
            One of `metrics`, or a function.

        Returns
        -------
        ndarray of shape (n_groups,) or (n_groups, n_classes)
            NaN, with a warning, where it is undefined.
        """
        values = self._values(metric, STRATA)
        self._flag_undefined(metric, np.isnan(values), within_strata=False)
        self._flag_tied_median(metric)
        return np.asarray(values[0].copy())

    def by_stratum(self, metric: MetricLike) -> Array:
        """The metric for each of `strata` and `groups`.

        Parameters
        ----------
        metric : str or callable
            One of `metrics`, or a function.

        Returns
        -------
        ndarray of shape (n_strata, n_groups) or (n_strata, n_groups, n_classes)
            NaN where it is undefined or a group is absent.
        """
        values = self._values(metric)
        occupied = self._occupied()[..., None] if self._is_per_class(metric) else self._occupied()
        self._flag_undefined(metric, np.isnan(values) & occupied, within_strata=True)
        return values.copy()

    def overall(self, metric: MetricLike) -> Any:
        """The metric over all rows.

        Parameters
        ----------
        metric : str or callable
            One of `metrics`, or a function.

        Returns
        -------
        float or ndarray of shape (n_classes,)
            NaN, with a warning, if it is undefined.
        """
        value = self._values(metric, STRATA, GROUPS)[0, 0]
        if np.isnan(value).any():
            warn(f"{title(metric)} is undefined (NaN): there are no rows of the kind that it needs.")
        return value.copy() if self._is_per_class(metric) else float(value)
