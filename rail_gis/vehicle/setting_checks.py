"""Checking the values of `run.toml` against the images, before a run is processed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError
from rail_gis.execution.executor import WorkerPool
from rail_gis.vehicle.fasteners.sleeper_spacing import PITCH_RANGE_M
from rail_gis.vehicle.frame_motion import MAX_TRACKED_STEP_FRACTION, get_ground_direction, measure_motions
from rail_gis.vehicle.frame_sources import Video
from rail_gis.vehicle.odometry.frame_positions import FramePositions
from rail_gis.vehicle.recording import MIN_STEP_FRACTION, Recording
from rail_gis.vehicle.track_layout import measure_layout

_MAX_STEP_COUNT = 600  # pairs are taken from this many steps, which bounds the decoding of a video
_MAX_PAIR_COUNT, _MAX_MATCH_COUNT, _MIN_MATCH_COUNT, _LAYOUT_FRAME_COUNT = 32, 8, 3, 3
_MIN_AGREEMENT = 0.75
_CONFIRMING_MARGIN, _CONTRADICTING_MARGIN = 0.05, 0.18  # a match where none is expected must be clearer
_SCALE_TOLERANCE, _MAX_CORRECTION = 0.04, 1.3
_FPS_TOLERANCE = 0.015
_GROUND_DEPTH_M = 0.1  # the ballast lies this far below the fasteners, so a low camera sees it move less
# As multiples of the distance between the rail centres that the route's gauge gives.
_RAIL_SPACING_RATIO_RANGE = (0.6, 4 / 3)
_MAX_OFF_CENTRE_RATIO = 4 / 15  # from the image's centre to the rail of a single-rail camera
_FASTENER_OFFSET_M = 0.125  # from the centre of its rail
_DIRECTIONS = ("up", "right", "down", "left")  # clockwise


@dataclass
class CheckedSettings:
    """One camera after the check, with corrected settings and widened accuracies.

    Attributes:
        recording: The camera's frames, with `frame_length_m` corrected if the images contradict it slightly.
        placement: The frames' positions. `accuracy_m` covers a wrong direction unless `is_verified`.
        is_verified: Whether overlapping frames showed the scale and the direction.
        warnings: The corrections that were made.
        errors: The settings that the images contradict.
    """

    recording: Recording
    positions: FramePositions
    is_verified: bool = False
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def list_warnings(self) -> list[str]:
        """Return `warnings`, followed by those about the frames' positions."""
        return [*self.warnings, *self.recording.list_warnings(self.positions)]


@dataclass(frozen=True)
class MotionAgreement:
    """How the motion in most pairs of a camera's frames differs from what the log and the settings predict.

    Attributes:
        quarter_turns: Clockwise, from the predicted to the measured direction.
        ratios: For each pair, the distance in the log divided by the distance in the images.
    """

    quarter_turns: int
    ratios: Array


def check_settings(
    recordings: Sequence[Recording],
    camera_positions: Sequence[FramePositions],
    pool: WorkerPool | None = None,
) -> list[CheckedSettings]:
    """Compare each camera's settings with a sample of its frames.

    Args:
        recordings: The cameras of one run.
        camera_positions: The positions of each camera's frames.
        pool: Caches detections for a resumed run.

    Raises:
        InputError: The images contradict a setting. The message names every such key.
    """
    results = [_check_camera(*camera, pool) for camera in zip(recordings, camera_positions, strict=True)]
    if errors := [
        f"camera {result.recording.camera.name}: {error}" for result in results for error in result.errors
    ]:
        raise InputError(f"{recordings[0].run.path} contradicts the images. In {' In '.join(errors)}")
    return results


def measure_agreement(recording: Recording, positions: FramePositions) -> MotionAgreement | None:
    """Compare the motion in the first frames with the log's; None if too few pairs match or agree."""
    if positions.is_direction_assumed:
        return None
    rows = recording.select_distinct_rows(positions.is_located, positions)[:_MAX_STEP_COUNT]
    quarter_turns, ratios = _compare_motions(recording, positions, rows)
    modal_turns = int(np.bincount(quarter_turns, minlength=1).argmax())
    if len(quarter_turns) < _MIN_MATCH_COUNT or np.mean(quarter_turns == modal_turns) < _MIN_AGREEMENT:
        return None
    return MotionAgreement(modal_turns, ratios[quarter_turns == modal_turns])


