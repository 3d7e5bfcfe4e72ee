"""Batched inference on the frames of one camera on one track."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import pandas as pd
import simplejpeg

from rail_gis.array_types import Array
from rail_gis.errors import UnusableImageError
from rail_gis.execution.executor import WorkerPool
from rail_gis.execution.result_cache import Arrays, compute_fingerprint, pack_bytes, unpack_bytes
from rail_gis.geo.linear_referencing import intervals
from rail_gis.vehicle.frame_sources import FrameBatch, FrameTransform, ImageDirectory, Video
from rail_gis.vehicle.run_config import CameraConfig, RunConfig
from rail_gis.vision.detections import Detections
from rail_gis.vision.model import Model

Rail = Literal["left", "right"]

FrameSelector = Callable[[Sequence[Detections]], Array]
"""Maps the detections of each frame of a batch to a mask of the frames whose images are kept."""

BOX_DTYPE = np.dtype([("frame", "i4"), ("class_id", "i2"), ("score", "f4"), ("xyxy", "f4", 4)])
"""The record of a detection that becomes an observation."""

_BATCH_PIXEL_COUNT, _BATCH_FRAME_COUNT_RANGE = 6_000_000, (4, 128)
_MIN_GREY_LEVEL, _MIN_GREY_STD = 10, 1.2  # after the sensor noise is averaged out
_BLANK_REASON = "it is dark or blank, so it does not count as seen"


@dataclass(frozen=True)
class DecodedFrame:
    """An upright frame at the model's scale, with its exposure."""

    pixels: Array
    grey_level: float  # the median
    is_blank: bool  # dark or featureless


BatchDetector = Callable[[Model, Sequence[DecodedFrame], int], Sequence[Detections | None]]
"""Maps a model, consecutive frames and the number of rails in them to detections; None for a blank frame."""


@dataclass(frozen=True)
class FrameResult:
    """The detections of one usable frame, in the model's pixels."""

    frame: int  # the index in its `FrameSequence`
    measure_m: float
    detections: Detections
    jpeg: bytes  # empty unless the `FrameSelector` kept the image

    def decode_pixels(self) -> Array:
        return np.asarray(simplejpeg.decode_jpeg(self.jpeg, "BGR"))

    def to_box_records(self, rows: Array | Sequence[int]) -> Array:
        detections = self.detections[rows]
        boxes = np.empty(len(detections), BOX_DTYPE)
        boxes["frame"], boxes["class_id"] = self.frame, detections.class_id
        boxes["score"], boxes["xyxy"] = detections.score, detections.xyxy
        return boxes


