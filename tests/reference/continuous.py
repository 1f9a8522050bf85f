from itertools import permutations

import numpy as np


def _curve(scores, weights, rows):
    return np.array([weights[rows & (scores <= cutoff)].sum() for cutoff in scores]) / weights[rows].sum()


def distance(scores, groups, strata, weights, compare):
    distances = [0.0]
    for stratum in set(strata):
        inside = (strata == stratum) & (weights > 0)
        curves = [_curve(scores, weights, inside & (groups == group)) for group in set(groups[inside])]
        if compare == "pairwise":
            distances += [(one - other).max() for one, other in permutations(curves, 2)]
        else:
            distances += [np.abs(curve - _curve(scores, weights, inside)).max() for curve in curves]
    return max(distances)


def power_sums(slots, predictions, outcomes, weights, n_slots):
    errors = predictions - outcomes
    terms = [predictions, errors, np.abs(errors), errors**2, predictions**2, errors**4, predictions**3, errors**3]
    weighted = [weights * term for term in terms] + [weights**2 * term for term in terms[:6]]
    return np.array([[term[slots == slot].sum() for term in weighted] for slot in range(n_slots)])
