"""Train networks from scratch on equal budgets, and compare them. Needs the `train` extra.

    python benchmarks/fastener_networks.py closeup WORK --data DATA     # DLIP, YOLOv5n and YOLO11n
    python benchmarks/fastener_networks.py ablation WORK [--tiles] [--figure PNG]

Every network gets the same images in the same order, the same optimiser and the same number of steps, with
its own loss. WORK keeps the weights, so a stopped call goes on, and a second one only scores.
"""

import argparse
import os
import pickle
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import torch

from rail_gis.execution.executor import get_cpu_count
from rail_gis.progress import ignore_progress
from rail_gis.simulation.textures import choose_item
from rail_gis.training.data.augmentation import augment_photometry, crop_sample
from rail_gis.training.data.public_sets import read_yolo_samples
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.evaluation.metrics import compute_precision_curves, compute_scores
from rail_gis.training.evaluation.threshold_tuning import BACKGROUND, compute_confusion
from rail_gis.training.loop import BATCH_SIZE, fit_network
from rail_gis.training.networks.center_point import CenterPointNetwork, StandardizingNetwork
from rail_gis.training.networks.center_point_loss import compute_box_loss
from rail_gis.training.networks.dlip import Dlip
from rail_gis.training.networks.dlip_loss import compute_dlip_loss
from rail_gis.training.networks.onnx_io import save_weights
from rail_gis.training.synthetic.fasteners import FastenerSource, crop_seat_tile, render_seat, stack_tiles
from rail_gis.vision.datasets.coco_boxes import CocoImage
from rail_gis.vision.detections import Detections
from rail_gis.vision.images import resize_image
from rail_gis.vision.inference import InferenceEngine
from rail_gis.vision.model import load_model
from rail_gis.vision.model_card import ModelCard

SIDE_PX, STEPS, RESAMPLES = 128, 800, 300
SEATS, TEST_FRAMES = 2500, 300
MIN_SCORE, THRESHOLDS = 0.02, np.arange(0.1, 0.75, 0.1)
NETWORKS = {
    "closeup": ["yolo11n", "yolov5n", "dlip"],
    "ablation": ["dlip", "dlip-lam", "dlip-spam", "dlip-cam", "dlip-rrc", "centre-point"],
}


class Yolo(StandardizingNetwork):
    """An Ultralytics network with its own loss, in our training loop."""

    def __init__(self, name, classes, directory):
        super().__init__(8)
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(directory))
        from ultralytics.cfg import get_cfg
        from ultralytics.nn.tasks import DetectionModel

        self.model = DetectionModel(f"{name}.yaml", nc=classes, verbose=False)
        self.model.args = get_cfg()

    def forward(self, pixels):
        if not self.training:
            return self.model(pixels)[0]  # the engine gives these networks RGB from 0 to 1
        with torch.autocast("cpu", enabled=False):
            return self.model(pixels.flip(1) / 255)

    def compute_loss(self, output, samples, _):
        rows = [(image, *row) for image, s in enumerate(samples) for row in np.c_[s.class_id, s.xyxy]]
        rows = torch.tensor([row for row in rows if row[1] != IGNORED], dtype=torch.float32)
        low, high = (rows[:, 2:] / SIDE_PX).split(2, 1)
        boxes = torch.cat([(low + high) / 2, high - low], 1)
        return self.model.loss({"batch_idx": rows[:, 0], "cls": rows[:, 1], "bboxes": boxes}, output)[0].sum()


