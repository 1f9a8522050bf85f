"""The keywords of `fit` that are meant for the learner."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import library, numbers, row_count
from fairkernel.data.features import take_rows
from fairkernel.data.shards import Shards

FitParams = dict[str, Any]

_OFFSETS = ("init_score", "base_margin", "baseline")
_EVALUATION_LABELS = ("eval_y", "y_val")
_EVALUATION_PREFIXES = ("eval_", "X_val", "y_val", "sample_weight_val", "sample_weight_eval_set")


def bare_name(key: str) -> str:
    """Without the names of the steps that lead to it."""
    return key.rpartition("__")[2]


def is_about_evaluation(key: str) -> bool:
    return bare_name(key).startswith(_EVALUATION_PREFIXES)


def refuse_offsets(params: FitParams) -> None:
    for key, value in params.items():
        if bare_name(key) in _OFFSETS and value is not None:
            raise ValueError(
                f"{key} is not supported: the learner would be trained with these offsets and scored without them. "
                "Make the offset a column of X, or add it to the scores yourself and pass those to "
                'FairPostprocessor("precomputed").'
            )


def one_set_of_weights(sample_weight: Any, learners_weights: Any, keyword: str) -> Any:
    """The rows' weights, which the user may have given to us or addressed to the learner."""
    if sample_weight is None or learners_weights is None:
        return learners_weights if sample_weight is None else sample_weight
    if not np.array_equal(numbers(sample_weight, "sample_weight"), numbers(learners_weights, keyword)):
        raise ValueError(f"sample_weight and {keyword} differ. Pass one of them: their product, if both apply.")
    return sample_weight


def for_rows(params: FitParams, rows: Shards[Array], n_rows: int) -> FitParams:
    """The keywords for a fit on some of the rows: those with an entry per row are cut down to them."""

    def is_per_row(key: str, value: Any) -> bool:
        has_rows = isinstance(value, list) or bool(getattr(value, "shape", None) or library(value))
        return has_rows and not is_about_evaluation(key) and row_count(value, key) == n_rows

    return {key: take_rows(value, rows.only()) if is_per_row(key, value) else value for key, value in params.items()}


def with_evaluation_labels(params: FitParams, translate: Callable[[Any], Array]) -> FitParams:
    """The keywords, with `translate` applied to each column of labels that the learner evaluates itself on."""
    translated = dict(params)
    for key, value in params.items():
        if value is None:
            continue
        if bare_name(key) == "eval_set":
            pairs = [value] if isinstance(value, tuple) else value
            translated[key] = [(X, translate(y)) for X, y in pairs]
        elif bare_name(key) in _EVALUATION_LABELS:
            translated[key] = tuple(map(translate, value)) if isinstance(value, tuple) else translate(value)
    return translated
