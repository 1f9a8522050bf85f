import numpy as np
import pytest
import sklearn
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fairkernel as fk
from tests.reference import moments as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")


class WithGroups:
    """scikit-learn's checks know nothing of groups or of a positive label, so these are supplied."""

    def fit(self, X, y, sample_weight=None):
        labels = np.unique(np.asarray(y)) if y is not None and hasattr(self, "pos_label") else []
        given = getattr(self, "pos_label", None)
        try:
            if len(labels):
                self.pos_label = labels[-1]
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            return super().fit(X, y, sensitive_features=groups_of(X), **weights)
        finally:
            if len(labels):
                self.pos_label = given


def groups_of(X):
    return np.zeros(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X)), int)


class Reduction(WithGroups, fk.ExponentiatedGradient): ...


class Regressor(WithGroups, fk.ExponentiatedGradientRegressor): ...


class Reweigher(WithGroups, fk.InfluenceReweigher): ...


class Sampler(WithGroups, fk.PreferentialSampler):
    def fit(self, X, y):
        return super().fit(X, y)


class Postprocessor(WithGroups, fk.FairPostprocessor):
    def predict(self, X, **_):
        return super().predict(X, sensitive_features=groups_of(X))


def expected_failures(estimator):
    failures = {"check_supervised_y_2d": "A one-column y is accepted like any other container, without a warning."}
    if isinstance(estimator, Reweigher):
        reason = "Its own validation split keeps a weighted row whole, while it can part repeated rows."
        failures |= {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    return failures


@parametrize_with_checks(
    [Reduction(), Regressor(max_loss=1e9), Reweigher(), Sampler(), Postprocessor()],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


MODELS = [
    fk.ExponentiatedGradient(),
    fk.ExponentiatedGradient(make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))),
    fk.InfluenceReweigher(None, "demographic_parity", max_utility_loss=None),
    fk.FairPostprocessor(),
    fk.FairPostprocessor(use_groups=False),
]


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("model", MODELS)
def test_pipelines_and_searches_route_the_groups(biased, model):
    X, y, groups = biased
    pipeline = make_pipeline(StandardScaler(), model)
    grid = {f"{pipeline.steps[-1][0]}__tolerance": [0.5, 0.01]}
    search = GridSearchCV(pipeline, grid, scoring=fk.gap_scorer(), cv=2, error_score="raise").fit(
        X, y, sensitive_features=groups
    )
    loose, tight = search.cv_results_["mean_test_score"]
    assert loose < -0.15 and -0.07 < tight <= 0


@pytest.mark.usefixtures("routing")
def test_cross_validate_with_weights_and_several_scorers(biased, rng):
    (X, y, groups), weights = biased, rng.uniform(0.5, 2, 4000)
    scoring = {name: fk.gap_scorer(name) for name in ("equalized_odds", "demographic_parity")}
    result = cross_validate(
        fk.ExponentiatedGradient(),
        X,
        y,
        scoring=scoring,
        cv=KFold(2),
        params={"sensitive_features": groups, "sample_weight": weights},
    )
    model = fk.ExponentiatedGradient().fit(
        X[2000:], y[2000:], sensitive_features=groups[2000:], sample_weight=weights[2000:]
    )
    for name in scoring:
        assert_allclose(
            -result[f"test_{name}"][0],
            naive.gap(name, y[:2000], model.predict(X[:2000]), groups[:2000], weights=weights[:2000]),
        )


@pytest.mark.parametrize("model", [*MODELS, fk.ExponentiatedGradientRegressor(max_loss=1.0), fk.PreferentialSampler()])
def test_leaving_out_the_groups_is_an_error(biased, model):
    with pytest.raises(ValueError, match="sensitive_features is required"):
        make_pipeline(StandardScaler(), clone(model)).fit(*biased[:2])


def test_the_sampler_in_an_imbalanced_learn_pipeline(biased):
    X, y, groups = biased
    pipeline = make_sampling_pipeline(fk.PreferentialSampler(), LogisticRegression())
    with pytest.raises(ValueError, match="sensitive_features is required"):
        pipeline.fit(X, y)
    with sklearn.config_context(enable_metadata_routing=True):
        decisions = pipeline.fit(X, y, sensitive_features=groups).predict(X)
    by_hand = LogisticRegression().fit(*fk.PreferentialSampler().fit_resample(X, y, sensitive_features=groups))
    assert_array_equal(decisions, by_hand.predict(X))
