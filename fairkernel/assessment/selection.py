"""The decisions of selecting the highest scores."""

from dataclasses import replace

import numpy as np

from fairkernel.assessment.scores import ScoredRows
from fairkernel.assessment.table import Table
from fairkernel.support.arguments import number, whole_number

_ROUNDING = 1e-12  # a part of the total weight that is this small is left by rounding, and is no tie


def top_table(table: Table, rows: ScoredRows, k: int | None, share: float | None) -> Table:
    """The table of selecting the highest scores. Each row on the boundary is selected by the same fraction."""
    total = float(table.sums["weight"].sum())
    wanted = _wanted_weight(total, k, share)
    boundary = rows.quantiles(np.array([1 - wanted / total]))[0]
    without_ties = rows.confusions(rows.scores.values > boundary)
    with_ties = rows.confusions(rows.scores.values >= boundary)
    least = without_ties["weight"][..., 1].sum()
    most = with_ties["weight"][..., 1].sum()
    if wanted - least <= _ROUNDING * total:
        sums = without_ties
    elif most - wanted <= _ROUNDING * total:
        sums = with_ties
    else:
        fraction = (wanted - least) / (most - least)
        sums = {name: own + fraction * (with_ties[name] - own) for name, own in without_ties.items()}
    outcomes = ("y_true",) if "y_true" in table.given else ()
    return replace(table, sums=sums, given=(*outcomes, "y_pred", "y_score"))


def _wanted_weight(total: float, k: int | None, share: float | None) -> float:
    if (k is None) == (share is None):
        raise ValueError("Pass either k or share.")
    if k is None:
        return number("share", share, 0, 1, "(]") * total
    if whole_number("k", k, 1) > total * (1 + _ROUNDING):
        raise ValueError(f"k must be at most the number of rows, or their summed weight, {total:g}; got {k}.")
    return min(float(k), total)
