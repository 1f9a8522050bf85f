"""Rows placed in cells: stratum x group x class."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.columns import check_rows, frozen, row_weights
from fairkernel.data.groups import ONE_CLASS, TWO_CLASSES, Layout, combine, encode_slots
from fairkernel.data.labels import encode_outcomes
from fairkernel.data.vocabulary import classes_of, require_yes_or_no
from fairkernel.kernels import cell_counts, cell_sums, cutoff_sums
from fairkernel.support.arguments import choice
from fairkernel.support.errors import checked, warn
from fairkernel.support.sizes import Sized
from fairkernel.support.threads import map_blocks, row_blocks, sum_blocks

WEIGHT_MEANINGS = ("auto", "frequencies", "sampling")


def warn_of_whole_weights() -> None:
    """For a result that changes if whole weights, other than 0 and 1, are counts, when `weights_are` does not say."""
    warn(
        "The sample weights are whole numbers, and are read as sampling weights, of which only the proportions count. "
        'If a row stands for that many observed rows, this understates the evidence: pass weights_are="frequencies". '
        'For survey or importance weights, pass weights_are="sampling".'
    )


class Target(Enum):
    """What an entry point takes as `y`."""

    YES_OR_NO = auto()  # two labels, or one class against the rest
    CLASSES = auto()  # those, or several classes
    AMOUNTS = auto()  # a regression's


@dataclass(frozen=True)
class Cells(Sized):
    codes: Array  # (n,) int32: slot * n_classes + class
    weights: Array | None
    layout: Layout
    people: Array | None = None  # (n,): rows with one number are one person. None if each row is its own
    are_frequencies: bool = False  # a weight counts observed rows, and is not a sampling weight
    # (n,): the summed `row_shares` of each row's person, where some of their rows may lie in other shards.
    person_totals: Array | None = None
    # (n,): in `sums` and `bins`, a row counts this much in its slot's positive cell, and the rest in the negative one.
    # Over all rows they leave each cell's total as it is.
    risks: Array | None = None

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.layout.cell_shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def labels(self) -> Array:
        """Each row's class."""
        n_classes = self.layout.n_classes
        if n_classes == len(TWO_CLASSES):
            return self.codes & 1
        return np.asarray(self.codes - self.slots * n_classes)  # NumPy vectorises a division, but not a remainder

    @property
    def slots(self) -> Array:
        return self.codes // self.layout.n_classes

    @cached_property
    def table(self) -> CellTable:
        return CellTable(self.layout, self.totals, self.squares, self.counts)

    @cached_property
    def counts(self) -> Array:
        return sum_blocks(cell_counts, (self.codes,), shape=(self.size,), dtype=np.int64)[0].reshape(self.shape)

    @cached_property
    def totals(self) -> Array:
        """The weight in each cell."""
        return self.counts.astype(float) if self.weights is None else self._counted_sums(None)

    @cached_property
    def squares(self) -> Array:
        """Each cell's summed squared weight, from which standard errors follow. A person's rows vary as one."""
        weights = self._person_weights()
        return self.totals if weights is None else self._counted_sums(weights)

    def noise_sums(self, values: Array) -> Array:
        """The sum of the values in each cell, with each row weighted as in `squares`."""
        weights = self._person_weights()
        return self.sums(values if weights is None else values * weights)

    @property
    def row_shares(self) -> Array | None:
        """What each row adds to its person's weight in `squares`. None if that is 1."""
        return np.sign(self.weights) if self.are_frequencies and self.weights is not None else self.weights

    def _person_weights(self) -> Array | None:
        if self.person_totals is not None:
            return self.person_totals
        if self.people is None:
            return None if self.are_frequencies else self.weights
        return np.bincount(self.people, self.row_shares).take(self.people)

    @property
    def layers(self) -> list["Cells"]:
        """The same rows once or twice, with one cell for each row, so that a kernel's sums over the layers add up."""
        return [self] if self.risks is None else self._by_label

    @cached_property
    def _by_label(self) -> list["Cells"]:
        assert self.risks is not None
        weights = 1.0 if self.weights is None else self.weights
        negative = Cells(frozen(self.codes & ~1), frozen(weights * (1 - self.risks)), self.layout)
        positive = Cells(frozen(self.codes | 1), frozen(weights * self.risks), self.layout)
        return [negative, positive]

    def sums(self, values: Array | None) -> Array:
        """The weighted sum of the values in each cell."""
        return reduce(np.add, (layer._counted_sums(values) for layer in self.layers))

    def _counted_sums(self, values: Array | None) -> Array:
        column = None if values is None else frozen(values.astype(float, copy=False))
        return sum_blocks(cell_sums, (self.codes, column, self.weights), shape=(self.size,))[0].reshape(self.shape)

    def selected_shares(self, margins: Array) -> Array:
        """(n_cells,): the share of each cell's weight whose margin is above 0."""
        return self.table.means(self.sums(margins > 0)).ravel()

    def bins(self, scores: Array, cutoffs: Array) -> Array:
        """The weight of each cell between each two of the ascending cut-offs. (size, k + 1)."""
        return reduce(np.add, (layer._counted_bins(scores, cutoffs) for layer in self.layers))

    def _counted_bins(self, scores: Array, cutoffs: Array) -> Array:
        columns = self.codes, frozen(scores), self.weights
        bins, refused = sum_blocks(cutoff_sums, columns, frozen(cutoffs), shape=(self.size, len(cutoffs) + 1))
        checked(-refused)
        return bins

    def sums_above(self, scores: Array, cutoffs: Array) -> Array:
        """For each ascending cut-off, the weight in each cell that is scored above it. (k, *shape)."""
        return self.bins(scores, cutoffs)[:, :0:-1].cumsum(axis=1)[:, ::-1].T.reshape(-1, *self.shape)

    def expand(self, table: Array) -> Array:
        """Each row's weight times its cell's value."""
        values, out = table.astype(float).ravel(), np.empty(len(self))

        def fill(rows: slice) -> None:
            values.take(self.codes[rows], out=out[rows], mode="clip")  # any other mode copies `out`
            if self.weights is not None:
                out[rows] *= self.weights[rows]

        map_blocks(fill, row_blocks(len(self)))
        return out

    def take(self, rows: Array) -> "Cells":
        """`person_totals` stay right if each person's rows are all taken or all left, as in a fold."""
        weights = None if self.weights is None else frozen(self.weights[rows])
        people = None if self.people is None else self.people[rows]
        totals = None if self.person_totals is None else self.person_totals[rows]
        risks = None if self.risks is None else self.risks[rows]
        codes = frozen(self.codes[rows])
        return replace(self, codes=codes, weights=weights, people=people, person_totals=totals, risks=risks)

    def placed_in(self, layout: Layout) -> "Cells":
        """The same rows in a layout that holds all of their groups and strata."""
        if layout == self.layout:
            return self
        slots = self.layout.slots_in(layout)
        if not len(slots):  # no row has weight, so any cell will do
            slots = np.zeros(1, int)
        lookup = (layout.n_classes * slots[:, None] + np.arange(layout.n_classes)).astype(np.int32).ravel()
        return replace(self, codes=frozen(lookup.take(self.codes)), layout=layout)


