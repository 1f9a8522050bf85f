"""New rows' strata and groups, as the slots that a fitted post-processor has a rule for."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import check_rows, frozen
from fairkernel.data.groups import NO_STRATA, UNKNOWN, Layout, encode_slots
from fairkernel.data.scored import ScoredRows, ScoredShard
from fairkernel.support.errors import listing
from fairkernel.support.lookup import looked_up


def without_groups(rows: ScoredRows) -> ScoredRows:
    """The same rows with one pooled slot for each stratum."""
    return ScoredRows.of(rows.shards.map(_pooled))


def _pooled(shard: ScoredShard) -> ScoredShard:
    cells = shard.cells
    layout = cells.layout
    codes = cells.slots // len(layout.groups) * layout.n_classes + cells.labels
    pooled = Layout(layout.strata, [UNKNOWN], classes=layout.classes)
    return ScoredShard(Cells(frozen(codes.astype(np.int32)), cells.weights, pooled), shard.scores)


class KnownSlots(NamedTuple):
    layout: Layout
    has_rows: Array  # (n_strata, n_groups)
    has_pooled: bool  # one more slot per stratum, after all the others, serves rows without a group
    missing_groups: str

    def of_rows(self, X: Any, sensitive_features: Any, control_features: Any) -> Array:
        """(n,) integers of any width."""
        check_rows(X=X, sensitive_features=sensitive_features, control_features=control_features)
        if (control_features is None) != (self.layout.strata == NO_STRATA):
            raise ValueError("control_features must be given to predict if, and only if, it was given to fit.")
        own, layout = encode_slots(sensitive_features, control_features, None, self.missing_groups)
        lookup = layout.slots_in(self.layout)
        is_known = (lookup >= 0) & self.has_rows.ravel()[lookup]
        if self.has_pooled and layout.groups[-1] is UNKNOWN:
            pooled = self._pooled_slots(layout)
            lookup = np.where(is_known, lookup, pooled)
            is_known |= pooled >= 0
        if not is_known.all() and (unknown := np.intersect1d(np.flatnonzero(~is_known), own).tolist()):
            names = [layout.describe(*divmod(slot, len(layout.groups))) for slot in unknown]
            raise ValueError(f"There is no cut-off for {listing(names)}, which fit did not see.")
        is_as_fitted = np.array_equal(lookup, np.arange(len(lookup)))
        return own if is_as_fitted else looked_up(lookup.astype(np.int32), own)

    def _pooled_slots(self, layout: Layout) -> Array:
        """For each slot of `layout`, the pooled slot that may stand in for it, or -1."""
        strata = layout.slots_in(Layout(self.layout.strata, [UNKNOWN], self.layout.stratum_columns))
        has_rows = self.has_rows[strata].any(axis=1)
        return np.where((strata >= 0) & has_rows, self.has_rows.size + strata, -1)
