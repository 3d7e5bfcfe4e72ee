import pytest

from tests.support.comparison_fixtures import build_inventory, build_inventory_with_jumps, copy_inventory


@pytest.fixture
def inventory(tmp_path):
    return copy_inventory(build_inventory, tmp_path / "Süd #1 100%.gpkg")


@pytest.fixture
def inventory_with_jumps(tmp_path):
    return copy_inventory(build_inventory_with_jumps, tmp_path / "jumps.gpkg")
