"""Naive twins of the boosting kernels."""

import numpy as np
from scipy.optimize import brentq


def boundary_sums(codes, margins, weights, cutoff, ramp, band, n_cells):
    distances = margins - cutoff
    columns = distances > 0, np.clip(0.5 + distances / ramp, 0, 1), abs(distances) < ramp / 2, abs(distances) < band / 2
    return np.column_stack([np.bincount(codes, weights * column, n_cells) for column in columns])


def priced_gradients(codes, chances, weights, costs, plain_costs, longest_step):
    gradients, plain = (abs(table[codes]) * (chances - (table[codes] < 0)) for table in (costs, plain_costs))
    curvatures = np.maximum(abs(costs), abs(plain_costs))[codes] * chances * (1 - chances)
    return weights * gradients, weights * np.maximum(curvatures, abs(gradients - plain) / longest_step)


def spread_gradients(shares, chances, weights, costs, plain_costs, longest_step):
    gradients, plain = (
        (shares * abs(table) * (chances[:, None] - (table < 0))).sum(axis=1) for table in (costs, plain_costs)
    )
    curvatures = np.maximum(shares @ abs(costs), shares @ abs(plain_costs)) * chances * (1 - chances)
    return weights * gradients, weights * np.maximum(curvatures, abs(gradients - plain) / longest_step)


def balance_sides(wanted, gains, pairs):
    balanced = np.maximum(wanted, 0)
    for event in set(pairs[pairs >= 0]):
        own = pairs == event

        def at(level, own=own):
            return np.maximum(wanted[:, own] + level * np.outer([-1, 1], gains[own]), 0)

        balanced[:, own] = at(brentq(lambda level: at(level)[0].sum() - at(level)[1].sum(), -1e3, 1e3))
    return balanced


def crossing_sums(codes, margins, weights, moves, steps, n_cells):
    selected = [
        [np.bincount(codes, weights * (margins + s * move > 0), n_cells) for s in (0, *steps)] for move in moves
    ]
    return np.diff(selected, axis=1)
