"""Flights of projected points and boxes, without pixels, whose tags are edited, wrong or missing."""

from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pyproj import CRS
from scipy.spatial import KDTree

from rail_gis.drone.block_adjustment import adjust_block, adjust_on_objects
from rail_gis.drone.calibration import Calibration
from rail_gis.drone.ground_estimation import get_take_off_m
from rail_gis.drone.image_block import ImageBlock, estimate_initial_geometry
from rail_gis.drone.pair_matching import PhotoPair
from rail_gis.drone.sources.photos import PhotoDirectory, _build_photo
from rail_gis.drone.survey_builder import build_survey
from rail_gis.geo.crs import to_lonlat
from rail_gis.geo.photogrammetry.camera import Camera, Lens, gimbal_angles_to_rotation
from rail_gis.geo.photogrammetry.exif import PhotoTags
from rail_gis.progress import ignore_progress
from rail_gis.vision.aerial_classes import LABELS
from rail_gis.vision.detections import Detections

UTM = CRS(32632)
ORIGIN = np.array([500_000, 5_400_000, 400])  # on the central meridian, where grid north is true north
SENSOR_PX = np.array([4000, 3000])
FLYING_HEIGHT_M, POLE_HEIGHT_M, PHOTO_COUNT = 35, 9, 10
VIEWS = {"forward": (75, -45), "sideways": (0, -50), "shallow": (90, -30), "nadir": (90, -90)}


@dataclass(frozen=True)
class Fault:
    """How the images or their tags differ from what the camera wrote."""

    crop: tuple = (0, 0, 1, 1)  # left, top, width and height, as fractions of the sensor
    zoom: float = 1
    tags: dict = field(default_factory=dict)  # None removes a tag
    pitch_error_deg: float = 0
    yaw_error_deg: float = 0
    lean_deg: float = 0
    unsteadiness: float = 1  # scales the variation of the true attitude and position
    has_matches: bool = True


def build_true_cameras(view, fault, rng):
    size = np.round(SENSOR_PX * fault.crop[2:]).astype(int)
    focal_px = fault.zoom * rng.normal(1, 0.02) * 30 * 5000 / 43.27
    lens = Lens(tuple(size.tolist()), (focal_px,) * 2, tuple(SENSOR_PX * np.subtract(0.5, fault.crop[:2])))
    angles = np.array([*VIEWS[view], 0]) + rng.normal(0, 0.2 * fault.unsteadiness, (PHOTO_COUNT, 3))
    lateral_offset_m = {"sideways": -28, "forward": -10}.get(view, -2)
    step_m = 8 / fault.zoom if view == "nadir" else 8
    positions = [(step_m * index, lateral_offset_m, FLYING_HEIGHT_M) for index in range(PHOTO_COUNT)]
    positions = ORIGIN + positions + rng.normal(0, 0.1 * fault.unsteadiness, (PHOTO_COUNT, 3))
    cameras = [
        Camera(lens, xyz, gimbal_angles_to_rotation(*row)) for xyz, row in zip(positions, angles, strict=True)
    ]
    return cameras, angles


def build_tags(camera, angles, fault, rng):
    position = camera.position + rng.normal(0, 0.02, 3)
    ((lon, lat),) = to_lonlat(UTM, position[None, :2])
    xmp = {"GpsLongitude": lon, "GpsLatitude": lat, "AbsoluteAltitude": position[2], "RtkFlag": 50}
    xmp["RelativeAltitude"] = position[2] - ORIGIN[2] - 1.5
    recorded = angles + rng.normal(0, 0.15, 3) + (fault.yaw_error_deg, fault.pitch_error_deg, 0)
    xmp |= {
        f"Gimbal{name}Degree": value for name, value in zip(("Yaw", "Pitch", "Roll"), recorded, strict=True)
    }
    exif = {"FocalLengthIn35mmFilm": 30, "ExifImageWidth": SENSOR_PX[0], "ExifImageHeight": SENSOR_PX[1]}
    text = {
        f"drone-dji:{name}" if name in xmp else name: value
        for name, value in (xmp | exif | fault.tags).items()
    }
    return PhotoTags(
        camera.lens.size_px, {name: str(value) for name, value in text.items() if value is not None}
    )


def build_pairs(cameras, rng):
    points = []
    for camera in cameras:
        rays = camera.pixel_to_ray(rng.uniform(0, camera.lens.size_px, (22, 2)))
        rays = rays[rays[:, 2] < -0.15]
        drop_m = FLYING_HEIGHT_M - rng.exponential(0.5, (len(rays), 1))
        points.append(camera.position + rays * drop_m / -rays[:, 2:])
    points = np.concatenate(points)
    pixels = np.array(
        [camera.world_to_pixel(points) + rng.normal(0, 0.7, (len(points), 2)) for camera in cameras]
    )
    for indices in combinations(range(len(cameras)), 2):
        rows = rng.permutation(
            np.flatnonzero(cameras[indices[0]].is_in_frame(points) & cameras[indices[1]].is_in_frame(points))
        )
        if indices[1] - indices[0] <= 2 and len(rows) >= 16:
            yield PhotoPair(
                indices, np.column_stack([rows, rows]), pixels[list(indices)][:, rows].swapaxes(0, 1)
            )


def project_poles(camera, feet, lean_deg, rng):
    ring = 0.2 * np.array([[np.cos(angle), np.sin(angle), 0] for angle in np.arange(8) * np.pi / 4])
    rise = POLE_HEIGHT_M * np.array([0, np.radians(lean_deg), 1])
    outlines = feet[:, None] + np.concatenate([ring, 0.7 * ring + rise])
    pixels = camera.world_to_pixel(outlines[camera.is_in_frame(outlines).all(axis=1)])
    xyxy = np.hstack([pixels.min(axis=1), pixels.max(axis=1)]) + rng.normal(0, 2, (len(pixels), 4))
    return Detections(xyxy, np.ones(len(xyxy)), np.eye(len(LABELS))[np.zeros(len(xyxy), int)])


