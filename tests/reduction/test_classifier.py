import logging
import tracemalloc
import warnings

import numpy as np
import pytest
from fairlearn import reductions
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import fairkernel as fk
from fairkernel.datasets import make_biased
from fairkernel.fairness.criteria import CRITERIA
from fairkernel.reduction import progress, tidy
from tests.reference import moments as naive

pytestmark = pytest.mark.filterwarnings("error::fairkernel.FairnessWarning")


def fit(data, rows=None, **settings):
    return fk.ExponentiatedGradient(**settings).fit(data[0], data[1], sensitive_features=data[2], **rows or {})


@pytest.fixture(scope="module")
def four_groups():
    data = make_biased(12_000, 5, 4, bias=1.5)
    return data.X, data.y, data.sensitive["group"]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("compare", ["pairwise", "overall"])
@pytest.mark.parametrize("ratio", [None, 0.9])
def test_every_criterion_is_met_with_weights_and_strata(four_groups, rng, criterion, compare, ratio):
    X, y, groups = four_groups
    weights, strata = rng.uniform(0.5, 2, len(y)), X[:, 4] > 0
    warnings.filterwarnings("ignore", "Parity in error_rate was reached with no group better off")
    model = fit(
        four_groups,
        {"sample_weight": weights, "control_features": strata},
        constraint=criterion,
        tolerance=None if ratio else 0.02,
        compare=compare,
        ratio=ratio,
    )
    chances = model.decision_proba(X)
    assert hasattr(model, "predict_proba") == (criterion == "mean_score_parity")
    values = model.predict_proba(X)[:, 1] if criterion == "mean_score_parity" else chances
    violation = naive.gap(criterion, y, values, groups, compare, ratio or 1, weights, strata)
    assert violation <= (0 if ratio else 0.02) + 1e-7
    assert model.violation_ == pytest.approx(violation, abs=1e-9)
    assert model.error_ == pytest.approx(abs(chances - y) @ weights / weights.sum())


def test_a_fair_score_is_still_a_score(biased):
    X, y, groups = biased
    model = fit(
        (X, np.array(["rejected", "hired"])[y], groups),
        constraint=["mean_score_parity", "equal_opportunity"],
        tolerance=0.05,
        pos_label="hired",
    )
    assert model.classes_.tolist() == ["hired", "rejected"]
    scores = model.predict_proba(X)[:, 0]
    assert roc_auc_score(y, scores) > 0.8
    assert naive.gap("mean_score_parity", y, scores, groups) <= 0.05 + 1e-7
    assert naive.gap("equal_opportunity", y, model.decision_proba(X), groups) <= 0.05 + 1e-7


