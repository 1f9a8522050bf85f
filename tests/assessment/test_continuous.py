import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import ks_2samp
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.svm import LinearSVC

import fairkernel as fk
from fairkernel.kernels.continuous import cumulative_lags, power_sums
from tests.reference import continuous as naive

NAME = "score_distribution"
ROWS = st.lists(
    st.tuples(st.integers(-3, 3), st.integers(0, 3), st.integers(0, 1), st.sampled_from([0, 0.1, 1, 2.5])), max_size=30
)


def regression(values, groups, **options):
    return fk.assess(np.zeros(len(values)), values, sensitive_features=groups, task="regression", **options)


@settings(max_examples=100, deadline=None)
@given(ROWS, st.booleans(), st.sampled_from(["pairwise", "overall"]))
def test_the_distance_is_the_naive_one(rows, is_weighted, compare):
    scores, groups, strata, weights = np.array([*rows, (0, 0, 0, 0.5), (1, 1, 0, 1)]).T
    options = {"control_features": strata.astype(int), "sample_weight": weights if is_weighted else None}
    expected = naive.distance(scores, groups, strata, weights if is_weighted else np.ones(len(scores)), compare)
    groups = groups.astype(int)
    for report in (
        fk.assess(y_score=scores, sensitive_features=groups, **options),
        regression(scores, groups, **options),
    ):
        assert report.gap(NAME, compare) == pytest.approx(expected, abs=1e-12)
        low, high = report.interval(NAME, compare=compare)
        assert 0 <= low <= report.gap(NAME, compare) <= high <= 1


@settings(max_examples=50, deadline=None)
@given(ROWS)
def test_power_sums_are_the_naive_ones(rows):
    predictions, outcomes, slots, weights = np.array([*rows, (0, 0, 0, 0.5)]).T.copy()
    out = np.zeros((2, 14))
    assert power_sums(slots.astype(np.int32), predictions, outcomes, weights, out) == 0
    assert_allclose(out, naive.power_sums(slots, predictions, outcomes, weights, 2), atol=1e-9)


def test_the_kernels_refuse_a_slot_out_of_range():
    slots, ones = np.array([2], np.int32), np.ones(1)
    assert power_sums(slots, ones, ones, ones, np.zeros((2, 14))) == -1
    tables = np.ones((2, 2)), np.zeros(2, np.int64), np.zeros((1, 4)), np.zeros((2, 6))
    assert cumulative_lags(ones, slots, ones, *tables) == -1


def test_the_distance_is_scipys_and_names_its_pair(rng):
    groups = rng.choice(["a", "b", "c"], 3000)
    scores = (rng.normal(size=3000) + (groups == "a") - (groups == "c")).round(1)
    expected = pytest.approx(ks_2samp(scores[groups == "a"], scores[groups == "c"]).statistic, abs=1e-12)
    report = fk.assess(rng.random(3000) < 0.5, y_score=scores, sensitive_features=groups)
    assert report.extremes(NAME) == (expected, NAME, "c", "a", None)
    predictions = scores.copy()
    report = regression(predictions, groups)
    predictions[:] = 0
    assert report.gap(NAME) == expected


@pytest.mark.parametrize("compare", ["pairwise", "overall"])
def test_groups_that_are_left_out_change_nothing(rng, compare):
    groups = ["a", "b"] * 200 + ["tiny"] * 3 + [None] * 50
    scores = np.append(rng.normal(size=400), np.full(53, 9))
    report = regression(scores, groups, missing_groups="unknown", min_share=0.02)
    without = regression(scores[:400], groups[:400])
    assert report.gap(NAME, compare) == without.gap(NAME, compare)
    assert report.interval(NAME, compare=compare) == without.interval(NAME, compare=compare)
    with pytest.warns(fk.FairnessWarning, match="Fewer than two"):
        assert np.isnan(regression(scores[:3], list("aab"), min_share=0.5).gap(NAME, compare))


@pytest.mark.parametrize("compare", ["pairwise", "overall"])
def test_the_interval_covers_zero_and_a_tiny_group_hides_no_gap(rng, compare):
    groups = np.arange(4).repeat([2, 30, 500, 500])
    lows = [regression(rng.normal(size=1032), groups).interval(NAME, compare=compare)[0] for _ in range(200)]
    assert np.count_nonzero(lows) <= 10
    scores = rng.normal(size=1032) + (groups == 3) + 9 * (groups == 0)
    assert regression(scores, groups).interval(NAME, compare=compare)[0] > 0.05


def test_frequencies_are_repeated_rows(rng):
    groups, repeats = rng.integers(3, size=900), rng.integers(4, size=900)
    values = rng.exponential(size=900) + groups
    weighted = regression(values, groups, sample_weight=repeats)
    repeated = regression(values.repeat(repeats), groups.repeat(repeats))
    for name in (NAME, "mean_error", "mean_squared_error"):
        assert_allclose(weighted.interval(name, weights_are="frequencies"), repeated.interval(name))
    with pytest.warns(fk.FairnessWarning, match="weights_are"):
        weighted.interval(NAME)


