"""The last two axes of a confusion table, (true, predicted), moved from one list of labels to another."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.class_sums import each_sum
from fairkernel.assessment.sums import Sums
from fairkernel.data.columns import frozen
from fairkernel.data.vocabulary import Vocabulary

Labels = tuple[Any, ...]
Axes = tuple[Labels, Labels]  # along the true and along the predicted axis


def default_axes(vocabulary: Vocabulary) -> Axes:
    """The axes of yes and no without a `pos_label`. A negative label that no row has shown is None."""
    columns = list(vocabulary.values())  # a column that was not given borrows the other
    true, predicted = ((next(iter(labels - {1}), None), 1) for labels in (columns[0], columns[-1]))
    return true, predicted


def moved(sums: Sums, source: Axes, target: Axes) -> Sums:
    """The same sums along other axes. A label that the target lacks must have no rows."""
    to_true, to_predicted = map(_placing, source, target)
    return each_sum(lambda table: to_true.T @ table @ to_predicted, sums)


@lru_cache(maxsize=16)  # both axes, and a stream's batches, mostly make the same move
def _placing(source: Labels, target: Labels) -> Array:
    """(n_source, n_target): 1 where the two are the same label."""
    position = {label: index for index, label in enumerate(target)}
    places = np.array([position.get(label, -1) for label in source])
    return frozen((places[:, None] == np.arange(len(target))).astype(float))


def labels_with_rows(sums: Sums, classes: Sequence[Any], columns: Sequence[str]) -> Vocabulary:
    """The classes that each of these columns has on some row with weight."""
    confusion = sums["rows"].sum(axis=(0, 1))
    return {name: set(compress(classes, confusion.any(axis=1 if name == "y_true" else 0))) for name in columns}
