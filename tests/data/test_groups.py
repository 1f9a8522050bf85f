"""Groups and ids mean the same in any container, spelling and order of named columns."""

import pickle
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fairkernel as fk
from fairkernel.data.columns import MissingValueError
from fairkernel.data.groups import NO_STRATA, Layout, encode_slots
from fairkernel.data.hashing import check_ids, row_hashes

NAMED = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "table": pa.table,
    "batch": pa.RecordBatch.from_pydict,
    "polars struct": lambda columns: pl.DataFrame(columns).to_struct(),
    "frame of a struct": lambda columns: pl.DataFrame(columns).to_struct("both").to_frame(),
    "arrow struct": lambda columns: pa.table(columns).to_struct_array().chunk(0),
    "chunked struct": lambda columns: pa.table(columns).to_struct_array(),
    "pandas struct": lambda columns: pd.Series(pd.arrays.ArrowExtensionArray(pa.table(columns).to_struct_array())),
    "structured": lambda columns: pd.DataFrame(columns).to_records(index=False),
    "multiindex": lambda columns: pd.MultiIndex.from_frame(pd.DataFrame(columns)),
    "named tuples": lambda columns: list(map(namedtuple("Row", columns), *columns.values())),
}
COLUMNS = {"female": [1, 0], "senior": [0, 1]}
SWAPPED = dict(reversed(COLUMNS.items()))
every_named = pytest.mark.parametrize("wrap", NAMED.values(), ids=NAMED)


def layout_of(groups):
    return encode_slots(groups, None, None)[1]


def batch(groups, **options):
    return fk.GroupMoments().update(None, [1, 0], sensitive_features=groups, **options)


@every_named
def test_named_columns_go_by_name(wrap):
    first = pickle.loads(pickle.dumps(batch(COLUMNS)))
    report = (first + batch(wrap(SWAPPED))).report()
    assert report.groups == [(0, 1), (1, 0)]
    assert report.gap("selection_rate") == 1
    assert_array_equal(layout_of(wrap(SWAPPED)).slots_in(layout_of(COLUMNS)), [1, 0])


@every_named
def test_named_control_columns_go_by_name(wrap):
    total = batch(["a", "a"], control_features=COLUMNS) + batch(["b", "b"], control_features=wrap(SWAPPED))
    assert_array_equal(total.report().by_stratum("selection_rate"), [[0, 0], [1, 1]])


@every_named
def test_a_missing_field_names_its_row(wrap):
    with pytest.raises(MissingValueError, match="row 1"):
        layout_of(wrap({"a": ["x", None], "b": [1, 2]}))


def test_other_names_are_refused():
    with pytest.raises(ValueError, match=r"\['female', 'young'\], but had \['female', 'senior'\]"):
        batch(COLUMNS) + batch({"female": [1, 0], "young": [0, 1]})


def test_unnamed_columns_go_by_position_and_adopt_names():
    rows = np.array([[1, 0], [0, 1]])
    for unnamed in (rows, pd.DataFrame(rows)):
        assert (batch(unnamed) + batch(COLUMNS) + batch(SWAPPED)).report().gap("selection_rate") == 1
    assert (batch(pd.DataFrame(rows)) + batch(pd.DataFrame(rows)[[1, 0]])).report().gap("selection_rate") == 1
    assert layout_of(pd.Series([0, 1], name="sex")).group_columns is None


DAYS = [date(2020, 1, 1), date(2021, 6, 1)]
MIDNIGHTS = [datetime(day.year, day.month, day.day) for day in DAYS]
ZONED = [time.replace(tzinfo=UTC).astimezone(ZoneInfo("Asia/Tokyo")) for time in MIDNIGHTS]
SPANS = [timedelta(days=1), timedelta(days=2, seconds=3)]
NANOSECONDS = np.array([1, 2], "M8[ns]")
DECIMALS = [Decimal("0.10"), Decimal("2.00")]


def containers(values):
    return [values, pd.Series(values), pd.Series(values, dtype="category"), pl.Series(values), pa.array(values)]


