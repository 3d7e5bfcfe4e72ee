"""The bulk writer gives the same rows as `derive_points`."""

import shutil

import numpy as np

from rail_gis.inventory.repository import store_survey
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES
from rail_gis.inventory.updating import fastener_bulk_writer
from tests.support.survey_factories import execute_sql
from tests.support.synthetic_track import SyntheticTrack

EDITS = [
    "UPDATE fasteners SET status = 'confirmed' WHERE fid % 11 = 0",
    "UPDATE fasteners SET condition = 'missing_nut' WHERE fid % 13 = 0",
    "UPDATE fasteners SET reviewed_by = 'me' WHERE fid % 17 = 0",
    "UPDATE fasteners SET owner_id = fid WHERE fid % 5 = 0",
    "UPDATE fasteners SET presence = 'missing' WHERE fid % 19 = 0",
    "DELETE FROM fasteners WHERE fid % 23 = 0",
]


def store_later_runs(path, railway):
    """Store a later run with hidden and missing fasteners, an earlier run, and the later run reprocessed."""
    worn = railway.with_wear(1, 0.05, 0.5)
    hidden = worn.fasteners.assign(
        condition=worn.fasteners["condition"].mask(worn.fasteners.index % 7 == 0, "not_assessable")
    )
    incomplete = SyntheticTrack(hidden[hidden.index % 29 != 0], railway.segments)
    for state, name, year in [(incomplete, "c", 2023), (worn, "b", 2022), (worn, "c", 2024)]:
        store_survey(
            path, state.make_run(name, year, offset_m=(year - 2020) * 0.04, web=False, accuracy_m=0.1)
        )
        yield [
            sorted(repr(row[1:2] + row[3:]) for row in execute_sql(path, f"SELECT * FROM {table}"))
            for table in ("fasteners", COMPUTED_TABLES["fasteners"].name)
        ] + [
            execute_sql(
                path,
                "SELECT change, km, rail, survey_id, old_value, doubt FROM changes ORDER BY 1, 2, 3, 4",
            )
        ]


def test_bulk_writer_matches_derive_points(inventory, monkeypatch):
    railway = SyntheticTrack.generate(1, 40, faulty=0.05)
    store_survey(inventory, railway.make_run("a", 2021, web=False, accuracy_m=0.1))
    for sql in EDITS:
        execute_sql(inventory, sql)
    other, write_unchanged, in_bulk = (
        shutil.copy(inventory, inventory.with_name("b.gpkg")),
        fastener_bulk_writer.write_unchanged_fasteners,
        [],
    )

    def record_mask(*arguments):
        in_bulk.append(write_unchanged(*arguments))
        return in_bulk[-1]

    monkeypatch.setattr(fastener_bulk_writer, "write_unchanged_fasteners", record_mask)
    actual = list(store_later_runs(inventory, railway))
    monkeypatch.setattr(
        fastener_bulk_writer,
        "write_unchanged_fasteners",
        lambda *arguments: np.zeros(len(arguments[-1]), bool),
    )
    assert actual == list(store_later_runs(other, railway))
    assert [done.mean() > 0.4 for done in in_bulk] == [True, False, True]
