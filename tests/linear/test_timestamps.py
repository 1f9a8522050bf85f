"""Columns that lie far from zero or are nearly collinear, in every user of the logistic solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from fairkernel.data.cells import Cells
from fairkernel.data.groups import NO_STRATA, Layout
from fairkernel.influence import leverage, margins
from fairkernel.linear.design import Design
from fairkernel.linear.multinomial import Multinomial
from fairkernel.linear.newton import LogisticSettings
from fairkernel.linear.sketch import UsualRange
from fairkernel.linear.softmax import SoftmaxLoss

pytestmark = pytest.mark.filterwarnings(
    "ignore::fairkernel.FairnessWarning", "error:The logistic solver did not converge"
)

N_ROWS = 1500
NOW = 1.7e9
RNG = np.random.default_rng(0)
GROUPS = RNG.integers(2, size=N_ROWS)
SIGNAL = RNG.normal(size=N_ROWS) + 0.3 * GROUPS
OTHER = RNG.normal(size=N_ROWS)
LATENT = 2 * SIGNAL + RNG.logistic(size=N_ROWS)
Y = LATENT > 0
GRADES = np.digitize(LATENT, [-1, 1.5])
ONE_HOT = np.eye(20)[RNG.integers(14, size=N_ROWS) + 6 * GROUPS]


class Times:
    """X has a start and an end time. `easy` has the start less `NOW`, the duration, and a column of ones."""

    def __init__(self, spread, duration):
        start, length = np.round(spread * OTHER), np.round(duration * SIGNAL)
        self.X = np.column_stack([NOW + start, NOW + start + length, ONE_HOT])
        self.easy = np.column_stack([start, length, ONE_HOT, np.ones(N_ROWS)])
        self.penalty = np.diag([1.0] * 22 + [0.0])
        self.penalty[:2, :2] = [[1, -1], [-1, 2]]  # the start's weight is the first easy one less the second

    def hat_factor(self, curvatures):
        """The easy rows times the inverse Hessian."""
        hessian = self.easy.T * curvatures @ self.easy + self.penalty
        scale = hessian.diagonal() ** -0.5
        return self.easy * scale @ np.linalg.inv(hessian * scale * scale[:, None]) * scale

    def chances(self):
        coef = np.zeros(23)
        for _ in range(20):
            chances = expit(self.easy @ coef)
            coef -= np.linalg.solve(
                self.easy.T * (chances * (1 - chances)) @ self.easy + self.penalty,
                (chances - Y) @ self.easy + self.penalty @ coef,
            )
        return chances


TIMES = {"seconds": Times(3, 3), "minutes": Times(100, 100), "years": Times(1e8, 100)}
each_time = pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
each_container = pytest.mark.parametrize("wrap", [np.asarray, csr_array])


@each_time
@each_container
def test_chances_and_influence_are_exact(times, wrap):
    model = fk.LogisticInfluence(wrap(times.X), Y)
    chances = times.chances()
    assert_allclose(expit(times.X @ model.coef[:-1] + model.coef[-1]), chances, atol=1e-5)
    expected = (chances - Y) * times.hat_factor(chances * (1 - chances))[:, 1]
    assert_allclose(model.scores(np.eye(23)[1]), expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("times", [*TIMES.values(), Times(1e8, 3)], ids=[*TIMES, "years and seconds"])
@each_container
def test_leverages_are_exact(monkeypatch, times, wrap):
    found = []

    def recorded(fit, validation):
        found.append(leverage.leverages(fit, validation))
        return found[-1]

    monkeypatch.setattr(margins, "leverages", recorded)
    model = fk.InfluenceReweigher(tolerance=0, max_utility_loss=None, max_iter=1)
    model.fit(wrap(times.X), Y, sensitive_features=GROUPS)
    chances = times.chances()
    expected = (times.hat_factor(chances * (1 - chances)) * times.easy).sum(axis=1)
    assert_allclose(found[0].only().own, expected, rtol=1e-3)


@each_time
@each_container
def test_several_classes_reach_the_optimum(times, wrap):
    design = Design(wrap(times.X))
    cells = Cells(GRADES.astype(np.int32), None, Layout(NO_STRATA, [0], 3))
    solver = Multinomial(LogisticSettings(), design.shift, design.sparse)
    coef = solver.fit(SoftmaxLoss(design, cells, np.eye(3)), 1e-12)
    residuals = softmax(times.X @ coef[:, :-1].T + coef[:, -1], axis=1) - np.eye(3)[GRADES]
    coef[:, 0] += coef[:, 1]
    gradient = residuals.T @ times.easy + coef @ times.penalty
    assert abs(gradient / np.linalg.norm(times.easy, axis=0)).max() < 1e-4


ESTIMATORS = {
    "reduction": (lambda: fk.ExponentiatedGradient(validation=None), Y),
    "reduction of several classes": (lambda: fk.ExponentiatedGradient(validation=None), GRADES),
    "one model": (lambda: fk.FairClassifier(validation=None), Y),
    "post-processing": (lambda: fk.FairPostprocessor(random_state=0), Y),
    "reweighing": (lambda: fk.InfluenceReweigher(random_state=0), Y),
}


@each_time
@pytest.mark.parametrize(("make", "y"), ESTIMATORS.values(), ids=ESTIMATORS)
def test_estimators_do_as_well_as_on_easy_columns(times, make, y):
    easy, dense, sparse = (
        make().fit(X, y, sensitive_features=GROUPS) for X in (times.easy[:, :-1], times.X, csr_array(times.X))
    )
    assert sparse.error_ == pytest.approx(dense.error_, abs=1e-3)
    assert dense.error_ == pytest.approx(easy.error_, abs=0.01)


@each_time
def test_the_sampler_picks_the_same_rows(times):
    dense, sparse = (
        fk.PreferentialSampler().fit_resample(X, Y, sensitive_features=GROUPS)[0] for X in (times.X, csr_array(times.X))
    )
    assert_array_equal(sparse.toarray(), dense)


def test_one_model_is_not_nudged_past_all_rows():
    X = np.column_stack([1e14 + 100 * SIGNAL, OTHER])
    assert fk.FairClassifier(LogisticRegression()).fit(X, Y, sensitive_features=GROUPS).error_ < 0.3


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_a_shifted_sparse_matrix_may_have_gaps_and_is_left_alone(dtype):
    X = TIMES["minutes"].X.astype(dtype)
    X[1, 0] = 0  # in a row that the sample misses
    matrix = csr_array(X)
    design = Design(matrix)
    assert design.sparse
    assert list(np.flatnonzero(design.shift)) == [0, 1]
    assert_array_equal(design.matrix_of(*design.blocks).toarray(), X - design.shift)
    assert_array_equal(matrix.toarray(), X)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_wide_sparse_matrix_reaches_the_optimum(fit_intercept):
    words = np.random.default_rng(0).random((300, 3000)) < 0.01
    X = np.column_stack([1e6 + 100 * SIGNAL[:300], words])
    dense, sparse = (fk.LogisticInfluence(M, Y[:300], fit_intercept=fit_intercept).coef for M in (X, csr_array(X)))
    assert_allclose(X @ sparse[:-1] + sparse[-1], X @ dense[:-1] + dense[-1], atol=1e-4)


@each_container
def test_a_stray_timestamp_is_a_far_row(wrap):
    X = TIMES["minutes"].X.copy()
    X[500, 0] += 1e7
    assert list(UsualRange.of(wrap(X[:128])).far_rows(Design(wrap(X)))) == [500]


def test_rounding_between_equal_columns_is_not_fitted():
    column = 1e15 * SIGNAL
    coef = fk.LogisticInfluence(np.column_stack([column, column, OTHER]), Y).coef
    assert coef[0] == pytest.approx(coef[1], rel=0.2)