def rotate_direction(direction: str, quarter_turns: int) -> str:
    """Return the value of `forward` that lies `quarter_turns` clockwise from `direction`."""
    return _DIRECTIONS[(_DIRECTIONS.index(direction) + quarter_turns) % 4]


def _check_camera(
    recording: Recording, positions: FramePositions, pool: WorkerPool | None
) -> CheckedSettings:
    result, camera = CheckedSettings(recording, positions), recording.camera
    rows = recording.select_distinct_rows(positions.is_located, positions)[:_MAX_STEP_COUNT]
    if not len(rows):
        return result
    if agreement := measure_agreement(recording, positions):
        result.is_verified = True
        if agreement.quarter_turns:
            result.errors.append(_describe_direction(recording, agreement.quarter_turns))
        if agreement.quarter_turns % 2 == 0:
            _check_scale(result, agreement.ratios)
    else:
        # With a wrong direction, a fastener is located at its mirror image on the other rail.
        mirror_distance_m = 2 * (positions.rail_offset_m + _FASTENER_OFFSET_M)
        error_m = max(camera.frame_length_m, mirror_distance_m) + 2 * abs(camera.offset_m)
        result.positions = replace(positions, accuracy_m=np.hypot(positions.accuracy_m, error_m))
        if (rate := recording.get_video_rate()) and _is_fps_unconfirmed(recording):
            result.errors.append(
                f"`fps` is {camera.fps:g}, but the video's timestamps give {rate:.5g}, and the frames do not "
                "overlap to decide. Correct `fps`, or give `times`."
            )
    if camera.sees == "fasteners" and not result.errors:
        sample = rows[np.unique(np.linspace(0, min(len(rows), 100) - 1, _LAYOUT_FRAME_COUNT, dtype=int))]
        result.errors += _check_layout(
            result, measure_layout(result.recording, sample, positions.rail_offset_m, pool)
        )
    return result


