"""Error, AUC and gaps in plain NumPy. None of the library's own measuring is used, so no contestant judges itself."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array

# For each criterion, the labels of the rows over which each of its rates is a mean.
COUNTED_LABELS: dict[str, list[tuple[int, ...]]] = {
    "demographic_parity": [(0, 1)],
    "equal_opportunity": [(1,)],
    "equalized_odds": [(0,), (1,)],
    "false_positive_rate_parity": [(0,)],
    "error_rate_parity": [(0, 1)],
}


@dataclass(frozen=True)
class Rows:
    X: Any
    y: Array  # (n_rows,): 1 for the positive label and 0 for the other
    groups: Array  # (n_rows,)
    sensitive_features: Any = None  # the groups as the user gave them, in one column or several


class Fitted(NamedTuple):
    """What a method hands to the judge."""

    chances: Callable[[Rows], Array]  # (n_rows,): of a positive decision
    n_fits: int | None = None
    scores: Callable[[Rows], Array] | None = None  # (n_rows,): they rank the rows by risk, which chances do not
    needs_groups: bool | None = None  # at prediction


def error(rows: Rows, chances: Array) -> float:
    """The expected share of wrong decisions."""
    return float(abs(chances - rows.y).mean())


def gap(criterion: str, rows: Rows, chances: Array, compare: str = "pairwise") -> float:
    """The largest gap in expected rates, among the groups that have rows for them."""
    values = abs(chances - rows.y) if criterion == "error_rate_parity" else chances
    gaps = []
    for labels in COUNTED_LABELS[criterion]:
        is_counted = np.isin(rows.y, labels)
        _, codes = np.unique(rows.groups[is_counted], return_inverse=True)
        counted = values[is_counted]
        rates = np.bincount(codes, counted) / np.bincount(codes)
        gaps.append(np.ptp(rates) if compare == "pairwise" else abs(rates - counted.mean()).max())
    return float(np.max(gaps))


def groups_without_rate(criterion: str, rows: Rows, groups: Array) -> list[Any]:
    """Those of `groups` that have no rows for one of the criterion's rates."""
    absent = [np.setdiff1d(groups, rows.groups[np.isin(rows.y, labels)]) for labels in COUNTED_LABELS[criterion]]
    return list(np.unique(np.concatenate(absent)).tolist())


def thinnest_rate(criterion: str, rows: Rows) -> tuple[int, Any]:
    """The fewest rows behind one of the criterion's rates, and their group."""
    counted = [Counter(rows.groups[np.isin(rows.y, labels)].tolist()) for labels in COUNTED_LABELS[criterion]]
    return min((count, group) for counts in counted for group, count in counts.items())


def auc(rows: Rows, scores: Array) -> float:
    """The chance that a positive row outranks a negative one. A tie counts half."""
    negatives = np.sort(scores[rows.y == 0])
    positives = scores[rows.y == 1]
    below = negatives.searchsorted(positives, "left")
    not_above = negatives.searchsorted(positives, "right")
    return float((below + not_above).mean() / (2 * len(negatives)))
