"""Calibrating a stereo rig from pairs of photos of a chessboard."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from statistics import mode
from typing import Any

import cv2
import numpy as np
from pydantic import ValidationError
from scipy.spatial.transform import Rotation

from rail_gis.array_types import Array
from rail_gis.errors import InputError, RailGisError, UnusableImageError
from rail_gis.io.atomic_write import write_atomically
from rail_gis.progress import Progress, ignore_progress
from rail_gis.survey import Skipped
from rail_gis.vehicle.stereo.chessboards import Board, find_board, find_boards, pair_photos
from rail_gis.vehicle.stereo.rig import Rig, StereoIntrinsics, read_rig

Boards = tuple[Board, Board]

_MIN_PAIR_COUNT = 5
_FOLD_COUNT = 4
_MAX_REPROJECTION_ERROR = 1 / 400  # of the image's longer side
_MIN_OUTLIER_DISTANCE_M, _OUTLIER_MEDIAN_FACTOR = 0.005, 4
_DISTORTION_FLAGS = cv2.CALIB_FIX_K3  # k3 diverges in image areas that no board covers
_MIN_TILT_DEG = 10


@dataclass(frozen=True)
class CalibrationResult:
    """The result of `calibrate`.

    Attributes:
        output: The path of the calibration file.
        pairs: The number of photo pairs that were used.
        baseline_mm: The distance between the cameras.
        focal_px: The focal lengths of the left and the right camera.
        reprojection_px: The RMS reprojection error of the corners.
        square_error_mm: The median error of a square's side, triangulated on held-out pairs.
        skipped: The photos that were not used, each with its reason.
    """

    output: str
    pairs: int
    baseline_mm: float
    focal_px: tuple[float, float]
    reprojection_px: float
    square_error_mm: float
    """The median error of a square's side, measured in 3D on pairs that were left out in turn."""
    skipped: list[Skipped]


def calibrate(
    photos: Path,
    output: Path,
    *,
    corners: tuple[int, int],
    square_mm: float,
    right: Path | None = None,
    progress: Progress = ignore_progress,
) -> CalibrationResult:
    """Calibrate a stereo pair from photos of a chessboard.

    Args:
        photos: A directory of both cameras' photos, named like left01.jpg and right01.jpg, or of only the
            left camera's if `right` is given.
        output: The JSON file to write. An existing file is replaced only if it is a calibration.
        corners: The number of inner corners, where four squares meet, along each side of the board.
        square_mm: The side of one square.
        right: The directory of the right camera's photos.
        progress: Called with the stage's name, the completed count and the total count.

    Returns:
        The rig's main parameters, its errors and the skipped photos.

    Raises:
        InputError: An argument is invalid, or the photos do not determine a calibration.
    """
    photos, output = Path(photos), Path(output)
    if min(corners) < 3:
        raise InputError("--corners counts the inner corners, at least 3 each way, such as 9x6.")
    if not 1 <= square_mm <= 500:
        raise InputError(f"--square-mm is {square_mm:g}. Give a square's side in millimetres, such as 25.")
    _check_output(output)
    pairs, unpaired = pair_photos(photos, Path(right) if right else None)
    skipped = [Skipped(path.name, "the other camera has no photo with its number") for path in unpaired]
    boards = _detect_boards(pairs, corners, skipped, progress)
    if len(boards) < _MIN_PAIR_COUNT:
        raise InputError(
            f"{photos}: {len(boards)} of {len(pairs)} pairs show the whole board, and {_MIN_PAIR_COUNT} are "
            f"needed. {_suggest_fix(pairs, corners)}"
        )
    advice = "Check that photos with one number are of one moment and not copies, and that no camera moved."
    try:
        inliers = _reject_outliers(boards, square_mm, skipped, photos)
        rig, error_px = fit_rig(inliers, square_mm)
        errors_mm = compute_held_out_errors_mm(inliers, square_mm)
    except (cv2.error, ValidationError) as error:
        raise InputError(f"{photos}: its photos give no two cameras side by side. {advice}") from error
    if error_px > _MAX_REPROJECTION_ERROR * max(rig.left.size_px):
        raise InputError(f"{photos}: the corners fit to only {error_px:.1f} px. {advice}")
    with write_atomically(output) as path:
        path.write_text(rig.model_dump_json(indent=1) + "\n", encoding="utf-8")
    return CalibrationResult(
        output=str(output),
        pairs=len(inliers),
        baseline_mm=round(1000 * rig.baseline_m, 2),
        focal_px=(round(rig.left.focal_px[0], 1), round(rig.right.focal_px[0], 1)),
        reprojection_px=round(error_px, 3),
        square_error_mm=round(float(np.median(errors_mm)), 3),
        skipped=skipped,
    )


def _check_output(output: Path) -> None:
    try:
        if output.exists():
            read_rig(output)
    except RailGisError as error:
        raise InputError(
            f"{output}: it exists and is not a calibration. Give a new name, like rig.json."
        ) from error


def _detect_boards(
    pairs: Sequence[tuple[Path, Path]], corners: tuple[int, int], skipped: list[Skipped], progress: Progress
) -> dict[str, Boards]:
    boards = {}
    for done, pair in enumerate(pairs, 1):
        try:
            boards[pair[0].name] = find_boards(pair, corners)
        except UnusableImageError as error:
            skipped.append(Skipped(pair[0].name, str(error)))
        progress("Finding the board", done, len(pairs))
    sizes = {name: (left.size_px, right.size_px) for name, (left, right) in boards.items()}
    for name, size in sizes.items():
        if size != mode(sizes.values()):
            del boards[name]
            skipped.append(Skipped(name, "its size differs from that of the other pairs"))
    return boards


