"""A simulated drone flight along the line, with an oblique or nadir camera."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.random import Generator
from pyproj import Geod
from shapely import Point

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.execution.executor import get_cpu_count
from rail_gis.io.atomic_write import write_directory_atomically
from rail_gis.progress import Progress, ignore_progress
from rail_gis.simulation.aerial.camera import SimulatedCamera
from rail_gis.simulation.aerial.catenary import MASTS, UNTRAINED_MAST
from rail_gis.simulation.aerial.change_scenarios import FLOWN_FRACTION, PoleChanges, rebuild_poles
from rail_gis.simulation.aerial.exif_writer import add_photo_tags
from rail_gis.simulation.aerial.primitives import SceneObject
from rail_gis.simulation.aerial.renderer import project_boxes, render_scene
from rail_gis.simulation.aerial.scene import Scene
from rail_gis.simulation.aerial.terrain import SEASONS, Landscape
from rail_gis.simulation.alignment import Alignment, to_lonlat
from rail_gis.simulation.output import LATER_DATE, SURVEY_DATE, SimulationResult, Truth, write_ground_truth
from rail_gis.simulation.textures import add_sensor_noise, choose_item
from rail_gis.vision.aerial_classes import CLASSES
from rail_gis.vision.images import list_images, read_image
from rail_gis.vision.prediction import build_coco_document, to_coco_annotation

GROUND_M = 412.0
_LAYERS = {"pole": "poles", "insulator": "insulators"}
_ATTITUDE_BIAS_DEG = np.array([1.0, 0.35, 0.35])  # yaw, pitch and roll, as measured on a real RTK flight
_ATTITUDE_SIGMA_DEG = 0.2


def simulate_flight(
    folder: Path,
    seed: int = 0,
    *,
    length_m: float = 130,
    megapixels: float = 12,
    height_m: float = 35,
    pitch_deg: float = -45,
    step_m: float | None = None,
    backgrounds: Path | None = None,
    season: str | None = None,
    mast: str | None = None,
    later: bool = False,
    gnss_bias_m: float = 0,
    progress: Progress = ignore_progress,
) -> SimulationResult:
    """Render a drone flight over an electrified line, with its ground truth.

    Writes geotagged photos, their exact boxes (`labels.json`, COCO), `route.geojson` and `truth.gpkg`.

    Args:
        folder: The output directory, which must be new or empty.
        seed: The random seed. The same seed gives the same flight, on the same route as `simulate_run`.
        length_m: The length of line to survey, in metres.
        megapixels: The size of each photo. The aspect ratio is 4:3.
        height_m: The flight height above the track, in metres.
        pitch_deg: The camera's pitch in degrees; -90 is straight down.
        step_m: The distance between photos, in metres. The default is `height_m / 3.5`.
        backgrounds: A directory of aerial photos, one of which textures the ground except in winter.
        season: `spring`, `summer`, `autumn` or `winter`. The default depends on `seed`.
        mast: `lattice`, `ladder`, `H-beam`, `concrete`, `timber` or `banded`. The default depends on `seed`.
        later: Whether to simulate the same line one year later, with one pole removed and one added. That
            flight covers the first 80 % of `length_m`.
        gnss_bias_m: A horizontal error common to all recorded positions, in metres, in a random direction.
        progress: Called with the stage, the number of photos rendered and their total.

    Returns:
        The output directory, the photo count and the row counts of the ground truth.

    Raises:
        InputError: If `folder` is not empty, `season` or `mast` is unknown, or `backgrounds` has no image.
    """
    for name, value, choices in (("season", season, SEASONS), ("mast", mast, (*MASTS, UNTRAINED_MAST))):
        if value and value not in choices:
            raise InputError(f"Unknown {name} {value!r}. Choose one of: {', '.join(choices)}.")
    folder = Path(folder)
    rng = np.random.default_rng([seed, 3])
    alignment = Alignment(seed, length_m)
    ground_photos = [read_image(choose_item(rng, list_images(backgrounds)))[0]] if backgrounds else []
    scene = Scene(
        rng,
        alignment,
        length_m,
        Landscape.sample_random(rng, ground_photos, [season] if season else SEASONS),
        mast=mast,
    )
    objects, pole_changes = list(scene.objects), PoleChanges([], [])
    if later:
        rng = np.random.default_rng([seed, 6])
        pole_changes = rebuild_poles(rng, scene, alignment, length_m)
    flown_m = FLOWN_FRACTION * length_m if later else length_m
    cameras = _generate_cameras(
        rng, alignment, flown_m, megapixels, height_m, pitch_deg, step_m or height_m / 3.5
    )
    names = [f"SIM_{number:04d}.JPG" for number in range(1, len(cameras) + 1)]
    recorded = _add_pose_errors(rng, cameras)
    take_off_m, bearing = rng.uniform(-3, 3), rng.uniform(0, 2 * np.pi)
    origin = alignment.origin + gnss_bias_m * np.array([np.sin(bearing), np.cos(bearing)])
    day = LATER_DATE if later else SURVEY_DATE

    with write_directory_atomically(folder) as staging_directory:
        alignment.write_route(staging_directory / "route.geojson")

        def write_photo(index: int) -> None:
            pixels = cv2.GaussianBlur(render_scene(scene, cameras[index]), (3, 3), 0.55)
            pixels = add_sensor_noise(np.random.default_rng([seed, index]), pixels, 2)
            camera = _reference_yaw_to_true_north(recorded[index], alignment)
            lon, lat = to_lonlat(origin + camera.position[:2])
            position = (float(lon), float(lat), GROUND_M + camera.position[2])
            taken_at = datetime.combine(day, time(10)) + timedelta(seconds=2 * index)
            jpeg = simplejpeg.encode_jpeg(pixels, 90, "BGR", "420")
            (staging_directory / names[index]).write_bytes(
                add_photo_tags(jpeg, camera, position, camera.position[2] - take_off_m, taken_at)
            )

        with ThreadPoolExecutor(get_cpu_count()) as executor:
            for done, _ in enumerate(executor.map(write_photo, range(len(cameras))), 1):
                progress("Rendering photos", done, len(cameras))
        (staging_directory / "labels.json").write_text(json.dumps(_build_coco_labels(scene, cameras, names)))
        truth = _build_ground_truth(objects + pole_changes.added, pole_changes, alignment, cameras, names)
        return write_ground_truth(staging_directory, folder, len(cameras), truth)


def _generate_cameras(
    rng: Generator,
    alignment: Alignment,
    length_m: float,
    megapixels: float,
    height_m: float,
    pitch_deg: float,
    step_m: float,
) -> list[SimulatedCamera]:
    width = round(np.sqrt(megapixels * 1e6 * 4 / 3) / 16) * 16
    size = (width, width * 3 // 4)
    centre = np.array(size) / 2 + rng.normal(0, 0.002 * width, 2)
    focal_px, k1 = rng.uniform(0.95, 1.05) * width, rng.uniform(-0.08, 0.01)
    ahead_m = height_m / np.tan(np.radians(-pitch_deg))
    lateral_m = (
        choose_item(rng, [-1, 1]) * rng.uniform(0.2, 0.35) * min(height_m, max(ahead_m, 15))
    )  # clear of the wires
    cameras = []
    for along_m in np.arange(8 - ahead_m - 0.35 * height_m, length_m - ahead_m + 0.3 * height_m, step_m):
        position = alignment.to_local(along_m, lateral_m, height_m) + rng.normal(0, 0.3, 3)
        east, north, _ = alignment.to_local(along_m + max(ahead_m, 40 * (pitch_deg < -70))) - position
        yaw, pitch, roll = np.array([np.degrees(np.arctan2(east, north)), pitch_deg, 0]) + rng.normal(
            0, [1, 0.2, 0.2]
        )
        cameras.append(
            SimulatedCamera(position, yaw, pitch, roll, focal_px, (centre[0], centre[1]), size, k1)
        )
    return cameras


def _add_pose_errors(rng: Generator, cameras: list[SimulatedCamera]) -> list[SimulatedCamera]:
    """Add an RTK aircraft's errors: centimetres in position, a degree in attitude, an imperfect lens."""
    bias_deg = _ATTITUDE_BIAS_DEG * rng.choice([-1, 1], 3)
    focal_px, k1 = cameras[0].focal_px * rng.normal(1, 0.005), cameras[0].k1 + rng.normal(0, 0.005)
    recorded = []
    for camera in cameras:
        angles = np.array([camera.yaw_deg, camera.pitch_deg, camera.roll_deg])
        yaw, pitch, roll = angles + bias_deg + rng.normal(0, _ATTITUDE_SIGMA_DEG, 3)
        position = camera.position + rng.normal(0, [0.015, 0.015, 0.03])
        recorded.append(
            SimulatedCamera(position, yaw, pitch, roll, focal_px, camera.centre_px, camera.size_px, k1)
        )
    return recorded


