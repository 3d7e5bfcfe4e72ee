"""Inference on an NVIDIA GPU, through the ONNX Runtime of the `cuda` extra."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module, metadata
from typing import Any

import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import ModelError

PROVIDER = "CUDAExecutionProvider"
# Input sizes vary, and by default cuDNN would benchmark all its algorithms for each size.
_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC"}


@cache
def is_available() -> bool:
    """Return whether the `cuda` extra is installed and CUDA_VISIBLE_DEVICES leaves a GPU visible."""
    nvidia_smi = shutil.which("nvidia-smi")
    if not nvidia_smi or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if not any(metadata.distributions(name="onnxruntime-gpu")):
        return False
    return b"GPU" in subprocess.run([nvidia_smi, "--list-gpus"], capture_output=True).stdout


class CudaNetwork:
    """One ONNX model on the GPU. It is thread-safe."""

    def __init__(self, onnx: bytes, takes_unit_rgb: bool) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # effective only before the import
        runtime: Any = import_module("onnxruntime")
        runtime.disable_telemetry_events()
        runtime.preload_dlls()
        with _translate_runtime_errors():
            self._session = runtime.InferenceSession(onnx, providers=[(PROVIDER, _OPTIONS)])
        if PROVIDER not in self._session.get_providers():
            raise ModelError("The GPU cannot be used. Update its driver, or set CUDA_VISIBLE_DEVICES=-1.")
        self._input, self._takes_unit_rgb = self._session.get_inputs()[0].name, takes_unit_rgb

    def __call__(self, pixels: Array) -> list[Array]:
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)
        if self._takes_unit_rgb:
            planes = np.divide(planes[::-1], 255, dtype=np.float32)
        with _translate_runtime_errors():
            return [output[0] for output in self._session.run(None, {self._input: planes[None]})]


@contextmanager
def _translate_runtime_errors() -> Iterator[None]:
    """Raise `RuntimeError`, as OpenVINO does. ONNX Runtime's errors derive directly from `Exception`."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith("onnxruntime"):
            raise RuntimeError(str(error)) from error
        raise
