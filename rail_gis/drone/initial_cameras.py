"""Starting values for a focal length or a tilt that the tags do not give.

Projected onto level ground, two photos differ by a similarity transform only if their horizon is right. That
holds whatever the yaw and the recorded positions, so a grid search needs neither. Level ground is assumed for
the start alone: the bundle adjustment and its covariance do not depend on it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from rail_gis.array_types import Array
from rail_gis.drone.pair_matching import PhotoPair
from rail_gis.geo.photogrammetry.camera import Camera

_FOCAL_SCALES = 2 ** np.arange(-1, 3.01, 0.125)
_OFF_NADIR_RAD = np.radians(np.arange(0, 86, 2.5))
# Towards the image's bottom, as a gimbal tilts, then for images that are stored rotated.
_NADIR_DIRECTIONS = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])
_MAX_PAIRS, _MAX_MATCHES = 8, 32
_MIN_BASELINE_M = 2.0
_MIN_DESCENT = 0.02  # the sine of the shallowest ray that meets the ground
_FIT_WEIGHT = 20  # of the log transfer error, against the priors' costs
_MIN_TRANSFER_ERROR = 0.002  # in recorded focal lengths: relief causes about this much
_HEIGHT_SIGMA = 0.15  # of the log ratio between the heights above ground and above the take-off point


def estimate_initial_cameras(
    cameras: Sequence[Camera], pairs: Sequence[PhotoPair], take_off_m: float | None
) -> list[Camera]:
    """Return `cameras`, with each uncertain focal length and tilt moved to where the matches put it.

    Args:
        cameras: One per photo. Those with one lens and equally certain tilts get one correction.
        pairs: The matches between them.
        take_off_m: The take-off point's height in the cameras' datum, if known.
    """
    keys = [(camera.lens, camera.has_uncertain_tilt) for camera in cameras]
    initial = list(cameras)
    for key in dict.fromkeys(key for key in keys if key[0].is_uncertain or key[1]):
        usable = [
            pair
            for pair in pairs
            if all(keys[photo] == key for photo in pair.photos)
            and _measure_baseline_m(cameras, pair) > _MIN_BASELINE_M
        ]
        if not usable:
            continue
        strongest = sorted(usable, key=lambda pair: -len(pair.pixels))[: max(_MAX_PAIRS, len(usable) // 2)]
        scale, correction = _search_grid(cameras, strongest[:: len(strongest) // _MAX_PAIRS or 1], take_off_m)
        lens = replace(key[0], focal_px=tuple(scale * np.array(key[0].focal_px)))
        for photo, camera in enumerate(cameras):
            if keys[photo] == key:
                initial[photo] = replace(camera, lens=lens, rotation=camera.rotation @ correction)
    return initial


def _measure_baseline_m(cameras: Sequence[Camera], pair: PhotoPair) -> float:
    first, second = (cameras[photo].position[:2] for photo in pair.photos)
    return float(np.linalg.norm(second - first))


def _search_grid(
    cameras: Sequence[Camera], pairs: Sequence[PhotoPair], take_off_m: float | None
) -> tuple[float, Array]:
    """Return the best factor for the focal length, and the best rotation in the camera's own axes."""
    reference = cameras[pairs[0].photos[0]]
    scales = _FOCAL_SCALES if reference.lens.is_uncertain else np.ones(1)
    corrections = _list_tilt_corrections(reference)
    if len(corrections) > 1:
        scales = scales[::2]
    errors, log_heights = [], []
    for pair in pairs:
        error, displacement = _fit_ground_similarity(cameras, pair, scales, corrections.as_matrix())
        errors.append(np.log(np.hypot(error, _MIN_TRANSFER_ERROR)))
        if take_off_m is not None and (height_m := cameras[pair.photos[0]].position[2] - take_off_m) > 0:
            log_heights.append(np.log(_measure_baseline_m(cameras, pair) / displacement / height_m))
    cost = (
        _FIT_WEIGHT * np.mean(errors, axis=0)
        + (np.log(scales)[:, None] / reference.lens.focal_relative_sigma) ** 2
    )
    cost += np.log1p((corrections.magnitude() / max(reference.tilt_sigma_rad, 1e-6)) ** 2)
    if log_heights:
        cost += 2 * np.log1p((np.median(log_heights, axis=0) / _HEIGHT_SIGMA) ** 2)
    best_scale, best_correction = np.unravel_index(np.nanargmin(cost), cost.shape)
    return float(scales[best_scale]), corrections[best_correction].as_matrix()


def _list_tilt_corrections(camera: Camera) -> Rotation:
    """Return the shortest rotations that make each candidate direction in the camera point straight down."""
    if not camera.has_uncertain_tilt:
        return Rotation.identity(1)
    lateral = (_NADIR_DIRECTIONS[:, None] * np.sin(_OFF_NADIR_RAD)[:, None]).reshape(-1, 2)
    nadirs = np.column_stack([lateral, np.sqrt(1 - (lateral**2).sum(axis=1))])
    axes = np.cross(nadirs, -camera.rotation[2])
    sines = np.maximum(np.linalg.norm(axes, axis=1), 1e-12)
    return Rotation.from_rotvec(axes * (np.arctan2(sines, nadirs @ -camera.rotation[2]) / sines)[:, None])


def _fit_ground_similarity(
    cameras: Sequence[Camera], pair: PhotoPair, scales: Array, corrections: Array
) -> tuple[Array, Array]:
    """Return, as (scales, corrections), the median transfer error and the baseline in flying heights."""
    ground, gains = [], []
    for side, photo in enumerate(pair.photos):
        camera = cameras[photo]
        plane = camera.lens.to_plane(pair.pixels[:_MAX_MATCHES, side])
        camera_rays = np.dstack([plane / scales[:, None, None], np.ones((len(scales), len(plane)))])
        rays = camera_rays[:, None] @ (camera.rotation @ corrections).transpose(0, 2, 1)
        descent = np.maximum(-rays[..., 2], _MIN_DESCENT)
        ground.append((rays[..., 0] + 1j * rays[..., 1]) / descent)
        # From a distance on the ground to one in the image, along the view, where it shrinks most.
        gains.append(descent**2 * scales[:, None, None] / np.linalg.norm(camera_rays, axis=-1)[:, None])
    (target, source), gain = ground, np.sqrt(gains[0] * gains[1])
    weights = gain**2
    for _ in range(3):
        weights = weights / weights.sum(axis=-1, keepdims=True)
        source_mean, target_mean = (
            (weights * points).sum(axis=-1, keepdims=True) for points in (source, target)
        )
        centred = source - source_mean
        factor = (weights * centred.conj() * (target - target_mean)).sum(axis=-1, keepdims=True)
        factor /= (weights * np.abs(centred) ** 2).sum(axis=-1, keepdims=True) + 1e-12
        residuals = np.abs(factor * centred + target_mean - target) * gain
        weights = gain**2 / (residuals**2 + np.median(residuals, axis=-1, keepdims=True) ** 2 + 1e-12)
    displacement = np.abs(target_mean - factor * source_mean)[..., 0]
    # Relative to the matches' own extent, or a horizon that shrinks all distances would win.
    extent = np.median(np.abs(target - target_mean) * gain, axis=-1)
    return 0.3 * np.median(residuals, axis=-1) / (extent + 1e-12), displacement + 1e-12
