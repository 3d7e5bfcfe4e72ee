"""Writers for the files that the engine reads."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFields,
    QgsGeometry,
    QgsVectorFileWriter,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QIODevice, QSaveFile

from .process_runner import TaskError


def write_text_atomically(path: Path, text: str) -> None:
    """Replace `path` with `text` in UTF-8. On failure, raise `TaskError` and leave the file unchanged."""
    file, data = QSaveFile(str(path)), text.encode()
    if not (file.open(QIODevice.OpenModeFlag.WriteOnly) and file.write(data) == len(data) and file.commit()):
        raise TaskError(f"{path} cannot be written: {file.errorString()}. The file is unchanged.")


def write_features(
    directory: Path,
    name: str,
    features: Iterable[QgsFeature],
    fields: QgsFields,
    wkb_type: Qgis.WkbType,
    crs: QgsCoordinateReferenceSystem,
) -> Path:
    """Write features to a new GeoPackage, and return its path.

    Args:
        directory: A temporary directory, created if missing.
        name: The layer's name. The file is named after it, because engine messages quote the file name.
        features: The features, including the layer's filter, unsaved edits and joins.
        fields: The attribute schema of `features`.
        wkb_type: The geometry type of `features`. Curves are linearized.
        crs: The CRS assigned to the layer.
    """
    directory.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w -]+", "_", name)[:60].strip() or "layer"
    path = directory / f"{name}.gpkg"
    save_options = QgsVectorFileWriter.SaveVectorOptions()
    save_options.driverName = "GPKG"
    save_options.layerName = name
    save_options.layerOptions = ["FID=copy_fid", "GEOMETRY_NAME=copy_geom"]  # allows a non-unique `fid` field
    wkb_type = QgsWkbTypes.linearType(wkb_type)
    writer = QgsVectorFileWriter.create(
        str(path), fields, wkb_type, crs, QgsCoordinateTransformContext(), save_options
    )
    for feature in features:
        if feature.hasGeometry():
            geometry = feature.geometry()
            feature.setGeometry(QgsGeometry(geometry.constGet().segmentize()))  # the engine cannot read arcs
        if not writer.addFeature(feature):
            break
    error = writer.errorMessage()
    del writer  # closes the file
    if error:
        raise TaskError(f"The layer {name} cannot be copied for the engine: {error}")
    return path
