"""Warnings, before any fitting, about groups that a constraint cannot serve."""

from collections import defaultdict

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.groups import ONE_CLASS, TWO_CLASSES, Layout
from fairkernel.fairness.criteria import Rate
from fairkernel.fairness.rates import RateKey, RateSet
from fairkernel.support.errors import listing, warn

_ALWAYS_THIN = 30  # rows, under any tolerance: the usual least size for a normal approximation
_NEVER_THIN = 100  # rows, or a tolerance near 0 would name every group
_FEW_ROWS = 10  # behind a rate: one of them moves it by over 0.1
_FEW_SHARE = 0.02  # of all rows. Many tiny groups that are more than this together are still limited


def rates_of_few_rows(rates: RateSet) -> list[RateKey]:
    """The rates that rest on a few rows, for each kind and view in which all such rates together are a small share."""
    by_kind = defaultdict(list)
    for place in np.flatnonzero(rates.sizes < _FEW_ROWS):
        by_kind[rates.keys[place].kind, rates.keys[place].view].append(place)
    minor = (places for places in by_kind.values() if rates.masses[places].sum() < _FEW_SHARE)
    return [rates.keys[place] for places in minor for place in places]


def name_skipped(views: list[Layout], keys: list[RateKey]) -> None:
    names = dict.fromkeys(f"the {key.kind.rows} of {views[key.view].describe(key.stratum, key.group)}" for key in keys)
    warn(
        f"A rate of fewer than {_FEW_ROWS} rows is too noisy to learn from, so {listing(list(names))} are left "
        "unconstrained, and violation_ leaves them out. Merge small groups, or collect more rows."
    )


def name_thin_groups(
    layout: Layout, totals: Array, squares: Array, rates: list[Rate], tolerance: float, *, has_bounds: bool = False
) -> None:
    """Name the groups that cannot be compared well. `totals` and `squares` are (stratum, group, class)."""
    if len(layout.groups) < 2:
        outcome = "no groups are compared" if has_bounds else "nothing is constrained"
        warn(f"sensitive_features holds one group only, {layout.groups[0]!r}, so {outcome}.")
        return
    name_thin_rates(layout, totals, squares, rates, tolerance)
    one_label = np.count_nonzero(totals, axis=2) == 1
    for rate in rates:
        one_label &= rate.base(totals) > 0  # the others have been named
    if one_label.any() and totals.shape[2] > len(ONE_CLASS):
        warn(f"There is only one label in {_names(layout, one_label)}, so parity for it can only come from errors.")


def name_thin_rates(layout: Layout, totals: Array, squares: Array, rates: list[Rate], tolerance: float) -> None:
    """Name the groups with too few rows for a rate."""
    present = totals.sum(axis=2) > 0
    # With fewer rows than this, a single one moves a rate by the whole tolerance.
    needed = 1 / np.clip(tolerance, 1 / _NEVER_THIN, 1 / _ALWAYS_THIN)
    for rate in rates:
        base = rate.base(totals)
        if (undefined := present & (base == 0)).any():
            warn(f"{rate.name} is left unconstrained for {_names(layout, undefined)}, which has no {rate.rows}.")
        if (small := (base > 0) & (base**2 < needed * rate.base(squares))).any():
            warn(
                f"{rate.name} rests on fewer than {needed:.0f} {rate.rows} in {_names(layout, small)}: too small for "
                "the tolerance to mean much on new data. Merge small groups, or collect more rows."
            )


def name_absent_reference(layout: Layout, totals: Array, rates: list[Rate], reference: int) -> None:
    """Name the strata in which the reference group has no rate to compare the others with."""
    for rate in rates:
        has_rate = rate.base(totals) > 0
        strata = np.flatnonzero(has_rate.any(axis=1) & ~has_rate[:, reference]).tolist()
        if places := [layout.describe(stratum, reference) for stratum in strata]:
            warn(f"The reference, {listing(places)}, has no {rate.rows}, so no group's {rate.name} is compared there.")


def _names(layout: Layout, mask: Array) -> str:
    return listing([layout.describe(*place) for place in np.argwhere(mask).tolist()])


def name_unmeasured_groups(trained: CellTable, measured: CellTable) -> None:
    """Name the cells that the training rows have and the held-out rows lack."""
    layout = trained.layout
    slots = layout.slots_in(measured.layout)
    found = measured.totals.reshape(-1, layout.n_classes)[slots] * (slots >= 0)[:, None]
    is_lacking = (trained.totals > 0) & (found.reshape(layout.cell_shape) == 0)
    lacking = np.argwhere(is_lacking[:, : len(layout.compared_groups)]).tolist()
    names = [f"{_rows_of(layout, label)} of {layout.describe(stratum, group)}" for stratum, group, label in lacking]
    if names:
        warn(f"The held-out rows have no {listing(names)}, so those are left unconstrained.")


def _rows_of(layout: Layout, label: int) -> str:
    if layout.n_classes == len(ONE_CLASS):
        return "rows"
    if layout.n_classes == len(TWO_CLASSES):
        return "positives" if label else "negatives"
    return f"rows with label {layout.classes[label]!r}"
