"""The bundled Adult census data. ADULT_CREDIT.md has its credit and licence."""

import csv
import gzip
from importlib.resources import files

import numpy as np

from fairkernel.datasets.tabular import Dataset

_NUMERIC = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
_ONE_HOT = ["workclass", "education", "marital_status", "occupation", "relationship", "race", "native_country"]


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
    text = gzip.decompress(files(__package__).joinpath("adult.csv.gz").read_bytes()).decode()
    header, *rows = csv.reader(text.splitlines())
    complete_rows = [row for row in rows if all(row)]
    values = map(np.array, zip(*complete_rows, strict=True))
    columns = dict(zip(header, values, strict=True))
    is_train = columns["split"] == "train"

    numeric = np.column_stack([columns[name].astype(float) for name in _NUMERIC])
    standardised = (numeric - numeric[is_train].mean(0)) / numeric[is_train].std(0)
    parts = [standardised, columns["sex"] == "Male"]
    names = [*_NUMERIC, "sex=Male"]
    for name in _ONE_HOT:
        categories, codes = np.unique(columns[name], return_inverse=True)
        parts.append(codes[:, None] == np.arange(len(categories)))
        names += [f"{name}={category}" for category in categories]

    y = (columns["income"] == ">50K").astype(np.int64)
    data = Dataset(np.column_stack(parts), y, {name: columns[name] for name in ("sex", "race")}, names)
    return data[is_train], data[~is_train]
