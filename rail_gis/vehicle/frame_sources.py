"""Reading a camera's frames from a directory or a video, and transforming them to a model's input."""

import os
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from pathlib import Path

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.execution.result_cache import compute_fingerprint, digest_file, read_file_stamps
from rail_gis.vehicle.run_config import CameraConfig
from rail_gis.vision.images import iter_image_names, read_image, resize_image
from rail_gis.vision.video import VideoReader

Size = tuple[int, int]

# Anticlockwise quarter turns that bring the vehicle's front to the top of the image.
_QUARTER_TURNS = {"up": 0, "right": 1, "down": 2, "left": 3}
_ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
_LAST_NUMBER = re.compile(r"(\d+)[^\d/]*\.\w+$")
_MAX_DIGIT_COUNT = 18
_THUMBNAIL_PX = (96, 96)
_MIN_CONTRAST = 3.0  # grey levels; featureless frames are similar without being repeats
_MAX_REPEAT_DIFFERENCE = 0.2  # of the contrast
_REPEATED_FRAME_REASON = "it repeats the previous frame although the vehicle moved"


@dataclass(frozen=True)
class FrameTransform:
    """From stored frames to model input: crop to `rows`, rotate the front to the top, resize."""

    stored: Size
    rows: tuple[int, int]
    quarter_turns: int
    size: Size  # of the model's input
    extent_m: tuple[float, float]  # of that image's width and height

    @classmethod
    def from_camera(cls, camera: CameraConfig, stored: Size, metres_per_px: float) -> FrameTransform:
        top, bottom = camera.rows or (0, stored[1])
        if bottom > stored[1]:
            raise InputError(
                f"run.toml: camera {camera.name!r} has rows = [{top}, {bottom}], but its frames are only "
                f"{stored[1]} pixels high. Give the rows from the rail's head to its foot."
            )
        quarter_turns = _QUARTER_TURNS[camera.forward] if camera.forward and not camera.is_side_view else 0
        width, height = stored
        rail_runs_across = camera.is_side_view or quarter_turns % 2 == 1
        along, across = (width, height) if rail_runs_across else (height, width)
        across_m = camera.frame_width_m or camera.frame_length_m * across / along
        width_m, height_m = (camera.frame_length_m, across_m)[:: 1 if rail_runs_across else -1]
        width_m, height_m = (width_m, height_m * (bottom - top) / height)[:: -1 if quarter_turns % 2 else 1]
        size = max(round(width_m / metres_per_px), 8), max(round(height_m / metres_per_px), 8)
        return cls(stored, (top, bottom), quarter_turns, size, (width_m, height_m))

    @property
    def scale(self) -> float:
        """The minimum fraction of the stored size at which a frame must be decoded."""
        width, height = self.size[:: -1 if self.quarter_turns % 2 else 1]
        return max(width / self.stored[0], height / (self.rows[1] - self.rows[0]))

    def crop_and_rotate(self, pixels: Array) -> Array:
        """Crop and rotate a frame that was decoded at any scale."""
        top, bottom = (round(row * len(pixels) / self.stored[1]) for row in self.rows)
        cropped = pixels[top : max(bottom, top + 1)]
        return (
            np.asarray(cv2.rotate(cropped, _ROTATIONS[self.quarter_turns])) if self.quarter_turns else cropped
        )

    def to_stored(self, xyxy: Array) -> Array:
        """Convert (N, 4) boxes from the model's pixels to the stored frame's."""
        left, top, right, bottom = (xyxy / np.tile(self.size, 2)).T
        for _ in range(self.quarter_turns):
            left, top, right, bottom = 1 - bottom, left, 1 - top, right
        first, last = self.rows
        scale, shift = (self.stored[0], last - first), (0, first)
        return np.asarray(np.column_stack([left, top, right, bottom]) * np.tile(scale, 2) + np.tile(shift, 2))


@dataclass(frozen=True)
class FrameBatch:
    """Consecutive frames: each a file to decode, upright pixels, or the reason why it is unusable."""

    frames: Sequence[Path | Array | str]
    framing: FrameTransform
    key: str

    def read_upright(self, index: int) -> Array:
        frame = self.frames[index]
        if isinstance(frame, str):
            raise UnusableImageError(frame)
        if not isinstance(frame, Path):
            return frame
        pixels, stored = read_image(frame, self.framing.scale)
        if stored != self.framing.stored:
            raise UnusableImageError("its size differs from that of the camera's other frames")
        return self.framing.crop_and_rotate(pixels)

    def read_model_input(self, index: int) -> Array:
        """Return frame `index` upright and resized to `framing.size`, as contiguous BGR pixels."""
        return np.ascontiguousarray(resize_image(self.read_upright(index), *self.framing.size))


