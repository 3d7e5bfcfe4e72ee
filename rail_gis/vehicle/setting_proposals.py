"""Proposing a camera's scale and direction from its frames, the log and the gauge."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rail_gis.array_types import Array
from rail_gis.vehicle.fasteners.sleeper_spacing import PITCH_RANGE_M
from rail_gis.vehicle.odometry.frame_positions import FramePositions
from rail_gis.vehicle.recording import Recording
from rail_gis.vehicle.run_config import RunConfig, read_run_settings, validate_run_config
from rail_gis.vehicle.setting_checks import measure_agreement, rotate_direction
from rail_gis.vehicle.track_layout import measure_layout

_PROVISIONAL_SETTINGS: dict[str, dict[str, Any]] = {
    "fasteners": {"frame_length_m": 2.0, "forward": "up"},
    "web": {"frame_length_m": 0.34},
}
_WIDTH_RATIOS = (1.25, 1.55, 1.9, 2.4, 3.0)  # of a frame's width to the distance between the rails
_MAX_SCALE_RATIO = 1.3  # beyond which the model's detections are not trusted
_FRAME_COUNT, _MAX_FRAME_SPAN = 3, 300
_MIN_ESTIMATE_COUNT, _MAX_DEVIATION = 3, 0.03


def read_draft_config(directory: Path) -> tuple[RunConfig, list[list[str]]]:
    """Read a `run.toml` that may lack `frame_length_m` and `forward`.

    Returns:
        The configuration with provisional values, and for each camera the keys that were missing.
    """
    settings, directory = read_run_settings(directory)
    cameras = next((value for key, value in settings.items() if key.lower() == "camera"), None)
    missing_keys = []
    for camera in cameras if isinstance(cameras, list) else ():
        given = {key.lower(): value for key, value in camera.items()} if isinstance(camera, dict) else {}
        provisional = _PROVISIONAL_SETTINGS.get(str(given.get("sees")).strip().lower(), {})
        missing_keys.append([key for key in provisional if key not in given])
        for key in missing_keys[-1]:
            camera[key] = provisional[key]
    return validate_run_config(settings, directory), missing_keys


def propose_settings(
    recording: Recording, keys: Sequence[str], locate: Callable[[Recording], FramePositions]
) -> Iterator[str]:
    """Yield a sentence for each of the missing `keys`, with the value that the frames show, if they do.

    Args:
        recording: A camera with provisional values for `keys`.
        keys: `frame_length_m`, `forward` or both.
        locate: Returns the positions of a recording's frames.
    """
    positions = locate(recording)
    agreement, directions = measure_agreement(recording, positions), [str(recording.camera.forward)]
    if "forward" in keys and agreement is None:
        directions = ["up", "left"]
        yield (
            "`forward` is missing, and the frames do not show it: that takes overlapping frames, and "
            "--inventory for a GNSS log."
        )
    elif "forward" in keys and agreement:
        directions = [rotate_direction("up", agreement.quarter_turns)]
        yield f'set forward = "{directions[0]}" (from the motion, if `facing` is "{recording.run.facing}").'
        if agreement.quarter_turns % 2:
            recording = recording.replace_settings(forward=directions[0])
            agreement = measure_agreement(recording, locate(recording))
    if "frame_length_m" not in keys:
        return
    estimates_m = [
        _estimate_lengths_m(recording.replace_settings(forward=direction), positions.rail_offset_m)
        for direction in (directions if recording.camera.rail == "both" else ())
    ]
    lengths_m = max(estimates_m, key=len, default=np.zeros(0))
    sources = {}
    if len(lengths_m) >= _MIN_ESTIMATE_COUNT:
        sources[f"the rails, {2 * positions.rail_offset_m:.2f} m apart"] = np.median(lengths_m)
    if agreement:
        sources["the motion and the log"] = recording.camera.frame_length_m * np.median(agreement.ratios)
    if not sources:
        yield "`frame_length_m` is missing, and the frames show neither two rails nor an overlap. Measure it."
        return
    (source, length_m), *others = sources.items()
    comparison = "".join(f"; {name} give {other_m:.3g}" for name, other_m in others)
    yield f"set frame_length_m = {length_m:.3g} (from {source}{comparison})."


def _estimate_lengths_m(recording: Recording, rail_offset_m: float) -> Array:
    """Return the frame lengths that put the rails at the gauge, as far as several frames and scales agree."""
    if recording.camera.frame_width_m:
        return np.zeros(0)  # the pixels are not square, so the gauge says nothing about the length
    last_row = min(len(recording.source.numbers), _MAX_FRAME_SPAN) - 1
    rows = np.unique(np.linspace(0, last_row, _FRAME_COUNT, dtype=int))
    width_m, length_m = recording.framing.extent_m
    estimates_m: list[float] = []
    for width_ratio in _WIDTH_RATIOS:
        trial_m = 2 * rail_offset_m * width_ratio * length_m / width_m
        layout_m = measure_layout(
            recording.replace_settings(frame_length_m=trial_m), rows, rail_offset_m, None
        )
        ratios = 2 * rail_offset_m / layout_m[:, 1]
        pitches_m = layout_m[:, 2] * ratios
        is_plausible = np.abs(np.log(ratios)) < np.log(_MAX_SCALE_RATIO)
        is_plausible &= ~((pitches_m < PITCH_RANGE_M[0]) | (pitches_m > PITCH_RANGE_M[1]))
        estimates_m += list(trial_m * ratios[is_plausible])
    values_m = np.array(estimates_m)
    return values_m[np.abs(values_m / np.median(values_m) - 1) < _MAX_DEVIATION] if estimates_m else values_m
