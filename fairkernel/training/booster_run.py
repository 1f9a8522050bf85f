"""One run of a booster under limits, as either library sees it: scores in, gradients out, and when to stop."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.columns import frozen
from fairkernel.fairness.confidence import solve_confidently
from fairkernel.fairness.constraints import Constraints
from fairkernel.kernels.boosting import (
    IN_BAND,
    N_SUMS,
    ON_RAMP,
    RAMPED,
    SELECTED,
    boundary_sums,
    priced_gradients,
    spread_gradients,
)
from fairkernel.support.threads import map_blocks, row_blocks, sum_blocks
from fairkernel.training.finish import ROUNDING, Candidate, finish
from fairkernel.training.job import Job, Step
from fairkernel.training.multipliers import Multipliers, Reading

# Rounds are counted at the usual learning rate and length. Other settings change the pace.
_USUAL_LEARNING_RATE = 0.1
_USUAL_ROUNDS = 100
_FASTEST_PACE = 2.0  # beyond it the multipliers chase the noise of single trees
_LONGEST_STRIDE = 4  # in rounds between two steps of the multipliers; a longer one would save little more time
_WIDEST_RAMP = 4.0  # in log-odds: the first scores all lie on one side of the cut-off
_NARROWEST_RAMP = 0.2  # it still averages over the rows that a single tree moves
_RAMP_NARROWING = 0.88  # each round, about as fast as the scores spread
_BAND = 2.0  # in log-odds: wide enough to give a small group a slope
_OPENING_ROUNDS = 15  # until the gaps have shown
_SETTLING_ROUNDS = 40  # until the ramp is narrow, and the multipliers have answered
_LONGEST_LEAF_STEP = 2.0  # in log-odds, as the plain loss takes at the cut-off
_MARGIN_PERIOD = 10  # rounds between two sizings of the margins, which change slowly
_LATE_ROUNDS = 40  # that the finish may rescale: twice the rates of equalized odds in ten groups
_RETRY_PERIOD = 6  # extra rounds between two finishes
_EXTRA_ROUNDS = 100
_PATIENCE = 4  # finishes in a row that come no nearer
_PROGRESS = 0.9  # of the least excess so far: what counts as nearer
_EXCESS_PRICE = 1.0  # in error, between models that miss the limits. Above what fairness usually costs
_COLLAPSED = 0.02  # of the rarer label's share: a model whose rarer decision is this rare decides nothing
_LEAST_SHARE = 1e-15  # of a label in the starting score, as in LightGBM
_LARGEST_SCORE = 80.0  # exp of it still fits single precision


class Schedule(NamedTuple):
    """What the learner's settings say about its run."""

    n_rounds: int
    learning_rate: float
    is_monotone: bool
    start: Callable[[Array, Array], float]  # the first score, from the sorted labels' total costs and total weights


class Outcome(NamedTuple):
    candidate: Candidate
    constraints: Constraints  # with the margins that the candidate needs

    @property
    def excess(self) -> float:
        return float(self.constraints.worst_excess(self.candidate.means))


