"""Check the adjusted poses on two real flights: `python benchmarks/real_flights.py FLIGHTS`."""

import sys
import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

import rail_gis
from rail_gis.drone.sources.photos import read_flight
from rail_gis.geo.photogrammetry.camera import Camera, Lens, gimbal_angles_to_rotation, rotate_about_vertical
from rail_gis.geo.photogrammetry.exif_pose import build_cameras, compute_true_north_deg
from rail_gis.geo.photogrammetry.pose_reader import read_poses
from rail_gis.geo.photogrammetry.terrain import GroundSurface
from rail_gis.inventory.repository import read_layer


def build_flight_cameras(directory, inventory, **options):
    """Return the photos, their recorded cameras, and cameras made from the `photos` layer alone."""
    result = rail_gis.process_flight(directory, inventory, **options)
    print(f"{directory.name}: assets of any status {result.assets}")
    stored, photos = read_layer(inventory, "photos"), read_flight(directory, None, None).photos
    recorded = build_cameras(stored.crs, [(photo.position, photo.attitude, photo.lens) for photo in photos])
    north_deg = compute_true_north_deg(stored.crs, *stored.to_crs(4326).get_coordinates().to_numpy().T)
    adjusted = [
        Camera(
            Lens(old.lens.size_px, (row.focal_px,) * 2, old.lens.centre_px, old.lens.distortion),
            np.add(row.geometry.coords[0], (row.shift_east_m, row.shift_north_m, row.shift_up_m)),
            rotate_about_vertical(gimbal_angles_to_rotation(row.yaw, row.pitch, row.roll), north),
        )
        for old, row, north in zip(recorded, stored.itertuples(), north_deg, strict=True)
    ]
    return photos, recorded, adjusted, stored.crs


def check_brighton_beach(directory, inventory):
    """Match with ORB, which the product does not use, and drop both rays to the take-off height."""
    photos, recorded, adjusted, _ = build_flight_cameras(directory, inventory)
    orb, ground = cv2.ORB.create(6000), GroundSurface(photos[0].take_off_m, 0)
    features = [
        orb.detectAndCompute(cv2.imread(photo.path, cv2.IMREAD_REDUCED_GRAYSCALE_4), None) for photo in photos
    ]
    ground_distances_m, ray_distances_m = defaultdict(list), defaultdict(list)
    for first, second in combinations(range(len(photos)), 2):
        if (first in (3, 4, 5)) == (second in (3, 4, 5)):
            continue  # only pairs of a reversed photo and another
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(
            features[first][1], features[second][1]
        )
        pixels = (
            4
            * np.array(
                [(features[first][0][m.queryIdx].pt, features[second][0][m.trainIdx].pt) for m in matches]
            )
            + 2
        )
        inliers = cv2.findHomography(pixels[:, 0], pixels[:, 1], cv2.USAC_DEFAULT, 12, maxIters=50_000)[1]
        if inliers is not None and inliers.sum() >= 30:
            for name, cameras in (("recorded", recorded), ("adjusted", adjusted)):
                points = [
                    ground.intersect_rays(
                        cameras[photo].position, cameras[photo].pixel_to_ray(pixels[inliers[:, 0] > 0, side])
                    )
                    for side, photo in enumerate((first, second))
                ]
                rays = [
                    cameras[photo].pixel_to_ray(pixels[inliers[:, 0] > 0, side])
                    for side, photo in enumerate((first, second))
                ]
                across = np.cross(*rays)
                baseline = cameras[first].position - cameras[second].position
                ray_distances_m[name] += np.abs(across @ baseline / np.linalg.norm(across, axis=1)).tolist()
                ground_distances_m[name] += np.linalg.norm(points[0] - points[1], axis=1).tolist()
    for name, distances_m in ground_distances_m.items():
        print(f"  {name}: of {len(distances_m)} matches, the median pair of rays")
        print(f"    misses by {np.median(ray_distances_m[name]):.2f} m")
        print(f"    lands {np.median(distances_m):.2f} m apart on level ground at the take-off height")


def check_tuniu(directory, inventory):
    photos, recorded, adjusted, crs = build_flight_cameras(
        directory / "photos", inventory, dem=directory / "dsm.tif"
    )
    solved = read_poses(directory / "odm_xyz_opk.csv", [photo.name for photo in photos], crs)
    reference = build_cameras(crs, [(*solved[photo.name], photo.lens) for photo in photos])
    for name, cameras in (("recorded", recorded), ("adjusted", adjusted)):
        differences = Rotation.from_matrix(
            [a.rotation @ b.rotation.T for a, b in zip(cameras, reference, strict=True)]
        )
        errors_deg = np.degrees(differences.magnitude())
        print(f"  {name}: {errors_deg.round(2)} degrees from OpenSfM, mean {errors_deg.mean():.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check_brighton_beach(Path(sys.argv[1]) / "brighton-beach", Path(scratch) / "a.gpkg")
        check_tuniu(Path(sys.argv[1]) / "tuniu", Path(scratch) / "b.gpkg")
