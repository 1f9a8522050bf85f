"""The result of an assessment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import exact, export, render, sample
from fairkernel.assessment.average_odds import AVERAGE_ODDS, half_sum_and_difference, smallest_mean_ratio
from fairkernel.assessment.class_views import ClassExtremes, with_class
from fairkernel.assessment.comparing import (
    Decomposition,
    Extremes,
    largest_at,
    largest_gap,
    metrics_behind,
    smallest_ratio,
)
from fairkernel.assessment.disparities import Disparities
from fairkernel.assessment.distribution_gaps import DistributionGaps
from fairkernel.assessment.distributions import SCORE_DISTRIBUTION
from fairkernel.assessment.evidence import SMALL_CELL
from fairkernel.assessment.functions import MetricLike, title, titled
from fairkernel.assessment.measurements import GROUPS, STRATA
from fairkernel.assessment.metric_limits import MetricLimits
from fairkernel.assessment.metrics import base_weight
from fairkernel.assessment.score_views import ScoreViews
from fairkernel.fairness.estimates import Rates, two_sided_multiple
from fairkernel.support.arguments import choice, number, seed, whole_number
from fairkernel.support.errors import warn


class Report(Disparities, DistributionGaps, ScoreViews):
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

    def interval(
        self,
        name: MetricLike,
        level: float = 0.95,
        compare: str = "pairwise",
        *,
        n_resamples: int = 1000,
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
            "frequencies" if a row stands for that many observed rows, or "sampling" for survey weights. "auto" takes
            fractional weights for sampling weights, and raises a ValueError for whole ones other than 0 and 1.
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
        sample.require_known_weights(self._sums, weights_are)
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

    def group_intervals(
        self,
        metric: MetricLike,
        level: float = 0.95,
        *,
        weights_are: str = "auto",
        n_resamples: int = 1000,
        random_state: int | None = 0,
    ) -> Array:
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
        n_resamples, random_state : int
            As in `interval`.

        Returns
        -------
        ndarray of shape (n_groups, 2) or (n_groups, n_classes, 2)
            The low and the high end for each group.
        """
        level = number("level", level, 0, 1, "()")
        draws = whole_number("n_resamples", n_resamples, 20), seed(random_state)
        self._refuse_function(metric)
        self.by_group(metric)  # for its warning
        sample.require_known_weights(self._sums, weights_are)
        if self._is_per_class(metric):
            parts = [report._group_intervals(metric, level, weights_are, draws) for report in self._class_reports]
            return np.stack(parts, axis=1)
        report = self._all_classes if self._needs_yes_or_no(metric) else self
        return report._group_intervals(metric, level, weights_are, draws)

    def _group_intervals(self, metric: MetricLike, level: float, weights_are: str, draws: tuple[int, int]) -> Array:
        if not self._is_mean(metric):
            limits = MetricLimits(self, weights_are, *draws, pooled=(STRATA,))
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
            As in `interval`, but "auto" takes whole weights for sampling weights, which gives the fewer rows.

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

    def to_dict(self, metrics: Sequence[MetricLike] | None = None) -> dict[str, dict[str, Any]]:
        """The figures as plain values. Undefined ones are NaN, without a warning.

        Groups that JSON cannot take as keys, such as tuples and dates, become text: `"Female / Black"`.

        Parameters
        ----------
        metrics : list of str or callable, optional
            By default, those that need no further pass over the rows, and the mean score.

        Returns
        -------
        dict
            For each metric: `by_group` (a dict), `overall`, `gap`, `ratio`, `lowest` and `highest`. Where each class
            has the metric, a figure in the first two is a dict by class, `class` is the one behind the gap, and
            `by_class` has the last four for each.
        """
        named = titled(self._default_metrics() if metrics is None else metrics)
        key_of = dict(zip(self.groups, export.json_keys(self.groups), strict=True))
        return {name: self._entry(metric, key_of) for name, metric in named.items()}

    def _entry(self, metric: MetricLike, key_of: dict[Any, Any]) -> dict[str, Any]:
        if not self._is_per_class(metric):
            return export.as_dict(self._summary(metric), key_of)
        keys = export.json_keys(self.classes)
        by_class = [export.as_dict(report._summary(metric), key_of) for report in self._class_reports]
        label, widest = self._widest(metric)
        key = None if label is None else keys[self.classes.index(label)]
        return export.with_classes(export.as_dict(widest, key_of), dict(zip(keys, by_class, strict=True)), key)

    def _widest(self, metric: MetricLike) -> tuple[Any, render.Summary]:
        """The class with the widest gap, or None, and a summary whose comparisons are the worst of any class."""
        report, name = self._as_yes_or_no(metric)
        summary = report._summary(name)
        return None if summary.lowest is None else with_class(report.extremes(name), name).label, summary

    def _summary(self, name: MetricLike) -> render.Summary:
        values = self._values(name)[self._comparable()]
        is_defined = not np.isnan(values).any() and not self._too_few_remain()
        is_compared = is_defined and len(self.groups) > 1
        if is_compared:
            extremes = self.extremes(name)
        else:
            extremes = Extremes(0.0 if is_defined else np.nan, title(name), None, None, None)
        has_ratio = is_compared and values.min() >= 0 and values.any()
        return render.Summary(
            by_group=self._values(name, STRATA)[0].tolist(),
            overall=float(self._values(name, STRATA, GROUPS)[0, 0]),
            gap=extremes.gap,
            ratio=self.ratio(name) if has_ratio else np.nan,
            lowest=extremes.lowest,
            highest=extremes.highest,
        )

    def to_frame(self, metrics: Sequence[MetricLike] | None = None, backend: str = "pandas") -> Any:
        """The metrics of each group as a table.

        Parameters
        ----------
        metrics : list of str or callable, optional
            By default, those that need no further pass over the rows, and the mean score.
        backend : str
            "pandas", "polars" or "pyarrow".

        Returns
        -------
        frame of shape (n_groups, 1 + n_metrics)
            A `group` column, and one column per metric. If each class has one of the metrics, there is a row for each
            group and class, and a `class` column. A figure of all classes is then repeated.
        """
        import narwhals

        choice("backend", backend, ("pandas", "polars", "pyarrow"))
        groups = self.groups if backend == "pandas" else export.typed_column(self.groups)
        named = titled(self._default_metrics() if metrics is None else metrics)
        values = {name: self._values(metric, STRATA)[0] for name, metric in named.items()}
        columns: dict[str, Any] = {"group": groups, **values}
        if any(map(self._is_per_class, named.values())):
            classes = self.classes if backend == "pandas" else export.typed_column(self.classes)
            columns = export.by_group_and_class(groups, classes, values)
        return narwhals.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]

    def _displays(self) -> list[render.Display]:
        """One table, or one for all classes together and one for each."""
        available = self.metrics
        names = [name for name in render.HEADINGS if name in available]
        if not (classes := self.classes):
            return [self._display(names)]
        per_class = list(filter(self._is_per_class, names))
        widest = {name: self._widest(name) for name in per_class}
        notes = [render.widest_note(name, *found) for name, found in widest.items() if found[0] is not None]
        named = [label for label, _ in widest.values() if label is not None]
        shown = list(dict.fromkeys([*named, *classes]))[: render.MOST_CLASSES]
        if len(shown) < len(classes):
            notes.append(f"{len(classes) - len(shown)} more classes are not shown; to_frame() has them all.")
        displays = [self._all_classes._display([name for name in names if name not in per_class], "all classes")]
        displays += [
            self.of_class(label)._display(per_class, f"class {render.label_text(label)}", len(classes))
            for label in sorted(shown)
        ]
        return render.together(displays, notes)

    def _display(self, names: list[str], heading: str = "group", n_tables: int = 1) -> render.Display:
        summaries = {name: self._summary(name) for name in names}
        compared = [name for name in names if name != "count" and not np.isnan(summaries[name].gap)]
        return render.lay_out(
            self.groups,
            summaries,
            evidence={name: self._evidence(name, n_tables) for name in compared},
            small=set(self._small_groups(names, SMALL_CELL, "auto")),
            n_strata=len(self.strata),
            compared=self._is_compared.tolist(),
            min_share=self._min_share,
            ambiguous_weights=sample.weights_are_ambiguous(self._sums),
            heading=heading,
        )

    def __repr__(self) -> str:
        return "\n\n".join(map(render.as_text, self._displays()))

    def _repr_html_(self) -> str:
        return "".join(map(render.as_html, self._displays()))
