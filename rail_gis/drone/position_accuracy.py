"""The terms of an asset's `accuracy_m`: the errors of its boxes, of the poses and of the GNSS positions."""

from collections.abc import Sequence

import numpy as np

from rail_gis.array_types import Array
from rail_gis.geo.photogrammetry.camera import Camera

_COVERAGE_95 = 1.85  # times the RMS distance: 1.96 for an error along a line, 1.73 for one in a plane


def compute_accuracy_m(*sigmas_m: float) -> float:
    """Return the horizontal distance that covers 95 % of the sum of independent errors with `sigmas_m`."""
    return _COVERAGE_95 * float(np.linalg.norm(sigmas_m))


def compute_pose_sigma_m(point: Array, cameras: Sequence[Camera], shift_sigmas_m: Array) -> float:
    """Return the horizontal error that the poses cause. It is correlated, so more views do not reduce it.

    Args:
        point: The object's centre.
        cameras: The cameras that see it.
        shift_sigmas_m: Per camera, the error that the adjustment leaves; NaN if it has the recorded pose.
    """
    offsets = point - np.array([camera.position for camera in cameras])
    ranges_m = np.linalg.norm(offsets, axis=1)
    sigmas_rad = [
        camera.compute_ray_sigmas_rad(ray)
        for camera, ray in zip(cameras, offsets / ranges_m[:, None], strict=True)
    ]
    recorded_m = np.array(sigmas_rad) * ranges_m**2 / np.maximum(-offsets[:, 2], 1)
    return float(np.median(np.where(np.isnan(shift_sigmas_m), recorded_m, shift_sigmas_m)))
