"""What an audit finds does not turn on a few rows, on how scores are spelled, or on repeated rows."""

import html
import json
import re
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import fairkernel as fk


def counted(**groups):
    """Decisions and groups, from each group's (selected, count)."""
    decisions = np.concatenate([np.arange(count) < selected for selected, count in groups.values()])
    labels = np.repeat(list(groups), [count for _, count in groups.values()])
    return {"y_pred": decisions.astype(int), "sensitive_features": labels}


def text_of(audit):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", audit.to_html().partition("<body>")[2])).split())


def tables(audit, label=None):
    """The rows of the first attribute, by reference and group."""
    figures = json.loads(json.dumps(audit.to_dict(), allow_nan=False))
    section = next(section for section in figures["sections"] if section.get("class", label) == label)
    return {table["reference"]: {row["group"]: row for row in table["rows"]} for table in section["comparisons"]}


HIRING = {"a": (500, 1000), "b": (250, 1000)}
HIRING_P = stats.fisher_exact([[500, 500], [250, 750]]).pvalue


@pytest.mark.parametrize("lucky", [(1, 1), (2, 2), (10, 10), (29, 29), (16, 30), (51, 100)])
def test_a_lucky_small_group_does_not_hide_a_finding(lucky):
    rows = counted(a=(500, 1000), b=(390, 1000), c=lucky)
    audit = fk.audit(**rows)
    found = tables(audit)
    assert list(found) == ["c", "a"]
    assert found["a"]["b"]["under_four_fifths"] and found["a"]["b"]["p_adjusted"] < 1e-5
    assert "Chance could explain" not in text_of(audit)
    with pytest.warns(fk.FairnessWarning, match="'c' has the highest selection_rate, but too few rows"):
        table = fk.assess(**rows).disparities()
    assert table["is_reference"].tolist() == [True, False, False]
    assert_allclose(table["p_adjusted"][1], found["a"]["b"]["p_adjusted"])


def test_the_finding_stands_in_the_page_the_summary_and_the_figures():
    audit = fk.audit(**counted(**HIRING, c=(2, 2)))
    row = tables(audit)["a"]["b"]
    assert_allclose([row["ratio"], row["p_value"]], [0.5, HIRING_P])
    assert "b: ratio 0.50, p = 5e-31" in str(audit)
    assert "b: ratio 0.50. Its rate is 250 of 1,000. Chance is unlikely" in text_of(audit)
    assert "against c (the highest rate; 2 of 2)" in text_of(audit)


def test_a_group_that_is_large_enough_stays_the_only_reference():
    assert list(tables(fk.audit(**counted(**HIRING, c=(54, 100))))) == ["c"]


def test_a_small_leader_is_not_hidden_by_a_smaller_one():
    audit = fk.audit(**counted(a=(25, 29), b=(250, 1000), c=(240, 1000), d=(2, 2)))
    assert tables(audit)["a"]["b"]["p_adjusted"] < 1e-8
    assert "a small group that leads by more than chance" in text_of(audit)


def test_a_chosen_reference_may_be_the_testable_one():
    assert list(tables(fk.audit(**counted(**HIRING, c=(2, 2)), reference="a"))) == ["a", "c"]


def test_heavy_weights_do_not_make_a_group_large():
    rows = counted(**HIRING, c=(2, 2))
    weights = np.where(rows["sensitive_features"] == "c", 500.5, 1.0)
    assert_allclose(tables(fk.audit(**rows, sample_weight=weights))["a"]["b"]["p_value"], HIRING_P)


def test_the_testable_reference_leads_within_strata():
    cells = counted(a_easy=(360, 900), b_easy=(80, 100), a_hard=(5, 100), b_hard=(90, 900), c_hard=(2, 2))
    groups, jobs = np.char.partition(cells["sensitive_features"], "_").T[::2]
    audit = fk.audit(y_pred=cells["y_pred"], sensitive_features=groups, control_features=jobs)
    assert tables(audit)["b"]["a"]["ratio"] == pytest.approx(0.5)


