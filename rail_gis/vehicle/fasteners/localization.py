"""Detection of one camera's fasteners, and their localization along the track and relative to the rails."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.errors import ModelError
from rail_gis.execution.result_cache import compute_fingerprint
from rail_gis.schema.asset_classes import FAULTS
from rail_gis.vehicle.fasteners.camera_mount import CameraMount
from rail_gis.vehicle.fasteners.illumination import equalize_illumination
from rail_gis.vehicle.fasteners.refinement import MIN_PROBABILITY, refine_classification
from rail_gis.vehicle.frame_detection import BOX_DTYPE, FrameResult, FrameSequence
from rail_gis.vehicle.stereo.depth_estimation import add_stereo_points, open_stereo_pair
from rail_gis.vision.detections import Detections
from rail_gis.vision.images import encode_crop
from rail_gis.vision.novelty import MAX_NOVELTY, NoveltyReference, load_novelty_reference

CONDITIONS = ["normal", *FAULTS]
PAIR_DISTANCE_RANGE_M = (0.12, 0.5)
"""The distance across a rail between the centres of its two fasteners on one sleeper."""

_BOX_COLUMNS = ["left", "top", "right", "bottom"]
_CONFIDENT_NORMAL_PROBABILITY = 0.92  # a box below this is refined, and keeps a crop
_NOVELTY_FRAME_STEP, _NOVELTY_BOX_COUNT = 12, 4
_MIN_CROPPED_NOVELTY = 0.85 * MAX_NOVELTY  # from here on, every box of a frame keeps a crop
_EDGE_PX = 3
_MIN_TRUNCATED_SIZE_RATIO = 0.55
_TRUNCATED_WEIGHT = 0.1  # a component outside the frame looks missing
_MAX_PAIR_OFFSET_M = 0.1  # along the track
_SMOOTHING_PAIR_COUNT = 21
_MAX_OFF_CENTRE_M = 0.4
_OFFSET_FROM_RAIL_RANGE_M = (
    0.03,
    0.3,
)  # a box farther out may be on a guard rail


@dataclass(frozen=True)
class FrameDetections:
    """The detections of one frame."""

    boxes: Array
    probability: Array  # in the order of CONDITIONS
    positions_m: Array  # as `CameraMount.compute_positions_m` returns them
    crops: list[bytes | None]
    novelty: float  # the median over some of its boxes; NaN if it was not measured


def detect_fasteners(sequence: FrameSequence) -> Iterator[tuple[float, FrameDetections]]:
    """Yield the measure and the refined detections of each frame that has any."""
    classes = sequence.model.card.classes
    if sorted(classes) != sorted(CONDITIONS):
        raise ModelError(f"{sequence.model.weights}: its classes must be {', '.join(CONDITIONS)}.")
    order = [classes.index(name) for name in CONDITIONS]

    def is_uncertain(detections: Detections) -> Array:
        return np.asarray(detections.class_probability[:, order[0]] < _CONFIDENT_NORMAL_PROBABILITY)

    def select_images(frames: Sequence[Detections]) -> Array:
        is_selected = np.array([is_uncertain(detections).any() for detections in frames])
        is_selected[np.flatnonzero(list(map(len, frames)))[::_NOVELTY_FRAME_STEP]] = True
        return is_selected

    pair = open_stereo_pair(sequence.run, sequence.camera, sequence.source)
    mount = CameraMount(sequence.camera, sequence.framing, pair.rig.left if pair else None)
    results, reference = sequence.iter_results(select_images), load_novelty_reference(sequence.model)
    unmatched = ((result, np.full((len(result.detections), 3), np.nan)) for result in results)
    for result, points_m in (
        add_stereo_points(pair, sequence, results, mount.compute_depth_range_m()) if pair else unmatched
    ):
        detections = result.detections
        crops: list[bytes | None] = [None] * len(detections)
        novelty = np.nan
        if result.jpeg:
            pixels, rows = result.decode_pixels(), np.flatnonzero(is_uncertain(detections))
            detections = _refine_cached(sequence, result, pixels, rows)
            result = replace(result, detections=detections)
            novelty = _measure_novelty(reference, pixels, detections) if reference else np.nan
            for row in range(len(detections)) if novelty > _MIN_CROPPED_NOVELTY else rows:
                crops[row] = encode_crop(pixels, detections.xyxy[row])
        if len(detections):
            boxes, positions_m = (
                result.to_box_records(np.arange(len(detections))),
                mount.compute_positions_m(detections.xyxy, points_m),
            )
            yield (
                result.measure_m,
                FrameDetections(boxes, detections.class_probability[:, order], positions_m, crops, novelty),
            )


def _measure_novelty(reference: NoveltyReference, pixels: Array, detections: Detections) -> float:
    """Return the median novelty of a sample of the frame's complete boxes, or NaN if it has none."""
    xyxy = detections.xyxy[_is_complete(detections.xyxy, pixels.shape[1::-1])]
    if not len(xyxy):
        return np.nan
    rows = np.unique(np.linspace(0, len(xyxy) - 1, _NOVELTY_BOX_COUNT).astype(int))
    return float(np.median(reference.compute_novelty([encode_crop(pixels, box) for box in xyxy[rows]])))


