"""A table of sums read as a sample: how many rows stand behind each figure, and how much they vary."""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.sums import Sums
from fairkernel.data.cells import WEIGHT_MEANINGS, warn_of_whole_weights
from fairkernel.fairness.criteria import divide
from fairkernel.fairness.estimates import Estimates, Means
from fairkernel.fairness.gaps import largest_gap_interval
from fairkernel.support.arguments import choice

# A small cell may miss the values that make up most of the variance. So up to this many rows it is granted everyone's
# variance, and beyond that this many rows' worth of it.
_BORROWED_ROWS = 50
_ROUNDING = 1e-14  # a variance below this part of the squared mean is rounding error


def weights_are_ambiguous(sums: Sums) -> bool:
    """Whether the weights are all whole and not all 0 or 1, so that they may count rows or come from a survey."""
    return not sums["fractions"].any() and not np.array_equal(sums["weight"], sums["squares"])


def are_frequencies(sums: Sums, weights_are: str) -> bool:
    """Whether a weight is a number of rows. Under "auto", only weights of 0 and 1 are: both meanings agree on them."""
    if choice("weights_are", weights_are, WEIGHT_MEANINGS) == "auto":
        return not sums["fractions"].any() and not weights_are_ambiguous(sums)
    return weights_are == "frequencies"


def noise_entry(sums: Sums, weights_are: str) -> str:
    """The entry of the sums that standard errors go by: effective rows are the squared weight over it."""
    of_rows, of_people = (
        ("weight", "person_counts") if are_frequencies(sums, weights_are) else ("squares", "person_squares")
    )
    has_repeats = "person_counts" in sums and not np.array_equal(sums["person_counts"], sums["weight"])
    return of_people if has_repeats else of_rows


def counts_rows(sums: Sums, weights_are: str) -> bool:
    """Whether the summed weight is a number of independent rows."""
    return noise_entry(sums, weights_are) == "weight"


def design_effects(sums: Sums, weights_are: str, pooled: tuple[int, ...] = ()) -> Array:
    """Per (stratum, group), the factor by which people with several rows raise a variance. NaN without rows."""
    entries = noise_entry(sums, weights_are), "weight" if are_frequencies(sums, weights_are) else "squares"
    of_people, of_rows = (sums[entry].sum(axis=(2, 3)).sum(axis=pooled, keepdims=True) for entry in entries)
    return divide(of_people, of_rows)


def flag_whole_weights(sums: Sums, weights_are: str) -> None:
    if weights_are == "auto" and weights_are_ambiguous(sums):
        warn_of_whole_weights()


def cautious_means(cells: Means, overall_mean: float, overall_variance: float) -> Means:
    """The cells' means, with variances that do not let a few equal values look precise."""
    if overall_variance <= _ROUNDING * overall_mean**2:
        overall_variance = overall_mean**2  # all values are equal, and their size is the only scale at hand
    floor = overall_variance * _BORROWED_ROWS / np.maximum(cells.sizes, _BORROWED_ROWS)
    return Means(cells.values, np.maximum(cells.variances, floor), cells.sizes)


class Comparisons(NamedTuple):
    """The estimates that have another to be compared with, as `largest_gap_interval` takes them."""

    estimates: Estimates
    shares: Array
    events: Array

    @classmethod
    def among(cls, table: Estimates, weights: Array) -> "Comparisons":
        """From a table with a row per event and a column per group, where NaN values are left out."""
        used = ~np.isnan(table.values)
        used &= used.sum(axis=1, keepdims=True) > 1
        events = (np.cumsum(used.any(axis=1)) - 1)[used.nonzero()[0]]
        weights = np.where(used, weights, 0.0)
        shares = divide(weights, weights.sum(axis=1, keepdims=True))
        return cls(table.take(used), shares[used], events)

    def interval(self, compare: str, level: float) -> tuple[float, float]:
        return largest_gap_interval(self.estimates, self.shares, self.events, compare, level)
