"""What a default fit reports is true of new rows."""

from functools import partial

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fairkernel as fk
from fairkernel.datasets import Dataset, make_biased
from tests.helpers import chances_of
from tests.reference import moments as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

BOOSTER = LGBMClassifier(n_estimators=30, learning_rate=0.25, verbose=-1, n_jobs=1)
CLASSIFIERS = {
    "reduction": fk.ExponentiatedGradient,
    "postprocessor": fk.FairPostprocessor,
    "blind postprocessor": partial(fk.FairPostprocessor, use_groups=False),
}
every_classifier = pytest.mark.parametrize("kind", CLASSIFIERS.values(), ids=CLASSIFIERS)


def groups_of(data):
    return next(iter(data.sensitive.values()))


def fit(model, data, **rows):
    return model.fit(data.X, data.y, sensitive_features=groups_of(data), **rows)


def on_new_rows(model, data):
    """The gap and the error."""
    chances = chances_of(model, data.X, groups_of(data))
    return naive.gap(model.constraint, data.y, chances, groups_of(data)), abs(chances - data.y).mean()


@pytest.fixture(scope="module")
def population():
    return make_biased(100_000, 4, bias=2.0, random_state=999)


@pytest.mark.parametrize("learner", [BOOSTER, DecisionTreeClassifier(max_depth=8)], ids=["booster", "tree"])
def test_a_flexible_learner_is_measured_on_unseen_rows(adult, learner):
    train, test = adult
    model = fit(fk.ExponentiatedGradient(learner, "equal_opportunity"), train[:20_000])
    assert model.measured_on_ == "cross-validation"
    gap, error = np.average([on_new_rows(model, train[20_000:]), on_new_rows(model, test)], axis=0, weights=[2, 3])
    assert gap < min(0.045, model.violation_interval_[1]) and error == pytest.approx(model.error_, abs=0.008)


@every_classifier
def test_wide_logistic_regression_is_judged_by_its_thinnest_cell(kind):
    model = fit(kind(None, "equal_opportunity"), make_biased(2000, 386, bias=3.0))
    gap, error = on_new_rows(model, make_biased(20_000, 386, bias=3.0, random_state=1))
    assert model.measured_on_ == "cross-validation"
    assert gap < min(0.08, model.violation_interval_[1]) and error == pytest.approx(model.error_, abs=0.03)


@pytest.mark.parametrize(
    ("learner", "measured_on"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), "training"),
        (make_pipeline(PolynomialFeatures(5), LogisticRegression()), "cross-validation"),
        (make_pipeline(SelectKBest(k=2), LogisticRegression()), "cross-validation"),
    ],
)
def test_a_pipeline_is_sized_after_its_first_steps(learner, measured_on):
    assert fit(fk.FairPostprocessor(learner), make_biased(2000, 4)).measured_on_ == measured_on


@pytest.mark.parametrize("kind", [fk.ExponentiatedGradient, fk.FairPostprocessor])
@pytest.mark.parametrize("learner", [BOOSTER, DecisionTreeClassifier(), RandomForestClassifier(8)], ids=type)
@pytest.mark.parametrize("copies", ["bootstrap", "three times"])
def test_copies_stay_in_one_fold(population, rng, kind, learner, copies):
    rows = rng.integers(4500, size=4500) if copies == "bootstrap" else rng.permutation(4500) // 3
    model = fit(kind(learner, "equalized_odds"), make_biased(4500, 4, bias=2.0)[rows])
    gap, error = on_new_rows(model, population[:30_000])
    assert gap < model.violation_interval_[1] and error == pytest.approx(model.error_, abs=0.05)


