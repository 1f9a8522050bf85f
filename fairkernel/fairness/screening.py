"""Warnings, before any fitting, about groups that a constraint cannot serve."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.data.groups import Layout
from fairkernel.fairness.criteria import Rate
from fairkernel.support.errors import listing, warn


def name_thin_groups(layout: Layout, totals: Array, squares: Array, rates: list[Rate], tolerance: float) -> None:
    def names(mask: Array) -> str:
        return listing([layout.describe(*place) for place in np.argwhere(mask).tolist()])

    if len(layout.groups) < 2:
        warn(f"sensitive_features holds one group only, {layout.groups[0]!r}, so nothing is constrained.")
        return
    present = totals.sum(axis=2) > 0
    one_label = present & (totals.min(axis=2) == 0)
    needed = 1 / np.clip(tolerance, 0.01, 1 / 30)  # below this, a single row moves a rate by the whole tolerance
    for rate in rates:
        base = rate.base(totals)
        if (undefined := present & (base == 0)).any():
            warn(f"{rate.name} is left unconstrained for {names(undefined)}, which has no {rate.rows}.")
            one_label &= ~undefined
        if (small := (base > 0) & (base**2 < needed * rate.base(squares))).any():
            warn(
                f"{rate.name} rests on fewer than {needed:.0f} {rate.rows} in {names(small)}: too small for "
                "the tolerance to mean much on new data. Merge small groups, or collect more rows."
            )
    if one_label.any():
        warn(f"There is only one label in {names(one_label)}, so parity for it can only come from errors.")


def name_unmeasured_groups(trained: Cells, measured: Cells) -> None:
    """Name the cells that the training rows have and the held-out rows lack."""
    slots = trained.layout.slots_in(measured.layout)
    found = measured.totals.reshape(-1, 2)[slots] * (slots >= 0)[:, None]
    lacking = np.argwhere((trained.totals > 0) & (found.reshape(trained.shape) == 0)).tolist()
    names = [f"{'positives' if label else 'negatives'} of {trained.layout.describe(*slot)}" for *slot, label in lacking]
    if names:
        warn(f"The held-out rows have no {listing(names)}, so those are left unconstrained.")