def _suggest_fix(pairs: Sequence[tuple[Path, Path]], corners: tuple[int, int]) -> str:
    inner = (corners[0] - 1, corners[1] - 1)
    if pairs and min(inner) >= 3:
        with suppress(UnusableImageError):
            find_board(pairs[0][0], inner)
            return f"--corners counts where four squares meet: try {inner[0]}x{inner[1]}."
    return "Check --corners, and take about 15 pairs with the board tilted in different ways."


def _reject_outliers(
    boards: dict[str, Boards], square_mm: float, skipped: list[Skipped], photos: Path
) -> list[Boards]:
    """Drop the pairs whose relative camera pose is an outlier, since the board moved between the photos."""
    pairs = list(boards.values())
    (*_, left_rotations, left_m), (*_, right_rotations, right_m) = _calibrate_each_camera(pairs, square_mm)
    left, right = (
        Rotation.from_rotvec(np.hstack(rotations).T) for rotations in (left_rotations, right_rotations)
    )
    normals = left.apply((0, 0, 1))
    if np.abs(normals @ normals.T).min() > np.cos(np.radians(_MIN_TILT_DEG)):
        raise InputError(
            f"{photos}: the board faces the same way in all pairs, which leaves the focal length open. "
            "Add pairs with the board tilted by about 30 degrees in different ways."
        )
    shifts_m = np.hstack(right_m).T - (right * left.inv()).apply(np.hstack(left_m).T)
    deviations_m = np.linalg.norm(shifts_m - np.median(shifts_m, axis=0), axis=1)
    is_outlier = deviations_m > max(_MIN_OUTLIER_DISTANCE_M, _OUTLIER_MEDIAN_FACTOR * np.median(deviations_m))
    skipped += [
        Skipped(name, "its board moved between the two photos") for name in compress(boards, is_outlier)
    ]
    return list(compress(pairs, ~is_outlier))


def fit_rig(boards: Sequence[Boards], square_mm: float) -> tuple[Rig, float]:
    """Return the rig and its RMS reprojection error in pixels."""
    left, right = (camera[1:3] for camera in _calibrate_each_camera(boards, square_mm))
    sizes, flags = [board.size_px for board in boards[0]], cv2.CALIB_USE_INTRINSIC_GUESS | _DISTORTION_FLAGS
    error_px, *lenses, rotation, translation, _, _ = cv2.stereoCalibrate(
        *_build_point_lists(boards, square_mm), *left, *right, sizes[0], flags=flags
    )
    rig = Rig(
        left=_build_intrinsics(sizes[0], *lenses[:2]),
        right=_build_intrinsics(sizes[1], *lenses[2:]),
        rotation_rad=cv2.Rodrigues(rotation)[0].ravel().tolist(),
        translation_m=translation.ravel().tolist(),
    )
    return rig, error_px


def _build_point_lists(boards: Sequence[Boards], square_mm: float) -> list[list[Array]]:
    """Return each pair's corners on the board, in the left photo and in the right one."""
    rows, columns = np.indices(boards[0][0].corners_px.shape[:2]).reshape(2, -1) * square_mm / 1000
    object_points = np.column_stack([columns, rows, 0 * rows]).astype(np.float32)
    image_points = [[board.corners_px.reshape(-1, 2) for board in side] for side in zip(*boards, strict=True)]
    return [[object_points] * len(boards), *image_points]


def _calibrate_each_camera(boards: Sequence[Boards], square_mm: float) -> list[Any]:
    object_points, *image_points = _build_point_lists(boards, square_mm)
    return [
        cv2.calibrateCamera(object_points, points, board.size_px, None, None, flags=_DISTORTION_FLAGS)
        for points, board in zip(image_points, boards[0], strict=True)
    ]


def _build_intrinsics(size_px: tuple[int, int], matrix: Array, distortion: Array) -> StereoIntrinsics:
    return StereoIntrinsics(
        size_px=size_px,
        focal_px=matrix.diagonal()[:2].tolist(),
        centre_px=matrix[:2, 2].tolist(),
        distortion=distortion.ravel()[:5].tolist(),
    )


def compute_held_out_errors_mm(boards: Sequence[Boards], square_mm: float) -> Array:
    """Measure every side of every square in 3D, by a rig that was fitted without that pair."""
    errors_mm = []
    for fold in range(_FOLD_COUNT):
        rig = fit_rig([pair for index, pair in enumerate(boards) if index % _FOLD_COUNT != fold], square_mm)[
            0
        ]
        for left, right in boards[fold::_FOLD_COUNT]:
            points_m = rig.triangulate_points(left.corners_px.reshape(-1, 2), right.corners_px.reshape(-1, 2))
            grid_mm = 1000 * points_m.reshape(*left.corners_px.shape[:2], 3)
            errors_mm += [np.linalg.norm(np.diff(grid_mm, axis=axis), axis=2).ravel() for axis in (0, 1)]
    return np.asarray(np.abs(np.concatenate(errors_mm) - square_mm))
