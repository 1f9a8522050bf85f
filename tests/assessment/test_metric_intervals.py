import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binomtest, norm
from sklearn import metrics

import fairkernel as fk
from tests.assessment.test_metrics import draw, some

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

CLASSIFICATION = [
    *("f1", "balanced_accuracy", "auc", "gini", "ks", "lift", "log_loss", "squared_error"),
    *("observed_over_expected", "calibration_error", "uniform_calibration_error"),
]
REGRESSION = ["mean_prediction", "mean_error", "mean_absolute_error", "mean_squared_error", "root_mean_squared_error"]
LEAST_COVERAGE = 0.92  # 95%, less 2.4 standard errors of 300 runs


def simulated(rng, groups, setting, control=None):
    """All groups come from one population."""
    n = len(groups)
    rows = {"sensitive_features": groups, "control_features": control}
    if setting == "regression":
        y = rng.normal(size=n)
        return fk.assess(y, y + rng.exponential(size=n) - 0.5, task="regression", **rows)
    slope, offset = {"sharp": (8, 0), "rare": (1, -4)}.get(setting, (1.5, -0.5))
    margins = slope * rng.normal(size=n) + offset
    y = rng.random(n) < expit(margins)
    weights = rng.exponential(size=n) if setting == "weighted" else None
    return fk.assess(y, y_score=expit(margins), cutoff=float(expit(offset)), sample_weight=weights, **rows)


@pytest.mark.parametrize("size", [10, 300])
@pytest.mark.parametrize("setting", ["plain", "sharp", "rare", "weighted", "regression"])
def test_group_intervals_cover(rng, setting, size):
    population = simulated(rng, np.zeros(400_000, int), setting)
    report = simulated(rng, np.arange(300).repeat(size), setting)
    for name in REGRESSION if setting == "regression" else CLASSIFICATION:
        truth = 0 if name.endswith("calibration_error") else population.overall(name)
        low, high = report.group_intervals(name).T
        assert_allclose(np.isnan(low + high), np.isnan(report.by_group(name)))
        assert 1 - np.mean((low > truth) | (high < truth)) >= LEAST_COVERAGE, name


@pytest.mark.parametrize("setting", ["plain", "regression"])
def test_gap_intervals_cover_zero(rng, setting):
    reports = [simulated(rng, np.repeat([0, 1, 2], [30, 100, 400]), setting) for _ in range(60)]
    for name in REGRESSION if setting == "regression" else [*CLASSIFICATION, "average_odds"]:
        for compare in ("pairwise", "overall"):
            assert sum(report.interval(name, compare=compare)[0] > 0 for report in reports) <= 6, name


@pytest.mark.parametrize("compare", ["pairwise", "overall"])
def test_gap_intervals_hold_the_gap_and_find_a_real_one(rng, compare):
    columns = draw(rng, 30_000)
    report = fk.assess(**columns)
    for name in [*report.metrics, "average_odds"]:
        low, high = report.interval(name, compare=compare)
        assert 0 <= low <= report.gap(name, compare) <= high < np.inf, name
    for name in ("average_odds", "f1", "observed_over_expected", "true_positives", "log_loss"):
        assert report.interval(name, compare=compare)[0] > 0, name


def test_auc_interval_of_a_large_group_is_delongs(rng):
    y = np.arange(4000) % 2
    scores = (y + rng.normal(size=4000)).round(1)
    wins = (np.sign(scores[y == 1, None] - scores[y == 0]) + 1) / 2
    error = np.sqrt(sum(wins.mean(axis=axis).var(ddof=1) / 2000 for axis in (0, 1)))
    low, high = fk.assess(y, y_score=scores, sensitive_features=0 * y).group_intervals("auc")[0]
    multiple = norm.ppf(0.975)
    assert high == pytest.approx(wins.mean() + multiple * error, abs=1e-12)
    assert 0 < wins.mean() - multiple * error - low < multiple**2 / 2000  # the widening toward a half


def test_frequencies_are_repeated_rows(rng):
    columns, repeats = draw(rng), rng.integers(4, size=600)
    weighted = fk.assess(**columns, sample_weight=repeats)
    repeated = fk.assess(**some(columns, rng.permutation(np.arange(600).repeat(repeats))))
    for name in weighted.metrics:
        found = weighted.group_intervals(name, weights_are="frequencies")
        assert_allclose(found, repeated.group_intervals(name), atol=1e-9, err_msg=name)


@pytest.mark.parametrize(("hits", "n_rows"), [(0, 3), (2, 10), (300, 1000)])
def test_a_resampled_rate_gets_the_exact_interval(hits, n_rows, monkeypatch):
    monkeypatch.setattr("fairkernel.assessment.interval_views._RESAMPLES", 4000)
    decisions = np.arange(n_rows) < hits
    report = fk.assess(np.ones(n_rows), decisions, sensitive_features=np.zeros(n_rows, int))
    found = report.group_intervals(lambda y_true, y_pred: y_pred.mean())[0]
    exact = binomtest(hits, n_rows).proportion_ci()
    assert_allclose(found, exact, atol=0.06 * (exact.high - exact.low))


def test_resampled_scores_are_seeded_whatever_the_order(rng):
    def brier(y_true, y_score):
        return np.mean((y_true - y_score) ** 2)

    columns = draw(rng)
    del columns["control_features"]
    report, shuffled = fk.assess(**columns), fk.assess(**some(columns, rng.permutation(600)))
    assert_allclose(report.group_intervals(brier), shuffled.group_intervals(brier))
    low, high = report.interval(brier)
    assert low <= report.gap("brier") <= high < 0.1
    few = fk.assess([0, 1] * 4, y_score=rng.random(8), sensitive_features=list("aaaabbbb"))
    assert few.interval(metrics.roc_auc_score) == (0, np.inf)
