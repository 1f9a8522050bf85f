"""Small inputs that are easy to get wrong. The input layer's tests hold the rest."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fairkernel as fk

AABB = {"sensitive_features": list("aabb")}


def test_text_predictions():
    predictions = ["yes", "yes", "no", "no"]
    assert fk.assess(None, predictions, pos_label="yes", **AABB).gap("demographic_parity") == 1.0
    with pytest.raises(ValueError, match="pos_label"):
        fk.assess(None, predictions, **AABB)


@pytest.mark.parametrize(
    "scores",
    [[0.9, 0.9, 0.1, 0.1], np.array([0.9, 0.9, 0.1, 0.1], "f4"), np.array([1, 1, 0, 0.5]), np.linspace(0, 1, 4000)],
)
def test_scores_are_not_taken_for_decisions(scores):
    with pytest.raises(ValueError, match="y_score"):
        fk.assess(np.arange(len(scores)) % 2, scores, sensitive_features=np.arange(len(scores)) % 2)


def test_truth_and_predictions_must_share_their_labels():
    with pytest.raises(ValueError, match="binary"):
        fk.assess([1, 2, 1, 2], [0, 1, 0, 1], pos_label=1, **AABB)
    assert fk.assess(np.array([-1, 1, -1, 1]), np.array([0, 1, 0, 1]), **AABB).overall("accuracy") == 1


def test_an_undefined_rate_is_nan_and_named():
    report = fk.assess([1, 0, 0, 0], [1, 0, 0, 0], **AABB)
    with pytest.warns(fk.FairnessWarning, match="group 'b'"):
        assert_array_equal(report.by_group("true_positive_rate"), [1, np.nan])
    for figure in (report.gap, report.ratio, report.interval):
        for name in ("equal_opportunity", "equalized_odds"):
            with pytest.warns(fk.FairnessWarning, match="group 'b'"):
                assert np.isnan(figure(name)).all()
    assert report.gap("equalized_odds", skip_undefined=True) == 0


def test_without_outcomes():
    report = fk.assess(None, [1, 0], sensitive_features=["a", "b"])
    assert_array_equal(report.by_group("selection_rate"), [1, 0])
    with pytest.raises(ValueError, match="needs y_true"):
        report.gap("equal_opportunity")


def test_without_decisions():
    with pytest.raises(ValueError, match="needs y_pred"):
        fk.assess([1, 0, 1, 0], y_score=[1, 2, 3, 4], **AABB).gap("equalized_odds")


def test_negatives_play_no_part_in_equal_opportunity():
    report = fk.assess([1, 1, 0, 0], [1, 1, 1, 0], sensitive_features=list("abab"), control_features=[0] * 4)
    assert report.gap("equal_opportunity") == 0


def test_nan_scores_and_predictions():
    for column in ("y_score", "y_pred"):
        with pytest.raises(ValueError, match=f"{column} has a missing value .* row 1"):
            fk.assess([1, 0, 1, 0], **{column: np.array([1, np.nan, 0, 0])}, **AABB)


def test_scores_that_are_not_probabilities():
    report = fk.assess([1, 0, 1, 0], y_score=[7, -2, 3, 4], **AABB)
    assert_array_equal(report.by_group("auc"), [1, 0])
    assert_array_equal(report.by_group("mean_score"), [2.5, 3.5])
    with pytest.raises(ValueError, match="probabilities"):
        report.by_group("log_loss")


def test_a_report_does_not_follow_later_changes_to_its_input():
    scores, weights = np.array([0.9, 0.1, 0.8, 0.2]), np.ones(4)
    report = fk.assess([1, 0, 1, 0], y_score=scores, sample_weight=weights, **AABB)
    scores[:], weights[:] = 0.5, 0
    report.by_group("auc")[:] = 0
    assert_array_equal(report.by_group("auc"), [1, 1])


def test_strata_explain_part_of_a_gap():
    """Zliobaite, Kamiran and Calders's admissions example."""
    counts = [120, 680, 50, 150, 70, 130, 360, 440]
    rows = {"sensitive_features": list("ffmmffmm"), "control_features": ["medicine"] * 4 + ["computing"] * 4}
    report = fk.assess(None, [1, 0] * 4, sample_weight=counts, **rows)
    assert report.gap("demographic_parity") == pytest.approx(0.10)
    assert_allclose(report.by_stratum("selection_rate"), [[0.35, 0.45], [0.15, 0.25]])
    assert report.decompose("demographic_parity") == pytest.approx((0.22, 0.12, 0.10, "f", "m"))


def test_a_group_may_be_absent_from_a_stratum():
    report = fk.assess(None, [1, 0, 1, 1, 1], sensitive_features=list("abbcc"), control_features=list("xxxyy"))
    assert report.extremes("demographic_parity") == (0.5, "selection_rate", "b", "a", "x")
    assert report.gap("count") == 1
    assert report.ratio("demographic_parity", compare="overall") == pytest.approx(2 / 3)


def test_names_stay_text():
    names = ["<script>alert(1)</script>", "a\nb\x1b[31m"]
    report = fk.assess([1, 0, 1, 0], [1, 0, 0, 0], sensitive_features=np.repeat(names, 2), control_features=["<b>"] * 4)
    assert "<script>" not in report._repr_html_() and "&lt;script&gt;" in report._repr_html_()
    assert "a\\nb\\x1b[31m *" in str(report)
    assert "fewer than 30 rows" in str(report)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_dicts_and_frames(backend):
    report = fk.assess([1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=[("a", 1), ("a", 1), ("b", 2), ("b", 2)])
    expected = {
        "by_group": {"a / 1": 1, "b / 2": 0.5},
        "overall": 0.75,
        "gap": 0.5,
        "ratio": 0.5,
        "lowest": "b / 2",
        "highest": "a / 1",
    }
    assert report.to_dict()["selection_rate"] == expected
    assert_array_equal(np.asarray(report.to_frame(backend=backend)["selection_rate"]), [1, 0.5])


def test_a_stream_refuses_what_would_not_add_up():
    moments = fk.GroupMoments().update(["no"], ["no"], sensitive_features=["a"], pos_label="yes")
    before = pickle.dumps(moments)
    for batch, message in [
        ({"y_true": ["yes", "Yes "], "y_pred": ["yes"] * 2}, "Spell each class one way"),
        ({"y_pred": ["no"]}, "same columns"),
        ({"y_true": ["no"], "y_pred": ["no"], "pos_label": "no"}, "pos_label"),
        ({"y_true": ["no"], "y_pred": ["no"], "control_features": [1]}, "every batch"),
    ]:
        with pytest.raises(ValueError, match=message):
            moments.update(**batch, sensitive_features=["a"] * len(batch["y_pred"]))
    moments.update([], [], sensitive_features=[]).update(["no"], ["no"], sensitive_features=["b"], sample_weight=[0])
    assert pickle.dumps(moments) == before
    with pytest.raises(ValueError, match="no rows yet"):
        fk.GroupMoments().report()
