import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from fairkernel.linear.logloss import LogLoss
from tests.reference import logistic as naive

pytestmark = pytest.mark.filterwarnings("error::fairkernel.FairnessWarning")


def one_hot(rng, n):
    return np.hstack([np.eye(20)[rng.integers(20, size=n)] for _ in range(3)])


SHAPES = {
    "dense": lambda rng: rng.normal(size=(3000, 40)),
    "one-hot": lambda rng: one_hot(rng, 3000),
    "standardised one-hot": lambda rng: (one_hot(rng, 3000) - 0.05) / 0.22,
    "collinear and constant": lambda rng: np.column_stack(
        [np.tile(rng.normal(size=(900, 3)), 2), np.ones(900), np.zeros(900)]
    ),
    "mixed scales": lambda rng: rng.normal(size=(900, 4)) * [1e-8, 1, 1e4, 1e8],
    "wide": lambda rng: sparse.random(400, 3000, 0.01, random_state=0).toarray(),
    "wide and dense": lambda rng: rng.normal(size=(60, 1100)),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_the_gradient_vanishes_at_our_optimum(rng, shape, fit_intercept, wrap):
    X = shape(rng)
    y, weights = rng.logistic(size=len(X)) + X[:, 1] / X[:, 1].std() > 0.5, rng.exponential(size=len(X))
    coef = fk.LogisticInfluence(wrap(X), y, C=2.0, fit_intercept=fit_intercept, sample_weight=weights).coef
    gradient = naive.residuals(X, weights * (2 * y - 1), coef) @ naive.padded(X) + np.append(coef[:-1] / 2, 0)
    scales = np.maximum(np.linalg.norm(naive.padded(X), axis=0), 1)
    assert abs(gradient / scales)[: len(coef) - 1 + fit_intercept].max() < 1e-4
    assert fit_intercept or coef[-1] == 0


@pytest.mark.parametrize(
    "wrap", [np.asfortranarray, np.float32, sparse.csc_matrix, sparse.coo_array, pd.DataFrame, np.ndarray.tolist]
)
def test_the_optimum_is_scikit_learns(biased, wrap):
    X, y, _ = biased
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(fk.LogisticInfluence(wrap(X), y).coef, np.append(theirs.coef_, theirs.intercept_), atol=1e-6)


def test_a_huge_offset_costs_no_digits(biased):
    X, y, _ = biased
    assert_allclose(fk.LogisticInfluence(X + 1e9, y).coef[:-1], fk.LogisticInfluence(X, y).coef[:-1], atol=1e-5)


def test_separable_data(biased):
    X = biased[0]
    coef = fk.LogisticInfluence(X, X[:, 0] > 0, C=1e8).coef
    assert ((naive.padded(X) @ coef > 0) == (X[:, 0] > 0)).all()


def test_a_sparse_matrix_with_repeated_entries_is_read_right_and_left_alone(biased):
    X, y, _ = biased
    tidy = sparse.csr_matrix(X)
    messy = sparse.csr_matrix((tidy.data.repeat(2) / 2, tidy.indices.repeat(2), 2 * tidy.indptr), shape=X.shape)
    assert_allclose(fk.LogisticInfluence(messy, y).coef, fk.LogisticInfluence(X, y).coef, atol=1e-8)
    assert messy.nnz == 2 * tidy.nnz


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("row", [0, 1])
def test_values_that_cannot_be_used_are_refused(biased, bad, row):
    X = biased[0].copy()
    X[row, 1] = bad
    with pytest.raises(ValueError, match="X holds NaN"):
        fk.LogisticInfluence(X, biased[1])


def correlated(rng, n, d):
    """Columns that share 30 factors, lie off zero, and differ in scale by up to 10,000."""
    factors = rng.normal(size=(n, 30))
    X = (factors @ rng.normal(size=(30, d)) + 0.1 * rng.normal(size=(n, d)) + 3) * 10 ** rng.uniform(-1, 3, d)
    return X, factors[:, 0] + rng.logistic(size=n) > 0


def among_one_hot(rng, n, n_dense, n_levels):
    X, y = correlated(rng, n, n_dense)
    return np.hstack([X, np.eye(n_levels)[rng.integers(n_levels, size=n)]]), y


def standardised_one_hot(rng):
    X, y = among_one_hot(rng, 300, 200, 900)
    X[:, 200:] = (X[:, 200:] - 0.01) / 0.1
    return X, y


HARD_AND_WIDE = {
    "more rows": (lambda rng: correlated(rng, 2500, 1025), np.asarray),
    "more columns": (lambda rng: correlated(rng, 300, 1500), np.asarray),
    "more columns, by column": (lambda rng: correlated(rng, 300, 1500), np.asfortranarray),
    "among one-hot": (lambda rng: among_one_hot(rng, 2000, 60, 1000), sparse.csr_array),
    "among one-hot, few rows": (lambda rng: among_one_hot(rng, 200, 300, 1000), sparse.csr_array),
    "among standardised one-hot": (standardised_one_hot, np.asarray),
}


@pytest.fixture
def calls(monkeypatch):
    """The names of the Hessian's parts, as the solver asks for them."""
    names = []

    def count(name, method):
        monkeypatch.setattr(LogLoss, name, lambda *arguments: names.append(name) or method(*arguments))

    for name in ("hessian", "hessian_product", "hessian_block", "hessian_root"):
        count(name, getattr(LogLoss, name))
    return names


@pytest.mark.parametrize(("make", "wrap"), HARD_AND_WIDE.values(), ids=HARD_AND_WIDE)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_correlated_unscaled_columns_give_exact_scores_in_few_passes(rng, calls, make, wrap, fit_intercept):
    X, y = make(rng)
    model = fk.LogisticInfluence(wrap(X), y, fit_intercept=fit_intercept)
    gradient = model.loss_gradient(wrap(X[:50]), ~y[:50])
    scores = model.scores(gradient)
    assert len(calls) < 1000  # a diagonal preconditioner alone needs tens of thousands

    used = slice(X.shape[1] + fit_intercept)
    rows = naive.padded(X)[:, used]
    penalty = np.append(np.ones(X.shape[1]), 0.0)[used]
    residuals = naive.residuals(X, 2.0 * y - 1, model.coef)
    hessian = (rows.T * (abs(residuals) - residuals**2)) @ rows + np.diag(penalty)
    slope = residuals @ rows + penalty * model.coef[used]
    assert slope @ np.linalg.solve(hessian, slope) < 1e-10
    expected = residuals * (rows @ np.linalg.solve(hessian, gradient[used]))
    assert_allclose(scores, expected, atol=1e-4 * abs(expected).max())


def test_wide_data_that_is_well_conditioned_is_never_factorised(rng, calls):
    X = rng.normal(size=(4000, 1025))
    fk.LogisticInfluence(X, X[:, 0] + rng.logistic(size=len(X)) > 0)
    assert set(calls) == {"hessian_product"}
