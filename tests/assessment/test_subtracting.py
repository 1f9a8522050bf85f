"""A `GroupMoments` less some of its rows equals that of the rest."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fairkernel as fk


def batch(day, weights, task):
    rng = np.random.default_rng(day)
    rows = {
        "sensitive_features": rng.integers(0, 2, 60) + day // 3,  # groups and strata come and go
        "control_features": rng.integers(0, 2, 60) + day // 5,
        "sample_weight": {"none": None, "real": rng.lognormal(size=60), "whole": rng.integers(1, 5, 60)}[weights],
    }
    if task == "regression":
        return fk.GroupMoments(task=task).update(*rng.normal(size=(2, 60)), **rows)
    labels = rng.choice(["no", "yes"], 60)
    return fk.GroupMoments(cutoff=0.5, pos_label="yes").update(labels, y_score=rng.random(60), **rows)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("weights", ["none", "real", "whole"])
def test_a_rolling_window_equals_its_rows(weights, task):
    days = [batch(day, weights, task) for day in range(14)]
    window = sum(days[:3])
    for first in range(1, 12):
        window += days[first + 2]
        window -= days[first - 1]
        window = pickle.loads(pickle.dumps(window))
        actual = window.report()
        expected = sum(days[first : first + 3]).report()
        assert (actual.groups, actual.strata) == (expected.groups, expected.strata)
        for metric in expected.metrics:
            assert_allclose(actual._values(metric), expected._values(metric), atol=1e-10, err_msg=metric)
    with pytest.raises(ValueError, match="no rows yet"):
        (window - sum(days[-3:])).report()


def moments(decisions=(1, 0), groups="ab", pos_label=None, **rows):
    return fk.GroupMoments(pos_label=pos_label).update(None, list(decisions), sensitive_features=list(groups), **rows)


@pytest.mark.parametrize(
    "other",
    [
        {"groups": "ac"},
        {"decisions": (0, 0)},
        {"decisions": (1, -1)},
        {"decisions": (1, 1), "groups": "aa"},
        {"sample_weight": [0.5, 1]},
        {"sample_weight": [2, 1]},
        {"control_features": [0, 0]},
        {"y_score": [0.5, 0.5]},
        {"pos_label": 0},
    ],
)
def test_rows_that_were_never_added_are_refused(other):
    total = moments()
    before = pickle.dumps(total)
    with pytest.raises(ValueError, match=r"were added|same columns|every batch"):
        total -= moments(**other)
    assert pickle.dumps(total) == before


def test_other_scores_and_an_empty_total_are_refused():
    with pytest.raises(ValueError, match="other scores"):
        moments(y_score=[0.51, 0.2]) - moments(y_score=[0.52, 0.2])
    with pytest.raises(ValueError, match="there are none"):
        fk.GroupMoments() - moments()


def test_what_the_rows_that_left_implied_goes_with_them():
    kept = moments(y_score=[0.7, 0.2])
    gone = [moments(y_score=[7.1, -0.3], sample_weight=[weight, 3 * weight]) for weight in (0.1, 0.7, 1234.567)]
    report = (kept + sum(gone) - gone[2] - gone[0] - gone[1]).report()
    assert repr(report) == repr(kept.report())
    assert report.disparities(reference="a")["test"][1] == "Fisher"  # the weights are plain counts again


def test_a_rest_that_rounding_has_lost_is_refused():
    heavy = moments(sample_weight=[1e17, 1e17])
    with pytest.raises(ValueError, match="rounding"):
        moments() + heavy - heavy
