"""Exporting the JSON field `owner_attributes` as one column for each of the register's headings."""

from rail_gis.inventory.storage.tables import Tables
from rail_gis.schema.definitions import Field, Layer

_FIELD = "owner_attributes"
_MAX_COLUMNS = 150  # a Shapefile holds 255 fields
_DESCRIPTION = "A column of the owner's register"
_RESERVED_NAMES = ("fid", "geom", "geometry", "x", "y", "z", "lon", "lat", "wkt", "crs")
_OBJECT_SQL = f"iif(json_valid({_FIELD}) AND {_FIELD} GLOB '{{*', {_FIELD}, NULL)"


def expand_owner_attributes(
    tables: Tables, layer: Layer, fields: list[Field]
) -> tuple[list[Field], dict[str, str]]:
    """Return `fields` with a text field for each owner's attribute, and the SQL of the added fields.

    A heading that is also a field's name gets the prefix `owner_`. The JSON field stays only if the columns
    cannot represent it: if there are too many, or a user typed something else into it.
    """
    if _FIELD not in layer.field_names:
        return fields, {}
    rows = f"(SELECT {_FIELD} FROM {layer.name} WHERE {_FIELD} NOT NULL)"
    literals = dict(
        tables.db.execute(
            f"SELECT DISTINCT key, quote(key) FROM {rows}, json_each({_OBJECT_SQL}) LIMIT {_MAX_COLUMNS + 1}"
        )
    )
    if not 0 < len(literals) <= _MAX_COLUMNS:
        return fields, {}
    used_names, expressions = {*_RESERVED_NAMES, *(field.name.casefold() for field in fields)}, {}
    for heading, literal in literals.items():
        name = heading
        while not name or name.casefold() in used_names:
            name = f"owner_{name}"
        used_names.add(name.casefold())
        expressions[name] = f"(SELECT value FROM json_each({_OBJECT_SQL}) WHERE key = {literal})"
    if not tables.query_column(f"SELECT 1 FROM {rows} WHERE {_OBJECT_SQL} IS NULL LIMIT 1"):
        fields = [field for field in fields if field.name != _FIELD]
    return [*fields, *(Field(name, "TEXT", _DESCRIPTION) for name in expressions)], expressions
