"""ExponentiatedGradient and frontier with several classes."""

import pickle
import pickletools

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import fairkernel as fk
from fairkernel.learners import repeats
from tests.reference import class_reduction as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

NAMES = np.array(["high", "low", "middle"])
PARITY = "demographic_parity"


def draw(n_rows, n_classes=3, seed=0, n_groups=2):
    """The first column gives the group away, and the classes depend on it."""
    effects = np.random.default_rng(7).normal(size=(4, n_classes))
    effects[0] = np.linspace(-0.6, 0.6, n_classes)
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=n_rows)
    X = rng.normal(size=(n_rows, 4))
    X[:, 0] += 2 * groups - 1
    return X, (X @ effects + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1), groups


X, Y, GROUPS = draw(900)


def fitted(estimator=None, X=X, y=Y, groups=GROUPS, rows=(), **settings):
    model = fk.ExponentiatedGradient(estimator, **{"validation": None, "tolerance": 0.02} | settings)
    return model.fit(X, y, sensitive_features=groups, **dict(rows))


def boosted(**settings):
    return LGBMClassifier(**{"n_estimators": 4, "num_leaves": 6, "learning_rate": 0.5, "verbose": -1} | settings)


class Spy(DecisionTreeClassifier):
    """Keeps what each fit was given."""

    calls = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None, tags=None):
        self.calls.append({"X": X, "y": y, "weights": sample_weight, "tags": tags, **self.get_params()})
        return super().fit(X, y, sample_weight)


@pytest.fixture
def calls():
    Spy.calls.clear()
    return Spy.calls


@pytest.mark.parametrize(
    "learner",
    [
        None,
        make_pipeline(StandardScaler(), LogisticRegression(C=0.1)),
        make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=4, min_samples_leaf=9)),
        RandomForestClassifier(3, max_depth=4),
        BaggingClassifier(DecisionTreeClassifier(max_depth=3), 2),
        HistGradientBoostingClassifier(max_iter=2, max_depth=3, max_bins=15, early_stopping=True),
        boosted(),
        XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1),
        RidgeClassifier(),
        GaussianNB(),
        SVC(decision_function_shape="ovo"),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_the_figures_are_those_of_the_decisions(learner):
    few = slice(300 if isinstance(learner, SVC) else None)
    model = fitted(learner, X[few], NAMES[Y[few]], GROUPS[few], max_iter=5)
    chances = model.decision_proba(X[few])
    assert_array_equal(model.classes_, NAMES)
    assert_allclose(chances.sum(axis=1), 1)
    assert naive.gap(PARITY, chances, Y[few], GROUPS[few]) == pytest.approx(model.violation_)
    assert model.violation_ <= 0.02 + 1e-7
    assert naive.error(chances, Y[few]) == pytest.approx(model.error_)
    assert model.error_ < 1 - np.bincount(Y).max() / len(Y) - 0.05
    assert set(model.predict(X)) == set(NAMES)


@pytest.mark.parametrize("criterion", [PARITY, "equal_opportunity", "equalized_odds"])
def test_the_constraint_holds_on_fresh_rows(criterion):
    model = fitted(None, *draw(8000, 4), constraint=criterion, validation="auto")
    fresh, y, groups = draw(40_000, 4, seed=1)
    chances = model.decision_proba(fresh)
    assert model.status_ == "converged"
    assert model.violation_interval_[0] <= naive.gap(criterion, chances, y, groups) <= model.violation_interval_[1]
    assert naive.error(chances, y) == pytest.approx(model.error_, abs=0.015)


def test_a_learner_that_memorises_is_measured_on_other_rows():
    model = fitted(DecisionTreeClassifier(), validation="auto", max_iter=4)
    fresh, y, _ = draw(10_000, seed=1)
    assert model.measured_on_ == "cross-validation"
    assert naive.error(model.decision_proba(fresh), y) == pytest.approx(model.error_, abs=0.04)


def test_a_hundred_classes():
    X, y, groups = draw(3000, 100)
    y[:100] = np.arange(100)
    model = fitted(None, X, y, groups, max_iter=2)
    chances = model.decision_proba(X)
    assert chances.shape == (3000, 100)
    assert naive.gap(PARITY, chances, y, groups) == pytest.approx(model.violation_)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"low": 3}])
