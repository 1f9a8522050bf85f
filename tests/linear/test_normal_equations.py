import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import fairkernel as fk
from fairkernel.learners.least_squares import fit_least_squares
from fairkernel.linear.normal_equations import least_squares

KINDS = {
    "plain": lambda X: X,
    "far from zero": lambda X: X + 1e7,
    "one-hot": lambda X: np.hstack([X, np.eye(3)[np.digitize(X[:, 0], [-1, 1])]]),
    "repeated and constant": lambda X: np.column_stack([X, X[:, 0], np.full(len(X), 0.1)]),
    "nearly collinear": lambda X: np.column_stack([X[:, 1:], X[:, 1] + 1e-4 * X[:, 0]]),
    "all constant": lambda X: np.full_like(X, 0.1),
    "single precision": lambda X: np.asfortranarray(X, np.float32),
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_it_agrees_with_a_singular_value_decomposition(rng, kind, is_weighted):
    base = rng.normal(size=(500, 4))
    X = kind(base)
    target = base @ [1.0, -2.0, 0.5, 0.0] + 100 + rng.normal(size=500)
    weights = rng.integers(4, size=500) * rng.random(500) if is_weighted else np.ones(500)
    shifted = X.astype(float) - X[0]
    centred = shifted - np.average(shifted, axis=0, weights=weights)
    level = np.average(target, weights=weights)
    roots = np.sqrt(weights)
    coef, _, rank, _ = np.linalg.lstsq(centred * roots[:, None], (target - level) * roots, rcond=1e-6)

    found = least_squares(X, target, weights if is_weighted else None, fit_intercept=True)
    assert found.rank == rank
    assert_allclose(found.coef, coef, rtol=1e-6, atol=1e-9)
    assert_allclose(X @ found.coef + found.intercept, centred @ coef + level, rtol=1e-7)


@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"positive": True}])
def test_the_fitted_model_is_the_learner_s_own(rng, settings):
    X = rng.normal(size=(300, 4)) + 2
    target = X @ [1.0, -2.0, 0.5, 0.0] + rng.normal(size=300)
    weights = rng.random(300)
    expected = vars(LinearRegression(**settings).fit(X, target, weights))
    found = vars(fit_least_squares(LinearRegression(**settings), X, target, weights))
    assert found.keys() == expected.keys()
    for name in (name for name in expected if name.endswith("_")):
        assert_allclose(found[name], expected[name])


def test_any_number_of_threads_gives_the_same_bits(rng):
    X = rng.normal(size=(60_000, 10))
    target = rng.normal(size=len(X))
    with fk.thread_limit(1):
        expected = least_squares(X, target, None, fit_intercept=True).coef
    assert_array_equal(least_squares(X, target, None, fit_intercept=True).coef, expected)
