"""What docs/integrations.md says of scikit-learn's wrappers."""

import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import fairkernel as fk
from tests.helpers import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

CAP = {"limits": {"selection_rate": (None, 0.1)}, "tolerance": 0.02}
WRAPPERS = {
    "Pipeline": make_pipeline,
    "GridSearchCV": lambda model: GridSearchCV(model, {"random_state": [0]}, cv=2),
    "RandomizedSearchCV": lambda model: RandomizedSearchCV(model, {"random_state": [0]}, n_iter=1, cv=2),
    "FrozenEstimator": FrozenEstimator,
    "CalibratedClassifierCV": lambda model: CalibratedClassifierCV(model, cv=2),
    "FixedThresholdClassifier": FixedThresholdClassifier,
    "TunedThresholdClassifierCV": lambda model: TunedThresholdClassifierCV(model, cv=2),
    "VotingClassifier": lambda model: VotingClassifier([("ours", model)], voting="soft"),
    "BaggingClassifier": lambda model: BaggingClassifier(model, 2, random_state=0),
    "StackingClassifier": lambda model: StackingClassifier([("ours", model)], cv="prefit"),
}


@pytest.fixture(autouse=True)
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def documented():
    """Whether each wrapper is said to keep the limits."""
    lines = (ROOT / "docs" / "integrations.md").read_text().splitlines()
    rows = [
        line.replace("`", "").strip("| ").split(" | ") for line in lines if " | yes | " in line or " | no | " in line
    ]
    return {name: answer == "yes" for names, answer, _ in rows for name in names.split(", ")}


def meets_the_limits(is_selected, groups):
    gap = abs(is_selected[groups == 0].mean() - is_selected[groups == 1].mean())
    return bool(is_selected.mean() <= 0.1 + 1e-9 and gap <= 0.02 + 1e-9)


def test_every_documented_wrapper_is_tried():
    assert documented().keys() == WRAPPERS.keys()


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_keeps_the_limits_if_the_docs_say_so(biased, name):
    X, y, groups = biased
    model = fk.FairClassifier(**CAP).fit(X, y, sensitive_features=groups)
    rows = {} if name in ("FrozenEstimator", "StackingClassifier") else {"sensitive_features": groups}
    decisions = WRAPPERS[name](model).fit(X, y, **rows).predict(X)
    assert meets_the_limits(decisions == 1, groups) == documented()[name]


@pytest.mark.parametrize(
    ("wrap", "kind"),
    [
        (lambda model: VotingClassifier([("ours", model)]), fk.FairClassifier),
        (OneVsRestClassifier, fk.FairClassifier),
        (WRAPPERS["BaggingClassifier"], fk.ExponentiatedGradient),
    ],
)
def test_recoded_labels_turn_the_cap_on_the_other_class(biased, wrap, kind):
    X, y, groups = biased
    decisions = wrap(kind(**CAP, pos_label=1)).fit(X, 2 - y, sensitive_features=groups).predict(X)
    assert np.mean(decisions == 2) == pytest.approx(0.1, abs=0.03)


def test_a_wrapper_inside_keeps_them(biased):
    X, y, groups = biased
    model = fk.FairPostprocessor(CalibratedClassifierCV(GaussianNB(), cv=2), cv=None, **CAP)
    chances = model.fit(X, y, sensitive_features=groups).decision_proba(X, sensitive_features=groups)
    assert meets_the_limits(chances, groups)
