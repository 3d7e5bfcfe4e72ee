"""Poses from a table or an RTK aircraft's MRK file, in place of the photos' tags."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from pyproj import CRS, Geod

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.geo.crs import are_axes_swapped, explain_crs_mismatch, to_lonlat
from rail_gis.geo.photogrammetry.camera import (
    aircraft_angles_to_rotation,
    gimbal_angles_to_rotation,
    opk_to_rotation,
    rotate_about_vertical,
)
from rail_gis.geo.photogrammetry.exif_pose import (
    GIMBAL_SIGMA_DEG,
    MAX_ALTITUDE_M,
    Attitude,
    GeodeticPosition,
    compute_rtk_sigma_m,
    compute_true_north_deg,
)
from rail_gis.geo.photogrammetry.pose_exports import read_pose_export
from rail_gis.io import limits
from rail_gis.io.tables import Table, normalize_name, read_table

Pose = tuple[GeodeticPosition, Attitude | None]
_COLUMNS = {
    "name": ["filename", "file", "image", "imagename", "photo", "label"],
    "lon": ["longitude", "long", "lng"],
    "lat": ["latitude"],
    "x": ["easting", "east"],
    "y": ["northing", "north"],
    "height_m": ["altitude", "altitude_m", "alt", "z", "height", "elevation"],
    "accuracy_m": ["accuracy"],
    **{angle: [f"{angle}_deg"] for angle in ("yaw", "pitch", "roll", "omega", "phi", "kappa")},
}
_DEFAULT_SIGMA_M = 0.5
_MAX_GIMBAL_PITCH_DEG = -20
_DECIMAL = r"\d{1,9}(?:\.\d+)?"
_MRK_ROW = re.compile(
    r"\W*(\d{1,9})\s+\S+\s+\[(-?\d{1,9})\]"
    + "".join(rf"\s*([-+]?{_DECIMAL}),{name}" for name in ("N", "E", "V", "Lat", "Lon", "Ellh"))
    + rf"\s+({_DECIMAL}),\s*({_DECIMAL}),\s*({_DECIMAL})\s+(\d{{1,9}}),Q"
)


def read_poses(path: Path, names: Sequence[str], crs: CRS | None) -> dict[str, Pose]:
    """Return the position, and the attitude if there is one, of each photo that a pose file lists.

    Args:
        path: A CSV table, an MRK file, or an export of Metashape or OpenDroneMap.
        names: The photos' relative paths, which are the keys of the result.
        crs: The CRS of the columns `x` and `y`, and of omega, phi and kappa, unless the file states one.

    Raises:
        InputError: The file is invalid or ambiguous, or lists none of the photos.
    """
    stems = {name: normalize_name(PurePosixPath(name).stem) for name in names}
    if path.suffix.lower() == ".mrk":
        by_key = _read_mrk(path)
        # DJI_20240501101500_0012_V and 100_0005_0012 are both photo 12.
        keys = {name: str(int(["-1", *re.findall(r"\d+", stem)][-1])) for name, stem in stems.items()}
    else:
        by_key = _read_pose_table(path, crs)
        full_keys = {name: normalize_name(str(PurePosixPath(name).with_suffix(""))) for name in names}
        if not set(full_keys.values()) & set(by_key):
            by_key = _index_poses(path, [PurePosixPath(key).name for key in by_key], list(by_key.values()))
        keys = {name: full_keys[name] if full_keys[name] in by_key else stems[name] for name in names}
    keys = {name: key for name, key in keys.items() if key in by_key}
    if not keys:
        raise InputError(f"{path}: it has a pose for none of the photos, such as {names[0]}. Check the file.")
    key, count = Counter(keys.values()).most_common(1)[0]
    if count > 1:
        duplicates = " and ".join([name for name in keys if keys[name] == key][:2])
        raise InputError(f"{path}: one row fits both {duplicates}. Process each flight separately.")
    return {name: by_key[key] for name, key in keys.items()}


def _index_poses(path: Path, keys: list[str], poses: list[Pose]) -> dict[str, Pose]:
    by_key: dict[str, Pose] = {}
    for key, pose in zip(keys, poses, strict=True):
        if by_key.setdefault(key, pose)[0] != pose[0]:
            raise InputError(f"{path}: it gives two positions for {key}. Remove one of the rows.")
    return by_key


def _read_mrk(path: Path) -> dict[str, Pose]:
    limits.check_file_size(path, limits.MRK_MB, "an MRK file")
    keys: list[str] = []
    poses: list[Pose] = []
    for line, text in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").split("\n"), 1):
        if not (row := _MRK_ROW.match(text.replace('"', ""))):
            continue  # its photo is listed as having no row
        number, week, north_mm, east_mm, down_mm, lat, lon, height_m, *deviations_m, flag = map(
            float, row.groups()
        )
        if week <= 0 or lon == lat == 0:  # a placeholder, or no fix
            continue
        if abs(lat) > 90 or abs(lon) > 180:
            raise InputError(f"{path}, line {line}: {lat} Lat, {lon} Lon is out of range. Correct that row.")
        bearing_deg, step_m = np.degrees(np.arctan2(east_mm, north_mm)), np.hypot(east_mm, north_mm) / 1000
        lon, lat, _ = Geod(ellps="WGS84").fwd(lon, lat, bearing_deg, step_m)
        sigma_m = compute_rtk_sigma_m(int(flag), deviations_m)
        keys.append(str(int(number)))
        poses.append(
            (GeodeticPosition(lon, lat, height_m - down_mm / 1000, "WGS 84 ellipsoid", sigma_m), None)
        )
    if not poses:
        raise InputError(
            f"{path}: it has no MRK row with a position. Give the file as the aircraft wrote it, "
            "not as a spreadsheet saved it."
        )
    return _index_poses(path, keys, poses)


def _read_pose_table(path: Path, crs: CRS | None) -> dict[str, Pose]:
    table, stated_crs = read_pose_export(path) or (
        read_table(path, _COLUMNS, required=("name", "height_m"), text=("name",)),
        None,
    )
    crs = stated_crs or crs
    table = table.filter_rows(table.cells.drop(columns="name").notna().any(axis=1).to_numpy())
    table.raise_for_invalid_rows("name", table.cells["name"].isna().to_numpy(), "is missing")
    if not len(table):
        raise InputError(f"{path} has no rows below its headings. Export it again.")
    if _has_columns(table, "lon", "lat"):
        lon, lat = _read_required_numbers(table, "lon", "lat").T
        table.raise_for_invalid_rows(
            "lat", np.abs(lat) > 90, "is no latitude; perhaps it is swapped with lon"
        )
        table.raise_for_invalid_rows("lon", np.abs(lon) > 180, "is no longitude")
        if crs is not None and are_axes_swapped(crs, lon, lat):
            raise InputError(
                f"{path}: lon and lat look swapped, as they lie far outside {crs.name}. Swap the headings."
            )
    elif _has_columns(table, "x", "y") and crs is not None:
        if cause := explain_crs_mismatch(crs, xy := _read_required_numbers(table, "x", "y")):
            raise InputError(f"{path}: {cause}. Correct the headings, or name the grid with --crs.")
        lon, lat = to_lonlat(crs, xy).T
        table.raise_for_invalid_rows("x", ~(np.abs(lat) <= 90), f"does not lie in {crs.name}")
    else:
        raise InputError(
            f"{path}: it needs the columns lon and lat, or x and y with --crs naming their grid."
        )
    table.raise_for_invalid_rows(
        "height_m", np.abs(table.read_numbers("height_m")) > MAX_ALTITUDE_M, "is no height in metres"
    )
    sigmas_m = table.read_numbers("accuracy_m") if "accuracy_m" in table else np.full(len(table), np.nan)
    sigmas_m = np.maximum(np.nan_to_num(sigmas_m, nan=_DEFAULT_SIGMA_M), 0.01)
    positions = [
        GeodeticPosition(row[0], row[1], row[2], "the pose file's", row[3])
        for row in np.column_stack([lon, lat, _read_required_numbers(table, "height_m"), sigmas_m]).tolist()
    ]
    names = table.cells["name"].map(normalize_name).str.replace("\\", "/")
    keys = names.str.replace(r"\.(jpe?g|png|tiff?|bmp)$", "", regex=True).tolist()
    return _index_poses(path, keys, list(zip(positions, _read_attitudes(table, crs, lon, lat), strict=True)))


def _has_columns(table: Table, *columns: str) -> bool:
    return all(column in table for column in columns)


def _read_required_numbers(table: Table, *columns: str) -> Array:
    for column in columns:
        table.raise_for_invalid_rows(column, np.isnan(table.read_numbers(column)), "is missing")
    return np.column_stack([table.read_numbers(column) for column in columns])


def _read_attitudes(table: Table, crs: CRS | None, lon: Array, lat: Array) -> Sequence[Attitude | None]:
    if _has_columns(table, "yaw", "pitch", "roll"):
        angles = _read_required_numbers(table, "yaw", "pitch", "roll")
        # A survey looks down, so pitches near or above 0 can only count from the vertical.
        rotation = (
            gimbal_angles_to_rotation
            if np.median(angles[:, 1]) <= _MAX_GIMBAL_PITCH_DEG
            else aircraft_angles_to_rotation
        )
        return [Attitude(rotation(*row), *GIMBAL_SIGMA_DEG) for row in angles.tolist()]
    if _has_columns(table, "omega", "phi", "kappa"):
        if crs is None:
            raise InputError(f"{table.path}: omega, phi and kappa refer to a grid. Name it with --crs.")
        rows = zip(
            _read_required_numbers(table, "omega", "phi", "kappa").tolist(),
            compute_true_north_deg(crs, lon, lat),
            strict=True,
        )
        return [
            Attitude(rotate_about_vertical(opk_to_rotation(*row), -north_deg), 0.2, 0.2)
            for row, north_deg in rows
        ]
    if present := [angle for angle in ("yaw", "pitch", "roll", "omega", "phi", "kappa") if angle in table]:
        raise InputError(
            f"{table.path}: it has {', '.join(present)}, but not all three angles. Add the rest."
        )
    return [None] * len(table)
