"""Detection scores per class, through pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rail_gis.array_types import Array
from rail_gis.vision.datasets.coco_boxes import CocoImage
from rail_gis.vision.detections import Detections
from rail_gis.vision.prediction import build_coco_document, to_coco_annotation, to_coco_annotations


@dataclass(frozen=True)
class Score:
    """The scores of one class, at an IoU of 0.5.

    Attributes:
        labels: The number of ground-truth boxes.
        ap50: The average precision.
        precision: The fraction of the detections that match a label.
        recall: The fraction of the labels that are matched.
        f1: The harmonic mean of precision and recall.
    """

    labels: int
    ap50: float
    precision: float
    recall: float
    f1: float


def compute_scores(
    labelled: Sequence[CocoImage],
    detections: Sequence[Detections],
    classes: list[str],
    threshold: float = 0,
    iou: float = 0.5,
) -> dict[str, Score]:
    """Score each class that has labels, and `all` if there are several.

    AP uses every detection. Precision, recall and F1 use those that score at least `threshold`.
    """
    evaluator = _run_coco_eval(labelled, detections, classes, iou)
    counts = np.zeros((len(classes), 3))  # labels, detections, true positives
    for image in filter(None, evaluator.evalImgs):
        counted = ~image["dtIgnore"][0].astype(bool) & (np.array(image["dtScores"]) >= threshold)
        true_positives = counted & (image["dtMatches"][0] > 0)
        counts[image["category_id"] - 1] += (
            np.sum(image["gtIgnore"] == 0),
            counted.sum(),
            true_positives.sum(),
        )
    ap = evaluator.eval["precision"][0, :, :, 0, 0].mean(axis=0)
    rows = np.flatnonzero(counts[:, 0])
    result = {classes[row]: _build_score(counts[row], ap[row]) for row in rows}
    return (
        result | {"all": _build_score(counts[rows].sum(axis=0), ap[rows].mean())} if len(rows) > 1 else result
    )


def compute_precision_curves(
    labelled: Sequence[CocoImage], detections: Sequence[Detections], classes: list[str]
) -> Array:
    """Return each class's precision at 101 recalls from 0 to 1."""
    return np.asarray(_run_coco_eval(labelled, detections, classes, 0.5).eval["precision"][0, :, :, 0, 0].T)


def _run_coco_eval(
    labelled: Sequence[CocoImage], detections: Sequence[Detections], classes: list[str], iou: float
) -> Any:
    ground_truth = [
        to_coco_annotation(xyxy, class_id, image_id=image, iscrowd=int(is_crowd))
        for image, labels in enumerate(labelled)
        for xyxy, class_id, is_crowd in zip(
            labels.detections.xyxy, labels.detections.class_id, labels.is_crowd, strict=True
        )
    ]
    boxes = [
        {**box, "image_id": image}
        for image, predicted in enumerate(detections)
        for box in to_coco_annotations(predicted)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = COCOeval(
            _build_coco_index(ground_truth, len(labelled), classes),
            _build_coco_index(boxes, len(labelled), classes),
            "bbox",
        )
        evaluator.params.iouThrs, evaluator.params.maxDets = np.array([iou]), [1000]
        evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, 1e12]], ["all"]
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator


def _build_coco_index(annotations: list[dict[str, Any]], images: int, classes: list[str]) -> Any:
    index = COCO()
    index.dataset = build_coco_document([{"id": image} for image in range(images)], classes, annotations)
    index.createIndex()
    return index


def _build_score(counts: Any, ap: float) -> Score:
    labels, boxes, true_positives = counts
    metrics = (
        ap,
        true_positives / max(boxes, 1),
        true_positives / labels,
        2 * true_positives / (labels + boxes),
    )
    return Score(int(labels), *(round(float(metric), 4) for metric in metrics))
