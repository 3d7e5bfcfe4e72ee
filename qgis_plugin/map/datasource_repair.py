"""Repair of layer sources in the embedded project of a renamed or copied inventory.

The project stores the inventory's file name, so its layers would be invalid or refer to the original file.
"""

from __future__ import annotations

from pathlib import Path

from qgis.core import Qgis, QgsDataProvider, QgsPathResolver, QgsProject

from ..data.layers import find_inventory_layers

_FILE_NAME_ENTRY = ("RailGis", "File")
# A path preprocessor avoids the dialog about unavailable layers, but crashes QGIS 3.34.
_SUPPORTS_PATH_PREPROCESSOR = Qgis.versionInt() >= 34400


class DatasourceRepair:
    def __init__(self) -> None:
        self._preprocessor_id = (
            QgsPathResolver.setPathPreprocessor(_preprocess_path) if _SUPPORTS_PATH_PREPROCESSOR else None
        )
        QgsProject.instance().readProject.connect(_repair_datasources)

    def unload(self) -> None:
        if self._preprocessor_id:
            QgsPathResolver.removePathPreprocessor(self._preprocessor_id)
        QgsProject.instance().readProject.disconnect(_repair_datasources)


def _detect_renaming() -> tuple[Path, Path] | None:
    """Return the path that the project refers to and the path that contains it, or None if they are equal."""
    project = QgsProject.instance()
    stored_name, has_entry = project.readEntry(*_FILE_NAME_ENTRY)
    if not (has_entry and project.fileName().startswith("geopackage:")):
        return None
    actual_path = Path(project.projectStorage().filePath(project.fileName()))
    return None if actual_path.name == stored_name else (actual_path.parent / stored_name, actual_path)


def _preprocess_path(path: str) -> str:
    paths = _detect_renaming() if path.startswith("./") else None
    return f"./{paths[1].name}" if paths and path == f"./{paths[0].name}" else path


def _repair_datasources() -> None:
    if not (paths := _detect_renaming()):
        return
    with QgsProject.blockDirtying(QgsProject.instance()):
        for layer in find_inventory_layers(paths[0]):
            source = f"{paths[1]}|{layer.source().partition('|')[2]}"
            layer.setDataSource(source, layer.name(), "ogr", QgsDataProvider.ProviderOptions())
        QgsProject.instance().writeEntry(*_FILE_NAME_ENTRY, paths[1].name)
