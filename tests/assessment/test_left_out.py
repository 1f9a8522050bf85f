"""Rows of unknown group and groups under `min_share` are counted, and compared with nobody."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fairkernel as fk

OPTIONS = {"missing_groups": "unknown", "min_share": 0.05}
RNG = np.random.default_rng(0)
GROUPS = RNG.permutation(np.array(["a"] * 200 + ["b"] * 130 + ["tiny"] * 10 + [None] * 60, object))
IS_KEPT = (GROUPS == "a") | (GROUPS == "b")
TRUTH = np.where(IS_KEPT, RNG.random(400) < 0.5, GROUPS == "tiny")  # the others' FPR or TPR is undefined
SCORES = np.where(IS_KEPT, RNG.random(400), np.where(GROUPS == "tiny", 0.99, 0.01))
DECISIONS = SCORES > 0.5


@pytest.mark.parametrize("more", [{}, {"control_features": np.arange(400) % 2}, {"sample_weight": RNG.random(400)}])
def test_comparisons_are_those_of_the_compared_rows_alone(more):
    rows = {"y_true": TRUTH, "y_pred": DECISIONS, "y_score": SCORES, "sensitive_features": GROUPS, **more}
    report = fk.assess(**rows, **OPTIONS)
    alone = fk.assess(**{name: column[IS_KEPT] for name, column in rows.items()})
    assert report.groups == ["a", "b", "tiny", None]
    assert report.compared.tolist() == [True, True, False, False]
    for compare in ("pairwise", "overall"):
        for name in ("equalized_odds", "selection_rate", "auc", "mean_score"):
            assert_allclose(report.gap(name, compare), alone.gap(name, compare))
            assert_allclose(report.ratio(name, compare), alone.ratio(name, compare))
        assert_allclose(report.interval("selection_rate", 0.9, compare), alone.interval("selection_rate", 0.9, compare))
    assert report.extremes("equalized_odds") == alone.extremes("equalized_odds")
    assert report.decompose() == alone.decompose()
    for column in ("difference", "ratio", "p_value"):
        assert_allclose(report.disparities()[column], [*alone.disparities()[column], np.nan, np.nan])
    assert_allclose(report.overall("selection_rate"), np.average(DECISIONS, weights=more.get("sample_weight")))


def test_they_are_shown():
    report = fk.assess(TRUTH, DECISIONS, sensitive_features=GROUPS, **OPTIONS)
    assert "(unknown) * -" in repr(report)
    assert "compared with nobody: rows of unknown group and groups under 5% of all rows" in report._repr_html_()
    figures = json.loads(json.dumps(report.to_dict()))
    assert figures["count"]["by_group"] == {"a": 200, "b": 130, "tiny": 10, "(unknown)": 60}
    assert figures["true_positive_rate"]["gap"] == report.gap("true_positive_rate")
    assert report.to_frame()["count"].tolist() == [200, 130, 10, 60]
    pytest.importorskip("polars")
    assert report.to_frame(backend="polars")["group"].to_list() == report.groups


def test_a_missing_group_is_an_error_that_names_the_option():
    for call in (fk.assess, fk.assess_many, fk.demographic_parity_gap, fk.GroupMoments().update):
        with pytest.raises(ValueError, match='missing_groups="unknown"'):
            call(TRUTH, DECISIONS, sensitive_features=GROUPS)


@pytest.mark.parametrize("options", [{"missing_groups": "drop"}, {"min_share": 2}, {"min_share": -0.1}])
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fk.assess(None, [0, 1], sensitive_features=[0, 1], **options)
    with pytest.raises(ValueError, match=next(iter(options))):
        fk.GroupMoments(**options)


@pytest.mark.parametrize(
    "groups",
    [
        [1, 2, None, 2],
        np.array([1, 2, np.nan, 2]),
        np.ma.array([1, 2, 1, 2], mask=[0, 0, 1, 0]),
        pd.array([1, 2, None, 2], "Int64"),
        pd.Categorical([2, 1, None, 1], categories=[2, 1], ordered=True),
        pd.DataFrame({"x": pd.Categorical([2, 1, 1, 1], categories=[2, 1], ordered=True), "y": ["u", "u", None, "u"]}),
    ],
)
def test_any_spelling_of_a_missing_group(groups):
    report = fk.assess(None, [1, 0, 0, 1], sensitive_features=groups, missing_groups="unknown")
    assert report.groups[-1] is None
    assert report.by_group("selection_rate").tolist() == [1, 0.5, 0]
    assert report.gap("selection_rate") == 0.5


def test_batches_and_many_models_agree():
    whole = fk.assess(TRUTH, DECISIONS, sensitive_features=GROUPS, **OPTIONS)
    order = np.argsort(pd.notna(GROUPS), kind="stable")  # the first batch has no known group
    parts = [
        fk.GroupMoments(**OPTIONS).update(TRUTH[rows], DECISIONS[rows], sensitive_features=GROUPS[rows])
        for rows in np.split(order, 8)
    ]
    many = fk.assess_many(TRUTH, y_score=SCORES, cutoffs=[0.5], sensitive_features=GROUPS, **OPTIONS)
    for report in (pickle.loads(pickle.dumps(sum(parts))).report(), many[0.5]):
        assert repr(report) == repr(whole)
    assert fk.equalized_odds_gap(TRUTH, DECISIONS, sensitive_features=GROUPS, **OPTIONS) == whole.gap("equalized_odds")
    with pytest.raises(ValueError, match="different min_share"):
        parts[0] + fk.GroupMoments(min_share=0.1)


def test_dask_agrees():
    dataframe = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"y": TRUTH, "d": DECISIONS, "g": GROUPS}).sort_values("g", ignore_index=True)
    lazy = dataframe.from_pandas(frame, npartitions=8)
    report = fk.assess(lazy.y, lazy.d, sensitive_features=lazy.g, **OPTIONS)
    assert repr(report) == repr(fk.assess(TRUTH, DECISIONS, sensitive_features=GROUPS, **OPTIONS))


def test_a_group_of_exactly_min_share_is_compared():
    groups = np.arange(100) < 7
    for weights in (None, np.full(100, 0.1)):
        assert fk.assess(None, groups, sensitive_features=groups, sample_weight=weights, min_share=0.07).compared.all()


@pytest.mark.parametrize("groups", [["a", "a", None], [None, None, None]])
def test_without_a_pair_there_is_no_gap(groups):
    report = fk.assess(None, [1, 0, 1], sensitive_features=groups, missing_groups="unknown")
    with pytest.warns(fk.FairnessWarning, match="nothing to compare"):
        figures = [report.gap("selection_rate"), report.decompose().gap, *report.disparities()["p_value"]]
    assert_array_equal(figures, np.nan)
    assert report.to_dict()["selection_rate"]["lowest"] is None
    assert "n/a" in repr(report)
