import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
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


def with_code(X, columns):
    coded = X.copy()
    coded[7, columns] = 999_999_999  # a row that a sample of every few would miss
    return coded


def start_and_end(X):
    start = 1.7e9 + 1e8 * X[:, 0]
    return np.column_stack([start, start + 60 * X[:, 1], X[:, 2:]])


def sum_of_shares(X):
    shares = np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)
    return np.column_stack([X, shares.sum(axis=1)])


def coded_difference(X):
    coded = with_code(X, [0, 1])
    return np.column_stack([coded[:, 0] / 1e9, coded[:, 1] - coded[:, 0], X[:, 2:]])


# Awkward columns, and harmless ones that allow the same predictions.
AWKWARD = {
    "one code": (lambda X: with_code(X, 0), lambda X: with_code(X, 0) / [1e9, 1, 1, 1]),
    "two codes in a row": (lambda X: with_code(X, [0, 1]), coded_difference),
    "start and end": (start_and_end, lambda X: X),
    "times within minutes": (lambda X: X * [100, 1, 1, 1] + [1.7e9, 0, 0, 0], lambda X: X),
    "constant but for rounding": (sum_of_shares, lambda X: X),
    "too large to square": (lambda X: X * [1e200, 1, 1, 1], lambda X: X),
    "too small to square": (lambda X: X * [1e-200, 1, 1, 1], lambda X: X),
}


@pytest.mark.parametrize(("awkward", "harmless"), AWKWARD.values(), ids=AWKWARD)
@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_awkward_columns_lose_nothing(rng, awkward, harmless, container, is_weighted):
    base = rng.normal(size=(3000, 4))
    target = base @ [1.0, -2.0, 0.5, 0.3] + rng.normal(size=len(base))
    weights = np.exp(2 * rng.normal(size=len(base))) if is_weighted else None
    expected = LinearRegression().fit(harmless(base), target, weights).predict(harmless(base))
    X = container(awkward(base))
    assert_allclose(fit_least_squares(LinearRegression(), X, target, weights).predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["one code", "times within minutes", "constant but for rounding"])
@pytest.mark.parametrize(("container", "settings"), [(np.asarray, {"positive": True}), (csr_array, {"tol": 1e-9})])
def test_nor_do_they_with_the_learner_s_own_solver(rng, kind, container, settings):
    if not settings.keys() <= LinearRegression().get_params().keys():
        pytest.skip("this scikit-learn has no such setting")
    awkward, harmless = AWKWARD[kind]
    base = rng.normal(size=(3000, 4))
    target = base @ [1.0, 2.0, 0.5, 0.3] + rng.normal(size=len(base))
    target[7] = 10.0
    expected = LinearRegression().fit(harmless(base), target).predict(harmless(base))
    X = container(awkward(base))
    assert_allclose(fit_least_squares(LinearRegression(**settings), X, target, None).predict(X), expected, atol=1e-4)


def test_two_timestamps_without_an_intercept(rng):
    base = rng.normal(size=(500, 2))
    X = 1.7e9 + 100 * base
    target = base[:, 0] - base[:, 1]
    assert_allclose(
        fit_least_squares(LinearRegression(fit_intercept=False), X, target, None).coef_, [0.01, -0.01], 1e-6
    )


def test_the_rounding_of_single_precision_gets_no_coefficient(rng):
    shares = rng.dirichlet(np.ones(3), 2000)
    target = shares @ [1.0, 2.0, 3.0] + rng.normal(size=len(shares))
    found = fit_least_squares(LinearRegression(), shares.astype(np.float32), target, None)
    assert_allclose(found.coef_, LinearRegression().fit(shares, target).coef_, atol=1e-5)


def test_a_full_one_hot_set_gets_the_same_coefficients_beside_any_units(rng):
    X = np.column_stack([np.eye(4)[rng.choice(4, 2000, p=[0.6, 0.3, 0.09, 0.01])], rng.normal(size=(2000, 2))])
    target = X @ np.arange(6.0) + rng.normal(size=len(X))
    units = np.array([1, 1, 1, 1, 1e9, 1e-9])
    found = fit_least_squares(LinearRegression(), X * units, target, None)
    assert_allclose(found.coef_ * units, LinearRegression().fit(X, target).coef_, rtol=1e-6)
