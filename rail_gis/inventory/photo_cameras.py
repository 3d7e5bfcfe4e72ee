"""The stored photos of processed flights, with their adjusted cameras."""

import math
from dataclasses import dataclass
from pathlib import Path

from rail_gis.geo.photogrammetry.camera import Camera
from rail_gis.geo.photogrammetry.stored_cameras import build_stored_cameras
from rail_gis.inventory.repository import read_layer
from rail_gis.vision.images import parse_frame_name


@dataclass(frozen=True)
class StoredPhoto:
    survey_id: str
    name: str
    path: Path  # the image or video file
    frame_number: int | None  # None for an image file
    camera: Camera
    ground_m: float  # the height of the ground that it looks at
    is_adjusted: bool
    ground_sigma_m: float = math.nan  # from its pose and GNSS position; NaN in older formats


def read_stored_photos(inventory: Path) -> list[StoredPhoto]:
    """Read the photos of `inventory` in capture order, except those with an unknown attitude or lens."""
    photos = read_layer(inventory, "photos").dropna(subset=["yaw", "lens", "ground_m", "geometry"])
    if photos.empty:
        return []
    sources = read_layer(inventory, "surveys").set_index("survey_id")["source"]
    cameras = build_stored_cameras(photos, photos.geometry, photos.crs)
    return [
        StoredPhoto(
            row.survey_id,
            row.name,
            Path(sources[row.survey_id]) / file,
            number,
            camera,
            row.ground_m,
            bool(row.is_adjusted == 1),
            row.ground_sigma_m or math.nan,
        )
        for row, camera, (file, number) in zip(
            photos.itertuples(), cameras, map(parse_frame_name, photos["name"]), strict=True
        )
        if camera
    ]
