"""Access to single video frames by number, and to many frames in parallel."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from rail_gis.array_types import Array
from rail_gis.errors import UnusableImageError
from rail_gis.execution.executor import get_cpu_count
from rail_gis.execution.result_cache import read_file_stamps
from rail_gis.vision.images import read_image
from rail_gis.vision.video import VideoReader

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts")
_MAX_SEEK_FRAMES = 3  # a frame farther after its keyframe is read with the shared decoder
_index_lock, _decoder_condition = threading.Lock(), threading.Condition()
_waiting_numbers: list[int] = []


def open_video(path: Path) -> VideoReader:
    """Return a reader of the video at `path`. It is cached, since indexing reads the whole file.

    Raises:
        InputError: The file does not exist or is not a video.
    """
    if not path.is_file():
        raise UnusableImageError(f"{path} does not exist")
    with _index_lock:
        return _index_video(*read_file_stamps([path]))


@lru_cache(64)
def _index_video(stamp: tuple[str, int, int]) -> VideoReader:
    return VideoReader(Path(stamp[0]))


def read_image_or_frame(path: Path, number: int | None, scale: float = 1.0) -> Array:
    """Decode an image file, or one frame of a video, to (height, width, 3) BGR. It is thread-safe.

    Args:
        path: The image or video file.
        number: The frame number; None for an image file.
        scale: The minimum fraction of the stored size that the caller needs.

    Raises:
        InputError: The file or the frame is missing or damaged.
    """
    if number is None:
        return read_image(path, scale)[0]
    reader = open_video(path)
    if not 0 <= number < reader.frame_count or reader.decode_counts[number] <= _MAX_SEEK_FRAMES:
        return reader.read_frame(number)
    _waiting_numbers.append(number)
    with _decoder_condition:
        try:
            # The lowest number goes first, since going back restarts at the keyframe.
            _decoder_condition.wait_for(lambda: number == min(_waiting_numbers))
            requests, frames = _open_shared_decoder(reader)
            requests.append(number)
            pixels = next(frames, None)
        finally:
            _waiting_numbers.remove(number)
            _decoder_condition.notify_all()
    # Without pixels, the reader's own method raises the error, or replaces a decoder that has failed.
    return reader.read_frame(number) if pixels is None or isinstance(pixels, str) else pixels


@lru_cache(1)
def _open_shared_decoder(reader: VideoReader) -> tuple[deque[int], Iterator[Array | str]]:
    """Return a queue of frame numbers and their frames. Decoding continues from the previous request."""
    requests: deque[int] = deque()
    return requests, reader.read_frames(iter(requests.popleft, None))


def map_frames[Result](
    function: Callable[[Array], Result], reader: VideoReader, numbers: Sequence[int]
) -> Iterator[Result | str]:
    """Apply `function` to frames in threads, decoding each group of pictures at most once.

    Args:
        function: Takes (height, width, 3) BGR pixels. Its results are buffered, so they should be small.
        reader: The video.
        numbers: Ascending frame numbers.

    Yields:
        For each of `numbers`, the result, or the reason why the frame cannot be used.
    """

    def process_group(group: list[int]) -> list[Result | str]:
        return [frame if isinstance(frame, str) else function(frame) for frame in reader.read_frames(group)]

    groups = (list(group) for _, group in groupby(numbers, lambda n: n - reader.decode_counts[n]))
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        for results in executor.map(process_group, groups, buffersize=2 * get_cpu_count()):
            yield from results
