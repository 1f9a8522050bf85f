"""The exact finish: an LP gives bands other classes than their cheapest, until the limits hold by the true labels.

It minimises the expected cost, since the true errors of narrow bands are noise. Its answer is a vertex, so it splits
no more bands than there are limits that bind. Any band may get any class, so a constant is always within reach.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairkernel.arrays import Array
from fairkernel.fairness.feasibility import Reach
from fairkernel.lp.highs import Entries
from fairkernel.lp.master import LEAST_WEIGHT
from fairkernel.postprocessing.classes.bands import Bands, cheapest
from fairkernel.postprocessing.classes.moves import MovesLP
from fairkernel.postprocessing.classes.rate_limits import RateLimits

_MOVES_PER_RATE = 6  # that the first LP is offered: enough, as a rule, for it to be the last
_FEWEST_MOVES = 100  # an LP this small costs no more than a smaller one
_SCARCE_MOVES = 20  # per rate. With so few in all, the bands are too coarse for a first offer to meet the limits
_WORTHWHILE = 1e-4  # of the mean cost of a mistake: if all moves together promise less, none is added
_LEAST_GAIN = 1e-10  # the LP's own rounding


def best_shares(bands: Bands, costs: Array, priced_costs: Array, limits: RateLimits) -> Array:
    """(b, k): each band's chance of each class. If no choice meets the limits, the nearest.

    `costs` (b, k) are the expected costs of each choice, and `priced_costs` the same with the limits' prices. Only a
    few moves from the cheapest class are worth a column, so they enter as the LP's own prices call for them.
    """
    n_classes = costs.shape[1]
    usual = cheapest(bands.edges[:, 0], n_classes)
    is_usual = np.eye(n_classes, dtype=bool)[usual]
    if not limits.n_rates:
        return is_usual.astype(float)
    sizes = bands.expected.sum(axis=1, keepdims=True)
    regrets = (priced_costs - priced_costs[is_usual][:, None]) / sizes
    n_moves = max(_MOVES_PER_RATE * limits.n_rates, _FEWEST_MOVES)
    is_scarce = np.count_nonzero(~is_usual) <= _SCARCE_MOVES * limits.n_rates
    is_new = ~is_usual if is_scarce else _lowest(regrets, ~is_usual, n_moves)

    by_choice = csr_array(limits.effects.T)
    lp = MovesLP(limits.rows, limits.effects @ (bands.true.T @ is_usual.astype(float)).T.ravel())
    is_offered = is_usual.copy()
    moves = np.empty(0, np.int64)  # flat positions in `costs`
    while True:
        members, classes = np.nonzero(is_new)
        changes = _moved_sums(bands, members, usual[members], classes, n_classes) @ by_choice
        lp.add_moves(members, changes, costs[is_new] - costs[members, usual[members]])
        is_offered |= is_new
        moves = np.append(moves, np.flatnonzero(is_new))
        moved, prices, is_met = lp.solve()
        values = costs + bands.true @ (by_choice @ prices).reshape(n_classes, -1).T
        gains = np.where(is_offered, values, np.inf).min(axis=1, keepdims=True) - values
        is_helpful = gains > _LEAST_GAIN
        if not is_helpful.any() or (is_met and gains.max(axis=1).sum() < _WORTHWHILE):
            return _shares(is_usual, moves, moved)
        is_new = _lowest(regrets, is_helpful, n_moves)
        n_moves *= 2


def _lowest(values: Array, among: Array, count: int) -> Array:
    """A mask of the `count` lowest values under the mask `among`, and their ties."""
    candidates = values[among]
    if len(candidates) <= count:
        return among
    return np.asarray(among & (values <= np.partition(candidates, count)[count]))


def _shares(is_usual: Array, moves: Array, moved: Array) -> Array:
    """(b, k): what does not move stays with the usual class."""
    shares = np.zeros(is_usual.shape)
    shares.flat[moves] = moved
    shares[is_usual] = 1 - shares.sum(axis=1)
    shares[shares <= LEAST_WEIGHT] = 0.0
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _moved_sums(bands: Bands, members: Array, sources: Array, targets: Array, n_classes: int) -> Any:
    """(members, k * n_cells), sparse: the weight that each class gains in each cell if a band moves to its target."""
    own = bands.true[members]
    n_cells = own.shape[1]
    columns = own.indices[:, None] + n_cells * np.column_stack([sources, targets]).repeat(np.diff(own.indptr), axis=0)
    gains = np.outer(own.data, [-1.0, 1.0])
    return csr_array((gains.ravel(), columns.ravel(), 2 * own.indptr), shape=(len(members), n_classes * n_cells))


def reach_of(bands: Bands, totals: Array) -> Reach:
    """All the cell means that any classes for these bands can give. `totals` are those of `Constraints`."""
    n_classes = len(totals)
    members, classes = np.divmod(np.arange(len(bands.parts) * n_classes), n_classes)
    own = bands.true[members].tocoo()
    means = classes[own.row] * own.shape[1] + own.col
    return Reach(Entries(means, own.row, own.data * totals[0].sum() / totals.ravel()[means]), members)