def test_without_a_binding_limit_the_built_in_learner_is_scikit_learns(class_weight):
    own = LogisticRegression(class_weight=class_weight, tol=1e-10, max_iter=1000)
    model = fitted(own, y=NAMES[Y], tolerance=1, method="classic")
    (member,) = model.predictors_
    assert_allclose(member.learner.predict_proba(X), own.fit(X, NAMES[Y]).predict_proba(X), atol=1e-5)
    assert_array_equal(model.predict(X), own.predict(X))


def test_the_first_fit_is_the_users_own_and_later_ones_repeat_rows(calls):
    learner = Spy(max_depth=3, min_samples_leaf=10, class_weight={"low": 2})
    model = fitted(learner, y=NAMES[Y], rows={"tags": X[:, 1]}, max_iter=2)
    first, second = calls
    assert_array_equal(first["y"], NAMES[Y])
    assert (first["weights"], first["min_samples_leaf"], first["class_weight"]) == (None, 10, {"low": 2})
    assert len(second["y"]) > len(Y)
    assert second["weights"].min() > 0
    assert second["min_samples_leaf"] == np.ceil(10 * len(second["y"]) / len(Y))
    assert second["class_weight"] is None
    assert_array_equal(second["tags"], second["X"][:, 1])
    assert_array_equal(model.error_costs_, [[0, 1, 1], [2, 0, 2], [1, 1, 0]])


def test_repeats_do_not_switch_early_stopping_on():
    changes = repeats.settings_for_repeats(HistGradientBoostingClassifier(), 6000, 18_000)
    assert changes == {"early_stopping": False, "min_samples_leaf": 60}


def test_error_costs_in_any_form():
    costs = np.array([[0, 5, 1], [1, 0, 1], [1, 0.5, 0]])
    forms = costs.tolist(), {("high", "low"): 5, ("middle", "low"): 0.5}, pd.DataFrame(costs, NAMES, NAMES).iloc[::-1]
    first, *others = (fitted(y=NAMES[Y], error_costs=form) for form in forms)
    chances = first.decision_proba(X)
    assert_array_equal(first.error_costs_, costs)
    assert first.error_ == pytest.approx(naive.error(chances, Y, costs))
    assert first.error_ < naive.error(fitted().decision_proba(X), Y, costs) - 0.02
    for other in others:
        assert_array_equal(other.decision_proba(X), chances)


def test_a_matrix_for_two_classes_is_the_pair_of_costs():
    y = np.where(Y == 0, "a", "b")
    assert fitted(y=y, pos_label="a", error_costs=[[0, 3], [1, 0]]).error_costs_ == (1, 3)


def test_pos_label_is_the_binary_path():
    model = fitted(y=NAMES[Y], pos_label="low")
    assert_array_equal(model.decision_proba(X), fitted(y=Y == 1).decision_proba(X))
    assert model.score(X, NAMES[Y]) == np.mean((model.predict(X) == "low") == (Y == 1))


@pytest.mark.parametrize("randomized", [True, False])
@pytest.mark.parametrize("learner", [None, boosted()], ids=["logistic", "LightGBM"])
def test_limits_on_the_shares_of_classes(learner, randomized):
    limits = {"selection_rate": {"high": (0.5, 0.5), "low": (None, 0.1)}}
    model = fitted(learner, y=NAMES[Y], limits=limits, randomized=randomized, tolerance=0.05)
    chances = model.decision_proba(X)
    shares = chances.mean(axis=0)
    assert model.status_ == "converged"
    assert shares[0] == pytest.approx(0.5, abs=1e-6 if randomized else 1.01 / len(Y))
    assert shares[1] <= 0.1 + 1e-6
    assert model.rates_["selection_rate"] == pytest.approx({"high": shares[0], "low": shares[1]})
    assert naive.gap(PARITY, chances, Y, GROUPS) <= 0.05 + 1e-6
    assert randomized or (model.lottery_share_ == 0 and len(model.predictors_) == 1)


@pytest.mark.parametrize("learner", [None, RidgeClassifier(), XGBClassifier(n_estimators=2, n_jobs=1)])
def test_a_class_can_be_ruled_out(learner):
    model = fitted(learner, limits={"selection_rate": {1: (None, 0)}})
    chances = model.decision_proba(X)
    assert chances[:, 1].max() == 0
    assert naive.error(chances, Y) == pytest.approx(model.error_)


