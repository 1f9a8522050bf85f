"""Metrics compared between groups: which values count, and which two lie furthest apart."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import exact
from fairkernel.assessment.average_odds import AVERAGE_ODDS
from fairkernel.assessment.distributions import SCORE_DISTRIBUTION, refuse_distribution
from fairkernel.assessment.evidence import HARDLY_ANYONE
from fairkernel.assessment.functions import MetricLike, title
from fairkernel.assessment.measurements import GROUPS, STRATA, Measurements
from fairkernel.assessment.metrics import METRICS, canonical
from fairkernel.assessment.scores import ScoredRows
from fairkernel.data.columns import frozen
from fairkernel.data.groups import Layout
from fairkernel.fairness.criteria import COMPARISONS, CRITERIA, divide
from fairkernel.support.arguments import choice
from fairkernel.support.errors import listing, warn

_NAMES = {
    **{name: (name,) for name in METRICS},
    **{name: tuple(rate.name for rate in rates) for name, rates in CRITERIA.items()},
    AVERAGE_ODDS: ("true_positive_rate", "false_positive_rate"),
}
_CHOICES = dict.fromkeys((*_NAMES, SCORE_DISTRIBUTION))


def metrics_behind(name: str) -> tuple[str, ...]:
    """The metric of that name, or the rates of that criterion."""
    refuse_distribution(name)
    return _NAMES[choice("name", canonical(name), _CHOICES)]


def largest_at(values: Array) -> int:
    """The flat position of the largest value that is not NaN. It takes a tenth of the time of `nanargmax`."""
    return int(np.fmax(values, -np.inf).argmax())


def largest_gap(low: Array, high: Array) -> float:
    worst = largest_at(high - low)
    return exact.difference(low.item(worst), high.item(worst))


def smallest_ratio(low: Array, high: Array) -> float:
    ratios = divide(low, high)
    worst = largest_at(-ratios)
    return np.nan if np.isnan(ratios.item(worst)) else exact.quotient(low.item(worst), high.item(worst))


class Extremes(NamedTuple):
    """The largest gap, and where it lies.

    Attributes
    ----------
    gap : float
        The highest value minus the lowest.
    metric : str
        The metric that has this gap.
    lowest, highest : object
        The two groups.
    stratum : object
        The stratum, or None without control features.
    """

    gap: float
    metric: str
    lowest: Any
    highest: Any
    stratum: Any


class Decomposition(NamedTuple):
    """`gap = explained + unexplained`, between the groups `lowest` and `highest`.

    Attributes
    ----------
    gap : float
        The gap over all rows.
    explained : float
        The part due to the groups' different strata.
    unexplained : float
        The rest.
    lowest, highest : object
        The two groups.
    """

    gap: float
    explained: float
    unexplained: float
    lowest: Any
    highest: Any


class ComparedMeasurements(Measurements):
    """The steps that `Report`'s gaps, ratios and intervals share. They warn of values that are undefined."""

    @property
    def compared(self) -> Array:
        """For each of `groups`, whether it is compared. The unknown group and those under `min_share` are not."""
        return self._is_compared.copy()

    @property
    def _n_compared(self) -> int:
        return int(np.count_nonzero(self._is_compared))

    def _too_few_remain(self) -> bool:
        """Whether leaving groups out has left no pair. Gaps are then undefined: a zero would read as a finding."""
        return self._n_compared < min(len(self._is_compared), 2)

    def _flag_too_few(self) -> bool:
        groups = self._table.layout.groups
        if too_few := self._too_few_remain():
            warn("Fewer than two groups are known and reach min_share, so there is nothing to compare.")
        elif len(groups) < 2:
            warn(f"sensitive_features holds one group only, {groups[0]!r}, so there is nothing to compare.")
        return too_few

    def _flag_tied_median(self, name: MetricLike) -> None:
        """Where the median is the top mark, every scoring rate is zero, which would read as no gap."""
        if callable(name) or canonical(name) != "scoring_rate":
            return
        if (share := self._values(name, STRATA, GROUPS).item()) < HARDLY_ANYONE:
            warn(
                f"So many scores equal the median that {share:.1%} are above it, and scoring_rate can hide a gap. "
                "Pass a cutoff, and read selection_rate."
            )

    def _pooled_compared(self, metrics: tuple[str, ...]) -> dict[str, Array] | None:
        """Each metric over all strata, with NaN for the groups left out. None if a gap between them is undefined."""
        pooled = {metric: np.where(self._is_compared, self._values(metric, STRATA), np.nan) for metric in metrics}
        undefined = self._too_few_remain() and self._flag_too_few()
        for metric, values in pooled.items():
            undefined |= self._flag_undefined(metric, np.isnan(values) & self._is_compared, within_strata=False)
        return None if undefined else {metric: values[0] for metric, values in pooled.items()}

    def _flag_undefined(self, name: MetricLike, undefined: Array, within_strata: bool) -> bool:
        if not undefined.any():
            return False
        places = np.argwhere(undefined).tolist()
        texts = list(dict.fromkeys(self._place_text(*at, within_strata=within_strata) for at in places))
        warn(f"{title(name)} is undefined (NaN) for {listing(texts)}: there are no rows of the kind that it needs.")
        return True

    def _place_text(self, stratum: int, group: int, position: int | None = None, *, within_strata: bool) -> str:
        layout = self._table.layout
        text = layout.describe(stratum, group) if within_strata else f"group {layout.groups[group]!r}"
        return text if position is None else f"{text} and class {layout.classes[position]!r}"

    def _compared(self, name: MetricLike, compare: str, skip_undefined: bool) -> dict[Any, Array] | None:
        """The values behind a gap, with NaN for those left out. None if the gap is undefined."""
        choice("compare", compare, COMPARISONS)
        metrics = (name,) if callable(name) else metrics_behind(name)
        tables = {metric: self._values(metric) for metric in metrics}
        if self._flag_too_few():
            return None
        self._flag_tied_median(name)
        leaves_out = self._n_compared < len(self._is_compared)
        undefined = False
        for metric, values in tables.items():
            if leaves_out or len(values) > 1 or math.isnan(values.sum()):
                occupied = self._comparable()
                values = np.where(occupied, values, np.nan)
                tables[metric] = values
                if not skip_undefined or np.isnan(values).all():
                    undefined |= self._flag_undefined(metric, np.isnan(values) & occupied, within_strata=True)
        if name == AVERAGE_ODDS and not undefined and np.isnan(sum(tables.values())).all():
            warn("average_odds is undefined (NaN): no group has both positives and negatives.")
            undefined = True
        return None if undefined else tables

    def _ends(self, metric: MetricLike, values: Array, compare: str) -> tuple[Array, Array]:
        """The lower and the higher value of the comparisons that can be the worst."""
        if compare == "pairwise":
            return np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        overall = self._of_all_compared(metric)
        return np.minimum(values, overall), np.maximum(values, overall)

    def _all_compared(self) -> tuple[Measurements, tuple[int, ...]]:
        """Measurements, and axes to pool, whose first group is all compared groups together."""
        return (self, (GROUPS,)) if self._is_compared.all() else (self._sides, ())

    def _of_all_compared(self, metric: MetricLike) -> Array:
        measured, pooled = self._all_compared()
        return measured._values(metric, *pooled)[:, :1]

    @cached_property
    def _sides(self) -> Measurements:
        """The same rows in two groups: those that are compared, and the rest."""
        layout = replace(self._table.layout, groups=["compared", "left out"], group_columns=None)
        sides = (self._is_compared, ~self._is_compared)
        sums = {
            name: np.stack([table[:, side].sum(axis=GROUPS) for side in sides], axis=GROUPS)
            for name, table in self._table.sums.items()
        }
        codes = np.arange(np.prod(layout.cell_shape), dtype=np.int32).reshape(layout.cell_shape)
        lookup = codes[:, np.where(self._is_compared, 0, 1)].ravel()
        on_sides = partial(_regrouped, self._table.layout, lookup, layout)
        table = replace(self._table, layout=layout, sums=sums, stratum_orders={}, group_orders={})
        measured = type(self)(table, None if self._rows is None else on_sides(self._rows))
        if read := self._read_again:
            measured._read_again = lambda: read().map(on_sides)
        return measured


def _regrouped(old: Layout, lookup: Array, new: Layout, rows: ScoredRows) -> ScoredRows:
    """`lookup` gives each old cell's new one."""
    cells = rows.cells.placed_in(old)
    return replace(rows, cells=replace(cells, codes=frozen(lookup.take(cells.codes)), layout=new))
