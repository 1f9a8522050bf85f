"""From each slot's quantiles to those that its stratum shares, with draws for the blocks of equal scores."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.data.hashing import row_hashes, uniforms
from fairkernel.kernels.quantiles import NO_BLOCK, TILE_ROWS, find_runs, move_scores, spread_blocks
from fairkernel.postprocessing.score_quantiles import LEVELS, STEPS, ScoreQuantiles
from fairkernel.rules.draws import lot_hashes
from fairkernel.support.errors import checked
from fairkernel.support.lookup import looked_up
from fairkernel.support.threads import fill_blocks

_HARMLESS_SHARE = 0.01  # of a group, left unspread: the tolerance that the classifiers have by default
_LARGEST_DEVIATION = 0.5  # over the root of a group's size, this is the standard error of its share at a cut-off
_GUIDE_LEVELS = np.linspace(0, 1, STEPS + 1)  # the search for a drawn level starts at the one of these below it
_OWN_DRAWS = 1 << 32  # joins the seed, or a classifier that decides by lot on these scores would draw the same numbers


class Moved(NamedTuple):
    scores: Array  # (n,): repaired, except for the rows in blocks
    tied_rows: Array  # the positions of those
    blocks: Array  # for each of them, the flat position of its block's first knot


class QuantileMap(NamedTuple):
    """A knot is one slot's quantile at one level. A block is a score that several knots of a slot share."""

    levels: Array  # (k,)
    quantiles: Array  # (n_slots, k)
    targets: Array  # (n_strata, k): where each knot goes
    runs: Array  # (n_slots, k, 2): the first and last knot that equal each, among those that the slot's rows reach
    sizes: Array  # (n_slots,): in rows
    lowest: float
    highest: float
    was_float32: bool

    @classmethod
    def to_barycentre(cls, found: ScoreQuantiles) -> "QuantileMap":
        """The map of least squared change, for the groups that are compared."""
        compared = np.s_[:, : len(found.layout.compared_groups)]
        values = found.values[compared]
        quantiles = values.reshape(-1, len(LEVELS))
        targets = _barycentre(values, found.totals[compared])
        runs = _runs(quantiles, found.reach[compared].reshape(-1, 2))
        lowest = float(np.nanmin(quantiles[:, 0]))
        highest = float(np.nanmax(quantiles[:, -1]))
        return cls(LEVELS, quantiles, targets, runs, found.sizes[compared].ravel(), lowest, highest, found.are_float32)

    @property
    def strata(self) -> Array:
        """Of each slot."""
        return np.arange(len(self.targets)).repeat(len(self.quantiles) // len(self.targets))

    def move(self, scores: Array, slots: Array) -> Moved:
        tables = frozen(self.quantiles), frozen(self.runs), self.strata, frozen(self.targets)

        def move_rows(own_scores: Array, own_slots: Array, own_out: Array, own_blocks: Array) -> int:
            places = np.empty(TILE_ROWS, np.uint64)
            arguments = own_scores, own_slots, *tables, self.lowest, self.highest, self.was_float32
            return checked(move_scores(*arguments, places, own_out, own_blocks))

        out = np.empty(len(scores))
        blocks = np.empty(len(scores), np.int32)
        n_tied = fill_blocks(move_rows, frozen(scores), frozen(slots), out, blocks)
        tied_rows = np.flatnonzero(blocks != NO_BLOCK) if n_tied else np.zeros(0, np.intp)
        return Moved(out, tied_rows, blocks if n_tied == len(blocks) else blocks.take(tied_rows))

    def spread(self, blocks: Array, draws: Array) -> Array:
        """The repaired scores of rows in blocks. A draw of 0 gives a block's lowest target and 1 its highest."""
        guide = self.levels.searchsorted(_GUIDE_LEVELS, "right") - 1
        tables = frozen(self.levels), guide, frozen(self.runs), self.strata, frozen(self.targets)

        def spread_rows(own_blocks: Array, own_draws: Array, own_out: Array) -> int:
            return checked(spread_blocks(own_blocks, own_draws, *tables, own_out))

        out = np.empty(len(blocks))
        fill_blocks(spread_rows, blocks, draws, out)
        return out

    def all_blocks(self) -> Array:
        firsts = self.runs[..., 0]
        lasts = self.runs[..., 1]
        return np.flatnonzero((firsts == np.arange(len(self.levels))) & (firsts < lasts))

    def shares_at_stake(self, blocks: Array) -> Array:
        """The share of its group in each block, or 0 where leaving the block in one piece does no harm.

        That is so if all of it has one target, or if it is small, or within the group's own sampling error.
        """
        slots, firsts = np.divmod(blocks, len(self.levels))
        lasts = self.runs[slots, firsts, 1]
        shares = self.levels[lasts] - self.levels[firsts]
        strata = self.strata[slots]
        is_split = self.targets[strata, firsts] < self.targets[strata, lasts]
        harmless = np.maximum(_HARMLESS_SHARE, _LARGEST_DEVIATION / np.sqrt(self.sizes[slots]))
        return np.where(is_split & (shares > harmless), shares, 0.0)


def _barycentre(values: Array, totals: Array) -> Array:
    """(n_strata, k): the weighted mean over the groups of `values`, which is (n_strata, n_groups, k)."""
    stratum_totals = totals.sum(axis=1, keepdims=True)
    shares = totals / np.where(stratum_totals > 0, stratum_totals, 1.0)
    mean = (shares[..., None] * values).sum(axis=1, where=totals[..., None] > 0)
    # Rounding must not move a score that all groups share, such as a probability of 1.
    return np.asarray(mean.clip(np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)))


def _runs(quantiles: Array, reach: Array) -> Array:
    # Outside its reach a slot's quantiles repeat its extreme scores, which is no sign of a block.
    lowest = LEVELS.searchsorted(reach[:, 0], "right") - 1
    highest = np.minimum(LEVELS.searchsorted(reach[:, 1]), len(LEVELS) - 1)
    runs = np.empty((*quantiles.shape, 2), np.int16)
    checked(find_runs(frozen(quantiles), np.column_stack([lowest, highest]), runs))
    return runs


def draws_by_id(moved: Moved, row_ids: Any, seed: int) -> Array:
    """One id gets one draw, in any call."""
    hashes = lot_hashes(row_ids, moved.tied_rows, len(moved.scores), None)
    return uniforms(hashes, seed + _OWN_DRAWS, spread=False)


def draws_by_call(fitted: QuantileMap, scores: Array, blocks: Array, seed: int) -> Array:
    """Each block's rows spread evenly from a first draw.

    That follows from all the call's `scores`, in any order. From the seed alone, a group with one or two rows in each
    batch would get the same draws in every batch.
    """
    # A block is told by its two ends and not by its slot, which depends on how the groups are spelled.
    keys = looked_up(frozen(fitted.runs).view(np.uint32).ravel(), blocks).astype(np.uint64)
    digest = int(row_hashes(scores).sum()) + int(keys.sum())
    return uniforms(keys, (seed + _OWN_DRAWS + digest) % 2**64)
