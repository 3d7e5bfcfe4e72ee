"""How a layer and its fields are declared."""

from dataclasses import dataclass
from typing import Literal

FieldType = Literal["TEXT", "INTEGER", "REAL", "BOOLEAN", "DATE", "DATETIME", "BLOB"]
GeometryType = Literal["Point", "Point Z", "LineString", "MultiPolygon"]


@dataclass(frozen=True)
class Field:
    """A column. `values` are all that it may hold besides NULL, which always means unknown."""

    name: str
    type: FieldType
    description: str
    values: tuple[str, ...] = ()
    since: int = 1  # the format that introduced it


@dataclass(frozen=True)
class Layer:
    """A table. Besides its fields it has the row number `fid` and, with a geometry type, `geom`."""

    name: str
    geometry: GeometryType | None
    description: str
    fields: tuple[Field, ...]
    since: int = 1  # the format that introduced it

    @property
    def field_names(self) -> list[str]:
        return [field.name for field in self.fields]
