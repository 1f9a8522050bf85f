"""The shape in which data sets are handed out."""

from dataclasses import dataclass

from fairkernel.arrays import Array


@dataclass(frozen=True)
class Dataset:
    """Rows of a data set. Indexing with a slice, a mask or row numbers gives those rows.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
        The features.
    y : ndarray of shape (n_rows,)
        The labels, 0 or 1.
    sensitive : dict of ndarray of shape (n_rows,)
        The sensitive columns, by name.
    feature_names : list of str
        One for each column of `X`.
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
