"""Writing the map into the inventory: styles, the QGIS project and the plugin's map definition.

Each stored style and the project carry a hash of their content. If the hash is missing or differs, a user
has changed the item, and it is not overwritten.
"""

import json
import sqlite3
from collections.abc import Callable
from dataclasses import asdict
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from rail_gis.inventory.qgis_project.auxiliary_layers import write_flight_paths, write_km_posts
from rail_gis.inventory.qgis_project.forms import build_form_qml, format_field_label, read_relations
from rail_gis.inventory.qgis_project.project_xml import FILE_ENTRY, build_project_xml
from rail_gis.inventory.qgis_project.styles import (
    Style,
    build_categorized_style,
    format_style_name,
    parse_xml,
    read_map_definition,
    read_styles,
    serialize_xml,
)
from rail_gis.inventory.storage.connection import FORMAT_TABLE, list_column_names
from rail_gis.inventory.storage.tables import Tables
from rail_gis.schema.asset_classes import FAULTS
from rail_gis.schema.layers import ASSETS, LAYERS, Field

PROJECT_NAME = "Rail GIS"
_MAP_TABLE = f"{FORMAT_TABLE}_map"
_AUXILIARY_WRITERS: dict[str, Callable[[Tables], None]] = {
    "routes": write_km_posts,
    "photos": write_flight_paths,
}
_EXTENT_MARGIN_FRACTION = 0.05
_FASTENER_VIEW = "Fastener condition"
_SUPPORT_DDL = (
    f"CREATE TABLE IF NOT EXISTS {_MAP_TABLE} (name TEXT PRIMARY KEY, value TEXT)",
    "CREATE TABLE IF NOT EXISTS qgis_projects (name TEXT PRIMARY KEY, metadata BLOB, content BLOB)",
    # Partial indexes for the faults, which the map draws at every scale. SQLite uses them with OR, not IN.
    "CREATE INDEX IF NOT EXISTS fasteners_faulty ON fasteners (condition) WHERE "
    + " OR ".join(f"condition = '{fault}'" for fault in FAULTS),
    "CREATE INDEX IF NOT EXISTS fasteners_missing ON fasteners (presence) WHERE presence = 'missing'",
)


def refresh_map(tables: Tables) -> None:
    """Update the styles, the project, the km posts and the flight paths where they are outdated."""
    db = tables.db
    for sql in _SUPPORT_DDL:
        db.execute(sql)
    for source, write in _AUXILIARY_WRITERS.items():
        (changed,) = db.execute(
            "SELECT last_change FROM gpkg_contents WHERE table_name = ?", [source]
        ).fetchone()
        if _store_map_value(db, source, changed):
            write(tables)
    for style in (*read_styles(), *_build_categorized_styles(db)):
        _store_style(db, style)
    definition = _build_definition(db)
    _store_map_value(db, "definition", json.dumps(definition))

    file_name = Path(db.execute("PRAGMA database_list").fetchone()[2]).name
    styles, extent, view = _read_stored_styles(db), _compute_extent(db), _select_initial_view(db, definition)
    _store_project(db, build_project_xml(definition, styles, file_name, tables.crs, extent, view))
    _update_project_sources(db, file_name)


def _store_map_value(db: sqlite3.Connection, name: str, value: str) -> bool:
    """Store `value` under `name`, and return whether it changed."""
    if db.execute(f"SELECT 1 FROM {_MAP_TABLE} WHERE name = ? AND value = ?", [name, value]).fetchone():
        return False
    db.execute(f"INSERT OR REPLACE INTO {_MAP_TABLE} VALUES (?, ?)", [name, value])
    return True


def _compute_signature(text: str) -> str:
    return f"Rail GIS {sha256(text.encode()).hexdigest()[:16]}"


def _build_definition(db: sqlite3.Connection) -> dict[str, Any]:
    """Return the map definition with defaults filled in, and each layer's fields and form."""
    layers = []
    for entry in read_map_definition()["layers"]:
        layer = LAYERS[entry["table"]]
        user_columns = [
            name
            for name in list_column_names(db, layer.name)
            if name not in ("fid", "geom", *layer.field_names)
        ]
        fields = {field.name: _describe_field(field) for field in layer.fields}
        defaults = {"title": format_style_name(layer.name), "hidden": False, "open": False, "derived": False}
        layers.append(
            defaults
            | entry
            | {"asset": layer.name in ASSETS, "fields": fields, "form": build_form_qml(layer, user_columns)}
        )
    switched = sorted({table for view in read_map_definition()["views"] for table in view["shows"]})
    views = [
        view | {"visible": {table: table in view["shows"] for table in switched}}
        for view in read_map_definition()["views"]
    ]
    return {
        "layers": layers,
        "views": views,
        "relations": [asdict(relation) for relation in read_relations()],
    }


def _describe_field(field: Field) -> dict[str, Any]:
    forms = read_map_definition()["forms"]
    limits = {"values": field.values, "range": forms["ranges"].get(field.name)}
    return {
        "label": format_field_label(field.name),
        "type": field.type,
        "sets": forms["sets"].get(field.name, {}),
    } | limits


