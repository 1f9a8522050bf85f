"""The type of every array. Docstrings give shapes and dtypes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
