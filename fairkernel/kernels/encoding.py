"""Raw columns turned into codes, and rows into hashes. These serve the input layer and are not public."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel

_GOLDEN_FRACTION = 0.6180339887498949  # its multiples, modulo 1, spread more evenly than any other number's
_GOLDEN_BITS = 0x9E3779B97F4A7C15  # the same fraction of 2 ** 64, the usual multiplier in hashes
_MASK_BITS = 64
_MASKED_FROM_COLUMNS = 32  # shorter rows do not fill the vector registers


@inner
def _mix(bits: np.uint64) -> np.uint64:
    """A bijection in which each input bit affects every output bit (the constants are SplitMix64's)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def match_labels(values: Array, negative: Array, positive: Array, out: Array) -> int:
    """Write 1 where a value is the positive label. Return how many values are neither label.

    values: (n,). negative, positive: (1,) of the same type. out: (n,) uint8.
    """
    if len(out) != len(values) or len(negative) != 1 or len(positive) != 1:
        return len(values)
    no = negative[0]
    yes = positive[0]
    others = 0
    for i in range(len(values)):
        out[i] = values[i] == yes
        others += (values[i] != yes) & (values[i] != no)
    return others


@kernel
def pair_codes(major: Array, minor: Array, n_minor: int, out: Array) -> int:
    """Write `major * n_minor + minor`. All arrays: (n,)."""
    if len(major) != len(out) or len(minor) != len(out):
        return len(out)
    for i in range(len(out)):
        out[i] = np.int64(major[i]) * n_minor + np.int64(minor[i])
    return 0


@kernel
def factorize(words: Array, table: Array, first_rows: Array, out: Array) -> int:
    """Number the distinct rows of `words` as they appear. Return their count, or -1 if `first_rows` is full.

    words: (n, width) unsigned. table: zeroed int32, a power of two longer than first_rows.
    first_rows: (limit,) int64, receives each code's first row. out: (n,) int32.
    """
    if len(out) != len(words) or len(table) <= len(first_rows):
        return -1
    mask = np.uint64(len(table) - 1)
    found = 0
    for i in range(len(words)):
        digest = np.uint64(0)
        for word in words[i]:
            digest = digest * np.uint64(_GOLDEN_BITS) + np.uint64(word)
        slot = _mix(digest) & mask
        while table[slot]:
            first = first_rows[table[slot] - 1]
            differences = 0
            for j in range(words.shape[1]):
                differences += words[first, j] != words[i, j]
            if not differences:
                break
            slot = (slot + np.uint64(1)) & mask
        if not table[slot]:
            if found == len(first_rows):
                return -1
            first_rows[found] = i
            found += 1
            table[slot] = found
        out[i] = table[slot] - 1
    return found


@inner
def _entry_hash(value: float, column: int) -> np.uint64:
    """Zero hashes to zero, so that dense and sparse rows agree. All NaNs hash alike."""
    bits = np.float64(value).view(np.uint64) if value == value else np.uint64(1)
    digest = _mix(bits + np.uint64(column + 1) * np.uint64(_GOLDEN_BITS))
    return np.uint64(0) if value == 0 else digest


@kernel
def hash_dense(X: Array, first_column: int, out: Array) -> int:
    """Add each row's hash into `out`. X: (n, d) float. out: (n,) uint64."""
    if len(out) != len(X):
        return len(X)
    if X.shape[1] == 1:  # a score or an id, which the loop over columns would make three times slower
        for i in range(len(X)):
            out[i] += _entry_hash(X[i, 0], first_column)
        return 0
    for i in range(len(X)):
        digest = np.uint64(0)
        for j in range(X.shape[1]):
            digest += _entry_hash(X[i, j], first_column + j)
        out[i] += digest
    return 0


@kernel
def hash_sparse(data: Array, indices: Array, indptr: Array, out: Array) -> int:
    """`hash_dense` for the arrays of a CSR matrix."""
    if len(indptr) != len(out) + 1:
        return len(out)
    for i in range(len(out)):
        for entry in range(max(indptr[i], 0), min(indptr[i + 1], len(data), len(indices))):
            out[i] += _entry_hash(data[entry], indices[entry])
    return 0


@kernel
def spread_uniforms(hashes: Array, seed: np.uint64, table: Array, out: Array) -> int:
    """Give each hash a number in [0, 1). Its repeats step on by the golden ratio, which spreads them evenly.

    hashes: (n,) uint64. table: zeroed uint32, a power of two above n, or empty to give repeats the same number.
    out: (n,) float64.
    """
    if len(out) != len(hashes) or 0 < len(table) <= len(hashes):
        return len(hashes)
    mask = np.uint64(len(table) - 1)
    salt = _mix(seed + np.uint64(_GOLDEN_BITS))
    for i in range(len(hashes)):
        digest = _mix(hashes[i] ^ salt)
        out[i] = (digest >> np.uint64(11)) * 2.0**-53  # the top 53 bits, which a float64 holds exactly
        if not len(table):
            continue
        slot = digest & mask
        while table[slot] and hashes[table[slot] - 1] != hashes[i]:
            slot = (slot + np.uint64(1)) & mask
        if table[slot]:
            out[i] = (out[table[slot] - 1] + _GOLDEN_FRACTION) % 1.0
        table[slot] = i + 1
    return 0


@inner
def _lowest_bit(mask: np.uint64) -> np.uint64:
    """Its place, read as the exponent of the float that holds it alone."""
    alone = np.float64(mask ^ (mask & (mask - np.uint64(1))))
    return (alone.view(np.uint64) >> np.uint64(52)) - np.uint64(1023)


@kernel
def compress_rows(X: Array, shift: Array, data: Array, indices: Array, indptr: Array) -> int:
    """Write `X - shift` as CSR. Return the number of entries, or -1 if they might not fit.

    X: (n, d). shift: (d,). data, indices: (capacity,). indptr: (n + 1,).
    """
    n, d = X.shape
    if len(shift) != d or len(indptr) != n + 1 or len(data) != len(indices):
        return -1
    used = np.uint64(0)
    indptr[0] = 0
    for i in range(n):
        if np.int64(used) + d > len(data):
            return -1
        if d < _MASKED_FROM_COLUMNS:
            for j in range(d):
                # always written and rarely kept: no branch to mispredict
                data[used] = X[i, j] - shift[j]
                indices[used] = j
                used += np.uint64(X[i, j] != shift[j])
        else:
            for first in range(np.uint64(0), np.uint64(d), np.uint64(_MASK_BITS)):
                mask = np.uint64(0)  # the comparisons vectorise, and only the entries that differ are visited
                for bit in range(min(np.uint64(_MASK_BITS), np.uint64(d) - first)):
                    mask |= np.uint64(X[i, first + bit] != shift[first + bit]) << bit
                while mask:
                    column = first + _lowest_bit(mask)
                    mask &= mask - np.uint64(1)
                    data[used] = X[i, column] - shift[column]
                    indices[used] = column
                    used += np.uint64(1)
        indptr[i + 1] = used
    return np.int64(used)  # type: ignore[return-value]
