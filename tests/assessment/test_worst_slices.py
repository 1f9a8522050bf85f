import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import fisher_exact

import fairkernel as fk
from fairkernel.assessment.metrics import METRICS

N = 6000


def people(seed=0, n=N):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 74, n),
            "region": rng.choice(["north", "south", "east"], n),
            "owner": rng.random(n) < 0.5,
            "debt": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
            "job": np.where(rng.random(n) < 0.1, None, rng.choice(["a", "b", "c", "d"], n)),
            "joined": np.datetime64("2020-01-01") + rng.integers(0, 1000, n).astype("m8[D]"),
        }
    )
    return frame, rng


def search(chances, features, rng, **options):
    errors = rng.random(len(chances)) < chances
    return fk.worst_slices(np.zeros(len(errors), int), errors, features, **options)


def significant(found):
    return [one.conditions for one in found if one.p_value < 0.05]


def planted(frame):
    return np.where((frame.age > 40) & (frame.region == "north") & frame.owner, 0.5, 0.1)


def test_a_planted_slice_is_found_once():
    frame, rng = people()
    found = search(planted(frame), frame, rng)
    assert significant(found) == [("age > 40", "region == 'north'", "owner == True")]
    assert repr(found[0]).startswith("Slice(age > 40 and region == 'north' and owner == True: ")
    assert pickle.loads(pickle.dumps(found)) == found


def test_a_slice_is_found_though_no_part_of_it_shows():
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 2, (N, 6))
    found = search(np.where(bits[:, :3].sum(axis=1) % 2, 0.4, 0.1), bits, rng)
    assert len(significant(found)) == 4
    assert ("x[0] == 1", "x[1] == 1", "x[2] == 1") in significant(found)


def test_a_broad_slice_does_not_hide_a_worse_part():
    frame, rng = people()
    chances = np.where(frame.owner, np.where(frame.job.isna() & (frame.region == "east"), 0.95, 0.4), 0.05)
    expected = [("region == 'east'", "owner == True", "job is missing"), ("owner == True",)]
    assert significant(search(chances, frame, rng)) == expected


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "metric", [name for name, metric in METRICS.items() if metric.hits is not None and "y_score" not in metric.needs]
)
def test_the_figures_are_those_of_the_mask(metric, is_weighted):
    frame, rng = people(n=1500)
    truth, decisions = np.where(rng.random((2, len(frame))) < planted(frame) + 0.3, "yes", "no")
    rows = {"sample_weight": rng.integers(0, 4, len(frame)) / 3 if is_weighted else None, "pos_label": "yes"}
    found = fk.worst_slices(truth, decisions, frame, metric=metric, k=4, **rows)
    assert found
    for one in found:
        inside = one.mask(frame)
        rates = fk.assess(truth, decisions, sensitive_features=inside, **rows).by_group(metric)
        assert one.count == inside.sum() >= 30
        assert (one.value, one.rest_value) == pytest.approx((rates[1], rates[0]))


def test_containers_order_and_threads_change_nothing():
    frame, rng = people()
    errors = rng.random(N) < planted(frame)

    def run(features, rows=slice(None)):
        return fk.worst_slices(np.zeros(N), errors[rows], features)

    expected = run(frame)
    order = rng.permutation(N)
    with fk.thread_limit(1):
        assert run(frame.iloc[order], order) == expected
    lists = {name: column.tolist() for name, column in frame.items()}
    typed = frame.astype({"age": "Int16", "job": "category", "owner": "boolean", "debt": "Float64"})
    zoned = frame.assign(joined=frame.joined.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for features in (pl.from_pandas(frame), pa.table(frame), lists, typed, zoned):
        assert run(features) == expected
        assert all(np.array_equal(one.mask(features), one.mask(frame)) for one in expected)
    assert [one.count for one in run(frame.to_numpy())] == [one.count for one in expected]


def test_missing_numbers_and_dates_are_conditions():
    frame, rng = people()
    found = search(np.where(frame.debt.isna() & (frame.joined > "2021-05-15"), 0.7, 0.1), frame, rng)
    assert found[0].conditions[0] == "debt is missing"
    assert found[0].conditions[1].startswith("joined > 2021-05-")
    new = {"joined": [date(2022, 1, 1), date(2020, 1, 1), None, date(2022, 1, 1)], "debt": [None, None, None, 1]}
    assert found[0].mask(new).tolist() == [True, False, False, False]


def test_a_mask_refuses_other_columns():
    frame, rng = people()
    first = search(planted(frame), frame, rng)[0]
    with pytest.raises(ValueError, match="no column 'age'"):
        first.mask(frame.drop(columns="age"))
    with pytest.raises(ValueError, match="has 5 columns"):
        first.mask(frame.to_numpy()[:, 1:])
    with pytest.raises(TypeError, match="held numbers"):
        first.mask(frame.astype({"age": str}))


def test_many_labels_hide_nothing():
    rng = np.random.default_rng(0)
    n = 70_000
    shops = np.where(np.arange(n) < 60, 999, rng.integers(0, 500, n)).astype(str)
    features = {"id": np.arange(n).astype(str), "shop": shops, "flag": rng.random(n) < 0.5}
    assert significant(search(np.where(shops == "999", 0.8, 0.1), features, rng)) == [("shop == '999'",)]


def test_odd_columns_are_harmless():
    rng = np.random.default_rng(0)
    amounts = np.where(rng.random(N) < 0.9, 0, rng.lognormal(8, size=N))
    wild = rng.choice([-np.inf, np.inf, *range(20)], N)
    features = {"none": [None] * N, "same": np.ones(N), "text": ["a"] * N, "wild": wild, "amount": amounts}
    assert significant(search(np.where(amounts > 0, 0.5, 0.1), features, rng)) == [("amount > 0",)]
    assert search(np.full(N, 0.5), np.ones(N), rng) == []
    assert search(np.zeros(N), features, rng) == []


def test_the_default_direction_is_the_harmful_one():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 8, N)
    decisions = rng.random(N) < np.array([0.1, 0.9] + [0.5] * 6)[groups]

    def labels(**options):
        found = fk.worst_slices(np.ones(N), decisions, {"g": groups.astype(str)}, **options)
        return {conditions[0][-2] for conditions in significant(found)}

    assert labels(metric="true_positive_rate") == labels(metric="false_negative_rate") == {"0"}
    assert labels(metric="true_positive_rate", direction="high") == {"1"}
    assert labels(metric="selection_rate") == {"0", "1"}


