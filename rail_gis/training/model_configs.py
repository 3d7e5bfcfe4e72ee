"""The sample source, architecture and training defaults of each model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rail_gis.training.synthetic.aerial import AllClassSource, ComponentSource, StructureSource, TrackSource
from rail_gis.training.synthetic.base import SampleSource
from rail_gis.training.synthetic.fasteners import FastenerSource
from rail_gis.training.synthetic.marks import MarkSource

if TYPE_CHECKING:
    from rail_gis.training.networks.center_point import CenterPointNetwork

CENTRE_POINT = "centre-point"
NETWORKS = {CENTRE_POINT: "rail-gis", "dlip": "rail-gis", "yolo11": "yolo", "rtdetr": "rtdetr"}
"""Maps each `--network` value to the card's `network`, which selects the output decoder."""
DLIP_PARTS = ("rrc", "lam", "spam", "cam", "pan", "decoupled", "simota", "focal", "eiou")


@dataclass(frozen=True)
class ModelConfig:
    """Training defaults of one model. `stride`, `depth` and `width` are those of `CenterPointNetwork`."""

    source: type[SampleSource]
    stride: int
    depth: int
    width: int
    steps: int
    plain_image_px: int
    threshold: float
    nominal_object_px: float | None  # a box's longer side at the model's scale; None for a mask
    held_out: str = "scenes and backgrounds"
    plain_levels: int = 1
    mirrors: tuple[bool, bool] = (True, False)  # whether an image may be flipped horizontally, and vertically
    above_ground_m: float | None = 0  # where a drone photo's scale is taken; None for a vehicle's images

    @property
    def is_mask(self) -> bool:
        return self.nominal_object_px is None

    @property
    def outputs(self) -> list[str]:
        return self.source.classes + self.source.landmarks

    def build_network(self) -> CenterPointNetwork:
        from rail_gis.training.networks.center_point import CenterPointNetwork

        return CenterPointNetwork(
            1 if self.is_mask else 5 + len(self.outputs), self.stride, self.depth, self.width
        )


MODEL_CONFIGS = {
    "tracks": ModelConfig(TrackSource, 8, 16, 32, 1500, 512, 0.5, None),
    "structures": ModelConfig(StructureSource, 8, 32, 64, 12000, 1920, 0.4, 64, plain_levels=7),
    "components": ModelConfig(ComponentSource, 4, 16, 40, 14500, 128, 0.4, 30, above_ground_m=6),
    "fasteners": ModelConfig(
        FastenerSource, 8, 16, 48, 4500, 720, 0.5, 48, "seeds", mirrors=(True, True), above_ground_m=None
    ),
    "marks": ModelConfig(
        MarkSource,
        4,
        16,
        48,
        9000,
        320,
        0.35,
        22,
        "typefaces and lamp directions",
        mirrors=(False, False),
        above_ground_m=None,
    ),
    "all_classes": ModelConfig(AllClassSource, 8, 32, 64, 3000, 1280, 0.4, 60),
}
