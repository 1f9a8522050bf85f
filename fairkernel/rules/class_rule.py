"""A mixture of classifiers of several classes as a `Rule`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels.class_voting import add_class_votes
from fairkernel.rules.cutoff_classifier import Visit, families
from fairkernel.rules.offset_classifier import OffsetClassifier, last_step_scores
from fairkernel.rules.rule import Rule
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, row_blocks


class ClassScores(NamedTuple):
    """Each learner's scores (n, k). Pipelines that share fitted first steps run them once."""

    scorers: Sequence[OffsetClassifier]

    def visit(self, X: Any, visit: Visit) -> None:
        for positions, features in families([scorer.learner for scorer in self.scorers], X):
            for position in positions:
                visit(position, slice(None), last_step_scores(self.scorers[position], features))


class ClassVotes(NamedTuple):
    """The members that share one learner."""

    offsets: Array  # (n_members, k)
    weights: Array  # (n_members,)

    def add_to(self, chances: Array, scores: Array, slots: Array | None) -> None:
        def add_block(rows: slice) -> int:
            return add_class_votes(frozen(scores[rows]), self.offsets, self.weights, chances[rows])

        checked(-sum(map_blocks(add_block, row_blocks(len(scores)))))


def class_mixture_rule(predictors: Sequence[OffsetClassifier], weights: Array) -> Rule:
    """Each learner runs once, whatever number of members it has."""
    by_learner: dict[int, list[int]] = {}
    constants = np.zeros(len(predictors[0].offsets))
    for position, predictor in enumerate(predictors):
        if predictor.learner is None:
            constants[predictor.offsets.argmax()] += weights[position]
        else:
            by_learner.setdefault(id(predictor.learner), []).append(position)
    offsets = np.array([predictor.offsets for predictor in predictors], float)
    votes = [ClassVotes(offsets[members], weights[members]) for members in by_learner.values()]
    return Rule(ClassScores([predictors[members[0]] for members in by_learner.values()]), votes, constants)
