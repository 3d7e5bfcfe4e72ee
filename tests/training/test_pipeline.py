import itertools
import json
import shutil
import socket
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import rail_gis
from rail_gis import RailGisError
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.evaluation.threshold_tuning import MatchCounts, count_matches
from rail_gis.training.finetuning.labelled_images import build_training_set
from rail_gis.training.finetuning.tiles import WindowSampler, write_tiles
from rail_gis.training.loop import Hyperparameters, fit_network
from rail_gis.training.model_configs import MODEL_CONFIGS
from rail_gis.training.model_promotion import finish_promotion, promote_model
from rail_gis.training.networks.center_point import StandardizingNetwork
from rail_gis.training.networks.ultralytics_adapter import UltralyticsNetwork
from rail_gis.vision.datasets.loader import read_dataset
from rail_gis.vision.model import BUNDLED_MODELS, load_ensemble, load_model

needs_ultralytics = pytest.mark.skipif(not find_spec("ultralytics"), reason="it needs the `train` extra")


@pytest.fixture(autouse=True)
def connections(monkeypatch, tmp_path):
    tried = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: tried.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: tried.append(address) or [])
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield
    assert not tried


def render_samples(model, count):
    source = MODEL_CONFIGS[model].source()
    return [source.sample_held_out(np.random.default_rng([2, index])) for index in range(count)]


def write_set(directory, model, names=None, **splits):
    for split, samples in splits.items():
        (directory / split).mkdir(parents=True)
        for number, sample in enumerate(samples):
            cv2.imwrite(str(directory / split / f"{number}.png"), sample.pixels)
            corners = sample.xyxy.reshape(-1, 2, 2) / sample.pixels.shape[1::-1]
            rows = np.column_stack([sample.class_id, corners.mean(axis=1), np.ptp(corners, axis=1)])
            np.savetxt(directory / split / f"{number}.txt", rows[sample.class_id != IGNORED], "%g")
    config = MODEL_CONFIGS[model]
    settings = {"names": names or config.outputs, "metres_per_px": config.source.metres_per_px}
    (directory / "data.yaml").write_text(json.dumps(settings))
    return directory


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_train_resumes_and_adopts_only_a_better_model(tmp_path, monkeypatch):
    monkeypatch.setattr("rail_gis.training.loop._CHECKPOINT_STEPS", 2)
    samples = render_samples("fasteners", 12)
    # This railway's boxes are far wider than the bundled model draws them.
    wide = [replace(sample, xyxy=sample.xyxy + np.array([0, -24, 0, 24])) for sample in samples]
    models, steps = tmp_path / "models", []

    def stop_once(stage, done, total):
        steps.extend([done] * (stage == "Training"))
        if stage == "Training" and steps == [1, 2, 3]:
            raise KeyboardInterrupt

    labels = write_set(tmp_path / "wide", "fasteners", train=wide[:9], val=wide[9:])
    options = {"labels": [labels], "steps": 30, "batch": 4, "test_images": 4, "progress": stop_once}
    with pytest.raises(KeyboardInterrupt):
        rail_gis.train("fasteners", models, **options)
    result = rail_gis.train("fasteners", models, **options)
    assert steps[:5] == [1, 2, 3, 3, 4]
    assert result.adopted
    assert result.scores["f1"] > result.scores_before["f1"] + 0.2
    assert sorted(read_files(models)) == ["fasteners.curves.png", "fasteners.json", "fasteners.onnx"]
    card = load_model("fasteners", models).card
    assert (card.threshold, card.scores) == (result.threshold, result.scores)
    assert card.confusion["normal"]["normal"] > 0
    assert str(tmp_path) not in card.model_dump_json()

    adopted = read_files(models)
    wrong = [replace(one, class_id=np.where(one.class_id == IGNORED, IGNORED, 2)) for one in samples[:9]]
    labels = write_set(tmp_path / "wrong", "fasteners", train=wrong, val=wide[9:])
    worse = rail_gis.train("fasteners", models, labels=[labels], steps=15, batch=4, test_images=1)
    assert (worse.adopted, worse.scores_before) == (False, result.scores)
    assert "fell from" in worse.verdict
    assert read_files(models) == adopted
    assert Path(worse.curves).exists()


