"""Rows reduced to sums per stratum and group. Tables add, which is how batches and partitions merge."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.ordering import Orders, declared_orders, in_declared_order, merged_orders
from fairkernel.assessment.scores import ScoredRows, Scores
from fairkernel.data.cells import Cells
from fairkernel.data.columns import check_rows, frozen, numbers, row_weights
from fairkernel.data.group_columns import GroupColumns, column_positions, read_group_columns
from fairkernel.data.groups import NO_STRATA, Layout, combine, encode_features, encode_slots, renumber
from fairkernel.data.labels import Vocabulary, check_columns, encode_columns, means_one, raw_labels
from fairkernel.kernels import cell_sums, group_counts, group_weights
from fairkernel.support.arguments import choice, number
from fairkernel.support.errors import checked
from fairkernel.support.threads import sum_blocks

# What a regression was given. They differ from a classification's, since no metric takes both.
REAL_PREDICTIONS = "real y_pred"
REAL_OUTCOMES = "real y_true"

Sums = dict[str, Array]


@dataclass(frozen=True)
class Options:
    """How the rows are read. It is the same for every batch."""

    pos_label: Any = None
    cutoff: float | None = None
    task: str = "classification"


@dataclass(frozen=True)
class Table:
    """Each array in `sums` starts with the axes (stratum, group).

    "weight", "squares", "rows" and "fractions" go on with (true, predicted); "scores" is `score_sums`'s table
    with a label axis; "errors" holds a regression's summed prediction, error, absolute and squared error.
    """

    layout: Layout
    sums: Sums
    given: tuple[str, ...]  # which of y_true, y_pred, y_score and their real-valued forms stand behind the sums
    vocabulary: Vocabulary = field(default_factory=dict)  # needed only to merge
    stratum_orders: Orders = field(default_factory=dict)
    group_orders: Orders = field(default_factory=dict)

    def merged(self, other: "Table", pos_label: Any) -> "Table":
        if self.given != other.given:
            raise ValueError(f"Batches must hold the same columns; got {self.given} and then {other.given}.")
        vocabulary = {name: labels | other.vocabulary[name] for name, labels in self.vocabulary.items()}
        check_columns(vocabulary, pos_label)
        layout = self.layout if self.layout == other.layout else self.layout.union(other.layout)
        others = other._sums_in(layout)
        sums = {name: own + others[name] for name, own in self._sums_in(layout).items()}
        stratum_columns = column_positions(other.layout.stratum_columns, layout.stratum_columns, "control_features")
        group_columns = column_positions(other.layout.group_columns, layout.group_columns, "sensitive_features")
        stratum_orders = merged_orders(self.stratum_orders, other.stratum_orders, stratum_columns)
        group_orders = merged_orders(self.group_orders, other.group_orders, group_columns)
        return Table(layout, sums, self.given, vocabulary, stratum_orders, group_orders)

    def in_declared_order(self) -> "Table":
        """The same sums, with ordered categories in their own order."""
        strata = in_declared_order(self.layout.strata, self.stratum_orders)
        groups = in_declared_order(self.layout.groups, self.group_orders)
        layout = replace(self.layout, strata=strata, groups=groups)
        return replace(self, layout=layout, sums=self._sums_in(layout))

    def _sums_in(self, layout: Layout) -> Sums:
        """Our sums in a layout that holds all of our strata and groups."""
        return {name: self.layout.spread(own, layout) for name, own in self.sums.items()}


class Grouping(NamedTuple):
    """The group and control columns of one call."""

    sensitive: GroupColumns
    control: GroupColumns | None

    @classmethod
    def read(cls, sensitive_features: Any, control_features: Any) -> "Grouping":
        control = None if control_features is None else read_group_columns(control_features, "control_features")
        return cls(read_group_columns(sensitive_features, "sensitive_features"), control)

    def table(self, layout: Layout, sums: Sums, given: tuple[str, ...], vocabulary: Vocabulary) -> Table:
        """A table that remembers the order of these columns' categories."""
        stratum_orders = {} if self.control is None else declared_orders(self.control.columns, layout.strata)
        group_orders = declared_orders(self.sensitive.columns, layout.groups)
        return Table(layout, sums, given, vocabulary, stratum_orders, group_orders)


