"""Each group against a reference: the figures, the tests and the intervals' coverage."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fairkernel as fk
from bench.studies.ratio_coverage import CASES, coverage
from fairkernel.assessment.ratios import ratio_bounds
from fairkernel.assessment.significance import fisher
from fairkernel.fairness.estimates import Rates, two_sided_multiple


def report_of(counts, **options):
    """`counts` has each group's (selected, rows)."""
    decisions = np.concatenate([np.arange(size) < hits for hits, size in counts.values()])
    groups = [group for group, (_, size) in counts.items() for _ in range(size)]
    return fk.assess(None, decisions, sensitive_features=groups, **options)


COUNTS = {"a": (12, 20), "b": (15, 20), "c": (0, 5)}


def test_the_columns_against_the_highest_group():
    table = report_of(COUNTS).disparities()
    assert list(table)[:8] == ["group", "count", "rate", "difference", "ratio", "ratio_low", "ratio_high", "p_value"]
    assert len(pd.DataFrame(table)) == 3
    assert table["count"].tolist() == [20, 20, 5]
    assert table["ratio"].tolist() == [0.8, 1, 0]
    assert table["difference"].tolist() == [-0.15, 0, -0.75]
    assert table["is_reference"].tolist() == [False, True, False]
    assert table["comparisons"].tolist() == [2, 2, 2]
    assert table["test"] == ["Fisher", "", "Fisher"]
    expected = stats.fisher_exact([[0, 5], [15, 5]]).pvalue
    assert_allclose([table["p_value"][2], table["p_adjusted"][2]], [expected, 3 * expected])


def test_a_named_reference_gives_narrower_intervals_and_fewer_comparisons():
    report = report_of(COUNTS)
    named = report.disparities(reference="b")
    assert named["ratio_low"][0] > report.disparities()["ratio_low"][0]
    assert_allclose(named["p_adjusted"][2], 2 * named["p_value"][2])


@pytest.mark.parametrize("reference", [("f", "y"), ["f", "y"], {"race": "y", "sex": "f"}])
def test_a_reference_of_several_columns(reference):
    groups = pd.DataFrame({"sex": list("ffmm") * 2, "race": list("xyxy") * 2})
    table = fk.assess(None, [1, 1, 1, 1, 1, 0, 0, 1], sensitive_features=groups).disparities(reference=reference)
    assert table["ratio"].tolist() == [2, 1, 1, 2]


def test_a_reference_of_rate_zero():
    with pytest.warns(fk.FairnessWarning, match="is zero"):
        table = report_of(COUNTS | {"d": (0, 9)}).disparities(reference="c")
    assert_array_equal(table["ratio"], [np.inf, np.inf, np.nan, np.nan])
    assert table["ratio_low"][1] > 0
    assert (table["ratio_low"][3], table["ratio_high"][3], table["p_value"][3]) == (0, np.inf, 1)


def test_bad_arguments_are_refused():
    report = report_of(COUNTS, min_share=0.2)
    for arguments, message in [
        ({"reference": "z"}, "not among the groups"),
        ({"reference": "c"}, "under min_share"),
        ({"metric": "count"}, "needs a rate"),
        ({"metric": "precision"}, "needs y_true"),
        ({"metric": lambda y_true, y_pred: 0.0}, "needs a rate"),
        ({"level": 95}, "level"),
    ]:
        with pytest.raises(ValueError, match=message):
            report.disparities(**arguments)


def test_fisher_equals_scipy_on_small_tables_and_on_large_ones():
    sizes = itertools.product((1, 2, 5, 8), repeat=2)
    tables = [(a, n, b, m) for n, m in sizes for a in range(n + 1) for b in range(m + 1)]
    rng = np.random.default_rng(0)
    for n, m, rate in itertools.product((7, 300, 5_000_000), (300, 5_000_000), (1e-5, 0.3, 0.5, 0.99)):
        tables += [(rng.binomial(n, rate), n, rng.binomial(m, rate), m) for _ in range(3)]
    expected = [stats.fisher_exact([[a, n - a], [b, m - b]]).pvalue for a, n, b, m in tables]
    assert_allclose(fisher(*np.array(tables, float).T), expected, rtol=1e-7)


def test_every_rate_is_tested_on_its_own_rows():
    rng = np.random.default_rng(1)
    truth, decisions, groups = rng.integers(0, 2, (3, 90))
    report = fk.assess(truth, decisions, sensitive_features=groups)
    for metric, base, hit in [("false_positive_rate", truth == 0, decisions), ("precision", decisions == 1, truth)]:
        table = report.disparities(metric, reference=0)
        counts = pd.crosstab(groups[base], hit[base])
        assert table["count"].tolist() == counts.sum(axis=1).tolist()
        assert_allclose(table["p_value"][1], stats.fisher_exact(counts).pvalue)


