"""The user's `validation_data`, read and checked against the training rows."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.against_rest import against_rest, merged_classes
from fairkernel.data.columns import check_rows
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.reading import labels_of_all, read_shards
from fairkernel.data.rows import Reading, RowArguments, Rows, Shard, read_rows
from fairkernel.data.vocabulary import check_pair
from fairkernel.influence.people import with_people_kept

_FEWEST_ENTRIES = 3  # X, y and sensitive_features
_MOST_ENTRIES = 5  # and then sample_weight and control_features


def read_validation_data(
    validation_data: Any, training: Rows, arguments: RowArguments, reading: Reading, title: str
) -> Rows | None:
    """`arguments` are those of the training rows, and `title` is what a message calls the estimator."""
    if validation_data is None:
        return None
    if not isinstance(validation_data, tuple | list) or not _FEWEST_ENTRIES <= len(validation_data) <= _MOST_ENTRIES:
        raise ValueError("validation_data must be (X, y, sensitive_features[, sample_weight[, control_features]]).")
    X, y, groups, weights, strata = (*validation_data, None, None)[:_MOST_ENTRIES]
    if arguments.control_features is not None and strata is None:
        raise ValueError("With control_features, validation_data needs its own as a fifth entry.")
    given = RowArguments(X, y, groups, strata, weights)
    pos_label = reading.pos_label
    try:
        all_labels = None if pos_label is None else labels_of_all(arguments.y, pos_label)
        if classes := merged_classes(arguments.y, training.layout, pos_label, all_labels):
            assert training.outcomes is not None
            labels = read_shards(_labels_against_rest, given._asdict(), classes, pos_label, for_per_row=True)
            given = given._replace(y=labels.per_row(training.outcomes.take, like=training.outcomes[:0]))
        rows = with_people_kept(read_rows(given, reading))
        if rows.columns.count == training.columns.count:  # another number is refused where X is made a matrix
            rows.total(_checked_columns, training.columns, title)
        check_pair(rows.layout.labels_seen | training.layout.labels_seen, pos_label, "y and validation_data")
    except ValueError as error:
        raise ValueError(f"In validation_data: {error}") from error
    return rows


def _labels_against_rest(columns: Mapping[str, Any], is_whole: bool, classes: Set[Any], pos_label: Any) -> Array:
    check_rows(**columns)
    return np.asarray(against_rest(columns["y"], "y", classes, pos_label))


def _checked_columns(shard: Shard, expected: FeatureColumns, title: str) -> int:
    expected.check(shard.X, title)
    return len(shard.cells)
