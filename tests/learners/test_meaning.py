"""The user's learner keeps its meaning: whatever it was told about the labels still holds."""

import copy
import enum
import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier, early_stopping
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import fairkernel as fk
from fairkernel.datasets import make_biased
from tests.helpers import METHODS, chances_of
from tests.reference import moments as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
SIGNS = np.sign(np.cos(np.arange(-1, 4))).astype(int).tolist()  # of each column's effect in the biased data
NAMES = np.array(["bad", "good"])


def lightgbm(**settings):
    return LGBMClassifier(**{"n_estimators": 30, "num_leaves": 8, "verbose": -1, "n_jobs": 1} | settings)


def xgboost(**settings):
    return XGBClassifier(**{"n_estimators": 30, "max_depth": 3, "n_jobs": 1} | settings)


def catboost(**settings):
    return CatBoostClassifier(20, 0.3, 3, verbose=0, thread_count=1, allow_writing_files=False, **settings)


def scaled(last):
    return make_pipeline(StandardScaler(), last)


@every_method
@pytest.mark.parametrize(
    "learner",
    [
        lightgbm(monotone_constraints=SIGNS),
        xgboost(monotone_constraints=tuple(SIGNS)),
        HistGradientBoostingClassifier(max_iter=30, max_depth=3, monotonic_cst=SIGNS),
    ],
    ids=["lightgbm", "xgboost", "histogram"],
)
def test_monotone_constraints_hold_when_the_first_label_is_positive(biased, method, learner):
    X, y, groups = biased
    model = method(learner, tolerance=0.05, pos_label=0).fit(X, y, sensitive_features=groups)
    assert abs(chances_of(model, X, groups) - (y == 0)).mean() < 0.28


def stopping(kind, X, y):
    if kind == "lightgbm":
        arguments = {"eval_X": X, "eval_y": y, "callbacks": [early_stopping(5, verbose=False)]}
        return lightgbm(n_estimators=500), arguments
    if kind == "xgboost":
        return xgboost(n_estimators=500, early_stopping_rounds=5), {"eval_set": [(X, y)], "verbose": False}
    return HistGradientBoostingClassifier(max_depth=3, early_stopping=True), {"X_val": X, "y_val": y}


@every_method
@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "histogram"])
@pytest.mark.parametrize(("labels", "pos_label"), [([0, 1], 0), ([1, 2], 2), (["bad", "good"], "bad")])
def test_evaluation_sets_keep_their_labels(biased, method, kind, labels, pos_label):
    X, y, groups = biased
    held = make_biased(1000, 5, bias=1.5, random_state=1)
    labels = np.array(labels)
    learner, arguments = stopping(kind, held.X, labels[held.y])
    model = method(learner, tolerance=1, pos_label=pos_label).fit(X, labels[y], sensitive_features=groups, **arguments)
    assert abs(chances_of(model, X, groups) - (labels[y] == pos_label)).mean() < 0.23  # one tree gives over 0.26


@every_method
@pytest.mark.parametrize("kind", [LogisticRegression, lightgbm])
@pytest.mark.parametrize(
    ("labels", "pos_label", "class_weight"),
    [([0, 1], 0, {0: 9, 1: 1}), (NAMES, "good", {"bad": 5, "good": 1}), (NAMES, "bad", {"bad": 5})],
)
def test_class_weights_are_on_the_class_that_they_name(biased, method, kind, labels, pos_label, class_weight):
    X, y, groups = biased
    y = np.array(labels)[y]
    learner = kind().set_params(class_weight=class_weight)
    model = method(learner, tolerance=1, pos_label=pos_label).fit(X, y, sensitive_features=groups)
    alone = clone(learner).fit(X, y).predict(X) == pos_label
    assert chances_of(model, X, groups).mean() == pytest.approx(alone.mean(), abs=0.1)


@pytest.fixture(scope="module")
def rare():
    data = make_biased(12_000, 5, bias=1.0)
    data = data[(data.y == 0) | (np.arange(len(data)) % 4 == 0)]
    return data.X, data.y, data.sensitive["group"]


