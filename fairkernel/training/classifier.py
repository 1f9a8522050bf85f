"""One ordinary model that meets a fairness constraint."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.rows import RowArguments
from fairkernel.learners.base import ConstrainedClassifier, or_logistic
from fairkernel.learners.binary import score_method
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import Problem, read_for
from fairkernel.learners.validation import Validation
from fairkernel.support.arguments import seed
from fairkernel.training.engines import engine_for
from fairkernel.training.job import Job


class FairClassifier(ConstrainedClassifier):
    """One ordinary model that meets a fairness constraint."""

    __module__ = "fairkernel"

    def __init__(
        self,
        estimator: Any = None,
        constraint: str | Sequence[str] = "demographic_parity",
        tolerance: float = 0.01,
        ratio: float | None = None,
        compare: str = "pairwise",
        validation: Any = "auto",
        *,
        confidence: float | None = None,
        intersectional: bool = True,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.constraint = constraint
        self.tolerance = tolerance
        self.ratio = ratio
        self.compare = compare
        self.validation = validation
        self.confidence = confidence
        self.intersectional = intersectional
        self.false_positive_cost = false_positive_cost
        self.false_negative_cost = false_negative_cost
        self.pos_label = pos_label
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
        row_ids: Any = None,
        **fit_params: Any,
    ) -> "FairClassifier":
        model_seed = seed(self.random_state)
        learner = Learner(or_logistic(self.estimator), model_seed, fit_params)
        engine = engine_for(learner)
        assert engine is not None
        arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
        rows = read_for(learner, arguments, self.pos_label)
        validation = Validation(self.validation, "validation", model_seed, row_ids is not None, single_model=True)
        problem = Problem.of(learner, score_method(learner), rows, self._parity(), validation)
        (part,) = problem.plan.parts()
        trained = engine(Job(problem.learner, part, problem.parity.constraints(problem.plan.measured), self.confidence))
        cells = part.measured.whole().cells
        means = cells.table.means(cells.sums(trained.margins > 0)).ravel()
        self._record_columns(rows.columns)
        self._record_labels(problem.learner.outcomes)
        self.scorer_ = problem.learner.classifier(part.front, trained.model)
        self.estimator_ = self.scorer_.learner
        self.status_ = "converged" if trained.constraints.worst_excess(means) <= 1e-9 else "infeasible"
        self.error_ = float(trained.constraints.errors(means)) * problem.parity.cost_scale
        self.violation_ = trained.constraints.violation(means)
        self.measured_on_ = problem.plan.measured_on
        self.history_ = trained.history
        return self

    def predict(self, X: Any) -> Array:
        return np.asarray(self.outcomes_.take(self.scorer_.predict(X)))
