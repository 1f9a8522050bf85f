"""From scores to a row's chance of a positive decision, or of each class.

Every fitted classifier of ours decides by a `Rule`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import numbers, row_count
from fairkernel.kernels.voting import add_votes
from fairkernel.rules.cutoff_classifier import CutoffClassifier, LearnerScores, Visit
from fairkernel.support.errors import checked
from fairkernel.support.threads import BLOCK_ROWS, fill_blocks

GIVEN_NAME = "X (the scores)"
_CERTAIN = 1 - 1e-12  # weights that add up to 1 may miss it by rounding


class Scores(Protocol):
    """One or more scores per row."""

    def visit(self, X: Any, visit: Visit) -> None:
        """Call `visit` for each score and block of rows."""


class GivenScores:
    """X is the score itself."""

    def visit(self, X: Any, visit: Visit) -> None:
        visit(0, slice(None), numbers(X, GIVEN_NAME))


class Voter(Protocol):
    def add_to(self, chances: Array, scores: Array, slots: Array | None) -> None:
        """Add to the chances what these scores earn."""


class Votes(NamedTuple):
    """A row gets the weight of each cut-off that its score is above. Both are (slots or 1, cut-offs)."""

    cutoffs: Array
    weights: Array

    def add_to(self, chances: Array, scores: Array, slots: Array | None) -> None:
        if slots is None or len(scores) <= BLOCK_ROWS:
            checked(-add_votes(scores, slots, self.cutoffs, self.weights, chances))
            return

        def add_block(own_scores: Array, own_slots: Array, out: Array) -> int:
            return add_votes(own_scores, own_slots, self.cutoffs, self.weights, out)

        checked(-fill_blocks(add_block, scores, slots, chances))


@dataclass(slots=True)
class Rule:
    scores: Scores
    votes: Sequence[Voter]  # one for each score
    everybody: float | Array = 0.0  # the chance that every row has before any vote, or one for each class

    def chances(self, X: Any, slots: Array | None = None) -> Array:
        """`slots` are each row's stratum and group, for a rule whose cut-offs depend on them."""
        out = np.full((row_count(X, "X"), *np.shape(self.everybody)), self.everybody)

        def vote(position: int, rows: slice, scores: Array) -> None:
            self.votes[position].add_to(out[rows], scores, None if slots is None else slots[rows])

        self.scores.visit(X, vote)
        return snapped(out)


def mixture_rule(predictors: Sequence[CutoffClassifier], weights: Array) -> Rule:
    """A mixture of classifiers as a rule, in which each learner runs once whatever number of cut-offs it has."""
    scorers: dict[int, CutoffClassifier] = {}
    ballots: dict[int, list[tuple[float, float]]] = {}
    everybody = 0.0
    for predictor, weight in zip(predictors, weights.tolist(), strict=True):
        if predictor.learner is not None:
            scorers[id(predictor.learner)] = predictor
            ballots.setdefault(id(predictor.learner), []).append((predictor.cutoff, weight))
        elif predictor.cutoff < 0:
            everybody += weight
    tables = [np.array(list(zip(*ballot, strict=True))) for ballot in ballots.values()]
    votes = [Votes(table[:1], table[1:]) for table in tables]
    return Rule(LearnerScores(list(scorers.values())), votes, everybody)


def mean_probability(predictors: Sequence[CutoffClassifier], weights: Array, X: Any) -> Array:
    """The weighted mean of a mixture's probabilities, where `chances` is that of its decisions."""
    rule = mixture_rule(predictors, weights)
    assert isinstance(rule.scores, LearnerScores)
    scorers = rule.scores.scorers
    out = np.full(row_count(X, "X"), rule.everybody)

    def add(position: int, rows: slice, scores: Array) -> None:
        votes = rule.votes[position]
        assert isinstance(votes, Votes)
        out[rows] += votes.weights.sum() * scorers[position].as_probabilities(scores)

    rule.scores.visit(X, add)
    return snapped(out)


def snapped(chances: Array) -> Array:
    """In place, with the chances that are 1 but for rounding made exactly 1."""
    np.maximum(chances, chances > _CERTAIN, out=chances)
    return np.minimum(chances, 1.0, out=chances)
