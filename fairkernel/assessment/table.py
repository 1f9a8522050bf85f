"""Rows reduced to sums per stratum and group. Tables add, which is how batches and partitions merge."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.arguments import choice, number
from fairkernel.core.cells import Cells
from fairkernel.core.columns import check_rows, frozen, numbers, row_weights
from fairkernel.core.errors import checked
from fairkernel.core.groups import NO_STRATA, Layout, combine, encode_features, encode_slots, renumber
from fairkernel.core.labels import check_vocabulary, encode_labels, means_one, raw_labels
from fairkernel.core.threads import sum_blocks
from fairkernel.kernels import cell_sums, group_counts, group_weights, score_sums

CALIBRATION_BINS = 10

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
    given: tuple[str, ...]  # which of y_true, y_pred, y_score and regression stand behind the sums
    labels_seen: set[Any]

    def merged(self, other: "Table", pos_label: Any) -> "Table":
        if self.given != other.given:
            raise ValueError(f"Batches must hold the same columns; got {self.given} and then {other.given}.")
        seen = self.labels_seen | other.labels_seen
        if seen:  # a batch of plain 0/1 records no labels, but must agree with the others too
            plain = set() if self.labels_seen and other.labels_seen else {0, 1}
            check_vocabulary(seen | plain, pos_label, "the batches")
        if self.layout == other.layout:
            return Table(
                self.layout, {name: own + other.sums[name] for name, own in self.sums.items()}, self.given, seen
            )
        layout, sums = self.layout.union(other.layout), {}
        places = [np.unravel_index(table.layout.slots_in(layout), layout.shape) for table in (self, other)]
        for name, own in self.sums.items():
            sums[name] = np.zeros(layout.shape + own.shape[2:])
            for place, table in zip(places, (self, other), strict=True):
                sums[name][place] += table.sums[name].reshape(-1, *own.shape[2:])
        return Table(layout, sums, self.given, seen)


@dataclass(frozen=True)
class ScoredRows:
    """What the metrics of scores are computed from, when they are asked for."""

    cells: Cells
    scores: Array

    def sums(self) -> Array:
        shape = self.cells.size, CALIBRATION_BINS + 1, 4
        table, _ = sum_blocks(score_sums, (self.cells.codes, self.scores, self.cells.weights), shape=shape)
        return table.reshape(*self.cells.shape, *shape[1:])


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


def _in_one_pass(labels: dict[str, Any], groups: Any, sample_weight: Any, pos_label: Any) -> Table | None:
    """Count the columns as they are and let the kernel check them. None if it finds anything amiss."""
    weights = None if sample_weight is None else numbers(sample_weight, "sample_weight", check=False)
    coded, seen = encode_features(groups, "sensitive_features", guess=True), set[Any]()
    hoped = [raw for name, value in labels.items() if (raw := raw_labels(value, name)) is not None]
    if weights is not None or len(hoped) < len(labels) or not means_one(pos_label) or -1 in hoped[0][:32].tolist():
        hoped, seen = encode_labels(pos_label, **labels)
    table, refused = _count(hoped[0], hoped[-1], coded.codes, weights, len(coded.labels))
    present = table.reshape(len(table), -1).sum(axis=1) > 0
    # A row without weight could hide a missing group, and extreme weights would overflow when squared.
    if refused or (
        weights is not None and not (table[..., 2].sum() == len(weights) and 1e-50 < table[..., 0].sum() < 1e100)
    ):
        return None
    if isinstance(coded.labels, range):
        names, table = present.nonzero()[0].tolist(), table[present]
    else:
        names, lookup = renumber(coded, present, "sensitive_features")
        table, by_code = np.zeros((len(names), *table.shape[1:])), table
        np.add.at(table, lookup, by_code)
    layout = Layout(NO_STRATA, names)
    return Table(layout, _as_sums(table, layout), tuple(labels), seen)


def _regression_table(y_true: Any, y_pred: Any, slots: Array, weights: Array | None, layout: Layout) -> Table:
    predictions = numbers(y_pred, "y_pred")
    errors, nothing = predictions - numbers(y_true, "y_true"), frozen(np.zeros(len(slots), np.int8))
    sums = confusion_sums(nothing, nothing, slots, weights, layout)
    columns = [
        sum_blocks(cell_sums, (slots, frozen(values), weights), shape=(sums["weight"].size // 4,))[0]
        for values in (predictions, errors, np.abs(errors), errors**2)
    ]
    sums["errors"] = np.stack(columns, axis=-1).reshape(*layout.shape, 4)
    return Table(layout, sums, ("regression",), set())


def tabulate(
    columns: dict[str, Any], options: Options, *, partial: bool = False
) -> tuple[Table, ScoredRows | None] | None:
    """Check and reduce the row arguments of `assess`. None for a `partial` input that has no weight."""
    check_rows(**columns)
    y_true, y_pred, y_score, groups, strata, weights = map(
        columns.get, ("y_true", "y_pred", "y_score", "sensitive_features", "control_features", "sample_weight")
    )
    named = {name: value for name, value in (("y_true", y_true), ("y_pred", y_pred)) if value is not None}
    if choice("task", options.task, ("classification", "regression")) == "regression":
        if y_true is None or y_pred is None or y_score is not None or options.cutoff is not None:
            raise ValueError('task="regression" takes y_true and y_pred, and neither y_score nor cutoff.')
    elif y_pred is None and y_score is None and y_true is None:
        raise ValueError("There is nothing to assess: pass y_pred, y_score or y_true.")
    elif options.cutoff is not None and (y_score is None or y_pred is not None):
        raise ValueError("cutoff turns y_score into decisions, so it needs y_score and no y_pred.")
    elif y_score is None and strata is None and (table := _in_one_pass(named, groups, weights, options.pos_label)):
        return table, None

    weights = row_weights(weights, allow_zero_total=partial)
    if partial and weights is not None and not weights.any():
        return None
    slots, layout = encode_slots(groups, strata, weights)
    if options.task == "regression":
        return _regression_table(y_true, y_pred, slots, weights, layout), None
    encoded, seen = encode_labels(options.pos_label, **named)
    labels = dict(zip(named, encoded, strict=True))
    scores = None if y_score is None else numbers(y_score, "y_score")
    if scores is not None and options.cutoff is not None:
        labels["y_pred"] = frozen((scores > number("cutoff", options.cutoff)).view(np.int8))
    # A column that was not given borrows another; the metrics that would read it are refused.
    truth = next(iter(labels.values())) if labels else frozen(np.zeros(len(slots), np.int8))
    table = Table(
        layout, confusion_sums(truth, labels.get("y_pred", truth), slots, weights, layout), tuple(labels), seen
    )
    if scores is None:
        return table, None
    # Copies, since the caller may reuse their arrays before a score metric is asked for.
    cells = Cells(combine(slots, truth, 2), None if weights is None else frozen(weights.copy()), layout, seen)
    return replace(table, given=(*labels, "y_score")), ScoredRows(cells, frozen(scores.copy()))


def tabulate_part(columns: dict[str, Any], options: Options) -> Table | None:
    """The table of one batch or partition, with everything summed that can be."""
    if (result := tabulate(columns, options, partial=True)) is None:
        return None
    table, rows = result
    return table if rows is None else replace(table, sums={**table.sums, "scores": rows.sums()})
