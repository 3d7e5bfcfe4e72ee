"""Contact sheets of a model's errors."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import batched
from pathlib import Path

import cv2
import numpy as np

from rail_gis.vision.images import read_image

CELL_PX, CAPTION_PX, COLUMN_COUNT, CELLS_PER_SHEET = 180, 16, 6, 30
MIN_WINDOW_PX = 96


@dataclass(frozen=True)
class Error:
    """One wrong result: the box `xyxy` in the image at `path`, or all of it for None."""

    path: Path
    xyxy: np.ndarray | None
    caption: str


def write_error_sheets(errors, output_directory):
    """Replace the files `errors-N.png` in `output_directory`."""
    for path in output_directory.glob("errors-*.png"):
        path.unlink()
    for number, page in enumerate(batched(errors, CELLS_PER_SHEET, strict=False), 1):
        cells = [_draw_cell(error) for error in page]
        cells += [np.zeros_like(cells[0])] * (-len(cells) % COLUMN_COUNT)
        sheet = np.vstack([np.hstack(row) for row in batched(cells, COLUMN_COUNT, strict=True)])
        cv2.imwrite(output_directory / f"errors-{number}.png", sheet)


@lru_cache(maxsize=4)
def _read_pixels(path):
    return read_image(path)[0]


def _draw_cell(error):
    pixels = _read_pixels(error.path)
    is_full_image = error.xyxy is None
    corners = np.reshape((0, 0, *pixels.shape[1::-1]) if is_full_image else error.xyxy, (2, 2))
    scale = CELL_PX / max(np.ptp(corners, axis=0).max() * (1 if is_full_image else 1.6), MIN_WINDOW_PX)
    shift = CELL_PX / 2 - scale * corners.mean(axis=0)
    cell = cv2.warpAffine(pixels, np.column_stack([scale * np.eye(2), shift]), (CELL_PX, CELL_PX))
    if not is_full_image:
        cv2.rectangle(cell, *np.round(corners * scale + shift).astype(int).tolist(), (0, 255, 255))
    cell = cv2.copyMakeBorder(cell, CAPTION_PX, 0, 1, 1, cv2.BORDER_CONSTANT)
    return cv2.putText(cell, error.caption, (2, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
