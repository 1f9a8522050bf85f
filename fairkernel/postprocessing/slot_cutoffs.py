"""Post-processing with groups at prediction time: cut-offs for each stratum and group."""

from functools import partial

import numpy as np

from fairkernel.data.score_direction import refuse_backwards
from fairkernel.fairness.confidence import better_constant, solve_confidently
from fairkernel.fairness.feasibility import require_met
from fairkernel.postprocessing.form import Form
from fairkernel.postprocessing.result import PostResult
from fairkernel.postprocessing.slot_curves import pooled_cutoffs, slot_curves, unconstrained_means
from fairkernel.postprocessing.sources import GIVEN, Scored
from fairkernel.postprocessing.thresholds import best_thresholds, reach_of
from fairkernel.reduction.search import ROUNDING


def fit_slot_cutoffs(scored: Scored, takes_unknown: bool) -> PostResult:
    """With `takes_unknown`, rows without a group get a cut-off even in strata that have none of them."""
    measured = scored.measured
    table = measured.table
    constraints = scored.parity.constraints(table)
    curves = slot_curves(measured)
    if scored.measured_on == GIVEN:  # our own fits cannot run backwards
        assert scored.rows.outcomes is not None
        refuse_backwards(curves.auc, table.counts, scored.rows.outcomes.tolist()[1])
    plain_means = unconstrained_means(curves, table, constraints)
    solve = partial(best_thresholds, table, curves)
    best, tightened = solve_confidently(constraints, scored.parity.confidence, lambda: plain_means, solve)
    if better_constant(tightened, best.means) is not None:
        no_signal = slot_curves(measured.rescored(np.zeros_like))
        tightened = constraints
        best = best_thresholds(table, no_signal, constraints)
    form = Form(
        estimators=[scorer.learner for scorer in scored.scorers],
        scorers=scored.scorers,
        fold_shares=scored.fold_shares,
        cutoffs=best.cutoffs.reshape(*table.layout.shape, -1),
        weights=best.weights.reshape(*table.layout.shape, -1),
        score_sign=scored.sign,
        pooled_cutoffs=pooled_cutoffs(measured, scored.parity.error_costs) if takes_unknown else None,
        table_format=scored.table_format,
        score_column=scored.column,
    )
    status = "converged" if tightened.worst_excess(best.means) <= ROUNDING else "infeasible"
    if status == "infeasible":
        require_met(tightened, best.means, reach_of(table, curves))
    return PostResult(
        form, status, best.means, plain_means, constraints, scored.parity, scored.rows, scored.measured_on
    )