@needs_ultralytics
def test_train_builds_yolo11_ensemble_from_two_folds(tmp_path, monkeypatch):
    monkeypatch.setattr("rail_gis.training.networks.ultralytics_adapter.SIDE_PX", 160)
    samples = [sample for sample in render_samples("components", 8) if (sample.class_id != IGNORED).any()]
    labels = write_set(tmp_path / "set", "components", all=samples)
    options = {
        "network": "YOLO11",
        "folds": 2,
        "steps": 1,
        "batch": 2,
        "test_images": 1,
        "always_adopt": True,
    }
    result = rail_gis.train("components", tmp_path / "models", labels=[labels], **options)
    members = load_ensemble("components", tmp_path / "models")
    assert [(one.weights.name, one.card.network) for one in members] == [
        ("components.onnx", "yolo"),
        ("components.2.onnx", "yolo"),
    ]
    assert result.verdict.startswith("Adopted as asked")
    again = UltralyticsNetwork(
        "yolo", MODEL_CONFIGS["components"].outputs, tmp_path / "models" / "components.pt"
    )
    assert again.detector.model[0].bn.num_batches_tracked == 1


@needs_ultralytics
def test_rtdetr_loss_produces_gradients():
    network = UltralyticsNetwork("rtdetr", ["pole"], None).train()
    sample = Sample(np.zeros((128, 128, 3)), np.array([[20.0, 10, 60, 90]]), np.array([0]))
    network.compute_loss(
        network(torch.rand(2, 3, 128, 128) * 255), [sample, Sample(sample.pixels)], 32
    ).backward()
    assert next(network.detector.parameters()).grad.abs().sum() > 0


