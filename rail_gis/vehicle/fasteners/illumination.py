"""Illumination equalization, so that a fastener in shadow resembles one in the light."""

import cv2
import numpy as np

from rail_gis.array_types import Array

_CELL_PX = 8  # about a stone
_KERNEL_CELLS = (19, 19)  # about a sleeper spacing, so that sleepers and ballast keep their contrast
_TARGET_LEVEL, _MAX_SHADOW_LEVEL, _MAX_GAIN = 110, 55, 6
_GAIN_STEPS = 32


def equalize_illumination(pixels: Array, *, otsu: bool = True) -> Array:
    """Brighten the shadows of a frame.

    Args:
        pixels: (H, W, 3) BGR bytes.
        otsu: Whether to average brightness separately in shadow and light, split by Otsu's threshold.
            Without it, a hard shadow keeps a dark border as wide as the averaging kernel.

    Returns:
        The equalized image, or `pixels` itself if it has no shadow.
    """
    size = pixels.shape[1::-1]
    cells = np.maximum(np.floor_divide(size, _CELL_PX), 1)
    samples = cv2.cvtColor(cv2.resize(pixels, (2 * cells).tolist()), cv2.COLOR_BGR2GRAY)
    grey = cv2.resize(samples, cells.tolist(), interpolation=cv2.INTER_AREA)
    # A shadow divides brightness by a factor, so the two classes have similar variance on a log scale.
    log_levels = cv2.convertScaleAbs(np.log1p(cv2.medianBlur(grey, 7), dtype=np.float32), alpha=45)
    bright_mask = cv2.threshold(log_levels, 0, 1, cv2.THRESH_OTSU)[1]
    if bright_mask.all() or grey[bright_mask == 0].mean() >= _MAX_SHADOW_LEVEL:
        return pixels
    masks = np.array([bright_mask, 1 - bright_mask] if otsu else [np.ones_like(bright_mask)], np.float32)
    level = sum(
        mask * _compute_local_mean(grey * mask) / (_compute_local_mean(mask) + 1e-6) for mask in masks
    )
    gain = cv2.convertScaleAbs(np.clip(_TARGET_LEVEL / (level + 1), 1, _MAX_GAIN), alpha=_GAIN_STEPS)
    return np.asarray(cv2.multiply(pixels, cv2.merge([cv2.resize(gain, size)] * 3), scale=1 / _GAIN_STEPS))


def _compute_local_mean(cells: Array) -> Array:
    return np.asarray(cv2.blur(cells, _KERNEL_CELLS))
