"""Geometric and photometric augmentations."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.textures import add_sensor_noise, choose_item, generate_noise
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.vision.detections import compute_areas
from rail_gis.vision.images import resize_image


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw a value between `low` and `high` whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def crop_randomly(rng: Generator, photo: Array, size_px: int, scale_factor: float) -> Array:
    """Return a random square of `photo`, scaled by at least `scale_factor` to `size_px`, maybe mirrored."""
    side_px = min(round(size_px / scale_factor), *photo.shape[:2])
    top, left = rng.integers(np.array(photo.shape[:2]) - side_px + 1)
    square = resize_image(photo[top : top + side_px, left : left + side_px], size_px, size_px)
    return np.ascontiguousarray(square[:, :: choose_item(rng, [-1, 1])])


def scale_sample(sample: Sample, scale: float | Array) -> Sample:
    """Resize pixels, boxes and mask by `scale`: one factor, or one each for x and y."""
    old_size = np.array(sample.pixels.shape[1::-1])
    size = np.maximum(np.round(old_size * scale), 1).astype(int)
    mask = None if sample.mask is None else resize_image(sample.mask, *size)
    return Sample(
        resize_image(sample.pixels, *size), sample.xyxy * np.tile(size / old_size, 2), sample.class_id, mask
    )


def transpose_sample(sample: Sample) -> Sample:
    """Swap the x and y axes."""
    mask = None if sample.mask is None else cv2.transpose(sample.mask)
    return Sample(cv2.transpose(sample.pixels), sample.xyxy[:, [1, 0, 3, 2]], sample.class_id, mask)


def paste_sample(
    rng: Generator, sample: Sample, background: Array, anchor: Array, angle_deg: float
) -> Sample:
    """Paste `sample` onto a copy of `background`, mirrored at random and with a soft edge.

    Args:
        rng: The random generator.
        sample: The photo, at its final scale.
        background: The BGR pixels that show round it.
        anchor: The (x, y) pixel of `sample` that goes to the centre of `background`.
        angle_deg: The rotation about that pixel, anticlockwise.
    """
    size, mirror = background.shape[1::-1], (choose_item(rng, [-1, 1]), 1)
    warped = crop_sample(sample, size, anchor, mirror, rotation_deg=angle_deg)
    coverage = Sample(np.full(sample.pixels.shape[:2], 255, np.uint8))
    alpha = (
        crop_sample(coverage, size, anchor, mirror, rotation_deg=angle_deg).pixels.astype(np.float32) / 255
    )
    alpha = np.clip(2 * cv2.blur(alpha, (choose_item(rng, [1, 5, 9]),) * 2) - 1, 0, 1)
    return replace(warped, pixels=cv2.blendLinear(warped.pixels, background, alpha, 1 - alpha))


def shift_hue(rng: Generator, sample: Sample) -> Sample:
    """Permute the colour channels, so that a model does not depend on one maker's glaze or paint."""
    return replace(sample, pixels=np.ascontiguousarray(sample.pixels[..., rng.permutation(3)]))


def add_haze(rng: Generator, sample: Sample) -> Sample:
    """Lower the contrast towards a light grey, as lens flare and dust do."""
    opacity, level = rng.uniform(0.15, 0.6), rng.uniform(110, 220)
    return replace(sample, pixels=cv2.convertScaleAbs(sample.pixels, alpha=1 - opacity, beta=opacity * level))


def imitate_video(rng: Generator, sample: Sample) -> Sample:
    """Reduce, smooth in patches, sharpen and compress, as a video encoder does; then enlarge again."""
    size = sample.pixels.shape[1::-1]
    small_size = np.divide(size, draw_log_uniform(rng, 1, 2.2)).astype(int)
    pixels = resize_image(sample.pixels, *small_size)
    smoothing = np.clip(rng.uniform(-0.5, 0.7) + 0.4 * generate_noise(rng, 1.5, *small_size), 0, 1)
    pixels = cv2.blendLinear(cv2.medianBlur(pixels, 3), pixels, smoothing, 1 - smoothing)
    sharpening = rng.uniform(0, 1.2)
    pixels = cv2.addWeighted(pixels, 1 + sharpening, cv2.GaussianBlur(pixels, (0, 0), 1.2), -sharpening, 0)
    return replace(sample, pixels=cv2.resize(compress_jpeg(rng, pixels), size))


