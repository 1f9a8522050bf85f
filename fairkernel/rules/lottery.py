"""A fitted rule's lottery: how many rows it decides, and what it needs of a call."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.data.hashing import row_hashes
from fairkernel.fairness.constraints import Constraints
from fairkernel.rules.batches import BatchNeeds, batch_needs
from fairkernel.rules.class_rule import ClassScores
from fairkernel.rules.cutoff_classifier import LearnerScores, Visit
from fairkernel.rules.draws import lot_hashes
from fairkernel.rules.lots import Lots, is_by_lot
from fairkernel.rules.row_sample import RowSample, Sampled
from fairkernel.rules.rule import Rule


class Lottery(NamedTuple):
    share: float  # of the training rows, by weight
    needs: BatchNeeds | None


class GivesChances(Protocol):
    def chances(self, X: Any, slots: Array | None = None) -> Array:
        """Of a positive decision (n,), or of each class (n, k)."""


def study_lottery(
    rule: GivesChances, sample: RowSample, constraints: Constraints, seed: int, *, by_slot: bool = False
) -> Lottery:
    """With `by_slot`, the rule's cut-offs and its draws depend on the stratum and group as well."""
    slots = frozen(sample.slots) if by_slot else None
    chances = rule.chances(sample.X, slots)
    hashes = lot_hashes(sample.X, np.flatnonzero(is_by_lot(chances)), len(chances), slots)
    return _lottery(sample.rows, chances, hashes, constraints, seed)


def _lottery(rows: Sampled, chances: Array, hashes: Array, constraints: Constraints, seed: int) -> Lottery:
    total = rows.weights.sum()
    share = float(rows.weights[is_by_lot(chances)].sum() / total) if total else 0.0
    return Lottery(share, batch_needs(rows, Lots.of(chances, hashes), constraints, seed))


class _KnownScores(NamedTuple):
    columns: list[Array]

    def visit(self, X: Any, visit: Visit) -> None:
        for position, scores in enumerate(self.columns):
            visit(position, slice(None), frozen(scores))


class ScoredSample:
    """A sample as every fit of a pool scores it. It serves any mixture of them, and keeps none of the rows' values."""

    def __init__(self, sample: RowSample, scores: LearnerScores | ClassScores, per_row: tuple[int, ...] = ()) -> None:
        """`per_row` is the shape of one row's scores."""
        self._rows = sample.rows
        self._hashes = row_hashes(sample.X)
        self._learners = [model.learner for model in scores.scorers]
        self._scores = np.empty((len(self._learners), len(self._hashes), *per_row))
        scores.visit(sample.X, lambda model, rows, own: np.copyto(self._scores[model, rows], own))

    def study(self, rule: Rule, constraints: Constraints, seed: int) -> Lottery:
        """As `study_lottery`, for a mixture of those fits."""
        assert isinstance(rule.scores, LearnerScores | ClassScores)
        by_learner = dict(zip(map(id, self._learners), self._scores, strict=True))
        known = _KnownScores([by_learner[id(scorer.learner)] for scorer in rule.scores.scorers])
        chances = replace(rule, scores=known).chances(self._hashes)
        return _lottery(self._rows, chances, self._hashes[is_by_lot(chances)], constraints, seed)