def read_cells(
    y: Any,
    sensitive_features: Any,
    control_features: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    *,
    partial: bool = False,
    weights_are: str = "auto",
    target: Target = Target.YES_OR_NO,
    all_labels: set[Any] | None = None,
    missing_groups: str = "error",
    **others: Any,
) -> Cells:
    """Check and encode the arguments of an entry point. `others` are only checked to hold the same rows.

    A `partial` input is one part of a whole, so it may have no weight at all. `all_labels` are then the whole's.
    Weights count as sampling weights unless they are said to be frequencies: the intervals that follow are then wide
    enough under either meaning.
    """
    choice("weights_are", weights_are, WEIGHT_MEANINGS)
    if y is None:
        raise ValueError("This call requires y to be passed, but the target y is None.")
    check_rows(
        y=y,
        sensitive_features=sensitive_features,
        control_features=control_features,
        sample_weight=sample_weight,
        **others,
    )
    weights = row_weights(sample_weight, allow_zero_total=partial)
    slots, layout = encode_slots(sensitive_features, control_features, weights, missing_groups)
    are_frequencies = weights_are == "frequencies"
    if target is Target.AMOUNTS:
        codes = frozen(slots.astype(np.int32, copy=False))
        return Cells(codes, weights, replace(layout, classes=ONE_CLASS), are_frequencies=are_frequencies)
    (labels,), vocabulary, _ = encode_outcomes(pos_label, {"y": y}, None if all_labels is None else {"y": all_labels})
    if target is Target.YES_OR_NO:
        require_yes_or_no(vocabulary, pos_label)
    layout = replace(layout, classes=classes_of(vocabulary["y"], pos_label))
    return Cells(combine(slots, labels, layout.n_classes), weights, layout, are_frequencies=are_frequencies)
