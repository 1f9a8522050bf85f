"""The margins by which a fit is measured: as they are, or with each row's effect on itself taken out.

A measured row can move its own margin in two ways. The model may be trained on it. And it is part of the gradients
that choose which weight to remove, so the search can fit its noise even if it is held out.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fairkernel.arrays import Array
from fairkernel.influence.leverage import Leverage
from fairkernel.influence.scores import Fit
from fairkernel.influence.validation import Validation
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
    scores: Array  # (k, n): the change in each when a training row is removed
    slopes: list[Array]  # k derivatives by the measured rows' margins, where they are needed later

    def gaps_only(self) -> "Linearisation":
        return Linearisation(self.gradients[:-1], self.directions[:-1], self.scores[:-1], self.slopes[:-1])


class Margins(Protocol):
    """One fit, as the validation rows see it."""

    @property
    def fit(self) -> Fit: ...
    def values(self) -> Array: ...
    def linearise(self, slopes: list[Array]) -> Linearisation: ...
    def after_step(self, fit: Fit, chosen_by: Linearisation) -> "Margins": ...


@dataclass(frozen=True)
class RawMargins:
    """For a model that is too small to overfit the measured rows."""

    fit: Fit
    validation: Validation

    def values(self) -> Array:
        return self.validation.margins(self.fit)

    def linearise(self, slopes: list[Array]) -> Linearisation:
        gradients = [self.validation.gradient(each) for each in slopes]
        directions = self.fit.directions(gradients)
        return Linearisation(np.array(gradients), directions, self.fit.influence(directions), [])

    def after_step(self, fit: Fit, chosen_by: Linearisation) -> "RawMargins":
        return RawMargins(fit, self.validation)


@dataclass(frozen=True)
class LeaveOneOutMargins:
    """Each margin as it would be had neither the fit nor the search seen that person, to one Newton step."""

    fit: Fit
    validation: Validation
    leverage: Leverage
    curvature: float  # the summed curvature at which the leverage was taken
    steered: Array  # how far each row has moved its own margin through the choice of weights

    @classmethod
    def first(cls, fit: Fit, validation: Validation) -> "LeaveOneOutMargins":
        leverage = Leverage.of(fit, validation.design, validation.rows, validation.cells)
        curvature = float(fit.terms().curvature.sum())
        return cls(fit, validation, leverage, curvature, np.zeros(len(validation.cells)))

    def values(self) -> Array:
        margins = self.validation.margins(self.fit)
        if not self.validation.is_training_set(self.fit):
            return np.asarray(margins - self.steered)
        terms = self.fit.terms()
        own_move = self.steered - self.leverage.own_effect(terms.gradient)
        self_weight = np.clip(self.leverage.own_effect(terms.curvature), 0, _MOST_SELF_WEIGHT)
        largest = np.abs(margins) + _FURTHEST_PAST_ZERO
        return np.asarray(margins - np.clip(own_move / (1 - self_weight), -largest, largest))

    def linearise(self, slopes: list[Array]) -> Linearisation:
        if self.validation.is_training_set(self.fit):  # or a few rows with rare columns would lead the search
            slopes = [each / (1 + (self.leverage.own / _UNCERTAIN) ** 2) for each in slopes]
        linear = RawMargins(self.fit, self.validation).linearise(slopes)
        if self.validation.is_training_set(self.fit):  # removing a row does nothing to its own leave-one-out margin
            residuals = self.fit.terms().gradient
            for scores, each in zip(linear.scores[:-1], slopes[:-1], strict=True):
                scores -= residuals * self.leverage.own_effect(each)
        return replace(linear, slopes=slopes)

    def after_step(self, fit: Fit, chosen_by: Linearisation) -> "LeaveOneOutMargins":
        # The step is close to a combination of the directions, and each row's share in those is known.
        amounts = _amounts_of_directions(fit.coef - self.fit.coef, chosen_by)
        factors = np.zeros(len(self.steered))
        for amount, slopes in zip(amounts, chosen_by.slopes, strict=True):
            factors += amount * slopes
        steered = self.steered + self.leverage.own_effect(factors)
        if self.validation.is_training_set(fit):
            # Removing the rows that a fit gets wrong sharpens it, and with it each row's effect on itself.
            before = self.validation.margins(self.fit)
            growth = self.validation.spread(self.validation.margins(fit)) / self.validation.spread(before)
            steered -= (growth - 1) * self.leverage.own_effect(self.fit.terms().gradient)
        if abs(fit.terms().curvature.sum() - self.curvature) > _STALE * self.curvature:
            return replace(self.first(fit, self.validation), steered=steered)
        return replace(self, fit=fit, steered=steered)


def _amounts_of_directions(step: Array, linear: Linearisation) -> Array:
    """The combination of the directions that is nearest to the step, in the Hessian's norm."""
    with serial_blas():
        gram = linear.gradients @ linear.directions.T
        sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        amounts = np.linalg.lstsq(gram / sizes / sizes[:, None], linear.gradients @ step / sizes, _COLLINEAR)[0]
    return np.asarray(amounts / sizes)
