"""Each group against one reference group."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import exact, sample, significance
from fairkernel.assessment.class_views import ClassViews
from fairkernel.assessment.comparing import largest_at
from fairkernel.assessment.evidence import SMALL_CELL
from fairkernel.assessment.functions import title
from fairkernel.assessment.measurements import STRATA
from fairkernel.assessment.metrics import are_probabilities, base_weight, canonical
from fairkernel.assessment.ratios import ratio_bounds, standardised
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.estimates import Estimates, Means, Rates, two_sided_multiple
from fairkernel.fairness.views import reference_positions, views_of
from fairkernel.support.arguments import number
from fairkernel.support.errors import listing, warn

# A mean error has either sign, and squared errors are too skewed for Student's limits.
_MEANS = ("mean_score", "mean_prediction", "mean_absolute_error")
_FIGURES = ("difference", "ratio", "ratio_low", "ratio_high", "p_value")
_MOST_EXACT_ROWS = 1e9  # SciPy's exact tails are not made for more, and by then chi-square matches them


class Disparities(ClassViews):
    """The layer of `Report` that sets each group beside a reference."""

    def disparities(
        self, metric: str = "selection_rate", reference: Any = None, level: float = 0.95, *, weights_are: str = "auto"
    ) -> dict[str, Any]:
        """Each group against a reference group: the difference, the ratio with an interval, and a test.

        With control features, the difference and the ratio are Mantel and Haenszel's, from within the strata.

        Parameters
        ----------
        metric : str
            A rate, `mean_score`, `mean_prediction` or `mean_absolute_error`.
        reference : object, optional
            A group's label; for several columns, a tuple or a dict by column name. By default, the group with the
            highest rate among those that are large enough to test against, with a warning if that passes over a
            smaller one. The intervals allow for the choice.
        level : float
            The confidence level of each interval.
        weights_are : str
            As in `interval`.

        Returns
        -------
        dict of columns, with an entry for each of `groups`
            `group`, `count` (the rows that the rate is over), `rate`, `difference`, `ratio`, `ratio_low`,
            `ratio_high`, `p_value` (two-sided), `p_adjusted` (for the number of comparisons), `comparisons`, `test`,
            `compared` and `is_reference`. A group that is not compared has NaN from `difference` to `p_adjusted`.
            A rate of several classes has an entry for each group and class, and the column `class`. Each class then
            has its own highest rate, and `p_adjusted` allows for all classes.
        """
        level = number("level", level, 0, 1, "()")
        metric = canonical(metric)
        if self._is_per_class(metric):
            n_classes = len(self.classes)
            parts = [own._disparities(metric, reference, level, weights_are, n_classes) for own in self._class_reports]
            return _of_all_classes(parts, self.classes)
        report = self._all_classes if self._needs_yes_or_no(metric) else self
        return report._disparities(metric, reference, level, weights_are)

    def _disparities(
        self, metric: str, reference: Any, level: float, weights_are: str, n_tables: int = 1
    ) -> dict[str, Any]:
        """`p_adjusted` allows for so many tables like this one."""
        groups = self._table.layout.groups
        contrasts = self._contrasts(metric, weights_are)
        eligible = contrasts.eligible
        self._flag_too_few()
        self._flag_tied_median(metric)
        self._flag_undefined(metric, np.isnan(contrasts.rates[None]) & self._is_compared, within_strata=False)
        n_pairs = math.comb(int(eligible.sum()), 2) * n_tables
        chosen = contrasts.highest() if reference is None else self._named(reference, metric, eligible)
        if reference is None and chosen is not None and n_pairs:
            highest = chosen
            chosen = contrasts.testable(highest, (1 - level) / n_pairs)
            if chosen != highest:
                warn(
                    f"{groups[highest]!r} has the highest {metric}, but too few rows to test against, so the reference "
                    f"is {groups[chosen]!r}. Pass reference to choose it yourself."
                )
        figures, tests = contrasts.against(chosen, level, is_picked=reference is None)
        is_reference = np.arange(len(groups)) == chosen
        others = contrasts.beside(chosen)
        if apart := [repr(groups[group]) for group in np.flatnonzero(eligible & ~others & ~is_reference)]:
            warn(f"No stratum holds both the reference and {listing(apart)}, so their disparities are undefined (NaN).")
        if not np.isfinite(figures["ratio"][others]).all():
            warn(f"The reference's {metric} is zero where it is compared, so ratios are infinite or undefined (NaN).")
        n_tests = n_pairs if reference is None else others.sum() * n_tables
        return {
            "group": list(groups),
            "count": contrasts.weights.sum(axis=STRATA),
            "rate": contrasts.rates.copy(),
            **figures,
            "p_adjusted": np.minimum(figures["p_value"] * n_tests, 1.0),
            "comparisons": np.full(len(groups), others.sum()),
            "test": tests,
            "compared": self.compared,
            "is_reference": is_reference,
        }

    def _contrasts(self, metric: str, weights_are: str) -> "Contrasts":
        is_rate = not callable(metric) and self._metric(metric).base is not None
        if not is_rate and metric not in _MEANS:
            raise ValueError(
                f"disparities needs a rate or one of {', '.join(_MEANS)}; {title(metric)} has no interval for a ratio. "
                "by_group and gap take any metric."
            )
        sample.flag_whole_weights(self._sums, weights_are)
        if (self._values(metric)[self._comparable()] < 0).any():
            raise ValueError(f"{metric} is negative in some group, so its ratios mean nothing. Use gap and interval.")

        def estimates(*pooled: int) -> Estimates:
            values = self._values(metric, *pooled)
            sizes = self._sizes(metric, weights_are, *pooled)
            return Rates(values, sizes) if is_rate else self._means(metric, values, sizes, *pooled)

        totals = estimates(STRATA)
        return Contrasts(
            cells=estimates(),
            totals=totals,
            weights=base_weight(self._sums, self._metric(metric)),
            variances=None if is_rate else self._variances(metric),
            eligible=self._is_compared & ~np.isnan(totals.values[0]),
            counts_rows=sample.counts_rows(self._sums, weights_are),
            is_signed=self._is_signed(metric),
        )

    def _is_signed(self, metric: str) -> bool:
        if metric == "mean_score":
            return not are_probabilities(self._source("scores"))
        return metric == "mean_prediction"

    def _named(self, reference: Any, metric: str, eligible: Array) -> int:
        layout = self._table.layout
        (position,) = reference_positions(reference, layout, views_of(layout, intersectional=True))
        if not self._is_compared[position]:
            raise ValueError(f"The reference {reference!r} is under min_share, so it is compared with nobody.")
        if not eligible[position]:
            raise ValueError(f"The reference {reference!r} has no {metric}: it has no rows of the kind that it needs.")
        return position


def _of_all_classes(parts: list[dict[str, Any]], classes: list[Any]) -> dict[str, Any]:
    """The columns of each class as one set, in which the classes of a group lie together."""
    columns: dict[str, Any] = {"group": None, "class": classes * len(parts[0]["group"])}
    for name, first in parts[0].items():
        entries = [entry for of_group in zip(*(part[name] for part in parts), strict=True) for entry in of_group]
        columns[name] = entries if isinstance(first, list) else np.array(entries)
    columns["comparisons"][:] = sum(part["comparisons"][0] for part in parts)
    return columns


def _columns(cells: Estimates, groups: Array) -> Estimates:
    return cells.take((np.arange(len(cells.values))[:, None], groups))


@dataclass(frozen=True)
class Contrasts:
    """One metric, ready to be compared with any group. Groups go by position, and nothing here warns."""

    cells: Estimates  # (stratum, group)
    totals: Estimates  # (1, group)
    weights: Array  # (stratum, group)
    variances: Array | None  # (stratum, group), for means: the rows' own, where `cells` has cautious ones
    eligible: Array  # (group,): compared, and with a rate
    counts_rows: bool
    is_signed: bool

    @property
    def rates(self) -> Array:
        return np.asarray(self.totals.values[0])

    @property
    def large(self) -> Array:
        """The eligible groups that are not small. Leaving out the small ones must leave a pair, or all count."""
        large = self.eligible & (self.totals.sizes[0] >= SMALL_CELL * (1 - exact.ROUNDING_ERROR))
        return np.asarray(large if large.sum() > 1 else self.eligible)

    def highest(self) -> int | None:
        return self._top(self.rates, self.eligible) if self.eligible.any() else None

    def testable(self, highest: int, significance: float, among: Array | None = None) -> int:
        """The group with the highest rate among those that are large enough to test against.

        A small group is not. Nor is one whose tests would miss a group that is significantly below the surest
        leader, which is the group with the highest lower confidence limit. `among` replaces `large`.
        """
        large = self.large if among is None else among
        expected = self._expected_rates()
        first = highest if large[highest] else self._top(divide(self.rates, expected), large)
        lows = np.zeros(len(large))
        lows[large] = self.totals.take(large[None]).bounds(two_sided_multiple(1 - min(significance, 0.5))).low
        surest = self._top(divide(lows, expected), large)
        if surest == first:
            return first
        missed = self._below(surest, significance) & ~self._below(first, significance)
        missed[first] = False
        return surest if missed.any() else first

    def beside(self, reference: int | None) -> Array:
        """Which other groups share a stratum with the reference."""
        is_reference = np.arange(len(self.eligible)) == reference
        meets = self.weights[self.weights[:, is_reference].any(axis=1)].any(axis=STRATA)
        return np.asarray(self.eligible & meets & ~is_reference)

    def against(self, reference: int | None, level: float, *, is_picked: bool) -> tuple[dict[str, Array], list[str]]:
        """Each group's figures, and the name of its test."""
        figures = {name: np.full(len(self.eligible), np.nan) for name in _FIGURES}
        test = ""
        if reference is not None:
            figures["difference"][reference] = 0.0
            for name in ("ratio", "ratio_low", "ratio_high"):
                figures[name][reference] = 1.0 if self.rates[reference] else np.nan
            if (others := self.beside(reference)).any():
                # Any of the groups might have been picked, so a group's interval must hold against each of them.
                n_references = int(self.eligible.sum()) - 1 if is_picked else 1
                pairs = _Pairs(self, others, reference)
                found = pairs.figures(two_sided_multiple(level, n_references))
                test, found["p_value"] = pairs.test()
                for name, values in found.items():
                    figures[name][others] = values
        return figures, ["" if np.isnan(p_value) else test for p_value in figures["p_value"]]

    def _top(self, values: Array, among: Array) -> int:
        """Of groups that tie, the largest, which gives the narrowest intervals."""
        values = np.where(among, np.nan_to_num(values), np.nan)
        best = values[largest_at(values)]
        tied = values >= best - abs(best) * exact.ROUNDING_ERROR
        return int(np.where(tied, self.weights.sum(axis=STRATA), -1).argmax())

    def _expected_rates(self) -> Array:
        """Each group's rate if it fared as everyone does in its strata. Rates over these rank groups within strata."""
        weights = self.weights * self.eligible
        of_strata = divide(np.nansum(weights * self.cells.values, axis=1), weights.sum(axis=1))
        return divide(np.nan_to_num(of_strata) @ weights, weights.sum(axis=STRATA))

    def _below(self, reference: int, significance: float) -> Array:
        """Which groups are significantly lower than the reference."""
        below = self.beside(reference)
        if below.any():
            pairs = _Pairs(self, below, reference)
            below[below.copy()] = (pairs.test()[1] < significance) & (pairs.own.values < pairs.other.values)
        return below


