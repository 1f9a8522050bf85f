"""The settings `limits` and `group_limits`: a range for each named rate."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fairkernel.fairness.class_rates import OF_ALL_CLASSES, of_all_classes, of_class
from fairkernel.fairness.criteria import LINEAR_RATES, Rate
from fairkernel.fairness.limits import Bound
from fairkernel.fairness.rates import RateSet
from fairkernel.lp.highs import InfeasibleError
from fairkernel.support.arguments import number


class Range(NamedTuple):
    """None is an open end."""

    kind: Rate
    low: float | None
    high: float | None
    wording: str

    def on(self, rates: RateSet, *, is_overall: bool) -> Bound:
        if not len(rates):
            raise ValueError(f"{self.wording} cannot be measured: there are no {self.kind.rows} to measure it on.")
        return Bound(rates, self.low, self.high, is_overall, wording=self.wording)


def read_ranges(setting: str, value: Any, classes: Sequence[Any] | None = None) -> list[Range]:
    """`value` is what the user gave for the parameter that is called `setting`. `classes` is None for yes or no."""
    if value is None:
        return []
    if not isinstance(value, Mapping):
        raise TypeError(f'{setting} must be a dict such as {{"selection_rate": (0.2, 0.3)}}; got {value!r}.')
    ranges = []
    for name, ends in value.items():
        if name not in LINEAR_RATES:
            raise ValueError(
                f"{setting} takes the rates that are linear in the decisions: {', '.join(map(repr, LINEAR_RATES))}; "
                f"got {name!r}."
            )
        title = f"{setting}[{name!r}]"
        kind = LINEAR_RATES[name]
        ranges += [_read_range(title, kind, ends)] if classes is None else _class_ranges(title, kind, ends, classes)
    return ranges


def _class_ranges(title: str, kind: Rate, by_class: Any, classes: Sequence[Any]) -> list[Range]:
    if kind in OF_ALL_CLASSES:
        return [_read_range(title, of_all_classes(kind, len(classes)), by_class)]
    if not isinstance(by_class, Mapping):
        raise TypeError(
            f"With several classes, {title} must say which it limits, as in {{{classes[-1]!r}: (0.2, 0.3)}}; "
            f"got {by_class!r}."
        )
    if unknown := [label for label in by_class if label not in classes]:
        raise ValueError(f"{title} names {unknown[0]!r}, which is not among the classes, {list(classes)}.")
    return [
        _read_range(f"{title}[{label!r}]", of_class(kind, classes, classes.index(label)), ends)
        for label, ends in by_class.items()
    ]


def _read_range(title: str, kind: Rate, ends: Any) -> Range:
    if not isinstance(ends, tuple | list | np.ndarray) or np.shape(np.array(ends, object)) != (2,):
        raise TypeError(f"{title} must be a pair (low, high), with None for an open end; got {ends!r}.")
    low, high = (None if end is None else number(f"Each end of {title}", end, 0, 1) for end in ends)
    wording = f"{title}={(low, high)}"
    if low is not None and high is not None and low > high:
        raise InfeasibleError(f"No classifier can meet {wording}: its low end is above its high end.")
    # No rate can pass 0 or 1, so such an end needs no margin.
    return Range(kind, None if low == 0 else low, None if high == 1 else high, wording)
