"""Scoring a model on labelled images, and fitting its threshold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rail_gis.array_types import Array
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.model_configs import ModelConfig
from rail_gis.vision.detections import Detections, compute_iou
from rail_gis.vision.ensemble import Ensemble
from rail_gis.vision.images import resize_image
from rail_gis.vision.model import Model
from rail_gis.vision.prediction import detect_multiscale

BACKGROUND = "background"
THRESHOLDS = np.arange(2, 17) / 20
_MATCH_IOU = 0.5
_MASK_LEVELS = 100


@dataclass(frozen=True)
class MatchCounts:
    """A model's predictions matched to labels. The scores at any higher threshold follow from them."""

    names: list[str]
    labels: Array  # of each class: boxes, or a mask's pixels
    predictions: Array  # (N, 4): score, true class or -1 for background, predicted class, count

    @classmethod
    def concatenate_counts(cls, batches: Sequence[MatchCounts]) -> MatchCounts:
        labels = np.sum([batch.labels for batch in batches], axis=0)
        return cls(batches[0].names, labels, np.vstack([batch.predictions for batch in batches]))

    def count_by_class(self, threshold: float = 0) -> Array:
        """Return the confusion matrix, as (true class, predicted class) with background last."""
        true, predicted, count = (
            self.predictions[self.predictions[:, 0] >= threshold - 1e-6, 1:].astype(int).T
        )
        counts = np.zeros((len(self.names) + 1,) * 2, int)
        np.add.at(counts, (true, predicted), count)
        counts[:-1, -1] = self.labels - counts[:-1].sum(axis=1)
        return counts

    def build_confusion(self, threshold: float = 0) -> dict[str, dict[str, int]]:
        names, counts = [*self.names, BACKGROUND], self.count_by_class(threshold)
        rows = {
            true: {
                names[predicted]: int(row[predicted])
                for predicted in sorted(np.flatnonzero(row), key=names.__getitem__)
            }
            for true, row in zip(names, counts, strict=True)
        }
        return {true: row for true, row in sorted(rows.items()) if row}

    def compute_scores(
        self, threshold: float = 0, classes: Array | slice | int = slice(None)
    ) -> dict[str, float]:
        """Precision, recall and F1 over `classes`; a box of the wrong class counts against both."""
        counts = self.count_by_class(threshold)
        correct, true, predicted = (
            int(each[:-1][classes].sum())
            for each in (counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0))
        )
        return {
            "precision": round(correct / max(predicted, 1), 3),
            "recall": round(correct / max(true, 1), 3),
            "f1": round(2 * correct / max(true + predicted, 1), 3),
        }

    def find_best_threshold(self, default: float) -> float:
        """Return the threshold nearest to `default` whose F1 is within one box of the best."""
        f1 = np.array([self.compute_scores(threshold)["f1"] for threshold in THRESHOLDS])
        candidates = THRESHOLDS[f1 >= f1.max() - 0.003 - 0.5 / max(self.labels.sum(), 1)]
        return float(candidates[np.abs(candidates - default).argmin()])


@dataclass(frozen=True)
class _EnsembleModel(Model):
    """Adapts an ensemble to the `Model` interface."""

    ensemble: Ensemble = field(kw_only=True)

    def detect_objects(
        self, pixels: Array, threshold: float | None = None, *, landmarks: bool = False
    ) -> Detections:
        return self.ensemble(pixels)


def detect_at_model_scale(
    models: Sequence[Model],
    pixels: Array,
    config: ModelConfig,
    levels: int = 1,
    threshold: float | None = None,
) -> Detections:
    """Detect as a survey does, in an image at `config`'s scale. Class indices refer to `config.outputs`."""
    if threshold:
        models = [
            replace(model, card=model.card.model_copy(update={"threshold": threshold})) for model in models
        ]
    first, scaled = models[0], rescale_for_model(models[0], pixels, config)
    detections = detect_multiscale(
        _EnsembleModel(first.card, first.weights, first.key, first.engine, ensemble=Ensemble(models)),
        scaled,
        levels,
    )
    detections = detections.remap_classes(first.card.outputs, config.outputs)
    return detections.transform_boxes(np.divide(pixels.shape[1::-1], scaled.shape[1::-1]))


def rescale_for_model(model: Model, pixels: Array, config: ModelConfig) -> Array:
    scale_factor = config.source.metres_per_px / model.card.metres_per_px
    return resize_image(
        pixels, *np.maximum(np.round(np.multiply(pixels.shape[1::-1], scale_factor)), 1).astype(int)
    )


def count_matches(
    models: Sequence[Model],
    sample: Sample,
    config: ModelConfig,
    threshold: float | None = None,
    levels: int = 1,
    labelled: Array | None = None,
) -> MatchCounts:
    """Match one image's predictions to its labels. Only `labelled` classes can have false positives."""
    if config.is_mask:
        probability = models[0].segment_image(rescale_for_model(models[0], sample.pixels, config))
        probability = resize_image(probability, *sample.pixels.shape[1::-1])
        return _count_mask_matches(probability, sample, config.outputs, threshold or models[0].card.threshold)
    detections = detect_at_model_scale(models, sample.pixels, config, levels, threshold)
    return _count_box_matches(detections, sample, config.outputs, labelled)


def _count_box_matches(
    detections: Detections, sample: Sample, names: list[str], labelled: Array | None = None
) -> MatchCounts:
    """Match boxes one to one regardless of class, in order of descending score."""
    detections = detections[np.argsort(-detections.score)]
    ignored = sample.class_id == IGNORED
    unmatched, predictions = ~ignored, []
    for overlap, score, predicted in zip(
        compute_iou(detections.xyxy, sample.xyxy), detections.score, detections.class_id, strict=True
    ):
        if (overlap[unmatched] >= _MATCH_IOU).any():
            match = int(np.argmax(overlap * unmatched))
            unmatched[match] = False
            predictions.append((score, sample.class_id[match], predicted, 1))
        elif not (overlap[ignored] > 0.2).any() and (labelled is None or labelled[predicted]):
            predictions.append((score, -1, predicted, 1))
    return MatchCounts(
        names, np.bincount(sample.class_id[~ignored], minlength=len(names)), np.reshape(predictions, (-1, 4))
    )


def _count_mask_matches(
    probability: Array, sample: Sample, names: list[str], threshold: float
) -> MatchCounts:
    true, predicted = np.asarray(sample.mask) > 127, probability >= threshold
    cells = np.floor(probability[predicted] * _MASK_LEVELS).astype(int) * 2 + true[predicted]
    cell, count = np.unique(cells, return_counts=True)
    predictions = np.column_stack([cell // 2 / _MASK_LEVELS, cell % 2 - 1, np.zeros(len(cell)), count])
    return MatchCounts(names, np.array([true.sum()]), predictions)


def compute_confusion(model: Model, samples: Iterable[Sample]) -> dict[str, dict[str, int]]:
    """Count true class -> predicted class, in images that need no tiling."""
    names = model.card.outputs
    return MatchCounts.concatenate_counts(
        [
            _count_box_matches(model.detect_objects(sample.pixels, landmarks=True), sample, names)
            for sample in samples
        ]
    ).build_confusion()