class _Pairs:
    """Groups, each beside the reference. That is not repeated for each group, since its exact limits are slow."""

    def __init__(self, contrasts: Contrasts, are_paired: Array, reference: int) -> None:
        self._contrasts = contrasts
        self._sides = np.flatnonzero(are_paired), np.array([reference])
        self._cells = [_columns(contrasts.cells, side) for side in self._sides]
        own, other = (contrasts.weights[:, side] for side in self._sides)
        # With Mantel and Haenszel's weights, the ratio of the two standardised rates is their common ratio.
        shares = np.nan_to_num(own * divide(other, own + other))
        self._shares = shares / shares.sum(axis=STRATA)
        self.own, self.other = (standardised(cells, self._shares) for cells in self._cells)

    def figures(self, multiple: float) -> dict[str, Array]:
        values = np.column_stack(np.broadcast_arrays(self.own.values, self.other.values)).tolist()
        ratios = np.array([exact.quotient(own, other) if other else np.inf if own else np.nan for own, other in values])
        low, high = ratio_bounds(self.own, self.other, multiple, may_be_negative=self._contrasts.is_signed)
        return {
            "difference": np.array([exact.difference(other, own) for own, other in values]),
            "ratio": ratios,
            "ratio_low": np.fmin(low, ratios),
            "ratio_high": np.fmax(high, ratios),
        }

    def test(self) -> tuple[str, Array]:
        """The test's name, and its p-values."""
        basis = "" if self._contrasts.counts_rows else " on effective rows"
        has_strata = len(self._shares) > 1
        if (variances := self._contrasts.variances) is not None:
            cells = self._contrasts.cells
            # One row shows no variance. Its stratum borrows one, so that the other strata can still be tested.
            measured = Means(
                cells.values, np.where(cells.sizes < significance.TWO_ROWS, cells.variances, variances), cells.sizes
            )
            means = [cast(Means, _columns(measured, side)) for side in self._sides]
            p_values = significance.welch(means[0], means[1], self._shares)
            return f"Welch{' within strata' if has_strata else ''}{basis}", p_values
        own, other = cast(list[Rates], self._cells)
        if has_strata or (own.sizes + other.sizes).max() > _MOST_EXACT_ROWS:
            return f"Mantel-Haenszel{basis}", significance.mantel_haenszel(own, other)
        return f"Fisher{basis}", significance.fisher_on_rates(cast(Rates, self.own), cast(Rates, self.other))
