import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk

pytestmark = pytest.mark.filterwarnings("ignore")


class RoundedLeastSquares:
    """It gives no scores, and minimises something else than its mistakes."""

    def fit(self, X, y, sample_weight):
        roots = np.sqrt(np.asarray(sample_weight))
        self.coef_ = np.linalg.lstsq(X * roots[:, None], np.asarray(y) * roots, rcond=None)[0]
        return self

    def predict(self, X):
        return (X @ self.coef_ > 0.5).astype(int)


def few_rows(seed, n_rows, repeats):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=n_rows)
    X = np.column_stack([rng.random((n_rows, 3)) < groups[:, None] * [0.1, 0.3, 0] + 0.25, np.ones(n_rows)])
    y = (rng.random(n_rows) < 0.15 + 0.4 * X[:, 0] + 0.15 * groups).astype(int)
    return [column.repeat(repeats, axis=0) for column in (X, y, groups)]


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize(("seed", "n_rows", "moment"), [(1, 40, "ErrorRateParity"), (9, 20, "EqualizedOdds")])
def test_the_gap_covers_what_another_search_saves(seed, n_rows, moment, repeats):
    reductions = pytest.importorskip("fairlearn.reductions")
    from fairkernel.integrations.fairlearn import ExponentiatedGradient

    X, y, groups = few_rows(seed, n_rows, repeats)
    ours, theirs = (
        kind(RoundedLeastSquares(), getattr(reductions, moment)(ratio_bound=0.8, ratio_bound_slack=0.02), **settings)
        for kind, settings in ((ExponentiatedGradient, {"validation": None}), (reductions.ExponentiatedGradient, {}))
    )
    ours.fit(X, y, sensitive_features=groups)
    chances = np.asarray(theirs.fit(X, y, sensitive_features=groups)._pmf_predict(X))[:, 1]
    saved = ours.model_.error_ - abs(chances - y).mean()
    assert ours.model_.precision < saved <= ours.best_gap_ == ours.model_.optimality_gap_ <= ours.model_.error_


def test_the_gap_is_no_finer_than_one_row(biased):
    X, y, groups = (column[:100] for column in biased)
    model = fk.ExponentiatedGradient(tolerance=0.05, validation=None).fit(X, y, sensitive_features=groups)
    point = fk.frontier(None, X, y, sensitive_features=groups, tolerances=[0.05], validation=None).model(0.05)
    assert model.status_ == "converged"
    assert model.optimality_gap_ == point.optimality_gap_ == pytest.approx(0.01)


@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier(max_depth=3)])
def test_with_scores_and_many_rows_it_stays_under_the_precision(biased, learner):
    X, y, groups = biased
    model = fk.ExponentiatedGradient(learner, validation=None).fit(X, y, sensitive_features=groups)
    assert model.optimality_gap_ < model.precision
