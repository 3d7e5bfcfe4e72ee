"""Procedural textures and sensor noise."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array

_TILE_PX = 768


def choose_item[Item](rng: Generator, items: Sequence[Item]) -> Item:
    """Return one of `items`, sampled uniformly."""
    return items[int(rng.integers(len(items)))]


@lru_cache(maxsize=16)
def generate_noise_tile(slope: float, seed: int = 0) -> Array:
    """Return a seamless float32 noise tile with unit standard deviation.

    Args:
        slope: The exponent of the amplitude spectrum: 0 gives white noise, 1.5 a cloud-like texture.
        seed: Selects the tile.
    """
    white = np.random.default_rng([seed, int(slope * 100)]).standard_normal((_TILE_PX, _TILE_PX))
    frequency = np.hypot(np.fft.fftfreq(_TILE_PX)[:, None], np.fft.rfftfreq(_TILE_PX))
    frequency[0, 0] = np.inf if slope else 1
    tile = np.fft.irfft2(np.fft.rfft2(white) / np.maximum(frequency, 3 / _TILE_PX) ** slope)
    return np.asarray(tile / tile.std(), np.float32)


def crop_tile(tile: Array, left: int, top: int, width: int, height: int) -> Array:
    """Return a `width` x `height` px crop at (`left`, `top`) of the periodic extension of `tile`."""
    rows = tile.take(np.arange(top, top + height), axis=0, mode="wrap")
    start = left % tile.shape[1]
    repeats = -(-(start + width) // tile.shape[1])
    return np.ascontiguousarray(np.concatenate([rows] * repeats, axis=1)[:, start : start + width])


def generate_noise(rng: Generator, slope: float, width: int, height: int) -> Array:
    """Return a random (height, width) crop of the noise tile with spectral exponent `slope`."""
    left, top = rng.integers(_TILE_PX, size=2)
    return crop_tile(generate_noise_tile(slope), left, top, width, height)


@lru_cache(maxsize=8)
def generate_ballast_tile(seed: int) -> Array:
    """Seamless grey stones about 24 px across, with mean brightness 1."""
    rng = np.random.default_rng([seed, 7])
    tile = np.full((_TILE_PX, _TILE_PX), 15, np.uint8)
    count = 4500
    for index in range(count):
        angles = np.sort(rng.uniform(0, 2 * np.pi, 7))
        outline = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(8, 19, 2)
        centre = rng.uniform(0, _TILE_PX, 2)
        brightness = rng.uniform(70, 230) * (0.3 + 0.7 * index / count)
        facet = brightness * rng.uniform(0.6, 1.15)
        wraps = [
            [0] + [_TILE_PX] * int(coordinate < 25) + [-_TILE_PX] * int(coordinate > _TILE_PX - 25)
            for coordinate in centre
        ]
        for shift in [(x, y) for x in wraps[0] for y in wraps[1]]:
            stone = (outline + centre + shift).astype(np.int32)
            cv2.fillConvexPoly(tile, stone + 2, 20, cv2.LINE_AA)
            cv2.fillConvexPoly(tile, stone, brightness, cv2.LINE_AA)
            cv2.fillConvexPoly(tile, stone[:4], facet, cv2.LINE_AA)
    stones = tile * (1 + 0.1 * generate_noise_tile(0.5))
    return np.asarray(stones / stones.mean(), np.float32)


def apply_tint(grey: Array, colour: Array | Sequence[float]) -> Array:
    """Multiply an (H, W) image by a BGR `colour`, giving (H, W, 3)."""
    return np.asarray(cv2.merge([grey * np.float32(channel) for channel in colour]))


def get_overlapping_views(canvas: Array, patch: Array, left: int, top: int) -> tuple[Array, Array]:
    """Return array views of the overlap of `canvas` and `patch`, whose corner is at (`left`, `top`)."""
    x0, y0 = max(left, 0), max(top, 0)
    x1 = max(x0, min(left + patch.shape[1], canvas.shape[1]))
    y1 = max(y0, min(top + patch.shape[0], canvas.shape[0]))
    return canvas[y0:y1, x0:x1], patch[y0 - top : y1 - top, x0 - left : x1 - left]


def to_uint8(image: Array) -> Array:
    """Round and clip `image` to 0 to 255."""
    return np.asarray(cv2.convertScaleAbs(np.maximum(image, 0)))


def add_sensor_noise(rng: Generator, pixels: Array, sigma: float) -> Array:
    """Add white noise with a standard deviation of `sigma` grey levels to (H, W, 3) 8-bit `pixels`."""
    height, width = pixels.shape[:2]
    grain = (generate_noise(rng, 0, width * 3, height) * np.float32(sigma)).astype(np.int8)
    return np.asarray(cv2.add(pixels, grain.reshape(pixels.shape), dtype=cv2.CV_8U))
