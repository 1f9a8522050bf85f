"""What one score can do in each slot (stratum and group): the corners of its ROC curve there."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.columns import frozen
from fairkernel.data.scored import ScoredRows
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.curves import corner_marks, roc_curves, rounding_dust
from fairkernel.postprocessing.known_slots import without_groups
from fairkernel.postprocessing.merged_curves import merged_curves

_AREA_POINTS = 2048  # of a curve, which give its area to three digits
_OUTLINE_POINTS = 512  # of a curve, so that the ends of a band are placed to about 0.2% of its rows
_CHANCE_AUC = 0.5  # of a score that says nothing
_BEYOND_DOUBT = 3.0  # standard errors below an AUC of one half
_PLAINLY_BACKWARDS = 0.25  # an AUC this low needs only half that evidence, which is all that a few rows can give


class SlotCurves(NamedTuple):
    hulls: list[Array]  # per slot, the points (cut-off, negative weight above it, positive weight above it)
    outlines: list[Array]  # the same with evenly spaced points of the curve between them
    is_corner: Array  # for the points of all outlines, one after another
    auc: float  # over the pairs of a positive and a negative row in one slot


def _curves(rows: ScoredRows) -> Iterable[Array]:
    if not rows.shards.is_local:
        return merged_curves(rows)
    cells, scores = rows.whole()
    return roc_curves(cells.codes, cells.size // 2, frozen(scores), cells.weights, rounding_dust(scores))


def slot_curves(rows: ScoredRows) -> SlotCurves:
    """The ROC curves of scores (n_rows,) against two classes."""
    hulls = []
    outlines = []
    is_corner = []
    ordered_pairs = 0.0
    for curve in _curves(rows):
        marks = corner_marks(curve)
        in_outline = marks.copy()
        in_outline[:: len(curve) // _OUTLINE_POINTS + 1] = True
        kept = in_outline.nonzero()[0]
        is_corner.append(marks.take(kept))
        outlines.append(curve.take(kept, axis=0))
        hulls.append(outlines[-1].compress(is_corner[-1], axis=0))
        _, across, up = np.concatenate([curve[:: len(curve) // _AREA_POINTS + 1], curve[-1:]]).T
        ordered_pairs += (across[1:] - across[:-1]) @ (up[1:] + up[:-1]) / 2
    pairs = rows.table.totals.prod(axis=-1).sum()
    auc = float(ordered_pairs / pairs) if pairs else _CHANCE_AUC
    return SlotCurves(hulls, outlines, np.concatenate(is_corner), auc)


def refuse_backwards(curves: SlotCurves, table: CellTable, outcomes: Array) -> None:
    """Cut-offs select high scores, so a score that falls toward the positive label could only give a constant."""
    if curves.auc >= _CHANCE_AUC:
        return
    counts = table.counts.reshape(-1, table.layout.n_classes)
    pairs = counts.prod(axis=1, dtype=float)
    standard_error = np.sqrt(pairs @ (counts.sum(axis=1) + 1) / 12) / pairs.sum()  # van Elteren's, for no signal
    evidence = (_CHANCE_AUC - curves.auc) / standard_error
    if evidence > _BEYOND_DOUBT or (curves.auc <= _PLAINLY_BACKWARDS and evidence > _BEYOND_DOUBT / 2):
        positive = outcomes.tolist()[1]
        raise ValueError(
            f"The score runs against the label: rows with the positive label {positive!r} score lower than the rest "
            f"(AUC {curves.auc:.2f}), and high scores are selected. Negate the score, or check pos_label."
        )


def pooled_cutoffs(rows: ScoredRows, error_costs: Array) -> Array:
    """(n_strata,): the least-error cut-off for all of a stratum's rows together."""
    pooled = without_groups(rows)
    false_positive, false_negative = error_costs
    hulls = slot_curves(pooled).hulls
    return np.array([hull[(hull[:, 1:] @ [false_positive, -false_negative]).argmin(), 0] for hull in hulls])


def unconstrained_means(curves: SlotCurves, table: CellTable, constraints: Constraints) -> Array:
    """The cell means when each slot takes its own least-error cut-off."""
    costs = constraints.unit_costs.reshape(-1, table.layout.n_classes)
    selected = [hull[(hull[:, 1:] @ own).argmin(), 1:] for hull, own in zip(curves.hulls, costs, strict=True)]
    return np.asarray(np.ravel(selected) / np.where(table.totals > 0, table.totals, 1.0).ravel())
