"""Each metric as a function of sums. The sums may be those of a cell, a group, a stratum or everyone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.sums import Sums
from fairkernel.assessment.table import REAL_OUTCOMES, REAL_PREDICTIONS
from fairkernel.fairness import criteria
from fairkernel.fairness.criteria import Rate, divide
from fairkernel.kernels.curves import summarise_curve

LIFT_DEPTH = 0.1  # lift is customarily quoted for the top decile

# The last axis of each source.
_WEIGHT, _SCORE, _SQUARED_ERROR, _LOG_LOSS = range(4)  # "scores"
_AUC, _KS, _LIFT = range(3)  # "curve"
_PREDICTION, _ERROR, _ABSOLUTE_ERROR, _SQUARED_RESIDUAL = range(4)  # "errors"

# Sources that rank all rows at once. "median" is like "weight", and "quantiles" is like "scores".
FROM_ROWS = ("curve", "median", "quantiles")

_DECISIONS = ("y_true", "y_pred")
_SCORES = ("y_true", "y_score")
_ERRORS = (REAL_PREDICTIONS, REAL_OUTCOMES)


@dataclass(frozen=True)
class Metric:
    needs: tuple[str, ...]
    source: str  # the entry of the sums that it reads, "curve" for `rank_figures`, or another of FROM_ROWS
    compute: Callable[[Array], Array]
    hits: Array | None = None  # for a proportion, masks over (TN, FP, FN, TP)
    base: Array | None = None


def _masked(confusion: Array, mask: Array) -> Array:
    return confusion.reshape(*confusion.shape[:-2], 4) @ mask


def _count(mask: list[float], needs: tuple[str, ...] = _DECISIONS) -> Metric:
    return Metric(needs, "weight", lambda confusion: _masked(confusion, np.array(mask, float)))


def _proportion(hits: list[float], base: list[float], needs: tuple[str, ...] = _DECISIONS) -> Metric:
    top = np.array(hits, float)
    bottom = np.array(base, float)
    return Metric(needs, "weight", lambda table: divide(_masked(table, top), _masked(table, bottom)), top, bottom)


def _of_rate(rate: Rate, needs: tuple[str, ...] = _DECISIONS) -> Metric:
    cells = [(label, decision) for label in (0, 1) for decision in (0, 1)]
    hits = [rate.offset[label] + rate.slope[label] * decision for label, decision in cells]
    return _proportion(hits, [rate.counted[label] for label, _ in cells], needs)


def _balanced_accuracy(confusion: Array) -> Array:
    sensitivity = METRICS["true_positive_rate"].compute(confusion)
    specificity = METRICS["true_negative_rate"].compute(confusion)
    return np.asarray((sensitivity + specificity) / 2)


def are_probabilities(table: Array) -> bool:
    return not table[..., -1, _WEIGHT].any()


def score_variances(table: Array) -> Array:
    """The variance of the scores, from their sums and their squared errors against the labels."""
    weight, scores, squared_errors, _ = np.moveaxis(table.sum(axis=-2), -1, 0)
    # For a positive, score ** 2 = (score - 1) ** 2 + 2 * score - 1.
    squares = squared_errors.sum(axis=-1) + 2 * scores[..., 1] - weight[..., 1]
    total = weight.sum(axis=-1)
    return np.asarray(np.maximum(divide(squares, total) - divide(scores.sum(axis=-1), total) ** 2, 0))


def _require_probabilities(table: Array) -> None:
    if not are_probabilities(table):
        raise ValueError("log_loss, squared_error and calibration need a y_score of probabilities, between 0 and 1.")


def _score_mean(column: int) -> Callable[[Array], Array]:
    def compute(table: Array) -> Array:
        if column in (_SQUARED_ERROR, _LOG_LOSS):
            _require_probabilities(table)
        totals = table.sum(axis=(-3, -2))
        return divide(totals[..., column], totals[..., _WEIGHT])

    return compute


def calibration_bins(table: Array) -> tuple[Array, Array, Array]:
    """Per bin of the score: the weight, the summed score and the weight of the positives."""
    _require_probabilities(table)
    both = table[..., :-1, :].sum(axis=-3)
    return both[..., _WEIGHT], both[..., _SCORE], table[..., 1, :-1, _WEIGHT]


def _calibration_error(table: Array) -> Array:
    weight, scores, positives = calibration_bins(table)
    return divide(np.abs(scores - positives).sum(axis=-1), weight.sum(axis=-1))


def _observed_over_expected(table: Array) -> Array:
    _, scores, positives = calibration_bins(table)
    return divide(positives.sum(axis=-1), scores.sum(axis=-1))


def residual_variances(table: Array) -> Array:
    """The variance of `label - ratio * score`, where the ratio is observed over expected."""
    totals = table.sum(axis=-2)
    weight = totals[..., _WEIGHT].sum(axis=-1)
    ratio = _observed_over_expected(table)
    squares = weight * score_variances(table) + divide(totals[..., _SCORE].sum(axis=-1) ** 2, weight)
    return divide(totals[..., 1, _WEIGHT] - 2 * ratio * totals[..., 1, _SCORE] + ratio**2 * squares, weight)


def bin_noise(table: Array) -> Array:
    """Each bin's part of the variance of `score - label`. It is at least what calibrated scores would have."""
    weight, scores, _ = calibration_bins(table)
    seen = table[..., :-1, _SQUARED_ERROR].sum(axis=-2)
    return divide(np.fmax(seen, scores * (1 - divide(scores, weight))), weight.sum(axis=-1, keepdims=True))


