"""Choosing the `PhotoSource` that fits an input path."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rail_gis.drone.sources.base import PhotoSource, SourceOptions
from rail_gis.drone.sources.orthophotos import read_orthophotos
from rail_gis.drone.sources.photos import read_flight
from rail_gis.drone.sources.video.source import list_videos, read_videos
from rail_gis.errors import InputError
from rail_gis.geo.photogrammetry.exif_intrinsics import build_equivalent_lens
from rail_gis.survey import Skipped

_MIN_FOCAL_35_MM, _MAX_FOCAL_35_MM = 10, 2000


def _read_orthophotos(path: Path, options: SourceOptions) -> PhotoSource | None:
    source = read_orthophotos(path)
    if source and options.focal_length_35mm:
        raise InputError(f"{path}: an orthophoto has no focal length. Leave out --focal-length-35mm.")
    return source


def _read_photos(path: Path, options: SourceOptions) -> PhotoSource:
    source = read_flight(path, options.pose_file, options.pose_crs, options.routes)
    photos, focal_35_mm = source.photos, options.focal_length_35mm
    if focal_35_mm:
        photos = [
            replace(photo, lens=build_equivalent_lens(photo.lens.size_px, focal_35_mm), has_focal_length=True)
            for photo in photos
        ]
    reason = "it is a video in a directory of photos; give the video itself to process it"
    videos = [Skipped(name, reason) for name in list_videos(path)]
    return replace(source, photos=photos, skipped=source.skipped + videos)


SOURCE_READERS: list[Callable[[Path, SourceOptions], PhotoSource | None]] = [
    read_videos,
    _read_orthophotos,
    _read_photos,
]
"""Tried in order, with the arguments of `read_source`. Each returns None for another kind of input."""


def read_source(path: Path, options: SourceOptions) -> PhotoSource:
    """Read the metadata of a flight's input.

    Args:
        path: The input file or directory.
        options: What the user gives besides the images.

    Raises:
        InputError: The input holds no usable image, or an option is invalid.
    """
    focal_35_mm = options.focal_length_35mm
    if focal_35_mm is not None and not _MIN_FOCAL_35_MM <= focal_35_mm <= _MAX_FOCAL_35_MM:
        raise InputError(
            f"--focal-length-35mm {focal_35_mm:g} lies outside {_MIN_FOCAL_35_MM} to {_MAX_FOCAL_35_MM}. "
            "Give the 35 mm equivalent, such as 24, not the physical focal length."
        )
    return next(source for read in SOURCE_READERS if (source := read(path, options)))
