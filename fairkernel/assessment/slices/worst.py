"""The call that finds the worst slices."""

from itertools import islice
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.metrics import METRICS, Metric, canonical
from fairkernel.assessment.slices.bins import Binned, bin_labels, bin_line
from fairkernel.assessment.slices.cells import merge_rows
from fairkernel.assessment.slices.columns import Line, read_column, read_features
from fairkernel.assessment.slices.result import Slice, column_title
from fairkernel.assessment.slices.search import LEVEL, Finding, Search
from fairkernel.assessment.slices.tables import column_sets, deepest_search
from fairkernel.data.cells import WEIGHT_MEANINGS, warn_of_whole_weights
from fairkernel.data.codes import Coded
from fairkernel.data.columns import check_rows, row_weights
from fairkernel.data.labels import encode_outcomes
from fairkernel.data.people import read_people
from fairkernel.support.arguments import choice, whole_number

_SIGNS = {"high": 1, "low": -1, "either": 0}
_ARE_ERRORS = np.array([False, True, True, False])  # of (TN, FP, FN, TP)


def worst_slices(
    y_true: Any,
    y_pred: Any,
    features: Any,
    *,
    metric: str = "error_rate",
    max_conditions: int = 3,
    k: int = 10,
    min_size: int = 30,
    direction: str = "auto",
    sample_weight: Any = None,
    weights_are: str = "auto",
    pos_label: Any = None,
    row_ids: Any = None,
) -> list[Slice]:
    """Find the subgroups, each a few conditions on any columns, whose rate differs most from the other rows'.

    Nothing is drawn at random.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or None
        The outcomes and the decisions. One that the metric does not use may be None.
    features : frame, dict or array of shape (n_rows, n_columns)
        Text, categories, booleans, numbers or times. Numbers and times are binned, and values may be missing.
    metric : str
        Any of `assess`'s proportions, such as "error_rate", "true_positive_rate" or "selection_rate".
    max_conditions : int
        The most columns in one slice. If that search is too large, the deepest that fits is made, with a warning.
    k : int
        The most slices returned.
    min_size : int
        The fewest rows in a slice, among those that the rate is a share of.
    direction : str
        "high", "low" or "either". "auto" is the harmful side, or either for the selection and base rates.
    sample_weight : array-like of shape (n_rows,), optional
        Weights, none negative.
    weights_are : str
        As in `Report.interval`. With "frequencies" a row stands for that many observed rows, in `min_size` too.
    pos_label : object, optional
        The positive label. Labels other than 0/1, -1/1 and booleans need it. Of several classes, it sets one against
        the rest; only "error_rate" and "accuracy" can do without it, and count any wrong class as an error.
    row_ids : array-like of shape (n_rows,) or (n_rows, n_columns), optional
        Who each row is about. The p-values count the rows of one id as one observation. Without ids, copies are
        inferred from equal rows.

    Returns
    -------
    list of Slice
        Those with p < 0.05 first and then the others, each part by falling distance from the overall rate.
    """
    rates = {name: known for name, known in METRICS.items() if known.hits is not None and "y_score" not in known.needs}
    metric = choice("metric", canonical(metric), rates)
    rate = rates[metric]
    wanted = whole_number("max_conditions", max_conditions, 1)
    k = whole_number("k", k, 1)
    least = whole_number("min_size", min_size, 1)
    is_auto = choice("direction", direction, ("auto", *_SIGNS)) == "auto"
    sign = _harmful_sign(rate) if is_auto else _SIGNS[direction]
    choice("weights_are", weights_are, WEIGHT_MEANINGS)
    raw, names = read_features(features)
    check_rows(y_true=y_true, y_pred=y_pred, features=features, sample_weight=sample_weight, row_ids=row_ids)

    hits, counted = _outcomes(metric, rate, {"y_true": y_true, "y_pred": y_pred}, pos_label)
    weights = row_weights(sample_weight)
    frequencies = weights if weights_are == "frequencies" else None
    if weights is not None:
        if weights_are == "auto" and weights.max() > 1 and (weights == np.rint(weights)).all():
            warn_of_whole_weights()
        counted &= weights > 0
        weights = weights[counted]
    hits = hits[counted]
    people = None if row_ids is None else read_people(row_ids)[counted]
    counts = None if frequencies is None else weights
    if (n_counted := len(hits) if counts is None else counts.sum()) < 2 * least:
        raise ValueError(
            f"{metric} is a share of {n_counted:.0f} rows here, but a slice and the rest each need min_size={least}."
        )
    overall = np.average(hits, weights=weights)
    excess = (hits - overall) * (1 if weights is None else weights / weights.max())
    read = [read_column(column) for column in raw]
    binned = [_bin(column, slice(None) if counted.all() else counted, counts, excess, least) for column in read]
    positions = [position for position, column in enumerate(binned) if column.conditions]
    if not positions:
        return []
    columns = [binned[position] for position in positions]
    depth = deepest_search(columns, len(hits), wanted)
    cells = merge_rows(columns, hits, weights, people, are_frequencies=counts is not None)
    search = Search(columns, column_sets(len(columns), depth), cells, least, sign)

    def described(finding: Finding) -> Slice:
        tests = [(positions[column], columns[column].conditions[pair]) for column, pair in finding.ranges.items()]
        inside = np.logical_and.reduce([test.mask(read[position], "") for position, test in tests])
        return Slice(
            tuple(test.text(column_title(names, position)) for position, test in tests),
            int(np.count_nonzero(inside)) if frequencies is None else round(frequencies[inside].sum()),
            metric,
            finding.value,
            finding.rest_value,
            finding.p_value,
            tuple((position, tuple(test)) for position, test in tests),
            names,
            len(raw),
            depth,
        )

    found = map(described, islice(search.findings(), k))
    return sorted(found, key=lambda one: (one.p_value >= LEVEL, -abs(one.value - overall)))


def _harmful_sign(rate: Metric) -> int:
    """1 for a rate of wrong decisions, -1 for one of right decisions, and 0 for one that counts both."""
    assert rate.hits is not None
    return int(rate.hits[_ARE_ERRORS].any()) - int(rate.hits[~_ARE_ERRORS].any())


def _outcomes(name: str, rate: Metric, given: dict[str, Any], pos_label: Any) -> tuple[Array, Array]:
    """Which rows are hits, and which the rate is a share of."""
    assert rate.hits is not None and rate.base is not None
    given = {argument: value for argument, value in given.items() if value is not None}
    if lacking := [argument for argument in rate.needs if argument not in given]:
        raise ValueError(f"{name} needs {' and '.join(lacking)}.")
    outcomes = encode_outcomes(pos_label, given)
    labels = dict(zip(given, outcomes.codes, strict=True))
    if outcomes.several is not None:
        if name not in ("error_rate", "accuracy"):
            raise ValueError(
                f"There are {len(outcomes.several)} classes, and {name} is about one of them. Pass pos_label to say "
                'which, or use metric="error_rate".'
            )
        is_wrong = labels["y_true"] != labels["y_pred"]
        return is_wrong if name == "error_rate" else ~is_wrong, np.ones(len(is_wrong), bool)
    entries = 2 * labels.get("y_true", 0) + labels.get("y_pred", 0)
    return (rate.hits > 0)[entries], (rate.base > 0)[entries]


def _bin(column: Line | Coded, counted: Array | slice, frequencies: Array | None, excess: Array, least: int) -> Binned:
    if isinstance(column, Line):
        return bin_line(Line(column.values[counted], column.kind), frequencies)
    return bin_labels(Coded(column.codes[counted], column.labels), frequencies, excess, least)
