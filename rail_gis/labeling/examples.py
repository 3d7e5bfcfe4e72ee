"""The labelled images that an inventory yields for one model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from rail_gis.array_types import Array

_GREY = 114
_HELD_OUT_FRACTION = 0.25


@dataclass(frozen=True)
class Example:
    """One image at the model's scale, with every object of the dataset's classes labelled or masked."""

    name: str  # a file's stem; names sort by site
    held_out: bool
    pixels: Array
    xyxy: Array
    labels: Sequence[str]


@dataclass(frozen=True)
class ModelDataset:
    model: str
    classes: list[str]  # those that the examples label in full
    metres_per_px: float
    decisions: int  # the number of user decisions or register rows used
    examples: Iterable[Example]
    notes: list[str] = field(default_factory=list)  # may grow while the examples are read


def select_held_out(site: Array) -> Array:
    """Return a mask of the last quarter of the sites. `site` is an index along the line."""
    sites = np.unique(site)
    return np.asarray(
        np.isin(site, sites[len(sites) - int(np.ceil(_HELD_OUT_FRACTION * (len(sites) - 1))) :])
    )


def mask_boxes(pixels: Array, xyxy: Array) -> None:
    """Fill the (N, 4) pixel boxes `xyxy` with grey, in place, to exclude them from training."""
    for left, top, right, bottom in np.maximum(np.round(xyxy).astype(int).reshape(-1, 4), 0):
        pixels[top:bottom, left:right] = _GREY
