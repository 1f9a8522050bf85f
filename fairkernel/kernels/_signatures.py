"""The argument types with which the package calls each kernel. `warmup` compiles exactly these."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from numba import types
from numba.core.types import boolean, float32, float64, int8, int16, int32, int64, none, uint8, uint32, uint64

from fairkernel.kernels import (
    bands,
    boosting,
    boundary,
    choices,
    class_means,
    class_voting,
    confusions,
    continuous,
    copies,
    curves,
    dual_simplex,
    encoding,
    expgrad,
    hessian,
    leads,
    leverage,
    logistic,
    moments,
    pricing,
    quantiles,
    ranking,
    relabelling,
    simplex,
    slices,
    stops,
    voting,
)


def _own(dtype: Any, ndim: int = 1) -> Any:
    return types.Array(dtype, ndim, "C")


def _frozen(dtype: Any, ndim: int = 1) -> Any:
    return types.Array(dtype, ndim, "C", readonly=True)


VECTOR, MATRIX, CUBE = (_own(float64, ndim) for ndim in (1, 2, 3))
FROZEN_VECTOR, FROZEN_MATRIX, FROZEN_CUBE = (_frozen(float64, ndim) for ndim in (1, 2, 3))
INT32S, INT64S, BYTES, SINGLES = map(_own, (int32, int64, uint8, float32))
INT64_MATRIX = _own(int64, 2)
CODES = _frozen(int32)

# A list holds the types that one argument may have.
WEIGHTS = [none, FROZEN_VECTOR]
RAW_CODES = [_frozen(dtype) for dtype in (int8, int16, int32, int64)]
USUAL_CODES = [_frozen(dtype) for dtype in (int8, int32, int64)]
WIDE_CODES = [_frozen(dtype) for dtype in (int32, int64)]
LABELS = [*USUAL_CODES, FROZEN_VECTOR]
LABEL_PAIRS = [  # `count_confusions` turns every other pair into one of these
    *((labels, labels) for labels in LABELS),
    *((labels, _frozen(int8)) for labels in (*WIDE_CODES, FROZEN_VECTOR)),
    (FROZEN_VECTOR, _frozen(int64)),
]
DENSE = [_frozen(dtype, 2) for dtype in (float64, float32)]
COLUMNS = [types.Tuple((matrix, types.UniTuple(int64, 2))) for matrix in DENSE]
SPARSE = [types.Tuple((_frozen(dtype), index, index)) for dtype in (float64, float32) for index in WIDE_CODES]
ROWS = DENSE + COLUMNS + SPARSE
HEAPS = types.NamedTuple((INT64_MATRIX, INT64_MATRIX, VECTOR, INT32S, _own(int32, 2)), relabelling.Heaps)

# Each entry is a kernel and its arguments. Processes take the files in this order, so the slowest come first.
_CALLS: list[tuple[Any, ...]] = [
    (logistic.logistic_gradient, ROWS, VECTOR, VECTOR, VECTOR, VECTOR, VECTOR),
    (logistic.softmax_terms, MATRIX, MATRIX, VECTOR, MATRIX),
    (logistic.row_margins, ROWS, VECTOR, VECTOR),
    (logistic.weighted_row_sum, ROWS, VECTOR, VECTOR),
    (hessian.logistic_hessian, ROWS, VECTOR, MATRIX),
    (logistic.influence_scores, ROWS, VECTOR, MATRIX, MATRIX),
    (boundary.boundary_sums, ROWS, VECTOR, CODES, FROZEN_VECTOR, VECTOR, MATRIX, MATRIX),
    (hessian.row_curvatures, VECTOR, VECTOR, float64, VECTOR),
    (boundary.boundary_curvatures, VECTOR, VECTOR, VECTOR, VECTOR, float64, float64, float64, VECTOR),
    *((moments.group_counts, *pair, USUAL_CODES, _own(int64, 3)) for pair in LABEL_PAIRS),
    (moments.group_weights, _frozen(int8), _frozen(int8), RAW_CODES, FROZEN_VECTOR, _own(float64, 4)),
    (moments.cell_counts, RAW_CODES, INT64S),
    (moments.cell_sums, RAW_CODES, none, FROZEN_VECTOR, VECTOR),
    (moments.cell_sums, CODES, FROZEN_VECTOR, WEIGHTS, VECTOR),
    (moments.cutoff_sums, CODES, FROZEN_VECTOR, WEIGHTS, FROZEN_VECTOR, MATRIX),
    (moments.score_sums, CODES, FROZEN_VECTOR, WEIGHTS, CUBE),
    (encoding.pair_codes, RAW_CODES, RAW_CODES, int64, INT32S),
    (encoding.pair_codes, WIDE_CODES, WIDE_CODES, int64, INT64S),
    *((encoding.match_labels, labels, _own(labels.dtype), _own(labels.dtype), _own(int8)) for labels in LABELS),
    (encoding.factorize, [_frozen(uint8, 2), _frozen(uint32, 2)], INT32S, INT64S, INT32S),
    (encoding.hash_dense, DENSE, int64, _own(uint64)),
    *((encoding.hash_sparse, FROZEN_VECTOR, index, index, _own(uint64)) for index in WIDE_CODES),
    (encoding.spread_uniforms, _own(uint64), uint64, _own(uint32), VECTOR),
    (encoding.compress_rows, DENSE, VECTOR, VECTOR, INT32S, INT32S),
    *((confusions.class_counts, labels, labels, USUAL_CODES, _own(int64, 3)) for labels in USUAL_CODES),
    *(
        (confusions.class_weights, labels, labels, USUAL_CODES, FROZEN_VECTOR, _own(float64, 4))
        for labels in USUAL_CODES
    ),
    (leads.class_leads, CODES, FROZEN_MATRIX, VECTOR),
    (ranking.split_by_bracket, CODES, FROZEN_VECTOR, int64, MATRIX, MATRIX, BYTES, INT64S, INT32S),
    (ranking.mark_nearest, CODES, FROZEN_VECTOR, INT64S, VECTOR, BYTES, MATRIX),
    (copies.copy_counts, CODES, BYTES, INT64_MATRIX, [BYTES, INT64S]),
    (copies.repeat_rows, [BYTES, INT64S], int64, INT64S),
    (expgrad.step_multipliers, MATRIX, MATRIX, float64, float64, INT64S, MATRIX, MATRIX),
    (expgrad.expgrad_step, MATRIX, MATRIX, float64, float64, INT64S, MATRIX, MATRIX),
    (expgrad.pool_multipliers, VECTOR, MATRIX, MATRIX, VECTOR, INT64S, int64, MATRIX, MATRIX, MATRIX),
    (expgrad.expgrad_pool, VECTOR, MATRIX, MATRIX, VECTOR, INT64S, int64, MATRIX, MATRIX, MATRIX),
    (simplex.simplex_pivots, MATRIX, VECTOR, INT64S, MATRIX, int64, INT64S, MATRIX),
    (dual_simplex.dual_pivots, MATRIX, VECTOR, VECTOR, VECTOR, INT64S, MATRIX, int64, INT64S, MATRIX, VECTOR),
    (continuous.cumulative_lags, FROZEN_VECTOR, CODES, WEIGHTS, MATRIX, INT64S, MATRIX, MATRIX),
    (continuous.power_sums, RAW_CODES, FROZEN_VECTOR, FROZEN_VECTOR, WEIGHTS, MATRIX),
    (relabelling.cheapest_moves, CODES, MATRIX, INT64S, HEAPS, MATRIX, INT64_MATRIX, INT32S),
    (relabelling.priced_moves, CODES, MATRIX, VECTOR, INT64S, INT32S, VECTOR, INT64S),
    (class_means.sums_by_class, FROZEN_MATRIX, CODES, MATRIX),
    (class_means.squares_around, FROZEN_MATRIX, FROZEN_VECTOR, VECTOR),
    (slices.add_cells, _own(uint8, 2), INT64S, INT64S, MATRIX, int64, _own(uint32), MATRIX),
    (
        slices.best_conjunction,
        MATRIX,
        INT64S,
        INT64S,
        INT64_MATRIX,
        INT64_MATRIX,
        VECTOR,
        int64,
        int64,
        int64,
        VECTOR,
        INT64_MATRIX,
    ),
    (quantiles.bin_scores, FROZEN_VECTOR, CODES, float64, float64, int64, INT32S),
    (quantiles.keep_marked, CODES, _own(boolean), INT32S),
    (quantiles.blend_ranks, VECTOR, INT64_MATRIX, MATRIX),
    (quantiles.find_runs, FROZEN_MATRIX, INT64_MATRIX, _own(int16, 3)),
    (quantiles.gather_by_slot, FROZEN_VECTOR, CODES, INT64S, VECTOR),
    (
        quantiles.move_scores,
        FROZEN_VECTOR,
        CODES,
        FROZEN_MATRIX,
        _frozen(int16, 3),
        INT64S,
        FROZEN_MATRIX,
        float64,
        float64,
        boolean,
        _own(uint64),
        VECTOR,
        INT32S,
    ),
    (quantiles.spread_blocks, INT32S, VECTOR, FROZEN_VECTOR, INT64S, _frozen(int16, 3), INT64S, FROZEN_MATRIX, VECTOR),
    (choices.scaled_logits, FROZEN_MATRIX, CODES, FROZEN_MATRIX, MATRIX),
    (choices.scaling_sums, FROZEN_MATRIX, FROZEN_MATRIX, CODES, CODES, FROZEN_VECTOR, MATRIX, CUBE),
    (choices.rank_classes, FROZEN_MATRIX, CODES, FROZEN_CUBE, VECTOR),
    (choices.smooth_choices, FROZEN_MATRIX, CODES, FROZEN_CUBE, float64, FROZEN_VECTOR, MATRIX, CUBE),
    (
        choices.choice_curvature,
        FROZEN_MATRIX,
        CODES,
        MATRIX,
        FROZEN_VECTOR,
        CODES,
        CODES,
        FROZEN_MATRIX,
        INT32S,
        VECTOR,
        CUBE,
    ),
    (boosting.boundary_sums, CODES, FROZEN_VECTOR, WEIGHTS, float64, float64, float64, MATRIX),
    (boosting.priced_gradients, CODES, SINGLES, WEIGHTS, VECTOR, VECTOR, float64, SINGLES, SINGLES),
    (boosting.spread_gradients, _own(float32, 2), SINGLES, WEIGHTS, VECTOR, VECTOR, float64, SINGLES, SINGLES),
    (boosting.balance_sides, MATRIX, VECTOR, INT64S, MATRIX),
    (boosting.crossing_sums, INT32S, VECTOR, VECTOR, MATRIX, VECTOR, CUBE),
    (curves.roc_points, VECTOR, VECTOR, none, none, float64, float64, MATRIX),
    (curves.roc_points, VECTOR, VECTOR, VECTOR, VECTOR, float64, float64, MATRIX),
    (curves.summarise_curve, MATRIX, float64),
    (curves.mark_corners, MATRIX, float64, _own(uint32), _own(boolean)),
    (bands.place_rows, FROZEN_VECTOR, WIDE_CODES, VECTOR, VECTOR, _own(int8)),
    (bands.narrowest_bands, MATRIX, _own(boolean), INT64S, MATRIX, MATRIX, MATRIX, INT64_MATRIX, MATRIX),
    *((leverage.sparse_leverages, *rows, MATRIX, VECTOR) for rows in SPARSE),
    (pricing.price_columns, FROZEN_MATRIX, FROZEN_VECTOR, float64, VECTOR, VECTOR, VECTOR, VECTOR, VECTOR),
    (pricing.draw_columns, VECTOR, float64, float64, INT64S),
    (pricing.split_bundles, FROZEN_MATRIX, FROZEN_VECTOR, VECTOR, float64, INT32S, INT64_MATRIX, MATRIX),
    (voting.add_votes, FROZEN_VECTOR, [none, CODES], MATRIX, MATRIX, VECTOR),
    (class_voting.add_class_votes, FROZEN_MATRIX, MATRIX, VECTOR, MATRIX),
    (stops.bin_margins, FROZEN_MATRIX, VECTOR, INT32S, int64, INT32S, INT64S, MATRIX),
]

FILES = list(dict.fromkeys(kernel.__module__ for kernel, *_ in _CALLS))


def signatures_in(file: str) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each kernel of one of the `FILES`, with each tuple of argument types."""
    for kernel, *arguments in _CALLS:
        if kernel.__module__ == file:
            for signature in product(*(each if isinstance(each, list) else [each] for each in arguments)):
                yield kernel, signature
