import cv2
import numpy as np
import pytest

from rail_gis.errors import InputError
from rail_gis.training.data.augmentation import paste_sample, scale_sample, transpose_sample
from rail_gis.training.data.public_sets import PUBLIC_SETS, read_yolo_samples
from rail_gis.training.data.sample import IGNORED, Sample
from rail_gis.training.model_configs import MODEL_CONFIGS


def write_set(data_directory, name):
    image_directory = PUBLIC_SETS[name].image_directory
    images, labels = (
        data_directory / name / image_directory.replace("images", kind) for kind in ("images", "labels")
    )
    for directory in (images, labels):
        directory.mkdir(parents=True, exist_ok=True)
    for stem in "ab":
        cv2.imwrite(images / f"{stem}.jpg", np.full((300, 400, 3), 120, np.uint8))
        rows = [f"{index} {0.2 * (index + 1):.1f} 0.5 0.1 0.2\n" for index in range(4)]
        (labels / f"{stem}.txt").write_text("".join(rows))


def test_read_yolo_samples_maps_and_drops_classes(tmp_path):
    write_set(tmp_path, "insulators")
    sample = read_yolo_samples(tmp_path / "insulators", "images/train", {1: 0, 2: IGNORED})[0]
    assert sample.class_id.tolist() == [0, IGNORED]
    assert sample.xyxy == pytest.approx(np.array([[140, 120, 180, 180], [220, 120, 260, 180]]))


def test_source_credits_only_the_sets_in_data(tmp_path):
    write_set(tmp_path, "joints-side-view")
    assert MODEL_CONFIGS["fasteners"].source(tmp_path).credits[1:] == [PUBLIC_SETS["joints-side-view"].credit]


def test_source_raises_when_data_has_no_public_set(tmp_path):
    with pytest.raises(InputError, match="expected one or more of the directories backgrounds"):
        MODEL_CONFIGS["fasteners"].source(tmp_path)


@pytest.mark.parametrize("name", ["tracks", "structures", "components"])
def test_sample_real_image_returns_boxes_inside_the_window(tmp_path, name):
    for set_name in PUBLIC_SETS:
        write_set(tmp_path, set_name)
    source, rng = MODEL_CONFIGS[name].source(tmp_path), np.random.default_rng(0)
    for _ in range(20):
        sample = source.sample_real_image(rng)
        assert sample.pixels.shape == (source.size_px, source.size_px, 3)
        assert ((sample.xyxy >= 0) & (sample.xyxy <= source.size_px)).all()


@pytest.mark.parametrize("seed", range(4))
def test_paste_sample_keeps_the_box_on_its_object(seed):
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[20:60, 40:120] = 255
    photo = transpose_sample(
        scale_sample(Sample(pixels, np.array([[40.0, 20, 120, 60]]), np.array([0])), 0.5)
    )
    background = np.full((128, 128, 3), 50, np.uint8)
    pasted = paste_sample(np.random.default_rng(seed), photo, background, np.array([10, 30]), 0)
    left, top, width, height = cv2.boundingRect((pasted.pixels[..., 0] > 128).astype(np.uint8))
    assert pasted.xyxy[0] == pytest.approx([left, top, left + width, top + height], abs=1)
    assert (pasted.pixels[0, 0] == 50).all()
