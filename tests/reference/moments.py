import numpy as np


def cell_sums(cells, values, n_cells):
    return np.array([values[cells == cell].sum(axis=0) for cell in range(n_cells)])


def group_weights(y_true, y_pred, groups, weights, n_groups):
    columns = np.column_stack([weights, weights**2, weights > 0, weights % 1])
    return cell_sums(4 * groups + 2 * y_true + y_pred, columns, 4 * n_groups).reshape(n_groups, 2, 2, 4)


def cutoff_sums(cells, scores, weights, cutoffs, n_cells):
    below = (cutoffs < scores[:, None]).sum(axis=1)
    return cell_sums(cells, weights[:, None] * (below[:, None] == np.arange(len(cutoffs) + 1)), n_cells)


def score_sums(cells, scores, weights, n_cells, n_bins):
    out = np.zeros((n_cells, n_bins + 1, 4))
    for cell, score, weight in zip(cells, scores, weights, strict=True):
        slot = next(at for at in range(n_bins) if score * n_bins <= at + 1) if 0 <= score <= 1 else n_bins
        chance = max(score if cell % 2 else 1 - score, np.finfo(float).eps)
        out[cell, slot] += weight * np.array([1, score, (score - cell % 2) ** 2, -np.log(chance)])
    return out


def rates(criterion, y, chances, weights):
    """The rates that a criterion compares, over these rows. NaN where there are none."""

    def mean(values, rows):
        return (values * weights)[rows].sum() / weights[rows].sum() if weights[rows].sum() else np.nan

    everyone = np.ones(len(y), bool)
    return {
        "demographic_parity": [mean(chances, everyone)],
        "mean_score_parity": [mean(chances, everyone)],
        "equal_opportunity": [mean(chances, y == 1)],
        "false_positive_rate_parity": [mean(chances, y == 0)],
        "equalized_odds": [mean(chances, y == 1), mean(chances, y == 0)],
        "error_rate_parity": [mean(abs(chances - y), everyone)],
    }[criterion]


def excesses(criterion, y, chances, groups, compare="pairwise", ratio=1.0, weights=None, strata=None):
    """`ratio * one rate - another` for every comparison."""
    y, chances, groups = map(np.asarray, (y, chances, groups))
    weights = np.ones(len(y)) if weights is None else weights
    strata = np.zeros(len(y)) if strata is None else strata
    found = []
    for stratum in np.unique(strata):
        inside = weights * (strata == stratum)
        own = np.array([rates(criterion, y, chances, inside * (groups == group)) for group in np.unique(groups)])
        overall = np.array(rates(criterion, y, chances, inside))
        pairs = (
            [(a, b) for a in own for b in own]
            if compare == "pairwise"
            else [pair for a in own for pair in ((a, overall), (overall, a))]
        )
        found += [value for a, b in pairs for value in ratio * a - b if not np.isnan(value)]
    return np.array(found)


def gap(*arguments, **options):
    return max(excesses(*arguments, **options).max(initial=0), 0)
