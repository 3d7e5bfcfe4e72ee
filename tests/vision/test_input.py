"""Image directories, images, COCO files, model cards and ONNX files as users supply them."""

import json
import unicodedata

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from rail_gis import RailGisError
from rail_gis.drone.detection.coco_import import match_coco_images
from rail_gis.vehicle.frame_sources import open_frames
from rail_gis.vision.datasets.coco_boxes import read_coco
from rail_gis.vision.images import list_images, read_image
from rail_gis.vision.inference import InferenceEngine
from rail_gis.vision.model_card import ModelCard

IMAGE_NAMES = ["f2.JPG", "f9.jpeg", "f10.jpg", "misc/f11.jpg", "Thumby/f12.jpg", "x.jpg/thumby13.png"]
IGNORED_NAMES = [
    *("._f2.JPG", "f2_thumb.jpg", "thumb_f9.jpg", "f10.thumbnail.JPG", "f2.THM", "Thumbs.db"),
    *("thumbs/f2.jpg", "THUMBNAIL/f2.jpg", "misc/_Previews/f11.jpg", "MISC/THM/100/f2.jpg"),
    *("@eaDir/f2.JPG/SYNOPHOTO_THUMB_M.jpg", "__MACOSX/f2.JPG", "$RECYCLE.BIN/f2.jpg", ".Trashes/f2.jpg"),
]


def test_image_listing_excludes_thumbnails_and_system_files(tmp_path):
    directory = tmp_path / "thumbs"  # the root directory may have any name
    for name in IMAGE_NAMES + IGNORED_NAMES:
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        (directory / name).touch()
    assert list_images(directory) == [directory / name for name in IMAGE_NAMES]
    assert open_frames(directory).numbers.tolist() == [2, 9, 10, 11, 12, 13]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_read_image_detects_format_from_content(tmp_path, kind, name):
    Image.new("RGB", (16, 8), (255, 0, 0)).save(tmp_path / name, kind)
    pixels, size = read_image(tmp_path / name)
    assert (size, pixels[0, 0].tolist()) == ((16, 8), pytest.approx([0, 0, 255], abs=2))


def write_coco(tmp_path, images=({"id": 1, "file_name": "Süd.jpg"},), **box):
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]} | box
    content = {"images": images, "categories": [{"id": 1, "name": "Missing-Clip"}], "annotations": [box]}
    (tmp_path / "boxes.json").write_text(json.dumps(content))
    return tmp_path / "boxes.json"


def test_match_coco_images_normalizes_ids_classes_and_names(tmp_path):
    path = write_coco(tmp_path, image_id="1", category_id=1.0)
    (labelled,) = match_coco_images(path, [unicodedata.normalize("NFD", "SÜD.JPG")], ["missing_clip"])
    assert labelled.detections.xyxy.tolist() == [[1, 2, 4, 6]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": [0.1, 0.2, 0.3, 0.4]}, "fractions of the image size"),
        ({"images": [{"id": 1, "file_name": name} for name in "ab"]}, "2 images have the id 1"),
        ({"images": [{"id": number, "file_name": "a"} for number in (1, 2)]}, "have the file_name a"),
    ],
)
def test_read_coco_raises_on_ambiguous_file(tmp_path, change, cause):
    with pytest.raises(RailGisError, match=cause):
        read_coco(write_coco(tmp_path, **change), ["missing_clip"])


def test_model_card_normalizes_class_names():
    card = ModelCard(name="any", classes=[" Pole", "Missing Clip", "D", "[SL]", "<K>"], metres_per_px=0.06)
    assert card.classes == ["pole", "missing_clip", "D", "[SL]", "<K>"]


def run_addition_model(path, operator="Add", domain="", weights_in=None):
    weights = onnx.numpy_helper.from_array(np.ones((1, 3, 1, 1), np.float32), "w")
    if weights_in:
        onnx.external_data_helper.set_external_data(weights, weights_in)
        weights.ClearField("raw_data")
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, 2, 2])] for name in "xy")
    graph = helper.make_graph([helper.make_node(operator, "xw", "y", domain=domain)], "sum", x, y, [weights])
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.contrib", 1)]
    path.write_bytes(helper.make_model(graph, opset_imports=versions).SerializeToString())
    return InferenceEngine(path)(np.zeros((2, 2, 3), np.uint8))[0].max()


def test_engine_rejects_custom_operators_and_external_files(tmp_path, monkeypatch):
    np.ones(3, np.float32).tofile(tmp_path / "private.bin")
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path / "models")
    path = tmp_path / "models/a.onnx"
    assert run_addition_model(path) == 1
    for change in (
        {"operator": "PyOp", "domain": "ai.onnx.contrib"},
        {"weights_in": "../private.bin"},
        {"weights_in": str(tmp_path / "private.bin")},
    ):
        with pytest.raises(RailGisError, match=r"a\.onnx"):
            run_addition_model(path, **change)
