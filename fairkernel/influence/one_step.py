"""Li and Liu's LP, as published."""

from dataclasses import dataclass

import numpy as np

from fairkernel.arrays import Array
from fairkernel.influence.margins import Margins
from fairkernel.influence.outcome import Outcome, pair_budget, refit_without, removal_costs
from fairkernel.influence.pairs import Pair
from fairkernel.influence.scores import Fit
from fairkernel.influence.validation import Measured, Validation
from fairkernel.influence.weights import cheapest_removal
from fairkernel.lp.highs import InfeasibleError


@dataclass(frozen=True)
class OneStep:
    """Each fairness loss must fall to `beta` times the largest of its kind."""

    beta: float
    gamma: float
    alpha: float | None

    def run(self, margins: Margins, validation: Validation) -> Outcome:
        fit = margins.fit
        measured = Measured(validation, margins.values())
        pairs = measured.surrogate_pairs(pair_budget(fit))
        linear = margins.linearise([*measured.surrogate_slopes(pairs), measured.loss_slopes()])
        outcome = Outcome.first(fit, measured, linear, validation.total_cost)
        if not pairs:
            return outcome
        try:
            refitted = refit_without(fit, self._removal(fit, pairs, linear.scores))
        except InfeasibleError:
            refitted = None
        if refitted is None:
            outcome.status = "infeasible"
        else:
            outcome.move_to(refitted, Measured(validation, margins.after_step(refitted, linear).values()))
        return outcome

    def _removal(self, fit: Fit, pairs: list[Pair], scores: Array) -> Array:
        fairness = scores[0]
        utility = scores[-1]
        if pairs[0].excess < -np.minimum(fairness, 0).sum():
            largest = {pair.kind: pair.excess for pair in reversed(pairs)}
            limits = [self.beta * largest[pair.kind] - pair.excess for pair in pairs]
            limits.append(self.gamma * np.minimum(utility, 0).sum())
            return cheapest_removal(scores, removal_costs(fit), np.array(limits))
        if self.alpha is None:
            raise InfeasibleError
        weights = fit.weights
        return cheapest_removal(np.array([utility, weights]), fairness, np.array([0.0, self.alpha * weights.sum()]))
