"""Tracking the ground from one grey image to the next, under perspective, rotation and motion blur."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from rail_gis.array_types import Array

_MAX_POINT_COUNT, _MIN_POINT_COUNT = 120, 12
_MIN_MOVING_FRACTION = 0.3  # of the points that stay in the image
_WINDOW_PX, _PYRAMID_LEVELS = (13, 13), 2
_FLOW_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03)
_MAX_RESIDUAL_PX = 1.5
_MAX_DISTORTION = 0.25  # of the affine transform's difference from the identity
_STATIC_PX = 0.5
_KEYFRAME_SHIFT_PX = 4.0
_MAX_FAILURE_COUNT = 3  # consecutive images that may fail before the keyframe is replaced
_BACKGROUND_PX = (25, 25)

_MIN_OVERLAP = 0.1  # of a frame's area
_MAX_DRIFT = 0.1  # of a frame's size, across the direction of travel
_MIN_CORRELATION = 0.25
_PEAK_RADIUS_PX = 4
_NOISE_LEVEL = 1.0  # grey levels


class Keyframe:
    """A grey image with corner points, which can be found again in a later image."""

    def __init__(self, image: Array) -> None:
        self.image, self._detail = image, _remove_background(image)
        spacing_px = np.sqrt(image.size / _MAX_POINT_COUNT) * 0.7
        points = cv2.goodFeaturesToTrack(self._detail, _MAX_POINT_COUNT, 0.01, spacing_px, blockSize=5)
        self._points = np.zeros((0, 2), np.float32) if points is None else points.reshape(-1, 2)

    def measure_shift(self, image: Array, guess_px: Array) -> Array | None:
        """Return how far the ground at the centre has moved in `image`, searching around `guess_px`.

        Returns:
            The shift (right, down) in pixels, or None if too few points agree on one.
        """
        size = np.array(image.shape[::-1])
        predicted = (self._points + guess_px).astype(np.float32)
        is_inside = ((predicted >= 0) & (predicted < size)).all(axis=1)
        points = self._points[is_inside]
        if len(points) < _MIN_POINT_COUNT:
            return None
        tracked, status, _ = cv2.calcOpticalFlowPyrLK(
            self._detail,
            _remove_background(image),
            points,
            predicted[is_inside],
            winSize=_WINDOW_PX,
            maxLevel=_PYRAMID_LEVELS,
            criteria=_FLOW_CRITERIA,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        is_tracked = status.ravel() > 0
        is_static = is_tracked & (np.hypot(*(tracked - points).T) < _STATIC_PX)
        # The vehicle's parts and shadow never move, so a standstill needs a majority and is tested last.
        for mask, fraction in ((is_tracked & ~is_static, _MIN_MOVING_FRACTION), (is_static, 0.7)):
            required_count = max(_MIN_POINT_COUNT, fraction * len(points))
            if mask.sum() < required_count:
                continue
            transform, is_inlier = cv2.estimateAffine2D(
                points[mask], tracked[mask], ransacReprojThreshold=_MAX_RESIDUAL_PX, maxIters=200
            )
            if (
                is_inlier.sum() >= required_count
                and np.abs(transform[:, :2] - np.eye(2)).max() < _MAX_DISTORTION
            ):
                return np.asarray(transform @ [*(size / 2), 1] - size / 2)
        return None


def track_ground(images: Iterable[Array | None]) -> Iterator[Array]:
    """Yield the ground's shift (right, down) in pixels since the previous image; NaN where unknown.

    Args:
        images: Consecutive grey images, with None for an unusable one. The shift across a few images that
            cannot be matched is divided equally among them.
    """
    keyframe, offset_px, velocity_px, pending_count = None, np.zeros(2), np.zeros(2), 0
    for image in images:
        pending_count += 1
        if image is None:
            continue
        shift_px = (
            _search_shift(keyframe, image, offset_px + pending_count * velocity_px) if keyframe else None
        )
        if shift_px is None and keyframe and pending_count <= _MAX_FAILURE_COUNT:
            continue
        step_px = np.full(2, np.nan) if shift_px is None else (shift_px - offset_px) / pending_count
        yield from [step_px] * pending_count
        pending_count = 0
        if shift_px is not None:
            offset_px, velocity_px = shift_px, step_px
        # Keeping the keyframe at low speed stops rounding errors from accumulating.
        if shift_px is None or np.hypot(*shift_px) > _KEYFRAME_SHIFT_PX:
            keyframe, offset_px = Keyframe(image), np.zeros(2)
    yield from [np.full(2, np.nan)] * pending_count


def _search_shift(keyframe: Keyframe, image: Array, guess_px: Array) -> Array | None:
    shift_px = keyframe.measure_shift(image, guess_px)
    if shift_px is None:
        shift_px = keyframe.measure_shift(image, correlate_images(keyframe.image, image)[0])
    if shift_px is None:  # a sudden stop, which the correlation ignores
        shift_px = keyframe.measure_shift(image, np.zeros(2))
    return shift_px


def _remove_background(image: Array) -> Array:
    """Subtract the local mean, which changes with the exposure."""
    return np.asarray(cv2.addWeighted(image, 1, cv2.blur(image, _BACKGROUND_PX), -1, 128))


def correlate_images(first: Array, second: Array) -> tuple[Array, float]:
    """Find how far the content of the grey image `first` has moved in `second`.

    Returns:
        The shift (right, down) in pixels, and the margin by which its correlation exceeds that of the next
        best shift, such as by another sleeper. The margin is 0 if the images do not match.
    """
    height, width = first.shape
    spectra = [
        cv2.dft(cv2.copyMakeBorder(_extract_texture(image), 0, height, 0, width, cv2.BORDER_CONSTANT))
        for image in (second, first)
    ]
    products = np.fft.fftshift(cv2.idft(cv2.mulSpectrums(*spectra, 0, conjB=True), flags=cv2.DFT_SCALE))
    down, right = np.abs(np.arange(-height, height))[:, None], np.abs(np.arange(-width, width))
    overlap_px = (height - down) * (width - right)
    is_candidate = overlap_px > _MIN_OVERLAP * first.size
    is_candidate &= (down < _MAX_DRIFT * height) | (right < _MAX_DRIFT * width)
    is_candidate &= np.maximum(down, right) > _PEAK_RADIUS_PX  # dirt and vehicle parts do not move
    correlation = np.where(is_candidate, products / np.maximum(overlap_px, 1), 0)
    _, peak, _, location = cv2.minMaxLoc(correlation)
    second_peak = cv2.circle(correlation, location, _PEAK_RADIUS_PX, 0, cv2.FILLED).max()
    margin = float(peak - second_peak) if peak > _MIN_CORRELATION else 0.0
    return np.subtract(location, (width, height)), margin


def _extract_texture(image: Array) -> Array:
    """Keep the fine detail at even contrast, without the straight edges of rails and sleepers."""
    pixels = image.astype(np.float32)
    detail = cv2.GaussianBlur(pixels, (0, 0), 0.7) - cv2.GaussianBlur(pixels, (0, 0), 2.5)
    detail -= detail.mean(axis=0)
    detail -= detail.mean(axis=1, keepdims=True)
    detail /= np.sqrt(cv2.blur(detail * detail, (11, 11)) + _NOISE_LEVEL**2)
    return np.asarray(detail / max(detail.std(), 1e-3), np.float32)
