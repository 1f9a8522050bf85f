"""Each group against one reference group."""

from typing import Any, cast

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import exact, sample, significance
from fairkernel.assessment.class_views import ClassViews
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
_FIGURES = ("difference", "ratio", "ratio_low", "ratio_high", "p_value", "p_adjusted")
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
            A group's label; for several columns, a tuple or a dict by column name. By default, the compared group
            with the highest rate, and the intervals allow for that choice.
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
            reports = self._class_reports
            parts = [report.disparities(metric, reference, level, weights_are=weights_are) for report in reports]
            return _of_all_classes(parts, self.classes)
        if self._needs_yes_or_no(metric):
            return self._all_classes.disparities(metric, reference, level, weights_are=weights_are)
        cells = self._cell_estimates(metric, weights_are)
        weights = base_weight(self._sums, self._metric(metric))
        counts = weights.sum(axis=STRATA)
        rates = self._values(metric, STRATA)[0]
        eligible = self._eligible(metric, rates)
        chosen = _highest(rates, counts, eligible) if reference is None else self._named(reference, metric, eligible)
        is_reference = np.arange(len(rates)) == chosen
        others = self._beside(is_reference, eligible, weights)

        figures = {name: np.full(len(rates), np.nan) for name in _FIGURES}
        test = ""
        if len(others):
            # Any of the groups might have come out highest, so a group's interval must hold against each of them.
            n_references = int(eligible.sum()) - 1 if reference is None else 1
            n_pairs = n_references * (n_references + 1) // 2 if reference is None else len(others)
            pairs = _Pairs(cells, weights, others, np.flatnonzero(is_reference))
            found = pairs.figures(two_sided_multiple(level, n_references), may_be_negative=self._is_signed(metric))
            test, found["p_value"] = pairs.test(sample.counts_rows(self._sums, weights_are))
            found["p_adjusted"] = np.minimum(found["p_value"] * n_pairs, 1.0)
            for name, values in found.items():
                figures[name][others] = values
        figures["difference"][is_reference] = 0.0
        if rates[is_reference].any():
            for name in ("ratio", "ratio_low", "ratio_high"):
                figures[name][is_reference] = 1.0
        if not np.isfinite(figures["ratio"][others]).all():
            warn(f"The reference's {metric} is zero where it is compared, so ratios are infinite or undefined (NaN).")
        return {
            "group": list(self._table.layout.groups),
            "count": counts,
            "rate": rates.copy(),
            **figures,
            "comparisons": np.full(len(rates), len(others)),
            "test": ["" if np.isnan(p_value) else test for p_value in figures["p_value"]],
            "compared": self.compared,
            "is_reference": is_reference,
        }

    def _cell_estimates(self, metric: str, weights_are: str) -> Estimates:
        is_rate = not callable(metric) and self._metric(metric).base is not None
        if not is_rate and metric not in _MEANS:
            raise ValueError(
                f"disparities needs a rate or one of {', '.join(_MEANS)}; {title(metric)} has no interval for a ratio. "
                "by_group and gap take any metric."
            )
        sample.require_known_weights(self._sums, weights_are)
        values = self._values(metric)
        sizes = self._sizes(metric, weights_are)
        if is_rate:
            return Rates(values, sizes)
        if (values[self._comparable()] < 0).any():
            raise ValueError(f"{metric} is negative in some group, so its ratios mean nothing. Use gap and interval.")
        return self._means(metric, values, sizes)

    def _is_signed(self, metric: str) -> bool:
        if metric == "mean_score":
            return not are_probabilities(self._source("scores"))
        return metric == "mean_prediction"

    def _eligible(self, metric: str, rates: Array) -> Array:
        """The compared groups that have a rate."""
        self._flag_too_few()
        self._flag_undefined(metric, np.isnan(rates[None]) & self._is_compared, within_strata=False)
        return np.asarray(self._is_compared & ~np.isnan(rates))

    def _named(self, reference: Any, metric: str, eligible: Array) -> int:
        layout = self._table.layout
        (position,) = reference_positions(reference, layout, views_of(layout, intersectional=True))
        if not self._is_compared[position]:
            raise ValueError(f"The reference {reference!r} is under min_share, so it is compared with nobody.")
        if not eligible[position]:
            raise ValueError(f"The reference {reference!r} has no {metric}: it has no rows of the kind that it needs.")
        return position

    def _beside(self, is_reference: Array, eligible: Array, weights: Array) -> Array:
        """The positions of the groups that share a stratum with the reference."""
        meets = weights[weights[:, is_reference].any(axis=1)].any(axis=STRATA)
        if apart := [repr(self._table.layout.groups[group]) for group in np.flatnonzero(eligible & ~meets)]:
            warn(f"No stratum holds both the reference and {listing(apart)}, so their disparities are undefined (NaN).")
        return np.flatnonzero(eligible & meets & ~is_reference)


