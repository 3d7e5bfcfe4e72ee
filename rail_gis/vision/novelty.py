"""Out-of-distribution detection: how far an object's features are from those of the training objects."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy.spatial.distance import cdist

from rail_gis.array_types import Array
from rail_gis.errors import ModelError
from rail_gis.vision.embeddings import create_feature_engine, embed_crops
from rail_gis.vision.inference import InferenceEngine
from rail_gis.vision.model import Model

REFERENCE_SUFFIX = ".npz"
MAX_NOVELTY = 1.0
"""A group of objects whose median novelty exceeds this is unlike the training data."""

_NEIGHBOUR_COUNT = 3
_UNIT_QUANTILE = 2 / 3  # of the distances of held-out training objects
_MIN_FEATURE_STD = 1e-3


@dataclass(frozen=True)
class NoveltyReference:
    """The features of a sample of one network's training objects.

    Attributes:
        engine: The result of `create_feature_engine`.
        features: (N, features) the embedded objects.
        unit_distance: The distance that has the novelty 1.
    """

    engine: InferenceEngine
    features: Array
    unit_distance: float

    @classmethod
    def fit_crops(
        cls, model: Model, crops: Sequence[bytes], held_out_crops: Sequence[bytes]
    ) -> NoveltyReference:
        """Embed the JPEG thumbnails `crops`, and take `unit_distance` from those of other training images."""
        engine = create_feature_engine(model)
        features = embed_crops(engine, crops).astype(np.float16).astype(np.float32)
        distances = cls(engine, features, 1.0).compute_novelty(held_out_crops)
        return cls(engine, features, float(np.quantile(distances, _UNIT_QUANTILE)))

    def compute_novelty(self, crops: Sequence[bytes]) -> Array:
        """Return each JPEG thumbnail's distance to its nearest training objects, over `unit_distance`.

        One object's novelty is noisy. Compare the median of several with `MAX_NOVELTY`.
        """
        mean, scale, reference = self._standardized_features
        vectors = (embed_crops(self.engine, crops) - mean) / scale
        # Unknown shapes give strong activations, which the Euclidean distance shows. Unknown real images
        # give weak ones, which only the angle shows.
        distance = _average_nearest(cdist(vectors, reference, "sqeuclidean"))
        angle = _average_nearest(cdist(vectors, reference, "cosine"))
        return np.asarray((distance * angle) ** 0.25 / self.unit_distance)

    @cached_property
    def _standardized_features(self) -> tuple[Array, Array, Array]:
        mean, scale = self.features.mean(axis=0), self.features.std(axis=0) + _MIN_FEATURE_STD
        return mean, scale, (self.features - mean) / scale

    def save_beside(self, weights: Path) -> None:
        """Write `NAME.npz` beside the network's file `weights`."""
        np.savez_compressed(
            weights.with_suffix(REFERENCE_SUFFIX),
            features=self.features.astype(np.float16),
            unit_distance=self.unit_distance,
            weights_digest=_compute_digest(weights),
        )


def load_novelty_reference(model: Model) -> NoveltyReference | None:
    """Read the reference beside the weights of `model`. Return None if there is none for these weights.

    Raises:
        ModelError: If the file is damaged.
    """
    path = model.weights.with_suffix(REFERENCE_SUFFIX)
    if not path.exists():
        return None
    try:
        with np.load(path) as arrays:
            if arrays["weights_digest"] != _compute_digest(model.weights):
                return None
            features, unit_distance = arrays["features"].astype(np.float32), float(arrays["unit_distance"])
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise ModelError(f"{path}: the file is damaged ({error}). Copy it again.") from error
    return NoveltyReference(create_feature_engine(model), features, unit_distance)


def _average_nearest(distances: Array) -> Array:
    return np.asarray(np.sort(distances, axis=1)[:, :_NEIGHBOUR_COUNT].mean(axis=1))


def _compute_digest(weights: Path) -> str:
    return hashlib.sha256(weights.read_bytes()).hexdigest()
