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
from fairkernel.lp.mixture import MixtureLP
from fairkernel.postprocessing.classes.bands import Bands, cheapest
from fairkernel.postprocessing.classes.rate_limits import RateLimits
from fairkernel.reduction.master import LARGEST_BOUND

_MOVES_PER_RATE = 6  # that the first LP is offered: enough, as a rule, for it to be the last
_FEWEST_MOVES = 100  # an LP this small costs no more than a smaller one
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
    is_offered = is_usual | _lowest(regrets, ~is_usual, n_moves)
    by_choice = csr_array(limits.effects.T)
    while True:
        shares, prices, is_met = _solve(bands, costs, usual, is_offered, limits, by_choice)
        values = costs + bands.true @ (by_choice @ prices).reshape(n_classes, -1).T
        gains = np.where(is_offered, values, np.inf).min(axis=1, keepdims=True) - values
        is_helpful = gains > _LEAST_GAIN
        if not is_helpful.any() or (is_met and gains.max(axis=1).sum() < _WORTHWHILE):
            return shares
        is_offered |= _lowest(regrets, is_helpful, n_moves)
        n_moves *= 2


def _lowest(values: Array, among: Array, count: int) -> Array:
    """A mask of the `count` lowest values under the mask `among`, and their ties."""
    candidates = values[among]
    if len(candidates) <= count:
        return among
    return np.asarray(among & (values <= np.partition(candidates, count)[count]))


def _solve(
    bands: Bands, costs: Array, usual: Array, is_offered: Array, limits: RateLimits, by_choice: Any
) -> tuple[Array, Array, bool]:
    """The shares, the rates' prices and whether the limits hold. Bands with no move on offer are one fixed part."""
    is_open = is_offered.sum(axis=1) > 1
    members, classes = np.nonzero(is_offered & is_open[:, None])
    parts = is_open.cumsum()[members]
    fixed = np.flatnonzero(~is_open)
    columns = np.append(np.zeros(len(fixed), np.int64), 1 + np.arange(len(members)))
    sums = _sums(bands, np.append(fixed, members), np.append(usual[fixed], classes), columns, costs.shape[1])
    moved = (sums @ by_choice).tocoo()
    lp = MixtureLP(np.zeros(limits.n_rates), limits.rows, LARGEST_BOUND, n_parts=1 + int(is_open.sum()))
    extra_costs = costs[members, classes] - costs[members, usual[members]]
    lp.add_members(Entries(moved.col, moved.row, moved.data), np.append(0, parts), np.append(0.0, extra_costs))
    optimum = lp.solve()
    shares = np.zeros(costs.shape)
    shares[fixed, usual[fixed]] = 1.0
    shares[members, classes] = optimum.weights[1:]
    return shares / shares.sum(axis=1, keepdims=True), lp.cell_prices, optimum.slack == 0


def _sums(bands: Bands, members: Array, classes: Array, lines: Array, n_classes: int) -> Any:
    """(lines, k * n_cells), sparse: the weight that each line's bands put in each cell with their classes."""
    own = bands.true[members].tocoo()
    n_cells = own.shape[1]
    places = lines[own.row], classes[own.row] * n_cells + own.col
    return csr_array((own.data, places), shape=(int(lines.max()) + 1, n_classes * n_cells))


def reach_of(bands: Bands, totals: Array) -> Reach:
    """All the cell means that any classes for these bands can give. `totals` are those of `Constraints`."""
    n_classes = len(totals)
    members, classes = np.divmod(np.arange(len(bands.parts) * n_classes), n_classes)
    sums = _sums(bands, members, classes, np.arange(len(members)), n_classes).tocoo()
    return Reach(Entries(sums.col, sums.row, sums.data * totals[0].sum() / totals.ravel()[sums.col]), members)
