"""Which columns X had in fit, and the check that a later X has the same."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from fairkernel.data.columns import column_names, is_frame


@dataclass(frozen=True)
class FeatureColumns:
    """The columns of an X. What its container does not tell is None, and is not checked."""

    count: int | None
    names: tuple[Any, ...] | None

    @classmethod
    def of(cls, X: Any) -> "FeatureColumns":
        if is_frame(X):
            names = tuple(column_names(X))
            return cls(len(names), names)
        if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple):
            return cls(len(X[0]), None)
        shape: tuple[int, ...] = getattr(X, "shape", ())
        return cls(shape[1] if len(shape) == 2 else None, None)

    def check(self, X: Any, owner: str) -> None:
        """Raise a ValueError if X has other columns than these. `owner` names what was fitted."""
        found = FeatureColumns.of(X)
        if self.count is not None and found.count not in (None, self.count):
            raise ValueError(f"X has {found.count} features, but {owner} is expecting {self.count} features as input.")
        if self.names is None or found.names is None or not _comparable(self.names, found.names):
            return
        for position, (name, known) in enumerate(zip(found.names, self.names, strict=True)):
            # Lists compare by identity first, so a NaN label equals itself.
            if [name] != [known]:
                raise ValueError(
                    "The feature names should match those that were passed during fit, in the same order: "
                    f"column {position} of X is {name!r}, and was {known!r}."
                )


def _comparable(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    """Labels other than text are often a frame's default numbers, so only a change in their order counts."""
    return all(isinstance(name, str) for name in first + second) or Counter(first) == Counter(second)
