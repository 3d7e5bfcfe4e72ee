"""The array type used in annotations. Docstrings give shapes, units and axes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
