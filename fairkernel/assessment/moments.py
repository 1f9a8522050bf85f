"""Assessment of rows that arrive in batches."""

from typing import Any, NotRequired, TypedDict

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.measurements import checked_share
from fairkernel.assessment.ordering import Orders
from fairkernel.assessment.report import Report
from fairkernel.assessment.subtracting import without
from fairkernel.assessment.sums import Sums
from fairkernel.assessment.table import REAL_OUTCOMES, REAL_PREDICTIONS, Table, vocabulary_behind
from fairkernel.assessment.tabulating import Options, tabulate_part
from fairkernel.data.columns import row_count
from fairkernel.data.group_columns import Names
from fairkernel.data.groups import MISSING_GROUPS, TWO_CLASSES, Layout
from fairkernel.data.hashing import row_hashes
from fairkernel.data.values import plain_labels
from fairkernel.data.vocabulary import positive_label
from fairkernel.support.arguments import choice
from fairkernel.support.errors import warn
from fairkernel.support.stored import Stored

# The ids with the lowest hashes are a sample of the people. So many nearly always show it if one in 200 comes again.
_WATCHED_IDS = 1000
_NO_IDS = np.empty(0, np.uint64)


class _StoredTable(TypedDict):
    """A `Table` as plain data, which is what a pickle may hold."""

    strata: list[Any]
    groups: list[Any]
    sums: Sums
    given: tuple[str, ...]
    labels: dict[str, list[Any]]
    stratum_columns: Names
    group_columns: Names
    stratum_orders: Orders
    group_orders: Orders
    peaks: NotRequired[Sums]
    classes: NotRequired[tuple[Any, ...]]
    watched_ids: NotRequired[Array]


