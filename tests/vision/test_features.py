import cv2
import numpy as np
import pytest

from rail_gis.geo.photogrammetry.camera import Camera, Lens, gimbal_angles_to_rotation
from rail_gis.simulation.textures import generate_noise_tile, to_uint8
from rail_gis.vision.features import extract_blob_features, extract_sift_features, match_features

LENS = Lens((640, 480), (620.0, 620.0), (320.0, 240.0))
GROUND_M_PER_PX = 0.12


def render_photo(yaw_deg, pitch_deg):
    """Return a camera 40 m from the centre of textured ground, and its photo."""
    rotation = gimbal_angles_to_rotation(yaw_deg, pitch_deg, 0)
    camera = Camera(LENS, np.array([46.0, 46, 0]) - 40 * rotation[:, 2], rotation)
    pixels = np.stack(np.meshgrid(np.arange(640) + 0.5, np.arange(480) + 0.5), axis=-1)
    texels = (project_to_ground(camera, pixels) / GROUND_M_PER_PX).astype(np.float32)
    grey = cv2.remap(to_uint8(128 + 40 * generate_noise_tile(1.0)), texels, None, cv2.INTER_CUBIC)
    return camera, cv2.merge([grey] * 3)


def project_to_ground(camera, pixels):
    rays = camera.pixel_to_ray(pixels)
    return camera.position[:2] - rays[..., :2] * camera.position[2] / rays[..., 2:]


@pytest.mark.parametrize("angles_deg", [[(0, -90), (180, -90)], [(0, -45), (90, -45)], [(30, -50), (0, -90)]])
def test_blob_features_match_across_viewpoints(angles_deg):
    cameras, photos = zip(*(render_photo(*angles) for angles in angles_deg), strict=True)
    features = [
        extract_blob_features(photo, camera.compute_nadir_homography())
        for camera, photo in zip(cameras, photos, strict=True)
    ]
    rows = match_features(features[0][1], features[1][1])
    first, second = (project_to_ground(cameras[k], features[k][0][rows[:, k]] * LENS.size_px) for k in (0, 1))
    assert len(rows) > 60
    assert np.median(np.linalg.norm(first - second, axis=1)) < 0.04


@pytest.mark.parametrize("pitch_deg", [-90, -30, 0, 40])
def test_extractors_return_no_keypoints_for_blank_photo(pitch_deg):
    camera, blank = (
        Camera(LENS, np.zeros(3), gimbal_angles_to_rotation(0, pitch_deg, 0)),
        np.zeros((480, 640, 3), "u1"),
    )
    assert (
        len(extract_blob_features(blank, camera.compute_nadir_homography())[0])
        == len(extract_sift_features(blank)[0])
        == 0
    )
