import json
import sys

import cv2
import numpy as np
import pytest

import rail_gis
from rail_gis.errors import InputError
from rail_gis.training.data.sample import IGNORED
from rail_gis.training.model_configs import MODEL_CONFIGS
from rail_gis.vision.prediction import build_coco_document, to_coco_annotation

CONFIG = MODEL_CONFIGS["fasteners"]


@pytest.fixture(scope="module")
def sample():
    return CONFIG.source().sample_held_out(np.random.default_rng([2, 0]))


@pytest.fixture
def images(tmp_path, sample, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)  # `evaluate` must not need the `train` extra
    (tmp_path / "images").mkdir()
    cv2.imwrite(tmp_path / "images/a.png", sample.pixels)
    return tmp_path / "images"


def write_labels(directory, sample, label_format):
    is_labelled, size = sample.class_id != IGNORED, sample.pixels.shape[1::-1]
    class_ids, boxes = sample.class_id[is_labelled], sample.xyxy[is_labelled]
    polygons = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]]
    if label_format.startswith("yolo"):
        corners = boxes.reshape(-1, 2, 2) / size
        rows = np.hstack([corners.mean(axis=1), np.ptp(corners, axis=1)])
        rows = polygons / np.tile(size, 4) if label_format == "yolo-polygons" else rows
        np.savetxt(directory / "a.txt", np.column_stack([class_ids, rows]), "%g")
        return directory
    annotations = [to_coco_annotation(*pair, image_id=1.0) for pair in zip(boxes, class_ids, strict=True)]
    for annotation, polygon in zip(annotations, polygons.tolist(), strict=True):
        is_polygon = label_format == "coco-polygons"
        annotation |= {"bbox": None, "segmentation": [polygon]} if is_polygon else {"segmentation": {}}
    document = build_coco_document([{"id": "1", "file_name": "a.png"}], CONFIG.outputs, annotations)
    (directory / "labels.json").write_text(json.dumps(document))
    return directory / "labels.json"


@pytest.mark.parametrize("label_format", ["yolo", "yolo-polygons", "coco", "coco-polygons"])
def test_evaluate_model_scores_every_label_format(tmp_path, images, sample, label_format):
    result = rail_gis.evaluate_model("fasteners", images, write_labels(tmp_path, sample, label_format))
    score = result.methods[0].classes["normal"]
    assert (result.images, score.labels) == (1, (sample.class_id == 0).sum())
    assert min(score.recall, score.ap50) > 0.7


@pytest.mark.parametrize(
    ("model", "file_name", "line", "message"),
    [
        ("fasteners", "a.txt", "4 0.5 0.5 0.1 0.1", "a.txt, line 1: there is no class 4"),
        ("fasteners", "a.txt", "0 50 50 10 10", "not pixels"),
        ("fasteners", "b.txt", "0 0.5 0.5 0.1 0.1", "no labels for these images"),
        ("tracks", "a.txt", "0 0.5 0.5 0.1 0.1", "gives a mask"),
    ],
)
def test_evaluate_model_raises_when_input_invalid(tmp_path, images, model, file_name, line, message):
    (tmp_path / file_name).write_text(line)
    with pytest.raises(InputError, match=message):
        rail_gis.evaluate_model(model, images, tmp_path)
