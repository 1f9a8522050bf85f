"""The row arguments of `assess`, checked and reduced to a `Table`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.ordering import declared_orders
from fairkernel.assessment.scores import ScoredRows, Scores
from fairkernel.assessment.sums import (
    MAX_ENTRIES,
    WEIGHT_SUMS,
    Sums,
    as_sums,
    confusion_sums,
    count_confusions,
    regression_sums,
)
from fairkernel.assessment.table import REAL_OUTCOMES, REAL_PREDICTIONS, Table, scores_need_one_class, vocabulary_behind
from fairkernel.data.cells import Cells
from fairkernel.data.columns import MissingValueError, check_rows, frozen, numbers, row_weights
from fairkernel.data.group_columns import GroupColumns, read_group_columns
from fairkernel.data.groups import (
    NO_STRATA,
    TWO_CLASSES,
    Layout,
    combine,
    encode_features,
    encode_slots,
    read_sensitive,
    renumber,
)
from fairkernel.data.labels import Outcomes, as_positions, encode_outcomes, encode_part, raw_labels
from fairkernel.data.people import person_totals
from fairkernel.data.score_direction import warn_if_backwards
from fairkernel.data.vocabulary import (
    Vocabulary,
    means_one,
)
from fairkernel.support.arguments import choice, number

# The row arguments of `assess` by name, in the caller's own containers. A missing one is absent or None.
RowArguments = dict[str, Any]

_LABELS_PEEKED = 32  # so many rows nearly always show it if the labels are not 0/1, which saves a failed pass
_ZERO_AND_ONE = frozenset({0, 1})
# The one-pass route keeps well inside the range of weights that `row_weights` allows, and leaves the rest to it.
_LEAST_TOTAL_WEIGHT = 1e-50
_MOST_TOTAL_WEIGHT = 1e100


@dataclass(frozen=True)
class Options:
    """How the rows are read. It is the same for every batch."""

    pos_label: Any = None
    cutoff: float | None = None
    task: str = "classification"
    missing_groups: str = "error"


class Grouping(NamedTuple):
    """The group and control columns of one call."""

    sensitive: GroupColumns
    control: GroupColumns | None

    @classmethod
    def read(cls, sensitive_features: Any, control_features: Any, missing_groups: str = "error") -> "Grouping":
        control = None if control_features is None else read_group_columns(control_features, "control_features")
        return cls(read_sensitive(sensitive_features, missing_groups), control)

    def table(self, layout: Layout, sums: Sums, given: tuple[str, ...], vocabulary: Vocabulary) -> Table:
        """A table that remembers the order of these columns' categories."""
        stratum_orders = {} if self.control is None else declared_orders(self.control.columns, layout.strata)
        known = layout.compared_groups
        group_orders = declared_orders(self.sensitive.columns, known) if known else {}
        return Table(layout, sums, given, vocabulary, stratum_orders, group_orders)


def require_scored_class(outcomes: Outcomes) -> None:
    if outcomes.several:
        raise scores_need_one_class()


@dataclass
class _Labels:
    """The columns of outcomes and decisions. They are encoded once, and only if a kernel cannot read them raw."""

    columns: RowArguments
    pos_label: Any
    partial: bool

    @cached_property
    def encoded(self) -> Outcomes:
        return (encode_part if self.partial else encode_outcomes)(self.pos_label, self.columns)

    def guessed(self, *, is_weighted: bool) -> Outcomes | None:
        """The columns as they are, if they look like 0/1 or like positions. The sums then tell the vocabulary."""
        raws = [raw for name, value in self.columns.items() if (raw := raw_labels(value, name)) is not None]
        if len(raws) < len(self.columns) or not means_one(self.pos_label):
            return None
        if _ZERO_AND_ONE.issuperset(raws[0][:_LABELS_PEEKED].tolist()):
            return None if is_weighted else Outcomes(raws, {})
        n_classes = as_positions(raws) if self.pos_label is None else None
        return None if n_classes is None else Outcomes(raws, {}, tuple(range(n_classes)))


def _in_one_pass(labels: _Labels, grouping: Grouping, sample_weight: Any) -> Table | None:
    """Count the columns as they are and let the kernel check them. None if it finds anything amiss."""
    weights = None if sample_weight is None else numbers(sample_weight, "sample_weight", check=False)
    is_weighted = weights is not None
    coded = encode_features(grouping.sensitive, "sensitive_features", guess=True)
    if not len(coded.labels):  # every row's group is missing
        return None

    columns, vocabulary, several = labels.guessed(is_weighted=is_weighted) or labels.encoded
    classes = several or TWO_CLASSES
    if len(coded.labels) * len(classes) ** 2 > MAX_ENTRIES:  # the guessed sizes may be too large
        return None

    table, refused = count_confusions(columns[0], columns[-1], coded.codes, weights, len(coded.labels), len(classes))
    present = table.reshape(len(table), -1).sum(axis=1) > 0
    if refused or (weights is not None and not _has_ordinary_weights(table, len(weights))):
        return None

    given = tuple(labels.columns)
    if isinstance(coded.labels, range):  # the codes are the labels
        layout = Layout(NO_STRATA, present.nonzero()[0].tolist(), None, grouping.sensitive.names, classes)
        result = Table(layout, as_sums(table[present], layout, is_weighted=is_weighted), given, vocabulary)
    else:
        names, lookup = renumber(coded, present, "sensitive_features")
        by_group = np.zeros((len(names), *table.shape[1:]))
        np.add.at(by_group, lookup, table)
        layout = Layout(NO_STRATA, names, None, grouping.sensitive.names, classes)
        result = grouping.table(layout, as_sums(by_group, layout, is_weighted=is_weighted), given, vocabulary)
    if vocabulary or not several:
        return result
    result = result.without_absent_classes()
    return result if labels.partial else result.checked(labels.pos_label)


