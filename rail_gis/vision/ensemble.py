"""Combines the predictions of several models, and of flipped copies of an image, by voting."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rail_gis.array_types import Array
from rail_gis.vision.detections import Detections, compute_iou
from rail_gis.vision.model import Model

_MATCH_IOU = 0.3


@dataclass(frozen=True)
class Ensemble:
    """A detector that combines several predictions for each image.

    Attributes:
        models: The members. Images must have the first one's scale.
        flip: Whether each model also predicts on the horizontally flipped image.
        votes: The number of predictions that must contain a box. The default is a majority.
    """

    models: Sequence[Model]
    flip: bool = False
    votes: int | None = None

    @property
    def prediction_count(self) -> int:
        return len(self.models) * (1 + self.flip)

    def _predict_all(self, pixels: Array) -> list[Detections]:
        outputs = self.models[0].card.outputs
        return [
            model.detect_objects(pixels, landmarks=True).remap_classes(model.card.outputs, outputs)
            for model in self.models
        ]

    def __call__(self, pixels: Array) -> Detections:
        predictions = self._predict_all(pixels)
        if self.flip:
            flipped = np.ascontiguousarray(pixels[:, ::-1])
            predictions += [
                detections.mirror_boxes(pixels.shape[1]) for detections in self._predict_all(flipped)
            ]
        return (
            predictions[0]
            if len(predictions) == 1
            else vote_on_boxes(predictions, self.votes or len(predictions) // 2 + 1)
        )


def vote_on_boxes(predictions: Sequence[Detections], votes: int) -> Detections:
    """Return, for each object, the area that at least `votes` of `predictions` cover, with the mean score.

    Votes are counted per object rather than per pixel, which keeps adjacent objects of one class separate.
    """
    detections = Detections.concatenate_all(predictions)
    voter = np.repeat(np.arange(len(predictions)), [len(prediction) for prediction in predictions])
    class_iou = compute_iou(detections.xyxy, detections.xyxy) * (
        detections.class_id[:, None] == detections.class_id
    )
    is_unassigned, agreed = np.ones(len(detections), bool), [detections[:0]]
    for seed in np.argsort(-detections.score):
        if not is_unassigned[seed]:
            continue
        candidates = np.flatnonzero(is_unassigned & (class_iou[seed] > _MATCH_IOU))
        candidates = candidates[np.argsort(-class_iou[seed, candidates])]
        rows = candidates[np.unique(voter[candidates], return_index=True)[1]]
        is_unassigned[rows] = False
        if len(rows) >= votes:
            group, edges = detections[rows], np.sort(detections.xyxy[rows], axis=0)
            xyxy = np.concatenate([edges[votes - 1, :2], edges[-votes, 2:]])
            means = group.score.mean(keepdims=True), group.class_probability.mean(axis=0, keepdims=True)
            agreed.append(Detections(xyxy[None], *means))
    return Detections.concatenate_all(agreed)
