import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from fairkernel.data.cells import Target, read_cells
from fairkernel.linear.design import Design
from fairkernel.linear.multinomial import Multinomial
from fairkernel.linear.newton import LogisticSettings
from fairkernel.linear.softmax import SoftmaxLoss

pytestmark = pytest.mark.filterwarnings("error::fairkernel.FairnessWarning")
PRECISION = 1e-12


class Solver:
    def __init__(self, settings, design):
        self.design = design
        self.multinomial = Multinomial(settings, design.shift, design.sparse)

    def fit(self, cells, targets, precision):
        return self.multinomial.fit(SoftmaxLoss(self.design, cells, targets), precision)


def problem(n_rows, n_columns, n_classes, seed=0, density=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    utilities = X @ rng.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns * density)
    y = (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    weights = rng.random(n_rows) + 0.5
    cells = read_cells(y, rng.integers(0, 2, n_rows), sample_weight=weights, target=Target.CLASSES)
    return X, y, cells


def true_labels(cells):
    n_classes = cells.layout.n_classes
    return np.tile(np.eye(n_classes), (cells.size // n_classes, 1))


def scaled_gradient(X, cells, targets, coef, settings):
    """The objective's gradient from its definition, in units of each column's size."""
    ones = np.column_stack([X, np.ones(len(X))])
    taught = targets[cells.codes] * cells.weights[:, None]
    residuals = softmax(ones @ coef.T, axis=1) * taught.sum(axis=1, keepdims=True) - taught
    gradient = residuals.T @ ones + coef * np.append(np.full(X.shape[1], 1 / settings.C), 0.0)
    scaled = gradient / (np.abs(ones).sum(axis=0) + 1)
    return scaled if settings.fit_intercept else scaled[:, :-1]


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, csr_array, np.float32])
def test_it_finds_scikit_learns_model(container):
    X, y, cells = problem(2000, 30, 4, density=0.5)
    X = X.astype(np.float32).astype(float)
    coef = Solver(LogisticSettings(0.5), Design(container(X))).fit(cells, true_labels(cells), PRECISION)
    theirs = LogisticRegression(C=0.5, tol=1e-10, max_iter=1000).fit(X, y, sample_weight=cells.weights)
    assert softmax(X @ coef[:, :-1].T + coef[:, -1], axis=1) == pytest.approx(theirs.predict_proba(X), abs=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n_columns", "n_classes", "density"), [(5, 3, 1), (5, 40, 1), (1100, 3, 0.01)])
def test_each_kind_of_hessian_reaches_the_optimum_on_unscaled_columns(n_columns, n_classes, density, fit_intercept):
    X, _, cells = problem(1500, n_columns, n_classes, density=density)
    X[:, 0] *= 1e4
    if density == 1:
        X[:, 1] += 1e5
    settings = LogisticSettings(2.0, fit_intercept)
    targets = true_labels(cells)
    coef = Solver(settings, Design(X)).fit(cells, targets, PRECISION)
    assert np.abs(scaled_gradient(X, cells, targets, coef, settings)).max() < 1e-6


@given(st.integers(0, 1000), st.integers(3, 6), st.booleans())
def test_a_series_of_soft_targets_reaches_each_optimum(seed, n_classes, lacks_a_class):
    X, _, cells = problem(200, 3, n_classes, seed)
    rng = np.random.default_rng(seed)
    solver = Solver(LogisticSettings(), Design(X))
    for is_first in (True, False):
        targets = true_labels(cells) + rng.random((cells.size, n_classes)) ** 4
        if lacks_a_class and is_first:
            targets[:, 0] = 0
        coef = solver.fit(cells, targets, PRECISION)
        assert np.abs(scaled_gradient(X, cells, targets, coef, LogisticSettings())).max() < 1e-6
