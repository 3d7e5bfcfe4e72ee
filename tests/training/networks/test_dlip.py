import json
from functools import cache

import numpy as np
import pytest
import torch

import rail_gis
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.model_configs import DLIP_PARTS, MODEL_CONFIGS
from rail_gis.training.network_selection import select_network
from rail_gis.training.networks.dlip import STRIDES, Dlip, merge_levels
from rail_gis.training.networks.dlip_loss import (
    assign_simota,
    build_grid,
    compute_dlip_loss,
    compute_eiou_loss,
    compute_focal_loss,
)
from rail_gis.training.networks.onnx_io import load_weights
from rail_gis.vision.model import decode_boxes, load_model

PIXELS = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
SAMPLES = [
    Sample(PIXELS, np.array([[8.0, 10, 40, 58], [60, 0, 90, 20]]), np.array([2, IGNORED])),
    Sample(PIXELS[::-1]),
]


@cache
def run_training_step(*without):
    torch.manual_seed(0)
    network = Dlip(4, without)
    pixels = torch.from_numpy(np.stack([sample.pixels for sample in SAMPLES])).permute(0, 3, 1, 2).float()
    loss = compute_dlip_loss(network(pixels), SAMPLES, 8, without)
    loss.backward()
    assert all(value.grad.isfinite().all() for value in network.parameters())
    return sum(value.numel() for value in network.parameters()), loss.item()


@pytest.mark.parametrize("component", DLIP_PARTS)
def test_dlip_component_can_be_disabled(component):
    (size, loss), (full_size, full_loss) = run_training_step(component), run_training_step()
    assert loss != full_loss
    assert (size == full_size) == (component in ("simota", "focal", "eiou"))


def test_eiou_and_focal_losses_match_reference_values():
    box, true = torch.tensor([0.0, 0, 2, 2]), torch.tensor([1.0, 0, 5, 2])
    assert compute_eiou_loss(box, true) == pytest.approx(1 - 2 / 10 + 4 / 29 + 4 / 25, abs=1e-5)
    assert compute_focal_loss(torch.zeros(2), torch.tensor([1.0, 0])) == pytest.approx(
        np.log(2) / 4 * np.array([0.25, 0.75])
    )


def test_assign_simota_selects_dynamic_k_cells():
    true = torch.tensor([[[0.0, 0, 10, 10]]])
    widths = torch.tensor([0.1] * 9 + [9, 10, 8, 0.1])
    boxes = torch.stack([0 * widths, 0 * widths, widths, 0 * widths + 10], -1)[None]
    anywhere = torch.ones(1, 1, 13, dtype=torch.bool)
    picked = assign_simota(torch.zeros(1, 13, 7), boxes, true, torch.tensor([[1]]), anywhere, anywhere)[1]
    assert picked[0, 0].nonzero().ravel().tolist() == [9, 10]


@pytest.mark.parametrize("level", range(3))
def test_merge_levels_preserves_boxes_of_every_level(level):
    maps = [torch.full((1, 7, 64 // stride, 96 // stride), -9.0) for stride in STRIDES]
    maps[level][0, :, 1, 2] = torch.tensor([3, *np.arcsinh([0.4, 0.5, 0.3, 0.2]), -2, 2])
    centres, strides = build_grid(64, 96)
    cell = torch.cat([level.flatten(2) for level in maps], 2)[0, 0].argmax()
    detections = decode_boxes(merge_levels(maps)[0].numpy(), 8, 0.5)
    expected = np.tile(centres[cell], 2) + strides[cell].item() * np.array([-0.4, -0.5, 0.3, 0.2])
    assert detections.xyxy == pytest.approx(expected[None], abs=1e-3)
    assert detections.class_id.tolist() == [1]


def test_train_exports_dlip_for_inference_engine(tmp_path):
    rail_gis.train("fasteners", tmp_path, network="DLIP", without=["pan"], steps=1, batch=2, test_images=1)
    model, network = load_model("fasteners", tmp_path), Dlip(4, ["pan"]).eval()
    load_weights(network, model.weights)
    with torch.no_grad():
        expected = network(torch.from_numpy(PIXELS).permute(2, 0, 1)[None].float())[0].numpy()
    assert model.engine(PIXELS)[0][0] == pytest.approx(expected[0], abs=0.1)
    assert "--network dlip --without pan" in model.card.command
    assert model.card.dlip_without == ["pan"]
    with pytest.raises(rail_gis.RailGisError, match="another network"):
        load_weights(Dlip(4), model.weights)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("fasteners", {"network": "yolo"}, "centre-point, dlip"),
        ("fasteners", {"without": ["lam"]}, "Add --network dlip"),
        ("fasteners", {"network": "dlip", "without": ["head"]}, "no part named 'head'"),
        ("tracks", {"network": "dlip"}, "is a mask"),
    ],
)
def test_train_raises_when_network_options_invalid(tmp_path, name, options, cause):
    with pytest.raises(rail_gis.RailGisError, match=cause):
        rail_gis.train(name, tmp_path, **options)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"dlip_without": ["pan"]}, ("dlip", ["pan"])),
        ({"dlip_without": []}, ("dlip", [])),
        ({"dlip_without": None, "command": "train --network dlip"}, ("centre-point", [])),
        ({"command": "train --network dlip --without lam --without-season winter"}, ("dlip", ["lam"])),
        ({"command": "train --steps 1"}, ("centre-point", [])),
    ],
)
def test_select_network_reads_architecture_from_current_and_older_cards(tmp_path, fields, expected):
    card = {"name": "fasteners", "classes": ["normal"], "metres_per_px": 0.0035} | fields
    (tmp_path / "a.json").write_text(json.dumps(card))
    (tmp_path / "a.onnx").touch()
    config = select_network(
        "fasteners", MODEL_CONFIGS["fasteners"], None, [], tmp_path / "a.onnx", None, None
    )
    assert (config.network, config.without) == expected
