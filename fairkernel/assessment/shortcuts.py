"""The common gaps in one line. Each takes the keyword arguments of `assess`."""

from typing import Any

from fairkernel.assessment.assess import assess


def demographic_parity_gap(y_true: Any, y_pred: Any, *, compare: str = "pairwise", **options: Any) -> float:
    """The largest gap in selection rates."""
    return assess(y_true, y_pred, **options).gap("demographic_parity", compare)


def demographic_parity_ratio(y_true: Any, y_pred: Any, *, compare: str = "pairwise", **options: Any) -> float:
    """The lowest selection rate over the highest."""
    return assess(y_true, y_pred, **options).ratio("demographic_parity", compare)


def equal_opportunity_gap(y_true: Any, y_pred: Any, *, compare: str = "pairwise", **options: Any) -> float:
    """The largest gap in true-positive rates."""
    return assess(y_true, y_pred, **options).gap("equal_opportunity", compare)


def equalized_odds_gap(y_true: Any, y_pred: Any, *, compare: str = "pairwise", **options: Any) -> float:
    """The largest gap in true-positive or false-positive rates."""
    return assess(y_true, y_pred, **options).gap("equalized_odds", compare)
