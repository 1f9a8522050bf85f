"""Logistic regression on weighted rows that lie in shards, and what removing each of them would do."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.data.groups import NO_STRATA, Layout
from fairkernel.data.shards import Shards
from fairkernel.influence.margin_loss import LossTerms
from fairkernel.linear.design import Design
from fairkernel.linear.linalg import Solve
from fairkernel.linear.logloss import LogLoss
from fairkernel.linear.newton import LogisticSettings, Newton
from fairkernel.linear.objective import Objective
from fairkernel.linear.summed_loss import DesignShard, SummedLoss
from fairkernel.support.threads import serial_blas

# As a share of the loss. With the solver's last step, which it does not check, chances are right to about six digits.
_PRECISION = 1e-10

_ONE_GROUP = Layout(NO_STRATA, [0])  # its two cells are the labels
LOG_LOSS = Objective.of_true_labels(np.ones(_ONE_GROUP.n_classes), _ONE_GROUP.cell_shape)


def cells_by_label(labels: Array, weights: Array | None) -> Cells:
    """The rows as a fit sees them: without groups."""
    codes = frozen(labels.astype(np.int32, copy=False))
    return Cells(codes, None if weights is None else frozen(weights), _ONE_GROUP)


def weights_of(cells: Cells) -> Array:
    """(n,): not to be written to."""
    return np.ones(len(cells)) if cells.weights is None else cells.weights


@dataclass(frozen=True)
class Weighting:
    """The training rows' labels and weights, class weights included."""

    cells: Shards[Cells]  # by label
    label_totals: Array  # (2,)

    @classmethod
    def of(cls, cells: Shards[Cells]) -> "Weighting":
        kept = cells.keep()
        return cls(kept, kept.total(_label_totals))

    @property
    def total(self) -> float:
        return float(self.label_totals.sum())

    @property
    def has_both_labels(self) -> bool:
        return bool(self.label_totals.all())

    def without(self, removed: Shards[Array]) -> "Weighting":
        """`removed` is the share of each row's weight that goes, or a mask of the rows that go."""
        return self.of(self.cells.map(_without, removed))


def _label_totals(cells: Cells) -> Array:
    return cells.totals.ravel()


def _without(cells: Cells, removed: Array) -> Cells:
    weights = 1.0 - removed
    weights *= weights_of(cells)
    return cells_by_label(cells.codes, weights)


@dataclass(frozen=True)
class Fit:
    """The optimum for one set of row weights."""

    newton: Newton
    designs: Shards[Design]
    n_rows: int
    weighting: Weighting
    parameters: Array
    inherited_solve: Solve | None = None  # that of a fit which differs from this one only by the solver's error

    @classmethod
    def first(cls, designs: Shards[Design], settings: LogisticSettings, weighting: Weighting) -> "Fit":
        if not weighting.has_both_labels:
            raise ValueError("y has one class only among the training rows; logistic regression needs both.")
        lengths, shifts, are_sparse = zip(*designs.map(_described).collect(), strict=True)
        newton = Newton(settings, shifts[0], any(are_sparse))
        return cls(newton, designs, sum(lengths), weighting, np.zeros(newton.size))._solved(None)

    def refit(self, weighting: Weighting, guess: Array | None = None) -> "Fit":
        """The solver starts from the `guess` at the parameters, or else from this fit's."""
        start = self.parameters if guess is None else guess
        return replace(self, weighting=weighting, inherited_solve=None)._solved(start)

    def polished(self) -> "Fit":
        """After one more step, with the exact Hessian that influence needs anyway. It about doubles the digits."""
        return replace(self, inherited_solve=self.solve)._solved(self.parameters)

    def _solved(self, start: Array | None) -> "Fit":
        with serial_blas():
            return replace(self, parameters=self.newton.fit_roughly(self.loss(), start, _PRECISION))

    def loss(self) -> SummedLoss:
        return SummedLoss(self.designs.map(DesignShard, self.weighting.cells), LOG_LOSS)

    def settled_loss(self) -> SummedLoss:
        """For Hessians at this fit, which then need no pass to find the rows' terms."""
        return SummedLoss.of_parts(self.designs.map(_settled_loss, self.terms, self.coef))

    @property
    def coef(self) -> Array:
        return self.newton.coef(self.parameters)

    @cached_property
    def margins(self) -> Shards[Array]:
        """Of the training rows."""
        return self.designs.map(Design.margins, self.coef).keep()

    @cached_property
    def terms(self) -> Shards[LossTerms]:
        """Of the training rows."""
        return self.weighting.cells.map(_terms, self.margins)

    @cached_property
    def solve(self) -> Solve:
        """With the exact Hessian by the parameters. The refits that follow begin with it too."""
        with serial_blas():
            return self.inherited_solve or self.newton.inverse_hessian(self.settled_loss(), self.parameters)

    def directions(self, gradients: Array) -> Array:
        """(k, d + 1): the inverse Hessian times each gradient by `coef`."""
        newton = self.newton
        with serial_blas():
            return np.array([newton.coef(self.solve(newton.pull_back(gradient))) for gradient in gradients])

    def influence(self, directions: Array) -> Shards[Array]:
        """(k, n) in each shard: the change in each quantity, given its direction, when a row is removed."""
        return self.designs.map(_influence, self.terms, directions)


def _described(design: Design) -> tuple[int, Array, bool]:
    return design.n_rows, design.shift, design.sparse


def _terms(cells: Cells, margins: Array) -> LossTerms:
    return LossTerms(margins, LOG_LOSS.packed(cells))


def _influence(design: Design, terms: LossTerms, directions: Array) -> Array:
    return design.influence(terms.gradient, directions)


def _settled_loss(design: Design, terms: LossTerms, coef: Array) -> LogLoss:
    return LogLoss(design, terms.packed).known_at(coef, terms.margins, terms.gradient)