def _is_complete(xyxy: Array, size_px: Sequence[int]) -> Array:
    return np.asarray(((xyxy[:, :2] > _EDGE_PX) & (xyxy[:, 2:] < np.subtract(size_px, _EDGE_PX))).all(axis=1))


def _refine_cached(sequence: FrameSequence, result: FrameResult, pixels: Array, rows: Array) -> Detections:
    model, detections = sequence.model, result.detections
    probability = sequence.pool.run_cached(
        lambda: (
            refine_classification(model, equalize_illumination(pixels), detections, rows).class_probability
        ),
        compute_fingerprint(result.jpeg, detections.xyxy.tolist(), model.key),
    )
    return replace(detections, class_probability=probability)


def localize_boxes(
    sequence: FrameSequence, frame_detections: Sequence[FrameDetections], rail_offsets_m: Mapping[str, float]
) -> pd.DataFrame:
    """Return one row per box that is beside a rail, with its position and the log-odds of each fault.

    Args:
        sequence: The camera's frames.
        frame_detections: Some of the results of `detect_fasteners`.
        rail_offsets_m: The centre of each rail, to the right of the track's axis.
    """
    boxes = np.concatenate([detections.boxes for detections in frame_detections])
    right_m, behind_m, height_m = np.vstack([detections.positions_m for detections in frame_detections]).T
    measure_m = sequence.measure_m[boxes["frame"]] - sequence.run.ahead * behind_m
    rail, offset_from_rail_m, lateral_m = _assign_rails(
        {rail: rail_offsets_m[rail] for rail in sequence.rails},
        boxes["frame"],
        measure_m,
        sequence.run.ahead * right_m,
    )
    xyxy = boxes["xyxy"]
    is_complete = _is_complete(xyxy, sequence.framing.size)
    # A mostly truncated box shows no condition, and its centre is not the fastener's.
    sides_px = xyxy[:, 2:] - xyxy[:, :2]
    if is_complete.any():
        rail[
            ~is_complete
            & (sides_px < _MIN_TRUNCATED_SIZE_RATIO * np.median(sides_px[is_complete], axis=0)).any(axis=1)
        ] = None
    log_probability = np.log(
        np.vstack([detections.probability for detections in frame_detections]).clip(MIN_PROBABILITY)
    )
    return pd.DataFrame(
        {
            **{name: boxes[name] for name in ("frame", "class_id", "score")},
            **dict(zip(_BOX_COLUMNS, xyxy.T, strict=True)),
            **dict(zip(FAULTS, (log_probability[:, 1:] - log_probability[:, :1]).T, strict=True)),
            "measure_m": measure_m,
            "rail": pd.Categorical(rail, ["left", "right"]),
            "side": pd.Categorical.from_codes(
                ((offset_from_rail_m > 0) == (rail == "left")) * 1, ["field", "gauge"]
            ),
            "offset_from_rail_m": offset_from_rail_m,
            "lateral_m": lateral_m,
            "height_m": height_m,
            "weight": boxes["score"] * np.where(is_complete, 1, _TRUNCATED_WEIGHT),
            "is_complete": is_complete,
            "novelty": np.concatenate(
                [np.full(len(detections.boxes), detections.novelty) for detections in frame_detections]
            ),
            "crop": pd.Series(
                [crop for detections in frame_detections for crop in detections.crops], dtype=object
            ),
        }
    ).dropna(subset="rail")


