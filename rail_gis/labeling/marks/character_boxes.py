"""The positions and visibility of the true characters in the marks of one rail segment.

One roll made all these marks, so they agree to the millimetre. A character missing from one reading takes
its position from the others, and one that correlates with no other instance is treated as occluded.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.labeling.marks.alignment import CharacterAlignment
from rail_gis.training.synthetic.marks import widen_narrow_boxes

_MIN_CORRELATION = 0.6  # correlation
_MARGIN_PX = 2
_MAX_WIDTH_RATIO = 1.45  # relative to the typical character width
_MAX_OFFSET_PX = 5
_LINE_EXTENSION_PX = 1000


@dataclass(frozen=True)
class RecordedMark:
    """One mark in its frames. Pixel coordinates start at the first frame's left edge."""

    name: str
    frames: Sequence[tuple[float, Array]]  # left edge and pixels
    boxes: Array  # of the reading's characters
    alignments: list[CharacterAlignment]


def label_characters(marks: Sequence[RecordedMark]) -> Iterator[tuple[RecordedMark, Array, list[str], Array]]:
    """Yield each mark with its label boxes, their symbols, and the boxes to mask.

    The marks must have the same text.
    """
    alignments = marks[0].alignments
    detected = np.array([_read_boxes(mark) for mark in marks])
    kept = np.array([[alignment.kept for alignment in mark.alignments] for mark in marks])
    reference = detected[kept.sum(axis=1).argmax()]
    shifts = _compute_median(_compute_centres(detected) - _compute_centres(reference), axis=1)
    shifts = np.tile(shifts, 2)[:, None]
    consensus = _fill_gaps(_compute_median(detected - shifts, axis=0), alignments)
    boxes = consensus + shifts
    # A character that was read at another position is a false match of the alignment.
    kept &= np.abs(_compute_centres(detected) - _compute_centres(boxes)).max(axis=2) < _MAX_OFFSET_PX
    boxes[kept] = detected[kept]
    is_visible = _find_visible(marks, consensus + shifts) if len(marks) > 1 else kept
    for mark, row, is_labelled in zip(marks, boxes, is_visible, strict=True):
        if is_labelled.any():
            symbols = [
                str(alignment.symbol)
                for alignment, visible in zip(alignments, is_labelled, strict=True)
                if visible
            ]
            yield (
                mark,
                widen_narrow_boxes(row[is_labelled]),
                symbols,
                _find_unlabelled_intervals(row, is_labelled),
            )


def _read_boxes(mark: RecordedMark) -> Array:
    """Return each character's box, or NaN. A misread one absorbs its fragments, as for N read as II."""
    boxes = np.full((len(mark.alignments), 4), np.nan)
    widest_px = _MAX_WIDTH_RATIO * np.percentile(mark.boxes[:, 2] - mark.boxes[:, 0], 60)
    for box, alignment in zip(boxes, mark.alignments, strict=True):
        if alignment.read is not None:
            box[:] = mark.boxes[alignment.read]
            for fragment in mark.boxes[[] if alignment.kept else list(alignment.adjacent_deleted)]:
                left, right = min(box[0], fragment[0]), max(box[2], fragment[2])
                box[::2] = (left, right) if right - left < widest_px else box[::2]
    return boxes


def _fill_gaps(boxes: Array, alignments: Sequence[CharacterAlignment]) -> Array:
    """Interpolate the box of a character that every reading lacks, if the gap fits one character."""
    width_px = _compute_median(boxes[:, 2] - boxes[:, 0], axis=0)
    in_word = np.array([before.field == after.field for before, after in pairwise(alignments)], bool)
    gap_px = _compute_median((boxes[1:, 0] - boxes[:-1, 2])[in_word], axis=0)
    for index in range(1, len(boxes) - 1):
        before, after = boxes[index - 1], boxes[index + 1]
        left, right = before[2] + gap_px, after[0] - gap_px
        if (
            alignments[index].symbol
            and np.isnan(boxes[index, 0])
            and 0 < right - left < _MAX_WIDTH_RATIO * width_px
        ):
            boxes[index] = left, (before[1] + after[1]) / 2, right, (before[3] + after[3]) / 2
    return boxes


def _find_visible(marks: Sequence[RecordedMark], boxes: Array) -> Array:
    """Return a (mark, character) mask of the characters that correlate with those of another mark."""
    is_visible = np.zeros(boxes.shape[:2], bool)
    for column in range(boxes.shape[1]):
        patches = {
            index: patch
            for index, mark in enumerate(marks)
            if (patch := _crop_patch(mark, boxes[index, column])) is not None
        }
        for index, patch in patches.items():
            inner = patch[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
            is_visible[index, column] = any(
                cv2.matchTemplate(other, inner, cv2.TM_CCOEFF_NORMED).max() > _MIN_CORRELATION
                for number, other in patches.items()
                if number != index and inner.std() > 0
            )
    return is_visible


def _crop_patch(mark: RecordedMark, box: Array) -> Array | None:
    """Crop a band-pass filtered character from the frame in which it is most central."""
    if np.isnan(box).any():
        return None
    (x, y), size = _compute_centres(box), np.ceil(box[2:] - box[:2] - 1e-3).astype(int) + 4 * _MARGIN_PX
    left, pixels = min(mark.frames, key=lambda frame: abs(frame[0] + frame[1].shape[1] / 2 - x))
    patch = cv2.getRectSubPix(pixels, size.tolist(), (x - left - 0.5, y - 0.5)).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(patch, (0, 0), 0.7) - cv2.GaussianBlur(patch, (0, 0), 4))


def _find_unlabelled_intervals(boxes: Array, is_labelled: Array) -> Array:
    """Return boxes over the intervals of the line that contain unlabelled characters."""
    rows = np.flatnonzero(is_labelled)
    top, bottom = np.min(boxes[rows, 1]) - 2 * _MARGIN_PX, np.max(boxes[rows, 3]) + 2 * _MARGIN_PX
    lefts = np.r_[boxes[rows[0], 0] - _LINE_EXTENSION_PX, boxes[rows, 2] + 1]
    rights = np.r_[boxes[rows, 0] - 1, boxes[rows[-1], 2] + _LINE_EXTENSION_PX]
    skips = np.diff([-1, *rows, len(is_labelled)]) > 1
    return np.array(
        [(left, top, right, bottom) for left, right in zip(lefts[skips], rights[skips], strict=True)]
    ).reshape(-1, 4)


def _compute_centres(boxes: Array) -> Array:
    return np.asarray((boxes[..., :2] + boxes[..., 2:]) / 2)


def _compute_median(values: Array, axis: int) -> Array:
    with warnings.catch_warnings(action="ignore"):  # a character that was never read is NaN
        return np.asarray(np.nanmedian(values, axis))
