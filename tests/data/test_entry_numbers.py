"""Lots and folds rest on these numbers, so they are the same in every container and release."""

from datetime import UTC, date, datetime, timedelta
from hashlib import sha256

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fairkernel.data.entry_numbers import as_numbers
from fairkernel.data.hashing import row_hashes


def categories(texts):
    return ["unused", *sorted({text for text in texts if text not in (None, "unused")}, reverse=True)]


def in_two_chunks(texts):
    return pa.chunked_array([pa.array(part, pa.string()).dictionary_encode() for part in (texts[:1], texts[1:])])


TEXT_COLUMNS = {
    "objects": lambda texts: np.array(texts, object),
    "pandas objects": lambda texts: pd.Series(texts, dtype=object),
    "pandas Python text": lambda texts: pd.Series(texts, dtype="string[python]"),
    "pandas Arrow text": lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
    "pandas Arrow type": lambda texts: pd.Series(texts, dtype=pd.ArrowDtype(pa.string())),
    "pandas index": lambda texts: pd.Index(texts, dtype="string[pyarrow]"),
    "pandas categories": lambda texts: pd.Series(pd.Categorical(texts, categories(texts))),
    "bare categories": lambda texts: pd.Categorical(texts, categories(texts)),
    "polars": lambda texts: pl.Series(texts, dtype=pl.String),
    "polars categories": lambda texts: pl.Series(texts, dtype=pl.Categorical),
    "polars enum": lambda texts: pl.Series(texts, dtype=pl.Enum(categories(texts))),
    "arrow": lambda texts: pa.array(texts, pa.string()),
    "arrow slice": lambda texts: pa.array(["before", *texts], pa.large_string())[1:],
    "arrow dictionaries": in_two_chunks,
}


def one_by_one(entries):
    return [as_numbers(np.array([entry, "text"], object))[0] for entry in entries]


@pytest.mark.parametrize("wrap", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
@given(texts=st.lists(st.none() | st.text("ab é", max_size=2), min_size=1, max_size=12))
def test_text_gives_the_same_numbers_in_every_container(wrap, texts):
    assert_array_equal(as_numbers(wrap(texts)), one_by_one(texts))


@pytest.mark.parametrize(
    ("column", "entries"),
    [
        (pd.Series([True, None, False], dtype="boolean"), [1, None, 0]),
        (pl.Series([True, None, False]), [1, None, 0]),
        (pd.Series([2**60 + 1, 2**60, 3], dtype="category"), [2**60 + 1, 2**60, 3]),
        (np.array([2**60 + 1, 2.0**60, None, 10**400], object), [2**60 + 1, 2.0**60, None, 10**400]),
        (np.array(["2021-03-04", "NaT", "1960-01-01"], "M8[D]"), [date(2021, 3, 4), None, date(1960, 1, 1)]),
        (pd.Series([timedelta(2), None, timedelta(-1)]), [timedelta(2), None, timedelta(-1)]),
        (pd.Series([datetime(2021, 3, 4, tzinfo=UTC), None]).dt.tz_convert("Asia/Tokyo"), [date(2021, 3, 4), None]),
        (pd.Series([date(2021, 3, 4), None], dtype=pd.ArrowDtype(pa.date32())), [date(2021, 3, 4), None]),
    ],
)
def test_other_columns_give_the_numbers_of_their_entries(column, entries):
    assert_array_equal(as_numbers(column), one_by_one(entries))


def mixed_frame():
    return pd.DataFrame(
        {
            "job": pd.Categorical(["clerk", None, "cook", "clerk"]),
            "town": ["Ås", "", None, "Ås"],
            "since": pd.to_datetime(["2021-03-04", None, "1960-01-01", "2021-03-04"]),
            "account": [2**60, 2**60 + 1, -5, 0],
            "owns": pd.array([True, None, False, True], "boolean"),
            "amount": [0.1, np.nan, 0.0, -3.0],
        }
    )


def test_a_frame_and_its_array_of_objects_hash_alike():
    assert_array_equal(row_hashes(mixed_frame().to_numpy()), row_hashes(mixed_frame()))


def test_hashes_are_those_that_stored_models_were_released_with():
    assert sha256(row_hashes(mixed_frame()).astype("<u8").tobytes()).hexdigest()[:16] == "bc5ea7aedcf82a9e"
