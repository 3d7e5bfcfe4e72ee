import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from rail_gis import RailGisError
from rail_gis.errors import ModelError
from rail_gis.vision.detections import compute_iou
from rail_gis.vision.model import load_model
from rail_gis.vision.model_card import ModelCard
from rail_gis.vision.ultralytics_adapter import detect_with_ultralytics

# Saves a random network whose output depends on its input, and Ultralytics' own prediction with it.
CREATE_CHECKPOINT_SCRIPT = """
import json, sys, numpy as np, torch, ultralytics
from ultralytics.nn.tasks import DetectionModel, RTDETRDetectionModel
kind, directory = sys.argv[1:]
torch.manual_seed(0)
designs = {"yolo": (DetectionModel, "yolo11n.yaml"), "rtdetr": (RTDETRDetectionModel, "rtdetr-l.yaml")}
network = designs[kind][0](designs[kind][1], nc=2)
pixels = np.load(f"{directory}/pixels.npy")
for module in network.modules():
    if isinstance(module, torch.nn.BatchNorm2d):
        module.momentum = 1.0
with torch.no_grad():
    network.train().predict(torch.from_numpy(pixels[..., ::-1] / 255).float().permute(2, 0, 1)[None])
torch.save({"model": network.eval(), "train_args": {}}, f"{directory}/components.pt")
model = (ultralytics.YOLO if kind == "yolo" else ultralytics.RTDETR)(f"{directory}/components.pt")
best = model.predict(pixels, imgsz=160, conf=1e-6)[0].boxes
open(f"{directory}/expected.txt", "w").write(json.dumps(best.data[0].tolist()))
"""


def write_card(directory, network):
    card = {"name": "components", "classes": ["insulator", "bird"], "network": network}
    (directory / "components.json").write_text(json.dumps(card | {"metres_per_px": 0.02, "tile_px": 160}))


@pytest.mark.parametrize("network", ["yolo", "rtdetr"])
def test_adapter_matches_ultralytics_prediction(tmp_path, network):
    pixels = np.random.default_rng(0).integers(0, 255, (10, 10, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    np.save(tmp_path / "pixels.npy", pixels)
    quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", CREATE_CHECKPOINT_SCRIPT, network, tmp_path],
        env=os.environ | quiet,
        check=True,
    )
    *xyxy, score, class_id = json.loads((tmp_path / "expected.txt").read_text())
    write_card(tmp_path, network)

    from_checkpoint = load_model("components", tmp_path).detect_objects(pixels, 0.9 * score)
    overlaps = compute_iou(from_checkpoint.xyxy, np.clip([xyxy], 0, 160))[
        :, 0
    ]  # the best scores may be equal
    assert overlaps.max() > 0.98
    assert (from_checkpoint.score[overlaps.argmax()], from_checkpoint.class_id[overlaps.argmax()]) == (
        pytest.approx(score, rel=0.02),
        class_id,
    )

    next(tmp_path.glob(".components.*.onnx")).rename(tmp_path / "components.onnx")
    (tmp_path / "components.pt").unlink()
    assert load_model("components", tmp_path).detect_objects(pixels, 0.9 * score).xyxy == pytest.approx(
        from_checkpoint.xyxy
    )


def test_load_model_does_not_execute_checkpoint_code(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": DirectoryCreator()}, tmp_path / "components.pt")
    write_card(tmp_path, "yolo")
    with pytest.raises(RailGisError, match="not a plain Ultralytics"):
        load_model("components", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_adapter_decodes_end_to_end_head():
    output = np.zeros((300, 6), np.float32)
    output[:2] = [[10, 20, 50, 40, 0.9, 1], [80, 90, 100, 150, 0.6, 0]]
    card = ModelCard(
        name="components", classes=["insulator", "bird"], network="yolo", metres_per_px=1, tile_px=160
    )
    pixels = np.zeros((160, 160, 3), np.uint8)
    detections = detect_with_ultralytics(lambda _: [output], card, pixels, 0.25)
    assert (detections.xyxy.tolist(), detections.class_id.tolist()) == (output[:2, :4].tolist(), [1, 0])
    output[0, 5] = 2
    with pytest.raises(ModelError, match="2 classes"):
        detect_with_ultralytics(lambda _: [output], card, pixels, 0.25)
