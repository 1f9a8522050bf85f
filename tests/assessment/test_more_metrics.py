from functools import partial
from itertools import combinations

import fairlearn.metrics as theirs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.calibration import calibration_curve

import fairkernel as fk
from fairkernel.assessment.metrics import ALIASES
from tests.assessment.test_metrics import draw, some


def test_average_odds_is_the_worst_pair(rng):
    report = fk.assess(**draw(rng) | {"y_pred": rng.integers(2, size=600)})
    rates = np.stack([report.by_stratum("tpr"), report.by_stratum("fpr")], axis=-1)
    pairs = [pair for stratum in rates for pair in combinations(stratum, 2)]
    assert report.gap("average_odds") == pytest.approx(max(abs(a - b).mean() for a, b in pairs))
    assert report.extremes("average_odds").gap == pytest.approx(report.gap("average_odds"))
    ratios = [(np.minimum(a, b) / np.maximum(a, b)).mean() for a, b in pairs]
    assert report.ratio("average_odds") == pytest.approx(min(ratios))


def test_average_odds_of_two_groups_is_fairlearns_mean(rng):
    y, decisions, groups = rng.integers(2, size=(3, 300))
    report = fk.assess(y, decisions, sensitive_features=groups)
    options = {"sensitive_features": groups, "agg": "mean"}
    assert report.gap("average_odds") == pytest.approx(theirs.equalized_odds_difference(y, decisions, **options))
    assert report.ratio("average_odds") == pytest.approx(theirs.equalized_odds_ratio(y, decisions, **options))
    distances = [abs(report.by_group(rate) - report.overall(rate)) for rate in ("tpr", "fpr")]
    assert report.gap("average_odds", "overall") == pytest.approx(np.mean(distances, axis=0).max())


@pytest.mark.parametrize("n_rows", [10, 11, 600])
def test_scoring_rate_is_the_share_above_the_median(rng, n_rows):
    scores, groups, repeats = rng.integers(7, size=n_rows), np.arange(n_rows) % 2, rng.integers(1, 4, size=n_rows)
    for weights in (None, repeats, repeats / 10):
        median = np.median(scores if weights is None else scores.repeat(repeats))
        rows = {"sensitive_features": groups, "sample_weight": weights}
        report, expected = fk.assess(y_score=scores, **rows), fk.assess(None, scores > median, **rows)
        assert_allclose(report.by_group("above_median"), expected.by_group("selection_rate"))
        found = report.interval("scoring_rate", weights_are="sampling")
        assert_allclose(found, expected.interval("selection_rate", weights_are="sampling"))


def test_top_shares_ties():
    report = fk.assess([1, 1, 0, 0, 0], y_score=[9, 5, 5, 5, 1], sensitive_features=list("aabbb"))
    assert_allclose(report.top(2).by_group("selection_rate"), [(1 + 1 / 3) / 2, (2 / 3) / 3])
    assert_allclose(report.top(share=0.4).overall("precision"), (1 + 1 / 3) / 2)
    assert [report.top(k).overall("selection_rate") for k in (1, 4, 5)] == [0.2, 0.8, 1]
    assert report.top(2).overall(metrics.precision_score) == pytest.approx((1 + 1 / 3) / 2)
    assert report.top(2).overall("auc") == report.overall("auc")
    assert np.isfinite(report.top(2).interval("selection_rate")).all()
    for options in ({}, {"k": 1, "share": 0.5}, {"k": 6}, {"k": 0}, {"share": 1.5}):
        with pytest.raises(ValueError, match=r"k |share"):
            report.top(**options)


def test_top_with_weights_is_repeated_rows_in_any_order(rng):
    columns, repeats = draw(rng), rng.integers(4, size=600)
    weighted = fk.assess(**columns, sample_weight=repeats).top(101)
    repeated = fk.assess(**some(columns, rng.permutation(np.arange(600).repeat(repeats)))).top(101)
    assert_allclose(weighted.by_stratum("tpr"), repeated.by_stratum("tpr"))
    assert weighted.overall("true_positives") + weighted.overall("false_positives") == pytest.approx(101)


@pytest.mark.parametrize(("alias", "name"), ALIASES.items())
def test_aliases(rng, alias, name):
    columns = draw(rng)
    if name.endswith(("absolute_error", "mean_squared_error")):
        columns |= {"y_pred": columns.pop("y_score"), "task": "regression"}
    report = fk.assess(**columns)
    for method in (report.by_group, report.gap, report.interval, report.group_intervals):
        assert_array_equal(method(alias), method(name))
    assert report.to_dict([alias])[alias] == report.to_dict([name])[name]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("function", "name"),
    [(metrics.f1_score, "f1"), (metrics.roc_auc_score, "auc"), (metrics.log_loss, "log_loss")],
)
def test_functions_get_what_they_ask_for(rng, function, name, weighted):
    columns = draw(rng) | {"sample_weight": rng.exponential(size=600) if weighted else None}
    columns |= {key: np.where(columns[key], "accept", "reject") for key in ("y_true", "y_pred")}
    report = fk.assess(**columns, pos_label="accept")
    for method in (report.by_group, report.by_stratum, report.overall, report.gap, report.ratio):
        assert_allclose(method(function), method(name))
    assert list(report.to_dict([function])) == [function.__name__]


