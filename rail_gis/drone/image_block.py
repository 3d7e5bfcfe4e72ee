"""`ImageBlock`, the frozen value that the pipeline's stages exchange, and the two stages that create it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pyproj import CRS

from rail_gis.array_types import Array
from rail_gis.drone.calibration import Calibration
from rail_gis.drone.detection.coco_import import read_coco_detections
from rail_gis.drone.detection.photo_processing import PhotoJob, PhotoResult, process_photos
from rail_gis.drone.detection.two_stage_detector import TwoStageDetector, Viewpoint
from rail_gis.drone.ground_estimation import get_take_off_m
from rail_gis.drone.sources.base import Photo, PhotoSource, build_no_usable_photo_error
from rail_gis.execution.executor import WorkerPool
from rail_gis.geo.photogrammetry.camera import Camera
from rail_gis.geo.photogrammetry.exif_pose import build_cameras
from rail_gis.geo.photogrammetry.terrain import GroundSurface, read_terrain
from rail_gis.progress import Progress
from rail_gis.survey import Skipped


@dataclass(frozen=True)
class FlightGeometry:
    """One viewpoint per photo of a source, and the ground, as known before any photo is decoded."""

    viewpoints: list[Viewpoint]
    ground: GroundSurface


@dataclass(frozen=True)
class ImageBlock:
    """The decodable photos of a flight with their detections and cameras. A stage returns an updated copy.

    Attributes:
        source: The flight's input.
        detector: The models, or None if the boxes were imported.
        skipped: The source's skipped inputs, and the photos that could not be decoded.
        photos: The remaining photos. The per-photo sequences below have the same order.
        photo_results: Per photo, its detections.
        is_searched: Per photo, whether the absence of a box shows the absence of an object.
        viewpoints: Per photo, the current camera and flying height.
        shift_sigma_m: Per photo, the ground error that the adjustment leaves; NaN without tie points.
        ground: The current estimate of the ground.
        calibration: The priors and tie points of the bundle adjustment.
    """

    source: PhotoSource
    detector: TwoStageDetector | None
    skipped: list[Skipped]
    photos: Sequence[Photo]
    photo_results: Sequence[PhotoResult]
    is_searched: Array
    viewpoints: Sequence[Viewpoint]
    shift_sigma_m: Array
    ground: GroundSurface
    calibration: Calibration

    @cached_property
    def cameras(self) -> list[Camera]:
        """Per photo, the current camera."""
        return [viewpoint.camera for viewpoint in self.viewpoints]

    @property
    def has_tie_points(self) -> Array:
        """Per photo, whether its camera was adjusted on tie points."""
        return np.asarray(np.isfinite(self.shift_sigma_m))

    @property
    def has_verified_camera(self) -> Array:
        """Per photo, whether its camera is exact or confirmed by tie points."""
        return self.has_tie_points | self.source.has_exact_cameras

    @property
    def yaw_corrections_deg(self) -> dict[int, float]:
        """By photo index, the correction of a grossly wrong recorded yaw."""
        corrections = self.calibration.yaw_corrections_deg.items()
        return {index: angle for index, angle in corrections if not self.photos[index].attitude.is_assumed}


def estimate_initial_geometry(source: PhotoSource, crs: CRS, dem: Path | None) -> FlightGeometry:
    """Convert the recorded poses of `source` to `crs`, and estimate the ground from them and `dem`."""
    cameras = build_cameras(crs, [(photo.position, photo.attitude, photo.lens) for photo in source.photos])
    terrain = read_terrain(dem, crs, np.array([camera.position[:2] for camera in cameras])) if dem else None
    cameras, ground, heights_m = source.estimate_geometry(cameras, terrain)
    return FlightGeometry(list(map(Viewpoint, cameras, heights_m, strict=True)), ground)


def detect_objects(
    source: PhotoSource,
    geometry: FlightGeometry,
    detector: TwoStageDetector | None,
    coco_path: Path | None,
    pool: WorkerPool,
    progress: Progress,
) -> ImageBlock:
    """Run `detector` on each photo, or import the boxes of `coco_path`. Undecodable photos are skipped.

    Raises:
        InputError: The COCO file is invalid, or no photo can be decoded.
    """
    imported = read_coco_detections(coco_path, source.photos) if coco_path else [None] * len(source.photos)
    jobs = list(map(PhotoJob, source.photos, geometry.viewpoints, imported, strict=True))
    results = process_photos(jobs, detector, pool, progress)
    skipped = source.skipped + [result for result in results if isinstance(result, Skipped)]
    usable = [
        (job, result) for job, result in zip(jobs, results, strict=True) if isinstance(result, PhotoResult)
    ]
    if not usable:
        raise build_no_usable_photo_error(source.directory, skipped)
    photos, cameras = [job.photo for job, _ in usable], [job.viewpoint.camera for job, _ in usable]
    return ImageBlock(
        source=source,
        detector=detector,
        skipped=skipped,
        photos=photos,
        photo_results=[result for _, result in usable],
        # With imported boxes, a photo counts as searched if the file lists it.
        is_searched=np.array(
            [result.is_usable if detector else job.imported_detections is not None for job, result in usable]
        ),
        viewpoints=[job.viewpoint for job, _ in usable],
        shift_sigma_m=np.full(len(usable), np.nan),
        ground=geometry.ground,
        calibration=Calibration.from_tags(cameras, geometry.ground, get_take_off_m(photos)),
    )
