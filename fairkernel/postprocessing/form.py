"""A fitted post-processor as plain data, which is what a pickle may hold, and the rule that it stands for."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.rows import Rows
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.parity import Parity
from fairkernel.postprocessing.cell_model import CellModel, ExpectedGains
from fairkernel.rules.cutoff_classifier import LearnerScores
from fairkernel.rules.rule import GivenScores, Rule, Votes


class Form(NamedTuple):
    """The lists have an entry per fold, and none for precomputed scores."""

    estimators: list[Any]
    scorers: list[Any]
    fold_shares: Array
    cutoffs: Array
    weights: Array
    score_sign: float = 1.0
    cell_gains: Array | None = None  # (members, cells), for the rule that needs no groups
    known_cells: list[Array] | None = None
    pooled_cutoffs: Array | None = None  # (n_strata,): they serve one more slot per stratum, after all the others

    @property
    def uses_groups(self) -> bool:
        return self.cell_gains is None

    def rule(self) -> Rule:
        if self.cell_gains is None:
            n_cutoffs = self.cutoffs.shape[-1]
            cutoffs = self.cutoffs.reshape(-1, n_cutoffs)
            weights = self.weights.reshape(-1, n_cutoffs)
            if self.pooled_cutoffs is not None:
                cutoffs = np.vstack([cutoffs, np.repeat(self.pooled_cutoffs[:, None], n_cutoffs, axis=1)])
                weights = np.vstack([weights, np.tile(np.eye(1, n_cutoffs), (len(self.pooled_cutoffs), 1))])
            scores = LearnerScores(self.scorers, self.score_sign) if self.scorers else GivenScores()
            return Rule(scores, [Votes(cutoffs, share * weights) for share in self.fold_shares.tolist()])
        assert self.known_cells is not None
        models = list(map(CellModel, self.estimators, self.known_cells, self.scorers))
        members = list(zip(self.cutoffs.reshape(-1, 1, 1), self.weights.reshape(-1, 1, 1), strict=True))
        votes = [Votes(cutoff, share * weight) for share in self.fold_shares.tolist() for cutoff, weight in members]
        return Rule(ExpectedGains(models, self.cell_gains), votes)


class PostResult(NamedTuple):
    form: Form
    status: str
    means: Array  # per cell of the measured rows
    plain_means: Array  # those of the best rule without the constraint
    constraints: Constraints
    parity: Parity  # with its costs settled
    rows: Rows
    measured_on: str
