"""A few more rows, of a rare category, a rare class or a tiny group, change a fit only a little."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

import fairkernel as fk
from fairkernel.datasets import make_biased
from tests.helpers import generators

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

HOLDING_OUT = {
    "one model": partial(fk.FairClassifier, validation=0.25),
    "reduction": partial(fk.ExponentiatedGradient, validation=2),
    "postprocessor": partial(fk.FairPostprocessor, cv=2),
    "influence": partial(fk.InfluenceReweigher, validation_fraction=0.25),
    "sampler": partial(fk.PreferentialSampler, cv=2),
}
FRONTS = {
    "one-hot": [(OneHotEncoder(), ["country", "town"])],
    "beside a step that reads y": [(OneHotEncoder(), ["country"]), (TargetEncoder(), ["town"])],
    "nested": [(make_pipeline(OrdinalEncoder(), OneHotEncoder()), ["country"]), (TargetEncoder(), ["town"])],
}


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("method", HOLDING_OUT)
def test_a_category_of_one_row_is_known_to_every_fold(biased, method, front):
    X, y, groups = (column[:1000] for column in biased)
    frame = pd.DataFrame(X).rename(columns=str).assign(country="common", town=np.arange(1000) % 3)
    frame.loc[:11, "country"] = list("abcdefghijkl")
    learner = make_pipeline(make_column_transformer(*FRONTS[front], remainder="passthrough"), LogisticRegression())
    model = HOLDING_OUT[method](learner).fit(frame, y, sensitive_features=groups)
    if method == "sampler":
        assert np.isfinite(model.scores_).all()
        return
    rows = {"sensitive_features": groups} if method == "postprocessor" else {}
    assert (model.predict(frame, **rows) == y).mean() > 0.6
    with pytest.raises(ValueError, match="unknown categories"):  # as the plain Pipeline does
        model.predict(frame.assign(country="new"), **rows)


def test_steps_that_read_y_learn_no_held_out_label(rng):
    frame = pd.DataFrame({"person": np.arange(2000).astype(str), "country": "common"})
    front = make_column_transformer((OneHotEncoder(), ["country"]), (TargetEncoder(smooth=0.0), ["person"]))
    model = fk.FairPostprocessor(make_pipeline(front, LogisticRegression()), cv=0.25)
    model.fit(frame, rng.integers(2, size=2000), sensitive_features=rng.integers(2, size=2000))
    assert len(model.estimator_[0].named_transformers_["targetencoder"].categories_[0]) == pytest.approx(1500, abs=2)


@pytest.mark.parametrize("kind", [partial(fk.ExponentiatedGradient, max_iter=4), fk.FairPostprocessor])
@settings(max_examples=2)
@given(rng=generators, n_rare=st.just(1) | st.integers(2, 3))
def test_a_rare_class_leaves_the_figures_as_they_were(kind, rng, n_rare):
    data = make_biased(1200, 3, random_state=int(rng.integers(100)))
    y = (data.X + rng.gumbel(size=data.X.shape)).argmax(axis=1)
    with_rare = np.where(np.arange(len(y)) < n_rare, 3, y)
    forest = RandomForestClassifier(5, random_state=0)
    usual, rare = (
        kind(forest).fit(data.X, each, sensitive_features=data.sensitive["group"]) for each in (y, with_rare)
    )
    assert rare.measured_on_ == usual.measured_on_ != "training"
    assert rare.error_ == pytest.approx(usual.error_, abs=0.05)


BY_DEFAULT = {
    "one model": fk.FairClassifier,
    "reduction": fk.ExponentiatedGradient,
    "postprocessor": fk.FairPostprocessor,
    "blind postprocessor": partial(fk.FairPostprocessor, use_groups=False),
}


@pytest.mark.parametrize("method", BY_DEFAULT)
@settings(max_examples=6)
@given(rng=generators, n_rows=st.integers(1, 9), criterion=st.sampled_from(["demographic_parity", "equalized_odds"]))
def test_a_tiny_group_leaves_the_fit_as_it_was(biased, method, rng, n_rows, criterion):
    X, y, groups = biased
    with_tiny = groups.copy()
    with_tiny[rng.choice(len(y), n_rows, replace=False)] = 2
    usual, tiny = (BY_DEFAULT[method](None, criterion).fit(X, y, sensitive_features=g) for g in (groups, with_tiny))
    assert tiny.status_ == "converged"
    assert tiny.error_ == pytest.approx(usual.error_, abs=0.015)


def test_a_tiny_group_is_named_or_limited(biased):
    X, y, groups = biased
    groups = np.where(np.arange(len(y)) < 3, 2, groups)
    with pytest.warns(fk.FairnessWarning, match="the rows of group 2 are left unconstrained, and violation_ leaves"):
        fk.ExponentiatedGradient().fit(X, y, sensitive_features=groups)
    chances = fk.ExponentiatedGradient(validation=None).fit(X, y, sensitive_features=groups).decision_proba(X)
    assert abs(chances[:3].mean() - chances[3:].mean()) <= 0.01 + 1e-9
    only_two = fk.ExponentiatedGradient().fit(X, y, sensitive_features=groups == 2)
    assert only_two.violation_interval_[1] > 0.1
