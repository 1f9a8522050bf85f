"""A table without some of its rows. Row counts are exact, so they say which other sums must come out as zero."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.assessment.sums import REWEIGHTED, WEIGHT_SUMS, Sums
from fairkernel.assessment.table import Table, vocabulary_behind
from fairkernel.data.vocabulary import Vocabulary, positive_label

# A sum's rounding error, as a part of the most that it has held. It allows for millions of additions.
_DUST = 1e-10
# Along the last axis, the sums that no row can lower. In a table that is not listed, they all are.
_UNSIGNED = {
    "scores": [0, 2],  # the weight and the squared error
    "errors": [2, 3],  # the absolute and the squared error
    "cubes": [],
    **{name: [2, 3, 4, 5] for name in REWEIGHTED.values()},  # those two, and the spreads
}


def without(whole: Table, part: Table, pos_label: Any) -> Table | None:
    """The table of the rows of `whole` that are not in `part`, or None if there are none."""
    whole.require_same_columns(part)
    _require(all(labels <= whole.vocabulary[name] for name, labels in part.vocabulary.items()), "another label")
    layout = whole.layout
    if whole.lists_classes:
        part = part.among(layout.classes)
    layout.union(part.layout)  # refuses other group columns, as adding does
    _require((part.layout.slots_in(layout) >= 0).all(), "a group or stratum that is not there")
    names = [name for name in whole.sums if name in part.sums]  # a table from an older pickle lacks some
    rest = {name: whole.sums[name] - part.layout.spread(part.sums[name], layout) for name in names}
    _require((rest["rows"] >= 0).all(), "more rows of some kind than there are")

    own_peaks = whole.peaks_in(layout)
    other_peaks = part.peaks_in(layout)
    peaks = {name: np.maximum(own_peaks[name], other_peaks[name]) for name in rest}
    _settle_weights(rest, peaks)
    occupied = np.asarray(rest["rows"].any(axis=(2, 3)))
    for name in rest.keys() - WEIGHT_SUMS:
        _settle_values(name, rest[name], peaks, occupied)
    for name, sums in peaks.items():
        sums[rest["rows"] == 0 if name in WEIGHT_SUMS else ~occupied] = 0
    if not occupied.any():
        return None
    return _without_empty(replace(whole, sums=rest, peaks=peaks), occupied, pos_label)


def _require(holds: Any, found: str) -> None:
    if not holds:
        raise ValueError(f"Only rows that were added can be subtracted, but these have {found}.")


def _settle_weights(rest: Sums, peaks: Sums) -> None:
    """Check the weights that remain, and clear them of rounding error."""
    is_empty = rest["rows"] == 0
    for name in ("weight", "squares", "fractions"):
        sums = rest[name]
        is_dust = np.abs(sums) <= _DUST * peaks[name]
        _require((is_dust | ((sums > 0) & ~is_empty)).all(), "other weights")
        if name != "fractions" and (is_dust & ~is_empty).any():
            raise ValueError(
                "Rows would remain without weight: those subtracted have other weights than were added, or are so "
                "much heavier that rounding has lost the rest. Add up the remaining batches instead."
            )
        sums[is_dust] = 0
    # What whole weights mean is told by exact comparisons.
    are_whole = (rest["fractions"] == 0) & (np.abs(rest["weight"] - np.rint(rest["weight"])) <= _DUST * peaks["weight"])
    for name in ("weight", "squares"):
        rest[name][are_whole] = np.rint(rest[name][are_whole])


def _settle_values(name: str, sums: Array, peaks: Sums, occupied: Array) -> None:
    """The same for sums of scores or errors, whose last axis runs over the kinds of sum."""
    if not np.isfinite(peaks[name]).all():
        raise ValueError("These values are so large that their sums overflow, so they cannot be subtracted.")
    columns = _UNSIGNED.get(name, slice(None))
    dust = _DUST * peaks[name]
    is_empty = np.abs(sums[..., 0]) <= dust[..., 0] if name == "scores" else ~occupied
    # Values of both signs may have cancelled, so their neighbours and the weight give the scale.
    slot_weights = peaks["weight"].sum(axis=(2, 3)).reshape(*occupied.shape, *[1] * (sums.ndim - 2))
    allowed = np.maximum(dust.max(axis=-1, keepdims=True), _DUST * slot_weights)
    _require((np.abs(sums) <= allowed)[is_empty].all(), f"other {name}")
    _require((sums >= -allowed)[..., columns].all(), f"other {name}")
    sums[is_empty] = 0
    unsigned = sums[..., columns]
    sums[..., columns] = np.where(unsigned > dust[..., columns], unsigned, 0)


def _without_empty(table: Table, occupied: Array, pos_label: Any) -> Table:
    """Only the strata, groups and labels that still have rows."""
    strata = np.flatnonzero(occupied.any(axis=1))
    groups = np.flatnonzero(occupied.any(axis=0))
    layout = replace(
        table.layout,
        strata=[table.layout.strata[position] for position in strata],
        groups=[table.layout.groups[position] for position in groups],
    )
    kept = np.ix_(strata, groups)
    sums = {name: values[kept] for name, values in table.sums.items()}
    peaks = {name: values[kept] for name, values in table.peaks.items()}
    table = replace(table, layout=layout, sums=sums, peaks=peaks)
    if table.lists_classes:
        return table.without_absent_classes()
    positive = positive_label(pos_label)
    vocabulary: Vocabulary = {}
    for name, labels in table.vocabulary.items():
        vocabulary |= vocabulary_behind(table.sums, [name], labels - {positive}, positive)
    return replace(table, vocabulary=vocabulary)
