"""The log-loss of given margins, taken as logistic regression on one column.

The compiled loss is several times quicker than NumPy's `exp` and `tanh`. `packed` is as in `Objective.packed`.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.linear.design import Design
from fairkernel.linear.logloss import LogLoss


def _loss_at(margins: Array, packed: Array, scale: float) -> tuple[LogLoss, Array]:
    loss = LogLoss(Design(margins[:, None], np.zeros(1)), packed)
    return loss, loss.gradient_and_value(np.array([scale, 0.0]))


def summed_loss(margins: Array, packed: Array, scale: float) -> float:
    """Of the log-odds `scale * margins`."""
    _, sums = _loss_at(margins, packed, scale)
    return float(sums[-1])


def loss_slopes(margins: Array, packed: Array, scale: float = 1.0) -> Array:
    """(n,): the derivative of each row's loss by its log-odds, which are `scale * margins`."""
    loss, _ = _loss_at(margins, packed, scale)
    return loss.residuals


def chances(margins: Array, scale: float) -> Array:
    """(n,): the sigmoid of `scale * margins`, which is the slope of a negative row's loss."""
    return loss_slopes(margins, np.full(len(margins), -1.0), scale)


def scale_derivatives(margins: Array, packed: Array, scale: float) -> Array:
    """(3,): the summed loss, and its first two derivatives by the scale."""
    loss, (slope, _, value) = _loss_at(margins, packed, scale)
    return np.array([value, slope, loss.hessian_diagonal(np.array([scale, 0.0]))[0]])
