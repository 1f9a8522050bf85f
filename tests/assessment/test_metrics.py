from functools import partial

import fairlearn.metrics as theirs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.calibration import calibration_curve

import fairkernel as fk
from fairkernel.fairness.criteria import CRITERIA
from tests.helpers import generators
from tests.reference import moments as naive

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")


def draw(rng, n=600):
    y, groups = rng.integers(2, size=n), rng.integers(3, size=n)
    scores = np.clip(0.3 * y + 0.1 * groups + 0.6 * rng.random(n), 0, 1).round(2)
    return {
        "y_true": y,
        "y_pred": (scores > 0.5).astype(int),
        "y_score": scores,
        "sensitive_features": groups,
        "control_features": rng.integers(2, size=n),
    }


def some(columns, rows):
    return {name: values[rows] for name, values in columns.items()}


def assert_same(report, other, names):
    assert (report.groups, report.strata) == (other.groups, other.strata)
    for name in names:
        assert_allclose(report.by_stratum(name), other.by_stratum(name), atol=1e-12, err_msg=name)


def confusion_entry(at):
    return lambda *columns, **weights: metrics.confusion_matrix(*columns, **weights).ravel()[at]


PEERS = {
    "selection_rate": ("y_pred", theirs.selection_rate),
    "true_positive_rate": ("y_pred", theirs.true_positive_rate),
    "false_positive_rate": ("y_pred", theirs.false_positive_rate),
    "true_negative_rate": ("y_pred", theirs.true_negative_rate),
    "false_negative_rate": ("y_pred", theirs.false_negative_rate),
    "accuracy": ("y_pred", metrics.accuracy_score),
    "error_rate": ("y_pred", metrics.zero_one_loss),
    "balanced_accuracy": ("y_pred", metrics.balanced_accuracy_score),
    "precision": ("y_pred", metrics.precision_score),
    "negative_predictive_value": ("y_pred", partial(metrics.precision_score, pos_label=0)),
    "f1": ("y_pred", metrics.f1_score),
    **{
        name: ("y_pred", confusion_entry(at))
        for at, name in enumerate(["true_negatives", "false_positives", "false_negatives", "true_positives"])
    },
    "mean_score": ("y_score", theirs.mean_prediction),
    "auc": ("y_score", metrics.roc_auc_score),
    "log_loss": ("y_score", metrics.log_loss),
    "squared_error": ("y_score", metrics.brier_score_loss),
}
REGRESSION = {
    name: ("y_score", getattr(metrics, name))
    for name in ("mean_absolute_error", "mean_squared_error", "root_mean_squared_error")
}


@pytest.mark.parametrize("name", PEERS | REGRESSION)
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_agree_with_the_peers(rng, name, weighted):
    columns, weights = draw(rng), rng.exponential(size=600) if weighted else None
    (column, function), y = (PEERS | REGRESSION)[name], columns["y_true"]
    rows = {"sensitive_features": columns["sensitive_features"]}
    frame = theirs.MetricFrame(
        metrics=function,
        y_true=y,
        y_pred=columns[column],
        sample_params={"sample_weight": weights} if weighted else None,
        **rows,
    )
    outputs = {column: columns[column]} if name in PEERS else {"y_pred": columns[column], "task": "regression"}
    report = fk.assess(y, **outputs, sample_weight=weights, **rows)
    assert_allclose(report.by_group(name), frame.by_group)
    assert report.overall(name) == pytest.approx(frame.overall)
    for compare, method in (("pairwise", "between_groups"), ("overall", "to_overall")):
        assert report.gap(name, compare) == pytest.approx(frame.difference(method))
        assert report.ratio(name, compare) == pytest.approx(frame.ratio(method))


def test_ranks_and_calibration(rng):
    y, scores = draw(rng, 1000)["y_true"], rng.random(1000)
    report = fk.assess(y, y_score=scores, sensitive_features=np.zeros(1000, int))
    assert report.overall("ks") == pytest.approx(ks_2samp(scores[y == 0], scores[y == 1]).statistic)
    assert report.overall("gini") == pytest.approx(2 * metrics.roc_auc_score(y, scores) - 1)
    assert report.overall("lift") == pytest.approx(y[np.argsort(scores)[-100:]].mean() / y.mean())
    observed, predicted = calibration_curve(y, scores, n_bins=10)
    curve = report.calibration(strategy="uniform")
    assert_allclose([curve["base_rate"][0], curve["mean_score"][0]], [observed, predicted])
    expected = abs(observed - predicted) @ curve["count"][0] / 1000
    assert report.overall("uniform_calibration_error") == pytest.approx(expected)


