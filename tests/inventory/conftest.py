import pytest

from rail_gis.inventory.repository import store_routes
from tests.support.survey_factories import ROUTE


@pytest.fixture(scope="session")
def inventory_with_route(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "inventory.gpkg"
    store_routes(path, [ROUTE])
    return path.read_bytes()


@pytest.fixture
def inventory(tmp_path, inventory_with_route):
    path = tmp_path / "Süd #1 100%.gpkg"
    path.write_bytes(inventory_with_route)
    return path
