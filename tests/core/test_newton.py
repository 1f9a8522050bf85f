import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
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
