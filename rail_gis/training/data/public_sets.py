"""The public datasets that the bundled weights are trained on, with their credits."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rail_gis.training.data.sample import Sample
from rail_gis.vision.datasets.yolo import read_yolo_labels
from rail_gis.vision.images import list_images, read_image

_RF100 = (
    "photos of Roboflow RF100-VL's defect-detection (Apache-2.0 or MIT, known second-hand), "
    "via VigneshwariJayaprakash/railway-track-inspector; model-labelled"
)


@dataclass(frozen=True)
class PublicSet:
    """A set's credit for the model card, and the directory of its training images."""

    credit: str
    image_directory: str = "images"


PUBLIC_SETS = {
    "backgrounds": PublicSet(
        "backgrounds: Andrew Zaborowski and OpenStreetMap-PL (merkato/odm_boruszyn_kap, CC BY 3.0); "
        "Dennis Baldwin (OpenDroneMap/odm_data_caliterra, CC0)",
        ".",
    ),
    "catenary-drone-closeups": PublicSet(
        "catenary-drone-closeups: photos of chaomacv/RAIL-SECURTTY-BENCH (MIT); model-labelled"
    ),
    "drone-negatives": PublicSet(
        "drone-negatives: OpenDroneMap/odm_data_lewis and odm_data_garfield_msp (CC0)"
    ),
    "fasteners-missing-clips": PublicSet(f"fasteners-missing-clips: {_RF100}"),
    "fasteners-topdown": PublicSet(
        "fasteners-topdown, train: frames and labels by Roboflow user paul-jzo2d, public domain "
        "as stated by the uploader, via albipuliga/Railroad-CV-Detection",
        "images/train",
    ),
    "insulators": PublicSet(
        "insulators, train: photos and labels by Zheng, Wu, Zhang, Wang and Xu, Sensors 22(22), 8801 "
        "(CC BY 4.0 as stated by the redistributor)",
        "images/train",
    ),
    "joints-side-view": PublicSet(f"joints-side-view: {_RF100}"),
    "poles-norway": PublicSet(
        "poles-norway: photos and labels by Sander Mikael Løtuft (MIT)", "images/train"
    ),
    "poles-ttpla": PublicSet(
        "poles-ttpla: photos and labels by Abdelfattah, Wang and Wang, TTPLA, ACCV 2020 (Apache-2.0)"
    ),
    "textures": PublicSet("Textures: Poly Haven and scikit-image (CC0)", "."),
    "track-low-drone": PublicSet(
        "track-low-drone: photos and masks of amohanty03/yolo_railway (CC BY 4.0 as stated in its export)"
    ),
}


def read_yolo_samples(root: Path, image_directory: str, class_map: Mapping[int, int]) -> list[Sample]:
    """Read one split of a dataset in YOLO's layout.

    Args:
        root: The dataset's directory.
        image_directory: The images' directory relative to `root`, such as `images/train`.
        class_map: The model's class index for each of the set's. Boxes of other classes are dropped.

    Returns:
        One sample for each image, with a mask where the set has `masks/STEM.png`.
    """
    samples = []
    for path in list_images(root / image_directory):
        pixels, size_px = read_image(path)
        label_path = root / image_directory.replace("images", "labels") / f"{path.stem}.txt"
        class_id, xyxy = read_yolo_labels(label_path, size_px)
        is_mapped = np.isin(class_id, list(class_map))
        mapped_id = np.array([class_map[index] for index in class_id[is_mapped].tolist()], int)
        mask_path = root / "masks" / f"{path.stem}.png"
        mask = (read_image(mask_path)[0][..., 0] > 0) * np.uint8(255) if mask_path.exists() else None
        samples.append(Sample(pixels, xyxy[is_mapped], mapped_id, mask))
    return samples
