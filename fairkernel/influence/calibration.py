"""Temperature scaling: one positive factor on the log-odds, which changes no decision."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array

_SCALES = (1e-3, 10.0)  # useless scores ask for 0, and separable rows for infinity
_LARGEST_RATIO = 2.0  # per Newton step, which overshoots where the loss is nearly linear
_PRECISION = 1e-3  # convergence is quadratic, so a step this small leaves about its square
_MAX_STEPS = 30  # enough to cross the whole range of scales


class Calibration(NamedTuple):
    scale: float
    loss: float  # summed, of the log-odds `scale * margins`


def calibrate(derivatives: Callable[[float], Array], start: float) -> Calibration:
    """The scale of least loss, by Newton's method. `derivatives` gives the loss at a scale and its first two."""
    scale = start
    for _ in range(_MAX_STEPS):
        loss, slope, curvature = derivatives(scale)
        if curvature <= 0:
            break
        target = np.clip(scale - slope / curvature, scale / _LARGEST_RATIO, scale * _LARGEST_RATIO)
        step = float(np.clip(target, *_SCALES)) - scale
        loss += step * (slope + step * curvature / 2)  # right to the step's cube, which saves a pass
        scale += step
        if abs(step) <= _PRECISION * (scale - step):
            break
    return Calibration(scale, float(loss))
