"""Compiling the boosters' kernels ahead of time, with neither library installed."""

import numpy as np

from fairkernel.data.columns import frozen
from fairkernel.kernels.boosting import N_SUMS, balance_sides, boundary_sums, crossing_sums, priced_gradients


def compile_boosting() -> None:
    """Call each kernel with the types that a run gives it."""
    codes = np.zeros(2, np.int32)
    values = np.ones(2)
    singles = np.ones(2, np.float32)
    for weights in (None, frozen(np.ones(2))):
        boundary_sums(frozen(codes.copy()), frozen(np.ones(2)), weights, 0.0, 1.0, 1.0, np.zeros((2, N_SUMS)))
        priced_gradients(frozen(codes.copy()), singles, weights, values, values, 1.0, singles.copy(), singles.copy())
    balance_sides(np.ones((2, 2)), values, np.zeros(2, np.int64), np.empty((2, 2)))
    crossing_sums(codes, values, values, np.ones((2, 2)), values, np.zeros((2, 2, 2)))
