import geopandas as gpd

import rail_gis


def test_simulate_run_later_differs_by_listed_changes(tmp_path):
    for name, later in (("first", False), ("later", True)):
        rail_gis.simulate_run(tmp_path / name, 3, length_m=12, both_sides=False, later=later)
    first, later = (
        gpd.read_file(tmp_path / name / "truth.gpkg", layer="fasteners").set_index("asset_id")["condition"]
        for name in ("first", "later")
    )
    changes = gpd.read_file(tmp_path / "later/truth.gpkg", layer="changes")
    common_ids = first.index.intersection(later.index)
    assert set(common_ids[first[common_ids] != later[common_ids]]) == set(
        changes["asset_id"][changes["layer"] == "fasteners"]
    )
    assert {"fasteners", "rail_segments", "rail_joints"} <= set(changes["layer"])
