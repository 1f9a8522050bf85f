"""A learner that works in place must not spoil the rows, which are fitted, measured and predicted many times."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fairkernel as fk
from tests.helpers import METHODS, chances_of, from_frontier

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

DATA = fk.datasets.make_biased(1500, 4, random_state=0)
X = DATA.X + 5
GROUPS = DATA.sensitive["group"]
AMOUNTS = DATA.X.sum(axis=1) + DATA.y


def halve_in_place(X):
    X /= 2
    return X


def halve(X):
    return X / 2


def halving(last, in_place):
    return make_pipeline(FunctionTransformer(halve_in_place if in_place else halve), last)


def decisions(make, learner, rows):
    return chances_of(make(learner).fit(rows, DATA.y, sensitive_features=GROUPS), rows, GROUPS)


def classes(learner, rows):
    model = fk.ExponentiatedGradient(learner, tolerance=0.05, validation=2, max_iter=3)
    return model.fit(rows, np.digitize(AMOUNTS, [-1, 1]), sensitive_features=GROUPS).decision_proba(rows)


def resampled(learner, rows):
    return fk.PreferentialSampler(learner).fit_resample(rows, DATA.y, sensitive_features=GROUPS)[0]


def amounts(settings, learner, rows):
    model = fk.ExponentiatedGradientRegressor(learner, **settings)
    return model.fit(rows, AMOUNTS, sensitive_features=GROUPS).predict(rows)


CLASSIFIERS = METHODS | {"frontier": from_frontier, "one model": fk.FairClassifier, "influence": fk.InfluenceReweigher}
CLASSIFYING = {name: partial(decisions, make) for name, make in CLASSIFIERS.items()}
CLASSIFYING |= {"classes": classes, "sampler": resampled}
REGRESSING = {
    "equal means": partial(amounts, {"constraint": "mean_score_parity", "tolerance": 0.1}),
    "bounded loss": partial(amounts, {"max_loss": 1.0, "validation": 2}),
}


def assert_harmless(result_of, in_place, copying, container=np.asfortranarray):
    rows = container(X.copy())
    assert_allclose(result_of(in_place, rows), result_of(copying, container(X.copy())), atol=1e-9)
    assert_array_equal(rows, X)


@pytest.mark.parametrize("name", CLASSIFYING | REGRESSING)
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_a_transformer_may_overwrite_its_input(name, container):
    last = LogisticRegression() if name in CLASSIFYING else Ridge()
    assert_harmless((CLASSIFYING | REGRESSING)[name], halving(last, True), halving(last, False), container)


@pytest.mark.parametrize("name", ["reduction", "postprocessor", "classes", *REGRESSING])
def test_so_may_one_inside_a_wrapper(name):
    last = LogisticRegression() if name in CLASSIFYING else Ridge()
    searches = [GridSearchCV(halving(last, in_place), {}, cv=2) for in_place in (True, False)]
    assert_harmless((CLASSIFYING | REGRESSING)[name], *searches)


@pytest.mark.parametrize("kind", [Ridge, partial(Lasso, 0.01), partial(LinearRegression, positive=True)])
@pytest.mark.parametrize("result_of", REGRESSING.values(), ids=REGRESSING)
def test_a_regressor_is_made_to_copy(kind, result_of):
    assert_harmless(result_of, kind(copy_X=False), kind())


def test_classifiers_and_their_first_steps_are_made_to_copy():
    reduction = CLASSIFYING["reduction"]
    assert_harmless(reduction, RidgeClassifier(copy_X=False), RidgeClassifier())
    scaled = [make_pipeline(StandardScaler(copy=copies), LogisticRegression()) for copies in (False, True)]
    assert_harmless(reduction, *scaled)
