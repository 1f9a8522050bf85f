"""A regressor's score, from sums that each shard makes of its own rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fairkernel.data.columns import check_rows, numbers, row_weights
from fairkernel.data.reading import read_shards


class _Sums(NamedTuple):
    n_rows: int
    weight: float
    mean: float
    spread: float  # the summed squared distance from the shard's own mean, which loses no digits to a large one
    error: float


def r_squared(y: Any, predictions: Any, sample_weight: Any) -> float:
    """As scikit-learn's `r2_score`: NaN for one row, and for a constant `y` 1 if it is met and 0 if not."""
    columns = {"y": y, "predictions": predictions, "sample_weight": sample_weight}
    n_rows, weights, means, spreads, errors = np.array(read_shards(_sums, columns).collect()).T
    if not weights.any():
        raise ValueError("Every sample_weight is zero, which leaves no rows.")
    if n_rows.sum() < 2:
        return np.nan
    shifts = means - means[weights.argmax()]
    spread = spreads.sum() + weights @ (shifts - np.average(shifts, weights=weights)) ** 2
    return float(1 - errors.sum() / spread if spread else not errors.any())


def _sums(columns: Mapping[str, Any], is_whole: bool) -> _Sums:
    n_rows = check_rows(**columns)
    y = numbers(columns.get("y"), "y")
    weights = row_weights(columns.get("sample_weight"), allow_zero_total=True)
    weights = np.ones(n_rows) if weights is None else weights
    total = weights.sum()
    mean = weights @ y / total if total else 0.0
    errors = y - np.asarray(columns["predictions"])
    return _Sums(n_rows, total, mean, float(weights @ (y - mean) ** 2), float(weights @ errors**2))
