"""Locating an asset from boxes that a user drew around it in two or more photos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rail_gis.drone.class_priors import CLASS_PRIORS
from rail_gis.drone.detection_rays import cast_rays
from rail_gis.drone.localization import localize_object
from rail_gis.drone.position_accuracy import compute_accuracy_m
from rail_gis.errors import InputError
from rail_gis.geo.photogrammetry.exif_pose import STANDALONE_GNSS_SIGMA_M
from rail_gis.geo.photogrammetry.terrain import GroundSurface
from rail_gis.geo.photogrammetry.triangulation import compute_ray_distances_m
from rail_gis.inventory.photo_cameras import StoredPhoto, read_stored_photos
from rail_gis.vision.aerial_classes import CLASSES, LABELS
from rail_gis.vision.detections import Detections

_GROUND_SIGMA_M = 2.0
_MAX_RAY_DISTANCE_M = 1.0
_MAX_SIGMA_M = 2.0


@dataclass(frozen=True)
class PlacedAsset:
    """An asset that `place_boxes` located.

    Attributes:
        layer: The inventory layer to add it to.
        kind: The value of `equipment.kind`; None for other layers.
        x: The easting in the inventory's CRS.
        y: The northing in the inventory's CRS.
        z: The height in metres, in the flight's vertical datum.
        height_m: A pole's height, if the boxes determine it.
        accuracy_m: The horizontal distance within which the true position lies with 95 % probability.
    """

    layer: str
    kind: str | None
    x: float
    y: float
    z: float
    height_m: float | None
    accuracy_m: float


def place_boxes(
    inventory: Path | str,
    boxes: Sequence[tuple[str, Sequence[float]]],
    *,
    kind: str = "pole",
    survey: str | None = None,
) -> PlacedAsset:
    """Triangulate an asset from one box in each of two or more stored photos. Nothing is written.

    Args:
        inventory: The GeoPackage that holds the flight.
        boxes: Pairs of a photo's `name` and the box's left, top, right and bottom in stored pixels.
        kind: The asset's class, such as `pole` or `insulator`.
        survey: The flight's `survey_id`, needed if several flights have photos of these names.

    Returns:
        The asset's layer and position. Poles and signals are located by their foot, others by their centre.

    Raises:
        InputError: A photo or `kind` is unknown, or the boxes do not determine one position.
    """
    if kind not in CLASSES:
        raise InputError(f"There is no kind {kind!r}. Choose one of: {', '.join(CLASSES)}.")
    if len({name for name, _ in boxes}) != len(boxes) or len(boxes) < 2:
        raise InputError("Draw one box around the same asset in each of two or more photos.")
    stored = [photo for photo in read_stored_photos(Path(inventory)) if survey in (None, photo.survey_id)]
    photos = [_find_photo(stored, name, Path(inventory)) for name, _ in boxes]
    cameras, probability = [photo.camera for photo in photos], np.eye(len(LABELS))[[LABELS.index(kind)]]
    corners = np.sort(np.array([box for _, box in boxes], float).reshape(-1, 2, 2), axis=1)
    if (is_empty := ~(corners[:, 1] > corners[:, 0]).all(axis=1)).any():
        raise InputError(
            f"The box in {photos[is_empty.argmax()].name} has no width or height. Draw it again."
        )
    detections = [Detections(box.reshape(1, 4), np.ones(1), probability) for box in corners]
    ground = GroundSurface(float(np.mean([photo.ground_m for photo in photos])), _GROUND_SIGMA_M)
    rays = cast_rays(
        cameras, detections, [np.ones(1, bool)] * len(detections), np.ones(len(detections), bool), ground
    )
    rays = rays[~rays.is_cut]
    if len(rays) < 2:
        raise InputError("A box reaches its photo's edge. Draw in two photos that show all of the asset.")
    location = localize_object(rays, CLASS_PRIORS[kind], cameras, ground)
    ray_distance_m, above_m = (
        compute_ray_distances_m(location.centre, rays.origin, rays.ray).max(),
        location.centre[2] - ground.level_m,
    )
    if not (
        ray_distance_m < _MAX_RAY_DISTANCE_M
        and abs(above_m - CLASS_PRIORS[kind].centre_height_m) < 5 * _GROUND_SIGMA_M
    ):
        raise InputError("The boxes do not meet in one place. Check that all show the same asset.")
    if location.sigma_m > _MAX_SIGMA_M:
        raise InputError("The photos were taken too near each other to place it. Choose others.")
    layer, (x, y, z) = CLASS_PRIORS[kind].layer, location.point.round(3).tolist()
    height_m = round(location.height_m, 2) if kind == "pole" and location.height_m else None
    # A flight of an older format has no stored error, and may have been flown without RTK.
    sigmas_m = np.nan_to_num([photo.ground_sigma_m for photo in photos], nan=STANDALONE_GNSS_SIGMA_M)
    # A few boxes leave an error along one line, the view direction, of which two deviations cover 95 %.
    accuracy_m = round(math.hypot(2 * location.sigma_m, compute_accuracy_m(float(np.median(sigmas_m)))), 2)
    return PlacedAsset(layer, kind if layer == "equipment" else None, x, y, z, height_m, accuracy_m)


def _find_photo(stored: Sequence[StoredPhoto], name: str, inventory: Path) -> StoredPhoto:
    matches = [photo for photo in stored if photo.name == name]
    if not matches:
        raise InputError(f"{inventory} has no photo {name!r} of known direction. Give `name` from `photos`.")
    if matches[1:]:
        raise InputError(f"{len(matches)} flights have a photo {name!r}. Add --survey with the flight's ID.")
    return matches[0]