def vocabulary_behind(sums: Sums, columns: list[str], negatives: set[Any], positive: Any) -> Vocabulary:
    """The labels that each column held, judged by which of its two classes have weight."""
    confusion = sums["weight"].sum(axis=(0, 1))
    vocabulary = {}
    for name in columns:
        has_negatives, has_positives = confusion.any(axis=1 if name == "y_true" else 0)
        vocabulary[name] = (negatives if has_negatives else set()) | ({positive} if has_positives else set())
    return vocabulary


def counted_sums(counts: Array) -> Sums:
    weight = counts.astype(float)
    return {"weight": weight, "squares": weight, "rows": weight, "fractions": np.zeros(weight.shape)}


def _count(truth: Array, decisions: Array, codes: Array, weights: Array | None, size: int) -> tuple[Array, int]:
    if weights is None:
        return sum_blocks(group_counts, (truth, decisions, codes), shape=(size, 2, 2), dtype=np.int64)
    return sum_blocks(group_weights, (truth, decisions, codes, weights), shape=(size, 2, 2, 4))


def _as_sums(table: Array, layout: Layout) -> Sums:
    table = table.reshape(*layout.shape, *table.shape[1:])
    if table.ndim == 4:
        return counted_sums(table)
    return {name: table[..., at] for at, name in enumerate(("weight", "squares", "rows", "fractions"))}


def confusion_sums(truth: Array, decisions: Array, slots: Array, weights: Array | None, layout: Layout) -> Sums:
    table, refused = _count(truth, decisions, slots, weights, len(layout.strata) * len(layout.groups))
    checked(-refused)
    return _as_sums(table, layout)


def _in_one_pass(labels: dict[str, Any], grouping: Grouping, sample_weight: Any, pos_label: Any) -> Table | None:
    """Count the columns as they are and let the kernel check them. None if it finds anything amiss."""
    weights = None if sample_weight is None else numbers(sample_weight, "sample_weight", check=False)
    coded = encode_features(grouping.sensitive, "sensitive_features", guess=True)
    vocabulary: Vocabulary = {}  # stays empty for plain 0/1, whose sums tell it
    hoped = [raw for name, value in labels.items() if (raw := raw_labels(value, name)) is not None]
    if weights is not None or len(hoped) < len(labels) or not means_one(pos_label) or -1 in hoped[0][:32].tolist():
        hoped, vocabulary = encode_columns(pos_label, labels)
    table, refused = _count(hoped[0], hoped[-1], coded.codes, weights, len(coded.labels))
    present = table.reshape(len(table), -1).sum(axis=1) > 0
    # A row without weight could hide a missing group, and extreme weights would overflow when squared.
    if refused or (
        weights is not None and not (table[..., 2].sum() == len(weights) and 1e-50 < table[..., 0].sum() < 1e100)
    ):
        return None
    if isinstance(coded.labels, range):
        layout = Layout(NO_STRATA, present.nonzero()[0].tolist(), None, grouping.sensitive.names)
        return Table(layout, _as_sums(table[present], layout), tuple(labels), vocabulary)
    names, lookup = renumber(coded, present, "sensitive_features")
    by_group = np.zeros((len(names), *table.shape[1:]))
    np.add.at(by_group, lookup, table)
    layout = Layout(NO_STRATA, names, None, grouping.sensitive.names)
    return grouping.table(layout, _as_sums(by_group, layout), tuple(labels), vocabulary)


