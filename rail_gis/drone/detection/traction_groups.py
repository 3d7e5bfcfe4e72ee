"""Traction groups: clusters of supports in a photo, which are the regions to search for components."""

import numpy as np

from rail_gis.array_types import Array

_DBSCAN_EPS = 0.75  # in equation 1's measure, where boxes that just touch side by side are 0.5 apart


def compute_relative_distances(xyxy: Array) -> Array:
    """Return the (N, N) matrix of the paper's equation 1: centre distance over the sum of the box sizes."""
    centre, size = (xyxy[:, :2] + xyxy[:, 2:]) / 2, np.maximum(xyxy[:, 2:] - xyxy[:, :2], 1e-9)
    return np.asarray(np.linalg.norm((centre[:, None] - centre) / (size[:, None] + size), axis=2))


def cluster_traction_groups(xyxy: Array) -> list[Array]:
    """Cluster (N, 4) support boxes with DBSCAN, and return the row indices of each cluster.

    `min_samples` is 1, so that an isolated pole is a group and is searched too.
    """
    if not len(xyxy):
        return []
    from sklearn.cluster import DBSCAN

    labels = DBSCAN(_DBSCAN_EPS, min_samples=1, metric="precomputed").fit_predict(
        compute_relative_distances(xyxy)
    )
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def mask_outside_boxes(pixels: Array, xyxy: Array) -> Array:
    """Return a copy of `pixels` that is black outside the boxes `xyxy`."""
    masked = np.zeros_like(pixels)
    for left, top, right, bottom in np.maximum(xyxy, 0).round().astype(int):
        masked[top:bottom, left:right] = pixels[top:bottom, left:right]
    return masked


def is_inside_any_box(points: Array, xyxy: Array) -> Array:
    """Return for each of the (N, 2) `points` whether one of the boxes `xyxy` contains it."""
    within = (points[:, None] >= xyxy[:, :2]) & (points[:, None] <= xyxy[:, 2:])
    return np.asarray(np.any(within.all(axis=2), axis=1))
