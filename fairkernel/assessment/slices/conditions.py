"""One condition on one column: its text, and the rows that meet it."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.slices.columns import Line, read_column, read_labels, read_line
from fairkernel.data.values import match_key, match_keys

DAY = 86_400_000_000  # microseconds
_EXACT_INTEGERS = 2**53  # from here on, a float's digits are not all its own


class Condition(NamedTuple):
    kind: str  # "missing", "labels", or the kind of a `Line`
    equals: Any = None
    above: float | None = None
    up_to: float | None = None

    def text(self, name: str) -> str:
        if self.kind == "missing":
            return f"{name} is missing"
        if self.equals is not None:
            return f"{name} == {self._show(self.equals)}"
        if self.up_to is None:
            return f"{name} > {self._show(self.above)}"
        upper = f"{name} <= {self._show(self.up_to)}"
        return upper if self.above is None else f"{self._show(self.above)} < {upper}"

    def _show(self, value: Any) -> str:
        if self.kind == "labels":
            return repr(value) if isinstance(value, str) else str(value)
        if self.kind == "booleans":
            return str(bool(value))
        if self.kind == "dates":
            moment = np.datetime64(int(value), "us")
            return str(np.datetime_as_string(moment, "auto"))
        if self.kind == "durations":
            return str(timedelta(microseconds=value)).removesuffix(", 0:00:00")
        return str(int(value)) if abs(value) < _EXACT_INTEGERS and value % 1 == 0 else repr(value)

    def mask(self, column: Any, name: str) -> Array:
        if self.kind == "missing":
            read = read_column(column)
            return np.asarray(np.isnan(read.values) if isinstance(read, Line) else read.codes < 0)
        if self.kind == "labels":
            return self._has_label(column, name)
        line = read_line(column)
        if line is None or not (_are_alike(line.kind, self.kind) or np.isnan(line.values).all()):
            raise TypeError(f"The column {name} held {self.kind} when the slice was found, but does not now.")
        if self.equals is not None:
            return np.asarray(line.values == self.equals)
        inside = np.ones(len(line.values), bool)
        if self.above is not None:
            inside &= line.values > self.above
        if self.up_to is not None:
            inside &= line.values <= self.up_to
        return inside

    def _has_label(self, column: Any, name: str) -> Array:
        codes, labels = read_labels(column)
        wanted = match_key(self.equals)
        matches = [key == wanted for key in match_keys(labels)]
        if not any(matches) and str(self.equals) in map(str, labels):
            raise TypeError(f"The column {name} held {self.equals!r} when the slice was found, but in another type.")
        return np.asarray(np.array([*matches, False])[codes])


def _are_alike(first: str, second: str) -> bool:
    return first == second or {first, second} == {"booleans", "numbers"}
