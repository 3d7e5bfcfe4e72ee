import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as run_lengths

from rail_gis import RailGisError
from rail_gis.resources import get_resource_directory
from rail_gis.training.data.sample import IGNORED
from rail_gis.training.finetuning.labelled_images import build_training_set, choose_unscaled_size
from rail_gis.training.finetuning.splits import split_images
from rail_gis.training.model_configs import MODEL_CONFIGS
from rail_gis.vision.datasets.loader import read_dataset
from rail_gis.vision.model import load_model

BOX = [20, 10, 60, 40]  # in an image of 100 x 80 px
LINE = "1 0.4 0.3125 0.4 0.375\n"
NAMES = "names: [Signal, Poles]\n"
VOC = """<annotation><filename>stale.jpg</filename><size><width>100</width><height>80</height></size><object>
<name>pole</name><bndbox><xmin>20</xmin><xmax>60.0</xmax><ymin>10</ymin><ymax>40</ymax></bndbox>
</object></annotation>"""


def build_coco_json(file_name, name="POLE", size=(100, 80), **label):
    return json.dumps(
        {
            "info": {"year": "2026"},
            "images": [{"id": 0, "file_name": file_name, "width": size[0], "height": size[1]}],
            "categories": [{"id": 0, "name": "my-project"}, {"id": 7, "name": name}],
            "annotations": [{"image_id": 0, "category_id": 7, "bbox": [20, 10, 40, 30], **label}],
        }
    )


def write_files(directory, files):
    """None stands for an image with a white box."""
    for number, (name, text) in enumerate(files.items()):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            pixels = np.zeros((80, 100, 3), np.uint8)
            pixels[10:40, 20:60], pixels[-1, -1] = 255, number
            cv2.imwrite(str(directory / name), pixels)
        else:
            (directory / name).write_bytes(text.encode())
    return directory


def read_training_set(path, model="structures", classes=None, metres_per_px=None):
    return build_training_set([read_dataset(path, model)], MODEL_CONFIGS[model], classes or {}, metres_per_px)


EXPORTS = {
    "Roboflow YOLO": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\n" + NAMES,
        **{f"{split}/images/a.b.jpg": None for split in ("train", "valid")},
        **{f"{split}/labels/a.b.txt": LINE for split in ("train", "valid")},
    },
    "Ultralytics, saved on Windows": {
        "rail.yml": "\ufeffpath: D:\\sets\r\ntrain: images\\a\r\nval: images\\b\r\nnames:\r\n  1: pole\r\n",
        **{f"images/{split}/a.JPG": None for split in "ab"},
        **{f"labels/{split}/a.txt": "\ufeff1\t0.4 0.3125 0.4 0.375 0.93\r\n\r\n" for split in "ab"},
    },
    "CVAT YOLO, unpacked on a Mac": {
        "job/obj.names": "signal\npole\n",
        "__MACOSX/job/._obj.names": "\0",
        **{f"job/obj_{split}_data/a.png": None for split in ("Train", "Validation")},
        **{f"job/obj_{split}_data/a.txt": LINE for split in ("Train", "Validation")},
    },
    "CVAT Ultralytics, polygons": {
        "data.yaml": "train: train.txt\nval: val.txt\n" + NAMES,
        "train.txt": "data/images/a.png",
        "val.txt": "data/images/b.png",
        **{f"images/{stem}.png": None for stem in "ab"},
        **{f"labels/{stem}.txt": "1 0.2 0.125 0.6 0.125 0.5 0.5" for stem in "ab"},
    },
    "Roboflow COCO": {
        **{f"{split}/a.jpg": None for split in ("train", "valid")},
        **{
            f"{split}/_annotations.coco.json": build_coco_json("a.jpg", segmentation=[])
            for split in ("train", "valid")
        },
    },
    "CVAT COCO": {
        **{f"images/{split}/a.jpg": None for split in ("Train", "Validation")},
        **{
            f"annotations/instances_{split}.json": build_coco_json("a.jpg")
            for split in ("Train", "Validation")
        },
    },
    "CVAT VOC": {
        "ImageSets/Main/train.txt": "a\n",
        "ImageSets/Main/val.txt": "b\n",
        **{f"JPEGImages/{stem}.jpg": None for stem in "ab"},
        **{f"Annotations/{stem}.xml": VOC for stem in "ab"},
    },
    "ours": {
        "components/images/train/a.jpg": None,
        **{f"structures/images/{split}/a.jpg": None for split in ("train", "val")},
        **{
            f"structures/{split}.json": build_coco_json(f"images/{split}/a.jpg") for split in ("train", "val")
        },
    },
}
UNSPLIT = {
    "Label Studio YOLO": {"classes.txt": "x\nPole\n", "images/a.jpg": None, "labels/a.txt": LINE},
    "Label Studio COCO": {"result.json": build_coco_json("..\\..\\upload\\3\\a.jpg"), "images/a.jpg": None},
    "Label Studio VOC": {"Annotations/a.xml": VOC, "images/a.jpg": None},
}


