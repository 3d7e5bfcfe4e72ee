import sqlite3
from contextlib import closing
from pathlib import Path
from threading import Timer

import pytest

import rail_gis
from rail_gis import InventoryError
from rail_gis.inventory.repository import store_routes, store_survey
from rail_gis.inventory.storage import connection
from rail_gis.inventory.storage.snapshots import (
    get_snapshot_directory,
    list_snapshots,
    prune_snapshots,
    take_snapshot,
)
from tests.support.survey_factories import ROUTE, execute_sql, make_flight, make_point_blob, make_run

CONFIRM = "UPDATE fasteners SET status = 'confirmed'"


@pytest.fixture(scope="module")
def surveyed_bytes(tmp_path_factory, inventory_with_route):
    path = tmp_path_factory.mktemp("surveyed") / "i.gpkg"
    path.write_bytes(inventory_with_route)
    store_survey(path, make_flight("flight", 2025, [50, 110]))
    store_survey(path, make_run("run", 2025, fasteners={10: "missing_clip", 20: "missing_nut"}))
    rail_gis.plan(path)
    return path.read_bytes()


@pytest.fixture
def surveyed(tmp_path, surveyed_bytes):
    (tmp_path / "i.gpkg").write_bytes(surveyed_bytes)
    return tmp_path / "i.gpkg"


def count_snapshots_with(path, status):
    query = "SELECT 1 FROM fasteners WHERE status = ?"
    return sum(bool(execute_sql(snapshot, query, status)) for snapshot in list_snapshots(path))


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (CONFIRM, {"fasteners": 2}),
        ("DELETE FROM poles WHERE fid = 1", {"poles": 1}),
        (f"INSERT INTO poles (geom) VALUES (x'{make_point_blob(300, 4, 100).hex()}')", {"poles": 1}),
        ("UPDATE poles SET owner_id = '7' WHERE fid = 1", {"poles": 1}),
        ("ALTER TABLE photos ADD note TEXT DEFAULT 'fog'", {"photos": 1}),
        ("UPDATE work_orders SET notes = 'at night' WHERE fid = 1", {"work_orders": 1}),
        ("UPDATE surveys SET surveyed_on = '2020-01-01' WHERE name = 'run'", {"surveys": 1}),
        (
            "INSERT INTO spot_checks (survey_id, item, answer) VALUES ('run', '1', 'wrong')",
            {"spot_checks": 1},
        ),
        ("INSERT INTO layer_styles (styleQML) VALUES ('<qgis/>')", {"layer_styles": 1}),
        ("CREATE TABLE visits AS SELECT 'gate locked' AS remark", {"visits": 1}),
    ],
)
def test_restore_needs_consent_to_discard_user_data(surveyed, statement, expected):
    snapshot = take_snapshot(surveyed, "test")
    execute_sql(surveyed, statement)
    before, ((layer, row_count),) = surveyed.read_bytes(), expected.items()
    with pytest.raises(InventoryError, match=f"{row_count} in {layer}. .*--discard-changes"):
        rail_gis.restore(surveyed)
    assert (surveyed.read_bytes(), list_snapshots(surveyed)) == (before, [snapshot])
    assert rail_gis.restore(surveyed, discard_changes=True).discarded == expected


def test_pruning_keeps_decisions_that_a_restore_discarded(surveyed):
    snapshot = rail_gis.remove_survey(surveyed, "flight").snapshot
    execute_sql(surveyed, CONFIRM)
    rail_gis.restore(surveyed, snapshot, discard_changes=True)
    execute_sql(surveyed, "UPDATE fasteners SET status = 'rejected'")
    for _ in range(4):
        rail_gis.restore(surveyed, snapshot, discard_changes=True)
    assert [count_snapshots_with(surveyed, status) for status in ("confirmed", "rejected")] == [1, 1]


def test_pruning_deletes_decisions_that_the_user_replaced(surveyed):
    take_snapshot(surveyed, "test")
    execute_sql(surveyed, CONFIRM)
    take_snapshot(surveyed, "test")
    execute_sql(surveyed, "UPDATE fasteners SET status = 'rejected'")
    for _ in range(4):
        take_snapshot(surveyed, "test")
    assert [count_snapshots_with(surveyed, status) for status in ("confirmed", "rejected")] == [0, 3]


def test_pruning_keeps_the_newest_and_each_recent_days_first(inventory):
    get_snapshot_directory(inventory).mkdir()
    times = [f"2026-05-{day}T{hour}0000.000000Z" for day in (10, 11, 12, 13) for hour in range(10, 15)]
    for name in (*(f"{time}-before-remove.gpkg" for time in times), "mine.gpkg"):
        inventory.copy(get_snapshot_directory(inventory) / name)
    prune_snapshots(inventory)
    remaining = sorted(path.name[8:13] for path in get_snapshot_directory(inventory).iterdir())
    assert remaining == ["11T10", "12T10", "13T10", "13T12", "13T13", "13T14", "g"]


def test_snapshots_of_an_earlier_inventory_of_that_name_are_neither_restored_nor_pruned(surveyed):
    foreign = [take_snapshot(surveyed, "test") for _ in range(3)]
    renamed = surveyed.rename(surveyed.with_name("renamed.gpkg"))
    store_routes(surveyed, [ROUTE])
    with pytest.raises(rail_gis.InputError, match="has no snapshot"):
        rail_gis.restore(surveyed)
    with pytest.raises(InventoryError, match="snapshot of another inventory"):
        rail_gis.restore(surveyed, foreign[0], discard_changes=True)
    for _ in range(4):
        take_snapshot(surveyed, "test")
    assert all(path.exists() for path in foreign)
    assert Path(rail_gis.restore(renamed, foreign[0]).snapshot) == foreign[0]


def open_wal_cursor(reader):
    reader.execute("PRAGMA journal_mode = WAL")
    cursor = reader.execute("SELECT * FROM insulators")
    cursor.fetchone()
    return cursor


def count_signs_in_copy(path):
    return len(execute_sql(path.copy(path.with_name("copy.gpkg")), "SELECT * FROM confirmed_signs"))


def test_checkpoint_blocked_by_a_reader_is_reported(surveyed, monkeypatch):
    monkeypatch.setattr(connection, "LOCK_TIMEOUT_S", 0.1)
    with closing(sqlite3.connect(surveyed)) as reader:
        cursor = open_wal_cursor(reader)
        with pytest.raises(InventoryError, match=r"saved in .*-wal, but not yet in i\.gpkg"):
            rail_gis.confirm_sign(surveyed, "SL", grade="R260")
        assert rail_gis.info(surveyed).layers["confirmed_signs"] == 1
        cursor.close()
        rail_gis.info(surveyed)
        assert count_signs_in_copy(surveyed) == 1


def test_checkpoint_is_retried_until_the_reader_finishes(surveyed):
    with closing(sqlite3.connect(surveyed, check_same_thread=False)) as reader:
        cursor = open_wal_cursor(reader)
        with connection.open_connection(surveyed) as db:
            db.execute("INSERT INTO confirmed_signs (sign) VALUES ('[SL]')")
            Timer(0.2, cursor.close).start()
            connection.checkpoint_wal(db, surveyed)
        assert count_signs_in_copy(surveyed) == 1
