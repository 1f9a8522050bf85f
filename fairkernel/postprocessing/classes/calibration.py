"""From scores to chances that agree with the measured rows.

Least expected cost needs true chances, and scores seldom are: a model may be overconfident, weight its classes, or not
know the group. So each part's logits get one factor, and an offset for each cell.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen
from fairkernel.kernels.choices import scaled_logits, scaling_sums
from fairkernel.postprocessing.classes.measured import Placed, PlacedRows, rows_per_block
from fairkernel.support.errors import checked
from fairkernel.support.threads import map_blocks, row_blocks

_PRIOR_ROWS = 1.0  # the pull toward the scores as they are, which keeps a tiny or separable part's scaling finite
_WIDEST_SPREAD = 5.0  # logits whose standard deviation is larger are in another unit, and are shrunk to it first
_FURTHEST_SPREAD = 10.0  # times the geometric mean over the rows, which outliers hardly move
_LARGEST_STEP = 2.0  # in logits; Newton's method overshoots from overconfident scores
_SETTLED = 2e-3  # of log loss per row: a step that gains less leaves about its square to gain
_MOST_STEPS = 30


def calibrated(logits: Array, parts: Array, scalings: Array) -> Array:
    """(n, d) chances. `scalings` is (n_parts, d + 1): the offsets and then the factor."""
    chances = np.empty(logits.shape)

    def fill(rows: slice) -> None:
        own = chances[rows]
        checked(scaled_logits(frozen(logits[rows]), frozen(parts[rows]), frozen(scalings), own))
        np.exp(own, out=own)
        own /= np.einsum("ij->i", own)[:, None]

    map_blocks(fill, row_blocks(len(logits), rows_per_block(logits)))
    return frozen(chances)


def fit_scalings(logits: PlacedRows) -> Array:
    """The scalings of least log loss, by Newton's method in all parts at once."""
    n_cells = logits.cells_per_part
    variances, logarithms, largest = zip(*logits.map(_spreads).collect(), strict=True)
    most_variance = _FURTHEST_SPREAD**2 * np.exp(sum(logarithms))
    if max(largest) > most_variance:  # one such row on the wrong side would hold the factor at 0
        logits = logits.with_values(_pulled_in, most_variance)
        variances, _, _ = zip(*logits.map(_spreads).collect(), strict=True)
    spread = float(np.sqrt(max(sum(variances), 0.0)))
    units = np.append(np.ones(n_cells), max(spread, 1.0))  # how far each parameter moves a logit
    start = np.append(np.zeros(n_cells), _WIDEST_SPREAD / max(spread, _WIDEST_SPREAD))
    prior = _PRIOR_ROWS / logits.n_rows * units**2
    scalings = np.tile(start, (logits.n_parts, 1))
    reach = np.full(logits.n_parts, _LARGEST_STEP)
    steps = np.zeros_like(scalings)
    for _ in range(_MOST_STEPS):
        derivatives = logits.total(_derivatives, scalings)
        hessians = derivatives[:, 1:]
        gradients = derivatives[:, 0] + prior * (scalings - start)
        newton = -np.linalg.solve(hessians + np.diag(prior), gradients[..., None])[..., 0]
        reach[(newton * steps * units**2).sum(axis=1) < 0] /= 2  # it turned back, so the last step was too long
        lengths = np.abs(newton * units).max(axis=1)
        steps = newton * (reach / np.maximum(lengths, reach))[:, None]
        scalings = scalings + steps
        if -(gradients * newton).sum() < _SETTLED:
            break
    return scalings


def _row_variances(logits: Array) -> Array:
    n_cells = logits.shape[1]
    return np.asarray(np.einsum("ij,ij->i", logits, logits) / n_cells - (np.einsum("ij->i", logits) / n_cells) ** 2)


def _spreads(logits: Array, placed: Placed) -> tuple[float, float, float]:
    """Of the logits within a row: these rows' shares of the mean variance and of its mean logarithm, and the most."""
    variances = _row_variances(logits)
    logarithms = np.log(np.maximum(variances, 1.0))
    return float(variances @ placed.weights), float(logarithms @ placed.weights), float(variances.max())


def _pulled_in(logits: Array, parts: Array, most_variance: float) -> Array:
    return np.asarray(logits * np.sqrt(most_variance / np.maximum(_row_variances(logits), most_variance))[:, None])


def _derivatives(logits: Array, placed: Placed, scalings: Array) -> Array:
    """(n_parts, d + 2, d + 1): each part's gradient, and under it its Hessian."""
    gradients = np.zeros(scalings.shape)
    lower = np.zeros((*scalings.shape, scalings.shape[1]))
    chances = calibrated(logits, placed.parts, scalings)
    checked(scaling_sums(frozen(logits), chances, placed.parts, placed.own, placed.weights, gradients, lower))
    return np.concatenate([gradients[:, None], lower + np.tril(lower, -1).swapaxes(1, 2)], axis=1)
