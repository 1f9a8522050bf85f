"""Li and Liu's LP, as published."""

from dataclasses import dataclass

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.shards import Shards
from fairkernel.influence.fit import Fit, weights_of
from fairkernel.influence.margins import Margins
from fairkernel.influence.outcome import Outcome, pair_budget, removal_costs
from fairkernel.influence.pairs import Pair
from fairkernel.influence.removal import Columns, RemovalProblem
from fairkernel.influence.validation import Validation
from fairkernel.lp.highs import InfeasibleError


@dataclass(frozen=True)
class OneStep:
    """Each fairness loss must fall to `beta` times the largest of its kind."""

    beta: float
    gamma: float
    alpha: float | None

    def run(self, margins: Margins, validation: Validation) -> Outcome:
        fit = margins.fit
        measured = validation.measure(margins.values())
        pairs = measured.surrogate_pairs(pair_budget(fit))
        linear = margins.linearise(measured.surrogate_slopes(pairs))
        outcome = Outcome.first(fit, measured, linear, validation.total_cost)
        if not pairs:
            return outcome
        try:
            weighting = fit.weighting.without(self._removal(fit, pairs, linear.scores))
        except InfeasibleError:
            weighting = None
        if weighting is None or not weighting.has_both_labels:
            outcome.status = "infeasible"
        else:
            refitted = fit.refit(weighting)
            outcome.move_to(refitted, validation.measure(margins.after_step(refitted, linear).values()))
        return outcome

    def _removal(self, fit: Fit, pairs: list[Pair], scores: Shards[Array]) -> Shards[Array]:
        cells = fit.weighting.cells
        of_widest_gap, of_loss = scores.total(_largest_falls)
        if pairs[0].excess < of_widest_gap:
            largest = {pair.kind: pair.excess for pair in reversed(pairs)}
            limits = [self.beta * largest[pair.kind] - pair.excess for pair in pairs]
            limits.append(-self.gamma * of_loss)
            return RemovalProblem(scores.map(_least_weight, cells)).solve(np.array(limits))
        if self.alpha is None:
            raise InfeasibleError
        return RemovalProblem(scores.map(_least_gap, cells)).solve(np.array([0.0, self.alpha * fit.weighting.total]))


def _largest_falls(scores: Array) -> Array:
    """(2,): in the widest gap and in the loss, if every row that raises it is removed."""
    return np.asarray([-np.minimum(scores[row], 0).sum() for row in (0, -1)])


def _least_weight(scores: Array, cells: Cells) -> Columns:
    return Columns(scores, removal_costs(cells))


def _least_gap(scores: Array, cells: Cells) -> Columns:
    """With limits on the loss and on the weight removed."""
    return Columns(np.array([scores[-1], weights_of(cells)]), scores[0])