SPELLINGS = {
    "dates": [
        *containers(DAYS),
        *containers(MIDNIGHTS),
        *containers(ZONED),
        *(np.array(DAYS, f"M8[{unit}]") for unit in ("M", "D", "s", "ns")),
        list(np.array(DAYS, "M8[ns]")),
        pl.Series(MIDNIGHTS).dt.cast_time_unit("ns"),
    ],
    "durations": [*containers(SPANS), np.array(SPANS, "m8[s]"), np.array(SPANS, "m8[ns]")],
    "nanoseconds": [
        NANOSECONDS,
        pd.Series(NANOSECONDS),
        pa.array(NANOSECONDS),
        pl.Series(NANOSECONDS).dt.replace_time_zone("UTC"),
    ],
    "decimals": [[0.1, 2.0], *containers(DECIMALS)],
}


@pytest.mark.parametrize("columns", SPELLINGS.values(), ids=SPELLINGS)
def test_equal_values_are_one_group(columns):
    for first in columns:
        stored = Layout(NO_STRATA, list(first) if isinstance(first, list | np.ndarray) else layout_of(first).groups)
        for second in columns:
            assert_array_equal(layout_of(second).slots_in(stored), [0, 1])
    total = sum(batch({"when": column, "other": ["a", "a"]}) for column in columns)
    assert_array_equal(total.report().by_group("selection_rate"), [1, 0])


@pytest.mark.parametrize("kind", ["dates", "durations", "decimals"])
def test_equal_values_hash_alike(kind):
    for column in SPELLINGS[kind]:
        assert_array_equal(row_hashes(column), row_hashes(SPELLINGS[kind][0]))


def test_decimals_hash_as_the_equal_numbers():
    assert_array_equal(row_hashes([Decimal(2**60), Decimal(2**60 + 1)]), row_hashes([2**60, 2**60 + 1]))
    for frame in (pd.DataFrame, pl.DataFrame, pa.table):
        assert_array_equal(row_hashes(frame({"a": DECIMALS, "b": [1, 2]})), row_hashes([[0.1, 1], [2, 2]]))


@pytest.mark.parametrize(
    "ids",
    [
        ["a", None],
        ["a", np.nan],
        [1, pd.NA],
        [Decimal(1), Decimal("NaN")],
        [(1, 2), (1, None)],
        np.array([1, np.nan]),
        np.array(["a", np.nan]),
        np.array(["2020", "NaT"], "M8[D]"),
        np.ma.masked_equal([1, 2], 2),
        pd.Series([1, None], dtype="Int64"),
        pd.Series(["a", None], dtype="category"),
        pd.Index(["a", None]),
        pd.MultiIndex.from_tuples([(1, "a"), (1, None)]),
        pl.Series([1, None]),
        pl.DataFrame({"a": [1, 2], "b": ["x", None]}),
        pa.array(["a", None]).dictionary_encode(),
    ],
)
def test_missing_ids_are_refused(ids):
    with pytest.raises(MissingValueError, match=r"row_ids .* row 1"):
        check_ids(ids)
    check_ids(ids[:1])


@pytest.mark.parametrize("n_columns", [2, 3, 6])
@pytest.mark.parametrize("digits", [1, 2, 3, 12])
def test_group_probabilities_are_refused(rng, n_columns, digits):
    shares = rng.dirichlet(np.ones(n_columns), 5000).round(digits)
    beside_a_group = pd.DataFrame(shares).assign(sex=rng.integers(2, size=5000))
    for groups in (shares, shares.astype(np.float32), (100 * shares).round().astype(int), beside_a_group):
        with pytest.raises(ValueError, match="group probabilities"):
            layout_of(groups)


def test_one_column_of_probabilities_is_refused(rng):
    shares = rng.random(2000).round(2)
    with pytest.raises(ValueError, match="group probabilities"):
        fk.assess(None, shares > 0.5, sensitive_features=shares)
    with pytest.raises(ValueError, match="group probabilities"):
        sum(batch(pair) for pair in shares.reshape(-1, 2))
    encode_slots(shares > 0.5, shares, None)


def test_indicators_and_bins_are_groups():
    assert len(layout_of(np.eye(6)).groups) == 6
    assert len(layout_of(np.linspace(0, 1, 21)).groups) == 21
    assert len(layout_of({"age": [60, 40], "hours": [40, 60]}).groups) == 2


def test_the_limit_for_floats_holds_for_intersections(rng):
    with pytest.raises(ValueError, match="more than 1,000 distinct"):
        layout_of(rng.integers(50, size=(5000, 2)) + 0.5)
