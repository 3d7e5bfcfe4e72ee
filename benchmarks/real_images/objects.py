"""Insulators and poles in photos of unknown scale."""

from pathlib import Path

import numpy as np

import rail_gis
from benchmarks.real_images.error_sheets import Error, write_error_sheets
from benchmarks.real_images.task import match_pairs
from rail_gis.vision.datasets.coco_boxes import read_coco
from rail_gis.vision.datasets.yolo import read_yolo_labels
from rail_gis.vision.detections import compute_areas, compute_intersections, compute_iou
from rail_gis.vision.images import read_image

GROUND_VIEW_LABELS = Path(__file__).parents[1] / "data" / "catenary_ground_views.json"
MIN_IOU = 0.5


def score_insulators(task):
    """Score `components` on the set's `val` split."""
    images, labels = task.set_directory / "images" / "val", task.set_directory / "labels" / "val"
    errors = []
    for path, detections in task.detect_objects("components", images).items():
        expected = read_yolo_labels(labels / f"{path.stem}.txt", read_image(path, 1 / 8)[1])[1]
        errors += _list_errors(path, detections[detections.class_id == 0], expected, np.zeros((0, 4)))
    write_error_sheets(errors, task.output_directory)
    return _evaluate_class(task, "components", "insulator", images, labels)


def score_ground_views(task):
    """Score the poles of `structures` against the model-labelled boxes."""
    labels, errors = read_coco(GROUND_VIEW_LABELS, ["pole"]), []
    for path, detections in task.detect_objects("structures", task.set_directory).items():
        boxes, is_crowd = labels[path.name].detections.xyxy, labels[path.name].is_crowd
        errors += _list_errors(path, detections[detections.class_id == 0], boxes[~is_crowd], boxes[is_crowd])
    write_error_sheets(errors, task.output_directory)
    return _evaluate_class(task, "structures", "pole", task.set_directory, GROUND_VIEW_LABELS)


def _evaluate_class(task, model_name, class_name, images, labels):
    evaluation = rail_gis.evaluate_model(model_name, images, labels, models=task.models)
    score = evaluation.methods[0].classes[class_name]
    return {"labels": score.labels, "AP50": score.ap50, "recall": score.recall, "precision": score.precision}


def _list_errors(path, detections, expected_xyxy, ignored_xyxy):
    rows, columns = match_pairs(1 - compute_iou(expected_xyxy, detections.xyxy), 1 - MIN_IOU)
    is_false = ~(
        compute_intersections(detections.xyxy, ignored_xyxy)
        >= MIN_IOU * compute_areas(detections.xyxy)[:, None]
    ).any(axis=1)
    is_false[columns] = False
    false = zip(detections.xyxy[is_false], detections.score[is_false], strict=True)
    return [
        *(Error(path, xyxy, "missed") for xyxy in np.delete(expected_xyxy, rows, axis=0)),
        *(Error(path, xyxy, f"false {score:.2f}") for xyxy, score in false),
    ]
