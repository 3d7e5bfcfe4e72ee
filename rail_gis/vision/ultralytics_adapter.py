"""YOLO11 and RT-DETR weights from Ultralytics, as ONNX or as `.pt` files."""

import contextlib
import hashlib
import io
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rail_gis.array_types import Array
from rail_gis.errors import ModelError, RailGisError
from rail_gis.io.atomic_write import write_atomically
from rail_gis.vision.detections import Detections, suppress_overlaps
from rail_gis.vision.inference import InferenceEngine
from rail_gis.vision.model_card import ModelCard
from rail_gis.vision.tiling import detect_tiled

PADDING = (114, 114, 114)
_MAX_IOU = 0.7
_MAX_BOX_COUNT = 1000


def detect_with_ultralytics(
    engine: InferenceEngine, card: ModelCard, pixels: Array, threshold: float
) -> Detections:
    """Return the boxes in BGR `pixels` that score at least `threshold`.

    These networks have a fixed input size, so a larger image is tiled and a smaller one padded.
    """
    return detect_tiled(
        lambda tile: _detect_in_tile(engine, card, tile, threshold), pixels, card.tile_px, card.overlap_px
    )


def _detect_in_tile(engine: InferenceEngine, card: ModelCard, pixels: Array, threshold: float) -> Detections:
    side = card.tile_px
    below, right = side - np.array(pixels.shape[:2])
    square = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PADDING)
    xyxy, score, class_id = _decode_output(engine(square)[0], card)
    top_rows = np.argsort(-score)[: min(_MAX_BOX_COUNT, np.sum(score >= threshold))]
    detections = Detections(
        xyxy[top_rows], score[top_rows], np.eye(len(card.outputs), dtype=np.float32)[class_id[top_rows]]
    )
    return suppress_overlaps(detections, _MAX_IOU, within_class=True)


def _decode_output(output: Array, card: ModelCard) -> tuple[Array, Array, Array]:
    """Return (N, 4) corners in pixels, (N,) scores and (N,) class indices.

    A row holds a box, then either a score for each class or, from an end-to-end head, the best score and
    its class index. YOLO's ordinary head is transposed.
    """
    class_count, is_yolo = len(card.outputs), card.network == "yolo"
    is_end_to_end = output.shape[1:] == (6,) and (output[:, 5] % 1 == 0).all()
    rows = output.T if is_yolo and not is_end_to_end else output
    if rows[:, 5].max() >= class_count if is_end_to_end else rows.shape[1:] != (4 + class_count,):
        raise ModelError(
            f"{card.name}: the network's output, of shape {output.shape}, does not fit the {class_count} "
            "classes of its card. List all of its classes there, in its own order, and use a detection model."
        )
    boxes = rows[:, :4] * (1 if is_yolo else card.tile_px)
    if not (is_yolo and is_end_to_end):  # centre and size
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    if is_end_to_end:
        return boxes, rows[:, 4], rows[:, 5].astype(int)
    return boxes, rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1)


@contextlib.contextmanager
def import_ultralytics_offline() -> Iterator[tuple[Any, Path]]:
    """Yield the `ultralytics` module, silenced and offline, and a temporary directory for its output."""
    if not find_spec("ultralytics"):
        raise RailGisError('Training YOLO11 or RT-DETR, or running a .pt file, needs: pip install ".[train]"')
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        # By default Ultralytics reports usage, installs packages, and runs whatever code a .pt file holds.
        quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
        os.environ.update(quiet, ULTRALYTICS_SAFE_LOAD="true", YOLO_CONFIG_DIR=directory)
        import ultralytics

        if not ultralytics.utils.SAFE_LOAD:
            raise RailGisError("Ultralytics was imported without ULTRALYTICS_SAFE_LOAD=true. Set it first.")
        yield ultralytics, Path(directory)


@contextlib.contextmanager
def open_checkpoint(checkpoint: Path, network: str) -> Iterator[Any]:
    """Yield the `.pt` file `checkpoint` as an Ultralytics model. `network` is `yolo` or `rtdetr`."""
    with import_ultralytics_offline() as (ultralytics, directory):
        # Use a copy: Ultralytics writes next to the file, and downloads files with well-known names.
        copy = shutil.copyfile(checkpoint, directory / "model.pt")
        try:
            yield (ultralytics.YOLO if network == "yolo" else ultralytics.RTDETR)(copy)
        except OSError:
            raise
        except Exception as error:  # unpickling and exporting raise nearly every type
            raise ModelError(
                f"{checkpoint}: it is not a plain Ultralytics {network} model: {error}"
            ) from error


def convert_checkpoint(checkpoint: Path, card: ModelCard) -> Path:
    """Export a `.pt` file to a hidden ONNX file beside it, once."""
    digest = hashlib.sha256(checkpoint.read_bytes()).hexdigest()[:12]
    target = checkpoint.with_name(f".{checkpoint.stem}.{digest}.{card.tile_px}.onnx")
    if not target.exists():
        with write_atomically(target) as path, open_checkpoint(checkpoint, card.network) as model:
            shutil.copyfile(
                model.export(format="onnx", imgsz=card.tile_px, simplify=False, device="cpu"), path
            )
    return target
