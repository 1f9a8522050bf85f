"""The calls that assess rows in memory or in Dask partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.measurements import checked_share
from fairkernel.assessment.report import Report
from fairkernel.assessment.scores import ScoredRows, Scores
from fairkernel.assessment.sums import Sums, confusion_sums, counted_sums, person_weights
from fairkernel.assessment.table import Table
from fairkernel.assessment.tabulating import (
    Grouping,
    Options,
    RowArguments,
    require_scored_class,
    tabulate,
    tabulate_part,
)
from fairkernel.data.cells import Cells
from fairkernel.data.columns import check_rows, column_names, frozen, is_frame, numbers, row_weights, split_columns
from fairkernel.data.groups import combine, encode_slots
from fairkernel.data.labels import encode_outcomes
from fairkernel.data.people import person_totals
from fairkernel.data.reading import read_shards
from fairkernel.data.score_direction import warn_if_backwards
from fairkernel.data.shards import Shards
from fairkernel.data.spans import read_with_people
from fairkernel.data.vocabulary import all_labels

_MOST_TABLES = 5_000_000  # confusion matrices in one call; with weights they take 640 MB


def assess(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    sample_weight: Any = None,
    control_features: Any = None,
    row_ids: Any = None,
    pos_label: Any = None,
    cutoff: float | None = None,
    task: str = "classification",
    missing_groups: str = "error",
    min_share: float = 0.0,
) -> Report:
    """Measure decisions, scores or both in each group.

    The row arguments may be Dask collections with the same partitions.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,), optional
        The outcomes, or None if they are unknown.
    y_pred : array-like of shape (n_rows,), optional
        The decisions. More than two labels are classes, 128 at most, and give the report an axis of `classes`.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        Each row's group. Several columns give their intersections.
    y_score : array-like of shape (n_rows,), optional
        Scores, higher for the positive label.
    sample_weight : array-like of shape (n_rows,), optional
        Weights, none negative.
    control_features : array-like of shape (n_rows,) or (n_rows, n_columns), optional
        The strata within which groups are compared.
    row_ids : array-like of shape (n_rows,) or (n_rows, n_columns), optional
        Who each row is about. Intervals and tests count the rows of one id as one observation, as a fit's do.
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

    Returns
    -------
    Report
        The metrics of each group, and the gaps between them.
    """
    columns = {
        "y_true": y_true,
        "y_pred": y_pred,
        "y_score": y_score,
        "sensitive_features": sensitive_features,
        "control_features": control_features,
        "sample_weight": sample_weight,
        "row_ids": row_ids,
    }
    min_share = checked_share(min_share)
    options = Options(pos_label, cutoff, task, missing_groups)
    tables, scored, are_whole = zip(*read_with_people(_tabulate_shard, columns, options).collect(), strict=True)
    table = tables[0] if are_whole[0] else _total(tables, pos_label).checked(pos_label)
    report = Report(table, scored[0], min_share=min_share)
    if y_score is not None and not are_whole[0]:
        report._read_again = partial(_read_scored, columns, options)
    return report


def _read_scored(columns: RowArguments, options: Options) -> Shards[ScoredRows]:
    return read_with_people(_scored_part, columns, options).repeatable()


def _scored_part(columns: RowArguments, is_whole: bool, options: Options) -> ScoredRows | None:
    measured = tabulate(columns, options, partial=True)
    return None if measured is None else measured[1]


def assess_among(classes: Sequence[Any], **columns: Any) -> Report:
    """Assess the decisions of a model of several classes, on rows that may show only some of them."""
    table = _total(read_shards(_tabulate_any_classes, columns).collect(), None)
    if all_labels(table.vocabulary) <= set(classes):
        return Report(table.among(tuple(sorted(classes))))
    return Report(table.checked(None))


def _total(tables: Sequence[Table], pos_label: Any) -> Table:
    return reduce(lambda total, part: total.merged(part, pos_label), tables)


def _tabulate_any_classes(columns: Any, is_whole: bool) -> Table | None:
    if is_whole:
        row_weights(columns.get("sample_weight"))  # a part may have no weight, but the whole must
    return tabulate_part(columns, Options())


def _tabulate_shard(columns: Any, is_whole: bool, options: Options) -> tuple[Table, ScoredRows | None, bool] | None:
    """Only rows that are all in one place can be kept for the metrics that rank them."""
    measured = tabulate(columns, options) if is_whole else (tabulate_part(columns, options), None)
    if measured is None or measured[0] is None:
        return None
    return measured[0], measured[1], is_whole


def assess_many(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    cutoffs: Sequence[float] | None = None,
    sample_weight: Any = None,
    control_features: Any = None,
    row_ids: Any = None,
    pos_label: Any = None,
    missing_groups: str = "error",
    min_share: float = 0.0,
) -> dict[Any, Report]:
    """One report per column of `y_pred` (a dict, frame or 2-D array), or per cut-off on `y_score`.

    The groups are read once, and all cut-offs take one pass. The reports hold the metrics of decisions.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,), optional
        The outcomes, or None if they are unknown.
    y_pred : dict, frame or array of shape (n_rows, n_models), optional
        One column of decisions per model.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        Each row's group. Several columns give their intersections.
    y_score : array-like of shape (n_rows,), optional
        Scores to cut, in place of `y_pred`.
    cutoffs : sequence of float, optional
        Each makes the decisions `y_score > cutoff`.
    sample_weight : array-like of shape (n_rows,), optional
        Weights, none negative.
    control_features : array-like of shape (n_rows,) or (n_rows, n_columns), optional
        The strata within which groups are compared.
    row_ids : array-like of shape (n_rows,) or (n_rows, n_columns), optional
        Who each row is about. Intervals and tests count the rows of one id as one observation, as a fit's do.
    pos_label : object, optional
        The positive label. Two labels other than 0/1, -1/1 and booleans need it. Of more, it stands against the rest.
    missing_groups : str
        "error", or "unknown" to count the rows without a group as the last group, None, which is compared with nobody.
    min_share : float
        A group with less than this share of all rows, by weight, is shown and compared with nobody.

    Returns
    -------
    dict
        A `Report` for each column's name or position, or for each cut-off.
    """
    if (y_pred is None) == (y_score is None) or (y_score is None) != (cutoffs is None):
        raise ValueError("Pass either y_pred with several columns, or y_score with cutoffs.")
    n_rows = check_rows(
        y_true=y_true,
        y_pred=y_pred,
        y_score=y_score,
        sensitive_features=sensitive_features,
        control_features=control_features,
        sample_weight=sample_weight,
        row_ids=row_ids,
    )
    weights = row_weights(sample_weight)
    people = person_totals({"row_ids": row_ids}, weights)
    grouping = Grouping.read(sensitive_features, control_features, missing_groups)
    slots, layout = encode_slots(grouping.sensitive, grouping.control, weights, missing_groups)
    named: RowArguments = {} if y_true is None else {"y_true": y_true}
    given = (*named, "y_pred")
    columns = [] if y_pred is None else split_columns(y_pred, "y_pred")
    predictions = {f"y_pred column {position}": column for position, column in enumerate(columns)}
    outcomes = encode_outcomes(pos_label, named | predictions)
    encoded = outcomes.codes
    if outcomes.several:
        layout = replace(layout, classes=outcomes.several)
    truth = encoded.pop(0) if named else frozen(np.zeros(n_rows, np.int8))
    if y_pred is not None:
        keys = _column_keys(y_pred, len(columns))
        tables = {
            key: confusion_sums(truth, decisions, slots, weights, layout, people)
            for key, decisions in zip(keys, encoded, strict=True)
        }
    else:
        require_scored_class(outcomes)
        check_rows(cutoffs=cutoffs)
        wanted = numbers(cutoffs, "cutoffs")
        if len(wanted) * len(layout.strata) * len(layout.groups) > _MOST_TABLES:
            raise ValueError(f"cutoffs times strata times groups is past the limit of {_MOST_TABLES:,}.")
        scores = Scores.read(y_score)
        rounded = scores.rounded(wanted)
        cells = Cells(combine(slots, truth, layout.n_classes), weights, layout)
        if pos_label is not None:
            warn_if_backwards(cells, scores.values, pos_label)
        at_cutoffs = _cutoff_tables(cells, scores.values, np.unique(rounded), people)
        tables = {key: at_cutoffs[cutoff] for key, cutoff in zip(wanted.tolist(), rounded.tolist(), strict=True)}
    empty = grouping.table(layout, {}, given, {})
    return {key: Report(replace(empty, sums=sums), min_share=min_share) for key, sums in tables.items()}


def _column_keys(y_pred: Any, n_columns: int) -> list[Any]:
    if isinstance(y_pred, Mapping):
        return list(y_pred)
    if is_frame(y_pred):
        return column_names(y_pred)
    return list(range(n_columns))


def _confusions_at(cells: Cells, weights: Array | None, scores: Array, cutoffs: Array) -> Array:
    """The summed `weights`, with the axes (cut-off, stratum, group, true, predicted)."""
    weighted = Cells(cells.codes, None if weights is None else frozen(weights), cells.layout)
    bins = weighted.bins(scores, cutoffs)
    # Both sides are summed, since a difference would leave rounding error where no row lies.
    below = bins[:, :-1].cumsum(axis=1)
    from_the_top = bins[:, :0:-1].cumsum(axis=1)
    above = from_the_top[:, ::-1]
    return np.stack([below.T, above.T], axis=-1).reshape(-1, *cells.shape, 2)


def _cutoff_tables(cells: Cells, scores: Array, cutoffs: Array, people: Array | None) -> dict[float, Sums]:
    weights = cells.weights
    if weights is None:
        stacks = counted_sums(_confusions_at(cells, None, scores, cutoffs))
        per_row = {}
    else:
        stacks = {}
        per_row = {"weight": weights, "squares": weights**2, "rows": np.sign(weights), "fractions": weights % 1}
    for name, values in (per_row | person_weights(weights, people)).items():
        stacks[name] = _confusions_at(cells, values, scores, cutoffs)
    tables = {}
    for position, cutoff in enumerate(cutoffs.tolist()):
        tables[cutoff] = {name: stack[position] for name, stack in stacks.items()}
    return tables
