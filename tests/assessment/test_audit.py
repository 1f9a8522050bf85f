import json
import pickle
import re
from enum import Enum
from html.parser import HTMLParser

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import fisher_exact

import fairkernel as fk
from fairkernel.assessment.auditing.page import p_text, percent_text, ratio_text

N_ROWS = 900
ATTRIBUTES = ["sex", "race", "age"]
KEYS = [("sex",), ("race",), ("age",), ("sex", "race"), ("age", "sex"), ("sex", "race", "age")]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sex": rng.choice(np.array(["F", "M", None]), N_ROWS, p=[0.45, 0.45, 0.1]),
            "race": rng.choice(np.array(["a", "b", "c", None]), N_ROWS, p=[0.5, 0.34, 0.01, 0.15]),
            "age": pd.Categorical(rng.choice(["young", "old"], N_ROWS), ["young", "unused", "old"], ordered=True),
            "job": rng.integers(0, 3, N_ROWS),
            "y": rng.integers(0, 2, N_ROWS),
            "score": rng.random(N_ROWS),
            "weight": rng.random(N_ROWS) * (rng.random(N_ROWS) > 0.1),
        }
    )
    return frame.assign(decision=(frame.score > np.where(frame.sex == "F", 0.7, 0.4)).astype(int))


class Page(HTMLParser):
    def __init__(self, audit):
        super().__init__()
        self.tags = set()
        self.attributes = set()
        self.pieces = []
        self.feed(audit.to_html())
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.pieces.append(data)


def counted(**groups):
    """Decisions and groups, from each group's (selected, count)."""
    decisions = np.concatenate([np.arange(count) < selected for selected, count in groups.values()])
    return {"y_pred": decisions, "sensitive_features": np.repeat(list(groups), [n for _, n in groups.values()])}


def compared_rows(audit, section=0, comparison=0):
    return {row["group"]: row for row in audit.to_dict()["sections"][section]["comparisons"][comparison]["rows"]}


@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"y_true": "y", "y_pred": "decision"}, {"min_share": 0.02}),
        ({"y_pred": "decision", "sample_weight": "weight", "control_features": "job"}, {"pos_label": 0}),
        ({"y_true": "y", "y_score": "score", "control_features": "job"}, {"cutoff": 0.5}),
        ({"y_true": "y", "y_score": "score", "sample_weight": "weight"}, {}),
        ({"y_true": "y"}, {}),
        ({"y_true": "weight", "y_pred": "score"}, {"task": "regression"}),
    ],
)
def test_each_report_is_what_assess_gives(rows, columns, settings):
    arguments = {name: rows[column] for name, column in columns.items()} | settings | {"missing_groups": "unknown"}
    audit = fk.audit(sensitive_features=rows[ATTRIBUTES], **arguments)
    for key in KEYS:
        expected = fk.assess(sensitive_features=rows[list(key)], **arguments)
        report = audit[key]
        assert (report.groups, report.strata) == (expected.groups, expected.strata)
        assert report.compared.tolist() == expected.compared.tolist()
        assert report.metrics == expected.metrics
        for metric in expected.metrics:
            np.testing.assert_allclose(report.by_stratum(metric), expected.by_stratum(metric), atol=1e-12)
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False)) == audit.to_dict()
    assert not re.search(r"\b(nan|inf)\b", audit.to_html())


def test_a_row_without_a_race_still_counts_by_sex(rows):
    audit = fk.audit(y_pred=rows.decision, sensitive_features=rows[["sex", "race"]], missing_groups="unknown")
    assert audit["sex"].by_group("count").tolist() == [*rows.sex.value_counts().sort_index(), rows.sex.isna().sum()]
    assert audit["sex", "race"].by_group("count")[-1] == (rows.sex.isna() | rows.race.isna()).sum()


