"""Rows that enter a fit once for each class that they teach, and what that means for the learner."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

from fairkernel.arrays import Array
from fairkernel.data.features import is_sparse
from fairkernel.data.shards import InMemory, Shards
from fairkernel.learners.arguments import bare_name, for_rows
from fairkernel.learners.copies import settings_of
from fairkernel.learners.learner import Learner, Part, is_pairwise

MAX_REPEATED_VALUES = 500_000_000  # 4 GB as floats, and most learners make a copy of their own

# The settings that count rows, and the value up to which each restrains nothing.
_ROW_COUNTS = {"min_samples_leaf": 1, "min_samples_split": 2, "min_child_samples": 1, "min_data_in_leaf": 1}
_STOPS_EARLY_ABOVE = 10_000  # rows, in scikit-learn's histogram boosting with early_stopping="auto"
_INSTEAD = "Use FairPostprocessor or the default learner, which repeat no rows."


def require_repeatable(learner: Learner, part: Part) -> None:
    if is_pairwise(learner.last):
        raise TypeError(f"With several classes rows are repeated, which a precomputed kernel cannot be. {_INSTEAD}")
    n_rows = len(part.cells)
    n_values = max(part.X.nnz, n_rows) if is_sparse(part.X) else n_rows * (part.train.columns.count or 1)
    n_classes = part.train.layout.n_classes
    if n_values * n_classes > MAX_REPEATED_VALUES:
        raise ValueError(
            f"The learner gets each row once for each of {n_classes} classes, which makes {n_values * n_classes:,} "
            f"values, past the limit of {MAX_REPEATED_VALUES:,}. {_INSTEAD}"
        )


def repeated(part: Part, rows: Array) -> Part:
    """With the training rows at these positions, and the learner's per-row keywords likewise."""
    positions: Shards[Array] = InMemory(rows)
    params = for_rows(part.fit_params, positions, len(part.cells))
    return replace(part, train=part.train.take(positions), fit_params=params)


def settings_for_repeats(estimator: Any, n_rows: int, n_repeated: int) -> dict[str, Any]:
    """Changes that keep a learner as cautious as its user made it, although each row now counts several times."""
    changes: dict[str, Any] = {}
    if n_repeated <= n_rows:
        return changes
    for name, value in settings_of(estimator).items():
        if isinstance(value, Integral) and int(value) > _ROW_COUNTS.get(bare_name(name), math.inf):
            changes[name] = math.ceil(int(value) * n_repeated / n_rows)
        elif bare_name(name) == "early_stopping" and isinstance(value, str) and value == "auto":
            changes[name] = n_rows > _STOPS_EARLY_ABOVE
    return changes
