"""Which rows a model is trained on and which it is measured on. What is delivered is what was measured."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.cells import Cells
from fairkernel.data.lookalikes import find_lookalikes
from fairkernel.data.people import Lookalikes, may_hold_copies, people_per_label, with_copies, with_ids
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.scored import ScoredRows, ScoredShard
from fairkernel.data.spans import find_repeats, with_repeats
from fairkernel.fairness.capacity import (
    COUNTED_SHARE,
    INTERVAL_LEVEL,
    LEVEL_ON_FITTED_ROWS,
    ROWS_PER_PARAMETER,
    Evidence,
    Fitting,
    Optimism,
    effective_rows,
)
from fairkernel.fairness.screening import name_unmeasured_groups
from fairkernel.learners.folds import Fold, split_rows
from fairkernel.learners.learner import Learner, Part, Target
from fairkernel.support.errors import warn

Model = TypeVar("Model")
RateSizes = Callable[[CellTable], Array]  # the effective rows behind each constrained rate

AUTO_FOLDS = 4  # each model then learns from three quarters of the rows
MIN_ROWS_TO_SPLIT = 50  # fewer leave a fold too little to learn from or to measure
_ENOUGH_MEASURED = 2500  # rows behind a rate bring its standard error to .01, the default tolerance
_MOST_MODELLED_GROUPS = 32  # times strata. The chance of each, given X, takes ten small trees


def with_people(rows: Rows, *, thorough: bool = True) -> Rows:
    """The rows, knowing which are one person: by their ids, or else because they are copies.

    Where no rows are split, copies only widen the intervals, so a quick look that may miss a few is enough.
    """
    if rows.knows_people:
        return rows
    lookalikes = find_lookalikes(rows)
    has_people = rows.has_ids or lookalikes.has_copies
    may_span = rows.shards.n_shards > 1 and (has_people or (thorough and not lookalikes.is_complete))
    repeats = find_repeats(rows, lookalikes) if may_span else None
    found = rows.map(_with_people, thorough, lookalikes) if repeats is None else rows.map(with_repeats, repeats)
    return replace(found, lookalikes=lookalikes, knows_people=thorough or may_span)


def _with_people(shard: Shard, thorough: bool, lookalikes: Lookalikes) -> Shard:
    if shard.cells.people is not None:
        return shard
    if shard.ids is not None:
        return replace(shard, cells=with_ids(shard.cells, shard.ids))
    if thorough or may_hold_copies(shard.X, len(shard.cells)):
        return replace(shard, cells=with_copies(shard.cells, shard.X, shard.target, lookalikes.among))
    return shard


def count_people(rows: Rows) -> Array:
    """How many people have each class."""
    return np.asarray(rows.total(_count_people))


def _count_people(shard: Shard) -> Array:
    if shard.n_later is None:
        return people_per_label(shard.cells)
    return np.asarray(people_per_label(replace(shard.cells, people=None)) - shard.n_later)


def _table_at(shard: Shard, positions: Array) -> CellTable | None:
    return shard.cells.take(positions).table if len(positions) else None


def _scored(shard: Shard, score: Callable[[Any, Any], Array], model: Any) -> ScoredShard:
    return ScoredShard(shard.cells, score(model, shard.X))


def _fold_after_fold(shard: Shard, *by_fold: ScoredShard | None) -> ScoredShard | None:
    """A small shard may have no rows in a fold."""
    present = [scored for scored in by_fold if scored is not None]
    return ScoredShard.joined(present) if present else None


@dataclass(frozen=True)
class Plan:
    """Without folds, one model is trained and measured on all the rows."""

    rows: Rows  # with their people known
    folds: list[Fold]
    make_part: Callable[[Fold | None], Part]
    flattery: float = 0.0  # of one model on its own rows: see `Evidence.flattery`
    # Only where rates are to be estimated from each row's risk: the plan that counts them, if the risks prove wrong.
    by_counts: "Callable[[], Plan] | None" = None
    suits_risks: bool = False  # its default folds measure all rows, for rates that rest on few labels of two classes

    def parts(self) -> Iterator[Part]:
        """One at a time, since each holds a copy of its rows."""
        return map(self.make_part, self.folds) if self.folds else iter([self.make_part(None)])

    @cached_property
    def _tables(self) -> list[CellTable]:
        return [self.rows.total(_table_at, fold.test) for fold in self.folds] or [self.rows.table]

    @cached_property
    def measured(self) -> CellTable:
        return sum(self._tables[1:], self._tables[0])

    @property
    def measured_on(self) -> str:
        if self.by_counts is not None:
            return "risks"
        return {0: "training", 1: "holdout"}.get(len(self.folds), "cross-validation")

    @property
    def optimism(self) -> Optimism:
        """Of a model that was fitted to its limits."""
        return Optimism(INTERVAL_LEVEL if self.folds else LEVEL_ON_FITTED_ROWS, self.flattery)

    @property
    def shares(self) -> Array:
        """Each part's share of the measured weight, which is also its share of the delivered model."""
        weights = np.array([table.totals.sum() for table in self._tables])
        return np.asarray(weights / weights.sum())

    def measured_positions(self) -> Array:
        """Of the measured rows, fold after fold."""
        if not self.folds:
            return np.arange(self.rows.table.n_rows)
        return np.concatenate([fold.test.only() for fold in self.folds])

    def measured_cells(self) -> Cells:
        cells = self.rows.whole().cells
        return cells.take(self.measured_positions()) if self.folds else cells

    def scored(
        self, fit: Callable[[Part], Model], score: Callable[[Model, Any], Array]
    ) -> tuple[list[Model], ScoredRows]:
        """Each part's model, and the measured rows with their scores by the model of their own fold."""
        models = []
        by_fold = []
        for part in self.parts():
            models.append(fit(part))
            by_fold.append(part.held.shards.map(_scored, score, models[-1]).keep())
        return models, ScoredRows.of(self.rows.shards.map(_fold_after_fold, *by_fold))

    def out_of_fold(
        self, fit: Callable[[Part], Model], score: Callable[[Model, Any], Array]
    ) -> tuple[list[Model], Array]:
        """As `scored`, with just the scores of rows that lie in memory."""
        models, measured = self.scored(fit, score)
        return models, measured.whole().scores


