"""A booster's evaluation sets, when one class is set against the rest."""

from typing import Any

from fairkernel.arrays import Array
from fairkernel.data.against_rest import against_rest, merged_classes
from fairkernel.data.rows import Rows
from fairkernel.learners.arguments import FitParams, is_about_evaluation, with_evaluation_labels

_NAME = "the evaluation set"


def evaluated_against_rest(params: FitParams, y: Any, rows: Rows, pos_label: Any) -> FitParams:
    """The learner's keywords, with the classes in its evaluation sets merged as those of `y` were."""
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