def _reference_yaw_to_true_north(camera: SimulatedCamera, alignment: Alignment) -> SimulatedCamera:
    lon, lat = to_lonlat(alignment.origin + camera.position[:2] + [[0, 0], [0, 10]])
    grid_north_deg = Geod(ellps="GRS80").inv(lon[0], lat[0], lon[1], lat[1])[0]
    return replace(camera, yaw_deg=camera.yaw_deg + grid_north_deg)


def _build_ground_truth(
    objects: list[SceneObject],
    pole_changes: PoleChanges,
    alignment: Alignment,
    cameras: list[SimulatedCamera],
    names: list[str],
) -> Truth:
    def to_point(local: Array) -> Point:
        return Point(local + np.array([*alignment.origin, GROUND_M]))

    ids = {id(scene_object): str(number) for number, scene_object in enumerate(objects)}
    changes = {id(scene_object): "missing" for scene_object in pole_changes.removed} | {
        id(scene_object): "new" for scene_object in pole_changes.added
    }
    truth: Truth = {"poles": [], "insulators": [], "equipment": [], "photos": [], "changes": []}
    for scene_object in objects:
        row: dict[str, Any] = {"asset_id": ids[id(scene_object)], "geometry": to_point(scene_object.point)}
        if scene_object.label == "pole":
            row["height_m"] = scene_object.outline[:, 2].max()
        else:
            row["pole_id"] = ids.get(id(scene_object.pole))
        if scene_object.label not in _LAYERS:
            row["kind"] = scene_object.label
        layer, change = _LAYERS.get(scene_object.label, "equipment"), changes.get(id(scene_object))
        if change:
            truth["changes"].append(
                {"change": change, "layer": layer, "asset_id": row["asset_id"], "geometry": row["geometry"]}
            )
        if change != "missing":
            truth[layer].append(row)
    for name, camera in zip(names, cameras, strict=True):
        yaw = (_reference_yaw_to_true_north(camera, alignment).yaw_deg + 180) % 360 - 180
        pose = {"yaw": yaw, "pitch": camera.pitch_deg, "roll": camera.roll_deg, "focal_px": camera.focal_px}
        truth["photos"].append({"name": name, "geometry": to_point(camera.position), **pose})
    return truth


def _build_coco_labels(scene: Scene, cameras: list[SimulatedCamera], names: list[str]) -> dict[str, Any]:
    images, annotations = [], []
    for image_id, (name, camera) in enumerate(zip(names, cameras, strict=True), 1):
        images.append(
            {"id": image_id, "file_name": name, "width": camera.size_px[0], "height": camera.size_px[1]}
        )
        for scene_object, full_box in project_boxes(scene, camera):
            box = np.clip(full_box, 0, camera.size_px * 2)
            # A truncated object is marked `iscrowd`, so that evaluation ignores it.
            is_truncated = int((box[2:] - box[:2]).prod() < 0.6 * (full_box[2:] - full_box[:2]).prod())
            annotations.append(
                to_coco_annotation(
                    box, CLASSES.index(scene_object.label), image_id=image_id, iscrowd=is_truncated
                )
            )
    return build_coco_document(images, CLASSES, annotations)
