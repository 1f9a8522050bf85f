"""A classifier's `fit` arguments, read and checked: the rows, the learner, and what is asked of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.rows import Reading, RowArguments, Rows, read_rows
from fairkernel.fairness.feasibility import require_possible
from fairkernel.fairness.parity import Parity
from fairkernel.learners.binary import BinaryLearner, is_bare_logistic
from fairkernel.learners.learner import Learner
from fairkernel.learners.validation import Plan, Validation
from fairkernel.linear.matrix import design_matrix


def read_for(
    learner: Learner,
    arguments: RowArguments,
    pos_label: Any,
    weights_are: str = "auto",
    *,
    takes_dask: bool = False,
    missing_groups: str = "error",
) -> Rows:
    """The rows in the form that this learner needs. Only the compiled one can work shard by shard."""
    is_compiled = is_bare_logistic(learner)
    as_matrix = design_matrix if is_compiled else None
    reading = Reading(
        pos_label,
        weights_are,
        as_matrix=as_matrix,
        takes_dask=takes_dask and is_compiled,
        missing_groups=missing_groups,
    )
    return read_rows(arguments._replace(sample_weight=learner.row_weights(arguments.sample_weight)), reading)


def checked_parity(parity: Parity, rows: Rows, class_weights: Array | None = None) -> Parity:
    """With its costs settled. Bad settings and impossible limits are refused, and thin groups named, before any fit."""
    priced = parity.priced(np.ones(2) if class_weights is None else class_weights, rows.table)
    require_possible(priced.constraints(rows.table))
    priced.screen(rows.table)
    return priced


@dataclass(frozen=True)
class Problem:
    learner: BinaryLearner
    parity: Parity
    plan: Plan

    @classmethod
    def of(cls, learner: Learner, method: str, rows: Rows, parity: Parity, validation: Validation) -> "Problem":
        """`method` is the learner's method that gives the scores."""
        binary = BinaryLearner(learner, rows, method)
        parity = checked_parity(parity, rows, binary.class_weights)
        return cls(binary, parity, validation.plan(learner, rows, binary.target, parity.rate_sizes))

    @property
    def rows(self) -> Rows:
        return self.plan.rows
