"""Which calls can split blocks of identical rows, and the refusal of those that cannot.

Without ids, a call spreads the draws of its identical rows evenly, and every call starts from the same draw. So a block
that reaches the model a few rows at a time gets the same few draws again and again, and not its share.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
from scipy.sparse import csc_array

from fairkernel.arrays import Array
from fairkernel.data.hashing import uniforms
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.limits import Bound
from fairkernel.rules.lots import Lots
from fairkernel.rules.row_sample import Sampled

_SHARE_OF_TOLERANCE = 1 / 3  # that blocks may move one rate by; a gap has two
_TYPICAL_RATE = 0.25  # turns the room under a ratio into a gap
_BOUND_ROOM = 0.01  # a model sits at one end of a range however wide it is, so this is the default tolerance
_LARGEST_DEVIATION = 0.5  # the standard deviation of a decision, at most
_LARGE_BLOCK = 5  # identical rows in the sample; blocks all smaller than this are a trait of a tiny training set
_WELL_SAMPLED = 8  # rows of a block in the sample, from which its own size is known
_WHOLE_SHARE = 0.1  # of the training rows: a test set or a fold is at least this large
_WHOLE_ROWS = 100  # and no batch is whole with fewer, unless the training set was that small
_CHANCE_DIGITS = 9  # chances are sums of the same few weights, perhaps in another order


class TooFewToSplitError(ValueError):
    """A call without ids holds too few of the identical rows that the model must split."""


class BatchNeeds(TypedDict):
    """Plain data for a pickle. Rows are told by their chance, so none of their values is kept."""

    copies: dict[float, float]  # by chance, how many identical rows a call must hold on average
    whole: int  # a call with this many rows is a whole batch, and needs only some repeats


class _Blocks(NamedTuple):
    """The sample's lots, by their rows' values."""

    of_row: Array
    chances: Array
    wins_first_draw: Array
    counts: Array  # in the sample


def batch_needs(rows: Sampled, lots: Lots, constraints: Constraints, seed: int) -> BatchNeeds | None:
    """What a call without ids must hold for the constraints to survive, or None if any call will do.

    Parameters
    ----------
    rows : Sampled
        n of the training rows.
    lots : Lots
        Of those rows.
    constraints : Constraints
    seed : int
        The model's, from which the draws follow.
    """
    _, firsts, of_row, counts = np.unique(lots.blocks, return_index=True, return_inverse=True, return_counts=True)
    if counts.max(initial=0) < _LARGE_BLOCK or not len(constraints):
        return None
    draws = uniforms(lots.row_hashes[firsts], seed, spread=False) - lots.starts[firsts]
    blocks = _Blocks(of_row, lots.chances[firsts], (draws >= 0) & (draws < lots.chances[firsts]), counts)
    pulls = _pulls(rows, lots, constraints)
    allowed = _allowed_shifts(constraints)
    squares, drawn = _block_effects(pulls, blocks)
    usual = np.sqrt(np.maximum((blocks.chances * (1 - blocks.chances)) @ squares, 0.0))
    at_risk = np.flatnonzero(np.maximum(usual, np.abs(drawn)) > allowed)
    if not len(at_risk):
        return None

    # Evenly spread draws miss a block's share by about one row, so k copies cut the shift to a k-th of the block.
    copies = np.sqrt(np.maximum(squares.sum(axis=0), 0.0))[at_risk] / allowed[at_risk]
    stands_for = rows.stands_for[lots.rows]
    block_sizes = 1 + np.bincount(of_row, stands_for)[of_row] - stands_for
    reach = abs(pulls[:, at_risk])
    share_needed = float((copies / (block_sizes @ reach / reach.sum(axis=0))).max())
    levels = lots.chances.round(_CHANCE_DIGITS)
    needed = {}
    for level in np.unique(levels[(reach.sum(axis=1) > 0) & (counts[of_row] > 1)]).tolist():
        own = levels == level
        needed[level] = max(share_needed * float(np.average(block_sizes[own], weights=stands_for[own])), 1.0)
    n_rows = rows.stands_for.sum()
    return {"copies": needed, "whole": int(min(n_rows, max(_WHOLE_SHARE * n_rows, _WHOLE_ROWS)))}


def _pulls(rows: Sampled, lots: Lots, constraints: Constraints) -> Any:
    """(lots, rates): how far winning a lot moves each constrained rate. It is sparse if there are many rates."""
    codes = rows.codes[lots.rows]
    totals = np.bincount(rows.codes, rows.weights)[codes]
    shares = rows.weights[lots.rows] / np.where(totals > 0, totals, 1.0)
    n_means = constraints.totals.size
    means = lots.outputs * (n_means // len(constraints.outputs)) + codes
    return _placed(shares, means, n_means).T @ constraints.rate_set.by_cell[:, : len(constraints)]


def _placed(values: Array, rows: Array, n_rows: int) -> csc_array:
    """A column for each value, which stands in its row."""
    return csc_array((values, rows, np.arange(len(rows) + 1)), shape=(n_rows, len(rows)))


def _allowed_shifts(constraints: Constraints) -> Array:
    """A shift matters if it is a good part of the tolerance, and more than the rate's own standard error."""
    room = constraints.room(_TYPICAL_RATE)
    for limit, span in constraints.spans:
        if isinstance(limit, Bound):
            room[span] = np.minimum(room[span], _BOUND_ROOM)
    return np.asarray(np.maximum(_SHARE_OF_TOLERANCE * room, _LARGEST_DEVIATION / np.sqrt(constraints.sizes)))


def _block_effects(pulls: Any, blocks: _Blocks) -> tuple[Any, Array]:
    """Each block's squared pull on each rate, and how far the large blocks' first draws really move the rates."""
    membership = _placed(np.ones(len(blocks.of_row)), blocks.of_row, len(blocks.counts))
    block_pulls = membership @ pulls
    # Only pairs of different rows count: a row that is alone in the sample is no evidence of a block.
    squares = block_pulls**2 - membership @ pulls**2
    surprises = (blocks.wins_first_draw - blocks.chances) * (blocks.counts >= _WELL_SAMPLED)
    return squares, surprises @ block_pulls


class Repeats(NamedTuple):
    """How often a call's rows repeat, among those decided by lot. The arrays follow the chances in `BatchNeeds`."""

    largest: int  # the rows of the largest block
    rows: Array  # with that chance
    copies: Array  # summed over those rows

    @classmethod
    def of(cls, needs: BatchNeeds, chances: Array, counts: Array) -> "Repeats":
        """From each block's `chances`, (m,) or (m, k), and its number of rows."""
        levels = chances.round(_CHANCE_DIGITS)
        sizes = [counts[np.nonzero(levels == level)[0]].astype(float) for level in needs["copies"]]
        rows = np.array([own.sum() for own in sizes])
        return cls(int(counts.max(initial=0)), rows, np.array([own @ own for own in sizes]))


def require_repeats(needs: BatchNeeds, parts: Sequence[Repeats], n_rows: int) -> None:
    """`parts` share no block, and together describe a call of `n_rows` without ids."""
    if n_rows >= needs["whole"] and max(part.largest for part in parts) > 1:
        return
    rows = sum(part.rows for part in parts)
    copies = sum(part.copies for part in parts)
    if np.any((rows > 0) & (copies <= rows * np.array(list(needs["copies"].values())))):
        raise TooFewToSplitError(
            "This model meets its constraint by selecting a share of rows that are identical, and this call "
            "holds too few of them to split: they would get the same decisions in every such call. "
            "Pass row_ids, with one id for each person, or predict all rows in one call."
        )