class BoosterRun:
    """Scores are the library's log-odds, of the last label in sorted order. Margins are those of the positive label."""

    def __init__(self, job: Job, schedule: Schedule) -> None:
        self.job = job
        self.schedule = schedule
        self.sign = -1.0 if job.learner.is_backwards else 1.0
        self.holds_out = job.part.measured.whole().X is not job.part.X
        self.most_rounds = schedule.n_rounds + _EXTRA_ROUNDS + 1  # a round's scores are seen as the next one begins
        self.history: list[Step] = []
        self.is_done = False
        self.stopped_early = False

        pace = max(schedule.learning_rate / _USUAL_LEARNING_RATE, _USUAL_ROUNDS / max(schedule.n_rounds, 1))
        self._pace = min(pace, _FASTEST_PACE)
        # Slow learners change little in a round, so their multipliers move once in several, and further.
        self._stride = min(int(_FASTEST_PACE / self._pace), _LONGEST_STRIDE)
        step_pace = self._pace * self._stride
        from_risks = job.cell_chances is not None
        self.multipliers = Multipliers(
            job.constraints, step_pace, job.warm_start, holds_out=self.holds_out, from_risks=from_risks
        )
        self._train: Cells = job.part.cells
        self._measured: Cells = job.part.measured.whole().cells
        totals = self._measured.totals.ravel()
        self._per_weight = 1 / np.where(totals > 0, totals, np.inf)
        self._shares = totals / totals.sum()
        self._rarer_label = self._shares.reshape(-1, 2).sum(axis=0).min()

        label_costs = (np.abs(job.constraints.unit_costs).reshape(-1, 2) * self._train.totals.reshape(-1, 2)).sum(0)
        self._cost_scale = job.learner.mean_weight * self._train.totals.sum() / label_costs.sum()
        shares = np.maximum(label_costs / label_costs.sum(), _LEAST_SHARE)
        label_totals = self._train.totals.reshape(-1, 2).sum(axis=0)
        self.start = schedule.start(shares[:: int(self.sign)], label_totals[:: int(self.sign)])

        self._price_cells()
        self._chances = np.empty(len(self._train), np.float32)
        self._gradients = np.zeros(len(self._train), np.float32)
        self._curvatures = np.ones(len(self._train), np.float32)
        self._late: deque[Array] = deque(maxlen=_LATE_ROUNDS)
        self._margins = np.empty(0)
        self._n_seen = 0  # the times that the library has shown its scores
        self._n_rounds = 0  # that the model holds. LightGBM drops a round that finds no split
        self._next_finish = schedule.n_rounds
        self._outcomes: list[Outcome] = []
        self._fallback: Candidate | None = None
        self._fallback_rank = True, math.inf
        self._least_excess = math.inf
        self._n_stalls = 0
        self._failure: Exception | None = None

    # What the library calls

    def derivatives(self, scores: Array, held_scores: Array | None, n_rounds: int) -> tuple[Array, Array]:
        """The gradients and curvatures for the next round, from the scores after `n_rounds`."""
        if not self.is_done:
            try:
                self._observe(scores if held_scores is None else held_scores, n_rounds)
            except (TypeError, ValueError) as failure:  # from inside `fit`, it would pass for a refusal of the labels
                self._failure = failure
                self.is_done = True
        if not self.is_done:
            self._differentiate(scores)
        return self._gradients, self._curvatures

    def stop_early(self, n_best: int | None, scores_after: Callable[[int], Array]) -> None:
        """The learner's own rule would stop here, and keep `n_best` rounds. They serve only if they meet the limits."""
        self.stopped_early = True
        settled = math.ceil(_SETTLING_ROUNDS / self._pace) if self.multipliers.has_acted else 0
        self._next_finish = min(max(self._n_seen, settled), self._next_finish)
        if n_best is None or n_best < settled:
            return
        margins = self.sign * scores_after(n_best).astype(float)
        candidate = Candidate(n_best, np.empty(0), 0.0, margins, self._measured.selected_shares(margins))
        with suppress(ValueError):  # too noisy for the confidence, which the finish will report
            outcome = self._confident(candidate, lambda _: candidate)
            if self._is_success(outcome):
                self._outcomes.append(outcome)
                self.is_done = True

    def outcome(self) -> Outcome:
        """A model that meets the limits, or else the nearest useful one."""
        if self._failure is not None:
            raise self._failure
        if not any(map(self._is_success, self._outcomes)) and (fallback := self._fallback) is not None:
            self._outcomes.append(self._confident(fallback, lambda _: fallback))
        return min(self._outcomes, key=self._rank)

    # One round

    def _observe(self, scores: Array, n_rounds: int) -> None:
        iteration = self._n_seen
        self._n_seen += 1
        self._record(np.multiply(scores, self.sign, dtype=float), n_rounds)
        if iteration % self._stride and iteration < self._next_finish and self._n_seen < self.most_rounds:
            return
        reading = self._read(iteration)
        constraints = self.job.constraints
        step = Step(
            iteration=iteration,
            error=float(constraints.errors(reading.means)),
            violation=constraints.violation(reading.means),
            multipliers=self.multipliers.values,
        )
        self.history.append(step)
        is_last = self.job.report(step) or iteration + 1 == self.most_rounds
        if is_last and not n_rounds:  # a model needs a tree
            self._next_finish = iteration + 1
            self._n_stalls = _PATIENCE
        elif is_last or iteration >= self._next_finish:
            self._finish(reading.means)
            self.is_done = is_last or self._has_ended(iteration)
            self._next_finish = iteration + _RETRY_PERIOD
        if self.is_done or not len(constraints):
            return
        if n_rounds and iteration * self._pace >= _OPENING_ROUNDS:
            self._keep_fallback(reading.means, step)
        if self.job.confidence is not None and iteration % _MARGIN_PERIOD < self._stride:
            self._size_margins(reading.smoothed)
        self.multipliers.step(reading, is_opening=iteration * self._pace < _OPENING_ROUNDS)
        self._price_cells()

    def _record(self, margins: Array, n_rounds: int) -> None:
        if n_rounds > self._n_rounds:
            self._late.append((margins - self._margins).astype(np.float32))
        self._margins = margins
        self._n_rounds = n_rounds

    def _read(self, iteration: int) -> Reading:
        ramp = max(_WIDEST_RAMP * _RAMP_NARROWING ** (iteration * self._pace), _NARROWEST_RAMP)
        cutoff = float(self.multipliers.cutoff)
        sums = np.zeros((self._measured.size, N_SUMS))
        for layer in self._measured.layers:
            columns = layer.codes, frozen(self._margins), layer.weights
            sums += sum_blocks(boundary_sums, columns, cutoff, ramp, _BAND, shape=sums.shape)[0]
        means = sums.T * self._per_weight
        return Reading(means[SELECTED], means[RAMPED], means[ON_RAMP] / ramp, means[IN_BAND] / _BAND)

    def _price_cells(self) -> None:
        self._costs = self.sign * self._cost_scale * self.multipliers.costs()

    def _differentiate(self, scores: Array) -> None:
        cells = self._train
        costs = self._costs
        plain_costs = self.sign * self._cost_scale * self.multipliers.plain_costs
        spread = self.job.cell_chances
        gradients, places = (priced_gradients, cells.codes) if spread is None else (spread_gradients, spread)

        def fill(rows: slice) -> None:
            chances = _expit(scores[rows], self._chances[rows])
            weights = None if cells.weights is None else cells.weights[rows]
            outputs = self._gradients[rows], self._curvatures[rows]
            gradients(places[rows], chances, weights, costs, plain_costs, _LONGEST_LEAF_STEP, *outputs)

        map_blocks(fill, row_blocks(len(cells)))

    def _size_margins(self, means: Array) -> None:
        smoothed = self._present(means)
        with suppress(ValueError):  # early rates lie nearer one half, and are noisier, than those that are delivered
            self.multipliers.aim_at(self._confident(smoothed, lambda _: smoothed).constraints)

    # The end of the run

    def _present(self, means: Array) -> Candidate:
        cutoff = self.multipliers.cutoff
        return Candidate(self._n_rounds, np.empty(0), cutoff, self._margins - cutoff, means)

    def _confident(self, start: Candidate, solve: Callable[[Constraints], Candidate]) -> Outcome:
        return Outcome(*solve_confidently(self.job.constraints, self.job.confidence, lambda: start.means, solve))

    def _finish(self, means: Array) -> None:
        start = self._present(means)
        late = np.array(self._late)

        def solve(constraints: Constraints) -> Candidate:
            return finish(start, late, self._measured, constraints, is_monotone=self.schedule.is_monotone)

        outcome = self._confident(start, solve)
        is_nearer = outcome.excess < _PROGRESS * self._least_excess
        self._n_stalls += 1
        if is_nearer and self._least_excess < math.inf:
            self._n_stalls = 0
        self._least_excess = min(self._least_excess, outcome.excess)
        self._outcomes = [min([*self._outcomes, outcome], key=self._rank)]

    def _has_ended(self, iteration: int) -> bool:
        may_give_up = iteration >= self.schedule.n_rounds or not self.stopped_early
        return self._is_success(self._outcomes[0]) or (may_give_up and self._n_stalls > _PATIENCE)

    def _keep_fallback(self, means: Array, step: Step) -> None:
        """Limits that cannot hold may ruin the late rounds, so the best earlier one is remembered."""
        rank = self._is_collapsed(means), step["error"] + _EXCESS_PRICE * step["violation"]
        if rank < self._fallback_rank:
            self._fallback_rank = rank
            self._fallback = self._present(means)

    def _is_collapsed(self, means: Array) -> bool:
        selected = float(self._shares @ means)
        return self.multipliers.has_acted and bool(min(selected, 1 - selected) < _COLLAPSED * self._rarer_label)

    def _is_success(self, outcome: Outcome) -> bool:
        return outcome.excess <= ROUNDING and not self._is_collapsed(outcome.candidate.means)

    def _rank(self, outcome: Outcome) -> tuple[bool, bool, float]:
        means = outcome.candidate.means
        cost = float(outcome.constraints.errors(means)) + _EXCESS_PRICE * max(outcome.excess, 0.0)
        return self._is_collapsed(means), outcome.excess > ROUNDING, cost

    def edits(self, candidate: Candidate) -> tuple[Array, float]:
        """Each round's scale, and what to add to the scores, to make the library's model into the candidate."""
        scales = np.ones(candidate.n_rounds)
        scales[candidate.n_rounds - len(candidate.scales) :] = candidate.scales
        return scales, -self.sign * candidate.cutoff


def _expit(scores: Array, out: Array) -> Array:
    """In single precision, where NumPy's exp is vectorised and several times faster than SciPy's `expit`."""
    np.negative(scores, out=out, casting="same_kind")
    np.minimum(out, _LARGEST_SCORE, out=out)
    np.exp(out, out=out)
    out += 1
    return np.asarray(np.reciprocal(out, out=out))