def test_missing_groups_are_the_error_of_assess(rows):
    errors = []
    for call in fk.assess, fk.audit:
        with pytest.raises(ValueError, match="missing") as error:
            call(y_pred=rows.decision, sensitive_features=rows[["sex", "race"]])
        errors.append(str(error.value))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype("category"),
        lambda frame: frame.astype(object),
        lambda frame: {name: column.tolist() for name, column in frame.items()},
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
def test_containers_and_row_order_change_nothing(rows, convert):
    shuffled = rows.sample(frac=1, random_state=0).reset_index(drop=True)
    expected = fk.audit(rows.y, rows.decision, sensitive_features=rows[["sex", "race"]], missing_groups="unknown")
    groups = convert(shuffled[["sex", "race"]])
    audit = fk.audit(shuffled.y, shuffled.decision, sensitive_features=groups, missing_groups="unknown")
    assert audit.to_html() == expected.to_html()


Grade = Enum("Grade", "LOW HIGH")


@pytest.mark.parametrize(
    "column",
    [
        np.ma.masked_array([1, 2, 1, 2], [0, 0, 0, 1]),
        np.array([1.0, np.nan, 2.0, 1.0]),
        np.array(["2020-01-01", "NaT", "2021-01-01", "2020-01-01"], "M8[ns]"),
        np.array([-5, 10**12, -5, 3]),
        [None, Grade.HIGH, Grade.LOW, Grade.HIGH],
        pd.Series([1, None, 2, 1], dtype="Int64"),
        pd.Series([True, None, False, True], dtype="boolean"),
        pd.Series([("a", "b / c"), ("a / b", "c"), None, ("a / b", "c")]),
        pl.Series(["z", None, "a", "z"], dtype=pl.Enum(["z", "a"])),
        [None] * 4,
    ],
)
@pytest.mark.parametrize("weights", [None, [0.5, 0, 1, 1.5]])
def test_any_kind_of_label_is_read_as_assess_reads_it(column, weights):
    arguments = {"y_pred": [1, 0, 0, 1], "sensitive_features": column, "sample_weight": weights}
    audit = fk.audit(**arguments, missing_groups="unknown")
    expected = fk.assess(**arguments, missing_groups="unknown")
    assert audit["group"].groups == expected.groups
    assert audit["group"].by_group("count").tolist() == expected.by_group("count").tolist()
    assert json.dumps(audit.to_dict(), allow_nan=False)
    assert audit.to_html()


def test_dask_gives_the_same_page(rows):
    ordered = rows.sort_values("race").reset_index(drop=True)  # so partitions lack groups, and one has no known race
    pages = [
        fk.audit(data.y, data.decision, sensitive_features=data[ATTRIBUTES], missing_groups="unknown").to_html()
        for data in (rows, dd.from_pandas(ordered, npartitions=9))
    ]
    assert pages[0] == pages[1]


@pytest.mark.parametrize("is_weighted", [False, True])
def test_dask_finds_the_same_median(rows, is_weighted):
    table = rows.assign(weight=np.where(rows.index < 300, 0, 1 + rows.index % 4) / 4)  # one partition has none

    def page(data):
        settings = {"sample_weight": data.weight if is_weighted else None, "missing_groups": "unknown"}
        groups = {"sensitive_features": data[["sex", "race"]], "control_features": data.job}
        return fk.audit(data.y, y_score=data.score, **groups, **settings).to_html()

    assert page(dd.from_pandas(table, npartitions=3)) == page(table)


def test_dask_is_read_once_for_several_classes(rows):
    passes = []

    def counting(graph, keys, **options):
        passes.append(1)
        return dask.get(graph, keys)

    def page(data):
        groups = {"sensitive_features": data[["sex", "age"]], "control_features": data.y, "missing_groups": "unknown"}
        return fk.audit(data.job, (data.job + data.decision) % 3, **groups, sample_weight=0.5 + data.y).to_html()

    with dask.config.set(scheduler=counting):
        assert page(dd.from_pandas(rows.sort_values("job", ignore_index=True), npartitions=5)) == page(rows)
    assert len(passes) == 1


def test_the_names_of_bare_columns(rows):
    def names(groups):
        return fk.audit(y_pred=rows.decision, sensitive_features=groups).attributes

    assert names(rows.job) == ["job"]
    assert names(rows.job.to_numpy()) == ["group"]
    assert names(rows[["job", "y"]].to_numpy()) == [0, 1]


