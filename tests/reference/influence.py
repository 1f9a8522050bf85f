"""Naive twins of the kernels that serve influence reweighing."""

import numpy as np
from scipy.optimize import linprog


def least_bounded_cost(matrix, limits, uppers, costs):
    """What `dual_pivots` minimises, or None if no values meet the rows."""
    return linprog(costs, A_eq=matrix, b_eq=limits, bounds=np.c_[np.zeros(len(uppers)), uppers]).fun


def leverages(X, inverse):
    return np.array([row @ inverse @ row for row in np.c_[X, np.ones(len(X))]])
