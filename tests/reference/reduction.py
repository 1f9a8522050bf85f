import numpy as np
from scipy.optimize import linprog

from tests.reference import moments


def multipliers(theta, bound):
    shift = max(theta.max(), 0)
    return bound * np.exp(theta - shift) / (np.exp(-shift) + np.exp(theta - shift).sum())


def pairwise_multipliers(theta, bound, events):
    """One multiplier per ordered pair within an event, summed onto each pair's two sides."""
    pairs = [(a, b) for a in range(len(events)) for b in range(len(events)) if events[a] == events[b]]
    out = np.zeros_like(theta)
    for (a, b), value in zip(
        pairs, multipliers(np.array([theta[0, a] + theta[1, b] for a, b in pairs]), bound), strict=True
    ):
        out[0, a] += value
        out[1, b] += value
    return out


def proximal_value(errors, excesses, centre, reach, multipliers):
    """What `expgrad_pool` maximises."""
    return (errors + excesses @ multipliers.ravel()).min() - ((multipliers - centre) ** 2 / (2 * reach)).sum()


def classic_loop(fit_predict, y, groups, tolerance, bound, learning_rate, n_steps):
    """The paper's loop for demographic parity against the overall rate. Yields multipliers and the running average."""
    members = groups == np.unique(groups)[:, None]
    deviations = members / members.sum(axis=1, keepdims=True) - 1 / len(y)
    matrix = np.array([deviations, -deviations])
    theta, total = np.zeros(matrix.shape[:2]), np.zeros(len(y))
    for step in range(n_steps):
        current = multipliers(theta, bound)
        costs = (1 - 2 * y) / len(y) + np.tensordot(current, matrix, 2)
        decisions = fit_predict((costs < 0).astype(int), abs(costs) / abs(costs).mean())
        theta += learning_rate * (matrix @ decisions - tolerance)
        total += decisions
        yield current, total / (step + 1)


def best_mixture_error(classifiers, y, tolerance, criterion, groups, weights, **options):
    """The least error over mixtures of these rows of decisions, with one LP row per comparison."""
    errors = abs(classifiers - y) @ weights / weights.sum()
    rows = np.array(
        [moments.excesses(criterion, y, decisions, groups, weights=weights, **options) for decisions in classifiers]
    ).T
    return linprog(errors, rows, np.full(len(rows), tolerance), np.ones((1, len(errors))), [1]).fun


def least_cost(columns, costs):
    """What `simplex_pivots` minimises."""
    return linprog(costs, A_eq=columns.T, b_eq=np.eye(columns.shape[1])[0]).fun