@every_method
@pytest.mark.parametrize(
    "learner",
    [
        xgboost(scale_pos_weight=3.5),
        lightgbm(scale_pos_weight=3.5),
        lightgbm(is_unbalance=True),
        catboost(auto_class_weights="Balanced"),
        catboost(class_weights=[1, 4]),
        scaled(LogisticRegression(class_weight="balanced")),
        GridSearchCV(DecisionTreeClassifier(class_weight="balanced"), {"max_depth": [4]}, cv=2),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_class_weights_are_the_costs(rare, method, learner):
    X, y, groups = rare
    alone = recall_score(y, copy.deepcopy(learner).fit(X, y).predict(X))
    for tolerance, margin in ((1, 0.09), (0.02, 0.15)):
        model = method(learner, tolerance=tolerance).fit(X, y, sensitive_features=groups)
        assert chances_of(model, X, groups)[y == 1].mean() == pytest.approx(alone, abs=margin)


def test_given_costs_take_the_place_of_class_weights(rare):
    X, y, groups = rare
    weighted = LogisticRegression(class_weight={0: 1, 1: 4})
    models = [
        fk.ExponentiatedGradient(weighted),
        fk.ExponentiatedGradient(weighted, false_negative_cost=1),
        fk.ExponentiatedGradient(),
    ]
    by_weights, by_costs, plain = (model.fit(X, y, sensitive_features=groups) for model in models)
    assert (by_weights.error_costs_, by_costs.error_costs_) == ((1, 4), (1, 1))
    assert by_costs.error_ == pytest.approx(plain.error_, abs=0.001)
    chances = by_weights.decision_proba(X)
    assert by_weights.error_ == pytest.approx(np.where(y, 4 * (1 - chances), chances).mean())


def test_class_weights_for_other_labels_are_refused(biased):
    X, y, groups = biased
    model = fk.ExponentiatedGradient(LogisticRegression(class_weight={0: 1, 1: 5}), pos_label="good")
    with pytest.raises(ValueError, match="class_weight names 0, 1, but the labels in y are 'bad', 'good'"):
        model.fit(X, NAMES[y], sensitive_features=groups)


def test_influence_honours_class_weights(rare):
    X, y, groups = rare
    model = fk.InfluenceReweigher(LogisticRegression(class_weight="balanced"), beta=0.5).fit(
        X, y, sensitive_features=groups
    )
    assert recall_score(y, model.predict(X)) > 0.7
    refit = clone(model.estimator_).set_params(tol=1e-10).fit(X, y, sample_weight=model.sample_weight_)
    assert_allclose(model.predict_proba(X), refit.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("n_rows", [8, 2000])
def test_a_score_that_runs_against_the_label_is_refused(n_rows):
    risk, default, groups = np.resize([2, 9], n_rows), np.resize([0, 1], n_rows), np.resize(list("aabb"), n_rows)
    with pytest.raises(ValueError, match="runs against the label"):
        fk.FairPostprocessor("precomputed", pos_label=0).fit(risk, default, sensitive_features=groups)
    assert fk.FairPostprocessor("precomputed", pos_label=0).fit(-risk, default, sensitive_features=groups).error_ == 0


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("wrap", [FrozenEstimator, lambda model: make_pipeline(FrozenEstimator(model))])
def test_a_frozen_learner_is_prefit(biased, pos_label, wrap):
    X, y, groups = biased
    forest = RandomForestClassifier(10, max_depth=5, random_state=0).fit(X[:2000], y[:2000])
    rows = {"X": X[2000:], "y": y[2000:], "sensitive_features": groups[2000:]}
    frozen = fk.FairPostprocessor(wrap(forest), pos_label=pos_label).fit(**rows)
    prefit = fk.FairPostprocessor(forest, prefit=True, pos_label=pos_label).fit(**rows)
    assert frozen.measured_on_ == "given" and frozen.error_ == prefit.error_ < 0.32
    scores = fk.PreferentialSampler(wrap(forest), pos_label=pos_label).fit(**rows).scores_
    assert_allclose(scores, (2 * pos_label - 1) * forest.predict_proba(rows["X"])[:, 1])


def test_what_cannot_be_refitted_is_not_taken_for_refitted(biased):
    X, y, groups = biased
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    for model in [
        fk.ExponentiatedGradient(frozen),
        fk.ExponentiatedGradient(scaled(frozen)),
        fk.ExponentiatedGradient(CalibratedClassifierCV(frozen)),
        fk.ExponentiatedGradientRegressor(FrozenEstimator(LinearRegression().fit(X, y)), 1.0),
        fk.InfluenceReweigher(frozen),
        fk.FairPostprocessor(frozen, use_groups=False),
    ]:
        with pytest.raises((TypeError, ValueError), match="frozen"):
            model.fit(X, y, sensitive_features=groups)
    calibrated = fk.FairPostprocessor(CalibratedClassifierCV(frozen)).fit(X, y, sensitive_features=groups)
    assert calibrated.measured_on_ == "given" and calibrated.error_ < 0.3
    front = FrozenEstimator(StandardScaler().fit(X))
    assert (
        fk.ExponentiatedGradient(make_pipeline(front, GaussianNB())).fit(X, y, sensitive_features=groups).error_ < 0.3
    )


@every_method
@pytest.mark.parametrize("last", [LogisticRegression(), GaussianNB()])
def test_weights_addressed_to_a_step_are_the_rows_weights(biased, method, last):
    X, y, groups = biased
    weights = np.where(X[:, 2] > 0, 0.1, 3.0) * (1 + y)
    pipeline = Pipeline([("scale", StandardScaler()), ("last", last)])
    rows = {"X": X, "y": y, "sensitive_features": groups}
    addressed = method(pipeline).fit(**rows, last__sample_weight=weights)
    direct = method(pipeline).fit(**rows, sample_weight=weights)
    assert_array_equal(chances_of(addressed, X, groups), chances_of(direct, X, groups))
    with pytest.raises(ValueError, match="sample_weight and last__sample_weight differ"):
        method(pipeline).fit(**rows, sample_weight=weights, last__sample_weight=1 + weights)


@every_method
@pytest.mark.parametrize(
    ("learner", "name"),
    [(lightgbm(), "init_score"), (xgboost(), "base_margin"), (scaled(lightgbm()), "lgbmclassifier__init_score")],
)
def test_offsets_are_refused(biased, method, learner, name):
    X, y, groups = biased
    with pytest.raises(ValueError, match=f"{name} is not supported"):
        method(learner).fit(X, y, sensitive_features=groups, **{name: X[:, 1]})


class PassesKeywordsOn(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, **kwargs):
        self.inner_ = LogisticRegression().fit(X, y, **kwargs)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


MEMBERS = [("linear", LogisticRegression()), ("bayes", GaussianNB())]
WRAPPERS = {
    "voting": VotingClassifier(MEMBERS, voting="soft"),
    "hard voting": VotingClassifier([*MEMBERS, ("tree", DecisionTreeClassifier(max_depth=3))]),
    "voting pipelines": VotingClassifier([(name, scaled(member)) for name, member in MEMBERS], voting="soft"),
    "stacking": StackingClassifier(MEMBERS, cv=2),
    "fixed threshold": FixedThresholdClassifier(LogisticRegression(), threshold=0.4),
    "tuned threshold": TunedThresholdClassifierCV(scaled(LogisticRegression()), cv=2, thresholds=10),
    "calibrated pipeline": CalibratedClassifierCV(scaled(GaussianNB()), cv=2),
    "one against the rest": OneVsRestClassifier(LogisticRegression()),
    "a search over voting": GridSearchCV(VotingClassifier(MEMBERS), {"voting": ["soft"]}, cv=2),
    "keywords": PassesKeywordsOn(),
    "a regressor": LinearRegression(),
}


@pytest.mark.filterwarnings("error:.*sample.weight")
@pytest.mark.parametrize("learner", WRAPPERS.values(), ids=WRAPPERS)
def test_weights_reach_the_models_in_a_wrapper(biased, learner):
    X, y, groups = biased
    model = fk.ExponentiatedGradient(learner, pos_label="bad", validation=None)
    model = pickle.loads(pickle.dumps(model.fit(X, NAMES[y], sensitive_features=groups)))
    chances = model.decision_proba(X)
    assert naive.gap("demographic_parity", y, chances, groups) <= 0.01 + 1e-7
    assert abs(chances - (y == 0)).mean() < 0.28  # without the weights it is over 0.4


def test_a_wrapper_that_would_drop_weights_is_refused(biased):
    X, y, groups = biased
    nearest = KNeighborsClassifier()
    for learner in (VotingClassifier([*MEMBERS, ("nearest", nearest)]), CalibratedClassifierCV(nearest)):
        with pytest.raises(TypeError, match="does not take sample_weight"):
            fk.ExponentiatedGradient(learner).fit(X, y, sensitive_features=groups)


@pytest.mark.parametrize("model", [fk.ExponentiatedGradient(validation=0.3), fk.FairPostprocessor(cv=2)])
def test_a_precomputed_kernel(biased, model):
    X, y, groups = biased
    model = clone(model).set_params(estimator=SVC(kernel="precomputed"), tolerance=0.1)
    model.fit(X[:600] @ X[:600].T, y[:600], sensitive_features=groups[:600])
    assert abs(chances_of(model, X[600:] @ X[:600].T, groups[600:]) - y[600:]).mean() < 0.32


@every_method
def test_catboost_with_categories(biased, method):
    X, y, groups = biased
    frame = pd.DataFrame(X[:, :4], columns=list("abcd")).assign(kind=np.where(X[:, 4] > 0, "high", "low"))
    model = method(catboost(cat_features=["kind"]), tolerance=0.05).fit(frame, y, sensitive_features=groups)
    assert abs(chances_of(model, frame, groups) - y).mean() < 0.3


def test_a_sampler_pipeline_works_where_no_weights_are_needed(biased):
    X, y, groups = biased
    pipeline = make_sampling_pipeline(RandomUnderSampler(), LogisticRegression())
    assert fk.FairPostprocessor(pipeline).fit(X, y, sensitive_features=groups).error_ < 0.27
    assert len(fk.PreferentialSampler(pipeline).fit(X, y, sensitive_features=groups).sample_indices_) == len(y)
    with pytest.raises(TypeError, match="does not take sample_weight"):
        fk.ExponentiatedGradient(pipeline).fit(X, y, sensitive_features=groups)
    with pytest.raises(TypeError, match="does not take sample_weight"):
        fk.FairPostprocessor(pipeline).fit(X, y, sensitive_features=groups, sample_weight=1 + y)


def test_a_pipeline_transforms_the_evaluation_rows_that_it_was_told_to(biased):
    X, y, groups = biased
    last = HistGradientBoostingClassifier(max_depth=3, early_stopping=True)
    pipeline = Pipeline([("scale", StandardScaler()), ("last", last)], transform_input=["X_val"])
    model = fk.FairPostprocessor(pipeline, tolerance=1, cv=None)
    model.fit(X[:3000] + 100, y[:3000], sensitive_features=groups[:3000], X_val=X[3000:] + 100, y_val=y[3000:])
    assert model.estimator_[-1].n_iter_ > 40


class Outcome(enum.Enum):
    REFUSED = 0
    HIRED = 1


@every_method
@pytest.mark.parametrize("learner", [None, GaussianNB()])
def test_labels_that_no_learner_takes(biased, method, learner):
    X, y, groups = biased
    labels = [Outcome(label) for label in y]
    model = method(learner, pos_label=Outcome.HIRED).fit(X, labels, sensitive_features=groups)
    rows = {"sensitive_features": groups} if isinstance(model, fk.FairPostprocessor) else {}
    assert model.score(X, labels, **rows) == np.mean(model.predict(X, **rows) == np.array(labels)) > 0.7


@pytest.mark.parametrize("learner", [None, GaussianNB()])
def test_the_members_know_the_users_labels(biased, learner):
    X, y, groups = biased
    model = fk.ExponentiatedGradient(learner, tolerance=1, cutoff=0.5, pos_label="bad")
    (member,) = model.fit(X, NAMES[y], sensitive_features=groups).predictors_
    assert member.labels == ("good", "bad")
    assert_array_equal(member.learner.predict(X), model.predict(X))
