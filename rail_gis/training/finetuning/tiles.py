"""Training windows from a user's images, which are cached on disk as tiles to bound memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from numpy.random import Generator

from rail_gis.array_types import Array
from rail_gis.simulation.textures import choose_item
from rail_gis.training.data.augmentation import augment_photometry, build_mosaic, crop_sample
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.evaluation.threshold_tuning import detect_at_model_scale
from rail_gis.training.finetuning.labelled_images import LabelledImage
from rail_gis.training.model_configs import ModelConfig
from rail_gis.vision.detections import compute_iou
from rail_gis.vision.images import read_image, resize_image
from rail_gis.vision.model import Model
from rail_gis.vision.tiling import compute_tile_starts

_TILE_PX, _OVERLAP_PX = 640, 224
_MIN_BASELINE_SCORE = 0.2
_OBJECT_RANGE_PX = (32, 220)  # other sizes are trained at another level
_RANDOM_FRACTION, _HARD_NEGATIVE_FRACTION = 0.15, 0.15  # the other windows contain a label


@dataclass(frozen=True)
class Tile:
    path: Path
    size_px: tuple[int, int]
    xyxy: Array
    class_id: Array
    false_positives: Array  # the baseline's detections that match no label
    is_unscaled: bool


def write_tiles(
    image: LabelledImage, stem: Path, config: ModelConfig, baseline: Sequence[Model]
) -> list[Tile]:
    """Tile an image as inference does, and at successive halvings if `detect` searches several sizes."""
    sample, false_positives = image.read_sample(config.is_mask), np.zeros((0, 4))
    levels = config.plain_levels if image.is_unscaled else 1
    if baseline and not config.is_mask:
        sample, false_positives = _ignore_unlabelled_classes(sample, image.labelled, levels, config, baseline)
    tiles: list[Tile] = []
    last_level = levels // 2
    for level in range(last_level + 1):
        longest_px = (sample.xyxy[:, 2:] - sample.xyxy[:, :2]).max(axis=1)
        is_out_of_range = (longest_px < _OBJECT_RANGE_PX[0]) & (level > 0) | (
            longest_px > _OBJECT_RANGE_PX[1]
        ) & (level < last_level)
        level_sample = replace(sample, class_id=np.where(is_out_of_range, IGNORED, sample.class_id))
        (tops, height), (lefts, width) = (
            compute_tile_starts(side, _TILE_PX, _OVERLAP_PX) for side in sample.pixels.shape[:2]
        )
        for corner in (np.array([left, top]) for top in tops for left in lefts):
            crop = crop_sample(
                level_sample, (width, height), corner + np.array([width, height]) / 2, min_visible=0.85
            )
            path = stem.with_name(f"{stem.name}-{len(tiles)}.jpg")
            path.write_bytes(simplejpeg.encode_jpeg(crop.pixels, 97, "BGR", "444"))
            if crop.mask is not None:
                path.with_suffix(".png").write_bytes(cv2.imencode(".png", crop.mask)[1].tobytes())
            shifted = false_positives - np.tile(corner, 2)
            inside = ((shifted >= 0) & (shifted <= (width, height) * 2)).all(axis=1)
            tiles.append(
                Tile(path, (width, height), crop.xyxy, crop.class_id, shifted[inside], image.is_unscaled)
            )
        sample, false_positives = _halve_sample(sample), false_positives / 2
    return tiles


def _ignore_unlabelled_classes(
    sample: Sample, labelled: Array, levels: int, config: ModelConfig, baseline: Sequence[Model]
) -> tuple[Sample, Array]:
    """Mark the baseline's detections of unlabelled classes as ignored. Also return its false positives."""
    detections = detect_at_model_scale(baseline, sample.pixels, config, levels, _MIN_BASELINE_SCORE)
    detections = detections[compute_iou(detections.xyxy, sample.xyxy).max(axis=1, initial=0) < 0.5]
    unlabelled = detections.xyxy[~labelled[detections.class_id]]
    class_id = np.concatenate([sample.class_id, np.full(len(unlabelled), IGNORED)])
    return Sample(sample.pixels, np.vstack([sample.xyxy, unlabelled]), class_id), detections.xyxy[
        labelled[detections.class_id]
    ]