class Closeups:
    classes = ("normal", "missing_clip")

    def __init__(self, options):
        def read_split(split):
            return [
                Sample(resize_image(s.pixels, SIDE_PX, SIDE_PX), s.xyxy * SIDE_PX / len(s.pixels), s.class_id)
                for s in read_yolo_samples(
                    options.data / "fasteners-closeup", f"images/{split}", {0: 0, 1: 1}
                )
            ]

        self.training, self.test = read_split("train"), read_split("val")

    def sample_training(self, rng):
        scale = rng.uniform(0.65, 1.3) * rng.choice([-1, 1], 2)
        centre, rotation_deg = SIDE_PX * rng.uniform(0.38, 0.62, 2), rng.normal(0, 4) + 90 * rng.integers(2)
        window = crop_sample(
            choose_item(rng, self.training),
            (SIDE_PX, SIDE_PX),
            centre,
            scale,
            rotation_deg=rotation_deg,
            min_visible=0,
        )
        return augment_photometry(rng, window, grey=0.2)


class Rendered:
    classes = FastenerSource.classes

    def __init__(self, options):
        path = options.work_directory / "renders.pickle"
        if not path.exists():
            seats = [render_seat(np.random.default_rng([2, index])) for index in range(SEATS)]
            test = [
                FastenerSource().sample_held_out(np.random.default_rng([3, i])) for i in range(TEST_FRAMES)
            ]
            path.write_bytes(pickle.dumps((seats, test)))
        self.seats, self.test = pickle.loads(path.read_bytes())
        self.training = [self.sample_training(np.random.default_rng(index)) for index in range(100)]
        if options.tiles:
            rng = np.random.default_rng(4)
            self.test = [
                stack_tiles([crop_seat_tile(rng, render_seat(rng)) for _ in range(2)])
                for _ in range(TEST_FRAMES)
            ]

    def sample_training(self, rng):
        return stack_tiles(
            [augment_photometry(rng, crop_seat_tile(rng, choose_item(rng, self.seats))) for _ in range(2)]
        )


def train_network(images, work_directory, name):
    directory = work_directory / name
    if (directory / "fasteners.json").exists():
        return
    directory.mkdir(exist_ok=True)
    torch.manual_seed(0)
    count, card = len(images.classes), {"name": "fasteners", "classes": images.classes, "metres_per_px": 1}
    if name.startswith("yolo"):
        network = Yolo(name, count, directory)
        loss, card = network.compute_loss, card | {"network": "yolo", "tile_px": SIDE_PX}
    elif name.startswith("dlip"):
        without = name.split("-")[1:]
        network, loss = Dlip(count, without), partial(compute_dlip_loss, without=without)
    else:
        network, loss = CenterPointNetwork(5 + count, 8, 16, 48), compute_box_loss
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    fit_network(network, images.sample_training, loss, STEPS, directory / "state.pt", ignore_progress)
    if name.startswith("yolo"):
        example = (torch.zeros(1, 3, SIDE_PX, SIDE_PX),)
        torch.onnx.export(network.eval(), example, directory / "fasteners.onnx", dynamo=False)
    else:
        save_weights(network, directory / "fasteners.onnx")
    parameters = sum(value.numel() for value in network.parameters())
    (directory / "fasteners.json").write_text(
        ModelCard(**card, scores={"parameters": parameters}).model_dump_json()
    )


def to_coco_images(samples):
    return [
        CocoImage(
            None, Detections(s.xyxy, np.ones(len(s.xyxy)), np.eye(4)[s.class_id]), s.class_id == IGNORED
        )
        for s in samples
    ]


def measure_inference_ms(model, shape):
    """CPU time of one inference, with every network in 32 bits."""
    engine, pixels = InferenceEngine(model.weights, takes_unit_rgb=True), np.zeros(shape, np.uint8)
    times = []
    for _ in range(30):
        started = time.process_time()
        engine(pixels)
        times.append(time.process_time() - started)
    return 1000 * np.median(times)