class ImageDirectory:
    """Image files, each numbered by the last number in its name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unnumbered: list[Path] = []
        # Packed as bytes, since a long run has millions of frames.
        names, ends, numbers = bytearray(), array("q", [0]), array("q")
        for name in iter_image_names(path):
            if match := _LAST_NUMBER.search(name):
                numbers.append(int(match[1][-_MAX_DIGIT_COUNT:]))
                names += os.fsencode(name)
                ends.append(len(names))
            else:
                self.unnumbered.append(path / name)
        if not numbers:
            problem = "has a number in its name" if self.unnumbered else "is in it, as JPEG, PNG, TIFF or BMP"
            raise InputError(f"{path}: no image {problem}. Name the frames like frame_000123.jpg.")
        self._names, self._ends, self._order = bytes(names), ends, np.argsort(numbers).astype(np.int32)
        self.numbers = np.array(numbers)[self._order]
        for row in np.flatnonzero(np.diff(self.numbers) == 0)[:1].tolist():
            raise InputError(
                f"{self.get_frame_name(row)}: its frame number {self.numbers[row]} is also that of "
                f"{self.get_frame_name(row + 1)}. The last number in a name is the frame's: "
                "give each camera its own directory, without copies."
            )

    def get_frame_name(self, row: int) -> str:
        index = self._order[row]
        return f"{self.path}/{os.fsdecode(self._names[self._ends[index] : self._ends[index + 1]])}"

    def read_stored_size(self) -> Size:
        """Return the most common width and height in a sample of the frames."""
        sizes, cause = [], None
        for file in self._sample_paths(max(len(self.numbers) // 5, 1)):
            try:
                sizes.append(read_image(file, 0)[1])
            except UnusableImageError as error:
                cause = f"{file.name}: {error}"  # it is listed as skipped when it is processed
        if not sizes:
            raise InputError(f"{self.path}: its images cannot be used. {cause}.")
        return max(sizes, key=sizes.count)

    def digest_frame(self, row: int) -> str | None:
        """Hash a frame's file."""
        return digest_file(Path(self.get_frame_name(row)))

    def compute_format_2_identity(self) -> tuple[str, bool]:
        """Return this camera's part of a format 2 survey ID, and whether that depends on the content."""
        sizes = [file.stat().st_size for file in self._sample_paths(64)]
        is_compressed = (
            len({file.stat().st_size for file in self._sample_paths(len(self.numbers) // 8 + 1)}) > 1
        )
        return compute_fingerprint(self.numbers.tobytes(), sizes), is_compressed

    def iter_batches(self, batches: Iterable[Array], framing: FrameTransform) -> Iterator[FrameBatch]:
        for rows in batches:
            paths = [Path(self.get_frame_name(row)) for row in rows]
            yield FrameBatch(paths, framing, compute_fingerprint(read_file_stamps(paths), framing))

    def iter_frames(self, rows: Array, framing: FrameTransform) -> Iterator[Array | None]:
        """Yield the frames `rows`, upright and at `framing.size`; None for an unusable one."""
        (batch,) = self.iter_batches([rows], framing)
        for index in range(len(rows)):
            try:
                yield batch.read_model_input(index)
            except UnusableImageError:
                yield None

    def _sample_paths(self, step: int) -> Iterator[Path]:
        return (Path(self.get_frame_name(row)) for row in range(0, len(self.numbers), step))


class Video:
    """A video file. Its rows are its frame numbers, including those of dropped frames."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unnumbered: list[Path] = []
        self.reader = VideoReader(path)
        self.numbers = np.arange(self.reader.frame_count)

    def get_frame_name(self, row: int) -> str:
        return f"{self.path}#{row}"

    def read_stored_size(self) -> Size:
        return self.reader.size_px

    def digest_frame(self, row: int) -> str | None:
        """Hash a frame's encoded bytes. Returns None for a dropped frame."""
        checksum = int(self.reader.checksums[row])
        return f"{checksum:08x}" if checksum else None

    def compute_format_2_identity(self) -> tuple[str, bool]:
        """Return this camera's part of a format 2 survey ID, and whether that depends on the content."""
        identity = compute_fingerprint(self.reader.packet_count, self.path.stat().st_size)
        return identity, self.reader.has_variable_packet_size

    def iter_batches(self, batches: Iterable[Array], framing: FrameTransform) -> Iterator[FrameBatch]:
        stamp, (batches, requested) = read_file_stamps([self.path]), tee(batches)
        decoded = self.reader.read_frames(row for rows in requested for row in rows.tolist())
        previous_row, previous = -1, None
        for rows in batches:
            frames: list[Array | str] = []
            for row, pixels in zip(rows.tolist(), decoded, strict=False):
                if isinstance(pixels, str):
                    frames.append(pixels)
                    continue
                thumbnail = cv2.resize(pixels[..., 1], _THUMBNAIL_PX, interpolation=cv2.INTER_LINEAR)
                is_repeated = previous is not None and row > previous_row and _is_repeat(previous, thumbnail)
                previous_row, previous = row, thumbnail
                # Resized immediately, since several batches are queued in memory.
                frames.append(
                    _REPEATED_FRAME_REASON
                    if is_repeated
                    else resize_image(framing.crop_and_rotate(pixels), *framing.size).copy()
                )
            skip_reasons = [frame if isinstance(frame, str) else None for frame in frames]
            yield FrameBatch(
                frames, framing, compute_fingerprint(stamp, rows.tobytes(), skip_reasons, framing)
            )

    def iter_frames(self, rows: Array, framing: FrameTransform) -> Iterator[Array | None]:
        """Yield the frames `rows`, upright and at `framing.size`, repeats included; None if unusable."""
        for pixels in self.reader.read_frames(rows.tolist()):
            yield (
                None
                if isinstance(pixels, str)
                else resize_image(framing.crop_and_rotate(pixels), *framing.size)
            )


def _is_repeat(previous: Array, current: Array) -> bool:
    """Return whether two grey images differ far less than a movement along either axis would make them."""
    contrast = min(cv2.absdiff(current, np.roll(current, len(current) // 8, axis)).mean() for axis in (0, 1))
    difference = cv2.absdiff(previous, current).mean()
    return bool(contrast > _MIN_CONTRAST and difference < _MAX_REPEAT_DIFFERENCE * contrast)


def open_frames(path: Path) -> ImageDirectory | Video:
    """Open the directory of images or the video file at `path`."""
    if not path.exists():
        raise InputError(f"{path}: there is no such directory or video. Check `frames` in run.toml.")
    return ImageDirectory(path) if path.is_dir() else Video(path)
