"""Assessment of rows that arrive in batches."""

from typing import Any

from fairkernel.assessment.report import Report
from fairkernel.assessment.table import Options, Table, tabulate_part
from fairkernel.core.columns import row_count
from fairkernel.core.groups import Layout
from fairkernel.core.stored import Stored


class GroupMoments(Stored):
    """Running sums per group, which `update` extends and `+` merges. Batches may hold different groups.

    `pos_label`, `cutoff` and `task` are those of `assess`. No rows are kept, so the report has every metric
    but the four that rank rows. Give each thread its own and add them up.
    """

    __module__ = "fairkernel"

    def __init__(self, *, pos_label: Any = None, cutoff: float | None = None, task: str = "classification") -> None:
        self.pos_label, self.cutoff, self.task = pos_label, cutoff, task
        self._state: dict[str, Any] | None = None  # the table as plain data, which is what a pickle may hold

    def _table(self) -> Table | None:
        if (state := self._state) is None:
            return None
        return Table(Layout(state["strata"], state["groups"]), state["sums"], state["given"], set(state["labels"]))

    def _add(self, table: Table | None, pos_label: Any) -> None:
        if table is None:
            return
        if (own := self._table()) is not None:
            if pos_label != self.pos_label:
                raise ValueError(
                    f"pos_label must be the same for every batch; got {self.pos_label!r} and then {pos_label!r}."
                )
            table = own.merged(table, pos_label)
        self.pos_label = pos_label
        self._state = {
            "strata": table.layout.strata,
            "groups": table.layout.groups,
            "sums": table.sums,
            "given": table.given,
            "labels": list(table.labels_seen),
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
        pos_label: Any = None,
    ) -> "GroupMoments":
        """Add a batch and return self. An empty batch, or one that raises, changes nothing."""
        columns = {"y_true": y_true, "y_pred": y_pred, "y_score": y_score, "sample_weight": sample_weight}
        columns |= {"sensitive_features": sensitive_features, "control_features": control_features}
        if any(row_count(value, name) for name, value in columns.items() if value is not None):
            label = self.pos_label if pos_label is None else pos_label
            self._add(tabulate_part(columns, Options(label, self.cutoff, self.task)), label)
        return self

    def __add__(self, other: "GroupMoments") -> "GroupMoments":
        if not isinstance(other, GroupMoments):
            return NotImplemented
        filled = [part for part in (self, other) if part._state is not None] or [self]
        if len({(part.cutoff, part.task) for part in filled}) > 1:
            raise ValueError("Only GroupMoments with the same cutoff and task can be added.")
        total = GroupMoments(pos_label=filled[0].pos_label, cutoff=filled[0].cutoff, task=filled[0].task)
        for part in filled:
            total._add(part._table(), part.pos_label)
        return total

    def __radd__(self, other: int) -> "GroupMoments":
        return self + GroupMoments() if other == 0 else NotImplemented  # so that sum() works

    def report(self) -> Report:
        """The report on all rows so far. Later updates do not change it."""
        if (table := self._table()) is None:
            raise ValueError("There are no rows yet: call update first.")
        return Report(table)
