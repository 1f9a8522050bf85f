"""The calls that assess rows in memory or in Dask partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.report import Report
from fairkernel.assessment.scores import Scores
from fairkernel.assessment.table import Grouping, Options, confusion_sums, counted_sums, tabulate, tabulate_part
from fairkernel.data.cells import Cells
from fairkernel.data.columns import check_rows, column_names, frozen, is_frame, numbers, row_weights, split_columns
from fairkernel.data.dask.partitions import Partitions, any_dask
from fairkernel.data.groups import combine, encode_slots
from fairkernel.data.labels import encode_labels

_MOST_TABLES = 5_000_000


def assess(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    sample_weight: Any = None,
    control_features: Any = None,
    pos_label: Any = None,
    cutoff: float | None = None,
    task: str = "classification",
) -> Report:
    """Measure decisions, scores or both in each group.

    `y_true` may be None when outcomes are unknown. Labels other than 0/1, -1/1 and booleans need `pos_label`.
    With `cutoff`, the decisions are `y_score > cutoff`. Several columns of `sensitive_features` give their
    intersections, and `control_features` the strata within which groups are compared. `task="regression"` takes
    real-valued `y_pred` and `y_true`. The arguments may be Dask collections with the same partitions.
    """
    columns = {
        "y_true": y_true,
        "y_pred": y_pred,
        "y_score": y_score,
        "sensitive_features": sensitive_features,
        "control_features": control_features,
        "sample_weight": sample_weight,
    }
    options = Options(pos_label, cutoff, task)
    if any_dask(*columns.values()):
        tables = Partitions.read(tabulate_part, columns, options).compute()
        return Report(reduce(lambda total, table: total.merged(table, pos_label), tables))
    result = tabulate(columns, options)
    assert result is not None
    return Report(*result)


def assess_many(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    cutoffs: Sequence[float] | None = None,
    sample_weight: Any = None,
    control_features: Any = None,
    pos_label: Any = None,
) -> dict[Any, Report]:
    """One report per column of `y_pred` (a dict, frame or 2-D array), or per cut-off on `y_score`.

    The groups are read once, and all cut-offs take one pass. The reports hold the metrics of decisions.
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
    )
    weights = row_weights(sample_weight)
    grouping = Grouping.read(sensitive_features, control_features)
    slots, layout = encode_slots(grouping.sensitive, grouping.control, weights)
    named: dict[str, Any] = {} if y_true is None else {"y_true": y_true}
    given = (*named, "y_pred")
    columns = [] if y_pred is None else split_columns(y_pred, "y_pred")
    encoded, _ = encode_labels(
        pos_label, **named, **{f"y_pred column {at}": column for at, column in enumerate(columns)}
    )
    truth = encoded.pop(0) if named else frozen(np.zeros(n_rows, np.int8))
    if y_pred is not None:
        keys = (
            y_pred if isinstance(y_pred, Mapping) else column_names(y_pred) if is_frame(y_pred) else range(len(columns))
        )
        tables = {
            key: confusion_sums(truth, decisions, slots, weights, layout)
            for key, decisions in zip(keys, encoded, strict=True)
        }
    else:
        check_rows(cutoffs=cutoffs)
        wanted = numbers(cutoffs, "cutoffs")
        if len(wanted) * len(layout.strata) * len(layout.groups) > _MOST_TABLES:
            raise ValueError(f"cutoffs times strata times groups is past the limit of {_MOST_TABLES:,}.")
        scores = Scores.read(y_score)
        rounded = scores.rounded(wanted)
        cells = Cells(combine(slots, truth, 2), weights, layout)
        at_cutoffs = _cutoff_tables(cells, scores.values, np.unique(rounded))
        tables = {key: at_cutoffs[cutoff] for key, cutoff in zip(wanted.tolist(), rounded.tolist(), strict=True)}
    empty = grouping.table(layout, {}, given, {})
    return {key: Report(replace(empty, sums=sums)) for key, sums in tables.items()}


def _cutoff_tables(cells: Cells, scores: Array, cutoffs: Array) -> dict[float, dict[str, Array]]:
    def confusions(weights: Array | None) -> Array:
        bins = Cells(cells.codes, None if weights is None else frozen(weights), cells.layout).bins(scores, cutoffs)
        # Both sides are summed, since a difference would leave rounding dust where no row lies.
        below = bins[:, :-1].cumsum(axis=1)
        above = bins[:, :0:-1].cumsum(axis=1)[:, ::-1]
        return np.stack([below.T, above.T], axis=-1).reshape(-1, *cells.shape, 2)

    if (weights := cells.weights) is None:
        return dict(zip(cutoffs.tolist(), map(counted_sums, confusions(None)), strict=True))
    parts = {"weight": weights, "squares": weights**2, "rows": np.sign(weights), "fractions": weights % 1}
    stacks = {name: confusions(values) for name, values in parts.items()}
    return {cutoff: {name: stack[at] for name, stack in stacks.items()} for at, cutoff in enumerate(cutoffs.tolist())}
