"""Reports give exact figures, in the groups' own order, in forms that other tools take."""

import enum
import json
from datetime import date
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fairkernel as fk

LEVELS = ["low", "mid", "high"]
Level = enum.Enum("Level", LEVELS)
ORDERED = {
    "pandas": lambda values: pd.Series(pd.Categorical(values, LEVELS, ordered=True)),
    "cut": lambda values: pd.cut(list(map(LEVELS.index, values)), [-1, 0, 1, 2], labels=LEVELS),
    "polars": lambda values: pl.Series(values, dtype=pl.Enum(LEVELS)),
    "arrow": lambda values: pa.DictionaryArray.from_arrays(list(map(LEVELS.index, values)), LEVELS, ordered=True),
    "enum": lambda values: [Level[value] for value in values],
}


def names(labels):
    return [getattr(label, "name", label) for label in labels]


@pytest.mark.parametrize("wrap", ORDERED.values(), ids=ORDERED)
def test_ordered_categories_keep_their_order(wrap):
    column = wrap(["high", "low", "mid"] * 2)
    y = [1, 1, 1, 0, 0, 0]
    report = fk.assess(y, y_score=[0.9, 0.1, 0.5, 0.5, 0.5, 0.5], sensitive_features=column)
    assert names(report.groups) == LEVELS
    assert_allclose(report.by_group("mean_score"), [0.3, 0.5, 0.7])
    assert_allclose(report.by_group("auc"), [0, 0.5, 1])
    assert names(fk.assess(y, sensitive_features=column).groups) == LEVELS
    assert names(fk.assess(y, sensitive_features=y, control_features=column).strata) == LEVELS
    assert names(fk.assess_many(y, {"a": y}, sensitive_features=column)["a"].groups) == LEVELS

    moments = fk.GroupMoments().update([1], sensitive_features={"sex": ["f"], "level": wrap(["high"])})
    moments.update([0, 0, 0], sensitive_features={"level": wrap(["mid", "low", "low"]), "sex": ["f", "m", "f"]})
    report = moments.report()
    assert list(map(names, report.groups)) == [["f", "low"], ["f", "mid"], ["f", "high"], ["m", "low"]]
    assert_array_equal(report.by_group("base_rate"), [0, 0, 1, 0])


def test_batches_may_declare_parts_of_an_order():
    moments = fk.GroupMoments()
    for part in (["mid", "high"], ["low", "mid"]):
        moments.update([0, 1], sensitive_features=pd.Categorical(part, part, ordered=True))
    assert moments.report().groups == LEVELS


@pytest.mark.parametrize(
    "groups",
    [
        pd.cut([1, 5], 2),
        pd.period_range("2020", periods=2, freq="M"),
        pd.date_range("2020", periods=2, tz="Europe/Paris"),
        pd.to_timedelta([1, 2], "D"),
        np.array(["2020", "2021"], "M8[D]"),
        np.array([1, 2], "M8[ns]"),
        [Level.low, Level.mid],
        [Decimal("1.5"), Decimal(2)],
        [b"a", b"b"],
        [2**70, 1],
        [True, "true"],
        [("a / b", "c"), ("a", "b / c")],
        {"day": [date(2020, 1, 1)] * 2, "level": [Level.low, Level.mid]},
    ],
)
@pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")
def test_any_groups_can_be_exported(groups):
    report = fk.assess(None, [0, 1], sensitive_features=groups)
    for backend in ("pandas", "polars", "pyarrow"):
        assert len(report.to_frame(backend=backend)["group"].unique()) == 2
    assert len(json.loads(json.dumps(report.to_dict()))["selection_rate"]["by_group"]) == 2
    rates = report.to_dict()["selection_rate"]
    assert rates["by_group"][rates["highest"]] == 1
    assert repr(report)