def test_coarse_columns_get_fishers_test_times_the_family():
    groups = np.repeat(["a", "b"], 100)
    errors = np.r_[np.arange(100) < 40, np.arange(100) < 15]
    (found,) = fk.worst_slices(np.zeros(200), errors, groups)
    assert found.p_value == pytest.approx(2 * fisher_exact([[40, 60], [15, 85]], "greater").pvalue)
    assert fk.worst_slices(np.zeros(200), groups == "a", groups)[0].p_value < 1e-50


def test_repeating_coarse_data_adds_no_evidence():
    rng = np.random.default_rng(0)
    features = rng.integers(0, 3, (2000, 2)).astype(str)
    errors = rng.random(2000) < np.where(features[:, 0] == "0", 0.3, 0.2)
    once, often = (fk.worst_slices(np.zeros(2000 * n), errors.repeat(n), features.repeat(n, 0))[0] for n in (1, 5))
    assert often.p_value == pytest.approx(once.p_value)


@pytest.mark.parametrize(("copies", "spread"), [(1, 0), (5, 0), (40, 0), (1, 1.5)])
def test_noise_is_not_significant(copies, spread):
    alarms = 0
    for seed in range(20):
        frame, rng = people(seed, 300)
        rows = np.repeat(np.arange(300), copies)
        errors = (rng.random(300) < 0.2)[rows]
        weights = rng.lognormal(0, spread, len(rows))
        found = fk.worst_slices(0 * errors, errors, frame.iloc[rows, :4], sample_weight=weights)
        alarms += bool(significant(found))
    assert alarms <= 1


@pytest.mark.parametrize(("shape", "has_ids"), [((3, 3), False), ((4, 4), False), ((2, 3), True)])
def test_uneven_copies_in_coarse_columns_are_not_significant(shape, has_ids):
    alarms = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows = np.arange(1500).repeat(rng.geometric(0.2, 1500))
        features = rng.integers(0, shape[0], (1500, shape[1]))[rows]
        errors = (rng.random(1500) < 0.2)[rows]
        alarms += bool(significant(fk.worst_slices(0 * errors, errors, features, row_ids=rows if has_ids else None)))
    assert alarms <= 2


def test_the_rows_of_one_id_count_as_one():
    groups = np.repeat(["a", "b"], 300)
    errors = np.r_[np.arange(100) < 40, np.arange(100) < 15].repeat(3)
    ids = pd.Series([f"person {row // 3}" for row in range(600)])
    (found,) = fk.worst_slices(np.zeros(600), errors, groups, row_ids=ids)
    assert found.p_value == pytest.approx(2 * fisher_exact([[40, 60], [15, 85]], "greater").pvalue)
    assert found.count == 300


def test_one_persons_differing_rows_are_not_significant():
    frame, rng = people(n=3000)
    ids = np.arange(3000) // 30
    frame["region"] = frame.region.to_numpy()[ids]
    errors = (rng.random(100) < 0.3)[ids]
    assert significant(fk.worst_slices(0 * errors, errors, frame))
    assert not significant(fk.worst_slices(0 * errors, errors, frame, row_ids=ids))


def test_several_classes():
    frame, rng = people()
    classes = np.array(["low", "mid", "high"])
    truth = rng.integers(3, size=N)
    errors = rng.random(N) < planted(frame)
    truth, decisions = classes[truth], classes[(truth + errors) % 3]
    for metric in ("error_rate", "accuracy"):
        expected = fk.worst_slices(np.zeros(N), errors, frame, metric=metric)
        assert fk.worst_slices(truth, decisions, frame, metric=metric) == expected
    for metric in ("error_rate", "recall"):
        expected = fk.worst_slices(truth == "mid", decisions == "mid", frame, metric=metric)
        assert fk.worst_slices(truth, decisions, frame, metric=metric, pos_label="mid") == expected
    with pytest.raises(ValueError, match=r"3 classes.*pos_label"):
        fk.worst_slices(truth, decisions, frame, metric="recall")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metric": "auc"}, "metric must be one of"),
        ({"direction": "up"}, "direction must be one of"),
        ({"k": 0}, "k must be at least"),
        ({"min_size": 51}, "min_size=51"),
        ({"y_true": None}, "needs y_true"),
        ({"row_ids": np.arange(5)}, "Lengths differ"),
        ({"row_ids": [None] * 100}, "row_ids"),
        ({"features": {}}, "at least one column"),
        ({"features": np.zeros(5)}, "Lengths differ"),
        ({"features": {"a": np.eye(100, 2)}}, "name of its own"),
        ({"weights_are": "counts"}, "weights_are must be one of"),
    ],
)
def test_bad_input_is_refused(change, message):
    arguments = {"y_true": np.zeros(100), "y_pred": np.arange(100) % 2, "features": np.arange(100)}
    with pytest.raises(ValueError, match=message):
        fk.worst_slices(**arguments | change)
