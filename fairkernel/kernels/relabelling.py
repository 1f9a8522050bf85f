"""The cheapest way to move rows from the classes that have too many to those that have too few.

It is a least-cost flow between classes, solved exactly by successive shortest paths. The edge from one class to another
costs what its cheapest row loses by that move, so each pair of classes keeps a heap of rows. A path may pass through
classes that are full: a row that was moved before then moves on, or goes home, and so corrects an earlier choice.
"""

from typing import NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.kernels._compile import inner, kernel

_CHILDREN = 16  # of an entry in a heap. Each level costs a write to a random row, so a flat heap beats a binary one


class Heaps(NamedTuple):
    """For each pair of classes, the rows that are in the first and may move to the second, the cheapest on top."""

    starts: Array  # (k, k) int64: where each heap begins in `costs` and `rows`
    lengths: Array  # (k, k) int64
    costs: Array  # (n_entries,) float64
    rows: Array  # (n_entries,) int32
    places: Array  # (n, k) int32: each row's place in the heap that leads from its present class to each other

    @classmethod
    def empty(cls, counts: Array, excess: Array) -> "Heaps":
        """`counts` are the rows of each class, and `excess` how many it has too many, or below 0 too few."""
        takes = excess < 0
        most_held = np.where(takes, -excess, counts)
        room = most_held[:, None] * (takes[:, None] | takes)
        starts = room.cumsum().reshape(room.shape) - room
        places = np.empty((counts.sum(), len(counts)), np.int32)
        return cls(starts, np.zeros_like(starts), np.empty(room.sum()), np.empty(room.sum(), np.int32), places)


@inner
def _wide(number: int) -> int:
    """Numba's `int` keeps an int32 as it is, and each kernel that got one would compile again."""
    return np.int64(number)  # type: ignore[return-value]


@inner
def _settle(
    costs: Array, rows: Array, places: Array, target: int, start: int, length: int, hole: int, cost: float, row: int
) -> None:
    """Put a row into a heap that has a hole. Of equal costs, the earlier row is on top."""
    while hole > 0:
        parent = start + (hole - 1) // _CHILDREN
        if (costs[parent], rows[parent]) < (cost, row):
            break
        costs[start + hole] = costs[parent]
        rows[start + hole] = rows[parent]
        places[rows[parent], target] = hole
        hole = parent - start
    while _CHILDREN * hole + 1 < length:
        child = start + _CHILDREN * hole + 1
        for other in range(child + 1, min(child + _CHILDREN, start + length)):
            if costs[other] <= costs[child] and (costs[other] < costs[child] or rows[other] < rows[child]):
                child = other
        if (cost, row) < (costs[child], rows[child]):
            break
        costs[start + hole] = costs[child]
        rows[start + hole] = rows[child]
        places[rows[child], target] = hole
        hole = child - start
    costs[start + hole] = cost
    rows[start + hole] = row
    places[row, target] = hole


@inner
def _enter(heaps: Heaps, scores: Array, excess: Array, row: int, home: int, present: int) -> None:
    """List the moves that are open to a row in its present class: home, or to a class that had too few."""
    starts, lengths, costs, rows, places = heaps
    for target in range(len(excess)):
        if target != present and (excess[target] < 0 or target == home):
            hole = lengths[present, target]
            lengths[present, target] = hole + 1
            cost = scores[row, present] - scores[row, target]
            _settle(costs, rows, places, target, starts[present, target], hole + 1, hole, cost, row)


@inner
def _leave(heaps: Heaps, excess: Array, row: int, home: int, present: int) -> None:
    """Undo `_enter`."""
    starts, lengths, costs, rows, places = heaps
    for target in range(len(excess)):
        if target != present and (excess[target] < 0 or target == home):
            start = starts[present, target]
            length = lengths[present, target] - 1
            lengths[present, target] = length
            hole = _wide(places[row, target])
            if hole < length:
                last = start + length
                _settle(costs, rows, places, target, start, length, hole, costs[last], _wide(rows[last]))


@inner
def _shortest_path(heaps: Heaps, source: int, left: Array, work: Array, previous: Array) -> int:
    """Dijkstra's search for the nearest class that still has too few. Returns it, or -1 if costs overflow."""
    starts, lengths, costs, _, _ = heaps
    prices = work[0]  # with these added, no edge costs less than nothing
    distances = work[1]
    is_open = work[2]
    for label in range(len(left)):
        distances[label] = np.inf
        is_open[label] = True
    distances[source] = 0.0
    nearest = source
    while left[nearest] >= 0:
        reached = nearest
        is_open[reached] = False
        least = np.inf
        for target in range(len(left)):
            if not is_open[target]:
                continue
            if lengths[reached, target]:
                distance = distances[reached] + costs[starts[reached, target]] + prices[reached] - prices[target]
                if distance < distances[target]:
                    distances[target] = distance
                    previous[target] = reached
            # On ties, a class with room ends the search at once.
            if distances[target] < least or (distances[target] == least and left[target] < 0):
                least = distances[target]
                nearest = target
        if not np.isfinite(least):
            return -1
    for label in range(len(left)):
        prices[label] += min(distances[label] - distances[nearest], 0.0)
    return nearest


