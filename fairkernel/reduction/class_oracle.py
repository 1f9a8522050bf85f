"""A learner of several classes as an oracle. It answers with each fit under many offsets on its scores."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.fairness.constraints import Constraints
from fairkernel.learners.class_trainers import ClassTrainer
from fairkernel.reduction.offsets import Line, OffsetRows
from fairkernel.reduction.pool import CONSTANT
from fairkernel.reduction.result import Member
from fairkernel.reduction.search import Solution
from fairkernel.rules.offset_classifier import OffsetClassifier

MAX_MEANS = 1 << 17  # per member of the pool: a megabyte, and 13 groups of 100 classes

_FIT_MEANS = 1 << 19  # in all the members of one fit, so that a long search's pool stays near a gigabyte
_SWEEPS = 2  # over the classes; the next fit does more than a third would
_AIMING_SWEEPS = 6  # each lands several times nearer a limit, so these reach a single row
_EXCESS_PRICE = 3.0  # per unit of excess; moving a rate costs at most its own size in error, if the groups allow it
_LEAST_GAIN = 1e-12  # of the mean cost; less is rounding


class _Choice(NamedTuple):
    """One member of an answer."""

    models: list[OffsetClassifier]  # one per fold, or none for a constant
    offsets: Array  # (k,)


class _Candidates(NamedTuple):
    offsets: Array  # (n_members, k)
    sums: Array  # (n_members, k, n_cells)


def require_poolable(cells: Sequence[int]) -> None:
    """`cells` is the shape (strata, groups, classes)."""
    n_means = math.prod(cells) * cells[-1]
    if n_means > MAX_MEANS:
        raise ValueError(
            f"Strata times groups times classes squared make {n_means:,}, past the reduction's limit of "
            f"{MAX_MEANS:,}. Merge classes, or bin sensitive_features or control_features more coarsely."
        )


class ClassOracle:
    """Fits for the search's costs, and answers with the weight that each member gives each class in each cell.

    `cells` are those of the trainers' measured rows, one after another, and `shares` are the trainers' shares of them.
    Without `tries_offsets`, the answer is the fit as it decides by itself.
    """

    def __init__(
        self, trainers: list[ClassTrainer], cells: Cells, shares: Array, *, tries_offsets: bool = True
    ) -> None:
        self._trainers = trainers
        self._cells = cells
        self._measured = cells.table
        self._shares = shares
        self._tries_offsets = tries_offsets
        self._answers = {CONSTANT: [_Choice([], offsets) for offsets in np.eye(cells.layout.n_classes)]}
        self._aim: Constraints | None = None
        self.fit_seconds: list[float] = []

    def __call__(self, costs: Array) -> Array:
        choices, sums = self._answer(costs)
        self._answers[len(self._answers) - 1] = choices
        return sums

    def aim_at(self, constraints: Constraints) -> None:
        """From now on, also look for offsets that meet these limits alone."""
        self._aim = constraints

    def plain_means(self, costs: Array) -> Array:
        """The cell means of the best classifier for these costs. It is no answer, but its fit serves the next."""
        _, sums = self._answer(costs)
        return self._measured.means(sums[np.tensordot(sums, costs, costs.ndim).argmin()]).ravel()

    @property
    def models(self) -> list[OffsetClassifier]:
        choices = chain.from_iterable(self._answers.values())
        return list({id(model): model for choice in choices for model in choice.models}.values())

    def members(self, solution: Solution) -> list[Member]:
        """The solution's classifiers. The folds of a fit share its weight."""
        members = []
        for (call, row), weight in zip(solution.members, solution.weights.tolist(), strict=True):
            models, offsets = self._answers[call][row]
            constant = OffsetClassifier(None, "constant", offsets, (None,) * len(offsets))
            shared = zip(models, self._shares.tolist(), strict=True) if models else [(constant, 1.0)]
            for model, share in shared:
                shifted = OffsetClassifier(model.learner, model.method, offsets.copy(), model.labels)
                members.append(Member(shifted, weight * share))
        return members

    def release_rows(self) -> None:
        """Keep the fitted models only. There can be no further call."""
        del self._trainers, self._cells

    def _answer(self, costs: Array) -> tuple[list[_Choice], Array]:
        by_trainer = [trainer.fit(costs) for trainer in self._trainers]
        self.fit_seconds = [seconds for trainer in self._trainers for seconds in trainer.fit_seconds]
        by_cell = costs.reshape(len(costs), -1)
        if not all(by_trainer):  # one class is the cheapest everywhere
            totals = self._measured.totals
            constant = self._answers[CONSTANT][(by_cell @ totals.ravel()).argmin()]
            return [constant], np.multiply.outer(constant.offsets, totals)[None]
        choices = []
        sums = []
        for fits in zip(*by_trainer, strict=False):  # a way to fit counts only if every fold took it
            models = [fit.model for fit in fits]
            for found in self._candidates(np.concatenate([fit.scores for fit in fits]), by_cell):
                choices += [_Choice(models, offsets) for offsets in found.offsets]
                sums.append(found.sums)
        return choices, np.concatenate(sums).reshape(-1, *costs.shape)

    def _candidates(self, scores: Array, costs: Array) -> Iterator[_Candidates]:
        rows = OffsetRows(scores, self._cells)
        yield _present(rows)
        if not self._tries_offsets:
            return
        _descend(rows, costs, _LEAST_GAIN * self._measured.totals.sum())
        yield _present(rows)
        yield from _neighbours(rows, costs.size)
        if self._aim is not None:
            _approach(rows, self._aim)
            yield _present(rows)