def test_group_limits_without_a_criterion():
    model = fitted(constraint=None, group_limits={"true_positive_rate": {0: (0.8, None)}})
    recalls = [model.decision_proba(X)[(Y == 0) & (group == GROUPS), 0].mean() for group in (0, 1)]
    assert min(recalls) == pytest.approx(0.8, abs=0.01)
    assert min(recalls) >= 0.8 - 1e-6


def test_ratio_strata_and_weights():
    weights = np.random.default_rng(0).integers(4, size=len(Y)) / 2
    strata = X[:, 3] > 0
    model = fitted(ratio=0.8, rows={"sample_weight": weights, "control_features": strata})
    chances = model.decision_proba(X)
    assert naive.gap(PARITY, chances, Y, GROUPS, 0.8, weights=weights, strata=strata) == pytest.approx(0, abs=1e-6)
    assert naive.error(chances, Y, weights=weights) == pytest.approx(model.error_)


def test_a_reference_group():
    X, y, groups = draw(1500, n_groups=3)
    chances = fitted(None, X, y, groups, reference=1).decision_proba(X)
    shares = np.array([chances[groups == group].mean(axis=0) for group in range(3)])
    assert np.abs(shares - shares[1]).max() == pytest.approx(0.02)


def test_confidence_holds_about_as_often_as_it_says():
    fresh, y, groups = draw(100_000, seed=100)
    models = [fitted(None, *draw(5000, seed=seed), tolerance=0.06, confidence=0.9) for seed in range(12)]
    held = [naive.gap(PARITY, model.decision_proba(fresh), y, groups) <= 0.06 for model in models]
    assert max(model.violation_ for model in models) < 0.04
    assert sum(held) >= 9  # fewer has a chance of 3% if the promise is true


def test_the_classic_method_uses_no_offsets():
    model = fitted(method="classic")
    assert model.violation_ <= 0.02 + 1e-7
    assert not any(member.offsets.any() for member in model.predictors_ if member.learner is not None)
    assert model.history_[-1]["cell_weights"].shape == (3, 1, 2, 3)


@pytest.mark.parametrize("learner", [None, RidgeClassifier(), XGBClassifier(n_estimators=2, n_jobs=1)])
def test_a_class_that_one_fold_lacks(learner):
    y = np.where(np.arange(len(Y)) == 0, 1, 2 * Y)
    model = fitted(learner, y=y, validation=2, max_iter=3)
    assert_allclose(model.decision_proba(X).sum(axis=1), 1)
    assert model.error_ == pytest.approx(naive.error(model.decision_proba(X), np.unique(y).searchsorted(y)), abs=0.15)


def test_containers_labels_and_row_order_change_nothing():
    expected = fitted().decision_proba(X)
    order = np.random.default_rng(0).permutation(len(Y))
    assert_allclose(fitted(None, X[order], Y[order], GROUPS[order]).decision_proba(X), expected, atol=1e-9)
    for features, y in (csr_array(X), pd.Categorical(NAMES[Y])), (pl.DataFrame(X), pl.Series(10.0 * Y)):
        assert_allclose(fitted(None, features, y).decision_proba(features), expected, atol=1e-9)


@pytest.mark.parametrize("form", ["categories", "sparse", "list"])
def test_repeated_rows_keep_their_container(form):
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X))[::-1])
    frame["d"] = pd.Categorical(NAMES[np.digitize(X[:, 3], [-0.5, 0.5])])
    features = {"categories": frame, "sparse": csr_array(X), "list": X.tolist()}[form]
    model = fitted(DecisionTreeClassifier(max_depth=3) if form == "list" else boosted(), features, max_iter=3)
    assert naive.error(model.decision_proba(features), Y) == pytest.approx(model.error_)


def test_an_evaluation_set_in_the_users_labels():
    fresh, y, _ = draw(200, seed=2)
    learner = XGBClassifier(n_estimators=3, early_stopping_rounds=1, n_jobs=1)
    model = fitted(learner, y=NAMES[Y], rows={"eval_set": [(fresh, NAMES[y])], "verbose": False}, max_iter=3)
    assert naive.error(model.decision_proba(X), Y) == pytest.approx(model.error_)


def test_score_takes_any_few_of_the_classes():
    model = fitted(y=NAMES[Y], randomized=False)
    weights = np.abs(X[:, 1])
    assert model.score(X, NAMES[Y], weights) == pytest.approx(np.average(model.predict(X) == NAMES[Y], weights=weights))
    assert model.score(X[Y > 0], list(NAMES[Y[Y > 0]])) == np.mean((model.predict(X) == NAMES[Y])[Y > 0])
    with pytest.raises(ValueError, match=r"same labels|mix types"):
        model.score(X, Y)


