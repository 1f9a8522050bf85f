"""Small boosters, and jobs for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fairkernel.data.rows import RowArguments
from fairkernel.fairness.capacity import Fitting
from fairkernel.fairness.parity import Parity
from fairkernel.learners.binary import score_method
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import Problem, read_for
from fairkernel.learners.validation import Validation
from fairkernel.training.boosting import is_booster, train_booster
from fairkernel.training.job import Job

lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")


def light(**settings):
    return lightgbm.LGBMClassifier(**{"n_estimators": 60, "num_leaves": 12, "n_jobs": 1, "verbose": -1} | settings)


def extreme(**settings):
    return xgboost.XGBClassifier(**{"n_estimators": 40, "max_depth": 3, "n_jobs": 1} | settings)


both = pytest.mark.parametrize("booster", [light, extreme])


def job_for(estimator, X, y, groups, *, validation=None, pos_label=None, strata=None, weights=None, fit=None, **asked):
    learner = Learner(estimator, 0, fit)
    assert is_booster(learner)
    rows = read_for(learner, RowArguments(X, y, groups, strata, weights, None), pos_label)
    settings = {"constraint": "demographic_parity", "tolerance": 0.01, "compare": "pairwise", "intersectional": True}
    settings |= dict.fromkeys(("ratio", "false_positive_cost", "false_negative_cost", "confidence"))
    parity = Parity(**settings | asked)
    split = Validation(validation, "validation", 0, fitting=Fitting.ONE_MODEL)
    problem = Problem.of(learner, score_method(learner), rows, parity, split)
    (part,) = problem.plan.parts()
    return Job(problem.learner, part, problem.parity.constraints(problem.plan.measured), parity.confidence)


def raw_scores(model, X):
    return model.predict(X, **{"raw_score" if hasattr(model, "booster_") else "output_margin": True})


def train(job, *, meets=True):
    """The result, once its model has been seen to decide as it says, usefully and within the limits."""
    trained = train_booster(job)
    measured = job.part.measured.whole()
    negative, positive = job.learner.outcomes
    selected = (trained.model.predict_proba(measured.X)[:, 1] > 0.5) == (positive > negative)
    assert_array_equal(selected, trained.margins > 0)
    assert_allclose(abs(raw_scores(trained.model, measured.X)), abs(trained.margins), atol=1e-4)
    assert np.corrcoef(selected, measured.cells.labels)[0, 1] > 0.15
    means = measured.cells.table.means(measured.cells.sums(selected)).ravel()
    assert (trained.constraints.worst_excess(means) <= 1e-9) == meets
    return trained
