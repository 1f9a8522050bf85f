"""A classifier's `fit` arguments, read and checked: the rows, the learner, and what is asked of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Target
from fairkernel.data.rows import Reading, RowArguments, Rows, read_rows
from fairkernel.fairness.class_parity import ClassParity
from fairkernel.fairness.feasibility import require_possible
from fairkernel.fairness.parity import Parity
from fairkernel.learners.binary import BinaryLearner, is_bare_logistic, sorted_classes
from fairkernel.learners.boosters import with_all_levels
from fairkernel.learners.classes import ClassLearner
from fairkernel.learners.evaluation import evaluated_against_rest
from fairkernel.learners.learner import Learner
from fairkernel.learners.validation import Plan, Validation
from fairkernel.linear.matrix import design_matrix


def read_for(
    learner: Learner,
    arguments: RowArguments,
    pos_label: Any,
    weights_are: str = "auto",
    *,
    target: Target = Target.YES_OR_NO,
    takes_dask: bool = False,
    is_sharded: bool = False,
    missing_groups: str = "error",
    for_per_row: bool = False,
) -> Rows:
    """The rows in the form that this learner needs. The compiled one can work shard by shard.

    `is_sharded` says that the caller uses this one in that way too.
    If one class is set against the rest, so it is in the learner's evaluation sets.
    """
    is_compiled = is_bare_logistic(learner)
    as_matrix = design_matrix if is_compiled else None
    reading = Reading(
        pos_label,
        weights_are,
        target,
        as_matrix=as_matrix,
        takes_dask=takes_dask and (is_compiled or is_sharded),
        missing_groups=missing_groups,
        for_per_row=for_per_row,
    )
    X = with_all_levels(learner.last, arguments.X)
    rows = read_rows(arguments._replace(X=X, sample_weight=learner.row_weights(arguments.sample_weight)), reading)
    learner.params = evaluated_against_rest(learner.params, arguments.y, rows, pos_label)
    return rows


def checked_parity(parity: Parity, rows: Rows, class_weights: Array | None = None) -> Parity:
    """With its costs settled. Bad settings and impossible limits are refused, and thin groups named, before any fit."""
    assert rows.outcomes is not None
    if rows.layout.has_several_classes:
        parity = ClassParity.of(parity, rows.outcomes.tolist())
    else:
        parity = parity.with_pair_of_costs(rows.outcomes, sorted_classes(rows.outcomes))
    priced = parity.priced(np.ones(rows.layout.n_classes) if class_weights is None else class_weights, rows.table)
    priced = priced.without_few_rows(rows.table)
    require_possible(priced.constraints(rows.table))
    priced.screen(rows.table)
    return priced


@dataclass(frozen=True)
class Problem:
    learner: BinaryLearner | ClassLearner
    parity: Parity
    plan: Plan
    seed: int

    @classmethod
    def of(cls, learner: Learner, method: str, rows: Rows, parity: Parity, validation: Validation) -> "Problem":
        """`method` is the learner's method that gives the scores."""
        labelled = (ClassLearner if rows.layout.has_several_classes else BinaryLearner)(learner, rows, method)
        parity = checked_parity(parity, rows, labelled.class_weights)
        validation = replace(validation, rates_use_labels=parity.constraints(rows.table).uses_labels)
        plan = validation.plan(learner, rows, labelled.target, parity.rate_sizes)
        return cls(labelled, parity, plan, validation.seed)

    @property
    def binary(self) -> BinaryLearner:
        """The learner, where the outcome is known to be yes or no."""
        assert isinstance(self.learner, BinaryLearner)
        return self.learner

    @property
    def several(self) -> ClassLearner:
        """The learner, where there are known to be several classes."""
        assert isinstance(self.learner, ClassLearner)
        return self.learner

    @property
    def rows(self) -> Rows:
        return self.plan.rows
