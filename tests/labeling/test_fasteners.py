import cv2
import numpy as np
import pandas as pd
import pytest

from rail_gis import load_routes, process_run
from rail_gis.inventory.repository import read_layer
from rail_gis.inventory.transaction import open_transaction
from rail_gis.labeling.fasteners import build_fastener_datasets
from rail_gis.progress import ignore_progress
from rail_gis.schema.layers import ASSETS
from rail_gis.simulation.vehicle.fastener_run import Mount, simulate_fastener_run
from rail_gis.simulation.vehicle.trackbed_renderer import Trackbed
from rail_gis.vision.detections import compute_iou
from rail_gis.vision.model import load_model


def test_fastener_dataset_labels_detected_and_undetected_fasteners(tmp_path):
    run, inventory = tmp_path / "run", tmp_path / "a.gpkg"
    simulate_fastener_run(
        run, 1, Trackbed.sample_random(np.random.default_rng(3)), Mount(630), 6, fault_fraction=0
    )
    for path in (run / "left").iterdir():
        cv2.imwrite(path, np.rot90(cv2.imread(path)))
    (run / "run.toml").write_text((run / "run.toml").read_text().replace('"up"', '"left"'))
    load_routes(run / "route.geojson", inventory)
    process_run(run, inventory)
    assert not list(build_fastener_datasets(inventory, None, ignore_progress))
    fasteners = (
        read_layer(inventory, "fasteners").query("rail == 'left' and side == 'field'").sort_values("sleeper")
    )
    confirmed, rejected, undetected, corrected = fasteners.index[1:9:2]
    with open_transaction(inventory, write=True) as tables:
        statuses = pd.Series({confirmed: "confirmed", rejected: "rejected", undetected: "confirmed"})
        tables.update_rows(ASSETS["fasteners"], statuses.to_frame("status"))
        tables.update_rows(ASSETS["fasteners"], pd.DataFrame({"condition": "missing_nut"}, [corrected]))
        tables.db.execute("DELETE FROM observations WHERE asset_id = ?", [fasteners["asset_id"][undetected]])

    (dataset,) = build_fastener_datasets(inventory, None, ignore_progress)

    examples = {example.name[:5]: example for example in dataset.examples}
    assert [(list(one.labels), one.held_out) for _, one in sorted(examples.items())] == [
        (["normal"], False),
        ([], False),
        (["normal"], False),
        (["missing_nut"], True),
    ]
    for example in examples.values():
        assert (example.pixels == 114).all(axis=2).sum() == pytest.approx(32 * 48, rel=0.3)  # its neighbour
        detections = load_model("fasteners").detect_objects(example.pixels)
        assert (compute_iou(example.xyxy, detections.xyxy).max(axis=1) > 0.7).all()
