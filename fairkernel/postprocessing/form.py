"""A fitted post-processor as plain data, which is what a pickle may hold, and the rule that it stands for."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.postprocessing.cell_model import CellModel, ExpectedGains
from fairkernel.postprocessing.score_tables import TableFormat, against_the_rest, gives_probabilities, later_table
from fairkernel.rules.cutoff_classifier import LearnerScores, Visit
from fairkernel.rules.offset_classifier import OffsetClassifier
from fairkernel.rules.rule import GivenScores, Rule, Scores, Votes


class ClassColumn(NamedTuple):
    """One class's score against the rest, from a model of several."""

    scorer: OffsetClassifier
    column: int

    def scores(self, X: Any) -> Array:
        return against_the_rest(self.scorer.scores(X), gives_probabilities(self.scorer), self.column)

    def visit(self, X: Any, visit: Visit) -> None:
        visit(0, slice(None), self.scores(X))


class Form(NamedTuple):
    """The lists have an entry per fold, and none for precomputed scores. The estimator stores each field."""

    estimators: list[Any]
    scorers: list[Any]
    fold_shares: Array
    cutoffs: Array
    weights: Array
    score_sign: float = 1.0
    cell_gains: Array | None = None  # (members, cells), for the rule that needs no groups
    known_cells: list[Array] | None = None
    pooled_cutoffs: Array | None = None  # (n_strata,): they serve one more slot per stratum, after all the others
    table_format: TableFormat | None = None  # of precomputed scores with a column for each of several classes
    score_column: int | None = None  # the positive class's, in those or in a model's scores

    @property
    def uses_groups(self) -> bool:
        return self.cell_gains is None

    @property
    def has_rows(self) -> Array:
        return np.asarray(self.weights.any(axis=2))

    @property
    def has_pooled(self) -> bool:
        return self.pooled_cutoffs is not None

    def read(self, X: Any) -> Any:
        """X as `chances` takes it."""
        if self.table_format is None or self.score_column is None:
            return X
        table = later_table(X, self.table_format)
        return against_the_rest(table, self.table_format["are_probabilities"], self.score_column)

    def chances(self, X: Any, slots: Array | None = None) -> Array:
        """(n,)."""
        return self.rule().chances(X, slots)

    def _scores(self) -> Scores:
        if not self.scorers:
            return GivenScores()
        if self.score_column is not None:
            return ClassColumn(self.scorers[0], self.score_column)
        return LearnerScores(self.scorers, self.score_sign)

    def rule(self) -> Rule:
        if self.cell_gains is None:
            n_cutoffs = self.cutoffs.shape[-1]
            cutoffs = self.cutoffs.reshape(-1, n_cutoffs)
            weights = self.weights.reshape(-1, n_cutoffs)
            if self.pooled_cutoffs is not None:
                cutoffs = np.vstack([cutoffs, np.repeat(self.pooled_cutoffs[:, None], n_cutoffs, axis=1)])
                weights = np.vstack([weights, np.tile(np.eye(1, n_cutoffs), (len(self.pooled_cutoffs), 1))])
            return Rule(self._scores(), [Votes(cutoffs, share * weights) for share in self.fold_shares.tolist()])
        assert self.known_cells is not None
        models = list(map(CellModel, self.estimators, self.known_cells, self.scorers))
        members = list(zip(self.cutoffs.reshape(-1, 1, 1), self.weights.reshape(-1, 1, 1), strict=True))
        votes = [Votes(cutoff, share * weight) for share in self.fold_shares.tolist() for cutoff, weight in members]
        return Rule(ExpectedGains(models, self.cell_gains), votes)
