import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PLUGIN_DIRECTORY = Path(__file__).parents[2] / "qgis_plugin"
# A top-level module or package may import only those in earlier entries.
LAYERS = [
    {"settings", "tomli"},
    {"engine", "data"},
    {"context"},
    {"widgets"},
    {"algorithms", "install"},
    {"survey", "map", "review", "planning", "export"},
    {"register"},
    {"panel"},
    {"plugin"},
    {"__init__"},
]


@pytest.fixture(scope="module")
def imports_by_module():
    """Every import in the plugin, including those in functions, as `module.name`."""
    imports = {}
    for path in PLUGIN_DIRECTORY.rglob("*.py"):
        parts = path.relative_to(PLUGIN_DIRECTORY.parent).with_suffix("").parts
        names = imports[".".join(parts)] = set()
        # Parsing also checks the syntax for the oldest Python that QGIS ships.
        for node in ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                names.update([module, *(f"{module}.{alias.name}" for alias in node.names)])
    return imports


def test_plugin_never_imports_engine_package(imports_by_module):
    assert not {name for names in imports_by_module.values() for name in names if name.startswith("rail_gis")}


def test_plugin_imports_follow_layer_order_without_cycles(imports_by_module):
    TopologicalSorter(imports_by_module).prepare()  # raises CycleError
    ranks = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    edges = {
        (module.split(".")[1], name.split(".")[1])
        for module, names in imports_by_module.items()
        for name in names
        if name.startswith("qgis_plugin.")
    }
    assert not {
        (source, target) for source, target in edges if source != target and ranks[source] <= ranks[target]
    }
