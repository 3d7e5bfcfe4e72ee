"""The per-photo work: each photo is decoded once, for its boxes, crops and features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rail_gis.array_types import Array
from rail_gis.drone.detection.two_stage_detector import TwoStageDetector, Viewpoint, is_image_usable
from rail_gis.drone.sources.base import Photo
from rail_gis.errors import UnusableImageError
from rail_gis.execution.executor import WorkerPool
from rail_gis.execution.result_cache import (
    Arrays,
    compute_fingerprint,
    pack_bytes,
    unpack_bytes,
)
from rail_gis.progress import Progress
from rail_gis.survey import Skipped
from rail_gis.vision.aerial_classes import LABELS
from rail_gis.vision.detections import Detections
from rail_gis.vision.features import FEATURE_PX, extract_blob_features, extract_sift_features
from rail_gis.vision.images import encode_crop, resize_image


@dataclass(frozen=True)
class PhotoJob:
    """The input of the work on one photo."""

    photo: Photo
    viewpoint: Viewpoint
    imported_detections: Detections | None = None  # used if there is no detector


@dataclass(frozen=True)
class PhotoResult:
    """The detections in one photo. Crops and features stay in the cache file, so that memory is constant.

    Attributes:
        detections: The boxes, in the photo's pixels.
        track_distance: Per box, the result of `compute_track_distances`.
        is_usable: Whether the photo is bright and sharp enough to count as searched.
        cache_path: The cache file.
    """

    detections: Detections
    track_distance: Array
    is_usable: bool
    cache_path: Path

    def load_crops(self) -> list[bytes]:
        """Return one JPEG per box."""
        with np.load(self.cache_path) as arrays:
            return unpack_bytes(arrays)


def process_photos(
    jobs: Sequence[PhotoJob], detector: TwoStageDetector | None, pool: WorkerPool, progress: Progress
) -> list[PhotoResult | Skipped]:
    """Return a result for each job, or a `Skipped` if its photo cannot be decoded."""
    settings = (detector.model_keys, detector.methods, detector.weak_score_limit) if detector else None

    def compute_key(job: PhotoJob) -> str:
        imported = (
            [array.tolist() for array in vars(job.imported_detections).values()]
            if job.imported_detections
            else []
        )
        pose = job.viewpoint.camera.rotation.round(4).tolist(), round(job.viewpoint.height_m, 1)
        return compute_fingerprint(job.photo.compute_cache_key(), pose, imported, settings)

    photo_results: list[PhotoResult | Skipped] = []
    for job, arrays in zip(
        jobs, pool.map_cached(partial(_process_photo, detector), jobs, compute_key), strict=True
    ):
        if "problem" in arrays:
            photo_results.append(Skipped(job.photo.name, str(arrays["problem"])))
        else:
            detections = Detections(arrays["xyxy"], arrays["score"], arrays["class_probability"])
            photo_results.append(
                PhotoResult(
                    detections,
                    arrays["track_distance"],
                    bool(arrays["is_clear"]),
                    pool.get_cache_path(compute_key(job)),
                )
            )
        progress("Detecting", len(photo_results), len(jobs))
    return photo_results


def extract_sift_for_photos(photos: Sequence[Photo], pool: WorkerPool, progress: Progress) -> list[Path]:
    """Extract each photo's SIFT features, and return the paths of their cache files."""
    for done, _ in enumerate(
        pool.map_cached(_extract_sift, photos, lambda photo: photo.compute_cache_key()), 1
    ):
        progress("Searching photos that match poorly", done, len(photos))
    return [pool.get_cache_path(photo.compute_cache_key()) for photo in photos]


def _extract_sift(photo: Photo) -> Arrays:
    size = np.array(photo.lens.size_px)
    points, descriptors = extract_sift_features(
        _resize_for_features(photo.read_pixels(FEATURE_PX / size.max()), size)
    )
    return {"points": points * size, "descriptors": descriptors}


def _resize_for_features(pixels: Array, size: Array) -> Array:
    return resize_image(pixels, *np.maximum(np.round(size * min(1, FEATURE_PX / size.max())), 1).astype(int))


def _process_photo(detector: TwoStageDetector | None, job: PhotoJob) -> Arrays:
    size = np.array(job.photo.lens.size_px)
    try:
        pixels = job.photo.read_pixels(
            max(FEATURE_PX / size.max(), detector.compute_decode_scale(job.viewpoint) if detector else 0.5)
        )
    except UnusableImageError as error:
        return {"problem": np.array(str(error))}
    if detector:
        detections, distance = detector.detect_objects(pixels, job.viewpoint)
    else:
        detections = job.imported_detections or Detections.create_empty(len(LABELS))
        distance = np.zeros(len(detections))
    overview = _resize_for_features(pixels, size)
    points, descriptors = extract_blob_features(overview, job.viewpoint.camera.compute_nadir_homography())
    crops = [encode_crop(pixels, box) for box in detections.transform_boxes(pixels.shape[1::-1] / size).xyxy]
    return {
        **vars(detections),
        **pack_bytes(crops),
        "track_distance": distance,
        "is_clear": np.array(is_image_usable(overview)),
        "points": points * size,
        "descriptors": descriptors,
    }
