"""Rates estimated from every row's risk, which have far less noise than those counted on a few positives.

    true-positive rate of a group = sum(decision * risk) / sum(risk), over all of its rows

1. Calibrate scores from models that did not see the rows: one rising curve, then a level and a slope for each group.
2. Spread each row over its group's two cells by that risk, blended with its own label.
3. After the fit, check the estimates against the counts. If they disagree, the risks are wrong within a group.

References
----------
Chzhen and others, NeurIPS 2019, estimate a group's rates from risks in this way.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.scored import ScoredRows
from fairkernel.fairness.capacity import COUNTED_SHARE
from fairkernel.fairness.constraints import Constraints
from fairkernel.training.calibration import bin_centres, calibrate

_SLOPE_SPREAD = 0.15  # the prior standard deviation of a group's slope around the shared one
_LEAST_RISK = 1e-6
_MOST_STEPS = 100
_ROUNDING = 1e-9


class RiskTable(NamedTuple):
    edges: Array  # of the bins of the scores
    risks: Array  # (n_slots, n_bins)
    explained: float  # the share of the labels' variance

    @classmethod
    def fitted(cls, scored: ScoredRows) -> "RiskTable":
        """Each slot's risks add up to its positives, so spreading the rows leaves the table of cells as it is."""
        centres = bin_centres(scored)
        edges = (centres[1:] + centres[:-1]) / 2
        shared = logit(calibrate(scored).risks(centres).clip(_LEAST_RISK, 1 - _LEAST_RISK))
        in_rows = scored.table.totals.sum() / scored.table.squares.sum()
        negatives, positives = in_rows * scored.total(Cells.bins, edges).reshape(-1, 2, len(centres)).swapaxes(0, 1)
        has_both = negatives.any(axis=1) & positives.any(axis=1)
        risks = np.outer(positives.any(axis=1), np.ones(len(centres)))
        risks[has_both] = _by_slot(shared, negatives[has_both], positives[has_both])
        unexplained = ((negatives + positives) * risks * (1 - risks)).sum()
        return cls(edges, risks, 1 - unexplained * (1 / negatives.sum() + 1 / positives.sum()))

    def bins_of(self, scores: Array) -> Array:
        return np.asarray(self.edges.searchsorted(scores))

    def spread(self, cells: Cells, scores: Array) -> Cells:
        risks = self.risks[cells.slots, self.bins_of(scores)]
        return replace(cells, risks=risks + COUNTED_SHARE * (cells.labels - risks))


def as_log_odds(scores: Array, method: str) -> Array:
    """The scores of a learner's method, on a scale that a logistic curve can calibrate."""
    return np.asarray(logit(scores.clip(_LEAST_RISK, 1 - _LEAST_RISK))) if method == "predict_proba" else scores


def _by_slot(shared: Array, negatives: Array, positives: Array) -> Array:
    """Newton's method for a logistic regression on the `shared` log-odds in each slot, with its slope held near 1."""
    rows = negatives + positives
    penalty = _SLOPE_SPREAD**-2
    levels = np.zeros(len(rows))
    slopes = np.ones(len(rows))
    for _ in range(_MOST_STEPS):
        risks = expit(levels[:, None] + np.outer(slopes, shared))
        residuals = positives - rows * risks
        curvatures = rows * risks * (1 - risks) + np.finfo(float).tiny
        centres = curvatures @ shared / curvatures.sum(axis=1)
        centred = shared - centres[:, None]  # the slope's step is then independent of the level's
        slope_gradients = (residuals * centred).sum(axis=1) - penalty * (slopes - 1)
        slope_steps = slope_gradients / ((curvatures * centred**2).sum(axis=1) + penalty)
        level_steps = residuals.sum(axis=1) / curvatures.sum(axis=1) - centres * slope_steps
        lengths = np.abs(level_steps) + np.abs(slope_steps)
        if lengths.max(initial=0.0) < _ROUNDING:
            break
        levels += level_steps / np.maximum(lengths, 1.0)  # a longer step can overshoot
        slopes += slope_steps / np.maximum(lengths, 1.0)
    return np.asarray(risks)


def are_contradicted(constraints: Constraints, means: Array, counted_means: Array, n_errors: float) -> bool:
    """Whether some counted rate lies further from its estimate than so many standard errors of the thinnest rate.

    What all groups share is left out, since a model flatters the labels of its own rows.
    """
    rates = constraints.rate_set
    n_rates = len(rates)
    estimates = rates.at(means)
    excesses = rates.at(counted_means) - estimates
    disagreements = np.abs(excesses[:n_rates] - excesses[n_rates + rates.events])
    chances = (estimates[:n_rates].clip(0, 1) * rates.sizes + 1) / (rates.sizes + 2)  # never quite 0 or 1
    errors = np.sqrt(chances * (1 - chances) * (1 - rates.shares) / rates.sizes)
    return bool(disagreements.max(initial=0.0) > n_errors * errors.max(initial=0.0) + _ROUNDING)