def _has_ordinary_weights(table: Array, n_rows: int) -> bool:
    """A row without weight could hide a missing group, and extreme weights would overflow when squared."""
    if table[..., WEIGHT_SUMS.index("rows")].sum() != n_rows:
        return False
    total = table[..., WEIGHT_SUMS.index("weight")].sum()
    return bool(_LEAST_TOTAL_WEIGHT < total < _MOST_TOTAL_WEIGHT)


def _check_task(labels: RowArguments, y_score: Any, options: Options) -> None:
    """Check that the columns given are those that the task and the cut-off need."""
    has_cutoff = options.cutoff is not None
    if choice("task", options.task, ("classification", "regression")) == "regression":
        if "y_pred" not in labels or y_score is not None or has_cutoff:
            raise ValueError('task="regression" needs y_pred, and takes neither y_score nor cutoff.')
    elif not labels and y_score is None:
        raise ValueError("There is nothing to assess: pass y_pred, y_score or y_true.")
    elif has_cutoff and (y_score is None or "y_pred" in labels):
        raise ValueError("cutoff turns y_score into decisions, so it needs y_score and no y_pred.")
    else:
        _refuse_columns_per_class(labels.get("y_pred"), y_score)


def _refuse_columns_per_class(y_pred: Any, y_score: Any) -> None:
    for name, value, advice in (
        ("y_pred", y_pred, "Pass the chosen labels, such as classes[chances.argmax(axis=1)], or use assess_many."),
        ("y_score", y_score, "Pass one class's column of scores, and that class as pos_label."),
    ):
        shape: tuple[int, ...] = getattr(value, "shape", ())
        if len(shape) == 2 and shape[1] > 1:
            raise ValueError(f"{name} must be one column; got {shape[1]}. {advice}")


def tabulate(
    columns: RowArguments, options: Options, *, partial: bool = False
) -> tuple[Table, ScoredRows | None] | None:
    """Check and reduce the row arguments of `assess`. None for a `partial` input that has no weight."""
    check_rows(**columns)
    y_score = columns.get("y_score")
    sample_weight = columns.get("sample_weight")
    grouping = Grouping.read(columns.get("sensitive_features"), columns.get("control_features"), options.missing_groups)
    named = {name: columns[name] for name in ("y_true", "y_pred") if columns.get(name) is not None}
    _check_task(named, y_score, options)
    label_columns = _Labels(named, options.pos_label, partial)
    has_ids = columns.get("row_ids") is not None

    if options.task == "classification" and y_score is None and grouping.control is None and not has_ids:
        try:
            table = _in_one_pass(label_columns, grouping, sample_weight)
        except MissingValueError:
            if options.missing_groups == "error":
                raise
            table = None
        if table is not None:
            return table, None

    weights = row_weights(sample_weight, allow_zero_total=partial)
    if partial and weights is not None and not weights.any():
        return None
    slots, layout = encode_slots(grouping.sensitive, grouping.control, weights, options.missing_groups)
    people = person_totals(columns, weights)
    if options.task == "regression":
        given = (REAL_OUTCOMES, REAL_PREDICTIONS) if "y_true" in named else (REAL_PREDICTIONS,)
        predictions = numbers(named["y_pred"], "y_pred")
        sums = regression_sums(named.get("y_true"), predictions, slots, weights, layout, people)
        kept = None if partial else ScoredRows.of_predictions(predictions, slots, weights, layout, people)
        return grouping.table(layout, sums, given, {}), kept

    encoded, vocabulary, several = label_columns.encoded
    if y_score is not None:
        require_scored_class(label_columns.encoded)
    if several:
        layout = replace(layout, classes=several)
    labels = dict(zip(named, encoded, strict=True))
    scores = None if y_score is None else Scores.read(y_score)
    if scores is not None and options.cutoff is not None:
        cutoff = scores.rounded(number("cutoff", options.cutoff))
        labels["y_pred"] = frozen((scores.values > cutoff).view(np.int8))
    # A column that was not given borrows another; the metrics that would read it are refused.
    truth = next(iter(labels.values())) if labels else frozen(np.zeros(len(slots), np.int8))
    decisions = labels.get("y_pred", truth)
    sums = confusion_sums(truth, decisions, slots, weights, layout, people)
    if scores is None:
        return grouping.table(layout, sums, tuple(labels), vocabulary), None

    # Copies, since the caller may reuse their arrays before a score metric is asked for.
    kept_weights = None if weights is None else frozen(weights.copy())
    kept_scores = Scores(frozen(scores.values.copy()), scores.precision)
    cells = Cells(combine(slots, truth, layout.n_classes), kept_weights, layout)
    if options.pos_label is not None and "y_true" in named and not partial:  # else the usual column is the right one
        warn_if_backwards(cells, scores.values, options.pos_label)
    return grouping.table(layout, sums, (*labels, "y_score"), vocabulary), ScoredRows(cells, kept_scores, people)


def tabulate_part(columns: RowArguments, options: Options) -> Table | None:
    """The table of one batch or partition, with everything summed that can be."""
    if (result := tabulate(columns, options, partial=True)) is None:
        return None
    table, rows = result
    if options.task == "classification" and rows is None and not table.vocabulary:
        table = replace(table, vocabulary=vocabulary_behind(table.sums, list(table.given), {0}, 1))
    return table if rows is None else replace(table, sums={**table.sums, "scores": rows.sums()})
