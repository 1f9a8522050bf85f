import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest

import fairkernel as fk

TRIALS = 300
RATES = {
    "no gap, 2 groups": [0.3] * 2,
    "no gap, 12 groups": [0.3] * 12,
    "a gap, 2 groups": [0.2, 0.5],
    "a gap, 6 groups": [0.1, 0.1, 0.2, 0.3, 0.3, 0.3],
    "rare": [0.02] * 4,
}


@pytest.mark.parametrize("rates", RATES.values(), ids=RATES)
@pytest.mark.parametrize("weighting", ["none", "skewed", "tied to the outcome"])
@pytest.mark.parametrize("compare", ["pairwise", "overall"])
@pytest.mark.slow
def test_coverage(rng, rates, weighting, compare):
    rates, shares = np.array(rates), np.linspace(1, 4, len(rates))
    shares /= shares.sum()
    truth = np.ptp(rates) if compare == "pairwise" else abs(rates - shares @ rates).max()
    # Selected rows are sampled a third as often, and weighted up to make that good.
    sampled = rates / (3 - 2 * rates) if weighting == "tied to the outcome" else rates
    mix = shares * (1 - rates) / (1 - sampled)
    covered = 0
    for _ in range(TRIALS):
        groups = rng.choice(len(rates), 1500, p=mix / mix.sum())
        decisions = rng.random(1500) < sampled[groups]
        weights = {"none": None, "skewed": rng.lognormal(size=1500), "tied to the outcome": 0.5 + decisions}[weighting]
        low, high = fk.assess(None, decisions, sensitive_features=groups, sample_weight=weights).interval(
            "demographic_parity", 0.9, compare
        )
        covered += low <= truth + 1e-12 and truth <= high
    assert covered / TRIALS > 0.9 - 3 * np.sqrt(0.09 / TRIALS)


def test_two_large_groups_get_the_textbook_width():
    report = fk.assess(None, [1, 0, 1, 0], sensitive_features=list("aabb"), sample_weight=[500, 500, 1200, 2800])
    half = 1.96 * np.sqrt(0.25 / 1000 + 0.21 / 4000)
    assert_allclose(
        report.interval("demographic_parity", weights_are="frequencies"), [0.2 - half, 0.2 + half], atol=1e-3
    )
    wilson = binomtest(1200, 4000).proportion_ci(method="wilson")
    assert_allclose(report.group_intervals("selection_rate", weights_are="frequencies")[1], wilson)


def test_survey_weights_do_not_count_as_millions_of_rows(rng):
    decisions, groups, weights = rng.integers(2, size=500), rng.integers(2, size=500), rng.integers(10_000, 90_000, 500)
    whole, scaled = (
        fk.assess(None, decisions, sensitive_features=groups, sample_weight=weights / unit) for unit in (1, 7e4)
    )
    assert_allclose(whole.interval("demographic_parity", weights_are="sampling"), scaled.interval("demographic_parity"))
    assert np.ptp(whole.interval("demographic_parity", weights_are="frequencies")) < 0.002


def test_small_cells_are_flagged():
    report = fk.assess([1, 0, 1, 0], [1, 0, 1, 0], sensitive_features=list("aabb"), sample_weight=[40, 40, 5, 90])
    assert report.small_groups("equalized_odds", weights_are="frequencies") == ["b"]
    assert report.small_groups("demographic_parity", weights_are="frequencies") == []
    assert report.small_groups("demographic_parity") == ["a", "b"]
