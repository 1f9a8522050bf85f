import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import fairkernel as fk

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")


class HandsOn(BaseEstimator):
    """Like skorch's nets, it hands every keyword to an inner call, which takes no weights."""

    def fit(self, X, y, **options):
        return self._train(X, y, **options)

    def _train(self, X, y):
        self.model_ = GaussianNB().fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        return self.model_.predict(X)


class HandsOnRegressor(HandsOn):
    def _train(self, X, y):
        self.model_ = Ridge().fit(X, y)
        return self


class DemandsWeights(HandsOn):
    def fit(self, X, y, sample_weight):
        return self._train(X, y)


def labels(biased, n_classes):
    X, y, _ = biased
    return y if n_classes == 2 else y + (X[:, 2] > 0.5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"cv": 3}, {"use_groups": False}])
def test_no_weights_are_passed_that_nobody_gave(biased, settings, n_classes):
    X, _, groups = biased
    model = fk.FairPostprocessor(HandsOn(), tolerance=0.05, **settings)
    assert model.fit(X, labels(biased, n_classes), sensitive_features=groups).status_ == "converged"


def test_nor_by_the_other_estimators_that_need_none(biased):
    X, y, groups = biased
    fk.PreferentialSampler(HandsOn()).fit(X, y, sensitive_features=groups)
    regressor = fk.ExponentiatedGradientRegressor(HandsOnRegressor(), constraint="mean_score_parity", tolerance=0.05)
    assert regressor.fit(X, y * 1.0, sensitive_features=groups).status_ == "converged"


def test_weights_that_were_given_are_not_dropped(biased, rng):
    X, y, groups = biased
    with pytest.raises(TypeError, match="sample_weight"):
        fk.FairPostprocessor(HandsOn()).fit(X, y, sensitive_features=groups, sample_weight=rng.random(len(y)))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_learner_that_demands_weights_gets_ones(biased, n_classes):
    X, _, groups = biased
    fk.FairPostprocessor(DemandsWeights()).fit(X, labels(biased, n_classes), sensitive_features=groups)


def trained(library, X, y):
    """A native booster, and its scores: chances of two classes, or log-odds of several."""
    module = pytest.importorskip(library)
    several = {"num_class": 3} if y.max() > 1 else {}
    if library == "lightgbm":
        settings = {"objective": "multiclass" if several else "binary", "verbose": -1, "num_threads": 1}
        booster = module.train(settings | several, module.Dataset(X, y), 5)
        return booster, booster.predict(X, raw_score=bool(several))
    matrix = module.DMatrix(X, y, enable_categorical=True)
    settings = {"objective": "multi:softmax" if several else "binary:logistic", "nthread": 1}
    booster = module.train(settings | several, matrix, 5)
    return booster, booster.predict(matrix, output_margin=bool(several))


def with_category(X):
    return pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical(np.where(X[:, 1] > 0, "a", "b")))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize(
    ("wrap", "names", "pos_label", "sign"),
    [
        (np.asarray, [0, 1], None, 1),
        (np.asarray, [0, 1], 0, -1),
        (csr_array, ["refused", "hired"], "hired", 1),
        (with_category, [-1, 1], None, 1),
        (np.asarray, ["a", "b", "c"], None, 1),
        (with_category, [0, 1, 2], 2, 1),
    ],
)
def test_a_native_booster_decides_as_its_scores_do(biased, library, wrap, names, pos_label, sign):
    X, codes, rows = wrap(biased[0]), labels(biased, len(names)), {"sensitive_features": biased[2]}
    booster, scores = trained(library, X, codes)
    y = np.array(names)[codes]
    model = fk.FairPostprocessor(booster, prefit=True, pos_label=pos_label).fit(X, y, **rows)
    expected = fk.FairPostprocessor("precomputed", pos_label=pos_label).fit(sign * scores, y, **rows)
    assert model.estimator_ is booster
    chances = pickle.loads(pickle.dumps(model)).decision_proba(X, **rows)
    assert_allclose(chances, expected.decision_proba(sign * scores, **rows), atol=1e-6)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_booster_without_prefit_is_told_so(biased, library):
    X, y, groups = biased
    with pytest.raises(TypeError, match="prefit=True"):
        fk.FairPostprocessor(trained(library, X, y)[0]).fit(X, y, sensitive_features=groups)


def test_a_fitted_model_needs_nothing_of_scikit_learn(biased):
    class Scorecard:
        def predict(self, X):
            return X[:, 1]

    X, y, groups = biased
    model = fk.FairPostprocessor(Scorecard(), prefit=True).fit(X, y, sensitive_features=groups)
    assert model.error_ == fk.FairPostprocessor("precomputed").fit(X[:, 1], y, sensitive_features=groups).error_
