"""What one geotagged photo contributes to a survey: its position, time, characters and thumbnail."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from pyproj import CRS

from rail_gis.array_types import Array
from rail_gis.errors import UnusableImageError
from rail_gis.geo.crs import from_lonlat
from rail_gis.geo.photogrammetry.exif import PhotoTags
from rail_gis.geo.photogrammetry.exif_pose import read_lonlat
from rail_gis.handheld.mark_reader import EMPTY_READING, read_characters
from rail_gis.handheld.photo_files import read_photo
from rail_gis.rolling_marks.transcription import Reading
from rail_gis.vision.images import encode_crop
from rail_gis.vision.model import Model

_MIN_ACCURACY_M = 5.0  # a phone's GPS under open sky
_THUMBNAIL_PX = 960  # a reviewer must be able to read the mark from it
_MIN_CROPPED_CHARACTER_COUNT = 8  # fewer may be only a part of the mark, or no text at all


@dataclass(frozen=True)
class PhotoRecord:
    """One processed photo. `xy` is in the inventory's CRS, and `box_px` in the file's pixels."""

    path: Path
    xy: Array
    accuracy_m: float
    taken_at: datetime | None
    reading: Reading
    box_px: Array
    thumbnail: bytes


def read_record(model: Model, crs: CRS, path: Path) -> PhotoRecord:
    """Read the photo at `path`.

    Raises:
        UnusableImageError: It is damaged or has no GPS position.
    """
    photo = read_photo(path)
    if (lonlat := read_lonlat(photo.tags)) is None:
        raise UnusableImageError("it has no GPS position; copy the original from the phone")
    line = read_characters(model, photo.pixels)
    corners_px = np.array([(0, 0), photo.pixels.shape[1::-1]])
    if line and len(line.reading.symbols) >= _MIN_CROPPED_CHARACTER_COUNT:
        corners_px = line.corners_px
    # The thumbnail has the photo's whole width, since the characters at either end may be unread.
    crop_px = (0, corners_px[:, 1].min(), photo.pixels.shape[1], corners_px[:, 1].max())
    return PhotoRecord(
        path,
        from_lonlat(crs, *lonlat).ravel(),
        max(photo.tags.get_number("GPSHPositioningError") or 0, _MIN_ACCURACY_M),
        _read_time(photo.tags),
        line.reading if line else EMPTY_READING,
        photo.to_stored_box(corners_px),
        encode_crop(photo.pixels, crop_px, _THUMBNAIL_PX),
    )


def _read_time(tags: PhotoTags) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(tags.text.get("DateTimeOriginal", "")[:19], "%Y:%m:%d %H:%M:%S")
    return None
