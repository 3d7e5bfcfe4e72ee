"""The interface between a flight's input and the pipeline.

A new kind of input subclasses `Photo` and `PhotoSource` in one module, and adds its reader to
`registry.SOURCE_READERS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from pyproj import CRS

from rail_gis.array_types import Array
from rail_gis.drone.ground_estimation import compute_heights_above_ground, estimate_ground_from_metadata
from rail_gis.errors import InputError
from rail_gis.execution.result_cache import compute_fingerprint, read_file_stamps
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.photogrammetry.camera import Camera, Lens
from rail_gis.geo.photogrammetry.exif_pose import Attitude, GeodeticPosition
from rail_gis.geo.photogrammetry.terrain import GroundSurface, TerrainModel
from rail_gis.inventory.survey_identity import StoredSurvey
from rail_gis.progress import Progress, ignore_progress
from rail_gis.survey import Skipped
from rail_gis.vision.detections import Detections


@dataclass(frozen=True)
class SourceOptions:
    """What the user gives besides the images.

    Attributes:
        pose_file: A file whose poses replace the recorded ones.
        pose_crs: The CRS of projected coordinates in `pose_file`.
        routes: The inventory's routes.
        focal_length_35mm: A 35 mm equivalent focal length that replaces the recorded lens.
        progress: The progress callback.
    """

    pose_file: Path | None = None
    pose_crs: CRS | None = None
    routes: Sequence[Route] = ()
    focal_length_35mm: float | None = None
    progress: Progress = ignore_progress


@dataclass(frozen=True)
class Photo(ABC):
    """One image with its recorded pose: an image file, a window of an orthophoto or a video frame.

    It must be picklable, since cluster workers decode it.

    Attributes:
        name: The value of `observations.image`, relative to the source's directory.
        path: The file that contains it. Several photos may share one file.
        position: The recorded camera position.
        attitude: The recorded or assumed camera attitude.
        lens: The recorded or assumed intrinsics. `lens.size_px` defines the photo's pixel coordinates.
        take_off_m: The height of the take-off point, in the datum of `position`.
        taken_at: The capture time.
        has_focal_length: False if the focal length of `lens` is assumed.
        digest: A hash of the image content.
        simulated: Whether the simulator rendered it.
    """

    name: str
    path: Path
    position: GeodeticPosition
    attitude: Attitude
    lens: Lens
    take_off_m: float | None = None
    taken_at: datetime | None = None
    has_focal_length: bool = True
    digest: str = ""
    simulated: bool = False

    @abstractmethod
    def read_pixels(self, scale: float) -> Array:
        """Decode it as (height, width, 3) BGR, at no less than `scale` times `lens.size_px`.

        Raises:
            UnusableImageError: The pixels cannot be decoded.
        """

    def compute_cache_key(self) -> str:
        """Return a key that changes whenever the result of `read_pixels` may."""
        return compute_fingerprint(read_file_stamps([self.path]), self.name, self.position)

    def to_file_pixels(self, xyxy: Array) -> Array:
        """Convert boxes from the photo's pixels to those of the image called `name`."""
        return xyxy

    def import_boxes(self, detections: Detections, size_px: tuple[int, int] | None) -> Detections:
        """Convert boxes on the image called `name`, annotated at `size_px`, to the photo's pixels.

        Raises:
            InputError: `size_px` has another aspect ratio than the photo.
        """
        scale = np.divide(self.lens.size_px, size_px or self.lens.size_px)
        if abs(scale[0] / scale[1] - 1) > 0.01:
            raise InputError(
                f"The COCO file gives {self.name} as {size_px} px, but the photo is stored as "
                f"{self.lens.size_px}. Give boxes in the stored pixels, ignoring the EXIF orientation."
            )
        return detections.transform_boxes(scale)


@dataclass(frozen=True)
class PhotoSource(Protocol):
    """The input of one flight. The defaults describe overlapping perspective photos with recorded poses.

    Attributes:
        directory: The directory that photo names are relative to.
        photos: At least one photo, in flight order.
        skipped: The inputs that were left out.
        file_name: The name of the input, if it is one file of `directory` instead of all.
        warnings: Messages for the user.
        has_exact_cameras: Whether the cameras are constructed instead of measured. Exact cameras are neither
            adjusted nor stored in the `photos` layer.
        max_view_count: The largest number of independent views that the photos can give of one object.
    """

    directory: Path
    photos: Sequence[Photo]
    skipped: list[Skipped]
    file_name: str | None = field(default=None, kw_only=True)
    warnings: list[str] = field(default_factory=list, kw_only=True)
    has_exact_cameras: ClassVar[bool] = False
    max_view_count: ClassVar[float] = np.inf

    @property
    def image_digests(self) -> list[str]:
        """The sorted, distinct hashes of the images."""
        return sorted({photo.digest for photo in self.photos})

    @property
    def survey_id(self) -> str:
        """The hash of the image content."""
        return compute_fingerprint(self.image_digests)

    def estimate_geometry(
        self, cameras: list[Camera], terrain: TerrainModel | None
    ) -> tuple[list[Camera], GroundSurface, list[float]]:
        """Return the cameras and the ground in one vertical datum, and each camera's flying height in metres.

        Args:
            cameras: The photos' recorded cameras, in the inventory's CRS.
            terrain: The user's terrain model, if any.
        """
        ground = estimate_ground_from_metadata(self.photos, cameras, terrain)
        return cameras, ground, compute_heights_above_ground(ground, cameras)

    def get_height_datum(self, ground: GroundSurface) -> str:
        """Return the value of `surveys.height_datum`."""
        return self.photos[0].position.datum

    def clip_to_imaged_area(self, area: Any, crs: CRS) -> Any:
        """Return `area`, a geometry in `crs`, without the regions where the photos hold no data."""
        return area

    def matches_legacy_survey(self, inventory: Path, stored: StoredSurvey) -> bool:
        """Return whether `stored`, which format 1 or 2 wrote without image digests, has these images."""
        return False


def build_no_usable_photo_error(directory: Path, skipped: list[Skipped]) -> InputError:
    """Return the error for a source whose images are all in `skipped`."""
    return InputError(f"{directory}: no photo can be used. {skipped[0].item}: {skipped[0].reason}.")