def _regression_sums(y_true: Any, y_pred: Any, slots: Array, weights: Array | None, layout: Layout) -> Sums:
    predictions = numbers(y_pred, "y_pred")
    # Without outcomes the errors are zero; the metrics that would read them are refused.
    errors = np.zeros(len(slots)) if y_true is None else predictions - numbers(y_true, "y_true")
    nothing = frozen(np.zeros(len(slots), np.int8))
    sums = confusion_sums(nothing, nothing, slots, weights, layout)
    columns = [
        sum_blocks(cell_sums, (slots, frozen(values), weights), shape=(sums["weight"].size // 4,))[0]
        for values in (predictions, errors, np.abs(errors), errors**2)
    ]
    sums["errors"] = np.stack(columns, axis=-1).reshape(*layout.shape, 4)
    return sums


def tabulate(
    columns: dict[str, Any], options: Options, *, partial: bool = False
) -> tuple[Table, ScoredRows | None] | None:
    """Check and reduce the row arguments of `assess`. None for a `partial` input that has no weight."""
    check_rows(**columns)
    y_true, y_pred, y_score, groups, strata, weights = map(
        columns.get, ("y_true", "y_pred", "y_score", "sensitive_features", "control_features", "sample_weight")
    )
    grouping = Grouping.read(groups, strata)
    named = {name: value for name, value in (("y_true", y_true), ("y_pred", y_pred)) if value is not None}
    if choice("task", options.task, ("classification", "regression")) == "regression":
        if y_pred is None or y_score is not None or options.cutoff is not None:
            raise ValueError('task="regression" needs y_pred, and takes neither y_score nor cutoff.')
    elif y_pred is None and y_score is None and y_true is None:
        raise ValueError("There is nothing to assess: pass y_pred, y_score or y_true.")
    elif options.cutoff is not None and (y_score is None or y_pred is not None):
        raise ValueError("cutoff turns y_score into decisions, so it needs y_score and no y_pred.")
    elif y_score is None and strata is None and (table := _in_one_pass(named, grouping, weights, options.pos_label)):
        return table, None

    weights = row_weights(weights, allow_zero_total=partial)
    if partial and weights is not None and not weights.any():
        return None
    slots, layout = encode_slots(grouping.sensitive, grouping.control, weights)
    if options.task == "regression":
        given = (REAL_PREDICTIONS,) if y_true is None else (REAL_OUTCOMES, REAL_PREDICTIONS)
        return grouping.table(layout, _regression_sums(y_true, y_pred, slots, weights, layout), given, {}), None
    encoded, vocabulary = encode_columns(options.pos_label, named)
    labels = dict(zip(named, encoded, strict=True))
    scores = None if y_score is None else Scores.read(y_score)
    if scores is not None and options.cutoff is not None:
        cutoff = scores.rounded(number("cutoff", options.cutoff))
        labels["y_pred"] = frozen((scores.values > cutoff).view(np.int8))
    # A column that was not given borrows another; the metrics that would read it are refused.
    truth = next(iter(labels.values())) if labels else frozen(np.zeros(len(slots), np.int8))
    sums = confusion_sums(truth, labels.get("y_pred", truth), slots, weights, layout)
    if scores is None:
        return grouping.table(layout, sums, tuple(labels), vocabulary), None
    # Copies, since the caller may reuse their arrays before a score metric is asked for.
    cells = Cells(combine(slots, truth, 2), None if weights is None else frozen(weights.copy()), layout)
    rows = ScoredRows(cells, Scores(frozen(scores.values.copy()), scores.precision))
    return grouping.table(layout, sums, (*labels, "y_score"), vocabulary), rows


def tabulate_part(columns: dict[str, Any], options: Options) -> Table | None:
    """The table of one batch or partition, with everything summed that can be."""
    if (result := tabulate(columns, options, partial=True)) is None:
        return None
    table, rows = result
    if options.task == "classification" and rows is None and not table.vocabulary:
        table = replace(table, vocabulary=vocabulary_behind(table.sums, list(table.given), {0}, 1))
    return table if rows is None else replace(table, sums={**table.sums, "scores": rows.sums()})
