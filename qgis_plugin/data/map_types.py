"""Types of the map definition that the engine derives from `styles/map.toml` and stores as JSON."""

from __future__ import annotations

from typing import Any, TypedDict


class FieldDefinition(TypedDict):
    label: str
    type: str  # SQL type
    values: list[str]  # allowed values; empty if unrestricted
    range: list[float] | None  # minimum and maximum
    sets: dict[str, Any]  # values that a correction of this field assigns to other fields


class LayerDefinition(TypedDict):
    table: str
    title: str
    group: str
    label: str  # display expression
    form: str  # QML
    fields: dict[str, FieldDefinition]
    asset: bool
    derived: bool  # read-only
    hidden: bool
    open: bool  # the legend is expanded while the layer is visible


class _OptionalViewKeys(TypedDict, total=False):
    if_empty: str  # message to show if the view's first table has no rows


class ViewDefinition(_OptionalViewKeys):
    name: str
    about: str
    shows: list[str]  # table names
    styles: dict[str, str]  # style name by table
    visible: dict[str, bool]  # by table


class RelationDefinition(TypedDict):
    id: str
    name: str
    parent: str
    parent_key: str
    child: str
    child_key: str


class MapDefinition(TypedDict):
    layers: list[LayerDefinition]
    views: list[ViewDefinition]
    relations: list[RelationDefinition]
