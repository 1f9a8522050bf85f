"""Small fits before a fair run. They give each row's risk and, for a booster, the chance of each group given X.

A booster can learn a row's label and group by heart, and is then fair on its own rows only. So it learns from each
row's chances of the cells instead, and its training rows can also measure it.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import logit

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.scored import ScoredRows, ScoredShard
from fairkernel.data.shards import InMemory, Shards
from fairkernel.learners.binary import BinaryLearner
from fairkernel.learners.folds import Fold, split_rows
from fairkernel.learners.learner import Part
from fairkernel.learners.problem import Problem
from fairkernel.rules.cutoff_classifier import CutoffClassifier
from fairkernel.training.pilot_boosters import PilotBooster, pilot_booster
from fairkernel.training.risks import RiskTable, as_log_odds

_PATIENCE = 0.5  # rounds without gain, times the learning rate
_LEAST_CHANCE = 1e-7  # 1 less this is still under 1 in single precision
_OWN_LABEL_SHARE = 0.15  # for demographic parity alone. It wins back the accuracy that models of half the rows lack
# Risks that explain this share of the labels' variance are as noisy as the labels, and teach a booster less.
_NEARLY_CERTAIN = 0.6
_ROWS_TO_HOLD_OUT = 400  # behind the thinnest rate, so that a quarter is 100


def spread_by_risks(problem: Problem, part: Part) -> tuple[Part, Array | None] | None:
    """The part with its rows spread over the labels, and for a booster each row's chances of the cells.

    None if a booster does better with its own labels, and held-out rows.
    """
    constraints = problem.parity.constraints(part.train.table)
    halves = split_rows(2, part.held, problem.seed, "validation")
    booster = pilot_booster(problem.binary, part)
    if booster is None:
        scores = _linear_scores(problem.binary, part.train, halves)
    else:
        scores = InMemory(_boosted_scores(booster, part.cells, halves))
    table = risk_table(part.train, scores)
    chances = None
    if booster is not None:
        if table.explained > _NEARLY_CERTAIN and constraints.sizes.min(initial=np.inf) >= _ROWS_TO_HOLD_OUT:
            return None
        own_share = 0.0 if constraints.uses_labels or constraints.bounds else _OWN_LABEL_SHARE
        chances = _cell_chances(booster, part.cells, table, scores.only(), own_share)
    train = spread_rows(part.train, scores, table)
    held = train if part.held is part.train else spread_rows(part.held, scores, table)
    return replace(part, train=train, held=held), chances


def risk_table(rows: Rows, scores: Shards[Array]) -> RiskTable:
    return RiskTable.fitted(ScoredRows(rows.shards.map(_scored, scores), rows.table))


def spread_rows(rows: Rows, scores: Shards[Array], table: RiskTable) -> Rows:
    return rows.map(_spread, scores, table)


def _scored(shard: Shard, scores: Array) -> ScoredShard:
    return ScoredShard(shard.cells, scores)


def _spread(shard: Shard, scores: Array, table: RiskTable) -> Shard:
    return replace(shard, cells=table.spread(shard.cells, scores))


def _linear_scores(learner: BinaryLearner, rows: Rows, halves: list[Fold]) -> Shards[Array]:
    """Each row's log-odds by the plain model of the other half."""
    by_half = (rows.take(half.train) for half in halves)
    models = [learner.fit_own(Part(own, own, {}, [])) for own in by_half]
    return by_other_half(rows, halves[0].test, models)


def by_other_half(rows: Rows, unseen_by_first: Shards[Array], models: list[CutoffClassifier]) -> Shards[Array]:
    """Each row's log-odds by that one of two models which has not seen it."""
    return rows.shards.map(_by_other_half, unseen_by_first, models).keep()


def _by_other_half(shard: Shard, unseen_by_first: Array, models: list[CutoffClassifier]) -> Array:
    first, scores = (model.scores(shard.X) for model in models)
    scores[unseen_by_first] = first[unseen_by_first]
    return as_log_odds(scores, models[0].method)


def _boosted_scores(booster: PilotBooster, cells: Cells, halves: list[Fold]) -> Array:
    """Each row's log-odds by a booster of the other half, which stops once this half's log-loss no longer falls."""
    scores = np.empty(len(cells))
    for half in halves:
        is_held = np.zeros(len(cells), bool)
        is_held[half.test.only()] = True
        is_negative = cells.labels[is_held] == 0
        weights = None if cells.weights is None else cells.weights[is_held]
        least_loss = math.inf
        n_idle = 0
        for chances in booster.rounds(is_held):
            risks = (1 - chances if booster.is_backwards else chances).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
            loss = -np.average(np.log(np.abs(is_negative - risks)), weights=weights)
            n_idle = 0 if loss < least_loss else n_idle + 1
            least_loss = min(loss, least_loss)
            if n_idle * booster.learning_rate >= _PATIENCE:
                break
        scores[is_held] = logit(risks)
    return scores


def _cell_chances(booster: PilotBooster, cells: Cells, table: RiskTable, scores: Array, own_share: float) -> Array:
    """(n, n_cells): the chance of each slot, times that of each label within it."""
    slots = np.flatnonzero(cells.totals.sum(axis=-1))
    places = slots.searchsorted(cells.slots).clip(max=len(slots) - 1)  # rows of other slots have no weight
    of_slots = booster.group_chances(places, len(slots)) if len(slots) > 1 else np.ones((len(cells), 1))
    bins = table.bins_of(scores)
    own_labels = own_share * cells.labels
    chances = np.zeros((len(cells), len(table.risks), 2), np.float32)
    for slot, of_slot in zip(slots, of_slots.T, strict=True):
        risks = (1 - own_share) * table.risks[slot].take(bins) + own_labels
        chances[:, slot, 0] = of_slot * (1 - risks)
        chances[:, slot, 1] = of_slot * risks
    return chances.reshape(len(cells), -1)
