"""How much loss and error a reweighed model may have, given those of the plain model on all the rows."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.shards import Shards
from fairkernel.influence.fit import Fit
from fairkernel.influence.validation import Measured, MeasuredShard, Validation

# The plain model is the optimum on its own rows, so any change costs something there. This much counts as nothing.
_NEGLIGIBLE_LOSS = 0.002
_NEGLIGIBLE_ERROR = 0.001
_NEGLIGIBLE_SHARE = 0.01  # of the plain figure: the cap for rare outcomes, whose loss and error are small
_COUNTING_NOISE = 0.003  # the count of mistakes is noisier than the smoothed error, and only backs it up

PLAIN_FOLDS = 4  # of the held-out rows: each refit of the plain model then has 94% of all the rows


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


def cross_validated(fit: Fit, validation: Validation, folds: Shards[Array]) -> Measured:
    """A fit that was trained on the held-out rows too, measured on each fold of them by a refit without that fold.

    `folds` has each held-out row's fold, and a negative number for every other row.
    """
    margins = validation.margins(fit)
    for fold in range(PLAIN_FOLDS):
        in_fold = folds.map(np.equal, fold)
        refitted = fit.refit(fit.weighting.without(in_fold))
        margins = validation.shards.map(_with_fold, margins, in_fold, refitted.margins).keep()
    return validation.measure(margins)


def _with_fold(shard: MeasuredShard, measured: Array, in_fold: Array, refitted: Array) -> Array:
    return np.where(in_fold[shard.rows], refitted[shard.rows], measured)