class _Whole(NamedTuple):
    """All the rows as one part, and the size of the learner on them."""

    part: Part
    n_parameters: float

    @classmethod
    def of(cls, learner: Learner, rows: Rows, target: Target) -> "_Whole":
        part = learner.part(rows, target)  # only a Pipeline's fitted steps tell how many columns they make
        n_columns = part.train.columns.count or np.asarray(part.X).size // rows.table.n_rows
        return cls(part, learner.n_parameters(n_columns, rows.layout.n_classes))


@dataclass(frozen=True)
class Validation:
    """`setting` is the user's, whose parameter is called `name`."""

    setting: Any
    name: str
    seed: int
    has_ids: bool = False
    fitting: Fitting = Fitting.PLAIN
    guaranteed: bool = False  # margins rest on the measured rows, so there should be as many as possible
    rates_use_labels: bool = True

    @property
    def is_auto(self) -> bool:
        return isinstance(self.setting, str) and self.setting == "auto"

    def plan(self, learner: Learner, rows: Rows, target: Target, rate_sizes: RateSizes) -> Plan:
        has_known_size = learner.n_parameters(0) < math.inf
        if self.setting is None:
            if self.guaranteed or self.has_ids:
                rows = with_people(rows, thorough=False)
            if self.fitting.is_one_model and has_known_size:
                evidence = Evidence.of(rows.table, rate_sizes(rows.table))
                return self._on_all_rows(_Whole.of(learner, rows, target), evidence)
            return _plan(learner, rows, target, [])
        # Margins allow for sampling noise alone, so they would not hold on rows that were fitted to the limits.
        needs_new_rows = self.guaranteed and self.fitting is not Fitting.PLAIN
        if self.is_auto and not needs_new_rows and (has_known_size or self.fitting is Fitting.ONE_RUN):
            rows = with_people(rows, thorough=not has_known_size)
            unsplit = self._for_one_run if self.fitting is Fitting.ONE_RUN else self._unsplit_if_safe
            if (plan := unsplit(learner, rows, target, rate_sizes)) is not None:
                return plan
        return self._held_out(learner, rows, target, rate_sizes)

    def _held_out(self, learner: Learner, rows: Rows, target: Target, rate_sizes: RateSizes) -> Plan:
        rows = with_people(rows)
        folds = self._auto_folds(rows, rate_sizes) if self.is_auto else self._split(self.setting, rows)
        if len(folds) > 1 and self.fitting.is_one_model:
            raise ValueError(f"One model is delivered, so {self.name} must be a single split and not several folds.")
        plan = _plan(learner, rows, target, folds)
        name_unmeasured_groups(rows.table, plan.measured)
        is_thin = self.is_auto and not self.guaranteed and len(folds) == AUTO_FOLDS and self.rates_use_labels
        has_two_labels = rows.layout.n_classes == 2 and rows.table.counts.sum(axis=(0, 1)).min() >= ROWS_PER_PARAMETER
        return replace(plan, suits_risks=is_thin and has_two_labels)

    def _unsplit_if_safe(self, learner: Learner, rows: Rows, target: Target, rate_sizes: RateSizes) -> Plan | None:
        """A plan on all the rows, if the learner is too small to overfit them."""
        evidence = Evidence.of(rows.table, rate_sizes(rows.table))
        fewest_parameters = learner.n_parameters(0, rows.layout.n_classes)
        if not evidence.cannot_overfit(fewest_parameters, self.fitting):  # this spares fitting a Pipeline's steps
            return None
        whole = _Whole.of(learner, rows, target)
        if not evidence.cannot_overfit(whole.n_parameters, self.fitting):
            return None
        return self._on_all_rows(whole, evidence)

    def _for_one_run(self, learner: Learner, rows: Rows, target: Target, rate_sizes: RateSizes) -> Plan | None:
        """A plan on all the rows, with rates from risks where counts would be noisy. None holds rows out."""
        evidence = Evidence.of(rows.table, rate_sizes(rows.table))
        people = count_people(rows)
        if people.sum() < MIN_ROWS_TO_SPLIT or people.min() < ROWS_PER_PARAMETER or not learner.front_ignores_targets:
            return None
        is_thick = evidence.rate_sizes.min(initial=people.sum()) >= _ENOUGH_MEASURED * AUTO_FOLDS
        if learner.n_parameters(0) == math.inf:
            if is_thick or np.count_nonzero(rows.table.totals.sum(axis=-1)) > _MOST_MODELLED_GROUPS:
                return None
            return replace(
                _plan(learner, rows, target, []), by_counts=lambda: self._held_out(learner, rows, target, rate_sizes)
            )
        whole = _Whole.of(learner, rows, target)
        if people.sum() < ROWS_PER_PARAMETER * whole.n_parameters:
            return None
        counted = self._on_all_rows(whole, evidence)
        if is_thick or not self.rates_use_labels:
            return counted
        return replace(counted, flattery=COUNTED_SHARE * counted.flattery, by_counts=lambda: counted)

    def _on_all_rows(self, whole: _Whole, evidence: Evidence) -> Plan:
        flattery = evidence.flattery(whole.n_parameters) if self.fitting.is_one_model else 0.0
        return Plan(whole.part.held, [], lambda _: whole.part, flattery)

    def _split(self, setting: Any, rows: Rows) -> list[Fold]:
        return split_rows(setting, rows, self.seed, self.name)

    def _auto_folds(self, rows: Rows, rate_sizes: RateSizes) -> list[Fold]:
        """As many of the folds as it takes to measure the thinnest rate well. Each costs a fit per iteration."""
        people = count_people(rows)
        has_labels_in_every_fold = (people > 1).sum() >= min((people > 0).sum(), 2)
        if people.sum() < MIN_ROWS_TO_SPLIT or not has_labels_in_every_fold:
            warn(
                f"With under {MIN_ROWS_TO_SPLIT} distinct rows, or with all but a few in one class, none are held out. "
                "A learner that memorises them would look fair."
            )
            return []
        folds = self._split(AUTO_FOLDS, rows)
        if self.fitting.is_one_model:
            return folds[:1]
        if self.guaranteed:
            return folds
        everyone = effective_rows(rows.table.totals.sum(keepdims=True), rows.table.squares.sum(keepdims=True))
        thinnest = np.concatenate([rate_sizes(rows.table), everyone.ravel()]).min()
        return folds[: math.ceil(_ENOUGH_MEASURED * AUTO_FOLDS / thinnest)]


def _plan(learner: Learner, rows: Rows, target: Target, folds: list[Fold]) -> Plan:
    return Plan(rows, folds, lambda fold: learner.part(rows, target, fold))
