"""Feature vectors of thumbnails, from the inner layers of a detection network."""

from collections.abc import Sequence

import cv2
import numpy as np
import simplejpeg

from rail_gis.array_types import Array
from rail_gis.vision.images import resize_image
from rail_gis.vision.inference import InferenceEngine
from rail_gis.vision.model import Model

_INPUT_PX = 64
_MEAN_LEVEL, _LEVEL_STD, _MIN_LEVEL_STD = 115, 45, 8
_FLIP_AXES = [(), (0,), (1,), (0, 1)]


def create_feature_engine(model: Model) -> InferenceEngine:
    """Create the engine for `embed_crops`. `model` must be a centre-point network."""
    return InferenceEngine(model.weights, returns_features=True)


def embed_crops(engine: InferenceEngine, crops: Sequence[bytes], *, flip: bool = False) -> Array:
    """Compute one feature vector for each thumbnail.

    Args:
        engine: The result of `create_feature_engine`.
        crops: One or more JPEG images from `encode_crop`.
        flip: Whether to average over the four flips of each image.

    Returns:
        (N, features) the mean activations in the central half of each image.
    """
    vectors = []
    for crop in crops:
        pixels = _normalize_contrast(resize_image(simplejpeg.decode_jpeg(crop, "BGR"), _INPUT_PX, _INPUT_PX))
        views = [np.ascontiguousarray(np.flip(pixels, axes)) for axes in _FLIP_AXES[: 4 if flip else 1]]
        vectors.append(np.mean([np.hstack(list(map(_pool_centre, engine(view)))) for view in views], axis=0))
    return np.array(vectors)


def _normalize_contrast(pixels: Array) -> Array:
    gain = _LEVEL_STD / max(float(pixels.std()), _MIN_LEVEL_STD)
    return np.asarray(cv2.addWeighted(pixels, gain, pixels, 0, _MEAN_LEVEL - gain * float(pixels.mean())))


def _pool_centre(maps: Array) -> Array:
    size = maps.shape[1]
    centre = slice(size // 4, size - size // 4)
    return np.asarray(maps[:, centre, centre].mean(axis=(1, 2)))
