"""Whether the rows bear out a printed gap or ratio."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.sample import Comparisons
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.estimates import Estimates
from fairkernel.fairness.gaps import are_apart, critical_multiple

LEVEL = 0.95  # the customary confidence level
SMALL_CELL = 30  # the customary size below which a rate is too rough to quote
HARDLY_ANYONE = 0.05  # a share above the median that says little about how the rest were scored
MANY_STRATA = 5  # by chance alone, the worst of so many gaps is twice a typical one


class Verdict(Enum):
    SOUND = auto()
    FEW_ROWS = auto()  # the two groups differ, but the size of the figure is rough
    CHANCE = auto()  # it is measured on enough rows, and may be chance
    UNTESTED = auto()  # it is the worst of many strata, and has no interval
    WITHHELD = auto()  # it may be chance, and rests on few rows or is the worst of many strata


class Evidence(NamedTuple):
    gap: Verdict
    ratio: Verdict
    least_gap: float = 0.0  # the lower end of the largest gap's interval, where a figure above is in doubt


class _Pair(NamedTuple):
    """Two cells of a (stratum, group) table, as an index into it."""

    strata: Array
    groups: Array


def _worst_pairs(values: Array) -> list[_Pair]:
    """The cells behind the largest gap, and those behind the smallest ratio."""
    low = np.fmin.reduce(values, axis=1)
    high = np.fmax.reduce(values, axis=1)
    compared = (~np.isnan(values)).sum(axis=1) > 1
    pairs = []
    for badness in (high - low, -divide(low, high)):
        stratum = np.where(compared & ~np.isnan(badness), badness, -np.inf).argmax()
        order = np.argsort(values[stratum])  # NaN comes last
        order = order[: (~np.isnan(values[stratum])).sum()]
        pairs.append(_Pair(np.array([stratum, stratum]), order[[0, -1]]))
    return pairs


def weigh(values: Array, sizes: Array, estimates: Estimates | None, weights: Array, level: float = LEVEL) -> Evidence:
    """Judge the largest gap and the smallest ratio among `values`. Each array has the axes (stratum, group).

    Each figure is judged by its own two cells: a real gap in one place says nothing for a wild ratio in another.
    Without `estimates` there is no interval, and only the numbers of rows and strata count.
    """
    n_strata = int(((~np.isnan(values)).sum(axis=1) > 1).sum())
    if not n_strata:
        return Evidence(Verdict.SOUND, Verdict.SOUND)
    pairs = _worst_pairs(values)
    are_small = [bool(sizes[pair].min() < SMALL_CELL) for pair in pairs]
    if estimates is None:
        otherwise = Verdict.UNTESTED if n_strata >= MANY_STRATA else Verdict.SOUND
        gap, ratio = (Verdict.WITHHELD if small else otherwise for small in are_small)
        return Evidence(gap, ratio)
    comparisons = Comparisons.among(estimates, weights)
    multiple = critical_multiple(comparisons.events, "pairwise", level)
    apart = [are_apart(estimates.take(pair), multiple) for pair in pairs]
    gap = _verdict(apart[0], are_small[0], n_strata)
    ratio = _verdict(apart[1], are_small[1], n_strata)
    least_gap = 0.0 if all(apart) else comparisons.interval("pairwise", level)[0]
    return Evidence(gap, ratio, least_gap)


def _verdict(is_real: bool, is_small: bool, n_strata: int) -> Verdict:
    if is_real:
        return Verdict.FEW_ROWS if is_small else Verdict.SOUND
    return Verdict.WITHHELD if is_small or n_strata >= MANY_STRATA else Verdict.CHANCE
