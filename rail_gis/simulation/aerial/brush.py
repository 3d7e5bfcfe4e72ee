"""Leafless brush and dry grass from above, whose stems resemble the thin parts of an overhead line."""

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.textures import apply_tint, generate_noise, to_uint8

_SIZE_PX = 768
_SUBPIXEL_BITS = 4


def render_brush(rng: Generator) -> Array:
    """Return a square BGR texture of thickets, at about 2 cm a pixel."""
    level = rng.uniform(40, 120)
    grey = to_uint8(level * (1 + 0.18 * generate_noise(rng, 1.1, _SIZE_PX, _SIZE_PX)))
    for root in rng.uniform(0, _SIZE_PX, (int(rng.integers(100, 700)), 2)):
        stem_count = int(rng.integers(3, 25))
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.8, (stem_count, 1))
        heading = heading + rng.normal(0, 0.25, (stem_count, 5)).cumsum(axis=1)
        steps = np.stack([np.cos(heading), np.sin(heading)], axis=-1) * rng.uniform(2, 13)
        stems = root + rng.normal(0, 9, (stem_count, 1, 2)) + steps.cumsum(axis=1)
        points = list((stems * 2**_SUBPIXEL_BITS).astype(np.int32))
        thickness_px = 2 if rng.random() < 0.06 else 1
        brightness = level * np.exp(rng.normal(0.1, 0.3))
        cv2.polylines(grey, points, False, brightness, thickness_px, cv2.LINE_AA, _SUBPIXEL_BITS)
    shading = np.exp(0.25 * generate_noise(rng, 1.7, _SIZE_PX, _SIZE_PX))
    colour = np.array([0.88, 0.95, 1.1]) ** rng.uniform(0.2, 1.8)
    stains = generate_noise(rng, 1.5, _SIZE_PX, _SIZE_PX)[..., None] * np.array([-1, 0, 4], np.float32)
    return to_uint8(apply_tint(grey * shading, colour) + stains)
