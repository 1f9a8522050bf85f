"""Which partition of a dataframe a task has been given.

Dask tells a task its number only among the partitions that are asked for: `.partitions[2]` and `.tail()` see a 0.
So a partition is known by its content.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Fingerprint(NamedTuple):
    """The same whatever the order of the rows."""

    n_rows: int
    digests: tuple[int, ...]

    @classmethod
    def of(cls, columns: Sequence[Any]) -> "Fingerprint":
        from pandas.util import hash_pandas_object

        return cls(
            len(columns[0]), tuple(int(hash_pandas_object(own, index=False).to_numpy().sum()) for own in columns)
        )


def true_number(own: Fingerprint, known: list[Fingerprint], told: int) -> int:
    """The length alone must do where computed floats vary in their last digit from run to run."""
    alike = [number for number, other in enumerate(known) if other == own]
    alike = alike or [number for number, other in enumerate(known) if other.n_rows == own.n_rows]
    return told if told in alike or not alike else alike[0]