@pytest.mark.parametrize("layout", [*EXPORTS, *UNSPLIT])
def test_read_dataset_gives_same_labels_for_every_layout(tmp_path, layout):
    training_set = read_training_set(write_files(tmp_path / "my test set", (EXPORTS | UNSPLIT)[layout]))
    splits = sorted(image.image.split for image in training_set.images)
    assert splits == (["train", "val"] if layout in EXPORTS else [None])
    for image in training_set.images:
        sample = image.read_sample(as_mask=False)
        assert sample.xyxy.tolist() == [pytest.approx(BOX)]
        assert sample.class_id.tolist() == [0]
        assert image.labelled.tolist() == [True, False, False, False, False]
    assert not training_set.skipped
    assert not training_set.notes


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": LINE}, "class names, in data.yaml or classes.txt"),
        ({"data.yaml": NAMES}, "no image with labels.*no label file"),
        ({"data.yaml": NAMES, "a.txt": "1 40 25 40 30"}, "a.txt, line 1: .* not pixels"),
        ({"data.yaml": NAMES, "a.txt": LINE + "1 0,4 0,3 0,4 0,3"}, "line 2: .*decimal points"),
        ({"data.yaml": NAMES, "a.txt": "2 0.4 0.3 0.4 0.3"}, "there is no class 2"),
        ({"data.yaml": NAMES, "a.txt": "1 0.4 0.3 nan 0.3"}, "from 0 to 1"),
        ({"data.yaml": "names: [pole", "a.txt": LINE}, "data.yaml: it is not YAML"),
        ({"data.yaml": "names: [tree, mast]", "a.txt": LINE}, '--class "mast=pole"'),
        ({"data.yaml": NAMES + "metres_per_px: -1", "a.txt": LINE}, "between 0 and 10"),
        ({"a.json": build_coco_json("b.jpg")}, "export the images too"),
        ({"a.json": build_coco_json("a.jpg")[:-9]}, "a.json: it is not a COCO file"),
        ({"a.xml": VOC.replace("60.0", "")}, "a.xml: each object needs numbers"),
        ({"marks/images/a.jpg": None}, "labels for marks, but none for `structures`"),
    ],
)
def test_read_dataset_raises_with_cause_when_invalid(tmp_path, files, message):
    with pytest.raises(RailGisError, match=message):
        read_training_set(write_files(tmp_path, {"a.jpg": None} | files))


@pytest.mark.parametrize(
    ("model", "names", "classes", "numbers"),
    [
        ("structures", "[mast, Signals, tree]", None, [IGNORED, 3, IGNORED]),
        ("structures", "[mast, Signals, tree]", {"Mast": "pole", "tree": "background"}, [0, 3]),
        ("components", "[Electrical Component, pole-top, insulator]", None, [1, 3, 0]),
        ("components", "[pole, Cantilevers, insulator]", None, [0]),
        ("marks", "[7, n, '[SL]']", None, [7, 23, 41]),
    ],
)
def test_build_training_set_maps_classes_by_name(tmp_path, model, names, classes, numbers):
    lines = "".join(f"{number} 0.5 0.5 0.2 0.2\n" for number in range(3))
    training_set = read_training_set(
        write_files(tmp_path, {"a.jpg": None, "a.txt": lines, "data.yaml": f"names: {names}"}), model, classes
    )
    assert training_set.images[0].class_id.tolist() == numbers
    assert len(training_set.notes) == numbers.count(IGNORED)


def test_build_training_set_skips_unlabelled_and_unreadable_images(tmp_path):
    files = {
        "data.yaml": NAMES,
        "a.jpg": None,
        "a.txt": "",
        "b.jpg": None,
        "c.jpg": "no image",
        "c.txt": LINE,
    }
    training_set = read_training_set(write_files(tmp_path, files))
    assert [image.image.path.name for image in training_set.images] == ["a.jpg"]
    assert sorted(training_set.skipped) == [str(tmp_path / "b.jpg"), str(tmp_path / "c.jpg")]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_sample_applies_exif_orientation(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    write_files(tmp_path, {"a.png": None, "a.txt": LINE, "data.yaml": NAMES})
    with Image.open(tmp_path / "a.png") as stored:
        stored.save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.png").unlink()
    with Image.open(tmp_path / "a.jpg") as image:
        shown = np.asarray(ImageOps.exif_transpose(image))
    assert (
        np.abs(
            read_training_set(tmp_path).images[0].read_sample(as_mask=False).pixels - shown.astype(int)
        ).mean()
        < 1
    )
    if orientation == 6:  # a file that states the stored size has its boxes in stored pixels
        write_files(tmp_path, {"a.json": build_coco_json("a.jpg")})
        assert (
            read_training_set(tmp_path / "a.json")
            .images[0]
            .read_sample(as_mask=False)
            .pixels[10:40, 20:60]
            .mean()
            > 240
        )


def encode_mask():
    mask = np.zeros((80, 100), np.uint8, order="F")
    mask[10:40, 20:60] = 1
    return {"size": [80, 100], "counts": run_lengths.encode(mask)["counts"].decode()}


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "names: [track]", "a.txt": "0 0.2 0.125 0.6 0.125 0.6 0.5 0.2 0.5"},
        {"a.json": build_coco_json("a.png", "Tracks", segmentation=[[20, 10, 60, 10, 60, 40, 20, 40]])},
        {"a.json": build_coco_json("a.png", "track", segmentation=encode_mask(), iscrowd=1)},
    ],
)
def test_read_sample_rasterizes_polygons_and_rle_masks(tmp_path, files):
    sample = (
        read_training_set(write_files(tmp_path, {"a.png": None} | files), "tracks")
        .images[0]
        .read_sample(as_mask=True)
    )
    assert np.mean(sample.mask != sample.pixels[..., 0]) < 0.012


