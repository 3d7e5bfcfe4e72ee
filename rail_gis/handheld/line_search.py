"""Finding one line of characters in a photo of unknown scale, rotation and perspective."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.vision.detections import Detections
from rail_gis.vision.images import resize_image
from rail_gis.vision.model import Model

LETTER_PX = 22  # the height of the characters that the model was trained on
STRIP_HEIGHT_PX = 64

_SCALE_STEP, _MAX_SCALE = 1.45, 1.5
_MIN_LINE_WIDTH = 2  # character heights
_MAX_GAP, _MAX_OFFSET, _MAX_STRIP_WIDTH = 6.0, 0.3, 70  # character heights
_MAX_SLOPE = 0.7
_MAX_CANDIDATE_COUNT = 80
_SEARCH_THRESHOLD = 0.25
_SUFFICIENT_SCORE = 2.5  # about six confident characters
_MIN_ROTATION_DEG, _MAX_ROTATION_DEG = 5, 40
_MEAN_LEVEL = 110
_REFINEMENT_COUNT = 2


@dataclass(frozen=True)
class TextLine:
    """A line of characters in a photo.

    Attributes:
        to_photo: The (3, 3) homography to the photo's pixels from a frame in which the line runs along
            y = 0, and its characters are upright and `LETTER_PX` high.
        score: The summed confidence of its characters.
    """

    to_photo: Array
    score: float


@dataclass(frozen=True)
class Strip:
    """A rectified line across the whole photo. `to_photo` is the (3, 3) homography from its pixels."""

    pixels: Array
    to_photo: Array


def find_text_line(model: Model, pixels: Array) -> TextLine | None:
    """Return the most confident line of characters in the BGR photo `pixels`, or None if it has none."""
    best = None
    for view, to_photo in _iter_views(pixels):
        line = _fit_line(detect_characters(model, equalize_brightness(view), _SEARCH_THRESHOLD), to_photo)
        if line and (best is None or line.score > best.score / 2):
            line = _refine_line(model, pixels, line)
            best = line if best is None or line.score > best.score else best
        if best and best.score >= _SUFFICIENT_SCORE:
            break
    return best


def detect_characters(model: Model, pixels: Array, threshold: float) -> Detections:
    detections = model.detect_objects(pixels, threshold)
    return detections[np.array(model.card.classes)[detections.class_id] != "joint"]


def compute_confidence(detections: Detections) -> Array:
    """Return (N,) squared confidences, so that many faint boxes on ballast do not add up to a line."""
    return np.asarray((detections.score * detections.class_probability.max(axis=1, initial=0)) ** 2)


def equalize_brightness(pixels: Array) -> Array:
    """Scale BGR `pixels` to one local brightness, so that shade and sunlight look alike."""
    local_mean = cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).astype(np.float32), (61, 31))
    gain = _MEAN_LEVEL / (local_mean + 2)
    return np.asarray(cv2.multiply(pixels, cv2.merge([gain] * 3), dtype=cv2.CV_8U))


def extract_strip(pixels: Array, line: TextLine) -> Strip:
    """Rectify `line` in the photo `pixels`, as far as the photo reaches."""
    half_width_px = _MAX_STRIP_WIDTH * LETTER_PX // 2
    x = np.arange(-half_width_px, half_width_px + 1.0)
    projected = line.to_photo @ np.stack([x, 0 * x, 0 * x + 1])
    xy = projected[:2].T / np.maximum(projected[2:].T, 1e-6)
    x = np.r_[x[((xy >= 0) & (xy <= pixels.shape[1::-1])).all(axis=1) & (projected[2] > 0.25)], -1, 1]
    to_photo = line.to_photo @ _build_translation(x.min(), -STRIP_HEIGHT_PX / 2)
    # Reducing first avoids aliasing.
    scale = min(1.4 / np.linalg.norm(line.to_photo[:2, 1]), 1.0)
    size = np.maximum(np.round(np.array(pixels.shape[1::-1]) * scale), 1).astype(int)
    to_reduced = np.diag([*(size / pixels.shape[1::-1]), 1]) @ to_photo
    reduced = resize_image(pixels, *size.tolist())
    return Strip(warp_pixels(reduced, to_reduced, (int(np.ptp(x)), STRIP_HEIGHT_PX)), to_photo)


def warp_pixels(pixels: Array, to_source: Array, size: tuple[int, int]) -> Array:
    """Return the image of `size` (width, height) that the (3, 3) `to_source` maps into `pixels`."""
    # OpenCV puts a pixel's centre at whole numbers, boxes put its corner there.
    matrix = _build_translation(-0.5, -0.5) @ to_source @ _build_translation(0.5, 0.5)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    # A repeated border has stripes, which read as strokes, so what lies outside `pixels` is smoothed.
    repeated = cv2.warpPerspective(
        pixels, matrix, size, flags=cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    background = cv2.blur(repeated, (2 * LETTER_PX + 1, 1))
    return np.asarray(cv2.warpPerspective(pixels, matrix, size, background, flags, cv2.BORDER_TRANSPARENT))


def transform_points(homography: Array, points: Array) -> Array:
    """Apply the (3, 3) `homography` to (N, 2) `points`."""
    projected = np.column_stack([points, np.ones(len(points))]) @ homography.T
    return np.asarray(projected[:, :2] / projected[:, 2:])


def _build_translation(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _iter_views(pixels: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the photo at rising scales with the rail level, each with its homography to `pixels`."""
    size = np.array(pixels.shape[1::-1])
    angle = _estimate_rail_angle(pixels)
    rotation = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    scale = max(1.3 * LETTER_PX / size[1], _MIN_LINE_WIDTH * LETTER_PX / size[0])
    max_scale = max(scale, min(_MAX_SCALE, 2400 / size.max()))
    while scale <= max_scale:
        scaled_size = np.maximum(np.round(size * scale), 1).astype(int)
        view, to_scaled = resize_image(pixels, *scaled_size.tolist()), np.eye(3)
        if angle:
            to_scaled = (
                _build_translation(*scaled_size / 2) @ rotation @ _build_translation(*-scaled_size / 2)
            )
            view = warp_pixels(view, to_scaled, tuple(scaled_size.tolist()))
        yield view, np.diag([*(size / scaled_size), 1]) @ to_scaled
        scale *= _SCALE_STEP


