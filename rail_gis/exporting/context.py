"""State and helpers that the writers share: the data dictionary, coordinate columns and overlong texts."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import shapely

from rail_gis.exporting.checksums import format_checksum_list, sign_file
from rail_gis.exporting.layer_reader import LayerReader, RowBatch
from rail_gis.io.tables import DATA_DICTIONARY_TABLE
from rail_gis.schema.definitions import Field

LONG_TEXT_TABLE = "long_texts"
DICTIONARY_FIELDS = ("layer", "field", "exported_as", "type", "meaning", "values")
LONG_TEXT_FIELDS = ("table", "row", "field", "text")
_HEIGHT_AXIS = ("z", "Height, in its survey's datum")
_GEOGRAPHIC_AXES = (("lon", "Longitude"), ("lat", "Latitude"), _HEIGHT_AXIS)
_PROJECTED_AXES = (("x", "Easting"), ("y", "Northing"), _HEIGHT_AXIS)

# A spreadsheet evaluates a cell that starts like this. In some locales each semicolon starts a new cell.
_FORMULA = re.compile(r"(^|;)(?='*(?:[=+@\t\r]|-(?![\d.]*$)))")


@dataclass
class ExportContext:
    """The state of one export.

    Attributes:
        staging_directory: Where the writers put their files, until all are complete.
        output: The final output path.
        is_single_layer: Whether only one layer is exported, whose file then has the name of `output`.
        dictionary: The data dictionary's rows, with `DICTIONARY_FIELDS`.
        long_texts: The texts that exceed the format's limit, with `LONG_TEXT_FIELDS`.
        warnings: Messages for the user.
    """

    staging_directory: Path
    output: Path
    is_single_layer: bool
    dictionary: list[tuple[str | None, ...]] = field(default_factory=list)
    long_texts: list[tuple[str, int, str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def get_layer_path(self, layer: str, chunk_number: int = 1) -> Path:
        """Return the staged path of a layer, for a format with one layer per file."""
        name = format_chunk_name(
            self.output.stem + ("" if self.is_single_layer else f"_{layer}"), chunk_number
        )
        return self.staging_directory / f"{name}{self.output.suffix}"

    def describe_layer(
        self, reader: LayerReader, fields: Sequence[Field], names: Sequence[str] | None = None
    ) -> None:
        """Add a layer to the data dictionary. `names` are its fields' names in the file, if they differ."""
        layer = reader.layer
        crs = f"{layer.geometry} in {format_crs_label(reader)}" if layer.geometry else None
        self.dictionary.append((layer.name, None, None, crs, layer.description, None))
        self.dictionary += [
            (layer.name, f.name, name, f.type, f.description, ", ".join(f.values) or None)
            for f, name in zip(fields, names or [f.name for f in fields], strict=True)
        ]

    def write_side_tables(self) -> None:
        """Write the dictionary and the long texts as CSV, beside files that cannot hold them."""
        dictionary = get_side_table_path(self.staging_directory / self.output.name, DATA_DICTIONARY_TABLE)
        if self.long_texts:
            path = get_side_table_path(self.staging_directory / self.output.name, LONG_TEXT_TABLE)
            write_csv(path, [LONG_TEXT_FIELDS, *self.long_texts])
            self.warn_of_long_texts(path.name)
        checksums = format_checksum_list(sorted(self.staging_directory.iterdir()), self.output.stem)
        first_row, *rows = self.dictionary
        header = (*DICTIONARY_FIELDS, "checksums")
        write_csv(dictionary, [header, (*first_row, checksums), *((*row, None) for row in rows)])
        sign_file(dictionary)

    def warn_of_long_texts(self, location: str) -> None:
        names = ", ".join(dict.fromkeys(f"{table}.{name}" for table, _, name, _ in self.long_texts))
        self.warnings.append(
            f"Texts in {names} were too long for this format. The full texts are in {location}."
        )

    def drop_binary_fields(self, reader: LayerReader) -> LayerReader:
        """Return `reader` without its BLOB fields, and warn if it has one."""
        if names := [f.name for f in reader.fields if f.type == "BLOB"]:
            self.warnings.append(f"Only GeoPackage holds {reader.layer.name}.{names[0]}, so it is left out.")
        return replace(reader, fields=[f for f in reader.fields if f.type != "BLOB"])


def format_chunk_name(name: str, chunk_number: int) -> str:
    return name if chunk_number == 1 else f"{name}_{chunk_number}"


def get_side_table_path(output: Path, name: str) -> Path:
    """Return a side table's path. It names the format, so that `a.shp` and `a.csv` can share a directory."""
    return output.with_name(f"{output.stem}.{output.suffix[1:].lower()}.{name}.csv")


def format_crs_label(reader: LayerReader) -> str:
    authority = reader.crs.to_authority(min_confidence=100)
    return ":".join(authority) if authority else reader.crs.to_string()


def build_coordinate_fields(reader: LayerReader) -> list[Field]:
    """Return the fields that represent geometry in a plain table, prefixed if a user column has the name."""
    geometry_type = reader.layer.geometry
    if geometry_type is None:
        return []
    if geometry_type.startswith("Point"):
        axes = _GEOGRAPHIC_AXES if reader.crs.is_geographic else _PROJECTED_AXES
        fields = [Field(name, "REAL", text) for name, text in axes[: 3 if geometry_type == "Point Z" else 2]]
    else:
        fields = [Field("wkt", "TEXT", "The geometry, as well-known text")]
    fields.append(Field("crs", "TEXT", "The coordinate system"))
    existing_names = {f.name.casefold() for f in reader.fields}
    return [Field(f"geom_{f.name}", f.type, f.description) if f.name in existing_names else f for f in fields]


def build_coordinate_columns(reader: LayerReader, batch: RowBatch) -> list[Sequence[Any]]:
    """Return the values of `build_coordinate_fields` for one batch."""
    geometry_type = reader.layer.geometry
    if geometry_type is None:
        return []
    crs = [format_crs_label(reader)] * len(batch.geometries)
    if not geometry_type.startswith("Point"):
        return [shapely.to_wkt(batch.geometries, rounding_precision=-1).tolist(), crs]
    getters = (shapely.get_x, shapely.get_y, shapely.get_z)[: 2 + (geometry_type == "Point Z")]
    return [*([v if v == v else None for v in get(batch.geometries).tolist()] for get in getters), crs]


def escape_formulas(values: Sequence[str | None]) -> Sequence[str | None]:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    escaped = {text: _FORMULA.sub(r"\1'", text) for text in set(values) if text and _FORMULA.search(text)}
    return [escaped.get(text, text) if text else text for text in values] if escaped else values


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(
            [escape_formulas([c])[0] if isinstance(c, str) else c for c in row] for row in rows
        )