def test_fit_network_shares_time_budget_across_resumes(tmp_path, monkeypatch):
    clock = itertools.count(step=20)
    monkeypatch.setattr("rail_gis.training.loop.time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    network, events = StandardizingNetwork(1), []
    network.weight = torch.nn.Parameter(torch.ones(1))
    network.forward = lambda pixels: network.weight

    def run_training(stop_at):
        def record_progress(stage, done, total):
            events.append((done, total))
            if done == stop_at:
                raise KeyboardInterrupt

        blank = Sample(np.zeros((2, 2, 3), np.uint8))
        options = {"seconds": 100, "hyperparameters": Hyperparameters(batch_size=1)}
        fit_network(
            network,
            lambda _: blank,
            lambda maps, *_: maps.sum(),
            None,
            tmp_path / "state",
            record_progress,
            **options,
        )

    with pytest.raises(KeyboardInterrupt):
        run_training(stop_at=3)
    run_training(stop_at=None)
    assert events == [(1, 5), (2, 5), (3, 5), (3, 5), (4, 5), (5, 5)]


def test_unlabelled_classes_are_ignored_in_tiles_and_scores(tmp_path):
    config, baseline = MODEL_CONFIGS["fasteners"], load_model("fasteners")
    render = next(one for one in render_samples("fasteners", 9) if 0 in one.class_id and 1 in one.class_id)
    is_normal = render.class_id == 0
    labels = write_set(
        tmp_path,
        "fasteners",
        ["normal"],
        train=[Sample(render.pixels, render.xyxy[is_normal], render.class_id[is_normal])],
    )
    (image,) = build_training_set([read_dataset(labels, "fasteners")], config, {}, None).images
    (tile,) = write_tiles(image, tmp_path / "tile", config, [baseline])
    ignored = tile.xyxy[tile.class_id == IGNORED]
    assert all(np.abs(ignored - box).max(axis=1).min() < 6 for box in render.xyxy[render.class_id > 0])
    assert (
        count_matches(
            [baseline], image.read_sample(as_mask=False), config, labelled=image.labelled
        ).compute_scores()["precision"]
        == 1
    )


def test_window_sampler_keeps_boxes_aligned_with_pixels(tmp_path):
    pixels, xyxy = np.zeros((900, 1500, 3), np.uint8), np.array([[620, 400, 650, 500], [1400, 20, 1430, 120]])
    for left, top, right, bottom in xyxy:
        pixels[top:bottom, left:right] = 255
    config = MODEL_CONFIGS["structures"]
    labels = write_set(tmp_path, "structures", train=[Sample(pixels, xyxy, np.array([0, 3]))])
    (image,) = build_training_set([read_dataset(labels, "structures")], config, {}, None).images
    windows, rng = (
        WindowSampler(write_tiles(image, tmp_path / "tile", config, []), config, (256, 256)),
        np.random.default_rng(0),
    )
    samples = [windows.sample_window(rng) for _ in range(30)]
    for window in samples:
        boxed = np.zeros((256, 256), bool)
        for left, top, right, bottom in window.xyxy.round().astype(int):
            boxed[top:bottom, left:right] = True
        assert np.mean(boxed != (window.pixels[..., 1] > 110)) < 0.02
    assert {0, 3} <= set(np.concatenate([window.class_id for window in samples]))


@pytest.mark.parametrize(("false_boxes", "threshold"), [(0, 0.4), (1, 0.4), (30, 0.55)])
def test_find_best_threshold_keeps_default_without_evidence(false_boxes, threshold):
    counted = MatchCounts(["pole"], np.array([50]), np.array([[0.9, 0, 0, 50], [0.52, -1, 0, false_boxes]]))
    assert counted.find_best_threshold(0.4) == threshold
    assert counted.build_confusion(0.6) == {"pole": {"pole": 50}}


def test_promote_model_is_atomic_when_interrupted(tmp_path, monkeypatch):
    def write_model(directory, version, stems):
        directory.mkdir(parents=True)
        card = load_model("structures").card.model_copy(update={"command": version})
        for stem in stems:
            (directory / f"{stem}.onnx").write_text(version)
            (directory / f"{stem}.json").write_text(card.model_dump_json())
        return directory

    def read_versions(directory):
        return [(one.weights.read_text(), one.card.command) for one in load_ensemble("structures", directory)]

    def interrupt_call(action, calls, last):
        def call_or_interrupt(*arguments, **options):
            if next(calls) == last:
                raise KeyboardInterrupt
            return action(*arguments, **options)

        return call_or_interrupt

    for last in range(14):
        directory, calls = (
            write_model(tmp_path / str(last), "old", ["structures", "structures.2"]),
            itertools.count(),
        )
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            for owner, name in ((Path, "rename"), (Path, "unlink"), (shutil, "copyfile")):
                patch.setattr(owner, name, interrupt_call(getattr(owner, name), calls, last))
            promote_model("structures", write_model(directory / ".work", "new", ["structures"]), directory)
        left = read_versions(directory)
        assert left in ([("old", "old")] * 2, [("new", "new")])
        finish_promotion("structures", directory)
        assert read_versions(directory) == left
    assert left == [("new", "new")]
    assert read_versions(directory / "previous") == [("old", "old")] * 2


def test_promote_model_archives_every_replaced_model(tmp_path):
    for version in "abc":
        staged = tmp_path / ".work"
        staged.mkdir()
        (staged / "marks.onnx").write_text(version)
        promote_model("marks", staged, tmp_path)
    paths = sorted(tmp_path.rglob("marks.onnx"), key=lambda path: len(path.parts))
    assert [path.read_text() for path in paths] == ["c", "b", "a"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("marks", {"labels": ["set"], "folds": 2}, "only structures and components"),
        ("structures", {"folds": 2}, "Add --labels"),
        ("structures", {"without_season": "wintre"}, "'wintre' is unknown"),
        ("structures", {"labels": ["no-such-set"]}, "no such directory"),
        ("tracks", {"labels": ["set"], "network": "yolo11"}, "is a mask"),
        ("marks", {"start": "none.onnx"}, "no such file"),
        ("marks", {"start": BUNDLED_MODELS / "tracks.onnx"}, "another"),
        ("marks", {"start": BUNDLED_MODELS / "marks.json"}, "not an ONNX"),
    ],
)
def test_train_leaves_no_files_when_options_invalid(tmp_path, name, options, message):
    with pytest.raises(RailGisError, match=message):
        rail_gis.train(name, tmp_path / "models", steps=1, test_images=1, **options)
    assert not (tmp_path / "models").exists()
