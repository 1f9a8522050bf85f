"""Limits for the metrics that are not plain rates, and intervals for their gaps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment import resampling, sample
from fairkernel.assessment.average_odds import half_bounds
from fairkernel.assessment.functions import Function, MetricLike, OwnMetric
from fairkernel.assessment.measurements import Measurements
from fairkernel.assessment.metrics import (
    F1_OVERLAP,
    METRICS,
    base_weight,
    bin_noise,
    canonical,
    effective_sizes,
    residual_variances,
)
from fairkernel.assessment.rank_limits import RANK_LIMITS, Steps
from fairkernel.assessment.regression_noise import SIGNED_MEANS, loss_bounds, skewed_bounds, skewness
from fairkernel.assessment.sums import PERSON_SUMS, person_weights
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.curves import roc_curves
from fairkernel.fairness.estimates import NORMAL, Bounds, Rates, gamma_bounds
from fairkernel.fairness.gaps import gap_interval_from_limits

# The limits of these allow for a bias, which does not shrink when margins are added in squares.
_BIASED = ("ks", "calibration_error", "uniform_calibration_error")
_ODDS = ("true_positive_rate", "false_positive_rate")
_MEAN_ABSOLUTE_NORMAL = np.sqrt(2 / np.pi)


@dataclass(frozen=True)
class MetricLimits:
    """Limits per (stratum, group), after adding up the rows along the `pooled` axes.

    Each fails on its own side with probability `Phi(-multiple)`.
    """

    measured: Measurements
    weights_are: str
    n_resamples: int
    seed: int
    pooled: tuple[int, ...] = ()

    def on(self, measured: Measurements, pooled: tuple[int, ...]) -> "MetricLimits":
        return replace(self, measured=measured, pooled=pooled)

    def gap_interval(
        self, metric: MetricLike, values: Array, everyone: "MetricLimits | None", level: float
    ) -> tuple[float, float]:
        """Between pairs, or against the first group of `everyone`. `values` are NaN for the groups left out."""
        overall = None if everyone is None else partial(everyone.bounds, metric)
        return gap_interval_from_limits(
            values, partial(self.bounds, metric), overall, level, is_biased=metric in _BIASED
        )

    def average_odds_interval(
        self, values: Array, everyone: "MetricLimits | None", level: float
    ) -> tuple[float, float]:
        overall = None if everyone is None else everyone._odds_bounds
        low, high = gap_interval_from_limits(values, self._odds_bounds, overall, level, is_biased=False)
        return low, min(high, 1.0)

    def bounds(self, metric: MetricLike, multiple: float) -> Bounds:
        """NaN where the metric is undefined."""
        values = self._values(metric)
        with np.errstate(divide="ignore", invalid="ignore"):  # cells without rows give NaN
            if isinstance(metric, str):
                name = canonical(metric)
                low, high = self._method(name)(name, values, multiple)
            else:
                low, high = self._resampled(metric, values, multiple)
        return Bounds(np.minimum(low, values), np.maximum(high, values))

    def _method(self, name: str) -> Callable[[str, Array, float], Bounds]:
        own = {
            "f1": self._f1,
            "balanced_accuracy": self._balanced_accuracy,
            "squared_error": self._squared_error,
            "log_loss": self._log_loss,
            "observed_over_expected": self._observed_over_expected,
            "calibration_error": self._calibration_error,
            "uniform_calibration_error": self._calibration_error,
        }
        by_source = {"weight": self._count, "curve": self._ranked, "errors": self._regression}
        return own[name] if name in own else by_source[METRICS[name].source]

    @property
    def _noise(self) -> str:
        return sample.noise_entry(self.measured._sums, self.weights_are)

    def _values(self, metric: MetricLike) -> Array:
        return self.measured._values(metric, *self.pooled)

    def _sizes(self, name: str) -> Array:
        return self.measured._sizes(name, self.weights_are, *self.pooled)

    def _summed(self, entry: str) -> Array:
        return np.asarray(self.measured._source(entry).sum(axis=self.pooled, keepdims=True))

    def _confusions(self) -> dict[str, Array]:
        return {entry: self._summed(entry) for entry in ("weight", self._noise)}

    def _outcome_sizes(self) -> Array:
        """Effective rows, which are fewer where the heavy rows have the rare outcome."""
        return self._sizes("base_rate")

    def _odds_bounds(self, multiple: float) -> Bounds:
        rates = [self._values(name) for name in _ODDS]
        with np.errstate(divide="ignore", invalid="ignore"):
            return half_bounds(rates, [Rates(self._values(name), self._sizes(name)).bounds(multiple) for name in _ODDS])

    def _balanced_accuracy(self, name: str, values: Array, multiple: float) -> Bounds:
        low, high = self._odds_bounds(multiple)
        return Bounds(low[len(values) :] + 0.5, high[len(values) :] + 0.5)  # the half difference, plus a half

    def _f1(self, name: str, values: Array, multiple: float) -> Bounds:
        """F1 is `2 * J / (1 + J)`, where J is a rate: the true positives among the rows that are not true negatives."""
        sums = self._confusions()
        overlap = Rates(F1_OVERLAP.compute(sums["weight"]), effective_sizes(sums, F1_OVERLAP, self._noise))
        return Bounds(*(2 * end / (1 + end) for end in overlap.bounds(multiple)))

    def _count(self, name: str, values: Array, multiple: float) -> Bounds:
        """The count to expect in a sample of this size: its share of all rows is a rate."""
        sums = self.measured._sums
        total = sums["weight"].sum()
        squares = self._summed(self._noise)
        typical_weight = sums[self._noise].sum() / total
        row_weights = np.fmax(divide(METRICS[name].compute(squares), values), typical_weight)
        return Bounds(*(total * end for end in Rates(values / total, total / row_weights).bounds(multiple)))

    def _squared_error(self, name: str, values: Array, multiple: float) -> Bounds:
        """A mean of values between 0 and 1 varies no more than a rate does."""
        return Rates(values, self._outcome_sizes()).bounds(multiple)

    def _observed_over_expected(self, name: str, values: Array, multiple: float) -> Bounds:
        """The base rate's limits over the mean score. Scores that add noise count as fewer rows."""
        observed = self._values("base_rate")
        shrinkage = np.fmin(divide(observed * (1 - observed), residual_variances(self._summed("scores"))), 1)
        sizes = self._outcome_sizes() * np.where(shrinkage > 0, shrinkage, 1)
        return Bounds(*(divide(end, self._values("mean_score")) for end in Rates(observed, sizes).bounds(multiple)))

    def _calibration_error(self, name: str, values: Array, multiple: float) -> Bounds:
        """Noise in each bin adds to the error, so the lower limit first takes off what it adds on average."""
        sizes = self._outcome_sizes()
        variances = bin_noise(self._summed(METRICS[name].source)) / sizes[..., None]
        unseen = multiple**2 / (2 * sizes)
        margin = unseen + np.sqrt(multiple**2 * variances.sum(axis=-1) + unseen**2)
        bias = _MEAN_ABSOLUTE_NORMAL * np.sqrt(variances).sum(axis=-1)
        return Bounds(np.maximum(values - bias - margin, 0), np.minimum(values + margin, 1))

    def _ranked(self, name: str, values: Array, multiple: float) -> Bounds:
        rows = self.measured._kept_rows(name)
        codes, _ = rows.parts(self.pooled)
        weights = rows.cells.weights

        def steps(row_weights: Array | None) -> list[Array]:
            curves = roc_curves(codes, values.size, rows.scores.values, row_weights)
            return [np.diff(curve[:, 1:], axis=0) for curve in curves]

        plain = steps(weights)
        if self._noise in PERSON_SUMS:
            squared = steps(person_weights(weights, rows.people)[self._noise])
        else:
            squared = plain if weights is None or self._noise == "weight" else steps(weights**2)
        return _each(values, lambda at, value: RANK_LIMITS[name](Steps(plain[at], squared[at]), value, multiple))

    def _log_loss(self, name: str, values: Array, multiple: float) -> Bounds:
        rows = self.measured._kept_rows("An interval for log_loss")
        spreads = rows.log_loss_spreads()
        weight = base_weight(self._confusions(), METRICS[name])
        squares, flipped = np.moveaxis(spreads.sum(axis=self.pooled, keepdims=True), -1, 0) / weight
        sizes = self._outcome_sizes()
        low, high = gamma_bounds(values, np.maximum(squares - values**2, 0), sizes, NORMAL.cdf(-multiple))
        # A sample may lack the rare outcome altogether, and each such row would cost what the other label does.
        return Bounds(low, values + np.hypot(high - values, flipped * multiple**2 / sizes))

    def _regression(self, name: str, values: Array, multiple: float) -> Bounds:
        if name == "root_mean_squared_error":
            return Bounds(*np.sqrt(self.bounds("mean_squared_error", multiple)))
        means = self.measured._means(name, values, self._sizes(name), *self.pooled)
        variances = self.measured._variances(name, *self.pooled)
        if name in SIGNED_MEANS:
            return skewed_bounds(means, variances, skewness(self.measured._sums, name, self.pooled), multiple)
        return loss_bounds(name, means, variances, multiple)

    def _resampled(self, function: Function, values: Array, multiple: float) -> Bounds:
        metric = OwnMetric.read(function, self.measured._table.given)
        samples = self.measured._scored_samples(self.pooled) if metric.wants_scores else []
        weight = self._summed("weight").reshape(-1, 4)
        squares = self._summed(self._noise).reshape(-1, 4)
        are_frequencies = sample.are_frequencies(self.measured._sums, self.weights_are)
        effects = sample.design_effects(self.measured._sums, self.weights_are, self.pooled).ravel()
        is_weighted = self.measured._is_weighted()

        def limits(at: int, value: float) -> tuple[float, float]:
            options = self.n_resamples, self.seed  # one seed for all, so that the groups' names do not matter
            if metric.wants_scores:
                draws = resampling.row_draws(metric, samples[at], value, are_frequencies, effects[at], *options)
            else:
                draws = resampling.cell_draws(metric, weight[at], squares[at], value, is_weighted, *options)
            return draws.limits(value, multiple)

        return _each(values, limits)


def _each(values: Array, limits: Callable[[int, float], tuple[float, float]]) -> Bounds:
    """The limits of each value that is defined, by its flat position."""
    ends = [limits(at, value) if np.isfinite(value) else (value, value) for at, value in enumerate(values.flat)]
    return Bounds(*np.array(ends).T.reshape(2, *values.shape))
