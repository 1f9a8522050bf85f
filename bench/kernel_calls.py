"""One call of each public kernel, for pytest-benchmark and for the comparison with the hardware."""

from typing import Any

import numpy as np

from fairkernel import kernels


def kernel_calls(n: int, d: int = 32) -> dict[str, tuple[Any, tuple[Any, ...]]]:
    """Each kernel with its arguments. The logistic ones get n entries in all; the others n rows."""
    rng, m = np.random.default_rng(0), max(n // d, 2)
    y, groups, scores, floats = rng.integers(2, size=n), rng.integers(8, size=n), rng.random(n), np.empty(n)
    X, coef, signs, marks = (
        rng.normal(size=(m, d)),
        rng.normal(size=d + 1) / d,
        rng.choice([-1.0, 1.0], m),
        (scores < 0.1).view(np.uint8),
    )
    brackets, sides, none = (
        np.tile([[-0.2, 0, -0.15, 0], [0.15, 0, 0.2, 0]], (4, 1)),
        np.zeros((2, 2)),
        np.empty(0, int),
    )
    arguments = {
        "group_counts": (y, y.copy(), groups, np.zeros((8, 2, 2), int)),
        "group_weights": (y, y.copy(), groups, scores, np.zeros((8, 2, 2, 4))),
        "cell_counts": (groups, np.zeros(8, int)),
        "cell_sums": (groups, scores, None, np.zeros(8)),
        "cutoff_sums": (groups, scores, None, np.linspace(0, 1, 192), np.zeros((8, 193))),
        "score_sums": (groups, scores, None, np.zeros((8, 11, 4))),
        "row_margins": (X, coef, np.empty(m)),
        "weighted_row_sum": (X, signs, np.zeros(d + 1)),
        "logistic_gradient": (X, signs, coef, np.empty(m), np.empty(m), np.zeros(d + 2)),
        "row_curvatures": (np.ones(n), scores, 0.0, floats),
        "logistic_hessian": (X, abs(signs), np.zeros((d + 1, d + 1))),
        "influence_scores": (X, signs, np.array([coef, coef]), np.empty((2, m))),
        "split_by_bracket": (
            groups,
            scores,
            0,
            brackets,
            brackets.copy(),
            marks.copy(),
            np.zeros(8, int),
            np.empty(n, np.int32),
        ),
        "mark_nearest": (groups, scores, np.full(8, n // 80), floats, marks.copy(), np.empty((8, 2))),
        "copy_counts": (groups, marks, np.ones((8, 2), int), marks.copy()),
        "repeat_rows": (marks + 1, 0, np.empty(n + int(marks.sum()), int)),
        "expgrad_step": (sides.copy(), sides, 0.1, 1.0, none, np.empty((4, 0)), sides.copy()),
        "expgrad_pool": (
            scores[:2],
            rng.random((2, 4)),
            sides,
            np.ones(2),
            none,
            4,
            np.empty((4, 4)),
            np.empty((4, 0)),
            sides.copy(),
        ),
    }
    return {name: (getattr(kernels, name), arguments[name]) for name in kernels.__all__}


def success_status(name: str, arguments: tuple[Any, ...]) -> int:
    """What a kernel returns when it accepts every row of its call from `kernel_calls`: 0, unless it returns a count."""
    if name == "split_by_bracket":  # the rows inside their cell's bracket
        cells, scores, _, brackets = arguments[:4]
        keys = np.where(cells % 2, scores, -scores)
        return int(np.sum((brackets[cells, 0] <= keys) & (keys < brackets[cells, 2])))
    if name == "copy_counts":  # the copies of all rows
        cells, near, copies = arguments[:3]
        return int(copies[cells, near].sum())
    if name == "repeat_rows":  # the row numbers written
        return int(arguments[0].sum())
    if name == "expgrad_pool":  # the steps taken, and with so few allowed it stops after the first
        return 1
    return 0


def checked_call(name: str, n: int, d: int) -> tuple[Any, tuple[Any, ...]]:
    """A kernel and its arguments, run once to prove that it accepts them: a refusal would be timed as very fast."""
    kernel, arguments = kernel_calls(n, d)[name]
    expected = success_status(name, arguments)
    if (status := kernel(*arguments)) != expected:
        raise AssertionError(f"{name} returned {status}, where success is {expected}.")
    return kernel, arguments