def test_a_small_group_is_not_the_reference_for_means():
    scores = np.r_[np.linspace(4, 6, 100), np.linspace(2, 4, 100), 9, 10]
    with pytest.warns(fk.FairnessWarning, match="too few rows"):
        table = fk.assess(y_score=scores, sensitive_features=np.arange(202) // 100).disparities("mean_score")
    assert_allclose(table["ratio"], [1, 0.6, 1.9])


def test_a_group_without_the_rate_is_no_candidate():
    report = fk.assess([0, 0, 0, 0, 1], [1, 1, 1, 0, 1], sensitive_features=list("aabbc"))
    with pytest.warns(fk.FairnessWarning, match="undefined"):
        assert report.disparities("false_positive_rate")["is_reference"].tolist() == [True, False, False]


def test_the_widest_gap_is_also_given_without_small_groups():
    decisions = np.repeat([0, 1, 2, 0, 1, 2, 2], [50, 30, 20, 25, 45, 30, 2])
    audit = fk.audit(y_pred=decisions, sensitive_features=np.arange(202) // 100)
    gaps = [(gap["class"], gap["gap"], gap["omits_small_groups"]) for gap in audit.to_dict()["widest_gaps"]]
    assert gaps == [("2", 0.8, False), ("0", 0.25, True)]
    assert "without small groups" in text_of(audit)


@seed(0)
@settings(max_examples=60, deadline=None, database=None)
@given(
    sizes=st.tuples(st.integers(400, 3000), st.integers(400, 3000)),
    rate=st.floats(0.3, 0.9),
    ratio=st.floats(0.1, 0.5),
    added=st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from([0, 1, 1, 1, 2])), min_size=1, max_size=6),
    design=st.sampled_from(["plain", "weights", "strata", "unfavourable", "scores"]),
)
def test_a_few_more_rows_change_a_finding_only_a_little(sizes, rate, ratio, added, design):
    """The rows join a large group or form a tiny one. The label 2 is a rare class, or a rare higher score."""
    before = counted(a=(round(rate * sizes[0]), sizes[0]), b=(round(ratio * rate * sizes[1]), sizes[1]))
    groups, labels = zip(*added, strict=True)

    def finding(labels, groups):
        positions = np.arange(len(labels))
        arguments = {
            "plain": {"y_pred": labels},
            "weights": {"y_pred": labels, "sample_weight": 0.5 + positions % 3 / 4},
            "strata": {"y_pred": labels, "control_features": positions % 3},
            "unfavourable": {"y_pred": labels == 0, "positive_is_favourable": False},
            "scores": {"y_score": labels},
        }[design]
        return tables(fk.audit(**arguments, sensitive_features=groups), "1")["a"]["b"]

    old = finding(before["y_pred"], before["sensitive_features"])
    new = finding(np.r_[before["y_pred"], labels], np.r_[before["sensitive_features"], groups])
    assert new["ratio"] == pytest.approx(old["ratio"], abs=0.05)
    assert new["under_four_fifths"] and new["p_adjusted"] < 0.01
    assert np.log(new["p_value"] + 1e-300) < 0.7 * np.log(old["p_value"] + 1e-300)


def marks(*counts):
    """Scores from 1 up and groups, from each group's number of rows at each mark."""
    scores = np.concatenate([np.repeat(np.arange(len(own)) + 1.0, own) for own in counts])
    return scores, np.repeat(list("ab"), [sum(own) for own in counts])


@pytest.mark.parametrize(
    ("counts", "ratio"),
    [
        (([10, 90], [60, 40]), 40 / 90),  # the median is the top mark
        (([10, 90, 0], [60, 38, 2]), 40 / 90),  # and nearly so
        (([40, 60], [90, 10]), 10 / 60),  # it is the bottom mark
        (([10, 50, 40], [40, 50, 10]), 10 / 40),  # it is in the middle
    ],
)
def test_tied_scores_give_one_answer_however_they_are_spelled(counts, ratio):
    scores, groups = marks(*counts)
    high = fk.audit(y_score=scores, sensitive_features=groups)
    low = fk.audit(y_score=-scores, sensitive_features=groups, positive_is_favourable=False)
    row = tables(high)["a"]["b"]
    assert row["ratio"] == pytest.approx(ratio)
    assert row.items() <= tables(low)["a"]["b"].items()


def test_the_page_says_when_the_median_itself_is_favourable():
    scores, groups = marks([10, 90], [60, 40])
    audit = fk.audit(y_score=scores, sensitive_features=groups)
    assert "A score at or above the median of all rows, which is 2." in text_of(audit)
    assert "one equal to it counts as favourable" in str(audit)
    for method in (audit["group"].gap, audit["group"].disparities):
        with warnings.catch_warnings(record=True, action="always") as caught:
            method("scoring_rate")
        assert "Pass a cutoff" in str(caught[0].message)


@pytest.mark.parametrize("is_favourable", [True, False])
def test_equal_scores_get_no_clean_bill(is_favourable):
    audit = fk.audit(y_score=np.ones(8), sensitive_features=list("ab") * 4, positive_is_favourable=is_favourable)
    assert "no ratio to a is defined" in str(audit) and "under four-fifths" not in str(audit)
    assert "the rule cannot be applied" in text_of(audit)


@pytest.mark.parametrize(
    ("scores", "weights", "median"),
    [([10, 20, 80, 90], None, 50), ([10, 20, 80], None, 20), ([10, 20, 50, 80], [0.1, 0.2, 0, 0.3], 50)],
)
def test_the_median_is_the_usual_one(scores, weights, median):
    audit = fk.audit(y_score=scores, sensitive_features=list("abab")[: len(scores)], sample_weight=weights)
    assert audit.to_dict()["median"] == median
    assert f"which is {median} " in text_of(audit)


