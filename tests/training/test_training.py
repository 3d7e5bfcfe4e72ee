import itertools

import numpy as np
import pytest
import torch

from rail_gis.training.data.augmentation import crop_sample
from rail_gis.training.data.batch_loader import BatchLoader
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.evaluation.metrics import compute_scores
from rail_gis.training.model_configs import MODEL_CONFIGS
from rail_gis.training.networks.center_point_loss import build_box_targets
from rail_gis.training.networks.onnx_io import load_weights
from rail_gis.vision.datasets.coco_boxes import CocoImage
from rail_gis.vision.detections import Detections
from rail_gis.vision.model import BUNDLED_MODELS, MODEL_NAMES, decode_boxes, load_model


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_load_weights_reproduces_bundled_model_output(name):
    config, model = MODEL_CONFIGS[name], load_model(name)
    network = config.build_network().eval()
    load_weights(network, model.weights)
    pixels = config.source().sample_held_out(np.random.default_rng(0)).pixels
    with torch.no_grad():
        trained = network(torch.from_numpy(pixels).permute(2, 0, 1)[None].float())[0].numpy()
    # Inference may run in 16 bits.
    assert np.abs(model.engine(pixels)[0] - trained).mean() < 0.05 * trained.std()
    assert model.card.classes == config.source.classes
    assert model.card.command.startswith(f"rail-gis train {name}")


def test_bundled_models_stay_below_size_limit():
    assert sum(path.stat().st_size for path in BUNDLED_MODELS.iterdir()) < 16e6


def test_box_targets_decode_to_their_boxes():
    xyxy = np.array([[40.5, 8, 45, 120], [70, 60, 90.5, 75]])
    peaks, _, _, classes, *edges = build_box_targets(
        Sample(np.zeros((128, 128, 3)), xyxy, np.array([0, 1])), 8
    )
    maps = np.array([10 * peaks - 5, *np.arcsinh(edges), classes == 0, classes == 1], np.float32)
    detections = decode_boxes(maps, 8, 0.9)
    assert detections.xyxy[np.argsort(detections.class_id)] == pytest.approx(xyxy, abs=1e-3)


def test_crop_sample_transforms_boxes_and_ignores_clipped_ones():
    pixels = np.zeros((100, 100, 3), np.uint8)
    pixels[40:50, 30:44] = 255
    sample = Sample(pixels, np.array([[30, 40, 44, 50], [60, 40, 90, 50.0]]), np.array([0, 0]))
    window = crop_sample(sample, (64, 64), (50, 50), (-1.5, 1.5))
    rows, columns = np.nonzero(window.pixels[..., 0] > 127)
    assert window.xyxy[0] == pytest.approx(
        [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=0.5
    )
    assert window.class_id.tolist() == [0, IGNORED]


def test_compute_scores_counts_matches_and_ignores_crowds():
    def build_boxes(*lefts):
        xyxy = np.array([[left, 0, left + 10, 10] for left in lefts], float)
        return Detections(xyxy, np.linspace(0.9, 0.5, len(lefts)), np.ones((len(lefts), 1)))

    truth = CocoImage(None, build_boxes(0, 20, 40), np.array([False, False, True]))
    score = compute_scores([truth], [build_boxes(1, 41, 70, 90)], ["pole"])["pole"]
    assert (score.labels, score.precision, score.recall, score.f1) == (2, 0.3333, 0.5, 0.4)
    assert score.ap50 == pytest.approx(0.5, abs=0.01)


def test_batch_loader_yields_same_batches_with_processes_and_thread():
    batches = BatchLoader(lambda rng: Sample(rng.integers(256, size=(4, 4, 3))), 0, 2)
    here, there = (
        [sample.pixels.tolist() for batch in itertools.islice(iterator, 3) for sample in batch]
        for iterator in (batches.iter_with_thread(5), batches.iter_with_processes(5, 2))
    )
    assert here == there
