import numpy as np
from scipy.optimize import linear_sum_assignment


def by_nearness(cells, scores, cell):
    return sorted(np.flatnonzero(cells == cell), key=lambda row: (scores[row] if cell % 2 else -scores[row], row))


def mark_nearest(cells, scores, quotas):
    marks = np.zeros(len(cells), bool)
    for cell, quota in enumerate(quotas):
        marks[by_nearness(cells, scores, cell)[:quota]] = True
    return marks


def preferential_sample(y, scores, groups):
    cells, chosen = 2 * groups + y, []
    for group in np.unique(groups):
        size = (groups == group).sum()
        positives = round(size * y.sum() / len(y))
        for label, wanted in ((0, size - positives), (1, positives)):
            rows = by_nearness(cells, scores, 2 * group + label)
            chosen += (
                rows[len(rows) - wanted :]
                if wanted < len(rows)
                else rows * (wanted // len(rows)) + rows[: wanted % len(rows)]
            )
    return np.sort(chosen)


def roc_points(scores, y, weights):
    """The negative and positive weight at or above each distinct score, from nobody to everybody."""
    edges = [np.inf, *np.unique(scores)[::-1]]
    return np.array([[weights[(scores >= edge) & (y == label)].sum() for label in (0, 1)] for edge in edges])


def class_leads(labels, scores):
    return np.array([row[label] - np.delete(row, label).max() for label, row in zip(labels, scores, strict=True)])


def preferential_counts(y, scores, groups, sizes):
    """How often each row appears, for `sizes[group, class]`."""
    leads = class_leads(y, scores)
    counts = np.zeros(len(y), int)
    for (group, label), wanted in np.ndenumerate(sizes):
        rows = sorted(np.flatnonzero((groups == group) & (y == label)), key=lambda row: (leads[row], row))
        if wanted < len(rows):
            counts[rows[len(rows) - wanted :]] = 1
        else:
            counts[rows] = wanted // len(rows)
            counts[rows[: wanted % len(rows)]] += 1
    return counts


def least_relabelling_cost(y, scores, sizes):
    """For one group, as an assignment of rows to seats. Only a surplus class's rows move, and only to a deficit."""
    excess = np.bincount(y, minlength=len(sizes)) - sizes
    seats = np.arange(len(sizes)).repeat(sizes)
    is_allowed = (y[:, None] == seats) | ((excess[y, None] > 0) & (excess[seats] < 0))
    costs = np.where(is_allowed, scores[np.arange(len(y)), y, None] - scores[:, seats], np.inf)
    return costs[linear_sum_assignment(costs)].sum()


def priced_moves(labels, scores, prices, targets):
    """Each row's best class among its own and the targets, its lead, and what each class sheds."""
    k = len(prices)
    is_open = np.isin(np.arange(k), targets) | (labels[:, None] == np.arange(k))
    values = np.where(is_open, scores + prices, -np.inf)
    best = values.argmax(axis=1)
    leads = np.diff(np.sort(values)[:, -2:]).ravel()
    return best, leads, np.bincount(labels, minlength=k) - np.bincount(best, minlength=k)


def sums_by_class(scores, labels):
    classes = range(scores.shape[1])
    return np.array([[*scores[labels == label].sum(axis=0), np.sum(labels == label)] for label in classes])


def squares_around(scores, centres):
    return ((scores - scores.mean(axis=1, keepdims=True) - centres) ** 2).sum(axis=0)