@inner
def _have_room(heaps: Heaps, labels: Array, excess: Array, counts: Array) -> bool:
    """Whether the heaps are laid out for these rows, each of which is in a class that has too many."""
    k = len(excess)
    for label in range(k):
        counts[label] = 0
    for label in labels:
        if not 0 <= label < k or excess[label] <= 0:
            return False
        counts[label] += 1
    end = 0
    for source in range(k):
        for target in range(k):
            if heaps.starts[source, target] != end or heaps.lengths[source, target]:
                return False
            end += -excess[source] if excess[source] < 0 else counts[source] * (excess[target] < 0)
    return end <= min(len(heaps.costs), len(heaps.rows))


@kernel
def cheapest_moves(
    labels: Array, scores: Array, excess: Array, heaps: Heaps, work: Array, tallies: Array, out: Array
) -> int:
    """Move exactly `excess[c]` rows out of each class, or minus that many into it, at the least total loss of score.

    Parameters
    ----------
    labels : int32 ndarray of shape (n,)
        The rows' classes. Each has too many rows.
    scores : float64 ndarray of shape (n, k)
        Finite.
    excess : int64 ndarray of shape (k,)
        Sums to 0.
    heaps : Heaps
        From `Heaps.empty`, for these labels and this excess.
    work : float64 ndarray of shape (3, k)
        Scratch space. Its first line ends as prices: no row has a higher score plus price in a class open to it.
    tallies : int64 ndarray of shape (2, k)
        Scratch space.
    out : int32 ndarray of shape (n,)
        Receives the new classes.

    Returns
    -------
    int
        0, or -1 if the input is refused.
    """
    n = len(labels)
    k = len(excess)
    if scores.shape != (n, k) or heaps.places.shape != (n, k) or heaps.starts.shape != (k, k) or len(out) != n:
        return -1
    if heaps.lengths.shape != (k, k) or work.shape != (3, k) or tallies.shape != (2, k):
        return -1
    if excess.sum() or not _have_room(heaps, labels, excess, tallies[0]):
        return -1
    for row in range(n):
        home = _wide(labels[row])
        out[row] = home
        _enter(heaps, scores, excess, row, home, home)

    left = tallies[0]
    previous = tallies[1]
    prices = work[0]
    n_moves = 0
    for target in range(k):
        left[target] = excess[target]
        n_moves += max(excess[target], 0)
        prices[target] = 0.0
        for source in range(k):
            if heaps.lengths[source, target]:
                prices[target] = min(prices[target], heaps.costs[heaps.starts[source, target]])

    for _ in range(n_moves):
        source = _wide(0)
        for label in range(k):  # classes that empty in step take few rows that another needs, so paths stay short
            if left[label] > 0 and (left[source] <= 0 or left[label] * excess[source] > left[source] * excess[label]):
                source = label
        target = _shortest_path(heaps, source, left, work, previous)
        if target < 0:
            return -1
        left[source] -= 1
        left[target] += 1
        while target != source:  # from the end, so that a row leaves each class before another enters it
            present = previous[target]
            row = _wide(heaps.rows[heaps.starts[present, target]])
            home = _wide(labels[row])
            _leave(heaps, excess, row, home, present)
            _enter(heaps, scores, excess, row, home, target)
            out[row] = target
            target = present
    return 0


@kernel
def priced_moves(
    labels: Array, scores: Array, prices: Array, targets: Array, out: Array, margins: Array, shed: Array
) -> int:
    """Give each row its own class or a target, whichever has the highest score plus price. Return 0, or -1 if refused.

    labels, out: (n,) int32. scores: (n, k). prices: (k,). targets: (t,) int64. margins: (n,), gets each choice's lead
    over the next best. shed: (k,) int64, gains the rows that leave each class less those that enter it.
    """
    n, k = scores.shape
    if len(labels) != n or len(out) != n or len(margins) != n or len(prices) != k or len(shed) != k:
        return -1
    for at in range(len(targets)):
        if not 0 <= targets[at] < k:
            return -1
    for row in range(n):
        home = np.uint64(labels[row])
        if home >= np.uint64(k):
            return -1
        chosen = np.int64(home)
        best = scores[row, home] + prices[home]
        second = -np.inf
        for at in range(len(targets)):
            target = np.uint64(targets[at])
            value = scores[row, target] + prices[target]
            chosen += (value > best) * (targets[at] - chosen)  # as good as random, so a sum and not a branch
            second = max(second, min(best, value))
            best = max(best, value)
        out[row] = chosen
        margins[row] = best - second
        shed[home] += 1
        shed[np.uint64(chosen)] -= 1
    return 0
