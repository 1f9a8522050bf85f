"""One of our own estimators as the learner works, or the error asks for the plain one."""

import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairkernel as fk

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
ESTIMATORS = [
    fk.ExponentiatedGradient,
    fk.ExponentiatedGradientRegressor,
    fk.FairClassifier,
    fk.FairPostprocessor,
    fk.InfluenceReweigher,
    fk.PreferentialSampler,
]


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


@pytest.mark.parametrize("outer", ESTIMATORS)
@pytest.mark.parametrize("inner", [*ESTIMATORS, fk.ScoreRepair])
def test_an_unfitted_one_is_refused(biased, outer, inner):
    X, y, groups = biased
    with pytest.raises(TypeError, match=f"{inner.__name__} cannot be the learner.*plain learner"):
        outer(inner()).fit(X, y, sensitive_features=groups)


@pytest.mark.parametrize("wrap", [lambda inner: inner, scaled, CalibratedClassifierCV, fk.FairClassifier])
def test_the_frontier_asks_for_the_plain_learner(biased, wrap):
    X, y, groups = biased
    with pytest.raises(TypeError, match="plain learner"):
        fk.frontier(wrap(fk.ExponentiatedGradient()), X, y, sensitive_features=groups)


@pytest.mark.parametrize("wrap", [lambda inner: inner, FrozenEstimator, scaled])
def test_a_fitted_one_is_refused_if_it_needs_groups_to_predict(biased, wrap):
    X, y, groups = biased
    inner = fk.FairPostprocessor().fit(X, y, sensitive_features=groups)
    with pytest.raises(TypeError, match=r"to predict.*plain learner"):
        fk.FairPostprocessor(wrap(inner), prefit=True).fit(X, y, sensitive_features=groups)


def test_those_that_can_work_do(biased):
    X, y, groups = biased
    inner = fk.FairClassifier().fit(X, y, sensitive_features=groups)
    fk.FairPostprocessor(inner, prefit=True).fit(X, y, sensitive_features=groups)
    fk.FairPostprocessor(scaled(inner)).fit(X, y, sensitive_features=groups, fairclassifier__sensitive_features=groups)

    class ByFirstColumn(fk.FairClassifier):
        def fit(self, X, y):
            return super().fit(X, y, sensitive_features=X[:, 0] > 0)

    fk.FairPostprocessor(ByFirstColumn()).fit(X, y, sensitive_features=groups)
