"""The three ways to the scores that cut-offs are chosen on: given, from a fitted model, or out of fold."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import numbers
from fairkernel.data.rows import Rows
from fairkernel.fairness.parity import Parity
from fairkernel.learners.binary import BinaryLearner, score_method
from fairkernel.learners.copies import is_fitted
from fairkernel.learners.given import given_scorer
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import Problem, checked_parity
from fairkernel.learners.validation import with_people
from fairkernel.rules.cutoff_classifier import CutoffClassifier

GIVEN = "given"


class Scored(NamedTuple):
    """The measured rows' cells and scores, and where they came from."""

    cells: Cells
    scores: Array
    scorers: list[CutoffClassifier]
    fold_shares: Array
    parity: Parity
    rows: Rows
    measured_on: str
    sign: float = 1.0


def from_given_scores(rows: Rows, parity: Parity) -> Scored:
    parity = checked_parity(parity, rows)
    rows = rows.with_features(numbers(rows.whole().X, "X (the scores)"))
    shard = with_people(rows, thorough=False).whole()
    return Scored(shard.cells, shard.X, [], np.ones(1), parity, rows, GIVEN)


def from_fitted_model(model: Any, is_prefit: bool, learner: Learner, rows: Rows, parity: Parity) -> Scored:
    binary = BinaryLearner(learner, rows, score_method(learner))
    parity = checked_parity(parity, rows, binary.class_weights)
    if not (is_prefit or is_fitted(model)):  # a calibration around a frozen model, say
        model = binary.fit_own(binary.part(rows)).learner
    scorer, sign = given_scorer(model, binary.outcomes)
    shard = with_people(rows, thorough=False).whole()
    return Scored(shard.cells, sign * scorer.scores(shard.X), [scorer], np.ones(1), parity, rows, GIVEN, sign)


def from_folds(problem: Problem) -> Scored:
    plan = problem.plan
    scorers, scores = plan.out_of_fold(problem.learner.fit_own, CutoffClassifier.scores)
    return Scored(plan.measured_cells(), scores, scorers, plan.shares, problem.parity, plan.rows, plan.measured_on)
