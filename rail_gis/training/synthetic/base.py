"""The interface of a model's sample source, and a cache of renders."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from rail_gis.errors import InputError
from rail_gis.simulation.textures import choose_item
from rail_gis.training.data.public_sets import PUBLIC_SETS, read_yolo_samples
from rail_gis.training.data.sample import Sample


class SampleSource(ABC):
    """Renders images, and mixes in the public data sets in `data` where that is given."""

    classes: ClassVar[list[str]]
    landmarks: ClassVar[list[str]] = []
    metres_per_px: ClassVar[float]

    def __init__(self, data: Path | None = None, fonts: Path | None = None, without_season: str = "") -> None:
        self.data, self.fonts, self.without_season = data, fonts, without_season
        self.credits = ["Images rendered by Rail GIS"]
        if data and not any((data / name).is_dir() for name in PUBLIC_SETS):
            raise InputError(
                f"--data {data}: expected one or more of the directories {', '.join(PUBLIC_SETS)}."
            )
        self.load_inputs()

    def load_public_set(self, name: str, class_map: Mapping[int, int] | None = None) -> list[Sample]:
        """Read and credit the set `name`. One that `data` lacks gives no samples, which holds it out."""
        if not (self.data and (self.data / name).is_dir()):
            return []
        self.credits.append(PUBLIC_SETS[name].credit)
        return read_yolo_samples(self.data / name, PUBLIC_SETS[name].image_directory, class_map or {})

    @abstractmethod
    def load_inputs(self) -> None:
        """Load the photos, textures or typefaces for the samples, and extend `credits`."""

    @abstractmethod
    def sample_training(self, rng: Generator) -> Sample:
        """Return a training sample. All have the same size."""

    @abstractmethod
    def sample_held_out(self, rng: Generator) -> Sample:
        """Return a rendered sample of a kind that `sample_training` never returns."""


class RenderPool:
    """A rolling cache of renders. Rendering costs more than training, so each is used about `uses` times."""

    def __init__(
        self, render: Callable[[Generator], list[Sample]], uses: float, capacity: int = 1500
    ) -> None:
        self._render, self._uses, self._capacity = render, uses, capacity
        self._renders: list[Sample] = []
        self._uses_left = 0.0

    def sample_render(self, rng: Generator) -> Sample:
        if self._uses_left <= 0:
            renders = self._render(np.random.default_rng(rng.integers(2**62)))
            self._renders = [*self._renders[-self._capacity :], *renders]
            self._uses_left = len(renders) * min(self._uses, 1 + len(self._renders) / 100)
        self._uses_left -= 1
        return choose_item(rng, self._renders)
