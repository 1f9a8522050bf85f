"""The settings `limits` and `group_limits`: a range for each named rate."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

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


def read_ranges(setting: str, value: Any) -> list[Range]:
    """`value` is what the user gave for the parameter that is called `setting`."""
    if value is None:
        return []
    if not isinstance(value, Mapping):
        raise TypeError(f'{setting} must be a dict such as {{"selection_rate": (0.2, 0.3)}}; got {value!r}.')
    return [_read_range(setting, name, ends) for name, ends in value.items()]


def _read_range(setting: str, name: Any, ends: Any) -> Range:
    if name not in LINEAR_RATES:
        raise ValueError(
            f"{setting} takes the rates that are linear in the decisions: {', '.join(map(repr, LINEAR_RATES))}; "
            f"got {name!r}."
        )
    title = f"{setting}[{name!r}]"
    if not isinstance(ends, tuple | list | np.ndarray) or np.shape(np.array(ends, object)) != (2,):
        raise TypeError(f"{title} must be a pair (low, high), with None for an open end; got {ends!r}.")
    low, high = (None if end is None else number(f"Each end of {title}", end, 0, 1) for end in ends)
    wording = f"{title}={(low, high)}"
    if low is not None and high is not None and low > high:
        raise InfeasibleError(f"No classifier can meet {wording}: its low end is above its high end.")
    # No rate can pass 0 or 1, so such an end needs no margin.
    return Range(LINEAR_RATES[name], None if low == 0 else low, None if high == 1 else high, wording)
