"""Confusion matrices of several classes, and the gaps between them, row by row."""

import numpy as np


def class_weights(y_true, y_pred, groups, weights, n_groups, n_classes):
    """The table of (weight, square, row, fraction), and the number of rows refused."""
    table = np.zeros((n_groups, n_classes, n_classes, 4))
    refused = 0
    for true, pred, group, weight in zip(y_true, y_pred, groups, weights, strict=True):
        if 0 <= true < n_classes and 0 <= pred < n_classes and 0 <= group < n_groups and 0 <= weight < np.inf:
            table[group, true, pred] += weight, weight**2, weight > 0, weight % 1
        else:
            refused += 1
    return table, refused


def events(criterion, y_true, y_pred):
    """For each rate of the criterion, which rows it counts and which of them are hits."""
    classes = sorted({*y_true, *y_pred})
    everyone = np.ones(len(y_true), bool)
    return {
        "demographic_parity": [(everyone, y_pred == label) for label in classes],
        "equal_opportunity": [(y_true == label, y_pred == label) for label in classes],
        "equalized_odds": [(y_true == true, y_pred == label) for true in classes for label in classes],
        "false_positive_rate_parity": [(y_true != label, y_pred == label) for label in classes],
        "error_rate_parity": [(everyone, y_true != y_pred)],
    }[criterion]


def gap(criterion, y_true, y_pred, groups, strata, weights, compare):
    """Rates that rest on no rows are left out."""
    gaps = []
    for counted, hits in events(criterion, y_true, y_pred):
        for stratum in set(strata):
            rows = counted & (strata == stratum)
            parts = [rows & (groups == group) for group in set(groups[rows])]
            rates = [np.average(hits[part], weights=weights[part]) for part in parts]
            others = [np.average(hits[rows], weights=weights[rows])] if parts and compare == "overall" else rates
            gaps += [abs(rate - other) for rate in rates for other in others]
    return max(gaps)
