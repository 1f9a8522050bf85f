import numpy as np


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
