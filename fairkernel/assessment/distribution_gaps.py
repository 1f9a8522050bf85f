"""The part of `Report` that compares whole distributions of scores."""

from functools import cached_property

import numpy as np

from fairkernel.assessment import sample
from fairkernel.assessment.comparing import ComparedMeasurements, Extremes
from fairkernel.assessment.distributions import SCORE_DISTRIBUTION, Distributions, SortedRows
from fairkernel.assessment.table import REAL_PREDICTIONS
from fairkernel.fairness.criteria import COMPARISONS
from fairkernel.support.arguments import choice


class DistributionGaps(ComparedMeasurements):
    """`gap`, `extremes` and `interval` of "score_distribution"."""

    @cached_property
    def _distributions(self) -> Distributions:
        if not {"y_score", REAL_PREDICTIONS} & set(self._table.given):
            raise ValueError(f'{SCORE_DISTRIBUTION} needs y_score, or y_pred with task="regression".')
        rows = SortedRows.of(self._kept_rows(SCORE_DISTRIBUTION))
        weight, squares = (self._sums[key].sum(axis=(2, 3)) for key in ("weight", "squares"))
        return Distributions(rows, weight * self._is_compared, squares)

    def _distribution_gap(self, compare: str) -> float:
        choice("compare", compare, COMPARISONS)
        distributions = self._distributions
        return np.nan if self._flag_too_few() else distributions.gap(compare)

    def _distribution_extremes(self) -> Extremes:
        distributions = self._distributions
        if self._flag_too_few():
            return Extremes(np.nan, SCORE_DISTRIBUTION, None, None, None)
        pair = distributions.furthest_pair()
        layout = self._table.layout
        lowest, highest = layout.groups[pair.lowest], layout.groups[pair.highest]
        return Extremes(pair.distance, SCORE_DISTRIBUTION, lowest, highest, layout.strata[pair.stratum])

    def _distribution_interval(self, compare: str, level: float, weights_are: str) -> tuple[float, float]:
        choice("compare", compare, COMPARISONS)
        distributions = self._distributions
        if self._flag_too_few():
            return np.nan, np.nan
        sample.flag_whole_weights(self._sums, weights_are)
        effects = sample.design_effects(self._sums, weights_are)
        return distributions.interval(
            compare, level, effects, are_frequencies=sample.are_frequencies(self._sums, weights_are)
        )