def test_the_figures_of_a_known_table():
    audit = fk.audit(**counted(a=(30, 100), b=(60, 100), c=(55, 100)))
    row = compared_rows(audit)["a"]
    assert (row["ratio"], row["under_four_fifths"]) == (0.5, True)
    assert row["p_value"] == pytest.approx(fisher_exact([[30, 70], [60, 40]]).pvalue)
    assert row["p_adjusted"] == pytest.approx(3 * row["p_value"])
    assert [group["favourable"] for group in audit.to_dict()["sections"][0]["groups"]] == [30, 60, 55]
    assert "make 3 comparisons" in Page(audit).text


@pytest.mark.parametrize(
    ("selected", "words"),
    [(46, "Chance could explain the"), (44, "among so many comparisons chance could"), (30, "even allowing for")],
)
def test_the_page_says_whether_chance_could_explain_a_finding(selected, words):
    assert words in Page(fk.audit(**counted(a=(selected, 100), b=(60, 100), c=(55, 100)))).text


def test_a_clear_difference_above_four_fifths_is_stated():
    text = Page(fk.audit(**counted(a=(4500, 10_000), b=(5000, 10_000)))).text
    assert "lower by more than chance is likely to explain: a (ratio 0.90)" in text


def test_four_fifths_exactly_is_not_under():
    assert "no group is under four-fifths" in Page(fk.audit(**counted(a=(12, 20), b=(15, 20)))).text


def test_a_ratio_is_never_rounded_up_to_four_fifths():
    assert "a: ratio 0.7996." in Page(fk.audit(**counted(a=(1999, 5000), b=(2500, 5000)))).text
    assert [ratio_text(value) for value in (0.8, 0.794, 0.796, 0.8004)] == ["0.80", "0.79", "0.796", "0.80"]
    assert float(ratio_text(np.nextafter(0.8, 0).item())) < 0.8
    assert p_text(0.04996, 0.05) == "0.04996"
    assert [percent_text(value) for value in (0, 0.00012, 0.99996, 1)] == ["0.0%", "0.012%", "99.9960%", "100.0%"]


def test_an_unfavourable_label_turns_the_comparison_round():
    audit = fk.audit(**counted(a=(50, 100), b=(10, 100)), positive_is_favourable=False)
    assert compared_rows(audit)["a"]["ratio"] == 50 / 90
    assert audit["group"].by_group("selection_rate").tolist() == [0.5, 0.1]
    assert "A negative decision: any label other than \u201c1\u201d" in Page(audit).text


@pytest.mark.parametrize("is_favourable", [True, False])
@pytest.mark.parametrize("weights", [None, "weight"])
def test_scores_alone_are_judged_by_the_scoring_rate(rows, is_favourable, weights):
    arguments = {"y_score": rows.score.round(1), "sensitive_features": rows.job, "sample_weight": rows.get(weights)}
    audit = fk.audit(**arguments, positive_is_favourable=is_favourable)
    oriented = arguments["y_score"] * (1 if is_favourable else -1)
    better = fk.assess(**arguments | {"y_score": oriented}).by_group("scoring_rate")
    rates = [group["rate"]["value"] for group in audit.to_dict()["sections"][0]["groups"]]
    np.testing.assert_allclose(rates, better)
    assert "Scoring rate" in Page(audit).text


def test_a_chosen_reference_does_not_hide_the_highest_rate():
    audit = fk.audit(**counted(a=(40, 100), b=(45, 100), c=(90, 100)), reference="b")
    assert not compared_rows(audit, comparison=0)["a"]["under_four_fifths"]
    assert compared_rows(audit, comparison=1)["a"]["under_four_fifths"]


def test_the_highest_rate_is_judged_within_strata():
    # Group a leads over all rows, since it applies for the easy job, and has half of b's rate in each job.
    cells = counted(a_easy=(360, 900), b_easy=(80, 100), a_hard=(5, 100), b_hard=(90, 900))
    groups, jobs = zip(*(label.split("_") for label in cells["sensitive_features"]), strict=True)
    audit = fk.audit(y_pred=cells["y_pred"], sensitive_features=list(groups), control_features=list(jobs))
    assert compared_rows(audit)["a"]["ratio"] == pytest.approx(0.5)


