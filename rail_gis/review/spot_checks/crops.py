"""Thumbnails for sampled results that have none stored: normal fasteners and empty intervals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely
from PIL import Image

from rail_gis.array_types import Array
from rail_gis.errors import RailGisError, UnusableImageError
from rail_gis.geo.photogrammetry.stored_cameras import build_stored_cameras
from rail_gis.inventory.storage.ddl import SIGHTING_TABLES
from rail_gis.inventory.storage.tables import Tables
from rail_gis.progress import Progress
from rail_gis.schema.layers import PHOTOS
from rail_gis.vision.images import encode_crop, list_images, parse_frame_name, read_image, resize_image
from rail_gis.vision.video_frames import open_video

_BOX_FIELDS = ["x_min", "y_min", "x_max", "y_max"]
_PHOTO_SEARCH_RADIUS_M = 300.0
_POLE_HEIGHT_M = 9.0
_POINT_CROP_PX = 720
_RING_BGR = (0, 255, 255)
_SHEET_COLUMNS, _SHEET_FRAMES, _TILE_PX = 4, 24, 240


def select_best_photo(tables: Tables, survey_id: str, point: Any, radius_m: float) -> dict[str, Any]:
    """Select the photo whose optical axis passes closest to `point`.

    Returns:
        `image` and, if the ground height and the pose are known, the pixel coordinates of a `ring` of
        `radius_m` around `point` and of the box to crop. Empty if no photo is near.
    """
    where = """survey_id = ? AND fid IN
        (SELECT id FROM rtree_photos_geom WHERE max(abs(minx - ?), abs(miny - ?)) < ?)"""
    photos = tables.read_rows(PHOTOS, where, [survey_id, point.x, point.y, _PHOTO_SEARCH_RADIUS_M])
    if photos.empty:
        return {}
    target = np.array([point.x, point.y, _estimate_ground_height_m(tables, survey_id, point)])
    (source,) = tables.db.execute("SELECT source FROM surveys WHERE survey_id = ?", [survey_id]).fetchone()
    nearest_name = photos["name"].iloc[shapely.distance(photos["geom"].to_numpy(), point).argmin()]
    size_px = _read_image_size(Path(source) / nearest_name)  # format 1 stores no lens
    cameras = build_stored_cameras(photos, photos["geom"].to_numpy(), tables.crs, size_px)
    posed = [(name, camera) for name, camera in zip(photos["name"], cameras, strict=True) if camera]
    if not posed or np.isnan(target[2]):
        return {"image": nearest_name}
    rays = np.array([(target - camera.position) @ camera.rotation for _, camera in posed])
    name, camera = posed[int((rays[:, 2] / np.linalg.norm(rays, axis=1)).argmax())]
    angles = np.linspace(0, 2 * np.pi, 33)
    circle = np.c_[radius_m * np.cos(angles), radius_m * np.sin(angles), np.zeros(len(angles))] + target
    outline = np.r_[circle, circle + np.array([0, 0, _POLE_HEIGHT_M])]
    pixels = camera.world_to_pixel(outline)
    box = np.r_[np.fmin.reduce(pixels), np.fmax.reduce(pixels)].clip(0, camera.lens.size_px * 2).round()
    return {"image": name, "ring": pixels[: len(circle)], **dict(zip(_BOX_FIELDS, box, strict=True))}


def _read_image_size(path: Path) -> tuple[int, int] | None:
    try:
        with Image.open(path) as file:
            return file.size
    except OSError, Image.DecompressionBombError:
        return None


def _estimate_ground_height_m(tables: Tables, survey_id: str, point: Any) -> float:
    """Return the height of the nearest pole's foot, or NaN if the survey has no pole."""
    feet = tables.read_rows(SIGHTING_TABLES["poles"], "survey_id = ?", [survey_id])["geom"].to_numpy()
    return float(feet[shapely.distance(feet, point).argmin()].z) if len(feet) else np.nan


