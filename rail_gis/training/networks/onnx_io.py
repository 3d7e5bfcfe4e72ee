"""ONNX export and import. One file serves both inference and further training."""

import logging
import warnings
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import numpy_helper

from rail_gis.errors import ModelError
from rail_gis.training.networks.center_point import StandardizingNetwork
from rail_gis.vision.model import SIZE_STEP_PX

_HALF = ".half"


def save_weights(network: StandardizingNetwork, path: Path) -> None:
    """Export with 16-bit convolutions. Batch norms keep their names and stay unfused; OpenVINO folds them."""
    sides = {axis: SIZE_STEP_PX * torch.export.Dim(name) for axis, name in ((2, "rows"), (3, "columns"))}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            cast(Any, network).cpu().eval().to(memory_format=torch.contiguous_format),
            (torch.zeros(1, 3, 128, 192),),
            input_names=["pixels"],
            output_names=["maps"],
            dynamic_shapes=[sides],
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for tensor in graph.initializer:
        if tensor.name.endswith("conv.weight"):
            name = tensor.name
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), name + _HALF)
            )
            graph.node.insert(
                0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
    # The exporter's metadata contains stack traces with local paths.
    del graph.value_info[:]
    for proto in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del proto.metadata_props[:]
    onnx.save(model, path)


def update_onnx_weights(network: StandardizingNetwork, start: Path, path: Path) -> None:
    """Copy the ONNX file `start` to `path` with the network's current weights, which avoids a slow export."""
    model, values = onnx.load(start, format="protobuf", load_external_data=False), network.state_dict()
    for tensor in model.graph.initializer:
        if (value := values.get(tensor.name.removesuffix(_HALF))) is not None:
            stored = numpy_helper.to_array(tensor)
            if stored.shape != value.shape:  # it has more classes now
                return save_weights(network, path)
            tensor.CopyFrom(numpy_helper.from_array(value.cpu().numpy().astype(stored.dtype), tensor.name))
    return onnx.save(model, path)


def load_weights(network: StandardizingNetwork, path: Path) -> None:
    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except DecodeError as error:
        raise ModelError(f"{path}: it is not an ONNX model. Give the weights' .onnx file.") from error
    stored = {
        tensor.name.removesuffix(_HALF): torch.from_numpy(numpy_helper.to_array(tensor).copy())
        for tensor in graph.initializer
    }
    expected = {name: value for name, value in network.state_dict().items() if "num_batches" not in name}
    for name in ("head.weight", "head.bias"):  # new classes keep their initial weights
        if name in stored.keys() & expected.keys() and stored[name].shape[1:] == expected[name].shape[1:]:
            stored[name] = torch.cat([stored[name], expected[name][len(stored[name]) :]])
    if any(name not in stored or stored[name].shape != value.shape for name, value in expected.items()):
        raise ModelError(f"{path}: these weights belong to another network. Train without --start.")
    network.load_state_dict({name: stored[name] for name in expected}, strict=False)
