"""What each rate and criterion means when a classifier chooses among several classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.criteria import ACCURACY, ERROR, FALSE_POSITIVE, TRUE_POSITIVE, Rate

OF_ALL_CLASSES = (ERROR, ACCURACY)  # one rate whatever the number of classes; the others have one for each


@dataclass(frozen=True, kw_only=True)
class ClassRate(Rate):
    """A rate whose tuples have an entry per true class. Its decision is the choice of one class."""

    binary: Rate  # what it would be called for yes or no
    chosen: int | None  # the position of that class. None is each row's own
    label: Any = None  # and the class itself
    rows_counted: str = "rows"

    @property
    def family(self) -> Rate:
        return self.binary

    @property
    def rows(self) -> str:
        return self.rows_counted

    def outputs_among(self, outputs: tuple[str, ...]) -> Array:
        return np.arange(len(outputs)) if self.chosen is None else np.full(len(outputs), self.chosen)


def class_outputs(n_classes: int) -> tuple[str, ...]:
    """A classifier's outputs: for each class, whether it is chosen."""
    return tuple(f"class {position}" for position in range(n_classes))


def of_class(kind: Rate, classes: Sequence[Any], chosen: int) -> ClassRate:
    """The rate for one class against the rest."""
    label = classes[chosen]

    def spread(pair: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(pair[own == chosen] for own in range(len(classes)))

    names = {"rows": "rows", "positives": f"rows of class {label!r}", "negatives": f"rows outside class {label!r}"}
    return ClassRate(
        f"{kind.name} of class {label!r}",
        spread(kind.counted),
        spread(kind.slope),
        spread(kind.offset),
        binary=kind,
        chosen=chosen,
        label=label,
        rows_counted=names[kind.rows],
    )


def of_all_classes(kind: Rate, n_classes: int) -> ClassRate:
    """The error rate or the accuracy: each row counts as a positive of its own class."""
    counted, slope, offset = ((pair[1],) * n_classes for pair in (kind.counted, kind.slope, kind.offset))
    return ClassRate(kind.name, counted, slope, offset, binary=kind, chosen=None)


def _mistaken_for(classes: Sequence[Any], true: int, chosen: int) -> ClassRate:
    """An entry off the diagonal of the confusion matrix."""
    only_true = tuple(float(own == true) for own in range(len(classes)))
    return ClassRate(
        f"share of class {classes[true]!r} taken for {classes[chosen]!r}",
        only_true,
        only_true,
        (0.0,) * len(classes),
        binary=FALSE_POSITIVE,
        chosen=chosen,
        label=classes[chosen],
        rows_counted=f"rows of class {classes[true]!r}",
    )


def class_rates(kinds: Sequence[Rate], classes: Sequence[Any]) -> list[Rate]:
    """The rates behind a criterion's `kinds`. Equalized odds asks that the whole confusion matrix agree."""
    positions = range(len(classes))
    rates: list[Rate] = []
    for kind in kinds:
        if kind.of_scores:
            raise ValueError(f"{kind.name}_parity needs two classes. Pass pos_label for one class against the rest.")
        if kind in OF_ALL_CLASSES:
            rates.append(of_all_classes(kind, len(classes)))
        elif kind == FALSE_POSITIVE and TRUE_POSITIVE in kinds:
            rates += [
                _mistaken_for(classes, true, chosen) for true in positions for chosen in positions if true != chosen
            ]
        else:
            rates += [of_class(kind, classes, chosen) for chosen in positions]
    return rates
