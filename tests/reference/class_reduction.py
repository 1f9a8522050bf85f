from itertools import permutations

import numpy as np
from scipy.optimize import linprog
from scipy.special import log_softmax


def class_votes(scores, offsets, weights):
    chances = np.zeros_like(scores)
    for member, weight in zip(offsets, weights, strict=True):
        chances[np.arange(len(scores)), (scores + member).argmax(axis=1)] += weight
    return chances


def comparisons(criterion, y, groups, n_classes, weights=None, strata=None):
    """For each compared rate and each ordered pair of groups: the class, and each group's rows as shares."""
    weights = np.ones(len(y)) if weights is None else weights
    strata = np.zeros(len(y)) if strata is None else strata
    classes = range(n_classes)
    rates = {
        "demographic_parity": [(chosen, y >= 0) for chosen in classes],
        "equal_opportunity": [(chosen, y == chosen) for chosen in classes],
        "false_positive_rate_parity": [(chosen, y != chosen) for chosen in classes],
        "equalized_odds": [(chosen, y == true) for chosen in classes for true in classes],
    }[criterion]
    for chosen, counted in rates:
        for stratum in np.unique(strata):
            members = [weights * counted * (strata == stratum) * (groups == group) for group in np.unique(groups)]
            for first, second in permutations([rows / rows.sum() for rows in members if rows.any()], 2):
                yield chosen, first, second


def gap(criterion, chances, y, groups, ratio=1.0, **rows):
    """The largest `ratio * higher - lower` of chances (n, k)."""
    pairs = comparisons(criterion, y, groups, chances.shape[1], **rows)
    return max((ratio * first - second) @ chances[:, chosen] for chosen, first, second in pairs)


def error(chances, y, costs=None, weights=None):
    costs = 1 - np.eye(chances.shape[1]) if costs is None else costs
    return np.average((chances * costs[y]).sum(axis=1), weights=weights)


def least_error(criterion, kinds, y, groups, tolerance, costs, weights, shares=()):
    """The exact LP: a chance for each kind of row and class. `shares` are (class, low, high) over all rows."""
    n_classes = len(costs)
    of_kind = np.eye(kinds.max() + 1)[kinds]
    unit = np.eye(n_classes)
    rows = [
        np.outer((first - second) @ of_kind, unit[chosen]).ravel()
        for chosen, first, second in comparisons(criterion, y, groups, n_classes, weights)
    ]
    limits = [tolerance] * len(rows)
    everyone = weights / weights.sum()
    for chosen, low, high in shares:
        share = np.outer(everyone @ of_kind, unit[chosen]).ravel()
        rows += [share, -share]
        limits += [high, -low]
    prices = of_kind.T @ (costs[y] * everyone[:, None])
    adds_up = np.kron(np.eye(len(prices)), np.ones(n_classes))
    return linprog(prices.ravel(), rows or None, limits or None, adds_up, np.ones(len(prices))).fun


def class_margins(scores, offsets, moving):
    """Each row's best class apart from `moving`, and the offset at which that class would tie with it."""
    rivals = scores + offsets
    rivals[:, moving] = -np.inf
    return rivals.argmax(axis=1), rivals.max(axis=1) - scores[:, moving]


def softmax_loss(margins, taught):
    """The loss, the chances and the derivatives by the margins, for tables of classes by rows."""
    logs = log_softmax(margins, axis=0)
    return -(taught * logs).sum(), np.exp(logs), taught.sum(axis=0) * np.exp(logs) - taught