def test_build_training_set_raises_when_track_is_a_box(tmp_path):
    with pytest.raises(RailGisError, match="Export polygons"):
        read_training_set(
            write_files(tmp_path, {"a.png": None, "a.json": build_coco_json("a.png", "track")}), "tracks"
        )


def test_build_training_set_takes_scale_from_dataset_option_or_exif(tmp_path):
    write_files(tmp_path, {"a.jpg": None, "a.txt": LINE, "data.yaml": NAMES})
    assert read_training_set(tmp_path, metres_per_px=0.03).images[0].read_sample(as_mask=False).xyxy[
        0
    ] == pytest.approx(np.divide(BOX, 2))
    assert "too coarse" in read_training_set(tmp_path, metres_per_px=0.5).skipped[str(tmp_path / "a.jpg")]
    card = load_model("structures").card
    assert (
        choose_unscaled_size(read_training_set(tmp_path).images, card, nominal_px=50) == card.plain_image_px
    )
    assert choose_unscaled_size(read_training_set(tmp_path).images, card, nominal_px=320) == 800

    write_files(tmp_path, {"data.yaml": NAMES + "metres_per_px: 0.06"})
    assert read_training_set(tmp_path, metres_per_px=0.03).images[0].scale_factor == 1

    write_files(tmp_path, {"data.yaml": NAMES})
    shutil.copyfile(get_resource_directory("sample_data") / "flight" / "SIM_0001.JPG", tmp_path / "a.jpg")
    (image,) = read_training_set(tmp_path).images
    assert not image.is_unscaled
    assert 0.1 < image.scale_factor < 1


def write_images(directory, paths):
    files = {f"{path}.png": None for path in paths} | {f"{path}.txt": LINE for path in paths}
    return write_files(directory, files | {"data.yaml": NAMES})


def get_stems(images):
    return {image.image.path.stem for image in images}


def test_split_images_keeps_copies_in_one_split(tmp_path):
    write_images(tmp_path, [f"{number}_jpg.rf.{copy}" for number in range(30) for copy in "ab"])
    folds, scored = split_images(read_training_set(tmp_path).images, 2)
    sources = [
        {stem[:-1] for stem in get_stems(split)} for split in (folds[0].tuning, folds[1].tuning, scored)
    ]
    assert [len(split) for split in sources] == [12, 12, 6]
    assert len(set.union(*sources)) == 30
    assert get_stems(folds[0].training) == get_stems(folds[1].tuning)


@pytest.mark.parametrize(
    ("held_out", "tuning", "scored"), [(["val/v"], "1", "v"), (["val/v", "test/t"], "v", "t")]
)
def test_split_images_keeps_explicit_splits(tmp_path, held_out, tuning, scored):
    write_images(tmp_path, [*(f"train/{number}" for number in range(4)), *held_out])
    for suffix in ("png", "txt"):
        shutil.copyfile(tmp_path / f"val/v.{suffix}", tmp_path / f"train/leak.{suffix}")
    (fold,), held = split_images(read_training_set(tmp_path).images, 1)
    assert (get_stems(fold.training), get_stems(fold.tuning), get_stems(held)) == (
        set("0123") - {tuning},
        {tuning},
        {scored},
    )


def test_split_images_scores_every_dataset(tmp_path):
    first = write_images(tmp_path / "first", ["train/0", "train/1", "val/v"])
    second = write_images(tmp_path / "second", [f"test/{stem}" for stem in "abcdefgh"])
    for stem in "abc":  # `write_images` gives these the first set's pixels
        (second / "test" / f"{stem}.png").unlink()
    sets = [read_dataset(path, "structures") for path in (first, second)]
    (fold,), scored = split_images(build_training_set(sets, MODEL_CONFIGS["structures"], {}, None).images, 1)
    assert (get_stems(fold.training), get_stems(scored)) == (set("0dgh"), {"v", "f"})


def test_split_images_raises_when_too_few(tmp_path):
    with pytest.raises(RailGisError, match="Too few"):
        split_images(read_training_set(write_images(tmp_path, "ab")).images, 1)