def test_strata_get_mantel_and_haenszels_figures():
    # Mantel's rabbits, as (cured, died) with and without delay: chi-square is 3.9286, and p is 0.04747.
    counts = np.array([[[0, 6], [0, 5]], [[3, 3], [0, 6]], [[6, 0], [2, 4]], [[5, 1], [6, 0]], [[2, 0], [5, 0]]])
    strata, groups, died = np.indices(counts.shape).reshape(3, -1).repeat(counts.ravel(), axis=1)
    table = fk.assess(None, died == 0, sensitive_features=groups, control_features=strata).disparities(reference=1)
    sizes = counts.sum(axis=2)
    top, bottom = (counts[:, :, 0] * sizes[:, ::-1] / sizes.sum(axis=1, keepdims=True)).sum(axis=0)
    assert_allclose(table["ratio"][0], top / bottom)
    assert_allclose(table["p_value"][0], 0.04747, atol=1e-5)
    assert table["test"][0] == "Mantel-Haenszel"


def test_a_group_that_never_meets_the_reference_has_no_ratio():
    report = fk.assess(None, [1, 1, 0, 1, 0], sensitive_features=list("aabbc"), control_features=[0, 0, 0, 0, 1])
    with pytest.warns(fk.FairnessWarning, match="No stratum holds both"):
        table = report.disparities()
    assert_array_equal(table["ratio"], [1, 0.5, np.nan])
    assert table["comparisons"][0] == 1


def test_weights_count_as_what_they_mean():
    plain = report_of(COUNTS).disparities()
    rows = {"sensitive_features": list("aabbc"), "sample_weight": [12, 8, 15, 5, 5]}
    counted = fk.assess(None, [1, 0, 1, 0, 0], **rows)
    with pytest.warns(fk.FairnessWarning, match="weights_are"):
        counted.disparities()
    scaled = report_of(COUNTS, sample_weight=np.full(45, 1000.1))
    for table in (counted.disparities(weights_are="frequencies"), scaled.disparities()):
        for column in ("ratio", "ratio_low", "ratio_high", "p_value"):
            assert_allclose(table[column], plain[column])


@pytest.mark.parametrize("has_strata", [False, True])
def test_p_values_under_sampling_weights_keep_their_level(has_strata):
    rng = np.random.default_rng(2)
    groups = np.repeat(np.arange(1001), [5000] + [40] * 1000)
    strata = rng.integers(0, 3, len(groups)) if has_strata else None
    rows = {"sensitive_features": groups, "control_features": strata, "sample_weight": rng.lognormal(size=len(groups))}
    p_values = fk.assess(None, rng.random(len(groups)) < 0.3, **rows).disparities(reference=0)["p_value"]
    assert np.mean(p_values[1:] < 0.05) <= 0.05


def test_means():
    rng = np.random.default_rng(3)
    groups = np.arange(4000) % 2
    scores = rng.normal(600 + 30 * groups, 50)
    table = fk.assess(y_score=scores, sensitive_features=groups).disparities("mean_score")
    sides = scores.reshape(-1, 2)
    margin = 1.96 * np.hypot(*(stats.sem(sides) / sides.mean(axis=0)))
    expected = table["ratio"][0] * np.exp([-margin, margin])
    assert_allclose([table["ratio_low"][0], table["ratio_high"][0]], expected, atol=5e-5)
    assert table["p_value"][0] < 1e-20
    regression = fk.assess(None, scores, sensitive_features=groups, task="regression")
    assert_allclose(regression.disparities("mean_prediction")["ratio_low"], table["ratio_low"])
    scored = fk.assess(y_score=scores, sensitive_features=groups).disparities("scoring_rate")
    cut = fk.assess(y_score=scores, cutoff=np.median(scores), sensitive_features=groups).disparities()
    assert_allclose(scored["ratio_low"], cut["ratio_low"])
    with pytest.raises(ValueError, match="negative"):
        fk.assess(y_score=scores - 615, sensitive_features=groups).disparities("mean_score")


@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
@pytest.mark.parametrize("sizes", [(5, 5), (5, 500), (500, 5), (10, 30), (60, 60)])
def test_the_exact_coverage_of_a_ratio_reaches_its_level(sizes, level):
    counts = np.indices([size + 1 for size in sizes])
    sides = [Rates(hits / size, np.full(hits.shape, float(size))) for hits, size in zip(counts, sizes, strict=True)]
    low, high = ratio_bounds(*sides, two_sided_multiple(level), may_be_negative=False)
    for rates in itertools.product([0.002, 0.02, *np.linspace(0.05, 0.95, 13), 0.99], repeat=2):
        top, bottom = (stats.binom.pmf(np.arange(n + 1), n, rate) for n, rate in zip(sizes, rates, strict=True))
        truth = rates[0] / rates[1]
        assert top @ ((low <= truth) & (truth <= high)) @ bottom >= level


@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_for_groups_of_five(case):
    assert coverage(CASES[case], size=5, n_audits=200) >= 0.95


def test_intervals_cover_for_skewed_errors():
    rng = np.random.default_rng(4)
    groups = np.repeat(np.arange(2001), [20_000] + [30] * 2000)
    errors = rng.laplace(0, np.where(groups == 0, 1.0, 1.5))
    report = fk.assess(np.zeros(len(groups)), errors, sensitive_features=groups, task="regression")
    table = report.disparities("mean_absolute_error", reference=0)
    assert np.mean((table["ratio_low"][1:] <= 1.5) & (table["ratio_high"][1:] >= 1.5)) >= 0.95