def _present(rows: OffsetRows) -> _Candidates:
    return _Candidates(rows.offsets[None], rows.sums()[None])


def _descend(rows: OffsetRows, costs: Array, least_gain: float) -> None:
    """Move each offset in turn to where the costs (k, n_cells) are least.

    Every offset could gain a little by luck, and together they would flatter the measured error. So a move must
    save more standard errors than the luckiest of them is likely to.
    """
    luck = math.sqrt(2 * math.log(len(costs) - 1))
    for _ in range(_SWEEPS):
        before = rows.offsets
        for moving in range(len(costs)):
            line = rows.line(moving)
            savings, errors = rows.savings(line, costs)
            _move_to_best(rows, line, savings - luck * errors, least_gain)
        if rows.offsets is before:
            return


def _move_to_best(rows: OffsetRows, line: Line, merits: Array, least_gain: float) -> None:
    """Of the stops that are equally good, the nearest."""
    if merits.max() > merits[line.start] + least_gain:
        best = np.flatnonzero(merits >= merits.max() - least_gain)
        rows.move(line, best[np.abs(best - line.start).argmin()])


def _neighbours(rows: OffsetRows, n_means: int) -> Iterator[_Candidates]:
    """Moves of one offset each, both ways and by several amounts, from which a mixture can correct any class."""
    n_classes = len(rows.offsets)
    per_class = _FIT_MEANS // (n_classes * n_means)
    for moving in range(n_classes if per_class else 0):
        line = rows.line(moving)
        if len(stops := _spread_stops(line, per_class)):
            yield _Candidates(rows.offsets_at(line, stops), rows.sums_at(line, stops))


def _spread_stops(line: Line, most: int) -> Array:
    stops: Array = np.delete(np.arange(len(line.stops)), line.start)
    return stops if len(stops) <= most else stops[np.linspace(0, len(stops) - 1, most + 2)[1:-1].astype(int)]


def _approach(rows: OffsetRows, aim: Constraints) -> None:
    """Move each offset in turn to where the error plus the price of the broken limits is least."""
    totals = np.where(aim.totals > 0, aim.totals, np.inf).ravel()
    for _ in range(_AIMING_SWEEPS):
        before = rows.offsets
        for moving in range(len(rows.offsets)):
            line = rows.line(moving)
            means = rows.sums_at(line, np.arange(len(line.stops))).reshape(len(line.stops), -1) / totals
            broken = np.array([aim.sides.with_partners(each) for each in aim.excesses(means)]).clip(0).sum(axis=(1, 2))
            _move_to_best(rows, line, -aim.errors(means) - _EXCESS_PRICE * broken, _LEAST_GAIN)
        if rows.offsets is before:
            return
