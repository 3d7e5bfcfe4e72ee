"""Detecting damaged video frames, and the frames that are predicted from them."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from rail_gis.array_types import Array

# H.264 and HEVC escape runs of zero bytes, except as padding before a start code or at a packet's end.
_ZEROED_BLOCK = re.compile(rb"\x00\x00\x00\x00\x00\x00\x00\x00\x00*+[^\x01]")
_BLOCK_PX = 8
_MAX_CLIPPED_FRACTION = 0.25
_CHROMA_TO_RGB = np.array([[0, 1.402], [-0.344, -0.714], [1.772, 0]], np.float32)
_MAX_GAMUT_EXCESS = 40  # levels of 255; leaves room for a camera's own colour processing


def has_zeroed_block(packet: av.Packet[Any], codec_name: str) -> bool:
    """Return whether part of an H.264 or HEVC packet was overwritten with zeros, as by a failed copy."""
    return codec_name in ("h264", "hevc") and _ZEROED_BLOCK.search(memoryview(packet)) is not None


def has_impossible_colors(frame: av.VideoFrame) -> bool:
    """Return whether a block's YUV values lie far outside the RGB gamut.

    HEVC decodes most random bytes without an error, into blocks of colours that no camera records.
    """
    width, height = max(frame.width // _BLOCK_PX, 1), max(frame.height // _BLOCK_PX, 1)
    blocks = frame.reformat(width, height, "yuv444p", interpolation="AREA", threads=1).to_ndarray()
    luma, *chroma = blocks.reshape(3, -1).astype(np.float32)
    rgb = luma + _CHROMA_TO_RGB @ (np.array(chroma) - 128)
    return bool(rgb.min() < -_MAX_GAMUT_EXCESS or rgb.max() > 255 + _MAX_GAMUT_EXCESS)


def has_clipped_block(frame: av.VideoFrame) -> bool:
    """Return whether a block of a limited-range frame (luma 16 to 235) is clipped at both 0 and 255."""
    if frame.format.name != "yuv420p" or frame.color_range == ColorRange.JPEG:
        return False
    plane = frame.planes[0]
    luma = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[::2, : frame.width : 2]
    if luma.min() > 0 or luma.max() < 255:
        return False
    black, white = (cv2.blur((luma == level).astype(np.float32), (_BLOCK_PX,) * 2) for level in (0, 255))
    return bool(np.minimum(black, white).max() > _MAX_CLIPPED_FRACTION)


class DamageTracker:
    """Delays decoded frames until all frames that they may be predicted from are known to be intact.

    Damage spreads in decoding order, from a packet to the next keyframe.
    """

    def __init__(self, frame_of_packet: Array, keyframes: Array, first_index: int, has_pts: bool) -> None:
        self._frame_of_packet, self._keyframes, self._has_pts = frame_of_packet, keyframes, has_pts
        self._first_number = frame_of_packet[first_index]
        self._pending: set[int] = set()  # packets whose frame the decoder has not returned
        self._unnumbered: deque[int] = deque()  # frame numbers to assign in output order, without pts
        self._first_damaged: dict[int, int] = {}  # keyframe -> first damaged packet after it
        self._delayed: deque[tuple[int, int, av.VideoFrame]] = deque()  # packet, frame number, frame

    def add_packet(self, index: int, is_corrupt: bool) -> None:
        if self._frame_of_packet[index] >= max(self._first_number, 0):
            self._pending.add(index)
            self._unnumbered.append(int(self._frame_of_packet[index]))
        if is_corrupt:
            self.mark_damaged(index)

    def mark_damaged(self, index: int) -> None:
        keyframe = self._get_keyframe(index)
        self._first_damaged[keyframe] = min(self._first_damaged.get(keyframe, index), index)

    def add_frames(self, frames: Iterable[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame | None]]:
        for frame in frames:
            if (index := frame.pts) is None or index not in self._pending:
                continue
            self._pending.remove(index)
            if frame.is_corrupt or has_impossible_colors(frame) or has_clipped_block(frame):
                self.mark_damaged(index)
            self._delayed.append((index, self._number_frame(index), frame))
        while self._delayed and self._delayed[0][0] < min(self._pending, default=np.inf):
            index, number, frame = self._delayed.popleft()
            yield number, None if self._is_damaged(index, number) else frame

    def flush_frames(self) -> Iterator[tuple[int, av.VideoFrame | None]]:
        while self._pending:
            self.mark_damaged(self._pending.pop())
        yield from self.add_frames([])

    def _number_frame(self, index: int) -> int:
        """Return the number of a packet's frame. Pending frames that it overtakes are lost."""
        keyframe = self._get_keyframe(index)
        if self._has_pts:
            number = int(self._frame_of_packet[index])
            lost = {other for other in self._pending if self._frame_of_packet[other] < number}
            self._unnumbered.clear()
        else:
            lost = {other for other in self._pending if other < keyframe == index}
            for _ in lost:
                self._unnumbered.popleft()
            number = self._unnumbered.popleft()
        self._pending -= lost
        for other in lost:
            self.mark_damaged(other)
        return number

    def _is_damaged(self, index: int, number: int) -> bool:
        keyframe = self._get_keyframe(index)
        # In an open group of pictures, frames presented before their keyframe depend on the previous group.
        if (
            number < self._frame_of_packet[keyframe]
            and self._get_keyframe(keyframe - 1) in self._first_damaged
        ):
            return True
        return self._first_damaged.get(keyframe, np.inf) <= index

    def _get_keyframe(self, index: int) -> int:
        return int(self._keyframes[np.searchsorted(self._keyframes, index, "right") - 1])
