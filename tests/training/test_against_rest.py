"""The methods that decide yes or no, given several classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import fairkernel as fk

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

# The labels, the positive one's place, and the name of the rest.
SPELLINGS = [
    (np.array(["high", "low", "top"]), 0, "not high"),
    (np.array(["high", "low", "top"]), 2, "not top"),
    (np.arange(3, dtype=np.uint8), 0, -1),
    (np.arange(3, dtype=np.uint64), 1, -1),
    (np.array([-1, 0, 5]), 2, -2),
]
spellings = pytest.mark.parametrize(("labels", "place", "rest"), SPELLINGS)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=900)
    X = rng.normal(size=(900, 3)) + np.outer(groups, [0.7, 0, -0.5])
    return X, (2 * X + rng.gumbel(size=X.shape)).argmax(axis=1), groups


def assert_same_model(model, binary, X, y, positive, rest):
    decisions = binary.predict(X)
    assert model.predict(X).tolist() == [positive if decision else rest for decision in decisions]
    column = model.classes_.tolist().index(positive)
    assert_allclose(model.predict_proba(X)[:, column], binary.predict_proba(X)[:, 1], atol=1e-5)
    assert model.score(X, y) == pytest.approx((decisions == (y == positive)).mean())


def test_several_classes_are_refused_with_what_works(data):
    X, y, groups = data
    message = "3 classes.* pos_label .* FairPostprocessor, ExponentiatedGradient"
    for model in (fk.FairClassifier(), fk.InfluenceReweigher()):
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, sensitive_features=groups)
    with pytest.raises(ValueError, match=message):
        fk.LogisticInfluence(X, y)


@spellings
@pytest.mark.parametrize("kind", [fk.FairClassifier, fk.InfluenceReweigher])
@pytest.mark.parametrize("weighting", ["none", "balanced", "by label"])
def test_logistic_models_match_a_binarised_y(data, kind, weighting, labels, place, rest):
    X, y, groups = data
    positive = labels[place].item()

    def learner(label):
        return LogisticRegression(
            class_weight={"none": None, "balanced": "balanced", "by label": {label: 2}}[weighting]
        )

    model = kind(learner(positive), pos_label=positive).fit(X, labels[y], sensitive_features=groups)
    binary = kind(learner(True)).fit(X, y == place, sensitive_features=groups)
    assert_same_model(model, binary, X, labels[y], positive, rest)


@spellings
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosters_match_a_binarised_y_with_an_evaluation_set(data, library, labels, place, rest):
    X, y, groups = data
    module = pytest.importorskip(library)
    settings = {"n_estimators": 12, "max_depth": 2, "n_jobs": 1, "early_stopping_rounds": 5}
    if library == "lightgbm":
        learner = module.LGBMClassifier(verbose=-1, class_weight="balanced", **settings)
    else:
        learner = module.XGBClassifier(**settings)

    def fit(outcome, pos_label):
        model = fk.FairClassifier(learner, tolerance=0.05, pos_label=pos_label)
        return model.fit(X[:600], outcome[:600], sensitive_features=groups[:600], eval_set=[(X[600:], outcome[600:])])

    positive = labels[place].item()
    assert_same_model(fit(labels[y], positive), fit(y == place, None), X, labels[y], positive, rest)


def test_an_evaluation_set_in_other_labels_is_refused(data):
    X, y, groups = data
    model = fk.FairClassifier(pytest.importorskip("lightgbm").LGBMClassifier(verbose=-1), pos_label=2)
    with pytest.raises(ValueError, match="same labels as y"):
        model.fit(X, y, sensitive_features=groups, eval_set=[(X, (y == 2).astype(int))])


@spellings
@pytest.mark.parametrize("lacks_a_class", [False, True])
def test_validation_data_may_lack_a_class(data, lacks_a_class, labels, place, rest):
    X, y, groups = data
    held = (np.arange(len(y)) >= 600) & ~(lacks_a_class & (y == (place + 1) % 3))

    def fit(outcome, pos_label):
        validation = X[held], outcome[held], groups[held]
        model = fk.InfluenceReweigher(pos_label=pos_label, max_utility_loss=None)
        return model.fit(X[:600], outcome[:600], sensitive_features=groups[:600], validation_data=validation)

    positive = labels[place].item()
    assert_same_model(fit(labels[y], positive), fit(y == place, None), X[held], labels[y][held], positive, rest)


@spellings
def test_score_on_rows_that_lack_classes(data, labels, place, rest):
    X, y, groups = data
    model = fk.FairClassifier(pos_label=labels[place]).fit(X, labels[y], sensitive_features=groups)
    is_right = (model.predict(X) != rest) == (y == place)
    for label in range(3):
        for rows in (y == label, y != label):
            assert model.score(X[rows], labels[y][rows]) == pytest.approx(is_right[rows].mean())


@spellings
def test_influence_on_rows_that_lack_the_positive_class(data, labels, place, rest):
    X, y, _ = data
    influence = fk.LogisticInfluence(X, labels[y], pos_label=labels[place])
    binary = fk.LogisticInfluence(X, y == place)
    assert_array_equal(influence.coef, binary.coef)
    for rows in (y != place, y >= 0):
        gradient = influence.loss_gradient(X[rows], labels[y][rows])
        assert_array_equal(gradient, binary.loss_gradient(X[rows], y[rows] == place))


@pytest.mark.parametrize(("wrong", "message"), [([0, 1], "classes of the training rows"), (["a", "A "], "one way")])
def test_further_rows_in_other_labels_are_refused(data, wrong, message):
    X, y, _ = data
    with pytest.raises(ValueError, match=message):
        fk.LogisticInfluence(X, np.array(list("abc"))[y], pos_label="a").loss_gradient(X[:2], wrong)
