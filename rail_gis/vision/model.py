"""Loads a trained network with its model card, and decodes its outputs."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pydantic import ValidationError

from rail_gis.array_types import Array
from rail_gis.errors import ModelError
from rail_gis.resources import PACKAGE_DIRECTORY
from rail_gis.vision.detections import Detections, suppress_overlaps
from rail_gis.vision.inference import InferenceEngine
from rail_gis.vision.model_card import ModelCard
from rail_gis.vision.ultralytics_adapter import convert_checkpoint, detect_with_ultralytics

MODEL_NAMES = ("tracks", "structures", "components", "fasteners", "marks")
BUNDLED_MODELS = PACKAGE_DIRECTORY / "models"
SIZE_STEP_PX = 32
_MAX_IOU = 0.55


@dataclass(frozen=True)
class Model:
    """Takes BGR images of any size, at the model card's scale. It is picklable and thread-safe."""

    card: ModelCard
    weights: Path
    key: str  # a hash of the weights and the model card
    engine: InferenceEngine

    def detect_objects(
        self, pixels: Array, threshold: float | None = None, *, landmarks: bool = False
    ) -> Detections:
        """Detect objects in one image.

        Args:
            pixels: An (H, W, 3) BGR image.
            threshold: The minimum score. The default is the model card's.
            landmarks: Whether to include the card's `landmarks` after its `classes`.

        Returns:
            Boxes in the pixel coordinates of `pixels`, clipped to the image.
        """
        threshold = threshold or self.card.threshold
        if self.card.network == "rail-gis":
            padded = pad_to_step(pixels)
            maps = self.engine(padded)[0]
            detections = decode_boxes(
                maps, padded.shape[0] // maps.shape[1], threshold, self.card.side_by_side
            )
        else:
            detections = detect_with_ultralytics(self.engine, self.card, pixels, threshold)
        if self.card.landmarks and not landmarks:
            detections = detections.remap_classes(self.card.outputs, self.card.classes)
        limit = np.array(pixels.shape[1::-1], np.float32)
        detections = detections[(detections.centre < limit).all(axis=1)]
        return Detections(
            np.clip(detections.xyxy, 0, np.tile(limit, 2)), detections.score, detections.class_probability
        )

    def segment_image(self, pixels: Array) -> Array:
        """Return the (H, W) probability of the model's single class for the (H, W, 3) BGR image `pixels`."""
        padded = pad_to_step(pixels)
        logits = cv2.resize(self.engine(padded)[0][0], padded.shape[1::-1])
        return _apply_sigmoid(logits[: pixels.shape[0], : pixels.shape[1]])


def load_model(name: str, directory: Path | None = None) -> Model:
    """Load a model's weights and card.

    Args:
        name: The stem of the model's files, such as one of `MODEL_NAMES`.
        directory: A directory of models that take precedence over the bundled ones.

    Raises:
        ModelError: If `directory` holds no model, `name` is unknown, or the model card is missing or invalid.
    """
    if directory is not None and not _find_weights(directory, "*"):
        raise ModelError(f"{directory}: it holds no .onnx or .pt model. Give the directory that does.")
    candidates = [
        *(_find_weights(directory, name) if directory else []),
        *_find_weights(BUNDLED_MODELS, name),
    ]
    if not candidates:
        raise ModelError(f"There is no model named {name!r}. Choose one of: {', '.join(MODEL_NAMES)}.")
    weights = candidates[0]
    card_path = weights.with_suffix(".json")
    try:
        text = card_path.read_text(encoding="utf-8-sig")
        card = ModelCard.model_validate_json(text)
    except (OSError, UnicodeError, ValidationError) as error:
        raise ModelError(f"{card_path}: the model card is missing or invalid: {error}") from error
    key = hashlib.sha256(weights.read_bytes() + text.encode()).hexdigest()[:16]
    runnable = convert_checkpoint(weights, card) if weights.suffix == ".pt" else weights
    return Model(card, weights, key, InferenceEngine(runnable, takes_unit_rgb=card.network != "rail-gis"))


def _find_weights(directory: Path, pattern: str) -> list[Path]:
    # An interrupted promotion leaves the complete model in this staging directory.
    staging_directory = Path(directory) / f".{pattern.partition('.')[0]}.adopting"
    directory = staging_directory if staging_directory.is_dir() else directory
    return [path for suffix in ("onnx", "pt") for path in sorted(Path(directory).glob(f"{pattern}.{suffix}"))]


def load_ensemble(name: str, directory: Path | None = None) -> list[Model]:
    """Load `name` as `load_model` does, and the further members in `directory`, such as `name.2.onnx`."""
    extra = sorted({path.stem for path in _find_weights(directory, f"{name}.*")}) if directory else []
    return [load_model(member, directory) for member in (name, *extra)]


def pad_to_step(pixels: Array) -> Array:
    """Pad `pixels` on the right and at the bottom to a multiple of `SIZE_STEP_PX`."""
    below, right = (-side % SIZE_STEP_PX for side in pixels.shape[:2])
    if below == right == 0:
        return pixels
    return np.asarray(cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT))


def decode_boxes(maps: Array, stride: int, threshold: float, side_by_side: bool = False) -> Detections:
    """Decode a centre-point network's output maps into boxes.

    Args:
        maps: (5 + classes, rows, columns). The channels are the centre's logit; the inverse hyperbolic sine
            of the distances in cells to the left, top, right and bottom edge; and the class logits.
        stride: Pixels per cell.
        threshold: The minimum score.
        side_by_side: Whether horizontally adjacent cells may both be peaks.
    """
    centres = maps[0]
    local_maxima = cv2.dilate(centres, np.ones((3, 1 if side_by_side else 3), np.uint8))
    peaks = (centres > np.log(threshold / (1 - threshold))) & (centres >= local_maxima)
    rows, columns = np.nonzero(peaks)
    if not len(rows):
        return Detections.create_empty(len(maps) - 5)
    cells = maps[:, rows, columns].T
    cell_centres = np.column_stack([columns, rows]).astype(np.float32) + 0.5
    edge_distances = np.sinh(cells[:, 1:5])
    xyxy = np.hstack([cell_centres - edge_distances[:, :2], cell_centres + edge_distances[:, 2:]]) * stride
    odds = np.exp(cells[:, 5:] - cells[:, 5:].max(axis=1, keepdims=True))
    detections = Detections(xyxy, _apply_sigmoid(cells[:, 0]), odds / odds.sum(axis=1, keepdims=True))
    return suppress_overlaps(detections[(detections.size > 0).all(axis=1)], _MAX_IOU)


def _apply_sigmoid(logits: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
