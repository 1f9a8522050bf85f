"""FairClassifier as users call it, with each kind of learner."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import fairkernel as fk
from fairkernel.datasets import make_biased
from fairkernel.fairness.criteria import CRITERIA

LEARNERS = {
    "logistic": LogisticRegression(),
    "pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
    "lightgbm": LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1, n_jobs=1),
    "xgboost": XGBClassifier(n_estimators=40, max_depth=3, n_jobs=1),
    "boosted pipeline": make_pipeline(StandardScaler(), XGBClassifier(n_estimators=40, max_depth=3, n_jobs=1)),
}
DECISION_CRITERIA = [name for name in CRITERIA if name != "mean_score_parity"]
every_learner = pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
both_engines = pytest.mark.parametrize("learner", [LEARNERS["logistic"], LEARNERS["lightgbm"]], ids=["linear", "trees"])


def fit(learner, data, rows=None, **settings):
    X, y, groups = data
    return fk.FairClassifier(learner, **settings).fit(X, y, **{"sensitive_features": groups} | (rows or {}))


@pytest.fixture(scope="module")
def seen_and_new():
    data = make_biased(120_000, 5, bias=1.5, random_state=3)
    return [(part.X, part.y, part.sensitive["group"]) for part in (data[:20_000], data[20_000:])]


@both_engines
@pytest.mark.parametrize("criterion", DECISION_CRITERIA)
def test_the_figures_are_those_of_the_real_decisions(biased, learner, criterion):
    X, y, groups = biased
    model = fit(learner, biased, constraint=criterion, validation=None)
    report = fk.assess(y, model.predict(X), sensitive_features=groups)
    assert model.status_ == "converged"
    assert model.violation_ == pytest.approx(report.gap(criterion), abs=1e-12)
    assert model.violation_ <= 0.01 + 1e-9
    assert model.error_ == pytest.approx(1 - report.overall("accuracy"))
    assert model.measured_on_ == "training"


@both_engines
def test_a_ratio_within_strata_of_several_weighted_attributes(biased, learner, rng):
    X, y, groups = biased
    rows = {
        "sensitive_features": {"first": groups, "second": X[:, 3] > 0},
        "control_features": X[:, 4] > 0,
        "sample_weight": rng.uniform(0.5, 2, len(y)),
    }
    model = fit(learner, biased, rows, ratio=0.8, validation=None)
    assert model.status_ == "converged"
    assert 0.8 - 1e-9 <= fk.assess(y, model.predict(X), **rows).ratio("selection_rate") < 0.9


@both_engines
def test_dear_misses_select_more_and_are_priced_in_the_error(biased, learner):
    X, y, _ = biased
    even = fit(learner, biased, validation=None).predict(X)
    model = fit(learner, biased, validation=None, false_negative_cost=3)
    decisions = model.predict(X)
    assert decisions.mean() > even.mean() + 0.1
    assert model.error_ == pytest.approx(np.mean(np.where(y, 3, 1) * (decisions != y)))


@every_learner
def test_the_ordinary_model_makes_the_same_decisions(biased, learner):
    X = biased[0]
    model = fit(learner, biased)
    assert type(model.estimator_) is type(learner)
    assert b"fairkernel" not in pickle.dumps(model.estimator_)
    assert_array_equal(model.estimator_.predict(X), model.predict(X))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@every_learner
def test_the_learner_that_was_passed_stays_unfitted(biased, learner):
    fresh = clone(learner)
    fit(fresh, biased)
    assert pickle.dumps(fresh) == pickle.dumps(clone(learner))


@both_engines
@pytest.mark.parametrize("settings", [{}, {"false_negative_cost": 4}, {"pos_label": 0}], ids=str)
def test_the_risk_is_calibrated_on_new_rows_and_ordered_as_the_decisions(seen_and_new, learner, settings):
    seen, (X, y, _) = seen_and_new
    model = fit(learner, seen, **settings)
    positive = settings.get("pos_label", 1)
    risks = model.predict_proba(X)[:, positive]
    assert_array_equal(risks > model.cutoff_, model.predict(X) == positive)

    order = np.argsort(model.decision_function(X) * (1 if positive else -1))
    assert np.diff(risks[order]).min() >= -1e-15
    for tenth in np.array_split(order, 10):
        assert np.mean(y[tenth] == positive) == pytest.approx(risks[tenth].mean(), abs=0.04)
    assert log_loss(y, model.predict_proba(X)) <= log_loss(y, model.estimator_.predict_proba(X)) + 0.002


@every_learner
def test_the_default_figures_hold_on_new_rows(seen_and_new, learner):
    seen, (X, y, groups) = seen_and_new
    model = fit(learner, seen)
    report = fk.assess(y, model.predict(X), sensitive_features=groups)
    low, high = model.violation_interval_
    assert low - 0.005 <= report.gap("demographic_parity") <= high + 0.005
    assert model.error_ == pytest.approx(1 - report.overall("accuracy"), abs=0.02)


@both_engines
def test_confidence_leaves_a_margin(seen_and_new, learner):
    seen, (X, y, groups) = seen_and_new
    model = fit(learner, seen, tolerance=0.06, confidence=0.95)
    assert model.status_ == "converged"
    assert model.violation_ < 0.055
    assert fk.demographic_parity_gap(y, model.predict(X), sensitive_features=groups) <= 0.06


@every_learner
@pytest.mark.parametrize("names", [("no", "yes"), ("z", "a")])
def test_labels_may_have_any_names(biased, learner, names):
    X, y, groups = biased
    expected = fit(learner, biased)
    model = fit(learner, (X, np.array(names)[y], groups), pos_label=names[1])
    assert np.mean((model.predict(X) == names[1]) != expected.predict(X)) < 0.02
    risks = model.predict_proba(X)[:, list(model.classes_).index(names[1])]
    assert np.abs(risks - expected.predict_proba(X)[:, 1]).mean() < 0.02


def test_sparse_rows_give_the_dense_model(biased):
    X, y, groups = biased
    dense = fit(None, biased)
    sparse = fit(None, (csr_array(X), y, groups))
    assert_allclose(sparse.estimator_.coef_, dense.estimator_.coef_, atol=1e-3)


@every_learner
def test_columns_in_another_order_are_refused(biased, learner):
    X, y, groups = biased
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = fit(learner, (frame, y, groups))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


@every_learner
def test_the_reduction_without_a_lottery_gives_the_same_model(biased, learner):
    X, y, groups = biased
    reduction = fk.ExponentiatedGradient(learner, randomized=False).fit(X, y, sensitive_features=groups)
    model = fit(learner, biased)
    assert_array_equal(reduction.predict(X), model.predict(X))
    assert (reduction.error_, reduction.status_, reduction.n_fits_) == (model.error_, model.status_, 1)


@pytest.mark.parametrize("learner", [RandomForestClassifier(), LGBMClassifier(boosting_type="rf")], ids=str)
def test_other_learners_are_pointed_to_the_reduction(biased, learner):
    with pytest.raises(TypeError, match="ExponentiatedGradient takes any learner"):
        fit(learner, biased)


def test_scores_cannot_be_constrained(biased):
    with pytest.raises(ValueError, match="constrains decisions"):
        fit(None, biased, constraint="mean_score_parity")


@both_engines
def test_a_limit_that_no_single_model_meets_is_reported(learner):
    """The one feature is the group, and the groups' error rates differ for every pair of decisions."""
    groups = np.repeat([0, 1], 200)
    y = np.concatenate([np.arange(200) < 10, np.arange(200) < 140]).astype(int)
    with pytest.warns(fk.FairnessWarning, match="not met"):
        model = fit(learner, (groups[:, None] * 1.0, y, groups), constraint="error_rate_parity", validation=None)
    assert model.status_ == "infeasible"
    assert model.violation_ >= 0.25 - 1e-9