def test_what_was_left_out_is_listed(rows):
    audit = fk.audit(
        rows.y.where(rows.race != "c", 0),
        rows.decision,
        sensitive_features=rows[["sex", "race"]],
        missing_groups="unknown",
        min_share=0.02,
    )
    omissions = Page(audit).text.partition("What was left out")[2]
    assert f"sex: (unknown), with a count of {rows.sex.isna().sum()}" in omissions
    assert "under 2% of the total" in omissions
    assert "race: the false negative rate is undefined for c." in omissions


def test_an_intersection_may_lack_the_reference():
    groups = {"sex": list("FFMMMM"), "race": list("aaaabb")}
    audit = fk.audit(y_pred=[0, 1, 1, 1, 0, 1], sensitive_features=groups, reference={"sex": "F", "race": "b"})
    assert "the chosen reference, F / b, has too few rows" in Page(audit).text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (counted(a=(0, 5), b=(0, 5)), "no ratio is defined"),
        (counted(a=(2, 5)), "fewer than two groups"),
        ({"y_pred": [0, 1], "sensitive_features": {"a": [None, None], "b": [0, 1]}}, "fewer than two groups"),
    ],
)
def test_nothing_to_compare_is_said_so(arguments, words):
    audit = fk.audit(**arguments, missing_groups="unknown")
    json.dumps(audit.to_dict(), allow_nan=False)
    assert words in Page(audit).text


def test_users_text_stays_text():
    def page(text):
        groups = {f"name {text}": [f"a {text}"] * 4 + [f"b {text}"] * 4, "other": [0, 1] * 4}
        labels = [text if selected else "no" for selected in (0, 0, 0, 1, 1, 1, 1, 0)]
        settings = {"pos_label": text, "title": text, "reference": {f"name {text}": f"a {text}"}}
        return Page(
            fk.audit(labels, labels, sensitive_features=groups, control_features={text: [0, 1] * 4}, **settings)
        )

    markup = '</title></svg><script src="x">{{ 7 * 7 }}&amp;<b onclick="x">\u00e9'
    plain = page("WORD")
    marked = page(markup)
    assert marked.text == plain.text.replace("WORD", markup)
    assert (marked.tags, marked.attributes) == (plain.tags, plain.attributes)
    assert not marked.tags & {"script", "link", "img"}
    assert not marked.attributes & {"src", "href"}


def test_an_audit_can_be_pickled_and_keeps_its_own_figures():
    audit = fk.audit(**counted(a=(3, 10), b=(6, 10)))
    audit.to_dict()["sections"].clear()
    assert len(pickle.loads(pickle.dumps(audit)).to_dict()["sections"]) == 1


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"reference": 1}, ValueError, "must be a dict"),
        ({"reference": {"sex": "F"}}, ValueError, "the attributes are"),
        ({"reference": {"job": 7}}, ValueError, "not among the groups"),
        ({"level": 95}, ValueError, "level"),
        ({"min_share": 2}, ValueError, "min_share"),
        ({"missing_groups": "drop"}, ValueError, "missing_groups"),
        ({"positive_is_favourable": "no"}, TypeError, "True or False"),
        ({"sensitive_features": np.zeros((N_ROWS, 7), int)}, ValueError, "1 to 6 columns"),
    ],
)
def test_bad_settings_are_refused(rows, settings, error, words):
    with pytest.raises(error, match=words):
        fk.audit(y_pred=rows.decision, **{"sensitive_features": rows[["job", "age"]], **settings})


def test_whole_weights_are_sampling_weights_with_a_warning(rows):
    arguments = {"y_pred": rows.decision, "sensitive_features": rows.job, "sample_weight": np.full(N_ROWS, 2)}
    with pytest.warns(fk.FairnessWarning, match="weights_are"):
        audit = fk.audit(**arguments)
    assert audit.to_dict() == fk.audit(**arguments, weights_are="sampling").to_dict()
    assert "as a sampling weight" in Page(audit).text
    assert "a weight as a number of rows" in Page(fk.audit(**arguments, weights_are="frequencies")).text


@pytest.mark.parametrize("key", ["sex", (), ("job", "job"), 0])
def test_an_unknown_key_lists_the_attributes(rows, key):
    with pytest.raises(KeyError, match="'job', 'age'"):
        fk.audit(y_pred=rows.decision, sensitive_features=rows[["job", "age"]])[key]
