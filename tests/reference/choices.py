"""Choosing among classes by least expected cost, row by row."""

import numpy as np


def costs(chances, parts, tables):
    return np.array([tables[part] @ row for part, row in zip(parts, chances, strict=True)])


def sparsemax(costs, width):
    levels = (np.sort(costs, axis=1).cumsum(axis=1) + width) / np.arange(1, costs.shape[1] + 1)
    return np.maximum(levels.min(axis=1, keepdims=True) - costs, 0) / width


def keys(costs, parts):
    k = costs.shape[1]
    best, second = np.argsort(costs, axis=1, kind="stable")[:, :2].T
    margins = np.diff(np.sort(costs, axis=1))[:, 0]
    return (parts * k + best) * k + second + 0.5 * margins / (1 + margins)


def scaled(logits, parts, scalings):
    values = scalings[parts, -1:] * logits + scalings[parts, :-1]
    return values - values.max(axis=1, keepdims=True)


def scaling_sums(logits, chances, parts, own, weights, n_parts):
    d = logits.shape[1]
    gradients = np.zeros((n_parts, d + 1))
    hessians = np.zeros((n_parts, d + 1, d + 1))
    for row, chance, part, cell, weight in zip(logits, chances, parts, own, weights, strict=True):
        jacobian = np.vstack([np.eye(d), row])
        gradients[part] += weight * jacobian @ (chance - np.eye(d)[cell])
        hessians[part] += weight * jacobian @ (np.diag(chance) - np.outer(chance, chance)) @ jacobian.T
    return gradients, np.tril(hessians)


def curvature(chances, parts, choices, weights, effects):
    """`effects` is (n_parts, m, k, d)."""
    total = 0
    for row, part, shares, weight in zip(chances, parts, choices, weights, strict=True):
        pulls = (effects[part] @ row)[:, shares > 0]
        centred = pulls - pulls.mean(axis=1, keepdims=True)
        total = total + weight * centred @ centred.T
    return total