@dataclass
class FrameSequence:
    """The frames `rows` of `source`, in recording order. `iter_results` fills `usable` and `skip_reasons`."""

    run: RunConfig
    camera: CameraConfig
    source: ImageDirectory | Video
    rows: Array
    measure_m: Array
    model: Model
    detect_batch: BatchDetector
    framing: FrameTransform
    pool: WorkerPool
    advance: Callable[[int], None]  # called with the number of frames processed since the last call
    usable: Array = field(init=False)
    skip_reasons: Array = field(init=False)  # None for a usable frame

    def __post_init__(self) -> None:
        self.usable, self.skip_reasons = np.zeros(len(self.rows), bool), np.full(len(self.rows), None, object)

    @property
    def rails(self) -> list[Rail]:
        """The rails in the frames, named as when facing rising chainage."""
        if self.camera.rail == "both":
            return ["left", "right"]
        return ["left" if (self.camera.rail == "left") == (self.run.ahead > 0) else "right"]

    def compute_recorded_intervals(self) -> Array:
        return self._merge_frame_intervals(self.measure_m)

    def compute_observed_intervals(self) -> Array:
        return self._merge_frame_intervals(self.measure_m[self.usable])

    def iter_results(self, select_images: FrameSelector) -> Iterator[FrameResult]:
        """Run the detector on every frame, and yield the results of the usable ones."""
        batch_size = int(np.clip(_BATCH_PIXEL_COUNT // np.prod(self.framing.size), *_BATCH_FRAME_COUNT_RANGE))
        starts = range(0, len(self.rows), batch_size)
        results = self.pool.map_cached(
            partial(_process_batch, self.model, self.detect_batch, select_images, len(self.rails)),
            self.source.iter_batches(
                (self.rows[start : start + batch_size] for start in starts), self.framing
            ),
            lambda batch: compute_fingerprint(batch.key, self.model.key, self.camera.sees, len(self.rails)),
            has_large_chunks=isinstance(self.source, Video),
        )
        for start, result in zip(starts, results, strict=True):
            detections = Detections(result["xyxy"], result["score"], result["class_probability"])
            rows_by_frame = np.split(np.arange(len(detections)), result["ends"][:-1])
            # "faults" is the key of the skip reasons in the result cache.
            frames = zip(rows_by_frame, unpack_bytes(result), result["faults"].tolist(), strict=True)
            for frame, (rows, jpeg, skip_reason) in enumerate(frames, start):
                if skip_reason:
                    self.skip_reasons[frame] = sys.intern(skip_reason)
                else:
                    self.usable[frame] = True
                    yield FrameResult(frame, float(self.measure_m[frame]), detections[rows], jpeg)
            self.advance(len(rows_by_frame))

    def get_frame_name(self, frame: int) -> str:
        return get_relative_name(self.source.get_frame_name(int(self.rows[frame])), self.run.folder)

    def build_observations(self, boxes: Array, keys: Array, crops: dict[int, bytes]) -> pd.DataFrame:
        """Return `OBSERVATION_COLUMNS` except `layer`, one row per record of `boxes`.

        Args:
            boxes: Records of `BOX_DTYPE`.
            keys: The key of each box's sighting.
            crops: JPEG crops by index in `boxes`.
        """
        frames, frame_indices = np.unique(boxes["frame"], return_inverse=True)
        stored_xyxy = self.framing.to_stored(boxes["xyxy"]).round(1)
        return pd.DataFrame(
            {
                "key": keys,
                "image": np.array([self.get_frame_name(frame) for frame in frames], object)[frame_indices],
                "label": np.array(self.model.card.classes, object)[boxes["class_id"]],
                "score": boxes["score"].astype(float).round(3),
                **dict(zip(["x_min", "y_min", "x_max", "y_max"], stored_xyxy.T, strict=True)),
                "crop": np.array([crops.get(index) for index in range(len(boxes))], object),
            }
        )

    def _merge_frame_intervals(self, measure_m: Array) -> Array:
        half_length_m = self.framing.extent_m[0 if self.camera.is_side_view else 1] / 2
        return intervals.merge_intervals(
            measure_m[:, None] + [-half_length_m, half_length_m], half_length_m / 10
        )


def get_relative_name(path: str | Path, directory: Path) -> str:
    """Return `path` with forward slashes, relative to `directory` if it is inside it."""
    file = Path(path)
    return (file.relative_to(directory) if file.is_relative_to(directory) else file).as_posix()


def _process_batch(
    model: Model,
    detect_batch: BatchDetector,
    select_images: FrameSelector,
    rail_count: int,
    batch: FrameBatch,
) -> Arrays:
    """Decode and detect in a worker, and return arrays that the result cache can store."""
    frame_count = len(batch.frames)
    frames, skip_reasons = {}, [""] * frame_count
    for index in range(frame_count):
        try:
            frames[index] = _measure_exposure(batch.read_model_input(index))
        except UnusableImageError as error:
            skip_reasons[index] = str(error)
    detections = [Detections.create_empty(len(model.card.classes))] * frame_count
    for index, result in zip(frames, detect_batch(model, list(frames.values()), rail_count), strict=True):
        if result is None:
            skip_reasons[index] = _BLANK_REASON
        else:
            detections[index] = result
    jpegs = [
        simplejpeg.encode_jpeg(frames[index].pixels, 92, "BGR", "444")
        if is_selected and not skip_reasons[index]
        else b""
        for index, is_selected in enumerate(select_images(detections))
    ]
    return {
        **vars(Detections.concatenate_all(detections)),
        "ends": np.cumsum(list(map(len, detections))),
        "faults": np.array(skip_reasons),
        **pack_bytes(jpegs),
    }


def _measure_exposure(pixels: Array) -> DecodedFrame:
    samples = cv2.blur(cv2.resize(pixels, (48, 48), interpolation=cv2.INTER_NEAREST), (5, 5))
    is_blank = samples.max() < _MIN_GREY_LEVEL or cv2.meanStdDev(samples)[1].max() < _MIN_GREY_STD
    grey_level = float(np.sort(samples[2::6, 2::6].sum(axis=2), axis=None)[32]) / 3
    return DecodedFrame(pixels, grey_level, bool(is_blank))
