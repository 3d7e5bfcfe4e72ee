import shutil

import numpy as np
import pytest

from rail_gis import ModelError
from rail_gis.vision.images import encode_crop
from rail_gis.vision.model import BUNDLED_MODELS, load_model
from rail_gis.vision.novelty import MAX_NOVELTY, NoveltyReference, load_novelty_reference


def draw_noise_crops(seed, cell_px):
    cells = np.random.default_rng(seed).integers(0, 255, (12, 64 // cell_px, 64 // cell_px, 3), np.uint8)
    return [encode_crop(image.repeat(cell_px, 0).repeat(cell_px, 1), (0, 0, 64, 64)) for image in cells]


@pytest.fixture
def model(tmp_path):
    for suffix in ("onnx", "json"):
        shutil.copy(BUNDLED_MODELS / f"fasteners.{suffix}", tmp_path)
    return load_model("fasteners", tmp_path)


def test_novelty_reference_separates_other_images_and_belongs_to_its_weights(model):
    assert load_novelty_reference(model) is None
    NoveltyReference.fit_crops(model, draw_noise_crops(0, 1), draw_noise_crops(1, 1)).save_beside(
        model.weights
    )
    reference = load_novelty_reference(model)
    similar, different = (np.median(reference.compute_novelty(draw_noise_crops(1, px))) for px in (1, 16))
    assert similar < MAX_NOVELTY < different
    shutil.copy(BUNDLED_MODELS / "marks.onnx", model.weights)
    assert load_novelty_reference(model) is None


def test_load_novelty_reference_raises_when_file_damaged(model):
    model.weights.with_suffix(".npz").write_bytes(b"PK\x03\x04 truncated")
    with pytest.raises(ModelError, match=r"fasteners\.npz: the file is damaged"):
        load_novelty_reference(model)


def test_bundled_fastener_weights_have_current_novelty_reference():
    assert load_novelty_reference(load_model("fasteners")), "run tools/build_novelty_reference.py"
