"""A regressor's fits on shifted targets, and their predictions for the measured rows."""

import time
from typing import Any

import numpy as np
from sklearn.dummy import DummyRegressor

from fairkernel.arrays import Array
from fairkernel.learners import shifted_targets
from fairkernel.learners.learner import Learner, Part
from fairkernel.learners.least_squares import is_linear, summed
from fairkernel.learners.validation import Plan
from fairkernel.reduction.loss_task import checked_predictions, target_of
from fairkernel.reduction.result import Member
from fairkernel.support.threads import serial_blas

PLAIN = 0  # the learner's fit on the true targets
CONSTANT = 1  # it has no gaps, so some average always meets the limits


class Members:
    """The plain fit, a constant, and the fits that are added. Predictions are held less `centre`, in units of `unit`.

    Attributes
    ----------
    cells : Cells
        Of the measured rows.
    target : (n_measured,) array
        In the user's units.
    means : (k, n_cells) array
        Each member's mean prediction in each cell.
    products : (k, k) array
        The mean product of two members' differences from the plain fit.
    """

    def __init__(self, learner: Learner, plan: Plan) -> None:
        self._learner = learner
        self._parts = list(plan.parts())
        self._shares = plan.shares
        self.is_linear = is_linear(learner.last)
        self._may_scale = not self.is_linear and bool(target_of(plan.rows.whole()).min() >= 0)
        self._scales = self._may_scale and shifted_targets.needs_positive_targets(learner.last)
        self.cells = plan.measured_cells()
        self.target = np.concatenate([target_of(part.held.whole()) for part in self._parts])
        self.fit_seconds: list[float] = []

        self._models = [[self._fit(part, target_of(part.train.whole())) for part in self._parts], []]
        plain = self._predictions(self._models[PLAIN])
        self.centre = self.mean(plain)
        self.unit = self.spread(self.target) or self.spread(plain) or 1.0
        self._plain = (plain - self.centre) / self.unit
        self._constant = 0.0 if self.is_linear and not learner.last.fit_intercept else self.centre
        self._changes: list[Array] = []
        self.means = np.empty((0, self.cells.size))
        self.products = np.empty((0, 0))
        self._record(plain)
        self._record(np.full(len(plain), self._constant))

    def mean(self, values: Array) -> float:
        """Over the measured rows."""
        return float(np.average(values, weights=self.cells.weights))

    def spread(self, values: Array) -> float:
        return float(np.sqrt(self.mean((values - self.mean(values)) ** 2)))

    @property
    def n_parameters(self) -> float:
        """Of one fit. Infinite unless the learner's size is known."""
        return self._learner.n_parameters(self._parts[0].train.columns.count or 1)

    def add(self, shifts: Array) -> None:
        """Fit the learner with each cell's targets moved by its shift, (n_cells,)."""
        self._models.append([self._fit_shifted(part, shifts * self.unit) for part in self._parts])
        self._record(self._predictions(self._models[-1]))

    def _fit_shifted(self, part: Part, shifts: Array) -> Any:
        target = target_of(part.train.whole())
        if not self._scales:
            moved = shifted_targets.added(target, part.cells, shifts)
            try:
                return self._fit(part, moved)
            except Exception:  # each library refuses negative targets with an error of its own
                if not self._may_scale or moved.min() > 0:
                    raise
                self._scales = True
        return self._fit(part, shifted_targets.scaled(target, part.cells, shifts))

    def _fit(self, part: Part, target: Array) -> Any:
        started = time.perf_counter()
        if self.is_linear:  # centred, and then in double precision, or a sum of fits would magnify their rounding
            level = float(np.average(target, weights=part.cells.weights)) if self._learner.last.fit_intercept else 0.0
            model = summed([self._learner.fit_last(part, target - level, part.cells.weights)], np.ones(1), level)
        else:
            model = self._learner.fit_last(part, target, part.cells.weights)
        self.fit_seconds.append(time.perf_counter() - started)
        return model

    def _predictions(self, models: list[Any]) -> Array:
        """Each measured row's, by the model of its own fold."""
        folds = zip(models, self._parts, strict=True)
        own = [checked_predictions(model, part.measured.whole().X) for model, part in folds]
        return np.concatenate(own, dtype=float)

    def _record(self, predictions: Array) -> None:
        standard = (predictions - self.centre) / self.unit
        change = standard - self._plain
        self._changes.append(change)
        weighted = change if self.cells.weights is None else change * self.cells.weights
        with serial_blas():
            products = np.array([weighted @ other for other in self._changes]) / self.cells.totals.sum()
        self.products = np.pad(self.products, (0, 1))
        self.products[-1] = products
        self.products[:, -1] = products
        self.means = np.vstack([self.means, self.cells.table.means(self.cells.sums(standard)).ravel()])

    def averaged(self, weights: Array) -> Array:
        """The measured rows' predictions under weights (k,) that add up to 1."""
        total = self._plain.copy()
        for member in np.flatnonzero(weights[CONSTANT:]) + CONSTANT:
            total += weights[member] * self._changes[member]
        return total

    def delivered(self, weights: Array) -> list[Member]:
        """The models of an average. Linear fits become one for each fold."""
        fitted = [member for member in range(len(weights)) if member != CONSTANT]
        members = []
        for fold, (part, share) in enumerate(zip(self._parts, self._shares.tolist(), strict=True)):
            models = [self._models[member][fold] for member in fitted]
            if self.is_linear:
                own = [(summed(models, weights[fitted], weights[CONSTANT] * self._constant), 1.0)]
            else:
                own = list(zip(models, weights[fitted].tolist(), strict=True))
            members += [
                Member(self._learner.whole(part.front, model), share * weight) for model, weight in own if weight
            ]
        if weights[CONSTANT] and not self.is_linear:
            members.append(Member(DummyRegressor().fit([[0.0]], [self._constant]), float(weights[CONSTANT])))
        return members
