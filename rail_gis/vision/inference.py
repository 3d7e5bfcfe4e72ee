"""Inference on ONNX files: with OpenVINO on the CPU, or on an NVIDIA GPU where one is available."""

import re
import sys
import threading
from functools import cache, partial
from pathlib import Path
from textwrap import shorten
from typing import Any

from rail_gis.array_types import Array
from rail_gis.errors import ModelError
from rail_gis.execution.executor import get_cpu_count
from rail_gis.vision import cuda_backend

# OpenVINO's converter sends a usage event when it is imported. Inference does not need it.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402

_FEATURE_KERNEL = re.compile(r"(lateral\.\d\.conv|head)\.weight")
_first_inference_lock = threading.Lock()
_get_core = cache(ov.Core)


class InferenceEngine:
    """Runs one ONNX model on BGR images. Each calling thread has its own inference request and core.

    Args:
        weights: The ONNX file.
        takes_unit_rgb: Whether the network expects RGB from 0 to 1, rather than BGR from 0 to 255.
        onnx: The file's content, if it is already loaded.
        returns_features: Whether to return a centre-point network's inner feature maps instead of its
            outputs. Such an engine always runs on the CPU.
    """

    def __init__(
        self, weights: Path, takes_unit_rgb: bool = False, onnx: bytes = b"", returns_features: bool = False
    ) -> None:
        self._returns_features = returns_features
        self._weights, self._takes_unit_rgb = weights, takes_unit_rgb
        self._onnx = onnx or weights.read_bytes()  # a cluster's workers do not have the file
        self._threads = threading.local()
        self._compiled: Any = None

    def __reduce__(self) -> tuple[type[InferenceEngine], tuple[Path, bool, bytes, bool]]:
        return InferenceEngine, (self._weights, self._takes_unit_rgb, self._onnx, self._returns_features)

    def __call__(self, pixels: Array) -> list[Array]:
        """Return the network's outputs for one (H, W, 3) image, without their batch axis."""
        if hasattr(self._threads, "network"):
            return self._run_inference(pixels)
        # OpenVINO's bindings deadlock if two threads make their first inference at the same time.
        with _first_inference_lock:
            self._compiled = self._compiled or self._load_network()
            if isinstance(self._compiled, cuda_backend.CudaNetwork):
                self._threads.network = self._compiled
            else:
                self._threads.network = partial(_infer_on_cpu, self._compiled.create_infer_request())
            return self._run_inference(pixels)

    def _run_inference(self, pixels: Array) -> list[Array]:
        try:
            return list(self._threads.network(pixels))
        except RuntimeError as error:
            raise ModelError(
                f"{self._weights}: inference failed on an image of {pixels.shape[1]} x {pixels.shape[0]} px "
                f"({_summarize_error(error)}). Check `network` and `tile_px` in its model card."
            ) from error

    def _load_network(self) -> Any:
        try:
            if cuda_backend.is_available() and not self._returns_features:
                return cuda_backend.CudaNetwork(self._onnx, self._takes_unit_rgb)
            return self._compile_for_cpu()
        except RuntimeError as error:
            raise ModelError(
                f"{self._weights}: it is not an ONNX model that can be loaded ({_summarize_error(error)}). "
                "Copy or export the file again."
            ) from error

    def _compile_for_cpu(self) -> Any:
        network = _get_core().read_model(self._onnx)
        if self._returns_features:
            network = ov.Model(_find_feature_maps(network), network.get_parameters())
        steps = ov.preprocess.PrePostProcessor(network)
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        if self._takes_unit_rgb:
            steps.input().preprocess().convert_element_type(ov.Type.f32).reverse_channels().scale(255.0)
        settings: dict[str, object] = {
            "NUM_STREAMS": get_cpu_count(),
            "INFERENCE_NUM_THREADS": get_cpu_count(),
            "ENABLE_CPU_PINNING": False,
        }
        # 16 bits would lose pixels of boxes decoded in the network, and make features vary by processor.
        if self._takes_unit_rgb or self._returns_features:
            settings["INFERENCE_PRECISION_HINT"] = "f32"
        return _get_core().compile_model(steps.build(), "CPU", settings)


def _find_feature_maps(network: Any) -> list[Any]:
    """Return the inputs of the feature pyramid and of the head, in a fixed order."""
    maps = {}
    for node in network.get_ordered_ops():
        if node.get_type_name() == "Convolution":
            kernel = node.input_value(1).get_node()
            while kernel.get_input_size():  # a cast from 16 bits
                kernel = kernel.input_value(0).get_node()
            if _FEATURE_KERNEL.match(kernel.get_friendly_name()):
                maps[kernel.get_friendly_name()] = node.input_value(0)
    if not maps:
        raise RuntimeError("only a centre-point network has features to extract")
    return [maps[name] for name in sorted(maps)]


def _summarize_error(error: RuntimeError) -> str:
    """Return the message without OpenVINO's source locations, on one line."""
    lines = [line for line in str(error).splitlines() if ".cpp:" not in line] or [str(error)]
    return shorten(" ".join(lines), 200)


def _infer_on_cpu(request: Any, pixels: Array) -> list[Array]:
    return [output[0] for output in request.infer([pixels[None]]).to_tuple()]