def build_observations(sequence: FrameSequence, localized: pd.DataFrame) -> pd.DataFrame:
    """Convert rows of `localize_boxes`, with a `key` column added, to observations."""
    boxes = np.empty(len(localized), BOX_DTYPE)
    for name in ("frame", "class_id", "score"):
        boxes[name] = localized[name]
    boxes["xyxy"] = localized[_BOX_COLUMNS]
    crops = {row: crop for row, crop in enumerate(localized["crop"]) if isinstance(crop, bytes)}
    return sequence.build_observations(boxes, localized["key"].to_numpy(int), crops)


def _assign_rails(
    rail_offsets_m: Mapping[str, float], frame: Array, measure_m: Array, across_m: Array
) -> tuple[Array, Array, Array]:
    """Return each box's rail or None, and its offsets from that rail and the track's axis."""
    across_m = across_m + np.mean(list(rail_offsets_m.values()))  # the camera is centred on its rails
    rail, offset_from_rail_m, sway_m = np.full(len(frame), None, object), np.zeros(len(frame)), []
    for name, rail_offset_m in rail_offsets_m.items():
        from_rail_m = across_m - rail_offset_m
        rows = np.flatnonzero(np.abs(from_rail_m) < abs(rail_offset_m))
        sway_m.append(
            np.interp(frame, *_track_rail_centre_m(frame[rows], measure_m[rows], from_rail_m[rows]))
        )
        offset_from_rail_m[rows] = (from_rail_m - sway_m[-1])[rows]
        rail[
            rows[
                (np.abs(offset_from_rail_m[rows]) > _OFFSET_FROM_RAIL_RANGE_M[0])
                & (np.abs(offset_from_rail_m[rows]) < _OFFSET_FROM_RAIL_RANGE_M[1])
            ]
        ] = name
    return rail, offset_from_rail_m, across_m - np.mean(sway_m, axis=0)


def _track_rail_centre_m(frame: Array, measure_m: Array, across_m: Array) -> tuple[Array, Array]:
    """Estimate the rail's centre as the midpoint of the two fasteners on each sleeper.

    A camera is never exactly centred, and the vehicle sways by as much as a fastener's offset from its rail.

    Returns:
        Frame indices, and the rail's lateral position in each.
    """
    order = np.lexsort((measure_m, frame))
    first, second = order[:-1], order[1:]
    distance_m, midpoint_m = (
        np.abs(across_m[first] - across_m[second]),
        (across_m[first] + across_m[second]) / 2,
    )
    is_pair = (frame[first] == frame[second]) & (measure_m[second] - measure_m[first] < _MAX_PAIR_OFFSET_M)
    is_pair &= (
        (distance_m > PAIR_DISTANCE_RANGE_M[0])
        & (distance_m < PAIR_DISTANCE_RANGE_M[1])
        & (np.abs(midpoint_m) < _MAX_OFF_CENTRE_M)
    )
    if not is_pair.any():
        return np.zeros(1), np.zeros(1)
    median_m = (
        pd.Series(midpoint_m[is_pair]).rolling(_SMOOTHING_PAIR_COUNT, center=True, min_periods=1).median()
    )
    return frame[first][is_pair], median_m.to_numpy()