def test_functions_on_streams_and_their_refusals(rng):
    columns = draw(rng)
    report, stream = fk.assess(**columns), fk.GroupMoments().update(**columns).report()
    assert_array_equal(stream.by_group(lambda y_true, y_pred: len(y_pred)), report.by_group("count"))
    weighted = fk.assess(**columns, sample_weight=rng.random(600))
    for source, function, message in [
        (stream, metrics.roc_auc_score, "batches and partitions cannot"),
        (report, lambda a, b: 0, "does not say which"),
        (weighted, lambda y_true, y_pred, **ignored: 0, "sample_weight"),
        (fk.assess(**columns | {"y_score": None}), metrics.log_loss, "takes y_score"),
        (fk.assess(**columns | {"y_pred": None}), metrics.f1_score, "takes y_pred"),
        (fk.assess(**columns | {"y_true": None}), metrics.f1_score, "y_true"),
    ]:
        with pytest.raises(ValueError, match=message):
            source.by_group(function)
    with pytest.raises(TypeError, match="one number"):
        report.by_group(metrics.confusion_matrix)
    with pytest.raises(ValueError, match="name of its own"):
        report.to_dict([partial(metrics.fbeta_score, beta=beta) for beta in (1, 2)])


def test_calibration_sees_a_backward_model_of_a_rare_event(rng):
    risks = rng.uniform(0, 0.02, 200_000)
    y, scores = rng.random(200_000) < risks, 0.02 - risks
    report = fk.assess(y, y_score=scores, sensitive_features=np.zeros(200_000, int))
    assert report.overall("uniform_calibration_error") < 0.001
    assert report.overall("calibration_error") == pytest.approx(0.01, abs=0.001)
    assert report.overall("observed_over_expected") == pytest.approx(y.sum() / scores.sum())
    observed, expected = calibration_curve(y, scores, n_bins=20, strategy="quantile")
    assert_allclose(report.calibration(20)["observed_over_expected"][0], observed / expected)


def test_streams_say_what_they_cannot_give(rng):
    stream = fk.GroupMoments().update(**draw(rng)).report()
    calls = [partial(stream.top, 5), stream.calibration, partial(stream.interval, "log_loss")]
    for call in [*calls, partial(stream.gap, "scoring_rate"), partial(stream.gap, "calibration_error")]:
        with pytest.raises(ValueError, match="batches and partitions cannot"):
            call()
    assert stream.calibration(strategy="uniform")["count"].sum() == 600


@pytest.mark.parametrize("compare", ["pairwise", "overall"])
def test_groups_that_are_not_compared_stay_out(rng, compare):
    def agreement(y_true, y_pred):
        return np.mean(y_true == y_pred)

    columns = draw(rng)
    groups = columns["sensitive_features"].astype(object)
    groups[:40] = None
    groups[40:50] = 7
    columns["y_pred"][:50] = 1 - columns["y_true"][:50]
    report = fk.assess(**columns | {"sensitive_features": groups}, missing_groups="unknown", min_share=0.05)
    alone = fk.assess(**some(columns, slice(50, None)))
    for name in ("average_odds", "f1", "auc", "ks", "log_loss", "observed_over_expected", agreement):
        assert report.gap(name, compare) == pytest.approx(alone.gap(name, compare))
        assert report.ratio(name, compare) == pytest.approx(alone.ratio(name, compare))
        assert_allclose(*(each.interval(name, compare=compare, n_resamples=40) for each in (report, alone)))
    assert_array_equal(report.top(100).compared, report.compared)


def test_disparities_take_aliases_and_the_scoring_rate(rng):
    columns = draw(rng)
    report = fk.assess(**columns)
    expected = fk.assess(**columns | {"y_pred": columns["y_score"] > np.median(columns["y_score"])}).disparities()
    for key in ("count", "rate", "ratio", "ratio_low", "p_value"):
        assert_allclose(report.disparities("above_median")[key], expected[key])
        assert_allclose(report.disparities("recall")[key], report.disparities("true_positive_rate")[key])
    assert np.isfinite(report.top(101).disparities()["ratio_low"]).all()
