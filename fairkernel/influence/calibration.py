"""Temperature scaling: one positive factor on the log-odds, which changes no decision."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.objective import RowTerms

_SCALES = (1e-3, 10.0)  # useless scores ask for 0, and separable rows for infinity
_LARGEST_RATIO = 2.0  # per Newton step, which overshoots where the loss is nearly linear
_PRECISION = 1e-3  # convergence is quadratic, so a step this small leaves about its square
_MAX_STEPS = 30  # enough to cross the whole range of scales


def best_scale(margins: Array, labels: Array, weights: Array, start: float) -> float:
    """The factor on the margins with the least weighted log-loss, by Newton's method."""
    scale = start
    for _ in range(_MAX_STEPS):
        terms = RowTerms(labels, weights, scale * margins)
        slope = np.einsum("i,i", terms.gradient, margins)
        curvature = np.einsum("i,i,i", terms.curvature, margins, margins)
        if curvature <= 0:
            break
        previous = scale
        scale = np.clip(scale - slope / curvature, scale / _LARGEST_RATIO, scale * _LARGEST_RATIO)
        scale = float(np.clip(scale, *_SCALES))
        if abs(scale - previous) <= _PRECISION * previous:
            break
    return scale