@every_learner
@pytest.mark.parametrize("validation", [None, "auto"])
def test_a_budget_is_met_beside_parity(seen_and_new, learner, validation):
    seen, (X, y, groups) = seen_and_new
    model = fit(learner, seen, limits={"selection_rate": (0.7, 0.7)}, validation=validation)
    assert model.status_ == "converged"
    assert model.rates_["selection_rate"] == pytest.approx(0.7, abs=0.001 + 1e-9)
    report = fk.assess(y, model.predict(X), sensitive_features=groups)
    assert report.overall("selection_rate") == pytest.approx(0.7, abs=0.02)
    assert report.gap("selection_rate") < 0.04


@both_engines
def test_a_cap_on_false_positives_is_used_up(biased, learner):
    X, y, _ = biased
    limits = {"false_positive_rate": (None, 0.05)}
    model = fit(learner, biased, constraint="equal_opportunity", limits=limits, validation=None)
    assert model.status_ == "converged"
    assert 0.04 < model.predict(X)[y == 0].mean() <= 0.05


@both_engines
def test_a_floor_lifts_the_worst_group(biased, learner):
    X, y, groups = biased
    model = fit(learner, biased, constraint=None, group_limits={"true_positive_rate": (0.8, None)}, validation=None)
    rates = fk.assess(y, model.predict(X), sensitive_features=groups).by_group("true_positive_rate")
    assert 0.8 <= rates.min() < 0.83


