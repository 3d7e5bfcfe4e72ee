"""Deciding which input of the Survey tab a dropped file or directory belongs to."""

from __future__ import annotations

import re
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from .run_config_io import LOG_SUFFIXES, RUN_CONFIG_NAME, VIDEO_SUFFIXES, is_gopro_video

_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".png")
_RASTER_SUFFIXES = (".tif", ".tiff")
_PHONE_MAKE = re.compile(
    rb"(?i)(apple|samsung|google|huawei|honor|xiaomi|oneplus|oppo|vivo|realme|motorola|hmd global)\x00"
)
_HEADER_BYTES = 4096  # the EXIF tag `Make` lies near the start
_MAX_FILE_COUNT = 2000


class InputKind(Enum):
    FLIGHT = auto()
    RUN = auto()
    HANDHELD = auto()
    VIDEO = auto()  # with a track that a drone or a trolley may have recorded
    POSES = auto()
    RASTER = auto()
    VECTOR = auto()


def classify_input(path: Path) -> tuple[InputKind, Path]:
    """Return the kind of input, and the file or directory to give for it.

    A photo or a log stands for its directory, and a log with the name of a video for that video.

    Raises:
        OSError: `path` cannot be read.
    """
    suffix = path.suffix.lower()
    if path.is_dir():
        return _classify_files(path, list(islice(path.rglob("[!.]*"), _MAX_FILE_COUNT))), path
    if suffix == ".mrk":
        return InputKind.POSES, path
    if suffix in _RASTER_SUFFIXES:
        return InputKind.RASTER, path
    if path.name == RUN_CONFIG_NAME or suffix in _PHOTO_SUFFIXES:
        return _classify_files(path.parent, [path]), path.parent
    siblings = sorted(path.parent.glob("[!.]*"))
    namesakes = [file for file in siblings if file.stem.lower() == path.stem.lower()]
    if suffix in (*VIDEO_SUFFIXES, *LOG_SUFFIXES, ".srt"):
        for video in (file for file in [path, *namesakes] if file.suffix.lower() in VIDEO_SUFFIXES):
            kind = _classify_files(path.parent, [*namesakes, *path.parent.glob("*.nmea")])
            return kind, path.parent if kind is InputKind.RUN else video
        kind = _classify_files(path.parent, siblings)
        if kind in (InputKind.RUN, InputKind.VIDEO) and suffix != ".csv":
            return kind, path.parent
    return InputKind.VECTOR, path


def _classify_files(directory: Path, files: list[Path]) -> InputKind:
    suffixes = {file.suffix.lower() for file in files}
    stems = [file.stem for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    if (directory / RUN_CONFIG_NAME).exists():
        return InputKind.RUN
    if ".srt" in suffixes or any(stem.upper().startswith("DJI_") for stem in stems):
        return InputKind.FLIGHT
    if ".nmea" in suffixes or any(map(is_gopro_video, files)):
        return InputKind.RUN
    photo = next((file for file in files if file.suffix.lower() in _PHOTO_SUFFIXES), None)
    if photo and _is_phone_photo(photo):
        return InputKind.HANDHELD
    return InputKind.VIDEO if stems and not photo else InputKind.FLIGHT


def _is_phone_photo(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in (".heic", ".heif") or bool(_PHONE_MAKE.search(file.read(_HEADER_BYTES)))