def _estimate_rail_angle(pixels: Array) -> float:
    """Return the clockwise angle in radians of the photo's long straight edges, or 0 if it is small."""
    scale = min(320 / max(pixels.shape[:2]), 1.0)
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    grey = resize_image(grey, *(max(round(side * scale), 1) for side in grey.shape[::-1]))
    edges = cv2.Canny(cv2.equalizeHist(cv2.GaussianBlur(grey, (0, 0), 1.5)), 30, 90)
    low, high = np.radians([90 - _MAX_ROTATION_DEG, 90 + _MAX_ROTATION_DEG]).tolist()
    lines = cv2.HoughLines(edges, 2, np.radians(1), grey.shape[1] // 2, min_theta=low, max_theta=high)
    if lines is None or not len(lines):
        return 0.0
    angle = float(np.median(lines.reshape(len(lines), -1)[:7, 1])) - np.pi / 2
    return angle if abs(np.degrees(angle)) >= _MIN_ROTATION_DEG else 0.0


def _refine_line(model: Model, pixels: Array, line: TextLine) -> TextLine:
    """Detect in the rectified line, which shows more of its characters, and fit it again."""
    for _ in range(_REFINEMENT_COUNT):
        strip = extract_strip(pixels, line)
        detections = detect_characters(model, equalize_brightness(strip.pixels), _SEARCH_THRESHOLD)
        refined = _fit_line(detections, strip.to_photo)
        centre = refined.to_photo[:2, 2] if refined else np.full(2, -1)
        if refined is None or (centre < 0).any() or (centre > pixels.shape[1::-1]).any():
            break
        line = refined
    return line


def _fit_line(detections: Detections, to_photo: Array) -> TextLine | None:
    """Fit a line to the best row of `detections`. `to_photo` maps their pixels to the photo's."""
    detections = detections[np.argsort(-detections.score)[:_MAX_CANDIDATE_COUNT]]
    detections = detections[np.argsort(detections.centre[:, 0])]
    if len(detections) < 2:
        return None
    weights = compute_confidence(detections)
    rows = _find_best_row(detections, weights)
    if len(rows) < 2:
        return None
    (x, y), heights, weights = detections.centre[rows].T, detections.size[rows, 1], weights[rows]
    centre_x, centre_y, height = (np.average(values, weights=weights) for values in (x, y, heights))
    # Ridge regression: a short row says little about its slope, and less about its perspective.
    spread = weights @ (x - centre_x) ** 2
    slope = weights @ ((x - centre_x) * (y - centre_y)) / (spread + 0.3 * height**2)
    growth = weights @ ((x - centre_x) * (heights / height - 1)) / (spread + 25 * height**2)
    scale = height / LETTER_PX
    to_view = np.array([[scale, 0, 0], [slope * scale, scale, 0], [-growth * scale, 0, 1]])
    homography = to_photo @ _build_translation(centre_x, centre_y) @ to_view
    return TextLine(homography / homography[2, 2], float(weights.sum()))


def _find_best_row(detections: Detections, weights: Array) -> Array:
    """Return the indexes of the collinear, closely spaced `detections` with the highest sum of `weights`."""
    (x, y), heights = detections.centre.T, detections.size[:, 1]
    first, second = np.triu_indices(len(x), 1)
    slopes = (y[second] - y[first]) / (x[second] - x[first] + 1e-3)
    offsets = y - y[first, None] - slopes[:, None] * (x - x[first, None])
    is_member = (np.abs(offsets) < _MAX_OFFSET * heights) & (np.abs(slopes) < _MAX_SLOPE)[:, None]
    best = np.zeros(0, int)
    for hypothesis in np.argsort(-(is_member @ weights))[:30]:
        rows = np.flatnonzero(is_member[hypothesis])
        for group in np.split(rows, np.flatnonzero(np.diff(x[rows]) > _MAX_GAP * heights[rows][1:]) + 1):
            best = group if weights[group].sum() > weights[best].sum() else best
    return best