def test_shortcuts(rng):
    columns = draw(rng)
    arguments, rows = (columns["y_true"], columns["y_pred"]), {"sensitive_features": columns["sensitive_features"]}
    for name in ("demographic_parity", "equal_opportunity", "equalized_odds"):
        assert getattr(fk, f"{name}_gap")(*arguments, **rows) == pytest.approx(
            getattr(theirs, f"{name}_difference")(*arguments, **rows)
        )
    assert fk.demographic_parity_ratio(*arguments, **rows) == pytest.approx(
        theirs.demographic_parity_ratio(*arguments, **rows)
    )


@given(generators, st.sampled_from(list(CRITERIA)), st.sampled_from(["pairwise", "overall"]))
def test_gaps_within_strata_match_the_twin(rng, criterion, compare):
    columns, weights = draw(rng, 200), rng.exponential(size=200)
    values = columns["y_score" if criterion == "mean_score_parity" else "y_pred"]
    expected = naive.gap(
        criterion,
        columns["y_true"],
        values,
        columns["sensitive_features"],
        compare,
        weights=weights,
        strata=columns["control_features"],
    )
    assert fk.assess(**columns, sample_weight=weights).gap(criterion, compare) == pytest.approx(expected)


@given(generators)
def test_whole_weights_are_repeated_rows_in_any_order(rng):
    columns, repeats = draw(rng, 150), rng.integers(4, size=150)
    weighted, repeated = (
        fk.assess(**columns, sample_weight=repeats),
        fk.assess(**some(columns, rng.permutation(np.arange(150).repeat(repeats)))),
    )
    assert_same(weighted, repeated, weighted.metrics)
    assert_allclose(weighted.interval("equalized_odds", weights_are="frequencies"), repeated.interval("equalized_odds"))


@given(generators, st.booleans())
def test_batches_with_different_groups_add_up(rng, weighted):
    columns = draw(rng, 200) | ({"sample_weight": rng.exponential(size=200)} if weighted else {})
    batches = np.array_split(np.argsort(-columns["sensitive_features"]), 7)
    streamed = fk.GroupMoments()
    for rows in batches:
        streamed.update(**some(columns, rows))
    merged, whole = sum(fk.GroupMoments().update(**some(columns, rows)) for rows in batches), fk.assess(**columns)
    for report in (streamed.report(), merged.report()):
        assert set(whole.metrics) - set(report.metrics) == {
            "auc",
            "gini",
            "ks",
            "lift",
            "scoring_rate",
            "calibration_error",
        }
        assert_same(report, whole, report.metrics)
        assert_allclose(report.interval("demographic_parity"), whole.interval("demographic_parity"))
    with pytest.raises(ValueError, match="batches and partitions cannot"):
        merged.report().gap("auc")


@pytest.mark.parametrize("weighted", [False, True])
def test_many_columns_and_cutoffs(rng, weighted):
    columns = draw(rng) | {"sample_weight": rng.exponential(size=600) if weighted else None}
    scores, cutoffs = columns.pop("y_score"), [0.7, 0.3, 0.5, 2.0]
    del columns["y_pred"]
    by_cutoff = fk.assess_many(y_score=scores, cutoffs=cutoffs, **columns)
    by_column = fk.assess_many(y_pred={cutoff: scores > cutoff for cutoff in cutoffs}, **columns)
    assert list(by_cutoff) == list(by_column) == cutoffs
    for cutoff in cutoffs:
        alone = fk.assess(y_score=scores, cutoff=cutoff, **columns)
        for report in (by_cutoff[cutoff], by_column[cutoff]):
            assert_same(report, alone, report.metrics)
            assert_allclose(report.interval("equalized_odds"), alone.interval("equalized_odds"))


def test_many_blocks(rng):
    columns = draw(rng, 700_000)
    y, decisions, groups = (columns[name] for name in ("y_true", "y_pred", "sensitive_features"))
    assert_allclose(
        fk.assess(y, decisions, sensitive_features=groups).by_group("true_positives"),
        np.bincount(groups, y * decisions),
    )