def _build_categorized_styles(db: sqlite3.Connection) -> list[Style]:
    styles = []
    for name, fields in read_map_definition()["classed"].items():
        column_list = ", ".join(fields)
        value_rows = db.execute(
            f"SELECT {column_list} FROM rail_segments WHERE coalesce({column_list}) NOT NULL "
            f"GROUP BY {column_list} "
            "HAVING max(status IS NOT 'rejected' AND presence IS NOT 'replaced') ORDER BY min(fid)"
        ).fetchall()
        styles.append(build_categorized_style(name, fields, value_rows))
    return styles


def _store_style(db: sqlite3.Connection, style: Style) -> None:
    row = db.execute(
        "SELECT id, styleQML, owner FROM layer_styles WHERE f_table_name = ? AND styleName = ?",
        [style.layer, style.name],
    ).fetchone()
    if row is None:
        db.execute(
            "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, "
            "styleName, description, styleQML, owner, useAsDefault) "
            "VALUES ('', '', :layer, 'geom', :name, :name, :qml, :owner, :is_default AND NOT EXISTS "
            "(SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault))",
            asdict(style) | {"owner": _compute_signature(style.qml), "is_default": style.is_default},
        )
    elif row[1] != style.qml and row[2] == _compute_signature(row[1] or ""):
        db.execute(
            "UPDATE layer_styles SET styleQML = ?, owner = ? WHERE id = ?",
            [style.qml, _compute_signature(style.qml), row[0]],
        )


def _read_stored_styles(db: sqlite3.Connection) -> list[Style]:
    """Read the inventory's valid styles, including users', with the default styles first."""
    styles = []
    for row in db.execute(
        "SELECT f_table_name, styleName, styleQML FROM layer_styles WHERE styleName NOT NULL "
        "AND styleQML NOT NULL ORDER BY useAsDefault DESC, id"
    ).fetchall():
        try:
            parse_xml(row[2])
        except ParseError, ValueError:  # a broken style must not stop a survey
            continue
        styles.append(Style(*row))
    return styles


def _select_initial_view(db: sqlite3.Connection, definition: dict[str, Any]) -> dict[str, Any] | None:
    """Return the view of fasteners if there are no rails, since the default view would look empty."""
    (is_needed,) = db.execute(
        "SELECT EXISTS (SELECT 1 FROM fasteners) AND NOT EXISTS (SELECT 1 FROM rail_segments)"
    ).fetchone()
    return next(view for view in definition["views"] if view["name"] == _FASTENER_VIEW) if is_needed else None


def _compute_extent(db: sqlite3.Connection) -> list[float]:
    """Return the padded extent of the assets or, if there are none, of the routes."""
    for names in (list(ASSETS), ["routes"]):
        west, south, east, north = db.execute(
            "SELECT min(min_x), min(min_y), max(max_x), max(max_y) FROM gpkg_contents "
            "WHERE table_name IN (SELECT value FROM json_each(?))",
            [json.dumps(names)],
        ).fetchone()
        if west is not None:
            margin = _EXTENT_MARGIN_FRACTION * max(east - west, north - south, 100)
            return [round(edge, 1) for edge in (west - margin, south - margin, east + margin, north + margin)]
    return []


def _store_project(db: sqlite3.Connection, xml: str) -> None:
    row = db.execute("SELECT metadata FROM qgis_projects WHERE name = ?", [PROJECT_NAME]).fetchone()
    # QGIS writes the metadata anew on saving, without our key.
    metadata = json.dumps({"last_modified_user": PROJECT_NAME, "rail_gis_hash": _compute_signature(xml)})
    if row is None or (row[0] != metadata and '"rail_gis_hash"' in str(row[0])):
        content = _encode_qgz({f"{PROJECT_NAME}.qgs": xml.encode()})
        db.execute("INSERT OR REPLACE INTO qgis_projects VALUES (?, ?, ?)", [PROJECT_NAME, metadata, content])


def _update_project_sources(db: sqlite3.Connection, file_name: str) -> None:
    """Point the data sources of all stored projects at the inventory's current `file_name`."""
    for name, content in db.execute("SELECT name, content FROM qgis_projects").fetchall():
        try:
            with ZipFile(BytesIO(bytes.fromhex(content))) as archive:
                files = {member: archive.read(member) for member in archive.namelist()}
            (member,) = (member for member in files if member.endswith(".qgs"))
            root = parse_xml(files[member].decode())
        except BadZipFile, ParseError, TypeError, ValueError:
            continue
        entry = root.find(FILE_ENTRY)
        if entry is None or entry.text == file_name:
            continue
        old, new, entry.text = f"./{entry.text}|", f"./{file_name}|", file_name
        for element in root.iter():
            element.text = element.text and element.text.replace(old, new)
            element.attrib = {key: value.replace(old, new) for key, value in element.attrib.items()}
        files[member] = serialize_xml(root).encode()
        db.execute("UPDATE qgis_projects SET content = ? WHERE name = ?", [_encode_qgz(files), name])


def _encode_qgz(files: dict[str, bytes]) -> str:
    """Return a QGZ archive of `files` in hexadecimal, as QGIS stores it."""
    buffer = BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    return buffer.getvalue().hex()
