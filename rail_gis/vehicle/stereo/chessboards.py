"""Pairing photos of a chessboard, and detecting its corners."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.vision.images import list_images, read_image, resize_image

_SEARCH_PX = 1280
_SIDE_PATTERN = r"left|right|(?<![a-z])[lr](?![a-z])"


@dataclass(frozen=True)
class Board:
    """One photo's inner corners, as (rows, columns, 2) pixels."""

    corners_px: Array
    size_px: tuple[int, int]


def pair_photos(directory: Path, right_directory: Path | None) -> tuple[list[tuple[Path, Path]], list[Path]]:
    """Return the pairs, and the photos that have no partner. Partners end in the same number."""
    if right_directory is None:
        photos = list_images(directory)
        side_tokens = [
            re.findall(_SIDE_PATTERN, path.relative_to(directory).as_posix().lower()) or [" "]
            for path in photos
        ]
        sides = [
            [path for path, tokens in zip(photos, side_tokens, strict=True) if tokens[-1][0] == side]
            for side in "lr"
        ]
        if not all(sides):
            raise InputError(
                f"{directory}: its photos do not say which camera took them. Name them like left01.jpg and "
                "right01.jpg, or give one directory for each camera."
            )
    else:
        sides = [list_images(directory), list_images(right_directory)]
        photos = [*sides[0], *sides[1]]
    left, right = map(_index_by_number, sides)
    pairs = [(path, right[number]) for number, path in left.items() if number in right]
    paired = {path for pair in pairs for path in pair}
    return pairs, [path for path in photos if path not in paired]


def _index_by_number(photos: list[Path]) -> dict[int, Path]:
    numbered: dict[int, Path] = {}
    for path in photos:
        numbers = re.findall(r"\d+", path.stem)
        if numbers and (other := numbered.setdefault(int(numbers[-1]), path)) != path:
            raise InputError(
                f"{path}: its last number is also that of {other}, so its partner is unclear. "
                "Number each camera's photos 1, 2, 3 at the end of their names."
            )
    return numbered


def find_board(path: Path, corners: tuple[int, int]) -> Board:
    pixels, size_px = read_image(path)
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    search_size = np.round(np.multiply(size_px, min(1, _SEARCH_PX / max(size_px)))).astype(int)
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    is_detected, points = cv2.findChessboardCorners(resize_image(grey, *search_size), corners, flags=flags)
    if not is_detected:
        raise UnusableImageError(f"{path.name} shows no whole board of {corners[0]} x {corners[1]} corners")
    grid = ((points.reshape(*corners[::-1], 2) + 0.5) * size_px / search_size - 0.5).astype(np.float32)
    # The window must not reach the next corner, however small or slanted the board is.
    spacing_px = min(np.linalg.norm(np.diff(grid, axis=axis), axis=2).min() for axis in (0, 1))
    window = (max(2, int(spacing_px / 3)),) * 2
    criteria = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 50, 1e-3)
    return Board(
        cv2.cornerSubPix(grey, grid.reshape(-1, 1, 2), window, (-1, -1), criteria).reshape(grid.shape),
        size_px,
    )


def find_boards(pair: tuple[Path, Path], corners: tuple[int, int]) -> tuple[Board, Board]:
    """Detect the board in both photos, ordering the corners alike if the board has rotational symmetry."""
    left, right = (find_board(path, corners) for path in pair)
    if sum(corners) % 2:
        return left, right
    rotated = [
        np.rot90(right.corners_px, quarter_turns)
        for quarter_turns in range(0, 4, 1 if corners[0] == corners[1] else 2)
    ]
    diagonal = left.corners_px[-1, -1] - left.corners_px[0, 0]
    return left, Board(max(rotated, key=lambda grid: (grid[-1, -1] - grid[0, 0]) @ diagonal), right.size_px)