class GroupMoments(Stored):
    """Running sums per group, which `update` extends, `+` merges and `-` takes rows out of.

    Batches may hold different groups and classes, so `report` makes the checks that need all labels. No rows are
    kept, so the report has every metric but those that rank rows. Give each thread its own and add them up.

    Parameters
    ----------
    pos_label : object, optional
        The positive label. Two labels other than 0/1, -1/1 and booleans need it. Of more, it stands against the rest.
    cutoff : float, optional
        Makes the decisions `y_score > cutoff`.
    task : str
        "classification", or "regression" for real-valued `y_pred` and `y_true`.
    missing_groups : str
        "error", or "unknown" to count the rows without a group as the last group, None, which is compared with nobody.
    min_share : float
        A group with less than this share of all rows, by weight, is shown and compared with nobody.
    """

    __module__ = "fairkernel"

    # What a pickle from before these settings gets.
    missing_groups: str = "error"
    min_share: float = 0.0

    def __init__(
        self,
        *,
        pos_label: Any = None,
        cutoff: float | None = None,
        task: str = "classification",
        missing_groups: str = "error",
        min_share: float = 0.0,
    ) -> None:
        self.pos_label = pos_label
        self.cutoff = cutoff
        self.task = task
        self.missing_groups = choice("missing_groups", missing_groups, MISSING_GROUPS)
        self.min_share = checked_share(min_share)
        self._state: _StoredTable | None = None

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if version > 1 or state["_state"] is None:
            return state
        return {**state, "_state": _from_format_1(state["_state"], state["pos_label"], state["cutoff"])}

    def _table(self) -> Table | None:
        if (state := self._state) is None:
            return None
        columns = state["stratum_columns"], state["group_columns"]
        layout = Layout(state["strata"], state["groups"], *columns, state.get("classes", TWO_CLASSES))
        vocabulary = {name: set(labels) for name, labels in state["labels"].items()}
        orders = state["stratum_orders"], state["group_orders"]
        return Table(layout, state["sums"], state["given"], vocabulary, *orders, state.get("peaks", {}))

    def _require_label(self, pos_label: Any) -> None:
        if pos_label != self.pos_label:
            raise ValueError(
                f"pos_label must be the same for every batch; got {self.pos_label!r} and then {pos_label!r}."
            )

    def _watched_ids(self) -> Array:
        return _NO_IDS if self._state is None else self._state.get("watched_ids", _NO_IDS)

    def _watching(self, hashes: Array) -> Array:
        """The ids to watch once these have been added."""
        own = self._watched_ids()
        if not len(hashes):
            return own
        lowest = np.unique(hashes)[:_WATCHED_IDS]
        if np.isin(lowest, own).any():
            warn(
                "Some row_ids are in several batches, and count as another person in each, so intervals are too "
                "narrow. Keep each person's rows in one batch, or pass all rows to assess, which also takes Dask."
            )
        return np.union1d(own, lowest)[:_WATCHED_IDS]

    def _add(self, table: Table | None, pos_label: Any, id_hashes: Array) -> None:
        if table is None:
            return
        if (own := self._table()) is not None:
            self._require_label(pos_label)
            table = own.merged(table, pos_label)
        watched_ids = self._watching(id_hashes)
        self.pos_label = pos_label
        self._state = {
            "strata": table.layout.strata,
            "groups": table.layout.groups,
            "sums": table.sums,
            "given": table.given,
            "labels": {name: list(labels) for name, labels in table.vocabulary.items()},
            "stratum_columns": table.layout.stratum_columns,
            "group_columns": table.layout.group_columns,
            "stratum_orders": table.stratum_orders,
            "group_orders": table.group_orders,
            "peaks": table.peaks,
            "classes": table.layout.classes,
            "watched_ids": watched_ids,
        }

    def update(
        self,
        y_true: Any = None,
        y_pred: Any = None,
        *,
        sensitive_features: Any,
        y_score: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
        row_ids: Any = None,
        pos_label: Any = None,
    ) -> "GroupMoments":
        """Add a batch. An empty batch, or one that raises, changes nothing.

        Parameters
        ----------
        y_true, y_pred, y_score, sample_weight : array-like of shape (n_rows,), optional
            As in `assess`. Every batch must give the same ones of the first three.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
            Each row's group. Several columns give their intersections.
        control_features : array-like of shape (n_rows,) or (n_rows, n_columns), optional
            The strata within which groups are compared.
        row_ids : array-like of shape (n_rows,) or (n_rows, n_columns), optional
            As in `assess`, for every batch or for none. A person's rows count as one only within a batch, so ids that
            are seen to come again give a warning.
        pos_label : object, optional
            Takes the place of the constructor's. It must be the same for every batch.

        Returns
        -------
        GroupMoments
            Itself.
        """
        columns = {
            "y_true": y_true,
            "y_pred": y_pred,
            "y_score": y_score,
            "sample_weight": sample_weight,
            "sensitive_features": sensitive_features,
            "control_features": control_features,
            "row_ids": row_ids,
        }
        if any(row_count(value, name) for name, value in columns.items() if value is not None):
            label = self.pos_label if pos_label is None else pos_label
            table = tabulate_part(columns, Options(label, self.cutoff, self.task, self.missing_groups))
            self._add(table, label, _NO_IDS if row_ids is None else row_hashes(row_ids))
        return self

    def __add__(self, other: "GroupMoments") -> "GroupMoments":
        if not isinstance(other, GroupMoments):
            return NotImplemented
        total = self._empty_like(other, "added")
        for part in (self, other):
            total._add(part._table(), part.pos_label, part._watched_ids())
        return total

    def __sub__(self, other: "GroupMoments") -> "GroupMoments":
        if not isinstance(other, GroupMoments):
            return NotImplemented
        rest = self._empty_like(other, "subtracted")
        table = self._table()
        if (part := other._table()) is not None:
            if table is None:
                raise ValueError("Only rows that were added can be subtracted, and there are none.")
            self._require_label(other.pos_label)
            table = without(table, part, self.pos_label)
        rest._add(table, self.pos_label, np.setdiff1d(self._watched_ids(), other._watched_ids()))
        return rest

    def _empty_like(self, other: "GroupMoments", verb: str) -> "GroupMoments":
        """No rows, and the settings of both. One that has no rows need not agree on how rows are read."""
        both = (self, other)
        filled = [part for part in both if part._state is not None] or [self]
        if len({(part.cutoff, part.task) for part in filled}) > 1:
            raise ValueError(f"Only GroupMoments with the same cutoff and task can be {verb}.")
        # These two do not change the sums, so a part that left them at their defaults takes the other's.
        shares = {part.min_share for part in both} - {0.0}
        if len(shares) > 1:
            raise ValueError(f"GroupMoments with different min_share cannot be {verb}; got {sorted(shares)}.")
        return GroupMoments(
            pos_label=filled[0].pos_label,
            cutoff=filled[0].cutoff,
            task=filled[0].task,
            missing_groups="unknown" if any(part.missing_groups == "unknown" for part in both) else "error",
            min_share=max(shares, default=0.0),
        )

    def __radd__(self, other: int) -> "GroupMoments":
        return self + GroupMoments() if other == 0 else NotImplemented  # so that sum() works

    def report(self) -> Report:
        """Report on all rows so far.

        Returns
        -------
        Report
            Later updates do not change it.
        """
        if (table := self._table()) is None:
            raise ValueError("There are no rows yet: call update first.")
        return Report(table.checked(self.pos_label), min_share=self.min_share)


def _from_format_1(table: dict[str, Any], pos_label: Any, cutoff: float | None) -> dict[str, Any]:
    """Format 1 kept no column names or orders, and one list of labels for all columns, empty for plain 0/1."""
    given = (REAL_OUTCOMES, REAL_PREDICTIONS) if table["given"] == ("regression",) else table["given"]
    columns = [name for name in given if name == "y_true" or (name == "y_pred" and cutoff is None)]
    positive = positive_label(pos_label)
    negatives = set(table["labels"]) - {positive} if table["labels"] else {0}
    if len(negatives) > 1:  # -1 and 0, and nothing tells which column held which
        negatives = set()
    vocabulary = vocabulary_behind(table["sums"], columns, negatives, positive)
    return {
        **table,
        "strata": plain_labels(table["strata"]),
        "groups": plain_labels(table["groups"]),
        "given": given,
        "labels": {name: list(labels) for name, labels in vocabulary.items()},
        "stratum_columns": None,
        "group_columns": None,
        "stratum_orders": {},
        "group_orders": {},
    }
