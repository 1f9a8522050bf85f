"""The call that audits rows in memory or in Dask partitions."""

from typing import Any

import numpy as np

from fairkernel.assessment.auditing.favoured import favoured
from fairkernel.assessment.auditing.joint import Joint, measure
from fairkernel.assessment.auditing.result import Audit, Settings
from fairkernel.assessment.measurements import checked_share
from fairkernel.assessment.tabulating import Options
from fairkernel.data.cells import WEIGHT_MEANINGS
from fairkernel.data.groups import MISSING_GROUPS
from fairkernel.data.shards import Shards
from fairkernel.data.spans import read_with_people
from fairkernel.support.arguments import choice, number


def audit(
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
    reference: Any = None,
    level: float = 0.95,
    weights_are: str = "auto",
    positive_is_favourable: bool = True,
    title: str = "Fairness audit",
) -> Audit:
    """Measure each attribute alone and their intersections, from one table of sums.

    It compares the share with the favourable outcome: of the decisions, or else of the scores cut at their median,
    or else of the true outcomes. Of several classes it compares each one's share, unless `pos_label` names one.
    Groups are compared with the one that has the highest rate. If that is too small to test against, they are also
    compared with the highest that is large enough.
    The row arguments may be Dask collections with the same partitions. They are read once, and for a median about
    three more times.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,), optional
        The outcomes and the decisions.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_attributes)
        One column per attribute, and six at most.
    y_score, sample_weight, control_features, row_ids, pos_label, cutoff, task : optional
        As in `assess`.
    missing_groups : str
        "error", or "unknown": a row that lacks an attribute is compared with nobody in the tables that need it.
    min_share : float
        In each table, groups with a smaller share of the weight are shown, and compared with nobody.
    reference : dict, tuple or label, optional
        A group to compare with, besides the one with the highest rate: a label for some or all of the attributes.
    level : float
        The confidence level.
    weights_are : str
        As in `Report.interval`.
    positive_is_favourable : bool
        False if the positive label or a high score is bad for the person, as a fraud flag is. The adverse rate
        and its ratio are then stated too.
    title : str
        The page's heading.

    Returns
    -------
    Audit
        The reports, their figures as plain values, and the page.
    """
    if not isinstance(positive_is_favourable, bool | np.bool_):
        raise TypeError(f"positive_is_favourable must be True or False, not {positive_is_favourable!r}.")
    if not isinstance(title, str):
        raise TypeError(f"title must be text, not {title!r}.")
    settings = Settings(
        Options(pos_label, cutoff, task, choice("missing_groups", missing_groups, MISSING_GROUPS)),
        min_share=checked_share(min_share),
        reference=reference,
        level=number("level", level, 0, 1, "()"),
        weights_are=choice("weights_are", weights_are, WEIGHT_MEANINGS),
        positive_is_favourable=bool(positive_is_favourable),
        title=title,
    )
    columns = {
        "y_true": y_true,
        "y_pred": y_pred,
        "y_score": y_score,
        "sensitive_features": sensitive_features,
        "control_features": control_features,
        "sample_weight": sample_weight,
        "row_ids": row_ids,
    }
    shards = read_with_people(measure, columns, settings.options)

    def with_rows() -> Shards[Joint]:
        return shards if shards.is_local else read_with_people(measure, columns, settings.options, True).repeatable()

    joints = shards.collect()
    return Audit(joints, favoured(joints, with_rows, settings.positive_is_favourable), settings)
