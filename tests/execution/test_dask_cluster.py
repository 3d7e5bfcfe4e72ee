import os
import pickle
import signal
from pathlib import Path

import pandas as pd
import pyogrio
import pytest
from distributed import Client, LocalCluster

import rail_gis
from rail_gis.execution.dask_cluster import open_cluster
from rail_gis.inventory.repository import read_layer
from rail_gis.resources import get_resource_directory
from rail_gis.vision.model import load_model

SAMPLE = get_resource_directory("sample_data")
COMPARED_LAYERS = ["poles", "insulators", "equipment", "photos", "fasteners", "rail_joints", "rolling_marks"]
COMPARED_LAYERS += ["rail_segments", "observations", "coverage"]


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as started, Client(started) as client:
        yield client


def build_inventory(inventory, **options):
    rail_gis.load_routes(SAMPLE / "route.geojson", inventory)
    rail_gis.process_flight(SAMPLE / "flight", inventory, **options)
    rail_gis.process_run(SAMPLE / "run", inventory, **options)
    return inventory


def read_normalized_layers(inventory):
    """The layers, with the random IDs replaced by their order."""
    layers = {name: read_layer(inventory, name) for name in COMPARED_LAYERS}
    ids = pd.concat(rows["asset_id"] for rows in layers.values() if "asset_id" in rows).unique()
    order = {asset_id: index for index, asset_id in enumerate(ids)}
    for rows in layers.values():
        for field in rows.columns[rows.columns.str.endswith("_id")]:
            rows[field] = [order.get(value, value) for value in rows[field]]
    return layers


def test_cluster_matches_local_inventory_when_workers_are_killed(cluster, tmp_path):
    killed, pids = [], list(cluster.run(os.getpid).values())

    def kill_one(stage, done, total):
        if stage in ("Detecting", "Reading frames") and 0 < done < total and stage not in killed:
            killed.append(stage)
            os.kill(pids.pop(), signal.SIGKILL)

    remote = build_inventory(tmp_path / "there.gpkg", scheduler=cluster.scheduler.address, progress=kill_one)
    local = build_inventory(tmp_path / "here.gpkg")
    assert killed == ["Detecting", "Reading frames"]
    assert pyogrio.list_layers(remote).tolist() == pyogrio.list_layers(local).tolist()
    actual = read_normalized_layers(remote)
    for layer, expected in read_normalized_layers(local).items():
        assert len(expected)
        pd.testing.assert_frame_equal(actual[layer], expected, obj=layer)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["here.gpkg", "there.gpkg"]


def run_remote_task(cluster, inputs):
    with open_cluster(cluster.scheduler.address, inputs) as opened:
        opened.wrap_remote(abs)(-1)


def test_cluster_raises_when_worker_lacks_inputs(cluster):
    with pytest.raises(rail_gis.RailGisError, match="a worker cannot see it"):
        run_remote_task(cluster, [Path("/not/mounted.jpg")])


def test_cluster_raises_when_worker_version_differs(cluster, monkeypatch):
    monkeypatch.setattr(rail_gis, "__version__", "99")
    with pytest.raises(rail_gis.RailGisError, match="Install 99 on all"):
        run_remote_task(cluster, [])


def test_invalid_scheduler_address_raises_and_leaves_no_files(tmp_path):
    with pytest.raises(rail_gis.RailGisError, match="no Dask scheduler answers"):
        rail_gis.process_flight(SAMPLE / "flight", tmp_path / "a.gpkg", scheduler="nonsense://")
    assert not list(tmp_path.iterdir())


def test_pickled_model_contains_weights():
    model = load_model("marks")
    assert model.weights.read_bytes() in pickle.dumps(model)