def test_a_block_of_identical_rows_is_split_or_refused():
    kinds = np.digitize(X[:, :1], [-1, 0, 1]).astype(float)
    model = fitted(DecisionTreeClassifier(), kinds, tolerance=0.01)
    decided = np.eye(3)[model.predict(kinds)]
    assert model.lottery_share_ == np.mean(model.decision_proba(kinds).max(axis=1) < 1) > 0.2
    assert naive.gap(PARITY, decided, Y, GROUPS) < 0.06
    by_lot = kinds[model.decision_proba(kinds).max(axis=1).argmin()][None]
    with pytest.raises(ValueError, match="row_ids"):
        model.predict(by_lot)
    assert model.predict(by_lot, row_ids=[5]).shape == (1,)


def test_a_pickle_names_public_classes_only():
    model = fitted(y=NAMES[Y], limits={"selection_rate": {"low": (0.3, None)}})
    stored = pickle.dumps(model)
    assert not [text for _, text, _ in pickletools.genops(stored) if str(text).startswith("fairkernel.")]
    assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))


@pytest.mark.parametrize("randomized", [True, False])
def test_the_frontier(randomized):
    tolerances = [0.02, 0.1, 0.3]
    curve = fk.frontier(
        None, X, NAMES[Y], sensitive_features=GROUPS, tolerances=tolerances, validation=None, randomized=randomized
    )
    assert (np.diff([*curve.errors, curve.plain.error]) <= 1e-3).all()
    assert (curve.violations <= np.array(tolerances) + 1e-7).all()
    model = curve.model(0.1)
    chances = model.decision_proba(X)
    aucs = [(1 + chances[each == Y, each].mean() - chances[each != Y, each].mean()) / 2 for each in range(3)]
    assert curve.aucs[1] == pytest.approx(np.mean(aucs))
    assert naive.error(chances, Y) == pytest.approx(curve.errors[1])
    assert model.lottery_share_ == pytest.approx(np.mean(chances.max(axis=1) < 1))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cutoff": 0.3}, "cutoff needs two classes"),
        ({"false_negative_cost": 2}, "Pass error_costs"),
        ({"constraint": "mean_score_parity"}, "needs two classes"),
        ({"limits": {"selection_rate": (0.1, 0.2)}}, "must say which"),
        ({"limits": {"selection_rate": {7: (0.1, 0.2)}}}, "names 7"),
        ({"limits": {"selection_rate": {0: (0.6, None), 1: (0.6, None)}}}, "No classifier can meet"),
        ({"error_costs": np.ones((3, 3))}, "0 for a right decision"),
        ({"error_costs": 1 - np.eye(2)}, "a row for each true class"),
        ({"error_costs": {(0, 9): 2}}, "pairs"),
        ({"error_costs": "linear"}, "error_costs must be"),
        ({"error_costs": [[0, 1], [1]]}, "error_costs must be"),
    ],
)
def test_settings_that_do_not_apply_are_refused_before_any_fit(calls, settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fitted(Spy(), **settings)
    assert not calls


def test_inputs_that_do_not_apply_are_refused():
    with pytest.raises(TypeError, match="is a regressor"):
        fitted(LinearRegression())
    with pytest.raises(TypeError, match="precomputed kernel"):
        fitted(SVC(kernel="precomputed"), X @ X.T)
    with pytest.raises(TypeError, match="Dask input needs two classes"):
        fitted(None, *(da.from_array(column, chunks=(450, *column.shape[1:])) for column in (X, Y, GROUPS)))


def test_impossible_sizes_are_refused_before_any_fit(calls, monkeypatch):
    rows = np.arange(6000)
    with pytest.raises(ValueError, match="rates, past the limit"):
        fitted(Spy(), rows[:, None], rows % 100, rows // 3000, constraint="equalized_odds")
    with pytest.raises(ValueError, match="classes squared"):
        fitted(Spy(), rows[:, None], rows % 100, rows // 300)
    monkeypatch.setattr(repeats, "MAX_REPEATED_VALUES", 3 * X.size - 1)
    with pytest.raises(ValueError, match="once for each of 3 classes"):
        fitted(Spy())
    assert not calls
