"""Video decoding: frames are numbered by presentation timestamp, and damaged frames are reported."""

import zlib
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from scipy.ndimage import median_filter

from rail_gis.array_types import Array
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.vision.h264_references import ReferenceCounter
from rail_gis.vision.video_damage import DamageTracker, has_zeroed_block

DROPPED = "the video has no frame at this timestamp: it was dropped, or the file is truncated"
DAMAGED = "the video is damaged at this frame, or at one that it is predicted from; copy the file again"

_DECODER_OPTIONS = {"err_detect": "crccheck+bitstream+buffer+explode"}
_FORMATS_WITHOUT_PTS = {"avi", "h264", "hevc"}
_FORMATS_FROM_ZERO = {"mov", "matroska"}
_AVI_CHUNK_HEADER_BYTES = 8
_MAX_START_S = 10.0  # a later first timestamp continues another file's clock
_MAX_REORDER_FRAMES = 64
_MAX_FRAMES_PER_PACKET = 100
_JITTER_FRAMES, _MIN_REGULAR_FRACTION = 0.25, 0.9


@dataclass(frozen=True)
class _Packets:
    """The packets of a video stream, in decoding order."""

    timestamps: Array  # in units of the stream's time base
    is_keyframe: Array
    is_discarded: Array  # decoded as a reference, but cut from the presentation by an edit list
    checksums: Array
    sizes: Array


