"""Locating a mast near a known position without a network, as a vertical stripe in several photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.geo.photogrammetry.camera import Camera

PosedImages = Sequence[tuple[Camera, Array]]
_SEARCH_M, _STEP_M = 2.0, 0.1
_GROUND_OFFSETS_M = np.arange(-3, 3.01, 0.1)
_SHAFT_HEIGHTS_M = np.arange(0.8, 6, 0.25)
_TOPS_M = np.arange(5, 16, 0.15)
_RADII_M = (0.2, 0.55)  # an ordinary mast, and a pier or a tower
_INSIDE_M, _OUTSIDE_M = 0.14, np.array([0.2, 0.35])  # from its edge
_MIN_CONTRAST = 6  # in standard deviations of the candidates' strength
_NOISE_PERCENTILE = 85
_MIN_GAIN = 0.6


@dataclass(frozen=True)
class Mast:
    foot: Array
    height_m: float
    radius_m: float = 0.2

    def compute_outline(self) -> Array:
        offsets = self.radius_m * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
        return np.asarray(self.foot + np.vstack([offsets, 0.7 * offsets + (0, 0, self.height_m)]))


def find_mast(images: PosedImages, estimate: Array, search_radius_m: float) -> Mast | None:
    """Search `images`, pairs of camera and pixels at any scale, around `estimate`. None if not found."""
    if len(images) < 2:
        return None
    estimate = _snap_to_ground(images, estimate)
    steps_m = np.arange(-_SEARCH_M, _SEARCH_M + _STEP_M / 2, _STEP_M)
    offsets = np.stack(np.meshgrid(steps_m, steps_m, [0]), axis=-1).reshape(-1, 3)
    # A lattice or a banded mast has no one colour, so each level counts by itself.
    by_radius = np.array(
        [_score_stripes(images, estimate + offsets, _SHAFT_HEIGHTS_M, radius_m) for radius_m in _RADII_M]
    )
    scores = np.where(np.linalg.norm(offsets, axis=1) <= search_radius_m, by_radius.mean(axis=2), -np.inf)
    size, best = divmod(int(scores.argmax()), len(offsets))
    levels, radius_m = by_radius[size], _RADII_M[size]
    strength = levels.mean(axis=1)
    percentiles = np.percentile(strength, [16, 50])
    if strength[best] < percentiles[1] + _MIN_CONTRAST * (percentiles[1] - percentiles[0]):
        return None
    foot = estimate + offsets[best]
    level = np.sqrt(strength[best] * np.percentile(levels, _NOISE_PERCENTILE).clip(0.1 * strength[best]))
    gain = np.clip(_score_stripes(images, foot[None], _TOPS_M, radius_m)[0] / level, 0, 1.3) - _MIN_GAIN
    return Mast(foot, float(_TOPS_M[np.cumsum(gain).argmax()]), radius_m)


def _snap_to_ground(images: PosedImages, estimate: Array) -> Array:
    """Move `estimate` vertically to the height at which the surrounding ground is most photo-consistent."""
    angles = np.linspace(0, 12 * np.pi, 200)
    spiral = (
        np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * np.linspace(0.8, 2.5, 200)[:, None]
    )
    colours = np.array(
        [_sample_colours(*image, _build_columns(estimate + spiral, _GROUND_OFFSETS_M)) for image in images]
    )
    colours -= colours.mean(axis=(1, 2), keepdims=True)  # exposures differ
    disagreement = np.sqrt(colours.std(axis=0).sum(axis=-1)).mean(axis=0)
    return np.asarray(estimate + np.array([0, 0, _GROUND_OFFSETS_M[disagreement.argmin()]]))


def _build_columns(feet: Array, levels_m: Array) -> Array:
    return np.asarray(feet[:, None] + levels_m[:, None] * (0, 0, 1))


def _sample_colours(camera: Camera, pixels: Array, points: Array) -> Array:
    coordinates = (
        np.nan_to_num(camera.world_to_pixel(points)) * pixels.shape[1] / camera.lens.size_px[0] - 0.5
    )
    colours = cv2.remap(
        pixels, coordinates.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )
    return np.asarray(colours, np.float32)


def _score_stripes(images: PosedImages, feet: Array, levels_m: Array, radius_m: float) -> Array:
    """Return the stripe strength common to all images, as (feet, levels). Differing backgrounds cancel."""
    stripes = np.array(
        [_measure_stripe(*image, _build_columns(feet, levels_m), radius_m) for image in images]
    )
    products = (stripes.sum(axis=0) ** 2).sum(axis=-1) - (stripes**2).sum(axis=(0, -1))
    return np.asarray(np.sign(products) * np.sqrt(np.abs(products)))


def _measure_stripe(camera: Camera, pixels: Array, points: Array, radius_m: float) -> Array:
    """Return the colour contrast of `points` against both sides. A one-sided edge gives zero."""
    direction = points[0, 0] - camera.position
    normal = np.array([direction[1], -direction[0], 0]) / max(float(np.hypot(*direction[:2])), 1e-6)
    left, centre, right = (
        np.mean(
            [_sample_colours(camera, pixels, points + normal * offset_m) for offset_m in offsets_m], axis=0
        )
        for offsets_m in (
            -radius_m - _OUTSIDE_M,
            (_INSIDE_M - radius_m, radius_m - _INSIDE_M),
            radius_m + _OUTSIDE_M,
        )
    )
    left, right = centre - left, centre - right
    return np.asarray(np.where(left * right > 0, np.sign(left) * np.minimum(np.abs(left), np.abs(right)), 0))
