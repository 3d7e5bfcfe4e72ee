"""Time `drone` against SAHI and against decoding alone: `python benchmarks/flight_speed.py FLIGHT`.

FLIGHT comes from `rail-gis simulate flight --megapixels 45`. It needs the `train` extra and SAHI. Each
time includes loading the models and reading every file, and excludes imports.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import openvino
import torch
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

from rail_gis.drone.detection.options import Methods
from rail_gis.drone.detection.two_stage_detector import TwoStageDetector
from rail_gis.drone.pipeline import process_flight
from rail_gis.execution.executor import get_cpu_count
from rail_gis.training.evaluation.metrics import compute_scores
from rail_gis.training.evaluation.pipeline import detect_two_stage, read_labelled_photos
from rail_gis.training.model_configs import MODEL_CONFIGS
from rail_gis.training.networks.onnx_io import load_weights
from rail_gis.vision.aerial_classes import LABELS
from rail_gis.vision.detections import Detections
from rail_gis.vision.images import read_image
from rail_gis.vision.model import decode_boxes, load_model, pad_to_step

SLICE_PX = 640


class SameWeights(DetectionModel):
    """A bundled network behind SAHI's interface, in PyTorch or as an OpenVINO export."""

    def __init__(self, name, runtime):
        super().__init__(device="cpu", load_at_init=False)
        bundled = load_model(name)
        self.card, self.stride = bundled.card, MODEL_CONFIGS[name].stride
        if runtime == "OpenVINO":
            compiled = openvino.Core().compile_model(bundled.weights, "CPU")
            self.network = lambda batch: compiled(batch)[0]
        else:
            network = MODEL_CONFIGS[name].build_network().eval()
            load_weights(network, bundled.weights)
            self.network = torch.inference_mode()(lambda batch: network(torch.from_numpy(batch)).numpy())

    def perform_inference(self, image):
        maps = self.network(pad_to_step(image).transpose(2, 0, 1)[None].astype(np.float32))[0]
        self._original_predictions = decode_boxes(maps, self.stride, self.card.threshold)

    def _create_object_prediction_list_from_original_predictions(self, shift_amount_list, full_shape_list):
        detections, shift, shape = (
            self._original_predictions,
            np.ravel(shift_amount_list),
            np.ravel(full_shape_list),
        )
        self._object_prediction_list_per_image = [
            [
                ObjectPrediction(
                    np.maximum(xyxy, 0).tolist(),
                    LABELS.index(self.card.outputs[class_id]),
                    self.card.outputs[class_id],
                    score=float(score),
                    shift_amount=shift.tolist(),
                    full_shape=shape.tolist(),
                )
                for xyxy, class_id, score in zip(
                    detections.xyxy, detections.class_id, detections.score, strict=True
                )
            ]
        ]


def detect_with_sahi(posed_photos, runtime):
    models, results = [SameWeights(name, runtime) for name in ("structures", "components")], []
    for photo, viewpoint in posed_photos:
        pixels, rows = cv2.imread(photo.path), []
        for model in models:
            scale_factor = viewpoint.compute_metres_per_px() / model.card.metres_per_px
            scaled = cv2.resize(pixels, None, fx=scale_factor, fy=scale_factor, interpolation=cv2.INTER_AREA)
            detections = get_sliced_prediction(
                scaled, model, SLICE_PX, SLICE_PX, perform_standard_pred=False, verbose=0
            )
            rows += [
                [*np.divide(box.bbox.to_xyxy(), scale_factor), box.score.value, box.category.id]
                for box in detections.object_prediction_list
            ]
        table = np.array(rows).reshape(-1, 6)
        results.append(Detections(table[:, :4], table[:, 4], np.eye(len(LABELS))[table[:, 5].astype(int)]))
    return results


def decode_photos(posed_photos):
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        list(executor.map(lambda posed_photo: read_image(posed_photo[0].path)[1], posed_photos))


def time_call(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def main(directory):
    posed_photos, truth = read_labelled_photos(directory, directory / "labels.json")
    with tempfile.TemporaryDirectory() as scratch:
        _, pipeline_s = time_call(process_flight, directory, Path(scratch) / "a.gpkg")
    detector = TwoStageDetector.load(None, Methods())
    rows = {
        "Rail GIS, files to GeoPackage": (
            [detect_two_stage(detector, posed_photo) for posed_photo in posed_photos],
            pipeline_s,
        )
    }
    rows |= {
        f"SAHI, {runtime}": time_call(detect_with_sahi, posed_photos, runtime)
        for runtime in ("PyTorch", "OpenVINO")
    }
    rows["Decoding alone, full size"] = time_call(decode_photos, posed_photos)
    megabytes = np.mean([photo.path.stat().st_size for photo, _ in posed_photos]) / 1e6
    print(
        f"{len(posed_photos)} photos of {posed_photos[0][0].lens.size_px} px "
        f"and {megabytes:.1f} MB, {get_cpu_count()} cores"
    )
    for name, (detections, seconds) in rows.items():
        quality = f", F1 {compute_scores(truth, detections, LABELS)['all'].f1:.3f}" if detections else ""
        print(
            f"{name:<32}{seconds / len(posed_photos):6.3f} s a photo, "
            f"{seconds / pipeline_s:5.2f} x Rail GIS{quality}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
