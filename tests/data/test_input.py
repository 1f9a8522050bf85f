"""The one input layer, through each kind of entry point."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fairkernel as fk
from tests.helpers import CONTAINERS, D8

pytestmark = pytest.mark.filterwarnings("ignore::fairkernel.FairnessWarning")

X, Y, GROUPS = D8[0], D8[1].tolist(), D8[2]
SCORES = [0.9, 0.8, 0.6, 0.3, 0.7, 0.4, 0.2, 0.1]


def fitted(model, y, groups, pos_label=None, features=X, **rows):
    return model.set_params(pos_label=pos_label).fit(features, y, sensitive_features=groups, **rows)


def frontier_errors(y, groups, **options):
    return fk.frontier(None, X, y, sensitive_features=groups, tolerances=[0.1], **options).errors


WEIGHTED = {
    "assess": lambda y, groups, **options: fk.assess(y, y, sensitive_features=groups, **options).by_group(
        "selection_rate"
    ),
    "assess scores": lambda y, groups, **options: fk.assess(
        y, y_score=SCORES, sensitive_features=groups, **options
    ).by_group("log_loss"),
    "assess_many": lambda y, groups, **options: fk.assess_many(
        y, y_score=SCORES, cutoffs=[0.5], sensitive_features=groups, **options
    )[0.5].by_group("accuracy"),
    "moments": lambda y, groups, **options: (
        fk.GroupMoments().update(y, y, sensitive_features=groups, **options).report().by_group("base_rate")
    ),
    "reweigh": lambda y, groups, **options: fk.reweigh(y, sensitive_features=groups, **options),
    "reduction": lambda y, groups, **options: fitted(fk.ExponentiatedGradient(), y, groups, **options).error_,
    "frontier": frontier_errors,
    "postprocessor": lambda y, groups, **options: (
        fitted(fk.FairPostprocessor("precomputed"), y, groups, features=SCORES, **options).error_
    ),
    "influence": lambda y, groups, **options: fitted(fk.InfluenceReweigher(), y, groups, **options).sample_weight_,
}
ENTRY_POINTS = WEIGHTED | {
    "preferential": lambda y, groups, **options: fk.preferential_sample(
        y, SCORES, sensitive_features=groups, **options
    ),
    "uniform": lambda y, groups, **options: fk.uniform_sample(y, sensitive_features=groups, **options),
    "massage": lambda y, groups, **options: (
        fk.massage(y, SCORES, sensitive_features=groups, **options) == options.get("pos_label", 1)
    ),
    "sampler": lambda y, groups, **options: fitted(fk.PreferentialSampler(), y, groups, **options).sample_indices_,
}
every_entry_point = pytest.mark.parametrize("call", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
every_container = pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)


def spelled(no, yes):
    return [yes if label else no for label in Y]


@every_entry_point
@every_container
def test_any_container_gives_the_same_result(call, wrap):
    expected = call(np.array(Y), GROUPS)
    assert_allclose(call(wrap(Y), wrap(GROUPS)), expected)
    assert_allclose(call(wrap(spelled(False, True)), wrap([-5] * 4 + [10**12] * 4)), expected)
    assert_allclose(call(wrap(spelled("no", "yes")), wrap([0.5] * 4 + [1.5] * 4), pos_label="yes"), expected)


@every_container
def test_any_container_holds_weights_and_scores(wrap):
    def mean_scores(scores, weights):
        return fk.assess(y_score=scores, sensitive_features=GROUPS, sample_weight=weights).by_group("mean_score")

    assert_allclose(mean_scores(wrap(SCORES), wrap([1, 2] * 4)), mean_scores(SCORES, [1, 2] * 4))


@every_entry_point
@pytest.mark.parametrize(
    ("no", "yes", "pos_label"),
    [(-1, 1, None), (0.0, 1.0, None), (1, 2, 2), (2, 1, 1), (1, 0, 0), (True, False, False), (1.0, 2.0, 2)],
)
def test_any_two_labels(call, no, yes, pos_label):
    options = {} if pos_label is None else {"pos_label": pos_label}
    assert_allclose(call(np.array(spelled(no, yes)), GROUPS, **options), call(Y, GROUPS))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", "?"])
def test_any_numeric_type(dtype):
    groups = np.repeat([0, 200 if dtype == "u1" else 1], 4).astype(dtype)
    report = fk.assess(np.array(Y, dtype), np.array(Y, dtype), sensitive_features=groups)
    assert report.groups == [groups[0], groups[-1]]
    assert_array_equal(report.by_group("selection_rate"), [0.75, 0.25])


@every_entry_point
@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (spelled("no", "yes"), {}, "Pass pos_label"),
        (np.array(spelled(1, 2)), {}, "Pass pos_label"),
        (spelled("0", "1"), {}, "Pass pos_label"),
        (spelled("no", "yes"), {"pos_label": "Yes"}, "not among"),
        (["yes"] * 8, {"pos_label": "Yes"}, "not among"),
        (["yes", "no", "Yes ", "no"] * 2, {"pos_label": "yes"}, "Spell each class one way"),
        (np.linspace(0, 1, 8), {}, "continuous"),
        (np.array([1, 0, np.nan, 1, 0, 1, 0, 1]), {}, "missing value .* row 2"),
        (Y[:7], {}, "Lengths differ"),
    ],
)
def test_ambiguous_labels_are_refused(call, y, options, message):
    with pytest.raises(ValueError, match=message):
        call(y, GROUPS, **options)


HOLED = ["a", "a", None, "a", "b", None, "b", "b"]


@every_entry_point
@pytest.mark.parametrize(
    "groups",
    [
        HOLED,
        [np.nan if group is None else group for group in HOLED],
        np.array(HOLED),
        np.array([np.nan if group is None else group for group in HOLED]),
        np.array([0, 0, np.nan, 0, 1, np.nan, 1, 1]),
        np.ma.masked_equal([0, 0, 9, 0, 1, 9, 1, 1], 9),
        np.array(["2020", "2020", "NaT", "2020", "2021", "NaT", "2021", "2021"], "M8[D]"),
        pd.Series(HOLED),
        pd.Series([pd.NA if group is None else group for group in HOLED], dtype=object),
        pd.Series(HOLED, dtype="category"),
        pd.Series([0, 0, None, 0, 1, None, 1, 1], dtype="Int64"),
        pd.Series([True, True, None, True, False, None, False, False], dtype="boolean"),
        pd.DataFrame({"late": ["x"] * 7 + [None], "early": HOLED}),
        pl.Series(HOLED),
        pl.Series(HOLED, dtype=pl.Categorical),
        pl.Series([0.0, 0, np.nan, 0, 1, None, 1, 1]),
        pa.array(HOLED),
        pa.array([0.0, 0, np.nan, 0, 1, None, 1, 1]),
    ],
)
def test_a_missing_group_names_its_first_row(call, groups):
    with pytest.raises(ValueError, match=r"sensitive_features has a missing value .* row 2\b"):
        call(Y, groups)


@pytest.mark.parametrize("call", WEIGHTED.values(), ids=WEIGHTED)
@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf, 1e200])
def test_bad_weights_are_refused(call, bad):
    with pytest.raises(ValueError, match="sample_weight"):
        call(Y, GROUPS, sample_weight=[1, 1, bad, 1, 1, 1, 1, 1])


@every_entry_point
def test_shuffled_pandas_indexes_are_refused(call):
    with pytest.raises(ValueError, match="same labels in a different order"):
        call(pd.Series(Y), pd.Series(GROUPS)[::-1])
    assert_allclose(call(pd.Series(Y), pd.Series(GROUPS, range(10, 18))), call(Y, GROUPS))


@every_entry_point
def test_groups_are_required(call):
    with pytest.raises(ValueError, match="sensitive_features is required"):
        call(Y, None)


@pytest.mark.parametrize("groups", ["aabb", {"a", "b"}, iter("aabb"), 3, pl.LazyFrame({"a": [1]})])
def test_what_has_no_rows_is_refused(groups):
    with pytest.raises(TypeError, match="sensitive_features must be"):
        fk.assess(None, [1, 0, 1, 0], sensitive_features=groups)


def test_no_rows():
    with pytest.raises(ValueError, match="no rows"):
        fk.assess([], [], sensitive_features=[])
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        fk.assess([1], [1], sensitive_features=[1], sample_weight=[0])


def groups_of(column, **options):
    return fk.assess(None, np.ones(len(column), int), sensitive_features=column, **options).groups


def test_no_phantom_groups():
    assert groups_of(pd.Categorical(list("ab"), list("zbya"))) == ["a", "b"]
    assert groups_of(pl.Series(list("ba"), dtype=pl.Enum(list("zbya")))) == ["b", "a"]
    assert groups_of(pl.Series(list("zyba"), dtype=pl.Categorical)[2:]) == ["a", "b"]
    assert groups_of(list("abc"), sample_weight=[1, 0, 1]) == ["a", "c"]
    assert groups_of(np.array([0.0, -0.0, 1.0])) == [0, 1]


@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.DataFrame, pd.MultiIndex.from_tuples, lambda rows: pl.DataFrame(rows, orient="row")]
)
def test_columns_with_commas_do_not_merge(wrap):
    assert groups_of(wrap([("a,b", "c"), ("a", "b,c")])) == [("a", "b,c"), ("a,b", "c")]


def test_accented_and_mixed_names():
    assert groups_of(["é", 2, "Zoë", 1.5]) == [1.5, 2, "Zoë", "é"]
    for twins in ([1, "1"], ["\u00e9", "e\u0301"]):
        with pytest.raises(ValueError, match="read the same"):
            groups_of(twins)
    with pytest.warns(fk.FairnessWarning, match="kept apart"):
        assert len(groups_of(["Male", "male "])) == 2


def test_a_rare_large_code_that_the_sample_misses():
    codes = np.zeros(100_000, np.int32)
    codes[[1, 2]] = 5000, -3
    assert groups_of(codes) == [-3, 0, 5000]


def test_limits_are_refused_with_advice(rng):
    for column in (rng.random(5000), rng.random(5000).tolist()):
        with pytest.raises(ValueError, match="group probabilities"):
            groups_of(column)
    ages = rng.uniform(18, 80, 5000)
    for column in (ages, ages.tolist(), np.arange(70_000), np.arange(70_000).astype(str)):
        with pytest.raises(ValueError, match="Bin it"):
            groups_of(column)
    with pytest.raises(ValueError, match="limit of 250,000"):
        groups_of(np.arange(1000), control_features=np.arange(1000))
    with pytest.raises(ValueError, match="limit of 4,096"):
        fk.ExponentiatedGradient().fit(np.ones((5000, 1)), np.arange(5000) % 2, sensitive_features=np.arange(5000))