@both_engines
def test_a_reference_and_rows_without_a_group(biased, learner):
    X, y, groups = biased
    recorded = np.where(np.arange(len(y)) % 10 == 0, None, np.array(["a", "b"])[groups])
    reference = max("ab", key=lambda name: y[recorded == name].mean())
    settings = {"reference": reference, "ratio": 0.9, "missing_groups": "unknown", "validation": None}
    decisions = fit(learner, (X, y, recorded), **settings).predict(X)
    lowest = min(decisions[recorded == name].mean() for name in "ab")
    assert 0.9 - 1e-9 <= lowest / decisions[recorded == reference].mean() < 0.95


@both_engines
@pytest.mark.parametrize("selected", [0.9, 0.4], ids=["for any classifier", "for this learner"])
def test_limits_that_cannot_hold_together_are_named(biased, learner, selected):
    model = fk.FairClassifier(learner, limits={"selection_rate": (selected, None), "false_positive_rate": (None, 0.01)})
    with pytest.raises(fk.InfeasibleError, match=r"(?=.*selection_rate)(?=.*false_positive_rate)"):
        model.fit(biased[0], biased[1], sensitive_features=biased[2])
    assert not hasattr(model, "estimator_")


@pytest.mark.parametrize(("validation", "measured_on"), [(0.25, "holdout"), ("auto", "training")])
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_logistic_models_interval_covers(seed, validation, measured_on):
    data = make_biased(42_000, 120, bias=2.0, random_state=seed)
    seen, new = data[:2000], data[2000:]
    model = fit(None, (seen.X, seen.y, seen.sensitive["group"]), validation=validation)
    assert model.measured_on_ == measured_on
    gap = fk.demographic_parity_gap(new.y, model.predict(new.X), sensitive_features=new.sensitive["group"])
    assert gap <= model.violation_interval_[1]


def test_a_whole_weight_acts_as_repeated_rows(biased, rng):
    X, y, _ = biased
    counts = rng.integers(4, size=len(y))
    weighted = fit(None, biased, {"sample_weight": counts}, validation=None)
    repeated = fit(None, [np.repeat(column, counts, axis=0) for column in biased], validation=None)
    assert np.mean(weighted.predict(X) != repeated.predict(X)) < 0.03
    assert np.abs(weighted.predict_proba(X) - repeated.predict_proba(X)).mean() < 0.02