def add_crops(sample: pd.DataFrame, sources: Mapping[str, str], progress: Progress) -> pd.DataFrame:
    """Fill the missing values of `crop` from the readable images in `sources` (directories by survey ID)."""
    rows, list_files = sample.to_dict("records"), cache(list_images)
    pending_rows = [row for row in rows if pd.isna(row["crop"]) and pd.notna(row["image"])]
    for done, row in enumerate(pending_rows, 1):
        source, box = Path(sources[row["survey_id"]]), np.array([row[name] for name in _BOX_FIELDS])
        with suppress(RailGisError):
            if pd.notna(row["last_image"]):
                names = _list_interval_frames(source, row, list_files)
                row["image"], row["last_image"] = names[0], names[-1]
                row["crop"] = _build_contact_sheet(list(_read_frames(source, names)))
            elif np.isfinite(box).all() and (box[2:] > box[:2]).all():
                (pixels,) = _read_frames(source, [row["image"]])
                is_point = row["kind"] == "empty"
                if is_point:
                    _draw_ring(pixels, row["ring"], (box[2:] - box[:2]).max())
                row["crop"] = encode_crop(pixels, box, _POINT_CROP_PX if is_point else _TILE_PX)
        progress("Creating thumbnails", done, len(pending_rows))
    return pd.DataFrame(rows, columns=sample.columns, dtype=object)


def _draw_ring(pixels: Array, ring: Array, size_px: float) -> None:
    points = ring[np.isfinite(ring).all(axis=1)].astype(np.int32)
    cv2.polylines(pixels, [points], False, _RING_BGR, 1 + int(2 * size_px / _POINT_CROP_PX), cv2.LINE_AA)


def _list_interval_frames(
    source: Path, row: Mapping[str, Any], list_files: Callable[[Path], list[Path]]
) -> list[str]:
    """Interpolate the frames of an interval between those of the adjacent sightings, at constant speed."""
    (video, first), (_, last) = (
        _parse_frame_reference(source, row[name], list_files) for name in ("image", "last_image")
    )
    ends_m = row["measure_m"] + np.array([0, row["length_m"]])
    fractions = (ends_m - row["before_m"]) / max(row["after_m"] - row["before_m"], 0.1)
    start, end = np.sort(first + fractions * (last - first)).clip(0)
    frame_indices = np.unique(np.linspace(start, end, _SHEET_FRAMES).round().astype(int))
    if video:
        return [f"{video}#{number}" for number in frame_indices]
    directory = PurePosixPath(row["image"]).parent
    files = list_files(source / directory)
    return [
        str(directory / files[number].name) for number in np.unique(frame_indices.clip(max=len(files) - 1))
    ]


def _parse_frame_reference(
    source: Path, image: str, list_files: Callable[[Path], list[Path]]
) -> tuple[str | None, int]:
    """Return a frame's video (None for an image file) and its index in the video or the directory."""
    video, number = parse_frame_name(image)
    if number is not None:
        return video, number
    files = list_files((source / image).parent)
    if source / image not in files:
        raise UnusableImageError(f"{source / image} does not exist")
    return None, files.index(source / image)


def _read_frames(source: Path, images: Sequence[str]) -> Iterator[Array]:
    """Decode image files, or ascending frames of one video, skipping damaged frames."""
    video, number = parse_frame_name(images[0])
    if number is None:
        yield from (read_image(source / image)[0] for image in images)
        return
    frame_indices = [int(image.rpartition("#")[2]) for image in images]
    frames = [
        frame for frame in open_video(source / video).read_frames(frame_indices) if not isinstance(frame, str)
    ]
    if not frames:
        raise UnusableImageError(
            f"{source / video} has no usable frame from {frame_indices[0]} to {frame_indices[-1]}"
        )
    yield from frames


def _build_contact_sheet(frames: list[Array]) -> bytes:
    height = max(1, round(frames[0].shape[0] * _TILE_PX / frames[0].shape[1]))
    tiles = [np.pad(resize_image(frame, _TILE_PX, height), ((0, 2), (0, 2), (0, 0))) for frame in frames]
    columns = min(_SHEET_COLUMNS, len(tiles))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    sheet = np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])
    return encode_crop(sheet, (0, 0, *sheet.shape[1::-1]), max(sheet.shape))
