"""The bundled Adult census data. ADULT_CREDIT.md has its credit and licence."""

import gzip
from collections import defaultdict
from importlib.resources import files
from itertools import count
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.datasets.tabular import Dataset

_NUMERIC = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
_ONE_HOT = ["workclass", "education", "marital_status", "occupation", "relationship", "race", "native_country"]
_UNUSED = "fnlwgt"  # the census's sampling weight


class _Column(NamedTuple):
    categories: Array  # (n_categories,) sorted text
    codes: Array  # (n_rows,) places among them

    def values(self, dtype: type = str) -> Array:
        return self.categories.astype(dtype)[self.codes]


def _read_complete_rows() -> dict[str, _Column]:
    """Each word becomes a number as it is read, since arrays of text are slow to make and to sort."""
    text = gzip.decompress(files(__package__).joinpath("adult.csv.gz").read_bytes()).decode()
    header, *lines = text.splitlines()
    complete = [line for line in lines if ",," not in line]  # the first and last fields are never missing
    numbers: dict[str, int] = defaultdict(count().__next__)
    table = np.loadtxt(complete, np.int32, delimiter=",", converters=numbers.__getitem__, encoding=None)
    words = list(numbers)

    def categorise(column: Array) -> _Column:
        present = sorted(np.flatnonzero(np.bincount(column)), key=words.__getitem__)
        places = np.zeros(len(words), np.intp)
        places[present] = np.arange(len(present))
        return _Column(np.array([words[number] for number in present]), places[column])

    columns = zip(header.split(","), table.T, strict=True)
    return {name: categorise(column) for name, column in columns if name != _UNUSED}


def load_adult() -> tuple[Dataset, Dataset]:
    """Load the Adult census data, without the rows that have missing values.

    `X` has 102 columns: five numeric ones standardised on the training rows, `sex` as 0/1, and the other
    categories one-hot. `y` is 1 for an income above 50K. `sensitive` holds `sex` and `race`.

    Credit: Becker and Kohavi (1996), UCI Machine Learning Repository, doi:10.24432/C5XW20, CC BY 4.0.

    Returns
    -------
    tuple of Dataset
        The training rows (30,162) and the test rows (15,060).
    """
    columns = _read_complete_rows()
    is_train = columns["split"].values() == "train"
    sensitive = {name: columns[name].values() for name in ("sex", "race")}
    y = (columns["income"].values() == ">50K").astype(np.int64)

    numeric = np.column_stack([columns[name].values(float) for name in _NUMERIC])
    standardised = (numeric - numeric[is_train].mean(0)) / numeric[is_train].std(0)
    indicators = [sensitive["sex"] == "Male"]
    names = [*_NUMERIC, "sex=Male"]
    for name in _ONE_HOT:
        categories, codes = columns[name]
        indicators.append(codes[:, None] == np.arange(len(categories)))
        names += [f"{name}={category}" for category in categories]

    data = Dataset(np.hstack([standardised, np.column_stack(indicators)]), y, sensitive, names)
    return data[is_train], data[~is_train]
