import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rail_gis.geo.photogrammetry.bundle_adjustment import TiePoints, _Problem, adjust_bundle
from rail_gis.geo.photogrammetry.camera import Camera, Lens, gimbal_angles_to_rotation

LENS = Lens(
    (4000, 3000), (3000, 3010), (2010, 1490), (-0.1, 0.03, 0.002, -0.001, 0.01), focal_relative_sigma=0.03
)
POLE_COUNT, POLE_HEIGHT_M = 12, 9.0


def build_scene(yaws_deg, lean_deg=0):
    """Return true cameras along the x axis, ground points, and their ties. The first points are poles."""
    rng = np.random.default_rng(0)
    cameras = [
        Camera(
            LENS, np.array([8.0 * index, 0, 40]), gimbal_angles_to_rotation(yaw, -55, 0), 0.008, 0.026, 0.02
        )
        for index, yaw in enumerate(yaws_deg)
    ]
    points = rng.uniform((25, -12, 0), (70, 12, 2), (80, 3))
    tops = points[:POLE_COUNT] + POLE_HEIGHT_M * np.array([0, np.radians(lean_deg), 1])
    world_points = np.concatenate([points, tops])
    is_visible = np.array([camera.is_in_frame(world_points) for camera in cameras])
    is_visible[:, len(points) :] &= is_visible[:, :POLE_COUNT]
    photo, row = np.nonzero(is_visible)
    pixels = np.array([camera.world_to_pixel(world_points) for camera in cameras])[photo, row] + rng.normal(
        0, 0.3, (len(row), 2)
    )
    above_m = np.where(row >= len(points), POLE_HEIGHT_M + 0.3, 0)
    return (
        cameras,
        points,
        TiePoints(photo, row % len(points), pixels, np.full(len(row), 0.3), above_m)[row >= 0],
    )


def compute_errors_m(adjusted, points):
    return np.linalg.norm(adjusted.points[:, None, :2] - points[:, :2], axis=2).min(axis=1)


def test_jacobians_match_finite_differences():
    cameras, _, tie_points = build_scene([80, 95, 70, 100])
    problem, rng = _Problem(cameras, tie_points), np.random.default_rng(1)
    unknown_count = problem._build_system().cameras.shape[1]
    problem.apply_step(rng.normal(0, 2e-3, unknown_count), rng.normal(0, 0.1, problem.points.shape))
    problem.shared[0, 0] += 0.2
    _, by_camera, by_point = problem._compute_jacobians()
    camera_jacobian = problem._build_sparse_jacobian(
        by_camera, problem.tie_points.photo, np.arange(5)
    ).toarray()

    def differentiate_errors(change, point_steps):
        errors = []
        for step in (1e-6, -1e-6):
            stepped = copy.copy(problem)
            stepped.apply_step(step * change, step * point_steps)
            errors.append(stepped._project_points()[2])
        return (errors[0] - errors[1]) / 2e-6

    for column, change in enumerate(np.eye(unknown_count)):
        np.testing.assert_allclose(
            camera_jacobian[:, column], differentiate_errors(change, 0).ravel(), 1e-4, 1e-3
        )
    for column, point_steps in enumerate(np.eye(4)):
        expected = differentiate_errors(np.zeros(unknown_count), point_steps)
        np.testing.assert_allclose(by_point[:, :, column], expected, 1e-4, 1e-3)


def test_adjust_recovers_focal_length_attitude_and_points():
    cameras, points, tie_points = build_scene([70, 110, 80, 100, 65, 115])
    lens = replace(LENS, focal_px=(3120, 3130.4))
    mounting = Rotation.from_rotvec(np.radians([0.4, -0.5, 0.3])).as_matrix()
    adjusted = adjust_bundle(
        [replace(c, lens=lens, rotation=c.rotation @ mounting) for c in cameras], tie_points
    )
    assert adjusted.cameras[0].lens.focal_px[0] == pytest.approx(3000, rel=0.003)
    for camera, true in zip(adjusted.cameras, cameras, strict=True):
        assert np.degrees(Rotation.from_matrix(camera.rotation @ true.rotation.T).magnitude()) < 0.25
    assert compute_errors_m(adjusted, points).max() < 0.2
    assert not adjusted.is_contradicted.any()


def test_adjust_reports_contradicted_focal_length():
    cameras, _, tie_points = build_scene([70, 110, 80, 100, 65, 115])
    lens = replace(LENS, focal_px=(2400, 2408))
    assert adjust_bundle([replace(camera, lens=lens) for camera in cameras], tie_points).is_contradicted.all()


@pytest.mark.parametrize("lean_deg", [0.5, 1, 2])
def test_common_lean_of_poles_shifts_the_flight_less_than_its_accuracy(lean_deg):
    cameras, points, tie_points = build_scene([90] * 6, lean_deg)
    adjusted = adjust_bundle(cameras, tie_points)
    error_m = np.median(compute_errors_m(adjusted, points))
    assert error_m < 1.85 * np.median(adjusted.shift_sigma_m) < 1
