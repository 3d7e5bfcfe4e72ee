"""The model card: a model's classes, input scale, inference settings and provenance."""

import re
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator


def normalize_class_name(text: str) -> str:
    """Convert `Missing clip` to `missing_clip`. Rolling-mark symbols such as `D` and `[SL]` stay as is."""
    name = text.strip()
    return re.sub(r"[\s-]+", "_", name.lower()) if name[:2].isalpha() and len(name) > 1 else name


class ModelCard(BaseModel):
    """The contents of `NAME.json`, beside the weights in `NAME.onnx`."""

    model_config = ConfigDict(extra="forbid")

    name: str
    classes: list[str] = Field(min_length=1)
    """In the network's output order. Classes whose names Rail GIS does not know are ignored."""
    landmarks: list[str] = []
    """Keypoint outputs after the classes. They help to localize objects, and are not assets."""
    network: Literal["rail-gis", "yolo", "rtdetr"] = "rail-gis"
    metres_per_px: float = Field(ge=1e-5, le=10)
    """The scale that images are resampled to before inference."""
    plain_image_px: int = Field(default=640, gt=0, le=16384)
    """The longer side that an image of unknown scale is reduced to."""
    plain_levels: int = Field(default=1, ge=1, le=10)
    """At how many sizes, each of half the last one's area, such an image is searched."""
    plain_pyramid: bool | None = None
    """Whether `detect` searches such an image at every size instead. See `uses_pyramid` for the default."""
    threshold: float = Field(default=0.25, gt=0, lt=1)
    """Boxes that score less are dropped."""
    side_by_side: bool = False
    """Whether objects may occupy adjacent cells of a row, as the letters of `III` do."""
    tile_px: int = Field(default=1536, ge=64, le=8192)
    overlap_px: int = Field(default=224, ge=0)
    """Larger images are cut into tiles that overlap by at least this much."""
    track_limits: tuple[float, float] = (0.08, 0.09)
    """Distances from the track, in units of 60 m, between which the threshold rises to 1."""
    confusion: dict[str, dict[str, int]] = {}
    """Counts on held-out images: true class -> predicted class. `background` stands for no box."""
    scores: dict[str, float] = {}
    scored_on: str = ""
    trained_on: list[str] = []
    command: str = ""
    dlip_without: list[str] | None = None
    """For a DLIP network, its disabled components."""
    licence: str = "AGPL-3.0-only"

    @property
    def outputs(self) -> list[str]:
        return self.classes + self.landmarks

    @property
    def uses_pyramid(self) -> bool:
        """`plain_pyramid`, or by default whether this is a `rail-gis` network with `plain_levels` 1."""
        if self.plain_pyramid is None:
            return self.network == "rail-gis" and self.plain_levels == 1
        return self.plain_pyramid

    @field_validator("classes", "landmarks")
    @classmethod
    def _normalize_class_names(cls, names: list[str]) -> list[str]:
        return [normalize_class_name(name) for name in names]

    @model_validator(mode="after")
    def _validate_tiling(self) -> Self:
        if self.network != "rail-gis" and "tile_px" not in self.model_fields_set:
            raise ValueError("tile_px must give the image size that the network was trained on, such as 640")
        if "overlap_px" not in self.model_fields_set:
            self.overlap_px = min(self.overlap_px, self.tile_px // 4)
        if self.overlap_px > self.tile_px // 2:
            raise ValueError("overlap_px must be at most half of tile_px")
        return self