def _halve_sample(sample: Sample) -> Sample:
    pixels = resize_image(sample.pixels, *np.maximum(np.array(sample.pixels.shape[1::-1]) // 2, 1))
    return Sample(pixels, sample.xyxy / 2, sample.class_id)


class WindowSampler:
    """Samples windows around labels (oversampling rare classes), around false positives, and at random."""

    def __init__(self, tiles: Sequence[Tile], config: ModelConfig, size_px: tuple[int, int]) -> None:
        self._tiles, self._config, self._size = tiles, config, size_px
        self._read_tile = lru_cache(200)(self._decode_tile)
        # Several small images share a window, which would otherwise be mostly padding.
        median_px = np.median([tile.size_px for tile in tiles], axis=0)
        self._cell = np.array(size_px) // np.clip(size_px / median_px + 0.25, 1, 3).astype(int)
        self._false_positives = [(tile, box) for tile in tiles for box in tile.false_positives]
        self._labels = [(tile, box) for tile in tiles for box in tile.xyxy[tile.class_id != IGNORED]]
        class_id = np.concatenate([tile.class_id[tile.class_id != IGNORED] for tile in tiles])
        self._cumulative_weights = np.cumsum(np.bincount(class_id)[class_id] ** -0.5)

    def sample_window(self, rng: Generator) -> Sample:
        return build_mosaic(
            [self._sample_cell(rng) for _ in range(np.prod(self._size // self._cell))], self._size
        )

    def _decode_tile(self, path: Path) -> tuple[Array, Array | None]:
        mask = read_image(path.with_suffix(".png"))[0][..., 0].copy() if self._config.is_mask else None
        return read_image(path)[0], mask

    def _choose_target(self, rng: Generator) -> tuple[Tile, Array]:
        chance = rng.random()
        if chance < _HARD_NEGATIVE_FRACTION and self._false_positives:
            return choose_item(rng, self._false_positives)
        if chance < 1 - _RANDOM_FRACTION and self._labels:
            return self._labels[
                int(np.searchsorted(self._cumulative_weights, rng.uniform(0, self._cumulative_weights[-1])))
            ]
        tile = choose_item(rng, self._tiles)
        return tile, np.tile(rng.uniform(0, tile.size_px), 2)

    def _sample_cell(self, rng: Generator) -> Sample:
        tile, box = self._choose_target(rng)
        pixels, mask = self._read_tile(tile.path)
        xyxy, size = tile.xyxy, np.array(tile.size_px)
        if (
            tile.is_unscaled and all(self._config.mirrors) and rng.random() < 0.5
        ):  # a hand-held camera faces any way
            pixels, size = np.ascontiguousarray(pixels.swapaxes(0, 1)), size[::-1]
            xyxy, box = xyxy[:, [1, 0, 3, 2]], box[[1, 0, 3, 2]]
        spread = 0.35 if tile.is_unscaled else 0.2
        scale = np.exp(rng.uniform(-spread, spread) + rng.uniform(-0.07, 0.07, 2))
        half_size = self._cell / scale / 2
        max_shift = np.maximum(half_size - (box[2:] - box[:2]) / 2, 0.1 * half_size)
        centre = (box[:2] + box[2:]) / 2 + rng.uniform(-max_shift, max_shift)
        centre = np.clip(
            centre, np.minimum(half_size, size - half_size) - 8, np.maximum(half_size, size - half_size) + 8
        )
        scale *= np.where(np.array(self._config.mirrors) & (rng.random(2) < 0.5), -1, 1)
        tile_sample = Sample(pixels, xyxy, tile.class_id, mask)
        crop = crop_sample(
            tile_sample,
            tuple(self._cell),
            centre,
            tuple(scale),
            rotation_deg=rng.normal(0, 0.7),
            min_visible=0.7,
        )
        return augment_photometry(rng, crop)
