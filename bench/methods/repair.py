"""Score repair: fit on one sample and transform another of the same size."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bench.methods import Case, Options, random_rows

SCORES = {
    "smooth": lambda scores: scores,
    "heavy tail": lambda scores: (1 - scores) ** -6,
    "deciles": lambda scores: np.ceil(10 * scores),
    "mass at zero": lambda scores: np.maximum(scores - 0.4, 0),
}
_CUTOFFS = 20_000  # at which the distance is taken: it is then within 0.0002 of that over all cut-offs


class Scored(NamedTuple):
    scores: np.ndarray
    groups: np.ndarray
    weights: np.ndarray | None = None


def scored_rows(n_rows: int, n_groups: int, kind: str, seed: int, is_weighted: bool = False) -> Scored:
    rows = random_rows(n_rows, n_groups, seed)
    weights = np.random.default_rng([seed, 1]).uniform(0.5, 2, n_rows) if is_weighted else None
    return Scored(SCORES[kind](rows.X), rows.groups, weights)


def distance(scores: np.ndarray, groups: np.ndarray) -> float:
    """The largest Kolmogorov-Smirnov distance between two groups, in plain NumPy."""
    cutoffs = np.sort(scores)[:: max(len(scores) // _CUTOFFS, 1)]
    lowest, highest = np.ones(len(cutoffs)), np.zeros(len(cutoffs))
    for own in np.split(scores[groups.argsort()], np.bincount(groups).cumsum()[:-1]):
        shares = np.sort(own).searchsorted(cutoffs, "right") / len(own)
        lowest, highest = np.minimum(lowest, shares), np.maximum(highest, shares)
    return float((highest - lowest).max())


def quality(new: Scored, repaired: np.ndarray) -> dict[str, float]:
    change = np.sqrt(np.mean((repaired - new.scores) ** 2))
    return {"distance": distance(repaired, new.groups), "rms change": float(change)}


def cases(options: Options) -> Iterator[Case]:
    settings = [(1000, 4, "smooth", False)]
    if not options.quick:
        settings += [(10**6, 4, kind, False) for kind in SCORES]
        settings += [(10**6, 1000, "smooth", False), (10**6, 4, "smooth", True)]
    for n_rows, n_groups, kind, is_weighted in settings:
        fitted, new = (scored_rows(n_rows, n_groups, kind, seed, is_weighted) for seed in (0, 1))
        labels = {"rows": n_rows, "groups": n_groups, "scores": kind, "weights": is_weighted}
        # EquiPy takes no weights, and its time grows with the square of the groups. It is slow, so two kinds must do.
        has_equipy = n_groups == 4 and not is_weighted and kind in ("smooth", "deciles")
        yield Case(
            labels, {"fitted": fitted, "new": new}, partial(quality, new), leave_out=("equipy",) * (not has_equipy)
        )
