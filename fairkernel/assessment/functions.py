"""A user's own metric, called on rows that are rebuilt from the sums or taken from the kept scores."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array

Function = Callable[..., Any]
MetricLike = str | Function

_DECISION_NAMES = ("y_pred", "y2", "labels_pred")  # scikit-learn's names for the second argument
_SCORE_WORDS = ("score", "prob", "pred_decision", "risk")
_MISNAMED = ("log_loss", "d2_log_loss_score")  # older scikit-learn calls their probabilities y_pred


def title(metric: MetricLike) -> str:
    """What messages and tables call a metric."""
    if isinstance(metric, str):
        return metric
    return title(metric.func) if isinstance(metric, partial) else getattr(metric, "__name__", type(metric).__name__)


def titled(metrics: Sequence[MetricLike]) -> dict[str, MetricLike]:
    named = {title(metric): metric for metric in metrics}
    for metric in metrics:
        if named[title(metric)] != metric:
            raise ValueError(f"Two metrics are called {title(metric)}. Give each function a name of its own.")
    return named


class Sample(NamedTuple):
    """The rows of one group, or of any other part."""

    truth: Array
    outputs: Array
    weights: Array | None


@dataclass(frozen=True)
class OwnMetric:
    function: Function
    wants_scores: bool
    takes_weights: bool

    @classmethod
    def read(cls, function: Function, given: tuple[str, ...]) -> "OwnMetric":
        """Tell from the name of its second parameter whether the function is one of decisions or of scores."""
        name = title(function)
        if "y_true" not in given or not {"y_pred", "y_score"} & set(given):
            raise ValueError(
                f"A function such as {name} needs a classification's y_true, and y_pred or y_score. "
                "A regression keeps sums only, from which its rows cannot be rebuilt."
            )
        try:
            parameters = list(inspect.signature(function).parameters)
        except ValueError:  # some compiled functions have no signature
            parameters = []
        second = parameters[1] if len(parameters) > 1 else ""
        if name in _MISNAMED or any(word in second.lower() for word in _SCORE_WORDS):
            needed = "y_score"
        elif second in _DECISION_NAMES:
            needed = "y_pred"
        elif "y_pred" in given and "y_score" in given:
            raise ValueError(
                f"The report has both decisions and scores, and {name} does not say which it takes. "
                "Name its second parameter y_pred or y_score."
            )
        else:
            needed = "y_pred" if "y_pred" in given else "y_score"
        if needed not in given:
            raise ValueError(f"{name} takes {needed}, which the report was not given.")
        return cls(function, needed == "y_score", "sample_weight" in parameters)

    def __call__(self, rows: Sample) -> float:
        if not len(rows.truth):
            return np.nan
        if rows.weights is not None and not self.takes_weights:
            raise ValueError(
                f"{title(self.function)} needs a parameter named sample_weight: "
                "the rows have weights, or are ties that were selected in part."
            )
        options = {} if rows.weights is None else {"sample_weight": rows.weights.copy()}
        value = self.function(rows.truth.copy(), rows.outputs.copy(), **options)  # it may write to its arguments
        if not isinstance(value, Real | np.bool_) and not (isinstance(value, np.ndarray) and value.ndim == 0):
            raise TypeError(f"{title(self.function)} must return one number; got a {type(value).__name__}.")
        return float(value)


def rebuilt(counts: Array, weight: Array | None = None) -> Sample:
    """So many rows in each cell of a confusion matrix. A cell's rows share its `weight` evenly."""
    truth, decisions = np.divmod(np.arange(counts.size), math.isqrt(counts.size))
    counts = np.ceil(counts.ravel()).astype(np.int64)
    weights = None if weight is None else np.repeat(weight.ravel() / np.maximum(counts, 1), counts)
    return Sample(np.repeat(truth, counts), np.repeat(decisions, counts), weights)


def scored_samples(codes: Array, n_parts: int, scores: Array, weights: Array | None) -> list[Sample]:
    """Each part's rows that have weight, in an order of their own. A code is `2 * part + label`."""
    order = np.lexsort((scores, codes) if weights is None else (weights, scores, codes))
    if weights is not None:
        order = order[weights[order] > 0]
    parts = np.split(order, np.searchsorted(codes[order], 2 * np.arange(1, n_parts)))
    truth = (codes & 1).astype(np.int64)
    return [Sample(truth[rows], scores[rows], None if weights is None else weights[rows]) for rows in parts]