def test_what_has_no_distance_is_refused():
    rows = {"y_score": [0.1, 0.9], "sensitive_features": ["a", "b"]}
    report = fk.assess(**rows)
    for method in (report.by_group, report.overall, report.ratio, report.group_intervals, report.disparities):
        with pytest.raises(ValueError, match="distance between groups"):
            method(NAME)
    with pytest.raises(ValueError, match="needs y_score"):
        fk.assess(None, [0, 1], sensitive_features=["a", "b"]).gap(NAME)
    stream = fk.GroupMoments()
    stream.update(**rows)
    with pytest.raises(ValueError, match=r"needs all scores at once.*mean_score"):
        stream.report().gap(NAME)


def test_the_scorer_takes_regressors_and_classifiers(rng):
    groups = rng.integers(2, size=400)
    X = rng.normal(size=(400, 1)) + groups[:, None]
    y = X[:, 0] + rng.normal(size=400)
    expected = ks_2samp(X[groups == 0, 0], X[groups == 1, 0]).statistic
    everyone = [(np.arange(400), np.arange(400))]
    with sklearn.config_context(enable_metadata_routing=True):
        for model, target in (LinearRegression(), y), (LogisticRegression(), y > 0), (LinearSVC(), y > 0):
            options = {"scoring": fk.gap_scorer(NAME), "params": {"sensitive_features": groups}}
            assert_allclose(cross_validate(model, X, target, cv=everyone, **options)["test_score"], -expected)
    classes = np.digitize(y, [0, 1])
    model = LogisticRegression().fit(X, classes)
    assert_allclose(fk.gap_scorer(NAME, pos_label=2)(model, X, classes, sensitive_features=groups), -expected)
    with pytest.raises(ValueError, match="pos_label"):
        fk.gap_scorer(NAME)(model, X, classes, sensitive_features=groups)
    means = fk.gap_scorer("mean_score_parity")(LinearRegression().fit(X, X[:, 0]), X, y, sensitive_features=groups)
    assert means == pytest.approx(X[groups == 0].mean() - X[groups == 1].mean())


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_mean_of_skewed_errors_is_covered(rng, is_weighted):
    errors = rng.lognormal(size=500_000)
    # Large errors are sampled a quarter as often, and weigh four times as much.
    weights = np.where(is_weighted & (errors > 2.3), 2.0, 0.5)
    kept = np.flatnonzero(rng.random(len(errors)) < 0.5 / weights)[:400_000]
    report = regression(errors[kept], np.arange(2000).repeat(200), sample_weight=weights[kept])
    low, high = report.group_intervals("mean_error").T
    assert np.mean((low <= np.exp(0.5)) & (np.exp(0.5) <= high)) >= 0.95


@pytest.mark.parametrize(("name", "n_rows", "truth"), [("mean_error", 5, -0.3), ("mean_squared_error", 100, 2.2)])
def test_a_group_with_no_variance_to_borrow_is_covered(rng, name, n_rows, truth):
    n = 2000 * n_rows
    if name == "mean_error":
        errors = -rng.gamma(0.3, size=n)
    else:
        errors = rng.normal(size=n) * np.where(rng.random(n) < 0.05, 5, 1)
    # A last group of a billion rows without error leaves everyone's variance near zero.
    groups = np.append(np.arange(2000).repeat(n_rows), 2000)
    report = regression(np.append(errors, 0), groups, sample_weight=np.append(np.ones(n), 1e9))
    low, high = report.group_intervals(name, weights_are="frequencies")[:-1].T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.95


def test_a_large_groups_interval_is_the_sandwich_one(rng):
    errors = rng.normal(size=200_000)
    weights = 0.5 + errors**2
    residuals = weights * (errors - np.average(errors, weights=weights))
    low, high = regression(errors, np.zeros(len(errors), int), sample_weight=weights).group_intervals("mean_error")[0]
    assert high - low == pytest.approx(2 * 1.96 * np.linalg.norm(residuals) / weights.sum(), rel=0.01)


def test_streams_give_the_same_intervals(rng):
    values, groups, weights = -rng.lognormal(size=600), rng.integers(3, size=600), rng.random(600)

    def stream(rows):
        moments = fk.GroupMoments(task="regression")
        moments.update(0 * values[rows], values[rows], sensitive_features=groups[rows], sample_weight=weights[rows])
        return moments

    found = (stream(slice(300)) + stream(slice(300, 600)) - stream(slice(400, 600))).report()
    expected = regression(values[:400], groups[:400], sample_weight=weights[:400])
    for name in expected.metrics[1:]:
        assert_allclose(found.group_intervals(name), expected.group_intervals(name))
