"""What the paper's one step and the trust-region search have in common."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.shards import Shards
from fairkernel.influence.fit import Fit, weights_of
from fairkernel.influence.margins import Linearisation
from fairkernel.influence.validation import Measured

_FEWEST_PAIRS = 2  # equalized odds has two even between two groups
_MOST_PAIRS = 24  # each is a row of the LP and a solve with the Hessian
_MOST_SCORES = 1 << 24  # pairs times rows held at once: 128 MB


class HistoryEntry(TypedDict):
    """One model on the measured rows."""

    gap: float  # the largest between two groups' decisions
    log_loss: float  # the mean
    weight: float  # the training rows' total


@dataclass
class Outcome:
    """The influence scores are those of the first model, on its widest gap and on the summed validation loss."""

    fit: Fit
    measured: Measured
    plain: Measured
    fairness_influence: Shards[Array]
    utility_influence: Shards[Array]
    total_cost: float
    status: str = "converged"
    history: list[HistoryEntry] = field(default_factory=list)

    @classmethod
    def first(cls, fit: Fit, measured: Measured, linear: Linearisation, total_cost: float) -> "Outcome":
        fairness = linear.scores.map(_on_widest_gap).keep()
        outcome = cls(fit, measured, measured, fairness, linear.scores.map(_on_loss).keep(), total_cost)
        outcome.move_to(fit, measured)
        return outcome

    def move_to(self, fit: Fit, measured: Measured) -> None:
        self.fit = fit
        self.measured = measured
        weight = fit.weighting.total
        self.history.append(HistoryEntry(gap=measured.gap, log_loss=measured.loss / self.total_cost, weight=weight))


def _on_widest_gap(scores: Array) -> Array:
    return np.asarray(scores[0].copy() if len(scores) > 1 else np.zeros_like(scores[0]))


def _on_loss(scores: Array) -> Array:
    return np.asarray(scores[-1].copy())


def pair_budget(fit: Fit) -> int:
    return int(np.clip(_MOST_SCORES // fit.n_rows, _FEWEST_PAIRS, _MOST_PAIRS))


def removal_costs(cells: Cells) -> Array:
    weights = weights_of(cells)
    # A row without weight has no influence; a cost keeps it far from the LP's boundary.
    return np.where(weights == 0, 1.0, weights)
