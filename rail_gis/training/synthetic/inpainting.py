"""Inpainting of real fasteners, to synthesize missing clips."""

import cv2
import numpy as np

from rail_gis.array_types import Array

_MARGIN_PX = 6


def inpaint_clip(pixels: Array, xyxy: Array) -> None:
    """Smooth the clip's wire into the plate below it, and leave the screw in the middle."""
    patch = _slice_box(pixels, xyxy)
    height, width = patch.shape[:2]
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    plate = cv2.medianBlur(np.ascontiguousarray(patch), min(width, height) // 2 | 1)
    outside_screw = np.hypot(x / 0.5, y / 0.3) > 1
    patch[outside_screw] = plate[outside_screw]


def inpaint_fastener(pixels: Array, xyxy: Array) -> None:
    """Fill the whole box in from its surroundings."""
    grown = xyxy + np.array([-1, -1, 1, 1]) * _MARGIN_PX
    patch = _slice_box(pixels, grown)
    mask = np.zeros(patch.shape[:2], np.uint8)
    _slice_box(mask, xyxy - np.tile(np.round(grown[:2]).clip(0), 2))[:] = 1
    patch[:] = cv2.inpaint(np.ascontiguousarray(patch), mask, 3, cv2.INPAINT_TELEA)


def _slice_box(pixels: Array, xyxy: Array) -> Array:
    left, top, right, bottom = np.round(xyxy).astype(int).clip(0)
    return pixels[top:bottom, left:right]
