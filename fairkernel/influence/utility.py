"""How much loss and error a reweighed model may have, given those of the plain model on all the rows."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.influence.scores import Fit
from fairkernel.influence.validation import Measured, Validation

# The plain model is the optimum on its own rows, so any change costs something there. This much counts as nothing.
_NEGLIGIBLE_LOSS = 0.002
_NEGLIGIBLE_ERROR = 0.001
_NEGLIGIBLE_SHARE = 0.01  # of the plain figure: the cap for rare outcomes, whose loss and error are small
_COUNTING_NOISE = 0.003  # the count of mistakes is noisier than the smoothed error, and only backs it up


class UtilityLimit(NamedTuple):
    """Rescaling the log-odds can hold the log-loss down while decisions get worse, so both are limited."""

    loss: float  # summed over the validation rows
    smoothed_error: float
    error: float

    @classmethod
    def above(cls, plain: Measured, allowed: float, total_cost: float, *, strict_loss: bool) -> "UtilityLimit":
        loss_slack = 0.0 if strict_loss else min(_NEGLIGIBLE_LOSS * total_cost, _NEGLIGIBLE_SHARE * plain.loss)
        error_slack = min(_NEGLIGIBLE_ERROR, _NEGLIGIBLE_SHARE * plain.smoothed_error)
        return cls(
            plain.loss + allowed * total_cost + loss_slack,
            plain.smoothed_error + allowed + error_slack,
            plain.error + allowed + _COUNTING_NOISE,
        )

    def admits(self, measured: Measured) -> bool:
        return (
            measured.loss <= self.loss
            and measured.smoothed_error <= self.smoothed_error
            and measured.error <= self.error
        )


NO_LIMIT = UtilityLimit(np.inf, np.inf, np.inf)


def cross_validated(fit: Fit, validation: Validation, folds: Array) -> Measured:
    """A fit that was trained on the held-out rows too, measured on each fold of them by a refit without that fold."""
    row_numbers = np.arange(fit.design.n_rows)[validation.rows]
    margins = np.empty(len(folds))
    for fold in np.unique(folds):
        in_fold = folds == fold
        weights = fit.weights.copy()
        weights[row_numbers[in_fold]] = 0.0
        margins[in_fold] = validation.margins(fit.refit(weights))[in_fold]
    return Measured(validation, margins)