def test_intersections_or_each_attribute_alone(four_groups):
    X, y, groups = four_groups
    columns = np.column_stack([groups // 2, (groups // 2 + (X[:, 1] > 0)) % 2])
    joint, separate = (fit((X, y, columns), intersectional=setting).decision_proba(X) for setting in (True, False))
    assert naive.gap("demographic_parity", y, joint, columns @ [2, 1]) <= 0.01 + 1e-7
    assert naive.gap("demographic_parity", y, separate, columns @ [2, 1]) > 0.02
    assert max(naive.gap("demographic_parity", y, separate, column) for column in columns.T) <= 0.01 + 1e-7


def test_unequal_costs(biased):
    X, y, _ = biased
    plain, wary = fit(biased), fit(biased, false_positive_cost=5.0)
    costs = [
        np.mean(np.where(y, 1 - chances, 5 * chances)) for chances in (plain.decision_proba(X), wary.decision_proba(X))
    ]
    assert wary.error_ == pytest.approx(costs[1]) and costs[1] < 0.8 * costs[0]


def test_whole_weights_order_and_names_change_nothing(biased, rng):
    X, y, groups = biased
    repeats = rng.integers(3, size=len(y))
    rows = rng.permutation(np.arange(len(y)).repeat(repeats))
    weighted, repeated = (
        fit(biased, {"sample_weight": repeats}),
        fit((X[rows], y[rows], np.array(["z", "a"])[groups[rows]])),
    )
    assert weighted.error_ == pytest.approx(repeated.error_, abs=1e-6)
    assert_allclose(weighted.decision_proba(X), repeated.decision_proba(X), atol=1e-6)


class OnlyPredicts:
    def fit(self, X, y, sample_weight):
        self.inner = RidgeClassifier().fit(X, y, sample_weight)

    def predict(self, X):
        return self.inner.predict(X)


LEARNERS = [
    LGBMClassifier(n_estimators=15, num_leaves=6, verbose=-1, n_jobs=1),
    XGBClassifier(n_estimators=15, max_depth=3, n_jobs=1),
    RandomForestClassifier(10, max_depth=4),
    HistGradientBoostingClassifier(max_iter=15, max_depth=3),
    GaussianNB(),
    RidgeClassifier(),
    LogisticRegression(class_weight="balanced"),
    make_pipeline(StandardScaler(), "passthrough", LogisticRegression()),
    GridSearchCV(make_pipeline(StandardScaler(), RidgeClassifier()), {"ridgeclassifier__alpha": [1, 2]}, cv=2),
    OnlyPredicts(),
]


@pytest.mark.filterwarnings("ignore:The scoring")
@pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: type(learner).__name__)
def test_real_learners(biased, learner):
    X, y, groups = biased
    model = fit(biased, estimator=learner, validation=None)
    chances = model.decision_proba(X)
    assert naive.gap("demographic_parity", y, chances, groups) <= 0.01 + 1e-7
    assert np.mean(np.take(model.error_costs_, y) * abs(chances - y)) == pytest.approx(model.error_)
    assert abs(chances - y).mean() < 0.29
    assert_allclose(model.weights_ @ [member.predict(X) for member in model.predictors_], chances)


def test_texts(biased):
    X, y, groups = biased
    texts = [" ".join(f"c{column}v{int(2 * value + 9)}" for column, value in enumerate(row)) for row in X]
    model = fit((texts, y, groups), estimator=make_pipeline(CountVectorizer(), LogisticRegression()))
    assert naive.gap("demographic_parity", y, model.predict(texts), groups) < 0.04


@pytest.mark.parametrize(
    ("criterion", "moment"),
    [("demographic_parity", reductions.DemographicParity), ("equalized_odds", reductions.EqualizedOdds)],
)
@pytest.mark.slow
def test_adult_beside_fairlearn(adult, criterion, moment):
    X, y, sex = adult[0].X, adult[0].y, adult[0].sensitive["sex"]
    ours = fit((X, y, sex), constraint=criterion, compare="overall", validation=None)
    theirs = reductions.ExponentiatedGradient(LogisticRegression(max_iter=1000), moment()).fit(
        X, y, sensitive_features=sex
    )
    assert naive.gap(criterion, y, ours.decision_proba(X), sex, "overall") <= 0.01 + 1e-7
    assert ours.error_ <= abs(theirs._pmf_predict(X)[:, 1] - y).mean() + 0.002
    assert ours.n_fits_ < theirs.n_oracle_calls_ / 2


@pytest.mark.parametrize("strength", [{}, {"C": 0.01}, {"alpha": 100.0}])
def test_the_compiled_solver_gives_an_ordinary_logistic_regression(biased, strength):
    if not strength.keys() <= LogisticRegression().get_params().keys():
        pytest.skip("this scikit-learn spells the strength the other way")
    X, y, _ = biased
    (member,) = fit(biased, estimator=LogisticRegression(**strength), tolerance=1, cutoff=0.5).predictors_
    assert type(member.learner) is LogisticRegression and member.method == "linear"
    expected = LogisticRegression(**strength, tol=1e-10).fit(X, y).predict_proba(X)
    assert_allclose(member.learner.predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("learner", [None, GaussianNB()])
def test_a_fixed_cutoff(biased, learner):
    (member,) = fit(biased, estimator=learner, tolerance=1, cutoff=0.7).predictors_
    assert_array_equal(member.predict(biased[0]), member.learner.predict_proba(biased[0])[:, 1] > 0.7)


@pytest.mark.parametrize("compare", ["pairwise", "overall"])
def test_the_classic_method_needs_no_tuning(biased, compare):
    classic, pooled = fit(biased, method="classic", compare=compare), fit(biased, compare=compare)
    assert classic.violation_ <= 0.01 + 1e-7 and classic.error_ < pooled.error_ + 0.005


def test_a_single_classifier(biased):
    X, y, groups = biased
    model = fit(biased, randomized=False, validation=None)
    assert_array_equal(model.predict(X), model.decision_proba(X))
    assert model.violation_ == pytest.approx(naive.gap("demographic_parity", y, model.predict(X), groups))
    assert model.violation_ <= 0.01 and model.error_ < fit(biased).error_ + 0.005


def test_prediction_runs_each_learner_once(four_groups, monkeypatch):
    model, calls = fit(four_groups, estimator=DecisionTreeClassifier(max_depth=3), validation=None), []
    original = DecisionTreeClassifier.predict_proba
    monkeypatch.setattr(
        DecisionTreeClassifier, "predict_proba", lambda self, X: calls.append(id(self)) or original(self, X)
    )
    model.predictors_, model.weights_ = 2 * model.predictors_, np.tile(model.weights_ / 2, 2)
    model.predict(four_groups[0])
    assert sorted(calls) == sorted({id(member.learner) for member in model.predictors_ if member.learner is not None})


@pytest.mark.parametrize(("share", "most_added"), [(0.0, 0.0), (tidy._SHARE_OF_PRECISION, 0.0003)])
def test_only_a_smaller_lottery_adds_to_the_error_of_the_last_callback(biased, monkeypatch, share, most_added):
    monkeypatch.setattr(tidy, "_SHARE_OF_PRECISION", share)
    records = []
    model = fit(biased, callback=records.append, false_positive_cost=2, false_negative_cost=2)
    assert 0 <= model.error_ - records[-1]["error"] <= most_added


def test_history_logging_and_the_bar(biased, caplog, capsys, monkeypatch):
    records = []
    model = fit(biased, callback=records.append, false_positive_cost=2, false_negative_cost=2)
    assert [record["iteration"] for record in records] == list(range(model.n_fits_))
    assert_array_equal(model.history_[0]["cell_weights"], [[[-1, 1], [-1, 1]]])
    assert (model.history_[-1]["error"], model.history_[-1]["optimality_gap"]) == (model.error_, model.optimality_gap_)
    assert [record["error"] for record in records[:-1]] == [record["error"] for record in model.history_[:-1]]
    assert not caplog.records and not capsys.readouterr().err
    fit(biased, verbose=2)
    assert [record.levelno for record in caplog.records] == [logging.INFO] * (model.n_fits_ + 2)
    monkeypatch.setattr(progress, "_LONG_FIT", 0)
    fit(biased, verbose=1)
    assert "fits" in capsys.readouterr().err


def test_wide_sparse_data_needs_no_dense_hessian(biased, rng):
    X, y, groups = biased
    words = sparse.csr_array((np.ones(40_000), (np.arange(4000).repeat(10), rng.integers(50_000, size=40_000))))
    wide = sparse.hstack([sparse.csr_array(X), words], "csr")
    fit((wide[:500], y[:500], groups[:500]), validation=None, tolerance=1)
    tracemalloc.start()
    model = fit((wide, y, groups), validation=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6 and naive.gap("demographic_parity", y, model.decision_proba(wide), groups) <= 0.01 + 1e-7
    assert fit((wide, y, groups)).measured_on_ != "training"


@pytest.mark.parametrize("factors", [[1e-9, 1e9, 1, 1, 1], [0, 1, 1, 0, 0]])
def test_odd_scales_and_constant_columns(biased, factors):
    X, y, groups = biased
    model = fit((X * factors + 1, y, groups))
    assert naive.gap("demographic_parity", y, model.decision_proba(X * factors + 1), groups) <= 0.01 + 1e-7
    assert model.error_ < 0.4