def survey_poles(view, fault, seed=0):
    """Return the poles found, each with its `error_m`, and the survey."""
    rng = np.random.default_rng(seed)
    cameras, angles = build_true_cameras(view, fault, rng)
    angles += rng.normal(0, (1.0, 0.35, 0.35))
    tags = [build_tags(camera, row, fault, rng) for camera, row in zip(cameras, angles, strict=True)]
    photos = [_build_photo(Path(), f"{index}.jpg", tags[index], None, None) for index in range(PHOTO_COUNT)]
    feet = ORIGIN + [(x + rng.uniform(-3, 3), y, 0) for x in range(5, 130, 22) for y in (-5, 5)]
    source = PhotoDirectory(Path(), photos, [], "")
    geometry = estimate_initial_geometry(source, UTM, None)
    results = [
        SimpleNamespace(
            detections=boxes, track_distance=np.zeros(len(boxes)), load_crops=lambda: [None] * len(feet)
        )
        for boxes in (project_poles(camera, feet, fault.lean_deg, rng) for camera in cameras)
    ]
    recorded = [viewpoint.camera for viewpoint in geometry.viewpoints]
    block = ImageBlock(
        source=source,
        detector=None,
        skipped=[],
        photos=photos,
        photo_results=results,
        is_searched=np.ones(PHOTO_COUNT, bool),
        viewpoints=geometry.viewpoints,
        shift_sigma_m=np.full(PHOTO_COUNT, np.nan),
        ground=geometry.ground,
        calibration=Calibration.from_tags(recorded, geometry.ground, get_take_off_m(photos)),
    )
    pairs = list(build_pairs(cameras, rng)) if fault.has_matches else []
    block = adjust_block(block, block.calibration.add_matches(pairs), ignore_progress)
    survey = build_survey(adjust_on_objects(block, [], ignore_progress), UTM)
    poles = survey.sightings["poles"]
    return poles.assign(error_m=KDTree(feet[:, :2]).query(poles.get_coordinates())[0]), survey


NO_FOCAL_LENGTH = {"FocalLengthIn35mmFilm": None}
NO_ATTITUDE = {f"Gimbal{name}Degree": None for name in ("Yaw", "Pitch", "Roll")}


def sample_fault(kind, rng):
    width, height = rng.uniform(0.65, 0.95, 2)
    crop = (rng.uniform(0, 1 - width), rng.uniform(0, 1 - height), width, height)
    zoom = rng.uniform(1.15, 1.8)
    return [
        Fault(crop=crop),
        Fault(crop=crop, tags={"ExifImageWidth": None, "ExifImageHeight": None}),
        Fault(zoom=zoom),
        Fault(zoom=zoom, tags={"DigitalZoomRatio": zoom, "FocalLengthIn35mmFilm": 30 * zoom}),
        Fault(zoom=zoom, tags=NO_FOCAL_LENGTH | {"RelativeAltitude": None}),
        Fault(tags=NO_ATTITUDE),
        Fault(zoom=zoom, tags=NO_FOCAL_LENGTH | NO_ATTITUDE),
        Fault(pitch_error_deg=rng.choice([-1, 1]) * rng.uniform(5, 25)),
        Fault(crop=crop, has_matches=False),
    ][kind]


def test_accuracy_covers_poles_under_crop_zoom_and_missing_tags():
    rng, ratios, statuses = np.random.default_rng(0), [], []
    for kind in range(9):
        poles, _ = survey_poles(list(VIEWS)[kind % len(VIEWS)], sample_fault(kind, rng), seed=kind)
        assert len(poles) >= 3
        ratios += (poles["error_m"] / poles["accuracy_m"]).tolist()
        statuses += poles["status"].tolist()
    ratios, is_detected = np.array(ratios), np.array(statuses) == "detected"
    assert np.mean(ratios <= 1) >= 0.9
    assert ratios[is_detected].max() <= 2
    assert is_detected.mean() > 0.4


def test_contradicted_focal_length_is_solved_and_named():
    poles, survey = survey_poles("forward", Fault(tags={"FocalLengthIn35mmFilm": 20}))
    assert poles.query("status == 'detected'")["error_m"].max() < 0.5
    assert survey.photos["focal_px"].median() == pytest.approx(30 * 5000 / 43.27, rel=0.05)
    assert "contradict the focal length tags (FocalLengthIn35mmFilm" in survey.warnings[0]


def test_steady_nadir_flight_without_focal_length_or_take_off_height_gives_no_pole_heights():
    fault = Fault(zoom=1.2, tags=NO_FOCAL_LENGTH | {"RelativeAltitude": None}, unsteadiness=0)
    poles, _ = survey_poles("nadir", fault)
    assert (poles["error_m"] < poles["accuracy_m"]).all()
    assert poles["height_m"].isna().all()


def test_boxes_contradict_the_tags_of_photos_without_matches():
    poles, survey = survey_poles("nadir", Fault(yaw_error_deg=40, has_matches=False))
    assert (poles["error_m"] < poles["accuracy_m"]).all()
    assert "contradict the attitude tags" in survey.warnings[0]


def test_unverified_camera_covers_no_ground():
    _, survey = survey_poles("forward", Fault(tags=NO_ATTITUDE, has_matches=False))
    assert survey.coverage.empty
    assert set(survey.sightings["poles"]["status"]) == {"review"}
