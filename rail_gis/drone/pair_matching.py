"""Matching each photo's features with those of its nearest neighbours, so that the cost is linear."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.drone.detection.photo_processing import PhotoResult, extract_sift_for_photos
from rail_gis.drone.sources.base import Photo
from rail_gis.execution.executor import WorkerPool
from rail_gis.execution.result_cache import Arrays, compute_fingerprint
from rail_gis.geo.photogrammetry.camera import Camera, Lens
from rail_gis.progress import Progress
from rail_gis.vision.features import FEATURE_PX, match_features

_NEIGHBOUR_COUNT = 4
_MIN_MATCHES = 16
_MAX_MATCHES = 120
_STRONG_MATCH_COUNT, _STRONG_PAIR_COUNT = (
    80,
    2,
)  # SIFT is skipped for a photo with this many pairs of this many matches
_SIFT_INDEX_OFFSET = 10_000  # keeps SIFT indices distinct from blob indices
_TOLERANCE_PX = 2.0  # in the reduced image; wide enough for a lens that is not yet known


@dataclass(frozen=True)
class PhotoPair:
    """The verified feature matches between two photos.

    Attributes:
        photos: The two photo indices.
        features: (N, 2) feature index of each match in the two photos.
        pixels: (N, 2, 2) pixel of each match, indexed by match, photo and axis.
    """

    photos: tuple[int, int]
    features: Array
    pixels: Array


@dataclass(frozen=True)
class _Features:
    key: str
    lens: Lens
    points: Array
    descriptors: Array


def match_photos(
    photos: Sequence[Photo],
    photo_results: Sequence[PhotoResult],
    cameras: Sequence[Camera],
    aim_points: Array,
    pool: WorkerPool,
    progress: Progress,
) -> list[PhotoPair]:
    """Return the pairs that have matches. Blob features are tried first, then SIFT for weakly tied photos.

    Args:
        photos: The photos.
        photo_results: Per photo, the result whose cache file holds its blob features.
        cameras: Per photo, the recorded camera.
        aim_points: (N, 3) points where the optical axes meet the ground.
        pool: The workers and their result cache.
        progress: The progress callback.
    """

    def match_pairs(
        index_pairs: list[tuple[int, int]], cache_paths: Mapping[int, Path]
    ) -> Iterator[PhotoPair]:
        @lru_cache(64)  # consecutive pairs share photos
        def load_features(photo: int) -> _Features:
            with np.load(cache_paths[photo]) as arrays:
                return _Features(
                    cache_paths[photo].name, cameras[photo].lens, arrays["points"], arrays["descriptors"]
                )

        jobs = ((load_features(first), load_features(second)) for first, second in index_pairs)
        results = pool.map_cached(
            _match_pair, jobs, lambda job: compute_fingerprint([side.key for side in job])
        )
        for done, (indices, arrays) in enumerate(zip(index_pairs, results, strict=True), 1):
            yield PhotoPair(indices, arrays["features"], arrays["pixels"])
            if done % 10 == 0 or done == len(index_pairs):
                progress("Matching photos", done, len(index_pairs))

    # Neighbours by position too, since a wrong yaw misplaces the aim.
    candidates = sorted(
        _find_neighbour_pairs(aim_points)
        | _find_neighbour_pairs(np.array([camera.position for camera in cameras]))
    )
    pairs = {
        pair.photos: pair
        for pair in match_pairs(candidates, dict(enumerate(result.cache_path for result in photo_results)))
    }
    strong_counts = Counter(
        photo
        for indices in candidates
        for photo in indices
        if len(pairs[indices].features) >= _STRONG_MATCH_COUNT
    )
    weak_pairs = [
        indices
        for indices in candidates
        if len(pairs[indices].features) < _STRONG_MATCH_COUNT
        and min(strong_counts[photo] for photo in indices) < _STRONG_PAIR_COUNT
    ]
    sift_photos = sorted({photo for indices in weak_pairs for photo in indices})
    cache_paths = extract_sift_for_photos([photos[photo] for photo in sift_photos], pool, progress)
    for pair in match_pairs(weak_pairs, dict(zip(sift_photos, cache_paths, strict=True))):
        if len(pair.features) > len(pairs[pair.photos].features):
            pairs[pair.photos] = replace(pair, features=pair.features + _SIFT_INDEX_OFFSET)
    return [pair for pair in pairs.values() if len(pair.features)]


def _find_neighbour_pairs(points: Array) -> set[tuple[int, int]]:
    _, nearest = KDTree(points).query(points, list(range(1, min(_NEIGHBOUR_COUNT + 1, len(points)) + 1)))
    return {(min(a, b), max(a, b)) for a, row in enumerate(nearest.tolist()) for b in row if a != b}


def _match_pair(job: tuple[_Features, _Features]) -> Arrays:
    """Match descriptors, and keep a sample of the inliers of an essential matrix."""
    first, second = job
    features = match_features(first.descriptors, second.descriptors)
    pixels = np.stack([first.points[features[:, 0]], second.points[features[:, 1]]], axis=1)
    rows = np.zeros(0, int)
    if len(features) >= _MIN_MATCHES:
        planes = first.lens.to_plane(pixels[:, 0]), second.lens.to_plane(pixels[:, 1])
        tolerance = _TOLERANCE_PX * max(first.lens.size_px) / FEATURE_PX / first.lens.focal_px[0]
        _, inliers = cv2.findEssentialMat(*planes, np.eye(3), cv2.USAC_DEFAULT, 0.999, tolerance, 500)
        if inliers is not None and inliers.sum() >= max(_MIN_MATCHES, 0.3 * len(inliers)):
            rows = np.random.default_rng(0).permutation(np.flatnonzero(inliers))[:_MAX_MATCHES]
    return {"features": features[rows], "pixels": pixels[rows]}
