"""Keypoint extraction and descriptor matching.

Keypoints have normalized coordinates: x and y as fractions of the image's width and height.
"""

import cv2
import numpy as np

from rail_gis.array_types import Array

FEATURE_PX = 960  # the longer side of the image that keypoints are extracted from
_LEVELS = ((1.0, 550), (0.7, 300), (0.49, 150))  # scale, and maximum keypoint count
_BLOB_SIGMA_PX = 1.6
_ORIENTATION_SIGMA_PX = 4.0
_PATCH_PX = 3.0
_MIN_RESPONSE = 4.0
_MAX_SIFT_COUNT = 2000
_MAX_DISTANCE_RATIO = 0.8


def extract_sift_features(pixels: Array) -> tuple[Array, Array]:
    """Extract SIFT keypoints, for photos that differ much in viewpoint or show mostly trees.

    Args:
        pixels: An (H, W, 3) BGR image.

    Returns:
        (N, 2) normalized coordinates and (N, 128) uint8 descriptors.
    """
    sift = cv2.SIFT.create(_MAX_SIFT_COUNT, 3, 0.02, 10, 1.6, cv2.CV_8U, True)
    points, descriptors = sift.detectAndCompute(_equalize_contrast(pixels), None)
    if not points:
        return np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8)
    return ((cv2.KeyPoint.convert(points) + 0.5) / pixels.shape[1::-1]).astype(np.float32), descriptors


def extract_blob_features(pixels: Array, ground_homography: Array) -> tuple[Array, Array]:
    """Extract Hessian blobs at three scales with SIFT descriptors, in a quarter of SIFT's time.

    Three scales suffice because the image is first rectified to the ground plane.

    Args:
        pixels: An (H, W, 3) BGR image.
        ground_homography: The (3, 3) homography from normalized coordinates to the ground plane.

    Returns:
        (N, 2) normalized coordinates and (N, 128) uint8 descriptors.
    """
    size, grey = np.array(pixels.shape[1::-1]), _equalize_contrast(pixels)
    outline = _apply_homography(np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]]), ground_homography).astype(
        np.float32
    )
    scale_factor = np.sqrt(size.prod() / cv2.contourArea(outline))
    fit = np.vstack([scale_factor * np.column_stack([np.eye(2), -outline.min(axis=0)]), (0, 0, 1)])
    # OpenCV puts pixel centres at integer coordinates.
    warp = (
        fit
        @ ground_homography
        @ np.vstack([np.column_stack([np.eye(2), (0.5, 0.5)]) / size[:, None], (0, 0, 1)])
    )
    canvas = np.ceil(np.ptp(outline, axis=0) * scale_factor).astype(int)
    rectified = cv2.warpPerspective(grey, warp, canvas, borderMode=cv2.BORDER_REPLICATE)
    inverse, levels = np.linalg.inv(fit @ ground_homography), []
    for scale, max_count in _LEVELS:
        level_size = np.maximum(np.round(canvas * scale), 1).astype(int)
        image = cv2.resize(rectified, level_size)
        points, angles_deg = _detect_blobs(image)
        normalized = _apply_homography((points + 0.5) * canvas / level_size - 0.5, inverse)
        rows = np.flatnonzero((np.abs(normalized - 0.5) < 0.49).all(axis=1))[:max_count]
        levels.append((normalized[rows], _compute_descriptors(image, points[rows], angles_deg[rows])))
    normalized, descriptors = map(np.concatenate, zip(*levels, strict=True))
    return normalized.astype(np.float32), descriptors


def _equalize_contrast(pixels: Array) -> Array:
    """Apply CLAHE, so that fields and snow also yield keypoints, not only the repetitive sleepers."""
    return np.asarray(cv2.createCLAHE(4, (6, 4)).apply(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)))


def _apply_homography(points: Array, homography: Array) -> Array:
    homogeneous = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(homogeneous[:, :2] / homogeneous[:, 2:])


def _detect_blobs(grey: Array) -> tuple[Array, Array]:
    """Return the blobs' sub-pixel centres, strongest first, and their gradient orientations in degrees."""
    blurred = cv2.GaussianBlur(grey.astype(np.float32), (9, 9), _BLOB_SIGMA_PX)
    xx, yy, xy = (cv2.Sobel(blurred, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
    response = xx * yy - xy * xy
    peaks = (response >= cv2.dilate(response, np.ones((7, 7)))) & (response > _MIN_RESPONSE)
    rows, columns = np.add(np.nonzero(peaks[2:-2, 2:-2]), 2)
    order = np.argsort(-response[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]

    def sample_neighbours(image: Array, offset: int) -> tuple[Array, Array]:
        return (
            np.column_stack([image[rows, columns - offset], image[rows - offset, columns]]),
            np.column_stack([image[rows, columns + offset], image[rows + offset, columns]]),
        )

    before, after = sample_neighbours(response, 1)
    subpixel = (after - before) / np.maximum(4 * response[rows, columns, None] - 2 * (before + after), 1e-6)
    before, after = sample_neighbours(cv2.GaussianBlur(blurred, (19, 19), _ORIENTATION_SIGMA_PX), 2)
    return np.column_stack([columns, rows]) + subpixel, np.degrees(
        np.arctan2(*(after - before).T[::-1])
    ) % 360


def _compute_descriptors(grey: Array, points: Array, angles_deg: Array) -> Array:
    if not len(points):
        return np.zeros((0, 128), np.uint8)
    keypoints = [
        cv2.KeyPoint(x, y, _PATCH_PX, angle)
        for (x, y), angle in zip(points.tolist(), angles_deg, strict=True)
    ]
    return np.asarray(cv2.SIFT.create(0, 1, 0, 0, 1.0, cv2.CV_8U).compute(grey, keypoints)[1])


def match_features(first: Array, second: Array) -> Array:
    """Match RootSIFT descriptors by mutual nearest neighbour and Lowe's ratio test.

    Args:
        first: (N, 128) descriptors.
        second: (M, 128) descriptors.

    Returns:
        (K, 2) row indexes into `first` and `second`.
    """
    if min(len(first), len(second)) < 2:
        return np.zeros((0, 2), int)
    roots = [
        np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1), dtype=np.float32)
        for descriptors in (first, second)
    ]
    similarity = roots[0] @ roots[1].T
    rows, best = np.arange(len(first)), similarity.argmax(axis=1)
    top = similarity[rows, best]
    is_mutual = top >= similarity.max(axis=0)[best]
    similarity[rows, best] = 0
    is_distinct = 1 - top < _MAX_DISTANCE_RATIO**2 * (1 - similarity.max(axis=1))
    return np.asarray(np.column_stack([rows, best])[is_mutual & is_distinct])
