import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rail_gis.geo.photogrammetry.camera import (
    Camera,
    Lens,
    aircraft_angles_to_rotation,
    gimbal_angles_to_rotation,
    rotation_to_gimbal_angles,
)

PHANTOM = Lens((5472, 3648), (3657, 3650.6), (2732, 1847), (-0.267, 0.112, 0.00092, 0.00009, -0.033))


@pytest.mark.parametrize(
    ("angles", "view_ned", "right_ned"),
    [
        ((92.9, -60, 0), (-0.025, 0.499, 0.866), (-0.999, -0.051, 0)),
        ((30, -90, 180), (0, 0, 1), (0.5, -0.866, 0)),
        ((30, -90, 90), (0, 0, 1), (-0.866, -0.5, 0)),
        ((0, -30, 2), (0.866, 0, 0.5), (-0.017, 0.999, 0.030)),
    ],
)
def test_gimbal_angles_to_rotation_matches_reference_axes(angles, view_ned, right_ned):
    right, _, view = (gimbal_angles_to_rotation(*angles)[[1, 0, 2]] * [[1], [1], [-1]]).T
    assert view == pytest.approx(view_ned, abs=1e-3)
    assert right == pytest.approx(right_ned, abs=1e-3)


def test_aircraft_angles_count_pitch_from_nadir():
    assert rotation_to_gimbal_angles(aircraft_angles_to_rotation(70, 0, 0)) == pytest.approx(
        (70, -90, 0), abs=1e-5
    )
    assert rotation_to_gimbal_angles(aircraft_angles_to_rotation(70, 30, 0)) == pytest.approx(
        (70, -60, 0), abs=1e-5
    )


seeded = settings(derandomize=True, database=None, deadline=None)
any_angles = st.tuples(*[st.floats(-180, 180)] * 3)


@seeded
@given(any_angles)
@example((30, -90, 180))
@example((10, -93, 0))
@example((-170, -90, 0))
def test_gimbal_angles_round_trip(angles):
    rotation = gimbal_angles_to_rotation(*angles)
    assert gimbal_angles_to_rotation(*rotation_to_gimbal_angles(rotation)) == pytest.approx(
        rotation, abs=1e-6
    )


def test_rotation_to_gimbal_angles_allows_pitch_past_nadir():
    assert rotation_to_gimbal_angles(gimbal_angles_to_rotation(10, -93, 0)) == pytest.approx((10, -93, 0))


@seeded
@given(any_angles, st.tuples(*[st.floats(0, 6e6)] * 3), st.floats(2, 500))
def test_pixel_to_ray_round_trips_under_strong_distortion(angles, position, range_m):
    camera = Camera(PHANTOM, np.array(position), gimbal_angles_to_rotation(*angles))
    pixels = np.random.default_rng(1).uniform(0, PHANTOM.size_px, (200, 2))
    assert (
        np.abs(camera.world_to_pixel(camera.position + range_m * camera.pixel_to_ray(pixels)) - pixels).max()
        < 0.05
    )


def test_is_in_frame_rejects_points_behind_or_far_outside():
    camera = Camera(PHANTOM, np.zeros(3), gimbal_angles_to_rotation(0, 0, 0))
    assert not camera.is_in_frame(np.array([[0, -10, 0], [18, 10, 0], [21, 10, 0]])).any()
