import inspect
import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

from rail_gis.inventory.repository import store_routes, store_survey
from rail_gis.survey import Skipped
from tests.support.map_fixtures import add_flight_with_photo
from tests.support.survey_factories import NEW_MARK, OLD_MARK, ROUTE, make_flight, make_run
from tools import build_plugin, qgis_python

SESSION_SCRIPT = Path(__file__).parents[1] / "support" / "qgis_session.py"
ENGINE = shutil.which("rail-gis", path=Path(sys.executable).parent)


@pytest.fixture(scope="session")
def qgis_command():
    return qgis_python.find_qgis_command() or pytest.skip(qgis_python.NOT_FOUND)


@pytest.fixture(scope="session")
def plugin_source(tmp_path_factory):
    """The built plugin without the engine's wheel."""
    return build_plugin.write_plugin_source(tmp_path_factory.mktemp("plugins"))


@pytest.fixture
def plugin_directory(plugin_source):
    return plugin_source


@pytest.fixture
def user_environment(tmp_path):
    """Environment variables for an offscreen user with an empty profile and home directory."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "user-dirs.dirs").write_text(f'XDG_DOCUMENTS_DIR="{tmp_path}/home"\n')
    return inherited | {
        "QT_QPA_PLATFORM": "offscreen",
        "QGIS_CUSTOM_CONFIG_PATH": str(tmp_path / "home"),
        "XDG_CONFIG_HOME": str(tmp_path / "home"),
        "XDG_DATA_HOME": str(tmp_path / "home"),
    }


@pytest.fixture
def run_in_qgis(qgis_command, plugin_directory, user_environment, tmp_path):
    """Call `function(session, *arguments)` in the QGIS interpreter, with a new profile and the real engine.

    Only the function's source is sent, and its result must be JSON. `session` is the module qgis_session.
    """

    def run_function(function, *arguments):
        request = {
            "source": textwrap.dedent(inspect.getsource(function)),
            "name": function.__name__,
            "arguments": arguments,
            "plugins": plugin_directory.parent,
            "engine": ENGINE,
        }
        process = subprocess.run(
            [*qgis_command, SESSION_SCRIPT, tmp_path / "home"],
            input=json.dumps(request, default=str),
            env=user_environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert process.returncode == 0, process.stderr
        return json.loads((tmp_path / "home" / "result.json").read_text())

    return run_function


@pytest.fixture
def create_stub_engine(tmp_path):
    """Create an engine executable in which `body` replaces the API function `name`."""

    def create_engine(name, body, setup=""):
        path = tmp_path / f"stub engine {len(list(tmp_path.glob('stub*')))}"
        path.write_text(
            f"#!{sys.executable}\nimport itertools, os, sqlite3, time\nimport rail_gis.cli\n{setup}\n"
            f"def stub(*arguments, progress=None, **_):\n    {body}\n"
            f"rail_gis.{name} = stub\nrail_gis.cli.main()\n"
        )
        path.chmod(0o755)
        return path

    return create_engine


@pytest.fixture(scope="session")
def template_inventory(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "inventory.gpkg"
    store_routes(path, [ROUTE])
    store_survey(path, make_flight("flight", 2026, [10, 70], skipped=[Skipped("cut.jpg", "truncated")]))
    fasteners = {20: "normal", 30: "missing_clip"}
    left = make_run(
        "left", 2026, fasteners=fasteners, pieces=[(0, 50, OLD_MARK), (50, 100, {"status": "review"})]
    )
    points = left.sightings["fasteners"].drop(columns=["condition", "side"])
    store_survey(
        path, replace(left, sightings=left.sightings | {"rail_joints": points, "rolling_marks": points})
    )
    store_survey(path, make_run("right", 2026, pieces=[(0, 100, NEW_MARK)], rail="right"))
    return path


@pytest.fixture
def inventory(template_inventory, tmp_path):
    return Path(shutil.copy(template_inventory, tmp_path / "Strecke Süd.gpkg"))


@pytest.fixture
def inventory_with_photo(inventory, tmp_path):
    add_flight_with_photo(inventory, tmp_path / "Flug Süd")
    return inventory