def _compare_motions(recording: Recording, positions: FramePositions, rows: Array) -> tuple[Array, Array]:
    """Compare the log's motion with the images' for pairs of the frames `rows`.

    Returns:
        For each matched pair, the clockwise quarter turns from the expected to the measured motion, and
        the distance in the log divided by the distance in the images.
    """
    camera = recording.camera
    pairs = rows[: len(rows) // 2 * 2].reshape(-1, 2) if len(rows) > 16 else np.c_[rows[:-1], rows[1:]]
    steps_m = np.diff(positions.measure_m[pairs])[:, 0]
    usable = np.flatnonzero(np.abs(steps_m) > MIN_STEP_FRACTION * camera.frame_length_m / 2)
    usable = usable[:: max(len(usable) // (4 * _MAX_PAIR_COUNT), 1) | 1][:_MAX_PAIR_COUNT]
    expected, quotients = get_ground_direction(recording), []
    are_close = (np.abs(steps_m[usable]) < MAX_TRACKED_STEP_FRACTION * camera.frame_length_m).all()
    motions = measure_motions(recording, pairs[usable], bool(are_close))
    for step_m, (motion_m, margin) in zip(steps_m[usable], motions, strict=True):
        quotient = complex(*motion_m) / (expected * step_m)
        if margin > (_CONFIRMING_MARGIN if abs(quotient - 1) < _SCALE_TOLERANCE else _CONTRADICTING_MARGIN):
            quotients.append(quotient)
        is_confirmed = len(quotients) == _MIN_MATCH_COUNT and np.allclose(quotients, 1, 0, _FPS_TOLERANCE)
        if is_confirmed or len(quotients) == _MAX_MATCH_COUNT:
            break
    quarter_turns = np.round(np.angle(quotients) / (np.pi / 2)).astype(int) % 4
    return quarter_turns, 1 / np.abs(quotients)


def _describe_direction(recording: Recording, quarter_turns: int) -> str:
    run, camera = recording.run, recording.camera
    if camera.is_side_view and quarter_turns % 2:
        return "the rail runs up the image. `sees` must be fasteners, or the frames must be turned upright."
    if camera.is_side_view:
        return (
            f'the rail moves against the log. One of `facing` ("{run.facing}"), `rail` ("{camera.rail}") and '
            f'`side` ("{camera.side}") is wrong, or the image is mirrored.'
        )
    forward = rotate_direction(str(camera.forward), quarter_turns)
    alternative = f', or change `facing` ("{run.facing}")' if quarter_turns == 2 else ""
    return f'the motion contradicts `forward` ("{camera.forward}"). Set forward = "{forward}"{alternative}.'


def _check_scale(result: CheckedSettings, ratios: Array) -> None:
    """Correct a small error in `frame_length_m`, and report one that the log or `fps` could also cause."""
    recording, camera = result.recording, result.recording.camera
    ratio = float(np.median(ratios))
    standard_error = 1.5 * np.median(np.abs(np.log(ratios / ratio))) / np.sqrt(len(ratios))
    parallax = _GROUND_DEPTH_M / camera.height_m if camera.height_m else 0
    length_m, is_fps_unconfirmed = round(camera.frame_length_m * ratio, 3), _is_fps_unconfirmed(recording)
    # An error in `fps` accumulates along the run.
    tolerance = _FPS_TOLERANCE if is_fps_unconfirmed else _SCALE_TOLERANCE
    if abs(np.log(ratio)) < tolerance + parallax + 2 * standard_error:
        return
    discrepancy = (
        f"`frame_length_m` is {camera.frame_length_m:g}, but the frames' overlap gives {length_m:.3g}"
    )
    if camera.fps and is_fps_unconfirmed:
        result.errors.append(
            f"{discrepancy}. Correct it, or `fps`, from {camera.fps:g} to about {camera.fps * ratio:.3g}."
        )
    elif max(ratio, 1 / ratio) > _MAX_CORRECTION:
        result.errors.append(f"{discrepancy}. Correct it, or the distances in {recording.run.odometry}.")
    else:
        result.recording = recording.replace_settings(frame_length_m=length_m)
        result.warnings.append(f"In camera {camera.name}, {discrepancy}, which was used instead.")


def _is_fps_unconfirmed(recording: Recording) -> bool:
    """Return whether the frames are timed by an `fps` that no video timestamps agree with."""
    fps, rate = recording.camera.fps, recording.get_video_rate()
    if not fps or not recording.is_timed_by_fps:
        return False
    if isinstance(recording.source, Video) and recording.source.reader.is_variable_rate:
        return False  # its timestamps replace `fps`
    return rate is None or abs(fps / rate - 1) > _FPS_TOLERANCE


def _check_layout(result: CheckedSettings, layout_m: Array) -> Iterator[str]:
    """Yield what all frames that show fasteners contradict. `layout_m` is as `measure_layout` returns it."""
    camera = result.recording.camera
    layout_m = layout_m[np.isfinite(layout_m[:, 0])]
    if len(layout_m) < 2:
        return
    off_centre_m, rail_spacing_m, sleeper_spacing_m = layout_m.T
    has_two_rails, expected_spacing_m = np.isfinite(rail_spacing_m), 2 * result.positions.rail_offset_m
    is_centred = off_centre_m < _MAX_OFF_CENTRE_RATIO * expected_spacing_m
    if camera.rail == "both" and (~has_two_rails & is_centred).all():
        yield '`rail` is "both", but the frames show one rail. Correct it, or `frame_width_m`.'
    elif camera.rail != "both" and (has_two_rails & ~is_centred).all():
        yield f'`rail` is "{camera.rail}", but the frames show two rails. Set rail = "both".'
    elif _is_outside(rail_spacing_m / expected_spacing_m, _RAIL_SPACING_RATIO_RANGE):
        key = "frame_width_m" if camera.frame_width_m or result.is_verified else "frame_length_m"
        yield (
            f"the rails would be {np.median(rail_spacing_m):.2f} m apart, not {expected_spacing_m:.2f} m. "
            f"Correct `{key}`, or the route's gauge with `rail-gis route --gauge-mm`."
        )
    elif not result.is_verified and _is_outside(sleeper_spacing_m, PITCH_RANGE_M):
        yield f"the sleepers would be {np.median(sleeper_spacing_m):.2f} m apart. Correct `frame_length_m`."


def _is_outside(values: Array, limits: tuple[float, float]) -> bool:
    return bool((values < limits[0]).all() or (values > limits[1]).all())
