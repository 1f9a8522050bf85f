"""A slice that the search found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.slices.columns import read_features
from fairkernel.assessment.slices.conditions import Condition
from fairkernel.data.columns import check_rows
from fairkernel.data.group_columns import Names
from fairkernel.support.stored import State, Stored


def column_title(names: Names, position: int) -> str:
    name = position if names is None else names[position]
    return name if isinstance(name, str) else f"x[{name}]"


@dataclass(frozen=True, repr=False)
class Slice(Stored):
    """The rows that meet a few conditions, as `worst_slices` returns them.

    Attributes
    ----------
    conditions : tuple of str
        Such as `("age > 40", "region == 'north'")`. Columns without names are `x[0]`, `x[1]` and so on.
    count : int
        The rows that meet them all, whatever their label. A row counts once, unless the weights are frequencies.
    metric : str
        The name of the rate.
    value, rest_value : float
        The rate in those rows, and in all the others.
    p_value : float
        For the difference between the two, allowing for every slice that could have been found.
    max_conditions : int or None
        How deep the search went: less than was asked for if that was too large. None if stored before this was kept.
    """

    __module__ = "fairkernel"

    conditions: tuple[str, ...]
    count: int
    metric: str
    value: float
    rest_value: float
    p_value: float
    _tests: tuple[tuple[int, tuple[Any, ...]], ...]  # a column's position, and a `Condition` as plain data
    _names: Names
    _n_columns: int
    max_conditions: int | None = None

    def _migrate(self, state: State, version: int) -> State:
        return {"max_conditions": None, **state} if version < 3 else state

    def mask(self, features: Any) -> Array:
        """Which rows are in the slice.

        Parameters
        ----------
        features : frame, dict or array of shape (n_rows, n_columns)
            Any rows. Columns are matched by name if both they and those searched have names, and else by position.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
            True where every condition holds.
        """
        columns, names = read_features(features)
        inside = np.ones(check_rows(features=features), bool)
        for position, condition in self._tests:
            column = columns[self._locate(position, names, len(columns))]
            inside &= Condition(*condition).mask(column, column_title(self._names, position))
        return inside

    def _locate(self, position: int, names: Names, n_columns: int) -> int:
        if names is not None and self._names is not None:
            if self._names[position] not in names:
                raise ValueError(f"features has no column {self._names[position]!r}, which the slice needs.")
            return names.index(self._names[position])
        if n_columns != self._n_columns:
            raise ValueError(f"features has {n_columns} columns, but the slice was found among {self._n_columns}.")
        return position

    def __repr__(self) -> str:
        p_value = "p < 1e-99" if self.p_value < 1e-99 else f"p = {self.p_value:.2g}"
        return (
            f"Slice({' and '.join(self.conditions)}: {self.count:,} rows, "
            f"{self.metric} {self.value:.3f} against {self.rest_value:.3f}, {p_value})"
        )
