"""One labelled training image."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array

IGNORED = -1
"""The class index of a box that the loss counts neither as an object nor as background."""


@dataclass(frozen=True)
class Sample:
    """BGR pixels, (N, 4) boxes in pixels, their (N,) class indices, and an optional mask of 0 and 255."""

    pixels: Array
    xyxy: Array = field(default_factory=lambda: np.zeros((0, 4)))
    class_id: Array = field(default_factory=lambda: np.zeros(0, int))
    mask: Array | None = None


Sampler = Callable[[Generator], Sample]