@every_classifier
def test_copies_count_once_in_the_interval(kind):
    data = make_biased(3000, 4)
    once, thrice = (fit(kind(), rows).violation_interval_[1] for rows in (data, data[np.arange(9000) // 3]))
    assert thrice == pytest.approx(once, abs=0.003)


def in_categories(data, n_levels):
    return Dataset(np.floor(data.X * n_levels / 4).clip(-n_levels / 2, n_levels / 2), data.y, data.sensitive, [])


@pytest.mark.parametrize("n_levels", [1, 4])
def test_identical_rows_of_different_people_do_not_starve_the_folds(population, n_levels):
    data = in_categories(make_biased(20_000, 4, bias=2.0), n_levels)
    model = fit(fk.FairPostprocessor(DecisionTreeClassifier()), data)
    gap, error = on_new_rows(model, in_categories(population, n_levels))
    assert error == pytest.approx(model.error_, abs=0.01) and gap < model.violation_interval_[1] < 0.035


class KnowsWhoItSaw(ClassifierMixin, BaseEstimator):
    """The last column of X is the person. It fails if it is asked about someone it was trained on."""

    def fit(self, X, y, sample_weight=None):
        self.people_ = X[:, -1]
        self.inner_ = LogisticRegression().fit(X[:, :-1], y, sample_weight)
        self.classes_ = self.inner_.classes_
        return self

    def predict_proba(self, X):
        assert len(X) > 1500 or not np.isin(X[:, -1], self.people_).any()  # on all rows, it is delivered
        return self.inner_.predict_proba(X[:, :-1])


@pytest.mark.parametrize(
    ("splitter", "keyword"),
    [(None, "row_ids"), (0.3, "row_ids"), (KFold(3), "row_ids"), (GroupKFold(3), "row_ids"), (GroupKFold(3), "groups")],
)
@pytest.mark.parametrize(("kind", "name"), [(fk.ExponentiatedGradient, "validation"), (fk.FairPostprocessor, "cv")])
def test_a_persons_rows_stay_in_one_fold(rng, kind, name, splitter, keyword):
    data = make_biased(2000, 4)
    people = rng.integers(700, size=2000)
    model = kind(KnowsWhoItSaw(), **({} if splitter is None else {name: splitter}))
    model.fit(np.c_[data.X, people], data.y, sensitive_features=groups_of(data), **{keyword: people.astype(str)})
    assert model.measured_on_ != "training"


def test_group_splitters_in_the_other_estimators(rng):
    data, people = make_biased(2000, 4), rng.integers(700, size=2000)
    rows = {"X": np.c_[data.X, people], "y": data.y, "sensitive_features": groups_of(data)}
    assert len(fk.PreferentialSampler(KnowsWhoItSaw(), cv=GroupKFold(3)).fit(**rows, row_ids=people).scores_) == 2000
    assert fk.frontier(KnowsWhoItSaw(), **rows, validation=GroupKFold(3), row_ids=people).n_fits % 3 == 0
    regressor = fk.ExponentiatedGradientRegressor(max_loss=9, validation=GroupKFold(3))
    assert len(regressor.fit(**rows, row_ids=people).predictors_) == 3
    with pytest.raises(ValueError, match="Pass those to fit as row_ids"):
        regressor.fit(**rows)


def test_folds_with_copies_ignore_row_order(rng):
    data = make_biased(3000, 4)[rng.integers(3000, size=3000)]
    first, second = (fit(fk.FairPostprocessor(cv=3), rows) for rows in (data, data[rng.permutation(3000)]))
    assert first.error_ == pytest.approx(second.error_, abs=1e-9)


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("case", ["shallow tree", "two binary columns"])
def test_the_postprocessor_delivers_the_model_that_it_measured(population, case, cv):
    def seen_as(data):
        return data if case == "shallow tree" else Dataset(1.0 * (data.X[:, :2] > 0), data.y, data.sensitive, [])

    learner = DecisionTreeClassifier(max_depth=3) if case == "shallow tree" else None
    data = seen_as(make_biased(50_000, 4, bias=2.0))
    model = fit(fk.FairPostprocessor(learner, cv=cv), data)
    assert on_new_rows(model, data)[0] < 0.015 and on_new_rows(model, seen_as(population))[0] < 0.022


def test_confidence_in_the_postprocessor(population):
    model = fk.FairPostprocessor(DecisionTreeClassifier(max_depth=5), tolerance=0.05, confidence=0.9)
    samples = (make_biased(5000, 4, bias=2.0, random_state=seed) for seed in range(30))
    assert np.mean([on_new_rows(fit(model, data), population[:50_000])[0] <= 0.05 for data in samples]) >= 0.9


def small_noisy_group(n_rows, seed):
    rng = np.random.default_rng(seed)
    X, groups = rng.normal(size=(n_rows, 30)), (rng.random(n_rows) < 0.02).astype(int)
    return Dataset(X, np.where(groups, X[:, 0], X[:, 1]) + 0.5 * rng.normal(size=n_rows), {"group": groups}, [])


def worst_loss(model, data):
    return max(np.mean((model.predict(data.X) - data.y)[groups_of(data) == group] ** 2) for group in (0, 1))


def test_a_small_groups_loss_holds_on_new_rows():
    fresh = small_noisy_group(100_000, 99)
    models = [fit(fk.ExponentiatedGradientRegressor(max_loss=1), small_noisy_group(5000, seed)) for seed in range(6)]
    losses = [worst_loss(model, fresh) for model in models]
    assert np.mean(losses) < 1.1
    for model, loss in zip(models, losses, strict=True):
        assert model.violation_interval_[0] <= loss <= model.violation_interval_[1]
    sure = fit(fk.ExponentiatedGradientRegressor(max_loss=1.5, confidence=0.9), small_noisy_group(5000, 0))
    assert sure.status_ == "converged" and worst_loss(sure, fresh) < 1.5 and sure.violation_ < 1.3


def test_a_tree_on_a_little_noise_does_not_converge(rng):
    model = fk.ExponentiatedGradientRegressor(DecisionTreeRegressor(), 0.5, max_iter=10)
    model.fit(rng.normal(size=(150, 3)), rng.normal(size=150), sensitive_features=np.arange(150) % 2)
    assert model.status_ != "converged" and model.violation_ > 1


def rare(n_rows, seed):
    data = make_biased(8 * n_rows, 4, random_state=seed)
    return data[(data.y == 0) | (np.arange(len(data)) % 12 == 0)][:n_rows]


@every_classifier
def test_confidence_neither_refuses_nor_ruins_a_rare_outcome(kind):
    fresh = rare(50_000, 99)
    for limit in ({"ratio": 0.8}, {"tolerance": 0.02}):  # at a rate of one half, noise alone would be 0.03
        model = fit(kind(confidence=0.9, **limit), rare(3000, 0))
        gap, error = on_new_rows(model, fresh)
        assert error < 1.1 * fresh.y.mean() and gap < 0.02


@every_classifier
def test_whole_weights_are_not_taken_for_counts(rng, kind):
    data, weights = make_biased(12_000, 4), rng.integers(1, 36, 12_000)
    whole, scaled = (fit(kind(), data, sample_weight=weights / unit).violation_interval_[1] for unit in (1, 17.5))
    counts = fit(kind(weights_are="frequencies"), data, sample_weight=weights).violation_interval_[1]
    assert whole == pytest.approx(scaled, abs=0.002) and counts - 0.01 < (whole - 0.01) / 4


@every_classifier
def test_a_tolerance_as_large_as_the_rates_is_named(kind):
    with pytest.warns(fk.FairnessWarning, match="about as large as the rates themselves: false_positive_rate"):
        fit(kind(None, "false_positive_rate_parity"), rare(20_000, 0))


@every_classifier
def test_levelling_down_is_named(adult, kind):
    with pytest.warns(fk.FairnessWarning, match=r"no group better off: one group's error_rate went from 0\.07"):
        fit(kind(None, "error_rate_parity"), adult[0])


@pytest.mark.filterwarnings("error::fairkernel.FairnessWarning")
@pytest.mark.parametrize(
    ("criterion", "measured_on"),
    [
        ("demographic_parity", "training"),
        ("equal_opportunity", "cross-validation"),  # 103 parameters, and 1,112 women with the positive label
        ("equalized_odds", "cross-validation"),
    ],
)
def test_an_ordinary_fit_needs_no_remark(adult, criterion, measured_on):
    model = fit(fk.ExponentiatedGradient(None, criterion), adult[0])
    assert model.measured_on_ == measured_on
    assert_array_equal(model.error_costs_, 1)
