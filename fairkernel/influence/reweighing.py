"""Choosing the weights: in the paper's one step, or in measured steps that need no tuning."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.influence.scores import Fit
from fairkernel.influence.validation import Measured, Pair, Validation
from fairkernel.influence.weights import cheapest_removal
from fairkernel.lp.highs import InfeasibleError

_MOST_PAIRS = 24
_MOST_SCORES = 1 << 24  # pairs times rows held at once
_FIRST_STEP, _SHORTEST_STEP = 0.04, 1e-3  # falls in the gap
_MOST_REMOVED = 0.05  # of the weight in one step; past this, influence predicts badly
_ERROR_NOISE = 0.25  # standard errors by which the validation error may rise at "no cost"
_THRIFT = 0.3  # how much a row's use to the validation loss counts in the cost of removing it


@dataclass
class Outcome:
    """The influence scores are those of the first model, on its widest gap and on the summed validation loss."""

    fit: Fit
    measured: Measured
    fairness_influence: Array
    utility_influence: Array
    plain_error: float
    status: str = "converged"
    history: list[dict[str, Any]] = field(default_factory=list)

    def move_to(self, fit: Fit, measured: Measured, validation: Validation) -> None:
        self.fit, self.measured = fit, measured
        mean_loss = measured.loss / validation.total_cost
        self.history.append(
            {"gap": measured.gap, "log_loss": mean_loss, "weight": float(np.abs(fit.signed_weights).sum())}
        )


def _pair_budget(fit: Fit) -> int:
    return int(np.clip(_MOST_SCORES // fit.design.n_rows, 2, _MOST_PAIRS))


def _start(fit: Fit, measured: Measured, scores: Array, validation: Validation) -> Outcome:
    """`scores` has a row per pair, widest first, and then the utility's."""
    outcome = Outcome(
        fit,
        measured,
        scores[0].copy() if len(scores) > 1 else np.zeros_like(scores[0]),
        scores[-1].copy(),
        measured.error,
    )
    outcome.move_to(fit, measured, validation)
    return outcome


def _costs(fit: Fit) -> Array:
    costs = np.abs(fit.signed_weights)
    costs[costs == 0] = 1.0  # a row without weight has no influence; this keeps it far from the LP's boundary
    return costs


def _without(fit: Fit, removed: Array) -> Fit | None:
    """The refitted model, or None if a whole label would be gone."""
    weights = np.subtract(1.0, removed, out=removed)
    weights *= fit.signed_weights
    return fit.refit(weights) if weights.min() < 0 < weights.max() else None


def one_step(fit: Fit, validation: Validation, beta: float, gamma: float, alpha: float | None) -> Outcome:
    """Li and Liu's LP. Each fairness loss must fall to `beta` times the largest of its kind."""
    measured = validation.measure(fit)
    pairs = measured.surrogate_pairs(_pair_budget(fit))
    scores = fit.influence([*measured.surrogate_gradients(pairs), measured.loss_gradient()])
    outcome = _start(fit, measured, scores, validation)
    if not pairs:
        return outcome
    largest = {pair.rate: pair.difference for pair in reversed(pairs)}
    try:
        if pairs[0].difference < -np.minimum(scores[0], 0).sum():
            limits = [beta * largest[pair.rate] - pair.difference for pair in pairs]
            removed = cheapest_removal(
                scores, _costs(fit), np.array([*limits, gamma * np.minimum(scores[-1], 0).sum()])
            )
        elif alpha is None:
            raise InfeasibleError
        else:
            weights = np.abs(fit.signed_weights)
            removed = cheapest_removal(
                np.array([scores[-1], weights]), scores[0], np.array([0.0, alpha * weights.sum()])
            )
        refitted = _without(fit, removed)
    except InfeasibleError:
        refitted = None
    if refitted is None:
        outcome.status = "infeasible"
    else:
        outcome.move_to(refitted, validation.measure(refitted), validation)
    return outcome


def _limited_removal(fit: Fit, scores: Array, limits: list[float], room: float) -> Array | None:
    """The cheapest removal within the limits and the `room` for more loss, or None if there is no small one."""
    costs, utility = _costs(fit), scores[-1]
    try:
        if room == np.inf:
            removed = cheapest_removal(scores[:-1], costs, np.array(limits))
        else:
            per_loss = _THRIFT * np.abs(fit.signed_weights).sum() / max(np.abs(utility).sum(), 1e-300)
            costs *= np.maximum(1 + per_loss * utility / costs, 0.1)
            removed = cheapest_removal(scores, costs, np.array([*limits, room]))
    except InfeasibleError:
        return None
    weights = np.abs(fit.signed_weights)
    return removed if np.einsum("i,i", removed, weights) <= _MOST_REMOVED * weights.sum() else None


def measured_steps(
    fit: Fit, validation: Validation, tolerance: float, max_utility_loss: float | None, max_iter: int
) -> Outcome:
    """Linearise, ask for a limited fall in the gap, refit and measure. Only a step that truly helps is kept."""

    def linearise(fit: Fit, measured: Measured) -> tuple[list[Pair], Array]:
        pairs = measured.decision_pairs(_pair_budget(fit))
        return pairs, fit.influence([*measured.decision_gradients(pairs), measured.loss_gradient()])

    measured, cells = validation.measure(fit), validation.cells
    pairs, scores = linearise(fit, measured)
    outcome = _start(fit, measured, scores, validation)
    allowed = np.inf if max_utility_loss is None else max_utility_loss
    loss_limit = measured.loss + allowed * validation.total_cost
    # Rescaling the log-odds can hold the log-loss down while decisions get worse, so they are watched too.
    noise = (
        np.sqrt(measured.error * (1 - measured.error) * (cells.squares @ validation.costs**2).sum())
        / validation.total_cost
    )
    error_limit = measured.error + allowed + _ERROR_NOISE * noise
    step, bend, obstacle = max(_FIRST_STEP, measured.gap / 4), 0.0, "stalled"
    for _ in range(max_iter):
        fit, measured = outcome.fit, outcome.measured
        if measured.gap <= tolerance or step < _SHORTEST_STEP:
            break
        if not len(scores):
            pairs, scores = linearise(fit, measured)
        step = min(step, max(measured.gap - tolerance / 2, _SHORTEST_STEP))
        # The real loss curves above its linear prediction, so leave the room that the last step needed.
        limits = [measured.gap - step - pair.difference for pair in pairs]
        removed = _limited_removal(fit, scores, limits, loss_limit - measured.loss - bend * step**2)
        predicted_loss = measured.loss + (0.0 if removed is None else float(np.einsum("i,i", scores[-1], removed)))
        if removed is None or (trial := _without(fit, removed)) is None:
            step, obstacle = step / 2, "stalled" if max_utility_loss is None else "utility_limit"
            continue
        result = validation.measure(trial)
        achieved, bend = ((measured.gap - result.gap) / step, 1.2 * max(result.loss - predicted_loss, 0.0) / step**2)
        if result.loss > loss_limit or result.error > error_limit:
            step, obstacle = 0.7 * step, "utility_limit"
        elif achieved <= 0:
            step /= 2
        else:
            outcome.move_to(trial, result, validation)
            step, scores = step * (1.5 if achieved > 0.7 else 0.7 if achieved < 0.3 else 1.0), np.empty(0)
    if outcome.measured.gap > tolerance:
        outcome.status = obstacle if step < _SHORTEST_STEP else "max_iter"
    return outcome