def crop_sample(
    sample: Sample,
    size: tuple[int, int],
    centre: Array | tuple[float, float],
    scale: tuple[float, float] = (1, 1),
    *,
    rotation_deg: float = 0,
    min_visible: float = 0.6,
) -> Sample:
    """Crop a (width, height) window around `centre`, with an (x, y) `scale`. A negative scale mirrors.

    A box becomes `IGNORED` if less than the fraction `min_visible` of its area remains.
    """
    shrink = max(abs(scale[0]), abs(scale[1]))
    pixels = cv2.GaussianBlur(sample.pixels, (0, 0), 0.4 / shrink) if shrink < 0.7 else sample.pixels
    linear = cv2.getRotationMatrix2D((0, 0), rotation_deg, 1)[:, :2] * scale
    shift = np.array(size) / 2 - linear @ centre
    # OpenCV has pixel centres at integer coordinates; boxes have pixel corners there.
    matrix = np.column_stack([linear, shift + linear @ (0.5, 0.5) - 0.5])
    corners = sample.xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ linear.T + shift
    unclipped = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    clipped = np.clip(unclipped, 0, np.tile(size, 2))
    visible = compute_areas(clipped) / np.maximum(compute_areas(unclipped), 1e-6)
    return Sample(
        cv2.warpAffine(pixels, matrix, size),
        clipped[visible > 0],
        np.where(visible >= min_visible, sample.class_id, IGNORED)[visible > 0],
        None if sample.mask is None else cv2.warpAffine(sample.mask, matrix, size),
    )


def overlay_texture(rng: Generator, sample: Sample, photo: Array) -> Sample:
    """Add a photo's high-frequency texture to a render, so that smoothness is no cue for objects."""
    height, width = sample.pixels.shape[:2]
    top, left = rng.integers(np.array(photo.shape[:2]) - (height, width))
    real = photo[top : top + height, left : left + width]
    fine = cv2.addWeighted(real, 1, cv2.blur(real, (int(rng.choice([5, 13, 61])),) * 2), -1, 128)
    strength = rng.uniform(0.2, 0.9)
    return replace(sample, pixels=cv2.addWeighted(sample.pixels, 1, fine, strength, -128 * strength))


def simulate_upscaling(rng: Generator, sample: Sample) -> Sample:
    """Lose the finest detail, as in a small, compressed image that was enlarged."""
    size = sample.pixels.shape[1::-1]
    small = resize_image(sample.pixels, *np.divide(size, rng.uniform(1.3, 2.2)).astype(int))
    return replace(sample, pixels=cv2.resize(compress_jpeg(rng, small), size, interpolation=cv2.INTER_CUBIC))


def compress_jpeg(rng: Generator, pixels: Array, quality_range: tuple[int, int] = (30, 92)) -> Array:
    """Encode and decode at a random quality in the half-open `quality_range`."""
    encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*quality_range))])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def augment_photometry(rng: Generator, sample: Sample, *, grey: float = 0.05) -> Sample:
    """Vary exposure, colour, focus, noise and compression. `grey` is the chance of losing all colour."""
    saturation = 0.0 if rng.random() < grey else rng.uniform(0.6, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    pixels = cv2.transform(sample.pixels, mixing * rng.normal(1, 0.05 * saturation, (3, 1)))
    curve = (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.22)) * rng.uniform(190, 310) + rng.uniform(
        -12, 20
    )
    pixels = cv2.LUT(pixels, np.clip(curve, 0, 255).astype(np.uint8))
    focus = rng.random()
    if focus < 0.45:
        soft = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.0))
        pixels = soft if focus < 0.25 else cv2.addWeighted(pixels, 1.7, soft, -0.7, 0)
    pixels = add_sensor_noise(rng, pixels, rng.uniform(0, 5))
    return replace(sample, pixels=compress_jpeg(rng, pixels) if rng.random() < 0.5 else pixels)


def build_mosaic(samples: Sequence[Sample], size_px: tuple[int, int]) -> Sample:
    """Arrange equally sized samples in a grid, in row-major order."""
    height, width = samples[0].pixels.shape[:2]
    if (width, height) == size_px:
        return samples[0]
    pixels, mask = np.zeros((*size_px[::-1], 3), np.uint8), np.zeros(size_px[::-1], np.uint8)
    boxes = []
    for index, sample in enumerate(samples):
        top, left = np.multiply(divmod(index, size_px[0] // width), (height, width))
        pixels[top : top + height, left : left + width] = sample.pixels
        if sample.mask is not None:
            mask[top : top + height, left : left + width] = sample.mask
        boxes.append(sample.xyxy + np.tile([left, top], 2))
    return Sample(pixels, np.vstack(boxes), np.concatenate([sample.class_id for sample in samples]), mask)
