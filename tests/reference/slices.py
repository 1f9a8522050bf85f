"""Naive twins of the slice kernels."""

from itertools import product

import numpy as np
from scipy.special import xlogy


def cell_table(codes, sizes, sums):
    table = np.zeros((*sizes, sums.shape[1]))
    np.add.at(table, tuple(codes), sums)
    return table.reshape(-1, sums.shape[1])


def _log_likelihood(weights, hits):
    rate = np.average(hits, weights=weights)
    return xlogy(weights[hits].sum(), rate) + xlogy(weights[~hits].sum(), 1 - rate)


def conjunction_score(codes, ranges, hits, weights, least, sign):
    inside = np.all([(low < own) & (own <= high) for own, (low, high) in zip(codes, ranges, strict=True)], axis=0)
    if min(inside.sum(), (~inside).sum()) < least:
        return 0.0
    if sign * (np.average(hits[inside], weights=weights[inside]) - np.average(hits, weights=weights)) < 0:
        return 0.0
    apart = sum(_log_likelihood(weights[side], hits[side]) for side in (inside, ~inside))
    return (apart - _log_likelihood(weights, hits)) * weights[inside].sum() / (weights[inside] ** 2).sum()


def best_score(codes, conditions, hits, weights, least, sign):
    return max(conjunction_score(codes, ranges, hits, weights, least, sign) for ranges in product(*conditions))
