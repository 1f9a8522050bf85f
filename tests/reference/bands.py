"""Bands of cut-offs on one ROC curve, by trying every pair of points. A band is a weight for each point."""

from itertools import product

import numpy as np


def chords(rates, target, shares, among):
    """Each mixture of two points that selects as many rows as the target, with its width and its miss in height."""
    along = (rates - target) @ shares
    for first, last in product(among, among):
        if along[first] < 0 <= along[last]:
            weights = np.zeros(len(rates))
            weights[[first, last]] = np.array([along[last], -along[first]]) / (along[last] - along[first])
            yield along[last] - along[first], (weights @ rates - target) @ [-1, 1], weights


def narrowest(rates, target, shares):
    (_, miss, near), *others = sorted(chords(rates, target, shares, range(len(rates))), key=lambda chord: chord[0])
    if abs(miss) < 1e-10:
        return near
    _, other_miss, far = next(chord for chord in others if chord[1] * np.sign(miss) < 1e-10)
    return (miss * far - other_miss * near) / (miss - other_miss)


def steadiest(rates, is_corner, target, shares):
    heights, height = rates @ [-1, 1], target @ [-1, 1]
    among = [0, *np.flatnonzero(is_corner & (heights * height > 0)), len(rates) - 1]
    _, _, weights = min(chords(rates, target, shares, among), key=lambda chord: chord[0])
    of_corners = height / (weights @ heights)
    weights = of_corners * weights
    weights[[0, -1]] += (1 - of_corners) * np.array([1 - target @ shares, target @ shares])
    return weights


def standard_errors(rates, weights, counts):
    """A row between two cut-offs has the weight of all the later ones as its chance."""
    chances = weights[::-1].cumsum()[::-1][1:]
    return np.sqrt(np.maximum(chances**2 @ np.diff(rates, axis=0) - (weights @ rates) ** 2, 0) / counts)


def choose_band(rates, is_corner, target, totals, counts, most_noise):
    narrow = narrowest(rates, target, totals / totals.sum())
    steady = steadiest(rates, is_corner, target, totals / totals.sum())
    added = standard_errors(rates, narrow, counts) - standard_errors(rates, steady, counts)
    return steady if added.max() > most_noise else narrow


def place_rows(scores, parts, lowest, highest):
    return [int(score > lowest[part]) + int(score > highest[part]) for score, part in zip(scores, parts, strict=True)]