def score_network(images, work_directory, name):
    """Print accuracy, F1 and mAP50 with 95 % bootstrap intervals. The threshold is the best in training."""
    model, classes = load_model("fasteners", work_directory / name), list(images.classes)
    training, detections = (
        [model.detect_objects(s.pixels, MIN_SCORE) for s in samples]
        for samples in (images.training, images.test)
    )
    threshold = max(
        THRESHOLDS,
        key=lambda at: compute_scores(to_coco_images(images.training), training, classes, at)["all"].f1,
    )
    model = replace(model, card=model.card.model_copy(update={"threshold": threshold}))
    columns, truth = [*classes, BACKGROUND], to_coco_images(images.test)
    each = [compute_confusion(model, [sample]) for sample in images.test]
    each = np.array(
        [[[c.get(true, {}).get(predicted, 0) for predicted in columns] for true in columns] for c in each]
    )

    def compute_metrics(rows):
        counts = each[rows].sum(axis=0)
        both = compute_scores(
            [truth[row] for row in rows], [detections[row] for row in rows], classes, threshold
        )["all"]
        return 100 * np.array([np.trace(counts) / counts[:-1].sum(), both.f1, both.ap50])

    size = len(truth)
    draws = np.random.default_rng(0).integers(size, size=(min(RESAMPLES, 12000 // size), size))
    low, high = np.percentile([compute_metrics(rows) for rows in draws], [2.5, 97.5], axis=0)
    cells = [
        f"{a:.1f} ({b:.0f} to {c:.0f})"
        for a, b, c in zip(compute_metrics(np.arange(size)), low, high, strict=True)
    ]
    shape = (SIDE_PX, SIDE_PX, 3) if isinstance(images, Closeups) else (576, 576, 3)
    cost = f"{model.card.scores['parameters'] / 1e6:.2f} M | {measure_inference_ms(model, shape):.2f} ms"
    print(f"| {name} | {' | '.join(cells)} | {cost} |", flush=True)
    return each.sum(axis=0), compute_precision_curves(truth, detections, classes)


def draw_figure(results, classes, path):
    from matplotlib.figure import Figure

    figure = Figure((2.7 * len(results), 5.8), layout="constrained")
    short = [name.replace("missing_", "no ").replace("insulation_", "") for name in classes]
    columns = figure.subplots(2, len(results), sharey="row").T
    for (above, below), (name, (counts, curves)) in zip(columns, results.items(), strict=True):
        above.imshow(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), cmap="Blues", vmax=2)
        for (row, column), count in np.ndenumerate(counts):
            above.text(column, row, count, ha="center", va="center", size=9)
        above.set(title=name.upper().replace("-", "/") if "dlip" in name else name, xlabel="Predicted")
        above.set_xticks(range(len(counts)), [*short, "no box"], rotation=45, ha="right")
        above.set_yticks(range(len(counts)), [*short, "nothing"])
        for label, curve in zip(short, curves, strict=True):
            below.plot(np.linspace(0, 1, len(curve)), curve, label=label)
        below.set(xlabel="Recall", ylim=(0, 1.02))
    columns[0, 0].set_ylabel("True")
    columns[0, 1].set_ylabel("Precision")
    columns[0, 1].legend(loc="lower left")
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=NETWORKS)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--figure", type=Path)
    parser.add_argument("--tiles", action="store_true", help="test on new tiles instead of whole frames")
    options = parser.parse_args()
    options.work_directory.mkdir(parents=True, exist_ok=True)
    images, names = (Closeups if options.study == "closeup" else Rendered)(options), NETWORKS[options.study]
    if untrained := [
        name for name in names if not (options.work_directory / name / "fasteners.json").exists()
    ]:
        with ProcessPoolExecutor(get_cpu_count(), get_context("spawn")) as executor:
            list(executor.map(partial(train_network, images, options.work_directory), untrained))
    print(f"{STEPS} steps of {BATCH_SIZE} images at {SIDE_PX} px; {len(images.test)} test images")
    print("| Network | Accuracy | F1 | mAP50 | Parameters | Time |")
    results = {name: score_network(images, options.work_directory, name) for name in names}
    if options.figure:
        draw_figure(results, images.classes, options.figure)


if __name__ == "__main__":
    main()
