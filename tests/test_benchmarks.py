import importlib
import pkgutil
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

BENCHMARK_DIRECTORY = Path(__file__).parents[1] / "benchmarks"
MODULE_NAMES = [module.name for module in pkgutil.walk_packages([str(BENCHMARK_DIRECTORY)], "benchmarks.")]
# The alternatives that the benchmarks measure, and QGIS, are not installed in this environment.
MOCKED_MODULES = [
    "qgis",
    "qgis.core",
    "qgis.PyQt",
    "qgis.PyQt.QtCore",
    "sahi",
    "sahi.models.base",
    "sahi.predict",
    "sahi.prediction",
    "weighted_levenshtein",
]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_benchmark_module_imports(module_name, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)  # as when a benchmark is run as a script
    for name in MOCKED_MODULES:
        monkeypatch.setitem(sys.modules, name, MagicMock())
    assert importlib.import_module(module_name).__doc__
