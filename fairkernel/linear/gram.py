"""`X' diag(curvatures) X`, with a column of ones after X: the Hessian of any loss on linear margins."""

from collections.abc import Callable

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels import logistic_hessian
from fairkernel.linear.design import Block, Design, check_columns, dense_view
from fairkernel.support.threads import map_blocks

_BLAS_FROM_COLUMNS = 224  # from here on, BLAS beats the kernel at a dense Hessian
_BLAS_ENTRIES = 1 << 16  # scaled at a time for BLAS, so that the copy stays in cache
_LEAST_BLAS_ROWS = 512  # fewer would not repay a pass over the Hessian
_GOLDEN_STEP = np.uint32(2654435769)  # 2 ** 32 over the golden ratio: its multiples stand in for random draws

# Each lane of blocks adds into a Hessian of its own, so large Hessians get fewer lanes.
_LARGE_HESSIAN = 256  # columns
_LANES = 8
_LANES_IF_LARGE = 4


def sampled(curvatures: Array, threshold: float) -> Array:
    """A curvature below the threshold becomes the threshold or 0, at the odds that keep its mean."""
    draws = np.arange(1, len(curvatures) + 1, dtype=np.uint32) * _GOLDEN_STEP
    return np.asarray(np.maximum(curvatures, threshold) * (curvatures > draws * (threshold * 2.0**-32)))


def weighted_gram(design: Design, curvatures_of: Callable[[slice], Array]) -> Array:
    """(d + 1, d + 1). `curvatures_of` gives those of one block's rows, and a row with 0 is skipped."""
    size = design.n_columns + 1
    blocks = design.blocks

    def add_up(lane: list[Block]) -> Array:
        out = np.zeros((size, size))
        for span, rows in lane:
            dense = dense_view(rows)
            if dense is None or size < _BLAS_FROM_COLUMNS:
                check_columns(logistic_hessian(rows, curvatures_of(span), out))
            else:
                _add_by_blas(dense, curvatures_of(span), out)
        return out

    n_lanes = min(len(blocks), _LANES if size < _LARGE_HESSIAN else _LANES_IF_LARGE)
    first, *others = map_blocks(add_up, [blocks[lane::n_lanes] for lane in range(n_lanes)])
    total = sum(others, first)
    return np.where(np.tri(size, dtype=bool), total, total.T)  # the kernel fills only the lower triangle


def _add_by_blas(dense: Array, curvatures: Array, out: Array) -> None:
    chosen = np.flatnonzero(curvatures)
    step = max(_BLAS_ENTRIES // len(out), _LEAST_BLAS_ROWS)
    for start in range(0, len(chosen), step):
        some = chosen[start : start + step]
        roots = np.sqrt(curvatures[some])
        scaled = dense[some] * roots[:, None]
        out[:-1, :-1] += scaled.T @ scaled
        out[-1] += np.append(roots @ scaled, roots @ roots)
