"""A directory of photos as a `PhotoSource`, with poses from the tags or a pose file."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS, Geod
from scipy.spatial import KDTree

from rail_gis.array_types import Array
from rail_gis.drone.sources.base import Photo, PhotoSource, build_no_usable_photo_error
from rail_gis.drone.sources.digests import digest_photo
from rail_gis.drone.sources.hemisphere import complete_hemisphere_tags
from rail_gis.errors import InputError, RailGisError, UnusableImageError
from rail_gis.execution.result_cache import compute_fingerprint
from rail_gis.geo.crs import from_lonlat
from rail_gis.geo.linear_referencing.route import Route
from rail_gis.geo.photogrammetry.exif import PhotoTags, read_tags
from rail_gis.geo.photogrammetry.exif_intrinsics import has_focal_length, read_lens
from rail_gis.geo.photogrammetry.exif_pose import (
    ASSUMED_ATTITUDE,
    GeodeticPosition,
    find_missing_hemisphere_tags,
    read_attitude,
    read_height_above_take_off,
    read_position,
)
from rail_gis.geo.photogrammetry.pose_reader import Pose, read_poses
from rail_gis.inventory.survey_identity import StoredSurvey
from rail_gis.inventory.transaction import open_transaction
from rail_gis.schema.layers import PHOTOS
from rail_gis.survey import Skipped
from rail_gis.vision.images import list_images, read_image

_MAX_POSE_DISAGREEMENT_M = 200
_MAX_FLIGHT_RADIUS_M = 200e3
_SAME_POSITION_M = 0.001


@dataclass(frozen=True)
class PhotoFile(Photo):
    """A JPEG, TIFF or PNG file."""

    def read_pixels(self, scale: float) -> Array:
        return read_image(self.path, scale)[0]


@dataclass(frozen=True)
class PhotoDirectory(PhotoSource):
    """A directory of photos. Formats 1 and 2 derived its ID, `format_2_id`, from the times and positions."""

    format_2_id: str

    def matches_legacy_survey(self, inventory: Path, stored: StoredSurvey) -> bool:
        """Compare the old ID or the photo positions, and one image if the stored directory still exists."""
        with open_transaction(inventory, write=False) as tables:
            rows, crs = tables.read_rows(PHOTOS, "survey_id = ?", [stored.survey_id]), tables.crs
        if rows.empty:
            return False
        positions = from_lonlat(
            crs, *np.array([(photo.position.lon, photo.position.lat) for photo in self.photos]).T
        )
        distances_m, nearest = KDTree(positions).query(shapely.get_coordinates(rows["geom"]))
        if not (stored.survey_id == self.format_2_id or (distances_m < _SAME_POSITION_M).all()):
            return False
        with suppress(RailGisError):
            if Path(stored.source) != self.directory.resolve():
                digests = {
                    digest_photo(self.photos[nearest[0]].path),
                    *(photo.digest for photo in self.photos),
                }
                return digest_photo(Path(stored.source, rows["name"].iloc[0])) in digests
        return True


def read_flight(
    directory: Path, pose_file: Path | None, pose_crs: CRS | None, routes: Sequence[Route] = ()
) -> PhotoDirectory:
    """Read the photos' headers. Photos without a position, damaged files and copies are skipped.

    Args:
        directory: The directory of photos.
        pose_file: A table or MRK file whose poses replace the tags'.
        pose_crs: The CRS of that table's `x` and `y`.
        routes: The inventory's routes, which decide a hemisphere that the tags omit.
    """
    skipped, tags_by_name, digests = [], {}, {}
    for path in list_images(directory):
        name = path.relative_to(directory).as_posix()
        try:
            tags_by_name[name], digests[name] = read_tags(path), digest_photo(path)
        except UnusableImageError as error:
            skipped.append(Skipped(name, str(error)))
    poses = read_poses(pose_file, list(tags_by_name), pose_crs) if pose_file and tags_by_name else {}
    identities = {
        _compute_format_2_key(name, tags)
        for name, tags in tags_by_name.items()
        if name in poses or read_position(tags)
    }
    if not pose_file:
        tags_by_name = complete_hemisphere_tags(tags_by_name, routes)
    by_exposure: dict[object, Photo] = {}
    # The largest first, so that a thumbnail counts as the copy; then the shortest name.
    for name, tags in sorted(tags_by_name.items(), key=lambda item: (-max(item[1].size_px), len(item[0]))):
        if pose_file and name not in poses:
            skipped.append(Skipped(name, f"{pose_file.name} has no row for it; add one"))
        elif (photo := _build_photo(directory, name, tags, poses.get(name), pose_file)) is None:
            skipped.append(Skipped(name, "its tags hold no position and height; give them with --poses"))
        elif (first := by_exposure.setdefault(_compute_exposure_key(photo), photo)) is not photo:
            skipped.append(Skipped(name, f"it is a copy of {first.name}, not another view"))
    order = {name: index for index, name in enumerate(tags_by_name)}
    photos = _drop_outliers(sorted(by_exposure.values(), key=lambda photo: order[photo.name]), skipped)
    if not photos:
        raise build_no_usable_photo_error(directory, skipped)
    photos = _assign_digests(photos, [digests[photo.name] for photo in photos])
    return PhotoDirectory(directory, photos, skipped, compute_fingerprint(sorted(identities)))


def _assign_digests(photos: list[Photo], digests: list[str]) -> list[Photo]:
    """Content that recurs at several poses, such as a blank frame, is identified by time and position too."""
    counts = Counter(digests)
    return [
        replace(
            photo,
            digest=digest
            if counts[digest] == 1
            else compute_fingerprint(digest, *_compute_exposure_key(photo)),
        )
        for photo, digest in zip(photos, digests, strict=True)
    ]


def _compute_format_2_key(name: str, tags: PhotoTags) -> str:
    position = read_position(tags)
    return f"{_read_capture_time(tags)} {(position.lon, position.lat) if position else (name, tags.size_px)}"


def _compute_exposure_key(photo: Photo) -> tuple[object, ...]:
    """Return what a photo shares with its resized copies, but not with a simultaneous one of another lens."""
    field_of_view = round(float(max(photo.lens.size_px) / photo.lens.focal_px[0]), 2)
    return photo.taken_at, photo.position, photo.attitude.rotation.round(6).tobytes(), field_of_view


def _build_photo(
    directory: Path, name: str, tags: PhotoTags, pose: Pose | None, pose_file: Path | None
) -> Photo | None:
    recorded = read_position(tags)
    position, attitude = pose or (recorded, None)
    if position is None:
        return None
    if recorded and find_missing_hemisphere_tags(tags):
        lon, lat = np.copysign([recorded.lon, recorded.lat], [position.lon, position.lat])
        recorded = replace(recorded, lon=lon, lat=lat)
    if recorded and (distance_m := _compute_distance_m(recorded, position)) > _MAX_POSE_DISAGREEMENT_M:
        raise InputError(
            f"{pose_file}: it puts {name} {distance_m / 1000:.1f} km from where its tags do. "
            "Check that the file is this flight's, its CRS, and that latitude and longitude are not swapped."
        )
    above_m = read_height_above_take_off(tags)
    return PhotoFile(
        name,
        directory / name,
        position,
        attitude or read_attitude(tags) or ASSUMED_ATTITUDE,
        read_lens(tags),
        has_focal_length=has_focal_length(tags),
        take_off_m=None if above_m is None else position.height_m - above_m,
        taken_at=_read_capture_time(tags),
        simulated=tags.text.get("Model") == "Simulated",
    )


def _read_capture_time(tags: PhotoTags) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(tags.text.get("DateTimeOriginal", ""), "%Y:%m:%d %H:%M:%S")
    return None


def _compute_distance_m(first: GeodeticPosition, second: GeodeticPosition) -> float:
    return float(Geod(ellps="WGS84").inv(first.lon, first.lat, second.lon, second.lat)[2])


def _drop_outliers(photos: list[Photo], skipped: list[Skipped]) -> list[Photo]:
    """Move photos far from the median position to `skipped`, since one projected CRS cannot hold them all."""
    if not photos:
        return []
    median = photos[int(np.argsort([photo.position.lon for photo in photos])[len(photos) // 2])].position
    keep_mask = [_compute_distance_m(photo.position, median) < _MAX_FLIGHT_RADIUS_M for photo in photos]
    reason = "it lies over 200 km from the other photos; process it with its own flight"
    skipped += [
        Skipped(photo.name, reason) for photo, keep in zip(photos, keep_mask, strict=True) if not keep
    ]
    return [photo for photo, keep in zip(photos, keep_mask, strict=True) if keep]
