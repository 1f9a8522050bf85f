"""Small inputs that are easy to get wrong."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from tests.helpers import D4, D8

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

TREE = {"estimator": DecisionTreeClassifier(max_depth=2), "validation": None}


def fit(data, **settings):
    return fk.ExponentiatedGradient(**settings).fit(data[0], data[1], sensitive_features=data[2])


class Spy(ClassifierMixin, BaseEstimator):
    """Remembers what it is given, and selects the first half of any rows."""

    seen = None

    def fit(self, X, y, sample_weight=None, **extra):
        Spy.seen.append((X, y, sample_weight, extra))
        self.classes_ = np.arange(2)
        return self

    def predict(self, X):
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        return (np.arange(n_rows) < n_rows / 2).astype(int)


@pytest.fixture
def seen():
    Spy.seen = []
    return Spy.seen


@pytest.mark.parametrize(
    ("data", "settings", "gap", "error"),
    [(D8, TREE | {"tolerance": 0.05}, 0.05, 0.4875), (D4, {}, 0.01, 0.495), (D4, TREE, 0.01, 0.495)],
)
def test_the_tolerance_is_the_gap_between_groups(data, settings, gap, error):
    model = fit(data, **settings)
    chances = model.decision_proba(data[0])
    assert_allclose([chances[0] - chances[-1], model.violation_], gap)
    assert_allclose([abs(chances - data[1]).mean(), model.error_], error)
    assert model.status_ == "converged"


def test_the_ratio_is_that_of_the_two_rates():
    model = fit(D8, ratio=0.8, **TREE)
    assert_allclose([*model.decision_proba(D8[0])[[0, -1]], model.error_], [1.0, 0.8, 0.45])


def test_no_nan_and_no_single_class_reaches_the_learner(seen):
    fit(D4, estimator=Spy())
    assert seen and all(np.isfinite(weights).all() and len(set(y[weights > 0])) == 2 for _, y, weights, _ in seen)


@pytest.mark.parametrize(("y", "named"), [([1, 0, 0, 0], "group 'b'"), ([0, 0, 0, 0], "group 'a', group 'b'")])
def test_groups_without_positives_are_named(y, named):
    with pytest.warns(fk.FairnessWarning, match=f"unconstrained for {named}"):
        model = fit((D4[0], y, D4[2]), constraint="equal_opportunity")
    assert model.status_ == "converged" and set(model.predict(D4[0])) <= {0, 1}


def test_thin_groups_are_named_before_any_fit(seen):
    for message in ("fewer than 100 rows in group 'a', group 'b'", "only one label in group 'a', group 'b'"):
        with pytest.warns(fk.FairnessWarning, match=message), pytest.raises(AttributeError):
            Spy.seen = None  # so that the first fit fails
            fit(D4, estimator=Spy())


@pytest.mark.parametrize("compare", ["pairwise", "overall"])
def test_a_huge_step_keeps_the_multipliers_finite(biased, compare):
    model = fit(biased, method="classic", learning_rate=1e6, max_iter=8, compare=compare)
    assert np.isfinite([record["multipliers"] for record in model.history_]).all()


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"max_iter": 1}, "max_iter"),
        ({"bound": 0.01}, "infeasible"),
        ({"callback": lambda record: True}, "max_iter"),
        ({"randomized": False, "constraint": "equalized_odds", "tolerance": 0}, "infeasible"),
    ],
)
def test_an_unmet_target_is_announced(biased, settings, status):
    with pytest.warns(fk.FairnessWarning, match=r"not met|before it converged"):
        assert fit(biased, **settings).status_ == status


@pytest.mark.parametrize("nested", [False, True])
def test_weights_and_arguments_reach_a_pipelines_last_step(seen, nested):
    last, prefix = (make_pipeline(Spy()), "pipeline__spy") if nested else (Spy(), "spy")
    fk.ExponentiatedGradient(make_pipeline(StandardScaler(), last)).fit(
        D8[0], D8[1], sensitive_features=D8[2], **{f"{prefix}__mood": "calm"}
    )
    assert all(weights is not None and extra == {"mood": "calm"} for _, _, weights, extra in seen)
    assert np.ptp(seen[-1][2]) > 0


def test_arguments_per_row_follow_a_holdout(seen, biased):
    X, y, groups = biased
    fk.ExponentiatedGradient(Spy(), validation=0.3).fit(X, y, sensitive_features=groups, first_column=X[:, 0])
    assert_array_equal(seen[0][3]["first_column"], seen[0][0][:, 0])


class Swallower(KNeighborsClassifier):
    def fit(self, X, y, **ignored):
        return super().fit(X, y)


@pytest.mark.parametrize(
    "learner", [KNeighborsClassifier(), make_pipeline(StandardScaler(), KNeighborsClassifier()), Swallower()]
)
def test_a_learner_without_weights_is_refused(learner):
    with pytest.raises(TypeError, match="does not take sample_weight"):
        fit(D8, estimator=learner)


@pytest.mark.parametrize(
    "X",
    [
        sparse.coo_matrix(D8[0]),
        [f"text {row}" for row in range(8)],
        [{"word": row} for row in range(8)],
        pd.DataFrame(
            {
                "kind": pd.Categorical(D8[2]),
                "day": pd.date_range("2020", periods=8, tz="UTC"),
                "hole": [np.nan, 1] * 4,
                "maybe": pd.array([None, 1] * 4),
            }
        ),
        pl.DataFrame({"kind": D8[2], "many": [[row] for row in range(8)], "hole": [None, 1] * 4}),
    ],
)
def test_x_reaches_the_learner_untouched(seen, X):
    model = fit((X, *D8[1:]), estimator=Spy())
    assert all(given is X for given, *_ in seen)
    assert_array_equal(model.predict(X), model.predict(X))


@pytest.fixture(scope="module")
def coin():
    """Selects rows near x = 0 with a chance of 0.3."""
    return fit((np.column_stack([D8[0], 0 * D8[0]]), *D8[1:]), ratio=0.3, **TREE)


def test_a_row_keeps_its_decision(coin, rng):
    X = np.column_stack([np.zeros(300), rng.permutation(300) - 100])
    decisions, order = coin.predict(X), rng.permutation(300)
    assert 0.2 < decisions.mean() < 0.4
    assert_array_equal(coin.predict(X[order]), decisions[order])
    assert_array_equal([coin.predict(row[None])[0] for row in X], decisions)
    assert_array_equal(pickle.loads(pickle.dumps(coin)).predict(X), decisions)
    frame = pd.DataFrame({0: X[:, 0] > 0, 1: X[:, 1].astype(int)})
    for same in (
        X.astype("f4"),
        X.astype(int),
        np.where(X == 0, -0.0, X),
        X.tolist(),
        np.asfortranarray(X),
        sparse.csc_array(X),
        pd.DataFrame(X),
        frame,
    ):
        assert_array_equal(coin.predict(same), decisions)


def test_identical_rows_are_split_in_proportion(coin):
    X = np.zeros((10_000, 2))
    assert_allclose(coin.decision_proba(X), 0.3)
    assert coin.predict(X).mean() == pytest.approx(0.3, abs=0.002)


@pytest.mark.parametrize(
    "ids", [np.arange(2000), 2**60 + np.arange(2000), np.array([f"person {row}" for row in range(2000)])]
)
def test_an_id_keeps_its_decision(coin, ids):
    X = np.zeros((2000, 2))
    decisions = coin.predict(X, row_ids=ids)
    assert decisions.mean() == pytest.approx(0.3, abs=0.04)
    for wrap in (np.ndarray.tolist, pd.Series, pl.Series, pa.array):
        assert_array_equal(coin.predict(X, row_ids=wrap(ids[::-2].repeat(2))), decisions[::-2].repeat(2))


def test_another_seed_draws_other_decisions(biased):
    first, second = (
        fit(biased, random_state=seed, constraint="equalized_odds", tolerance=0).predict(biased[0]) for seed in (0, 1)
    )
    assert (first != second).any()


@pytest.mark.parametrize("learner", [None, RandomForestClassifier(3)])
def test_fitting_twice_gives_the_same_model(biased, learner):
    X, y, groups = biased
    model = fk.ExponentiatedGradient(learner)
    before = pickle.dumps(model.get_params())
    first, second = (model.fit(X, y, sensitive_features=groups).decision_proba(X) for _ in range(2))
    assert_array_equal(first, second)
    assert pickle.dumps(model.get_params()) == before
    with pytest.raises(ValueError, match="continuous"):
        model.fit(X, np.arange(len(y)) / 3, sensitive_features=groups)
    assert_array_equal(model.decision_proba(X), first)


def test_columns_must_be_those_of_the_fit(biased):
    frame = pd.DataFrame(biased[0], columns=list("abcde"))
    model = fit((frame, *biased[1:]))
    for other, message in [
        (frame[list("bacde")], "same order"),
        (frame[list("abcd")], "4 features"),
        (frame * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(other)


@pytest.mark.parametrize(
    "settings",
    [
        {"constraint": "parity"},
        {"tolerance": -1},
        {"tolerance": np.nan},
        {"ratio": 1.25},
        {"compare": "all"},
        {"method": "new"},
        {"bound": 0},
        {"learning_rate": "fast"},
        {"validation": "yes"},
        {"validation": 1.5},
        {"max_iter": 0},
        {"cutoff": 1},
        {"n_jobs": 0},
        {"confidence": 1},
        {"false_positive_cost": -1},
        {"randomized": "no"},
    ],
)
def test_bad_settings_are_named_before_any_fit(seen, biased, settings):
    with pytest.raises((ValueError, TypeError), match=next(iter(settings))):
        fit(biased, estimator=Spy(), **settings)
    assert not seen
