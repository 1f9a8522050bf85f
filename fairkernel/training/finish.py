"""From a booster that nearly meets the limits to one that does, by moving its cut-off and rescaling its late trees."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from fairkernel.arrays import Array
from fairkernel.data.cells import Cells
from fairkernel.fairness.constraints import Constraints
from fairkernel.kernels.boosting import crossing_sums
from fairkernel.training.multipliers import insets

_STEPS = np.geomspace(0.002, 0.3, 14)  # root mean square changes of log-odds, from one row's worth to many
_LONGEST_MOVE = 1.0  # of all steps together; further on, the model is no longer the one that was trained
_REACH = 1.0  # rows further from the cut-off seldom cross it, and are left out of a search
_MOST_ROWS = 20_000  # in a search: with this many near the cut-off the rates are smooth, and the steps short
_MOST_SEARCHES = 3  # each one first counts the rows that crossed unseen in the one before
_MOST_STEPS = 30
_PATIENCE = 5  # steps without gain; each tries new random directions
_N_RANDOM = 12
_BANDWIDTH = 0.15  # of the rows that give a rate's slope, in log-odds
_SCALE_PENALTY = 0.01  # a unit change of a tree's scale counts as a change of log-odds this large
_DAMPING = 0.01  # of the mean curvature, for sides that depend on each other
_STEP_PRICE = 0.002  # in excess per unit of log-odds, so that of two equal steps the shorter wins
_ERROR_PRICE = 0.5  # in excess per unit of added error. Less error earns nothing: it would flatter the measured rows
_SAMPLE_ROWS = 2_000  # enough to tell the size of each tree
ROUNDING = 1e-12  # an excess this small is none


@dataclass(frozen=True)
class Candidate:
    """The first `n_rounds` rounds, of which the last are multiplied by `scales`, less `cutoff`."""

    n_rounds: int
    scales: Array
    cutoff: float
    margins: Array  # of the measured rows
    means: Array


def finish(start: Candidate, late: Array, cells: Cells, constraints: Constraints, *, is_monotone: bool) -> Candidate:
    """The nearest candidate found that meets the limits, or else one that misses them by less.

    `late` (k, n) holds what each of the last k rounds added to the margins. A monotone model's trees keep their sign.
    """
    if constraints.worst_excess(start.means) <= ROUNDING:
        return start
    search = _Search(start, late, cells, constraints, is_monotone)
    candidate = start
    for _ in range(_MOST_SEARCHES):
        has_succeeded = search.run(candidate)
        candidate = search.candidate()
        if not has_succeeded or constraints.worst_excess(candidate.means) <= ROUNDING:
            break
    return candidate


class _Search:
    """Line searches on the hard decisions. In its coordinates a unit step changes the log-odds by about one."""

    def __init__(
        self, start: Candidate, late: Array, cells: Cells, constraints: Constraints, is_monotone: bool
    ) -> None:
        self._start = start
        self._late = late
        self._cells = cells
        self._constraints = constraints
        self._is_monotone = is_monotone
        self._insets = insets(constraints)
        self._random = np.random.default_rng(start.n_rounds)
        totals = constraints.totals.ravel()
        self._per_weight = 1 / np.where(totals > 0, totals, np.inf)
        self._start_error = constraints.errors(start.means)
        is_first = np.diff(constraints.sides.pairs, prepend=np.inf) != 0
        self._first_rates = np.flatnonzero(is_first)
        self._events = is_first.cumsum() - 1

        sample = self._columns(np.arange(0, len(cells), max(len(cells) // _SAMPLE_ROWS, 1)))
        gram = sample @ sample.T / sample.shape[1] + _SCALE_PENALTY**2 * np.eye(len(sample))
        factor = np.linalg.cholesky(gram)
        self._to_changes = np.linalg.inv(factor)  # a position times this is the change of the offset and the scales
        self._along_cutoff = factor[0]
        self._position = np.zeros(len(sample))

    def candidate(self) -> Candidate:
        changes = self._position @ self._to_changes
        margins = self._start.margins + changes[0] + changes[1:].astype(np.float32) @ self._late
        means = self._cells.selected_shares(margins)
        return Candidate(self._start.n_rounds, 1 + changes[1:], self._start.cutoff - changes[0], margins, means)

    def run(self, present: Candidate) -> bool:
        """Whether the limits now hold, as far as the rows near the cut-off tell."""
        self._focus(present)
        n_failures = 0
        for _ in range(_MOST_STEPS):
            n_failures = 0 if self._step() else n_failures + 1
            if self._constraints.worst_excess(self._means) <= ROUNDING:
                return True
            if n_failures == _PATIENCE:
                break
        return False

    def _columns(self, rows: Array) -> Array:
        return np.vstack([np.ones(len(rows)), self._late[:, rows]])

    def _focus(self, present: Candidate) -> None:
        distances = np.abs(present.margins)
        rows = np.flatnonzero(distances < _REACH)
        if len(rows) > _MOST_ROWS:
            rows = np.sort(np.argpartition(distances, _MOST_ROWS)[:_MOST_ROWS])
        layers = self._cells.take(rows).layers
        self._codes = np.concatenate([layer.codes for layer in layers])
        self._weights = np.concatenate(
            [np.ones(len(rows)) if each.weights is None else each.weights for each in layers]
        )
        self._margins = np.tile(present.margins[rows], len(layers))
        self._features = np.tile(self._columns(rows).T @ self._to_changes.T, (len(layers), 1))
        self._means = present.means

    def _step(self) -> bool:
        """Take the best step along any of several directions, if one helps."""
        directions = self._directions()
        moves = directions @ self._features.T
        gained = np.zeros((len(directions), len(_STEPS), len(self._means)))
        crossing_sums(self._codes, self._margins, self._weights, moves, _STEPS, gained)
        means = self._means + gained.cumsum(axis=1) * self._per_weight
        merits = self._merits(means.reshape(-1, len(self._means))).reshape(means.shape[:2]) + _STEP_PRICE * _STEPS
        positions = self._position + directions[:, None] * _STEPS[:, None]
        merits[~self._is_allowed(positions)] = np.inf
        direction, step = np.unravel_index(merits.argmin(), merits.shape)
        if merits[direction, step] >= self._merits(self._means[None])[0]:
            return False
        self._position = positions[direction, step]
        self._margins = self._margins + _STEPS[step] * moves[direction]
        self._means = means[direction, step]
        return True

    def _is_allowed(self, positions: Array) -> Array:
        is_allowed = np.linalg.norm(positions, axis=-1) <= _LONGEST_MOVE
        if self._is_monotone:
            is_allowed &= (positions @ self._to_changes[:, 1:] >= -1).all(axis=-1)
        return np.asarray(is_allowed)

    def _merits(self, means: Array) -> Array:
        """(k,), for means (k, n_cells). Lower is better, and all that meet the limits come first."""
        excesses = self._constraints.excesses(means)
        partners = np.maximum.reduceat(excesses, self._first_rates, axis=-1)[:, ::-1, self._events]
        broken = np.maximum(excesses + partners * self._constraints.sides.is_paired, 0.0)
        distances = np.sqrt((broken**2).sum(axis=(1, 2)))
        added_errors = np.maximum(self._constraints.errors(means) - self._start_error, 0.0)
        return np.asarray(distances + _ERROR_PRICE * added_errors - (distances <= ROUNDING))

    def _directions(self) -> Array:
        """Unit vectors: the cut-off both ways, Gauss-Newton's step, and random ones that lean towards it."""
        newton = _unit(self._newton_step())
        noise = _unit(self._random.standard_normal((_N_RANDOM, len(newton))))
        spreads = np.geomspace(0.3, 5.0, _N_RANDOM)[:, None]  # from nearly that step to nearly any
        return _unit(np.vstack([self._along_cutoff, -self._along_cutoff, newton, newton + spreads * noise]))

    def _newton_step(self) -> Array:
        """The shortest step that brings the broken and the nearly broken sides to their aims, were rates smooth."""
        constraints = self._constraints
        sides = constraints.sides
        nearness = self._weights / (1 + (self._margins / _BANDWIDTH) ** 2)
        shape = len(self._means), len(nearness)
        by_cell = csc_array((nearness, self._codes, np.arange(len(nearness) + 1)), shape=shape)
        rate_slopes = constraints.rate_set.matrix @ (by_cell @ self._features * self._per_weight[:, None])
        slopes = sides.own[..., None] * rate_slopes[: len(constraints)]
        slopes += sides.reference[..., None] * rate_slopes[sides.references]

        excesses = constraints.excesses(self._means)
        shortfalls = sides.with_partners(excesses + self._insets)
        for side in (0, 1) if sides.n_paired_events else ():
            order = np.lexsort((-excesses[1 - side], self._events))
            partners = order[self._first_rates][self._events]
            slopes[side] += self._partner_slopes(rate_slopes, 1 - side, partners)
        active = slopes[shortfalls > 0]
        curvature = active.T @ active
        damping = _DAMPING * np.trace(curvature) / max(len(active), 1) + ROUNDING
        return -np.linalg.solve(curvature + damping * np.eye(len(curvature)), active.T @ shortfalls[shortfalls > 0])

    def _partner_slopes(self, rate_slopes: Array, side: int, partners: Array) -> Array:
        sides = self._constraints.sides
        return np.asarray((sides.own[side, partners] * sides.is_paired)[:, None] * rate_slopes[partners])


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + ROUNDING))