class VideoReader:
    """Random access to the frames of a video file.

    At a constant frame rate, a frame's number is its presentation time multiplied by the rate, so a dropped
    frame leaves its number unused. At a variable rate, frames are numbered in presentation order.

    Attributes:
        path: The video file.
        frame_count: The number of frames, including dropped ones.
        packet_count: The number of frames that the file stores.
        has_variable_packet_size: False for uncompressed video.
        frame_rate: Frames per second; the median rate if it varies.
        is_variable_rate: Whether the timestamps are not multiples of one frame period.
        times_s: (frame_count,) presentation times, in seconds after frame 0.
        checksums: (frame_count,) CRC-32 of each frame's encoded bytes; 0 for a dropped frame.
        created_at: The file's creation time, if it states one. Cameras often label local time as UTC.

    Raises:
        InputError: If the file is not a video, has no frame, or its timestamps restart.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open_container() as container:
            stream = container.streams.video[0]
            format_name = container.format.name.partition(",")[0]
            self._has_pts = format_name not in _FORMATS_WITHOUT_PTS
            self._packets = self._index_packets(container)
            tick_s, declared_count = float(stream.time_base or 1), stream.frames
            self.created_at = _parse_creation_time(container.metadata.get("creation_time", ""))
            declared_rate = float(stream.guessed_rate or 25)
            start_s = (container.start_time or 0) / av.time_base
        with self._open_container() as container:
            first_dts = next(_demux_packets(container)).dts
        # A stream whose decoding starts at 0 is only delayed by frame reordering.
        starts_late = format_name in _FORMATS_FROM_ZERO and first_dts != 0 and 0 < start_s < _MAX_START_S
        self.packet_count = len(self._packets.timestamps)
        self.has_variable_packet_size = bool(np.ptp(self._packets.sizes))
        order = self._sort_packets()
        times_s = (self._packets.timestamps[order] - self._packets.timestamps[order[0]]) * tick_s
        numbers, period_s, self.is_variable_rate = _number_frames(times_s, 1 / declared_rate)
        self.frame_rate = 1 / period_s if format_name not in ("h264", "hevc") else declared_rate
        if starts_late and not self.is_variable_rate:
            numbers += int(start_s / period_s + _JITTER_FRAMES)
        if numbers[-1] > _MAX_FRAMES_PER_PACKET * self.packet_count:
            raise InputError(
                f"{path}: its timestamps jump by {np.diff(times_s).max():.0f} s. Split it there."
            )
        self.frame_count = int(numbers[-1]) + 1
        if self.packet_count + 2 < declared_count < _MAX_FRAMES_PER_PACKET * self.packet_count:
            self.frame_count = max(self.frame_count, declared_count)  # a truncated file
        all_numbers = np.arange(self.frame_count)
        delays_s = np.interp(all_numbers, numbers, times_s - (numbers - numbers[0]) * period_s)
        self.times_s = all_numbers * period_s + delays_s
        self._packet_of_frame = np.full(self.frame_count, -1)
        self._packet_of_frame[numbers] = order
        self._frame_of_packet = np.full(self.packet_count, -1)
        self._frame_of_packet[order] = numbers
        self.checksums = np.where(
            self._packet_of_frame < 0, 0, self._packets.checksums[self._packet_of_frame]
        )
        self._keyframes = np.union1d([0], np.flatnonzero(self._packets.is_keyframe))

    @cached_property
    def size_px(self) -> tuple[int, int]:
        """The width and height of a frame, after the rotation that the file specifies."""
        with self._open_container() as container:
            for packet in container.demux(video=0):
                with suppress(av.FFmpegError):
                    for frame in packet.decode():
                        height, width = _convert_frame(frame).shape[:2]
                        return width, height
        raise InputError(f"{self.path}: no frame of the video can be decoded. Copy it again.")

    @cached_property
    def decode_counts(self) -> Array:
        """(frame_count,) frames to decode to reach each one: 1 for an intra frame, 0 if dropped."""
        numbers, intra_numbers = (
            np.arange(self.frame_count),
            np.union1d([0], self._frame_of_packet[self._keyframes]),
        )
        counts = numbers - intra_numbers[np.searchsorted(intra_numbers, numbers, "right") - 1] + 1
        return np.asarray(counts * (self._packet_of_frame >= 0))

    def read_frame(self, number: int) -> Array:
        """Decode frame `number` to (height, width, 3) BGR pixels.

        Raises:
            UnusableImageError: If the frame does not exist or is damaged.
        """
        (pixels,) = self.read_frames([number])
        if isinstance(pixels, str):
            raise UnusableImageError(f"{self.path}: it has no frame {number} that can be used: {pixels}.")
        return pixels

    def read_frames(self, numbers: Iterable[int]) -> Iterator[Array | str]:
        """Decode frames lazily, one for each of `numbers`. Ascending order is fastest.

        Yields:
            (height, width, 3) BGR pixels, or `DROPPED` or `DAMAGED` for a frame that cannot be used.
        """
        decoded: Iterator[tuple[int, av.VideoFrame | None]] = iter(())
        current, frame, previous = -1, None, None
        for number in numbers:
            if not 0 <= number < self.frame_count or self._packet_of_frame[number] < 0:
                yield DROPPED
                continue
            keyframe = self._find_keyframe(number)
            if previous is None or number < previous or self._frame_of_packet[keyframe] > current + 1:
                decoded, current = self._decode_from(keyframe), -1
            while current < number:
                current, frame = next(decoded, (self.frame_count, None))
            previous = number
            yield _convert_frame(frame) if current == number and frame is not None else DAMAGED

    @contextmanager
    def _open_container(self) -> Iterator[InputContainer]:
        error_text = f"{self.path}: it is not a video that can be read. Save it as MP4 or WebM."
        try:
            container = av.open(str(self.path.resolve()))
        except av.FFmpegError as error:
            raise InputError(error_text) from error
        with container:
            if not container.streams.video or container.streams.video[0].cctx is None:
                raise InputError(error_text)
            yield container

    def _index_packets(self, container: InputContainer) -> _Packets:
        values = array("q")
        # The AVI demuxer counts packets, so only the file's index stays right after a lost one.
        entries: Any = container.streams.video[0].index_entries if container.format.name == "avi" else []
        avi_timestamps = {entry.pos: entry.timestamp for entry in entries}
        for index, packet in enumerate(_demux_packets(container)):
            timestamp = packet.pts if self._has_pts else index
            if container.format.name == "avi":
                timestamp = avi_timestamps.get((packet.pos or 0) - _AVI_CHUNK_HEADER_BYTES, packet.dts)
            is_unusable = packet.is_discard or timestamp is None
            checksum = zlib.crc32(memoryview(packet))
            values.extend((timestamp or 0, packet.is_keyframe, is_unusable, checksum, packet.size))
        timestamps, is_keyframe, is_discarded, checksums, sizes = np.array(values, np.int64).reshape(-1, 5).T
        if is_discarded.all():
            raise InputError(f"{self.path}: the video holds no frame. Copy it again.")
        return _Packets(timestamps, is_keyframe > 0, is_discarded > 0, checksums, sizes)

    def _sort_packets(self) -> Array:
        """Return the indexes of the presented packets in presentation order, without corrupt timestamps."""
        indexes = np.flatnonzero(~self._packets.is_discarded)
        timestamps = self._packets.timestamps[indexes]
        if len(indexes) > 1:
            limit = _MAX_REORDER_FRAMES * max(np.median(np.abs(np.diff(timestamps))), 1)
            is_plausible = np.abs(timestamps - median_filter(timestamps, 5, mode="nearest")) <= limit
            indexes, timestamps = indexes[is_plausible], timestamps[is_plausible]
        order = indexes[np.unique(timestamps, return_index=True)[1]]
        keyframe_steps = np.diff(timestamps[self._packets.is_keyframe[indexes]])
        if (keyframe_steps <= 0).any():
            raise InputError(f"{self.path}: its timestamps restart, as in joined recordings. Split it there.")
        return np.asarray(order)

    def _find_keyframe(self, number: int) -> int:
        """Return the index of the last keyframe packet that is both decoded and presented before a frame."""
        index = int(np.searchsorted(self._keyframes, self._packet_of_frame[number], "right")) - 1
        if index and self._frame_of_packet[self._keyframes[index]] > number:
            index -= 1
        return int(self._keyframes[index])

    def _read_packets(self, container: InputContainer, first_index: int) -> Iterator[av.Packet[Any]]:
        """Yield the packets from `first_index` on. Seeking is inexact, so its result is verified."""
        if self._has_pts and first_index:
            timestamp = int(self._packets.timestamps[first_index])
            with suppress(av.FFmpegError):
                container.seek(timestamp, stream=container.streams.video[0])
            packets = _demux_packets(container)
            for packet in packets:
                if packet.pts == timestamp:
                    yield packet
                    yield from packets
                    return
                if packet.dts is not None and packet.dts > timestamp:
                    break
        with self._open_container() as from_start:
            yield from (p for index, p in enumerate(_demux_packets(from_start)) if index >= first_index)

    def _decode_from(self, first_index: int) -> Iterator[tuple[int, av.VideoFrame | None]]:
        """Yield frame numbers in ascending order, each with its frame, or None if it is damaged."""
        with self._open_container() as container:
            decoder = container.streams.video[0].cctx
            # With more threads, decoders report errors late or not at all.
            decoder.options, decoder.thread_count = dict(_DECODER_OPTIONS), 1
            tracker = DamageTracker(self._frame_of_packet, self._keyframes, first_index, self._has_pts)
            references = ReferenceCounter(decoder.extradata or b"") if decoder.name == "h264" else None
            indexes = range(first_index, self.packet_count)
            for index, packet in zip(indexes, self._read_packets(container, first_index), strict=False):
                packet.pts = index  # the decoder copies it to the frame
                tracker.add_packet(index, packet.is_corrupt or has_zeroed_block(packet, decoder.name))
                if references and references.follows_gap(bytes(packet), packet.is_keyframe):
                    tracker.mark_damaged(index)
                try:
                    frames = decoder.decode(packet)
                except av.FFmpegError:
                    frames = []
                    tracker.mark_damaged(index)
                yield from tracker.add_frames(frames)
            with suppress(av.FFmpegError):
                yield from tracker.add_frames(decoder.decode(None))
            yield from tracker.flush_frames()


def _demux_packets(container: InputContainer) -> Iterator[av.Packet[Any]]:
    """Yield the first video stream's packets, up to the point where the file can no longer be parsed."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(video=0) if packet.size)


def _parse_creation_time(text: str) -> datetime | None:
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC)
    return None


def _number_frames(times_s: Array, declared_period_s: float) -> tuple[Array, float, bool]:
    """Return the numbers of frames at ascending `times_s`, the frame period, and whether the rate varies."""
    steps_s = np.diff(times_s)
    if not len(steps_s):
        return np.zeros(1, int), declared_period_s, False
    period_s = float(steps_s[steps_s < 1.5 * np.quantile(steps_s, 0.25, method="lower")].mean())
    steps = np.maximum(np.round(steps_s / period_s), 1)
    is_regular = np.abs(steps_s / period_s - steps) < _JITTER_FRAMES
    if is_regular.mean() < _MIN_REGULAR_FRACTION:
        return np.arange(len(times_s)), float(np.median(steps_s)), True
    return (
        np.r_[0, steps.cumsum()].astype(int),
        float(steps_s[is_regular].sum() / steps[is_regular].sum()),
        False,
    )


def _convert_frame(frame: av.VideoFrame) -> Array:
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="bgr24"), round(frame.rotation / 90)))
