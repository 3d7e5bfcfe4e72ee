import pytest

from rail_gis.inventory.repository import store_routes
from tests.support.survey_factories import ROUTE


@pytest.fixture(scope="session")
def route_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "inventory.gpkg"
    store_routes(path, [ROUTE])
    return path.read_bytes()


@pytest.fixture
def inventory(tmp_path, route_template):
    path = tmp_path / "inventory.gpkg"
    path.write_bytes(route_template)
    return path
