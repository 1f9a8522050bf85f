from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from fairkernel.datasets import make_biased

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

DATA = make_biased(4000, 4, bias=2.0)
GROUPS = DATA.sensitive["group"]
X = np.column_stack([DATA.X[:, :3], np.maximum(DATA.X[:, 3], 0)])  # the last column has gaps when it is sparse
LABELS = {2: DATA.y, 3: DATA.y + (X[:, 2] + np.random.default_rng(0).normal(size=4000) > 0.8)}
MODELS = {
    "reduction": fk.ExponentiatedGradient(tolerance=0.02),
    "equalized odds": fk.ExponentiatedGradient(constraint="equalized_odds", tolerance=0.05),
    "cut-offs": fk.FairPostprocessor(tolerance=0.02),
    "plug-in": fk.FairPostprocessor(tolerance=0.02, use_groups=False),
    "one model": fk.FairClassifier(tolerance=0.02),
}


def error(name, X, y, groups):
    return MODELS[name].fit(X, y, sensitive_features=groups).error_


@cache
def clean_error(name, n_classes):
    return error(name, X, LABELS[n_classes], GROUPS)


@settings(max_examples=60)
@given(
    name=st.sampled_from(list(MODELS)),
    n_classes=st.sampled_from([2, 3]),
    wrap=st.sampled_from([np.asarray, csr_array]),
    n_added=st.integers(1, 8),
    label=st.integers(0, 1),
    columns=st.lists(st.integers(0, 3), min_size=1, max_size=2, unique=True),
    code=st.sampled_from([-999_999, 999_999, -99, -999, 9999, 1e12, 3e38]),
)
@example(name="reduction", n_classes=2, wrap=np.asarray, n_added=3, label=0, columns=[1], code=-999_999)
@example(name="reduction", n_classes=2, wrap=np.asarray, n_added=1, label=0, columns=[1], code=3e38)
@example(name="reduction", n_classes=2, wrap=np.asarray, n_added=8, label=1, columns=[1], code=-99)
@example(name="one model", n_classes=2, wrap=np.asarray, n_added=2, label=1, columns=[1, 2], code=-999)
@example(name="one model", n_classes=2, wrap=np.asarray, n_added=8, label=1, columns=[1], code=-99)
@example(name="cut-offs", n_classes=3, wrap=np.asarray, n_added=3, label=0, columns=[0], code=-999_999)
def test_a_few_far_rows_change_a_fit_only_a_little(name, n_classes, wrap, n_added, label, columns, code):
    n_classes = 2 if name == "one model" else n_classes
    y = LABELS[n_classes]
    rows = np.r_[: len(y), np.flatnonzero(y == label)[:n_added]]
    spoiled = X[rows]
    spoiled[len(y) :, columns] = code
    assert error(name, wrap(spoiled), y[rows], GROUPS[rows]) == pytest.approx(clean_error(name, n_classes), abs=0.01)


@pytest.mark.parametrize("wrap", [np.asarray, csr_array])
@pytest.mark.parametrize("name", MODELS)
def test_far_rows_are_found_where_the_sample_holds_several(name, wrap):
    rows = slice(300)
    spoiled = X[rows].copy()
    spoiled[np.flatnonzero(DATA.y[rows])[:3], 1] = -999_999
    clean = error(name, X[rows], DATA.y[rows], GROUPS[rows])
    assert error(name, wrap(spoiled), DATA.y[rows], GROUPS[rows]) < clean + 0.04


@pytest.mark.parametrize("kind", [fk.ExponentiatedGradient, fk.FairPostprocessor])
def test_far_rows_that_are_the_signal_stay_in(rng, kind):
    features = rng.normal(size=(4000, 3))
    y = rng.random(4000) < 0.01
    features[y, 0] += 5000
    assert kind().fit(features, y, sensitive_features=GROUPS).error_ < 0.002


def test_the_learners_own_fit_keeps_far_rows_that_do_no_harm(rng):
    features = np.column_stack([X, rng.normal(size=4000)])
    features[:2, -1] = 500
    ours = fk.FairPostprocessor().fit(features, DATA.y, sensitive_features=GROUPS).estimator_
    assert_allclose(ours.coef_, LogisticRegression(tol=1e-10, max_iter=1000).fit(features, DATA.y).coef_, atol=1e-4)
