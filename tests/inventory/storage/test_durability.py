import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio
import pytest

import rail_gis
from rail_gis.inventory.repository import read_layer, store_survey
from rail_gis.inventory.storage import rtree, tables
from tests.support.survey_factories import EAST, NORTH, execute_sql, make_flight
from tests.support.synthetic_track import SyntheticTrack

# The system kills it as the file grows past the limit, which is in the middle of its commit.
KILLED_WRITER_SCRIPT = """
import os, resource, signal, sys
from rail_gis.inventory.repository import store_survey
from tests.support.synthetic_track import SyntheticTrack
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]) + 100_000,) * 2)
store_survey(sys.argv[1], SyntheticTrack.generate(1, 100).make_run("a", 2026))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a limit on a file's size")
def test_killed_commit_rolls_back(inventory):
    rail_gis.info(inventory)
    before = inventory.read_bytes()
    done = subprocess.run(
        [sys.executable, "-c", KILLED_WRITER_SCRIPT, inventory], cwd=Path(__file__).parents[3]
    )
    assert done.returncode < 0
    assert inventory.read_bytes() != before
    assert rail_gis.info(inventory).surveys == []
    assert execute_sql(inventory, "PRAGMA integrity_check") == [("ok",)]


def test_full_disk_rolls_back(inventory, monkeypatch):
    def limit_page_count(db):
        db.execute("PRAGMA max_page_count = 1")  # it cannot be less than the file has
        return read_crs(db)

    read_crs, before = tables.read_crs, inventory.read_bytes()
    monkeypatch.setattr(tables, "read_crs", limit_page_count)
    with pytest.raises(rail_gis.RailGisError, match="disk is full"):
        store_survey(inventory, SyntheticTrack.generate(1, 100).make_run("a", 2026, web=False))
    assert inventory.read_bytes() == before


def test_concurrent_writers_serialize_on_new_file(tmp_path):
    path = tmp_path / "new.gpkg"
    flights = [make_flight("a", 2025, [50, 110]), make_flight("b", 2026, [50, 170])]
    with ThreadPoolExecutor() as pool:
        list(pool.map(store_survey, [path] * 2, flights))
    poles = read_layer(path, "poles")
    assert dict(zip(poles.geometry.x - EAST, poles["presence"], strict=True)) == {
        50: "present",
        110: "missing",
        170: "present",
    }


def test_snapshot_includes_wal_content(inventory):
    store_survey(inventory, make_flight("a", 2026, [50]))
    with closing(sqlite3.connect(inventory)) as editor:
        editor.executescript("PRAGMA journal_mode = WAL; UPDATE observations SET label = 'mine'")
        snapshot = Path(rail_gis.remove_survey(inventory, "a").snapshot)
        assert [path.name for path in snapshot.parent.iterdir()] == [snapshot.name]
        rail_gis.restore(inventory)
        assert editor.execute("SELECT DISTINCT label FROM observations").fetchall() == [("mine",)]
        assert editor.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_bulk_loaded_rtree_is_valid_and_editable(inventory, monkeypatch):
    monkeypatch.setattr(rtree, "_MIN_BULK_ROW_COUNT", 100)
    railway = SyntheticTrack.generate(1, 700)
    store_survey(inventory, railway.make_run("a", 2025, [(0, 200)], web=False))
    store_survey(inventory, railway.make_run("b", 2025, [(230, 700)], web=False))
    execute_sql(inventory, "DELETE FROM fasteners WHERE side = 'gauge'")
    assert execute_sql(inventory, "SELECT rtreecheck('rtree_fasteners_geom')") == [("ok",)]
    selected = pyogrio.read_dataframe(
        inventory, layer="fasteners", bbox=(EAST + 198, NORTH, EAST + 231.6, NORTH + 1)
    )
    assert np.sort(selected["measure_m"]) == pytest.approx(
        [198.3, 198.9, 199.5, 230.1, 230.7, 231.3], abs=0.02
    )
