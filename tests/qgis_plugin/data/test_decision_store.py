import sys

from tests.support.survey_factories import execute_sql

# Runs the statements in its arguments, and holds the resulting locks until it reads a line.
LOCK_SCRIPT = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
for sql in sys.argv[2:]:
    db.execute(sql).fetchall()
print(flush=True)
input()
"""


def test_save_decisions_reports_sql_error_and_keeps_other_tables_undoable(run_in_qgis, inventory):
    def run_scenario(_session, path):
        from pathlib import Path

        from railgis.data.decision_store import Decision, DecisionStore
        from railgis.data.queries import read_rows

        store = DecisionStore(Path(path))
        rows = {table: read_rows(Path(path), table)[0] for table in ("poles", "fasteners")}
        result = store.save_decisions(
            [Decision(table, row, {"owner_id": "A 1"}) for table, row in rows.items()]
            + [Decision("renamed", rows["poles"], {"owner_id": "A 1"})]
        )
        saved_value = read_rows(Path(path), "fasteners")[0]["owner_id"]
        return result.errors, saved_value, store.undo_last_step().errors, store.can_undo

    execute_sql(
        inventory, "CREATE TRIGGER own BEFORE UPDATE ON poles BEGIN SELECT raise(ABORT, 'frozen'); END"
    )
    errors, saved_value, undo_errors, can_undo = run_in_qgis(run_scenario, inventory)
    assert errors == [
        "Not saved to poles. Strecke Süd.gpkg: frozen",
        "Not saved to renamed. Strecke Süd.gpkg: no such table: renamed",
    ]
    assert (saved_value, undo_errors, can_undo) == ("A 1", [], False)
    assert execute_sql(inventory, "SELECT DISTINCT owner_id FROM fasteners") == [(None,)]


def test_save_decisions_checkpoints_wal_or_warns(run_in_qgis, inventory, tmp_path):
    def run_scenario(_session, path, reader_command, copy_directory):
        import subprocess
        from pathlib import Path

        from railgis.data import sql_writer
        from railgis.data.decision_store import Decision, DecisionStore
        from railgis.data.queries import read_rows
        from railgis.engine.process_runner import build_child_environment

        def save_and_copy(owner_id, *reader_statements):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": build_child_environment()}
            with subprocess.Popen([*reader_command, path, *reader_statements], **pipes) as reader:
                reader.stdout.readline()
                decision = Decision("poles", read_rows(Path(path), "poles")[0], {"owner_id": owner_id})
                result = DecisionStore(Path(path)).save_decisions([decision])
                subprocess.run(["cp", path, f"{copy_directory}/{owner_id}.gpkg"], check=True)
                reader.communicate(b"\n")
            return len(result.saved), result.warnings

        sql_writer._CHECKPOINT_TIMEOUT_S = 0.2
        query = "SELECT fid FROM poles"
        return save_and_copy("idle", query), save_and_copy("reading", "BEGIN", query)

    execute_sql(inventory, "PRAGMA journal_mode = WAL")
    idle, reading = run_in_qgis(run_scenario, inventory, [sys.executable, "-c", LOCK_SCRIPT], tmp_path)
    query = "SELECT owner_id FROM poles WHERE fid = 1"
    assert idle == [1, []]
    assert execute_sql(tmp_path / "idle.gpkg", query) == [("idle",)]
    saved_count, (warning,) = reading
    assert saved_count == 1
    assert warning.startswith("The change is saved, but only in Strecke Süd.gpkg-wal")
    assert execute_sql(tmp_path / "reading.gpkg", query) == [("idle",)]
    assert execute_sql(inventory, query) == [("reading",)]
