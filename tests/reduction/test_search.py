from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from tests.helpers import generators, run_python
from tests.reference import moments
from tests.reference import reduction as naive

DECISION_CRITERIA = [
    "demographic_parity",
    "equal_opportunity",
    "equalized_odds",
    "false_positive_rate_parity",
    "error_rate_parity",
]


@settings(max_examples=150)
@given(
    generators,
    st.sampled_from(DECISION_CRITERIA),
    st.sampled_from(["pairwise", "overall"]),
    st.sampled_from([(0.0, 1.0), (0.05, 1.0), (0.0, 0.8), (0.02, 0.9)]),
    st.integers(1, 2),
)
def test_the_result_is_the_optimum_over_all_classifiers(rng, criterion, compare, limits, n_strata):
    x, groups, strata = rng.integers(6, size=60), rng.integers(3, size=60), rng.integers(n_strata, size=60)
    y, weights = (rng.random(60) < (x + groups + 1) / 9).astype(int), rng.uniform(0.2, 2, 60)
    classifiers, cells = np.array(list(product([0, 1], repeat=6)))[:, x], 6 * strata + 2 * groups + y
    tables = np.array(
        [np.bincount(cells, weights * decisions, 6 * n_strata).reshape(-1, 3, 2) for decisions in classifiers]
    )
    answers, (tolerance, ratio) = [], limits

    def oracle(costs):
        answers.append(np.tensordot(tables, costs, 3).argmin())
        return tables[answers[-1]]

    constraints = fk.Constraints.parity(tables[-1], criterion, tolerance, ratio=ratio, compare=compare)
    solution = fk.solve_reduction(oracle, constraints, precision=1e-6)
    options = {"compare": compare, "ratio": ratio, "weights": weights, "strata": strata}
    chances = solution.weights @ [classifiers[answers[call] if call >= 0 else -row] for call, row in solution.members]
    assert solution.status == "converged"
    assert solution.error == pytest.approx(abs(chances - y) @ weights / weights.sum())
    assert solution.violation == pytest.approx(moments.gap(criterion, y, chances, groups, **options), abs=1e-9)
    assert solution.violation <= tolerance + 1e-7
    assert solution.error == pytest.approx(
        naive.best_mixture_error(classifiers, y, tolerance, criterion, groups, **options), abs=2e-6
    )


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
def test_the_classic_loop_step_by_step(biased):
    (X, y, groups), tree = biased, DecisionTreeClassifier(max_depth=2, random_state=0)
    model = fk.ExponentiatedGradient(
        tree,
        compare="overall",
        method="classic",
        bound=2.0,
        learning_rate=0.7,
        validation=None,
        max_iter=12,
        precision=0,
    )
    model.fit(X, y, sensitive_features=groups)
    steps = naive.classic_loop(
        lambda labels, weights: tree.fit(X, labels, weights).predict(X), y, groups, 0.01, 2.0, 0.7, 12
    )
    for record, (multipliers, average) in zip(model.history_, steps, strict=True):
        assert_allclose(record["multipliers"], multipliers)
        assert record["error"] == pytest.approx(abs(average - y).mean())
        assert record["violation"] == pytest.approx(moments.gap("demographic_parity", y, average, groups, "overall"))
    assert_allclose(model.decision_proba(X), average)


@pytest.mark.parametrize("answer", [np.zeros(3), np.full((2, 2), np.nan), np.full((2, 2), 9.0), -np.ones((2, 2))])
def test_a_wrong_answer_from_the_oracle_is_refused(answer):
    with pytest.raises(ValueError, match="oracle"):
        fk.solve_reduction(lambda costs: answer, fk.Constraints.parity(np.ones((2, 2))))


def test_the_solver_needs_no_scikit_learn():
    code = """
        import sys, numpy as np, fairkernel as fk
        totals = np.array([[1.0, 3.0], [3.0, 1.0]])
        solution = fk.solve_reduction(lambda costs: totals * (costs < 0), fk.Constraints.parity(totals, tolerance=0))
        print(round(solution.error, 6), "sklearn" in sys.modules)
    """
    assert run_python(code) == "0.25 False"
