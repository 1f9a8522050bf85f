"""A booster's evaluation sets: which are the training rows, and their labels if one class is set against the rest."""

from typing import Any

from fairkernel.arrays import Array
from fairkernel.data.against_rest import against_rest, merged_classes
from fairkernel.data.rows import Rows
from fairkernel.learners.arguments import FitParams, is_about_evaluation, with_evaluation_labels

_NAME = "the evaluation set"


class TrainingSet(tuple[Any, Any]):
    """An evaluation set that is the very X and y of the fit. The learner, which gets other arrays, cannot see that."""


def evaluated_against_rest(params: FitParams, y: Any, rows: Rows, pos_label: Any) -> FitParams:
    """The learner's keywords, with the labels of its evaluation sets read as `y` was and each `TrainingSet` marked."""
    merged = _with_merged_classes(params, y, rows, pos_label)
    if not isinstance(given := params.get("eval_set"), list):
        return merged
    pairs = [
        TrainingSet(pair) if type(own) is tuple and own[1] is y and own[0] is rows.whole().X else pair
        for own, pair in zip(given, merged["eval_set"], strict=True)
    ]
    return merged | {"eval_set": pairs}


def _with_merged_classes(params: FitParams, y: Any, rows: Rows, pos_label: Any) -> FitParams:
    classes = merged_classes(y, rows.layout, pos_label) if any(map(is_about_evaluation, params)) else None
    if classes is None:
        return params

    def merged(labels: Any) -> Array:
        assert rows.outcomes is not None
        is_positive = against_rest(labels, _NAME, classes, pos_label)
        if not is_positive.any():  # as when it was coded as 0 and 1, which are also classes of y
            raise ValueError(f"No row of {_NAME} has pos_label={pos_label!r}. Give it the same labels as y.")
        return rows.outcomes.take(is_positive)

    return with_evaluation_labels(params, merged)
