"""The shape in which data sets are handed out."""

from dataclasses import dataclass

from fairkernel.arrays import Array


@dataclass(frozen=True)
class Dataset:
    """Features `X`, 0/1 labels `y`, `sensitive` columns by name, and `feature_names`.

    Indexing with a slice, a mask or row numbers gives those rows.
    """

    X: Array
    y: Array
    sensitive: dict[str, Array]
    feature_names: list[str]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Array) -> "Dataset":
        sensitive = {name: column[rows] for name, column in self.sensitive.items()}
        return Dataset(self.X[rows], self.y[rows], sensitive, self.feature_names)
