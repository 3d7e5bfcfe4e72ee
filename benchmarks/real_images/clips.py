"""Missing clips in hand-held photos."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.real_images.error_sheets import Error, write_error_sheets
from benchmarks.real_images.task import match_pairs
from rail_gis.simulation.vehicle.fastener_renderer import CONDITIONS
from rail_gis.vision.datasets.yolo import read_yolo_labels
from rail_gis.vision.images import read_image

SET_CLASSES = ("normal", "missing_clip", "unclear")
# About 75 mm. Boxes are matched by their centres, since those on bare shoulders are drawn smaller.
MATCH_RADIUS_PX = 25


def score_missing_clips(task):
    """Return the recall of missing clips, and the fraction of normal clips classified as faulty.

    With `task.day_models`, each day is scored by its own weights, and a day without weights is left out.
    """
    image_directory = task.set_directory / "images"
    if task.day_models:
        detections = {}
        for models in sorted(path.parent for path in task.day_models.glob("*/fasteners.onnx")):
            by_path = replace(task, models=models).detect_objects("fasteners", image_directory)
            detections |= {
                path: image_detections
                for path, image_detections in by_path.items()
                if models.name in path.name
            }
    else:
        detections = task.detect_objects("fasteners", image_directory)
    counts, errors = Counter(), []
    for path, image_detections in detections.items():
        for expected, actual, xyxy, _ in pair_fasteners(task.set_directory, path, image_detections):
            counts[expected, actual] += 1
            if expected not in (actual, "unclear"):
                errors.append(Error(path, xyxy, f"{expected} > {actual}"))
    write_error_sheets(sorted(errors, key=lambda error: error.caption), task.output_directory)
    missing_count, normal_count = (
        sum(count for (expected, _), count in counts.items() if expected == name)
        for name in SET_CLASSES[1::-1]
    )
    return {
        "missing clips": missing_count,
        "missing clips found": counts["missing_clip", "missing_clip"] / missing_count,
        "sound clips": normal_count,
        "sound clips called faulty": sum(counts["normal", fault] for fault in CONDITIONS[1:]) / normal_count,
        "sound clips not detected": counts["normal", "none"] / normal_count,
        "faults without a labelled fastener": sum(counts["none", fault] for fault in CONDITIONS[1:]),
    }


def pair_fasteners(set_directory, path, detections):
    """Yield the expected class, detected class, box and score of each detection and each undetected label."""
    class_id, xyxy = read_yolo_labels(
        set_directory / "labels" / f"{path.stem}.txt", read_image(path, 1 / 8)[1]
    )
    rows, columns = match_pairs(
        cdist(xyxy.reshape(-1, 2, 2).mean(axis=1), detections.centre), MATCH_RADIUS_PX
    )
    expected = {column: SET_CLASSES[class_id[row]] for row, column in zip(rows, columns, strict=True)}
    for column, box in enumerate(detections.xyxy):
        actual = CONDITIONS[detections.class_id[column]]
        yield expected.get(column, "none"), actual, box, detections.score[column]
    for row in np.setdiff1d(np.arange(len(xyxy)), rows):
        yield SET_CLASSES[class_id[row]], "none", xyxy[row], 0.0