def _of_all_classes(parts: list[dict[str, Any]], classes: list[Any]) -> dict[str, Any]:
    """The columns of each class as one set, in which the classes of a group lie together."""
    columns: dict[str, Any] = {"group": None, "class": classes * len(parts[0]["group"])}
    for name, first in parts[0].items():
        entries = [entry for of_group in zip(*(part[name] for part in parts), strict=True) for entry in of_group]
        columns[name] = entries if isinstance(first, list) else np.array(entries)
    columns["p_adjusted"] = np.minimum(columns["p_adjusted"] * len(classes), 1.0)
    columns["comparisons"][:] = sum(part["comparisons"][0] for part in parts)
    return columns


def _highest(rates: Array, counts: Array, eligible: Array) -> int | None:
    """Of groups that tie, the largest, which gives the narrowest intervals."""
    if not eligible.any():
        return None
    tied = eligible & (rates >= rates[eligible].max() * (1 - exact.ROUNDING_ERROR))
    return int(np.where(tied, counts, -1).argmax())


def _columns(cells: Estimates, groups: Array) -> Estimates:
    return cells.take((np.arange(len(cells.values))[:, None], groups))


class _Pairs:
    """Groups, each beside the reference. `cells` and `weights` have the axes (stratum, group).

    `reference` is an array of one position. It is not repeated for each group, since its exact limits are slow.
    """

    def __init__(self, cells: Estimates, weights: Array, groups: Array, reference: Array) -> None:
        own = _columns(cells, groups)
        other = _columns(cells, reference)
        self._cells = own, other
        both = weights[:, groups] + weights[:, reference]
        # With Mantel and Haenszel's weights, the ratio of the two standardised rates is their common ratio.
        shares = np.nan_to_num(weights[:, groups] * divide(weights[:, reference], both))
        shares /= shares.sum(axis=STRATA)
        self._own = standardised(own, shares)
        self._other = standardised(other, shares)

    def figures(self, multiple: float, may_be_negative: bool) -> dict[str, Array]:
        values = np.column_stack(np.broadcast_arrays(self._own.values, self._other.values)).tolist()
        ratios = np.array([exact.quotient(own, other) if other else np.inf if own else np.nan for own, other in values])
        low, high = ratio_bounds(self._own, self._other, multiple, may_be_negative=may_be_negative)
        return {
            "difference": np.array([exact.difference(other, own) for own, other in values]),
            "ratio": ratios,
            "ratio_low": np.fmin(low, ratios),
            "ratio_high": np.fmax(high, ratios),
        }

    def test(self, counts_rows: bool) -> tuple[str, Array]:
        """The test's name, and its p-values."""
        if isinstance(self._own, Means):
            return "Welch", significance.welch(self._own, cast(Means, self._other))
        own, other = cast(tuple[Rates, Rates], self._cells)
        basis = "" if counts_rows else " on effective rows"
        if len(own.values) > 1 or (own.sizes + other.sizes).max() > _MOST_EXACT_ROWS:
            return f"Mantel-Haenszel{basis}", significance.mantel_haenszel(own, other)
        return f"Fisher{basis}", significance.fisher_on_rates(self._own, cast(Rates, self._other))
