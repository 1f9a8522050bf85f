"""The common gaps in one line. Each takes the keyword arguments of `assess`."""

from typing import Any

from fairkernel.assessment.assess import assess


def demographic_parity_gap(y_true: Any, y_pred: Any, *, compare: str = "pairwise", **options: Any) -> float:
    """The largest gap in selection rates.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or None
        The outcomes, which may be unknown.
    y_pred : array-like of shape (n_rows,)
        The decisions.
    compare : str
        "pairwise" compares two groups, and "overall" a group with everyone.
    **options
        The keyword arguments of `assess`. `sensitive_features` is required.

    Returns
    -------
    float
        Between 0 and 1, or NaN with a warning if it is undefined.
    """
    return assess(y_true, y_pred, **options).gap("demographic_parity", compare)


def demographic_parity_ratio(y_true: Any, y_pred: Any, *, compare: str = "pairwise", **options: Any) -> float:
    """The lowest selection rate over the highest.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or None
        The outcomes, which may be unknown.
    y_pred : array-like of shape (n_rows,)
        The decisions.
    compare : str
        "pairwise" compares two groups, and "overall" a group with everyone.
    **options
        The keyword arguments of `assess`. `sensitive_features` is required.

    Returns
    -------
    float
        Between 0 and 1, or NaN with a warning if it is undefined.
    """
    return assess(y_true, y_pred, **options).ratio("demographic_parity", compare)


def equal_opportunity_gap(y_true: Any, y_pred: Any, *, compare: str = "pairwise", **options: Any) -> float:
    """The largest gap in true-positive rates.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The outcomes.
    y_pred : array-like of shape (n_rows,)
        The decisions.
    compare : str
        "pairwise" compares two groups, and "overall" a group with everyone.
    **options
        The keyword arguments of `assess`. `sensitive_features` is required.

    Returns
    -------
    float
        Between 0 and 1, or NaN with a warning if it is undefined.
    """
    return assess(y_true, y_pred, **options).gap("equal_opportunity", compare)


def equalized_odds_gap(y_true: Any, y_pred: Any, *, compare: str = "pairwise", **options: Any) -> float:
    """The largest gap in true-positive or false-positive rates.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The outcomes.
    y_pred : array-like of shape (n_rows,)
        The decisions.
    compare : str
        "pairwise" compares two groups, and "overall" a group with everyone.
    **options
        The keyword arguments of `assess`. `sensitive_features` is required.

    Returns
    -------
    float
        Between 0 and 1, or NaN with a warning if it is undefined.
    """
    return assess(y_true, y_pred, **options).gap("equalized_odds", compare)