def rank_figures(curve: Array) -> list[float]:
    """The AUC, KS statistic and lift of one ROC curve."""
    return list(summarise_curve(curve, LIFT_DEPTH))


def _rank(column: int) -> Metric:
    return Metric(_SCORES, "curve", lambda figures: figures[..., column])


def _regression(column: int, power: float = 1.0, needs: tuple[str, ...] = _ERRORS) -> Metric:
    # The weight comes last: see `source_table`.
    return Metric(needs, "errors", lambda table: divide(table[..., column], table[..., -1]) ** power)


METRICS: dict[str, Metric] = {
    "count": _count([1, 1, 1, 1], ()),
    "base_rate": _proportion([0, 0, 1, 1], [1, 1, 1, 1], ("y_true",)),
    "selection_rate": _of_rate(criteria.SELECTION, ("y_pred",)),
    "true_positive_rate": _of_rate(criteria.TRUE_POSITIVE),
    "false_positive_rate": _of_rate(criteria.FALSE_POSITIVE),
    "error_rate": _of_rate(criteria.ERROR),
    "true_negative_rate": _proportion([1, 0, 0, 0], [1, 1, 0, 0]),
    "false_negative_rate": _proportion([0, 0, 1, 0], [0, 0, 1, 1]),
    "accuracy": _proportion([1, 0, 0, 1], [1, 1, 1, 1]),
    "precision": _proportion([0, 0, 0, 1], [0, 1, 0, 1]),
    "negative_predictive_value": _proportion([1, 0, 0, 0], [1, 0, 1, 0]),
    "false_discovery_rate": _proportion([0, 1, 0, 0], [0, 1, 0, 1]),
    "false_omission_rate": _proportion([0, 0, 1, 0], [1, 0, 1, 0]),
    "f1": Metric(_DECISIONS, "weight", _proportion([0, 0, 0, 2], [0, 1, 1, 2]).compute),
    "balanced_accuracy": Metric(_DECISIONS, "weight", _balanced_accuracy),
    "true_negatives": _count([1, 0, 0, 0]),
    "false_positives": _count([0, 1, 0, 0]),
    "false_negatives": _count([0, 0, 1, 0]),
    "true_positives": _count([0, 0, 0, 1]),
    "mean_score": Metric(("y_score",), "scores", _score_mean(_SCORE)),
    "scoring_rate": replace(_of_rate(criteria.SELECTION, ("y_score",)), source="median"),
    "squared_error": Metric(_SCORES, "scores", _score_mean(_SQUARED_ERROR)),
    "log_loss": Metric(_SCORES, "scores", _score_mean(_LOG_LOSS)),
    "observed_over_expected": Metric(_SCORES, "scores", _observed_over_expected),
    "calibration_error": Metric(_SCORES, "quantiles", _calibration_error),
    "uniform_calibration_error": Metric(_SCORES, "scores", _calibration_error),
    "auc": _rank(_AUC),
    "gini": Metric(_SCORES, "curve", lambda figures: 2 * figures[..., _AUC] - 1),
    "ks": _rank(_KS),
    "lift": _rank(_LIFT),
    "mean_prediction": _regression(_PREDICTION, needs=(REAL_PREDICTIONS,)),
    "mean_error": _regression(_ERROR),
    "mean_absolute_error": _regression(_ABSOLUTE_ERROR),
    "mean_squared_error": _regression(_SQUARED_RESIDUAL),
    "root_mean_squared_error": _regression(_SQUARED_RESIDUAL, power=0.5),
}

