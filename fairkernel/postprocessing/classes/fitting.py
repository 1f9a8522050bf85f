"""Post-processing of several classes, with groups at prediction and without."""

from functools import partial

from fairkernel.learners.problem import Problem
from fairkernel.postprocessing.cell_model import cell_chances
from fairkernel.postprocessing.classes.form import ClassForm
from fairkernel.postprocessing.classes.solve import best_rule, pooled_rule
from fairkernel.postprocessing.result import PostResult
from fairkernel.postprocessing.score_tables import as_logits
from fairkernel.postprocessing.sources import Scored


def fit_slot_tables(scored: Scored, takes_unknown: bool) -> PostResult:
    """With `takes_unknown`, rows without a group get a rule even in strata that have none of them."""
    logits = scored.measured
    constraints = scored.parity.constraints(logits.table)
    solution = best_rule(logits, constraints, scored.parity.confidence)
    rule = solution.rule
    if takes_unknown:
        rule = rule.with_parts_of(pooled_rule(logits, constraints))
    form = ClassForm(
        [scorer.learner for scorer in scored.scorers],
        scored.scorers,
        scored.fold_shares,
        *rule,
        slots_seen=logits.table.totals.sum(axis=2) > 0,
        table_format=scored.table_format,
    )
    return PostResult(
        form,
        solution.status,
        solution.means,
        solution.plain_means,
        constraints,
        scored.parity,
        scored.rows,
        scored.measured_on,
    )


def fit_one_table(problem: Problem) -> PostResult:
    """The rule that needs no groups: its table has a cost for each class in every cell."""
    plan = problem.plan
    models, chances = cell_chances(problem)
    constraints = problem.parity.constraints(chances.table)
    logits = chances.rescored(partial(as_logits, are_probabilities=True))
    solution = best_rule(logits, constraints, problem.parity.confidence)
    form = ClassForm(
        [model.of_cells for model in models],
        [model.of_labels for model in models],
        plan.shares,
        *solution.rule,
        known_cells=[model.known_cells for model in models],
    )
    return PostResult(
        form,
        solution.status,
        solution.means,
        solution.plain_means,
        constraints,
        problem.parity,
        plan.rows,
        plan.measured_on,
    )
