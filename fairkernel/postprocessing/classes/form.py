"""A fitted post-processor of several classes as plain data."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import row_count
from fairkernel.postprocessing.cell_model import CellModel
from fairkernel.postprocessing.classes.rule import CostRule
from fairkernel.postprocessing.score_tables import TableFormat, as_logits, later_table, model_logits
from fairkernel.rules.rule import snapped


class ClassForm(NamedTuple):
    """The lists have an entry per fold, and none for precomputed scores. The estimator stores each field."""

    estimators: list[Any]
    scorers: list[Any]
    fold_shares: Array
    scalings: Array  # these four are those of `CostRule`
    cost_tables: Array
    band_edges: Array
    band_shares: Array
    slots_seen: Array | None = None  # (n_strata, n_groups), for the rule that needs groups
    known_cells: list[Array] | None = None  # for the rule that needs none
    table_format: TableFormat | None = None

    @property
    def uses_groups(self) -> bool:
        return self.known_cells is None

    @property
    def has_rows(self) -> Array:
        assert self.slots_seen is not None
        return self.slots_seen

    @property
    def has_pooled(self) -> bool:
        return len(self.cost_tables) > self.has_rows.size

    def read(self, X: Any) -> Any:
        """X as `chances` takes it."""
        return X if self.table_format is None else later_table(X, self.table_format)

    def chances(self, X: Any, slots: Array | None = None) -> Array:
        """(n, k)."""
        rule = CostRule(self.scalings, self.cost_tables, self.band_edges, self.band_shares)
        parts = np.zeros(row_count(X, "X"), np.int32) if slots is None else slots.astype(np.int32, copy=False)
        if len(self.fold_shares) == 1:
            return rule.chances(self._logits(X, 0), parts)
        votes = (share * rule.chances(self._logits(X, fold), parts) for fold, share in enumerate(self.fold_shares))
        return snapped(sum(votes, np.zeros(1)))

    def _logits(self, X: Any, fold: int) -> Array:
        if self.table_format is not None:
            return as_logits(X, self.table_format["are_probabilities"])
        if self.known_cells is None:
            return model_logits(self.scorers[fold], X)
        model = CellModel(self.estimators[fold], self.known_cells[fold], self.scorers[fold])
        return as_logits(model.all_chances(X, self.cost_tables.shape[2]), are_probabilities=True)
