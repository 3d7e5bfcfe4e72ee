from importlib.util import find_spec

import numpy as np
import pytest

from rail_gis.errors import ModelError, RailGisError
from rail_gis.resources import get_resource_directory
from rail_gis.vision import cuda_backend
from rail_gis.vision.images import list_images, read_image, resize_image
from rail_gis.vision.inference import InferenceEngine
from rail_gis.vision.model import load_model

pytestmark = pytest.mark.filterwarnings("ignore:Specified provider")
requires_onnx_runtime = pytest.mark.skipif(
    not find_spec("onnxruntime"), reason="ONNX Runtime has no build for this Python version"
)


@pytest.fixture
def photo():
    return resize_image(
        read_image(list_images(get_resource_directory("sample_data") / "flight")[5])[0], 1000, 750
    )


@requires_onnx_runtime
def test_cuda_backend_matches_openvino(photo, monkeypatch):
    expected = load_model("structures").detect_objects(photo, 0.6)
    monkeypatch.setattr(cuda_backend, "is_available", lambda: True)
    monkeypatch.setattr(cuda_backend, "PROVIDER", "CPUExecutionProvider")
    actual = load_model("structures").detect_objects(photo, 0.5)
    assert len(expected) > 1
    assert np.abs(expected.xyxy[:, None] - actual.xyxy).max(axis=2).min(axis=1).max() < 4


@requires_onnx_runtime
def test_cuda_backend_raises_when_provider_missing(photo, monkeypatch):
    monkeypatch.setattr(cuda_backend, "is_available", lambda: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    with pytest.raises(RailGisError, match="driver"):
        load_model("structures").detect_objects(photo)


@pytest.mark.parametrize("uses_onnx_runtime", [False, pytest.param(True, marks=requires_onnx_runtime)])
def test_engine_raises_model_error_on_either_backend(tmp_path, monkeypatch, uses_onnx_runtime):
    monkeypatch.setattr(cuda_backend, "is_available", lambda: uses_onnx_runtime)
    monkeypatch.setattr(cuda_backend, "PROVIDER", "CPUExecutionProvider")
    (tmp_path / "damaged.onnx").write_bytes(b"no model")
    with pytest.raises(ModelError, match=r"damaged\.onnx: it is not an ONNX model"):
        InferenceEngine(tmp_path / "damaged.onnx")(np.zeros((32, 32, 3), np.uint8))
    with pytest.raises(ModelError, match="inference failed on an image of 64 x 32 px"):
        load_model("tracks").engine(np.zeros((32, 64, 2), np.uint8))
