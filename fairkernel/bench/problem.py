"""Data to compare methods on, and its splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairkernel.assessment.export import typed_column
from fairkernel.bench.judge import Rows
from fairkernel.data.cells import read_cells
from fairkernel.data.columns import is_dask
from fairkernel.data.features import take_rows
from fairkernel.data.splits import held_out_rows
from fairkernel.datasets import load_adult, make_biased
from fairkernel.support.arguments import choice


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"The first argument must be a name, as text; got a {type(name).__name__}.")
    return name


class Problem:
    """Rows with a yes-or-no outcome and groups.

    Parameters
    ----------
    name : str
        What the results call it.
    X : array-like, sparse matrix or frame of shape (n_rows, n_features)
        Methods get their rows in the same kind of container, so a Pipeline can read text columns.
    y : array-like of shape (n_rows,)
        The outcomes. Methods get them as 1 for the positive label and 0 otherwise.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        Each row's group. Methods get one array of labels; several columns give intersections, as "Female / Black".
        One whose `intersectional` or `reference` speaks of the columns gets them as they are given here.
    pos_label : object, optional
        The positive label. Labels other than 0/1, -1/1 and booleans need it. Of more than two, it stands against
        the rest.
    """

    def __init__(self, name: str, X: Any, y: Any, *, sensitive_features: Any, pos_label: Any = None) -> None:
        self.name = checked_name(name)
        if X is None:
            raise TypeError("X must hold the features; got None.")
        if any(map(is_dask, (X, y, sensitive_features))):
            raise TypeError("A Problem holds rows in memory. Call .compute() on Dask collections, or on a sample.")
        self._cells = read_cells(y, sensitive_features, pos_label=pos_label, X=X)
        group_codes, labels = np.divmod(self._cells.codes.astype(np.int64), 2)
        names = typed_column(self._cells.layout.groups)
        self.groups = np.array(names)
        if self.groups.tolist() != names:  # NumPy's text drops trailing NULs, which could merge two groups
            self.groups = np.array(names, object)
        if len(self.groups) < 2:
            raise ValueError("sensitive_features holds one group only, so there is no gap to measure.")
        if labels.min() == labels.max():
            raise ValueError("y holds one class only, so there is nothing to learn.")
        self._rows = Rows(X, labels, self.groups[group_codes], sensitive_features)

    @classmethod
    def adult(cls, sensitive: str | Sequence[str] = "sex") -> "Problem":
        """All 45,222 rows of `datasets.load_adult`, with groups by "sex", by "race" or by a list of both."""
        names = [sensitive] if isinstance(sensitive, str) else list(sensitive)
        train, test = load_adult()
        for name in names:
            choice("sensitive", name, train.sensitive)
        groups = {name: np.r_[train.sensitive[name], test.sensitive[name]] for name in names}
        title = f"Adult by {' and '.join(names)}"
        return cls(title, np.r_[train.X, test.X], np.r_[train.y, test.y], sensitive_features=groups)

    @classmethod
    def generated(
        cls, n_rows: int = 10_000, n_features: int = 10, n_groups: int = 2, *, bias: float = 1.0, random_state: int = 0
    ) -> "Problem":
        """Rows from `datasets.make_biased`, which takes the same arguments."""
        data = make_biased(n_rows, n_features, n_groups, bias=bias, random_state=random_state)
        title = f"generated {n_rows} x {n_features}, {n_groups} groups, bias {bias:g}"
        if random_state:
            title += f", seed {random_state}"
        return cls(title, data.X, data.y, sensitive_features=data.sensitive["group"])

    def split(self, test_share: float, seed: int) -> tuple[Rows, Rows]:
        # The test rows hold that share of each group's positives and negatives, whatever the rows' order.
        is_test = held_out_rows(self._rows.X, self._cells, test_share, seed)
        train, test = self._take(is_test == 0), self._take(is_test)
        for title, rows in (("training", train), ("test", test)):
            if len(np.unique(rows.y)) < 2:
                raise ValueError(
                    f"test_share={test_share:g} leaves {self.name!r} too few {title} rows for both labels."
                )
        return train, test

    def _take(self, mask: Any) -> Rows:
        chosen = np.flatnonzero(mask)
        rows = self._rows
        return Rows(
            take_rows(rows.X, chosen), rows.y[chosen], rows.groups[chosen], take_rows(rows.sensitive_features, chosen)
        )

    def __repr__(self) -> str:
        return f"<Problem {self.name!r}: {len(self._rows.y):,} rows, {len(self.groups)} groups>"
