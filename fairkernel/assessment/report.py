"""The result of an assessment."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import exact, export, render, sample
from fairkernel.assessment.evidence import SMALL_CELL
from fairkernel.assessment.measurements import GROUPS, STRATA, Measurements
from fairkernel.assessment.metrics import (
    METRICS,
    base_weight,
    calibration_bins,
)
from fairkernel.fairness.criteria import COMPARISONS, CRITERIA, divide
from fairkernel.fairness.estimates import Rates
from fairkernel.support.arguments import choice, number, seed, whole_number
from fairkernel.support.errors import listing, warn

_NAMES = {
    **{name: (name,) for name in METRICS},
    **{name: tuple(rate.name for rate in rates) for name, rates in CRITERIA.items()},
}


def _largest_at(values: Array) -> int:
    """The flat position of the largest value that is not NaN. It takes a tenth of the time of `nanargmax`."""
    return int(np.fmax(values, -np.inf).argmax())


def _largest_gap(low: Array, high: Array) -> float:
    worst = _largest_at(high - low)
    return exact.difference(low.item(worst), high.item(worst))


def _smallest_ratio(low: Array, high: Array) -> float:
    ratios = divide(low, high)
    worst = _largest_at(-ratios)
    return np.nan if np.isnan(ratios.item(worst)) else exact.quotient(low.item(worst), high.item(worst))


class Extremes(NamedTuple):
    """The largest gap, and where it lies."""

    gap: float
    metric: str
    lowest: Any
    highest: Any
    stratum: Any


class Decomposition(NamedTuple):
    """`gap = explained + unexplained`, between the groups `lowest` and `highest`."""

    gap: float
    explained: float
    unexplained: float
    lowest: Any
    highest: Any


class Report(Measurements):
    """Metrics per group, and the gaps between them. `assess` and `GroupMoments.report` make one.

    A `name` is a metric from `metrics` or a criterion such as `"equalized_odds"`. With control features, gaps
    and ratios are the worst within any stratum.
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
        given = set(self._table.given)
        return [
            name
            for name, metric in METRICS.items()
            if given >= set(metric.needs) and (self._rows or metric.source != "curve")
        ]

    def _flag_undefined(self, name: str, undefined: Array, within_strata: bool) -> bool:
        layout = self._table.layout
        places = np.argwhere(undefined).tolist()
        if places:
            texts = [layout.describe(*at) if within_strata else f"group {layout.groups[at[1]]!r}" for at in places]
            warn(f"{name} is undefined (NaN) for {listing(texts)}: there are no rows of the kind that it needs.")
        return bool(places)

    def by_group(self, metric: str) -> Array:
        """The metric for each of `groups`, over all strata. NaN, with a warning, where it is undefined."""
        values = self._values(metric, STRATA)
        self._flag_undefined(metric, np.isnan(values), within_strata=False)
        return np.asarray(values[0].copy())

    def by_stratum(self, metric: str) -> Array:
        """The metric as an array of `strata` by `groups`. NaN where it is undefined or a group is absent."""
        values = self._values(metric)
        self._flag_undefined(metric, np.isnan(values) & self._occupied(), within_strata=True)
        return values.copy()

    def overall(self, metric: str) -> float:
        """The metric over all rows."""
        value = float(self._values(metric, STRATA, GROUPS)[0, 0])
        if value != value:
            warn(f"{metric} is undefined (NaN): there are no rows of the kind that it needs.")
        return value

    def _compared(self, name: str, compare: str, skip_undefined: bool) -> dict[str, Array] | None:
        """The values behind a gap, with NaN for those left out. None if the gap is undefined."""
        choice("compare", compare, COMPARISONS)
        if len(self._table.layout.groups) < 2:
            warn(f"sensitive_features holds one group only, {self.groups[0]!r}, so there is nothing to compare.")
        tables = {metric: self._values(metric) for metric in _NAMES[choice("name", name, _NAMES)]}
        undefined = False
        for metric, values in tables.items():
            if len(values) > 1 or np.isnan(values.sum()):
                occupied = self._occupied()
                tables[metric] = values = np.where(occupied, values, np.nan)
                if not skip_undefined or np.isnan(values).all():
                    undefined |= self._flag_undefined(metric, np.isnan(values) & occupied, within_strata=True)
        return None if undefined else tables

    def _ends(self, metric: str, values: Array, compare: str) -> tuple[Array, Array]:
        """The lower and the higher value of the comparisons that can be the worst."""
        if compare == "pairwise":
            return np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        overall = self._values(metric, GROUPS)
        return np.minimum(values, overall), np.maximum(values, overall)

    def gap(self, name: str, compare: str = "pairwise", *, skip_undefined: bool = False) -> float:
        """The largest difference between two groups, or with `compare="overall"` between a group and everyone.

        NaN, with a warning, if some group's value is undefined; `skip_undefined` leaves such groups out.
        """
        if (tables := self._compared(name, compare, skip_undefined)) is None:
            return np.nan
        ends = (self._ends(metric, values, compare) for metric, values in tables.items())
        return max(_largest_gap(low, high) for low, high in ends)

    def ratio(self, name: str, compare: str = "pairwise", *, skip_undefined: bool = False) -> float:
        """The smallest ratio of a lower value to a higher one. The four-fifths rule asks for 0.8 or more."""
        if (tables := self._compared(name, compare, skip_undefined)) is None:
            return np.nan
        ends = [self._ends(metric, values, compare) for metric, values in tables.items()]
        # Values that are all zero have no ratio, and cannot be the worst while some other ratio exists.
        ratio = float(np.fmin.reduce([_smallest_ratio(low, high) for low, high in ends]))
        if ratio != ratio or any((low < 0).any() for low, _ in ends):
            warn(f"The ratio of {name} is undefined (NaN): its values are all zero, or some are negative.")
            return np.nan
        return ratio

    def extremes(self, name: str, *, skip_undefined: bool = False) -> Extremes:
        """The largest pairwise gap, with the metric, the two groups and the stratum behind it."""
        if (tables := self._compared(name, "pairwise", skip_undefined)) is None:
            return Extremes(np.nan, name, None, None, None)
        found = []
        layout = self._table.layout
        for metric, values in tables.items():
            low, high = self._ends(metric, values, "pairwise")
            stratum = _largest_at(high - low)
            lowest, highest = (layout.groups[pick(values[stratum])] for pick in (np.nanargmin, np.nanargmax))
            found.append(Extremes(_largest_gap(low, high), metric, lowest, highest, layout.strata[stratum]))
        return max(found, key=lambda extremes: extremes.gap)

    def decompose(self, name: str = "selection_rate") -> Decomposition:
        """Split the gap over all rows into the part due to the groups' different strata and the rest.

        The explained part is the gap that would remain if, in each stratum, both groups had the mean of their
        two rates (Zliobaite, Kamiran and Calders, 2011). Of two rates, the one with the larger gap is split.
        """
        names = _NAMES[choice("name", name, _NAMES)]
        pooled = {metric: self.by_group(metric) for metric in names}
        if np.isnan(list(pooled.values())).any():
            return Decomposition(np.nan, np.nan, np.nan, None, None)
        metric = max(names, key=lambda metric: np.ptp(pooled[metric]))
        pair = [int(pooled[metric].argmin()), int(pooled[metric].argmax())]
        rates = self._values(metric)[:, pair]
        weights = base_weight(self._sums, self._mean_metric(metric))[:, pair]
        common = np.nansum(rates, axis=1) / np.maximum((weights > 0).sum(axis=1), 1)
        low, high = pooled[metric][pair].tolist()
        scale = max(abs(low), abs(high))
        gap = exact.difference(low, high)
        explained = exact.dusted(float(np.diff(common @ weights / weights.sum(axis=0))[0]), scale)
        unexplained = exact.dusted(gap - explained, scale)
        return Decomposition(gap, explained, unexplained, *(self._table.layout.groups[group] for group in pair))

    def interval(
        self,
        name: str,
        level: float = 0.95,
        compare: str = "pairwise",
        *,
        n_resamples: int = 1000,
        random_state: int | None = 0,
        weights_are: str = "auto",
        skip_undefined: bool = False,
    ) -> tuple[float, float]:
        """An interval for `gap(name)` in the population. It allows for the gap being the largest of many.

        It covers at any group size. `weights_are` is "frequencies" if a row stands for that many observed rows, or
        "sampling" for survey weights. "auto" takes fractional weights for sampling weights, and raises a ValueError
        for whole ones other than 0 and 1. Nothing is drawn, so `n_resamples` and `random_state` have no effect.
        """
        level = number("level", level, 0, 1, "()")
        whole_number("n_resamples", n_resamples, 20)
        seed(random_state)
        if (tables := self._compared(name, compare, skip_undefined)) is None:
            return np.nan, np.nan
        weights = np.concatenate([base_weight(self._sums, self._mean_metric(metric)) for metric in tables])
        sample.require_known_weights(self._sums, weights_are)
        sizes = np.concatenate([self._sizes(metric, weights_are) for metric in tables])
        estimates = self._estimates(next(iter(tables)), np.concatenate(list(tables.values())), sizes)
        low, high = sample.Comparisons.among(estimates, weights).interval(compare, level)
        return low, min(high, 1.0) if isinstance(estimates, Rates) else high

    def group_intervals(self, metric: str, level: float = 0.95, *, weights_are: str = "auto") -> Array:
        """Intervals for `by_group(metric)`, one (low, high) row per group. `weights_are` is that of `interval`.

        They are Wilson's, or Clopper and Pearson's where an outcome has 15 rows or fewer. The mean of scores that
        are not probabilities gets Student's.
        """
        level = number("level", level, 0, 1, "()")
        self._mean_metric(metric)
        sample.require_known_weights(self._sums, weights_are)
        sizes = self._sizes(metric, weights_are, STRATA)
        estimates = self._estimates(metric, self.by_group(metric)[None], sizes, STRATA)
        return np.concatenate(estimates.intervals(level)).T

    def small_groups(self, name: str, min_rows: float = SMALL_CELL, *, weights_are: str = "auto") -> list[Any]:
        """The groups whose rate rests, in some stratum, on fewer than `min_rows` effective rows.

        With `weights_are="auto"`, whole weights count as sampling weights, which gives the fewer rows.
        """
        metrics = _NAMES[choice("name", name, _NAMES)]
        for metric in metrics:
            self._mean_metric(metric)
        return self._small_groups(metrics, min_rows, weights_are)

    def calibration(self) -> dict[str, Array]:
        """The `count`, `mean_score` and `base_rate` of each group in each tenth of the score range."""
        self._metric("calibration_error")
        weight, scores, positives = calibration_bins(self._source("scores").sum(axis=STRATA))
        return {"count": weight, "mean_score": divide(scores, weight), "base_rate": divide(positives, weight)}

    def _default_metrics(self) -> list[str]:
        """Those that need no further pass over the rows, and the mean score."""
        return [name for name in self.metrics if METRICS[name].source in ("weight", "errors") or name == "mean_score"]

    def to_dict(self, metrics: list[str] | None = None) -> dict[str, dict[str, Any]]:
        """Per metric: `by_group` (a dict), `overall`, `gap`, `ratio`, `lowest` and `highest`, as plain values.

        Undefined values are NaN, without a warning. Other score metrics than the mean must be named.
        Groups that JSON cannot take as keys, such as tuples and dates, become text: `"Female / Black"`.
        """
        return self._summaries(metrics, export.json_keys(self.groups))

    def _summaries(self, metrics: list[str] | None, keys: list[Any]) -> dict[str, dict[str, Any]]:
        """`to_dict`, with one of the `keys` standing for each group."""
        key_of = dict(zip(self.groups, keys, strict=True))
        result = {}
        for name in self._default_metrics() if metrics is None else metrics:
            values = self._values(name)
            occupied = self._occupied()
            defined = not np.isnan(values[occupied]).any()
            compared = defined and len(self.groups) > 1
            extremes = self.extremes(name) if compared else Extremes(0.0 if defined else np.nan, name, None, None, None)
            has_ratio = compared and values[occupied].min() >= 0 and values[occupied].any()
            result[name] = {
                "by_group": dict(zip(keys, self._values(name, STRATA)[0].tolist(), strict=True)),
                "overall": float(self._values(name, STRATA, GROUPS)[0, 0]),
                "gap": extremes.gap,
                "ratio": self.ratio(name) if has_ratio else np.nan,
                "lowest": key_of.get(extremes.lowest),
                "highest": key_of.get(extremes.highest),
            }
        return result

    def to_frame(self, metrics: list[str] | None = None, backend: str = "pandas") -> Any:
        """A "pandas", "polars" or "pyarrow" table with a `group` column and one column per metric."""
        import narwhals

        choice("backend", backend, ("pandas", "polars", "pyarrow"))
        groups = self.groups if backend == "pandas" else export.typed_column(self.groups)
        names = self._default_metrics() if metrics is None else metrics
        columns: dict[str, Any] = {"group": groups, **{name: self._values(name, STRATA)[0] for name in names}}
        return narwhals.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]

    def _display(self) -> render.Display:
        names = [name for name in render.HEADINGS if name in self.metrics]
        summaries = self._summaries(names, self.groups)
        compared = [name for name in names if name != "count" and not np.isnan(summaries[name]["gap"])]
        return render.lay_out(
            summaries,
            evidence={name: self._evidence(name) for name in compared},
            small=set(self._small_groups(names, SMALL_CELL, "auto")),
            n_strata=len(self.strata),
            ambiguous_weights=sample.weights_are_ambiguous(self._sums),
        )

    def __repr__(self) -> str:
        return render.as_text(self._display())

    def _repr_html_(self) -> str:
        return render.as_html(self._display())
