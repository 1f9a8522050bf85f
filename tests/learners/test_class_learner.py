import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, SGDClassifier
from xgboost import XGBClassifier

from fairkernel.data.cells import Target
from fairkernel.data.rows import RowArguments
from fairkernel.fairness.class_parity import ClassParity
from fairkernel.fairness.parity import Parity
from fairkernel.learners.binary import score_method
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import Problem, read_for
from fairkernel.learners.validation import Validation

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

PARITY = Parity("equalized_odds", 0.05, None, "pairwise", True, None, None, None)


@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(tol=1e-10), SGDClassifier(loss="log_loss", random_state=0), XGBClassifier(n_estimators=2)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_class_that_the_training_rows_lack_has_no_probability(estimator, rng):
    X = rng.normal(size=(200, 3))
    known = (X + rng.normal(size=X.shape)).argmax(axis=1)
    y = np.array(list("acd"))[known]
    y[-1] = "b"
    learner = Learner(estimator, 0)
    rows = read_for(learner, RowArguments(X, y, X[:, 0] > 0), None, target=Target.CLASSES)
    split = Validation([(np.arange(150), np.arange(150, 200))], "cv", 0)
    problem = Problem.of(learner, score_method(learner), rows, PARITY, split)
    (part,) = problem.plan.parts()
    own = estimator.fit(X[:150], known[:150]).predict_proba(X)
    assert_allclose(problem.several.fit_own(part).probabilities(X), np.insert(own, 1, 0, axis=1), atol=1e-5)


def test_parameters_grow_with_the_classes():
    assert [Learner(LogisticRegression(), 0).n_parameters(9, k) for k in (2, 5)] == [10, 40]


def test_two_classes_in_the_general_form_have_the_binary_figures(rng):
    arguments = RowArguments(np.zeros((300, 1)), rng.integers(2, size=300), rng.integers(3, size=300))
    table = read_for(Learner(LogisticRegression(), 0), arguments, None).table
    binary = PARITY.constraints(table)
    general = ClassParity.of(PARITY, [0, 1]).constraints(table)
    selected = rng.random(6)
    both = np.append(1 - selected, selected)
    assert general.errors(both) == pytest.approx(binary.errors(selected))
    assert general.violation(both) == pytest.approx(binary.violation(selected))
