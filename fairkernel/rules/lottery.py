"""A fitted model's lottery as its attributes: how many rows it decides, and what it needs of a call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.features import row_hashes
from fairkernel.fairness.constraints import Constraints
from fairkernel.rules.batches import batch_needs
from fairkernel.rules.decisions import CutoffClassifier, lot_hashes, scores_of, snapped
from fairkernel.rules.row_sample import RowSample, Sampled


def lottery_attributes(
    sample: RowSample, chances: Array, constraints: Constraints, seed: int, *, by_group: bool = False
) -> dict[str, Any]:
    """`chances` are the model's for the sample. With `by_group`, its draws depend on the group as well."""
    by_lot = np.flatnonzero((chances > 0) & (chances < 1))
    hashes = lot_hashes(sample.X, by_lot, len(chances), sample.rows.codes // 2 if by_group else None)
    return _attributes(sample.rows, chances, hashes, constraints, seed)


def _attributes(rows: Sampled, chances: Array, hashes: Array, constraints: Constraints, seed: int) -> dict[str, Any]:
    by_lot = (chances > 0) & (chances < 1)
    total = rows.weights.sum()
    return {
        "lottery_share_": float(rows.weights[by_lot].sum() / total) if total else 0.0,
        "batch_needs_": batch_needs(rows, chances, hashes, constraints, seed),
    }


class ScoredSample:
    """A sample as every fit of a pool scores it. It serves any mixture of them, and keeps none of the rows' values."""

    def __init__(self, sample: RowSample, models: Sequence[CutoffClassifier]) -> None:
        self._rows = sample.rows
        self._hashes = row_hashes(sample.X)
        self._learners = [model.learner for model in models]
        self._scores = scores_of(models, sample.X)

    def attributes(
        self, predictors: Sequence[CutoffClassifier], weights: Array, constraints: Constraints, seed: int
    ) -> dict[str, Any]:
        """As `lottery_attributes`."""
        scores = dict(zip(map(id, self._learners), self._scores, strict=True))
        chances = np.zeros(len(self._hashes))
        for predictor, weight in zip(predictors, weights, strict=True):
            own = 0.0 if predictor.learner is None else scores[id(predictor.learner)]
            chances += weight * (own > predictor.cutoff)
        chances = snapped(chances)
        return _attributes(self._rows, chances, self._hashes[(chances > 0) & (chances < 1)], constraints, seed)
