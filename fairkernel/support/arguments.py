"""Checks on settings."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[]") -> float:
    """A finite number in the interval. A round bracket in `ends` leaves that end out."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    result = float(value)
    on_open_end = (result == low and ends[0] == "(") or (result == high and ends[1] == ")")
    if on_open_end or not (low <= result <= high and math.isfinite(result)):
        raise ValueError(f"{name} must be a finite number in {ends[0]}{low:g}, {high:g}{ends[1]}; got {value!r}.")
    return result


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def positive_or_auto(name: str, value: Any) -> float | None:
    return None if isinstance(value, str) and value == "auto" else number(name, value, 0, ends="()")


def whole_number(name: str, value: Any, low: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}.")
    if int(value) < low:
        raise ValueError(f"{name} must be at least {low}; got {value!r}.")
    return int(value)


def seed(random_state: Any) -> int:
    """One fixed seed from an integer, a NumPy generator or None, without touching NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(4))
    return whole_number("random_state", random_state, 0) % 2**32
