from types import SimpleNamespace

import numpy as np
import pytest

from rail_gis.drone import pair_matching
from rail_gis.execution.executor import open_worker_pool
from rail_gis.geo.photogrammetry.camera import Camera, Lens, gimbal_angles_to_rotation
from rail_gis.progress import ignore_progress

LENS = Lens((4000, 3000), (3000, 3000), (2000, 1500))
POINT_COUNT, OUTLIER_COUNT = 110, 10


def write_features(path, camera, point_count, descriptor_seed=0):
    """Write the projections of common points. The first `OUTLIER_COUNT` are displaced by 60 px per metre."""
    points = np.random.default_rng(0).uniform((-10, -10, 0), (15, 10, 8), (POINT_COUNT, 3))
    pixels = camera.world_to_pixel(points)
    pixels[:OUTLIER_COUNT, 1] += 60 * camera.position[0]
    descriptors = np.random.default_rng(descriptor_seed).integers(0, 255, (POINT_COUNT, 128), np.uint8)
    np.savez(path, points=pixels[:point_count], descriptors=descriptors[:point_count])
    return path


@pytest.fixture
def match_flight(tmp_path, monkeypatch):
    """Return a function that matches three nadir photos, and also returns those that needed SIFT."""
    cameras = [Camera(LENS, np.array([x, 0.0, 40]), gimbal_angles_to_rotation(0, -90, 0)) for x in (0, 3, 6)]

    def match_photos(blob_count, seeds=(0, 0, 0)):
        sift_photos = []

        def extract_sift(photos, pool, progress):
            sift_photos.extend(photos)
            return [
                write_features(tmp_path / f"sift{i}.npz", cameras[i], POINT_COUNT, seeds[i]) for i in photos
            ]

        monkeypatch.setattr(pair_matching, "extract_sift_for_photos", extract_sift)
        results = [
            SimpleNamespace(
                cache_path=write_features(tmp_path / f"{i}.npz", cameras[i], blob_count, seeds[i])
            )
            for i in range(3)
        ]
        aim_points = np.array([camera.position for camera in cameras]) * (1, 1, 0)
        with open_worker_pool(tmp_path / "inventory.gpkg", "survey") as pool:
            pairs = pair_matching.match_photos(range(3), results, cameras, aim_points, pool, ignore_progress)
        return {pair.photos: pair for pair in pairs}, sift_photos

    return match_photos


def test_match_photos_keeps_only_epipolar_inliers(match_flight):
    pairs, sift_photos = match_flight(POINT_COUNT)
    assert list(pairs) == [(0, 1), (0, 2), (1, 2)]
    for pair in pairs.values():
        assert sorted(pair.features.tolist()) == [[i, i] for i in range(OUTLIER_COUNT, POINT_COUNT)]
    assert sift_photos == []


def test_match_photos_falls_back_to_sift_with_distinct_indices(match_flight):
    pairs, sift_photos = match_flight(40)
    assert sift_photos == [0, 1, 2]
    assert len(pairs[0, 1].features) == POINT_COUNT - OUTLIER_COUNT
    assert pairs[0, 1].features.min() >= 10_000


def test_match_photos_omits_pairs_without_common_features(match_flight):
    pairs, _ = match_flight(POINT_COUNT, seeds=(0, 0, 1))
    assert list(pairs) == [(0, 1)]


def test_find_neighbour_pairs_grows_linearly():
    pairs = pair_matching._find_neighbour_pairs(np.arange(100.0)[:, None] * (1, 0, 0))
    assert len(pairs) <= 4 * 100
    assert {(index, index + 1) for index in range(99)} <= pairs
