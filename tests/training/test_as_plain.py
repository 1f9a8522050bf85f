"""Under a slack constraint, FairClassifier takes what the plain booster takes, and makes the same model of it."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csc_matrix, csr_array, csr_matrix
from sklearn.base import clone

import fairkernel as fk
from tests.training.boosters import lightgbm, xgboost

pytestmark = pytest.mark.filterwarnings("ignore")

LEVELS = ["b", "e", "a", "d", "c"]
NUMERIC = ["numpy", "float32", "list", "csr", "csr_array", "csc", "pandas", "nullable", "polars", "constant"]
BATCHES = ["same", "fewer", "reordered", "new", "one row"]


@dataclass
class Table:
    numbers: Any
    levels: Any
    y: Any

    @classmethod
    def drawn(cls, seed, n_rows, has_gaps):
        rng = np.random.default_rng(seed)
        numbers = rng.normal(size=(n_rows, 3))
        codes = rng.integers(len(LEVELS), size=n_rows)
        y = (2 * numbers[:, 0] + numbers[:, 1] + codes + rng.logistic(size=n_rows) > 3) * 1
        levels = np.array(LEVELS, object)[codes]
        if has_gaps:
            numbers[rng.random(numbers.shape) < 0.05] = np.nan
            levels[rng.random(n_rows) < 0.05] = None
        return cls(numbers, levels, y)

    def batch(self, kind):
        rows = {"fewer": np.isin(self.levels, ["e", "c"]), "reordered": slice(None, None, -1), "one row": slice(1)}
        kept = rows.get(kind, slice(None))
        levels = np.where(self.levels == "a", "new", self.levels) if kind == "new" else self.levels
        return Table(self.numbers[kept], levels[kept], self.y[kept])

    def spelled(self, form):
        """Levels are listed in the order in which the rows bring them, so each batch has codes of its own."""
        columns = {f"x{place}": column for place, column in enumerate(self.numbers.T)}
        levels = self.levels.tolist()
        seen = [level for level in dict.fromkeys(levels) if level is not None] or ["a"]
        sparse = np.where(self.numbers < -0.5, 0.0, self.numbers)
        return {
            "numpy": lambda: self.numbers,
            "float32": lambda: np.asfortranarray(self.numbers, np.float32),
            "list": self.numbers.tolist,
            "csr": lambda: csr_matrix(sparse),
            "csr_array": lambda: csr_array(sparse),
            "csc": lambda: csc_matrix(sparse),
            "constant": lambda: np.ones_like(self.numbers),
            "pandas": lambda: pd.DataFrame(self.numbers),
            "nullable": lambda: pd.DataFrame(columns).round().astype({"x0": "Float64", "x1": "Int64", "x2": "Int8"}),
            "polars": lambda: pl.DataFrame(columns, nan_to_null=True),
            "category": lambda: pd.DataFrame(columns | {"kind": pd.Categorical(levels, seen)}),
            "numbered category": lambda: pd.DataFrame(
                columns | {"kind": pd.Categorical(levels, seen).rename_categories(lambda level: ord(level[0]))}
            ),
            "Categorical": lambda: pl.DataFrame(columns | {"kind": pl.Series(levels, dtype=pl.Categorical)}),
            "Enum": lambda: pl.DataFrame(columns | {"kind": pl.Series(levels, dtype=pl.Enum(seen))}),
        }[form]()


def spellings(names, values):
    """One setting, under any of its names, or left out."""
    return st.just({}) | st.builds(lambda name, value: {name: value}, st.sampled_from(names), st.sampled_from(values))


def merged(*parts):
    return st.tuples(*parts).map(lambda drawn: {name: value for part in drawn for name, value in part.items()})


def brier(labels, chances):
    return float(np.mean((labels - chances) ** 2))


LIGHTGBM_SETTINGS = merged(
    st.sampled_from([{}, {"learning_rate": "0.5"}, {"learning_rate": None, "eta": 0.05}, {"shrinkage_rate": 0.5}]),
    spellings(["n_estimators", "num_iterations", "num_boost_round", "max_iter"], [1, 7, 25]),
    spellings(["is_unbalance", "unbalance", "unbalanced_sets"], [True, False, "false", "True", "+", "-"])
    | spellings(["scale_pos_weight"], [1, 3, "2.5"])
    | spellings(["class_weight"], ["balanced"]),
    spellings(["objective", "application"], ["binary", "Binary"]),
    spellings(["boosting", "boosting_type"], ["gbrt", "GBDT"]),
    spellings(["sigmoid", "pos_bagging"], [1, "1.0"]),
    spellings(["min_child_samples", "min_data_in_leaf"], [5, "40", 1000]),
    spellings(["metric", "metrics"], ["auc", "mae,binary", ["binary_error", "AUC"], "huber", "kldiv"]),
    st.sampled_from([{}, {"colsample_bytree": 0.6}, {"subsample": 0.7, "subsample_freq": 1, "seed": 3}]),
    st.sampled_from([{}, {"pred_early_stop": True, "pred_early_stop_freq": 2, "pred_early_stop_margin": 1.0}]),
)
XGBOOST_SETTINGS = merged(
    spellings(["learning_rate", "eta"], [0.05, "0.7"]),
    spellings(["n_estimators"], [1, 7, 25]),
    spellings(["base_score"], [0.3, "0.3"]),
    spellings(["scale_pos_weight"], [1, 3, "2.5"]),
    spellings(["min_child_weight"], ["4", 1000]),
    spellings(["num_parallel_tree"], [2]),
    spellings(["max_cat_to_onehot"], [1, 10]),
    spellings(["eval_metric"], ["auc", ["logloss", "auc"], ["error", "logloss"], brier]),
    spellings(["colsample_bytree", "subsample"], [0.7]),
)


@st.composite
def lightgbm_cases(draw):
    """The learner, the form of X, and a function from the evaluation sets to the keywords of `fit`."""
    asked = {"n_estimators": 12, "num_leaves": 6, "n_jobs": 1, "verbose": -1, "random_state": 0}
    asked |= draw(LIGHTGBM_SETTINGS)
    # LightGBM takes no categories from polars.
    form = draw(st.sampled_from(NUMERIC) | st.sampled_from(["category", "numbered category"]))
    if form != "constant" and 1000 not in asked.values():  # it starts from the average anyway if it finds no split
        asked |= draw(spellings(["boost_from_average"], [False, "false", "true"]))
    else:
        asked.pop("class_weight", None)  # every chance would be one half, and rounding would decide
    stopping = draw(st.sampled_from([None, "setting", "callback", "first metric"]))
    if stopping == "setting":
        asked[draw(st.sampled_from(["early_stopping_rounds", "n_iter_no_change"]))] = 3
    extra = draw(merged(spellings(["eval_metric"], ["logloss", ["error", "auc"]]), spellings(["eval_names"], [["a"]])))
    decays = draw(st.booleans())

    def keywords(sets):
        callbacks = [lightgbm.reset_parameter(learning_rate=lambda done: 0.4 * 0.9**done)] if decays else []
        if stopping in ("callback", "first metric"):
            callbacks.append(lightgbm.early_stopping(3, first_metric_only=stopping == "first metric", verbose=False))
        return {"callbacks": callbacks} | ({"eval_set": sets} | extra if stopping or extra else {})

    return lightgbm.LGBMClassifier(**asked), form, keywords


@st.composite
def xgboost_cases(draw):
    asked = {"n_estimators": 12, "max_depth": 3, "n_jobs": 1, "random_state": 0, "enable_categorical": True}
    asked |= draw(XGBOOST_SETTINGS)
    metrics = asked.get("eval_metric")
    watched = metrics[0] if isinstance(metrics, list) else None
    asked |= draw(
        st.sampled_from(
            [
                {},
                {"early_stopping_rounds": 3},
                {
                    "callbacks": [
                        xgboost.callback.EarlyStopping(rounds=3, metric_name=watched, data_name="validation_0")
                    ]
                },
                {"callbacks": [xgboost.callback.LearningRateScheduler(lambda done: 0.4 * 0.9**done)]},
            ]
        )
    )
    form = draw(st.sampled_from(NUMERIC) | st.sampled_from(["category", "numbered category", "Categorical", "Enum"]))
    return xgboost.XGBClassifier(**asked), form, lambda sets: {"eval_set": sets, "verbose": False}


def outcome(call):
    try:
        return call()
    except Exception as error:
        return error


def check_as_plain(case, seed, has_gaps, watches_training, is_weighted):
    learner, form, keywords = case
    train, watched, new = (Table.drawn(seed + step, n_rows, has_gaps) for step, n_rows in enumerate([400, 150, 80]))
    X, y = train.spelled(form), train.y
    asked = learner.get_params()
    is_balanced = any("balance" in f"{name}{value}" for name, value in asked.items())
    # Balancing goes by rows in the libraries, and by weight here. Only LightGBM weighs its record of the training rows.
    weights = {"sample_weight": 1 + np.arange(len(y)) % 3 / 2} if is_weighted and not is_balanced else {}
    watches_training &= not (weights or asked.get("class_weight"))
    sets = [(X, y)] * watches_training + [(watched.spelled(form), watched.y)]
    plain = outcome(lambda: clone(learner).fit(X, y, **weights, **keywords(sets)))
    if isinstance(plain, Exception):
        return

    def fair(validation):
        model = fk.FairClassifier(learner, tolerance=1.0, validation=validation)
        return model.fit(X, y, sensitive_features=np.arange(len(y)) % 2, **weights, **keywords(sets))

    whole, split = fair(None), fair(0.25)
    assert whole.status_ == split.status_ == "converged"
    costs = np.take(whole.error_costs_, y) * (whole.predict(X) != y)
    assert whole.error_ == pytest.approx(np.average(costs, weights=weights.get("sample_weight")))
    if isinstance(plain, lightgbm.LGBMClassifier) and parted_at_a_tie(whole.estimator_, plain):
        return
    for kind in BATCHES:
        batch = new.batch(kind).spelled(form)
        expected, found, of_split = (
            outcome(lambda model=model, batch=batch: model.predict_proba(batch))
            for model in (plain, whole.estimator_, split.estimator_)
        )
        assert type(found) is type(of_split) is type(expected), (kind, found, of_split, expected)
        if not isinstance(expected, Exception):
            assert_allclose(found, expected, atol=1e-3, err_msg=kind)
    check_records(whole.estimator_, plain)


def parted_at_a_tie(*models):
    """Whether the first splits that differ have one gain. Rounding chooses then, and our gradients round otherwise."""

    def splits(node):
        return [node, *splits(node["left_child"]), *splits(node["right_child"])] if "split_index" in node else []

    def in_order(model):
        for tree in model.booster_.dump_model()["tree_info"]:
            yield from sorted(splits(tree["tree_structure"]), key=itemgetter("split_index"))

    rule = itemgetter("split_feature", "threshold", "default_left")
    for first, second in zip(*map(in_order, models), strict=False):
        if rule(first) != rule(second):
            return first["split_gain"] == pytest.approx(second["split_gain"], rel=1e-5, abs=1e-6)
    return False


def check_records(model, plain):
    curves, expected = (getattr(fitted, "evals_result_", {}) for fitted in (model, plain))
    assert {name: list(of_set) for name, of_set in curves.items()} == {
        name: list(of_set) for name, of_set in expected.items()
    }
    for name, of_set in expected.items():
        for metric, curve in of_set.items():
            assert_allclose(curves[name][metric], curve, atol=1e-3)
    for name in ("best_iteration", "best_iteration_", "best_score"):
        assert getattr(model, name, -1) == pytest.approx(getattr(plain, name, -1), abs=1e-3)
    for name, scores in getattr(plain, "best_score_", {}).items():
        assert model.best_score_[name] == pytest.approx(dict(scores), abs=1e-3)


ROWS = st.integers(0, 1000), st.booleans(), st.booleans(), st.booleans()


@settings(max_examples=25)
@given(lightgbm_cases(), *ROWS)
def test_lightgbm(case, seed, has_gaps, watches_training, is_weighted):
    check_as_plain(case, seed, has_gaps, watches_training, is_weighted)


@settings(max_examples=25)
@given(xgboost_cases(), *ROWS)
def test_xgboost(case, seed, has_gaps, watches_training, is_weighted):
    check_as_plain(case, seed, has_gaps, watches_training, is_weighted)