F1_OVERLAP = _proportion([0, 0, 0, 1], [0, 1, 1, 1])  # the rate that F1 is a function of

_OTHER_NAMES = {
    "base_rate": ("prevalence",),
    "selection_rate": ("positive_rate",),
    "true_positive_rate": ("tpr", "recall", "sensitivity"),
    "false_positive_rate": ("fpr", "fall_out"),
    "true_negative_rate": ("tnr", "specificity"),
    "false_negative_rate": ("fnr", "miss_rate"),
    "precision": ("ppv", "positive_predictive_value"),
    "negative_predictive_value": ("npv",),
    "false_discovery_rate": ("fdr",),
    "false_omission_rate": ("for",),
    "f1": ("f1_score",),
    "scoring_rate": ("above_median",),
    "squared_error": ("brier", "brier_score"),
    "calibration_error": ("ece",),
    "auc": ("roc_auc", "auroc"),
    "mean_absolute_error": ("mae",),
    "mean_squared_error": ("mse",),
    "root_mean_squared_error": ("rmse",),
}
ALIASES = {alias: name for name, aliases in _OTHER_NAMES.items() for alias in aliases}


def canonical(name: str) -> str:
    """The name that an alias stands for. Anything else is left for the caller to check."""
    return ALIASES.get(name, name) if isinstance(name, str) else name


def source_table(sums: Sums, source: str) -> Array:
    if source == "errors":
        return np.concatenate([sums["errors"], sums["weight"].sum(axis=(2, 3))[..., None]], axis=-1)
    return sums[source]


def base_weight(sums: Sums, metric: Metric, entry: str = "weight") -> Array:
    """The part of that entry of the sums that belongs to the rows which the metric is a mean over."""
    return _masked(sums[entry], np.ones(4) if metric.base is None else metric.base)


def effective_sizes(sums: Sums, metric: Metric, noise: str) -> Array:
    """The number of independent, unweighted rows that would measure the metric as precisely. See `noise_entry`."""
    base = base_weight(sums, metric)
    if noise == "weight":
        return base
    squares = base_weight(sums, metric, noise)
    kish = divide(base**2, squares)
    if metric.hits is None:
        return kish
    # Kish's size is too large where the heavy rows have the rare outcome, so take the sandwich variance's if smaller.
    rate = metric.compute(sums["weight"])
    of_hits = _masked(sums[noise], metric.hits)
    sandwich = divide(rate * (1 - rate) * base**2, of_hits * (1 - rate) ** 2 + (squares - of_hits) * rate**2)
    sizes = np.fmin(kish, sandwich)
    # A cell with one outcome only cannot show that, so it is shrunk as much as the other cells are.
    mixed = (rate > 0) & (rate < 1)
    shrinkage = sizes[mixed].sum() / kish[mixed].sum() if mixed.any() else 1.0
    return np.where(mixed, sizes, kish * shrinkage)
