import warnings

import numpy as np
import pytest
from sklearn.base import clone

import fairkernel as fk

KINDS = [fk.ExponentiatedGradient, fk.FairClassifier, fk.FairPostprocessor]


def fit(model, biased):
    X, y, groups = biased
    return model.fit(X, y, sensitive_features=groups)


@pytest.mark.parametrize(
    ("limit", "slack"), [({"ratio": 0.9}, 0.0), ({"ratio": 0.9, "tolerance": 0.02}, 0.02), ({}, 0.01)]
)
def test_a_ratio_gets_only_the_slack_that_is_given(limit, slack):
    totals = np.array([[70.0, 30.0], [40.0, 60.0]])
    constraints = fk.Constraints.parity(totals, **limit)
    low, high = fk.solve_reduction(lambda costs: totals * (costs < 0), constraints).means.reshape(2, 2) @ totals.T / 100
    assert limit.get("ratio", 1) * high[1] - low[0] == pytest.approx(slack, abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tolerance", [0.01, 0.2])
def test_a_tolerance_beside_a_ratio_is_named(biased, kind, tolerance):
    with pytest.warns(fk.FairnessWarning, match=f"tolerance={tolerance} is ignored"):
        both = fit(kind(tolerance=tolerance, ratio=0.9), biased)
    with warnings.catch_warnings(action="error"):
        alone = fit(clone(kind(ratio=0.9)), biased)
    assert both.error_ == alone.error_


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_is_a_gap_of_one_point(biased, kind):
    assert fit(clone(kind()), biased).error_ == fit(kind(tolerance=0.01), biased).error_


@pytest.mark.parametrize(
    ("own", "points"), [({"ratio": 0.9}, {"tolerances": [0.1]}), ({"tolerance": 0.01}, {"ratios": [0.8]})]
)
def test_a_frontier_names_the_limit_that_it_drops(biased, own, points):
    X, y, groups = biased
    with pytest.warns(fk.FairnessWarning, match=f"{next(iter(own))}=.* is ignored") as caught:
        curve = fk.frontier(fk.FairClassifier(**own), X, y, sensitive_features=groups, **points)
    assert len(caught) == 1
    assert getattr(curve.model(0.1 if "ratio" in own else 0.8), next(iter(own))) is None


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_pickle_with_a_ratio_loses_the_tolerance_that_it_never_used(kind):
    assert kind()._migrate(vars(kind(tolerance=0.01, ratio=0.8)), 2)["tolerance"] is None
    assert kind()._migrate(vars(kind(tolerance=0.01)), 2)["tolerance"] == 0.01
