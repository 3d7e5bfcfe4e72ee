"""Pascal VOC datasets: one XML file for each image."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from rail_gis.errors import InputError
from rail_gis.vision.datasets.annotations import (
    AnnotatedImage,
    Annotation,
    Dataset,
    ImageIndex,
    infer_split,
    read_oriented_size,
    read_split_lists,
)


def read_voc_dataset(directory: Path, files: list[Path]) -> Dataset:
    index, split_by_stem, images, skipped = ImageIndex(directory), read_split_lists(directory), [], {}
    for file in files:
        try:
            root = ElementTree.parse(file).getroot()
        except (ParseError, DefusedXmlException) as error:
            raise InputError(f"{file}: it is not valid XML ({error}). Export it again.") from error
        if root.tag != "annotation":
            continue
        # Files are often renamed in pairs, which leaves `filename` stale.
        path = index.find_image(file.stem, file) or index.find_image(
            root.findtext("filename", "").strip(), file
        )
        if path is None:
            skipped[str(file)] = "its image is missing; export the images too"
            continue
        try:
            width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
            size = (width, height) if width and height else read_oriented_size(path)
            annotations = [_parse_object(label, size) for label in root.findall("object")]
        except ValueError as error:
            raise InputError(
                f"{file}: each object needs numbers for xmin, ymin, xmax and ymax. Export it again."
            ) from error
        images.append(
            AnnotatedImage(
                path, infer_split(path.parent, directory) or split_by_stem.get(path.stem), annotations, size
            )
        )
    names = sorted({annotation.name for image in images for annotation in image.annotations})
    return Dataset(directory, names, images, skipped)


def _parse_object(label: Element, size: tuple[float, float]) -> Annotation:
    box = [float(label.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax")]
    corners = [float(value.text or "") for value in label.iterfind("polygon//*") if not len(value)]
    return Annotation(
        label.findtext("name", "").strip(),
        np.asarray_chkfinite(box) / np.tile(size, 2),
        [np.reshape(corners, (-1, 2)) / size] if corners else [],
        label.findtext("difficult", "").strip() == "1",
    )
