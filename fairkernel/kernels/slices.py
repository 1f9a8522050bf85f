"""The cell tables of sets of columns, and the best conjunction in one. These serve `worst_slices` and are not public.

A table has one axis per column, flattened, and 2 or 4 sums per entry. Codes start at 1, so that a table's running
sums start at 0, and a condition (low, high) holds for the codes with low < code <= high.
"""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel

WEIGHT, HITS, ROWS, SQUARES = range(4)  # unweighted rows have the first two only, as the others equal the weight


@kernel
def add_cells(codes: Array, columns: Array, sizes: Array, sums: Array, start: int, work: Array, out: Array) -> int:
    """Add the sums of the cells from `start` on to the table of those columns. Return the cells refused.

    codes: (n_columns, at least n) uint8. columns: (depth,). sizes: (n_columns,). sums: (n, 2 or 4).
    work: uint32, of any length above 0. out: (the product of the columns' sizes, 2 or 4).
    """
    n, width = sums.shape
    if codes.shape[1] < n or len(sizes) != len(codes) or start < 0 or len(work) == 0:
        return max(n, 1)
    if out.shape[1] != width or (width != 2 and width != 4):
        return max(n, 1)
    for column in columns:
        if not 0 <= column < len(codes):
            return max(n, 1)
    refused = 0
    for first in range(start, n, len(work)):
        last = min(first + len(work), n)
        entries = work[: last - first]
        for i in range(len(entries)):
            entries[i] = 0
        for column in columns:
            own = codes[column, first:last]
            size = np.uint32(sizes[column])
            for i in range(len(entries)):
                entries[i] = entries[i] * size + own[i]
        highest = np.uint32(0)
        for i in range(len(entries)):
            highest = max(highest, entries[i])
        if highest >= len(out):
            refused += len(entries)
            continue
        block = sums[first:last].reshape(-1)
        flat = out.reshape(-1)
        if width == 2:  # a constant width lets the compiler unroll
            for i in range(len(entries)):
                for j in range(2):
                    flat[np.uint64(entries[i] * 2 + j)] += block[np.uint64(2 * i + j)]
        else:
            for i in range(len(entries)):
                for j in range(4):
                    flat[np.uint64(entries[i] * 4 + j)] += block[np.uint64(4 * i + j)]
    return refused


@inner
def _log_ratio(observed: float, expected: float) -> float:
    return observed * np.log(observed / expected) if observed > 0 and expected > 0 else 0.0


@inner
def _likelihood_ratio(weight: float, hits: float, all_weight: float, all_hits: float) -> float:
    """How much better two rates, one inside and one outside, explain the hits than one does. In nats."""
    rate = all_hits / all_weight
    rest = all_weight - weight
    inside = _log_ratio(hits, weight * rate) + _log_ratio(weight - hits, weight * (1 - rate))
    outside = _log_ratio(all_hits - hits, rest * rate) + _log_ratio(rest - all_hits + hits, rest * (1 - rate))
    return inside + outside


@inner
def _running_sums(table: Array, columns: Array, sizes: Array, out: Array) -> None:
    flat = table.reshape(-1)
    for i in range(len(flat)):
        out[i] = flat[i]
    span = len(flat)
    for column in columns:
        step = span // sizes[column]
        for first in range(0, len(flat), span):
            for i in range(first + step, first + span):
                out[np.uint64(i)] += out[np.uint64(i - step)]
        span = step


@kernel
def best_conjunction(
    table: Array,
    columns: Array,
    sizes: Array,
    conditions: Array,
    spans: Array,
    totals: Array,
    least: int,
    most: int,
    sign: int,
    work: Array,
    out: Array,
) -> float:
    """Find the conditions, one per column, with the highest likelihood ratio. Return it, 0 for none, or -1 if refused.

    table: (the product of the columns' sizes, 2 or 4). columns: (depth,). sizes: (n_columns,). conditions: (m, 2).
    spans: (n_columns, 2), where each column's conditions start and end. totals: (2 or 4,), of the rows compared.
    A slice has `least` to `most` rows. `sign` is 1 for a high rate, -1 for a low one, and 0 for either.
    work: (2 * table.size,). out: (2, depth); its first row gets the positions of the conditions.
    """
    depth = len(columns)
    width = table.shape[1]
    if depth == 0 or out.shape != (2, depth) or len(work) < 2 * table.size or spans.shape != (len(sizes), 2):
        return -1.0
    if len(totals) != width or (width != 2 and width != 4) or conditions.shape[1] != 2:
        return -1.0
    n_entries = 1
    for column in columns:
        if not 0 <= column < len(sizes) or sizes[column] < 2:
            return -1.0
        if spans[column, 0] < 0 or spans[column, 1] > len(conditions):
            return -1.0
        for i in range(spans[column, 0], spans[column, 1]):
            if not 0 <= conditions[i, 0] < conditions[i, 1] < sizes[column]:
                return -1.0
        n_entries *= sizes[column]
    if n_entries != len(table):
        return -1.0
    rows = ROWS if width == 4 else WEIGHT
    squares = SQUARES if width == 4 else WEIGHT
    all_weight = totals[WEIGHT]
    all_hits = totals[HITS]
    if not 0 < all_hits < all_weight:
        return 0.0
    rate = all_hits / all_weight
    variance = rate * (1 - rate) / all_weight
    _running_sums(table, columns, sizes, work)

    # Depth first. Each level's table lies behind the one before in `work`, and has one axis fewer.
    best = 0.0
    at = out[1]
    level = 0
    first = 0
    length = table.size
    at[0] = spans[columns[0], 0]
    while level >= 0:
        column = columns[level]
        if level == depth - 1:
            for i in range(spans[column, 0], spans[column, 1]):
                low = np.uint64(first + conditions[i, 0] * width)
                high = np.uint64(first + conditions[i, 1] * width)
                weight = work[high] - work[low]
                hits = work[high + np.uint64(HITS)] - work[low + np.uint64(HITS)]
                square = work[high + np.uint64(squares)] - work[low + np.uint64(squares)]
                excess = hits - rate * weight
                # Pearson's statistic bounds the ratio from above, and needs no logarithm.
                if excess * excess <= best * variance * square * (all_weight - weight):
                    continue
                count = work[high + np.uint64(rows)] - work[low + np.uint64(rows)]
                if sign * excess < 0 or not least <= count <= most or square <= 0 or not 0 < weight < all_weight:
                    continue
                score = _likelihood_ratio(weight, hits, all_weight, all_hits) * weight / square
                if score > best:
                    best = score
                    at[level] = i
                    for j in range(depth):
                        out[0, j] = at[j]
        elif at[level] < spans[column, 1]:
            step = length // sizes[column]
            below = first + conditions[at[level], 0] * step
            above = first + conditions[at[level], 1] * step
            total = step - width + rows
            if work[above + total] - work[below + total] < least:
                at[level] += 1
                continue
            first += length
            length = step
            for i in range(step):
                work[np.uint64(first + i)] = work[np.uint64(above + i)] - work[np.uint64(below + i)]
            level += 1
            at[level] = spans[columns[level], 0]
            continue
        level -= 1
        if level >= 0:
            length *= sizes[columns[level]]
            first -= length
            at[level] += 1
    return best
