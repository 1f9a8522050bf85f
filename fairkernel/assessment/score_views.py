"""The parts of `Report` that look at scores in bins or by rank."""

from typing import Self

from fairkernel.arrays import Array
from fairkernel.assessment.comparing import ComparedMeasurements
from fairkernel.assessment.measurements import STRATA
from fairkernel.assessment.metrics import calibration_bins
from fairkernel.assessment.scores import CALIBRATION_BINS, MOST_BINS
from fairkernel.assessment.selection import top_table
from fairkernel.fairness.criteria import divide
from fairkernel.support.arguments import choice, whole_number


class ScoreViews(ComparedMeasurements):
    def top(self, k: int | None = None, *, share: float | None = None) -> Self:
        """The report of selecting the highest scores among all rows, in place of any decisions given.

        Rows tied at the boundary are each selected by the same fraction, so the order of the rows does not matter.

        Parameters
        ----------
        k : int, optional
            How many rows to select. With weights, how much weight.
        share : float, optional
            The part of all rows, or of their weight, to select. Pass this or `k`.

        Returns
        -------
        Report
            Its counts are fractional where a tie was shared.
        """
        if "y_score" not in self._table.given:
            raise ValueError("top needs y_score for a classification.")
        rows = self._kept_rows("top")
        return type(self)(top_table(self._table, rows, k, share), rows, min_share=self._min_share)

    def calibration(self, n_bins: int = CALIBRATION_BINS, *, strategy: str = "quantile") -> dict[str, Array]:
        """Each group's scores beside its outcomes, in bins of the score that all groups share.

        Parameters
        ----------
        n_bins : int
            At most 100.
        strategy : str
            "quantile" bins hold equal parts of all rows, as far as ties allow. "uniform" ones divide 0 to 1 evenly,
            so the scores of a rare event all fall into the first.

        Returns
        -------
        dict of ndarray of shape (n_groups, n_bins)
            `count`, `mean_score`, `base_rate` and `observed_over_expected`. An empty bin has a count of 0, and NaN.
        """
        self._metric("calibration_error")
        if whole_number("n_bins", n_bins, 1) > MOST_BINS:
            raise ValueError(f"n_bins must be at most {MOST_BINS}; got {n_bins}.")
        if choice("strategy", strategy, ("quantile", "uniform")) == "quantile":
            table = self._scored_shards("calibration").quantile_sums(n_bins)
        elif n_bins == CALIBRATION_BINS:
            table = self._source("scores")
        else:
            table = self._kept_rows("calibration").sums(n_bins)
        weight, scores, positives = calibration_bins(table.sum(axis=STRATA))
        return {
            "count": weight,
            "mean_score": divide(scores, weight),
            "base_rate": divide(positives, weight),
            "observed_over_expected": divide(positives, scores),
        }
