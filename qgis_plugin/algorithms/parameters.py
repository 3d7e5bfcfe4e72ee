"""Conversion of option specifications to Processing parameters, and of their values to CLI arguments."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterDateTime,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterPoint,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameters,
    QgsProcessingParameterString,
)

from ..engine.arguments import format_crs
from ..engine.input_files import write_features
from ..widgets.inputs import INVENTORY_FILE_FILTER
from .specs import OptionSpec

_SOURCE_TYPES = {
    "route": [QgsProcessing.SourceType.TypeVectorLine, QgsProcessing.SourceType.TypeVectorPoint],
    "points": [QgsProcessing.SourceType.TypeVectorPoint],
}


def create_parameter(option: OptionSpec) -> QgsProcessingParameterDefinition:
    parameter = _create_typed_parameter(option, option["name"].upper(), option["label"])
    parameter.setHelp(html.escape(option["help"]))
    if option["default"] not in (None, ""):
        parameter.setDefaultValue(option["default"])
    elif not option["required"]:
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagOptional)
    if option["advanced"]:
        parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
    return parameter


def _create_typed_parameter(option: OptionSpec, name: str, label: str) -> QgsProcessingParameterDefinition:
    kind = option["kind"]
    file_filter = (
        INVENTORY_FILE_FILTER if kind.startswith("inventory") else option.get("filter", "All files (*.*)")
    )
    if kind in ("integer", "number"):
        return _create_number_parameter(option, name, label)
    if kind in _SOURCE_TYPES:
        return QgsProcessingParameterFeatureSource(name, label, _SOURCE_TYPES[kind])
    if kind == "field":
        return QgsProcessingParameterField(
            name, label, parentLayerParameterName=option["layer_option"].upper()
        )
    if kind == "choice":
        return QgsProcessingParameterEnum(
            name, label, option["choices"], allowMultiple=option["multiple"], usesStaticStrings=True
        )
    if kind == "date":
        return QgsProcessingParameterDateTime(name, label, QgsProcessingParameterDateTime.Type.Date)
    if kind in ("file", "inventory"):
        return QgsProcessingParameterFile(name, label, fileFilter=file_filter)
    if kind == "directory":
        return QgsProcessingParameterFile(name, label, QgsProcessingParameterFile.Behavior.Folder)
    if kind in ("file_out", "inventory_out"):
        destination = QgsProcessingParameterFileDestination(name, label, file_filter)
        if kind == "inventory_out":  # an existing inventory is updated, not replaced
            destination.setMetadata({"widget_wrapper": {"dontconfirmoverwrite": True}})
        return destination
    if kind in ("text", "tuple"):
        return QgsProcessingParameterString(name, label, multiLine=option["multiple"])
    parameter_classes = {
        "flag": QgsProcessingParameterBoolean,
        "crs": QgsProcessingParameterCrs,
        "point": QgsProcessingParameterPoint,
        "raster": QgsProcessingParameterRasterLayer,
        "directory_out": QgsProcessingParameterFolderDestination,
    }
    return parameter_classes[kind](name, label)


def _create_number_parameter(option: OptionSpec, name: str, label: str) -> QgsProcessingParameterNumber:
    types = QgsProcessingParameterNumber.Type
    parameter = QgsProcessingParameterNumber(
        name, label, types.Integer if option["kind"] == "integer" else types.Double
    )
    if option["min"] is not None:
        parameter.setMinimum(option["min"])
    if option["max"] is not None:
        parameter.setMaximum(option["max"])
    return parameter


def read_parameter_values(
    option: OptionSpec,
    parameter: QgsProcessingParameterDefinition,
    values: dict[str, Any],
    context: QgsProcessingContext,
    temporary_directory: Path,
) -> list[str]:
    """Return a parameter's values as strings: none if it is unset, several for a list or a pair."""
    reader, kind, arguments = QgsProcessingParameters, option["kind"], (parameter, values, context)
    if kind == "flag":
        return [str(reader.parameterAsBool(*arguments))]
    if values.get(parameter.name()) in (None, "", []):  # the NULL of QGIS compares equal to None
        return []
    if kind in _SOURCE_TYPES:
        return [str(_export_feature_source(parameter, values, context, temporary_directory))]
    if kind == "raster":
        return [_get_raster_path(parameter, values, context)]
    if kind == "point":
        point = reader.parameterAsPoint(*arguments, QgsCoordinateReferenceSystem("EPSG:4326"))
        return [f"{point.x():.9f}", f"{point.y():.9f}"]
    if kind == "choice" and option["multiple"]:
        return list(reader.parameterAsEnumStrings(*arguments))
    if kind == "tuple":
        return list(reader.parameterAsString(*arguments).split())
    readers = {
        "integer": reader.parameterAsInt,
        "number": reader.parameterAsDouble,
        "crs": lambda *arguments: format_crs(reader.parameterAsCrs(*arguments)),
        "date": lambda *arguments: reader.parameterAsDate(*arguments).toString("yyyy-MM-dd"),
    }
    read_value = (
        reader.parameterAsFileOutput
        if parameter.isDestination()
        else readers.get(kind, reader.parameterAsString)
    )
    text = str(read_value(*arguments))
    return [line.strip() for line in (text.splitlines() if option["multiple"] else [text]) if line.strip()]


def format_arguments(option: OptionSpec, values: list[str]) -> list[str]:
    flags = option["flags"]
    if not flags or not values:
        return values
    if option["kind"] == "flag":
        return list(flags[:1] if values == ["True"] else flags[1:])
    if option["kind"] in ("point", "tuple"):
        return [flags[0], *values]
    return [f"{flags[0]}={value}" for value in values]


def _export_feature_source(
    parameter: QgsProcessingParameterDefinition,
    values: dict[str, Any],
    context: QgsProcessingContext,
    temporary_directory: Path,
) -> Path:
    source = QgsProcessingParameters.parameterAsSource(parameter, values, context)
    if source is None:
        raise QgsProcessingException(f"{parameter.description()}: {values[parameter.name()]} cannot be read.")
    features = source.getFeatures(
        QgsFeatureRequest(), QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    )
    return write_features(
        temporary_directory / parameter.name(),
        source.sourceName(),
        features,
        source.fields(),
        source.wkbType(),
        source.sourceCrs(),
    )


def _get_raster_path(
    parameter: QgsProcessingParameterDefinition, values: dict[str, Any], context: QgsProcessingContext
) -> str:
    layer = QgsProcessingParameters.parameterAsRasterLayer(parameter, values, context)
    if layer is None or layer.providerType() != "gdal":
        raise QgsProcessingException(
            f"{parameter.description()}: choose a raster that is a file, such as a GeoTIFF."
        )
    return str(layer.source())
