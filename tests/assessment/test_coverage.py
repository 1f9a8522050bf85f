"""Intervals cover at any group size, and do not guess what whole weights mean."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fairkernel as fk
from fairkernel.fairness import gaps
from fairkernel.fairness.estimates import Rates, skewed_mean_bounds
from fairkernel.fairness.uncertainty import gap_interval

TRUE_RATES = np.array([0.002, 0.01, 0.03, *np.linspace(0.05, 0.95, 19), 0.99])


@pytest.mark.parametrize("sizes", [(1, 1), (1, 100), (3, 100), (8, 60), (5, 5), (20, 30)], ids=str)
@pytest.mark.parametrize("compare", ["pairwise", "overall"])
def test_two_groups_are_covered_exactly(sizes, compare):
    sizes = np.array(sizes)
    shares = sizes / sizes.sum()
    counts = [np.arange(size + 1) for size in sizes]
    ends = [
        gap_interval(hits / sizes, sizes, shares, np.zeros(2, int), compare, 0.95)
        for hits in itertools.product(*counts)
    ]
    low, high = np.array(ends).T
    chances = [stats.binom.pmf(hits, hits[-1], TRUE_RATES[:, None]) for hits in counts]
    for first, second in itertools.product(range(len(TRUE_RATES)), repeat=2):
        truth = abs(TRUE_RATES[first] - TRUE_RATES[second]) * (1 if compare == "pairwise" else shares.max())
        covered = (low <= truth) & (truth <= high)
        assert np.outer(chances[0][first], chances[1][second]).ravel() @ covered >= 0.95


@pytest.mark.parametrize("size", [3, 8])
def test_a_tiny_group_beside_a_large_one(size):
    decisions = np.repeat([0, 0, 1], [3, 500, 500])
    report = fk.assess(None, decisions, sensitive_features=np.arange(1003) < 3)
    assert report.interval("demographic_parity")[0] == 0
    sizes = np.array([size, 1000])
    for rate in (0.05, 0.5):
        likely = np.arange(*stats.binom.interval(0.9999, 1000, rate))
        covered = sum(
            stats.binom.pmf(hits, sizes, rate).prod()
            for hits in itertools.product(range(size + 1), likely)
            if gap_interval(hits / sizes, sizes, sizes / sizes.sum(), np.zeros(2, int), "pairwise", 0.95)[0] == 0
        )
        assert covered >= 0.95


@pytest.mark.parametrize("compare", ["pairwise", "overall"])
@pytest.mark.parametrize("rate", [0.02, 0.5])
@pytest.mark.parametrize("sizes", [[1000, *range(1, 31)], [2000, *[1] * 200], [300] * 6], ids=["mixed", "ones", "even"])
@pytest.mark.parametrize("n_strata", [1, 4])
def test_many_groups_rarely_exclude_a_true_zero(rng, compare, rate, sizes, n_strata):
    events = np.repeat(np.arange(n_strata), len(sizes))
    shares = np.tile(sizes, n_strata) / sum(sizes)
    sizes = np.tile(sizes, n_strata)
    lows = [
        gap_interval(rng.binomial(sizes, rate) / sizes, sizes, shares, events, compare, 0.95)[0] for _ in range(150)
    ]
    assert np.count_nonzero(lows) <= stats.binom.ppf(0.99, 150, 0.05)


def test_the_overall_gap_allows_for_noise_in_the_shares():
    decisions = np.repeat([0, 1], [300, 700])
    low, _ = fk.assess(None, decisions, sensitive_features=decisions).interval("selection_rate", compare="overall")
    assert_allclose(low, 0.7 - 1.96 * np.sqrt(0.21 / 1000), atol=0.003)


@pytest.mark.parametrize("count", [3, 10, 100])
def test_the_multiple_is_tukeys(count):
    expected = stats.studentized_range.ppf(0.95**0.5, count, np.inf) / np.sqrt(2)
    assert_allclose(gaps.critical_multiple(np.repeat([0, 1], count), "pairwise", 0.95), expected, rtol=1e-5)


@pytest.mark.parametrize("ratio", [1.0, 0.8])
def test_dropping_contenders_changes_nothing(rng, monkeypatch, ratio):
    for _ in range(30):
        sizes = rng.choice([1, 5, 300, 5000], 150, p=[0.01, 0.02, 0.47, 0.5])
        rates = rng.binomial(sizes, rng.uniform(0.3, 0.6, 150)) / sizes
        arguments = (rates, sizes, np.ones(150), np.repeat([0, 1, 2], [40, 40, 70]), "pairwise", 0.95)
        found = gap_interval(*arguments, ratio=ratio)
        with monkeypatch.context() as patch:
            patch.setattr(gaps, "_MOST_PAIRED", 1000)
            assert found == gap_interval(*arguments, ratio=ratio)


def test_group_intervals_cover_exactly():
    truths = np.linspace(0.001, 0.999, 999)[:, None]
    for size in range(1, 31):
        hits = np.arange(size + 1)
        low, high = Rates(hits / size, np.full(size + 1, size)).intervals(0.95)
        assert (stats.binom.pmf(hits, size, truths) * ((low <= truths) & (truths <= high))).sum(axis=1).min() >= 0.95


SCORES = {
    "normal": lambda rng, n: rng.normal(600, 50, n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "mostly equal": lambda rng, n: 2 + 8 * (rng.random(n) < 0.1),
}


@pytest.mark.parametrize("draw", SCORES.values(), ids=SCORES)
@pytest.mark.parametrize("sizes", [[1, 500], [3, 500], [10, 500], [30, 500], [3, 3], [500, *range(1, 31)]], ids=len)
def test_mean_scores_rarely_exclude_a_true_zero(rng, draw, sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    reports = [fk.assess(y_score=draw(rng, len(groups)), sensitive_features=groups) for _ in range(100)]
    for compare in ("pairwise", "overall"):
        assert sum(report.interval("mean_score", compare=compare)[0] > 0 for report in reports) <= 10


@pytest.mark.parametrize("size", [1, 3])
def test_equal_scores_do_not_look_precise(rng, size):
    scores = np.append(np.full(size, 600), rng.normal(600, 50, 1000))
    report = fk.assess(y_score=scores, sensitive_features=np.arange(len(scores)) >= size)
    assert np.ptp(report.group_intervals("mean_score")[0]) > 2 * 1.96 * 50 / np.sqrt(size)


@pytest.mark.parametrize("size", [10, 30, 100, 1000])
@pytest.mark.parametrize(
    "losses", [stats.chi2(1), stats.lognorm(1), stats.lognorm(1.5)], ids=["chi2", "log1", "log1.5"]
)
@pytest.mark.parametrize("n_groups", [1, 4])
def test_skewed_means_are_covered(rng, size, losses, n_groups):
    rows = losses.rvs((500, n_groups, size), random_state=rng)
    samples = [(each.mean(axis=1), each.var(axis=1), np.full(n_groups, size)) for each in rows]
    upper = np.array([skewed_mean_bounds(*sample, 0.9, two_sided=False).high for sample in samples])
    low, high = np.stack([skewed_mean_bounds(*sample, 0.95) for sample in samples], axis=1)
    assert (losses.mean() <= upper).all(axis=1).mean() >= 0.88
    assert ((low <= losses.mean()) & (losses.mean() <= high)).all(axis=1).mean() >= 0.935


@pytest.mark.parametrize("weights", [[2, 2, 2, 2], [1, 0, 1, 18], [1e6, 2e6, 3e6, 4e6]])
def test_whole_weights_are_not_taken_for_counts(weights):
    rows = {"y_pred": [1, 0, 1, 0], "sensitive_features": list("aabb"), "sample_weight": weights}
    for report in (fk.assess(None, **rows), fk.GroupMoments().update(**rows).report()):
        for method in (report.interval, report.group_intervals):
            with pytest.warns(fk.FairnessWarning, match="weights_are"):
                unsaid = method("selection_rate")
            assert np.array_equal(unsaid, method("selection_rate", weights_are="sampling"))
        assert report.small_groups("selection_rate") == ["a", "b"]
        assert 'weights_are="frequencies"' in repr(report)
        assert report.to_dict()
        assert len(report.to_frame()) == 2


def test_weights_of_zero_and_one_select_rows():
    weighted = fk.assess(None, [1, 0, 1, 0, 1], sensitive_features=list("aabbb"), sample_weight=[1, 1, 1, 1, 0])
    plain = fk.assess(None, [1, 0, 1, 0], sensitive_features=list("aabb"))
    assert weighted.interval("selection_rate") == plain.interval("selection_rate")


@pytest.mark.parametrize("sizes", [(5, 500), (500, 500)])
def test_whole_survey_weights_cover(rng, sizes):
    groups = np.repeat([0, 1], sizes)
    covered = 0
    for _ in range(300):
        decisions = rng.random(len(groups)) < 0.3 + 0.1 * groups
        report = fk.assess(None, decisions, sensitive_features=groups, sample_weight=rng.geometric(1 / 18, len(groups)))
        low, high = report.interval("selection_rate", weights_are="sampling")
        covered += low <= 0.1 <= high
    assert covered >= stats.binom.ppf(0.01, 300, 0.95)
