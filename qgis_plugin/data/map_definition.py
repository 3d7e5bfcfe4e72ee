"""The map of an inventory: its definition, its project layers and its views."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsProject, QgsRectangle, QgsRuleBasedRenderer, QgsVectorLayer

from . import layers
from .map_types import MapDefinition
from .queries import build_equality_filter, open_table, read_rows

_CLASS_KEY_PREFIX = "railgis:"  # key prefix of the renderer rules that are generated from the data


class InventoryMap:
    def __init__(self, inventory: Path, definition: MapDefinition) -> None:
        self.inventory, self.definition = inventory, definition
        self.layer_definitions = {layer["table"]: layer for layer in definition["layers"]}
        self.views = {view["name"]: view for view in definition["views"]}

    @classmethod
    def load(cls, inventory: Path | None) -> InventoryMap | None:
        definition = layers.read_map_definition(inventory) if inventory else None
        return cls(inventory, definition) if inventory and definition else None

    def get_layers(self) -> dict[str, QgsVectorLayer]:
        """Return the layers now in the project by table name, topmost first. The user may remove any."""
        loaded = layers.find_project_layers(self.inventory)
        return {table: loaded[table] for table in self.layer_definitions if table in loaded}

    def get_asset_layers(self) -> dict[str, QgsVectorLayer]:
        return {
            table: layer
            for table, layer in self.get_layers().items()
            if self.layer_definitions[table]["asset"]
        }

    def get_field_label(self, table: str, field: str) -> str:
        fields = self.layer_definitions[table]["fields"]
        return fields[field]["label"] if field in fields else field

    def compute_extent(self) -> QgsRectangle | None:
        """Return the extent of the assets or, if there are none, that of the routes."""
        routes = layers.find_project_layer(self.inventory, "routes")
        for candidates in (self.get_asset_layers().values(), [routes] if routes else []):
            if boxes := [
                layer.extent() for layer in candidates if layer.featureCount() and not layer.extent().isNull()
            ]:
                return layers.combine_extents(boxes)
        return None

    def set_view(self, name: str) -> None:
        view = self.views[name]
        required_tables = [*view["shows"], *view["styles"]] if self.get_layers() else None
        layers.add_layers(self.inventory, self.definition, required_tables)
        loaded = self.get_layers()
        for table, style in view["styles"].items():
            if table in loaded:
                self._apply_style(table, loaded[table], style)
        root = QgsProject.instance().layerTreeRoot()
        nodes = {table: node for table, layer in loaded.items() if (node := root.findLayer(layer))}
        for table in view["visible"].keys() & nodes.keys():
            if view["visible"][table]:
                nodes[table].setItemVisibilityCheckedParentRecursive(True)
            else:
                nodes[table].setItemVisibilityChecked(False)
        # Expand the legends of the visible layers and their groups.
        legends = [node for table, node in nodes.items() if self.layer_definitions[table]["open"]]
        for node in legends:
            node.setExpanded(node.isVisible())
            node.parent().setExpanded(
                any(legend.isVisible() for legend in legends if legend.parent() is node.parent())
            )

    def get_current_view(self) -> str | None:
        """Return the name of the view that matches the current styles and visibility, or None."""
        loaded, root = self.get_layers(), QgsProject.instance().layerTreeRoot()
        styles = {table: layer.styleManager().currentStyle() for table, layer in loaded.items()}
        matching_views = [view for view in self.views.values() if view["styles"].items() <= styles.items()]
        for view in matching_views:
            node = view["shows"][0] in loaded and root.findLayer(loaded[view["shows"][0]])
            if len(matching_views) == 1 or (node and node.isVisible()):
                return view["name"]
        return None

    def update_style_classes(self) -> None:
        """Add the classes of newly stored data to the current rail style."""
        if rails := layers.find_project_layer(self.inventory, "rail_segments"):
            self._apply_style("rail_segments", rails, rails.styleManager().currentStyle())

    def _apply_style(self, table: str, layer: QgsVectorLayer, name: str) -> None:
        style_rows = read_rows(
            self.inventory, "layer_styles", build_equality_filter(f_table_name=table, styleName=name)
        )
        manager = layer.styleManager()
        if style_rows and name not in manager.styles():
            layers.add_style(layer, name, style_rows[0]["styleQML"])
        manager.setCurrentStyle(name)
        if style_rows and _CLASS_KEY_PREFIX in style_rows[0]["styleQML"]:
            stored_layer = open_table(self.inventory, table)
            layers.apply_qml(stored_layer, style_rows[0]["styleQML"])
            if _merge_classes(layer.renderer(), stored_layer.renderer()):
                layer.setRenderer(layer.renderer().clone())  # refreshes the legend
        layer.triggerRepaint()


def _merge_classes(current: QgsRuleBasedRenderer, stored: QgsRuleBasedRenderer) -> bool:
    """Make the generated rules of `current` match `stored`, keeping existing symbols.

    Return whether any changed.
    """
    if not isinstance(current, QgsRuleBasedRenderer) or not isinstance(stored, QgsRuleBasedRenderer):
        return False
    root = current.rootRule()
    old_rules, new_rules = (
        {
            rule.ruleKey(): rule
            for rule in renderer.rootRule().children()
            if rule.ruleKey().startswith(_CLASS_KEY_PREFIX)
        }
        for renderer in (current, stored)
    )
    if not old_rules or old_rules.keys() == new_rules.keys():
        return False
    for key in old_rules.keys() - new_rules.keys():
        root.removeChild(old_rules[key])
    for index, (key, rule) in enumerate(new_rules.items()):
        if key in old_rules:
            old_rules[key].setFilterExpression(rule.filterExpression())
        else:
            copy = rule.clone()
            copy.setRuleKey(key)
            root.insertChild(min(index, len(root.children())), copy)
    return True
