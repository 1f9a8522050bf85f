import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairkernel as fk
from fairkernel import bench

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

RNG = np.random.default_rng(0)
SEX, AGE = RNG.integers(2, size=(2, 1200))
COLUMNS = {"sex": np.array(["f", "m"])[SEX], "age": np.array([20, 60])[AGE]}
X = RNG.normal(size=(1200, 2)) + np.column_stack([2 * (SEX ^ AGE), SEX])  # the intersections differ most
Y = (X.sum(axis=1) + RNG.normal(size=1200) > 1.5).astype(int)


def run(methods, groups=COLUMNS):
    return bench.run(bench.Problem("two", X, Y, sensitive_features=groups), methods, n_splits=1, progress=False)


def direct_error(model):
    problem = bench.Problem("two", X, Y, sensitive_features=COLUMNS)
    train, test = problem.split(0.25, int(np.random.SeedSequence([0, 0]).generate_state(1)[0] >> 1))
    model.fit(train.X, train.y, sensitive_features=train.sensitive_features)
    groups = {"sensitive_features": test.sensitive_features} if isinstance(model, fk.FairPostprocessor) else {}
    return abs(getattr(model, "decision_proba", model.predict)(test.X, **groups) - test.y).mean()


@pytest.mark.parametrize("kind", [fk.ExponentiatedGradient, fk.FairClassifier, fk.FairPostprocessor])
@pytest.mark.parametrize(
    "settings",
    [
        {"intersectional": False},
        {"reference": {"sex": "m", "age": 60}},
        {"reference": ("m", 60), "ratio": 0.8},
        {"reference": {"sex": "m", "age": 60}, "intersectional": False},
        {"group_limits": {"selection_rate": (0.3, None)}, "constraint": None, "intersectional": False},
    ],
)
def test_a_method_is_fitted_as_it_would_be_directly(kind, settings):
    (record,) = run(bench.Method("ours", kind(**settings))).records
    assert record["failure"] is None
    assert record["error"] == pytest.approx(direct_error(kind(**settings)))


@pytest.mark.parametrize("wrap", [pd.DataFrame, lambda columns: list(zip(*columns.values(), strict=True))])
def test_the_columns_reach_a_method_inside_a_wrapper(wrap):
    methods = [
        bench.Method("joint", fk.FairClassifier()),
        bench.Method("pipeline", make_pipeline(StandardScaler(), fk.FairClassifier(intersectional=False))),
        bench.Method("search", GridSearchCV(fk.FairClassifier(), {"intersectional": [False]}, cv=2)),
    ]
    joint, *apart = (record["error"] for record in run(methods, wrap(COLUMNS)).records)
    assert max(apart) < joint - 0.05


def test_a_reference_may_be_a_joined_label():
    methods = [bench.Method(str(label), fk.FairPostprocessor(reference=label)) for label in ("m / 60", ("m", 60))]
    joined, by_column = run(methods).records
    assert joined["error"] == pytest.approx(by_column["error"])


def test_the_table_says_who_needs_groups_at_prediction():
    methods = {
        "mixture": fk.ExponentiatedGradient(),
        "cut-offs": make_pipeline(StandardScaler(), fk.FairPostprocessor()),
        "plug-in": fk.FairPostprocessor(use_groups=False),
        "blind": lambda X, y: lambda X: X[:, 0] > 1,
        "aware": lambda X, y: lambda X, groups: groups == "f / 20",
        "broken": lambda X, y: None,
    }
    results = run([bench.Method(*each) for each in methods.items()])
    assert [row["needs_groups"] for row in results.summary()] == [False, True, False, False, True, None]
    heading, *lines = repr(results).splitlines()
    assert heading.endswith("needs groups")
    assert [line.split()[-1] for line in lines[:6]] == ["no", "yes", "no", "no", "yes", "n/a"]
    assert list(results.to_frame()["needs_groups"][:2]) == [False, True]

    older = json.loads(results.to_json())
    for record in older["records"]:
        del record["needs_groups"]
    assert bench.Results.from_json(json.dumps(older)).summary()[0]["needs_groups"] is None
