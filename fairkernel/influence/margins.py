"""The margins by which a fit is measured: as they are, or with each row's effect on itself taken out.

A measured row can move its own margin in two ways. The model may be trained on it. And it is part of the gradients
that choose which weight to remove, so the search can fit its noise even if it is held out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.shards import Shards
from fairkernel.influence.fit import Fit
from fairkernel.influence.leverage import Leverage, leverages
from fairkernel.influence.margin_loss import LossTerms
from fairkernel.influence.validation import MeasuredShard, Slopes, Validation
from fairkernel.support.threads import serial_blas

_STALE = 0.1  # leverages are renewed once the summed curvature has changed by this share
_MOST_SELF_WEIGHT = 0.99  # a row that alone settles a coefficient would otherwise divide by 0
_UNCERTAIN = 1.0  # a leverage is a margin's variance; past one unit of log-odds, a linear prediction means little
# In log-odds. The Newton step overshoots for a row that alone settles a coefficient: left out, it would get an
# ordinary margin, and not an extreme one of the other sign.
_FURTHEST_PAST_ZERO = 3.0
_COLLINEAR = 1e-8  # gradients of pairs that share groups are linearly dependent


@dataclass(frozen=True)
class Linearisation:
    """k quantities around one fit: the gaps of some pairs, widest first, and then the summed loss."""

    gradients: Array  # (k, d + 1)
    directions: Array  # (k, d + 1): the inverse Hessian times each gradient
    scores: Shards[Array]  # (k, n): the change in each when a training row is removed
    slopes: Shards[Slopes] | None = None  # where they are needed later

    def gaps_only(self) -> "Linearisation":
        """For `after_step`, which takes as many of the slopes as there are directions."""
        return replace(self, gradients=self.gradients[:-1], directions=self.directions[:-1])


class Margins(Protocol):
    """One fit, as the validation rows see it."""

    @property
    def fit(self) -> Fit: ...
    def values(self) -> Shards[Array]: ...
    def linearise(self, slopes: Shards[Slopes]) -> Linearisation: ...
    def after_step(self, fit: Fit, chosen_by: Linearisation) -> "Margins": ...


@dataclass(frozen=True)
class RawMargins:
    """For a model that is too small to overfit the measured rows."""

    fit: Fit
    validation: Validation

    def values(self) -> Shards[Array]:
        return self.validation.margins(self.fit)

    def linearise(self, slopes: Shards[Slopes]) -> Linearisation:
        gradients = self.validation.gradients(slopes)
        directions = self.fit.directions(gradients)
        return Linearisation(gradients, directions, self.fit.influence(directions).keep())

    def after_step(self, fit: Fit, chosen_by: Linearisation) -> "RawMargins":
        return RawMargins(fit, self.validation)


class _DatedLeverage(NamedTuple):
    leverage: Shards[Leverage]
    curvature: float  # the summed curvature of the fit at which it was taken


@dataclass(frozen=True)
class LeaveOneOutMargins:
    """Each margin as it would be had neither the fit nor the search seen that person, to one Newton step."""

    fit: Fit
    validation: Validation
    steered: Shards[Array]  # how far each row has moved its own margin through the choice of weights
    earlier: _DatedLeverage | None

    @classmethod
    def first(cls, fit: Fit, validation: Validation) -> "LeaveOneOutMargins":
        return cls(fit, validation, validation.shards.map(_unmoved), None)

    @cached_property
    def _dated(self) -> _DatedLeverage:
        """Found when first read: on held-out rows, a fit from which no step is taken needs none."""
        curvature = self.fit.terms.total(_summed_curvature)
        if self.earlier is not None and abs(curvature - self.earlier.curvature) <= _STALE * self.earlier.curvature:
            return self.earlier
        return _DatedLeverage(leverages(self.fit, self.validation), curvature)

    @property
    def leverage(self) -> Shards[Leverage]:
        return self._dated.leverage

    def values(self) -> Shards[Array]:
        if self.validation.is_training_set(self.fit):
            return self.leverage.map(_left_out, self.fit.terms, self.steered).keep()
        return self.validation.margins(self.fit).map(np.subtract, self.steered).keep()

    def linearise(self, slopes: Shards[Slopes]) -> Linearisation:
        is_training_set = self.validation.is_training_set(self.fit)
        slopes = (slopes.map(_damped, self.leverage) if is_training_set else slopes).keep()
        linear = RawMargins(self.fit, self.validation).linearise(slopes)
        if is_training_set:
            scores = linear.scores.map(_without_own_margins, self.leverage, self.fit.terms, slopes)
            linear = replace(linear, scores=scores.keep())
        return replace(linear, slopes=slopes)

    def after_step(self, fit: Fit, chosen_by: Linearisation) -> "LeaveOneOutMargins":
        # The step is close to a combination of the directions, and each row's share in those is known.
        amounts = _amounts_of_directions(fit.coef - self.fit.coef, chosen_by)
        steered = self.steered.map(_steered, self.leverage, chosen_by.slopes, amounts)
        if self.validation.is_training_set(fit):
            growth = self.validation.spread(fit.margins) / self.validation.spread(self.fit.margins)
            steered = steered.map(_sharpened, self.leverage, self.fit.terms, growth)
        return LeaveOneOutMargins(fit, self.validation, steered.keep(), self._dated)


def _summed_curvature(terms: LossTerms) -> float:
    return float(terms.curvature.sum())


def _unmoved(shard: MeasuredShard) -> Array:
    return np.zeros(len(shard.cells))


def _left_out(leverage: Leverage, terms: LossTerms, steered: Array) -> Array:
    """The margins of training rows."""
    own_move = steered - leverage.own_effect(terms.gradient)
    self_weight = np.clip(leverage.own_effect(terms.curvature), 0, _MOST_SELF_WEIGHT)
    largest = np.abs(terms.margins) + _FURTHEST_PAST_ZERO
    return np.asarray(terms.margins - np.clip(own_move / (1 - self_weight), -largest, largest))


def _damped(slopes: Slopes, leverage: Leverage) -> Slopes:
    """Or a few training rows with rare columns would lead the search."""
    damping = 1 + (leverage.own / _UNCERTAIN) ** 2
    return [each / damping for each in slopes]


def _without_own_margins(scores: Array, leverage: Leverage, terms: LossTerms, slopes: Slopes) -> Array:
    """Removing a row does nothing to its own leave-one-out margin."""
    residuals = terms.gradient
    corrected = scores.copy()  # a shard's value may be read again
    for of_gap, each in zip(corrected[:-1], slopes[:-1], strict=True):
        of_gap -= residuals * leverage.own_effect(each)
    return corrected


def _steered(steered: Array, leverage: Leverage, slopes: Slopes, amounts: Array) -> Array:
    factors = np.zeros(len(steered))
    for amount, each in zip(amounts, slopes[: len(amounts)], strict=True):
        factors += amount * each
    return np.asarray(steered + leverage.own_effect(factors))


def _sharpened(steered: Array, leverage: Leverage, terms: LossTerms, growth: float) -> Array:
    """Removing the rows that a fit gets wrong sharpens it, and with it each row's effect on itself."""
    return np.asarray(steered - (growth - 1) * leverage.own_effect(terms.gradient))


def _amounts_of_directions(step: Array, linear: Linearisation) -> Array:
    """The combination of the directions that is nearest to the step, in the Hessian's norm."""
    with serial_blas():
        gram = linear.gradients @ linear.directions.T
        sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        amounts = np.linalg.lstsq(gram / sizes / sizes[:, None], linear.gradients @ step / sizes, _COLLINEAR)[0]
    return np.asarray(amounts / sizes)
