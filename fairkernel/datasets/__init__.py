"""Data to try the methods on: Adult, and a generator of biased data."""

from fairkernel.datasets.adult import load_adult
from fairkernel.datasets.synthetic import make_biased
from fairkernel.datasets.tabular import Dataset

__all__ = ["Dataset", "load_adult", "make_biased"]
