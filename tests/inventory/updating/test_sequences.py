"""Any sequence of surveys, reprocessing, removals and edits ends as loading the survivors by date does."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from rail_gis.inventory.repository import read_layer, remove_survey, store_routes, store_survey
from rail_gis.schema.layers import ASSETS, FAULTS
from tests.support.survey_factories import ROUTE, execute_sql, make_flight
from tests.support.synthetic_track import SyntheticTrack

FIRST = SyntheticTrack.generate(5, 90, faulty=0.05)
SECOND = FIRST.with_wear(1, 0.03, 0.4).with_renewal("left", 8, 14, 2024)
THIRD = SECOND.with_wear(2, 0.03, 0.4).with_renewal("right", 20, 70, 2025).with_renewal("left", 11, 30, 2025)
POLES = [[10, 60, 110, 160, 210], [10, 60, 85, 162, 210], [10, 85, 110, 162, 210]]
LINKS = ["asset_id", "pole_id", "predecessor_id"]


def make_survey(name, variant):
    """A different `variant` stands for another model or a corrected log."""
    kind, age = name[0], int(name[1])
    if kind == "f":
        poles = POLES[age][variant:]
        return make_flight(
            name, 2024 + age, poles, covers=(0, 250 - 60 * variant), bias=(1.5 * age, -age, 9 * age)
        )
    railway = (FIRST, SECOND, THIRD)[age].with_wear(9, 0.02 * variant)
    covers = [(0, 90)] if kind == "r" else [(5 + 10 * age, 45), (60, 80)]
    return railway.make_run(
        name, 2024 + age, covers, offset_m=(0, 2, -3.3)[age] + 0.7 * variant + (kind == "p"), web=name != "p1"
    )


def read_state(path, layer):
    rows = read_layer(path, layer).to_wkt(rounding_precision=2)
    return sorted(rows.drop(columns=LINKS, errors="ignore").round(2).to_csv(index=False).splitlines())


class UpdateSequenceMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = TemporaryDirectory()
        self.path = Path(self.directory.name) / "kept.gpkg"
        store_routes(self.path, [ROUTE])
        self.empty = self.path.read_bytes()
        self.loaded, self.noted, self.edited = {}, {}, False

    @rule(name=st.sampled_from([kind + age for kind in "rpf" for age in "012"]), variant=st.integers(0, 1))
    def add_survey(self, name, variant):
        store_survey(self.path, make_survey(name, variant))
        self.loaded[name] = variant
        self.assert_consistent(name if name[0] != "f" else None)

    @precondition(lambda self: self.loaded)
    @rule(at=st.integers(0, 8))
    def delete_survey(self, at):
        name = sorted(self.loaded)[at % len(self.loaded)]
        remove_survey(self.path, name)
        del self.loaded[name]
        self.assert_consistent(None)

    @precondition(lambda self: len(self.loaded) > 1)
    @rule(
        layer=st.sampled_from(list(ASSETS)),
        change=st.sampled_from(["status = 'confirmed'", "status = 'rejected'", "site_visit = 1"]),
        at=st.integers(0, 2),
    )
    def record_decision(self, layer, change, at):
        execute_sql(self.path, f"UPDATE {layer} SET {change}, owner_id = asset_id WHERE fid % 3 = ?", at)
        self.noted[layer] = {
            row[0] for row in execute_sql(self.path, f"SELECT owner_id FROM {layer} WHERE owner_id NOT NULL")
        }
        self.edited = True

    def assert_consistent(self, run):
        for layer, ids in self.noted.items():
            assert ids <= {
                row[0]
                for row in execute_sql(self.path, f"SELECT asset_id FROM {layer} WHERE owner_id NOT NULL")
            }
        for layer in ASSETS:
            orphan_query = (
                f"SELECT asset_id FROM observations WHERE layer = ? EXCEPT SELECT asset_id FROM {layer}"
            )
            assert execute_sql(self.path, orphan_query, layer) == []
            assert execute_sql(self.path, f"SELECT count(*) - count(DISTINCT asset_id) FROM {layer}") == [
                (0,)
            ]
        assert (
            execute_sql(
                self.path,
                "SELECT pole_id FROM insulators WHERE survey_id NOT NULL EXCEPT SELECT asset_id FROM poles",
            )
            == []
        )

    def teardown(self):
        with self.directory:
            reference_path = self.path.with_name("fresh.gpkg")
            reference_path.write_bytes(self.empty)
            for name in sorted(self.loaded, key=lambda name: name[::-1]):
                store_survey(reference_path, make_survey(name, self.loaded[name]))
            for layer in () if self.edited else (*ASSETS, "changes"):
                assert read_state(self.path, layer) == read_state(reference_path, layer), layer
            # Decisions may change what shows, but never where a fault is known.
            actual, expected = (read_layer(path, "fasteners") for path in (self.path, reference_path))
            assert set(expected["confidence"][expected["condition"].isin(FAULTS)]) <= set(
                actual["confidence"][actual["condition"].isin(FAULTS)]
            )
            segments = read_layer(self.path, "rail_segments").query(
                "presence == 'present' and status != 'rejected'"
            )
            for _, rail in segments.sort_values("measure_from_m").groupby("rail"):
                assert not (rail["measure_from_m"] < rail["measure_to_m"].shift() - 0.01).any()
            with closing(sqlite3.connect(self.path)) as db:
                assert {
                    db.execute(f"SELECT rtreecheck('rtree_{layer}_geom')").fetchone() for layer in ASSETS
                } == {("ok",)}


TestUpdateSequences = UpdateSequenceMachine.TestCase
# SEQUENCES=200 runs a thorough search.
TestUpdateSequences.settings = settings(
    max_examples=int(os.environ.get("SEQUENCES", 1)),
    derandomize="SEQUENCES" not in os.environ,
    stateful_step_count=8,
    deadline=None,
    database=None,
    phases=[Phase.generate],
)