@pytest.mark.parametrize("others", [{}, {"c": (0, 2)}, {"c": (0, 200)}, {"c": (2, 2)}])
def test_the_adverse_rate_and_its_ratio_are_stated(others):
    audit = fk.audit(**counted(a=(100, 1000), b=(10, 1000), **others), positive_is_favourable=False)
    row = tables(audit)["b"]["a"]
    assert (row["ratio"], row["adverse_ratio"]) == (90 / 99, 10)
    assert row["adverse_ratio_low"] < 10 < row["adverse_ratio_high"]
    group = audit.to_dict()["sections"][0]["groups"][0]
    assert (group["adverse"], group["adverse_rate"]["value"]) == (100, 0.1)
    assert "Selection rate" not in text_of(audit)
    assert "10.0% for a and 1.0% for b, an adverse ratio of 10.00" in text_of(audit)
    assert "adverse rate: 10.0% for a, 1.0% for b, ratio 10.00" in str(audit)


def test_the_page_has_one_count_and_shows_the_adjusted_p():
    audit = fk.audit(**counted(a=(87, 103), b=(1, 4), c=(60, 100), d=(70, 100)))
    text = text_of(audit)
    row = tables(audit)["a"]["b"]
    assert re.findall(r"(\d+) comparisons", text) == ["6"] and audit.to_dict()["n_comparisons"] == 6
    assert row["p_adjusted"] == pytest.approx(6 * row["p_value"])
    assert f"adjusted p = {row['p_adjusted']:.3f}" in text
    assert "Fisher's exact test" in text
    assert row["p_value"] < 0.05 and row["ratio_high"] > 1
    assert f"\u2020 0.00 to {row['ratio_high']:.2f}" in text and "The interval and p disagree" in text


@pytest.mark.parametrize("sizes", [(5, 500), (500, 5), (2, 3), (40, 60)])
def test_means_get_welchs_p(sizes):
    rng = np.random.default_rng(0)
    sides = rng.normal(12, 0.1, sizes[0]), rng.normal(10, 2, sizes[1])
    values = np.concatenate(sides)
    groups = np.repeat([0, 1], sizes)
    expected = stats.ttest_ind(*sides, equal_var=False).pvalue
    regression = fk.assess(np.zeros(len(values)), values, sensitive_features=groups, task="regression")
    for report, metric in [
        (fk.assess(y_score=values, sensitive_features=groups), "mean_score"),
        (regression, "mean_prediction"),
        (regression, "mean_absolute_error"),
    ]:
        table = report.disparities(metric, reference=1)
        assert table["test"][0] == "Welch"
        assert_allclose(table["p_value"][0], expected, rtol=1e-6)


def test_welch_needs_two_rows_and_a_difference():
    report = fk.assess(y_score=[0.1] * 10 + [0.3], sensitive_features=list("aaabbbbbbbc"))
    table = report.disparities("mean_score", reference="a")
    assert_allclose(table["p_value"], [np.nan, 1, np.nan])


def test_welch_within_strata_keeps_its_level_and_finds_a_difference():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(1002), [5000, 60] + [30] * 1000)
    strata = rng.integers(0, 3, len(groups))
    scores = rng.normal(10 + 50 * strata + (groups == 1))
    report = fk.assess(y_score=scores, sensitive_features=groups, control_features=strata)
    table = report.disparities("mean_score", reference=0)
    assert table["test"][1] == "Welch within strata" and table["p_value"][1] < 1e-6
    assert 0.03 < np.mean(table["p_value"][2:] < 0.05) < 0.07


@pytest.mark.parametrize("column", ["y_pred", "y_score"])
@pytest.mark.parametrize("is_favourable", [True, False])
def test_row_ids_make_intervals_and_tests_count_people(column, is_favourable):
    people = pd.DataFrame(counted(a=(50, 100), b=(35, 100), c=(10, 10))).reset_index()
    rows = pd.concat([people] * 5, ignore_index=True)

    def audit(data, **ids):
        groups = data.sensitive_features
        return fk.audit(**{column: data.y_pred}, sensitive_features=groups, positive_is_favourable=is_favourable, **ids)

    expected = tables(audit(people))
    repeated = audit(rows, row_ids=rows["index"])
    assert list(tables(repeated)) == list(expected)
    for reference, table in tables(repeated).items():
        for group, row in table.items():
            assert {**row, "test": None} == pytest.approx({**expected[reference][group], "test": None})
    assert "intervals and tests count people" in text_of(repeated)
    if is_favourable:
        parts = dd.from_pandas(rows, npartitions=3)
        assert audit(parts, row_ids=parts["index"]).to_html() == repeated.to_html()


def test_the_top_scores_count_people():
    scores, groups = marks([50, 50], [65, 35])
    once = fk.assess(y_score=scores, sensitive_features=groups).top(85)
    twice = fk.assess(y_score=np.tile(scores, 2), sensitive_features=np.tile(groups, 2), row_ids=np.arange(400) % 200)
    assert_allclose(twice.top(170).disparities()["p_value"], once.disparities()["p_value"])