@pytest.mark.parametrize("weight", [None, 3, 0.1, 1 / 3, 1e-7])
@pytest.mark.parametrize("repeats", [1, 20_000])
def test_gaps_and_ratios_carry_no_dust(weight, repeats):
    decisions = np.tile(np.repeat([1, 0, 1, 0], [12, 8, 15, 5]), repeats)
    weights = None if weight is None else np.full(len(decisions), weight)
    groups = np.tile(np.repeat([0, 1], 20), repeats)
    report = fk.assess(None, decisions, sensitive_features=groups, sample_weight=weights)
    summary = report.to_dict()["selection_rate"]
    assert report.ratio("demographic_parity") == summary["ratio"] == 0.8
    assert report.gap("demographic_parity") == summary["gap"] == report.extremes("selection_rate").gap == 0.15
    assert report.decompose()[:3] == (0.15, 0, 0.15)
    assert report.gap("selection_rate", "overall") == 0.075
    assert report.ratio("selection_rate", "overall") == 8 / 9


def test_any_counts_give_the_nearest_float(rng):
    for counts in rng.integers(1, 10**6, (200, 4)).tolist():
        report = fk.assess(None, [1, 0, 1, 0], sensitive_features=[0, 0, 1, 1], sample_weight=counts)
        low, high = sorted(Fraction(hits, hits + misses) for hits, misses in (counts[:2], counts[2:]))
        assert report.gap("selection_rate") == float(high - low)
        assert report.ratio("selection_rate") == float(low / high)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("wrap", [np.asarray, pd.Series, pa.array, list])
def test_narrow_scores_compare_as_in_numpy(dtype, wrap):
    wide = np.arange(21) / 20
    scores = wide.astype(dtype)
    rows = {"sensitive_features": np.arange(21)}
    many = fk.assess_many(y_score=wrap(scores), cutoffs=[*wide, 1e300], **rows)
    for cutoff in wide.tolist():
        for report in (many[cutoff], fk.assess(y_score=wrap(scores), cutoff=cutoff, **rows)):
            assert_array_equal(report.by_group("selection_rate"), scores > cutoff)
    found, expected = (
        fk.assess(wide > 0.4, y_score=each, **rows).calibration(strategy="uniform") for each in (wrap(scores), wide)
    )
    for key in expected:
        assert_allclose(found[key], expected[key], atol=1e-3)


def test_intervals_for_deciles(rng):
    deciles = rng.integers(1, 11, 2000) + np.repeat([0, 1], 1000)
    rows = {"y_true": rng.integers(2, size=2000), "y_score": deciles, "sensitive_features": np.repeat([0, 1], 1000)}
    for report in (fk.assess(**rows), fk.GroupMoments().update(**rows).report()):
        expected = stats.ttest_1samp(deciles[:1000], 0).confidence_interval()
        assert_allclose(report.group_intervals("mean_score")[0], expected)
        welch = stats.ttest_ind(deciles[1000:], deciles[:1000], equal_var=False).confidence_interval()
        assert_allclose(report.interval("mean_score"), welch, atol=0.03)
        assert_allclose(report.interval("mean_score_parity", compare="overall"), np.array(welch) / 2, atol=0.02)


def test_intervals_for_scores_without_spread():
    report = fk.assess(y_score=[5, 5, 5, 7], sensitive_features=[0, 0, 0, 1])
    low, high = report.group_intervals("mean_score").T
    assert (low < high).all()
    assert report.interval("mean_score")[0] == 0
    low, high = fk.assess(y_score=[5, 5], sensitive_features=[0, 1]).interval("mean_score")
    assert low == 0
    assert high > 5


def test_regression_without_outcomes():
    report = fk.assess(None, [1.0, 3.0, 5.0], sensitive_features=list("aab"), task="regression")
    assert report.metrics == ["count", "mean_prediction"]
    assert_array_equal(report.by_group("mean_prediction"), [2, 5])
    with pytest.raises(ValueError, match="mean_error needs y_true"):
        report.gap("mean_error")
